"""Evaluating a graph on many rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from starhull.graph._part import Part


class Evaluator:
    """Applies a part in blocks of rows, so that memory stays flat. It checks the part once."""

    def __init__(self, part: Part, width: int, block_cells: int = 2**19) -> None:
        self._part, self.n_outputs = part, part.output_width(width)
        self.peak_width = part.peak_width(width)
        self._block_rows = max(1, block_cells // self.peak_width)

    def __call__(
        self, X: Any, as_dense: Callable[[Any], np.ndarray] = np.asarray, dtype: type = np.float64
    ) -> np.ndarray:
        """`X` has a shape and slices by row, and `as_dense` turns a slice into a float64 matrix."""
        output: np.ndarray = np.empty((X.shape[0], self.n_outputs), dtype)
        with np.errstate(all="ignore"):
            for start in range(0, len(output), self._block_rows):
                block = slice(start, start + self._block_rows)
                output[block] = self._part(as_dense(X[block]))
        return output


def apply_part(part: Part, X: Any, dtype: type = np.float64) -> np.ndarray:
    return Evaluator(part, X.shape[1])(X, dtype=dtype)


def as_prediction(output: np.ndarray) -> np.ndarray:
    """A graph's output as a loss takes it: with two classes, only the second's probability."""
    return output if output.shape[1] > 2 else np.ascontiguousarray(output[:, -1])
