"""Writing Parquet, a group of rows at a time. Columns that are kept from Parquet are copied."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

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
    tables = _as_tables(batches, _Originals(source, keep))
    first = next(tables)
    texts = [field.name for field in first.schema if pa.types.is_string(field.type)]
    with (
        path.open("wb") as file,
        parquet.ParquetWriter(file, first.schema, use_dictionary=texts) as writer,
    ):
        group: list[pa.Table] = []
        size = 0
        for table in chain([first], tables):
            if size >= _GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
            group.append(table if table.schema == first.schema else table.cast(first.schema))
            size += table.nbytes
        writer.write_table(pa.concat_tables(group))


class _Originals:
    """The kept columns as their Parquet files hold them. NumPy lacks many of those types."""

    def __init__(self, table: Table | None, keep: Sequence[str]) -> None:
        self.stored_names: dict[str, str] = {}
        self.metadata: dict[str, str] = {}
        if not (keep and table and isinstance(files := table._source, ParquetFiles)):
            return
        table.require(keep)
        schemas = []
        for path in files.paths:
            with path.open("rb") as file:
                schemas.append(parquet.read_schema(file))
        held = schemas[0].names  # Columns that the names of folders give come after these.
        for name in keep:
            position = table._positions[name]
            if position < len(held) and held.count(held[position]) == 1:
                self.stored_names[name] = held[position]
        names = list(dict.fromkeys(self.stored_names.values()))
        try:
            selected = [pa.schema(map(schema.field, names)) for schema in schemas]
            self._schema = pa.unify_schemas(selected, promote_options="permissive")
        except (pa.ArrowTypeError, pa.ArrowInvalid):  # The files disagree, so they were converted.
            self.stored_names = {}
            return
        with suppress(LookupError, TypeError, ValueError):  # Another library wrote the file.
            self.metadata = _pandas_types(schemas[0], names)
        self._pending, self._unread = self._schema.empty_table(), self._read(files.paths)

    def take(self, count: int) -> dict[str, pa.ChunkedArray]:
        """The next `count` rows."""
        if not self.stored_names:
            return {}
        while len(self._pending) < count:
            self._pending = pa.concat_tables([self._pending, next(self._unread)])
        rows, self._pending = self._pending[:count], self._pending[count:]
        return {name: rows[stored] for name, stored in self.stored_names.items()}

    def _read(self, paths: list[Path]) -> Iterator[pa.Table]:
        names = self._schema.names
        for path in paths:
            with path.open("rb") as file:
                for batch in parquet.ParquetFile(file).iter_batches(columns=names):
                    yield pa.table(batch).select(names).cast(self._schema)


def _pandas_types(schema: pa.Schema, names: list[str]) -> dict[str, str]:
    """Without this record, pandas reads whole numbers with blanks back as rounded floats."""
    entries = {entry["field_name"]: entry for entry in schema.pandas_metadata["columns"]}
    columns = [entries[name] | {"name": name} for name in names]
    return {"pandas": json.dumps({"index_columns": [], "column_indexes": [], "columns": columns})}


def _as_tables(
    batches: Iterable[Mapping[str, np.ndarray]], originals: _Originals
) -> Iterator[pa.Table]:
    for batch in batches:
        copied = originals.take(len(next(iter(batch.values()))))
        columns = [copied[name] if name in copied else _as_array(batch[name]) for name in batch]
        yield pa.table(columns, list(batch), metadata=originals.metadata)


def _as_array(values: np.ndarray) -> pa.Array:
    array = pa.array(values, from_pandas=True)  # NaN is a blank.
    return array.cast(pa.string()) if pa.types.is_null(array.type) else array
