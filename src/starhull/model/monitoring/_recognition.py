"""Which rows of a batch the monitor has met before, from the digest of each earlier batch."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from starhull.model.monitoring._digests import (
    TAG,
    TAG_BITS,
    BatchDigest,
    KeyedRows,
    checksum,
    dropped_bits,
    order_digest,
    shortened,
)
from starhull.model.monitoring._overlap import (
    find_windows,
    is_beyond_chance,
    may_be_strangers,
    pair,
)
from starhull.tables import chance_of_repeat, share_beyond_chance

MIN_ROWS_TO_TELL = 10  # Fewer rows can recur by chance.
_MAX_CHANCE = 0.02  # Of taking a fresh row for an old one, with no key.
_MIN_UNIQUE_ROWS = 3  # Rows that occur once in a file do not recur together by chance.
_MAX_RUNS = 64  # Tried within a file, besides those at its ends.
_MAX_CORRECTED = 0.05  # Of the labels. If more differ, it is not a few slips that were put right.

Outcomes = Literal["same", "new", "unclear"]


class Recognition:
    """What the earlier batches say of a batch's rows. Give it the latest of them first.

    Attributes
    ----------
    is_known, is_counted : ndarray
        Marks on the rows that came before, and on those whose labels were counted.
    contained : list of BatchDigest
        The batches that lie wholly in this one, labels and all.
    latest : int or None
        The position in the history of the latest batch that had some of the rows.
    has_corrections : bool
        Whether a few counted rows now have other labels.
    doubts : list of (BatchDigest, str)
        The batches whose rows cannot be told apart from new ones, for "overlap" or "outcomes".
    """

    def __init__(self, n_rows: int, chance: float, n_fitted: int) -> None:
        """`chance` is that of a fresh row's being equal to a fitted one, label and all."""
        self.is_known, self.is_counted = np.zeros((2, n_rows), bool)
        self.contained: list[BatchDigest] = []
        self.doubts: list[tuple[BatchDigest, Literal["overlap", "outcomes"]]] = []
        self.latest: int | None = None
        self.has_corrections = False
        # Rows that a later batch showed to have new outcomes. Fewer marks must not overrule it.
        self._has_new_outcome = np.zeros(n_rows, bool)
        self._may_recur = n_rows < MIN_ROWS_TO_TELL and chance**n_rows > _MAX_CHANCE
        self._chance, self._n_fitted = chance, n_fitted

    def compare(self, digest: BatchDigest, rows: KeyedRows) -> None:
        if self._may_recur and not digest.key:
            return
        runs = list(_find_runs(digest, rows))
        # A batch with no marks lies in a later one, which knows more of its rows.
        is_settled = self.is_counted if len(digest.read_marks()) else self.is_known
        window = None if any(is_in_order for _, is_in_order in runs) else _find_window(digest, rows)
        # A window can drop the same common rows as it adds, and so look like a shuffled batch.
        if window is not None and not (runs and (np.delete(rows.n_equal, window[1]) == 1).any()):
            self._compare_window(digest, rows, *window)
        elif not runs:
            self._compare_marks(digest, rows, digest.read_marks(), np.arange(len(rows.ids)))
        elif not all(is_settled[run].all() for run, _ in runs):
            self._compare_whole(digest, rows, runs)

    def accept(self, batch: int | None, known: np.ndarray | slice, counted: np.ndarray) -> None:
        self.is_known[known] = self.is_counted[counted] = True
        self.latest = batch if self.latest is None else self.latest

    def _compare_whole(
        self, digest: BatchDigest, rows: KeyedRows, runs: list[tuple[slice, bool]]
    ) -> None:
        placings = [(*_place(digest, rows, *run), run[1]) for run in runs]
        for members, counted, _ in placings:
            is_same = checksum(rows.with_labels[counted]) == digest.labels
            if is_same or not rows.is_labelled[counted].any():
                self.contained += [digest] * is_same
                self.accept(digest.batch, members, counted)
                return
        members, counted, is_in_order = placings[0]
        tags = digest.read_marks() & TAG
        if not len(tags) or self._has_new_outcome[members].all():
            return
        marked = members[: len(tags)]
        is_compared = (tags > 0) & rows.is_labelled[marked]
        is_compared &= is_in_order | (rows.n_equal[marked] == 1)
        n_changed = int(np.sum(is_compared & (tags != rows.tags[marked])))
        has_all = bool(rows.is_labelled[counted].all())
        has_no_more = has_all and np.count_nonzero(rows.is_labelled[members]) == len(counted)
        outcomes = _judge(n_changed, rows.unrest[marked[is_compared]], bool(digest.key))
        if has_no_more and not is_in_order and not is_compared.any():
            outcomes = "new"  # Among a few categories, the same counts can come again.
        if self._has_same_outcomes(digest, outcomes, members):
            self.has_corrections |= bool(n_changed or has_no_more)
            self.contained += [digest] * has_all
            self.accept(digest.batch, members, counted)

    def _compare_window(
        self, digest: BatchDigest, rows: KeyedRows, shared: np.ndarray, run: slice
    ) -> None:
        marks, positions = digest.read_marks(), np.arange(len(rows.ids))
        known, tags = positions[run], marks[shared] & TAG
        if not (self.is_counted[known] | self._has_new_outcome[known]).all():
            is_compared = (tags > 0) & rows.is_labelled[known]
            n_changed = int(np.sum(is_compared & (tags != rows.tags[known])))
            outcomes = _judge(n_changed, rows.unrest[known[is_compared]], has_key=False)
            if self._has_same_outcomes(digest, outcomes, known):
                self.has_corrections |= bool(n_changed)
                self.accept(digest.batch, known, known[tags > 0])
        self._compare_marks(digest, rows, np.delete(marks, shared), np.delete(positions, run))

    def _compare_marks(
        self, digest: BatchDigest, rows: KeyedRows, marks: np.ndarray, free: np.ndarray
    ) -> None:
        """Looks for those marks in any order, among the rows at the positions `free`."""
        tags, shift = marks & TAG, dropped_bits(digest.key, digest.n_rows)
        starts = (marks >> np.uint64(TAG_BITS)) << shift
        nearest = np.searchsorted(rows.sorted_ids, starts).clip(max=len(rows.ids) - 1)
        if not (len(free) and (rows.sorted_ids[nearest] >> shift << shift == starts).any()):
            return
        short = shortened(rows.ids[free], shift)
        present = short + rows.tags[free]
        # A small batch can lack equal rows by luck, though the fitted rows show that they occur.
        least = self._chance * min(len(free) / self._n_fitted, 1.0)
        chance = None if digest.key else _chance_of_overlap(digest, marks, present, least)
        if not digest.key and chance is None:
            return
        # Rows are paired first with marks of the same label, and then with any that are left.
        same_marks, same_rows = pair(marks, present)
        left_marks = np.delete(np.arange(len(marks)), same_marks)
        left_rows = np.delete(np.arange(len(short)), same_rows)
        other_marks, other_rows = pair((marks - tags)[left_marks], short[left_rows])
        known = free[np.append(same_rows, left_rows[other_rows])]
        paired = tags[np.append(same_marks, left_marks[other_marks])]
        is_open = ~self.is_counted[known] & ~self._has_new_outcome[known]
        is_compared = (paired > 0) & rows.is_labelled[known]
        is_changed = is_compared & (paired != rows.tags[known])
        is_contained, is_complete = len(known) == digest.n_rows, _marked_share(digest) == 1
        # Different rows that share their features say nothing about changed labels.
        is_stranger = is_changed & (
            not digest.key and may_be_strangers(len(other_marks), len(left_marks), short[left_rows])
        )
        n_open = np.count_nonzero(is_open & is_compared & (is_complete | ~is_stranger))
        is_sure = digest.key or is_contained or (chance or 0.0) <= _MAX_CHANCE
        if not (is_complete and is_sure):
            # Other batches may account for the overlap, so that what is left is chance.
            if n_open <= (0 if digest.key else 2 + 2 * (chance or 0.0) * len(marks)):
                return
        elif not is_open.any():
            return
        unrest = rows.unrest[known[is_compared & ~is_stranger]]
        outcomes = _judge(int(np.sum(is_changed & ~is_stranger)), unrest, bool(digest.key))
        if not self._has_same_outcomes(digest, outcomes, known):
            return
        if not (is_complete and is_sure):
            self.doubts.append((digest, "overlap"))
            return
        if not (digest.key or is_contained):  # Such a row more likely just shares its mark.
            known, paired = known[~is_changed], paired[~is_changed]
        else:
            self.has_corrections |= bool(is_changed.any())
        self.contained += [digest] * (
            is_contained and bool(rows.is_labelled[known[paired > 0]].all())
        )
        self.accept(digest.batch, known, known[paired > 0])

    def _has_same_outcomes(
        self, digest: BatchDigest, outcomes: Outcomes, members: np.ndarray
    ) -> bool:
        if outcomes == "unclear":
            self.doubts.append((digest, "outcomes"))
        self._has_new_outcome[members] |= outcomes != "same"
        return outcomes == "same"


def _judge(n_changed: int, unrest: np.ndarray, has_key: bool) -> Outcomes:
    """Whether some rows have their old outcomes, but for corrections, or new ones."""
    expected = float(unrest.sum())
    most = max(2.0, _MAX_CORRECTED * len(unrest))
    if has_key:
        return "same" if n_changed <= max(2.0, min(most, expected / 3)) else "unclear"
    if len(unrest) < MIN_ROWS_TO_TELL:
        return "new" if n_changed else "same"
    if n_changed <= min(most, expected / 3):
        return "same"
    is_as_drawn = n_changed >= min(0.6 * expected, expected - 2.5 * math.sqrt(expected))
    return "new" if is_as_drawn else "unclear"


def find_starts(sums: np.ndarray, n_rows: int, total: int) -> np.ndarray:
    """Where a run of rows starts whose `checksum` is `total`. `sums` are cumulative, from 0."""
    totals = (sums[n_rows:] - sums[: max(len(sums) - n_rows, 0)]) % np.uint64(2**62)
    return np.flatnonzero(totals == total)


def _find_runs(digest: BatchDigest, rows: KeyedRows) -> Iterator[tuple[slice, bool]]:
    """The runs of rows that are the earlier batch, and whether each is in the same order."""
    n_rows, starts = len(rows.ids), find_starts(rows.sums, digest.n_rows, digest.checksum)
    if len(starts) > 1:  # The same rows can come with several outcomes.
        sums = np.append(np.uint64(0), rows.with_labels.cumsum())
        with_labels = np.intersect1d(starts, find_starts(sums, digest.n_rows, digest.labels))
        starts = np.concatenate([with_labels[:_MAX_RUNS], starts[:1], starts[-1:]])
    for start in dict.fromkeys(starts.tolist()):
        run = slice(start, start + digest.n_rows)
        is_in_order, n_equal = order_digest(rows.ids[run]) == digest.order, rows.n_equal[run]
        log_chances = np.log((n_equal - 0.99) / n_rows)
        if (
            digest.key
            or digest.n_rows == n_rows
            or np.count_nonzero(n_equal == 1) >= _MIN_UNIQUE_ROWS
            or (is_in_order and is_beyond_chance(log_chances, n_rows - digest.n_rows + 1))
        ):
            yield run, is_in_order


def _find_window(digest: BatchDigest, rows: KeyedRows) -> tuple[np.ndarray, slice] | None:
    """The marks and the rows that a window shares with an earlier batch, in the same order."""
    if not len(order := digest.read_order()):
        return None
    marks = digest.read_marks()[order]
    windows = find_windows(
        marks & ~TAG, shortened(rows.ids, dropped_bits(digest.key, digest.n_rows))
    )
    if len(windows) > 1:  # The features come round in a cycle, so only the labels can tell.
        windows = [
            (old, new)
            for old, new in windows
            if np.array_equal(marks[old] & TAG, rows.tags[new])
            and rows.is_labelled[new].all()
            and is_beyond_chance(np.log1p(-0.99 * rows.unrest[new]), len(windows))
        ]
    return (order[windows[0][0]], windows[0][1]) if len(windows) == 1 else None


def _marked_share(digest: BatchDigest) -> float:
    return len(digest.read_marks()) / digest.n_rows


def _place(
    digest: BatchDigest, rows: KeyedRows, run: slice, is_in_order: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A run's rows in the order of the earlier batch's record, and those that it counted."""
    members, flags = run.start + np.argsort(rows.ids[run], kind="stable"), digest.read_labelled()
    if not is_in_order:  # Of equal rows, take the labelled ones to be those that counted.
        members = members[np.lexsort((~rows.is_labelled[members], rows.ids[members]))]
        flags = flags[np.lexsort((~flags, rows.ids[members]))]
    return members, members[flags]


def _chance_of_overlap(
    digest: BatchDigest, marks: np.ndarray, present: np.ndarray, least: float
) -> float | None:
    """The chance that a fresh row has an earlier one's mark. None if that explains the matches."""
    chances, width = [], 2.0 ** (int(dropped_bits(digest.key, digest.n_rows)) - 64)
    for old, new in ((marks & ~TAG, present & ~TAG), (marks, present)):
        distinct = np.unique(old)
        # Each side's own repeats tell how likely a fresh row is to be among its rows.
        in_new = max(chance_of_repeat(new, None), least) + len(new) * width
        in_old = chance_of_repeat(old, None)
        relative_size = len(np.unique(new)) / len(distinct) * _marked_share(digest)
        chance = min(1.0, max(in_new, in_old * min(relative_size, 1.0)))
        share = float(np.isin(distinct, new).mean())
        if share_beyond_chance(share, chance, len(distinct), 2 * in_new / len(new)):
            chances.append(max(in_new, in_old))
    return min(chances, default=None)
