"""The one clock that time limits are measured on, and the way that long work is stopped."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic, time
from typing import Any

from starhull._runtime._checks import SECONDS


def now() -> float:
    """Seconds since an arbitrary moment. Only differences mean anything."""
    return monotonic()


class Deadline:
    """The moment that lies `seconds` after this object is made."""

    def __init__(self, seconds: float = inf) -> None:
        self.seconds_allowed, self._end = seconds, now() + seconds

    @classmethod
    def from_time_limit(cls, time_limit: Any) -> "Deadline":
        """The deadline of a user's `time_limit`, where None is no limit."""
        return cls(inf if time_limit is None else SECONDS("time_limit", time_limit))

    @property
    def seconds_left(self) -> float:
        return self._end - now()

    @property
    def is_set(self) -> bool:
        return self._end < inf

    def postpone(self, seconds: float) -> None:
        self._end += seconds

    def earlier_by(self, seconds: float) -> "Deadline":
        return Deadline(self.seconds_left - seconds)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another machine has another monotonic clock, so a deadline travels as a time of day.
        return _at_time_of_day, (time() + self.seconds_left,)


def _at_time_of_day(moment: float) -> Deadline:
    return Deadline(moment - time())


class OutOfTime(BaseException):
    """Ends the work inside `interrupted_at`. It is no Exception, so no error handler takes it."""


_INTERRUPTION: ContextVar[Deadline | None] = ContextVar("interruption", default=None)


@contextmanager
def interrupted_at(deadline: Deadline) -> Iterator[None]:
    """Inside this block, `raise_if_late` goes by `deadline`."""
    token = _INTERRUPTION.set(deadline)
    try:
        yield
    finally:
        _INTERRUPTION.reset(token)


def raise_if_late(seconds_needed: float = 0.0) -> None:
    """Every long loop of a learner calls this, so that no time limit rests on an estimate."""
    if (deadline := _INTERRUPTION.get()) is not None and deadline.seconds_left < seconds_needed:
        raise OutOfTime
