"""Hashes of rows, and a sketch of them that tells how much of another table repeats those rows."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from starhull.graph import texts_of
from starhull.tables.data._columns import FeatureColumns

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# A row then moves its bucket by half of what the others do, so no one row can be told to be there.
_ROWS_PER_BUCKET = 4
_MAX_BUCKETS = 2**16
_STANDARD_ERRORS = 4.0  # Fresh rows pass this by chance about 3 times in 100,000.
_MIN_OVERLAP = 0.02  # A few repeats, as most large tables have, move no score.


def with_values(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each hash, extended by one more number. Files store what this gives, so it cannot change."""
    bits = np.nan_to_num(values + 0.0, nan=np.inf).view(np.uint64)
    mixed = (hashes ^ bits ^ (bits >> np.uint64(32))) * _MULTIPLIER + np.uint64(1)
    return mixed ^ (mixed >> np.uint64(29))


def rounded(values: np.ndarray) -> np.ndarray:
    """What survives any file format: whole numbers as they are, and others in single precision."""
    with np.errstate(over="ignore", under="ignore"):
        single = values.astype(np.float32)
    return np.where((values == np.floor(values)) & (np.abs(values) < 1e15), values, single)


def hash_rows(
    features: np.ndarray | FeatureColumns, is_text: Sequence[bool] | np.ndarray, rounds: bool = True
) -> np.ndarray:
    """Equal for rows that a model cannot tell apart, whatever file they came in."""
    columns: Iterable[np.ndarray]
    if isinstance(features, FeatureColumns):
        columns, texts = map(features.column, range(len(is_text))), features.texts
    else:
        columns, texts = np.asarray(features).T, texts_of(features)
    hashes = np.zeros(features.shape[0], np.uint64)
    for values, holds_text in zip(columns, is_text, strict=True):
        if holds_text:
            used, index = np.unique(np.nan_to_num(values, nan=-1).astype(int), return_inverse=True)
            cells = (texts[position] if position >= 0 else "" for position in used.tolist())
            values = np.array([zlib.crc32(c.encode(errors="replace")) for c in cells], float)[index]
        hashes = with_values(hashes, rounded(values) if rounds else values)
    return hashes


def with_targets(hashes: np.ndarray, y: np.ndarray) -> np.ndarray:
    return with_values(hashes, rounded(y.astype(np.float64)))


@dataclass(frozen=True, eq=False)
class RowSketch:
    """A count sketch of the distinct training rows (Charikar, Chen and Farach-Colton, 2002).

    Attributes
    ----------
    buckets : ndarray
        Each row's hash picks one, and adds 1 or -1 to it.
    checksum : int
        Of all the rows together, which tells a table that is too small for the buckets.
    chance : float
        The share of the rows that equal a row of another group. As many fresh rows would.
    """

    buckets: np.ndarray
    checksum: int
    chance: float

    @classmethod
    def of(cls, hashes: np.ndarray, groups: np.ndarray | None) -> Self:
        """`hashes` are of the features and the target."""
        distinct, chance = count_distinct(hashes)[0], chance_of_repeat(hashes, groups)
        size = int(np.clip(len(distinct) // _ROWS_PER_BUCKET, 1, _MAX_BUCKETS))
        return cls(_buckets(distinct, size), checksum(hashes), chance)

    def overlap(self, hashes: np.ndarray) -> float:
        """The estimated share of these rows that were fitted, or 0 if chance could explain it."""
        if checksum(hashes) == self.checksum:
            return 1.0
        distinct, _ = count_distinct(hashes)
        share = float(self.buckets @ _buckets(distinct, len(self.buckets))) / len(distinct)
        variance = float(np.mean(self.buckets**2.0)) / len(distinct)
        return share_beyond_chance(share, self.chance, len(distinct), variance)


def chance_of_repeat(hashes: np.ndarray, groups: np.ndarray | None) -> float:
    """Good and Turing's estimate of the chance that a row of a new group equals one of these."""
    _, counts = count_distinct(hashes)
    if groups is not None and counts.max() > 1:
        firsts = np.unique(with_values(hashes, groups + 0.0), return_index=True)[1]
        _, counts = count_distinct(hashes[firsts])
    return float(counts[counts > 1].sum() / counts.sum())


def count_distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ones, and their counts. Asking for those makes NumPy sort, which is quickest."""
    return np.unique(values, return_counts=True)


def count_equal(values: np.ndarray) -> np.ndarray:
    """For each value, how many equal it, itself included."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[codes]


def as_codes(values: np.ndarray) -> np.ndarray:
    """Each value's position among the distinct ones, in rising order."""
    return np.unique(values, return_inverse=True)[1]


def share_beyond_chance(share: float, chance: float, n_rows: int, variance: float = 0.0) -> float:
    """`share` of some distinct rows, if more of them repeat than chance would have it, or 0."""
    noise = np.sqrt(variance + (chance * (1 - chance) + 1 / n_rows) / n_rows)
    return min(share, 1.0) if share - chance > max(_STANDARD_ERRORS * noise, _MIN_OVERLAP) else 0.0


def _buckets(hashes: np.ndarray, size: int) -> np.ndarray:
    mixed = hashes * _MULTIPLIER
    places = ((mixed >> np.uint64(24)) & np.uint64(2**39 - 1)).astype(np.intp) % size
    return np.bincount(places, 1.0 - 2.0 * (mixed >> np.uint64(63)), size)


def checksum(hashes: np.ndarray) -> int:
    """Of the rows, in any order."""
    return int(hashes.sum()) % 2**62
