"""One sheet of an xlsx workbook, as the cells that its CSV export would hold in full precision.

fastexcel reads the cells. It does not tell a sheet's size, formulas or formats of time, so those
are taken from the XML.
"""

import io
import re
import zlib
from collections.abc import Callable, Collection
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import fastexcel
import numpy as np
import pyarrow as pa

from starhull._runtime import InputError, listing, option
from starhull.tables._grammar import MISSING
from starhull.tables._header import HEAD_ROWS, find_header, note_title
from starhull.tables._table import MAX_COLUMNS, TableSource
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
_MAX_UNPACKED_BYTES = 500 * 10**6
_MAX_CELLS = 20 * 10**6
_DAMAGE_ERRORS = (BadZipFile, zlib.error, EOFError, KeyError, OSError, SyntaxError, RuntimeError)
_INDEX = "xl/workbook.xml"
_ROW = re.compile(rb"<(?:\w+:)?row\b(?:[^<>]*?\sr=[\"'](\d{1,12}))?")
_CELL = rb"<(?:\w+:)?c\b"
# Cells that only have a format are written <c/>, and take no room.
_FILLED = re.compile(_CELL + rb"(?:[^<>]*?\sr=[\"']([A-Za-z]{1,9})(\d{1,12}))?[^<>]*+(?<!/)>(?!</)")
_FORMULA = re.compile(
    _CELL + rb"([^<>]*+)(?<!/)>\s*<(?:\w+:)?f\b[^<>]*+>(?:[^<]*+</(?:\w+:)?f>)?\s*"
    rb"(?:<(?:\w+:)?v\b[^<>]*+(?<!/)>([^<]*))?"
)
_ADDRESS = re.compile(rb"\sr=[\"']([A-Za-z]{1,9})(\d{1,12})")
_STYLES = "xl/styles.xml"
# The formats that a workbook need not spell out: h:mm, [h]:mm:ss and the like.
_BUILT_IN = dict.fromkeys(("18", "19", "20", "21", "45", "46", "47"), "h:mm")
# Quoted and escaped text, colours, locales and AM/PM.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|am/pm')
# An m is minutes after hours, before seconds or in brackets. Elsewhere it is the month.
_TIME = re.compile(r"h+\W*m+|m+\W*s|\[m+\]|[hs]")
_STYLE = re.compile(rb"(<(?:\w+:)?xf\b[^<>]*?\snumFmtId=[\"'])(\d+)")


class Sheet(TableSource):
    """The layout of a sheet, and its cells. fastexcel reads them all as one type at a time."""

    title_rows: int

    def __init__(self, path: Path, label: str, name: str | None, header: int | None) -> None:
        self._path, self._label = path, label
        self._name, self._unsaved = _choose_sheet(path, label, name)
        self._texts = self._read_as("string")
        n_above = (header or 1) - 1
        head = (column.to_pylist() for column in self._texts.slice(n_above, HEAD_ROWS).columns)
        rows = [
            [(cell or "").strip().removesuffix(_MIDNIGHT) for cell in row]
            for row in zip(*head, strict=True)
        ]
        if (index := find_header(rows, header, label, "row")) is None:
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
        columns, rows = [], np.arange(len(self._texts) - self.title_rows - 1)
        for position in positions:
            texts = list(map(_cell_text, cells(self._texts, position), cells(floats, position)))
            if booleans is not None:
                texts = list(map(_padded, texts, cells(booleans, position)))
            columns.append(HeldColumn(rows, _column_values(texts, has_commas).take))
        return len(rows), columns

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
                workbook = _without_time_formats(workbook)
            reader = fastexcel.read_excel(workbook)
            return reader.load_sheet(
                self._name, header_row=None, skip_rows=0, dtypes=kind
            ).to_arrow()
        except (fastexcel.FastExcelError, ElementTree.ParseError) as error:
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


class Formula(NamedTuple):
    """Where one lies. Its row and its column count from 0."""

    address: str
    row: int
    column: int


def _choose_sheet(path: Path, label: str, name: str | None) -> tuple[str, list[Formula]]:
    """Return the sheet so named or else the only visible one with data, if it is within limits.

    The limits keep fastexcel from allocating too much. With the sheet come its formulas that
    have no saved value.
    """
    try:
        with ZipFile(path) as archive:
            _check_archive(archive, label)
            members, visible = _list_sheets(archive)
            if name is None:
                filled = [s for s in visible if _FILLED.search(archive.read(members[s]))]
                chosen = _only(filled, label)
            else:
                chosen = _named(str(name), list(members), label)
            xml = archive.read(members[chosen])
            height, width = _extent(xml)
            unsaved = _unsaved_formulas(xml, b'fullCalcOnLoad="1"' in archive.read(_INDEX))
    except _DAMAGE_ERRORS as error:
        raise InputError(f"{label} is a damaged workbook or zip archive. Copy it again.") from error
    if height * width > _MAX_CELLS or width > MAX_COLUMNS:
        raise InputError(
            f"The cells of the sheet {chosen!r} in {label} reach row {height:,} and column "
            f"{width:,}; the limits are {_MAX_CELLS:,} cells and {MAX_COLUMNS:,} columns. Delete "
            "stray cells far from the table, or save it as CSV."
        )
    return chosen, unsaved


def _check_archive(archive: ZipFile, label: str) -> None:
    if _INDEX not in archive.namelist():
        raise InputError(
            f"{label} is a zip archive but no xlsx workbook. Unpack it or, if it is an ods, xlsb "
            "or Numbers workbook, save it as xlsx or CSV."
        )
    if (size := sum(member.file_size for member in archive.infolist())) > _MAX_UNPACKED_BYTES:
        raise InputError(
            f"{label} unpacks to {size / 1e6:,.0f} MB; the limit for a workbook is "
            f"{_MAX_UNPACKED_BYTES / 1e6:,.0f} MB. Save the table as CSV."
        )
    if archive.testzip():
        raise BadZipFile


def _list_sheets(archive: ZipFile) -> tuple[dict[str, str], list[str]]:
    """Return each sheet's member of the archive, and the sheets that are not hidden."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    members, visible = {}, []
    for sheet in ElementTree.fromstring(archive.read(_INDEX)).iterfind("{*}sheets/{*}sheet"):
        plain = {key.rpartition("}")[2]: value for key, value in sheet.items()}
        members[plain["name"]] = "xl/" + targets[plain["id"]].lstrip("/").removeprefix("xl/")
        if plain.get("state", "visible") == "visible":
            visible.append(plain["name"])
    return members, visible


def _only(sheets: list[str], label: str) -> str:
    if not sheets:
        raise InputError(f"{label} is empty. Give a table with a header and rows.")
    if len(sheets) > 1:
        raise InputError(
            f"{label} has data in the sheets {listing(sheets)}. Name one with {option('sheet')}."
        )
    return sheets[0]


def _named(name: str, sheets: list[str], label: str) -> str:
    alike = [sheet for sheet in sheets if sheet.strip().casefold() == name.strip().casefold()]
    if not alike:
        raise InputError(
            f"{label} has no sheet {name!r}. Give {option('sheet')} one of {listing(sheets)}."
        )
    return name if name in alike else alike[0]


def _extent(xml: bytes) -> tuple[int, int]:
    """Return the last filled row and column. The extent that a sheet declares is often wrong."""
    height = width = number = 0
    columns: set[bytes] = set()
    for row, following in pairwise(chain(_ROW.finditer(xml), [None])):
        assert row is not None
        span = row.end(), following.start() if following else len(xml)
        number = int(row[1]) if row[1] else number + 1
        if cells := _FILLED.findall(xml, *span):
            letters, numbers = zip(*cells, strict=True)
            columns.update(letters)
            height = max(height, *(int(text or number) for text in set(numbers)))
            if b"" in letters:  # Cells with no address follow one another.
                width = max(width, len(re.compile(_CELL).findall(xml, *span)))
    return height, max([width, *map(_column_number, columns)])


def _unsaved_formulas(xml: bytes, is_uncalculated: bool) -> list[Formula]:
    """Libraries write formulas without calculating them. openpyxl saves nothing, XlsxWriter 0."""
    formulas = _FORMULA.findall(xml) if b"f>" in xml else []
    are_zeros = is_uncalculated and {value for _, value in formulas} <= {b"0", b""}
    unsaved = []
    for attributes, value in formulas:
        is_empty_text = re.search(rb"\st=[\"']str", attributes)
        if (are_zeros if value else not is_empty_text) and (place := _ADDRESS.search(attributes)):
            address = (place[1] + place[2]).decode()
            unsaved.append(Formula(address, int(place[2]) - 1, _column_number(place[1]) - 1))
    return unsaved


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _without_time_formats(workbook: bytes) -> bytes:
    """Return the workbook with its times and durations as plain numbers of days.

    fastexcel gives no cell's format, and turns all of them into dates near 1900 or 1904.
    """
    with ZipFile(io.BytesIO(workbook)) as archive:
        if _STYLES not in archive.namelist():
            return workbook
        styles = archive.read(_STYLES)
        formats = _BUILT_IN | {
            entry.get("numFmtId", ""): entry.get("formatCode", "")
            for entry in ElementTree.fromstring(styles).iterfind("{*}numFmts/{*}numFmt")
        }
        times = {number.encode() for number, code in formats.items() if _is_time(code)}
        plain = _STYLE.sub(lambda style: style[1] + b"0" if style[2] in times else style[0], styles)
        if plain == styles:
            return workbook
        copy = io.BytesIO()
        with ZipFile(copy, "w") as changed:
            for name in dict.fromkeys(archive.namelist()):
                changed.writestr(name, plain if name == _STYLES else archive.read(name))
    return copy.getvalue()


def _is_time(code: str) -> bool:
    """Tell whether a number format shows a time, and neither a month nor a year."""
    rest, n_parts = _TIME.subn("", _LITERAL.sub("", code.lower()))
    return n_parts > 0 and not re.search("[my]", rest)
