"""A column of times as whole steps on a regular grid, and any steps as such times again."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import InputError, option
from starhull.tables._cells import Cells
from starhull.tables._dates import _offsets
from starhull.tables._grammar import is_month
from starhull.tables._grid import (
    DAY,
    HOUR,
    MINUTE,
    MONTH,
    SECOND,
    WEEK,
    YEAR,
    TimeGrid,
    as_dates,
    grid_of_billing_days,
    grid_of_dates,
    grid_of_numbers,
    grid_of_series,
    without_closed_slots,
)
from starhull.tables._roles import _refuse_codes
from starhull.tables._table import ParsedTable, row_batches
from starhull.tables._values import Floats, Mask, Values

_MAX_TIMES = 3_000_000  # Over five years of minutes. Each is parsed on its own.
_MAX_USUAL_GAP = 5  # In steps. With a larger median, the step is an accident of rounding.
_MIN_FILLED = 0.01  # Of the steps from the first time to the last.
_MAX_YEARS = 200  # A longer run of numbers counts something else, unless its header says years.
_MAX_DECIMALS = 12
_UNITS = {"year": YEAR, "quarter": 3 * MONTH, "month": MONTH, "week": WEEK, "day": DAY}
_UNITS |= {"hour": HOUR, "minute": MINUTE, "second": SECOND, "millisecond": 1}
# Periods as digits, with the text that the grammar reads, and how each period is written.
_YEAR = r"(19\d\d|20\d\d)"
_DIGITS = {
    "day": (rf"{_YEAR}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])", r"\1-\2-\3"),
    "month": (rf"{_YEAR}(0[1-9]|1[0-2])", r"\1-\2"),
    "week": (rf"{_YEAR}(0[1-9]|[1-4]\d|5[0-3])", r"\1-W\2"),
    "quarter": (rf"{_YEAR}([1-4])", r"\1-Q\2"),
}
_FORMATS = {"day": "%Y-%m-%d", "month": "%Y-%m", "week": "%G-W%V", "quarter": "%Y-Q{0}"}
_FORMATS |= {"fiscal year": "%Y-{1:02}"}
_FISCAL_YEAR = re.compile(r"(\d{4})[-/\u2013](?:\d\d)?(\d\d)")
_REMEDY = "Correct the cell, or total the rows by a regular period, such as the day or the month."


class _DistinctCells(Cells):
    """Each different cell of a column once. `codes` has each row's, and messages name the rows."""

    def __init__(self, column: Cells) -> None:
        column.refuse_unusable()
        self._column, self.codes = column, np.empty(len(column.rows), np.int32)
        index: dict[Any, int] = {None: 0}
        for rows in row_batches(column.rows, 1):
            batch = column.within(rows).values.coded()
            codes = [index.setdefault(cell, len(index)) for cell in batch.cells]
            self.codes[rows.start : rows.stop] = np.array([*codes, 0], np.int32)[batch.array]
            if len(index) > _MAX_TIMES:
                raise InputError(
                    f"{column.name!r} has over {_MAX_TIMES:,} different times, which is the limit. "
                    "Round them to a longer step, and total the rows of each."
                )
        super().__init__(column.name, column.source, range(len(index)), marks=column.marks)
        kind = "number" if batch.kind == "number" else "text"
        self._values = Values(kind, np.arange(len(index)) - 1, list(index)[1:], zone=batch.zone)

    def first(self, marked: Mask) -> str:
        return self._column.first(marked[self.codes])


class _Style(NamedTuple):
    """How times are written. Numbers have `decimals`, and a `period` may be written as digits."""

    decimals: int | None = None
    period: str | None = None
    is_digits: bool = False
    order: str | None = None
    years: list[int] | None = None
    zone: str | None = None


@dataclass(frozen=True, eq=False)
class Timeline:
    """The grid that a time column lies on. Make one with `read_timeline`.

    Attributes
    ----------
    unit : str
        One step in words, such as "15 minutes" or "business day".
    seasons : tuple of int, or None
        The calendar's cycles in steps, the main one first. None for numbers that are not years.
    is_in_utc : bool
        Whether the steps are even in UTC, as hours are, and not on local clocks, as days are.
    offsets : (ndarray, ndarray) or None
        The instants that were read, and their offsets from UTC.
    shifts : ndarray or None
        How far after the grid each series lies, if they keep to different weekdays, say. Methods
        then need the `series` of each step.
    """

    unit: str
    seasons: tuple[int, ...] | None
    grid: TimeGrid
    style: _Style
    is_in_utc: bool = False
    offsets: tuple[Floats, Floats] | None = None
    shifts: Floats | None = None

    @property
    def zone(self) -> str | None:
        """The name of the time zone, if the column has one."""
        return zone if (zone := self.style.zone) and zone[0] not in "+-" else None

    def days(self, steps: np.ndarray, series: np.ndarray | None = None) -> Floats | None:
        """Days since 1970 on local clocks. None if the times are numbers."""
        return self._clocks(steps, series)[0] / DAY if self.style.decimals is None else None

    def instants(self, steps: np.ndarray, series: np.ndarray | None = None) -> np.ndarray:
        """Dates as datetime64, in UTC if they have a zone."""
        return self._clocks(steps, series)[1].astype(np.int64).astype("M8[ms]").astype("M8[us]")

    def times(self, steps: np.ndarray, series: np.ndarray | None = None) -> np.ndarray:
        """The cells to write, in the column's own style. Times with a zone are ISO text."""
        (local, utc), style = self._clocks(steps, series), self.style
        if style.decimals is not None:
            return local.round(style.decimals) if style.decimals else local.astype(np.int64)
        if style.period:
            dates, codes = np.unique(as_dates(local), return_inverse=True)
            form = _FORMATS[style.period].format
            texts = [
                d.strftime(form((d.month + 2) // 3, (d.year + 1) % 100)) for d in dates.tolist()
            ]
            cells = [int(re.sub(r"\D", "", text)) for text in texts] if style.is_digits else texts
            return np.array(cells, np.int64 if style.is_digits else object)[codes]
        start, size = self.grid.times(np.zeros(1))[0], self.grid.size
        spacing = np.array([start, 0 if self.grid.month_day else size])
        spacing = np.append(spacing, [] if self.shifts is None else local)
        unit = "us" if (spacing % SECOND).any() else "s" if (spacing % DAY).any() else "D"
        times = local.astype(np.int64).astype("M8[ms]")
        if style.zone is None:
            return times.astype(f"M8[{unit}]")
        minutes, codes = np.unique(((local - utc) // MINUTE).astype(int), return_inverse=True)
        offsets = [f"{'+-'[m < 0]}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes.tolist()]
        clocks = times.astype("M8[us]" if unit == "us" else "M8[s]").astype(str).astype(object)
        return clocks + np.array(offsets, object)[codes]

    def may_repeat(self, steps: np.ndarray) -> Mask:
        """Marks the times with no zone that come twice where clocks go back, on autumn Sundays."""
        if self.style.decimals is not None or self.style.zone or self.grid.size > HOUR:
            return np.zeros(np.shape(steps), bool)
        times = self.grid.times(steps)
        dates, hours = as_dates(times), times % DAY // HOUR
        # The Sunday is within a week of the start of April, October or November.
        months = [(dates + days).astype("M8[M]").astype(np.int64) % 12 + 1 for days in (-7, 7)]
        is_autumn = (months[0] != months[1]) & np.isin(months[1], (4, 10, 11))
        return is_autumn & np.is_busday(dates, "Sun") & (hours >= 1) & (hours <= 3)

    def steps_of(self, parsed: ParsedTable, name: str, series: np.ndarray | None = None) -> Floats:
        """The steps of another table's times. NaN for a blank, and for a time off the grid."""
        cells = _DistinctCells(parsed[name])
        local, utc, style = _read_times(cells, parsed, self.style)
        if (style.decimals is None) != (self.style.decimals is None):
            kind = "a date" if self.style.decimals is None else "a number"
            cells.refuse(~np.isnan(local), f"is not {kind}. Write the times of both tables alike.")
        times = local
        if self.is_in_utc:
            times = np.where(np.isnan(utc), self._in_utc(local), utc)
        if self.shifts is None or series is None:
            return self.grid.steps(times)[cells.codes]
        return self.grid.steps(times[cells.codes], self.shifts[series])

    def _clocks(self, steps: np.ndarray, series: np.ndarray | None) -> tuple[Floats, Floats]:
        """The local times, and those in UTC."""
        shifts = 0.0 if self.shifts is None or series is None else self.shifts[series]
        times = self.grid.times(steps, shifts)
        if self.is_in_utc:
            return times + self._offset_at(times), times
        return times, self._in_utc(times)

    def _in_utc(self, local: Floats) -> Floats:
        return local - self._offset_at(local - self._offset_at(local))

    def _offset_at(self, instants: Floats) -> Any:
        """Where the zone has no name, each offset that was read lasts until the next."""
        if self.zone:
            return _offsets(instants / SECOND, self.zone) * SECOND
        if self.offsets is None:
            return 0.0
        known, offsets = self.offsets
        return offsets[np.searchsorted(known[1:] - HOUR * (not self.is_in_utc), instants, "right")]


def read_timeline(
    parsed: ParsedTable, name: str, series: np.ndarray | None = None
) -> tuple[Timeline, np.ndarray]:
    """Finds the grid of a column's times. Returns it with each row's step, from 0.

    Only `series`, each row's code from 0, can show that weekly series keep to different weekdays.
    """
    cells = _DistinctCells(parsed[name])
    local, utc, style = _read_times(cells, parsed, None)
    if np.isnan(local[1:]).any() or not cells.codes.all():
        cells.refuse(np.isnan(local), "is not a time. Fill it in, or delete the row.")
    are_dates = style.decimals is None
    _refuse_codes(cells, local / DAY if are_dates else local, "time", are_dates)
    first, last = local[1:].min(), local[1:].max()
    is_short = last - first <= _MAX_YEARS or "year" in name.lower()
    are_years = not are_dates and first >= 1500 and last < 2200 and is_short
    times, offsets = local, None
    grid = _find_grid(local, style, are_years)
    if style.zone:
        utc = np.where(np.isnan(utc), local, utc)
        known, places = np.unique(utc[1:], return_index=True)
        offsets = known, (local - utc)[1:][places]
        n_local, n_utc = (len(np.unique(clock % DAY)) for clock in (local, utc))
        if n_utc < n_local or (grid.size <= HOUR and grid.cycle == 1):
            times, grid = utc, _find_grid(utc, style, are_years)
    steps = grid.steps(times)
    if np.isnan(steps[1:]).any():
        step = _name_unit(grid, are_dates, are_years) if are_dates else f"{grid.size:g}"
        cells.refuse(np.isnan(steps), f"is off the other times' grid (step: {step}). {_REMEDY}")
    shifts = None
    if series is not None:
        rows = np.nan_to_num(times, nan=times[1]), cells.codes, series
        coarser = grid_of_billing_days(grid, *rows) if are_dates else None
        if coarser := coarser or grid_of_series(grid, *rows):
            grid, steps, shifts = coarser
    _refuse_empty_grid(cells, steps)
    unit, seasons = _name_unit(grid, are_dates, are_years), _seasons(grid, are_dates, are_years)
    timeline = Timeline(unit, seasons, grid, style, times is not local, offsets, shifts)
    return timeline, np.nan_to_num(steps).astype(np.int32)[cells.codes]


def _read_times(
    distinct: Cells, parsed: ParsedTable, fitted: _Style | None
) -> tuple[Floats, Floats, _Style]:
    """Each cell's number or local time, and its time in UTC if it has a zone."""
    numbers = distinct.numbers(parsed.decimal([distinct.name]))
    cells, period, is_digits = distinct, None, False
    if not numbers.bad.any():
        values = numbers.values
        if (period := _period_of_digits(values, fitted)) is None:
            is_exact = (np.array_equal(values.round(n), values, True) for n in range(_MAX_DECIMALS))
            decimals = next((n for n, holds in enumerate(is_exact) if holds), _MAX_DECIMALS)
            return values, values, _Style(decimals)
        texts = [re.sub(*_DIGITS[period], f"{value:.0f}") for value in values.tolist()]
        cells, is_digits = Cells.of_array(distinct.name, np.array(texts)), True
    elif _are_fiscal_years(texts := [text.strip() for text in cells.values.texts], fitted):
        cells, period = cells.rewritten(lambda text: f"{text.strip()[:4]}-01"), "fiscal year"
    elif texts:
        shapes = {"week": re.compile(r"W\d\d$").search, "quarter": re.compile(r"[Qq][1-4]").search}
        periods = ({"month": is_month} | shapes).items()
        period = next((name for name, has_shape in periods if all(map(has_shape, texts))), None)
    dates, order, bad = cells.settled_dates(parsed.table.date_order or (fitted and fitted.order))
    distinct.refuse(
        numbers.bad if not is_digits and numbers.bad.sum() < bad.sum() else bad,
        f"is not a time: {option('time')} takes a column of numbers, or one of dates such as "
        "2024-01-31. Correct the cell, or choose another column.",
    )
    years = (fitted and fitted.years) or dates.fitted_years()
    zone = (fitted and fitted.zone) or cells.values.zone or dates.fitted_zone(None)
    local, utc = (np.round(dates.days(order, years, clock) * DAY) for clock in (zone, None))
    if zone and zone == cells.values.zone:  # These cells are in UTC, whatever the zone's offset.
        local = np.where(np.isnan(dates.offset), local, utc + _offsets(utc / SECOND, zone) * SECOND)
    utc[np.isnan(dates.offset)] = np.nan
    return local, utc, _Style(None, period, is_digits, order, years, zone)


def _are_fiscal_years(texts: list[str], fitted: _Style | None) -> bool:
    """Such as 2019-20. Alone, 2010-11 is a month."""
    matches = map(_FISCAL_YEAR.fullmatch, texts)
    is_likely = len(texts) > 1 if fitted is None else fitted.period == "fiscal year"
    return is_likely and all(m and (int(m[1]) + 1) % 100 == int(m[2]) for m in matches)


def _period_of_digits(values: Floats, fitted: _Style | None) -> str | None:
    """Tells 202401 from a count. Weeks and months look alike, so a first table decides."""
    filled = values[~np.isnan(values)].tolist()
    periods = list(_DIGITS) if fitted is None else [fitted.period] if fitted.period else []
    for period in periods if filled else ():
        if all(re.fullmatch(_DIGITS[period][0], f"{value:.12g}") for value in filled):
            return period
    return None


def _find_grid(times: Floats, style: _Style, are_years: bool) -> TimeGrid:
    times = np.unique(times[1:])
    if style.decimals is not None:
        return grid_of_numbers(times, are_years)
    if style.period == "week":
        return TimeGrid(times[0], WEEK).coarsened(times)
    grid = without_closed_slots(grid_of_dates(times), times)
    return replace(grid, size=max(grid.size, 3 * MONTH)) if style.period == "quarter" else grid


def _refuse_empty_grid(cells: Cells, steps: Floats) -> None:
    filled = np.unique(steps[1:])
    if not len(gaps := np.diff(filled)):
        return
    if np.median(gaps) > _MAX_USUAL_GAP:
        words = "and the other times are not evenly spaced, so they have no step."
        cells.refuse(steps == filled[gaps.argmin() + 1], f"{words} {_REMEDY}")
    if len(filled) < _MIN_FILLED * filled[-1]:
        widest = int(gaps.argmax())
        cells.refuse(
            steps == filled[widest + (2 * widest >= len(gaps))],
            f"is {gaps[widest]:,.0f} steps from the other times, which leaves nearly every step "
            "empty. Correct the cell, or delete the rows on one side of that gap.",
        )


def _name_unit(grid: TimeGrid, are_dates: bool, are_years: bool) -> str:
    size = round(grid.size * YEAR) if are_years else grid.size
    if not are_dates and not (are_years and size % MONTH == 0):
        return "week" if are_years and round(1 / grid.size) == 52 else "step"
    if size == DAY and grid.cycle > 1:
        return "business day"
    name, length = next(unit for unit in _UNITS.items() if size % unit[1] == 0)
    return name if size == length else f"{size // length:,.0f} {name}s"


def _seasons(grid: TimeGrid, are_dates: bool, are_years: bool) -> tuple[int, ...] | None:
    size, n_slots = grid.size, len(grid.slots)
    if not are_dates:
        return tuple(n for n in [round(1 / size)] if n > 1) if are_years else None
    if size >= DAY:
        per_week = n_slots if grid.cycle > 1 else WEEK // size * (WEEK % size == 0)
        counts = [per_week, round(YEAR / size * n_slots / grid.cycle)]
    elif grid.cycle * size == WEEK:
        per_day = np.unique(grid.times(np.arange(n_slots)) // DAY % 7, return_counts=True)[1]
        counts = [per_day[0] * (np.ptp(per_day) == 0), n_slots]
    elif grid.cycle > 1:
        counts = [n_slots, 7 * n_slots]
    else:  # From five minutes up, the day matters more than the hour.
        cycles = (DAY, WEEK) if size >= 5 * MINUTE else (MINUTE, HOUR, DAY)
        counts = [cycle // size for cycle in cycles if cycle % size == 0]
    return tuple(dict.fromkeys(int(count) for count in counts if count > 1))[:2]
