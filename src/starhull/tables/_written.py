"""The tables that commands write, and how to know one again by its header."""

import csv
import gzip
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from starhull._runtime import FileKind, listing
from starhull.tables._schema import Label

PARQUET = (".parquet", ".pq")
_EXTENSIONS = (*PARQUET, ".xlsx", ".csv", ".tsv", ".csv.gz", ".tsv.gz", ".gz", ".txt", "")
_UNREADABLE = (
    BadZipFile,
    csv.Error,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    StopIteration,
    SyntaxError,
    ValueError,
    zlib.error,
)
_MAX_HEADER_CHARACTERS = 1 << 24
# `fit` saves out-of-fold predictions under these headers, and `blend` reads them.
_OUT_OF_FOLD_HEADER = re.compile(r"oof:(.+?)(?::p_.*)?", re.DOTALL)


def table_kind(name: str, has_columns: Callable[[list[str]], bool]) -> FileKind:
    """An existing table is like it if `has_columns` accepts its header."""

    def identify(path: Path) -> str | None:
        try:
            header = _read_header(path)
        except _UNREADABLE:
            return None
        is_like = has_columns([cell.removeprefix("'") for cell in header])
        return name if is_like else f"a table with the columns {listing(header)}"

    return FileKind(name, _EXTENSIONS, "Use .csv, .parquet or .xlsx.", identify)


def _ending_in(pattern: str) -> Callable[[list[str]], bool]:
    """Kept columns come first, under any names. In `pattern`, a line break leads each header."""
    return lambda header: bool(
        re.search(rf"{pattern}\Z", "".join("\n" + name.replace("\n", " ") for name in header))
    )


PREDICTIONS = table_kind(
    "a table of predictions",
    _ending_in(r"\nprediction((\np_.*){2,}(\nin_set_.*)*|(\nmean|\nlower\nupper)*)"),
)
# Our columns get underscores where the model's own have their names.
EXPLANATIONS = table_kind(
    "a table of explanations",
    _ending_in(r"\n_*prediction(\n_*(mean|class|probability))*\n_*baseline(\n.*)+"),
)
# Its columns are known only once `blend` has read the test files, which then checks them too.
SUBMISSION = table_kind("a submission", bool)


def out_of_fold_file_kind(target: str) -> FileKind:
    escaped = re.escape(str(target).replace("\n", " ").removeprefix("'"))
    return table_kind(
        f"a table of out-of-fold predictions of {target!r}",
        _ending_in(rf"\A\n_*row\n_*fold\n{escaped}(\n.*){{0,3}}(\noof:.*)+"),
    )


def out_of_fold_headers(name: str, classes: Sequence[Label] | None) -> list[str]:
    """A candidate has one column or, for classes, one for each."""
    return [f"oof:{name}"] if classes is None else [f"oof:{name}:p_{label}" for label in classes]


def out_of_fold_candidates(headers: Iterable[str]) -> dict[str, list[str]]:
    """The candidates that these headers name, each with its own."""
    candidates: dict[str, list[str]] = {}
    for match in filter(None, map(_OUT_OF_FOLD_HEADER.fullmatch, headers)):
        candidates.setdefault(match[1], []).append(match[0])
    return candidates


def _read_header(path: Path) -> list[str]:
    """The very first row. `open_table` would pass over a title or a sheet that someone added."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        from pyarrow import parquet

        with path.open("rb") as file:
            return parquet.read_schema(file).names
    if magic == b"PK\x03\x04":
        return _read_workbook_header(path)
    opener = gzip.open if magic.startswith(b"\x1f\x8b") else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as text:
        lines = text.read(_MAX_HEADER_CHARACTERS).splitlines(keepends=True)
    return max((next(csv.reader(lines, delimiter=mark)) for mark in ",\t"), key=len)


def _read_workbook_header(path: Path) -> list[str]:
    """Only the start of the sheet is unpacked, however long it is."""
    with ZipFile(path) as archive:
        members = archive.namelist()
        [sheet] = (name for name in members if re.fullmatch(r"xl/\w*sheets/[^/]+\.xml", name))
        with archive.open(sheet) as xml:
            row = next(tag for _, tag in ElementTree.iterparse(xml) if tag.tag.endswith("}row"))
        texts = ["".join(cell.itertext()) for cell in row]
        if all(cell.get("t") == "s" for cell in row):  # As Excel saves it again.
            shared = ElementTree.fromstring(archive.read("xl/sharedStrings.xml"))
            return ["".join(shared[int(index)].itertext()) for index in texts]
        return texts
