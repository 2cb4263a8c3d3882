"""Which point a run returns: its last, or a weighted average of those it passed."""

from typing import Any

import numpy as np

from starhull._runtime import InputError


def shares(average: bool | str, counts: Any) -> Any:
    """The weight of the point from which each of these steps, counted from 1, sets out."""
    counts = np.asarray(counts, dtype=np.float64)
    if average not in (True, False, "recent"):
        raise InputError(f"average must be True, False or 'recent'; got {average!r}.")
    return counts * counts if average == "recent" else np.full_like(counts, average)


def result(average: bool | str, last: np.ndarray, total: np.ndarray, n_steps: int) -> np.ndarray:
    """The answer after `n_steps`, where `total` is the sum of the points times their `shares`."""
    if average == "recent":
        n = n_steps + 1  # The last point counts too.
        return (total + float(n * n) * last) / (n * (n + 1) * (2 * n + 1) / 6)
    return total / n_steps if average else last.copy()
