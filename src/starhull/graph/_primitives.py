"""The parts that only a lowered program holds. They are never written to a model file."""

import numpy as np

from starhull.graph._part import BINARY, UNARY, Matrix, Part, Vector


class Elementwise(Part):
    """One operation on each column.

    The second operands of a binary one are the `constants` or, with none, the second half of the
    columns.
    """

    operation: str
    constants: Vector

    @property
    def is_pairwise(self) -> bool:
        return self.operation in BINARY and not len(self.constants)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self.operation in UNARY:
            return UNARY[self.operation](rows)
        operands = np.hsplit(rows, 2) if self.is_pairwise else (rows, self.constants)
        return BINARY[self.operation](*operands)

    def output_width(self, width: int) -> int:
        return width // 2 if self.is_pairwise else width


class Gather(Part):
    """Row i of `table` for the whole number `first` + i.

    The last row is for NaN, and the one before it for every other value.
    """

    first: int
    table: Matrix

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values, count = rows[:, 0], len(self.table) - 2
        is_listed = (values >= self.first) & (values < self.first + count)
        is_listed &= values == np.floor(values)
        positions = np.where(is_listed, values - self.first, count + np.isnan(values))
        return self.table.take(positions.astype(np.intp), axis=0)

    def output_width(self, width: int) -> int:
        return self.table.shape[1]
