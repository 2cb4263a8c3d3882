"""The small record by which the monitor knows a batch's rows when they come again.

A row's *id* is a hash of its key, or else of its features. A whole batch is known by the sum of its
ids, wherever it lies in a later file. Its *marks* are short hashes of single rows, which find it
when it is shuffled into other rows or cut up. Only recent batches keep a mark for every row,
and the rows' order, which finds a window that slid even where many rows are equal.
"""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Self

import numpy as np

from starhull.tables import with_targets

_MAX_MARKS = 10_000  # Of rows that are known by their features, so that a state stays small.
_MAX_KEY_MARKS = 100_000  # With a key, late labels must find their rows among many batches.
_SAMPLED_MARKS = 1000  # Of a batch that is too large. They tell how many labels have changed.
_MIN_MARKS = 32  # Of an old batch. They still show an overlap of a fifth of its rows.
# A mark fits one in 2**12 of all other rows too, so a search for the row finds many.
_SPARE_BITS = 12
_SPARE_KEY_BITS = 28  # A key's mark must be all but unique, since any overlap at all is believed.
TAG_BITS = 8  # A mark ends in a hash of the row's label, or in 0 for none.
TAG = np.uint64(2**TAG_BITS - 1)


@dataclass(frozen=True, kw_only=True)
class BatchDigest:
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
    places: str

    def read_labelled(self) -> np.ndarray:
        bits = np.unpackbits(_unpack(self.labelled, self.n_rows // 8 + 1))
        if len(bits) < self.n_rows:
            raise ValueError("too few flags")
        return bits[: self.n_rows].astype(bool)

    def read_marks(self) -> np.ndarray:
        """Each is the first bits of an id, followed by a tag of the row's label."""
        planes = _unpack(self.marks, 8 * self.n_rows).reshape(8, -1)
        steps = np.ascontiguousarray(planes.T).view("<u8").ravel()
        tags = steps & TAG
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
        tags = marks & TAG
        steps = np.diff(marks - tags, prepend=np.uint64(0)) + tags
        packed = _pack(steps.astype("<u8").view(np.uint8).reshape(-1, 8).T)
        return replace(self, marks=packed, places=self.places if len(marks) == self.n_rows else "")


class KeyedRows:
    """A batch under one key. `y` is NaN where a row has no label.

    `unrest` is the chance that each label would differ, were the outcome drawn again.
    """

    def __init__(
        self, key: tuple[str, ...], ids: np.ndarray, y: np.ndarray, unrest: np.ndarray
    ) -> None:
        self.key, self.ids, self.unrest, self.is_labelled = key, ids, unrest, ~np.isnan(y)
        self.with_labels = with_targets(ids, y) * self.is_labelled
        self.tags = ((self.with_labels >> np.uint64(32)) % TAG + np.uint64(1)) * self.is_labelled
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

    def digest(self, batch: int, n_new_rows: int) -> BatchDigest:
        n_rows = len(self.ids)
        marks = (shortened(self.ids, dropped_bits(self.key, n_rows)) + self.tags)[self.order]
        return BatchDigest(
            batch=batch,
            key=self.key,
            n_rows=n_rows,
            n_new_rows=n_new_rows,
            checksum=checksum(self.ids),
            order=order_digest(self.ids),
            labels=checksum(self.with_labels),
            labelled=_pack(np.packbits(self.is_labelled[self.order])),
            marks="",
            places="" if self.key or n_rows > _MAX_MARKS else _pack(self.order.astype("<u2")),
        ).with_marks(marks if self.key or n_rows <= _MAX_MARKS else marks[:_SAMPLED_MARKS])


def thinned(
    history: Sequence[BatchDigest], contained: Sequence[BatchDigest]
) -> tuple[BatchDigest, ...]:
    """Older batches give up their marks, so that the state stays small. The latest is last."""
    digests: list[BatchDigest] = []
    n_marks, superseded = 0, {digest.batch for digest in contained}
    for digest in reversed(history):
        marks = digest.read_marks()
        is_complete = len(marks) == digest.n_rows
        if digest.batch in superseded:
            marks = marks[:0]
        elif digests and not (is_complete and n_marks + len(marks) <= _max_marks(digest.key)):
            marks = marks[:_MIN_MARKS]
        n_marks += len(marks) if len(marks) == digest.n_rows else 0
        digests.append(digest.with_marks(marks))
    return tuple(reversed(digests))


def _max_marks(key: tuple[str, ...]) -> int:
    return _MAX_KEY_MARKS if key else _MAX_MARKS


def checksum(hashes: np.ndarray) -> int:
    """Of the rows, in any order."""
    return int(hashes.sum()) % 2**62


def order_digest(ids: np.ndarray) -> str:
    return sha256(ids.astype("<u8").tobytes()).hexdigest()[:12]


def dropped_bits(key: tuple[str, ...], n_rows: int) -> np.uint64:
    """How many of an id's bits a mark drops."""
    spare = _SPARE_KEY_BITS if key else _SPARE_BITS
    return np.uint64(max(64 - n_rows.bit_length() - spare, TAG_BITS))


def shortened(ids: np.ndarray, shift: np.uint64) -> np.ndarray:
    return ids >> shift << np.uint64(TAG_BITS)


def _pack(octets: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(octets.tobytes())).decode()


def _unpack(text: str, max_bytes: int) -> np.ndarray:
    return np.frombuffer(zlib.decompressobj().decompress(base64.b64decode(text), max_bytes), "u1")
