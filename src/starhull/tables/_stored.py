"""The columns of a file, as Arrow holds them. All but the last rows wait in a temporary file."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from starhull.tables._arrow import arrow_values, in_groups, is_text, split_plain_numbers
from starhull.tables._values import Source, Values

_GROUP_BYTES = 2**25  # Of the rows that are gathered before they are written.
_CHUNK_BYTES = 2**15  # For each column of a wide table, since every write has a fixed cost.


class StoredColumn(Source):
    """Chunks of one column. Each is an Arrow table, or the span of `scratch` that holds one."""

    is_stored = True

    def __init__(self, dtype: pa.DataType, scratch: IO[bytes]) -> None:
        self.as_values: Callable[[pa.ChunkedArray], Values] = arrow_values
        self._dtype, self._scratch = dtype, scratch
        self._chunks: list[pa.Table | range] = []
        self._starts = [0]

    def __len__(self) -> int:
        return self._starts[-1]

    def append(self, chunk: pa.Table, *, in_memory: bool) -> None:
        self._starts.append(len(self) + len(chunk))
        if in_memory:
            self._chunks.append(chunk)
            return
        start = self._scratch.seek(0, os.SEEK_END)
        with pa.ipc.new_stream(self._scratch, chunk.schema) as writer:
            writer.write_table(chunk)
        self._chunks.append(range(start, self._scratch.tell()))

    def read(self, rows: range) -> Values:
        return self.as_values(self._fetch(rows))

    def split_numbers(self, rows: range, decimal: str) -> tuple[NDArray[np.float64], Values] | None:
        is_exact = pa.types.is_decimal(self._dtype)
        if not (is_exact or is_text(self._dtype)):
            return None
        numbers, other_cells = split_plain_numbers(self._fetch(rows), "." if is_exact else decimal)
        others, codes = self.as_values(other_cells), np.full(len(rows), -1)
        codes[np.isnan(numbers)] = others.array
        return numbers, others._replace(array=codes, kind="number" if is_exact else others.kind)

    def _fetch(self, rows: range) -> pa.ChunkedArray:
        first = bisect_right(self._starts, rows.start) - 1
        chunks = map(self._load, self._chunks[first : bisect_left(self._starts, rows.stop)])
        column = pa.chunked_array(
            [part for chunk in chunks for part in chunk[0].chunks], self._dtype
        )
        return column.slice(rows.start - self._starts[first], len(rows))

    def _load(self, chunk: pa.Table | range) -> pa.Table:
        if not isinstance(chunk, range):
            return chunk
        self._scratch.seek(chunk.start)
        return pa.ipc.open_stream(self._scratch.read(len(chunk))).read_all()


def store(
    tables: Iterable[pa.Table], dtypes: Sequence[pa.DataType], scratch: IO[bytes]
) -> list[StoredColumn]:
    """Turn a stream of rows into columns, of which any rows can then be read in any order."""
    columns = [StoredColumn(dtype, scratch) for dtype in dtypes]
    n_bytes = max(_GROUP_BYTES, _CHUNK_BYTES * len(columns))
    for group in in_groups(tables, n_bytes):
        is_last = group.get_total_buffer_size() < n_bytes
        for position, column in enumerate(columns):
            column.append(group.select([position]), in_memory=is_last)
    return columns
