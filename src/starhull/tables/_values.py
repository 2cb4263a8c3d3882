"""Cells in memory, in the one form to which every format and every library's types are brought."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
FEW_ROWS = 100  # Up to here, reading cells one by one is quicker than setting up a faster way.
_SCALARS = (str, Real, Decimal, dt.date, dt.time, dt.timedelta, UUID)


class Values(NamedTuple):
    """An array of numbers, datetime64 or timedelta64, or else indices into the `distinct` cells.

    `kind` is "text" for cells that need parsing, else "number", "date", "time", or "other" for
    lists and the like. With a `zone`, the array is in UTC. A blank has the index -1, or is NaN
    or NaT, or is marked in `missing`. `levels` are all that an ordered column declares, in order.
    With `is_period`, the array's unit is the period's, such as months.
    """

    kind: str
    array: NDArray[Any]
    distinct: list[Any] | None = None
    missing: Mask | None = None
    zone: str | None = None
    is_categorical: bool = False
    is_ordered: bool = False
    is_period: bool = False
    levels: Sequence[Any] = ()

    @classmethod
    def of_array(
        cls, array: NDArray[Any], missing: Any = None, zone: str | None = None
    ) -> "Values":
        """Take a NumPy array of any type. `missing` marks blanks among numbers, dates or times."""
        if array.dtype.kind in "biuf":
            return cls("number", array, None, missing)
        if array.dtype.kind in "Mm":
            if missing is not None:
                array = np.where(missing, np.array("NaT", array.dtype), array)
            return cls("date" if array.dtype.kind == "M" else "time", array, zone=zone)
        return cls.of_objects(array.tolist())

    @classmethod
    def of_objects(cls, cells: list[Any]) -> "Values":
        """Take Python objects, of which None and NaN are blank."""
        try:
            index = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        except TypeError:  # Lists and dicts have no hash.
            texts = [None if cell is None else str(cell) for cell in cells]
            return cls.of_objects(texts)._replace(kind="other")
        # As a key True is 1, but among text they are different words.
        if (0 in index or 1 in index) and {bool, str} <= set(map(type, cells)):
            keys = [(cell, type(cell) is bool) for cell in cells]
            index = {key: code for code, key in enumerate(dict.fromkeys(keys))}
            return cls.of_codes(np.array([index[key] for key in keys]), [key[0] for key in index])
        return cls.of_codes(
            np.fromiter(map(index.__getitem__, cells), np.intp, len(cells)), list(index)
        )

    @classmethod
    def of_codes(cls, codes: NDArray[Any], distinct: list[Any]) -> "Values":
        """Take indices into Python objects, whose types decide the kind."""
        if set(map(type, distinct)) <= {str}:
            return cls("text", codes, distinct)
        plain = [_plain(cell) for cell in distinct]
        values = cls("text", codes, plain).keeping(np.array([cell is not None for cell in plain]))
        types = set(map(type, values.cells))
        kind = "text" if _are(types, _SCALARS) else "other"
        for name, kinds in (("number", Real | Decimal), ("time", dt.time | dt.timedelta)):
            kind = name if types and _are(types, kinds) else kind
        zones = {zone_name(getattr(c, "tzinfo", None)) for c in values.cells if kind == "text"}
        return values._replace(kind=kind, zone=zones.pop() if len(zones) == 1 else None)

    @classmethod
    def of_categories(cls, codes: NDArray[Any], levels: list[Any], is_ordered: bool) -> "Values":
        """Take indices into a categorical's levels, of which some may be unused."""
        values = cls.of_codes(codes, levels)
        declared = values.cells if is_ordered else ()
        used = values.take(slice(None))
        return used._replace(is_categorical=True, is_ordered=is_ordered, levels=declared)

    def take(self, rows: Any) -> "Values":
        """Select rows by a slice or by their positions. Only their cells stay in `distinct`."""
        array = self.array[rows]
        if self.distinct is None:
            missing = None if self.missing is None else self.missing[rows]
            return self._replace(array=array, missing=missing)
        is_present = np.zeros(len(self.distinct) + 1, bool)
        is_present[array] = True
        return self._replace(array=array).keeping(is_present[:-1])

    def keeping(self, is_kept: Mask) -> "Values":
        """With only these `distinct` cells. The rows of any other become blank."""
        recode = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), -1)
        return self._replace(array=recode[self.array], distinct=list(compress(self.cells, is_kept)))

    def coded(self) -> "Values":
        """Return the same cells as indices into Python objects."""
        if self.distinct is not None:
            return self
        is_filled = self.array == self.array
        if self.missing is not None:
            is_filled &= ~self.missing
        codes = np.full(len(self.array), -1)
        unique, codes[is_filled] = np.unique(self.array[is_filled], return_inverse=True)
        if self.kind != "number" and unique.dtype != "M8[D]":
            unique = unique.astype(f"{unique.dtype.kind}8[us]")
        # Through text, a float32 of 0.1 stays 0.1.
        cells = (unique.astype(str).astype(float) if unique.dtype == "f4" else unique).tolist()
        if self.zone:
            cells = [cell.replace(tzinfo=dt.UTC) for cell in cells]
        return self._replace(array=codes, distinct=cells, missing=None)

    def map(self, function: Callable[[Any], Any], blank: Any, dtype: Any = None) -> NDArray[Any]:
        """Return each row's result, or `blank`. The function is called once for equal cells."""
        coded = self.coded()
        return np.array([*map(function, coded.cells), blank], dtype)[coded.array]

    @property
    def cells(self) -> list[Any]:
        """The `distinct` cells. An array of numbers, dates or times has none."""
        return self.distinct or []

    @property
    def texts(self) -> list[str]:
        """The `distinct` cells that are text to be parsed."""
        return [cell for cell in self.cells if type(cell) is str] if self.kind == "text" else []

    def floats(self) -> Floats:
        """Return an array of numbers as floats, NaN where they are missing."""
        values = self.array.astype(np.float64)
        if self.missing is not None:
            values[self.missing] = np.nan
        return values


class Source(ABC):
    """Where one column's cells lie. Those that are `is_stored` are fetched from a file's copy."""

    is_stored = False

    @abstractmethod
    def read(self, rows: range) -> Values: ...

    def split_numbers(self, rows: range, decimal: str) -> tuple[Floats, Values] | None:
        """Return the text that is plain numbers, with NaN elsewhere, and the other cells.

        This only saves time: long columns are mostly such numbers, and mostly distinct. A source
        that has no quick way returns None.
        """
        return None


class HeldColumn(Source):
    """A column in memory, which `as_values` converts a slice at a time."""

    def __init__(self, column: Any, as_values: Callable[[Any], Values] = Values.of_array) -> None:
        self._column, self._as_values = column, as_values

    def read(self, rows: range) -> Values:
        is_all = len(rows) == len(self._column)
        return self._as_values(self._column if is_all else self._column[rows.start : rows.stop])


def spread_sample(cells: Any, count: int = 1_000) -> Any:
    """At most `count` cells of a list or an array, evenly spaced."""
    return cells[:: 1 + len(cells) // count]


def text_of(cell: Any) -> str:
    """Write a cell as a text file holds it."""
    if isinstance(cell, dt.timedelta):
        hours, rest = divmod(abs(cell), dt.timedelta(hours=1))
        # The subclass of pandas would write 0 days before the minutes.
        clock = str(dt.timedelta(seconds=rest.seconds, microseconds=rest.microseconds))
        return f"{'-' * (cell.days < 0)}{hours:02}{clock.removeprefix('0')}"
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def zone_name(zone: Any) -> str | None:
    """Return the name of a tzinfo of zoneinfo, pytz or dateutil, if it has one."""
    path = str(getattr(zone, "_filename", "")).partition("zoneinfo/")[2]
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or path or None


def _are(types: Iterable[type], kinds: Any) -> bool:
    return all(issubclass(cell_type, kinds) for cell_type in types)


def _plain(cell: Any) -> Any:
    """The cell as a type of the standard library, or None if it is blank."""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    if isinstance(cell, np.float32):
        cell = float(str(cell))
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            return cell
    name = type(cell).__name__
    if name in ("NAType", "NaTType") or (isinstance(cell, Real | Decimal) and cell != cell):
        return None
    if name == "Period":
        return cell.start_time
    return cell if name != "Interval" else str(cell)
