"""Which series each row of a long table belongs to, and which cell it takes in a `Panel`."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from starhull._runtime import InputError
from starhull.tables import Cells, DistinctCells, folded, trimmed

MAX_CELLS = 250_000_000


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
        distinct = DistinctCells(column.as_written())
        identifiers = [trimmed(text) for text in distinct.identifiers()]
        cell_of = dict(zip(identifiers, distinct.raw(), strict=True))
        # Item 2 comes before item 10, whether the format holds numbers or text.
        texts = sorted(cell_of, key=lambda text: (len(text) if text.isdecimal() else np.inf, text))
        cells = [cell_of[text] for text in texts]
        cells = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
        code_of = {text: code for code, text in enumerate(texts)}
        codes = np.array([code_of[text] for text in identifiers], np.int32)[distinct.codes]
        return cls(column.name, texts, np.array(cells, object), codes)

    def codes_in(self, column: Cells) -> np.ndarray:
        """This key's codes for another table's rows. Unknown names share one further code."""
        other, code_of = self.read(column), {text: code for code, text in enumerate(self.texts)}
        return np.array([code_of.get(t, len(code_of)) for t in other.texts], np.int32)[other.codes]


def describe_series(keys: Sequence[SeriesKey], index: int) -> str:
    """Such as 'store 3, item 17'."""
    return ", ".join(f"{key.name} {key.texts[key.codes[index]] or '(blank)'}" for key in keys)


def number_series(keys: Sequence[SeriesKey], steps: np.ndarray, notes: list[str]) -> np.ndarray:
    """Each row's series. Names that differ only in case or spaces are one, unless they meet."""
    columns = [key.codes for key in keys]
    for index, key in enumerate(keys):
        firsts: dict[str, int] = {}
        merged = [firsts.setdefault(folded(text), code) for code, text in enumerate(key.texts)]
        if len(firsts) == len(merged):
            continue
        joined = [*columns[:index], np.array(merged, np.int32)[key.codes], *columns[index + 1 :]]
        n_apart, n_joined = (
            number_combinations([*codes, steps], len(steps)).max() for codes in (columns, joined)
        )
        reading = "two series, since such names have rows for the same times"
        if n_joined == n_apart:
            columns, reading = joined, "one series, spelt in two ways"
        other = next(code for code, first in enumerate(merged) if code != first)
        pair = f"{key.texts[merged[other]]!r} and {key.texts[other]!r}"
        notes.append(f"In {key.name!r}, {pair} are {reading}.")
    return number_combinations(columns, len(steps))


def number_combinations(columns: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    """Number the combinations of codes that occur, in order and from 0. Return each row's."""
    numbers = np.zeros(n_rows, np.int32)
    for codes in columns:
        pairs = numbers * np.int64(codes.max() + 1)
        pairs += codes
        if pairs.max() > 4 * n_rows:  # A table of all the combinations would be too large.
            pairs = np.searchsorted(np.unique(pairs), pairs)
        numbers = (mark(pairs, pairs.max() + 1).cumsum(dtype=np.int32) - 1)[pairs]
    return numbers


class Spans:
    """Series laid end to end, each with a cell for every step from its first to its last.

    Arrays that are as long as the table are int32, which halves the memory that reading takes.
    """

    def __init__(self, first_steps: np.ndarray, last_steps: np.ndarray) -> None:
        self.first_steps, self.last_steps = first_steps, last_steps
        self.lengths = last_steps.astype(np.int64) - first_steps + 1
        self.starts, self.n_cells = self.lengths.cumsum() - self.lengths, int(self.lengths.sum())
        if self.n_cells > MAX_CELLS:
            raise InputError(
                f"The series span {self.n_cells:,} times in all, and the limit is {MAX_CELLS:,}. "
                "Sum the rows over longer steps, or forecast fewer series at once."
            )

    @classmethod
    def covering(cls, series: np.ndarray, first_steps: np.ndarray, last_steps: np.ndarray) -> Self:
        """From each series' least first step to its greatest last step."""
        least = np.full(series.max() + 1, first_steps.max())
        greatest = np.zeros_like(least)
        np.minimum.at(least, series, first_steps)
        np.maximum.at(greatest, series, last_steps)
        return cls(least, greatest)

    def steps(self) -> np.ndarray:
        """Each cell's step."""
        steps = np.repeat((self.first_steps - self.starts).astype(np.int32), self.lengths)
        steps += np.arange(self.n_cells, dtype=np.int32)
        return steps

    def up_to(self, steps: np.ndarray) -> np.ndarray:
        """Mark each series' cells up to and including one of its steps."""
        sizes = np.column_stack([steps - self.first_steps + 1, self.last_steps - steps])
        return np.tile([True, False], len(steps)).repeat(sizes.ravel())

    def series_of(self, cells: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, cells, "right") - 1

    def cells(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Each row's cell, or -1 if its step is outside its series."""
        cells = (self.starts - self.first_steps).astype(np.int32)[series]
        cells += steps
        cells[(steps < self.first_steps[series]) | (steps > self.last_steps[series])] = -1
        return cells

    def rows(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's last row, or -1, given each row's cell."""
        rows = np.full(self.n_cells + 1, -1, np.int32)
        rows[cells] = np.arange(len(cells), dtype=np.int32)
        return rows[:-1]


def mark(indices: np.ndarray, size: int) -> np.ndarray:
    """A mask that is true at the indices, except for -1."""
    is_marked = np.zeros(size + 1, bool)
    is_marked[indices] = True
    return is_marked[:-1]


def spread(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Give each cell its row's value, or NaN if its row is -1."""
    cells = values[rows]
    cells[rows < 0] = np.nan
    return cells
