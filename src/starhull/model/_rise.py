"""Whether a test set's loss is above the fit's estimate by more than chance."""

import math

import numpy as np

from starhull.data import Target
from starhull.model._summary import Summary

_MIN_RISE, _MIN_UNITS = 0.05, 10


def has_risen(losses: np.ndarray, target: Target, summary: Summary) -> bool:
    """The fit's own estimate is taken to vary as much, for each row, as these losses do."""
    weights = target.weights / target.weights.sum()
    rise = weights @ losses - summary.honest_loss
    deviations = weights * (losses - weights @ losses)
    totals = deviations if target.groups is None else np.bincount(target.groups, deviations)
    error = np.hypot.reduce(totals) * math.sqrt(1 + len(losses) / summary.n_rows)
    is_large = rise > max(2 * error, _MIN_RISE * abs(summary.honest_loss))
    return bool(is_large and len(totals) >= _MIN_UNITS)
