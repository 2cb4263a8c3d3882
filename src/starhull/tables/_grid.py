"""Finding the regular grid that some times lie on. They are numbers, or milliseconds since 1970."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from starhull.tables._table import row_batches
from starhull.tables._values import Floats

SECOND = 1_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 31_556_952 * SECOND  # The mean length, as is a month's.
MONTH = YEAR // 12
_LAST = 31  # As a day of the month, it stands for the last.
_MOST = 0.75  # The share of dates that must keep to a weekday, a day of the month or an hour.
_NEARLY_ALL = 0.9  # If this share of the times is on a grid, the others are strays.
_MIN_CYCLES = 3  # In fewer weeks or days, an outage would pass for closing hours.
_MIN_CLOSED = 0.1  # A smaller share of empty slots is read as gaps.
_MIN_BUSINESS_DAYS = 8  # So many dates with no weekend are no accident.
_PARTS_OF_YEAR = (1, 2, 4, 12, 52, 365)
_ROUNDING = 0.0051  # Of a year that has two decimals.


class MonthDay(NamedTuple):
    """A day of each month, which moves to the next of the `weekdays`. The last moves back."""

    day: int
    weekdays: str
    time_of_day: float

    def nearest(self, times: Floats, days_later: Any = 0) -> Floats:
        months = as_dates(times - (self.day - 1) * DAY + MONTH // 2).astype("M8[M]")
        days = self.day + np.asarray(days_later, np.int64)
        dates = np.minimum(months.astype("M8[D]") + days, (months + 1).astype("M8[D]")) - 1
        roll: Any = "backward" if self.day == _LAST else "forward"
        dates = np.busday_offset(dates, 0, roll, self.weekdays)
        return dates.astype(np.int64) * DAY + self.time_of_day


@dataclass(frozen=True)
class TimeGrid:
    """Times that are `size` apart, from `origin`. One within `tolerance` of them is on the grid.

    Of every `cycle` of them, only the `slots` are steps. With a `month_day`, each moves to that.
    """

    origin: float
    size: float
    tolerance: float = 0.0
    month_day: MonthDay | None = None
    cycle: int = 1
    slots: tuple[int, ...] = (0,)

    def times(self, steps: np.ndarray, shifts: Any = 0.0) -> Floats:
        cycles, slots = np.divmod(np.asarray(steps, np.int64), len(self.slots))
        ticks = cycles * self.cycle + np.array(self.slots)[slots]
        times = self.origin + ticks * float(self.size) + shifts
        if self.month_day is None:
            return times
        return self.month_day.nearest(times - shifts % MONTH, shifts % MONTH // DAY)

    def steps(self, times: Floats, shifts: Any = 0.0) -> Floats:
        """NaN for a time that is off the grid."""
        ticks = np.round((np.nan_to_num(times) - shifts - self.origin) / self.size)
        cycles, slots = np.divmod(ticks, self.cycle)
        steps = cycles * len(self.slots) + np.searchsorted(self.slots, slots)
        return np.where(np.abs(self.times(steps, shifts) - times) <= self.tolerance, steps, np.nan)

    def holds(self, times: Floats) -> bool:
        """Whether all the times are on it, and few share a step."""
        steps = self.steps(times)
        return not np.isnan(steps).any() and len(np.unique(steps)) >= _MOST * len(times)

    def coarsened(self, times: Floats) -> "TimeGrid":
        """With the longest step that keeps all the times."""
        steps = np.nan_to_num(self.steps(times)).astype(np.int64)
        return replace(self, size=self.size * max(1, int(np.gcd.reduce(steps))))


def as_dates(times: Floats) -> np.ndarray:
    return (times // DAY).astype(np.int64).astype("M8[D]")


def grid_of_dates(times: Floats) -> TimeGrid:
    """The `times` are distinct and sorted, here and below. Some may be off the grid returned."""
    time_of_day = _commonest(times % DAY)
    drift = np.abs((times - time_of_day + DAY / 2) % DAY - DAY / 2)
    # Local midnights that were saved in UTC move by an hour in summer.
    is_daily = drift.max() <= HOUR and (np.diff(times) >= DAY - HOUR).all()
    if not is_daily and np.mean(drift == 0) < _MOST:
        return _grid_of_whole_numbers(times)
    if not is_daily:
        return TimeGrid(times[drift.argmin()], DAY)
    days = np.round((times - time_of_day) / DAY) * DAY + time_of_day
    # Holidays move a weekly or monthly date by a few days.
    weekday = _commonest(days % WEEK)
    first = weekday + np.round((days[0] - weekday) / WEEK) * WEEK
    grids = [*_monthly_grids(days, time_of_day), TimeGrid(first, WEEK, 3 * DAY + HOUR)]
    if len(times) == 1:  # Only a month's first or last day hints at more than a day.
        grids = grids[:2]
    exact = [np.mean(replace(grid, tolerance=0).steps(days) >= 0) for grid in grids]
    for index in np.argsort(np.negative(exact), kind="stable"):
        if exact[index] >= _MOST and grids[index].holds(days):
            return grids[index].coarsened(days)
    if max(exact) >= _NEARLY_ALL and (grid := grids[int(np.argmax(exact))]).month_day:
        return grid
    return TimeGrid(days[0], DAY, drift.max()).coarsened(days)


def _monthly_grids(days: Floats, time_of_day: float) -> list[TimeGrid]:
    """Such as for month ends, the 15th, first business days and third Fridays."""
    dates = as_dates(days)
    usual_day = int(_commonest((dates - dates.astype("M8[M]")).astype(np.int64))) + 1
    usual_weekday = as_dates(np.array(_commonest(days % WEEK))).item().weekday()
    weekdays = ("1111111", "1111100", "".join("01"[day == usual_weekday] for day in range(7)))
    choices = product(weekdays, dict.fromkeys((_LAST, 1, usual_day, 8, 15, 22)))
    rules = [MonthDay(day, allowed, time_of_day) for allowed, day in choices]
    return [TimeGrid(rule.nearest(days[:1])[0], MONTH, 6 * DAY, rule) for rule in rules]


def grid_of_numbers(numbers: Floats, are_years: bool) -> TimeGrid:
    first, gaps = numbers[0], np.diff(numbers)
    if (numbers == np.round(numbers)).all():
        return _grid_of_whole_numbers(numbers)
    # A part of a year is dated by its start or by its middle.
    for count, middle in product(_PARTS_OF_YEAR if are_years else (), (0, 0.5)):
        origin = (np.round(first * count - middle) + middle) / count
        grid = TimeGrid(origin, 1 / count, min(_ROUNDING, 0.1 / count))
        if grid.holds(numbers):
            return grid.coarsened(numbers)
    size = gaps.sum() / np.round(gaps / gaps.min()).sum() if len(gaps) else 1.0
    return TimeGrid(first, size, size / 20)


def _grid_of_whole_numbers(numbers: Floats) -> TimeGrid:
    if len(numbers) == 1:
        return TimeGrid(numbers[0], 1)
    usual_gap = _commonest(np.diff(numbers))
    is_usual = numbers % usual_gap == _commonest(numbers % usual_gap)
    if is_usual.mean() >= _NEARLY_ALL:
        return TimeGrid(numbers[is_usual.argmax()], usual_gap)
    return TimeGrid(numbers[0], 1).coarsened(numbers)


def without_closed_slots(grid: TimeGrid, times: Floats) -> TimeGrid:
    """Leaves out the parts of each week, or day, that are too often empty for chance."""
    ticks = np.unique(grid.steps(times))
    if grid.size > DAY or np.isnan(ticks).any():
        return grid
    is_business = grid.size == DAY and len(ticks) >= _MIN_BUSINESS_DAYS
    is_business = is_business and bool(np.is_busday(as_dates(times)).all())
    for cycle in (int(length // grid.size) for length in (WEEK, DAY) if length % grid.size == 0):
        slots = tuple(np.unique(ticks % cycle).astype(int).tolist())
        opened = replace(grid, cycle=cycle, slots=slots)
        filled, n_cycles = len(ticks) / (opened.steps(times[-1:])[0] + 1), (ticks[-1] + 1) / cycle
        is_shown = n_cycles >= _MIN_CYCLES and len(slots) * (1 - filled) ** n_cycles < 0.1
        if (is_shown and len(slots) <= (1 - _MIN_CLOSED) * cycle) or (
            is_business and len(slots) == 5
        ):
            return opened
    return grid


def grid_of_series(
    grid: TimeGrid, times: Floats, codes: np.ndarray, series: np.ndarray
) -> tuple[TimeGrid, np.ndarray, Floats] | None:
    """A coarser grid, if each series keeps to its own weekday or month, say. Rows have `codes`.

    Returns it with the step of each of the `times`, and how far after it each series lies.
    """
    steps, n_slots = np.nan_to_num(grid.steps(times)).astype(np.int64), len(grid.slots)
    stride, anchors = _common_stride(steps, codes, series)
    if stride < 2 or stride % n_slots:
        return None
    coarser = replace(grid, size=grid.size * grid.cycle * stride / n_slots, cycle=1, slots=(0,))
    cycles, slots = np.divmod(anchors % stride, n_slots)
    return coarser, steps // stride, (cycles * grid.cycle + np.array(grid.slots)[slots]) * grid.size


def grid_of_billing_days(
    grid: TimeGrid, times: Floats, codes: np.ndarray, series: np.ndarray
) -> tuple[TimeGrid, np.ndarray, Floats] | None:
    """As `grid_of_series`, if each series has its own day of the month."""
    if grid.month_day or grid.size % DAY:
        return None
    dates = as_dates(times)
    months = dates.astype("M8[M]")
    days, is_last = (dates - months).astype(np.int64), (dates + 1).astype("M8[M]") > months
    latest, n_rows = np.full(series.max() + 1, -1), len(codes)
    batches = [slice(rows.start, rows.stop) for rows in row_batches(range(n_rows), 1)]
    for rows in [*batches, *batches]:  # A series' own day may first show in a later batch.
        np.maximum.at(latest, series[rows], days[codes[rows]])
        if not ((days[codes[rows]] == latest[series[rows]]) | is_last[codes[rows]]).all():
            return None
    if n_rows <= np.count_nonzero(latest >= 0):
        return None
    rule = MonthDay(1, "1111111", grid.origin % DAY)
    origin = months.min().astype("M8[D]").astype(np.int64) * DAY + rule.time_of_day
    monthly = TimeGrid(origin, MONTH, HOUR, rule)
    steps = (months - months.min()).astype(np.int64)
    stride = max(1, int(np.gcd.reduce(steps)))
    return replace(monthly, size=MONTH * stride), steps // stride, latest.clip(0) * float(DAY)


def _common_stride(
    steps: np.ndarray, codes: np.ndarray, series: np.ndarray
) -> tuple[int, np.ndarray]:
    """What divides the steps between any two rows of a series, and one step of each series."""
    anchors, stride = np.full(series.max() + 1, -1), 0
    for rows in row_batches(range(len(codes)), 1):
        batch, owners = steps[codes[rows.start : rows.stop]], series[rows.start : rows.stop]
        anchors[owners] = np.where(anchors[owners] < 0, batch, anchors[owners])
        if (stride := int(np.gcd.reduce(batch - anchors[owners], initial=stride))) == 1:
            break
    return stride, anchors


def _commonest(values: np.ndarray) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])
