"""Writing a table as CSV, Parquet or xlsx. A spreadsheet that opens it runs none of it."""

import gzip
import io
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from starhull._runtime import Destination, InputError, listing, option, slices, warn
from starhull.tables._table import Table
from starhull.tables._written import PARQUET

# Signed numbers and bare signs are common labels, and no formula.
_FORMULA = re.compile(r"(?![-+]+\Z|[-+][\d.,]*\d\.?([eE][-+]?\d+)?\Z)(\s*[-+=@]|[\t\r])")
_CELLS_AT_ONCE = 2**18  # As Python strings, cells take ten times their size in the file.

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
    """Rows end with LF."""
    escaped: dict[str, None] = {}
    needs_quotes = re.compile(f'["\\r\\n{delimiter}]').search

    def write_cell(name: str, cell: Any) -> str:
        text = "" if cell is None else str(cell)
        if not verbatim and isinstance(cell, str) and _FORMULA.match(text):
            text, escaped[name] = f"'{text}", None
        return '"' + text.replace('"', '""') + '"' if needs_quotes(text) else text

    def write_column(name: str, values: np.ndarray) -> list[str]:
        if values.dtype == np.float64:
            return _write_floats(values)
        return [write_cell(name, cell) for cell in _cells(values)]

    def write_rows(rows: Iterable[Iterable[str]]) -> None:
        # A row of one blank cell is quoted, or readers would skip it as an empty line.
        stream.write("".join([(delimiter.join(row) or '""') + "\n" for row in rows]))

    for index, batch in enumerate(batches):
        if index == 0:
            write_rows([map(write_cell, batch, batch)])
        for rows in slices(len(next(iter(batch.values()))), 1 + _CELLS_AT_ONCE // len(batch)):
            columns = (write_column(name, batch[name][rows]) for name in batch)
            write_rows(zip(*columns, strict=True))
    return list(escaped)


def _write_floats(values: np.ndarray) -> list[str]:
    """As `repr` writes them. JSON has the same digits in a third of the time, if no exponent."""
    texts = msgspec.json.encode(values.tolist()).decode()[1:-1].split(",")
    is_plain = ((np.abs(values) >= 1e-4) & (np.abs(values) < 1e16)) | (values == 0)
    rows = np.flatnonzero(~is_plain)
    for row, value in zip(rows.tolist(), values[rows].tolist(), strict=True):
        texts[row] = repr(value) if value == value else ""
    return texts


def _cells(values: np.ndarray) -> list[Any]:
    missing = np.flatnonzero(values != values)
    if values.dtype.kind == "M" or values.dtype == np.float32:
        values = values.astype(str)
    cells = values.tolist()
    for row in missing:
        cells[row] = None
    return cells
