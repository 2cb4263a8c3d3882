"""One sheet of an xlsx workbook, as the cells that its CSV export would hold in full precision."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import fastexcel

from starhull._runtime import InputError, listing, option
from starhull.tables._database import Database, quoted, scratch_database
from starhull.tables._grammar import MISSING
from starhull.tables._header import HEAD_ROWS, find_header, no_header
from starhull.tables._sheets import choose_sheet
from starhull.tables._time_formats import without_time_formats

# How fastexcel writes a number. Text such as 01 or 1.50 does not match, and stays as typed.
_NUMBER = r"-?(0|[1-9]\d*)(\.\d*[1-9])?"
_THOUSAND = r"'-?[1-9]\d{0,2}\.\d\d\d'"  # Beside decimal commas, text like this is thousands.
_NO_DAY = "'1899-12-31 '"  # What a bare time of day in a date's format is given.
# From 1970 on, a number of days in a time's format is a timestamp whose date is hidden.
_MAX_DURATION_DAYS = 25_569


class Sheet:
    """The layout of a sheet, and the way to load its cells."""

    def __init__(self, path: Path, label: str, name: str | None, header: int | None) -> None:
        self._path, self._label = path, label
        self._name, self._unsaved = choose_sheet(path, label, name)
        self._views: dict[str, fastexcel.ExcelSheet] = {}
        self._columns = [f"c{index}" for index in range(self._view("string").width)]
        n_above = (header or 1) - 1
        rows = self._head(n_above) if self._columns else []
        index = 0 if header else find_header(rows, label, "row")
        if index == len(rows) or not any(rows[index]):
            if header:
                raise no_header(label, "row", header)
            raise InputError(
                f"The sheet {self._name!r} of {label} has no header in its first {HEAD_ROWS} rows. "
                f"Give a table with a header and rows, or name its row with {option('header')}."
            )
        self.title_rows, self.header = n_above + index, rows[index]
        self.has_title = any(map(any, rows[:index]))

    def load(self, database: Database, selection: str) -> None:
        """Create the table `cells` from the columns in `selection`."""
        columns = selection.split(", ")
        # As text, numbers are cut to nine decimals; as floats, all else is lost.
        self._create(database, {c: _text(c) for c in columns}, "string", "float")
        commas = rf"FROM cells WHERE regexp_matches(concat_ws(' ', {selection}), '\d,\d') LIMIT 1"
        has_commas = bool(database.execute(commas).fetchall())
        if has_commas:
            # Only true numbers are read as booleans. A fourth decimal keeps 1.234 from being 1234.
            padded = {
                c: f"{_text(c)} || CASE WHEN v2.{c} AND regexp_full_match({_text(c)}, {_THOUSAND})"
                " THEN '0' ELSE '' END"
                for c in columns
            }
            self._create(database, padded, "string", "float", "boolean")
        typed = ", ".join(f"{_typed(database, c, has_commas)} AS {c}" for c in columns)
        database.execute(f"CREATE OR REPLACE TABLE cells AS SELECT {typed} FROM cells")

    def refuse_unsaved(self, positions: Collection[int], totals: Callable[[], Any]) -> None:
        """Refuse formulas with no value in these columns, unless `totals` marks their rows."""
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

    def _create(self, database: Database, cells: dict[str, str], *kinds: str) -> None:
        selection = ", ".join(f"{cell} AS {column}" for column, cell in cells.items())
        database.execute(
            f"CREATE OR REPLACE TABLE cells AS SELECT {selection}"
            f" FROM {self._side_by_side(database, *kinds)} OFFSET {self.title_rows + 1}"
        )

    def _head(self, n_above: int) -> list[list[str]]:
        with scratch_database(self._label, len(self._columns)) as database:
            source = self._side_by_side(database, "string")
            rows = database.execute(f"FROM {source} LIMIT {HEAD_ROWS} OFFSET {n_above}").fetchall()
        return [[(cell or "").strip().removesuffix(" 00:00:00") for cell in row] for row in rows]

    def _side_by_side(self, database: Database, *kinds: str) -> str:
        """SQL for the sheet read as each of `kinds`, under the names v0, v1, ..."""
        for kind in kinds:
            database.register(f"as_{kind}", self._view(kind))
        aliases = ", ".join(self._columns)
        views = (f"as_{kind} v{index}({aliases})" for index, kind in enumerate(kinds))
        return " POSITIONAL JOIN ".join(views)

    def _view(self, kind: Any) -> fastexcel.ExcelSheet:
        if kind not in self._views:
            try:
                # As bytes, so that the file's suffix does not matter.
                workbook = self._path.read_bytes()
                if kind == "float":
                    workbook = without_time_formats(workbook)
                self._views[kind] = fastexcel.read_excel(workbook).load_sheet(
                    self._name, header_row=None, skip_rows=0, dtypes=kind
                )
            except (fastexcel.FastExcelError, ParseError) as error:
                raise InputError(
                    f"Cannot read the sheet {self._name!r} of {self._label}: "
                    f"{str(error).splitlines()[0]}. Correct it, or save it as CSV."
                ) from error
        return self._views[kind]


def _text(c: str) -> str:
    """SQL for a cell, with every digit of a number and without the midnight of a date."""
    return (
        f"CASE WHEN try_cast(v0.{c} AS DOUBLE) <> v1.{c} AND regexp_full_match(v0.{c}, '{_NUMBER}')"
        f" THEN v1.{c}::VARCHAR WHEN v1.{c} < {_MAX_DURATION_DAYS} AND v0.{c} LIKE '____-__-__ %'"
        f" THEN {_time(f'v1.{c}')} WHEN v0.{c} LIKE '____-__-__ 00:00:00'"
        f" AND NOT prefix(v0.{c}, {_NO_DAY}) THEN left(v0.{c}, 10) ELSE nullif(v0.{c}, '') END"
    )


def _time(days: str) -> str:
    """SQL for a number of days as 14:30:00, 30:00:00 or -00:00:08.640."""
    ms = f"round(abs({days}) * 86400000)::BIGINT"
    return (
        f"replace(printf('%s%02d:%02d:%06.3f', CASE WHEN {days} < 0 THEN '-' ELSE '' END,"
        f" {ms} // 3600000, {ms} // 60000 % 60, {ms} % 60000 / 1000), '.000', '')"
    )


def _typed(database: Database, c: str, has_commas: bool) -> str:
    """SQL for a column. Fractions become doubles, to which no decimal mark applies."""
    is_number = rf"regexp_full_match({c}, '{_NUMBER}(e[-+]\d+)?|-?[1-9]\d*\.\d\d[1-9]0')"
    if has_commas:
        is_number = f"({is_number} AND NOT regexp_full_match({c}, {_THOUSAND}))"
    [(is_float, is_time)] = database.execute(
        f"SELECT bool_or({is_number} AND contains({c}, '.'))"
        f" AND bool_and({is_number} OR lower({c}) IN ({', '.join(map(quoted, MISSING))})),"
        f" bool_and(prefix({c}, {_NO_DAY})) FROM cells"
    ).fetchall()
    if is_float:
        return f"try_cast({c} AS DOUBLE)"
    return f"replace({c}, {_NO_DAY}, '')" if is_time else c
