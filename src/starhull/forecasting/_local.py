"""Candidates that fit each series alone: seasonal naive, Theta and exponential smoothing.

Smoothing runs a fixed grid of settings side by side, which vectorises, and averages their forecasts
by Akaike weights (Kolassa, 2011). That is far quicker than a search, and steadier on short series.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from starhull._runtime import kernel, raise_if_late, slices
from starhull.forecasting._job import Job

_LEVEL_RATES = (0.01, 0.03, 0.08, 0.15, 0.25, 0.4, 0.55, 0.7, 0.85, 1.0)
# The share of the decomposition's season to start from, and the rate at which the season learns.
_SEASONS = ((0.0, 0.0), (1.0, 0.0), (1.0, 0.1), (1.0, 0.25), (1.0, 0.5))
_MIN_REACH = 300  # Smoothing forgets older values, so it reads this many,
_SEASONS_IN_REACH = 10  # or this many seasons if that is more.
_VALUES_FOR_LEVEL = 40  # The first level is a weighted mean of these.
_ORIGINS_AT_ONCE = 2_000


class Trend(NamedTuple):
    """Its `rate` is a share of the level's. It starts at a share of the least-squares slope."""

    rate: float
    damping: float
    start: float


# Theta is simple smoothing with half of that slope as its drift (Hyndman and Billah, 2003).
THETA = (Trend(0.0, 1.0, 0.5),)
DAMPED = (
    Trend(0.0, 0.0, 0.0),
    Trend(0.0, 1.0, 1.0),
    Trend(0.02, 0.98, 1.0),
    Trend(0.05, 1.0, 1.0),
    Trend(0.1, 0.95, 1.0),
    Trend(0.1, 0.85, 1.0),
    Trend(0.3, 0.9, 1.0),
)


def seasonal_naive(job: Job) -> np.ndarray:
    return job.history.last_season(job.origins, job.history.season)


@dataclass(frozen=True)
class Smoothing:
    """Additive Holt-Winters. With `takes_logs`, a positive series is multiplicative instead."""

    trends: tuple[Trend, ...]
    takes_logs: bool = False

    def __call__(self, job: Job) -> np.ndarray:
        history, origins = job.history, job.origins
        starts = history.panel.starts[origins.series]
        return self.extend(history.filled, history.panel.values, starts, origins.cells, job)

    def extend(
        self, filled: np.ndarray, values: np.ndarray, starts: np.ndarray, ends: np.ndarray, job: Job
    ) -> np.ndarray:
        """Forecasts what follows each range of `filled`. Its fit is judged on `values` alone."""
        season = job.history.season
        starts = np.maximum(starts, ends - max(_MIN_REACH, _SEASONS_IN_REACH * season))
        settings = self._grid(season), season, self.takes_logs, job.power
        forecasts = np.empty((len(ends), job.horizon))
        for rows in slices(len(ends), _ORIGINS_AT_ONCE):
            raise_if_late()
            _smooth(filled, values, starts[rows], ends[rows], *settings, forecasts[rows])
        return forecasts

    @cache  # noqa: B019  (There are only a few of these.)
    def _grid(self, season: int) -> np.ndarray:
        """A column for each setting, with the rows that `_filter` names."""
        settings = product(_LEVEL_RATES, self.trends, _SEASONS if season > 1 else _SEASONS[:1])
        columns = [
            (alpha, alpha * rate, damping, start, gamma * (1 - 0.8 * alpha), share)
            for alpha, (rate, damping, start), (share, gamma) in settings
        ]
        return np.array(columns).T.copy()


@kernel
def _smooth(
    filled: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    grid: np.ndarray,
    season: int,
    takes_logs: bool,
    power: int,
    out: np.ndarray,
) -> None:
    for index in range(len(ends)):
        y = filled[starts[index] : ends[index]].copy()
        low, high = y.min(), y.max()
        is_log = takes_logs and low > 0
        # The filter sees values from 0 to 1, whatever their size.
        span = np.log(high / low) if is_log else high - low
        for t in range(len(y)):
            y[t] = (np.log(y[t] / low) if is_log else y[t] - low) / (span if span else 1.0)
        forecast = out[index]
        _filter(y, values[starts[index] : ends[index]], grid, season, power, forecast)
        for step in range(len(forecast)):
            # An exponential must not carry a trend far past all that the series has shown.
            rise = span * (min(forecast[step], 2.0) if is_log else forecast[step])
            forecast[step] = low * np.exp(rise) if is_log else low + rise


@kernel(internal=True)
def _decompose(y: np.ndarray, season: int, indices: np.ndarray) -> float:
    """Classical seasonal indices, shrunk by James and Stein's factor. Returns that factor."""
    if season < 2 or len(y) < season + 3:
        return 0.0
    counts, squares, half = np.zeros(season), 0.0, season // 2
    total = 0.0
    for t in range(season):
        total += y[t]
    for t in range(len(y)):
        # The mean of the season around t, or near an end that of the nearest whole season.
        first = min(max(t - half, 0), len(y) - season)
        if 0 < t - half <= len(y) - season:
            total += y[first + season - 1] - y[first - 1]
        is_centred = season % 2 == 0 and half <= t < len(y) - half
        deviation = y[t] - (total + ((y[t + half] - y[first]) / 2 if is_centred else 0.0)) / season
        indices[t % season] += deviation
        counts[t % season] += 1
        squares += deviation**2
    explained = 0.0
    for phase in range(season):
        explained += indices[phase] ** 2 / counts[phase]
    noise = max(squares - explained, 0.0) / (len(y) - season)
    factor = max(0.0, 1 - noise * (season - 1) / explained) if explained else 0.0
    for phase in range(season):
        indices[phase] *= factor / counts[phase]
    return factor


@kernel(internal=True, reorder=True)
def _filter(
    y: np.ndarray, values: np.ndarray, grid: np.ndarray, season: int, power: int, out: np.ndarray
) -> None:
    alpha, beta, damping, start, gamma, share = grid[0], grid[1], grid[2], grid[3], grid[4], grid[5]
    n, size, indices = len(y), grid.shape[1], np.zeros(season)
    factor = _decompose(y, season, indices)
    slope = 0.0
    for t in range(n if n > 2 else 0):
        slope += (t - (n - 1) / 2) * (y[t] - indices[t % season]) * 12 / (n * (n * n - 1.0))
    level, trend, errors = np.zeros(size), np.zeros(size), np.zeros(size)
    seasonal, weights = np.zeros(season * size).reshape(season, size), np.zeros(size)
    for t in range(min(n, _VALUES_FOR_LEVEL) - 1, -1, -1):
        value, index, rise = y[t], indices[t % season], slope * (t + 1)
        for j in range(size):
            weights[j] = 1 + (1 - alpha[j]) * weights[j]
            level[j] = value - share[j] * index - start[j] * rise + (1 - alpha[j]) * level[j]
    for j in range(size):
        level[j], trend[j] = level[j] / weights[j], start[j] * slope
        for phase in range(season):
            seasonal[phase, j] = share[j] * indices[phase]
    n_scored = 0.0
    for t in range(n):
        effect, is_scored = seasonal[t % season], 0.0 if t == 0 or np.isnan(values[t]) else 1.0
        n_scored += is_scored
        for j in range(size):
            trend[j] *= damping[j]
            error = y[t] - level[j] - trend[j] - effect[j]
            level[j] += trend[j] + alpha[j] * error
            trend[j] += beta[j] * error
            effect[j] += gamma[j] * error
            errors[j] += is_scored * (error * error if power == 2 else abs(error))
    best, total = np.inf, 0.0
    for j in range(size):
        n_parameters = 2 * (start[j] > 0) + (gamma[j] > 0) + share[j] * factor * (season - 1)
        weights[j] = n_scored / power * np.log(errors[j] + 1e-12) + n_parameters
        best = min(best, weights[j])
    for j in range(size):
        weights[j] = np.exp(best - weights[j])
        total += weights[j]
    for step in range(len(out)):
        effect, forecast = seasonal[(n + step) % season], 0.0
        for j in range(size):
            trend[j] *= damping[j]
            level[j] += trend[j]
            forecast += weights[j] * (level[j] + effect[j])
        out[step] = forecast / total
