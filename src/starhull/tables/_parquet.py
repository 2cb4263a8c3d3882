"""A Parquet file, or a folder of them as Spark, Dask, pandas and polars write one."""

import base64
import datetime as dt
import json
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import IO, Self
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet, types

from starhull._runtime import InputError, listing
from starhull.tables._arrow import StoredColumn, arrow_values, repeated_text, store
from starhull.tables._table import TableSource
from starhull.tables._values import Values

Key = tuple[str, int]  # A column's name, and how many earlier columns have that name too.
_MAX_FILES = 100_000
_BATCH_CELLS = 2**20
# NumPy's unit for each frequency of pandas' periods. Other periods stay counts since 1970.
_PERIODS = {"M": "M", "D": "D", "Y-DEC": "Y", "A-DEC": "Y", "h": "h", "min": "m", "s": "s"}
_NO_PARTITION = ("", "NULL", "__HIVE_DEFAULT_PARTITION__")
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
# What marks a folder whose log lists the live files, and what reads that log.
_LOGS = {
    "_delta_log": ("a Delta Lake table", "deltalake or polars.read_delta"),
    ".hoodie*": ("a Hudi table", "hudi or Spark"),
    "metadata/*.metadata.json*": ("an Iceberg table", "pyiceberg or polars.scan_iceberg"),
    "_spark_metadata": ("a Spark stream's output", "Spark"),
}


class ParquetFiles(TableSource):
    """Their rows, one file after another."""

    def __init__(self, paths: list[Path], label: str, folder: Path | None = None) -> None:
        """Subfolders of `folder` with names such as `year=2024` add columns."""
        self._paths, self._label = paths, label
        self.schemas: list[pa.Schema] = []
        self._categorical: set[str] = set()
        self._intervals: set[str] = set()
        for path in paths:
            with self._open(path) as file:
                schema = file.schema_arrow
                if schema not in self.schemas[-1:]:
                    self.schemas.append(schema)
                    self._categorical |= _categorical_names(file)
                    self._intervals |= {
                        c.path for c in file.schema if c.converted_type == "INTERVAL"
                    }
            if odd := sorted(set(_keys(schema)) ^ set(_keys(self.schemas[0]))):
                raise InputError(
                    f"{path} and {paths[0]} differ in the columns "
                    f"{listing([name for name, _ in odd])}, so they are not parts of one table. "
                    "Move one of them, or give the path of one file."
                )
        names = self.schemas[0].names
        self._keys = _keys(self.schemas[0])
        self._partitions = _partitions(paths, folder, names) if folder else {}
        self.header = [*names, *self._partitions]
        index = {name for schema in self.schemas for name in _index_names(schema)}
        self.index_positions = [position for position, name in enumerate(names) if name in index]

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

    def load(self, positions: list[int], scratch: IO[bytes]) -> tuple[int, list[StoredColumn]]:
        fields = [self.field(position) for position in positions]
        plain = pa.schema([(field.name, _plain_type(field.type)) for field in fields])
        columns = store(self.read(positions, plain), plain.types, scratch)
        for column, field in zip(columns, fields, strict=True):
            if field.name in self._categorical:
                column.as_values = _categories
            elif field.name in self._intervals:
                column.as_values = _intervals
            elif types.is_binary(field.type) or types.is_large_binary(field.type):
                column.as_values = _binary_texts
            elif unit := _PERIODS.get(_frequency(field) or ""):
                column.as_values = partial(_periods, unit)
        return len(columns[0]), columns

    def field(self, position: int) -> pa.Field:
        """A column with the type that holds it in every file, or else as text."""
        name = self.header[position]
        if position >= len(self._keys):
            cells = self._partitions[name].values()
            return pa.field(name, pa.int64() if all(map(_WHOLE.fullmatch, cells)) else pa.string())
        fields = [schema.field(_find(schema, self._keys[position])) for schema in self.schemas]
        if len({f.type if types.is_duration(f.type) else _frequency(f) for f in fields}) > 1:
            raise InputError(
                f"The files of {self._label} hold {name!r} in different units of time. Write them "
                "all with one unit."
            )
        if _lack_a_common_type({field.type for field in fields}):
            return pa.field(name, pa.string())
        try:
            alone = [pa.schema([field]) for field in fields]
            return pa.unify_schemas(alone, promote_options="permissive").field(0)
        except (pa.ArrowTypeError, pa.ArrowInvalid):
            return pa.field(name, pa.string())

    def read(self, positions: list[int], schema: pa.Schema) -> Iterator[pa.Table]:
        """Yield batches of these columns, with the types of `schema`."""
        names = list(dict.fromkeys(schema.names))
        for path in self._paths:
            with self._open(path) as file:
                for batch in file.iter_batches(_BATCH_CELLS // len(names), columns=names):
                    columns = (self._column(batch, position, path) for position in positions)
                    yield pa.table(list(map(_cast, columns, schema.types)), schema=schema)

    def _column(self, batch: pa.RecordBatch, position: int, path: Path) -> pa.Array:
        if position < len(self._keys):
            return batch.column(_find(batch.schema, self._keys[position]))
        return repeated_text(self._partitions[self.header[position]].get(path), len(batch))

    @contextmanager
    def _open(self, path: Path) -> Iterator[parquet.ParquetFile]:
        try:
            with pa.OSFile(os.fsencode(path)) as file:  # A bare path could be taken for a URL.
                # Spark's timestamps may be 9999-12-31, which nanoseconds do not reach.
                yield parquet.ParquetFile(
                    file, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
                )
        except (pa.ArrowException, OSError) as error:
            cause = str(error).splitlines()[0]
            if "more than 64 bits" in cause:
                cause += ". Write the file again, with polars' Int128 columns cast to text."
            raise InputError(f"Cannot read {self._label}: {cause}") from error


def _keys(schema: pa.Schema) -> list[Key]:
    counts = {name: count() for name in schema.names}
    return [(name, next(counts[name])) for name in schema.names]


def _find(schema: pa.Schema, key: Key) -> int:
    return schema.get_all_field_indices(key[0])[key[1]]


def _cast(column: pa.Array, dtype: pa.DataType) -> pa.Array:
    """A whole number may be rounded to a float, but no other value may change."""
    if types.is_string(column.type) or types.is_large_string(column.type):
        column.validate(full=True)  # The reader does not check that text is UTF-8.
    return column if column.type == dtype else column.cast(dtype, safe=not types.is_floating(dtype))


def _lack_a_common_type(dtypes: set[pa.DataType]) -> bool:
    """Arrow would give these integers a type that is too small for some. Text holds them all."""
    has_wider = pa.uint64() in dtypes or any(map(types.is_decimal, dtypes))
    return has_wider and any(map(types.is_signed_integer, dtypes))


def _plain_type(dtype: pa.DataType) -> pa.DataType:
    """The type in which a column is stored for reading. It does not depend on the file's writer."""
    if types.is_dictionary(dtype):  # Each batch would repeat all the categories.
        return dtype.value_type
    if types.is_timestamp(dtype) and dtype.unit != "ns":
        return pa.timestamp("us", dtype.tz)
    is_of_pandas = getattr(dtype, "extension_name", "").startswith("pandas.")
    return dtype.storage_type if is_of_pandas else dtype


def _categorical_names(file: parquet.ParquetFile) -> set[str]:
    """pyarrow restores only categoricals of text, but the writer's own schema lists them all."""
    with suppress(LookupError, TypeError, ValueError, OSError):
        encoded = base64.b64decode(file.metadata.metadata[b"ARROW:schema"])
        schema = pa.ipc.read_schema(pa.py_buffer(encoded))
        return {field.name for field in schema if types.is_dictionary(field.type)}
    return set()


def _index_names(schema: pa.Schema) -> list[str]:
    """The columns in which pandas stored a frame's index."""
    with suppress(LookupError, TypeError, ValueError):
        return [name for name in schema.pandas_metadata["index_columns"] if isinstance(name, str)]
    return []


def _frequency(field: pa.Field) -> str | None:
    """Of pandas' periods. It is in the metadata, unless pandas has taught pyarrow their type."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    return getattr(field.type, "freq", None)


def _categories(column: pa.ChunkedArray) -> Values:
    return arrow_values(column)._replace(is_categorical=True)


def _binary_texts(column: pa.ChunkedArray) -> Values:
    """Some writers store text as bytes, in any encoding. Control characters tell other data."""
    values = arrow_values(column)
    texts = [c if type(c) is str else c.decode(errors="backslashreplace") for c in values.cells]
    kind = "other" if re.search(r"[\x00-\x0f]", "".join(texts)) else "text"
    return values._replace(kind=kind, distinct=texts)


def _periods(unit: str, column: pa.ChunkedArray) -> Values:
    counts = arrow_values(column)
    starts = Values.of_array(counts.array.astype(f"M8[{unit}]"), counts.missing)
    return starts._replace(is_period=True)


def _intervals(column: pa.ChunkedArray) -> Values:
    """Parquet's own durations, which DuckDB writes. A month counts as 30 days."""

    def duration(cell: bytes) -> dt.timedelta:
        months, days, milliseconds = struct.unpack("<3I", cell)
        return dt.timedelta(30 * months + days, milliseconds=milliseconds)

    return Values.of_array(np.array([c and duration(c) for c in column.to_pylist()], "m8[us]"))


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


def _partitions(paths: list[Path], folder: Path, header: list[str]) -> dict[str, dict[Path, str]]:
    """Each file's cell in the columns that subfolders name, unless the files hold them too."""
    columns: dict[str, dict[Path, str]] = {}
    for path in paths:
        for part in path.relative_to(folder).parent.parts:
            name, is_partition, cell = part.partition("=")
            if is_partition and unquote(name) not in header:
                cells = columns.setdefault(unquote(name), {})
                if cell not in _NO_PARTITION:
                    cells.setdefault(path, unquote(cell))
    return columns
