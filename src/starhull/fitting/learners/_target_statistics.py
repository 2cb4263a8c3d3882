"""Categories as numbers: the mean target of each, and how common it is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from starhull._runtime import raise_if_late
from starhull.fitting.learners._base import MAX_PLAIN_CATEGORIES, TableSize
from starhull.fitting.learners._cross_fitting import InnerFolds, inner_folds
from starhull.fitting.learners._encoded import MAX_TARGETS, Encoder, EncoderInput, NewColumns
from starhull.graph import Lookup, Select, chain
from starhull.tables import FeatureColumns

N_FOLDS = 10
# The limits on `smoothing`, whose estimate is noisy when the categories are few or small.
_MIN_SMOOTHING = 0.3
_MAX_SMOOTHING = 300.0


@dataclass(frozen=True)
class TargetStatistics(Encoder):
    """Encodes columns with at least `min_categories`, and removes those with over `max_kept`."""

    min_categories: int = MAX_PLAIN_CATEGORIES + 1
    max_kept: int = MAX_PLAIN_CATEGORIES

    def seconds(self, size: TableSize) -> float:
        n_encoded = sum(count >= self.min_categories for count in size.n_categories)
        return n_encoded * (1e-3 + 3e-8 * size.n_rows * (2 + min(size.n_scores, MAX_TARGETS)))

    def staying_columns(self, X: FeatureColumns) -> np.ndarray:
        return X.n_categories <= self.max_kept

    def fit(self, train: EncoderInput) -> Iterator[NewColumns]:
        folds = inner_folds(train.data.target, N_FOLDS)
        for feature in np.flatnonzero(train.X.n_categories >= self.min_categories).tolist():
            raise_if_late()
            n_categories = train.X.n_categories[feature]
            recode = train.X.told_apart(feature)
            table, fitted = _statistics(recode[train.X.codes(feature)], len(recode), train, folds)
            lookup = Lookup(np.arange(n_categories), False, table[recode])
            yield NewColumns(chain(Select(np.array([feature])), lookup), fitted)


def _statistics(
    codes: np.ndarray, n_codes: int, train: EncoderInput, folds: InnerFolds
) -> tuple[np.ndarray, np.ndarray]:
    """For each code from all rows, and for each row from the folds that it may use."""
    n_folds = len(folds.may_use)
    cells = codes * n_folds + folds.of_row

    def by_fold(values: np.ndarray) -> np.ndarray:
        return np.bincount(cells, values, n_codes * n_folds).reshape(n_codes, n_folds)

    table = np.empty((n_codes, train.targets.shape[1] + 1), np.float32)
    fitted = np.empty((table.shape[1], len(codes)), np.float32)
    counts = by_fold(train.weights)
    total, usable = counts.sum(axis=1), counts @ folds.may_use.T
    for column, target in enumerate(train.targets.T):
        sums = by_fold(train.weights * target)
        prior = smoothing(sums.sum(axis=1), total)
        table[:, column] = sums.sum(axis=1) / (total + prior)
        fitted[column] = (sums @ folds.may_use.T / (usable + prior)).take(cells)
    # A training row counts the other rows of its category, as a new row does.
    table[:, -1] = np.log1p(total)
    scale = len(codes) / np.maximum(usable.sum(axis=0), 1)
    fitted[-1] = np.log1p(usable * scale).take(cells)
    return table, fitted.T


def smoothing(sums: np.ndarray, counts: np.ndarray) -> float:
    """The rows' worth of the overall mean to add to each category, for a target of variance 1.

    It is the variance within categories over that between them, by one-way analysis of variance.
    """
    sums, counts = sums[counts > 0], counts[counts > 0]
    n_rows, n_categories = counts.sum(), len(counts)
    explained = sums @ (sums / counts)
    if n_rows - n_categories < 2 or n_categories < 2:
        return _MAX_SMOOTHING
    within = max(n_rows - explained, 0.0) / (n_rows - n_categories)
    between = (explained - (n_categories - 1) * within) / (n_rows - counts @ counts / n_rows)
    return float(np.clip(within / max(between, 1e-9), _MIN_SMOOTHING, _MAX_SMOOTHING))
