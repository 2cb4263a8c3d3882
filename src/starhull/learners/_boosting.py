"""Gradient boosting of symmetric trees, whose rounds are its stages.

Symmetric trees (Kohavi and Li, 1995; also in CatBoost) overfit small tables less than free ones,
and are far quicker to predict with. All classes share each tree.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from starhull.graph import Mix, Part, SymmetricTrees, chain, find_bins
from starhull.learners._growing import add_tree, choose_splits
from starhull.learners._lesson import Learner, Lesson, Size, Stage, apply, milestones
from starhull.learners._smooth import Additive, additive_scores
from starhull.losses import Huber, Poisson, Squared

_MOST_EDGES = 254
_ROWS_FOR_EDGES = 50_000
_MOST_ROWS_PER_TREE = 50_000  # That choose its splits. All rows set its leaves.
_MOST_COLUMNS_PER_LEVEL = 60
_MOST_LEAF_VALUES = 4_000_000
_LONGEST_LOG_STEP = 5.0


@dataclass(frozen=True, kw_only=True)
class Boosting(Learner):
    """`ridge` shrinks each leaf as if it had that many more rows, all well predicted.

    With `from_spline`, the trees start from an additive model and learn what it missed.
    """

    depth: int
    rate: float
    most_rounds: int
    n_cuts: int = 32
    row_share: float = 0.6
    column_share: float = 0.5
    ridge: float = 5.0
    from_spline: bool = False
    log_link: bool = False

    def start_seconds(self, size: Size) -> float:
        binning = 7e-8 * size.n_rows * size.n_columns
        offered = min(size.n_columns * self.column_share, _MOST_COLUMNS_PER_LEVEL)
        counting = 3e-9 * min(size.n_rows, _MOST_ROWS_PER_TREE) * offered * self.depth
        trees = 0.4 / self.rate * size.n_scores * (counting + 6e-8 * size.n_rows)
        return 0.01 + binning + trees + self.from_spline * Additive().start_seconds(size)

    def stages(
        self, lesson: Lesson, watched: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Stage]:
        booster = _Booster(self, lesson, watched, rng)
        most = min(self.most_rounds, max(50, _MOST_LEAF_VALUES // (lesson.n_scores << self.depth)))
        for count in milestones(max(2, round(0.4 / self.rate)), most, 1.25):
            while len(booster.trees) < count:
                booster.grow()
            yield Stage(lesson.link(booster.scores[len(lesson.y) :]), partial(booster.part, count))


class _Booster:
    """The binned rows, training ones first, with their scores so far."""

    def __init__(
        self, settings: Boosting, lesson: Lesson, watched: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._settings, self._lesson, self._rng = settings, lesson, rng
        self._edges = _choose_edges(lesson.at_most(_ROWS_FOR_EDGES, rng))
        self._bins = np.hstack([find_bins(X, self._edges) for X in (lesson.X, watched)])
        self._n_bins = 2 + np.isfinite(self._edges).sum(axis=1)
        self._ridge = settings.ridge * lesson.curvature()
        self._start = additive_scores(lesson, rng) if settings.from_spline else None
        if self._start is None:
            self._bias = lesson.constant_scores()
            self.scores = np.tile(self._bias, (self._bins.shape[1], 1))
        else:
            self._bias = np.zeros(lesson.n_scores)
            self.scores = np.vstack([apply(self._start, X) for X in (lesson.X, watched)])
        self.trees: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def grow(self) -> None:
        settings, lesson, rng = self._settings, self._lesson, self._rng
        n_rows, n_columns = lesson.X.shape
        slopes, bends = _derivatives(lesson, self.scores[:n_rows])
        draws, share = rng.random(n_rows), min(settings.row_share, _MOST_ROWS_PER_TREE / n_rows)
        rows = np.flatnonzero(draws < share).astype(np.uint32)
        spare_rows = np.flatnonzero(draws > max(share, 1 - share)).astype(np.uint32)
        n_offered = int(settings.column_share * n_columns + rng.random())
        offered = rng.random((settings.depth, n_columns)).argsort()
        offered = offered[:, : min(max(n_offered, 1), _MOST_COLUMNS_PER_LEVEL)].copy()
        features = np.zeros(settings.depth, np.int32)
        goes_right = np.zeros((settings.depth, self._edges.shape[1] + 2), np.uint8)
        choose_splits(
            self._bins,
            self._n_bins,
            lesson.n_categories > 0,
            offered,
            rng.random((*offered.shape, 2)),
            rows,
            np.column_stack([slopes.take(rows, 0), bends.take(rows, 0).mean(axis=1)]),
            spare_rows,
            np.ascontiguousarray(slopes[:, rng.integers(lesson.n_scores)]),
            settings.n_cuts,
            self._ridge,
            features,
            goes_right,
        )
        longest = np.inf if isinstance(lesson.loss, Squared | Huber) else _LONGEST_LOG_STEP
        step = (self._ridge, settings.rate, longest)
        leaves = add_tree(self._bins, features, goes_right, slopes, bends, *step, self.scores)
        self.trees.append((features, goes_right, leaves))

    def part(self, n_trees: int) -> Part:
        features, goes_right, leaves = map(np.array, zip(*self.trees[:n_trees], strict=True))
        trees = SymmetricTrees(self._edges, features, goes_right.view(bool), leaves, self._bias)
        scores = trees if self._start is None else Mix((self._start, trees), np.ones(2))
        return chain(scores, self._lesson.link)


def _choose_edges(lesson: Lesson) -> np.ndarray:
    """Midway between values, or between quantiles if there are too many. Padded with infinity."""
    found = []
    for column, n_categories in zip(lesson.X.T, lesson.n_categories, strict=True):
        values = np.arange(n_categories) if n_categories else np.sort(column[~np.isnan(column)])
        distinct = np.unique(values)
        if len(distinct) > _MOST_EDGES:
            distinct = np.unique(values[np.linspace(0, len(values) - 1, _MOST_EDGES).astype(int)])
        found.append(distinct[:-1] / 2 + distinct[1:] / 2)
    edges = np.full((len(found), max(map(len, found))), np.inf)
    for padded, own in zip(edges, found, strict=True):
        padded[: len(own)] = own
    return edges


def _derivatives(lesson: Lesson, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weighted slope and curvature, in each score."""
    y, weights = lesson.y[:, None], lesson.weights[:, None]
    if lesson.n_classes > 2:
        slopes = lesson.link(scores)
        bends = slopes * (1 - slopes)
        slopes[np.arange(len(y)), lesson.y] -= 1
    elif lesson.n_classes:
        chances = 1 / (1 + np.exp(-scores))
        slopes, bends = chances - y, chances * (1 - chances)
    elif lesson.loss == Poisson():
        bends = np.exp(scores)
        slopes = bends - y
    elif isinstance(lesson.loss, Huber):
        # The parabola that lies above the loss and touches it here: its own curvature is often 0.
        bends = lesson.loss.delta / np.maximum(np.abs(scores - y), lesson.loss.delta)
        slopes = bends * (scores - y)
    else:
        slopes, bends = scores - y, np.ones(scores.shape)
    return slopes * weights, bends * weights
