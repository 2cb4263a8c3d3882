"""Which point a run returns: its last, or a weighted average of those it passed."""

from typing import Any

import numpy as np

from starhull._runtime import InputError


def averaging_weights(average: bool | str, counts: Any) -> Any:
    """The weight, in the average, of the iterate before each of these steps (counted from 1)."""
    counts = np.asarray(counts, dtype=np.float64)
    if average not in (True, False, "recent"):
        raise InputError(f"average must be True, False or 'recent'; got {average!r}.")
    return counts * counts if average == "recent" else np.full_like(counts, average)


def averaged_point(
    mode: bool | str, last: np.ndarray, total: np.ndarray, n_steps: int
) -> np.ndarray:
    """The point to return. `total` is the sum of the iterates times `averaging_weights`."""
    if mode == "recent":
        n = n_steps + 1  # The last point counts too.
        return (total + float(n * n) * last) / (n * (n + 1) * (2 * n + 1) / 6)
    return total / n_steps if mode else last.copy()
