"""CSV and TSV files. The delimiter and the header come from the first lines; DuckDB parses."""

import csv
import gzip
import io
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from starhull._runtime import InputError, option
from starhull.tables._database import Database, quoted, quoted_path
from starhull.tables._stored import HeldColumn
from starhull.tables._wide import MIN_COLUMNS, split_plain_lines

# In order of preference: commas also occur inside the cells of the other three.
_DELIMITERS = "\t;|,"
_HEAD_CHARACTERS = 2**20
HEAD_ROWS = 100
_BLOCK_BYTES, _MAX_LINE_BYTES = 2**20, 2_000_000


class DelimitedFile:
    """The layout of a text table, and the way to load its cells as text."""

    def __init__(self, path: Path, label: str, encoding: str | None, *, zipped: bool) -> None:
        self._path, self._label, self._encoding, self._zipped = path, label, encoding, zipped
        with self._text() as text:
            head = text.read(_HEAD_CHARACTERS)
        if "\0" in head:
            raise self._undecodable()
        self._delimiter = max(_DELIMITERS, key=lambda mark: _count_regular_rows(_rows(head, mark)))
        if not _count_regular_rows(_rows(head, self._delimiter)):
            self._delimiter = "\t"  # One column, whose cells may hold commas.
        rows = _rows(head, self._delimiter)
        self.title_rows = find_header(rows)
        if self.title_rows == len(rows):
            raise InputError(f"{label} is empty. Give a table with a header and rows.")
        self.header, self.has_semicolons = rows[self.title_rows], self._delimiter == ";"
        self.has_title = any(any(row) for row in rows[: self.title_rows])

    def load(self, database: Database, selection: str) -> None:
        """Create the table `cells` from the columns in `selection`."""
        with TemporaryDirectory(prefix="starhull-") as folder:
            path = self._path
            # DuckDB knows few encodings and refuses mixed line ends; Python's text layer has all.
            if self._encoding or self._zipped or any(b"\r" in block for block in _blocks(path)):
                path = Path(folder, "table.csv")
                with self._text() as text, path.open("w", encoding="utf-8", newline="") as copy:
                    shutil.copyfileobj(text, copy, _BLOCK_BYTES)
            # DuckDB refuses such a line too, but drops a last one that outgrows its buffer.
            if line := _find_long_line(path):
                raise InputError(
                    f"Line {line:,} of {self._label} is over 2 MB long. Shorten or delete it."
                )
            types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(self.header)))
            self._parse(
                database,
                f"CREATE TABLE cells AS SELECT {selection} FROM read_csv({quoted_path(path)},"
                f" auto_detect = false, header = true, skip = {self.title_rows},"
                f" delim = {quoted(self._delimiter)}, quote = '\"', escape = '\"',"
                " compression = 'none', hive_partitioning = false,"
                f" columns = {{{types}}}, store_rejects = $lenient)",
            )

    def _parse(self, database: Database, statement: str) -> None:
        import duckdb

        try:
            database.execute(statement, {"lenient": False})
        except (duckdb.InvalidInputException, duckdb.NotImplementedException) as error:
            if not re.search(r"Original Line:\s+Expected Number", str(error)):
                raise self._malformed(str(error)) from error
            # A line of spaces is a blank row. Setting lines aside is slower, so it comes second.
            database.execute(statement, {"lenient": True})
            for (report,) in database.execute(
                "SELECT 'Error on Line: ' || line || ' ' || error_message FROM reject_errors"
                " WHERE regexp_matches(csv_line, '\\S') ORDER BY line LIMIT 1"
            ).fetchall():
                raise self._malformed(report) from error

    def split(self, positions: list[int]) -> list[HeldColumn] | None:
        """Return these columns of a wide, short and plain table, or None for any other."""
        if len(positions) < MIN_COLUMNS or self.title_rows:
            return None
        with self._text() as text:
            return split_plain_lines(text, self._delimiter, len(self.header), positions)

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        opener = gzip.open if self._zipped else open
        try:
            with opener(self._path, "rt", encoding=self._encoding or "utf-8-sig") as text:
                yield text
        except UnicodeError as error:
            raise self._undecodable() from error
        except LookupError as error:
            raise InputError(
                f"{option('encoding', self._encoding)} is not a known encoding. Try cp1252 or "
                "utf-16."
            ) from error
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self._label} is a damaged gzip file. Copy it again.") from error

    def _undecodable(self) -> InputError:
        return InputError(
            f"{self._label} is not {self._encoding or 'UTF-8'} text. Name its encoding with "
            f"{option('encoding')}, such as cp1252 or utf-16, or save it as UTF-8."
        )

    def _malformed(self, report: str) -> InputError:
        if "Invalid unicode" in report:
            return self._undecodable()
        line = re.search(r"Error on Line: (\d+)", report)
        where = f"Line {int(line[1]):,} of {self._label}" if line else f"A line of {self._label}"
        if "Expected Number of Columns" in report:
            return InputError(
                f"{where} does not have the {len(self.header)} cells of the header on line "
                f"{self.title_rows + 1}. Correct or delete it; a cell that holds "
                f"{self._delimiter!r} needs double quotes."
            )
        return InputError(
            f"{where} has an unmatched quote or a stray line end, or is over 2 MB long. "
            'Correct or delete it; a quote inside a cell is written "".'
        )


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def _find_long_line(path: Path) -> int | None:
    """Return the number of the first line that is over the limit."""
    number, length = 1, 0
    for block in _blocks(path):
        first_end = block.find(b"\n")
        length += len(block) if first_end < 0 else first_end
        if length > _MAX_LINE_BYTES:
            return number
        if first_end >= 0:
            number, length = number + block.count(b"\n"), len(block) - block.rfind(b"\n") - 1
    return None


def _rows(head: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        for row in islice(csv.reader(io.StringIO(head), delimiter=delimiter), HEAD_ROWS):
            cells = [cell.strip("\ufeff").strip() for cell in row]
            rows.append([] if cells == [""] else cells)
    except csv.Error:
        pass  # A cell too long for this reader: the rows before it are enough.
    return rows


def _count_regular_rows(rows: list[list[str]]) -> int:
    """Count the rows of the commonest width; 0 if the delimiter does not split the table."""
    widths = Counter(len(row) for row in rows if row)
    if not widths:
        return 0
    width, count = max(widths.most_common(), key=lambda item: (item[1], item[0]))
    header = next(row for row in rows if len(row) == width)
    is_cut_number = 1 in widths and all(re.fullmatch(r"[-+]?[\d.]*", cell) for cell in header)
    return 0 if width == 1 or is_cut_number else count


def find_header(rows: list[list[str]]) -> int:
    """Return the index of the first row that is neither blank nor a title."""
    fullest = max((sum(map(bool, row)) for row in rows), default=0)
    for index, row in enumerate(rows):
        # pandas leaves the header of its index blank.
        filled = sum(map(bool, row)) + (any(row) and not row[0] and len(row) == 2)
        # A title may hold the delimiter. Then a wider row of words follows it.
        below = next(filter(any, rows[index + 1 :]), [])
        is_title = len(row) < len(below) and all(re.match(r"[^\W\d]", cell) for cell in below)
        if 2 * filled > fullest and not is_title:
            return index
    return len(rows)
