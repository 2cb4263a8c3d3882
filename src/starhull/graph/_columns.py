"""Parts that turn a table's columns into features."""

from dataclasses import dataclass

import numpy as np

from starhull.graph._part import Part, UnknownName, Vector

DATE_PARTS = ("weekday", "day of the year", "time of day")
LARGEST = float(np.finfo(np.float64).max)


@dataclass(frozen=True, eq=False)
class Within(Part):
    """Makes a value missing unless it lies between its column's bounds."""

    low: Vector
    high: Vector

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.where((self.low <= rows) & (rows <= self.high), rows, np.nan)

    def output_width(self, width: int) -> int:
        self.require(len(self.low) == len(self.high) == width)
        return width


@dataclass(frozen=True, eq=False)
class DatePart(Part):
    """The "weekday", "day of the year" or "time of day" of days since 1970.

    Monday is weekday 0, 1 January is day 1, and the time of day is in hours.
    """

    name: str

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        # Whole seconds, since a float of days holds no time exactly.
        days, seconds = np.divmod(np.round(rows * 86400), 86400)
        if self.name == "weekday":
            return (days + 3) % 7
        if self.name == "time of day":
            return seconds / 3600
        dates = np.nan_to_num(days).astype(np.int64).astype("M8[D]")
        return days - dates.astype("M8[Y]").astype("M8[D]").astype(np.int64) + 1

    def output_width(self, width: int) -> int:
        if self.name not in DATE_PARTS:
            raise UnknownName(f"the unknown part of a date {self.name!r}")
        return width
