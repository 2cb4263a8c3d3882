"""Whether a test set's loss is above the fit's estimate by more than chance."""

import math

import numpy as np
from scipy.special import stdtrit

from starhull.losses import Target
from starhull.model._summary import Summary
from starhull.tables import standard_error

_MIN_RISE = 0.05  # As a share of the expected loss. Less is not worth a warning.
_MIN_UNITS = 10  # Fewer rows or groups say too little about their own spread.
_CONFIDENCE = 0.98  # One-sided: about two standard errors, and more with few groups.


def has_risen(losses: np.ndarray, target: Target, summary: Summary) -> bool:
    """The fit's estimate has an error too, and with few rows it is the larger.

    A sample that lacks the rare large losses has both a low mean and a low spread. So both sets of
    rows are taken to vary as much as the one that varies more.
    """
    counted = np.flatnonzero(target.weights)
    losses, target = losses[counted], target.take(counted)
    n_units = len(losses) if target.groups is None else len(np.unique(target.groups))
    if n_units < _MIN_UNITS:
        return False
    expected, fit_error = summary._expected_loss(target.sample_weight is not None)
    size = len(losses) / summary.n_rows
    test_error = standard_error(losses, target.weights, target.groups)
    error = max(test_error, (fit_error or 0.0) / math.sqrt(size)) * math.sqrt(1 + size)
    degrees = max(2.0, n_units / max(1.0, size) - 1)
    rise = np.average(losses, weights=target.weights) - expected
    return bool(rise > max(stdtrit(degrees, _CONFIDENCE) * error, _MIN_RISE * abs(expected)))
