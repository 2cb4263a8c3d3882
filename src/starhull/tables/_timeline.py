"""A column of times as whole steps on a regular grid, and any steps as such times again."""

import datetime as dt
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from starhull._runtime import option
from starhull.tables._cells import Cells
from starhull.tables._dates import zone_offsets
from starhull.tables._distinct import DistinctCells
from starhull.tables._grammar import is_month
from starhull.tables._grid import (
    DAY,
    HOUR,
    MONTH,
    SECOND,
    WEEK,
    TimeGrid,
    as_dates,
    grid_of_dates,
    grid_of_numbers,
    without_closed_slots,
)
from starhull.tables._roles import refuse_codes
from starhull.tables._table import ParsedTable
from starhull.tables._values import Floats, Mask

_MAX_USUAL_GAP = 5  # In steps. With a larger median, the step is an accident of rounding.
_MAX_GAP = 100  # As a multiple of the rest of the span. A wider one comes from a mistyped year.
_MAX_LAST_GAP = 2  # The same before the last time, from which every forecast would start.
_MIN_TIMES = 20  # With fewer, a wide gap before the last may be chance.
_MAX_YEARS = 200  # A longer run of numbers counts something else, unless its header says years.
_MAX_DECIMALS = 12
_YEAR = r"(19\d\d|20\d\d)"
# For each period: a pattern for it as digits, the same as a text to parse, and how to write it.
_PERIODS = {
    "day": (rf"{_YEAR}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])", r"\1-\2-\3", "%Y-%m-%d"),
    "month": (rf"{_YEAR}(0[1-9]|1[0-2])", r"\1-\2", "%Y-%m"),
    "week": (rf"{_YEAR}(0[1-9]|[1-4]\d|5[0-3])", r"\1-W\2", "%G-W%V"),
    "quarter": (rf"{_YEAR}([1-4])", r"\1-Q\2", "%Y-Q{quarter}"),
}
_REMEDY = "Correct the cell, or total the rows by a regular period, such as the day or the month."


class _Style(NamedTuple):
    """How times are written. Only numbers have `decimals`. A `period` may be digits, as 202401."""

    decimals: int | None = None
    period: str | None = None
    is_digits: bool = False
    date_order: str | None = None
    years: list[int] | None = None


class _Zone(NamedTuple):
    """A time zone. Text gives no `name`, so each offset that was read lasts until the next."""

    name: str | None
    instants: Floats
    offsets: Floats

    def offsets_at(self, instants: Floats) -> Floats:
        if self.name:
            return zone_offsets(instants / SECOND, self.name) * SECOND
        return self.offsets[np.searchsorted(self.instants[1:], instants, "right")]

    def in_utc(self, local: Floats) -> Floats:
        return local - self.offsets_at(local - self.offsets_at(local))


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
    """

    unit: str
    seasons: tuple[int, ...] | None
    grid: TimeGrid
    style: _Style
    zone: _Zone | None
    is_in_utc: bool

    def days(self, steps: np.ndarray) -> Floats | None:
        """Days since 1970 on local clocks. None if the times are numbers."""
        return self._clocks(steps)[0] / DAY if self.style.decimals is None else None

    def instants(self, steps: np.ndarray) -> np.ndarray:
        """Dates as datetime64, in UTC if they have a zone."""
        return self._clocks(steps)[1].astype("M8[ms]").astype("M8[us]")

    def times(self, steps: np.ndarray) -> np.ndarray:
        """The cells to write, in the column's own style. Times with a zone are ISO text."""
        distinct, codes = np.unique(steps, return_inverse=True)
        (local, utc), style = self._clocks(distinct), self.style
        if style.decimals is not None:
            return (local.round(style.decimals) if style.decimals else local.astype(int))[codes]
        clocks = local.astype("M8[ms]")
        if style.period:
            form = _PERIODS[style.period][2]
            texts = [c.strftime(form.format(quarter=(c.month + 2) // 3)) for c in clocks.tolist()]
            if style.is_digits:
                return np.array([int(re.sub(r"\D", "", text)) for text in texts])[codes]
        elif self.zone:
            zones = (dt.timezone(dt.timedelta(milliseconds=offset)) for offset in local - utc)
            pairs = zip(clocks.tolist(), zones, strict=True)
            texts = [clock.replace(tzinfo=zone).isoformat() for clock, zone in pairs]
        else:
            firsts = self.grid.times(np.arange(2))
            unit = "us" if (firsts % SECOND).any() else "s" if (firsts % DAY).any() else "D"
            return clocks.astype(f"M8[{unit}]")[codes]
        return np.array(texts, object)[codes]

    def may_repeat(self, steps: np.ndarray) -> Mask:
        """Mark the local times that come twice where clocks go back, on an autumn Sunday."""
        if self.style.decimals is not None or self.is_in_utc or self.grid.size > HOUR:
            return np.zeros(len(steps), bool)
        times = self.grid.times(steps)
        dates, hours = as_dates(times), times % DAY // HOUR
        # That Sunday is within a week of the start of April, October or November.
        before, after = ((dates + days).astype("M8[M]").astype(int) % 12 + 1 for days in (-7, 7))
        is_autumn = (before != after) & np.isin(after, (4, 10, 11))
        return is_autumn & np.is_busday(dates, "Sun") & (hours >= 1) & (hours <= 3)

    def steps_of(self, parsed: ParsedTable, name: str) -> np.ndarray:
        """The steps of another table's times. A blank, or a time off the grid, has -1."""
        cells = DistinctCells(parsed[name])
        times, offsets, style = _read_times(cells, parsed, self.style)
        if (style.decimals is None) != (self.style.decimals is None):
            kind = "a date" if self.style.decimals is None else "a number"
            cells.refuse(~np.isnan(times), f"is not {kind}. Write the times of both tables alike.")
        if self.zone and self.is_in_utc:
            times = np.where(np.isnan(offsets), self.zone.in_utc(times), times - offsets)
        return _whole_steps(self.grid, times)[cells.codes]

    def _clocks(self, steps: np.ndarray) -> tuple[Floats, Floats]:
        """The local times, and those in UTC."""
        times = self.grid.times(steps)
        if self.zone and self.is_in_utc:
            return times + self.zone.offsets_at(times), times
        return times, self.zone.in_utc(times) if self.zone else times


def read_timeline(parsed: ParsedTable, name: str) -> tuple[Timeline, np.ndarray]:
    """Find the grid of a column's times. Return it with each row's step, from 0.

    A row at a time that is nearly always closed, such as a Saturday among business days, has -1.
    """
    cells = DistinctCells(parsed[name])
    times, offsets, style = _read_times(cells, parsed, None)
    if np.isnan(times)[cells.codes].any():
        cells.refuse(np.isnan(times), "is not a time. Fill it in, or delete the row.")
    are_dates = style.decimals is None
    refuse_codes(cells, times / DAY if are_dates else times, "time", are_dates)
    grid, zone, is_in_utc = _find_grid(cells, times, style), None, False
    if not np.isnan(offsets).all():
        utc = times - np.nan_to_num(offsets)
        instants, firsts = np.unique(utc[1:], return_index=True)
        zone = _Zone(cells.values.zone, instants, (times - utc)[1:][firsts])
        # Days and opening hours keep to local clocks, unless they have fewer times of day in UTC.
        is_in_utc = len(np.unique(utc % DAY)) < len(np.unique(times % DAY))
        is_in_utc |= grid.size <= HOUR and grid.cycle == 1
        if is_in_utc:
            times, grid = utc, _find_grid(cells, utc, style)
    _refuse_empty_grid(cells, grid.steps(times))
    timeline = Timeline(grid.unit(), grid.seasons(), grid, style, zone, is_in_utc)
    return timeline, _whole_steps(grid, times)[cells.codes]


def _whole_steps(grid: TimeGrid, times: Floats) -> np.ndarray:
    return np.nan_to_num(grid.steps(times), nan=-1).clip(-1, 2**31 - 1).astype(np.int32)


def _read_times(
    distinct: Cells, parsed: ParsedTable, first_style: _Style | None
) -> tuple[Floats, Floats, _Style]:
    """Each cell's number or local time, and its offset from UTC or NaN.

    A second table is read in the `first_style`, since 202401 may be a month or a week.
    """
    cells, numbers = distinct, distinct.numbers(parsed.decimal([distinct.name]))
    if are_numbers := not numbers.bad.any():
        values = numbers.values
        digits = [f"{value:.12g}" for value in values[~np.isnan(values)].tolist()]
        for period, (pattern, as_text, _) in _PERIODS.items():
            may_be = first_style is None or first_style.period == period
            if may_be and digits and all(re.fullmatch(pattern, text) for text in digits):
                texts = [re.sub(pattern, as_text, f"{value:.0f}") for value in values.tolist()]
                cells = Cells.of_array(distinct.name, np.array(texts))
                break
        else:
            exact = (
                n for n in range(_MAX_DECIMALS) if not (abs(values.round(n) - values) > 0).any()
            )
            return values, values * np.nan, _Style(decimals=next(exact, _MAX_DECIMALS))
    first_style = first_style or _Style()
    dates, order, bad = cells.settled_dates(parsed.table.date_order or first_style.date_order)
    distinct.refuse(
        numbers.bad if 0 < numbers.bad.sum() < bad.sum() else bad,
        f"is not a time: {option('time')} takes a column of numbers, or one of dates such as "
        "2024-01-31. Correct the cell, or choose another column.",
    )
    years = first_style.years or dates.fitted_years()
    utc, offsets = np.round(dates.days(order, years, None) * DAY), dates.offset * SECOND
    if zone := cells.values.zone:  # Such a column holds its times in UTC.
        offsets = zone_offsets(utc / SECOND, zone) * SECOND
    style = _Style(None, period if are_numbers else _period_of(cells), are_numbers, order, years)
    return utc + np.nan_to_num(offsets), offsets, style


def _period_of(cells: Cells) -> str | None:
    """Tell 2024-01, 2024-W01 and 2024 Q1 from dates."""
    if not (texts := cells.values.texts):
        return None
    shapes = {"week": r"W\d\d\s*$", "quarter": "[Qq][1-4]"}
    alike = (name for name, shape in shapes.items() if all(re.search(shape, t) for t in texts))
    return "month" if all(map(is_month, texts)) else next(alike, None)


def _find_grid(cells: Cells, times: Floats, style: _Style) -> TimeGrid:
    ordered = np.unique(times[1:])
    if style.decimals is not None:
        is_short = ordered[-1] - ordered[0] <= _MAX_YEARS or "year" in cells.name.lower()
        grid = grid_of_numbers(ordered, ordered[0] >= 1500 and ordered[-1] < 2200 and is_short)
    elif style.period == "week":
        grid = TimeGrid(ordered[0], WEEK).coarsened(ordered)
    else:
        grid = grid_of_dates(ordered)
    if style.period == "quarter":  # A single one would pass for a month.
        grid = replace(grid, size=max(grid.size, 3 * MONTH))
    step = grid.unit() if grid.scale else f"{grid.size:g}"
    is_off = np.isnan(grid.steps(times)) & ~np.isnan(times)
    cells.refuse(is_off, f"is off the other times' grid (step: {step}). {_REMEDY}")
    if style.period == "month" and grid.size == 13 * MONTH:
        cells.refuse(times == ordered[0], "seems to be a fiscal year. Give its first year alone.")
    return without_closed_slots(grid, ordered)


def _refuse_empty_grid(cells: Cells, steps: Floats) -> None:
    filled = np.unique(steps[~np.isnan(steps)])
    if not len(gaps := np.diff(filled)):
        return
    if np.median(gaps) > _MAX_USUAL_GAP:
        words = "and the other times are not evenly spaced, so they have no step."
        cells.refuse(steps == filled[gaps.argmin() + 1], f"{words} {_REMEDY}")
    widest = int(gaps.argmax())
    is_before_last = widest == len(gaps) - 1 and len(gaps) >= _MIN_TIMES
    limit = _MAX_LAST_GAP if is_before_last else _MAX_GAP
    if gaps[widest] > limit * (1 + gaps.sum() - gaps[widest]):
        cells.refuse(
            steps == filled[widest + (2 * widest >= len(gaps))],  # On the side with fewer times.
            f"is {gaps[widest]:,.0f} steps from the other times. Correct the cell, or delete the "
            "rows on one side of that gap.",
        )
