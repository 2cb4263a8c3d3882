"""Compiled passes over the candidates' predictions.

The kernels of the log loss and the squared error read eight candidates at a time, and add into
`sums`, of shape (groups of eight, slots, 8). Slot 0 holds the largest violation of the limits on a
probability. Their options are compiled in: a branch per prediction costs a quarter more.
"""

from functools import cache
from typing import Any

import numpy as np

from starhull._runtime import (
    FLOAT64,
    WIDTH,
    address_of,
    difference,
    exponent,
    gather,
    inlined,
    kernel,
    larger,
    load,
    load_one,
    log_argument,
    log_exponent,
    log_series,
    magnitude,
    mantissa,
    prefetch,
    smaller,
    splat,
    store,
    where,
)
from starhull.losses import CompiledLoss
from starhull.mixing._candidates import ArrayLayout

RUN = 32  # Rows whose running sums stay in registers.
# A probability p is valid while p (p - 1) <= MAX_VIOLATION, and a row while its sum is within 0.01
# of 1. That admits rounding, also to the few decimals of a text file.
MAX_VIOLATION = 1e-6
SUM_TO_VIOLATION = MAX_VIOLATION / 0.01
_SLOT = 8 * WIDTH
_LOG2_E = 1 / np.log(2)
_STREAMS = 8  # As many as a processor prefetches by itself.
# How a kernel reads the predictions.
ADJACENT = 0  # A row's candidates are side by side.
BY_ROWS = 1  # They are near each other.
BY_COLUMNS = 2  # Each is in a column of its own.


@kernel
def copy_block(addresses: np.ndarray, layout: ArrayLayout, out: np.ndarray) -> None:
    """Fill `out`, of shape (candidates, rows, columns), from each candidate's address."""
    zero, itemsize, row_stride, class_stride, n_columns = layout
    n_rows = out.shape[1]
    tile = 64 if abs(row_stride) > itemsize * n_columns else n_rows
    for start in range(0, n_rows, tile):
        for candidate in range(len(addresses)):
            for column in range(n_columns):
                base = addresses[candidate] + column * class_stride
                for row in range(start, min(start + tile, n_rows)):
                    number = load_one(base + row * row_stride, zero)
                    out[candidate, np.uint64(row), column] = number


@kernel(reorder=True)
def probe_block(
    loss: CompiledLoss,
    block: np.ndarray,
    steps: np.ndarray,
    anchor: np.ndarray,
    y: Any,
    weights: Any,
) -> np.ndarray:
    """Summed loss and its slope at anchor + step (p - anchor), for each candidate p of `block`."""
    sums = np.empty((2, len(block)))
    for candidate in range(len(block)):
        value = slope = 0.0
        for row in range(len(y)):
            direction = difference(block[candidate, row], anchor[row])
            point = anchor[row] + steps[candidate] * direction
            # A row of no weight may have an infinite loss.
            weight, has_weight = weights[row], weights[row] > 0
            value += where(has_weight, weight * loss.value(point, y[row]), 0.0)
            slope += where(has_weight, weight * loss.gradient(point, y[row]) * direction, 0.0)
        sums[0, candidate], sums[1, candidate] = value, slope
    return sums


@inlined
def _add(slot: int, lanes: Any) -> None:
    store(slot, load(slot, FLOAT64) + lanes)


@inlined
def _multiply(slot: int, lanes: Any) -> None:
    """Keep a running product as a mantissa, with its exponent in the next slot."""
    product = load(slot, FLOAT64) * lanes
    store(slot, mantissa(product))
    _add(slot + _SLOT, exponent(product) + product * 0.0)  # The exponent alone would lose a NaN.


@inlined
def _group_addresses(a: np.ndarray, group: int) -> Any:
    i = WIDTH * group
    return a[i], a[i + 1], a[i + 2], a[i + 3], a[i + 4], a[i + 5], a[i + 6], a[i + 7]


@inlined
def _read(bases: Any, layout: ArrayLayout, reader: int, row: int, column: int) -> Any:
    offset = row * layout.row_stride + column * layout.class_stride
    if reader == ADJACENT:
        return load(bases[0] + offset, layout.zero)
    return gather(bases, offset, layout.zero)


@inlined
def _cell(address: int, index: int) -> float:
    return load_one(address + 8 * index, FLOAT64)


@inlined
def _extend(state: Any, floored: Any, m: Any) -> Any:
    likelihood, product, total, first, second = state
    return likelihood * floored, product * m, total + m, first * m + product, second * m + first


@inlined
def _flush(slots: int, state: Any, wants_risks: bool, wants_segments: bool) -> None:
    """Add a run's state to the slots. The compiler drops the work for what is not stored."""
    likelihood, product, total, first, second = state
    if wants_risks:
        _multiply(slots + _SLOT, likelihood)
    if wants_segments:
        _multiply(slots + 3 * _SLOT, product)
        scale = 1.0 / product
        inverses = first * scale
        _add(slots + 5 * _SLOT, total)
        _add(slots + 6 * _SLOT, inverses)
        _add(slots + 7 * _SLOT, inverses * inverses - 2.0 * second * scale)


@inlined
def _add_logarithms(slot: int, values: int, weights: int, n_rows: int) -> None:
    """Add the weighted sum of the base-2 logarithms of a run's values, which it overwrites.

    A whole logarithm is too long a chain for the processor to overlap the rows of one loop.
    """
    exponents = rest = splat(0.0)
    for row in range(n_rows):
        value = load(values + row * _SLOT, FLOAT64)
        exponents += log_exponent(value) * _cell(weights, row)
        store(values + row * _SLOT, log_argument(value))
    for row in range(n_rows):
        s = load(values + row * _SLOT, FLOAT64)
        rest += log_series(s) * _cell(weights, row)
    _add(slot, exponents + rest * _LOG2_E)


@inlined
def _extend_weighted(sums: Any, m: Any, weight: float) -> Any:
    reciprocal = 1.0 / m
    share = reciprocal * weight
    return sums[0] + m * weight, sums[1] + share, sums[2] + share * reciprocal


@cache
def log_kernel(
    reader: int, multiclass: bool, wants_risks: bool, wants_segments: bool, weighted: bool
) -> Any:
    """Sums for the log loss, with no logarithm and no division per prediction.

    Let l = p + offset for the observed class, and m = 1 + l * inverse. Slots 1-2 hold the product
    of l, 3-4 the product of m, and 5-7 the sums of m, 1 / m and 1 / m^2. The last two come from
    the derivatives of prod(m + x) at x = 0. The product of `run` factors must fit in a double.

    Weights do need logarithms. Those of l go through `scratch`, of shape (run, 8), and are summed
    in slot 2. Those of m are not taken.
    """

    def sum_log(
        addresses: np.ndarray,
        layout: ArrayLayout,
        sums: np.ndarray,
        labels: np.ndarray,
        unobserved: np.ndarray,
        inverse: np.ndarray,
        weights: np.ndarray,
        offset: float,
        run: int,
        scratch: np.ndarray,
    ) -> None:
        n_rows = len(labels)
        tile = n_rows if reader == BY_COLUMNS else run
        n_columns = layout.n_columns if multiclass else 1
        for start in range(0, n_rows, tile):
            # Too many streams for the processor to follow: fetch the next tile from end to end.
            ahead = addresses[0] + (start + tile) * layout.row_stride
            for group in range(len(sums)):
                bases = _group_addresses(addresses, group)
                slots = address_of(sums) + group * sums.strides[0]
                for first in range(start, min(start + tile, n_rows), run):
                    violation, zero = load(slots, FLOAT64), splat(0.0)
                    state, moments = (splat(1.0), splat(1.0), zero, zero, zero), (zero, zero, zero)
                    check = zero
                    last = min(first + run, n_rows)
                    for row in range(first, last):
                        if reader != BY_COLUMNS:
                            for _ in range(n_columns):
                                prefetch(ahead)
                                ahead += WIDTH * layout.itemsize
                        if multiclass:
                            observed = _read(bases, layout, reader, row, labels[np.uint64(row)])
                            if wants_risks:
                                excess = splat(-1.0)
                                for column in range(n_columns):
                                    p = _read(bases, layout, reader, row, column)
                                    violation = larger(p * p - p, violation)
                                    excess += p
                                violation = larger(magnitude(excess) * SUM_TO_VIOLATION, violation)
                                observed += excess * 0.0  # Carries over any class's NaN.
                        else:
                            p = _read(bases, layout, reader, row, 0)
                            if wants_risks:
                                violation = larger(p * p - p, violation)
                            observed = p - _cell(address_of(unobserved), row)
                        floored = magnitude(observed) + offset
                        m = floored * _cell(address_of(inverse), row) + 1.0
                        if not weighted:
                            state = _extend(state, floored, m)
                        if weighted and wants_risks:
                            store(address_of(scratch) + (row - first) * _SLOT, floored)
                            check += floored
                        if weighted and wants_segments:
                            moments = _extend_weighted(moments, m, _cell(address_of(weights), row))
                    if wants_risks:
                        store(slots, violation)
                    if not weighted:
                        _flush(slots, state, wants_risks, wants_segments)
                    if weighted and wants_risks:
                        _add(slots + 2 * _SLOT, check * 0.0)  # The logarithms would lose a NaN.
                        run_weights = address_of(weights) + 8 * first
                        _add_logarithms(
                            slots + 2 * _SLOT, address_of(scratch), run_weights, last - first
                        )
                    if weighted and wants_segments:
                        _add(slots + 5 * _SLOT, moments[0])
                        _add(slots + 6 * _SLOT, moments[1])
                        _add(slots + 7 * _SLOT, moments[2])

    return kernel(sum_log, variant=(reader, multiclass, wants_risks, wants_segments, weighted))


@cache
def squared_kernel(
    reader: int, multiclass: bool, checks: bool, clips: bool, has_weights: bool
) -> Any:
    """With e = clip(p) - y, slots 1 and 2 hold the weighted sums of e^2 and e * anchor_errors."""

    def sum_squared(
        addresses: np.ndarray,
        layout: ArrayLayout,
        sums: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        anchor_errors: np.ndarray,
        low: float,
        high: float,
    ) -> None:
        n_rows, n_columns = len(weights), layout.n_columns if multiclass else 1
        # By rows, a tile takes one row from each of a few long streams of memory.
        n_tiles = 1 if reader == BY_COLUMNS else -(-n_rows // _STREAMS)
        for tile in range(n_tiles):
            for group in range(len(sums)):
                bases = _group_addresses(addresses, group)
                slots = address_of(sums) + group * sums.strides[0]
                violation, errors, cross = load(slots, FLOAT64), splat(0.0), splat(0.0)
                for stream in range(n_rows if reader == BY_COLUMNS else _STREAMS):
                    row = tile + stream * n_tiles
                    if row >= n_rows:
                        break
                    excess = splat(-1.0)
                    for column in range(n_columns):
                        p = _read(bases, layout, reader, row, column)
                        cell = row * n_columns + column
                        violation = larger(p * p - p, violation)
                        excess += p
                        if clips:
                            p = smaller(high, larger(low, p))
                        error = p - _cell(address_of(y), cell)
                        weighted = error * _cell(address_of(weights), row) if has_weights else error
                        errors += weighted * error
                        cross += weighted * _cell(address_of(anchor_errors), cell)
                    if multiclass:
                        violation = larger(magnitude(excess) * SUM_TO_VIOLATION, violation)
                if checks:
                    store(slots, violation)
                _add(slots + _SLOT, errors)
                _add(slots + 2 * _SLOT, cross)

    return kernel(sum_squared, variant=(reader, multiclass, checks, clips, has_weights))
