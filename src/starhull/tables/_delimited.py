"""CSV and TSV files. The delimiter and the header come from the first lines; DuckDB parses."""

import csv
import glob
import gzip
import io
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection as Database

from starhull._runtime import InputError, option
from starhull.tables._arrow import StoredColumn, store
from starhull.tables._header import COMMENT, HEAD_ROWS, find_header, has_row_names, note_title
from starhull.tables._table import TableSource

# In order of preference: commas also occur inside the cells of the other three.
_DELIMITERS = "\t;|,"
_HEAD_CHARACTERS = 2**20  # The start of a file, in which its layout is sought.
# The header that R's write.table writes by default.
_QUOTED_WORDS = re.compile(r'"[^"]*"(?: "[^"]*")+\n?')
_MIN_NAMED_ROWS = 3  # Fewer rows may each have a stray cell by chance.
_NAME_OF_KEY = re.compile(r"(id|no|key|code|name|number|index|row)s?\b|time|date|day", re.I)
_REMARK = re.compile(r"\s*(?:$|#+(?: |$)|#[^,;|\t]*$|// )")
_FOOTNOTE = re.compile(r"\W*[^\W\d][\w ()]*: ")
_ERRORS_OF_PARSING = ("Invalid Input Error", "Not implemented Error")
_FOOTER_BYTES = 2**16  # The end of a file, in which footnotes are sought.
_BLOCK_BYTES = 2**20
_MAX_LINE_BYTES = 2_000_000  # The most that DuckDB takes.
_BATCH_CELLS = 2**20
_MAX_THREADS = 8  # Each holds a few blocks of every column.
_WIDE_COLUMNS = 500  # From here, one thread has to do.


class DelimitedFile(TableSource):
    """The layout of a text table, and the way to load its cells as text."""

    title_rows: int

    def __init__(
        self, path: Path, label: str, encoding: str | None, header: int | None, *, zipped: bool
    ) -> None:
        self._path, self._label, self._encoding, self._zipped = path, label, encoding, zipped
        n_above = (header or 1) - 1
        with self._text() as text:
            above = "".join(islice(text, n_above))
            head = text.read(_HEAD_CHARACTERS)
        if "\0" in above + head:
            raise self._undecodable()
        lines = io.StringIO(head).readlines()
        if len(lines) > 1 and len(head) == _HEAD_CHARACTERS:
            lines.pop()  # It was cut short.
        comments = [] if header else list(takewhile(_is_comment_or_blank, lines))
        self._delimiter = _find_delimiter(lines[len(comments) :] or lines)
        # Each comment is split alone, so that a stray quote in one cannot swallow the next lines.
        rows = [row for line in comments for row in _rows([line], self._delimiter)[0] or [[]]]
        body, starts = _rows(lines[len(comments) :], self._delimiter)
        starts = [*range(len(comments)), *(len(comments) + start for start in starts)]
        rows += body
        if (index := find_header(rows, header, label, "line")) is None:
            raise InputError(f"{label} is empty. Give a table with a header and rows.")
        self.title_rows, self.header = n_above + starts[index], rows[index]
        self.has_semicolons = self._delimiter == ";"
        self.title_note = note_title(rows[:index], "line", self.title_rows + 1)
        self._has_quoted_title = '"' in above + "".join(lines[: starts[index]])
        below = [row for row in rows[index + 1 :] if any(row)]
        if has_row_names(self.header, below) and self._are_row_names(
            below, lines[starts[index + 1] :]
        ):
            self.header, self.index_positions = ["", *self.header], [0]

    def _are_row_names(self, rows: list[list[str]], lines: list[str]) -> bool:
        """Each row has one cell more than the header, which may also be from a stray delimiter."""
        mark, is_quoted = self._delimiter, lines[0].startswith('"')
        has_space = all(f"{mark} " in re.sub('"[^"]*"', "", line) for line in lines[:HEAD_ROWS])
        if not is_quoted and (len(lines) < _MIN_NAMED_ROWS or has_space):
            return False
        # Only R quotes a row's number and not its other numbers.
        if any(row[-1] for row in rows) or re.match(rf'"\d+".*[{mark}]-?\d', lines[0]):
            return True
        are_names = all(row[0] == str(n) or row[0][0].isalpha() for n, row in enumerate(rows, 1))
        if are_names and not _NAME_OF_KEY.search(self.header[0]):
            raise InputError(
                f"Each row of {self._label} has one cell more than the header, and ends with a "
                f"blank. Add {mark!r} to the start of the header if the first cells are row names, "
                f"or to its end if they are {self.header[0]!r}."
            )
        return False

    def load(self, positions: list[int], scratch: IO[bytes]) -> tuple[int, list[StoredColumn]]:
        with TemporaryDirectory(prefix="starhull-") as folder:
            path = self._path
            # DuckDB knows few encodings and refuses mixed line ends; Python's text layer has all.
            is_odd = self._encoding or self._zipped or self._has_quoted_title
            if is_odd or any(b"\r" in block for block in _blocks(path)):
                path = Path(folder, "table.csv")
                with self._text() as text, path.open("w", encoding="utf-8", newline="") as copy:
                    copy.writelines("title\n" for _ in islice(text, self.title_rows))
                    shutil.copyfileobj(text, copy, _BLOCK_BYTES)
            # DuckDB refuses such a line too, but drops a last one that outgrows its buffer.
            if line := _find_long_line(path):
                raise InputError(
                    f"Line {line:,} of {self._label} is over 2 MB long. Shorten or delete it."
                )
            with _connect(folder, len(positions)) as database:
                columns = self._parse(database, path, positions, scratch)
        return len(columns[0]), columns

    def _parse(
        self, database: Database, path: Path, positions: list[int], scratch: IO[bytes]
    ) -> list[StoredColumn]:
        # Users' headers never enter the SQL. DuckDB would take a bare path for a pattern or a URL.
        file = glob.escape(str(path.absolute())).replace("'", "''")
        types = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(self.header)))
        selection = ", ".join(f"c{position}" for position in positions)

        def read(*, sets_lines_aside: bool) -> list[StoredColumn]:
            batches = database.sql(
                f"SELECT {selection} FROM read_csv('{file}', auto_detect = false, header = true,"
                f" skip = {self.title_rows}, delim = '{self._delimiter}', quote = '\"',"
                " escape = '\"', compression = 'none', hive_partitioning = false,"
                f" columns = {{{types}}}, store_rejects = {sets_lines_aside})"
            ).to_arrow_reader(_BATCH_CELLS // len(positions))
            tables = (pa.Table.from_batches([batch]) for batch in batches)
            return store(tables, batches.schema.types, scratch)

        try:
            return read(sets_lines_aside=False)
        except (duckdb.Error, OSError) as error:  # Arrow passes a late error on as an OSError.
            if not (report := str(error)).startswith(_ERRORS_OF_PARSING):
                raise
        footer = _footer(path, self._delimiter)
        first = re.search(r"Original Line:(.*?)Expected Number", report, re.DOTALL)
        if not first or not _is_remark(first[1], footer):
            raise self._malformed(report)
        scratch.truncate(0)
        columns = read(sets_lines_aside=True)  # That is slower, so it comes second.
        for number, line, report in database.execute(
            "SELECT line, csv_line, error_message FROM reject_errors ORDER BY line"
        ).fetchall():
            if not _is_remark(line, footer):
                raise self._malformed(f"Error on Line: {number} {report}")
        return columns

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        opener = gzip.open if self._zipped else open
        try:
            with opener(self._path, "rt", encoding=self._encoding or "utf-8-sig") as text:
                yield text
        except UnicodeError as error:
            raise self._undecodable() from error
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
                f"{self._delimiter!r} needs double quotes. If the header is on another line, name "
                f"it with {option('header')}."
            )
        return InputError(
            f"{where} has an unmatched quote or a stray line end, or is over 2 MB long. "
            'Correct or delete it; a quote inside a cell is written "".'
        )


@contextmanager
def _connect(folder: str, width: int) -> Iterator[Database]:
    """Yield a private database with bounded memory. Its errors become OSErrors."""
    settings = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": folder,
    }
    with duckdb.connect(config=settings) as database:  # type: ignore[arg-type]
        try:
            [(threads, has_bar)] = database.execute(
                "SELECT current_setting('threads'), current_setting('enable_progress_bar')"
            ).fetchall()
            threads = min(threads, _MAX_THREADS if width < _WIDE_COLUMNS else 1)
            megabytes = 256 + threads * (128 + width)
            database.execute(f"SET threads = {threads}; SET memory_limit = '{megabytes}MiB'")
            if has_bar:  # In a notebook without ipywidgets it is off, and setting it is an error.
                database.execute("SET enable_progress_bar = false")
            yield database
        except (duckdb.Error, RuntimeError) as error:
            if "Query interrupted" in str(error):
                database.interrupt()  # Or its threads would finish the query before closing.
                raise KeyboardInterrupt from None
            if not isinstance(error, duckdb.Error):
                raise
            raise OSError(str(error).splitlines()[0]) from error


def _is_remark(line: str, footer: set[str]) -> bool:
    return line.strip() in footer or _REMARK.match(line.strip()) is not None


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


def _is_comment_or_blank(line: str) -> bool:
    return not line.strip() or COMMENT.match(line.lstrip("\ufeff")) is not None


def _find_delimiter(lines: list[str]) -> str:
    if lines and _QUOTED_WORDS.fullmatch(lines[0]):
        return " "
    counts = {mark: _count_regular_rows(_rows(lines, mark)[0]) for mark in _DELIMITERS}
    # If none splits the lines, they are one column, whose cells may hold commas.
    return max(counts, key=counts.__getitem__)


def _rows(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the index of the line on which each starts."""
    rows: list[list[str]] = []
    starts, reader = [0], csv.reader(lines, delimiter=delimiter)
    with suppress(csv.Error):  # A cell too long for this reader: the rows before it are enough.
        for row in islice(reader, HEAD_ROWS):
            cells = [cell.strip("\ufeff").strip() for cell in row]
            rows.append([] if cells == [""] else cells)
            starts.append(reader.line_num)
    return rows, starts


def _footer(path: Path, delimiter: str) -> set[str]:
    """The lines of prose at the end of a file. A row that was cut short is none."""

    def is_prose(line: str) -> bool:
        text = line.rstrip(delimiter)
        has_cells = re.search(rf"[{delimiter}](\S| *[-\d])", re.sub('^"[^"]*"', "", text))
        has_words = re.search(r"[^\W\d]\S* | [^\W\d]", text)
        return bool(_REMARK.match(text) or _FOOTNOTE.match(text) or (has_words and not has_cells))

    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _FOOTER_BYTES))
        lines = file.read().decode(errors="replace").split("\n")
    return set(takewhile(is_prose, map(str.strip, reversed(lines))))


def _count_regular_rows(rows: list[list[str]]) -> int:
    """Count the rows of the commonest width; 0 if the delimiter does not split the table."""
    widths = Counter(len(row) for row in rows if row)
    if not widths:
        return 0
    width, count = max(widths.most_common(), key=lambda item: (item[1], item[0]))
    header = next(row for row in rows if len(row) == width)
    is_cut_number = 1 in widths and all(re.fullmatch(r"[-+]?[\d.]*", cell) for cell in header)
    return 0 if width == 1 or is_cut_number else count
