"""Linear and additive models. Their stages are ever smaller ridge penalties."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import ClassVar, NamedTuple

import numpy as np

from starhull._runtime import Pool
from starhull.fitting.learners._base import GraphLearner, Graphs, TableSize, TrainingSet
from starhull.fitting.learners._column_stats import (
    MAX_INDICATORS,
    Basis,
    ColumnStats,
    column_stats,
    encoder,
    signs_of_numbers,
    standardized_numbers,
    stats_of,
    weighted_sum,
)
from starhull.fitting.learners._marginal_likelihood import term_variances
from starhull.fitting.learners._screening import strongest_columns
from starhull.graph import Affine, Concatenate, Mix, Part, apply_part, chain
from starhull.solvers import LinearFit, LinearTask, make_design
from starhull.tables import FeatureColumns

MAX_CELLS = 25_000_000  # Of a matrix of features. Longer tables are sampled.
_MIN_ROWS, _MAX_ROWS = 2_000, 100_000
ROWS_FOR_TUNING = 20_000
MAX_SPLINE_COLUMNS = 200


class StoppingRule(NamedTuple):
    """The duality gap to reach, as a share of the best constant's loss, and the most iterations."""

    tol: float
    max_iter: int


# A good regression leaves a small share of the constant's loss, so it needs the smaller gap.
_FOR_NUMBERS, _FOR_CLASSES = StoppingRule(1e-4, 2000), StoppingRule(1e-3, 2000)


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
        columns = strongest_columns(train, self.max_columns or train.X.shape[1])
        is_category = train.X.n_categories[columns] > 0
        encode: list[Part] = []
        if not is_category.all():
            encode.append(standardized_numbers(train.X, columns[~is_category]))
        n_numbers = sum(part.output_width(train.X.shape[1]) for part in encode)
        bases = []
        if is_category.any():
            bases = [stats.basis() for stats in stats_of(train.X, columns[is_category])]
            encode.append(encoder(bases))

        def score_graph(weights: np.ndarray, bias: np.ndarray) -> Part:
            terms: list[Part] = []
            if n_numbers:
                terms.append(chain(encode[0], Affine(weights[:n_numbers], bias)))
            if bases:
                terms.append(weighted_sum(bases, weights[n_numbers:], bias * (not n_numbers)))
            return Mix(tuple(terms), np.ones(2)) if len(terms) == 2 else terms[0]

        width = n_numbers + sum(basis.width for basis in bases)
        train = train.subsample(min(self.max_rows, MAX_CELLS // width))
        features = partial(apply_part, Concatenate(tuple(encode)))
        # With many classes a row says little about each, so the first penalty is stronger.
        penalties = 3000 * max(1, train.n_scores / 10) * 0.3 ** np.arange(17)
        signs = signs_of_numbers(train.X, columns[~is_category], width)
        return penalty_stages(train, validation, features, score_graph, penalties, signs=signs)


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
        train, bases = self._tuned_splines(train)
        features, score_graph = partial(apply_part, encoder(bases)), partial(weighted_sum, bases)
        penalties, signs = 4 * 0.4 ** np.arange(9), _signs(bases, train.X)
        # Beyond the fitted range, a tamed sum is not the features times the weights.
        return penalty_stages(
            train, validation, features, score_graph, penalties, signs=signs, keeps_features=False
        )

    def _tuned_splines(self, train: TrainingSet) -> tuple[TrainingSet, list[Basis]]:
        """The rows to fit, and splines whose best penalty is about one row's worth."""
        sample = train.subsample(ROWS_FOR_TUNING)
        bases, noise = spline_bases(sample, column_stats(train, MAX_SPLINE_COLUMNS))
        n_rows = self._rows_to_fit(sum(basis.width for basis in bases))
        return train.subsample(n_rows), scale_bases(bases, noise**-0.5)


def fit_additive_scores(train: TrainingSet) -> Part:
    """The scores of `Additive` at the penalty that the marginal likelihood suggests."""
    train, bases = Additive()._tuned_splines(train)
    features = apply_part(encoder(bases), train.X)
    fit, _ = next(solve_path(train, features, [1.0], signs=_signs(bases, train.X)))
    return weighted_sum(bases, fit.weights.T.copy(), fit.intercepts)


def _signs(bases: list[Basis], X: FeatureColumns) -> np.ndarray:
    return np.concatenate([basis.signs(X) for basis in bases])


def spline_bases(train: TrainingSet, columns: list[ColumnStats]) -> tuple[list[Basis], float]:
    """Features whose coefficients have a prior variance of 1, and the variance of the noise."""
    per_column = 500 // max(1, sum(len(stats.ranks) > 6 for stats in columns))
    sizes = min(4, max(1, per_column - 1)), min(12, max(0, per_column - 5))
    splines = (s.spline_basis(*sizes, rising=bool(train.X.monotone[s.column])) for s in columns)
    bases, kinds = zip(*splines, strict=True)
    labels = np.concatenate([4 * column + own for column, own in enumerate(kinds)])
    distinct, terms = np.unique(labels, return_inverse=True)
    features = centre_in_place(apply_part(encoder(bases), train.X))
    variances, noise = term_variances(features, train.least_squares_targets(), terms, distinct % 4)
    scales = np.split(np.sqrt(variances[terms]), np.cumsum([basis.width for basis in bases])[:-1])
    return [basis.times(np.diag(own)) for basis, own in zip(bases, scales, strict=True)], noise


def penalty_stages(
    train: TrainingSet,
    validation: FeatureColumns,
    features: Callable[[FeatureColumns], np.ndarray],
    score_graph: Callable[[np.ndarray, np.ndarray], Part],
    penalties: np.ndarray,
    stop: StoppingRule | None = None,
    signs: np.ndarray | None = None,
    keeps_features: bool = True,
) -> Graphs:
    """A stage for each penalty. `score_graph` turns weights and a bias into a model's scores."""

    def build(weights: np.ndarray, bias: np.ndarray) -> Part:
        return chain(score_graph(weights, bias), train.inverse_link)

    matrix = features(train.X)
    n_cells = matrix.size / len(train) * validation.shape[0]  # Of a sparse matrix, those it stores.
    kept = features(validation) if keeps_features and n_cells <= MAX_CELLS else None
    for fit, _ in solve_path(train, matrix, penalties.tolist(), stop, signs):
        weights, bias = fit.weights.T.copy(), fit.intercepts
        if kept is None:
            output = apply_part(build(weights, bias), validation)
        else:
            output = train.inverse_link(kept @ weights + bias)
        yield output, partial(build, weights, bias)


def solve_path(
    train: TrainingSet,
    features: np.ndarray,
    penalties: list[float],
    stop: StoppingRule | None = None,
    signs: np.ndarray | None = None,
    l1_ratio: float = 0.0,
) -> Iterator[tuple[LinearFit, float]]:
    """The fit at each penalty, which is given as a number of rows, and its factor on the mean loss.

    A fit that misses the tolerance is judged like any other, by its validation loss.
    """
    stop = stop or (_FOR_CLASSES if train.n_classes else _FOR_NUMBERS)
    with Pool(train.n_threads) as pool:
        rows = make_design(features, True, pool), train.objective.score_loss, [train.y]
        task = LinearTask(*rows, train.weights, None, l1_ratio=l1_ratio, signs=signs)
        for penalty in penalties:
            alpha = penalty * train.typical_hessian() * task.loss_scale / len(train)
            with np.errstate(all="ignore"):  # The solvers handle infinities, and report a status.
                fit = task.fit(alpha, None, *stop, polish=False)
            task.start_from(fit.weights, fit.intercepts)
            yield fit, alpha / task.loss_scale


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
