"""Deciding, from the fits so far, whether there is time for another."""

from collections import defaultdict
from math import ceil
from numbers import Real
from statistics import fmean, median
from time import monotonic

from starhull._runtime._errors import InputError

OUT_OF_TIME = "not cross-validated within the time limit"

# A refit has more rows than a fold, and fitting can cost more than in proportion to them.
_REFIT_COST = 1.5


class Clock:
    """Counts down from its making."""

    def __init__(self, time_limit: float) -> None:
        if not (isinstance(time_limit, Real) and time_limit > 0):
            raise InputError(f"The time limit is a positive number of seconds, not {time_limit!r}.")
        self._end: float = monotonic() + float(time_limit)
        self._seconds: dict[str, list[float]] = defaultdict(list)
        self._typical: dict[str, float] = {}
        self._unrefitted: dict[str, float] = {}

    @property
    def left(self) -> float:
        return self._end - monotonic()

    def observe(self, name: str, seconds: float, *, is_complete: bool) -> None:
        """Notes a fit, and whether its candidate is now one that could be chosen."""
        self._seconds[name].append(seconds)
        self._typical[name] = fmean(self._seconds[name])
        if is_complete:
            self._unrefitted[name] = self._typical[name]

    def allows(self, name: str, n_fits: int, n_workers: int) -> bool:
        """Whether a candidate's last `n_fits`, and then the two slowest refits, should end in time.

        Until some candidate is complete there is nothing to ship, so the answer is yes.
        """
        others = list(self._unrefitted.values())
        if not others:
            return True
        each = self._typical.get(name) or median(others)
        slowest = sorted([*others, each])[-2:]
        refits = _REFIT_COST * (sum(slowest) if n_workers == 1 else slowest[-1])
        return ceil(n_fits / n_workers) * each + refits <= self.left
