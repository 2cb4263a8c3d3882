"""The compiled side of `Scan`. It has its own module so that small jobs never import numba."""

from typing import Any

import numpy as np

from starhull._runtime import kernel

byte: Any = np.uint8
index: Any = np.uint64  # numba tests a signed index for being negative.


@kernel(internal=True)
def _bin(values: np.ndarray, n_codes: int, edges: np.ndarray, bins: np.ndarray) -> None:
    """A binary search in which all rows take each step together, so that their loads overlap."""
    rows = range(index(len(values)))
    if n_codes:
        for row in rows:
            is_known = (values[row] >= 0) & (values[row] < n_codes - 1)
            bins[row] = np.int32(values[row] if is_known else -1.0) + 1
        return
    for row in rows:
        bins[row] = 0
    step = index(128)
    while step:
        if edges[step - index(1)] < np.inf:
            for row in rows:
                at = index(bins[row])
                bins[row] = at + step * index(edges[at + step - index(1)] < values[row])
        step >>= index(1)
    for row in rows:
        bins[row] = 0 if np.isnan(values[row]) else bins[row] + 1


@kernel
def add_leaves(
    rows: np.ndarray,
    features: np.ndarray,
    n_codes: np.ndarray,
    edges: np.ndarray,
    tests: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    leaves: np.ndarray,
    is_symmetric: bool,
    totals: np.ndarray,
) -> None:
    """`leaves` and `totals` have a row for each output."""
    n_rows = len(rows)
    each_row = range(index(n_rows))
    bins, values = np.empty((len(features), n_rows), byte), np.empty(n_rows)
    for column in range(len(features)):
        feature = index(features[column])
        for row in each_row:
            values[row] = rows[row, feature]
        _bin(values, n_codes[column], edges[column], bins[column])
    at, looked_up = np.empty(n_rows, byte), np.empty((1, n_rows), byte)
    for tree in range(len(starts) - 1):
        for row in each_row:
            at[row] = 0
        for test in range(index(starts[tree, 0]), index(starts[tree + 1, 0])):
            cells, column = bins, index(tests[test, 0])
            low, span, offset = byte(tests[test, 1]), byte(tests[test, 2]), tests[test, 3]
            if offset >= 0:
                for row in each_row:
                    looked_up[0, row] = table[index(offset) + index(bins[column, row])]
                cells, column, low, span = looked_up, index(0), byte(1), byte(0)
            if is_symmetric:
                for row in each_row:
                    at[row] = byte(at[row] + at[row] + (byte(cells[column, row] - low) <= span))
            else:
                leaf, following = byte(tests[test, 4]), byte(tests[test, 5])
                for row in each_row:
                    moves = (byte(cells[column, row] - low) <= span) & (at[row] == leaf)
                    at[row] = max(at[row], byte(following * moves))
        first = index(starts[tree, 1])
        for width in range(index(len(leaves))):
            output = index(starts[tree, 2]) + width
            for row in each_row:
                totals[output, row] += leaves[width, first + index(at[row])]
