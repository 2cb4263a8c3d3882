"""Upper confidence bounds on the mean of independent, identically distributed numbers."""

from abc import ABC, abstractmethod
from functools import cached_property
from math import cbrt, expm1, inf, log, sqrt

import numpy as np
from scipy.optimize import brentq
from scipy.special import kl_div, stdtrit

# These set only a bound's width. It is valid whatever they are.
_MAX_STAKE = 0.98  # As a share of the stake at which one value could lose everything.
_CLIP = 0.5  # Of the ceiling. Values are clipped for the spread, which can then be bounded.
_VARIANCE_RATIO = 1.7  # The variance is taken as this many clipped mean squares, for the tails.
_SHARE_FOR_SPREAD = 0.05  # Of the probability of a miss. It widens a 95% bound by about 1%.


def bound_mean(values: np.ndarray, ceiling: float, alpha: float) -> "MeanBound":
    """A bound that fails with probability `alpha`, for values known never to exceed `ceiling`."""
    return _Normal(values, alpha) if ceiling == inf else _Betting(values, ceiling, alpha)


class MeanBound(ABC):
    def __init__(self, values: np.ndarray, alpha: float) -> None:
        self.values, self.alpha, self.mean = values, alpha, float(values.mean())

    @abstractmethod
    def exact(self, n: float | None = None) -> float:
        """The bound; with `n`, what it would be on that many values like these."""


class _Normal(MeanBound):
    """Student's bound, widened for skew. It holds only in the limit of many values.

    With a long right tail, a sample that lacks the large values has both a low mean and a low
    spread. Hall's cubic, g(x) = x + k x^2 / 3 + k^2 x^3 / 27 + k / 6n for skewness k, removes that
    effect from x = (mean - E Z) / spread to first order. Differences of losses have long tails on
    both sides, and a few rows decide the sign of k, so its size alone is used.
    """

    @cached_property
    def _spread_and_skew(self) -> tuple[float, float]:
        spread = float(self.values.std(ddof=1))
        if not 0 < spread < inf:
            return spread, 0.0
        scaled = (self.values - self.mean) / spread
        return spread, abs(float(np.einsum("i,i,i", scaled, scaled, scaled)) / len(scaled))

    def exact(self, n: float | None = None) -> float:
        n = n or len(self.values)
        if min(n, len(self.values)) < 2:
            return inf
        spread, skew = self._spread_and_skew
        level = float(stdtrit(n - 1, self.alpha)) / sqrt(n) - skew / (6 * n)
        # Below -1/2, more skew would narrow the bound again.
        root = max(-0.5, cbrt(1 + skew * level))
        return self.mean - spread * 3 * level / (root**2 + root + 1)


class _Betting(MeanBound):
    """For a stake w < 1 / ceiling that does not depend on the values, by Markov's inequality,

        E Z <= (1 - exp(mean log(1 - w Z_i) - log(1 / alpha) / n)) / w

    except with probability `alpha`. The stake here is set by the true spread of Z. That is not
    known, so the bound is the largest over a confidence interval for it, which is at one of its
    ends. Only sums of the values are used, so their order cannot matter.
    """

    def __init__(self, values: np.ndarray, ceiling: float, alpha: float) -> None:
        super().__init__(values, alpha)
        self.ceiling = ceiling

    def exact(self, n: float | None = None) -> float:
        if not self.ceiling:
            return 0.0
        return self._bound if n is None or n == len(self.values) else self._bound_on(n)

    @cached_property
    def _bound(self) -> float:
        return self._bound_on(len(self.values))

    @cached_property
    def _spread(self) -> float:
        """The mean square in units of the clip, so each value adds between 0 and 1."""
        clip = _CLIP * self.ceiling
        scaled = self.values.clip(-clip, clip) / clip
        return float(np.einsum("i,i", scaled, scaled)) / len(scaled)

    def _bound_on(self, n: float) -> float:
        evidence = -log((1 - _SHARE_FOR_SPREAD) * self.alpha)
        # The best stake is sqrt(2 evidence / (n variance)). Below this total it is at its limit.
        least = 2 * evidence / _VARIANCE_RATIO / (_CLIP * _MAX_STAKE) ** 2
        totals = _plausible_totals(n * self._spread, _SHARE_FOR_SPREAD * self.alpha / 2, least)
        bounds = []
        for stake in {_MAX_STAKE * sqrt(least / total) / self.ceiling for total in totals}:
            log_wealth = float(np.log1p(-stake * self.values).mean())
            bounds.append(-expm1(log_wealth - evidence / n) / stake)
        return min(self.ceiling, max(bounds))


def _plausible_totals(total: float, alpha: float, least: float) -> tuple[float, float]:
    """Chernoff's interval for the expected `total` of independent numbers between 0 and 1.

    Each end fails with probability `alpha`, and is raised to `least` if it is under that.
    """

    def surprise(expected: float) -> float:
        return float(kl_div(total, expected)) + log(alpha)

    low = brentq(surprise, least, total) if total > least and surprise(least) > 0 else least
    high = brentq(surprise, total, 1 + (sqrt(total) + sqrt(-log(alpha))) ** 2)
    return low, max(high, least)
