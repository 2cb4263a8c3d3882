"""Writing Parquet, a group of rows at a time. Columns that are kept from Parquet are copied."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from starhull.tables._arrow import in_groups
from starhull.tables._parquet import ParquetFiles
from starhull.tables._table import Table

# Each group adds a record for every column to the footer, which stays in memory.
_GROUP_BYTES = 1 << 27


def write_parquet(
    path: Path,
    batches: Iterable[Mapping[str, np.ndarray]],
    source: Table | None,
    keep: Sequence[str],
) -> None:
    """A column keeps the type of its first batch. The `keep` columns are those of `source`."""
    tables = _as_tables(batches, source, keep)
    first = next(tables)
    texts = [field.name for field in first.schema if pa.types.is_string(field.type)]
    alike = (
        table if table.schema == first.schema else table.cast(first.schema) for table in tables
    )
    with (
        path.open("wb") as file,
        parquet.ParquetWriter(file, first.schema, use_dictionary=texts) as writer,
    ):
        for group in in_groups(chain([first], alike), _GROUP_BYTES):
            writer.write_table(group)


def _as_tables(
    batches: Iterable[Mapping[str, np.ndarray]], source: Table | None, keep: Sequence[str]
) -> Iterator[pa.Table]:
    if not (keep and source and isinstance(files := source.source, ParquetFiles)):
        yield from (pa.table({name: _as_array(batch[name]) for name in batch}) for batch in batches)
        return
    # NumPy lacks many of Parquet's types, so the kept columns are read from their files again.
    names = source.in_order(keep)
    positions = [source.positions[name] for name in names]
    schema = pa.schema(map(files.field, positions))
    metadata = _pandas_types(files.schemas[0], schema.names)
    pending, unread = schema.empty_table(), files.read(positions, schema)
    for batch in batches:
        count = len(next(iter(batch.values())))
        while len(pending) < count:
            pending = pa.concat_tables([pending, next(unread)])
        copied, pending = dict(zip(names, pending[:count].columns, strict=True)), pending[count:]
        columns = [copied[name] if name in copied else _as_array(batch[name]) for name in batch]
        yield pa.table(columns, list(batch), metadata=metadata)


def _pandas_types(schema: pa.Schema, names: list[str]) -> dict[str, str]:
    """Without this record, pandas reads whole numbers with blanks back as rounded floats."""
    with suppress(LookupError, TypeError, ValueError):  # Another library wrote the file.
        entries = {entry["field_name"]: entry for entry in schema.pandas_metadata["columns"]}
        columns = [entries[name] | {"name": name} for name in names if name in entries]
        record = {"index_columns": [], "column_indexes": [], "columns": columns}
        return {"pandas": json.dumps(record)}
    return {}


def _as_array(values: np.ndarray) -> pa.Array:
    array = pa.array(values, from_pandas=True)  # NaN is a blank.
    return array.cast(pa.string()) if pa.types.is_null(array.type) else array
