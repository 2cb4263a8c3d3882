"""A Parquet file, or a folder of them as Spark, Dask, pandas and polars write one."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from starhull._runtime import InputError, listing
from starhull.tables._arrow_schema import read_arrow_schema
from starhull.tables._database import Database, quoted_path, scratch_database

_MAX_FILES = 100_000


class ParquetFiles:
    """Their rows, one file after another."""

    def __init__(self, paths: list[Path], label: str, partitions: Sequence[str] = ()) -> None:
        """`partitions` are the columns that the names of folders give, as in `year=2024`."""
        files = ", ".join(map(quoted_path, paths))
        options = f"hive_partitioning = {bool(partitions)}, union_by_name = {len(paths) > 1}"
        scan = f"read_parquet([{files}], {options})"
        with scratch_database(label) as database:
            headers = [_header(database, path) for path in paths]
            found = [entry[0] for entry in database.execute(f"FROM {scan} LIMIT 0").description]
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
        # DuckDB also makes columns of the folders above the one that was given.
        extra = [at for at in range(len(own), len(found)) if found[at] in partitions]
        self.header = own + [found[at] for at in extra]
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
        kept = enumerate([*range(len(own)), *extra])
        self._query = (
            f"SELECT {', '.join(f'#{at + 1} AS c{index}' for index, at in kept)} FROM {scan}"
        )

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        """Every file under it, in the order of their names with numbers by value: 2 before 10."""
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
        folders = paths[0].relative_to(folder).parent.parts
        return cls(paths, str(folder), [name.partition("=")[0] for name in folders if "=" in name])

    def load(self, database: Database, selection: str) -> None:
        """Create the table `cells` from the columns in `selection`."""
        database.execute(f"CREATE TABLE cells AS SELECT {selection} FROM ({self._query})")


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
