"""A table's features, each in its own type. A subset of the rows is a view, not a copy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha1
from threading import Lock
from typing import Any, ClassVar, Self, TypeVar
from uuid import uuid4

import numpy as np

from starhull._runtime import now, slices
from starhull.tables.data._sampling import fixed_draw

Value = TypeVar("Value")

BLANK_ROW = -1  # A row index that stands for a row with no values.
_BLOCK_CELLS = 2**20
_MIN_ROWS_TO_NARROW = 1_000  # Shorter columns take no memory to speak of.
_MIN_ROWS_TO_ROUND = 1_000_000  # From here, a column may be kept in single precision.
_ROWS_TO_COMPARE = 50_000  # The sample that shows whether rounding merges values.
_MIN_SHARE_DISTINCT = 0.99  # Of that sample's distinct values, those that must stay so.
_FILLING = ContextVar("seconds filling caches", default=0.0)


def seconds_filling_caches() -> float:
    """The time that this thread has spent on work that later fits will not repeat."""
    return _FILLING.get()


class SplitCache(dict[Any, Any]):
    """What learners compute from a split's rows, such as bins, kept for the other candidates.

    It is not sent to workers. Each worker fills its own, and keeps that of the latest table only.
    """

    _in_worker: ClassVar[dict[str, "SplitCache"]] = {}

    def __init__(self, token: str | None = None) -> None:
        self._token = token or uuid4().hex
        self._locks: dict[Any, Lock] = {}

    def find(self, key: Any, compute: Callable[[], Value]) -> Value:
        """Of several threads that ask at once, one computes and the others wait."""
        from starhull._runtime import seconds_compiling  # Predicting must not wait for numba.

        # The total is set anew, and not added to, since `compute` may fill other entries.
        start = now() - seconds_compiling() - seconds_filling_caches()
        try:
            with self._locks.setdefault(key, Lock()):
                if key not in self:
                    self[key] = compute()
                return self[key]
        finally:
            _FILLING.set(now() - seconds_compiling() - start)

    def __reduce__(self) -> tuple[Any, ...]:
        return SplitCache._of_table, (self._token,)

    @classmethod
    def _of_table(cls, token: str) -> "SplitCache":
        cache = cls._in_worker.get(token, cls(token))
        cls._in_worker = {token: cache}
        return cache


@dataclass(frozen=True, eq=False)
class FeatureColumns:
    """Columns of numbers, categories and text. It slices by row into a float matrix, for graphs.

    Attributes
    ----------
    blocks : tuple of ndarray
        Each has a row for each of some features, in the narrowest type that holds them. Missing is
        NaN, or -1 among integers.
    places : ndarray of shape (n_features, 2)
        Each feature's block, and its row there.
    n_categories : ndarray of shape (n_features,)
        0 for numbers and for text.
    is_text : ndarray of shape (n_features,)
        Such a feature holds positions in `texts`.
    monotone : ndarray of shape (n_features,)
        1 where predictions may only rise with the feature, -1 where only fall, and otherwise 0.
    rows : ndarray or None
        The rows that this view shows. None is all of them.
    origin : tuple
        How these columns were derived from the table's, with which they share the `cache`.
    keeps_rows : bool
        Whether a model may hold single rows, and names that occur once.
    """

    blocks: tuple[np.ndarray, ...]
    places: np.ndarray
    n_categories: np.ndarray
    is_text: np.ndarray
    monotone: np.ndarray
    texts: Sequence[str] = ()
    rows: np.ndarray | None = None
    origin: tuple[Any, ...] = ()
    cache: SplitCache = field(default_factory=SplitCache)
    keeps_rows: bool = False

    @classmethod
    def from_columns(cls, columns: Iterable[tuple[np.ndarray, int]], n_rows: int) -> Self:
        """From each feature's values as floats, and its number of categories."""
        blocks: dict[np.dtype, np.ndarray] = {}
        places, counts = [], []
        for values, n_categories in columns:
            values = _narrowed(values)
            block = blocks.setdefault(values.dtype, np.empty((0, n_rows), values.dtype))
            places.append((list(blocks).index(values.dtype), len(block)))
            counts.append(n_categories)
            # Growing in place spares a second copy of the table.
            block.resize((len(block) + 1, n_rows), refcheck=False)
            block[-1] = values
        stored = tuple(blocks.values()) or (np.empty((0, n_rows)),)
        located = np.array(places, int).reshape(-1, 2)
        is_text, monotone = np.zeros(len(counts), bool), np.zeros(len(counts), np.int8)
        return cls(stored, located, np.array(counts, int), is_text, monotone)

    @property
    def shape(self) -> tuple[int, int]:
        n_rows = self.blocks[0].shape[1] if self.rows is None else len(self.rows)
        return n_rows, len(self.n_categories)

    def take(self, rows: np.ndarray) -> Self:
        """A view of these rows, among which may be `BLANK_ROW`."""
        if self.rows is not None:
            rows = np.where(rows == BLANK_ROW, BLANK_ROW, self.rows[rows])
        return replace(self, rows=rows)

    def extended(self, features: np.ndarray, added: "FeatureColumns", origin: Any) -> Self:
        """These `features`, which are not copied, and then the `added` ones."""
        return replace(
            self,
            blocks=self.blocks + added.blocks,
            places=np.vstack(
                [self.places[features], added.places + np.array([len(self.blocks), 0])]
            ),
            n_categories=np.append(self.n_categories[features], added.n_categories),
            is_text=np.append(self.is_text[features], added.is_text),
            monotone=np.append(self.monotone[features], added.monotone),
            origin=(*self.origin, origin),
        )

    def column(self, feature: int) -> np.ndarray:
        """One feature's values or codes, as floats with NaN for missing."""
        block, row = self.places[feature]
        return _floats(self.blocks[block][row], self.rows)

    def codes(self, feature: int) -> np.ndarray:
        """A feature's categories from 0. Missing is one more, after the last."""
        return np.nan_to_num(self.column(feature), nan=self.n_categories[feature]).astype(np.intp)

    def told_apart(self, feature: int) -> np.ndarray:
        """For each of `codes`, itself, or that of a blank if under two of these rows have it.

        A model knows no name that occurs once, so neither may a split that is to predict its score.
        """
        blank = self.n_categories[feature]
        counts = np.bincount(self.codes(feature), minlength=blank + 1)
        return np.where((counts > 1) | self.keeps_rows, np.arange(blank + 1), blank)

    def mean_text_length(self, feature: int) -> float:
        positions = self.fixed_sample(1000).column(feature)
        return sum(len(self.texts[int(text)]) for text in positions[positions >= 0]) / len(
            positions
        )

    def number_blocks(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """The values of these features, a few at a time, with a row for each feature."""
        for block in slices(len(features), _BLOCK_CELLS // max(1, self.shape[0])):
            yield self._by_feature(features[block], self.rows)

    def __getitem__(self, block: slice) -> np.ndarray:
        rows = np.arange(*block.indices(self.shape[0])) if self.rows is None else self.rows[block]
        return self._by_feature(np.arange(self.shape[1]), rows).T

    def fixed_sample(self, max_rows: int) -> Self:
        """A random sample that is the same for every candidate."""
        if self.shape[0] <= max_rows:
            return self
        return self.take(np.sort(fixed_draw(self.shape[0], max_rows)))

    @cached_property
    def rows_key(self) -> bytes | None:
        """Equal for views of the same rows."""
        return None if self.rows is None else sha1(np.ascontiguousarray(self.rows).data).digest()

    def cached(self, key: Any, compute: Callable[[], Value]) -> Value:
        """`compute()`, once for this `key` and these rows, however many candidates ask."""
        return self.cache.find((key, self.origin, self.rows_key), compute)

    def _by_feature(self, features: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        values = np.empty((len(features), self.shape[0] if rows is None else len(rows)))
        blocks, positions = self.places[features].T
        for number, stored in enumerate(self.blocks):
            in_block = np.flatnonzero(blocks == number)
            # Whichever is cut first, columns or rows, is copied at its full length.
            if rows is None or len(in_block) * stored.shape[1] < len(stored) * len(rows):
                values[in_block] = _floats(stored[positions[in_block]], rows)
            elif len(in_block):
                values[in_block] = _floats(stored, rows)[positions[in_block]]
        return values


def _floats(stored: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    values = stored if rows is None else stored.take(rows, axis=-1)
    floats = values.astype(np.float64, copy=False)
    if values.dtype.kind == "i" and values.size and values.min() < 0:
        floats[values < 0] = np.nan
    if rows is not None and rows.size and rows.min() == BLANK_ROW:
        floats[..., rows == BLANK_ROW] = np.nan
    return floats


def _narrowed(values: np.ndarray) -> np.ndarray:
    """The same values in fewer bytes. A very long column may be rounded, where that is harmless."""
    if len(values) < _MIN_ROWS_TO_NARROW:
        return values.astype(np.float64, copy=False)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if low >= 0 and high < 2**31 and not (values > np.floor(values)).any():
        return np.nan_to_num(values, nan=-1).astype(np.min_scalar_type(-int(high) - 1))
    with np.errstate(over="ignore", under="ignore"):
        single = values.astype(np.float32, copy=False)
    if np.array_equal(single, values, equal_nan=True):
        return single
    if len(values) >= _MIN_ROWS_TO_ROUND and np.isfinite(np.fmax.reduce(np.abs(single))):
        # Timestamps and coordinates vary in their last digits, and so keep all of them.
        sample = slice(None, None, len(values) // _ROWS_TO_COMPARE)
        if len(np.unique(single[sample])) >= _MIN_SHARE_DISTINCT * len(np.unique(values[sample])):
            return single
    return values
