"""How far forecasts miss at each step: conformal quantiles of the backtest's scaled errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, stats

from starhull.forecasting._history import History, Origins
from starhull.mixing import conformal_quantile

_MIN_REACH = 12  # Of the recent values that give half of a series' scale.
_MIN_KNOWN = 4  # Fewer values do not show a level.
_MAX_DOUBT = 3.0  # The factor on the scale of the shortest series.
_MAX_RANGES = 1.5  # No end lies further from the forecast, in ranges of the series so far.
_FEW_VALUES = 5  # So few can be equal by chance, and the series is then given a usual scale.
_USUAL_CHANGE = 0.2  # As a share of a series' size.
_ERRORS_TO_TRUST = 100  # With this many at a step, they count as much as the curve through all.
_LEAST_GROWTH = 0.02  # Powers of the step: the least, and that of a random walk.
_RANDOM_WALK = 0.5


@dataclass(frozen=True, eq=False)
class Margins:
    """For each origin, the `scales` of its errors by step, and the least that it may forecast.

    Both come from the series' own past. One that has never been negative is not forecast to be.
    """

    scales: np.ndarray
    floors: np.ndarray
    widest: np.ndarray

    @classmethod
    def of(cls, history: History, origins: Origins) -> Self:
        season, horizon = history.season, history.panel.horizon
        overall = history.statistics(origins, season, power=2)
        recent = history.statistics(origins, season, max(3 * season, 2 * horizon, _MIN_REACH), 2)
        both = [np.minimum(s.scale, s.step_change * np.sqrt(horizon)) for s in (overall, recent)]
        scales = np.mean(both, axis=0)
        is_unknown = (scales == 0) & (overall.n_values < _FEW_VALUES)
        scales = np.where(is_unknown, _USUAL_CHANGE * np.abs(overall.mean), scales)
        # Errors grow with the level, and a short series is known less well than it seems.
        latest = history.statistics(origins, 1, max(season, _MIN_KNOWN))
        now, before = (np.abs(each.mean) + scales + 1e-300 for each in (latest, recent))
        doubt = 1 + (_MIN_KNOWN + min(season, 12)) / overall.n_values
        scales *= np.sqrt(now / before) * np.minimum(doubt, _MAX_DOUBT)
        # A series that has ended is forecast from further back.
        staleness = np.sqrt(1 + overall.gap[:, None] / np.arange(1, horizon + 1))
        # One shift of the level raises both the scale and the errors, whose product is absurd.
        span = (overall.greatest - overall.least) * (1 + (horizon + overall.gap) / overall.n_values)
        widest = np.where(overall.n_values < _MIN_REACH, np.inf, _MAX_RANGES * span)
        floors = np.where(overall.least < 0, -np.inf, 0.0)
        return cls(scales[:, None] * staleness, floors[:, None], widest[:, None])

    def move(self, forecasts: np.ndarray, by_step: np.ndarray | float) -> np.ndarray:
        return np.maximum(forecasts + by_step * self.scales, self.floors)

    def widen(self, forecasts: np.ndarray, by_step: np.ndarray) -> np.ndarray:
        """As `move`, but no step is moved by less than the one before it."""
        distances = np.maximum.accumulate(np.abs(by_step) * self.scales, axis=1)
        distances = np.minimum(distances, self.widest)
        return np.maximum(forecasts + np.sign(by_step) * distances, self.floors)

    def shift_to(self, quantile: float | None, errors: np.ndarray) -> np.ndarray | float:
        """How many scales to move forecasts with these errors, to make them that quantile."""
        if quantile is None:
            return 0.0
        return Errors.of(errors, self.scales, 0.8).quantile(quantile, is_signed=True)


@dataclass(frozen=True, eq=False)
class Errors:
    """The backtest's errors over their scales, and over their `growth` with the step.

    The `design_effect` is how many of one origin's errors tell as much as one independent error.
    """

    scores: np.ndarray
    growth: np.ndarray
    design_effect: float

    @classmethod
    def of(cls, errors: np.ndarray, scales: np.ndarray, level: float) -> Self:
        """With many series, the growth follows each step's own quantile of the sizes at `level`."""
        is_known = ~np.isnan(errors) & (scales > 0)
        scores = np.where(is_known, errors, np.nan) / np.where(is_known, scales, 1)
        counts, steps = is_known.sum(axis=0), np.arange(1, errors.shape[1] + 1)
        sizes = np.zeros(len(steps))
        if counts.any():
            sizes[counts > 0] = np.nanquantile(np.abs(scores[:, counts > 0]), level, axis=0)
        growth = steps**_RANDOM_WALK
        if (has_size := sizes > 0).sum() > 1:
            logs, weights = np.log(np.where(has_size, sizes, 1) / growth), counts * has_size
            slope = np.polyfit(np.log(steps), logs, 1, w=np.sqrt(weights))[0]
            # A few overlapping horizons cannot show that errors grow slower than a random walk's.
            n_horizons = counts.sum() / len(steps) ** 2
            slope *= n_horizons / (n_horizons + 1)
            intercept = np.average(logs - slope * np.log(steps), weights=weights)
            curve, trust = intercept + slope * np.log(steps), weights / (weights + _ERRORS_TO_TRUST)
            # Past the last step that was backtested, errors grow as a random walk's do.
            curve = curve[np.minimum(steps - 1, np.flatnonzero(has_size)[-1])]
            logs = trust * logs + (1 - trust) * curve + np.log(growth / steps**_LEAST_GROWTH)
            growth = np.exp(optimize.isotonic_regression(logs, weights=weights + 1e-3).x)
            growth *= steps**_LEAST_GROWTH
        scores /= growth
        design_effect = np.sum(np.nansum(scores, axis=1) ** 2) / (np.nansum(scores**2) or 1)
        return cls(scores[is_known], growth, max(1.0, design_effect))

    def is_enough(self, level: float) -> bool:
        return bool(np.isfinite(conformal_quantile(self.scores, max(level, 1 - level))))

    def cautions(self, level: float) -> list[str]:
        if self.is_enough(level):
            return []
        return [
            "Too few values could be backtested to calibrate the intervals. They assume a random "
            "walk, and are a rough guide."
        ]

    def quantile(self, level: float, is_signed: bool) -> np.ndarray:
        """For each step, of the errors or of their sizes. With too few, of Student's t instead."""
        scores = self.scores if is_signed else np.abs(self.scores)
        if self.is_enough(level):
            return conformal_quantile(scores, level) * self.growth
        spread = np.sqrt((np.sum(scores**2) + self.growth[0] ** -2) / (len(scores) + 1))
        tail = level if is_signed else (1 + level) / 2
        return stats.t.ppf(tail, len(scores) + 3) * spread * self.growth

    def band(self, level: float, n_values: int, is_signed: bool) -> np.ndarray:
        """From a forecast to both ends, in scales. Unless `is_signed`, a past drift may reverse.

        The errors are of only `n_values`, and those of one origin go together. So they are worth
        fewer independent ones, and the band is widened as Student's t is for that many.
        """
        tail = (1 + level) / 2
        widening = stats.t.ppf(tail, 1 + n_values / self.design_effect) / stats.norm.ppf(tail)
        if not self.is_enough(level):
            widening = 1.0
        if not is_signed:
            return widening * np.outer([-1, 1], self.quantile(level, is_signed))
        low, high = (widening * self.quantile(share, is_signed) for share in (1 - tail, tail))
        return np.array([np.minimum(low, 0), np.maximum(high, 0)])
