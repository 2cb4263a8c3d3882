"""Parts that turn one column into features. `PerColumn` lays them side by side."""

import numpy as np

from starhull._runtime import InputError
from starhull.graph._part import Cube, Indices, Matrix, Part, UnknownName, Vector, within

DATE_PARTS = ("weekday", "day of the year", "time of day")


class _ByCategory(Part):
    """`categories` ascend, with NaN last if it is one. The slot after them is for other values.

    A `strict` part refuses other values, as the encoder that it came from does.
    """

    categories: Vector
    strict: bool

    def _slots(self, rows: np.ndarray) -> np.ndarray:
        values = rows[:, 0]
        slots = np.searchsorted(self.categories, values).clip(max=len(self.categories) - 1)
        found = self.categories[slots]
        known = (found == values) | (np.isnan(found) & np.isnan(values))
        if self.strict and not known.all():
            raise InputError(
                "The rows hold a category or a missing value that was not seen in training, and "
                "the model's encoder has handle_unknown='error'. Drop those rows, or fit again "
                "with another setting."
            )
        return np.where(known, slots, len(self.categories))

    def _check_slots(self, width: int, n_slots: int) -> None:
        self.require(width == 1 and 0 < len(self.categories) == n_slots - 1)
        ascending = np.array_equal(self.categories, np.unique(self.categories), equal_nan=True)
        self.require(ascending, "the categories do not ascend")


class Lookup(_ByCategory):
    """The row of `values` for each category."""

    values: Matrix

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.values[self._slots(rows)]

    def output_width(self, width: int) -> int:
        self._check_slots(width, len(self.values))
        return self.values.shape[1]


class OneHot(_ByCategory):
    """A 1 in the column that `columns` gives for each category; -1 there means a row of zeros."""

    columns: Indices

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        hot = np.zeros((len(rows), self.columns.max() + 2))
        hot[np.arange(len(rows)), self.columns[self._slots(rows)]] = 1
        return hot[:, :-1]

    def output_width(self, width: int) -> int:
        self._check_slots(width, len(self.columns))
        self.require(within(self.columns, -1, len(self.columns)), "a column is out of range")
        return int(self.columns.max()) + 1


class Spline(Part):
    """Piecewise polynomials.

    `coefficients[power, piece]` multiplies a power of the distance from the break at the piece's
    left. Piece 0 lies below the first break and is measured from it. A positive `period` folds
    values into the range that starts there. NaN gives the row `missing`.
    """

    breaks: Vector
    coefficients: Cube
    missing: Vector
    period: float

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values = rows[:, 0]
        if self.period > 0:
            values = self.breaks[0] + (values - self.breaks[0]) % self.period
        pieces = np.searchsorted(self.breaks, values, side="right")
        distances = (values - self.breaks[np.maximum(pieces - 1, 0)])[:, None]
        features = self.coefficients[-1].take(pieces, axis=0)
        for coefficients in self.coefficients[-2::-1]:
            features *= distances
            features += coefficients.take(pieces, axis=0)
        features[np.isnan(values)] = self.missing
        return features

    def output_width(self, width: int) -> int:
        self.require(width == 1 and self.breaks.size and self.coefficients.size)
        self.require(self.coefficients.shape[1:] == (len(self.breaks) + 1, len(self.missing)))
        return len(self.missing)


class Rank(Part):
    """Interpolates from `quantiles` to their `levels`; a tie gets the middle of its levels.

    Values within `margin` of either end, or beyond it, get 0 or 1.
    """

    quantiles: Vector
    levels: Vector
    margin: float

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        upward = np.interp(rows, self.quantiles, self.levels)
        downward = np.interp(-rows, -self.quantiles[::-1], -self.levels[::-1])
        ranks = 0.5 * (upward - downward)
        low, high = self.quantiles[[0, -1]]
        if self.margin > 0:
            ranks[rows + self.margin > high] = 1
            ranks[rows - self.margin < low] = 0
        else:
            ranks[rows == high] = 1
            ranks[rows == low] = 0
        return ranks

    def output_width(self, width: int) -> int:
        self.require(width == 1 and 0 < len(self.quantiles) == len(self.levels))
        return 1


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
