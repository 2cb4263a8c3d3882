"""One sheet of an xlsx workbook, as the cells that its CSV export would hold in full precision."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import fastexcel
import numpy as np
import pyarrow as pa

from starhull._runtime import InputError, listing, option
from starhull.tables._grammar import MISSING
from starhull.tables._header import HEAD_ROWS, find_header, no_header, note_title
from starhull.tables._sheets import choose_sheet, without_time_formats
from starhull.tables._table import TableSource
from starhull.tables._values import HeldColumn, Values

# How fastexcel writes a number. Text such as 01 or 1.50 does not match, and stays as typed.
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?", re.ASCII)
# The same, once `_cell_text` has given it every digit or a thousand its fourth decimal.
_FULL_NUMBER = re.compile(rf"{_NUMBER.pattern}(e[-+]\d+)?|-?[1-9]\d*\.\d\d[1-9]0", re.ASCII)
# Beside decimal commas, text like this is thousands.
_THOUSAND = re.compile(r"-?[1-9]\d{0,2}\.\d\d\d", re.ASCII)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d ")
_NO_DAY = "1899-12-31 "  # What a bare time of day in a date's format is given.
_MIDNIGHT = " 00:00:00"
# From 1970 on, a number of days in a time's format is a timestamp whose date is hidden.
_MAX_DURATION_DAYS = 25_569


class Sheet(TableSource):
    """The layout of a sheet, and its cells. fastexcel reads them all as one type at a time."""

    title_rows: int

    def __init__(self, path: Path, label: str, name: str | None, header: int | None) -> None:
        self._path, self._label = path, label
        self._name, self._unsaved = choose_sheet(path, label, name)
        self._texts = self._read_as("string")
        n_above = (header or 1) - 1
        head = (column.to_pylist() for column in self._texts.slice(n_above, HEAD_ROWS).columns)
        rows = [
            [(cell or "").strip().removesuffix(_MIDNIGHT) for cell in row]
            for row in zip(*head, strict=True)
        ]
        index = 0 if header else find_header(rows, label, "row")
        if index == len(rows) or not any(rows[index]):
            if header:
                raise no_header(label, "row", header)
            raise InputError(
                f"The sheet {self._name!r} of {label} has no header in its first {HEAD_ROWS} rows. "
                f"Give a table with a header and rows, or name its row with {option('header')}."
            )
        self.title_rows, self.header = n_above + index, rows[index]
        self.title_note = note_title(rows[:index], "row", self.title_rows + 1)

    def load(self, positions: list[int], scratch: IO[bytes]) -> tuple[int, list[HeldColumn]]:
        def cells(view: pa.RecordBatch, position: int) -> list[Any]:
            return view[position][self.title_rows + 1 :].to_pylist()

        # As text, numbers are cut to nine decimals; as floats, all else is lost.
        floats = self._read_as("float")
        has_commas = any(
            re.search(r"\d,\d", " ".join(filter(None, cells(self._texts, position))))
            for position in positions
        )
        booleans = self._read_as("boolean") if has_commas else None
        columns = []
        for position in positions:
            texts = list(map(_cell_text, cells(self._texts, position), cells(floats, position)))
            if booleans is not None:
                texts = list(map(_padded, texts, cells(booleans, position)))
            columns.append(HeldColumn(_column_values(texts, has_commas)))
        return len(self._texts) - self.title_rows - 1, columns

    def refuse_unsaved(self, positions: Collection[int], totals: Callable[[], Any]) -> None:
        first = self.title_rows + 1
        cells = [cell for cell in self._unsaved if cell.row >= first and cell.column in positions]
        if cells:
            skipped = set((first + totals().nonzero()[0]).tolist())
            cells = [cell for cell in cells if cell.row not in skipped]
        if cells:
            raise InputError(
                f"The sheet {self._name!r} of {self._label} has formulas with no saved value, in "
                f"{listing([cell.address for cell in cells])}. Open it in a spreadsheet program, "
                "recalculate and save it, or write values in their place."
            )

    def _read_as(self, kind: Any) -> pa.RecordBatch:
        try:
            workbook = self._path.read_bytes()  # As bytes, so that its suffix does not matter.
            if kind == "float":
                workbook = without_time_formats(workbook)
            reader = fastexcel.read_excel(workbook)
            return reader.load_sheet(
                self._name, header_row=None, skip_rows=0, dtypes=kind
            ).to_arrow()
        except (fastexcel.FastExcelError, ParseError) as error:
            raise InputError(
                f"Cannot read the sheet {self._name!r} of {self._label}: "
                f"{str(error).splitlines()[0]}. Correct it, or save it as CSV."
            ) from error


def _cell_text(text: str | None, number: float | None) -> str | None:
    """A cell with every digit of a number, and without the midnight of a date."""
    if not text:
        return None
    if _TIMESTAMP.match(text):
        if number is not None and number < _MAX_DURATION_DAYS:
            return _duration_text(number)
        return text if text.startswith(_NO_DAY) else text.removesuffix(_MIDNIGHT)
    is_cut = number is not None and _NUMBER.fullmatch(text) and float(text) != number
    return repr(number) if is_cut else text


def _duration_text(days: float) -> str:
    """Such as 14:30:00, 30:00:00 or -00:00:08.640."""
    minutes, milliseconds = divmod(round(abs(days) * 86_400_000), 60_000)
    text = f"{'-' * (days < 0)}{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
    return text.removesuffix(".000")


def _padded(text: str | None, is_number: bool | None) -> str | None:
    """A fourth decimal keeps the number 1.234 from being 1234. Text reads as no boolean."""
    return f"{text}0" if is_number and text and _THOUSAND.fullmatch(text) else text


def _column_values(texts: list[str | None], has_commas: bool) -> Values:
    """A column of numbers with fractions becomes floats, to which no decimal mark applies."""
    values = Values.of_objects(texts)
    if values.cells and all(text.startswith(_NO_DAY) for text in values.cells):
        return values._replace(distinct=[text.removeprefix(_NO_DAY) for text in values.cells])
    filled = [text for text in values.cells if text.lower() not in MISSING]
    are_numbers = all(map(_FULL_NUMBER.fullmatch, filled)) and "." in "".join(filled)
    if not are_numbers or (has_commas and any(map(_THOUSAND.fullmatch, filled))):
        return values
    numbers = values.map(lambda text: np.nan if text.lower() in MISSING else float(text), np.nan)
    return Values.of_array(numbers)
