"""Series as rows of a table: the values before an origin, and the values that followed it.

Global models learn the errors of each series' own Theta forecast. Where they have little to learn
from, they then stay near a sensible forecast.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from starhull._runtime import slices
from starhull.forecasting._history import History, Origins, Statistics
from starhull.forecasting._job import Job, TooLittleHistory
from starhull.forecasting._local import THETA, Smoothing

_MIN_WINDOWS = 30
_MIN_SERIES_TO_RANK = 20
_MIN_KNOWN = 4  # A window needs this many values before its origin.
_WINDOWS_TO_COMPARE = 3_000
_VALUES_TO_COMPARE = 300_000
_FAR_CLOSER = 1.5  # The last value is noisier than the last season, so it must win by this factor.
_LEAST_GAIN_OF_LOGS = 0.01  # Short of about twice this share, global models do better without them.
_LONGEST_REACH = 1_000  # Of a window's mean and scale,
_SEASONS_IN_REACH = 5  # or this many seasons if that is more.
_MAX_SCORE = 1e4  # A very regular series can stray this many scales from its level.
_MAX_CHANGE = 40.0  # Changes are clipped to this many scales, so that no outlier rules a fit.
_SOFT_LIMIT = 3.0  # Squashed features grow only logarithmically beyond this.
_CELLS_AT_ONCE = 3_000_000  # To predict. A step counts as 20, since trees give it a row.
# A window's chance is 1 / (its age + a delay), which is this many horizons, or this many steps.
_DELAY_HORIZONS = 10
_MIN_DELAY = 100


@dataclass(frozen=True, eq=False)
class Windows:
    """The last `length` values before each origin, as scores: less their level, over their scale.

    Their changes are taken over a `season`, which is 1 if the series have only a weak one.
    """

    job: Job
    origins: Origins
    length: int
    season: int
    form: Smoothing
    theta: np.ndarray

    def at(self, origins: Origins) -> Self:
        return replace(self, origins=origins, theta=self.form(replace(self.job, origins=origins)))

    def forecast(self, predict_errors: Callable[[Self], np.ndarray]) -> np.ndarray:
        """From the job's origins, in batches: Theta's forecasts, with their predicted errors."""
        origins, forecasts = self.job.origins, []
        for rows in slices(
            len(origins.cells), _CELLS_AT_ONCE // (self.length + 20 * self.job.horizon)
        ):
            windows = self.at(origins.take(rows))
            forecasts.append(windows.theta + windows.scale[:, None] * predict_errors(windows))
        return np.vstack(forecasts)

    @cached_property
    def shortened(self) -> Self:
        length = max(2 * self.season, self.history.season, self.job.horizon, 6)
        return replace(self, length=length)

    @property
    def history(self) -> History:
        return self.job.history

    def _statistics(self, reach: int) -> Statistics:
        return self.history.statistics(self.origins, self.season, reach, self.job.power)

    @cached_property
    def recent(self) -> Statistics:
        return self._statistics(self.length + self.season)

    @cached_property
    def overall(self) -> Statistics:
        return self._statistics(max(_LONGEST_REACH, _SEASONS_IN_REACH * self.season))

    @cached_property
    def level(self) -> np.ndarray:
        return self._statistics(self.season).mean[:, None]

    @cached_property
    def scale(self) -> np.ndarray:
        """It is 0 for a series that has never changed, which no model then corrects."""
        return (self.recent.scale + self.overall.scale) / 2

    def scaled(self, differences: np.ndarray, limit: float = _MAX_CHANGE) -> np.ndarray:
        scores = differences / np.where(self.scale > 0, self.scale, np.inf)[:, None]
        return scores.clip(-limit, limit, out=scores).astype(np.float32)

    @cached_property
    def lags(self) -> np.ndarray:
        """The window itself, from its oldest value."""
        values = self.history.lagged(self.origins, np.arange(self.length, 0, -1))
        return self.scaled(values - self.level, _MAX_SCORE)

    @cached_property
    def echoes(self) -> list[np.ndarray]:
        """From a season longer than `season`, if there is one.

        The first two are the changes that followed the same moment of its last two rounds. The
        third is how the time before that moment differed from the time before this one.
        """
        season, origins, steps = self.season, self.origins, np.arange(self.job.horizon)
        longest = max(self.history.seasons, default=1) // season * season
        if longest <= season:
            return []
        lagged, echoes = partial(self.history.lagged, origins), []
        ages = (origins.cells - self.history.panel.starts[origins.series])[:, None]
        for lag in (longest, 2 * longest):
            changes = lagged(lag - steps % longest) - lagged(lag + season - steps % season)
            echoes.append(self.scaled(changes) * (ages > lag))
        lags = np.arange(max(season, len(steps)), 0, -1)
        differences = lagged(lags + longest) - lagged(lags)
        differences -= differences[:, -1:] * (season == 1)
        return [*echoes, self.scaled(differences) * (ages > longest)]

    @cached_property
    def means(self) -> np.ndarray:
        """Of the window and of a longer past, and then the slope that the latter implies."""
        means = np.column_stack([self.recent.mean, self.overall.mean]) - self.level
        slope = means[:, 1] * 4 * self.season / self.overall.n_values.clip(self.season)
        return self.scaled(np.column_stack([means, slope]), _MAX_SCORE)

    @cached_property
    def signed(self) -> np.ndarray:
        """The features that would change sign with the series."""
        lags, season = self.lags, self.season
        changes = (lags[:, season:] - lags[:, :-season]).clip(-_MAX_CHANGE, _MAX_CHANGE)
        theta = self.scaled(self.theta - self.history.last_season(self.origins, season))
        return np.hstack([changes, lags[:, -season:], theta, *self.echoes, self.means])

    @cached_property
    def squashed(self) -> np.ndarray:
        """Those and all the lags, kept to a size that suits a network."""
        features = np.hstack([self.lags[:, : -self.season], self.signed])
        # This is arcsinh, which NumPy vectorises only with AVX-512.
        sizes = np.abs(features) / _SOFT_LIMIT
        sizes += np.sqrt(sizes * sizes + 1)
        return np.copysign(_SOFT_LIMIT * np.log(sizes, out=sizes), features, out=features)

    @cached_property
    def unsigned(self) -> np.ndarray:
        """How noisy the series is, lately and for its size, and how much of it is known."""
        recent, overall, scale = self.recent, self.overall, np.where(self.scale > 0, self.scale, 1)
        columns = (
            np.log(recent.scale / scale + 0.05),
            np.log(overall.step_change / scale + 0.05),
            np.log(np.minimum(np.abs(self.level[:, 0]) / scale, _MAX_SCORE) + 0.3) - 2,
            recent.n_values / (self.length + self.season),
            # A count with no cap would tell the date, which models then learn by heart.
            np.log(np.minimum(overall.n_values, 2 * self.length) + 1) - 4,
        )
        return np.column_stack(columns).astype(np.float32)

    @cached_property
    def relative_size(self) -> np.ndarray:
        """Where each level lies among all the series' last training levels. With few it is 0."""
        series = np.flatnonzero(self.job.sizes)
        if len(series) < _MIN_SERIES_TO_RANK:
            return np.zeros(len(self.level))
        latest = Origins(series, self.job.training_ends[series])
        levels = self.history.statistics(latest, 1, self.season).mean, self.level[:, 0]
        least = 1e-3 * np.median(np.abs(levels[0])) + 1e-300
        others, logs = (np.log(np.abs(level) + least) for level in levels)
        low, middle, high = np.quantile(others, [0.16, 0.5, 0.84])
        return np.arcsinh((logs - middle) / max((high - low) / 2, 0.3)) / 2

    def of_column(self, values: np.ndarray, lags: np.ndarray) -> np.ndarray:
        """Another column so many cells before each origin, or NaN before the series starts."""
        cells = self.origins.cells[:, None] - lags
        is_inside = cells >= self.history.panel.starts[self.origins.series, None]
        return np.where(is_inside, values[cells.clip(0)], np.nan)


@dataclass(frozen=True, eq=False)
class Examples:
    """Windows to learn from, with the `values` that followed. An unknown one has the weight 0."""

    windows: Windows
    values: np.ndarray
    weights: np.ndarray

    @cached_property
    def errors(self) -> np.ndarray:
        """Theta's, on each window's scale."""
        return np.nan_to_num(self.windows.scaled(self.values - self.windows.theta))


def draw_examples(
    job: Job, max_windows: int, max_cells: float, rng: np.random.Generator
) -> Examples:
    """Windows of the training values. Each series counts equally, as in MASE."""
    history, horizon = job.history, job.horizon
    season, form = _choose_form(job, rng)
    length = max(3 * season, 2 * horizon, history.season + horizon, 12)
    count = int(np.clip(max_cells / (length + 2 * horizon), 10 * _MIN_WINDOWS, max_windows))
    origins, repeats, values = _draw_origins(job, season + 2, count, rng)
    windows = Windows(job, origins, length, season, form, np.empty(0)).at(origins)
    weights = repeats * (windows.scale > 0) * (windows.recent.gap <= history.season)
    weights = weights * np.minimum(windows.overall.n_values / length, 1)  # Short ones mislead.
    weights = (~np.isnan(values) * weights[:, None]).astype(np.float32)
    if np.count_nonzero(weights.any(axis=1)) < _MIN_WINDOWS:
        raise TooLittleHistory
    return Examples(windows, values, weights / weights.mean())


def _draw_origins(
    job: Job, n_known: int, count: int, rng: np.random.Generator
) -> tuple[Origins, np.ndarray, np.ndarray]:
    """Distinct origins, how often each was drawn, and what followed, or NaN if not yet known."""
    ends, sizes = job.training_ends, (job.sizes - max(n_known, _MIN_KNOWN)).clip(0)
    if sizes.sum() < _MIN_WINDOWS:
        raise TooLittleHistory
    usable = rng.permutation(np.flatnonzero(sizes))
    # A series' draws are spread evenly, so that the repeats of a short one are nearly equal.
    rounds, places = np.divmod(np.arange(count), len(usable))
    series, shares = usable[places], (rounds + rng.random(count)) / np.bincount(places)[places]
    delay = max(_DELAY_HORIZONS * job.horizon, _MIN_DELAY)
    ages = (delay * np.expm1(shares * np.log1p(sizes[series] / delay))).astype(int)
    cells, first, repeats = np.unique(ends[series] - 1 - ages, True, return_counts=True)
    later = cells[:, None] + np.arange(job.horizon)
    values = np.where(later < ends[series[first], None], job.history.panel.values[later], np.nan)
    return Origins(series[first], cells), repeats, values


def _choose_form(job: Job, rng: np.random.Generator) -> tuple[int, Smoothing]:
    """The windows' season and the form of Theta, by which do better on a sample."""
    history = job.history
    count = min(_WINDOWS_TO_COMPARE, _VALUES_TO_COMPARE // job.horizon)
    origins, _, values = _draw_origins(job, history.season, count, rng)
    naive = [history.last_season(origins, season) for season in (history.season, 1)]
    forms = Smoothing(THETA), Smoothing(THETA, takes_logs=True)
    seasonal, last, additive, multiplicative = (
        np.nansum(np.abs(values - forecasts), axis=1)
        for forecasts in (*naive, *(form(replace(job, origins=origins)) for form in forms))
    )
    season = 1 if np.mean(seasonal > _FAR_CLOSER * last) > 0.5 else history.season
    gains = (additive - multiplicative) / (additive + multiplicative + 1e-300)
    return season, forms[int(gains.mean() > _LEAST_GAIN_OF_LOGS)]
