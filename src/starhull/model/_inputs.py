"""Turns what users give an estimator (arrays, sparse matrices, frames, text) into float rows."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.graph import NA_BITS, NONE_BITS

_BLANK_BITS = {"NoneType": NONE_BITS, "NAType": NA_BITS}


@lru_cache(maxsize=4096)
def _text_code(text: str) -> int:
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 11


def category_codes(values: Iterable[Any]) -> np.ndarray:
    """Numbers as they are, None as NaN, and text as 53 bits of its hash, which a float holds."""
    codes = [_text_code(value) if isinstance(value, str) else value for value in values]
    return np.array(codes, dtype=np.float64)


def as_table(X: Any, names: Sequence[str] | None = None) -> Any:
    """X as something that has a shape and slices by row. A frame's columns are taken by name."""
    if hasattr(X, "columns"):
        import narwhals as nw

        frame = nw.from_native(X, eager_only=True)
        if missing := [name for name in names or () if name not in frame.columns]:
            raise InputError(f"X lacks the columns {missing}, which the model was fitted on.")
        return frame if names is None else frame[:, list(names)]
    if hasattr(X, "tocsr"):
        return X.tocsr()
    table = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    if table.ndim != 2:
        raise InputError(f"X must have rows and columns, but its shape is {table.shape}.")
    return table


def find_text_columns(table: Any) -> list[int]:
    """The positions of the columns that hold any text."""
    if _is_numeric(table):
        return []
    columns = (_column(table, j) for j in range(table.shape[1]))
    return [j for j, values in enumerate(columns) if any(isinstance(v, str) for v in values)]


def float32_columns(table: Any) -> list[int]:
    if not hasattr(table, "columns"):
        return list(range(table.shape[1])) if table.dtype == np.float32 else []
    return [j for j, dtype in enumerate(table.schema.dtypes()) if str(dtype) == "Float32"]


def has_dates(table: Any) -> bool:
    dtypes = table.schema.dtypes() if hasattr(table, "columns") else ()
    return any(str(dtype).startswith("Date") for dtype in dtypes)


def as_floats(table: Any, text_columns: Sequence[int], absent: str = "zero") -> np.ndarray:
    """The rows of `as_table`'s result as float64, with dates as days since 1970.

    The entries that a sparse matrix leaves out are "zero" or "missing", as `absent` says.
    """
    if absent == "missing" and hasattr(table, "tocoo"):
        rows, entries = np.full(table.shape, np.nan), table.tocoo()
        rows[entries.row, entries.col] = entries.data
        return rows
    if _is_numeric(table):
        return np.asarray(table.toarray() if hasattr(table, "toarray") else table, dtype=np.float64)
    rows = np.empty(table.shape)
    for j in range(table.shape[1]):
        values = _column(table, j)
        if values.dtype == object:
            values = _mark_blanks(values)
        try:
            rows[:, j] = category_codes(values) if j in text_columns else values
        except (TypeError, ValueError) as error:
            name = table.columns[j] if hasattr(table, "columns") else j
            raise InputError(f"Column {name!r} must hold numbers: {error}.") from None
    return rows


def _mark_blanks(values: np.ndarray) -> np.ndarray:
    """None and pandas' NA become NaNs that `FillBlanks` can tell apart."""
    for kind in set(map(type, values)):
        if bits := _BLANK_BITS.get(kind.__name__):
            is_blank = [type(value) is kind for value in values]
            values = np.where(is_blank, np.uint64(bits).view(np.float64), values)
    return values


def _is_numeric(table: Any) -> bool:
    return not hasattr(table, "columns") and table.dtype.kind in "biuf"


def _column(table: Any, j: int) -> np.ndarray:
    if not hasattr(table, "columns"):
        return table[:, j]
    series = table[:, j]
    if str(series.dtype).startswith("Date"):
        elapsed = series.to_numpy().astype("M8[us]") - np.datetime64(0, "us")
        return elapsed / np.timedelta64(1, "s") / 86400
    if series.dtype.is_numeric() and not series.null_count():
        return series.to_numpy()
    values = np.array(series.to_list(), dtype=object)
    # scikit-learn gets these columns as floats, in which every blank is NaN.
    if series.dtype.is_numeric() or str(getattr(series.to_native(), "dtype", "")) == "boolean":
        return np.where(series.is_null().to_numpy(), np.nan, values)
    return np.where([type(value).__name__ == "NaTType" for value in values], np.nan, values)
