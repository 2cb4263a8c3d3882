"""Functions that work on NumPy arrays and, through `_elementary_compiled`, inside kernels.

A formula written with these and with arithmetic has one definition for both.
"""

from typing import Any

import numpy as np


def exp(x: Any) -> Any:
    with np.errstate(over="ignore"):
        return np.exp(x)


def log(x: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(x)


def log1p(x: Any) -> Any:
    return np.log1p(x)


def power(base: Any, exponent: Any) -> Any:
    """`base ** exponent` for a base that is not negative."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.power(base, exponent)


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    return np.where(condition, if_true, if_false)


def clip(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)
