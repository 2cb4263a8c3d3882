"""Checks of the numbers that formulas take."""

from math import inf
from numbers import Real
from typing import Any

from starhull._runtime import InputError


def check_positive(**values: Any) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and 0 < float(value) < inf):
            raise InputError(f"{name} must be a positive, finite number; got {value!r}.")


def check_nonnegative(**values: Any) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and 0 <= float(value) < inf):
            raise InputError(f"{name} must be a finite number, at least 0; got {value!r}.")


def check_counts(least: int, **values: Any) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and least <= float(value) < inf and value % 1 == 0):
            raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def check_fractions(**values: Any) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and 0 < float(value) < 1):
            raise InputError(f"{name} must be a number between 0 and 1; got {value!r}.")


def check_regularity(lipschitz: float, smoothness: float) -> None:
    """At least one of the two constants must be known; infinity stands for unknown."""
    given = {"lipschitz": lipschitz, "smoothness": smoothness}
    known = {name: value for name, value in given.items() if value != inf}
    if not known:
        raise InputError(
            "Give a finite lipschitz or smoothness constant: a convex loss with neither may not "
            "be learnable from any number of rows."
        )
    check_positive(**known)
