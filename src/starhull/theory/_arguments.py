"""Checks of the numbers that formulas take."""

from math import inf
from typing import Any

from starhull._runtime import Check, number

POSITIVE = number("a positive, finite number", lambda value: 0 < value < inf)
NONNEGATIVE = number("a finite number from 0 up", lambda value: 0 <= value < inf)
FRACTION = number("a number between 0 and 1", lambda value: 0 < value < 1)
# Unlike `whole_number`, these take a float such as 1e6.
ONE_OR_MORE = number("a whole number from 1 up", lambda n: n >= 1 and n.is_integer())
TWO_OR_MORE = number("a whole number from 2 up", lambda n: n >= 2 and n.is_integer())


def require(check: Check, **values: Any) -> None:
    for name, value in values.items():
        check(name, value)
