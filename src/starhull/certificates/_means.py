"""Upper confidence bounds on the mean of independent, identically distributed numbers."""

from abc import ABC, abstractmethod
from functools import cache, cached_property
from math import cbrt, ceil, expm1, inf, log, log2, sqrt

import numpy as np
from scipy.special import stdtrit


def bound_mean(values: np.ndarray, ceiling: float, alpha: float) -> "MeanBound":
    """A bound that fails with probability `alpha`, for values known never to exceed `ceiling`."""
    return _Normal(values, alpha) if ceiling == inf else _Betting(values, ceiling, alpha)


class MeanBound(ABC):
    def __init__(self, values: np.ndarray, alpha: float) -> None:
        self.values, self.alpha, self.mean = values, alpha, float(values.mean())

    @abstractmethod
    def exact(self, n: float | None = None) -> float:
        """The bound; with `n`, what it would be on that many values like these."""

    def at_most(self) -> float:
        """No less than `exact()`, and quick."""
        return self.exact()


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
    """For a stake w < 1 / ceiling, prod(1 - w Z_i) has mean (1 - w E Z)^n. By Markov's inequality,

        E Z <= (1 - exp(mean log(1 - w Z_i) - log(J / alpha) / n)) / w

    for all of J stakes at once, except with probability `alpha`. The bound is the least of them.
    """

    def __init__(self, values: np.ndarray, ceiling: float, alpha: float) -> None:
        super().__init__(values, alpha)
        self.ceiling = ceiling
        self.square = float(np.einsum("i,i", values, values)) / len(values)
        self.minimum, self.maximum = float(values.min()), float(values.max())
        self._log_wealth = cache(lambda stake: float(np.log1p(-stake * values).mean()))

    def exact(self, n: float | None = None) -> float:
        best = self.ceiling
        # A stake's logarithms are taken only if its cheap lower estimate could beat the best.
        for lower, stake, log_union in sorted(self._estimates(self.minimum, n)):
            if lower < best:
                best = min(best, -expm1(self._log_wealth(stake) - log_union) / stake)
        return best

    def at_most(self) -> float:
        return min([self.ceiling, *(upper for upper, _, _ in self._estimates(self.maximum))])

    def _estimates(
        self, extreme: float, n: float | None = None
    ) -> list[tuple[float, float, float]]:
        """-log(1 - x) = x + x^2 c(x) with c increasing, so c at an extreme bounds the mean."""
        n = n or len(self.values)
        shares = [0.9, *(2.0**-i for i in range(1, ceil(log2(n) / 2) + 1))] if self.ceiling else []
        estimates = []
        for share in shares:
            stake, log_union = share / self.ceiling, log(len(shares) / self.alpha) / n
            x = stake * extreme
            curvature = 0.5 + x / 3 if abs(x) < 1e-5 else -(x + np.log1p(-x)) / x**2
            cost = stake * self.mean + stake**2 * self.square * curvature
            estimates.append((-expm1(-cost - log_union) / stake, stake, log_union))
        return estimates
