"""Where an earlier batch's rows lie in a new one: as a whole run, as a window, or scattered."""

import math
from collections.abc import Iterator

import numpy as np

from starhull.model.monitoring._digests import (
    TAG,
    BatchDigest,
    KeyedRows,
    hash_in_order,
    running_sums,
)
from starhull.tables import chance_of_repeat, count_equal, share_beyond_chance

_MAX_CHANCE_OF_RUN = 1e-4  # That fresh rows hold earlier ones in their order.
_MIN_UNIQUE_ROWS = 3  # Rows that occur once in a file do not recur together by chance.
_MAX_RUNS = 64  # Tried within a file, besides those at its ends.


def find_starts(sums: np.ndarray, n_rows: int, total: int) -> np.ndarray:
    """Where a run of rows starts whose `checksum` is `total`, given their `running_sums`."""
    totals = (sums[n_rows:] - sums[: max(len(sums) - n_rows, 0)]) % np.uint64(2**62)
    return np.flatnonzero(totals == total)


def find_runs(digest: BatchDigest, rows: KeyedRows) -> Iterator[tuple[np.ndarray, bool]]:
    """The runs of rows that are the earlier batch, and whether each is in the same order."""
    n_rows, starts = len(rows.ids), find_starts(rows.sums, digest.n_rows, digest.checksum)
    if len(starts) > 1:  # The same rows can come with several outcomes.
        labelled = find_starts(running_sums(rows.with_labels), digest.n_rows, digest.labels)
        starts = np.append(np.intersect1d(starts, labelled)[:_MAX_RUNS], starts[[0, -1]])
    for start in dict.fromkeys(starts.tolist()):
        run = np.arange(start, start + digest.n_rows)
        is_in_order, n_equal = hash_in_order(rows.ids[run]) == digest.order, rows.n_equal[run]
        log_chances = np.log((n_equal - 0.99) / n_rows)
        if (
            digest.key
            or digest.n_rows == n_rows
            or np.count_nonzero(n_equal == 1) >= _MIN_UNIQUE_ROWS
            or (is_in_order and _is_beyond_chance(log_chances, n_rows - digest.n_rows + 1))
        ):
            yield run, is_in_order


def counted_in_run(
    digest: BatchDigest, rows: KeyedRows, run: np.ndarray, is_in_order: bool
) -> np.ndarray:
    """The rows of a run whose labels the earlier batch counted."""
    by_id, flags = run[np.argsort(rows.ids[run], kind="stable")], digest.read_labelled()
    if not is_in_order:  # Of equal rows, take the labelled ones to be those that counted.
        by_id = by_id[np.lexsort((~rows.is_labelled[by_id], rows.ids[by_id]))]
        flags = flags[np.lexsort((~flags, rows.ids[by_id]))]
    return by_id[flags]


def find_window(
    digest: BatchDigest, marks: np.ndarray, rows: KeyedRows
) -> tuple[slice, slice] | None:
    """The marks and the rows that a window shares with the earlier batch, along which it slid.

    Their order tells these from fresh rows, even if every value is common.
    """
    if not digest.has_order(len(marks)):
        return None
    old, new, windows = digest.shorten(marks), digest.shorten(rows.ids), []
    nearest = max(len(new) - len(old), 0) + 1
    backward = -nearest - np.flatnonzero(new[nearest:] == old[0])
    for offset in np.append(np.flatnonzero(old == new[0]), backward).tolist():
        start, stop = max(offset, 0), min(offset + len(new), len(old))
        in_old, in_new = slice(start, stop), slice(start - offset, stop - offset)
        if old[stop - 1] == new[in_new.stop - 1] and np.array_equal(old[in_old], new[in_new]):
            windows.append((in_old, in_new))
    if windows:
        # A shared row is in both batches, so only further copies show that it is common.
        n_copies = count_equal(np.append(old, new)) - 2
        log_chances = np.log(np.maximum(n_copies[: len(old)], 0.01) / len(n_copies))
        log_chances[1:][old[1:] == old[:-1]] = 0.0  # In a sorted table, equal rows come together.
        windows = [each for each in windows if _is_beyond_chance(log_chances[each[0]], len(old))]
    if len(windows) > 1:  # The features come round in a cycle, so only the labels can tell.
        windows = [
            (in_old, in_new)
            for in_old, in_new in windows
            if np.array_equal(marks[in_old] & TAG, rows.tags[in_new])
            and rows.is_labelled[in_new].all()
            and _is_beyond_chance(np.log1p(-0.99 * rows.change_chances[in_new]), len(windows))
        ]
    return windows[0] if len(windows) == 1 else None


def _is_beyond_chance(log_chances: np.ndarray, n_places: int) -> bool:
    """Whether rows that each match with these chances would hardly all do so, in any place."""
    return bool(log_chances.sum() + math.log(n_places) < math.log(_MAX_CHANCE_OF_RUN))


def chance_of_match(
    digest: BatchDigest, old_marks: np.ndarray, new_marks: np.ndarray, least: float
) -> float | None:
    """The chance that a fresh row has an earlier one's mark. None if that explains the matches."""
    chances, marked_share = [], len(digest.read_marks()) / digest.n_rows
    for old, new in ((old_marks & ~TAG, new_marks & ~TAG), (old_marks, new_marks)):
        distinct = np.unique(old)
        # Each side's own repeats tell how likely a fresh row is to be among its rows.
        in_new = max(chance_of_repeat(new, None), least) + len(new) / 2**digest.n_bits
        in_old = chance_of_repeat(old, None)
        relative_size = len(np.unique(new)) / len(distinct) * marked_share
        chance = min(1.0, max(in_new, in_old * min(relative_size, 1.0)))
        share = float(np.isin(distinct, new).mean())
        if share_beyond_chance(share, chance, len(distinct), 2 * in_new / len(new)):
            chances.append(max(in_new, in_old))
    return min(chances, default=None)


def may_be_lookalikes(n_paired: int, n_old: int, new: np.ndarray) -> bool:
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
