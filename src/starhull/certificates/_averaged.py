"""The folds' bounds as one, and the number of rows at which it would say something."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

Bound = Callable[[float], float]  # Of the number of units, which serves to extrapolate.

_MOST_UNITS = 1e10
_EXCESS, _SHORTFALL = 0, 1


@dataclass(frozen=True)
class AveragedBounds:
    """For each fold, a bound on the excess and one on the shortfall, which is minus the gain."""

    folds: Sequence[tuple[Bound, Bound]]
    counts: Sequence[int]
    loss_range: float
    has_excess: bool

    def excess(self) -> float | None:
        return self._mean(_EXCESS) if self.has_excess else None

    def gain(self, growth: float = 1.0) -> float:
        return 0.0 - self._mean(_SHORTFALL, growth)

    def is_vacuous(self, trivial: float) -> bool:
        """Whether it says no more than the `trivial` bound, which needs no comparison."""
        return self._headline() >= trivial and self._headline() > 0

    def units_needed(self, trivial: float, measured_gain: float) -> int | None:
        """For a vacuous bound to say something, or else for a measured gain to be proven."""
        if self.is_vacuous(trivial):
            goal = (trivial + max(0.0, self._headline(_MOST_UNITS))) / 2
            return self._first_count(lambda growth: self._headline(growth) < goal)
        if self.gain() <= 0 < measured_gain:
            return self._first_count(lambda growth: self.gain(growth) > 0)
        return None

    def _headline(self, growth: float = 1.0) -> float:
        return self._mean(_EXCESS if self.has_excess else _SHORTFALL, growth)

    def _mean(self, side: int, growth: float = 1.0) -> float:
        pairs = zip(self.folds, self.counts, strict=True)
        return min(self.loss_range, float(np.mean([fold[side](growth * n) for fold, n in pairs])))

    def _first_count(self, suffices: Callable[[float], bool]) -> int | None:
        """The number of units, to two digits, at which a bound on data like these would suffice."""
        growth, count = 1.0, sum(self.counts)
        while growth * count < _MOST_UNITS:
            growth *= 1.15
            if suffices(growth):
                return ceil(float(f"{growth * count:.2g}"))
        return None
