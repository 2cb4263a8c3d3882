"""One view of every format: a `Table` has a header, and a `ParsedTable` has cells too."""

import difflib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from tempfile import SpooledTemporaryFile
from types import MappingProxyType
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, first_few, listing, option, warn
from starhull.tables._cells import Cells
from starhull.tables._grammar import read_number
from starhull.tables._missing import Marks
from starhull.tables._read_options import ReadOptions
from starhull.tables._totals import SEARCHED_COLUMNS, find_totals
from starhull.tables._values import Floats, Mask, Source

MAX_COLUMNS = 10_000
_BATCH_CELLS = 2**22  # A batch takes about 32 MB as floats.
_LABEL_COLUMNS = 3  # The label of a total is sought in the first columns, even if they are unused.
_DECIMAL_SAMPLE_ROWS = 500  # The first rows show the table's decimal mark.
_MAY_SHOW_COMMA = re.compile(r",|\.\d{3}\.")
_GROUPING_POINT = re.compile(r"\s*[-+]?[1-9]\d?\d?\.\d{3}\s*")


class TableSource(ABC):
    """A file or a frame.

    Attributes
    ----------
    header : list of str
        As it is written.
    index_positions : sequence of int
        The columns that hold row names, or the index of a saved frame.
    title_rows : int or None
        The lines or rows above the header. None if the format keeps its header apart.
    title_note : str or None
        Says which line or row is the header, if something above it was skipped.
    has_key : mapping
        For each key that some records of a list lack, its position and the records that have it.
    """

    header: list[str]
    index_positions: Sequence[int] = ()
    title_rows: int | None = None
    title_note: str | None = None
    has_semicolons = False
    has_key: Mapping[int, Mask] = MappingProxyType({})

    @abstractmethod
    def load(self, positions: list[int], scratch: IO[bytes]) -> tuple[int, Sequence[Source]]:
        """Return the number of rows, and these columns. Long ones may be kept in `scratch`."""

    def refuse_unsaved(self, positions: Collection[int], totals: Callable[[], Any]) -> None:
        """Refuse formulas with no value in these columns, unless `totals()` marks their rows."""
        return

    def beside(self, positions: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        """For a frame, return one of its kind, with its columns at `positions` and then these."""
        raise NotImplementedError


class Table:
    """A table whose header has been read. Make one with `open_table`.

    Attributes
    ----------
    names : list of str
        The headers, trimmed. The second ``x`` is ``x.1``; a blank third one is ``column 3``.
    label : str
        What messages call the table.
    positions : dict
        Each name's position.
    missing : sequence of str
        The marks that stand for a blank.
    notes : list of str
        What was skipped or renamed, as sentences.
    """

    def __init__(self, source: TableSource, label: str, reading: ReadOptions) -> None:
        if len(source.header) > MAX_COLUMNS:
            raise InputError(
                f"{label} has {len(source.header):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Select fewer, or pass an array to the estimators."
            )
        self.source, self.label, self.missing = source, label, reading.missing
        self.decimal, self.date_order = reading.decimal, reading.date_order
        self._decimal_of_marks = reading.decimal
        self._repeats: dict[int, int] = {}
        names, self.notes = _distinct_names(source.header)
        self.rename(names)
        self.index_names = [names[position] for position in source.index_positions]
        self.notes += [source.title_note] if source.title_note else []

    def rename(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self.positions = {name: position for position, name in enumerate(names)}

    def require(self, names: Sequence[str]) -> None:
        """Raise an InputError that names those of `names` that the table lacks."""
        missing = [name for name in dict.fromkeys(names) if name not in self.positions]
        if missing:
            others = {name.lower(): name for name in sorted(set(self.names).difference(names))}
            close = difflib.get_close_matches(str(missing[0]).lower(), others, n=1, cutoff=0.65)
            hint = f"Its header has {listing(self.names)}."
            if len(self.names) == 1 and missing[0] in self.names[0].split():
                hint += " Spaces do not separate cells: save it with commas or tabs."
            elif close:
                hint = f"Is it {others[close[0]]!r}?"
            elif self.source.title_rows is not None:
                hint += f" If the header is elsewhere, name its line with {option('header')}."
            raise InputError(f"{self.label} has no column {listing(missing)}. {hint}")

    def match(self, names: Sequence[str], optional: Collection[str] = ()) -> list[str]:
        """Return a model's columns that are there. A header may be in another case."""
        wanted = set(names)
        for name in (name for name in names if name not in self.positions):
            others = (other for other in self.names if other not in wanted)
            alike = [other for other in others if other.casefold() == name.casefold()]
            if len(alike) == 1:
                self.positions[name] = self.positions[alike[0]]
        names = [name for name in names if name in self.positions or name not in optional]
        self.require(names)
        return names

    def read_as_fitted(
        self,
        features: Sequence[str],
        headers: Sequence[str],
        missing: Sequence[str],
        decimal: str | None,
    ) -> None:
        """Prepare to read a model's `features`, which were matched.

        `headers`, `missing` and `decimal` are those of the table that it was fitted on.
        """
        self.missing = tuple(dict.fromkeys([*missing, *self.missing]))
        self._decimal_of_marks = self.decimal or decimal or "."
        used = {self.positions[name]: name for name in features}
        self._check_records(used, headers)
        for position, typed in enumerate(self.source.header if self.notes else ()):
            first = self.positions.get(typed.strip(), position)
            is_known = position in used or self.names[position] in headers
            if first != position and first in used and not is_known:
                self._repeats[position] = first

    def _check_records(self, used: dict[int, str], headers: Sequence[str]) -> None:
        """JSON often omits a blank. But a key that takes another's place is a misspelling."""
        has_key = self.source.has_key
        absent = [position for position in has_key if position in used]
        strays = [
            position
            for position in has_key
            if position not in used and self.names[position] not in headers
        ]
        for feature, stray in product(absent, strays):
            if not (has_key[feature] & has_key[stray]).any():
                raise InputError(
                    f"Record {has_key[stray].argmax() + 1:,} has {self.names[stray]!r} but no "
                    f"{used[feature]!r}. Correct the spelling, or give None for a blank."
                )
        if absent:
            names = listing([used[position] for position in absent])
            warn(f"Some records have no {names}, which counts as blank. Give None to say so.")

    def in_order(self, names: Sequence[str]) -> list[str]:
        """Return each of `names` once, from left to right."""
        self.require(names)
        return sorted(dict.fromkeys(names), key=self.positions.__getitem__)

    def beside(self, keep: Sequence[str], columns: dict[str, NDArray[Any]]) -> Any:
        """For a frame, return one of its kind with the `keep` columns and then `columns`."""
        return self.source.beside([self.positions[name] for name in keep], columns)

    @contextmanager
    def parse(self, names: Sequence[str], spare: Collection[str] = ()) -> Iterator["ParsedTable"]:
        """Parse the named columns, from left to right. Large tables spill to disk.

        Those that are `spare` are only looked at, so their formulas need no values.
        """
        positions = {name: self.positions[name] for name in self.in_order(names)}
        every = range(len(self.names))
        ends = {*every[:_LABEL_COLUMNS], *every[-1:]}
        others = {self.names[end]: end for end in ends.difference(positions.values())}
        wanted = sorted({*positions.values(), *ends, *self._repeats, *self._repeats.values()})
        with SpooledTemporaryFile(1, prefix="starhull-") as scratch:  # Made at the first write.
            try:
                length, loaded = self.source.load(wanted, scratch)
            except OSError as error:
                raise InputError(f"Cannot read {self.label}: {error.strerror or error}") from error
            sources = dict(zip(wanted, loaded, strict=True))
            self._compare_repeats(sources, range(length))
            columns = {name: sources[position] for name, position in positions.items()}
            context = {name: sources[position] for name, position in others.items()}
            parsed = ParsedTable(self, columns, length, tuple(self.notes), context=context)
            if self.missing:
                decimal = self._decimal_of_marks or parsed.decimal(names)
                parsed = replace(parsed, marks=Marks(self.missing, decimal))
            needed = {position for name, position in positions.items() if name not in spare}
            self.source.refuse_unsaved(needed, parsed.find_totals)
            yield parsed

    def _compare_repeats(self, sources: dict[int, Source], rows: range) -> None:
        """A join often repeats a column. Only if the copies differ is it open which is meant."""
        for repeat, first in self._repeats.items():
            one, other = (
                Cells(self.names[first], sources[position], rows) for position in (first, repeat)
            )
            if (differs := one.identifiers() != other.identifiers()).any():
                raise InputError(
                    f"{self.label} has columns {first + 1} and {repeat + 1} both named "
                    f"{one.name!r}, which differ in row {differs.argmax() + 1:,}. Rename or delete "
                    "the one that the model should not read."
                )


@dataclass(frozen=True, eq=False)
class ParsedTable:
    """Some columns of `table`, by header. Every reading and every subset of rows starts here.

    `context` has the table's first and last columns, which often hold a total's label and its sum.
    `chosen` has the rows' positions, if some were left out. `marks` are read as blanks.
    """

    table: Table
    columns: dict[str, Source]
    length: int
    notes: tuple[str, ...] = ()
    chosen: NDArray[np.intp] | None = None
    context: dict[str, Source] = field(default_factory=dict)
    marks: Marks | None = None

    def __getitem__(self, name: str) -> Cells:
        source = self.columns[name] if name in self.columns else self.context[name]
        return Cells(name, source, range(self.length), self.chosen, self.marks)

    def __len__(self) -> int:
        return self.length

    def take(self, is_kept: Mask) -> "ParsedTable":
        """The marked rows alone, so that nothing read from them depends on the others."""
        if is_kept.all():
            return self
        return replace(self, length=int(is_kept.sum()), chosen=self.positions[is_kept])

    @property
    def positions(self) -> np.ndarray:
        """Each row's position in the table, from 0."""
        return np.arange(len(self), dtype=np.int32) if self.chosen is None else self.chosen

    def blank_rows(self) -> Mask:
        return np.logical_and.reduce([self[name].blanks() for name in self.columns])

    def find_totals(
        self,
        is_category: Callable[[str, str], bool] = lambda name, label: False,
        target: Floats | None = None,
    ) -> Mask:
        """Mark the subtotals, and a closing total with the footnotes under it.

        `is_category` tells the labels that a model knows as ordinary values of a column. A `target`
        is one more column of numbers.
        """
        columns = [self[name] for name in self.table.in_order([*self.context, *self.columns])]
        find_decimal = partial(self.decimal, list(self.columns)[:SEARCHED_COLUMNS])
        return find_totals(columns, find_decimal, is_category, target)

    def without_totals(self) -> "ParsedTable":
        """Drop the rows that add up others, and any footnotes under the last."""
        if not len(self):
            raise InputError(
                f"{self.table.label} has a header but no rows. Give a table with data."
            )
        is_total = self.find_totals()
        return replace(self.take(~is_total), notes=(*self.notes, *self.note_totals(is_total)))

    def note_totals(self, is_total: Mask) -> list[str]:
        if not is_total.any():
            return []
        return [f"Left out the totals in {self._describe_rows(is_total)} under the header."]

    def refuse_totals(self, is_category: Callable[[str, str], bool]) -> None:
        """For predicting. `is_category` tells whether the model knows a column's label."""
        if len(self) > 2 and (is_total := self.find_totals(is_category)).any():
            raise InputError(
                f"{self.table.label} has totals in {self._describe_rows(is_total)} under the "
                "header. The model predicts single rows, and not their sums: delete the totals."
            )

    def _describe_rows(self, marked: Mask) -> str:
        numbers = self.positions[marked] + 1
        return f"row{'s' * (len(numbers) > 1)} {first_few(numbers.tolist(), 8)}"

    def decimal(self, names: Iterable[str]) -> str | None:
        """The decimal mark: the one given, else the one that these columns' first rows show."""
        if self.table.decimal:
            return self.table.decimal
        columns = [self._first_texts(name) for name in names]
        # Columns that may show a comma come first. The others are read only until the point leads.
        may_show_comma = [bool(_MAY_SHOW_COMMA.search("\n".join(texts))) for texts in columns]
        lead = 0
        for position in np.argsort(np.logical_not(may_show_comma), kind="stable").tolist():
            if lead > 0 and not may_show_comma[position]:
                break
            for text in columns[position]:
                if "." in text or "," in text:
                    lead += (read_number(text, ",") is None) - (read_number(text, ".") is None)
        return None if lead == 0 else "." if lead > 0 else ","

    def refuse_grouping_points(self, names: Iterable[str]) -> None:
        """For a table that shows no decimal mark. Semicolons hint that 1.234 is over a thousand."""
        for name in names if self.table.source.has_semicolons else ():
            if any(map(_GROUPING_POINT.fullmatch, self._first_texts(name))):
                raise InputError(
                    f"The points in {name!r} could mark decimals or thousands. Pass "
                    f"{option('decimal', '.')} or {option('decimal', ',')} to name the decimal "
                    "mark."
                )

    def _first_texts(self, name: str) -> list[str]:
        return self[name].within(range(len(self))[:_DECIMAL_SAMPLE_ROWS]).values.texts


def row_batches(rows: range, width: int) -> Iterator[range]:
    """Cut rows of `width` cells into batches. No rows give one empty batch."""
    size = max(2**12, min(2**18, _BATCH_CELLS // width))
    return (rows[start : start + size] for start in range(0, max(1, len(rows)), size))


def _distinct_names(header: list[str]) -> tuple[list[str], list[str]]:
    typed = [name.strip() or f"column {index + 1}" for index, name in enumerate(header)]
    names, notes, taken = [], [], set(typed)
    repeats: dict[str, int] = {}
    for position, name in enumerate(typed, start=1):
        distinct = name
        if name in repeats:
            while distinct in taken:
                repeats[name] += 1
                distinct = f"{name}.{repeats[name]}"
            taken.add(distinct)
            notes.append(f"Column {position} repeats the header {name!r}; it is now {distinct!r}.")
        repeats.setdefault(name, 0)
        names.append(distinct)
    return names, notes
