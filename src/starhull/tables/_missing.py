"""Marks and codes that stand for a blank."""

import re

import numpy as np
from numpy.typing import NDArray

# Such as 9, 999.9, 9998 and 777, and the largest integers of two and four bytes.
_CODE = re.compile(r"9+(?:[6-8]|\.9+)?|([78])\1+|999\.25|32767|65535|2147483647")
_MAX_CODES = 4
_MIN_ROWS = 3
_EDGE_VALUES = 6
_MANY_VALUES = 10


def find_missing_codes(numbers: NDArray[np.float64]) -> list[float]:
    """The values that stand for a blank, such as -200 or 9999. Most columns have none.

    A code looks like one, is repeated, and lies far outside the other values.
    """
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers) or not (_looks_like_code(numbers.min()) or _looks_like_code(numbers.max())):
        return []
    values, counts = np.unique(numbers, return_counts=True)
    # A code at the other end would hide how far out these lie, so the high end is tried twice.
    n_high = _count_codes(values[::-1], counts[::-1])
    end = len(values) - n_high
    n_low = _count_codes(values[:end], counts[:end])
    n_high = n_high or _count_codes(values[n_low:][::-1], counts[n_low:][::-1])
    return [*values[:n_low].tolist(), *values[len(values) - n_high :].tolist()]


def _digits(value: float) -> str:
    """Without the sign, and without the error of a 32-bit float."""
    return f"{abs(value):.0f}" if value.is_integer() else f"{abs(value):.7g}"


def _looks_like_code(value: float) -> bool:
    return (value < 0 and value.is_integer()) or _CODE.fullmatch(_digits(value)) is not None


def _count_codes(values: NDArray[np.float64], counts: NDArray[np.intp]) -> int:
    """How many of the first values are codes. They are distinct, and run inwards from one end."""
    n_codes = 0
    for n in range(1, min(_MAX_CODES, len(values) - 2) + 1):
        code = values[n - 1]
        if not _looks_like_code(code) or (counts[n - 1] < _MIN_ROWS and code < 0):
            break
        n_rows = int(counts[:n].sum())
        if n_rows >= _MIN_ROWS and _stands_apart(code, n_rows, values[n:], counts[n:]):
            n_codes = n
    return n_codes


def _stands_apart(
    code: float, n_rows: int, others: NDArray[np.float64], counts: NDArray[np.intp]
) -> bool:
    """`others` start with the value that is nearest to the code."""
    edge = others[:_EDGE_VALUES]
    gap, span = abs(edge[0] - code), abs(others[-1] - edge[0])
    step = abs(edge[-1] - edge[0]) / (len(edge) - 1)
    if code < 0 <= edge[0] and len(others) >= _EDGE_VALUES - 1:
        # The sign sets it apart, unless the values run on smoothly past 0.
        is_spike = n_rows > 3 * counts[0] + _MANY_VALUES
        return gap > 1.5 * step or is_spike or not all(value.is_integer() for value in edge)
    if code > 0 and 2 * sum(_digits(value).endswith("9") for value in edge) > len(edge):
        return False  # Prices.
    if len(others) < _MANY_VALUES:
        return gap > 3 * span
    return gap > span or gap > max(15 * step, span / 5)
