"""Gradient boosting of symmetric trees. Its stages are growing numbers of trees.

Symmetric trees (Kohavi and Li, 1995; also in CatBoost) overfit small tables less than leaf-wise
ones, and are far quicker to predict with. All classes share each tree.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from starhull._runtime import raise_if_late
from starhull.fitting.learners._base import (
    GraphLearner,
    Graphs,
    TableSize,
    TrainingSet,
    stage_counts,
)
from starhull.fitting.learners._linear import Additive, fit_additive_scores
from starhull.fitting.learners._tree_kernels import add_tree, choose_splits, sample_and_pack
from starhull.graph import (
    MAX_BIN_EDGES,
    Mix,
    Part,
    Select,
    SymmetricTrees,
    apply_part,
    chain,
    find_bins,
)
from starhull.tables import FeatureColumns

_ROWS_FOR_BIN_EDGES = 50_000
_MAX_ROWS_PER_TREE = 50_000  # Splits are chosen on a sample of this size. Leaf values use all rows.
MAX_ROWS = 1_000_000
_MAX_COLUMNS_PER_LEVEL = 60
# A tree's splits are chosen for this many classes, drawn in proportion to their Hessians. Its
# leaves are fitted for all. See Iosipoi and Vakhrushev, "SketchBoost", 2022.
_MAX_SCORES_PER_TREE = 6
_MAX_LEAF_VALUES = 4_000_000
_L2_ROWS = 5.0  # Each leaf is shrunk as if it had this many more rows, all well predicted.


@dataclass(frozen=True, kw_only=True)
class Boosting(GraphLearner):
    """The settings have their usual meanings, but for these.

    Attributes
    ----------
    max_bins : int
        Each split tries about this many thresholds, drawn at random from the column's bins.
    init_additive : bool
        The trees start from an additive model, and learn what it missed.
    """

    keeps_monotone: ClassVar[bool] = True
    depth: int
    learning_rate: float
    max_iter: int
    max_bins: int = 32
    subsample: float = 0.6
    colsample_bylevel: float = 0.5
    init_additive: bool = False

    def first_stage_seconds(self, size: TableSize) -> float:
        size = size._replace(n_rows=min(size.n_rows, MAX_ROWS))
        binning = (1e-4 + 7e-8 * size.n_rows) * size.n_columns
        n_sampled = min(size.n_columns * self.colsample_bylevel, _MAX_COLUMNS_PER_LEVEL)
        histograms = 3e-9 * min(size.n_rows, _MAX_ROWS_PER_TREE) * n_sampled * self.depth
        histograms *= min(size.n_scores, _MAX_SCORES_PER_TREE)
        trees = 0.4 / self.learning_rate * (histograms + 6e-8 * size.n_rows * size.n_scores)
        return 0.01 + binning + trees + self.init_additive * Additive().first_stage_seconds(size)

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        train = train.subsample(MAX_ROWS)
        booster = Booster(self, train, validation)

        def build(n_trees: int) -> Part:
            return chain(booster.score_graph(n_trees), train.inverse_link)

        for n_trees in booster.stages():
            yield train.inverse_link(booster.scores[len(train) :]), partial(build, n_trees)


class Booster:
    """The binned training and validation rows, in that order, with their scores so far."""

    def __init__(self, settings: Boosting, train: TrainingSet, validation: FeatureColumns) -> None:
        self._settings, self._train = settings, train
        self._edges = edges = train.X.cached("bin edges", partial(_choose_bin_edges, train.X))
        self._bins = train.X.cached(
            ("bins", validation.rows_key),
            lambda: np.hstack([_bin_columns(X, edges) for X in (train.X, validation)]),
        )
        self._n_bins = 2 + np.isfinite(edges).sum(axis=1)
        self._l2 = _L2_ROWS * train.typical_hessian()
        self._init = fit_additive_scores(train) if settings.init_additive else None
        if self._init is None:
            self._bias = train.initial_scores()
            self.scores = np.tile(self._bias, (self._bins.shape[1], 1))
        else:
            self._bias = np.zeros(train.n_scores)
            self.scores = np.vstack([apply_part(self._init, X) for X in (train.X, validation)])
        self._share = min(settings.subsample, _MAX_ROWS_PER_TREE / len(train))
        self._chances = np.full(len(train), self._share)  # Of being in a tree's sample.
        if self._share < settings.subsample:
            self._chances = train.sampling_chances(_MAX_ROWS_PER_TREE).clip(max=settings.subsample)
        self.trees: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def stages(self) -> Iterator[int]:
        """Grows ever more trees, and yields their number."""
        settings, n_scores = self._settings, self._train.n_scores
        max_iter = min(settings.max_iter, max(50, _MAX_LEAF_VALUES // (n_scores << settings.depth)))
        for n_trees in stage_counts(max(2, round(0.4 / settings.learning_rate)), max_iter, 1.25):
            while len(self.trees) < n_trees:
                self.grow()
            yield n_trees

    def derivatives(self) -> tuple[np.ndarray, ...]:
        """The training rows' weighted gradients and Hessians."""
        train = self._train
        derivatives = train.objective.gradient_and_hessian(self.scores[: len(train)], train.y)
        return tuple(values * train.weights[:, None] for values in derivatives)

    def grow(self) -> None:
        raise_if_late()
        settings, train, rng = self._settings, self._train, self._train.rng
        n_rows, n_columns = train.X.shape
        gradient, hessian = self.derivatives()
        for_splits = gradient, hessian
        if train.n_scores > _MAX_SCORES_PER_TREE:
            keys = hessian.sum(axis=0) / rng.exponential(size=train.n_scores)
            classes = np.argsort(keys)[-_MAX_SCORES_PER_TREE:]
            for_splits = gradient.take(classes, axis=1), hessian.take(classes, axis=1)
        rows, out_of_bag, packed, packed_l2 = sample_and_pack(
            rng.random(n_rows, np.float32), self._chances, self._share, *for_splits, self._l2
        )
        n_sampled = int(settings.colsample_bylevel * n_columns + rng.random())
        columns = rng.random((settings.depth, n_columns)).argsort()
        columns = columns[:, : min(max(n_sampled, 1), _MAX_COLUMNS_PER_LEVEL)].copy()
        features = np.zeros(settings.depth, np.int32)
        goes_right = np.zeros((settings.depth, self._edges.shape[1] + 2), np.uint8)
        choose_splits(
            self._bins,
            self._n_bins,
            train.X.n_categories > 0,
            train.X.monotone,
            columns,
            rng.random((*columns.shape, 2)),
            rows,
            packed,
            out_of_bag,
            np.ascontiguousarray(for_splits[0][:, rng.integers(len(packed))]),
            settings.max_bins,
            packed_l2,
            features,
            goes_right,
        )
        step = (self._l2, settings.learning_rate, train.objective.max_leaf_value)
        splits = features, goes_right, train.X.monotone[features]
        leaves = add_tree(self._bins, *splits, gradient, hessian, *step, self.scores)
        self.trees.append((features, goes_right, leaves))

    def score_graph(self, n_trees: int) -> Part:
        features, goes_right, leaves = map(np.array, zip(*self.trees[:n_trees], strict=True))
        # On a wide table most columns are in no split, and need not be binned to predict.
        used, positions = np.unique(features, return_inverse=True)
        splits = positions.reshape(features.shape), goes_right.view(bool)
        trees: Part = SymmetricTrees(self._edges[used], *splits, leaves, self._bias)
        if len(used) < len(self._edges):
            trees = chain(Select(used), trees)
        return trees if self._init is None else Mix((self._init, trees), np.ones(2))


def _choose_bin_edges(X: FeatureColumns) -> np.ndarray:
    """Midway between values, or between quantiles if there are too many. Padded with infinity."""
    X, by_column = X.fixed_sample(_ROWS_FOR_BIN_EDGES), []
    for feature, n_categories in enumerate(X.n_categories):
        column = np.arange(n_categories) if n_categories else X.column(feature)
        values = np.sort(column[~np.isnan(column)])
        distinct = np.unique(values)
        if len(distinct) > MAX_BIN_EDGES:
            distinct = np.unique(values[np.linspace(0, len(values) - 1, MAX_BIN_EDGES).astype(int)])
        by_column.append(distinct[:-1] / 2 + distinct[1:] / 2)
    edges = np.full((len(by_column), max(map(len, by_column))), np.inf)
    for padded, midpoints in zip(edges, by_column, strict=True):
        padded[: len(midpoints)] = midpoints
    return edges


def _bin_columns(X: FeatureColumns, edges: np.ndarray) -> np.ndarray:
    return np.vstack([find_bins(X.column(j)[:, None], edges[j, None]) for j in range(len(edges))])
