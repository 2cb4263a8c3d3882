"""CSV output that a spreadsheet opens without running any of it."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import ArrayLike

from starhull._runtime import InputError, replacing

# Signed numbers and bare signs are common labels, and no formula.
_FORMULA = re.compile(r"(?![-+][-+\d.,]*([eE][-+]?\d+)?\Z)(\s*[-+=@]|[\t\r])")


def write_csv(
    destination: str | os.PathLike[str] | TextIO,
    batches: Iterable[Mapping[str, ArrayLike]],
    *,
    verbatim: bool = False,
) -> int:
    """Write batches of named columns as UTF-8 CSV, and return the number of rows.

    A file is replaced only once it is complete. Missing values are empty cells, and text that a
    spreadsheet would take for a formula gets a leading apostrophe, unless `verbatim`.

    Examples
    --------
    >>> import sys
    >>> write_csv(sys.stdout, [{"note": ["=1+1", "-1"], "p": [0.25, float("nan")]}])
    note,p
    '=1+1,0.25
    -1,
    2
    """
    if not isinstance(destination, str | os.PathLike):
        return _write(destination, batches, verbatim)
    path = Path(destination).expanduser()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"Cannot write {path}. Give a file's name in a folder that exists.")
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        return _write(stream, batches, verbatim)


def _write(stream: TextIO, batches: Iterable[Mapping[str, ArrayLike]], verbatim: bool) -> int:
    writer = csv.writer(_UnixLines(stream))
    count = 0
    for index, batch in enumerate(batches):
        if index == 0:
            writer.writerow(batch if verbatim else map(_inert, batch))
        columns = [_cells(column, verbatim) for column in batch.values()]
        writer.writerows(zip(*columns, strict=True))
        count += len(columns[0])
    return count


class _UnixLines:
    """Ends rows with LF. Asked for that itself, the writer may leave a CR in a cell unquoted."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, row: str) -> None:
        self._stream.write(row[:-2] + "\n")


def _cells(column: ArrayLike, verbatim: bool) -> list[Any]:
    values = np.asarray(column)
    missing = np.flatnonzero(values != values)
    if values.dtype.kind == "M" or values.dtype == np.float32:
        values = values.astype(str)
    cells = values.tolist()
    for row in missing:
        cells[row] = None
    return cells if verbatim or values.dtype.kind in "biuf" else list(map(_inert, cells))


def is_formula(cell: Any) -> bool:
    """Tell whether a spreadsheet would run this cell."""
    return isinstance(cell, str) and _FORMULA.match(cell) is not None


def _inert(cell: Any) -> Any:
    return f"'{cell}" if is_formula(cell) else cell
