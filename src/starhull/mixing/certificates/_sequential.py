"""Two tests on a stream of rows. Each stays valid however often it is read.

Both bet against a claim, with several fixed stakes. While the claim holds, the mean of their
wealths ever reaches 1 / alpha with probability at most alpha (Ville's inequality).
"""

from dataclasses import dataclass
from math import inf, log, sqrt
from typing import Self

import numpy as np
from scipy.optimize import brentq

_RISE_STAKES = 2.0 ** -np.arange(1, 8)
_GAIN_STAKES = np.append(0.9, _RISE_STAKES)
_ROWS_TO_HALF_THE_BETS = 1000  # The bets that start in these rows share half of the wealth.
# Wealth is capped, so that an alarm ends soon after its cause does.
_MAX_LOG_WEALTH = log(1e6)
_LOG_WEALTH_OF_ALARM = 10.0  # About what one bet must win, some thousands of rows into a stream.
_SWING_STEP = 1.1  # A finer one would be lost in the difference between one year and the next.
_MIN_ROWS_UNBOUNDED = 500  # On fewer, the asymptotic bound cannot be trusted.
_ROWS_OF_TIGHTEST_BOUND = 5000  # That bound is tuned to be narrowest at about this many rows.


@dataclass(frozen=True)
class RiseTest:
    """Against the claim that each row's expected loss, given the earlier rows, is tolerable.

    A new bet starts at every row k, with a share c / ((c + k - 1)(c + k)) of the first wealth, so
    a late rise is found almost as soon as an early one. It needs only that no loss is negative.
    """

    n: int = 0
    log_wealth: tuple[float, ...] = (-1e300,) * len(_RISE_STAKES)

    def after(self, excess: np.ndarray) -> Self:
        """`excess` is each row's loss over the tolerated loss, less 1. It is at least -1."""
        c, k = _ROWS_TO_HALF_THE_BETS, self.n + 1 + np.arange(len(excess))
        log_shares, log_wealth = np.log(c / (c + k - 1) / (c + k)), []
        for stake, before in zip(_RISE_STAKES, self.log_wealth, strict=True):
            until_end = np.log1p(stake * excess[::-1]).cumsum()[::-1]
            total = np.logaddexp(before + until_end[0], np.logaddexp.reduce(log_shares + until_end))
            log_wealth.append(min(float(total), _MAX_LOG_WEALTH))
        return type(self)(self.n + len(excess), tuple(log_wealth))

    @property
    def evidence(self) -> float:
        """The claim is rejected when this reaches 1 / alpha."""
        return float(np.exp(self.log_wealth).mean())


def largest_swing(losses: np.ndarray) -> float:
    """The multiple of their mean that `RiseTest` must tolerate to pass these losses, in order."""
    swing, relative = 1.0, losses / losses.mean()
    for stake in _RISE_STAKES:
        while True:
            wealth = np.log1p(stake * (relative / swing - 1)).cumsum()
            if np.max(wealth - np.minimum.accumulate(wealth)) < _LOG_WEALTH_OF_ALARM:
                break
            swing *= _SWING_STEP
    return swing


@dataclass(frozen=True)
class GainSequence:
    """A confidence sequence for the mean, over the rows so far, of the expected gain.

    The *shortfall* of a row is the mixture's loss less the winner's, times a weight of at most 1
    that is taken as given. `ceiling` bounds it, and was fixed in advance. With no ceiling the
    sequence is the asymptotic one of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas (2024).
    """

    n: int = 0
    total: float = 0.0
    total_square: float = 0.0
    log_wealth: tuple[float, ...] = (0.0,) * len(_GAIN_STAKES)
    weight: float = 0.0

    def after(self, shortfalls: np.ndarray, ceiling: float, weight: float | None = None) -> Self:
        """`weight` is the total of these rows' weights. By default each is 1."""
        added = (np.log1p(-stake / ceiling * shortfalls).sum() for stake in _GAIN_STAKES)
        return type(self)(
            self.n + len(shortfalls),
            self.total + float(shortfalls.sum()),
            self.total_square + float(shortfalls @ shortfalls),
            tuple(float(a + b) for a, b in zip(self.log_wealth, added, strict=True)),
            self.weight + (len(shortfalls) if weight is None else weight),
        )

    def scaled(self, factor: float) -> Self:
        """As if each weight so far had been this share of itself, to make room for a larger one.

        The wealth is a lower bound, since log(1 + c x) >= c log(1 + x) for c from 0 to 1.
        """
        return type(self)(
            self.n,
            factor * self.total,
            factor**2 * self.total_square,
            tuple(factor * wealth for wealth in self.log_wealth),
            factor * self.weight,
        )

    @property
    def measured_gain(self) -> float | None:
        return -self.total / self.weight if self.weight else None

    def lower_bound(self, ceiling: float, alpha: float) -> float:
        """On the weighted mean of the expected gains."""
        if not self.weight:
            return -ceiling
        if ceiling == inf:
            return self._asymptotic_bound(alpha) * self.n / self.weight
        return max(-ceiling, self._betting_bound(ceiling, alpha) * self.n / self.weight)

    def _betting_bound(self, ceiling: float, alpha: float) -> float:
        def log_evidence(share: float) -> float:
            """Against the claim that the mean shortfall is this share of the ceiling."""
            fair = np.array(self.log_wealth) - self.n * np.log1p(-_GAIN_STAKES * share)
            return float(np.logaddexp.reduce(fair)) + log(alpha / len(fair))

        if log_evidence(1.0) <= 0:
            return -ceiling
        return -ceiling * brentq(
            log_evidence, min(0.0, self.total / self.n / ceiling), 1, xtol=1e-15
        )

    def _asymptotic_bound(self, alpha: float) -> float:
        if self.n < _MIN_ROWS_UNBOUNDED:
            return -inf
        mean = self.total / self.n
        spread = sqrt(max(self.total_square / self.n - mean**2, 0.0))
        precision = (log(1 - 2 * log(alpha)) - 2 * log(alpha)) / _ROWS_OF_TIGHTEST_BOUND
        growth = self.n * precision + 1
        return -mean - spread / self.n * sqrt(2 * growth / precision * log(sqrt(growth) / alpha))
