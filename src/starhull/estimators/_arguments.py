"""Checks of an estimator's arguments."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from starhull._runtime import InputError

Rule = tuple[str, bool, str]  # An argument's name, whether it is valid, and what it must be.


def check_rules(estimator: Any, rules: Iterable[Rule]) -> None:
    for name, is_valid, wanted in rules:
        if not is_valid:
            raise InputError(f"{name} must be {wanted}; got {getattr(estimator, name)!r}.")


def is_from(value: Any, low: float, kind: type = Real) -> bool:
    return isinstance(value, kind) and low <= value < np.inf  # type: ignore[operator]
