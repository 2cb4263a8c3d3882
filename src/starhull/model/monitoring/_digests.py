"""The small record by which the monitor knows a batch's rows when they come again.

A row's *id* is a hash of its key, or else of its features. A whole batch is known by the sum of its
ids, wherever it lies in a later file. A row's *mark* is the first bits of its id, and a *tag* for
its label. Marks find a batch that was cut up, or shuffled into other rows. Only recent batches keep
a mark for every row.
"""

import base64
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Self

import numpy as np

from starhull.tables import checksum, count_equal, with_targets

_MAX_MARKS = 10_000  # Of rows that are known by their features, so that a state stays small.
_MAX_KEY_MARKS = 100_000  # With a key, late labels must find their rows among many batches.
_SAMPLED_MARKS = 1000  # Of a batch that is too large. They tell how many labels have changed.
_MIN_MARKS = 32  # Of an old batch. They still show an overlap of a fifth of its rows.
_SPARE_BITS = 12  # One in 2**12 of all other rows fits a mark too, so none names its row.
_SPARE_KEY_BITS = 28  # A key's mark must be all but unique, since any overlap at all is believed.
TAG = np.uint64(0xFF)  # The bits of a mark that hold a hash of the label, or 0 for no label.


@dataclass(frozen=True)
class BatchChecksums:
    """All that a state of format 1 knew of a batch: checksums of its features and counted labels.

    `rows` has a hash of each counted row's features, or is None if that was all of them.
    """

    n_rows: int
    features: str
    labels: int
    rows: tuple[int, ...] | None


@dataclass(frozen=True, kw_only=True)
class BatchDigest:
    """The record of one batch.

    `labelled` flags the rows whose labels have been counted, in the order of their ids. `labels` is
    a checksum of those rows with their labels. `marks` are in the rows' order if it `has_order`.
    """

    batch: int
    key: tuple[str, ...]
    n_rows: int
    n_new_rows: int
    checksum: int
    order: str
    labels: int
    labelled: str
    marks: str = ""

    @property
    def n_bits(self) -> int:
        """How many of an id's bits a mark keeps."""
        return min(self.n_rows.bit_length() + (_SPARE_KEY_BITS if self.key else _SPARE_BITS), 56)

    def shorten(self, ids: np.ndarray) -> np.ndarray:
        """The part of each id, or of each mark, by which rows are matched."""
        return ids & np.uint64(2**64 - 2 ** (64 - self.n_bits))

    def read_labelled(self) -> np.ndarray:
        bits = np.unpackbits(_unpack(self.labelled, self.n_rows // 8 + 1))
        if len(bits) < self.n_rows:
            raise ValueError("too few flags")
        return bits[: self.n_rows].astype(bool)

    def read_marks(self) -> np.ndarray:
        planes = _unpack(self.marks, 8 * self.n_rows).reshape(8, -1)
        return np.ascontiguousarray(planes.T).view("<u8").ravel()

    def has_order(self, n_marks: int) -> bool:
        """The order finds a window that slid, even where many rows are equal. A key needs none."""
        return n_marks == self.n_rows and not self.key

    def with_marks(self, marks: np.ndarray, count: int) -> Self:
        """Keeps those of the `count` lowest ids, which are the same rows in whatever order."""
        if not self.has_order(min(count, len(marks))):
            marks = marks[np.argsort(self.shorten(marks), kind="stable")[:count]]
        # Bytes of the same significance go together, since they compress better so.
        return replace(self, marks=_pack(marks.astype("<u8").view(np.uint8).reshape(-1, 8).T))


class KeyedRows:
    """A batch under one key. `y` is NaN where a row has no label.

    `change_chances` are the chances that each label would differ, were the outcome drawn again.
    """

    def __init__(
        self, key: tuple[str, ...], ids: np.ndarray, y: np.ndarray, change_chances: np.ndarray
    ) -> None:
        self.key, self.ids, self.change_chances = key, ids, change_chances
        self.is_labelled, self.order = ~np.isnan(y), np.argsort(ids, kind="stable")
        self.with_labels = with_targets(ids, y) * self.is_labelled
        self.tags = ((self.with_labels >> np.uint64(32)) % TAG + np.uint64(1)) * self.is_labelled
        self.sorted_ids, self.sums = ids[self.order], running_sums(ids)

    @cached_property
    def n_equal(self) -> np.ndarray:
        return count_equal(self.ids)

    def digest(self, batch: int, n_new_rows: int) -> BatchDigest:
        n_rows = len(self.ids)
        digest = BatchDigest(
            batch=batch,
            key=self.key,
            n_rows=n_rows,
            n_new_rows=n_new_rows,
            checksum=checksum(self.ids),
            order=hash_in_order(self.ids),
            labels=checksum(self.with_labels),
            labelled=_pack(np.packbits(self.is_labelled[self.order])),
        )
        n_marks = n_rows if self.key or n_rows <= _MAX_MARKS else _SAMPLED_MARKS
        rows = np.sort(self.order[:n_marks])
        return digest.with_marks(digest.shorten(self.ids[rows]) + self.tags[rows], n_marks)


def thinned(history: Sequence[BatchDigest], superseded: Collection[int]) -> tuple[BatchDigest, ...]:
    """Older batches give up their marks, so that the state stays small. The latest is last."""
    digests: list[BatchDigest] = []
    n_remembered = 0
    for digest in reversed(history):
        count = len(marks := digest.read_marks())
        room = (_MAX_KEY_MARKS if digest.key else _MAX_MARKS) - n_remembered
        if digest.batch in superseded:
            count = 0
        elif digests and not count == digest.n_rows <= room:
            count = min(count, _MIN_MARKS)
        n_remembered += count if count == digest.n_rows else 0
        digests.append(digest if count == len(marks) else digest.with_marks(marks, count))
    return tuple(reversed(digests))


def running_sums(hashes: np.ndarray) -> np.ndarray:
    return np.append(np.uint64(0), hashes.cumsum())


def hash_in_order(ids: np.ndarray) -> str:
    return sha256(ids.astype("<u8").tobytes()).hexdigest()[:24]


def _pack(octets: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(octets.tobytes())).decode()


def _unpack(text: str, max_bytes: int) -> np.ndarray:
    return np.frombuffer(zlib.decompressobj().decompress(base64.b64decode(text), max_bytes), "u1")
