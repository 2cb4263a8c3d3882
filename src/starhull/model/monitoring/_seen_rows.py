"""Which rows of a batch the monitor has met before, from a small record of each earlier batch.

A row's *id* is a hash of its key, or else of its features. A whole batch is known by the sum of its
ids, wherever it lies in a later file. Its *marks* are short hashes of single rows, which find it
when it is shuffled into other rows or cut up. Only recent batches keep a mark for every row,
and the rows' order, which finds a window that slid even where many rows are equal.
"""

import base64
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Literal, Self

import numpy as np

from starhull.model.monitoring._overlap import (
    find_windows,
    is_beyond_chance,
    may_be_strangers,
    pair,
)
from starhull.tables import chance_of_repeat, share_beyond_chance, with_targets

# A state keeps the marks of about this many rows, by their features or by their keys.
_MAX_MARKS, _MAX_KEY_MARKS = 10_000, 100_000
_SAMPLED_MARKS = 1000  # Of a batch that is too large. They tell how many labels have changed.
_MIN_MARKS = 32  # Of an old batch. They still show an overlap of a fifth of its rows.
# A mark fits one in 2**12 of all other rows too, so a search for the row finds many. A key's mark
# must be all but unique, since any overlap at all is believed.
_SPARE_BITS, _SPARE_KEY_BITS = 12, 28
_TAG_BITS = 8  # A mark ends in a hash of the row's label, or in 0 for none.
_TAG = np.uint64(2**_TAG_BITS - 1)
_MIN_ROWS_TO_TELL = 10  # Fewer rows can recur by chance.
_MAX_CHANCE = 0.02  # Of taking a fresh row for an old one, with no key.
_MIN_UNIQUE_ROWS = 3  # Rows that occur once in a file do not recur together by chance.
_MAX_RUNS = 64  # Tried within a file, besides those at its ends.
_MAX_CORRECTED = 0.05  # Of the labels. If more differ, it is not a few slips that were put right.

Outcomes = Literal["same", "new", "unclear"]


@dataclass(frozen=True, kw_only=True)
class Seen:
    """The record of one batch. `labelled` and `marks` are packed, in the order of the ids.

    `labels` is a checksum of the labelled rows with their labels. Each of those has been counted.
    `places` has each mark's row. It is empty with a key, or if some rows have no mark.
    """

    batch: int
    key: tuple[str, ...]
    n_rows: int
    n_new_rows: int
    checksum: int
    order: str
    labels: int
    labelled: str
    marks: str
    places: str = ""

    def read_labelled(self) -> np.ndarray:
        bits = np.unpackbits(_unpack(self.labelled, self.n_rows // 8 + 1))
        if len(bits) < self.n_rows:
            raise ValueError("too few flags")
        return bits[: self.n_rows].astype(bool)

    def read_marks(self) -> np.ndarray:
        """Each is the first bits of an id, followed by a tag of the row's label."""
        planes = _unpack(self.marks, 8 * self.n_rows).reshape(8, -1)
        steps = np.ascontiguousarray(planes.T).view("<u8").ravel()
        tags = steps & _TAG
        return (steps - tags).cumsum() + tags

    def read_order(self) -> np.ndarray:
        """The position of each row's mark, or nothing if the order was not kept."""
        if not self.places:
            return np.empty(0, np.intp)
        places = _unpack(self.places, 2 * self.n_rows).view("<u2")
        if not len(places) == len(self.read_marks()) == self.n_rows:
            raise ValueError("too few places or marks")
        return np.argsort(places)

    def with_marks(self, marks: np.ndarray) -> Self:
        tags = marks & _TAG
        steps = np.diff(marks - tags, prepend=np.uint64(0)) + tags
        packed = _pack(steps.astype("<u8").view(np.uint8).reshape(-1, 8).T)
        return replace(self, marks=packed, places=self.places if len(marks) == self.n_rows else "")


class Rows:
    """A batch under one key. `y` is NaN where a row has no label.

    `unrest` is the chance that each label would differ, were the outcome drawn again.
    """

    def __init__(
        self, key: tuple[str, ...], ids: np.ndarray, y: np.ndarray, unrest: np.ndarray
    ) -> None:
        self.key, self.ids, self.unrest, self.is_labelled = key, ids, unrest, ~np.isnan(y)
        self.with_labels = with_targets(ids, y) * self.is_labelled
        self.tags = ((self.with_labels >> np.uint64(32)) % _TAG + np.uint64(1)) * self.is_labelled
        self.order = np.argsort(ids, kind="stable")

    @cached_property
    def sorted_ids(self) -> np.ndarray:
        return self.ids[self.order]

    @cached_property
    def sums(self) -> np.ndarray:
        return np.append(np.uint64(0), self.ids.cumsum())

    @cached_property
    def n_equal(self) -> np.ndarray:
        _, index, counts = np.unique(self.ids, return_inverse=True, return_counts=True)
        return counts[index]

    def record(self, batch: int, n_new_rows: int) -> Seen:
        n_rows = len(self.ids)
        marks = (_shortened(self.ids, _shift(self.key, n_rows)) + self.tags)[self.order]
        return Seen(
            batch=batch,
            key=self.key,
            n_rows=n_rows,
            n_new_rows=n_new_rows,
            checksum=checksum(self.ids),
            order=_digest(self.ids),
            labels=checksum(self.with_labels),
            labelled=_pack(np.packbits(self.is_labelled[self.order])),
            marks="",
            places="" if self.key or n_rows > _MAX_MARKS else _pack(self.order.astype("<u2")),
        ).with_marks(marks if self.key or n_rows <= _MAX_MARKS else marks[:_SAMPLED_MARKS])


class Recognition:
    """What the earlier batches say of a batch's rows. Give it the latest of them first.

    Attributes
    ----------
    is_known, is_counted : ndarray
        Marks on the rows that came before, and on those whose labels were counted.
    contained : list of Seen
        The batches that lie wholly in this one, labels and all.
    latest : int or None
        The position in the history of the latest batch that had some of the rows.
    has_corrections : bool
        Whether a few counted rows now have other labels.
    doubts : list of (Seen, str)
        The batches whose rows cannot be told apart from new ones, for "overlap" or "outcomes".
    """

    def __init__(self, n_rows: int, chance: float, n_fitted: int) -> None:
        """`chance` is that of a fresh row's being equal to a fitted one, label and all."""
        self.is_known, self.is_counted = np.zeros((2, n_rows), bool)
        self.contained: list[Seen] = []
        self.doubts: list[tuple[Seen, Literal["overlap", "outcomes"]]] = []
        self.latest: int | None = None
        self.has_corrections = False
        # Rows that a later batch showed to have new outcomes. Fewer marks must not overrule it.
        self._has_new_outcome = np.zeros(n_rows, bool)
        self._may_recur = n_rows < _MIN_ROWS_TO_TELL and chance**n_rows > _MAX_CHANCE
        self._chance, self._n_fitted = chance, n_fitted

    def compare(self, seen: Seen, rows: Rows) -> None:
        if self._may_recur and not seen.key:
            return
        runs = list(_find_runs(seen, rows))
        # A batch with no marks lies in a later one, which knows more of its rows.
        is_settled = self.is_counted if len(seen.read_marks()) else self.is_known
        window = None if any(is_in_order for _, is_in_order in runs) else _find_window(seen, rows)
        # A window can drop the same common rows as it adds, and so look like a shuffled batch.
        if window is not None and not (runs and (np.delete(rows.n_equal, window[1]) == 1).any()):
            self._compare_window(seen, rows, *window)
        elif not runs:
            self._compare_marks(seen, rows, seen.read_marks(), np.arange(len(rows.ids)))
        elif not all(is_settled[run].all() for run, _ in runs):
            self._compare_whole(seen, rows, runs)

    def accept(self, batch: int | None, known: np.ndarray | slice, counted: np.ndarray) -> None:
        self.is_known[known] = self.is_counted[counted] = True
        self.latest = batch if self.latest is None else self.latest

    def _compare_whole(self, seen: Seen, rows: Rows, runs: list[tuple[slice, bool]]) -> None:
        placings = [(*_place(seen, rows, *run), run[1]) for run in runs]
        for members, counted, _ in placings:
            is_same = checksum(rows.with_labels[counted]) == seen.labels
            if is_same or not rows.is_labelled[counted].any():
                self.contained += [seen] * is_same
                self.accept(seen.batch, members, counted)
                return
        members, counted, is_in_order = placings[0]
        tags = seen.read_marks() & _TAG
        if not len(tags) or self._has_new_outcome[members].all():
            return
        marked = members[: len(tags)]
        is_compared = (tags > 0) & rows.is_labelled[marked]
        is_compared &= is_in_order | (rows.n_equal[marked] == 1)
        n_changed = int(np.sum(is_compared & (tags != rows.tags[marked])))
        has_all = bool(rows.is_labelled[counted].all())
        has_no_more = has_all and np.count_nonzero(rows.is_labelled[members]) == len(counted)
        outcomes = _judge(n_changed, rows.unrest[marked[is_compared]], bool(seen.key))
        if has_no_more and not is_in_order and not is_compared.any():
            outcomes = "new"  # Among a few categories, the same counts can come again.
        if self._has_same_outcomes(seen, outcomes, members):
            self.has_corrections |= bool(n_changed or has_no_more)
            self.contained += [seen] * has_all
            self.accept(seen.batch, members, counted)

    def _compare_window(self, seen: Seen, rows: Rows, shared: np.ndarray, run: slice) -> None:
        marks, positions = seen.read_marks(), np.arange(len(rows.ids))
        known, tags = positions[run], marks[shared] & _TAG
        if not (self.is_counted[known] | self._has_new_outcome[known]).all():
            is_compared = (tags > 0) & rows.is_labelled[known]
            n_changed = int(np.sum(is_compared & (tags != rows.tags[known])))
            outcomes = _judge(n_changed, rows.unrest[known[is_compared]], has_key=False)
            if self._has_same_outcomes(seen, outcomes, known):
                self.has_corrections |= bool(n_changed)
                self.accept(seen.batch, known, known[tags > 0])
        self._compare_marks(seen, rows, np.delete(marks, shared), np.delete(positions, run))

    def _compare_marks(self, seen: Seen, rows: Rows, marks: np.ndarray, free: np.ndarray) -> None:
        """Looks for those marks in any order, among the rows at the positions `free`."""
        tags, shift = marks & _TAG, _shift(seen.key, seen.n_rows)
        starts = (marks >> np.uint64(_TAG_BITS)) << shift
        nearest = np.searchsorted(rows.sorted_ids, starts).clip(max=len(rows.ids) - 1)
        if not (len(free) and (rows.sorted_ids[nearest] >> shift << shift == starts).any()):
            return
        short = _shortened(rows.ids[free], shift)
        present = short + rows.tags[free]
        # A small batch can lack equal rows by luck, though the fitted rows show that they occur.
        least = self._chance * min(len(free) / self._n_fitted, 1.0)
        chance = None if seen.key else _chance_of_overlap(seen, marks, present, least)
        if not seen.key and chance is None:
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
        is_contained, is_complete = len(known) == seen.n_rows, _marked_share(seen) == 1
        # Different rows that share their features say nothing about changed labels.
        is_stranger = is_changed & (
            not seen.key and may_be_strangers(len(other_marks), len(left_marks), short[left_rows])
        )
        n_open = np.count_nonzero(is_open & is_compared & (is_complete | ~is_stranger))
        is_sure = seen.key or is_contained or (chance or 0.0) <= _MAX_CHANCE
        if not (is_complete and is_sure):
            # Other batches may account for the overlap, so that what is left is chance.
            if n_open <= (0 if seen.key else 2 + 2 * (chance or 0.0) * len(marks)):
                return
        elif not is_open.any():
            return
        unrest = rows.unrest[known[is_compared & ~is_stranger]]
        outcomes = _judge(int(np.sum(is_changed & ~is_stranger)), unrest, bool(seen.key))
        if not self._has_same_outcomes(seen, outcomes, known):
            return
        if not (is_complete and is_sure):
            self.doubts.append((seen, "overlap"))
            return
        if not (seen.key or is_contained):  # Such a row more likely just shares its mark.
            known, paired = known[~is_changed], paired[~is_changed]
        else:
            self.has_corrections |= bool(is_changed.any())
        self.contained += [seen] * (
            is_contained and bool(rows.is_labelled[known[paired > 0]].all())
        )
        self.accept(seen.batch, known, known[paired > 0])

    def _has_same_outcomes(self, seen: Seen, outcomes: Outcomes, members: np.ndarray) -> bool:
        if outcomes == "unclear":
            self.doubts.append((seen, "outcomes"))
        self._has_new_outcome[members] |= outcomes != "same"
        return outcomes == "same"


def _judge(n_changed: int, unrest: np.ndarray, has_key: bool) -> Outcomes:
    """Whether some rows have their old outcomes, but for corrections, or new ones."""
    expected = float(unrest.sum())
    most = max(2.0, _MAX_CORRECTED * len(unrest))
    if has_key:
        return "same" if n_changed <= max(2.0, min(most, expected / 3)) else "unclear"
    if len(unrest) < _MIN_ROWS_TO_TELL:
        return "new" if n_changed else "same"
    if n_changed <= min(most, expected / 3):
        return "same"
    is_as_drawn = n_changed >= min(0.6 * expected, expected - 2.5 * math.sqrt(expected))
    return "new" if is_as_drawn else "unclear"


def find_starts(sums: np.ndarray, n_rows: int, total: int) -> np.ndarray:
    """Where a run of rows starts whose `checksum` is `total`. `sums` are cumulative, from 0."""
    totals = (sums[n_rows:] - sums[: max(len(sums) - n_rows, 0)]) % np.uint64(2**62)
    return np.flatnonzero(totals == total)


def _find_runs(seen: Seen, rows: Rows) -> Iterator[tuple[slice, bool]]:
    """The runs of rows that are the earlier batch, and whether each is in the same order."""
    n_rows, starts = len(rows.ids), find_starts(rows.sums, seen.n_rows, seen.checksum)
    if len(starts) > 1:  # The same rows can come with several outcomes.
        sums = np.append(np.uint64(0), rows.with_labels.cumsum())
        with_labels = np.intersect1d(starts, find_starts(sums, seen.n_rows, seen.labels))
        starts = np.concatenate([with_labels[:_MAX_RUNS], starts[:1], starts[-1:]])
    for start in dict.fromkeys(starts.tolist()):
        run = slice(start, start + seen.n_rows)
        is_in_order, n_equal = _digest(rows.ids[run]) == seen.order, rows.n_equal[run]
        log_chances = np.log((n_equal - 0.99) / n_rows)
        if (
            seen.key
            or seen.n_rows == n_rows
            or np.count_nonzero(n_equal == 1) >= _MIN_UNIQUE_ROWS
            or (is_in_order and is_beyond_chance(log_chances, n_rows - seen.n_rows + 1))
        ):
            yield run, is_in_order


def _find_window(seen: Seen, rows: Rows) -> tuple[np.ndarray, slice] | None:
    """The marks and the rows that a window shares with an earlier batch, in the same order."""
    if not len(order := seen.read_order()):
        return None
    marks = seen.read_marks()[order]
    windows = find_windows(marks & ~_TAG, _shortened(rows.ids, _shift(seen.key, seen.n_rows)))
    if len(windows) > 1:  # The features come round in a cycle, so only the labels can tell.
        windows = [
            (old, new)
            for old, new in windows
            if np.array_equal(marks[old] & _TAG, rows.tags[new])
            and rows.is_labelled[new].all()
            and is_beyond_chance(np.log1p(-0.99 * rows.unrest[new]), len(windows))
        ]
    return (order[windows[0][0]], windows[0][1]) if len(windows) == 1 else None


def _marked_share(seen: Seen) -> float:
    return len(seen.read_marks()) / seen.n_rows


def _place(seen: Seen, rows: Rows, run: slice, is_in_order: bool) -> tuple[np.ndarray, np.ndarray]:
    """A run's rows in the order of the earlier batch's record, and those that it counted."""
    members, flags = run.start + np.argsort(rows.ids[run], kind="stable"), seen.read_labelled()
    if not is_in_order:  # Of equal rows, take the labelled ones to be those that counted.
        members = members[np.lexsort((~rows.is_labelled[members], rows.ids[members]))]
        flags = flags[np.lexsort((~flags, rows.ids[members]))]
    return members, members[flags]


def _chance_of_overlap(
    seen: Seen, marks: np.ndarray, present: np.ndarray, least: float
) -> float | None:
    """The chance that a fresh row has an earlier one's mark. None if that explains the matches."""
    chances, width = [], 2.0 ** (int(_shift(seen.key, seen.n_rows)) - 64)
    for old, new in ((marks & ~_TAG, present & ~_TAG), (marks, present)):
        distinct = np.unique(old)
        # Each side's own repeats tell how likely a fresh row is to be among its rows.
        in_new = max(chance_of_repeat(new, None), least) + len(new) * width
        in_old = chance_of_repeat(old, None)
        relative_size = len(np.unique(new)) / len(distinct) * _marked_share(seen)
        chance = min(1.0, max(in_new, in_old * min(relative_size, 1.0)))
        share = float(np.isin(distinct, new).mean())
        if share_beyond_chance(share, chance, len(distinct), 2 * in_new / len(new)):
            chances.append(max(in_new, in_old))
    return min(chances, default=None)


def thinned(history: Sequence[Seen], contained: Sequence[Seen]) -> tuple[Seen, ...]:
    """Older batches give up their marks, so that the state stays small. The latest is last."""
    kept: list[Seen] = []
    n_marks, superseded = 0, {seen.batch for seen in contained}
    for seen in reversed(history):
        marks = seen.read_marks()
        is_complete = len(marks) == seen.n_rows
        if seen.batch in superseded:
            marks = marks[:0]
        elif kept and not (is_complete and n_marks + len(marks) <= _max_marks(seen.key)):
            marks = marks[:_MIN_MARKS]
        n_marks += len(marks) if len(marks) == seen.n_rows else 0
        kept.append(seen.with_marks(marks))
    return tuple(reversed(kept))


def _max_marks(key: tuple[str, ...]) -> int:
    return _MAX_KEY_MARKS if key else _MAX_MARKS


def checksum(hashes: np.ndarray) -> int:
    """Of the rows, in any order."""
    return int(hashes.sum()) % 2**62


def _digest(ids: np.ndarray) -> str:
    return sha256(ids.astype("<u8").tobytes()).hexdigest()[:12]


def _shift(key: tuple[str, ...], n_rows: int) -> np.uint64:
    """How many of an id's bits a mark drops."""
    spare = _SPARE_KEY_BITS if key else _SPARE_BITS
    return np.uint64(max(64 - n_rows.bit_length() - spare, _TAG_BITS))


def _shortened(ids: np.ndarray, shift: np.uint64) -> np.ndarray:
    return ids >> shift << np.uint64(_TAG_BITS)


def _pack(octets: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(octets.tobytes())).decode()


def _unpack(text: str, max_bytes: int) -> np.ndarray:
    return np.frombuffer(zlib.decompressobj().decompress(base64.b64decode(text), max_bytes), "u1")
