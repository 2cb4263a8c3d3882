"""Which columns a learner keeps, where a table has too many for it."""

from dataclasses import replace
from functools import partial

import numpy as np

from starhull.fitting.learners._base import TrainingSet

_MAX_ROWS = 20_000


def strongest_columns(train: TrainingSet, max_columns: int) -> np.ndarray:
    """All the columns, or those that say most about the target on their own, in order."""
    if train.X.shape[1] <= max_columns:
        return np.arange(train.X.shape[1])
    strengths = train.X.cached(("strengths", train.objective.link), partial(_strengths, train))
    return np.sort(np.argsort(-strengths, kind="stable")[:max_columns])


def _strengths(train: TrainingSet) -> np.ndarray:
    """How much the target's mean differs between a column's quarters or categories, less chance."""
    # A column that tells rare targets apart does so in a sample that is rich in them, too.
    sample = replace(train, rng=np.random.default_rng(0)).subsample(_MAX_ROWS)
    X, targets = sample.X, sample.least_squares_targets()
    strengths, numeric = np.empty(X.shape[1]), np.flatnonzero(X.n_categories == 0)
    by_block = (_by_quarter(block, targets) for block in X.number_blocks(numeric))
    strengths[numeric] = np.concatenate([np.empty(0), *by_block])
    for feature in np.flatnonzero(X.n_categories).tolist():
        groups = np.nan_to_num(X.column(feature) + 1).astype(np.intp)
        sums = np.column_stack([np.bincount(groups, target) for target in targets.T])
        strengths[feature] = _explained(sums, np.bincount(groups)).sum()
    return strengths


def _by_quarter(block: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """`block` has a row for each column. Missing values make a fifth group."""
    quartiles = np.sort(block, axis=1)[:, np.arange(1, 4) * block.shape[1] // 4]
    groups = np.where(np.isnan(block), 4, sum(block > edge[:, None] for edge in quartiles.T))
    members = ((groups == group).astype(np.float64) for group in range(5))
    return np.sum([_explained(rows @ targets, rows.sum(axis=1)) for rows in members], axis=0)


def _explained(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each group's share of the sum of squares. By chance it is 1, as targets are standardised."""
    return np.mean(sums**2, axis=1) / np.maximum(counts, 1) - (counts > 0)
