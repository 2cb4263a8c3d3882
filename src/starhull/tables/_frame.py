"""Frames and matrices. Each library's types are brought to `Values`, without SQL."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence, Sized
from itertools import chain
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError
from starhull.tables._values import Values, zone_name

_FEW_ROWS = 100


def as_frame(frame: Any) -> "Frame":
    if isinstance(frame, np.ndarray) and frame.ndim == 2:
        return _Array(frame, np)
    if isinstance(frame, list | tuple):
        if not frame or not all(isinstance(row, Mapping) for row in frame):
            raise InputError(
                "A table that is a list holds one or more records, and each is a dict from a "
                "column's name to its value."
            )
        names = Counter(chain.from_iterable(frame))
        columns = _Columns({name: [row.get(name) for row in frame] for name in names})
        columns.given = {
            position: np.array([name in row for row in frame])
            for position, (name, count) in enumerate(names.items())
            if count < len(frame)
        }
        return columns
    if isinstance(frame, Mapping):
        return _Columns(frame)
    # A library that was never imported has made no frame.
    for name, kind in (("pandas", _Pandas), ("polars", _Polars)):
        if (library := sys.modules.get(name)) and isinstance(frame, library.DataFrame):
            return kind(frame, library)
    raise InputError(
        "A table is a path, a pandas or polars DataFrame, a list of dicts or a dict of columns, "
        f"not {type(frame).__name__}."
    )


class Frame:
    """A user's frame or matrix."""

    def __init__(self, frame: Any, library: Any) -> None:
        self._frame, self._library, self.length = frame, library, len(frame)
        self._labels = self._read_labels()
        self.header = [str(label) for label in self._labels]

    def read(self, position: int, rows: range) -> Values:
        column = self._column(position)
        return self._values(column if len(rows) == self.length else column[rows.start : rows.stop])

    def beside(self, kept: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        """A frame of this kind, with the columns at the positions `kept` and then `columns`."""
        raise NotImplementedError

    def _read_labels(self) -> list[Any]:
        return self._frame.columns

    def _column(self, position: int) -> Any:
        raise NotImplementedError

    def _values(self, column: Any) -> Values:
        return Values.of_array(column)


class FrameColumn(NamedTuple):
    """One column of a frame."""

    frame: Frame
    position: int

    def read(self, rows: range) -> Values:
        return self.frame.read(self.position, rows)


class _Pandas(Frame):
    def beside(self, kept: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        copied = {self._labels[at]: self._frame.iloc[:, at] for at in kept}
        return self._library.DataFrame(copied | columns, index=self._frame.index)

    def _read_labels(self) -> list[Any]:
        return self._frame.columns.tolist()

    def _column(self, position: int) -> Any:
        # The public way builds a Series, which costs more than all the rest for a short column.
        if get_array := getattr(self._frame, "_get_column_array", None):
            return get_array(position)
        column = self._frame.iloc[:, position].array
        is_wrapped = type(column) is self._library.arrays.NumpyExtensionArray
        return column.to_numpy() if is_wrapped else column

    def _values(self, column: Any) -> Values:
        pandas, dtype = self._library, column.dtype
        if isinstance(column, np.ndarray):
            return Values.of_array(column)
        if isinstance(dtype, pandas.CategoricalDtype):
            own = dtype.categories
            levels = list(own.to_numpy()) if own.dtype == np.float32 else own.tolist()
            return Values.of_categories(column.codes.astype(np.intp), levels, dtype.ordered)
        if isinstance(dtype, pandas.DatetimeTZDtype):
            if (zone := zone_name(dtype.tz)) is None:
                zone = str(dtype.tz).removeprefix("UTC") if str(dtype.tz)[3:4] in "+-" else None
                if zone is None:  # A zone with no name: each time gives its offset.
                    return Values.of_objects(column.tolist())
            return Values.of_array(column.to_numpy("M8[us]"), zone=zone or "UTC")
        if getattr(dtype, "storage", None) == "pyarrow":
            array = column.__arrow_array__()
            # Arrow holds periods as counts and intervals as records.
            if getattr(array.type, "extension_name", "").startswith("pandas."):
                return self._values(array.type.to_pandas_dtype().__from_arrow__(array))
            return _arrow_values(array)
        if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
            missing = np.asarray(column.isna())
            array = column.to_numpy(dtype.numpy_dtype, na_value=0)
            return Values.of_array(array, missing if missing.any() else None)
        return Values.of_array(np.asarray(column))


class _Polars(Frame):
    def beside(self, kept: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        added = [self._library.Series(name, values) for name, values in columns.items()]
        return self._library.DataFrame([*map(self._column, kept), *added])

    def _column(self, position: int) -> Any:
        return self._frame.to_series(position)

    def _values(self, column: Any) -> Values:
        polars, dtype = self._library, column.dtype
        if dtype.is_float():
            return Values.of_array(column.to_numpy())
        if "128" in type(dtype).__name__:  # NumPy has no such integers.
            return Values.of_objects(column.to_list())._replace(kind="number")
        if dtype.is_decimal():
            return self._values(column.cast(polars.String))._replace(kind="number")
        if dtype.is_integer() or dtype == polars.Boolean:
            if not column.null_count():
                return Values.of_array(column.to_numpy())
            filled = column.fill_null(strategy="zero")
            return Values.of_array(filled.to_numpy(), column.is_null().to_numpy())
        if dtype in (polars.Date, polars.Datetime, polars.Duration):
            return Values.of_array(column.to_numpy(), zone=getattr(dtype, "time_zone", None))
        if dtype == polars.Enum:
            codes = column.to_physical().cast(polars.Int64).fill_null(-1).to_numpy()
            return Values.of_categories(codes, dtype.categories.to_list(), is_ordered=True)
        values = Values.of_objects(column.to_list())
        return values._replace(is_categorical=True) if dtype == polars.Categorical else values


class _Array(Frame):
    """A matrix, whose columns are called x0, x1 and so on, as in scikit-learn."""

    def beside(self, kept: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        return {self.header[position]: self._frame[:, position] for position in kept} | columns

    def _read_labels(self) -> list[Any]:
        return [f"x{position}" for position in range(self._frame.shape[1])]

    def _column(self, position: int) -> Any:
        return self._frame[:, position]


class _Columns(Frame):
    """A dict of lists or arrays. `given` marks the records that have a key, if some lack it."""

    given: Mapping[int, NDArray[np.bool_]] = MappingProxyType({})

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        for name, cells in columns.items():
            is_sized = isinstance(cells, Sized) and not isinstance(cells, str | bytes | Mapping)
            if not is_sized or getattr(cells, "ndim", 1) != 1:
                raise InputError(
                    f"The column {name!r} is not a list of cells. Give a single record in a list, "
                    "or to predict_one."
                )
        if len(lengths := sorted(set(map(len, columns.values())))) > 1:
            raise InputError(
                f"The columns have from {lengths[0]:,} to {lengths[-1]:,} cells. Give each "
                "the same number."
            )
        super().__init__({name: _as_array(cells) for name, cells in columns.items()}, np)
        self.length = lengths[0] if lengths else 0

    def beside(self, kept: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        return {self.header[position]: self._column(position) for position in kept} | columns

    def _read_labels(self) -> list[Any]:
        return list(self._frame)

    def _column(self, position: int) -> Any:
        return self._frame[self._labels[position]]


def _as_array(cells: Any) -> np.ndarray:
    """Cells of mixed types stay as they are, where NumPy would make them all text."""
    if hasattr(cells, "__array__"):
        return np.asarray(cells)
    types = set(map(type, cells))
    if types == {int} or types == {bool} or types <= {float, type(None)}:
        return np.array(cells, None if types & {int, bool} else np.float64)
    return np.fromiter(cells, object, len(cells))


def _arrow_values(column: Any) -> Values:
    """Read a chunked array of pyarrow, which pandas has then imported."""
    types, dtype = sys.modules["pyarrow"].types, column.type
    if types.is_string(dtype) or types.is_large_string(dtype):
        if len(column) <= _FEW_ROWS:
            return Values.of_objects(column.to_pylist())
        coded = column.combine_chunks().dictionary_encode()
        return Values("text", coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist())
    if types.is_dictionary(dtype):
        coded = column.unify_dictionaries().combine_chunks()
        codes = coded.indices.cast("int64").fill_null(-1).to_numpy()
        own = coded.dictionary
        is_converted = types.is_float32(own.type) or hasattr(own.type, "extension_name")
        levels = list(own.to_pandas().array) if is_converted else own.to_pylist()
        return Values.of_categories(codes, levels, dtype.ordered)
    is_dated = types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype)
    is_whole = types.is_integer(dtype) or types.is_boolean(dtype)
    if is_dated or types.is_floating(dtype) or (is_whole and not column.null_count):
        return Values.of_array(column.to_numpy(), zone=getattr(dtype, "tz", None))
    return Values.of_objects(column.to_pylist())
