"""One sheet of an xlsx workbook, as the cells that its CSV export would hold in full precision."""

from pathlib import Path
from typing import TYPE_CHECKING

from starhull._errors import InputError
from starhull.tables._cells import MISSING
from starhull.tables._database import quoted, scratch_database
from starhull.tables._delimited import HEAD_ROWS, find_header
from starhull.tables._sheets import choose_sheet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# How fastexcel writes a number. Text such as 01 or 1.50 does not match, and stays as typed.
_NUMBER = r"-?(0|[1-9]\d*)(\.\d*[1-9])?"
_NO_DAY = "1899-12-31 "  # What a bare time of day is given.


class Sheet:
    """The layout of a sheet, and the way to load its cells."""

    def __init__(self, path: Path, name: str | None) -> None:
        import fastexcel

        self.name = choose_sheet(path, name)
        try:
            # As bytes, so that the file's suffix does not matter.
            workbook = fastexcel.read_excel(path.read_bytes())
            # As text, numbers are cut to nine decimals; as floats, everything else is lost.
            self._texts, self._floats = (
                workbook.load_sheet(self.name, header_row=None, skip_rows=0, dtypes=kind)
                for kind in ("string", "float")  # type: ignore[call-overload]
            )
        except fastexcel.FastExcelError as error:
            raise InputError(
                f"Cannot read the sheet {self.name!r} of {path}: {str(error).splitlines()[0]}. "
                "Correct it in a spreadsheet, or save it as CSV."
            ) from error
        rows = self._head(str(path)) if self._texts.width else []
        self.title_rows = find_header(rows)
        if self.title_rows == len(rows):
            raise InputError(
                f"The sheet {self.name!r} of {path} has no header in its first {HEAD_ROWS} rows. "
                "Give a table with a header and rows."
            )
        self.header = rows[self.title_rows]
        self.has_title = any(any(row) for row in rows[: self.title_rows])

    def load(self, database: "DuckDBPyConnection", selection: str) -> None:
        """Create the table `cells` from the columns in `selection`."""
        columns = selection.split(", ")
        database.execute(
            f"CREATE TABLE sheet AS {self._select(database, columns)} OFFSET {self.title_rows + 1}"
        )
        missing = ", ".join(map(quoted, MISSING))
        typed = []
        for c in columns:
            is_number = f"regexp_full_match({c}, '{_NUMBER}(e[-+]\\d+)?')"
            [(is_measured, has_commas, is_time)] = database.execute(
                f"SELECT bool_or({is_number} AND contains({c}, '.'))"
                f" AND bool_and({is_number} OR lower({c}) IN ({missing})),"
                rf" bool_or(regexp_matches({c}, '\d,\d')), bool_and(prefix({c}, '{_NO_DAY}'))"
                " FROM sheet"
            ).fetchall()
            # Decimal commas typed as text must not turn the number 1.234 into 1234.
            if is_measured:
                typed.append(f"try_cast({c} AS DOUBLE) AS {c}")
            elif has_commas:
                typed.append(rf"regexp_replace({c}, '^-?[1-9]\d*\.\d\d\d$', '\00') AS {c}")
            else:
                typed.append(f"replace({c}, '{_NO_DAY}', '') AS {c}" if is_time else c)
        database.execute(f"CREATE TABLE cells AS SELECT {', '.join(typed)} FROM sheet")
        database.execute("DROP TABLE sheet")

    def _head(self, label: str) -> list[list[str]]:
        with scratch_database(label, self._texts.width) as database:
            columns = [f"c{index}" for index in range(self._texts.width)]
            rows = database.execute(f"{self._select(database, columns)} LIMIT {HEAD_ROWS}")
            return [[(cell or "").strip() for cell in row] for row in rows.fetchall()]

    def _select(self, database: "DuckDBPyConnection", columns: list[str]) -> str:
        database.register("texts", self._texts)
        database.register("floats", self._floats)
        aliases = ", ".join(f"c{index}" for index in range(self._texts.width))
        cells = ", ".join(
            f"CASE WHEN try_cast(t.{c} AS DOUBLE) <> f.{c}"
            f" AND regexp_full_match(t.{c}, '{_NUMBER}') THEN f.{c}::VARCHAR"
            f" WHEN t.{c} LIKE '____-__-__ 00:00:00' AND NOT"
            f" prefix(t.{c}, '{_NO_DAY}') THEN left(t.{c}, 10) ELSE nullif(t.{c}, '') END AS {c}"
            for c in columns
        )
        return f"SELECT {cells} FROM texts t({aliases}) POSITIONAL JOIN floats f({aliases})"
