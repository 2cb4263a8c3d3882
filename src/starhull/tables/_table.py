"""One view of CSV, TSV, Parquet, xlsx and data frames."""

import difflib
import os
import shutil
import sys
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from numbers import Integral, Real
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from numpy.typing import NDArray

from starhull._runtime import InputError, listing, option, warn
from starhull.tables._cells import Cells
from starhull.tables._database import MAX_COLUMNS, scratch_database
from starhull.tables._delimited import DelimitedFile
from starhull.tables._frame import Frame, FrameColumn, as_frame
from starhull.tables._grammar import DATE_ORDERS
from starhull.tables._missing import MarkedColumn, Marks, as_marks
from starhull.tables._parquet import ParquetFiles
from starhull.tables._parsed import ParsedTable
from starhull.tables._stored import stored_columns
from starhull.tables._totals import find_totals
from starhull.tables._values import Source

STANDARD_INPUT, _INPUT_LABEL = "-", "Standard input"
_BATCH_CELLS = 2**22
_LABEL_COLUMNS = 3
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
    missing : tuple of str
        The marks that stand for a blank.
    notes : list of str
        What was skipped or renamed, as sentences.
    """

    def __init__(
        self,
        source: Any,
        label: str,
        decimal: str | None,
        date_order: str | None,
        missing: tuple[str, ...],
    ) -> None:
        if len(source.header) > MAX_COLUMNS:
            raise InputError(
                f"{label} has {len(source.header):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Select fewer, or pass an array to the estimators."
            )
        self._source, self.label, self.decimal, self.date_order = source, label, decimal, date_order
        self.missing, self._fitted_decimal = missing, decimal
        self._repeats: dict[int, int] = {}
        self.has_semicolons = getattr(source, "has_semicolons", False)
        names, self.notes = _distinct_names(source.header)
        self.rename(names)
        self.index_names = [names[at] for at in getattr(source, "index_positions", ())]
        if getattr(source, "has_title", False):
            unit = "line" if isinstance(source, DelimitedFile) else "row"
            number = source.title_rows + 1
            self.notes.append(f"Took {unit} {number} as the header; skipped those above.")

    def rename(self, names: Sequence[str]) -> None:
        self.names, self._positions = list(names), {name: at for at, name in enumerate(names)}

    def require(self, names: Sequence[str]) -> None:
        """Raise an InputError that names those of `names` that the table lacks."""
        missing = [name for name in dict.fromkeys(names) if name not in self._positions]
        if missing:
            others = {name.lower(): name for name in sorted(set(self.names).difference(names))}
            close = difflib.get_close_matches(str(missing[0]).lower(), others, n=1, cutoff=0.65)
            hint = f"Its header has {listing(self.names)}."
            if len(self.names) == 1 and missing[0] in self.names[0].split():
                hint += " Spaces do not separate cells: save it with commas or tabs."
            elif close:
                hint = f"Is it {others[close[0]]!r}?"
            elif hasattr(self._source, "title_rows"):
                hint += f" If the header is elsewhere, name its line with {option('header')}."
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
        return names

    def read_as_fitted(
        self,
        features: Sequence[str],
        headers: Sequence[str],
        missing: Sequence[str],
        decimal: str | None,
    ) -> None:
        """Prepare to read a model's `features`, which were matched.

        `headers`, `missing` and `decimal` are those of the table that it was fitted on.
        """
        self.missing = tuple(dict.fromkeys([*missing, *self.missing]))
        self._fitted_decimal = self.decimal or decimal or "."
        used = {self._positions[name]: name for name in features}
        self._check_records(used, headers)
        for position, typed in enumerate(self._source.header if self.notes else ()):
            first = self._positions.get(typed.strip(), position)
            is_known = position in used or self.names[position] in headers
            if first != position and first in used and not is_known:
                self._repeats[position] = first

    def _check_records(self, used: dict[int, str], headers: Sequence[str]) -> None:
        """JSON often omits a blank. But a key that takes another's place is a misspelling."""
        given = getattr(self._source, "given", {})
        absent = [at for at in given if at in used]
        strays = [at for at in given if at not in used and self.names[at] not in headers]
        for feature, stray in product(absent, strays):
            if not (given[feature] & given[stray]).any():
                raise InputError(
                    f"Record {given[stray].argmax() + 1:,} has {self.names[stray]!r} but no "
                    f"{used[feature]!r}. Correct the spelling, or give None for a blank."
                )
        if absent:
            names = listing([used[at] for at in absent])
            warn(f"Some records have no {names}, which counts as blank. Give None to say so.")

    def in_order(self, names: Sequence[str]) -> list[str]:
        """Return each of `names` once, from left to right."""
        self.require(names)
        return sorted(dict.fromkeys(names), key=self._positions.__getitem__)

    def beside(self, keep: Sequence[str], columns: dict[str, NDArray[Any]]) -> Any:
        """For a frame, return one of its kind with the `keep` columns and then `columns`."""
        return self._source.beside([self._positions[name] for name in keep], columns)

    @contextmanager
    def parse(self, names: Sequence[str], spare: Collection[str] = ()) -> Iterator[ParsedTable]:
        """Parse the named columns. A command does this once. Large tables spill to disk.

        Those that are `spare` are only looked at, so their formulas need no values.
        """
        self.require(names)
        positions = {name: self._positions[name] for name in names}
        every = range(len(self.names))
        ends = {*every[:_LABEL_COLUMNS], *every[-1:]}
        others = {self.names[at]: at for at in ends.difference(positions.values())}
        wanted = {*positions.values(), *ends, *self._repeats, *self._repeats.values()}
        with self._load(sorted(wanted)) as (length, sources):

            def parsed(columns: dict[int, Source]) -> ParsedTable:
                named = {name: columns[at] for name, at in positions.items()}
                context = {name: columns[at] for name, at in others.items()}
                return ParsedTable(self, named, length, tuple(self.notes), context=context)

            self._compare_repeats(sources, range(length))
            if self.missing:
                marks = Marks(self.missing, self._fitted_decimal or parsed(sources).decimal(names))
                sources = {at: MarkedColumn(column, marks) for at, column in sources.items()}
            table = parsed(sources)
            if hasattr(self._source, "refuse_unsaved"):
                needed = {at for name, at in positions.items() if name not in spare}
                self._source.refuse_unsaved(needed, lambda: find_totals(table))
            yield table

    @contextmanager
    def _load(self, positions: list[int]) -> Iterator[tuple[int, dict[int, Source]]]:
        """The number of rows, and the columns at these positions."""
        source = self._source
        if isinstance(source, Frame):
            yield source.length, {at: FrameColumn(source, at) for at in positions}
        elif isinstance(source, DelimitedFile) and (held := source.split(positions)):
            yield len(held[0].values.array), dict(zip(positions, held, strict=True))
        else:
            aliases = [f"c{at}" for at in positions]
            with scratch_database(self.label, len(aliases)) as database:
                source.load(database, ", ".join(aliases))
                length, stored = stored_columns(database, aliases, getattr(source, "declared", {}))
                yield length, dict(zip(positions, stored, strict=True))

    def _compare_repeats(self, sources: dict[int, Source], rows: range) -> None:
        """A join often repeats a column. Only if the copies differ is it open which is meant."""
        for repeat, first in self._repeats.items():
            one, other = (Cells(self.names[first], sources[at], rows) for at in (first, repeat))
            if (differs := one.identifiers() != other.identifiers()).any():
                raise InputError(
                    f"{self.label} has columns {first + 1} and {repeat + 1} both named "
                    f"{one.name!r}, which differ in row {differs.argmax() + 1:,}. Rename or delete "
                    "the one that the model should not read."
                )


def open_table(
    source: Any,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: str | Sequence[str] = (),
    header: int | None = None,
    **unknown: Any,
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
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of the day, the month and the year in 01/02/03, where the cells leave it open.
    missing : str, number or sequence of them
        Marks that stand for a blank in every column, such as "?" or -200.
    header : int, optional
        The line of a text file, or the row of a sheet, that holds the headers, from 1.

    Examples
    --------
    >>> import polars as pl
    >>> open_table(pl.DataFrame({"age": [31, 45], "town": ["Ely", "Rye"]})).names
    ['age', 'town']
    """
    for keyword in unknown:
        raise TypeError(f"{_called_function()}() got an unexpected keyword argument {keyword!r}")
    if header is not None and (
        type(header) is bool or not isinstance(header, Integral) or header < 1
    ):
        raise InputError(f"{option('header')} is the number of a line, from 1, not {header!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"{option('decimal')} is '.' or ',', not {decimal!r}.")
    if date_order not in (None, *DATE_ORDERS):
        raise InputError(f"{option('date_order')} is dmy, mdy or ymd, not {date_order!r}.")
    if isinstance(source, Table):  # Standard input can be opened only once.
        return source
    marks = as_marks(missing)
    open_file = partial(_open_file, sheet=sheet, encoding=encoding, header=header)
    if not isinstance(source, str | os.PathLike):
        label = "The input" if isinstance(source, list | tuple | Mapping) else "The frame"
        opened = as_frame(source)
    elif os.fspath(source) == STANDARD_INPUT:
        label, opened = _INPUT_LABEL, _open_input(open_file)
    else:
        path = Path(source).expanduser()
        label, opened = str(path), open_file(path, str(path))
    return Table(opened, label, decimal, date_order, marks)


def _called_function() -> str:
    """The user's call. Methods pass on the keywords that they do not know, to `open_table`."""
    frame = sys._getframe()
    while frame.f_back and frame.f_back.f_globals.get("__name__", "").startswith("starhull."):
        frame = frame.f_back
    return frame.f_code.co_name


def as_header(given: Any) -> Any:
    """A frame's header may be a number. Tables know it by its text."""
    return str(given) if isinstance(given, Real) and not isinstance(given, bool) else given


def as_headers(given: Any) -> list[str]:
    """The distinct headers in an option that takes none, one or several."""
    several = [given] if isinstance(given, str | Real) else () if given is None else given
    return list(dict.fromkeys(map(as_header, several)))


def row_batches(rows: range, width: int) -> Iterator[range]:
    """Cut rows of `width` cells into batches. No rows give one empty batch."""
    size = max(2**12, min(2**18, _BATCH_CELLS // width))
    return (rows[start : start + size] for start in range(0, max(1, len(rows)), size))


def _open_input(open_file: Callable[[Path, str], Any]) -> Any:
    """Readers need to seek, so the stream is copied to a file that goes with the table."""
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("Nothing is piped to standard input. Pipe a table in, or give its path.")
    folder = Path(mkdtemp(prefix="starhull-"))
    remove = partial(shutil.rmtree, folder, ignore_errors=True)
    try:
        with (folder / "input").open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        source = open_file(folder / "input", _INPUT_LABEL)
    except BaseException:
        remove()
        raise
    weakref.finalize(source, remove)
    return source


def _open_file(
    path: Path, label: str, sheet: str | None, encoding: str | None, header: int | None
) -> Any:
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

        return Sheet(path, label, sheet, header)
    for kind, starts in _OTHER_FORMATS.items():
        if magic.lower().startswith(starts):
            raise InputError(f"{label} is {kind}. Save the table as CSV, Parquet or plain xlsx.")
    return DelimitedFile(path, label, encoding, header, zipped=magic.startswith(b"\x1f\x8b"))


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
