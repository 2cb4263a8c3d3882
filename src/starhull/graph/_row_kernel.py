"""Runs a packed program on one row. `_packing` describes the arrays, and `model.c` mirrors this.

It checks no bounds: the parts did when the model was loaded.
"""

import math
from typing import Any

import numpy as np

from starhull._runtime import exp, inlined, kernel
from starhull.graph._packing import OPERATIONS

_AFFINE, _SOFTMAX, _GATHER, _SPLINE, _TREES, _SYMMETRIC_TREES = range(6)
_ADD, _MULTIPLY, _DIVIDE, _MAXIMUM, _MINIMUM, _FILL, _AT_LEAST, _AT_MOST = range(6, 14)
_ABS, _ASINH, _EXP, _EXPM1, _FLOAT32, _FLOOR, _IS_MISSING, _LOG = range(14, 22)
_LOG1P, _LOGISTIC, _RECIPROCAL, _ROUND, _SQRT, _SQUARE, _TRUNC = range(22, len(OPERATIONS))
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
        for at in range(len(code)):
            operation, n_inputs, n_outputs = code[at, 0], code[at, 2], code[at, 4]
            inputs = integers[code[at, 1] : code[at, 5]]
            out = slots[code[at, 3] : code[at, 3] + n_outputs]
            ints, numbers = integers[code[at, 5] :], reals[code[at, 6] :]
            if operation == _AFFINE:
                _affine(slots, inputs, numbers, out)
            elif operation == _GATHER:
                _gather(slots[inputs[0]], ints[0], ints[1], numbers, out)
            elif operation == _SPLINE:
                _spline(slots[inputs[0]], ints[0], ints[1], numbers, out)
            elif operation == _TREES:
                _trees(slots, inputs, ints, numbers, bytes_[code[at, 7] :], scratch, nodes, out)
            elif operation == _SYMMETRIC_TREES:
                _symmetric_trees(
                    slots, inputs, ints, numbers, bytes_[code[at, 7] :], bits, nodes, out
                )
            else:
                if inputs[0] != code[at, 3]:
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
    if operation == _ADD:
        for j in each:
            x[j] += y[j]
    elif operation == _MULTIPLY:
        for j in each:
            x[j] *= y[j]
    elif operation == _DIVIDE:
        for j in each:
            x[j] /= y[j]
    elif operation == _MAXIMUM:
        for j in each:
            x[j] = y[j] if (x[j] < y[j]) | np.isnan(y[j]) else x[j]
    elif operation == _ABS:
        for j in each:
            x[j] = abs(x[j])
    elif operation == _RECIPROCAL:
        for j in each:
            x[j] = 1 / x[j]
    elif operation == _SQRT:
        for j in each:
            x[j] = np.sqrt(x[j])
    elif operation == _SQUARE:
        for j in each:
            x[j] *= x[j]
    elif operation == _EXP:
        for j in each:
            x[j] = exp(x[j])
    elif operation == _SOFTMAX:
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
            x[j] = _binary(operation, x[j], y[j]) if operation < _ABS else _unary(operation, x[j])


@inlined
def _binary(operation: int, x: float, y: float) -> float:
    if operation == _MINIMUM:
        return y if (x > y) | np.isnan(y) else x
    if operation == _FILL:
        return y if np.isnan(x) else x
    return x if (x >= y if operation == _AT_LEAST else x <= y) else np.nan


@inlined
def _unary(operation: int, x: float) -> float:
    if operation == _LOGISTIC:
        return 1 / (1 + math.exp(-x))
    if operation == _IS_MISSING:
        return 1.0 if np.isnan(x) else 0.0
    if operation == _FLOAT32:
        return np.float64(np.float32(x))
    if operation == _FLOOR:
        return np.floor(x)
    if operation == _ROUND:
        return np.rint(x)
    if operation == _TRUNC:
        return np.trunc(x)
    if operation == _ASINH:
        return math.asinh(x)
    if operation == _EXPM1:
        return math.expm1(x)
    return np.log(x) if operation == _LOG else np.log1p(x)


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
    at = np.int64(first)
    while count > 0:
        half = (count + 1) >> 1
        value = values[index(at + half - 1)]
        at += half * (value <= x if or_equal else value < x)
        count -= half
    return at - first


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
            for at in range(n_walking):
                split, tree = index(walking[at]), index(trees[at])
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
                at = index(positions[level * n_trees + first + tree])
                bit = index(bits[at >> index(3)]) >> (at & index(7)) & index(1)
                leaves[tree] += index(leaves[tree]) + bit
        for score in range(width):
            total = 0.0
            for tree in trees:
                total += reals[width + index(leaves[tree]) * width + score]
            out[score] += total
