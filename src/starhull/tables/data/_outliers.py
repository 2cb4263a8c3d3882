"""A few rows whose targets or weights are so large that they alone decide a fit."""

from collections.abc import Iterator

import numpy as np

from starhull._runtime import option
from starhull.losses import Loss, Target, loss_name

_MIN_RATIO = 50  # To the largest of the ordinary rows.
_MIN_SHARE = 0.9  # Of all the squared deviations, or of all the weight.


def describe_outliers(
    target: Target, loss: Loss, row_numbers: np.ndarray, target_name: str, weight_name: str
) -> Iterator[str]:
    """A warning for the targets, and one for the weights, where a few rows dominate."""
    counted = np.flatnonzero(target.weights)
    y, numbers = target.y[counted], row_numbers[counted]
    # Only a loss that fits the mean follows a far target all the way.
    if loss_name(loss) in ("squared_error", "poisson") and len(
        rows := _dominant_rows(np.abs(y - np.median(y)), power=2)
    ):
        yield (
            f"{_name_rows(target_name, y, rows, numbers)}, so far from the other rows as to "
            f"decide the fit and the scores. Correct that, or use "
            f"{option('loss', 'absolute_error')}."
        )
    weights = target.weights[counted]
    if len(rows := _dominant_rows(weights, power=1)):
        yield (
            f"{_name_rows(weight_name, weights, rows, numbers)}, enough to outweigh all the other "
            "rows together, and to decide the fit and the scores. Correct that, or cap the weights."
        )


def _dominant_rows(sizes: np.ndarray, power: int) -> np.ndarray:
    """Largest first. Zeros are not the yardstick, since claims and sales are often mostly 0."""
    positive = sizes[sizes > 0]
    n_suspects = min(max(3, len(positive) // 100), len(positive) // 5)
    if not n_suspects:
        return np.arange(0)
    ordinary = np.partition(positive, -n_suspects - 1)[-n_suspects - 1]
    rows = np.flatnonzero(sizes / _MIN_RATIO > ordinary)
    shares = (sizes / sizes.max()) ** power
    if shares[rows].sum() < _MIN_SHARE * shares.sum():
        return np.arange(0)
    return rows[np.argsort(-sizes[rows], kind="stable")]


def _name_rows(name: str, values: np.ndarray, rows: np.ndarray, numbers: np.ndarray) -> str:
    """The model file keeps this, so it quotes only the most extreme value."""
    named = f"{name} is {values[rows[0]]:g} in row {numbers[rows[0]]:,}"
    return named + f" and far out in {len(rows) - 1:,} more" * (len(rows) > 1)
