"""Rows on their way into a network: which are held out, and how their columns are scaled."""

from typing import Any

import numpy as np
from scipy import sparse

from starhull._runtime import InputError
from starhull.graph import Chain, Evaluator, Function, Part, Rescale, Standardize

MAX_HELD_OUT = 10_000
_MAX_SCALING_ROWS = 5_000
_LINEAR_REACH = 3.0  # Beyond about this many standard deviations, inputs grow logarithmically.


def hold_out(
    y: np.ndarray, share: float, rng: np.random.Generator, *, are_labels: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on and to hold out, spread evenly over `y`. Every class is trained on."""
    order = rng.permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    is_spare = np.append(False, np.diff(y[order]) == 0 if are_labels else np.ones(len(y) - 1, bool))
    spare = order[is_spare]
    if len(spare) == 0:
        raise InputError(
            f"No row can be held out from {len(y)} sample{'s' * (len(y) > 1)}: a network needs two "
            f"or more rows{' of some class' * are_labels}."
        )
    count = min(max(1, round(share * len(y))), MAX_HELD_OUT, len(spare))
    held_out = np.sort(spare[((np.arange(count) + 0.5) * len(spare) / count).astype(np.intp)])
    return np.delete(np.arange(len(y)), held_out), held_out


def fit_scaling(X: Any, rows: np.ndarray, rng: np.random.Generator) -> Part:
    """Brings columns of any unit and offset near the standard normal, and compresses outliers."""
    sample = _dense(X[rng.permutation(rows)[:_MAX_SCALING_ROWS]])
    low, lower, median, upper, high = np.quantile(sample, [0, 0.1, 0.5, 0.9, 1], axis=0)
    span = high - low
    if not np.isfinite(span).all():
        raise InputError("A column of X spans more than a float can hold: rescale it.")
    # A column that is constant in the sample may not be so in every row.
    span = np.where(span > 0, span, np.maximum(abs(low), 1.0))
    within = (sample - low) / span
    deviation = span * within.std(axis=0)
    # A normal distribution's 10% and 90% points are 2.56 deviations apart, whatever the outliers.
    scale = np.where(upper > lower, np.minimum(deviation, (upper - lower) / 2.56), deviation)
    # Dividing a rare flag by its deviation would let it dominate the other columns.
    is_flag = ((sample == low) | (sample == high)).all(axis=0)
    center = np.where(is_flag, low + span * within.mean(axis=0), median)
    standardize = Standardize(center, _LINEAR_REACH * np.where(is_flag, span, scale))
    restore = Rescale(np.full(len(center), _LINEAR_REACH), np.zeros(len(center)))
    return Chain((standardize, Function("asinh"), restore))


def apply_checked(part: Part, X: Any, dtype: type = np.float64) -> np.ndarray:
    output = Evaluator(part, X.shape[1], 2**18)(X, _dense, dtype)
    if not np.isfinite(output).all():
        raise InputError("X holds values so extreme that they overflow: correct them.")
    return output


def _dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)
