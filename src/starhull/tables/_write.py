"""Writing a table as CSV, Parquet or xlsx. A spreadsheet that opens it runs none of it."""

import csv
import gzip
import io
import re
import shutil
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import numpy as np
from numpy.typing import ArrayLike

from starhull._runtime import Destination, InputError, listing, option, warn
from starhull.tables._database import scratch_database
from starhull.tables._table import Table
from starhull.tables._written import PARQUET

# Signed numbers and bare signs are common labels, and no formula.
_FORMULA = re.compile(r"(?![-+]+\Z|[-+][\d.,]*\d\.?([eE][-+]?\d+)?\Z)(\s*[-+=@]|[\t\r])")
_MIN_ROWS_FOR_DUCKDB = 20_000
_MIN_WIDTH_FOR_DUCKDB = 200  # Wide tables come in shorter batches.

Batches = Iterable[Mapping[str, np.ndarray]]


def write_table(
    destination: Destination | TextIO,
    batches: Iterable[Mapping[str, ArrayLike]],
    verbatim: bool = False,
    source: Table | None = None,
    keep: Sequence[str] = (),
) -> list[str]:
    """Write batches of named columns, in the format that the extension names or else as CSV.

    Missing values are empty cells. In a text file, what a spreadsheet would take for a formula gets
    a leading apostrophe, unless `verbatim`, and the names of those columns are returned. The `keep`
    columns are those of `source`, row for row, and from Parquet to Parquet they keep their types.

    Examples
    --------
    >>> import sys
    >>> write_table(sys.stdout, [{"note": ["=1+1", "-1"], "p": [0.25, float("nan")]}])
    note,p
    '=1+1,0.25
    -1,
    ['note']
    """
    arrays = ({name: np.asarray(cells) for name, cells in batch.items()} for batch in batches)
    if not isinstance(destination, Destination):
        return _write_text(destination, arrays, ",", verbatim)
    extension = destination.extension
    with destination.writing() as scratch:
        if extension in PARQUET:
            from starhull.tables._write_parquet import write_parquet

            write_parquet(scratch, arrays, source, keep)
        elif extension == ".xlsx":
            _write_workbook(scratch, arrays)
        else:
            with scratch.open("wb") as file:
                # With no name or time in it, equal tables give equal files.
                binary = gzip.GzipFile("", "wb", 6, file, 0) if ".gz" in extension else file
                with io.TextIOWrapper(binary, "utf-8", newline="") as text:
                    return _write_text(text, arrays, "\t" if ".tsv" in extension else ",", verbatim)
    return []


def warn_of_apostrophes(names: Sequence[str], remedy: str | None = None) -> None:
    if names:
        remedy = remedy or f"Pass {option('verbatim', True)}, or write .parquet or .xlsx,"
        warn(
            f"Some text in {listing(names)} got a leading apostrophe, or a spreadsheet would run "
            f"it as a formula. {remedy} to keep it as it is."
        )


def _write_workbook(path: Path, batches: Batches) -> None:
    """Text is always stored as text, never as a formula, a number or a link."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    options = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
        "use_zip64": True,
    }
    # After an error XlsxWriter closes and removes nothing, and its archive would fail again when
    # it is collected. So that is packed in memory.
    with TemporaryDirectory(prefix="starhull-") as folder:
        workbook = Workbook(packed := io.BytesIO(), options | {"tmpdir": folder})
        sheet = workbook.add_worksheet()
        sheet.add_write_handler(str, type(sheet).write_string)
        try:
            for number, row in enumerate(_workbook_rows(batches)):
                if sheet.write_row(number, 0, row):
                    raise InputError(
                        f"Row {number + 1:,} does not fit a workbook, which holds 1,048,576 rows, "
                        "16,384 columns and 32,767 characters in a cell. Write .csv or .parquet "
                        "instead."
                    )
            workbook.close()
        except FileCreateError as error:
            [cause] = error.args
            traceback.clear_frames(cause.__traceback__)
            raise cause from None
        finally:
            for stream in (sheet.fh, sheet.row_data_fh):
                with suppress(OSError):
                    stream.close()
    path.write_bytes(packed.getbuffer())


def _workbook_rows(batches: Batches) -> Iterator[Sequence[Any]]:
    for index, batch in enumerate(batches):
        rows = zip(*map(_plain_cells, batch.values()), strict=True)
        yield from chain([] if index else [list(batch)], rows)


def _plain_cells(values: np.ndarray) -> list[Any]:
    cells = (values.astype("M8[us]") if values.dtype == "M8[ns]" else values).tolist()
    # A workbook's numbers have 15 digits, so a longer identifier would be rounded.
    return [None if c != c else str(c) if type(c) is int and abs(c) >= 10**15 else c for c in cells]


def _write_text(stream: TextIO, batches: Batches, delimiter: str, verbatim: bool) -> list[str]:
    escaped: dict[str, None] = {}
    for index, batch in enumerate(batches):
        header, columns = list(batch), dict(batch)
        if not verbatim:
            for name in (name for name in batch if _has_formula(batch[name])):
                columns[name] = np.array([*map(_escape_formula, batch[name].tolist())], object)
                escaped[name] = None
            escaped |= dict.fromkeys(filter(_is_formula, header))
            header = list(map(_escape_formula, header))
        if index == 0:
            _write_rows(stream, [header], delimiter)
        arrays = list(columns.values())
        n_rows, width = len(arrays[0]), len(arrays)
        if n_rows >= _MIN_ROWS_FOR_DUCKDB or n_rows > width >= _MIN_WIDTH_FOR_DUCKDB:
            _write_long_batch(stream, arrays, delimiter)
        else:
            _write_rows(stream, list(zip(*map(_cells, arrays), strict=True)), delimiter)
    return list(escaped)


def _write_long_batch(stream: TextIO, columns: list[np.ndarray], delimiter: str) -> None:
    """DuckDB writes a float's digits as Python does, in a fraction of the time."""
    import duckdb

    arrays, cells = {}, []
    for index, values in enumerate(columns):
        if values.dtype == np.float64:
            arrays[f"c{index}"] = np.ascontiguousarray(values)
            cells.append(f"CASE WHEN NOT isnan(c{index}) THEN c{index} END")
        else:
            texts = ["" if cell is None else str(cell) for cell in _cells(values)]
            arrays[f"c{index}"] = np.array(texts, object)
            cells.append(f"nullif(c{index}::VARCHAR, '')")
    with (
        TemporaryDirectory(prefix="starhull-") as folder,
        scratch_database("the rows to write", len(columns)) as database,
    ):
        path = Path(folder, "rows.csv")
        database.register("batch", arrays)
        rows = database.sql(f"SELECT {', '.join(cells)} FROM batch")
        try:
            rows.write_csv(str(path), header=False, sep=delimiter)
        except duckdb.IOException as error:
            raise OSError(f"{str(error).rpartition(': ')[2]} in the temporary folder") from error
        with path.open(encoding="utf-8", newline="") as written:
            shutil.copyfileobj(written, stream)


def _write_rows(stream: TextIO, rows: Sequence[Iterable[Any]], delimiter: str) -> None:
    """Rows end with LF. Asked for that, the writer may leave a CR in a cell unquoted."""
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    if "\r" not in (plain := text.getvalue()):
        stream.write(plain)
        return
    for row in rows:
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerow(row)
        stream.write(text.getvalue()[:-2] + "\n")


def _cells(values: np.ndarray) -> list[Any]:
    missing = np.flatnonzero(values != values)
    if values.dtype.kind == "M" or values.dtype == np.float32:
        values = values.astype(str)
    cells = values.tolist()
    for row in missing:
        cells[row] = None
    return cells


def _has_formula(values: np.ndarray) -> bool:
    return values.dtype.kind in "OU" and any(map(_is_formula, set(values.tolist())))


def _is_formula(cell: Any) -> bool:
    return isinstance(cell, str) and _FORMULA.match(cell) is not None


def _escape_formula(cell: Any) -> Any:
    return f"'{cell}" if _is_formula(cell) else cell
