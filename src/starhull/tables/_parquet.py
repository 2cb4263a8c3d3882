"""A Parquet file, or a folder of them as Spark, Dask, pandas and polars write one."""

import json
import re
from itertools import product
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from starhull._runtime import InputError, listing
from starhull.tables._arrow_schema import read_arrow_schema
from starhull.tables._database import Database, quoted, quoted_path, scratch_database

_MAX_FILES = 100_000
_PATH_COLUMN = "starhull: path"
_NO_PARTITION = ("", "NULL", "__HIVE_DEFAULT_PARTITION__")
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
# What marks a folder whose log lists the live files, and what reads that log.
_LOGS = {
    "_delta_log": ("a Delta Lake table", "deltalake or polars.read_delta"),
    ".hoodie*": ("a Hudi table", "hudi or Spark"),
    "metadata/*.metadata.json*": ("an Iceberg table", "pyiceberg or polars.scan_iceberg"),
    "_spark_metadata": ("a Spark stream's output", "Spark"),
}


class ParquetFiles:
    """Their rows, one file after another."""

    def __init__(self, paths: list[Path], label: str, folder: Path | None = None) -> None:
        """Subfolders of `folder` with names such as `year=2024` add columns."""
        self.paths, files = paths, ", ".join(map(quoted_path, paths))
        # DuckDB would also make columns of the folders above the table, in place of its own.
        options = f"hive_partitioning = false, union_by_name = {len(paths) > 1}"
        scan = f"read_parquet([{files}], {options}, filename = '{_PATH_COLUMN}')"
        with scratch_database(label) as database:
            headers = [_header(database, path) for path in paths]
            entries = database.execute(
                f"SELECT key, value FROM parquet_kv_metadata([{files}]) GROUP BY ALL"
                " ORDER BY min(file_name)"
            ).fetchall()
        own = headers[0]
        for path, header in zip(paths, headers, strict=True):
            if odd := sorted(set(header) ^ set(own)):
                raise InputError(
                    f"{path} and {paths[0]} differ in the columns {listing(odd)}, so they are not "
                    "parts of one table. Move one of them, or give the path of one file."
                )
        partitions = _partitions(paths, folder, own) if folder else {}
        self.header = [*own, *partitions]
        schemas = [read_arrow_schema(value) for key, value in entries if key == b"ARROW:schema"]
        self.declared = {}
        for at, name in enumerate(own):
            if declared := [schema[name] for schema in schemas if name in schema]:
                if len({part.dtype for part in declared}) > 1:
                    raise InputError(
                        f"The files of {label} hold {name!r} in different units of time. Write "
                        "them all with one unit."
                    )
                self.declared[f"c{at}"] = declared[0]
        index = [name for key, value in entries if key == b"pandas" for name in _index(value)]
        self.index_positions = [at for at, name in enumerate(own) if name in index]
        cells = [*(f"#{at + 1}" for at in range(len(own))), *partitions.values()]
        selection = ", ".join(f"{cell} AS c{at}" for at, cell in enumerate(cells))
        self._query = f"SELECT {selection} FROM {scan}"

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        """Every file under it, in the order of their names with numbers by value: 2 before 10."""
        _refuse_logged(folder)
        paths = []
        for path in folder.rglob("*"):
            # Writers keep their bookkeeping under names such as _SUCCESS and .part-0.crc.
            is_hidden = any(part[0] in "._" for part in path.relative_to(folder).parts)
            if path.is_file() and not is_hidden:
                with path.open("rb") as file:
                    if file.read(4) != b"PAR1":
                        raise InputError(
                            f"{folder} is a folder, which must hold only Parquet files, but "
                            f"{path.name} is not one. Move it, or give the path of one file."
                        )
                paths.append(path)
            if len(paths) > _MAX_FILES:
                raise InputError(f"{folder} holds over {_MAX_FILES:,} files. Merge them first.")
        if not paths:
            raise InputError(
                f"{folder} is a folder with no Parquet files. Give the path of a table."
            )
        paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
        return cls(paths, str(folder), folder)

    def load(self, database: Database, selection: str) -> None:
        """Create the table `cells` from the columns in `selection`."""
        database.execute(f"CREATE TABLE cells AS SELECT {selection} FROM ({self._query})")


def _refuse_logged(folder: Path) -> None:
    """Such a table keeps its deleted and replaced rows in files that only its log tells apart."""
    # The folder may hold the table, or be one of its partitions or its folder of data.
    roots = [folder, *(path for path in folder.rglob("*") if path.is_dir())]
    inner = folder.resolve()
    while inner != inner.parent and ("=" in inner.name or inner.name == "data"):
        roots.append(inner := inner.parent)
    for root, (log, (kind, reader)) in product(roots, _LOGS.items()):
        if any(root.glob(log)):
            raise InputError(
                f"{folder} holds files of {kind}, and only its log says which rows are live. Read "
                f"it with {reader}, and pass the frame, or save that as one Parquet file."
            )


def _partitions(paths: list[Path], folder: Path, header: list[str]) -> dict[str, str]:
    """SQL for each column that the names of subfolders give, unless the files hold it too."""
    cells: dict[str, set[str]] = {}
    for name in dict.fromkeys(part for p in paths for part in p.relative_to(folder).parent.parts):
        key, is_partition, cell = name.partition("=")
        if is_partition and unquote(key) not in header:
            cells.setdefault(key, set()).add(cell)
    inside = f'substr("{_PATH_COLUMN}", {len(str(folder.absolute())) + 1})'
    columns = {}
    for key, values in cells.items():
        pattern = quoted(rf"[/\\]{re.escape(key)}=([^/\\]*)[/\\]")
        cell = f"regexp_extract({inside}, {pattern}, 1)"
        cell = f"CASE WHEN {cell} NOT IN {_NO_PARTITION} THEN url_decode({cell}) END"
        is_whole = all(_WHOLE.fullmatch(value) for value in values.difference(_NO_PARTITION))
        columns[unquote(key)] = f"({cell})::BIGINT" if is_whole else cell
    return columns


def _index(metadata: bytes) -> list[object]:
    """The columns in which pandas stored a frame's index."""
    try:
        return list(json.loads(metadata)["index_columns"])
    except (ValueError, LookupError, TypeError):
        return []


def _header(database: Database, path: Path) -> list[str]:
    scan = f"read_parquet({quoted_path(path)}, hive_partitioning = false)"
    found = database.execute(f"FROM {scan} LIMIT 0").description
    # The scan renames columns that differ only in case; the file's own schema does not.
    stored = database.execute(f"SELECT name FROM parquet_schema({quoted_path(path)})")
    names = [name for (name,) in stored.fetchall()[1:]]
    return names if len(names) == len(found) else [entry[0] for entry in found]
