"""Read a range of cells of one column as numbers, times, dates or text, whatever held them."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, option
from starhull.tables._codebook import trimmed
from starhull.tables._dates import Dates
from starhull.tables._grammar import (
    TIME,
    is_missing,
    read_date,
    read_each_number,
    read_seconds,
    read_sign,
    split_unit,
)
from starhull.tables._missing import NO_MARK, Marks
from starhull.tables._values import FEW_ROWS, Floats, HeldColumn, Mask, Source, Values, text_of

_LEADING_ZERO = re.compile(r" *0\d+ *")
_WHOLE_WITH_ZEROS = re.compile(r"^(-?\d+)\.0+$")
_PROBED_CELLS = 100  # The first distinct cells show whether years have two digits.
# What cells may leave open, with the option that settles it and its values.
_DOUBTS = {
    "decimal": ("have a decimal point or a decimal comma", "decimal", (".", ",")),
    "order": ("be day first or month first", "date_order", ("dmy", "mdy")),
    "year": ("start or end with its year", "date_order", ("ymd", "dmy", "mdy")),
}


class ParsedValues(NamedTuple):
    """Cells as floats: NaN where missing, and also where `bad` marks them as unreadable.

    `convention` is the decimal mark or the date order, if the cells had to show it.
    """

    values: Floats
    bad: Mask
    convention: str | None = None

    @property
    def share(self) -> float:
        """The fraction of filled cells that could be read."""
        good = int(np.count_nonzero(~np.isnan(self.values)))
        return good / max(1, good + int(np.count_nonzero(self.bad)))


class Cells:
    """The cells of one column in `rows`, which count from 0. What is fetched is kept.

    `positions` are those of the rows in the table, if some were left out. `marks` are blank.
    """

    _values: Values | None = None
    _levels: tuple[list[str], NDArray[np.intp]] | None = None
    _taken_from: tuple["Cells", Mask] | None = None

    def __init__(
        self,
        name: str,
        source: Source,
        rows: range,
        positions: NDArray[np.intp] | None = None,
        marks: Marks | None = None,
    ) -> None:
        self.name, self.source, self.rows = name, source, rows
        self.positions, self.marks = positions, marks
        self._splits: dict[str, tuple[Floats | None, Values]] = {}

    @classmethod
    def of_array(cls, name: str, array: NDArray[Any]) -> "Cells":
        return cls(name, HeldColumn(array), range(len(array)))

    @property
    def values(self) -> Values:
        if self._values is None:
            span, chosen = self._span()
            self._values = self._finish(self.source.read(span), chosen)
        return self._values

    @cached_property
    def type(self) -> Values:
        """Values with the column's kind and flags, for which a long column is not fetched."""
        return self.within(self.rows[:FEW_ROWS]).values if self._is_slow_to_read else self.values

    @property
    def _is_slow_to_read(self) -> bool:
        return self._values is None and self.source.is_stored and len(self.rows) > FEW_ROWS

    @property
    def is_numeric(self) -> bool:
        """Whether the source itself typed these cells as numbers or booleans."""
        return self.type.kind == "number"

    @property
    def may_hold_codes(self) -> bool:
        """Whether the user left it open that some values are codes for missing."""
        return not (self.marks and NO_MARK in self.marks)

    def within(self, rows: range) -> "Cells":
        return Cells(self.name, self.source, rows, self.positions, self.marks)

    def take(self, is_kept: Mask) -> "Cells":
        """Of a whole column, the marked rows. The others still show how its dates are written."""
        if is_kept.all():
            return self
        positions = np.flatnonzero(is_kept) if self.positions is None else self.positions[is_kept]
        taken = Cells(self.name, self.source, range(len(positions)), positions, self.marks)
        taken._taken_from = self, is_kept
        return taken

    def as_written(self) -> "Cells":
        """Return the same cells, with the marks for missing left in."""
        return Cells(self.name, self.source, self.rows, self.positions) if self.marks else self

    def rewritten(self, rewrite: Callable[[str], str]) -> "Cells":
        """Return these cells with each text rewritten. Messages still quote them as typed."""
        copy, values = self.within(self.rows), self.values
        if values.kind == "text":
            cells = [rewrite(cell) if type(cell) is str else cell for cell in values.cells]
            values = values._replace(distinct=cells)
        copy._values = values
        return copy

    def raw(self) -> NDArray[Any]:
        """Return the cells as the source holds them; missing ones are None, NaN or NaT."""
        values = self.as_written().values
        if values.distinct is None and values.kind != "time" and not values.zone:
            if values.missing is None:
                return values.array
            blank: Any = np.nan if values.array.dtype.kind == "f" else None
            return np.where(values.missing, blank, values.array)
        values = values.coded()
        is_plain = values.kind == "number" and set(map(type, values.cells)) <= {bool, int, float}
        return values.map(lambda cell: cell if is_plain else text_of(cell), None, object)

    def texts(self) -> NDArray[np.object_]:
        """Return the cells as trimmed text, empty if missing."""
        return self.values.map(lambda cell: text_of(cell).strip(), "", object)

    def identifiers(self) -> NDArray[np.object_]:
        """Return the cells as trimmed text, empty if missing. 7.0 is 7, but 007 is not."""
        return self.as_written().values.map(_identifier, "", object)

    def blanks(self) -> Mask:
        """Mark the cells that hold nothing but spaces."""
        plain, rest = self._split(".")
        if plain is not None and not rest.distinct:
            return np.isnan(plain)
        is_blank = rest.map(lambda cell: isinstance(cell, str) and not cell.strip(), True)
        return is_blank if plain is None else is_blank & np.isnan(plain)

    def levels(self) -> tuple[list[str], NDArray[np.intp]]:
        """Return the distinct texts, trimmed and sorted, and each cell's index; -1 if blank."""
        if self._levels is None:
            values = self.values.coded()
            texts = [trimmed(c if type(c) is str else text_of(c)) for c in values.cells]
            levels = [text for text in dict.fromkeys(texts) if text]
            if not values.is_ordered:
                levels.sort()
            index = {text: code for code, text in enumerate(levels)}
            self._levels = levels, np.array([*(index.get(t, -1) for t in texts), -1])[values.array]
        return self._levels

    def text_positions(self, texts: list[str]) -> Floats:
        """Append the `levels` to `texts`, and return each cell's position there; NaN if blank."""
        levels, codes = self.levels()
        positions = np.where(codes < 0, np.nan, codes + len(texts))
        texts += levels
        return positions

    def numbers(self, decimal: str | None, unit: str | None = None) -> ParsedValues:
        """Read numbers, of which infinite ones are missing."""
        parsed = self.extended_numbers(decimal, unit)
        if (is_infinite := np.isinf(parsed.values)).any():
            return parsed._replace(values=np.where(is_infinite, np.nan, parsed.values))
        return parsed

    def extended_numbers(self, decimal: str | None, unit: str | None = None) -> ParsedValues:
        """Read numbers and infinities. With no decimal mark given, the cells must show theirs."""
        parsed = self._numbers(decimal or ".", unit)
        if decimal or unit == TIME or not self.has_commas():
            return parsed
        point, comma = parsed._replace(convention="."), self._numbers(",", unit)
        differ = (point.values < comma.values) | (point.values > comma.values)
        if point.share == comma.share > 0.5:
            self.refuse(differ, describe_doubt("decimal"))
        return comma._replace(convention=",") if comma.share > point.share else point

    def dates(self, order: str | None) -> ParsedValues:
        """Read dates as days since 1970 in UTC. With no order given, the cells must show it."""
        dates, order, bad = self.settled_dates(order)
        days = dates.days(order, dates.fitted_years(), None)
        return ParsedValues(np.where(bad, np.nan, days), bad, order)

    def settled_dates(self, order: str | None) -> tuple[Dates, str | None, Mask]:
        """Return the dates, the order that most of them show, and marks on the unreadable cells."""
        if self._taken_from:
            column, is_kept = self._taken_from
            dates, order, bad = column.settled_dates(order)
            return Dates._make(field[is_kept] for field in dates), order, bad[is_kept]
        dates = Dates.of(self.values, order)
        if order == "ymd" and not dates.is_short.any():  # It is meant for another column.
            order = None
        if order is None and (dates.is_short.any() or _has_short_date(self.values)):
            dates, order = self._place_year(dates)
        if order is None and dates.is_open.any():
            against = {name: np.count_nonzero(dates.contradicts(name)) for name in ("dmy", "mdy")}
            if against["dmy"] == against["mdy"] and dates.are_most:
                self.refuse(dates.is_ambiguous, describe_doubt("order"))
            order = min(against, key=against.__getitem__)
        return dates, order, dates.bad | dates.contradicts(order or "dmy")

    def _place_year(self, year_last: Dates) -> tuple[Dates, str | None]:
        """A year of two digits comes first if more cells can be read that way."""
        year_first = Dates.of(self.values, "ymd")
        n_contrary = min(year_last.contradicts(order).sum() for order in ("dmy", "mdy"))
        lead = year_last.bad.sum() + n_contrary - (year_first.bad | year_first.is_open).sum()
        if lead > 0:
            return year_first, "ymd"
        if lead == 0 and year_last.are_most and year_last.leaves_year_open():
            self.refuse(year_last.is_short, describe_doubt("year"))
        return year_last, None

    def unit(self) -> str | None:
        """Return the unit that every filled cell has: `TIME`, or a word such as kg."""
        if self.type.kind != "text":
            return TIME if self.type.kind == "time" else None
        filled = [cell for cell in self.values.cells if not is_missing(cell)]
        if not filled:
            return None
        if all(read_seconds(cell) is not None for cell in filled):
            return TIME
        unit = split_unit(filled[0])[1]
        quantities = map(split_unit, filled)
        is_one = unit and all(u == unit and not _LEADING_ZERO.fullmatch(n) for n, u in quantities)
        return unit if is_one else None

    def sign(self) -> str | None:
        """Return the percent or currency sign. Numbers that may be on two scales are refused."""
        if not self.has_signs():
            return None
        signs = self.signs()
        is_signed = signs != ""
        sign = signs[is_signed.argmax()]
        is_other = is_signed & (signs != sign)
        if sign == "%":
            values = self._numbers(self._first_decimal, None)
            is_other |= ~is_signed & (values.bad | (np.abs(values.values) > 0))
        words = f"may be on another scale than {self.first(is_signed)}."
        self.refuse(is_other, f"{words} Convert the column to one scale and sign, or drop it.")
        return sign or None

    def signs(self) -> NDArray[np.object_]:
        """Return each cell's percent or currency sign; empty if it has none."""
        rest = self._split(self._first_decimal)[1]
        if not rest.distinct:
            return np.full(len(self.rows), "", object)
        return rest.map(lambda cell: read_sign(cell) or "" if type(cell) is str else "", "", object)

    def has_signs(self) -> bool:
        return read_sign("\n".join(self._other_texts())) is not None

    def has_commas(self) -> bool:
        return "," in "".join(self._other_texts())

    def has_leading_zeros(self) -> bool:
        """Tell whether some cell is digits that start with 0, as the postcode 02134 is."""
        return any(map(_LEADING_ZERO.fullmatch, self._other_texts()))

    def refuse_unusable(self) -> None:
        """Refuse lists, records, binary data and complex numbers."""
        if self.type.kind == "other":
            raise InputError(
                f"The column {self.name!r} holds lists, records, binary data or other values that "
                "are not numbers, text, dates or times. Convert it to one of those, split it into "
                "several columns, or drop it."
            )

    def refuse(self, marked: Mask, words: str) -> None:
        """Name the first marked cell, if any. The `words` give the cause and the remedy."""
        if marked.any():
            raise InputError(f"{self.first(marked)} {words}")

    def first(self, marked: Mask) -> str:
        """Name the first marked cell, for a message."""
        text, row = self.locate(int(marked.argmax()))
        return f"{text!r} in row {row:,} under the header {self.name!r}"

    def locate(self, index: int) -> tuple[str, int]:
        """The start of one cell's text, and the number of its row in the table."""
        row = self.rows[index]
        [text] = self.within(range(row, row + 1)).texts()
        return text[:40], 1 + (row if self.positions is None else int(self.positions[row]))

    def _numbers(self, decimal: str, unit: str | None) -> ParsedValues:
        if unit == TIME:
            if self.values.kind == "time" and self.values.distinct is None:
                micro, second = self.values.array.astype("m8[us]"), np.timedelta64(1, "s")
                seconds = micro / second + (self.values.array - micro) / second
                return ParsedValues(seconds, np.zeros(len(seconds), bool))
            times = self.values.coded()
            return _per_row(times, list(map(read_seconds, times.cells)))
        plain, rest = self._split(decimal)
        if plain is not None and not rest.distinct:
            return ParsedValues(plain, np.zeros(len(plain), bool))
        # Exact numbers come as text, whose point is no convention of the table.
        mark = "." if rest.kind == "number" else decimal
        cells = rest.cells
        if unit:
            quantities = zip(cells, map(split_unit, cells), strict=True)
            cells = [number if name == unit else cell for cell, (number, name) in quantities]
        parsed = _per_row(rest, read_each_number(cells, mark))
        if plain is None:
            return parsed
        return ParsedValues(np.where(rest.array < 0, plain, parsed.values), parsed.bad)

    def _split(self, decimal: str) -> tuple[Floats | None, Values]:
        """The numbers that need no grammar, if any, and the other cells."""
        if decimal not in self._splits:
            span, chosen = self._span()
            if self._is_slow_to_read and (split := self.source.split_numbers(span, decimal)):
                numbers = self._finish(Values("number", split[0]), chosen).floats()
                self._splits[decimal] = numbers, self._finish(split[1], chosen)
            elif self.values.kind == "number" and self.values.distinct is None:
                self._splits[decimal] = self.values.floats(), self.values
            else:
                self._splits[decimal] = None, self.values.coded()
        return self._splits[decimal]

    @property
    def _first_decimal(self) -> str:
        """The decimal mark with which the numbers were first read."""
        return next(iter(self._splits), ".")

    def _other_texts(self) -> list[str]:
        return self._split(self._first_decimal)[1].texts

    def _finish(self, values: Values, chosen: NDArray[np.intp] | None) -> Values:
        """Blank the marks in what the source gave for `_span`, and keep the wanted rows."""
        values = self.marks.hide(values) if self.marks else values
        return values if chosen is None else values.take(chosen)

    def _span(self) -> tuple[range, NDArray[np.intp] | None]:
        """The source's rows from the first to the last, and which of those are wanted."""
        if self.positions is None or not self.rows:
            return self.rows, None
        wanted = self.positions[self.rows.start : self.rows.stop]
        return range(wanted[0], wanted[-1] + 1), wanted - wanted[0]


def describe_doubt(doubt: str) -> str:
    readings, keyword, choices = _DOUBTS[doubt]
    *others, last = (option(keyword, choice) for choice in choices)
    return f"could {readings}. Pass {', '.join(others)} or {last} to say which."


def _identifier(cell: Any) -> str:
    text = text_of(cell).strip()
    return _WHOLE_WITH_ZEROS.sub(r"\1", text) if "." in text else text


def _has_short_date(values: Values) -> bool:
    """Such as 95-01-13, which is no date unless its year is first."""
    dates = (read_date(cell, True) for cell in values.cells[:_PROBED_CELLS])
    return any(date and not date.has_century for date in dates)


def _per_row(values: Values, results: list[float | None]) -> ParsedValues:
    """Spread the number in each distinct cell over the rows. None is a cell that has none."""
    cells = values.cells
    numbers, bad = np.array([*results, None], dtype=np.float64), np.zeros(len(cells) + 1, bool)
    for code in np.flatnonzero(np.isnan(numbers[:-1])).tolist():
        bad[code] = results[code] is None and not is_missing(cells[code])
    return ParsedValues(numbers[values.array], bad[values.array])
