"""Which series each row of a long table belongs to, and where it lies once they are laid out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from starhull.tables._cells import Cells, identifier_of
from starhull.tables._codebook import is_finite_number, trimmed
from starhull.tables._grammar import read_number
from starhull.tables._table import row_batches


class SeriesKey(NamedTuple):
    """A column that names series. Each of `codes` is an index into `texts` and `cells`.

    `texts` are its distinct identifiers in order, and `cells` the same as the table holds them.
    """

    name: str
    texts: list[str]
    cells: np.ndarray
    codes: np.ndarray

    @classmethod
    def read(cls, column: Cells) -> Self:
        """A blank is a name like any other, and so is a mark for missing."""
        column.refuse_unusable()
        levels: dict[str, tuple[int, Any]] = {}

        @cache
        def code_of(cell: Any) -> int:
            text = "" if cell is None else trimmed(identifier_of(cell))
            held = cell.strip() if isinstance(cell, str) else cell
            return levels.setdefault(text, (len(levels), held))[0]

        codes = np.empty(len(column.rows), np.int32)
        for rows in row_batches(column.rows, 1):
            values = column.within(rows).as_written().values.coded()
            blank = code_of(None) if values.array.min() < 0 else -1
            codes[rows.start : rows.stop] = values.map(code_of, blank, np.int32)
        texts = sorted(levels, key=_by_number_then_text)
        ranks = np.argsort([levels[text][0] for text in texts]).astype(np.int32)
        held = np.fromiter((levels[text][1] for text in texts), object)
        cells = Cells.of_array(column.name, held).raw()
        if set(map(type, cells)) in ({int}, {float}, {bool}):
            cells = np.array(cells.tolist())
        return cls(column.name, texts, cells, ranks[codes])

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(codes=self.codes[rows])

    def followed_by(self, other: "SeriesKey") -> Self:
        """These rows and then those of another table, whose unknown names share a further code."""
        known = {text: code for code, text in enumerate(self.texts)}
        recode = np.array([known.get(text, len(known)) for text in other.texts], np.int32)
        return self._replace(codes=np.append(self.codes, recode[other.codes]))


def _by_number_then_text(text: str) -> tuple[float, str]:
    """Item 2 comes before item 10, whether the format holds numbers or text."""
    return (read_number(text, ".") or 0.0) if is_finite_number(text) else np.inf, text


def number_series(keys: Sequence[SeriesKey], n_rows: int) -> np.ndarray:
    """Number the combinations of keys that occur, in order and from 0. Return each row's."""
    series = np.zeros(n_rows, np.int32)
    for key in keys:
        pairs = series * np.int64(key.codes.max() + 1)
        pairs += key.codes
        if pairs.max() > 4 * n_rows:  # A table of all the combinations would be too large.
            pairs = np.searchsorted(np.unique(pairs), pairs)
        occurs = np.zeros(pairs.max() + 1, bool)
        occurs[pairs] = True
        series = (occurs.cumsum(dtype=np.int32) - 1)[pairs]
    return series


def describe_series(keys: Sequence[SeriesKey], index: int) -> str:
    """Such as 'store 3, item 17'."""
    return ", ".join(f"{key.name} {key.texts[key.codes[index]] or '(blank)'}" for key in keys)


@dataclass(frozen=True, eq=False)
class Spans:
    """Series laid end to end, each with a cell for every step from its first to its last."""

    first_steps: np.ndarray
    last_steps: np.ndarray

    @classmethod
    def spanning(cls, series: np.ndarray, first_steps: np.ndarray, last_steps: np.ndarray) -> Self:
        """From each series' least first step to its greatest last step."""
        bounds = np.full((2, series.max() + 1), [[2**31 - 1], [-(2**31)]], first_steps.dtype)
        np.minimum.at(bounds[0], series, first_steps)
        np.maximum.at(bounds[1], series, last_steps)
        return cls(*bounds.astype(np.int64))

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.last_steps - self.first_steps + 1

    @cached_property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    def __len__(self) -> int:
        return int(self.lengths.sum())

    def steps(self) -> np.ndarray:
        """Each cell's step."""
        steps = np.repeat((self.first_steps - self.starts).astype(np.int32), self.lengths)
        steps += np.arange(len(self), dtype=np.int32)
        return steps

    def up_to(self, steps: np.ndarray) -> np.ndarray:
        """Mark each series' cells up to and including one of its steps."""
        sizes = np.column_stack([steps - self.first_steps + 1, self.last_steps - steps])
        return np.tile([True, False], len(steps)).repeat(sizes.ravel())

    def series_of(self, cells: Any) -> Any:
        return np.searchsorted(self.starts, cells, "right") - 1

    def cells(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Each row's cell. It is -1 if the series is -1, or the step is NaN or outside it."""
        cells = np.empty(len(series), np.int32)
        for rows in row_batches(range(len(series)), 1):
            batch = slice(rows.start, rows.stop)
            owners = series[batch]
            offsets = steps[batch] - self.first_steps[owners]
            is_inside = (owners >= 0) & (offsets >= 0) & (offsets < self.lengths[owners])
            cells[batch] = np.where(is_inside, self.starts[owners] + offsets, -1)
        return cells

    def rows(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's last row, or -1, and the other rows, which repeat a cell."""
        rows, numbers = np.full(len(self) + 1, -1, np.int32), np.arange(len(cells), dtype=np.int32)
        rows[cells] = numbers
        return rows[:-1], np.flatnonzero((rows[cells] != numbers) & (cells >= 0))
