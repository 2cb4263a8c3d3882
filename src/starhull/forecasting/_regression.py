"""A candidate that regresses each series on the calendar and on what is known ahead.

The effects are taken out of the history, what is left is smoothed, and they are put back.
"""

import numpy as np
from scipy.signal import lfilter

from starhull._runtime import raise_if_late
from starhull.forecasting._history import History
from starhull.forecasting._job import Job
from starhull.forecasting._local import DAMPED, THETA, Smoothing

_MIN_REACH = 1_500  # The last values that are read,
_SEASONS_IN_REACH = 4  # or this many of the longest season if that is more.
_N_HARMONICS = 10  # Of a season. With half its length, each step in it has its own effect.
_MAX_CATEGORIES = 30  # Of a known column. One with more is left to the trees.
_PENALTIES = 10.0 ** np.arange(-2, 3.1, 0.5)
_SMOOTHERS = Smoothing(THETA), Smoothing(DAMPED)
_MEMORY = 0.7  # Of the running mean: the weight that it keeps at each step.


def regression(job: Job) -> np.ndarray:
    history, panel, horizon = job.history, job.history.panel, job.horizon
    reach = max(_MIN_REACH, _SEASONS_IN_REACH * max(history.seasons, default=1))
    forecasts = np.empty((len(job.origins.cells), horizon))
    span, waves = None, np.empty(0)
    for index, (series, origin) in enumerate(zip(*job.origins, strict=True)):
        raise_if_late()
        start = max(panel.starts[series], origin - reach)
        steps = history.steps(series, np.array([start, origin + horizon])).tolist()
        if steps != span:  # Most series span the same times.
            span, waves = steps, _waves(history, np.arange(*steps), origin - start)
        y, values = history.filled[start:origin], panel.values[start:origin]
        is_log = y.min() > 0
        y = np.log(y) if is_log else y
        X = np.column_stack([waves, *_known_columns(history, start, origin)])
        effects = X @ _coefficients(X[: len(y)], y, ~np.isnan(values))
        ends = np.array([len(y)])
        rest = y - effects[: len(y)], values, 0 * ends, ends, job
        forecast = (
            np.mean([each.extend(*rest)[0] for each in _SMOOTHERS], axis=0) + effects[len(y) :]
        )
        forecasts[index] = np.exp(forecast.clip(max=y.max() + np.ptp(y))) if is_log else forecast
    return forecasts


def _waves(history: History, steps: np.ndarray, n_known: int) -> np.ndarray:
    """Fourier terms of each season that the series has been through. Faster ones are shrunk."""
    waves = [np.zeros((len(steps), 1))]
    for season, phase in zip(history.seasons, history.phases(steps), strict=True):
        if n_known > season:
            orders = np.arange(1, min(season // 2, _N_HARMONICS) + 1)
            angles = 2 * np.pi * phase[:, None] * orders
            waves += [np.sin(angles) / orders, np.cos(angles) / orders]
    return np.hstack(waves)


def _known_columns(history: History, start: int, origin: int) -> list[np.ndarray]:
    """Indicators of categories and blanks, and standardised numbers with a bend at their mean."""
    columns = []
    for _, cells, n_categories in history.panel.known:
        values, n_known = cells[start : origin + history.panel.horizon], origin - start
        if n_categories:
            codes = range(n_categories if n_categories <= _MAX_CATEGORIES else 0)
            columns += [3.0 * (values == code) for code in codes]
            continue
        if (values > 0).all():  # Prices act by their ratios.
            values = np.log(values)
        if np.isnan(values[:n_known]).any():
            columns.append(3.0 * np.isnan(values))
        if len(past := values[:n_known][~np.isnan(values[:n_known])]) and np.ptp(past):
            scores = np.nan_to_num((values - past.mean(dtype=float)) / past.std(dtype=float))
            columns += [3 * scores, np.abs(scores)]
    return columns


def _coefficients(X: np.ndarray, y: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Ridge regression of the surprises: what each value adds to a running mean of earlier ones.

    So a trend, or a shift of the level, is not taken for the effect of a column that drifts too.
    """
    both = np.column_stack([X, y])[is_known]
    both -= both[:1]
    both = lfilter([1, -1], [1, -_MEMORY], both, axis=0)[1:]
    if len(both) < 3:
        return np.zeros(X.shape[1])
    both -= both.mean(axis=0)
    products = both.T @ both
    variances, axes = np.linalg.eigh(products[:-1, :-1])
    scores, inverse = axes.T @ products[:-1, -1], 1 / (variances.clip(0) + _PENALTIES[:, None])
    # The penalty is the one with the highest marginal likelihood.
    residual = (products[-1, -1] - inverse @ scores**2).clip(1e-300)
    deviance = len(both) * np.log(residual) - np.log(inverse * _PENALTIES[:, None]).sum(axis=1)
    return axes @ (scores * inverse[deviance.argmin()])
