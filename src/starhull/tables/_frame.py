"""Frames and matrices. Columns whose type leaves nothing to parse are read without SQL."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError
from starhull.tables._database import Database
from starhull.tables._features import Codebook, ColumnEncoding

Floats = NDArray[np.float64]
_ISO_DAY = re.compile(r"[1-9]\d{3}-\d\d-\d\d", re.ASCII)
_FEW_ROWS = 100


def as_frame(frame: Any) -> "Frame":
    if isinstance(frame, np.ndarray) and frame.ndim == 2:
        return _Array(frame, np)
    # A library that was never imported has made no frame.
    for name, kind in (("pandas", _Pandas), ("polars", _Polars)):
        if (library := sys.modules.get(name)) and isinstance(frame, library.DataFrame):
            return kind(frame, library)
    raise InputError(
        f"A table is a path or a pandas or polars DataFrame, not {type(frame).__name__}."
    )


class Frame:
    """A user's frame or matrix. Each library's subclass gives None for a type it cannot read."""

    def __init__(self, frame: Any, library: Any) -> None:
        self._frame, self._library = frame, library
        self._labels = self._read_labels()
        self.header = [str(label) for label in self._labels]

    def load(self, database: Database, selection: str) -> None:
        """Create the table `cells` from the columns in `selection`."""
        aliases = [f"c{index}" for index in range(len(self.header))]
        # Object columns become text, instead of taking their type from a sample.
        database.execute("SET pandas_analyze_sample = 0")
        database.register("frame", self._scannable(aliases, selection.split(", ")))
        database.execute("CREATE TABLE cells AS FROM frame")

    def typed(self, position: int, encoding: ColumnEncoding) -> Floats | None:
        """A column's numbers, days or codes, or None if its cells need parsing."""
        column = self._column(position)
        if encoding.first.is_date:
            values = self._days(column)
        elif encoding.vocabulary:
            values = self._codes(column, encoding.codebook)
        else:
            values = self._floats(column)
        # An empty column may have any type, as in a frame of one row.
        if values is None and self._is_empty(column):
            return np.full(len(column), np.nan)
        return values

    def _codes(self, column: Any, codebook: Codebook) -> Floats | None:
        if (found := self._texts(column)) is None:
            return None
        texts, index = found
        codes = np.fromiter(map(codebook.__getitem__, texts), np.float64, len(texts))
        return codes if index is None else codes[index]

    def _days(self, column: Any) -> Floats | None:
        """Dates, or text such as 2024-02-13, as days since 1970 in UTC."""
        times = self._times(column)
        if times is None and (found := self._texts(column)):
            times = _iso_days(*found)
        if times is None:
            return None
        return (times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s") / 86400

    def beside(self, kept: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        """A frame of this kind, with the columns at the positions `kept` and then `columns`."""
        raise NotImplementedError

    def _read_labels(self) -> list[Any]:
        return self._frame.columns

    def _scannable(self, aliases: list[str], selection: list[str]) -> Any:
        raise NotImplementedError

    def _column(self, position: int) -> Any:
        raise NotImplementedError

    def _is_empty(self, column: Any) -> bool:
        raise NotImplementedError

    def _floats(self, column: Any) -> Floats | None:
        raise NotImplementedError

    def _times(self, column: Any) -> NDArray[np.datetime64] | None:
        raise NotImplementedError

    def _texts(self, column: Any) -> tuple[list[str | None], NDArray[Any] | None] | None:
        """The cells, or the distinct ones and each row's index into them."""
        raise NotImplementedError


class _Pandas(Frame):
    def beside(self, kept: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        copied = {self._labels[at]: self._frame.iloc[:, at] for at in kept}
        return self._library.DataFrame(copied | columns, index=self._frame.index)

    def _read_labels(self) -> list[Any]:
        return self._frame.columns.tolist()

    def _scannable(self, aliases: list[str], selection: list[str]) -> Any:
        return self._frame.set_axis(aliases, axis=1)[selection]

    def _column(self, position: int) -> Any:
        # The public way builds a Series, which costs more than all the rest for a short column.
        if get_array := getattr(self._frame, "_get_column_array", None):
            return get_array(position)
        column = self._frame.iloc[:, position].array
        is_wrapped = type(column) is self._library.arrays.NumpyExtensionArray
        return column.to_numpy() if is_wrapped else column

    def _is_empty(self, column: Any) -> bool:
        return bool(self._library.isna(column).all())

    def _floats(self, column: Any) -> Floats | None:
        if column.dtype.kind not in "biuf":
            return None
        if isinstance(column, np.ndarray):
            return column.astype(np.float64, copy=False)
        return column.to_numpy(np.float64, na_value=np.nan)

    def _times(self, column: Any) -> NDArray[np.datetime64] | None:
        is_time = isinstance(column, self._library.arrays.DatetimeArray)
        return column.to_numpy("M8[us]") if is_time else None  # In UTC, if it has a time zone.

    def _texts(self, column: Any) -> tuple[list[str | None], NDArray[Any] | None] | None:
        if column.dtype.type is str and hasattr(column.dtype, "storage"):
            if column.dtype.storage == "pyarrow":
                # Through pandas, the same costs four times as much.
                cells = column.__arrow_array__()
                if len(cells) <= _FEW_ROWS:
                    return cells.to_pylist(), None
                if cells.num_chunks == 1:
                    coded = cells.chunk(0).dictionary_encode(null_encoding="encode")
                    return coded.dictionary.to_pylist(), coded.indices.to_numpy()
        elif column.dtype.kind != "O":
            return None
        try:
            index, distinct = self._library.factorize(column)
        except TypeError:  # Cells that are lists, say.
            return None
        texts = distinct.tolist()
        return ([*texts, None], index) if all(type(text) is str for text in texts) else None


class _Polars(Frame):
    def beside(self, kept: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        added = [self._library.Series(name, values) for name, values in columns.items()]
        return self._library.DataFrame([*map(self._column, kept), *added])

    def _scannable(self, aliases: list[str], selection: list[str]) -> Any:
        frame = self._library.DataFrame(dict(zip(aliases, self._frame.get_columns(), strict=True)))
        # As a bare Arrow stream, since DuckDB would need pyarrow for the frame itself.
        # DuckDB refuses columns of the type Null.
        return _ArrowStream(frame[selection].cast({self._library.Null: self._library.String}))

    def _column(self, position: int) -> Any:
        return self._frame.to_series(position)

    def _is_empty(self, column: Any) -> bool:
        return column.null_count() == len(column)

    def _floats(self, column: Any) -> Floats | None:
        kind = column.dtype
        is_plain = kind.is_float() or (kind.is_integer() and "128" not in type(kind).__name__)
        if not (is_plain or kind == self._library.Boolean):
            return None
        return column.to_numpy().astype(np.float64, copy=False)

    def _times(self, column: Any) -> NDArray[np.datetime64] | None:
        is_time = column.dtype in (self._library.Date, self._library.Datetime)
        return column.to_numpy() if is_time else None

    def _texts(self, column: Any) -> tuple[list[str | None], NDArray[Any] | None] | None:
        polars = self._library
        is_text = column.dtype in (polars.String, polars.Categorical, polars.Enum)
        return (column.to_list(), None) if is_text else None


class _Array(Frame):
    """A matrix, whose columns are called x0, x1 and so on, as in scikit-learn."""

    def beside(self, kept: Sequence[int], columns: dict[str, NDArray[Any]]) -> Any:
        return {self.header[position]: self._frame[:, position] for position in kept} | columns

    def _read_labels(self) -> list[Any]:
        return [f"x{position}" for position in range(self._frame.shape[1])]

    def _scannable(self, aliases: list[str], selection: list[str]) -> Any:
        columns = {alias: self._frame[:, int(alias[1:])] for alias in selection}
        if (dtype := self._frame.dtype).kind in "biuf":
            kind = np.result_type(dtype, np.float64 if dtype.kind == "f" else bool)
            return {alias: column.astype(kind) for alias, column in columns.items()}
        # Cells of mixed types are parsed from their text, as those of a file are.
        return {
            alias: np.array(
                ["" if cell is None or cell != cell else str(cell) for cell in column], object
            )
            for alias, column in columns.items()
        }

    def typed(self, position: int, encoding: ColumnEncoding) -> Floats | None:
        is_numeric = encoding.first.is_number and self._frame.dtype.kind in "biuf"
        return self._frame[:, position].astype(np.float64) if is_numeric else None


class _ArrowStream:
    def __init__(self, frame: Any) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


def _iso_days(texts: list[str | None], index: NDArray[Any] | None) -> NDArray[np.datetime64] | None:
    if not all(text is None or _ISO_DAY.fullmatch(text) for text in texts):
        return None
    try:
        days = np.array(texts, dtype="M8[D]")
    except ValueError:  # 30 February: the parser names the cell.
        return None
    return days if index is None else days[index]
