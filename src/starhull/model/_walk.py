"""The compiled tree walk. It has its own module so that small jobs never import numba."""

import numpy as np

from starhull._jit import kernel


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

    All rows descend one level at a time, and no branch depends on the data: the processor
    overlaps many rows' loads, where a walk row by row would stall at every wrong guess.
    Unsigned indices spare numba's test for negative ones.
    """
    index = np.uint64
    n_rows = len(rows)
    nodes = np.empty(n_rows, dtype=np.int32)
    walking = np.empty(n_rows, dtype=np.uint32)
    for tree in range(len(roots)):
        for start in range(n_rows):
            nodes[start] = roots[tree]
            walking[start] = start
        n_walking = index(n_rows if roots[tree] >= 0 else 0)
        while n_walking:
            for slot in range(n_walking):
                row = walking[slot]
                split = index(nodes[row])
                feature = index(features[split])
                right = index(rows[row, feature] > thresholds[split])
                right |= index(goes_right[index(offsets[split] + codes[row, feature])] != 0)
                nodes[row] = children[split + split + right]
            n_left = index(0)
            for slot in range(n_walking):
                row = walking[slot]
                walking[n_left] = row
                n_left += index(nodes[row] >= 0)
            n_walking = n_left
        for column in range(leaves.shape[1]):
            output = index(outputs[tree] + column)
            for done in range(n_rows):
                totals[done, output] += leaves[index(~nodes[done]), column]
