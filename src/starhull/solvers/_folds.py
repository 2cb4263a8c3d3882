"""Folds that each hold the same mix of targets."""

from collections.abc import Iterator

import numpy as np


def stratified_folds(
    rows: np.ndarray, y: np.ndarray, n_folds: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(train, test) pairs. The shuffled `rows` are sorted by `y`, and go to the folds in turn."""
    rows = rows[np.argsort(y[rows], kind="stable")]
    folds = (slice(fold, None, n_folds) for fold in range(n_folds))
    return ((np.delete(rows, fold), rows[fold]) for fold in folds)
