"""A private DuckDB database. Users' column names never enter its SQL: columns are c0, c1, ..."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from starhull._runtime import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Database
else:
    Database = object  # Frames of typed columns are read without importing DuckDB.

MAX_COLUMNS = 10_000


@contextmanager
def scratch_database(subject: str, width: int = 0) -> Iterator[Database]:
    """Yield a database that spills to disk; its errors become InputErrors about `subject`."""
    import duckdb

    with TemporaryDirectory(prefix="starhull-") as folder:
        settings = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
        }
        with duckdb.connect(config=settings) as database:  # type: ignore[arg-type]
            # Each thread holds a few blocks of every column while it loads.
            [(threads,)] = database.execute("SELECT current_setting('threads')").fetchall()
            threads = min(threads, 8 if width < 500 else 1)
            database.execute(
                f"SET threads = {threads}; SET enable_progress_bar = false;"
                f"SET memory_limit = '{256 + threads * (128 + width)}MiB'"
            )
            try:
                yield database
            except (duckdb.Error, RuntimeError) as error:
                if "Query interrupted" in str(error):
                    database.interrupt()  # Or its threads would finish the query before closing.
                    raise KeyboardInterrupt from None
                if not isinstance(error, duckdb.Error):
                    raise
                raise InputError(f"Cannot read {subject}: {str(error).splitlines()[0]}") from error


def shrink_memory(database: Database, width: int) -> None:
    """After loading. Columns are then read one at a time, while their copies fill the memory."""
    [(threads,)] = database.execute("SELECT current_setting('threads')").fetchall()
    threads = min(threads, 2)
    database.execute(
        f"SET threads = {threads}; SET memory_limit = '{128 + 96 * threads + width}MiB'"
    )


def quoted(text: str) -> str:
    """Return `text` as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def quoted_path(path: Path) -> str:
    """Return an SQL string that DuckDB takes for this one file, not for a pattern or a URL."""
    return quoted(glob.escape(str(path.absolute())))
