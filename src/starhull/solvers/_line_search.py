"""The step length along a direction, for a convex function of it."""

from collections.abc import Callable

import numpy as np

_MAX_PROBES = 100


def search_line(
    probe: Callable[[float], tuple[float, float]],
    start: tuple[float, float],
    at_one: tuple[float, float],
    slope_tol: float,
) -> float:
    """A step where the value is no higher and the slope is within `slope_tol` of the first.

    `probe(t)`, `start` and `at_one` give (value, slope). The slope decides, because near the
    optimum values differ by less than their rounding. Returns the furthest descending step found,
    which may be 0, if no step is flat enough.
    """
    max_value, max_slope = start[0] + 1e-14 * abs(start[0]), -slope_tol * start[1]
    low, low_slope, high, high_slope = 0.0, start[1], np.inf, np.inf
    step, (value, slope) = 1.0, at_one
    for count in range(_MAX_PROBES):
        if abs(slope) <= max_slope and (slope <= 0 or value <= max_value):
            return step
        if slope < 0 and np.isfinite(value):
            low, low_slope = step, slope
        else:
            high, high_slope = step, slope if np.isfinite(slope) else np.inf
        if high == np.inf:
            secant = step * start[1] / min(start[1] - slope, -1e-300)
            step = min(max(secant, 1.5 * step), 16 * step)
        elif high - low <= 1e-12 * high:
            break
        elif low > 0 and high > 8 * low:
            step = float(np.sqrt(low * high))
        else:
            fraction = low_slope / (low_slope - high_slope) if count % 3 < 2 else 0.5
            step = low + (high - low) * min(max(fraction, 0.02), 0.98)
        value, slope = probe(step)
    return low
