"""Arrow's columns as `Values`.

pyarrow imports pandas in `to_numpy` and `array`, and whenever a function is given a Python scalar.
That would slow a short `predict` by a third, so this module reads Arrow's buffers itself.
"""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from starhull.tables._values import FEW_ROWS, Values

Column: TypeAlias = pa.Array | pa.ChunkedArray
# Any other spelling is left to the grammar: 007 is a code, and 1,200 depends on the decimal mark.
_PLAIN_NUMBER = r"^-?((0|[1-9]\d*)([{0}]\d+)?|[{0}]\d+)([eE][-+]?\d\d?)?$"


def arrow_values(column: Column) -> Values:
    """Read a column of any type."""
    dtype = column.type
    if is_text(dtype):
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


def is_text(dtype: pa.DataType) -> bool:
    return types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype)


def split_plain_numbers(column: Column, decimal: str) -> tuple[NDArray[np.float64], Column]:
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
