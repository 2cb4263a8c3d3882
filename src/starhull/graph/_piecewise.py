"""Functions of one column as the two primitives that are tables: `Gather` and `Spline`."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import polynomial

from starhull.graph._encodings import Rank, Spline
from starhull.graph._numeric import Function
from starhull.graph._part import Part
from starhull.graph._primitives import Gather

DAYS_IN_400_YEARS = 146_097
_MAX_SPARSITY, _MAX_CODE = 4, 2**30
_DEGREE, _N_PIECES = 9, 160


def by_category(categories: np.ndarray, values: np.ndarray) -> Part:
    """`values` has a row for each of the categories, and a last for any other value."""
    listed, other = categories[~np.isnan(categories)], values[-1]
    missing = values[len(listed)]  # NaN is the last category, or else it is another value.
    if not len(listed):
        return Gather(0, np.array([other, missing]))
    is_whole = (listed == np.floor(listed)).all() and np.abs(listed).max() < _MAX_CODE
    if is_whole and np.ptp(listed) < _MAX_SPARSITY * len(listed):
        table = np.tile(other, (int(np.ptp(listed)) + 3, 1))
        table[(listed - listed[0]).astype(np.intp)], table[-1] = values[: len(listed)], missing
        return Gather(int(listed[0]), table)
    # Each category is a piece that holds one number.
    breaks = np.column_stack([listed, np.nextafter(listed, np.inf)]).ravel()
    pieces = np.tile(other, (len(breaks) + 1, 1))
    pieces[1::2] = values[: len(listed)]
    return Spline(breaks, pieces[None], missing, 0.0)


def rank_as_spline(rank: Rank) -> Spline:
    """It is linear between its quantiles, and jumps at a tie and at its margins."""
    margins = rank.quantiles[[0, -1]] + [rank.margin, -rank.margin]
    corners = np.concatenate([rank.quantiles, margins])
    breaks = np.unique([corners, np.nextafter(corners, np.inf)])
    ends = np.append(np.nextafter(breaks[1:], -np.inf), breaks[-1])
    at_starts, at_ends = (rank(values[:, None])[:, 0] for values in (breaks, ends))
    slopes = (at_ends - at_starts) / np.where(ends > breaks, ends - breaks, 1.0)
    pieces = np.pad([at_starts, slopes], ((0, 0), (1, 0)))
    return Spline(breaks, pieces[..., None], np.array([np.nan]), 0.0)


def day_of_year() -> Spline:
    """Of days since 1970. The calendar repeats after 400 years."""
    new_years = np.arange(400).astype("M8[Y]").astype("M8[D]").astype(np.float64)
    return Spline(new_years, np.ones((2, 401, 1)), np.array([np.nan]), float(DAYS_IN_400_YEARS))


@cache
def normal_cdf() -> Spline:
    """To about 1e-15. It is constant beyond 9 standard deviations."""
    return _tabulate(Function("normal_cdf"), -9.0, 9.0)


@cache
def normal_tail_quantile() -> Spline:
    """The quantile of a probability p up to 1/2, as a function of sqrt(-2 log p)."""
    quantile = Function("normal_quantile")
    return _tabulate(lambda root: quantile(np.exp(-(root**2) / 2)), 1.1, 37.0)


def _tabulate(function: Callable[[np.ndarray], np.ndarray], low: float, high: float) -> Spline:
    """Interpolates at Chebyshev's nodes, in pieces of equal length."""
    breaks, length = np.linspace(low, high, _N_PIECES + 1, retstep=True)
    nodes = (1 - np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)) / 2
    values = function(breaks[:-1] + length * nodes[:, None])
    inner = polynomial.polyfit(nodes, values, _DEGREE) / length ** np.arange(_DEGREE + 1)[:, None]
    pieces = np.pad(inner, ((0, 0), (1, 1)))
    pieces[0, [0, -1]] = values[0, 0], values[-1, -1]
    return Spline(breaks, pieces[..., None], np.array([np.nan]), 0.0)
