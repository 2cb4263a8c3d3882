"""Trees, compiled. They have their own module so that small jobs never import numba."""

from typing import Any

import numpy as np

from starhull._runtime import kernel

byte: Any = np.uint8
index: Any = np.uint64  # numba tests a signed index for being negative.


@kernel
def walk_trees(
    rows: np.ndarray,
    codes: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    offsets: np.ndarray,
    children: np.ndarray,
    roots: np.ndarray,
    outputs: np.ndarray,
    goes_right: np.ndarray,
    leaves: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add to `totals` the leaf that each row reaches in each tree. See `Trees` for the arrays.

    All rows descend one level at a time, and left or right is computed, not branched on: the
    processor overlaps many rows' loads, where a walk row by row would stall at every wrong guess.
    """
    n_rows, width = rows.shape
    values, flat_codes = rows.ravel(), codes.ravel()
    reached = np.empty(n_rows, dtype=np.int32)
    # The rows that are still on their way, and the split at which each stands.
    walking = np.empty(n_rows, dtype=np.uint32)
    splits = np.empty(n_rows, dtype=np.int32)
    for tree in range(len(roots)):
        for start in range(n_rows):
            reached[start] = splits[start] = roots[tree]
            walking[start] = start
        n_walking = index(n_rows if roots[tree] >= 0 else 0)
        while n_walking:
            n_left = index(0)
            for slot in range(n_walking):
                row, split = walking[slot], index(splits[slot])
                cell = row * index(width) + index(features[split])
                value, threshold = values[cell], thresholds[split]
                right = index(value > threshold)
                if np.isnan(value) | np.isnan(threshold):
                    right = index(goes_right[index(offsets[split] + flat_codes[cell])] != 0)
                node = children[split + split + right]
                reached[row] = splits[n_left] = node
                walking[n_left] = row
                n_left += index(node >= 0)
            n_walking = n_left
        for column in range(leaves.shape[1]):
            output = index(outputs[tree] + column)
            for done in range(n_rows):
                totals[done, output] += leaves[index(~reached[done]), column]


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
                below = index(bins[row])
                bins[row] = below + step * index(edges[below + step - index(1)] < values[row])
        step >>= index(1)
    for row in rows:
        bins[row] = 0 if np.isnan(values[row]) else bins[row] + 1


@kernel
def scan_trees(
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
    """See `Scan` for the arrays. `leaves` and `totals` have a row for each output."""
    n_rows = len(rows)
    each_row = range(index(n_rows))
    bins, values = np.empty((len(features), n_rows), byte), np.empty(n_rows)
    for column in range(len(features)):
        feature = index(features[column])
        for row in each_row:
            values[row] = rows[row, feature]
        _bin(values, n_codes[column], edges[column], bins[column])
    reached, looked_up = np.empty(n_rows, byte), np.empty((1, n_rows), byte)
    for tree in range(len(starts) - 1):
        for row in each_row:
            reached[row] = 0
        for test in range(index(starts[tree, 0]), index(starts[tree + 1, 0])):
            cells, column = bins, index(tests[test, 0])
            low, span, offset = byte(tests[test, 1]), byte(tests[test, 2]), tests[test, 3]
            if offset >= 0:
                for row in each_row:
                    looked_up[0, row] = table[index(offset) + index(bins[column, row])]
                cells, column, low, span = looked_up, index(0), byte(1), byte(0)
            if is_symmetric:
                for row in each_row:
                    holds = byte(cells[column, row] - low) <= span
                    reached[row] = byte(reached[row] + reached[row] + holds)
            else:
                leaf, following = byte(tests[test, 4]), byte(tests[test, 5])
                for row in each_row:
                    moves = (byte(cells[column, row] - low) <= span) & (reached[row] == leaf)
                    reached[row] = max(reached[row], byte(following * moves))
        first = index(starts[tree, 1])
        for width in range(index(len(leaves))):
            output = index(starts[tree, 2]) + width
            for row in each_row:
                totals[output, row] += leaves[width, first + index(reached[row])]
