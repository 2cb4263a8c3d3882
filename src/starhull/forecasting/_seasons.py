"""The seasons of a panel: the calendar's, or those that its values show."""

import numpy as np

from starhull.forecasting._panel import Panel

_MAX_SEASON = 400  # That is sought in the values.
_MAX_SERIES = 300
_MAX_VALUES = 1_500  # Of each series.
_PENALTY = 2.5  # For each step of a season, in units of twice the log-likelihood.
_MIN_GAIN = 2.0  # For each series. Over a few of them chance gives more, up to this and
_CHANCE_GAIN = 6.0  # this together for one.
_SHARE_OF_MAIN = 0.5  # A season within the best one is the main one if it has this of its gain.


def find_seasons(panel: Panel) -> tuple[int, ...]:
    """A season counts once the longer series have been through it."""
    length = np.quantile(panel.ends - panel.starts, 0.75)
    if panel.timeline.seasons is not None:
        return tuple(season for season in panel.timeline.seasons if season + 2 <= length)
    surprises = _surprises(panel, int(min(length, _MAX_VALUES)))
    gains = {
        season: _gain(surprises, season)
        for season in range(2, min(_MAX_SEASON, int(length) // 2) + 1)
    }
    best = max(gains, key=gains.__getitem__, default=None)
    if best is None or gains[best] < _MIN_GAIN + _CHANCE_GAIN / np.sqrt(len(surprises)):
        return ()
    main = next(s for s in gains if best % s == 0 and gains[s] >= _SHARE_OF_MAIN * gains[best])
    return (main,) if main == best or best == 2 * main else (main, best)


def _surprises(panel: Panel, length: int) -> np.ndarray:
    """For some series, what a line and the value before leave of each value. Unknown ones are 0."""
    series = np.arange(len(panel))[:: 1 + len(panel) // _MAX_SERIES]
    surprises = np.zeros((len(series), length))
    for row, start, end in zip(surprises, panel.starts[series], panel.ends[series], strict=True):
        values = panel.values[max(start, end - length) : end]
        times = np.flatnonzero(~np.isnan(values[1:] + values[:-1]))
        if len(times) > 4 and (span := np.ptp(values[times + 1])):
            y, before = ((values[times + lag] - values[times[0]]) / span for lag in (1, 0))
            X = np.column_stack([np.ones(len(y)), times / len(values), before])
            residuals = y - X @ np.linalg.lstsq(X, y)[0]
            limit = 5 * np.abs(residuals).mean()
            row[times] = residuals.clip(-limit, limit) * (limit > 1e-9)
    return surprises


def _gain(surprises: np.ndarray, season: int) -> float:
    """How much better a series is fitted, on average, with a mean for each step of the season."""
    padded = np.pad(surprises, ((0, 0), (0, -surprises.shape[1] % season)))
    folded = padded.reshape(len(padded), -1, season)
    counts = np.count_nonzero(folded, axis=1)
    explained = (folded.sum(axis=1) ** 2 / counts.clip(1)).sum(axis=1)
    shares = (explained / (padded**2).sum(axis=1).clip(1e-300)).clip(max=0.999)
    n_free = (counts.sum(axis=1) - season).clip(0)
    return float((-n_free * np.log1p(-shares) - _PENALTY * (season - 1)).clip(0).mean())
