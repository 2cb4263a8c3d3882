"""Folds that stay stratified however rare a class is."""

import numpy as np


def deal_folds(
    rows: np.ndarray, y: np.ndarray, n_folds: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """(train, test) pairs: the shuffled `rows` are dealt out like cards, in order of `y`."""
    rows = rows[np.argsort(y[rows], kind="stable")]
    hands = (slice(fold, None, n_folds) for fold in range(n_folds))
    return [(np.delete(rows, hand), rows[hand]) for hand in hands]
