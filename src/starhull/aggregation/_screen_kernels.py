"""One read of every candidate, eight at a time, for the log loss and the squared error.

Each kernel adds into `sums`, of shape (groups of eight, slots, 8). Slot 0 holds the largest stray
from a valid probability. A candidate's rows are summed in the same order whatever its layout.
"""

from typing import Any

import numpy as np

from starhull._jit import inlined, kernel
from starhull._simd import (
    WIDTH,
    address_of,
    exponent,
    gather,
    larger,
    load,
    load_integer,
    load_one,
    magnitude,
    mantissa,
    prefetch,
    smaller,
    splat,
    store,
)
from starhull.aggregation._candidates import Layout

RUN = 32  # Rows whose running sums stay in registers.
# A probability p is valid while p (p - 1) <= STRAY_LIMIT, and a row while its sum is within 0.01
# of 1. That admits rounding, also to the few decimals of a text file.
STRAY_LIMIT = 1e-6
SUM_TO_STRAY = STRAY_LIMIT / 0.01
_SLOT = 8 * WIDTH
_PREFETCH_BYTES = 512


@inlined
def _add(slot: int, lanes: Any) -> None:
    store(slot, load(slot, 8) + lanes)


@inlined
def _multiply(slot: int, lanes: Any) -> None:
    """Keep a running product as a mantissa, with its exponent in the next slot."""
    product = load(slot, 8) * lanes
    store(slot, mantissa(product))
    _add(slot + _SLOT, exponent(product))


@inlined
def _read(source: Any, shape: Any, row: int, column: int) -> Any:
    """One prediction of eight candidates. Also asks for memory that will be needed soon."""
    bases, bases_address, layout, ahead, pace = source
    adjacent, itemsize, _ = shape
    offset = row * layout.row_stride + column * layout.class_stride
    if adjacent:
        prefetch(ahead + row * pace)
        return load(bases[0] + offset, itemsize)
    prefetch(load_integer(bases_address + 8 * (row & (WIDTH - 1))) + offset + ahead)
    return gather(bases, offset, itemsize)


@inlined
def _add_log_run(source: Any, shape: Any, first: int, last: int, data: Any, slots: int) -> None:
    labels, unobserved, inverse, offset, wants_risks, wants_segments = data
    n_columns = shape[2]
    stray, likelihood, total = load(slots, 8), splat(1.0), splat(0.0)
    product, slope, bend = splat(1.0), splat(0.0), splat(0.0)
    for row in range(first, last):
        if n_columns == 1:
            p = _read(source, shape, row, 0)
            if wants_risks:
                stray = larger(p * p - p, stray)
            observed = p - load_one(unobserved + 8 * row, 8)
        else:
            observed = _read(source, shape, row, load_integer(labels + 8 * row))
            if wants_risks:
                excess = splat(-1.0)
                for column in range(n_columns):
                    p = _read(source, shape, row, column)
                    stray = larger(p * p - p, stray)
                    excess += p
                stray = larger(magnitude(excess) * SUM_TO_STRAY, stray)
                observed += excess * 0.0  # Carries a NaN over from the other classes.
        floored = magnitude(observed) + offset
        likelihood *= floored
        if wants_segments:
            m = floored * load_one(inverse + 8 * row, 8) + 1.0
            total += m
            bend = bend * m + slope
            slope = slope * m + product
            product *= m
    store(slots, stray)
    _multiply(slots + _SLOT, likelihood)
    _add(slots + 2 * _SLOT, likelihood * 0.0)  # An exponent alone would lose a NaN.
    if wants_segments:
        scale = 1.0 / product
        reciprocals = slope * scale
        _multiply(slots + 3 * _SLOT, product)
        _add(slots + 5 * _SLOT, total)
        _add(slots + 6 * _SLOT, reciprocals)
        _add(slots + 7 * _SLOT, reciprocals * reciprocals - 2.0 * bend * scale)


@inlined
def _add_squared_run(source: Any, shape: Any, first: int, last: int, data: Any, slots: int) -> None:
    y, weights, anchor_errors, low, high, are_probabilities = data
    n_columns, clips = shape[2], low > -np.inf or high < np.inf
    stray, errors, cross = load(slots, 8), splat(0.0), splat(0.0)
    for row in range(first, last):
        excess, weight = splat(-1.0), load_one(weights + 8 * row, 8)
        for column in range(n_columns):
            p, cell = _read(source, shape, row, column), 8 * (row * n_columns + column)
            if are_probabilities:
                stray = larger(p * p - p, stray)
                excess += p
            elif clips:
                p = smaller(high, larger(low, p))
            error = p - load_one(y + cell, 8)
            weighted = error * weight
            errors += weighted * error
            cross += weighted * load_one(anchor_errors + cell, 8)
        if n_columns > 1:
            stray = larger(magnitude(excess) * SUM_TO_STRAY, stray)
    store(slots, stray)
    _add(slots + _SLOT, errors)
    _add(slots + 2 * _SLOT, cross)


def _sweep_with(add_run: Any) -> Any:
    """The loop that feeds `add_run` every run of rows, in the order of the memory."""

    @inlined
    def sweep(a: np.ndarray, layout: Layout, n_rows: int, run: int, data: Any, sums: Any) -> None:
        itemsize, row_stride, _, n_columns = layout
        by_rows = abs(row_stride) > itemsize * n_columns
        tile, pace = run if by_rows else n_rows, row_stride // len(sums)
        for top in range(0, n_rows, tile):
            for group in range(len(sums)):
                i, slots = WIDTH * group, address_of(sums) + group * sums.strides[0]
                bases = (a[i], a[i + 1], a[i + 2], a[i + 3], a[i + 4], a[i + 5], a[i + 6], a[i + 7])
                adjacent = True
                for lane in range(1, WIDTH):
                    adjacent &= a[i + lane] - a[i] == lane * itemsize
                ahead = run * row_stride if by_rows else _PREFETCH_BYTES
                if adjacent:  # Between them, the groups prefetch the next tile from end to end.
                    ahead = a[0] + (top + run) * row_stride + (group * run - top) * pace
                source = (bases, address_of(a) + 8 * i, layout, ahead, pace)
                for first in range(top, min(top + tile, n_rows), run):
                    last = min(first + run, n_rows)
                    # Constant shapes give the commonest cases loops of their own.
                    if n_columns > 1:
                        add_run(source, (adjacent, itemsize, n_columns), first, last, data, slots)
                    elif adjacent:
                        add_run(source, (True, itemsize, 1), first, last, data, slots)
                    else:
                        add_run(source, (False, itemsize, 1), first, last, data, slots)

    return sweep


_sweep_log, _sweep_squared = _sweep_with(_add_log_run), _sweep_with(_add_squared_run)


@kernel
def sum_log(
    addresses: np.ndarray,
    layout: Layout,
    labels: np.ndarray,
    unobserved: np.ndarray,
    inverse: np.ndarray,
    offset: float,
    run: int,
    wants_risks: bool,
    wants_segments: bool,
    sums: np.ndarray,
) -> None:
    """Sums for the log loss, with no logarithm and no division per prediction.

    Let l = p + offset for the observed class, and m = 1 + l * inverse. Slots 1-2 hold the product
    of l, 3-4 the product of m, and 5-7 the sums of m, 1 / m and 1 / m^2. The last two come from
    the derivatives of prod(m + x) at x = 0. The product of `run` factors must fit in a double.
    """
    rows = address_of(labels), address_of(unobserved), address_of(inverse)
    data = (*rows, offset, wants_risks, wants_segments)
    _sweep_log(addresses, layout, len(labels), run, data, sums)


@kernel
def sum_squared(
    addresses: np.ndarray,
    layout: Layout,
    y: np.ndarray,
    weights: np.ndarray,
    anchor_errors: np.ndarray,
    limits: tuple[float, float],
    are_probabilities: bool,
    sums: np.ndarray,
) -> None:
    """With e = clip(p) - y, slots 1 and 2 hold the weighted sums of e^2 and e * anchor_errors."""
    rows = address_of(y), address_of(weights), address_of(anchor_errors)
    _sweep_squared(addresses, layout, len(weights), RUN, (*rows, *limits, are_probabilities), sums)
