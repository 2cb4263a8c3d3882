"""Arrow's columns as `Values`, and keeping those of a long file until they are read.

pyarrow imports pandas in `to_numpy` and `array`, and whenever a function is given a Python scalar.
That would slow a short `predict` by a third, so this module reads Arrow's buffers itself.
"""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from starhull.tables._values import FEW_ROWS, Source, Values

Column: TypeAlias = pa.Array | pa.ChunkedArray
# Any other spelling is left to the grammar: 007 is a code, and 1,200 depends on the decimal mark.
_PLAIN_NUMBER = r"^-?((0|[1-9]\d*)([{0}]\d+)?|[{0}]\d+)([eE][-+]?\d\d?)?$"
_GROUP_BYTES = 2**25  # Of the rows that are gathered before they are written.
_CHUNK_BYTES = 2**15  # For each column of a wide table, since every write has a fixed cost.


class StoredColumn(Source):
    """A file's column in chunks: each an Arrow table, or the span of `scratch` that holds one."""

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
        if not (is_exact or _is_text(self._dtype)):
            return None
        numbers, other_cells = _split_plain_numbers(self._fetch(rows), "." if is_exact else decimal)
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


def arrow_values(column: Column) -> Values:
    """Read a column of any type."""
    dtype = column.type
    if _is_text(dtype):
        if len(column) <= FEW_ROWS:
            return Values.of_objects(column.to_pylist())
        coded = _texts(column).dictionary_encode()
        return Values("text", _codes(coded), coded.dictionary.to_pylist())
    if types.is_decimal(dtype):  # As text they keep every digit. Arrow writes 0.00000000 as 0E-8.
        values = arrow_values(_texts(column))
        texts = [format(Decimal(text), "f") if "E" in text else text for text in values.cells]
        return values._replace(kind="number", distinct=texts)
    array = _contiguous(column)
    if types.is_dictionary(dtype):
        return Values.of_categories(_codes(array), _objects(array.dictionary), dtype.ordered)
    if (numbers := _numbers(array)) is None:
        return Values.of_objects(_objects(array))
    missing = ~_is_valid(array) if array.null_count else None
    return Values.of_array(numbers, missing, getattr(dtype, "tz", None))


def _is_text(dtype: pa.DataType) -> bool:
    return types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype)


def _split_plain_numbers(column: Column, decimal: str) -> tuple[NDArray[np.float64], Column]:
    """Return the plain numbers among texts, with NaN for any other cell, and those other cells."""
    from pyarrow import compute

    array = _texts(column)
    texts = compute.ascii_trim_whitespace(array)
    matches = compute.match_substring_regex(texts, _PLAIN_NUMBER.format(decimal))
    is_plain = compute.and_kleene(matches, texts.is_valid())
    plain = texts.filter(is_plain)
    if decimal == ",":
        plain = compute.replace_substring(plain, ",", ".")
    numbers = np.full(len(array), np.nan)
    numbers[_numbers(is_plain)] = _numbers(plain.cast(pa.float64()))
    return numbers, array.filter(compute.invert(is_plain))


def repeated_text(text: str | None, count: int) -> pa.Array:
    if text is None:
        return pa.nulls(count, pa.string())
    encoded = text.encode(errors="replace")
    offsets = pa.py_buffer(np.array([0, len(encoded)], np.int32))
    return pa.repeat(pa.StringArray.from_buffers(1, offsets, pa.py_buffer(encoded))[0], count)


def in_groups(tables: Iterable[pa.Table], n_bytes: int) -> Iterator[pa.Table]:
    """Join consecutive tables. Each group but the last takes at least `n_bytes`."""
    group, size = [], 0
    for table in tables:
        group.append(table)
        size += table.get_total_buffer_size()
        if size >= n_bytes:
            yield pa.concat_tables(group)
            group, size = [], 0
    if group:
        yield pa.concat_tables(group)


def _texts(column: Column) -> pa.Array:
    return _contiguous(column.cast(pa.large_string()))  # Other strings hold at most 2 GB.


def _contiguous(column: Column) -> pa.Array:
    """A copy in one piece, whose buffers start at its first cell."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return pa.concat_arrays(chunks) if chunks else pa.nulls(0, column.type)


def _numbers(array: pa.Array) -> NDArray[Any] | None:
    """Booleans, numbers, dates or times in NumPy's type for them. A blank's value is arbitrary."""
    dtype = array.type
    if types.is_boolean(dtype):
        return _bits(array.buffers()[1], len(array))
    if types.is_floating(dtype):
        letter = "f"
    elif types.is_integer(dtype) or (types.is_temporal(dtype) and not types.is_interval(dtype)):
        letter = "u" if types.is_unsigned_integer(dtype) else "i"
    else:
        return None
    numbers = np.frombuffer(array.buffers()[1] or b"", f"{letter}{dtype.byte_width}", len(array))
    if types.is_date(dtype):
        return numbers.astype("M8[D]" if types.is_date32(dtype) else "M8[ms]")
    if types.is_temporal(dtype):
        return numbers.astype(f"{'M' if types.is_timestamp(dtype) else 'm'}8[{dtype.unit}]")
    return numbers


def _objects(array: pa.Array) -> list[Any]:
    # `to_pylist` gives pandas' periods as counts, its intervals as records and 0.1 as 0.100000001.
    if getattr(array.type, "extension_name", "").startswith("pandas."):
        return list(array.to_pandas().array)
    if types.is_float32(array.type):
        return list(np.array(array.to_pylist(), np.float32))
    return array.to_pylist()


def _codes(array: pa.DictionaryArray) -> NDArray[np.intp]:
    indices = _numbers(array.indices)
    assert indices is not None
    codes = indices.astype(np.intp)
    return np.where(_is_valid(array), codes, -1) if array.null_count else codes


def _is_valid(array: pa.Array) -> NDArray[np.bool_]:
    return _bits(array.buffers()[0], len(array))


def _bits(buffer: pa.Buffer | None, count: int) -> NDArray[np.bool_]:
    packed = np.frombuffer(buffer or b"", np.uint8)
    return np.unpackbits(packed, count=count, bitorder="little").view(bool)
