"""Pairing the rows of two batches, by their order or by their values alone."""

import math

import numpy as np

from starhull.tables import chance_of_repeat

_MAX_CHANCE_OF_RUN = 1e-4  # That fresh rows hold earlier ones in their order.


def find_windows(old: np.ndarray, new: np.ndarray) -> list[tuple[slice, slice]]:
    """Each way in which `new` can be a window that slid along `old`, if chance cannot explain it.

    The slices are the rows that they share, in `old` and in `new`. Order tells these from fresh
    rows even if every value is common.
    """
    forward = np.flatnonzero(old == new[0])
    nearest = max(len(new) - len(old), 0) + 1
    backward = -nearest - np.flatnonzero(new[nearest:] == old[0])
    windows = []
    for offset in [*forward.tolist(), *backward.tolist()]:
        start, stop = max(offset, 0), min(offset + len(new), len(old))
        in_old, in_new = slice(start, stop), slice(start - offset, stop - offset)
        if old[stop - 1] == new[in_new.stop - 1] and np.array_equal(old[in_old], new[in_new]):
            windows.append((in_old, in_new))
    if not windows:
        return []
    _, index, counts = np.unique(np.append(old, new), return_inverse=True, return_counts=True)
    # A shared row is in both batches, so only further copies show that it is common.
    log_chances = np.log(np.maximum(counts[index[: len(old)]] - 2, 0.01) / len(index))
    log_chances[1:][old[1:] == old[:-1]] = 0.0  # In a sorted table, equal rows come together.
    return [window for window in windows if is_beyond_chance(log_chances[window[0]], len(old))]


def is_beyond_chance(log_chances: np.ndarray, n_places: int) -> bool:
    """Whether rows that each match with these chances would hardly all do so, in any place."""
    return bool(log_chances.sum() + math.log(n_places) < math.log(_MAX_CHANCE_OF_RUN))


def may_be_strangers(n_paired: int, n_old: int, new: np.ndarray) -> bool:
    """Whether chance explains that some of `n_old` rows, but not all, have equals in `new`."""
    if not 0 < n_paired < n_old:
        return False
    chance = chance_of_repeat(new, None)
    # The chance is itself estimated from pairs of rows, which adds to the variance.
    variance = chance * (1 - chance) * n_old * (1 + 2 * n_old / len(new))
    return n_paired <= n_old * chance + 3 * math.sqrt(variance)


def pair(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of equal values, with each position in at most one pair."""
    first_order, second_order = (np.argsort(each, kind="stable") for each in (first, second))
    first, second = first[first_order], second[second_order]
    partners = np.searchsorted(second, first) + np.arange(len(first))
    partners -= np.searchsorted(first, first)
    is_paired = partners < np.searchsorted(second, first, side="right")
    return first_order[is_paired], second_order[partners[is_paired]]
