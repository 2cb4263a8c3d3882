"""Runs a packed program on one row. `_packing` describes the arrays, and `model.c` mirrors this.

It checks no bounds: the parts did when the model was loaded.
"""

import math
from enum import IntEnum
from typing import Any, cast

import numpy as np

from starhull._runtime import exp, inlined, kernel
from starhull.graph._packing import OPERATIONS

Op = cast(Any, IntEnum("Op", [name.upper() for name in OPERATIONS], start=0))
_TREES_AT_ONCE = 256
index: Any = np.uint64  # numba tests a signed index for being negative.


@kernel
def run(
    code: np.ndarray,
    integers: np.ndarray,
    reals: np.ndarray,
    bytes_: np.ndarray,
    outputs: np.ndarray,
    n_slots: int,
    n_scratch: int,
    rows: np.ndarray,
) -> np.ndarray:
    """Each of the rows goes through on its own."""
    slots, scratch = np.empty(n_slots), np.empty(n_scratch)
    bits, nodes = np.empty(n_scratch, np.uint8), np.empty((3, _TREES_AT_ONCE), np.int32)
    results = np.empty((len(rows), len(outputs)))
    for row in range(len(rows)):
        for j in range(rows.shape[1]):
            slots[j] = rows[row, j]
        for step in range(len(code)):
            operation, n_inputs, n_outputs = code[step, 0], code[step, 2], code[step, 4]
            inputs = integers[code[step, 1] : code[step, 5]]
            out = slots[code[step, 3] : code[step, 3] + n_outputs]
            ints, numbers = integers[code[step, 5] :], reals[code[step, 6] :]
            if operation == Op.AFFINE:
                _affine(slots, inputs, numbers, out)
            elif operation == Op.GATHER:
                _gather(slots[inputs[0]], ints[0], ints[1], numbers, out)
            elif operation == Op.SPLINE:
                _spline(slots[inputs[0]], ints[0], ints[1], numbers, out)
            elif operation == Op.TREES:
                _trees(slots, inputs, ints, numbers, bytes_[code[step, 7] :], scratch, nodes, out)
            elif operation == Op.SYMMETRIC_TREES:
                table = bytes_[code[step, 7] :]
                _symmetric_trees(slots, inputs, ints, numbers, table, bits, nodes, out)
            else:
                if inputs[0] != code[step, 3]:
                    for j in range(index(n_outputs)):
                        out[j] = slots[index(inputs[j])]
                for j in range(n_inputs - n_outputs):
                    scratch[j] = slots[inputs[n_outputs + j]]
                _in_place(operation, out, scratch if n_inputs > n_outputs else numbers)
        for j in range(len(outputs)):
            results[row, j] = slots[outputs[j]]
    return results


@kernel(internal=True)
def _in_place(operation: int, x: np.ndarray, y: np.ndarray) -> None:
    """Wide steps have a loop of their own, which is vectorised."""
    each = range(index(len(x)))
    if operation == Op.ADD:
        for j in each:
            x[j] += y[j]
    elif operation == Op.MULTIPLY:
        for j in each:
            x[j] *= y[j]
    elif operation == Op.DIVIDE:
        for j in each:
            x[j] /= y[j]
    elif operation == Op.MAXIMUM:
        for j in each:
            x[j] = y[j] if (x[j] < y[j]) | np.isnan(y[j]) else x[j]
    elif operation == Op.ABS:
        for j in each:
            x[j] = abs(x[j])
    elif operation == Op.RECIPROCAL:
        for j in each:
            x[j] = 1 / x[j]
    elif operation == Op.SQRT:
        for j in each:
            x[j] = np.sqrt(x[j])
    elif operation == Op.SQUARE:
        for j in each:
            x[j] *= x[j]
    elif operation == Op.EXP:
        for j in each:
            x[j] = exp(x[j])
    elif operation == Op.SOFTMAX:
        largest, total = -np.inf, 0.0
        for j in each:
            largest = max(largest, x[j])
        for j in each:
            x[j] = math.exp(x[j] - largest)
            total += x[j]
        for j in each:
            x[j] /= total
    else:
        for j in each:
            x[j] = _binary(operation, x[j], y[j]) if operation < Op.ABS else _unary(operation, x[j])


@inlined
def _binary(operation: int, x: float, y: float) -> float:
    if operation == Op.MINIMUM:
        return y if (x > y) | np.isnan(y) else x
    if operation == Op.FILL:
        return y if np.isnan(x) else x
    return x if (x >= y if operation == Op.AT_LEAST else x <= y) else np.nan


@inlined
def _unary(operation: int, x: float) -> float:
    if operation == Op.LOGISTIC:
        return 1 / (1 + math.exp(-x))
    if operation == Op.IS_MISSING:
        return 1.0 if np.isnan(x) else 0.0
    if operation == Op.FLOAT32:
        return np.float64(np.float32(x))
    if operation == Op.FLOOR:
        return np.floor(x)
    if operation == Op.ROUND:
        return np.rint(x)
    if operation == Op.TRUNC:
        return np.trunc(x)
    if operation == Op.ASINH:
        return math.asinh(x)
    if operation == Op.EXPM1:
        return math.expm1(x)
    return np.log(x) if operation == Op.LOG else np.log1p(x)


@kernel(internal=True, reorder=True)
def _affine(slots: np.ndarray, inputs: np.ndarray, reals: np.ndarray, out: np.ndarray) -> None:
    width = index(len(out))
    for j in range(width):
        out[j] = reals[j]
    if width == 1:
        total = 0.0
        for i in range(index(len(inputs))):
            total += slots[index(inputs[i])] * reals[i + width]
        out[0] += total
        return
    for i in range(index(len(inputs))):
        x, first = slots[index(inputs[i])], i * width + width
        if x != 0:  # As most indicators are, and half of a network's units.
            for j in range(width):
                out[j] += x * reals[first + j]


@inlined
def _gather(x: float, first: int, count: int, table: np.ndarray, out: np.ndarray) -> None:
    row = count + np.isnan(x)
    if first <= x < first + count and x == np.floor(x):
        row = int(x) - first
    for j in range(index(len(out))):
        out[j] = table[index(row * len(out)) + j]


@inlined
def _count_under(values: np.ndarray, first: int, count: int, x: float, or_equal: bool) -> Any:
    """Among `count` ascending values. It takes no branch that depends on them."""
    low = np.int64(first)
    while count > 0:
        half = (count + 1) >> 1
        value = values[index(low + half - 1)]
        low += half * (value <= x if or_equal else value < x)
        count -= half
    return low - first


@inlined
def _spline(x: float, n_breaks: int, n_terms: Any, reals: np.ndarray, out: np.ndarray) -> None:
    width = index(len(out))
    first, distance = index(n_breaks), 0.0
    if np.isnan(x):
        n_terms = np.int32(1)
    else:
        piece = _count_under(reals, 0, np.int64(n_breaks), x, True)
        first, distance = first + width * index(1 + piece * n_terms), x - reals[max(piece - 1, 0)]
    for j in range(width):
        out[j] = reals[first + j]
    for _ in range(1, n_terms):
        first += width
        for j in range(width):
            out[j] = out[j] * distance + reals[first + j]


@kernel(internal=True)
def _trees(
    slots: np.ndarray,
    inputs: np.ndarray,
    ints: np.ndarray,
    reals: np.ndarray,
    goes_right: np.ndarray,
    values: np.ndarray,
    nodes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Many trees descend together, a level at a time, so that their loads overlap."""
    n_trees, width, n_categories = ints[0], ints[2], ints[3:]
    roots = n_categories[len(inputs) :]
    outputs, splits = roots[n_trees:], roots[2 * n_trees :]
    thresholds, leaves = reals[len(out) :], reals[len(out) + ints[1] :]
    reached, walking, trees = nodes[0], nodes[1], nodes[2]
    for j in range(len(out)):
        out[j] = reals[j]
    for j in range(index(len(inputs))):
        values[j] = slots[index(inputs[j])]
    for first in range(0, n_trees, _TREES_AT_ONCE):
        count, n_walking = min(_TREES_AT_ONCE, n_trees - first), index(0)
        for tree in range(index(count)):
            reached[tree] = walking[n_walking] = roots[index(first) + tree]
            trees[n_walking] = tree
            n_walking += index(reached[tree] >= 0)
        while n_walking:
            n_left = index(0)
            for slot in range(n_walking):
                split, tree = index(walking[slot]), index(trees[slot])
                fields = index(4) * split
                column = index(splits[fields])
                x, threshold = values[column], thresholds[split]
                right = index(x > threshold)
                if np.isnan(x) | np.isnan(threshold):
                    code = int(x) + 1 if 0 <= x < n_categories[column] else 0
                    right = index(goes_right[index(splits[fields + index(1)] + code)])
                reached[tree] = walking[n_left] = node = splits[fields + index(2) + right]
                trees[n_left] = tree
                n_left += index(node >= 0)
            n_walking = n_left
        for tree in range(index(count)):
            leaf, output = index(~reached[tree] * width), index(outputs[index(first) + tree])
            for j in range(index(width)):
                out[output + j] += leaves[leaf + j]


@kernel(internal=True)
def _symmetric_trees(
    slots: np.ndarray,
    inputs: np.ndarray,
    ints: np.ndarray,
    reals: np.ndarray,
    rows: np.ndarray,
    bits: np.ndarray,
    nodes: np.ndarray,
    out: np.ndarray,
) -> None:
    n_trees, depth, width = index(ints[0]), index(ints[1]), index(len(out))
    edges, first_row, n_bits = np.int64(width + (n_trees << depth) * width), 0, index(0)
    for j in range(len(inputs)):
        x, n_edges, size = slots[inputs[j]], np.int64(ints[2 + 2 * j]), ints[3 + 2 * j]
        row = 0 if np.isnan(x) else 1 + _count_under(reals, edges, n_edges, x, False)
        for byte in range(index(size)):
            bits[n_bits + byte] = rows[index(first_row + row * size) + byte]
        edges, first_row = edges + n_edges, first_row + (n_edges + 2) * size
        n_bits += index(size)
    for j in range(len(out)):
        out[j] = reals[j]
    positions, leaves = ints[2 + 2 * len(inputs) :], nodes[0]
    for first in range(index(0), n_trees, index(_TREES_AT_ONCE)):
        trees = range(min(index(_TREES_AT_ONCE), n_trees - first))
        for tree in trees:
            leaves[tree] = first + tree
        for level in range(depth):
            for tree in trees:
                position = index(positions[level * n_trees + first + tree])
                bit = index(bits[position >> index(3)]) >> (position & index(7)) & index(1)
                leaves[tree] += index(leaves[tree]) + bit
        for score in range(width):
            total = 0.0
            for tree in trees:
                total += reals[width + index(leaves[tree]) * width + score]
            out[score] += total
