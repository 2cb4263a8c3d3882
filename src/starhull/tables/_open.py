"""Opening a table: which format a file has, and which reader takes it."""

import os
import shutil
import sys
import weakref
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from starhull._runtime import InputError, refuse_unknown_keywords
from starhull.tables._frame import as_frame
from starhull.tables._read_options import ReadOptions
from starhull.tables._table import Table, TableSource

_STANDARD_INPUT = "-"
_INPUT_LABEL = "Standard input"
_DEFAULTS = ReadOptions()
# The formats that cannot be read, and how their files start, in lower case.
_OTHER_FORMATS = {
    "an old .xls workbook, or one with a password": (b"\xd0\xcf\x11\xe0",),
    "compressed, but not with gzip": (b"bzh91ay", b"\xfd7zxz", b"(\xb5/\xfd", b"7z\xbc\xaf"),
    "a web page or XML": (b"<?xml", b"<!doctype", b"<html", b"<table"),
    "JSON": (b'{"', b"[{", b"{\n", b"[\n", b"{\r", b"[\r"),
    "an Arrow or Feather file": (b"arrow1\0",),
    "an SQLite database": (b"sqlite format 3",),
    "a PDF document": (b"%pdf-",),
}


def open_table(source: Any, **options: Any) -> Table:
    """Read the header of a table.

    Parameters
    ----------
    source : path or data frame
        A CSV or TSV file, gzipped or not, a Parquet file or a folder of them, an xlsx workbook,
        "-" for standard input, a pandas or polars frame, a list of records, or a dict of columns.
    **options
        The fields of `ReadOptions`.

    Examples
    --------
    >>> import polars as pl
    >>> open_table(pl.DataFrame({"age": [31, 45], "town": ["Ely", "Rye"]})).names
    ['age', 'town']
    """
    if options:
        refuse_unknown_keywords(options, ReadOptions)
    reading = ReadOptions(**options) if options else _DEFAULTS
    if isinstance(source, Table):  # Standard input can be opened only once.
        return source
    if not isinstance(source, str | os.PathLike):
        label = "The input" if isinstance(source, list | tuple | Mapping) else "The frame"
        return Table(as_frame(source), label, reading)
    if os.fspath(source) == _STANDARD_INPUT:
        return Table(_open_input(reading), _INPUT_LABEL, reading)
    path = Path(source).expanduser()
    return Table(_open_file(path, str(path), reading), str(path), reading)


def _open_input(reading: ReadOptions) -> TableSource:
    """Readers need to seek, so the stream is copied to a file that goes with the table."""
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("Nothing is piped to standard input. Pipe a table in, or give its path.")
    folder = Path(mkdtemp(prefix="starhull-"))
    remove = partial(shutil.rmtree, folder, ignore_errors=True)
    try:
        with (folder / "input").open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        source = _open_file(folder / "input", _INPUT_LABEL, reading)
    except BaseException:
        remove()
        raise
    weakref.finalize(source, remove)
    return source


def _open_file(path: Path, label: str, reading: ReadOptions) -> TableSource:
    """Each reader is imported only for its own format, with the library that it needs."""
    if path.is_dir():
        from starhull.tables._parquet import ParquetFiles

        return ParquetFiles.in_folder(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Give a file, or - for standard input.")
    try:
        with path.open("rb") as file:
            magic = file.read(16)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    if magic.startswith(b"PAR1"):
        from starhull.tables._parquet import ParquetFiles

        return ParquetFiles([path], label)
    if magic.startswith(b"PK\x03\x04"):
        from starhull.tables._workbook import Sheet

        return Sheet(path, label, reading.sheet, reading.header)
    for kind, starts in _OTHER_FORMATS.items():
        if magic.lower().startswith(starts):
            raise InputError(f"{label} is {kind}. Save the table as CSV, Parquet or plain xlsx.")
    from starhull.tables._delimited import DelimitedFile

    is_zipped = magic.startswith(b"\x1f\x8b")
    return DelimitedFile(path, label, reading.encoding, reading.header, zipped=is_zipped)
