"""The compiled tree walk. It has its own module so that small jobs never import numba."""

import numpy as np

from starhull._runtime import kernel


@kernel
def add_leaves(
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
    Unsigned indices spare numba's test for negative ones.
    """
    index = np.uint64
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
