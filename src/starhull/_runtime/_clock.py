"""The one clock that time limits are measured on."""

from math import inf
from numbers import Real
from time import monotonic, time
from typing import Any

from starhull._runtime._errors import InputError


def now() -> float:
    """Seconds since an arbitrary moment. Only differences mean anything."""
    return monotonic()


class Deadline:
    """The moment that lies `seconds` after this object is made."""

    def __init__(self, seconds: float = inf) -> None:
        self._end = now() + seconds

    @classmethod
    def from_time_limit(cls, time_limit: Any) -> "Deadline":
        """The deadline of a user's `time_limit`, where None is no limit."""
        if time_limit is not None and not (isinstance(time_limit, Real) and float(time_limit) > 0):
            raise InputError(f"The time limit is a positive number of seconds, not {time_limit!r}.")
        return cls(inf if time_limit is None else float(time_limit))

    @property
    def seconds_left(self) -> float:
        return self._end - now()

    @property
    def is_set(self) -> bool:
        return self._end < inf

    def earlier_by(self, seconds: float) -> "Deadline":
        return Deadline(self.seconds_left - seconds)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another machine has another monotonic clock, so a deadline travels as a time of day.
        return _at_time_of_day, (time() + self.seconds_left,)


def _at_time_of_day(moment: float) -> Deadline:
    return Deadline(moment - time())
