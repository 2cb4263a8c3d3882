"""Finding the regular grid that some times lie on. They are numbers, or milliseconds since 1970.

The functions take times that are distinct and sorted. Strays are off the grid that they return.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr

from starhull.tables._values import Floats

SECOND = 1_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 31_556_952 * SECOND  # The mean length, as is a month's.
MONTH = YEAR // 12
_UNITS = {"year": YEAR, "quarter": 3 * MONTH, "month": MONTH, "week": WEEK, "day": DAY}
_UNITS |= {"hour": HOUR, "minute": MINUTE, "second": SECOND, "millisecond": 1}
_LAST_DAY = 31  # Of any month.
_MOST = 0.75  # The share of dates that must keep to a weekday, or to a day of the month.
_NEARLY_ALL = 0.9  # If this share of the times is on a grid, the others are strays.
_SELDOM = 1 / 8  # A weekday or an hour with this share of the fullest one's times may be closed.
_STRAYS = 0.01  # The share of the times that may fall in closed slots.
_MIN_CYCLES = 3  # In fewer weeks or days, an outage would pass for closing hours.
_MIN_BUSINESS_DAYS = 8  # So many dates with no weekend are no accident.
_PARTS_OF_YEAR = (1, 2, 4, 12, 52, 365)
_ROUNDING = 0.0051  # Of a year that has two decimals.


class MonthDay(NamedTuple):
    """A day of each month, which moves to the next of the `weekdays`. The last moves back."""

    day: int
    weekdays: str
    time_of_day: float

    def nearest(self, times: Floats) -> Floats:
        months = as_dates(times - (self.day - 1) * DAY + MONTH // 2).astype("M8[M]")
        dates = np.minimum(months.astype("M8[D]") + self.day, (months + 1).astype("M8[D]")) - 1
        roll: Any = "backward" if self.day == _LAST_DAY else "forward"
        dates = np.busday_offset(dates, 0, roll, self.weekdays)
        return dates.astype(np.int64) * DAY + self.time_of_day


@dataclass(frozen=True)
class TimeGrid:
    """Ticks that are `size` apart, from `origin`. A time within `tolerance` is on the grid.

    Of every `cycle` ticks, only the `slots` are steps. With a `month_day`, each moves to that.
    `scale` turns times into milliseconds. It is None for numbers that are not years.
    """

    origin: float
    size: float
    tolerance: float = 0.0
    month_day: MonthDay | None = None
    cycle: int = 1
    slots: tuple[int, ...] = (0,)
    scale: int | None = 1

    def times(self, steps: np.ndarray) -> Floats:
        cycles, slots = np.divmod(np.asarray(steps, np.int64), len(self.slots))
        times = self.origin + (cycles * self.cycle + np.array(self.slots)[slots]) * float(self.size)
        return self.month_day.nearest(times) if self.month_day else times

    def steps(self, times: Floats) -> Floats:
        """NaN for a time that is off the grid."""
        ticks = np.round(np.nan_to_num(times - self.origin) / self.size)
        cycles, slots = np.divmod(ticks, self.cycle)
        steps = cycles * len(self.slots) + np.searchsorted(self.slots, slots)
        return np.where(np.abs(self.times(steps) - times) <= self.tolerance, steps, np.nan)

    def coarsened(self, times: Floats) -> "TimeGrid":
        """With the longest step that keeps all the times."""
        steps = np.nan_to_num(self.steps(times)).astype(np.int64)
        return replace(self, size=self.size * max(1, int(np.gcd.reduce(steps))))

    def unit(self) -> str:
        if self.scale is None:
            return "step"
        if self.size == DAY and self.cycle > 1:
            return "business day"
        for name, length in _UNITS.items():
            count = self.size * self.scale / length
            if self.scale == YEAR and length < DAY:
                break
            if round(count) and abs(count - round(count)) < 0.005:  # A 52nd of a year is a week.
                return name if round(count) == 1 else f"{count:,.0f} {name}s"
        return "step"

    def seasons(self) -> tuple[int, ...] | None:
        if self.scale is None:
            return None
        tick = self.size * self.scale
        step = tick * self.cycle / len(self.slots)  # On average, if some ticks are closed.
        if tick >= DAY:
            counts = [WEEK / step, round(YEAR / step)]
        elif tick * self.cycle == WEEK:  # The day is a season if all have the same opening hours.
            weekdays = self.times(np.arange(len(self.slots))) // DAY % 7
            per_day = np.unique(weekdays, return_counts=True)[1]
            counts = [0 if np.ptp(per_day) else per_day[0], len(self.slots)]
        elif tick >= 5 * MINUTE or self.cycle > 1:
            counts = [DAY / step, WEEK / step]
        else:
            counts = [MINUTE / step, HOUR / step, DAY / step]
        return tuple(round(count) for count in counts if count > 1 and round(count, 6) % 1 == 0)[:2]


def as_dates(times: Floats) -> np.ndarray:
    return (times // DAY).astype(np.int64).astype("M8[D]")


def grid_of_dates(times: Floats) -> TimeGrid:
    # Local midnights that were saved in UTC move by an hour in summer.
    if np.count_nonzero(np.diff(times) < DAY - HOUR) > (1 - _MOST) * len(times):
        return _grid_of_whole_numbers(times)
    time_of_day = _commonest(times % DAY)
    days = np.round((times - time_of_day) / DAY) * DAY + time_of_day
    dates = as_dates(days)
    usual_day = int(_commonest((dates - dates.astype("M8[M]")).astype(np.int64))) + 1
    choices = product(("1111111", "1111100"), (_LAST_DAY, 1, usual_day))
    rules = [MonthDay(day, weekdays, time_of_day) for weekdays, day in choices]
    # Holidays move a monthly or a weekly date by a few days.
    grids = [TimeGrid(rule.nearest(days[:1])[0], MONTH, 6 * DAY, rule) for rule in rules]
    weekday = _commonest(days % WEEK)
    grids.append(TimeGrid(weekday + round((days[0] - weekday) / WEEK) * WEEK, WEEK, 3 * DAY + HOUR))
    if len(times) == 1:  # Only a month's last or first day hints at more than a day.
        grids = grids[:2]
    shares = [np.mean(replace(grid, tolerance=0).steps(days) >= 0) for grid in grids]
    grid = grids[np.argmax(shares)] if max(shares) >= _MOST else TimeGrid(days[0], DAY, HOUR)
    return grid.coarsened(days)


def grid_of_numbers(numbers: Floats, are_years: bool) -> TimeGrid:
    first, gaps, scale = numbers[0], np.diff(numbers), YEAR if are_years else None
    if (numbers % 1 == 0).all():
        return replace(_grid_of_whole_numbers(numbers), scale=scale)
    # A part of a year is dated by its start or by its middle.
    for count, middle in product(_PARTS_OF_YEAR if are_years else (), (0, 0.5)):
        origin = (np.round(first * count - middle) + middle) / count
        grid = TimeGrid(origin, 1 / count, min(_ROUNDING, 0.1 / count), scale=scale)
        if not np.isnan(grid.steps(numbers)).any():
            return grid.coarsened(numbers)
    size = gaps.sum() / np.round(gaps / gaps.min()).sum() if len(gaps) else 1.0
    return TimeGrid(first, size, size / 20, scale=scale)


def _grid_of_whole_numbers(numbers: Floats) -> TimeGrid:
    usual_gap = _commonest(np.diff(numbers)) if len(numbers) > 1 else 1
    is_usual = numbers % usual_gap == _commonest(numbers % usual_gap)
    if is_usual.mean() >= _NEARLY_ALL:
        return TimeGrid(numbers[is_usual.argmax()], usual_gap)
    return TimeGrid(numbers[0], 1).coarsened(numbers)


def without_closed_slots(grid: TimeGrid, times: Floats) -> TimeGrid:
    """Leave out the parts of each week, or of each day, that are too often empty for chance."""
    if grid.scale != 1 or not SECOND <= grid.size <= DAY:
        return grid
    ticks = np.unique(grid.steps(times)).astype(np.int64)
    is_business = grid.size == DAY and len(ticks) >= _MIN_BUSINESS_DAYS
    is_business = is_business and bool(np.is_busday(as_dates(times)).all())
    for cycle in (int(length // grid.size) for length in (WEEK, DAY) if length % grid.size == 0):
        counts, n_cycles = np.bincount(ticks % cycle, minlength=cycle), (ticks[-1] + 1) / cycle
        # A slot that was filled in both of the last two cycles may have been opened lately.
        lately = np.bincount(ticks[ticks > ticks[-1] - 2 * cycle] % cycle, minlength=cycle)
        is_open = (counts > _SELDOM * counts.max()) | (lately == 2)
        if counts[~is_open].sum() > 1 + _STRAYS * len(ticks) or counts.max() < _MOST * n_cycles:
            is_open = counts > 0
        if is_open.mean() > _NEARLY_ALL:
            continue
        filled = min(1, counts[is_open].mean() / n_cycles)
        by_chance = is_open.sum() * bdtr(counts[~is_open].max(), int(n_cycles), filled)
        if (n_cycles >= _MIN_CYCLES and by_chance < 0.1) or (is_business and is_open.sum() == 5):
            return replace(grid, cycle=cycle, slots=tuple(np.flatnonzero(is_open).tolist()))
    return grid


def _commonest(values: np.ndarray) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])
