"""What fastexcel does not tell of a workbook: its sheets' sizes, formulas and formats of time."""

import io
import re
import zlib
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from starhull._runtime import InputError, listing, option
from starhull.tables._table import MAX_COLUMNS

MAX_UNPACKED_BYTES = 500 * 10**6
MAX_CELLS = 20 * 10**6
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


class Formula(NamedTuple):
    """Where one lies. Its row and its column count from 0."""

    address: str
    row: int
    column: int


def choose_sheet(path: Path, label: str, name: str | None) -> tuple[str, list[Formula]]:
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
    if height * width > MAX_CELLS or width > MAX_COLUMNS:
        raise InputError(
            f"The cells of the sheet {chosen!r} in {label} reach row {height:,} and column "
            f"{width:,}; the limits are {MAX_CELLS:,} cells and {MAX_COLUMNS:,} columns. Delete "
            "stray cells far from the table, or save it as CSV."
        )
    return chosen, unsaved


def _check_archive(archive: ZipFile, label: str) -> None:
    if _INDEX not in archive.namelist():
        raise InputError(
            f"{label} is a zip archive but no xlsx workbook. Unpack it or, if it is an ods, xlsb "
            "or Numbers workbook, save it as xlsx or CSV."
        )
    if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{label} unpacks to {size / 1e6:,.0f} MB; the limit for a workbook is "
            f"{MAX_UNPACKED_BYTES / 1e6:,.0f} MB. Save the table as CSV."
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


def without_time_formats(workbook: bytes) -> bytes:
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
