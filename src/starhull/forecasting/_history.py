"""What is known of a series at an origin. Candidates see the past only through this module."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from starhull._runtime import kernel
from starhull.forecasting._panel import Panel

_DAYS_IN_YEAR = 365.2425
_MIN_CHANGES = 3  # Fewer seasonal changes give no scale, and changes from step to step stand in.
_RECENT_CHANGE_WEIGHT = 0.3  # Of the latest seasonal change, in the drift that fills a gap.


class Origins(NamedTuple):
    """Moments to forecast from: for each, a series and the first cell that is not yet known."""

    series: np.ndarray
    cells: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Origins":
        return Origins(self.series[rows], self.cells[rows])


class Statistics(NamedTuple):
    """Of the values before each origin. `gap` counts the unknown ones since the last."""

    n_values: np.ndarray
    mean: np.ndarray
    least: np.ndarray
    greatest: np.ndarray
    gap: np.ndarray
    step_change: np.ndarray
    n_seasonal_changes: np.ndarray
    seasonal_change: np.ndarray

    @property
    def scale(self) -> np.ndarray:
        """The denominator of MASE. It is 0 only for a series that has never changed."""
        is_seasonal = (self.n_seasonal_changes >= _MIN_CHANGES) & (self.seasonal_change > 0)
        return np.where(is_seasonal, self.seasonal_change, self.step_change)


@dataclass(frozen=True, eq=False)
class History:
    """A panel with its `seasons`. In `filled`, each unknown value is guessed from earlier ones."""

    panel: Panel
    seasons: tuple[int, ...]
    filled: np.ndarray

    @classmethod
    def of(cls, panel: Panel, seasons: tuple[int, ...]) -> Self:
        filled = panel.values
        if np.isnan(filled).sum() > len(panel) * panel.horizon:
            _fill_gaps(filled := filled.copy(), panel.starts, panel.ends, (*seasons, 1)[0])
        return cls(panel, seasons, filled)

    @property
    def season(self) -> int:
        return (*self.seasons, 1)[0]

    def lagged(self, origins: Origins, lags: np.ndarray) -> np.ndarray:
        """The values so many cells before each origin. Its first season stands for any earlier."""
        starts, ends = self.panel.starts[origins.series, None], origins.cells[:, None]
        ages = ends - starts - lags
        np.remainder(ages, self.season, out=ages, where=ages < 0)
        return self.filled[np.minimum(starts + ages, ends - 1)]

    def last_season(self, origins: Origins, season: int) -> np.ndarray:
        """The last `season` values, repeated through the horizon."""
        return self.lagged(origins, season - np.arange(self.panel.horizon) % season)

    def statistics(
        self, origins: Origins, season: int, reach: int = 2**62, power: int = 1
    ) -> Statistics:
        """Of the last `reach` cells. With a `power` of 2, a change is a root mean square."""
        starts = np.maximum(self.panel.starts[origins.series], origins.cells - reach)
        columns = np.empty((len(Statistics._fields), len(starts)))
        _describe(self.panel.values, self.filled, starts, origins.cells, season, power, columns)
        return Statistics(*columns)

    def steps(self, series: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Where cells lie on the timeline."""
        return self.panel.first_steps[series] + cells - self.panel.starts[series]

    @cached_property
    def first_moments(self) -> np.ndarray:
        """When each series starts, on a clock that they all share.

        That is the timeline, unless they all start together and end apart. They were then numbered
        from their starts, as in a competition, and are taken to end together.
        """
        panel = self.panel
        return panel.first_steps if np.ptp(panel.first_steps) else panel.starts - panel.ends

    def moments(self, series: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return self.first_moments[series] + cells - self.panel.starts[series]

    def on_local_clock(self, origins: Origins, forecasts: np.ndarray) -> np.ndarray:
        """Where clocks change within the horizon, moves the daily pattern with them."""
        timeline, ahead = self.panel.timeline, np.arange(self.panel.horizon)
        if not timeline.is_in_utc or not 1 < self.season <= len(ahead):
            return forecasts
        firsts, places = np.unique(self.steps(*origins), return_inverse=True)
        steps = firsts[:, None] + np.arange(-1, len(ahead))
        local = np.reshape(np.asarray(timeline.days(steps.ravel())), steps.shape)
        step = np.ptp(timeline.instants(np.arange(2))) / np.timedelta64(1, "D")
        sources = np.rint((local[:, 1:] - local[:, :1]) / step).astype(int) - 1
        sources = np.where(sources < len(ahead), sources, sources - self.season).clip(0, ahead[-1])
        return np.take_along_axis(forecasts, sources[places], axis=1)

    def phases(self, steps: np.ndarray) -> list[np.ndarray]:
        """How far each step is through each season, from 0 to 1."""
        phases, timeline = [], self.panel.timeline
        days = timeline.days(steps)
        for season in self.seasons:
            phase = steps % season / season
            # Steps drift from the calendar: years are not whole days or weeks, and clocks change.
            if days is not None and season > 12:
                length = round(np.ptp(np.asarray(timeline.days(np.array([0, season])))))
                period = _DAYS_IN_YEAR if 360 < length < 370 else length
                phase = days / period % 1 if period else phase
            phases.append(phase)
        return phases


@kernel
def _fill_gaps(values: np.ndarray, starts: np.ndarray, ends: np.ndarray, season: int) -> None:
    """A gap repeats the season before it, moved by the recent drift. Fills never change sign."""
    for series in range(len(starts)):
        drift, least, gap = 0.0, 0.0, 0
        for cell in range(starts[series], ends[series]):
            has_season = season > 1 and cell - season >= starts[series]
            if not np.isnan(values[cell]):
                least, gap = min(least, values[cell]), 0
                if has_season:
                    drift += _RECENT_CHANGE_WEIGHT * (values[cell] - values[cell - season] - drift)
            elif has_season:
                gap += 1
                before = values[cell - season]
                moved = before + drift * (gap <= season)
                values[cell] = moved if least < 0 else max(moved, before / 2)
            else:
                values[cell] = values[cell - 1]


@kernel(reorder=True)
def _describe(
    values: np.ndarray,
    filled: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    season: int,
    power: int,
    out: np.ndarray,
) -> None:
    """Fills a column of `out` for each range of cells, with the fields of `Statistics`."""
    for index in range(len(starts)):
        past, guessed = values[starts[index] : ends[index]], filled[starts[index] : ends[index]]
        count, gap, total, previous, steps = 0, 0, 0.0, np.nan, 0.0
        least = greatest = guessed[0]
        for cell in range(len(past)):
            least, greatest = min(least, guessed[cell]), max(greatest, guessed[cell])
            total, gap = total + guessed[cell], gap + 1
            if not np.isnan(past[cell]):
                change = abs(past[cell] - previous) if count else 0.0
                steps += change * change if power == 2 else change
                count, gap, previous = count + 1, 0, past[cell]
        n_changes, changes = 0, 0.0
        for cell in range(season, len(past)):
            change = abs(past[cell] - past[cell - season])
            if not np.isnan(change):
                n_changes += 1
                changes += change * change if power == 2 else change
        out[0, index], out[1, index] = count, total / len(past)
        out[2, index], out[3, index], out[4, index] = least, greatest, gap
        out[5, index] = (steps / max(count - 1, 1)) ** (1 / power)
        out[6, index], out[7, index] = n_changes, (changes / max(n_changes, 1)) ** (1 / power)
