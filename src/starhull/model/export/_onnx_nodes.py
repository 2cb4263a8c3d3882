"""Collects an ONNX graph's nodes, and has the operations that the primitives share."""

from math import isqrt
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

DOUBLE = TensorProto.DOUBLE
FLOAT = TensorProto.FLOAT
INT64 = TensorProto.INT64
ML = "ai.onnx.ml"
_MAX_BREAKS_COMPARED = 48


class Nodes:
    """Calling it adds a node and names its output. An input that is not text is a constant."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._prefix = prefix
        self._small: dict[Any, str] = {}

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = output or f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        """Python's floats become doubles, and its integers int64."""
        array, name = np.asarray(value), f"{self._prefix}c{len(self.constants)}"
        if array.size == 1:
            key = array.dtype.str, array.shape, str(array.tolist())
            if self._small.setdefault(key, name) != name:
                return self._small[key]
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def columns(self, matrix: str, positions: Any) -> str:
        return self("Gather", matrix, np.asarray(positions, np.int64), axis=1)

    def side_by_side(self, matrices: list[str]) -> str:
        return matrices[0] if len(matrices) == 1 else self("Concat", *matrices, axis=1)

    def rows_of(self, table: np.ndarray, index: str) -> str:
        """For an index of shape (N, 1), the rows of a matrix."""
        return self("GatherND", table, index)

    def count_under(self, values: np.ndarray, x: str, *, or_equal: bool) -> str:
        """Of shape (N, 1), and 0 for NaN. Many values are searched in blocks, to spare memory."""

        def count(candidates: Any) -> str:
            is_under = self("GreaterOrEqual" if or_equal else "Greater", x, candidates)
            return self("ReduceSum", self("Cast", is_under, to=INT64), [1])

        if len(values) <= _MAX_BREAKS_COMPARED:
            return count(values if len(values) else [np.nan])
        size = isqrt(len(values))
        blocks = np.append(values, np.full(size - len(values) % size, np.nan)).reshape(-1, size)
        block = count(blocks[:, -1])
        return self("Add", self("Mul", block, size), count(self.rows_of(blocks, block)))
