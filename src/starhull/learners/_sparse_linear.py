"""Linear models of every category and n-gram: as a candidate, and as features for the others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from starhull._runtime import Pool, raise_if_late
from starhull.data import FeatureColumns
from starhull.graph import COLUMN_OF_ONES, Affine, Part, apply_part, chain
from starhull.learners._base import GraphLearner, Graphs, TableSize, TrainingSet
from starhull.learners._column_stats import standardized_numbers
from starhull.learners._cross_fitting import inner_folds
from starhull.learners._encoded import MAX_TARGETS, Encoder, Examples, NewColumns
from starhull.learners._linear import StoppingRule, penalty_stages
from starhull.learners._screening import strongest_columns
from starhull.learners._sparse_features import MAX_TEXT_LENGTH, Block, SparseFeatures, count_entries
from starhull.losses import Squared
from starhull.solvers import LinearTask, make_design

_PENALTIES = 30 * 0.35 ** np.arange(9)
_MAX_ENTRIES = 30_000_000  # Of the matrix. Longer tables are sampled.
_MAX_NUMBERS, _SCALE_OF_NUMBERS = 50, 0.3
_N_FOLDS, _MIN_LENGTH, _MIN_ROWS = 5, 100, 5_000
# Under small penalties the gap is far above the true excess, and validation gains nothing more.
_FOR_CANDIDATE, _FOR_FEATURES = StoppingRule(3e-3, 40), StoppingRule(1e-2, 30)


@dataclass(frozen=True, kw_only=True)
class SparseLinear(GraphLearner):
    """Ridge or logistic regression of indicators, TF-IDF vectors and standardised numbers."""

    patience: ClassVar[int] = 1
    max_length: int = MAX_TEXT_LENGTH

    def first_stage_seconds(self, size: TableSize) -> float:
        entries = count_entries(size, self.max_length) + size.n_rows * min(
            size.n_columns, _MAX_NUMBERS
        )
        return 0.02 + 1e-7 * min(entries, _MAX_ENTRIES) * (1 + size.n_scores / 3)

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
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
        if len(numbers):
            features.blocks.append(_numbers(standardized_numbers(X, numbers), X))
        if not features.blocks:  # No word recurs.
            features.blocks.append(_numbers(COLUMN_OF_ONES, X))
        train = train.subsample(_max_rows(features, X))
        penalties = _PENALTIES * max(1, train.n_scores / 2)
        return penalty_stages(
            train, validation, features.matrix, features.score_graph, penalties, _FOR_CANDIDATE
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

    It reads the first `max_length` characters of each text, and fits on at most `max_rows`.
    """

    max_length: int = MAX_TEXT_LENGTH
    max_rows: int = 1_000_000

    def seconds(self, size: TableSize) -> float:
        entries, share = count_entries(size, self.max_length), min(1, self.max_rows / size.n_rows)
        fitting = share * (3e-7 * entries + 3e-6 * size.n_rows) * min(size.n_scores, MAX_TARGETS)
        return (0.02 + 2.5e-7 * entries + fitting) * (entries > 0)

    def within(self, seconds: float, size: TableSize) -> "SparseScores | None":
        """Shortens the texts, or samples the rows. Without text, target statistics can stand in."""
        if not size.text_lengths:
            return super().within(seconds, size)  # type: ignore[return-value]
        length = min(self.max_length, int(4 * max(size.text_lengths)))
        smaller, n_rows = self, min(self.max_rows, size.n_rows)
        while smaller.seconds(size) > seconds and (length > _MIN_LENGTH or n_rows > _MIN_ROWS):
            if length / _MIN_LENGTH > n_rows / _MIN_ROWS:
                smaller = replace(smaller, max_length=(length := length * 3 // 4))
            else:
                smaller = replace(smaller, max_rows=(n_rows := n_rows * 3 // 4))
        return smaller

    def kept(self, X: FeatureColumns) -> np.ndarray:
        return ~X.is_text

    def fit(self, train: Examples) -> Iterator[NewColumns]:
        n_targets = train.targets.shape[1]
        features = SparseFeatures.fit(
            train.X, train.targets, train.weights, n_targets, self.max_length
        )
        if not features.blocks:
            return
        folds = inner_folds(train.data.target, _N_FOLDS)
        matrix, fitted = features.matrix(train.X), np.zeros(train.targets.shape, np.float32)
        penalties = _PENALTIES[1:].tolist()
        with Pool(train.n_threads) as pool:
            ridge = partial(_ridge_path, matrix, train, pool, self.max_rows)
            # The last fold has the most to learn from, so it is the one to choose the penalty.
            for fold in reversed(range(len(folds.may_use))):
                rows, held_out = folds.rows(fold)
                if len(rows) < 2 or not len(held_out):
                    continue
                lowest, new, targets = np.inf, matrix[held_out], train.targets[held_out]
                for penalty, weights, bias in ridge(rows, penalties):
                    scores = new @ weights + bias
                    if (loss := np.sum(train.weights[held_out] @ (scores - targets) ** 2)) > lowest:
                        break
                    lowest, fitted[held_out], best = loss, scores, penalty
                penalties = [best]
            _, weights, bias = next(ridge(np.arange(len(fitted)), penalties))
        yield NewColumns(features.score_graph(weights, bias), fitted)


def _ridge_path(
    matrix: Any,
    train: Examples,
    pool: Pool,
    max_rows: int,
    rows: np.ndarray,
    penalties: list[float],
) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """It starts from zero: a start that had seen other rows would leak their targets."""
    if len(rows) > max_rows:
        rows = np.sort(np.random.default_rng(0).choice(rows, max_rows, replace=False))
    design = make_design(matrix[rows], True, pool)
    targets = list(train.targets[rows].T.copy())
    task = LinearTask(design, Squared(), targets, train.weights[rows], None)
    for penalty in penalties:
        raise_if_late()
        fit = task.fit(penalty / len(rows), None, *_FOR_FEATURES, polish=False)
        task.start_from(fit.weights, fit.intercepts)
        yield penalty, fit.weights.T.copy(), fit.intercepts


def _max_rows(features: SparseFeatures, X: FeatureColumns) -> int:
    sample = features.matrix(X.fixed_sample(1000))
    return int(_MAX_ENTRIES * sample.shape[0] / max(1, sample.nnz))
