"""The parts that only a lowered program holds. They are never written to a model file."""

from collections.abc import Callable

import numpy as np

from starhull.graph._part import Matrix, Part, Vector

# Every back end implements these. All give NaN for NaN, except `is_missing` and `fill`.
UNARY: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "abs": np.abs,
    "asinh": np.arcsinh,
    "exp": np.exp,
    "expm1": np.expm1,
    "float32": lambda x: x.astype(np.float32).astype(np.float64),
    "floor": np.floor,
    "is_missing": lambda x: np.isnan(x).astype(np.float64),
    "log": np.log,
    "log1p": np.log1p,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "reciprocal": np.reciprocal,
    "round": np.rint,
    "sqrt": np.sqrt,
    "square": np.square,
    "trunc": np.trunc,
}
BINARY: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "add": np.add,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "fill": lambda x, y: np.where(np.isnan(x), y, x),
    "at_least": lambda x, y: np.where(x >= y, x, np.nan),
    "at_most": lambda x, y: np.where(x <= y, x, np.nan),
}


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
        found = np.where(is_listed, values - self.first, count + np.isnan(values))
        return self.table.take(found.astype(np.intp), axis=0)

    def output_width(self, width: int) -> int:
        return self.table.shape[1]
