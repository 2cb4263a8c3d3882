"""Series as rows of a table: the values before an origin, and the values that followed it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from starhull.forecasting._history import History, Origins, Statistics
from starhull.forecasting._job import Job, TooLittleHistory

_MIN_WINDOWS = 30
_MIN_KNOWN = 4  # A window needs this many values before its origin.
_WINDOWS_TO_COMPARE = 3_000  # These show whether the last season or the last value is closer.
_LONGEST_REACH = 1_000  # Of a window's mean and scale,
_SEASONS_IN_REACH = 5  # or this many seasons if that is more.
_MAX_SCORE = 1e4  # A very regular series strays this many scales from its level.
_MAX_CHANGE = 40.0  # Changes are clipped to this many scales, so that no outlier rules a fit.
_RECENCY = 0.25  # A window's chance falls as this power of its age.


@dataclass(frozen=True, eq=False)
class Windows:
    """The last `length` values before each origin, less their level and over their scale.

    Models learn the changes from the last `season` of them, which may be the last value alone.
    """

    history: History
    origins: Origins
    length: int
    season: int
    power: int

    def at(self, origins: Origins) -> "Windows":
        return replace(self, origins=origins)

    @cached_property
    def recent(self) -> Statistics:
        return self.history.statistics(
            self.origins, self.season, self.length + self.season, self.power
        )

    @cached_property
    def overall(self) -> Statistics:
        reach = max(_LONGEST_REACH, _SEASONS_IN_REACH * self.season)
        return self.history.statistics(self.origins, self.season, reach, self.power)

    @cached_property
    def level(self) -> np.ndarray:
        return self.history.statistics(self.origins, 1, self.season).mean

    @cached_property
    def scale(self) -> np.ndarray:
        """It is 0 for a series that has never changed, whose forecast is then its level."""
        return (self.recent.scale + self.overall.scale) / 2

    def to_scores(self, values: np.ndarray) -> np.ndarray:
        scale = np.where(self.scale > 0, self.scale, np.inf)[:, None]
        scores = (values - self.level[:, None]) / scale
        return scores.clip(-_MAX_SCORE, _MAX_SCORE, out=scores).astype(np.float32)

    def to_values(self, changes: np.ndarray) -> np.ndarray:
        naive = self.history.last_season(self.origins, self.season)
        return naive + self.scale[:, None] * changes

    @cached_property
    def lags(self) -> np.ndarray:
        """The window itself, from its oldest value."""
        return self.to_scores(self.history.lagged(self.origins, np.arange(self.length, 0, -1)))

    @cached_property
    def naive(self) -> np.ndarray:
        return self.lags[:, np.arange(self.history.panel.horizon) % self.season - self.season]

    @cached_property
    def echo(self) -> np.ndarray:
        """The changes that followed the same moment of the longest season. There may be none."""
        history, season, origins = self.history, self.season, self.origins
        longest = max(history.seasons, default=1) // season * season
        if longest <= season:
            return self.lags[:, :0]
        steps = np.arange(history.panel.horizon)
        then = history.lagged(origins, longest - steps % longest)
        before = history.lagged(origins, longest + season - steps % season)
        has_echo = origins.cells - history.panel.starts[origins.series] > longest
        changes = self.to_scores(then - before + self.level[:, None]) * has_echo[:, None]
        return changes.clip(-_MAX_CHANGE, _MAX_CHANGE)

    @cached_property
    def means(self) -> np.ndarray:
        """Of the window, and of a longer past. The last is the slope from there, per horizon."""
        means = self.to_scores(np.column_stack([self.recent.mean, self.overall.mean]))
        slope = means[:, 1] * (4 * self.season / self.overall.count.clip(self.season))
        return np.column_stack([means, slope.astype(np.float32)])

    @cached_property
    def signed(self) -> np.ndarray:
        """The features that would change sign with the series."""
        lags, season = self.lags, self.season
        changes = (lags[:, season:] - lags[:, :-season]).clip(-_MAX_CHANGE, _MAX_CHANGE)
        return np.hstack([changes, lags[:, -season:], self.echo, self.means])

    @cached_property
    def unsigned(self) -> np.ndarray:
        """How noisy the series is, lately and for its size, and how much of it is known."""
        recent, overall, scale = self.recent, self.overall, np.where(self.scale > 0, self.scale, 1)
        columns = (
            np.log(recent.scale / scale + 0.05),
            np.log(overall.step_change / scale + 0.05),
            np.log(np.minimum(np.abs(self.level) / scale, _MAX_SCORE) + 0.3) - 2,
            recent.count / (self.length + self.season),
            np.log(overall.count + 1) - 4,
        )
        return np.column_stack(columns).astype(np.float32)

    def of_column(self, values: np.ndarray, lags: np.ndarray) -> np.ndarray:
        """Another column so many cells before each origin, or NaN before the series starts."""
        cells = self.origins.cells[:, None] - lags
        is_inside = cells >= self.history.panel.starts[self.origins.series, None]
        return np.where(is_inside, values[cells.clip(0)], np.nan)


@dataclass(frozen=True, eq=False)
class Examples:
    """Windows to learn from, with the changes that followed. An unknown one has the weight 0."""

    windows: Windows
    changes: np.ndarray
    weights: np.ndarray


def draw_examples(
    job: Job, max_windows: int, max_cells: float, rng: np.random.Generator, is_long: bool = True
) -> Examples:
    """Windows that end before the cut. Each series counts equally, as in MASE."""
    history, horizon = job.history, job.horizon
    season = history.season if _is_last_season_closer(job, rng) else 1
    length = max(3 * season, 2 * horizon, 12) if is_long else max(2 * season, horizon, 6)
    length = max(length, history.season + horizon * is_long)
    count = int(np.clip(max_cells / (length + 2 * horizon), 10 * _MIN_WINDOWS, max_windows))
    origins, repeats, values = _draw_origins(job, season + 2, count, rng)
    windows = Windows(history, origins, length, season, job.power)
    weights = repeats * (windows.scale > 0) * (windows.recent.gap <= history.season)
    weights = (~np.isnan(values) * weights[:, None]).astype(np.float32)
    if np.count_nonzero(weights.any(axis=1)) < _MIN_WINDOWS:
        raise TooLittleHistory
    changes = np.nan_to_num(windows.to_scores(values) - windows.naive)
    return Examples(windows, changes.clip(-_MAX_CHANGE, _MAX_CHANGE), weights / weights.mean())


def _draw_origins(
    job: Job, n_known: int, count: int, rng: np.random.Generator
) -> tuple[Origins, np.ndarray, np.ndarray]:
    """Distinct origins, how often each was drawn, and what followed, with NaN after the cut."""
    panel, ends = job.history.panel, job.training_ends
    sizes = (ends - panel.starts - max(n_known, _MIN_KNOWN)).clip(0)
    if not sizes.any():
        raise TooLittleHistory
    usable = rng.permutation(np.flatnonzero(sizes))
    # A series' draws are spread evenly, so that the repeats of a short one are nearly equal.
    rounds, places = np.divmod(np.arange(count), len(usable))
    series, shares = usable[places], (rounds + rng.random(count)) / np.bincount(places)[places]
    ages = (sizes[series] * shares ** (1 / (1 - _RECENCY))).astype(int)
    cells, first, repeats = np.unique(ends[series] - 1 - ages, True, return_counts=True)
    later = cells[:, None] + np.arange(job.horizon)
    values = np.where(later < ends[series[first], None], panel.values[later], np.nan)
    return Origins(series[first], cells), repeats, values


def _is_last_season_closer(job: Job, rng: np.random.Generator) -> bool:
    history = job.history
    origins, _, values = _draw_origins(job, history.season, _WINDOWS_TO_COMPARE, rng)
    seasonal, last = (
        np.nansum(np.abs(values - history.last_season(origins, season)), axis=1)
        for season in (history.season, 1)
    )
    # The last value is a noisier start, so it has to be far closer.
    return bool(np.mean(seasonal > 1.5 * last) < 0.5)
