"""Writing a table as CSV, Parquet or xlsx. A spreadsheet that opens it runs none of it."""

import csv
import io
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import numpy as np
from numpy.typing import ArrayLike

from starhull._runtime import InputError, listing, replacing
from starhull.tables._database import scratch_database
from starhull.tables._schema import Label

# Signed numbers and bare signs are common labels, and no formula.
_FORMULA = re.compile(r"(?![-+]+\Z|[-+][\d.,]*\d\.?([eE][-+]?\d+)?\Z)(\s*[-+=@]|[\t\r])")
_UNWRITABLE = (".tsv", ".xls", ".json", ".gz", ".zip", ".npy", ".html", ".starhull")
_MIN_ROWS_FOR_DUCKDB = 20_000

Batches = Iterable[Mapping[str, ArrayLike]]
# `fit` saves out-of-fold predictions under these headers, and `blend` reads them.
_OUT_OF_FOLD_HEADER = re.compile(r"oof:(.+?)(?::p_.*)?", re.DOTALL)


def write_table(
    destination: str | os.PathLike[str] | TextIO, batches: Batches, *, verbatim: bool = False
) -> int:
    """Write batches of named columns, and return the number of rows.

    The format is UTF-8 CSV, unless the name ends in .parquet or .xlsx. A file is replaced only once
    it is complete. Missing values are empty cells. In CSV, text that a spreadsheet would take for
    a formula gets a leading apostrophe, unless `verbatim`.

    Examples
    --------
    >>> import sys
    >>> write_table(sys.stdout, [{"note": ["=1+1", "-1"], "p": [0.25, float("nan")]}])
    note,p
    '=1+1,0.25
    -1,
    2
    """
    if not isinstance(destination, str | os.PathLike):
        return _write_text(destination, batches, verbatim)
    path = check_destination(destination)
    with replacing(path) as scratch:
        if path.suffix.lower() == ".parquet":
            return _write_parquet(scratch, batches)
        if path.suffix.lower() == ".xlsx":
            return _write_workbook(scratch, batches)
        with scratch.open("w", encoding="utf-8", newline="") as stream:
            return _write_text(stream, batches, verbatim)


def check_destination(destination: str | os.PathLike[str]) -> Path:
    path = Path(destination).expanduser()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"Cannot write {path}. Give a file's name in a folder that exists.")
    if path.suffix.lower() in _UNWRITABLE:
        raise InputError(f"Cannot write a table as {path.suffix}. Use .csv, .parquet or .xlsx.")
    return path


def _write_parquet(path: Path, batches: Batches) -> int:
    """A column keeps the type of its first batch, but for text, which stays text."""
    with scratch_database("the rows to write", 1) as database:
        count = 0
        for index, batch in enumerate(batches):
            arrays, cells = {}, []
            for at, column in enumerate(batch.values()):
                arrays[f"c{at}"], arrays[f"missing{at}"], cast = _typed(column)
                cells.append(f"CASE WHEN NOT missing{at} THEN c{at}{cast} END AS c{at}")
            database.register("batch", arrays)
            statement = "INSERT INTO written" if index else "CREATE TABLE written AS"
            database.execute(f"{statement} SELECT {', '.join(cells)} FROM batch")
            count += len(arrays["c0"])
        headers = ['"' + name.replace('"', '""') + '"' for name in batch]
        if len({header.lower() for header in headers}) < len(headers):
            raise InputError(
                f"Two of the columns {listing(list(batch))} differ only in case, which cannot be "
                "written as Parquet. Write CSV instead."
            )
        selection = ", ".join(f"c{at} AS {header}" for at, header in enumerate(headers))
        database.sql(f"SELECT {selection} FROM written").write_parquet(str(path))
    return count


def _typed(column: ArrayLike) -> tuple[np.ndarray, np.ndarray, str]:
    """Values that DuckDB can scan, marks on the missing ones, and a cast that restores the type."""
    values = np.ascontiguousarray(column)
    missing = values != values
    if values.dtype.kind in "OU":
        missing |= np.equal(values, None)  # type: ignore[call-overload]
        filled = values[~missing]
        is_text = not len(filled) or isinstance(filled[0], str)
        values = np.where(missing, "" if is_text else filled[0], values)
        values = values.astype(object if is_text else type(filled[0]))
        return values, missing, "::VARCHAR" * is_text
    if values.dtype == "M8[D]":
        return values.astype("M8[s]"), missing, "::DATE"
    return values, missing, ""


def _write_workbook(path: Path, batches: Batches) -> int:
    """Text is always stored as text, never as a formula, a number or a link."""
    from xlsxwriter import Workbook

    options = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    with (
        TemporaryDirectory(prefix="starhull-") as folder,  # XlsxWriter cleans up only on success.
        Workbook(path, options | {"tmpdir": folder}) as workbook,
    ):
        sheet, count = workbook.add_worksheet(), 0
        sheet.add_write_handler(str, type(sheet).write_string)
        for index, batch in enumerate(batches):
            rows = zip(*map(_plain_cells, batch.values()), strict=True)
            for row in chain([] if index else [list(batch)], rows):
                if sheet.write_row(count, 0, row):
                    raise InputError(
                        f"Row {count + 1:,} does not fit a workbook, which holds 1,048,576 rows "
                        "and 32,767 characters in a cell. Write .csv or .parquet instead."
                    )
                count += 1
    return count - 1


def _plain_cells(column: ArrayLike) -> list[Any]:
    values = np.asarray(column)
    cells = (values.astype("M8[us]") if values.dtype == "M8[ns]" else values).tolist()
    # A workbook's numbers have 15 digits, so a longer identifier would be rounded.
    return [None if c != c else str(c) if type(c) is int and abs(c) >= 10**15 else c for c in cells]


def _write_text(stream: TextIO, batches: Batches, verbatim: bool) -> int:
    count = 0
    for index, batch in enumerate(batches):
        if index == 0:
            _write_rows(stream, [batch if verbatim else list(map(_escape_formula, batch))])
        columns = list(map(np.asarray, batch.values()))
        if len(columns[0]) >= _MIN_ROWS_FOR_DUCKDB:
            _write_long_batch(stream, columns, verbatim)
        else:
            _write_rows(stream, list(zip(*(_cells(c, verbatim) for c in columns), strict=True)))
        count += len(columns[0])
    return count


def _write_long_batch(stream: TextIO, columns: list[np.ndarray], verbatim: bool) -> None:
    """DuckDB writes a float's digits as Python does, in a fraction of the time."""
    arrays, cells = {}, []
    for at, values in enumerate(columns):
        if values.dtype == np.float64:
            arrays[f"c{at}"] = np.ascontiguousarray(values)
            cells.append(f"CASE WHEN NOT isnan(c{at}) THEN c{at} END")
        else:
            texts = ["" if cell is None else str(cell) for cell in _cells(values, verbatim)]
            arrays[f"c{at}"] = np.array(texts, object)
            cells.append(f"nullif(c{at}::VARCHAR, '')")
    with (
        TemporaryDirectory(prefix="starhull-") as folder,
        scratch_database("the rows to write") as database,
    ):
        path = Path(folder, "rows.csv")
        database.register("batch", arrays)
        database.sql(f"SELECT {', '.join(cells)} FROM batch").write_csv(str(path), header=False)
        with path.open(encoding="utf-8", newline="") as written:
            shutil.copyfileobj(written, stream)


def _write_rows(stream: TextIO, rows: Sequence[Iterable[Any]]) -> None:
    """Rows end with LF. Asked for that, the writer may leave a CR in a cell unquoted."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    if "\r" not in (plain := text.getvalue()):
        stream.write(plain)
        return
    for row in rows:
        csv.writer(text := io.StringIO()).writerow(row)
        stream.write(text.getvalue()[:-2] + "\n")


def _cells(column: ArrayLike, verbatim: bool) -> list[Any]:
    values = np.asarray(column)
    missing = np.flatnonzero(values != values)
    if values.dtype.kind == "M" or values.dtype == np.float32:
        values = values.astype(str)
    cells = values.tolist()
    for row in missing:
        cells[row] = None
    if verbatim or values.dtype.kind in "biuf":
        return cells
    has_formula = any(map(is_formula, set(cells) if values.dtype.kind == "U" else cells))
    return list(map(_escape_formula, cells)) if has_formula else cells


def is_formula(cell: Any) -> bool:
    """Tell whether a spreadsheet would run this cell."""
    return isinstance(cell, str) and _FORMULA.match(cell) is not None


def _escape_formula(cell: Any) -> Any:
    return f"'{cell}" if is_formula(cell) else cell


def out_of_fold_headers(name: str, classes: Sequence[Label] | None) -> list[str]:
    """A candidate has one column or, for classes, one for each."""
    return [f"oof:{name}"] if classes is None else [f"oof:{name}:p_{label}" for label in classes]


def out_of_fold_candidates(headers: Iterable[str]) -> dict[str, list[str]]:
    """The candidates that these headers name, each with its own."""
    found: dict[str, list[str]] = {}
    for match in filter(None, map(_OUT_OF_FOLD_HEADER.fullmatch, headers)):
        found.setdefault(match[1], []).append(match[0])
    return found
