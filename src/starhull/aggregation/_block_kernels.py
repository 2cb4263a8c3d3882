"""Compiled work on small blocks of predictions, for any loss."""

from typing import Any

import numpy as np

from starhull._runtime import difference, kernel, load_one, where
from starhull.aggregation._candidates import ArrayLayout
from starhull.losses import CompiledLoss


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
            weight, counts = weights[row], weights[row] > 0
            value += where(counts, weight * loss.value(point, y[row]), 0.0)
            slope += where(counts, weight * loss.gradient(point, y[row]) * direction, 0.0)
        sums[0, candidate], sums[1, candidate] = value, slope
    return sums
