"""Frames and matrices. Each library's types are brought to `Values`."""

import datetime as dt
import re
import sys
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence, Sized
from itertools import chain
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError
from starhull.tables._table import TableSource
from starhull.tables._values import FEW_ROWS, HeldColumn, Source, Values, zone_name

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:]+)?")


def as_frame(frame: Any) -> "Frame":
    if isinstance(frame, np.ndarray) and frame.ndim == 2:
        # The names are those that scikit-learn gives.
        return _Columns({f"x{j}": column for j, column in enumerate(frame.T)})
    if isinstance(frame, list | tuple):
        if not frame or not all(isinstance(row, Mapping) for row in frame):
            raise InputError(
                "A table that is a list holds one or more records, and each is a dict from a "
                "column's name to its value."
            )
        names = Counter(chain.from_iterable(frame))
        columns = _Columns({name: [row.get(name) for row in frame] for name in names})
        columns.has_key = {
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


class Frame(TableSource):
    """A user's frame. Its columns are converted a batch at a time, when they are read."""

    def __init__(self, labels: list[Any], length: int) -> None:
        self._labels, self._length = labels, length
        self.header = [str(label) for label in labels]

    def load(self, positions: list[int], scratch: IO[bytes]) -> tuple[int, list[Source]]:
        columns = map(self._column, positions)
        return self._length, [HeldColumn(column, self._values) for column in columns]

    def of_rows(
        self, positions: Sequence[int], rows: NDArray[np.intp], columns: dict[str, Any]
    ) -> Any:
        """Return a frame of this kind: these rows of the columns at `positions`, then `columns`."""
        return {self.header[p]: self._column(p)[rows] for p in positions} | columns

    def times_like(self, position: int, times: NDArray[Any], instants: NDArray[Any]) -> Any:
        """Give new times the type of the column at `position`, so that the two can be joined.

        `times` are as a file would hold them, and `instants` are the same in UTC.
        """
        first = self._values(self._column(position)[:1]).cells
        if times.dtype.kind != "M" or not first:
            return times
        if isinstance(first[0], str) and _ISO_TIME.fullmatch(first[0]):
            texts = np.char.replace(times.astype(str), "T", first[0][10:11] or "T")
            return texts.astype(object) if len(texts[0]) == len(first[0]) else times
        return times.astype(object) if type(first[0]) is dt.date else times

    @abstractmethod
    def _column(self, position: int) -> Any: ...

    def _values(self, column: Any) -> Values:
        return Values.of_array(column)


class _Pandas(Frame):
    def __init__(self, frame: Any, pandas: Any) -> None:
        super().__init__(frame.columns.tolist(), len(frame))
        self._frame, self._library = frame, pandas

    def beside(self, positions: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        copied = {self._labels[position]: self._frame.iloc[:, position] for position in positions}
        return self._library.DataFrame(copied | columns, index=self._frame.index)

    def of_rows(
        self, positions: Sequence[int], rows: NDArray[np.intp], columns: dict[str, Any]
    ) -> Any:
        taken = self._frame.iloc[:, list(positions)].take(rows).reset_index(drop=True)
        labels = dict(zip(self.header, self._labels, strict=True))
        added = {labels.get(name, name): cells for name, cells in columns.items()}
        return self._library.DataFrame(dict(taken.items()) | added)

    def times_like(self, position: int, times: NDArray[Any], instants: NDArray[Any]) -> Any:
        pandas, dtype = self._library, self._frame.dtypes.iloc[position]
        if isinstance(dtype, pandas.PeriodDtype):
            return pandas.Series(instants).dt.to_period(dtype.freq)
        if dtype.kind != "M":
            return super().times_like(position, times, instants)
        is_zoned = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None) is not None
        return pandas.Series(instants).dt.tz_localize("UTC" if is_zoned else None).astype(dtype)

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
            index = dtype.categories
            levels = list(index.to_numpy()) if index.dtype == np.float32 else index.tolist()
            return Values.of_categories(column.codes.astype(np.intp), levels, dtype.ordered)
        if isinstance(dtype, pandas.DatetimeTZDtype):
            if (zone := zone_name(dtype.tz)) is None:
                zone = str(dtype.tz).removeprefix("UTC") if str(dtype.tz)[3:4] in "+-" else None
                if zone is None:  # A zone with no name: each time gives its offset.
                    return Values.of_objects(column.tolist())
            return Values.of_array(column.to_numpy("M8[us]"), zone=zone or "UTC")
        if getattr(dtype, "storage", None) == "pyarrow":
            return _arrow_values(column.__arrow_array__())
        if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
            missing = np.asarray(column.isna())
            array = column.to_numpy(dtype.numpy_dtype, na_value=0)
            return Values.of_array(array, missing if missing.any() else None)
        return Values.of_array(np.asarray(column))


class _Polars(Frame):
    def __init__(self, frame: Any, polars: Any) -> None:
        super().__init__(frame.columns, len(frame))
        self._frame, self._library = frame, polars

    def beside(self, positions: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        added = [self._library.Series(name, values) for name, values in columns.items()]
        return self._library.DataFrame([*map(self._column, positions), *added])

    def of_rows(
        self, positions: Sequence[int], rows: NDArray[np.intp], columns: dict[str, Any]
    ) -> Any:
        added = [self._library.Series(name, cells) for name, cells in columns.items()]
        return self._library.DataFrame([*(self._column(p)[rows] for p in positions), *added])

    def times_like(self, position: int, times: NDArray[Any], instants: NDArray[Any]) -> Any:
        dtype = self._column(position).dtype
        if dtype.is_temporal():
            return self._library.Series(instants).cast(dtype)
        cells = super().times_like(position, times, instants)
        if cells.dtype.kind == "M":  # It takes no seconds.
            return instants
        series = self._library.Series(cells.tolist())
        if not dtype.is_numeric() or (alike := series.cast(dtype, strict=False)).null_count():
            return series
        return alike

    def _column(self, position: int) -> Any:
        return self._frame.to_series(position)

    def _values(self, column: Any) -> Values:
        """Arrow lacks three of the types. Numbers and a few strings are read sooner without it."""
        dtype = column.dtype
        name = type(dtype).__name__
        if name in ("Int128", "UInt128", "Object") or (
            name == "String" and len(column) <= FEW_ROWS
        ):
            return Values.of_objects(column.to_list())
        if dtype.is_float() or (dtype.is_integer() and not column.null_count()):
            return Values.of_array(column.to_numpy())
        # Older releases of polars do not tell Arrow that an Enum is ordered.
        return _arrow_values(column.to_arrow())._replace(is_ordered=name == "Enum")


class _Columns(Frame):
    """A dict of lists or arrays."""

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
        super().__init__(list(columns), lengths[0] if lengths else 0)
        self._arrays = list(map(_as_array, columns.values()))

    def beside(self, positions: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        return {self.header[position]: self._arrays[position] for position in positions} | columns

    def _column(self, position: int) -> Any:
        return self._arrays[position]


def _as_array(cells: Any) -> np.ndarray:
    """Cells of mixed types stay as they are, where NumPy would make them all text."""
    if hasattr(cells, "__array__"):
        return np.asarray(cells)
    types = set(map(type, cells))
    if types == {int} or types == {bool} or types <= {float, type(None)}:
        return np.array(cells, None if types & {int, bool} else np.float64)
    return np.fromiter(cells, object, len(cells))


def _arrow_values(column: Any) -> Values:
    from starhull.tables._arrow import arrow_values  # Other columns are read without pyarrow.

    return arrow_values(column)
