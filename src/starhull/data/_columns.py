"""A table's features, each in its own type. A subset of the rows is a view, not a copy."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, ClassVar, Self, TypeVar
from uuid import uuid4

import numpy as np

Value = TypeVar("Value")

BLANK_ROW = -1  # A row index that stands for a row with no values.
_BLOCK_CELLS = 2**20


class SplitCache(dict[Any, Any]):
    """What learners compute from a split's rows, such as bins, kept for the other candidates.

    It is not sent to workers. Each worker fills its own, and keeps that of the latest table only.
    """

    _in_worker: ClassVar[dict[str, "SplitCache"]] = {}

    def __init__(self, token: str | None = None) -> None:
        self._token = token or uuid4().hex

    def __reduce__(self) -> tuple[Any, ...]:
        return SplitCache._of_table, (self._token,)

    @classmethod
    def _of_table(cls, token: str) -> "SplitCache":
        found = cls._in_worker.get(token, cls(token))
        cls._in_worker = {token: found}
        return found


@dataclass(frozen=True, eq=False)
class FeatureColumns:
    """Columns of numbers and of categories. It slices by row into a float matrix, as graphs take.

    Attributes
    ----------
    numbers : ndarray of shape (n_numeric, n)
        NaN is missing.
    codes : ndarray of shape (n_categorical, n)
        Integers from 0; -1 is missing.
    n_categories : ndarray of shape (n_numeric + n_categorical,)
        For each feature, in order; 0 if it holds numbers.
    rows : ndarray or None
        The rows that this view shows. None is all of them.
    """

    numbers: np.ndarray
    codes: np.ndarray
    n_categories: np.ndarray
    rows: np.ndarray | None = None
    cache: SplitCache = field(default_factory=SplitCache)

    @classmethod
    def from_columns(cls, columns: Iterable[tuple[np.ndarray, int]], n_rows: int) -> Self:
        """From each feature's values as floats, and its number of categories."""
        numbers, codes, counts = np.empty((0, n_rows)), [], []
        for values, n_categories in columns:
            counts.append(n_categories)
            if n_categories:
                dtype = np.min_scalar_type(-n_categories)
                codes.append(np.nan_to_num(values, nan=-1).astype(dtype))
            else:
                # Growing in place spares a second copy of the table.
                numbers.resize((len(numbers) + 1, n_rows), refcheck=False)
                numbers[-1] = values
        stacked = np.array(codes or np.empty((0, n_rows), np.int8))
        return cls(numbers, stacked, np.array(counts, int))

    @property
    def shape(self) -> tuple[int, int]:
        n_rows = self.numbers.shape[1] if self.rows is None else len(self.rows)
        return n_rows, len(self.n_categories)

    def take(self, rows: np.ndarray) -> Self:
        """A view of these rows, among which may be `BLANK_ROW`."""
        if self.rows is not None:
            rows = np.where(rows == BLANK_ROW, BLANK_ROW, self.rows[rows])
        return replace(self, rows=rows)

    def column(self, feature: int) -> np.ndarray:
        """One feature's values or codes, as floats with NaN for missing."""
        stored = self.codes if self.n_categories[feature] else self.numbers
        return self._floats(stored[self._positions[feature]], self.rows)

    def number_blocks(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """The values of these numeric features, a few at a time, with a row for each feature."""
        step = max(1, _BLOCK_CELLS // self.numbers.shape[1])
        for start in range(0, len(features), step):
            stored = self.numbers[self._positions[features[start : start + step]]]
            yield self._floats(stored, self.rows)

    @cached_property
    def _positions(self) -> np.ndarray:
        """Each feature's row of `numbers` or of `codes`."""
        is_category = self.n_categories > 0
        return np.where(is_category, np.cumsum(is_category), np.cumsum(~is_category)) - 1

    def __getitem__(self, block: slice) -> np.ndarray:
        rows = np.arange(*block.indices(self.shape[0])) if self.rows is None else self.rows[block]
        by_feature, is_category = np.empty((self.shape[1], len(rows))), self.n_categories > 0
        by_feature[~is_category] = self._floats(self.numbers, rows)
        by_feature[is_category] = self._floats(self.codes, rows)
        return by_feature.T

    def fixed_sample(self, max_rows: int) -> Self:
        """A random sample that is the same for every candidate."""
        if self.shape[0] <= max_rows:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(self.shape[0], max_rows, False)))

    @property
    def rows_key(self) -> bytes | None:
        """Equal for views of the same rows."""
        return None if self.rows is None else blake2b(self.rows.tobytes()).digest()

    def cached(self, key: Any, compute: Callable[[], Value]) -> Value:
        """`compute()`, once for this `key` and these rows, however many candidates ask."""
        key = key, self.rows_key
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]

    @staticmethod
    def _floats(stored: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        values = stored if rows is None else stored.take(rows, axis=-1)
        if values.dtype.kind == "i":
            values = np.where(values < 0, np.nan, values)
        if rows is not None:
            values[..., rows == BLANK_ROW] = np.nan
        return values
