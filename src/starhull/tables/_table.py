"""One view of CSV, TSV, Parquet, xlsx and data frames."""

import difflib
import os
import shutil
import sys
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from numpy.typing import NDArray

from starhull._runtime import InputError, listing, option, warn
from starhull.tables._database import MAX_COLUMNS, scratch_database
from starhull.tables._delimited import DelimitedFile
from starhull.tables._frame import Frame, FrameColumn, as_frame
from starhull.tables._grammar import DATE_ORDERS
from starhull.tables._parquet import ParquetFiles
from starhull.tables._parsed import ParsedTable
from starhull.tables._stored import stored_columns

STANDARD_INPUT, _INPUT_LABEL = "-", "Standard input"
_BATCH_CELLS = 2**22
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
        self._source, self.label, self.decimal, self.date_order = source, label, decimal, date_order
        self.has_semicolons = getattr(source, "has_semicolons", False)
        names, self.notes = _distinct_names(source.header)
        self.rename(names)
        self.index_names = [names[at] for at in getattr(source, "index_positions", ())]
        if getattr(source, "has_title", False):
            unit = "line" if isinstance(source, DelimitedFile) else "row"
            number = source.title_rows + 1
            self.notes.append(f"Took {unit} {number} as the header; skipped the title.")

    def rename(self, names: Sequence[str]) -> None:
        self.names, self._positions = list(names), {name: at for at, name in enumerate(names)}

    def require(self, names: Sequence[str]) -> None:
        """Raise an InputError that names those of `names` that the table lacks."""
        missing = [name for name in dict.fromkeys(names) if name not in self._positions]
        if missing:
            others = {name.lower(): name for name in sorted(set(self.names).difference(names))}
            close = difflib.get_close_matches(str(missing[0]).lower(), others, n=1, cutoff=0.65)
            hint = f"Its header has {listing(self.names)}."
            if close:
                hint = f"Is it {others[close[0]]!r}?"
            raise InputError(f"{self.label} has no column {listing(missing)}. {hint}")

    def match(self, names: Sequence[str], optional: Collection[str] = ()) -> list[str]:
        """Return a model's columns that are there. A header may be in another case."""
        wanted = set(names)
        for name in (name for name in names if name not in self._positions):
            others = (own for own in self.names if own not in wanted)
            alike = [own for own in others if own.casefold() == name.casefold()]
            if len(alike) == 1:
                self._positions[name] = self._positions[alike[0]]
        names = [name for name in names if name in self._positions or name not in optional]
        self.require(names)
        used = {self._positions[name] for name in names}
        counts = getattr(self._source, "n_absent", {})
        if absent := [name for name in names if counts.get(self._positions[name])]:
            warn(
                f"Some records have no {listing(absent)}, which counts as blank. Check the "
                "spelling, or give None."
            )
        for at, typed in enumerate(self._source.header if self.notes else ()):
            name = typed.strip()
            if at not in used and name != self.names[at] and self._positions.get(name) in used:
                warn(
                    f"{self.label} has several columns named {name!r}, and the first was used. "
                    "Rename or delete the others."
                )
        return names

    def in_order(self, names: Sequence[str]) -> list[str]:
        """Return each of `names` once, from left to right."""
        self.require(names)
        return sorted(dict.fromkeys(names), key=self._positions.__getitem__)

    def beside(self, keep: Sequence[str], columns: dict[str, NDArray[Any]]) -> Any:
        """For a frame, return one of its kind with the `keep` columns and then `columns`."""
        return self._source.beside([self._positions[name] for name in keep], columns)

    @contextmanager
    def parse(self, names: Sequence[str]) -> Iterator[ParsedTable]:
        """Parse the named columns. A command does this once. Large tables spill to disk."""
        self.require(names)
        source, positions = self._source, {name: self._positions[name] for name in names}
        if isinstance(source, Frame):
            in_frame: dict[str, Any] = {n: FrameColumn(source, at) for n, at in positions.items()}
            yield ParsedTable(self, in_frame, source.length, tuple(self.notes))
            return
        if isinstance(source, DelimitedFile) and (held := source.split([*positions.values()])):
            in_memory: dict[str, Any] = dict(zip(positions, held, strict=True))
            yield ParsedTable(self, in_memory, len(held[0].values.array), tuple(self.notes))
            return
        aliases = [f"c{at}" for at in dict.fromkeys(positions.values())]
        with scratch_database(self.label, len(aliases)) as database:
            source.load(database, ", ".join(aliases))
            length, stored = stored_columns(database, aliases, getattr(source, "declared", {}))
            by_alias = dict(zip(aliases, stored, strict=True))
            columns = {name: by_alias[f"c{at}"] for name, at in positions.items()}
            yield ParsedTable(self, columns, length, tuple(self.notes))


def open_table(
    source: Any,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: str | Sequence[str] = (),
    header: int | None = None,
) -> Table:
    """Read the header of a table.

    Parameters
    ----------
    source : path or data frame
        A CSV or TSV file, gzipped or not, a Parquet file or a folder of them, an xlsx workbook,
        "-" for standard input, a pandas or polars frame, a list of records, or a dict of columns.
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
        raise InputError(f"{option('decimal')} is '.' or ',', not {decimal!r}.")
    if date_order not in (None, *DATE_ORDERS):
        raise InputError(f"{option('date_order')} is dmy or mdy, not {date_order!r}.")
    if isinstance(source, str | os.PathLike):
        if os.fspath(source) == STANDARD_INPUT:
            return Table(_open_input(sheet, encoding), _INPUT_LABEL, decimal, date_order)
        path = Path(source).expanduser()
        return Table(_open_file(path, str(path), sheet, encoding), str(path), decimal, date_order)
    label = "The input" if isinstance(source, list | tuple | Mapping) else "The frame"
    return Table(as_frame(source), label, decimal, date_order)


def row_batches(rows: range, width: int) -> Iterator[range]:
    """Cut rows of `width` cells into batches. No rows give one empty batch."""
    size = max(2**12, min(2**18, _BATCH_CELLS // width))
    return (rows[start : start + size] for start in range(0, max(1, len(rows)), size))


def _open_input(sheet: str | None, encoding: str | None) -> Any:
    """Readers need to seek, so the stream is copied to a file that goes with the table."""
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("Nothing is piped to standard input. Pipe a table in, or give its path.")
    folder = Path(mkdtemp(prefix="starhull-"))
    remove = partial(shutil.rmtree, folder, ignore_errors=True)
    try:
        with (folder / "input").open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        source = _open_file(folder / "input", _INPUT_LABEL, sheet, encoding)
    except BaseException:
        remove()
        raise
    weakref.finalize(source, remove)
    return source


def _open_file(path: Path, label: str, sheet: str | None, encoding: str | None) -> Any:
    if path.is_dir():
        return ParquetFiles.in_folder(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Give a file, or - for standard input.")
    try:
        with path.open("rb") as file:
            magic = file.read(16)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    if magic.startswith(b"PAR1"):
        return ParquetFiles([path], label)
    if magic.startswith(b"PK\x03\x04"):
        from starhull.tables._workbook import Sheet

        return Sheet(path, label, sheet)
    for kind, starts in _OTHER_FORMATS.items():
        if magic.lower().startswith(starts):
            raise InputError(f"{label} is {kind}. Save the table as CSV, Parquet or plain xlsx.")
    return DelimitedFile(path, label, encoding, zipped=magic.startswith(b"\x1f\x8b"))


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
