"""How far forecasts miss at each step: conformal quantiles of the backtest's scaled errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, stats

from starhull.forecasting._history import History, Origins
from starhull.mixing import conformal_quantile

_MIN_REACH = 12  # Of the recent values that give half of a series' scale.
_FEW_VALUES = 5  # So few can be equal by chance, and the series is then given a usual scale.
_USUAL_CHANGE = 0.2  # As a share of a series' size, if no other series shows it.
_ERRORS_TO_TRUST = 100  # With this many at a step, they count as much as the curve through all.
_LEAST_GROWTH = 0.02  # Powers of the step: the least, and that of a random walk.
_RANDOM_WALK = 0.5


def error_scales(history: History, origins: Origins) -> np.ndarray:
    """For each origin and step, a guess at the size of an error, from the series' own past."""
    season, horizon = history.season, history.panel.horizon
    overall = history.statistics(origins, season, power=2)
    recent = history.statistics(origins, season, max(3 * season, 2 * horizon, _MIN_REACH), 2)
    scales = sum(np.minimum(s.scale, s.step_change * np.sqrt(horizon)) for s in (overall, recent))
    sizes = np.abs(overall.mean)
    is_unknown = (scales == 0) & (overall.count < _FEW_VALUES)
    scales = np.where(is_unknown, _USUAL_CHANGE * sizes, scales / 2) * (1 + 2 / overall.count)
    # A series that has ended is forecast from further back.
    return scales[:, None] * np.sqrt(1 + overall.gap[:, None] / np.arange(1, horizon + 1))


@dataclass(frozen=True, eq=False)
class Errors:
    """The backtest's errors over their scales, and over their `growth` with the step."""

    scores: np.ndarray
    growth: np.ndarray

    @classmethod
    def of(cls, errors: np.ndarray, scales: np.ndarray, level: float) -> Self:
        """Growth is that of the sizes at `level`, so with many series each step has its quantile."""
        is_known = ~np.isnan(errors) & (scales > 0)
        scores = np.where(is_known, errors, np.nan) / np.where(is_known, scales, 1)
        counts, steps = is_known.sum(axis=0), np.arange(1, errors.shape[1] + 1)
        sizes = np.zeros(len(steps))
        if counts.any():
            sizes[counts > 0] = np.nanquantile(np.abs(scores[:, counts > 0]), level, axis=0)
        growth = steps**_RANDOM_WALK
        if (has_size := sizes > 0).sum() > 1:
            logs, weights = np.log(np.where(has_size, sizes, 1) / growth), counts * has_size
            slope, intercept = np.polyfit(np.log(steps), logs, 1, w=np.sqrt(weights))
            curve, trust = intercept + slope * np.log(steps), weights / (weights + _ERRORS_TO_TRUST)
            # Past the last step that was backtested, errors grow as a random walk's do.
            curve = curve[np.minimum(steps - 1, np.flatnonzero(has_size)[-1])]
            logs = trust * logs + (1 - trust) * curve + np.log(growth / steps**_LEAST_GROWTH)
            growth = np.exp(optimize.isotonic_regression(logs, weights=weights + 1e-3).x)
            growth *= steps**_LEAST_GROWTH
        return cls((scores / growth)[is_known], growth)

    def is_enough(self, level: float) -> bool:
        return bool(np.isfinite(conformal_quantile(self.scores, max(level, 1 - level))))

    def quantile(self, level: float, is_signed: bool) -> np.ndarray:
        """For each step, of the errors or of their sizes. With too few, of Student's t instead."""
        scores = self.scores if is_signed else np.abs(self.scores)
        if self.is_enough(level):
            return conformal_quantile(scores, level) * self.growth
        spread = np.sqrt((np.sum(scores**2) + self.growth[0] ** -2) / (len(scores) + 1))
        tail = level if is_signed else (1 + level) / 2
        return stats.t.ppf(tail, len(scores) + 3) * spread * self.growth

    def band(self, level: float, is_signed: bool) -> np.ndarray:
        """From a forecast to both ends, in scales. Unless `is_signed`, a past drift may reverse."""
        if not is_signed:
            return np.outer([-1, 1], self.quantile(level, False))
        low, high = (self.quantile((1 + side * level) / 2, True) for side in (-1, 1))
        return np.array([np.minimum(low, 0), np.maximum(high, 0)])
