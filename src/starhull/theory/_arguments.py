"""Checks of the numbers that formulas take."""

from collections.abc import Callable
from math import inf
from numbers import Real
from typing import Any

from starhull._runtime import InputError


def check_positive(**values: Any) -> None:
    _check(values, lambda value: 0 < value < inf, "a positive, finite number")


def check_nonnegative(**values: Any) -> None:
    _check(values, lambda value: 0 <= value < inf, "a finite number, at least 0")


def check_counts(low: int, **values: Any) -> None:
    _check(values, lambda n: low <= n < inf and n % 1 == 0, f"a whole number, at least {low}")


def check_fractions(**values: Any) -> None:
    _check(values, lambda value: 0 < value < 1, "a number between 0 and 1")


def _check(values: dict[str, Any], is_valid: Callable[[float], bool], expected: str) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and is_valid(float(value))):
            raise InputError(f"{name} must be {expected}; got {value!r}.")


def check_regularity(lipschitz: float, smoothness: float) -> None:
    """At least one of the two constants must be known; infinity stands for unknown."""
    constants = {"lipschitz": lipschitz, "smoothness": smoothness}
    known = {name: value for name, value in constants.items() if value != inf}
    if not known:
        raise InputError(
            "Give a finite lipschitz or smoothness constant: a convex loss with neither may not "
            "be learnable from any number of rows."
        )
    check_positive(**known)
