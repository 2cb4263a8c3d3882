"""Parts that turn one column into features. `PerColumn` lays them side by side."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from starhull._runtime import InputError
from starhull.graph._part import (
    Cube,
    Gather,
    Indices,
    Matrix,
    Operations,
    Part,
    UnknownName,
    Vector,
    within,
)

DATE_PARTS = ("weekday", "day of the year", "time of day")
_SECONDS_IN_A_DAY = 86_400
_DAYS_IN_400_YEARS = 146_097
_MAX_SPARSITY = 4  # The most rows for each category in a table that is indexed directly.
_MAX_CODE = 2**30  # Such an index must fit an int32.
_UNSEEN = (
    "The rows hold a category or a missing value that was not seen in training, and the model's "
    "encoder has handle_unknown='error'. Drop those rows, or fit again with another setting."
)


class _ByCategory(Part):
    """`categories` ascend, with NaN last if it is one. The slot after them is for other values.

    A `strict` part refuses other values, as the encoder that it came from does.
    """

    categories: Vector
    strict: bool

    def _slots(self, rows: np.ndarray) -> np.ndarray:
        values = rows[:, 0]
        slots = np.searchsorted(self.categories, values).clip(max=len(self.categories) - 1)
        nearest = self.categories[slots]
        known = (nearest == values) | (np.isnan(nearest) & np.isnan(values))
        if self.strict and not known.all():
            raise InputError(_UNSEEN)
        return np.where(known, slots, len(self.categories))

    def _look_up(self, values: np.ndarray, x: np.ndarray, ops: Operations) -> np.ndarray:
        """`values` has a row for each slot."""
        if self.strict:
            refusals = np.append(np.zeros(len(self.categories)), np.nan)[:, None]
            ops.refuse_nan(ops.run(self._as_primitive(refusals), x))
        return ops.run(self._as_primitive(values), x) if values.size else x[..., :0]

    def _as_primitive(self, values: np.ndarray) -> Part:
        listed, other = self.categories[~np.isnan(self.categories)], values[-1]
        missing = values[len(listed)]  # NaN is the last category, or else it is another value.
        if not len(listed):
            return Gather(0, np.array([other, missing]))
        is_whole = (listed == np.floor(listed)).all() and np.abs(listed).max() < _MAX_CODE
        if is_whole and np.ptp(listed) < _MAX_SPARSITY * len(listed):
            table = np.tile(other, (int(np.ptp(listed)) + 3, 1))
            table[(listed - listed[0]).astype(np.intp)], table[-1] = values[: len(listed)], missing
            return Gather(int(listed[0]), table)
        # Each category is a piece that holds one number.
        breaks = np.column_stack([listed, np.nextafter(listed, np.inf)]).ravel()
        pieces = np.tile(other, (len(breaks) + 1, 1))
        pieces[1::2] = values[: len(listed)]
        return Spline(breaks, pieces[None], missing, 0.0)

    def _check_slots(self, width: int, n_slots: int) -> None:
        self.require(width == 1 and 0 < len(self.categories) == n_slots - 1)
        ascending = np.array_equal(self.categories, np.unique(self.categories), equal_nan=True)
        self.require(ascending, "the categories do not ascend")


class Lookup(_ByCategory, tag="lookup"):
    """The row of `values` for each category."""

    values: Matrix

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.values[self._slots(rows)]

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return self._look_up(self.values, x, ops)

    def output_width(self, width: int) -> int:
        self._check_slots(width, len(self.values))
        return self.values.shape[1]


class OneHot(_ByCategory, tag="one_hot"):
    """A 1 in the column that `columns` gives for each category; -1 there means a row of zeros."""

    columns: Indices

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        hot = np.zeros((len(rows), self.columns.max() + 2))
        hot[np.arange(len(rows)), self.columns[self._slots(rows)]] = 1
        return hot[:, :-1]

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        is_hot = self.columns[:, None] == np.arange(self.output_width(1))
        return self._look_up(is_hot.astype(np.float64), x, ops)

    def output_width(self, width: int) -> int:
        self._check_slots(width, len(self.columns))
        self.require(within(self.columns, -1, len(self.columns)), "a column is out of range")
        return int(self.columns.max()) + 1


class Spline(Part, tag="spline"):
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

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        if self.period > 0:
            shifted = ops.with_constants("add", x, -self.breaks[0])
            x = ops.with_constants("add", _remainder(shifted, self.period, ops), self.breaks[0])
        return ops.primitive(replace(self, period=0.0) if self.period else self, x)

    def output_width(self, width: int) -> int:
        self.require(width == 1 and self.breaks.size and self.coefficients.size)
        self.require(self.coefficients.shape[1:] == (len(self.breaks) + 1, len(self.missing)))
        return len(self.missing)


def tabulate(function: Callable[[np.ndarray], np.ndarray], low: float, high: float) -> Spline:
    """Interpolates at Chebyshev's nodes, in pieces of equal length. It is constant outside."""
    degree, n_pieces = 9, 160
    breaks, length = np.linspace(low, high, n_pieces + 1, retstep=True)
    powers = np.arange(degree + 1)
    nodes = (1 - np.cos(np.pi * powers / degree)) / 2
    values = function(breaks[:-1] + length * nodes[:, None])
    inner = np.polynomial.polynomial.polyfit(nodes, values, degree) / length ** powers[:, None]
    pieces = np.pad(inner, ((0, 0), (1, 1)))
    pieces[0, [0, -1]] = values[0, 0], values[-1, -1]
    return Spline(breaks, pieces[..., None], np.array([np.nan]), 0.0)


class Rank(Part, tag="rank"):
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

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        """It is linear between its quantiles, and jumps at a tie and at its margins."""
        margins = self.quantiles[[0, -1]] + [self.margin, -self.margin]
        corners = np.concatenate([self.quantiles, margins])
        breaks = np.unique([corners, np.nextafter(corners, np.inf)])
        ends = np.append(np.nextafter(breaks[1:], -np.inf), breaks[-1])
        at_starts, at_ends = (self(values[:, None])[:, 0] for values in (breaks, ends))
        slopes = (at_ends - at_starts) / np.where(ends > breaks, ends - breaks, 1.0)
        pieces = np.pad([at_starts, slopes], ((0, 0), (1, 0)))
        return ops.run(Spline(breaks, pieces[..., None], np.array([np.nan]), 0.0), x)

    def output_width(self, width: int) -> int:
        self.require(width == 1 and 0 < len(self.quantiles) == len(self.levels))
        return 1


class DatePart(Part, tag="date_part"):
    """The "weekday", "day of the year" or "time of day" of days since 1970.

    Monday is weekday 0, 1 January is day 1, and the time of day is in hours.
    """

    name: str

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        # Whole seconds, since a float of days holds no time exactly.
        seconds = ops.unary("round", ops.with_constants("multiply", x, _SECONDS_IN_A_DAY))
        if self.name == "time of day":
            return ops.with_constants("divide", _remainder(seconds, _SECONDS_IN_A_DAY, ops), 3600)
        days = ops.unary("floor", ops.with_constants("divide", seconds, _SECONDS_IN_A_DAY))
        if self.name == "weekday":
            return _remainder(ops.with_constants("add", days, 3), 7, ops)
        return np.hstack([ops.run(_day_of_year(), day) for day in np.hsplit(days, x.shape[-1])])

    def output_width(self, width: int) -> int:
        if self.name not in DATE_PARTS:
            raise UnknownName(f"the unknown part of a date {self.name!r}")
        return width


@cache
def _day_of_year() -> Spline:
    """Of days since 1970. The calendar repeats after 400 years."""
    new_years = np.arange(400).astype("M8[Y]").astype("M8[D]").astype(np.float64)
    return Spline(new_years, np.ones((2, 401, 1)), np.array([np.nan]), float(_DAYS_IN_400_YEARS))


def _remainder(x: np.ndarray, divisor: float, ops: Operations) -> np.ndarray:
    quotient = ops.unary("floor", ops.with_constants("divide", x, divisor))
    return ops.pairwise("add", x, ops.with_constants("multiply", quotient, -divisor))
