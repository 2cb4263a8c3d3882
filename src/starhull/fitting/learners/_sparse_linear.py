"""Linear models of every category and n-gram: as a candidate, and as features for the others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from starhull._runtime import Deadline, Pool, now, raise_if_late
from starhull.fitting.learners._base import GraphLearner, Graphs, TableSize, TrainingSet
from starhull.fitting.learners._column_stats import signs_of_numbers, standardized_numbers
from starhull.fitting.learners._cross_fitting import inner_folds
from starhull.fitting.learners._encoded import MAX_TARGETS, Encoder, Examples, NewColumns
from starhull.fitting.learners._linear import StoppingRule, penalty_stages
from starhull.fitting.learners._screening import strongest_columns
from starhull.fitting.learners._sparse_features import (
    MAX_TEXT_LENGTH,
    Block,
    SparseFeatures,
    count_entries,
)
from starhull.graph import COLUMN_OF_ONES, Affine, Part, apply_part, chain
from starhull.losses import Squared
from starhull.solvers import LinearFit, LinearTask, make_design
from starhull.tables import FeatureColumns, sample_rows

_PENALTIES = 30 * 0.35 ** np.arange(9)
_MAX_ROWS, _MAX_ENTRIES = 1_000_000, 10_000_000  # Of the matrix. Longer tables are sampled.
_MAX_NUMBERS, _SCALE_OF_NUMBERS = 50, 0.3
_TARGETS_TO_TUNE, _MIN_ITER, _EXTRA_PASSES = 2, 6, 3
_SAVED_BY_STOPPING = 1.5  # Fewer iterations cost less loss than fewer rows, up to this speed-up.
_N_FOLDS, _MIN_LENGTH, _MIN_ROWS = 5, 100, 5_000
# Under small penalties the gap is far above the true excess, and validation gains nothing more.
_FOR_CANDIDATE, _FOR_FEATURES = StoppingRule(3e-3, 40), StoppingRule(1e-2, 30)


@dataclass(frozen=True, kw_only=True)
class SparseLinear(GraphLearner):
    """Ridge or logistic regression of indicators, TF-IDF vectors and standardised numbers."""

    patience: ClassVar[int] = 1
    keeps_monotone: ClassVar[bool] = True
    max_length: int = MAX_TEXT_LENGTH

    def first_stage_seconds(self, size: TableSize) -> float:
        entries = count_entries(size, self.max_length) + size.n_rows * min(
            size.n_columns, _MAX_NUMBERS
        )
        return 0.02 + 2e-7 * min(entries, _MAX_ENTRIES) * (1 + size.n_scores / 3)

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        train = train.subsample(_MAX_ROWS)
        X = train.X
        features = SparseFeatures.fit(
            X,
            train.least_squares_targets(MAX_TARGETS),
            train.weights,
            train.n_scores,
            self.max_length,
        )
        numbers = np.flatnonzero((X.n_categories == 0) & ~X.is_text)
        if len(numbers) > _MAX_NUMBERS:
            numbers = np.intersect1d(numbers, strongest_columns(train, _MAX_NUMBERS))
        signs = None
        if len(numbers):
            n_before = sum(block.width for block in features.blocks)
            features.blocks.append(_numbers(standardized_numbers(X, numbers), X))
            signs = np.pad(signs_of_numbers(X, numbers, features.blocks[-1].width), (n_before, 0))
        if not features.blocks:  # No word recurs.
            features.blocks.append(_numbers(COLUMN_OF_ONES, X))
        train = train.subsample(_max_rows(features, X))
        penalties = _PENALTIES * max(1, train.n_scores / 2)
        return penalty_stages(
            train,
            validation,
            features.matrix,
            features.score_graph,
            penalties,
            _FOR_CANDIDATE,
            signs,
        )


def _numbers(standardize: Part, X: FeatureColumns) -> Block:
    def part(weights: np.ndarray) -> Part:
        return chain(standardize, Affine(_SCALE_OF_NUMBERS * weights, np.zeros(weights.shape[1])))

    def matrix(rows: FeatureColumns) -> Any:
        return sparse.csr_matrix(_SCALE_OF_NUMBERS * apply_part(standardize, rows))

    return Block(standardize.output_width(X.shape[1]), matrix, part)


@dataclass(frozen=True)
class SparseScores(Encoder):
    """The predictions of a ridge regression on all the categories and texts. It removes the texts.

    It reads the first `max_length` characters of each text, and fits on at most `max_rows`. It
    takes fewer iterations if it would otherwise run past `max_seconds`.
    """

    max_length: int = MAX_TEXT_LENGTH
    max_rows: int = _MAX_ROWS
    max_seconds: float = np.inf

    def seconds(self, size: TableSize) -> float:
        entries, share = count_entries(size, self.max_length), min(1, self.max_rows / size.n_rows)
        fitting = share * (5e-7 * entries + 5e-6 * size.n_rows) * min(size.n_scores, MAX_TARGETS)
        return min(0.02 + 2.5e-7 * entries + fitting, self.max_seconds) * (entries > 0)

    def within(self, seconds: float, size: TableSize) -> "SparseScores":
        """Shortens the texts, or samples the rows."""
        length = min(self.max_length, int(4 * max(size.text_lengths, default=0)))
        smaller, n_rows = self, min(self.max_rows, size.n_rows)
        while smaller.seconds(size) > _SAVED_BY_STOPPING * seconds and (
            length > _MIN_LENGTH or n_rows > _MIN_ROWS
        ):
            if length / _MIN_LENGTH > n_rows / _MIN_ROWS:
                smaller = replace(smaller, max_length=(length := length * 3 // 4))
            else:
                smaller = replace(smaller, max_rows=(n_rows := n_rows * 3 // 4))
        return replace(smaller, max_seconds=seconds)

    def kept(self, X: FeatureColumns) -> np.ndarray:
        return ~X.is_text

    def fit(self, train: Examples) -> Iterator[NewColumns]:
        n_targets = train.targets.shape[1]
        features = SparseFeatures.fit(
            train.X, train.targets, train.weights, n_targets, self.max_length
        )
        if not features.blocks:
            return
        folds, deadline = inner_folds(train.data.target, _N_FOLDS), Deadline(self.max_seconds)
        splits = [folds.rows(fold) for fold in range(len(folds.may_use))]
        splits = [(rows, held_out) for rows, held_out in splits if len(rows) > 1 and len(held_out)]
        matrix, fitted = features.matrix(train.X), np.zeros(train.targets.shape, np.float32)
        with Pool(train.n_threads) as pool:
            ridge = _Ridge(matrix, train, pool, self.max_rows)
            if splits:  # In time order, the last has the most to learn from.
                ridge.tune(*splits[-1], deadline, n_fits=len(splits) + 1)
            for rows, held_out in splits:
                weights, bias = ridge.fit(rows)
                fitted[held_out] = matrix[held_out] @ weights + bias
            weights, bias = ridge.fit(np.arange(len(fitted)))
        yield NewColumns(features.score_graph(weights, bias), fitted)


class _Ridge:
    """Every fit starts from zero: a start that had seen other rows would leak their targets."""

    def __init__(self, matrix: Any, train: Examples, pool: Pool, max_rows: int) -> None:
        self._matrix, self._train, self._pool, self._max_rows = matrix, train, pool, max_rows
        self._penalty, self._stop = _PENALTIES[2], _FOR_FEATURES

    def tune(self, rows: np.ndarray, held_out: np.ndarray, deadline: Deadline, n_fits: int) -> None:
        """Sets the penalty, and as many iterations as `n_fits` have time for."""
        start, train, n_passes, lowest = now(), self._train, 0, np.inf
        task, new = self._task(rows, _TARGETS_TO_TUNE), self._matrix[held_out]
        for penalty in _PENALTIES[1:]:
            fit = self._solve(task, penalty)
            task.start_from(fit.weights, fit.intercepts)
            errors = (
                new @ fit.weights.T + fit.intercepts - train.targets[held_out, :_TARGETS_TO_TUNE]
            )
            n_passes += (fit.n_iter + _EXTRA_PASSES) * len(fit.weights)
            if (loss := np.sum(train.weights[held_out] @ errors**2)) > lowest:
                break
            self._penalty, lowest = penalty, loss
            if now() - start > deadline.seconds_left:
                break
        each_pass = (now() - start) / n_passes * train.targets.shape[1] * n_fits
        affordable = deadline.seconds_left / max(each_pass, 1e-9) - _EXTRA_PASSES
        self._stop = self._stop._replace(
            max_iter=int(np.clip(affordable, _MIN_ITER, self._stop.max_iter))
        )

    def fit(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fit = self._solve(self._task(rows), self._penalty)
        return fit.weights.T.copy(), fit.intercepts

    def _task(self, rows: np.ndarray, n_targets: int | None = None) -> LinearTask:
        target, rng = self._train.data.target, np.random.default_rng(0)
        kept, factors = sample_rows(target.y[rows], target.n_classes, self._max_rows, rng)
        rows = rows[kept]
        design = make_design(self._matrix[rows], True, self._pool)
        targets = list(self._train.targets[rows, :n_targets].T.copy())
        return LinearTask(design, Squared(), targets, self._train.weights[rows] * factors, None)

    def _solve(self, task: LinearTask, penalty: float) -> LinearFit:
        raise_if_late()
        return task.fit(penalty / task.design.n_rows, None, *self._stop, polish=False)


def _max_rows(features: SparseFeatures, X: FeatureColumns) -> int:
    sample = features.matrix(X.fixed_sample(1000))
    return int(_MAX_ENTRIES * sample.shape[0] / max(1, sample.nnz))
