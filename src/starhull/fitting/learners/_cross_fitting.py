"""Folds inside a training set, so that no row's features are computed from its own target."""

from typing import NamedTuple

import numpy as np

from starhull.losses import Target


class InnerFolds(NamedTuple):
    """Rows of fold i get features from the rows of each fold j for which `may_use[i, j]` holds."""

    of_row: np.ndarray
    may_use: np.ndarray

    def rows(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows to learn from, and those of the fold."""
        return np.flatnonzero(self.may_use[fold][self.of_row]), np.flatnonzero(self.of_row == fold)


def inner_folds(target: Target, n_folds: int) -> InnerFolds:
    """As with new rows, a fold sees no row of its own groups, and none of its time or later."""
    if target.time is None:
        return _at_random(len(target), target.groups, n_folds)
    if target.groups is None:
        return _in_time(target.time, n_folds)
    n_each = 1 + int(np.sqrt(n_folds))
    periods, groups = _in_time(target.time, n_each), _at_random(len(target), target.groups, n_each)
    may_use = np.kron(periods.may_use, groups.may_use)
    return InnerFolds(periods.of_row * np.int8(n_each) + groups.of_row, may_use)


def _at_random(n_rows: int, groups: np.ndarray | None, n_folds: int) -> InnerFolds:
    n_units = n_rows if groups is None else groups.max() + 1
    folds = np.resize(np.arange(n_folds, dtype=np.int8), n_units)
    np.random.default_rng(0).shuffle(folds)
    return InnerFolds(folds if groups is None else folds[groups], ~np.eye(n_folds, dtype=bool))


def _in_time(times: np.ndarray, n_folds: int) -> InnerFolds:
    starts = np.quantile(times, np.arange(1, n_folds) / n_folds)
    return InnerFolds(np.searchsorted(starts, times).astype(np.int8), np.tri(n_folds, k=-1) > 0)
