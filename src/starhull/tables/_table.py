"""One view of CSV, TSV, Parquet, xlsx and data frames."""

import difflib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from starhull._runtime import InputError
from starhull.tables._cells import DATE_ORDERS, Cells, number_pattern
from starhull.tables._database import quoted, quoted_path, scratch_database
from starhull.tables._delimited import DelimitedFile
from starhull.tables._features import Expansion
from starhull.tables._frame import Frame, as_frame

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_COLUMNS = 5_000
_BATCH_CELLS = 2**22
_DECIMAL_SAMPLE_ROWS = 500
_WIDE_COLUMNS, _WIDE_MOST_ROWS, _BAND_COLUMNS = 500, 50_000, 100
# How they start, in lower case.
_OTHER_FORMATS = {
    "an old .xls workbook, or one with a password": (b"\xd0\xcf\x11\xe0",),
    "compressed, but not with gzip": (b"bzh91ay", b"\xfd7zxz", b"(\xb5/\xfd", b"7z\xbc\xaf"),
    "a web page or XML": (b"<?xml", b"<!doctype", b"<html", b"<table"),
    "JSON": (b'{"', b"[{", b"{\n", b"[\n", b"{\r", b"[\r"),
    "an Arrow or Feather file": (b"arrow1\0",),
    "an SQLite database": (b"sqlite format 3",),
    "a PDF document": (b"%pdf-",),
}


class Table:
    """A table whose header has been read. Make one with `open_table`.

    Attributes
    ----------
    names : list of str
        The headers, trimmed. The second ``x`` is ``x.1``; a blank third one is ``column 3``.
    label : str
        What messages call the table.
    notes : list of str
        What was skipped or renamed, as sentences.
    """

    def __init__(self, source: Any, label: str, decimal: str | None, date_order: str | None):
        if len(source.header) > MAX_COLUMNS:
            raise InputError(
                f"{label} has {len(source.header):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Select fewer, or pass an array to the estimators."
            )
        self._source, self._decimal = source, decimal
        self.label, self.date_order = label, date_order
        self.names, self.notes = _distinct_names(source.header)
        self._positions = {name: position for position, name in enumerate(self.names)}
        if getattr(source, "has_title", False):
            where = (
                f"{'line' if isinstance(source, DelimitedFile) else 'row'} {source.title_rows + 1}"
            )
            self.notes.append(f"Took {where} as the header; skipped the title.")

    def require(self, names: Sequence[str]) -> None:
        """Raise an InputError that names those of `names` that the table lacks."""
        missing = [name for name in dict.fromkeys(names) if name not in self._positions]
        if missing:
            others = {name.lower(): name for name in sorted(set(self.names).difference(names))}
            close = difflib.get_close_matches(str(missing[0]).lower(), others, n=1, cutoff=0.65)
            hint = (
                f"Is it {others[close[0]]!r}?"
                if close
                else f"Its header has {listing(self.names)}."
            )
            raise InputError(f"{self.label} has no column {listing(missing)}. {hint}")

    def typed(self, column: Expansion) -> NDArray[Any] | None:
        """Return a column's numbers, days or codes, if a frame holds them with nothing to parse."""
        if not isinstance(self._source, Frame):
            return None
        position = self._positions[column.first.name]
        if column.first.is_date:
            return self._source.days(position)
        if column.vocabulary:
            return self._source.codes(position, column.codebook)
        return self._source.numbers(position)

    def beside(self, keep: Sequence[str], columns: dict[str, NDArray[Any]]) -> Any:
        """For a frame, return one of its kind with the `keep` columns and then `columns`."""
        return self._source.beside([self._positions[name] for name in keep], columns)

    @contextmanager
    def load(self, names: Sequence[str]) -> Iterator[dict[str, Cells]]:
        """Parse the source once and yield the named columns. Large ones spill to disk."""
        self.require(names)
        columns = {name: f"c{self._positions[name]}" for name in names}
        with scratch_database(self.label, len(columns)) as database:
            self._source.load(database, ", ".join(columns.values()))
            [(length,)] = database.execute("SELECT count(*) FROM cells").fetchall()
            types = [str(entry[1]) for entry in database.execute("FROM cells LIMIT 0").description]
            bands = _cut_into_bands(database, list(columns.values()), length)
            yield {
                name: Cells(database, name, column, type_, range(length), bands[column])
                for (name, column), type_ in zip(columns.items(), types, strict=True)
            }

    def decimal(self, columns: Sequence[Cells]) -> str | None:
        """Return the decimal mark: the one given, else the one that the first rows show."""
        texts = [cells.column for cells in columns if cells.type == "VARCHAR"]
        if self._decimal or not texts:
            return self._decimal
        point, comma = (
            f"regexp_full_match(trim(cell), {quoted(number_pattern(mark))})::INT" for mark in ".,"
        )
        query = (
            f"SELECT coalesce(sum({point} - {comma}), 0) FROM (SELECT unnest([{', '.join(texts)}])"
            f" AS cell FROM cells WHERE rowid < {_DECIMAL_SAMPLE_ROWS})"
        )
        [(lead,)] = columns[0].database.execute(query).fetchall()
        return None if lead == 0 else "." if lead > 0 else ","

    def refuse_grouping_points(self, columns: Sequence[Cells]) -> None:
        """For a table that shows no decimal mark. Semicolons hint that 1.234 is over a thousand."""
        if getattr(self._source, "has_semicolons", False):
            for cells in columns:
                first = cells.within(cells.rows[:_DECIMAL_SAMPLE_ROWS])
                if first.any_match(r"^\s*[-+]?[1-9]\d?\d?\.\d{3}\s*$"):
                    raise InputError(
                        f"The points in {cells.name!r} could mark decimals or thousands. Pass "
                        "--decimal . or --decimal , to name the decimal mark."
                    )


def open_table(
    source: Any,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Table:
    """Read the header of a table.

    Parameters
    ----------
    source : path or data frame
        A CSV or TSV file, gzipped or not, a Parquet file, an xlsx workbook, or a pandas or
        polars frame.
    sheet : str, optional
        The name of a workbook's sheet, if several hold data.
    encoding : str, optional
        The encoding of a text file that is not UTF-8.
    decimal : {".", ","}, optional
        The decimal mark, where the cells leave it open.
    date_order : {"dmy", "mdy"}, optional
        Whether 01/02/2024 is in February or in January, where the cells leave it open.

    Examples
    --------
    >>> import polars as pl
    >>> open_table(pl.DataFrame({"age": [31, 45], "town": ["Ely", "Rye"]})).names
    ['age', 'town']
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal is '.' or ',', not {decimal!r}.")
    if date_order not in (None, *DATE_ORDERS):
        raise InputError(f"--date-order is dmy or mdy, not {date_order!r}.")
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        return Table(_open_file(path, sheet, encoding), str(path), decimal, date_order)
    return Table(as_frame(source), "The frame", decimal, date_order)


def row_runs(rows: range, width: int) -> Iterator[range]:
    """Cut rows of `width` cells into batches. No rows give one empty batch."""
    size = max(2**12, min(2**18, _BATCH_CELLS // width))
    return (rows[start : start + size] for start in range(0, max(1, len(rows)), size))


def listing(names: Sequence[Any]) -> str:
    """Quote the first few names, for a message."""
    shown = ", ".join(repr(str(name)[:40]) for name in names[:8])
    return shown if len(names) <= 8 else f"{shown} and {len(names) - 8:,} more"


def _cut_into_bands(
    database: "DuckDBPyConnection", columns: list[str], n_rows: int
) -> dict[str, str]:
    """Name the relation to read each column from.

    Planning a query takes time for every column of its relation, used or not. On a wide and short
    table that outweighs the reading, so it is copied into narrow ones.
    """
    relations = dict.fromkeys(columns, "cells")
    if len(columns) > _WIDE_COLUMNS and n_rows <= _WIDE_MOST_ROWS:
        for start in range(0, len(columns), _BAND_COLUMNS):
            band = columns[start : start + _BAND_COLUMNS]
            database.execute(f"CREATE TABLE band{start} AS SELECT {', '.join(band)} FROM cells")
            relations |= dict.fromkeys(band, f"band{start}")
    return relations


def _open_file(path: Path, sheet: str | None, encoding: str | None) -> Any:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a pipe. Give the path of one file.")
    try:
        with path.open("rb") as file:
            magic = file.read(16)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    if magic.startswith(b"PAR1"):
        return _ParquetFile(path)
    if magic.startswith(b"PK\x03\x04"):
        from starhull.tables._workbook import Sheet

        return Sheet(path, sheet)
    for kind, starts in _OTHER_FORMATS.items():
        if magic.lower().startswith(starts):
            raise InputError(f"{path} is {kind}. Save the table as CSV, Parquet or plain xlsx.")
    return DelimitedFile(path, encoding, zipped=magic.startswith(b"\x1f\x8b"))


class _ParquetFile:
    def __init__(self, path: Path) -> None:
        self._scan = f"read_parquet({quoted_path(path)}, hive_partitioning = false)"
        with scratch_database(str(path)) as database:
            found = database.execute(f"FROM {self._scan} LIMIT 0").description
            # The scan renames columns that differ only in case; the file's own schema does not.
            stored = database.execute(f"SELECT name FROM parquet_schema({quoted_path(path)})")
            names = [name for (name,) in stored.fetchall()[1:]]
        self.header = names if len(names) == len(found) else [entry[0] for entry in found]

    def load(self, database: "DuckDBPyConnection", selection: str) -> None:
        aliases = ", ".join(f"c{index}" for index in range(len(self.header)))
        database.execute(f"CREATE TABLE cells AS SELECT {selection} FROM {self._scan} t({aliases})")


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
