"""Linear and additive models. Their stages are ever smaller ridge penalties."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any, ClassVar, NamedTuple

import numpy as np

from starhull._runtime import Pool
from starhull.fitting.learners._base import GraphLearner, Graphs, TableSize, TrainingSet
from starhull.fitting.learners._column_stats import (
    MAX_INDICATORS,
    Basis,
    ColumnStats,
    column_stats,
    encoder,
    stats_of,
    strongest_columns,
)
from starhull.fitting.learners._feature_matrix import FeatureMatrix, Numbers, basis_block
from starhull.fitting.learners._marginal_likelihood import term_variances
from starhull.graph import Part, apply_part, chain
from starhull.solvers import LinearFit, LinearTask, loss_scale
from starhull.tables import FeatureColumns

MAX_CELLS = 25_000_000  # Of a matrix of features. Longer tables are sampled.
_MAX_ROWS = 100_000  # A linear model gains little from more.
_MIN_ROWS = 2_000  # A time limit does not shrink the sample further.
ROWS_FOR_TUNING = 20_000  # For the marginal likelihood.
MAX_SPLINE_COLUMNS = 200  # Of more columns, the strongest are used.


class StoppingRule(NamedTuple):
    """The duality gap to reach, as a share of the best constant's loss, and the most iterations."""

    tol: float
    max_iter: int


_FOR_CLASSES = StoppingRule(1e-3, 2000)
# A good regression leaves a small share of the constant's loss, so it needs a smaller gap.
_FOR_NUMBERS = StoppingRule(1e-4, 2000)


@dataclass(frozen=True, kw_only=True)
class Linear(GraphLearner):
    """Ridge or logistic regression of standardised numbers and indicators of categories."""

    patience: ClassVar[int] = 2
    keeps_monotone: ClassVar[bool] = True
    max_columns: int | None = None
    max_rows: int = _MAX_ROWS

    def first_stage_seconds(self, size: TableSize) -> float:
        share = min(1.0, (self.max_columns or size.n_columns) / size.n_columns)
        sampled = size._replace(n_rows=min(size.n_rows, self.max_rows))
        return 0.02 + solving_seconds(sampled, ceil(share * (size.n_columns + _n_indicators(size))))

    def within(self, seconds: float, size: TableSize) -> "Linear":
        smaller = self
        while smaller.max_rows > _MIN_ROWS and smaller.first_stage_seconds(size) > seconds:
            smaller = replace(smaller, max_rows=smaller.max_rows * 3 // 4)
        return smaller

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        X, columns = train.X, strongest_columns(train, self.max_columns or train.X.shape[1])
        is_category = X.n_categories[columns] > 0
        blocks = Numbers.of_sample(X, columns[~is_category]).blocks(X)
        if is_category.any():
            blocks.append(basis_block(X, [s.basis() for s in stats_of(X, columns[is_category])]))
        features = FeatureMatrix(blocks)
        train = train.subsample(min(self.max_rows, MAX_CELLS // features.width))
        # With many classes a row says little about each, so the first penalty is stronger.
        penalties = 3000 * max(1, train.n_scores / 10) * 0.3 ** np.arange(17)
        return penalty_stages(train, validation, features, penalties)


@dataclass(frozen=True, kw_only=True)
class Additive(GraphLearner):
    """A sum of one spline a column, each as smooth as the marginal likelihood suggests."""

    patience: ClassVar[int] = 1
    keeps_monotone: ClassVar[bool] = True

    def first_stage_seconds(self, size: TableSize) -> float:
        width = spline_width(size)
        return 0.04 + 1e-6 * width**2 + solving_seconds(size, width)

    def _rows_to_fit(self, width: int) -> int:
        return min(_MAX_ROWS, MAX_CELLS // width)

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        train, features = self._tuned_splines(train)
        return penalty_stages(train, validation, features, 4 * 0.4 ** np.arange(9))

    def _tuned_splines(self, train: TrainingSet) -> tuple[TrainingSet, FeatureMatrix]:
        """The rows to fit, and splines whose best penalty is about one row's worth."""
        sample = train.subsample(ROWS_FOR_TUNING)
        bases, noise = spline_bases(sample, column_stats(train, MAX_SPLINE_COLUMNS))
        features = FeatureMatrix([basis_block(train.X, scale_bases(bases, noise**-0.5))])
        return train.subsample(self._rows_to_fit(features.width)), features


def fit_additive_scores(train: TrainingSet) -> Part:
    """The scores of `Additive` at the penalty that the marginal likelihood suggests."""
    train, features = Additive()._tuned_splines(train)
    return features.score_graph(next(fit_path(train, features(train.X), features.signs, [1.0])))


def spline_bases(train: TrainingSet, columns: list[ColumnStats]) -> tuple[list[Basis], float]:
    """Features whose coefficients have a prior variance of 1, and the variance of the noise."""
    per_column = 500 // max(1, sum(len(stats.ranks) > 6 for stats in columns))
    sizes = min(4, max(1, per_column - 1)), min(12, max(0, per_column - 5))
    splines = (s.spline_basis(*sizes, rising=bool(train.X.monotone[s.column])) for s in columns)
    bases, kinds = zip(*splines, strict=True)
    labels = np.concatenate([4 * column + kind for column, kind in enumerate(kinds)])
    distinct, terms = np.unique(labels, return_inverse=True)
    features = centre_in_place(apply_part(encoder(bases), train.X))
    variances, noise = term_variances(features, train.least_squares_targets(), terms, distinct % 4)
    scales = np.split(np.sqrt(variances[terms]), np.cumsum([basis.width for basis in bases])[:-1])
    return [basis.times(np.diag(scale)) for basis, scale in zip(bases, scales, strict=True)], noise


def penalty_stages(
    train: TrainingSet,
    validation: FeatureColumns,
    features: FeatureMatrix,
    penalties: Iterable[float],
    stop: StoppingRule | None = None,
) -> Graphs:
    """A stage for each penalty."""

    def build(fit: LinearFit) -> Part:
        return chain(features.score_graph(fit), train.inverse_link)

    matrix = features(train.X)
    n_cells = matrix.size / len(train) * validation.shape[0]  # Of a sparse matrix, those it stores.
    held_out_scores = features.scorer(validation, keeps_matrix=n_cells <= MAX_CELLS)
    for fit in fit_path(train, matrix, features.signs, penalties, stop):
        yield train.inverse_link(held_out_scores(fit)), partial(build, fit)


def fit_path(
    train: TrainingSet,
    matrix: Any,
    signs: np.ndarray,
    penalties: Iterable[float],
    stop: StoppingRule | None = None,
    l1_ratio: float = 0.0,
) -> Iterator[LinearFit]:
    """The fit at each penalty, which is given as a number of rows.

    A fit that misses the tolerance is judged like any other, by its validation loss.
    """
    loss = train.objective.score_loss
    stop = stop or (_FOR_CLASSES if loss.task == "classification" else _FOR_NUMBERS)
    one_row = train.typical_hessian() * loss_scale(loss) / len(train)
    with Pool(train.n_threads) as pool:
        rows = matrix, loss, [train.y], train.weights
        task = LinearTask(*rows, pool=pool, l1_ratio=l1_ratio, signs=signs)
        yield from task.fit_path([float(penalty) * one_row for penalty in penalties], *stop)


def spline_width(size: TableSize) -> int:
    return min(12 * size.n_columns, 500) + _n_indicators(size)


def _n_indicators(size: TableSize) -> int:
    return min(size.n_one_hot - size.n_columns, MAX_INDICATORS)


def solving_seconds(size: TableSize, width: int) -> float:
    cells = min(min(size.n_rows, _MAX_ROWS) * width, MAX_CELLS)
    return 1e-7 * cells * (1 + size.n_scores / 4)


def scale_bases(bases: list[Basis], factor: float) -> list[Basis]:
    return [basis.times(factor * np.eye(basis.width)) for basis in bases]


def centre_in_place(features: np.ndarray) -> np.ndarray:
    features -= features.mean(axis=0)
    return features
