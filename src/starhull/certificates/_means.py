"""Upper confidence bounds on the mean of independent, identically distributed numbers."""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from math import cbrt, expm1, inf, log, sqrt
from typing import Any

import numpy as np
from scipy.special import stdtrit

MAX_STAKE = 0.98  # As a share of the stake at which one value could lose everything.
_FIRST_VARIANCE, _N_BLOCKS = 0.05, 64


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
    """Let each stake w_i < 1 / ceiling depend only on earlier values. By Ville's inequality,

        E Z <= (1 - exp((sum log(1 - w_i Z_i) - log(1 / alpha)) / t)) / mean w_i

    for the first t values, for all t at once, except with probability `alpha`. The bound is the
    least of these. The stakes are Waudby-Smith and Ramdas's (2024), set anew for each block.
    """

    def __init__(self, values: np.ndarray, ceiling: float, alpha: float) -> None:
        super().__init__(values, alpha)
        self.ceiling = ceiling

    def exact(self, n: float | None = None) -> float:
        if not self.ceiling:
            return 0.0
        if n is None or n == len(self.values):
            return self._bound
        stake = float(self._stakes(self._variance, n))
        log_wealth = float(np.log1p(-stake * self.values).mean())
        return min(self.ceiling, -expm1(log_wealth + log(self.alpha) / n) / stake)

    @cached_property
    def _variance(self) -> float:
        return float(np.var(self.values / self.ceiling))

    def _stakes(self, variances: Any, n: float) -> np.ndarray:
        """The variances are in units of the ceiling."""
        shares = np.sqrt(-2 * log(self.alpha) / (n * np.maximum(variances, 1e-300)))
        return np.minimum(shares, MAX_STAKE) / self.ceiling

    @cached_property
    def _bound(self) -> float:
        order, ends = _order_and_blocks(len(self.values))
        values, sizes = self.values[order], np.diff(ends, prepend=0)
        starts, scaled = ends - sizes, values / self.ceiling
        sums, squares = (
            np.append(0.0, np.add.reduceat(v, starts).cumsum()[:-1]) for v in (scaled, scaled**2)
        )
        variances = (_FIRST_VARIANCE + squares - sums**2 / starts.clip(1)) / (starts + 1)
        stakes = self._stakes(variances, len(values))
        log_wealth = np.add.reduceat(np.log1p(-stakes.repeat(sizes) * values), starts).cumsum()
        bounds = -np.expm1((log_wealth + log(self.alpha)) / ends) * ends / (stakes * sizes).cumsum()
        # An early bound can lie under the mean of all the values, which would read as nonsense.
        return min(self.ceiling, max(self.mean, float(bounds.min())))


@lru_cache(maxsize=2)
def _order_and_blocks(n: int) -> tuple[np.ndarray, np.ndarray]:
    """A shuffle, since the values of a sorted file are not independent, and the blocks' ends."""
    ends = np.unique(np.geomspace(1, n, _N_BLOCKS).round().astype(np.intp))
    return np.random.default_rng(0).permutation(n), ends
