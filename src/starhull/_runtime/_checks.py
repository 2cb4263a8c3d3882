"""Checks of arguments, and dataclasses of options whose annotations hold such checks."""

import reprlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from difflib import get_close_matches
from inspect import get_annotations
from math import inf
from numbers import Integral, Real
from types import NoneType
from typing import Any, NamedTuple, get_args

from starhull._runtime._errors import FLAGS, UsageError, library_frames, option


class Check(NamedTuple):
    """Call it on an argument, or put it in a field's `Annotated`.

    `expected` ends the sentence "This option must be ...". `read` returns the value to keep, or
    None to refuse it.
    """

    expected: str
    read: Callable[[Any], Any]

    def __call__(self, name: str, value: Any) -> Any:
        with suppress(TypeError, ValueError, OverflowError):
            if (plain := self.read(value)) is not None:
                return plain
        is_plain = isinstance(value, str | Real | tuple | list | None)
        shown = reprlib.repr(value) if is_plain else type(value).__name__
        raise UsageError(f"{option(name)} must be {self.expected}, not {shown}.")

    def unless_none(self, name: str, value: Any) -> Any:
        return None if value is None else self(name, value)

    def require(self, **arguments: Any) -> None:
        for name, value in arguments.items():
            self(name, value)


def one_of(*choices: str) -> Check:
    words = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
    return Check(words, lambda value: value if value in choices else None)


def whole_number(least: int, most: float = inf, expected: str = "") -> Check:
    def read(value: Any) -> int | None:
        is_whole = isinstance(value, Integral) and not isinstance(value, bool)
        return int(value) if is_whole and least <= value <= most else None

    end = "up" if most == inf else f"to {most:,}"
    return Check(expected or f"a whole number from {least} {end}", read)


def number(expected: str, is_allowed: Callable[[float], bool]) -> Check:
    return Check(
        expected,
        lambda value: (
            float(value) if isinstance(value, Real) and is_allowed(float(value)) else None
        ),
    )


def fraction(example: float) -> Check:
    return number(f"a fraction between 0 and 1, such as {example}", lambda share: 0 < share < 1)


CONFIDENCE = fraction(0.95)
NONNEGATIVE = number("a finite number from 0 up", lambda value: 0 <= value < inf)
POSITIVE = number("a finite number above 0", lambda value: 0 < value < inf)
POSITIVE_OR_INFINITE = number("a positive number", lambda value: value > 0)
SECONDS = POSITIVE_OR_INFINITE._replace(expected="a positive number of seconds")
# Unlike `whole_number`, these take a float such as 1e6.
ONE_OR_MORE = number("a whole number from 1 up", lambda n: n >= 1 and n.is_integer())
TWO_OR_MORE = number("a whole number from 2 up", lambda n: n >= 2 and n.is_integer())


@dataclass(frozen=True)
class Checked:
    """Passes each field through its `Check`, unless it is None and its type allows that."""

    def __post_init__(self) -> None:
        # A subclass that redeclares a field, as the command's do, keeps the check of its base.
        for base in type(self).__mro__:
            for name, annotation in get_annotations(base).items():
                for check in getattr(annotation, "__metadata__", ()):
                    value = getattr(self, name)
                    is_unset = value is None and NoneType in get_args(annotation.__origin__)
                    if isinstance(check, Check) and not is_unset:
                        object.__setattr__(self, name, check(name, value))


def refuse_unknown_keywords(keywords: Iterable[str], options: Any) -> None:
    """Raises if one is no field of the dataclass. The error names the function that was called."""
    known = [field.name for field in fields(options)]
    for keyword in keywords:
        if keyword not in known:
            by_flag = [name for name in known if FLAGS.get(name) == f"--{keyword}"]
            meant = by_flag or get_close_matches(keyword, known, 1, 0.8)
            advice = f". Did you mean {meant[0]!r}?" if meant else ""
            called = library_frames()[-1].f_code.co_name
            raise TypeError(f"{called}() got an unexpected keyword argument {keyword!r}{advice}")
