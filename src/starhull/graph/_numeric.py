"""Parts that do arithmetic on whole rows."""

import math
from collections.abc import Callable
from dataclasses import fields
from functools import cache, cached_property, reduce

import numpy as np

from starhull.graph._encodings import Spline, tabulate
from starhull.graph._part import UNARY, Matrix, Operations, Part, UnknownName, Vector

LARGEST = float(np.finfo(np.float64).max)
# The bits of the quiet NaNs that stand for None and pandas' NA. Only `FillBlanks` looks at them.
NONE_BITS = 0x7FF8_0000_0000_0001
NA_BITS = 0x7FF8_0000_0000_0002


class _Columnwise(Part):
    """A part whose fields each hold one number per column."""

    def output_width(self, width: int) -> int:
        self.require(all(len(getattr(self, field.name)) == width for field in fields(self)))
        return width


class Impute(_Columnwise, tag="impute"):
    """Replaces NaN."""

    fill: Vector

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return ops.with_constants("fill", x, self.fill)


class FillBlanks(_Columnwise, tag="fill_blanks"):
    """Replaces NaN, None and pandas' NA each with its own value, or leaves it where that is NaN.

    In a column of objects, scikit-learn takes them for three different values.
    """

    nan: Vector
    none: Vector
    na: Vector

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        bits = rows.view(np.uint64)
        fill = np.where(bits == NONE_BITS, self.none, np.where(bits == NA_BITS, self.na, self.nan))
        return np.where(np.isnan(rows) & ~np.isnan(fill), fill, rows)

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        """A lowered program has one kind of blank."""
        return ops.with_constants("fill", x, self.nan)


class Standardize(_Columnwise, tag="standardize"):
    """(x - center) / scale. `Rescale` would round differently, and a tree could tell."""

    center: Vector
    scale: Vector

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return ops.with_constants("divide", ops.with_constants("add", x, -self.center), self.scale)


class Rescale(_Columnwise, tag="rescale"):
    """x * scale + offset."""

    scale: Vector
    offset: Vector

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return ops.with_constants("add", ops.with_constants("multiply", x, self.scale), self.offset)


class Clip(_Columnwise, tag="clip"):
    """Keeps each column between its bounds."""

    low: Vector
    high: Vector

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        if self._is_relu:
            return ops.with_constants("maximum", x, 0.0)
        return ops.with_constants("minimum", ops.with_constants("maximum", x, self.low), self.high)

    @cached_property
    def _is_relu(self) -> bool:
        return not self.low.any() and bool((self.high == np.inf).all())


class Within(_Columnwise, tag="within"):
    """Makes a value missing unless it lies between its column's bounds."""

    low: Vector
    high: Vector

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return ops.with_constants("at_most", ops.with_constants("at_least", x, self.low), self.high)


class Affine(Part, tag="affine"):
    """rows @ weights + bias."""

    weights: Matrix
    bias: Vector

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        output = rows @ self.weights
        output += self.bias
        return output

    def output_width(self, width: int) -> int:
        self.require(self.weights.shape == (width, len(self.bias)))
        return len(self.bias)


def sum_of_columns(x: np.ndarray, ops: Operations) -> np.ndarray:
    return ops.primitive(Affine(np.ones((x.shape[-1], 1)), np.zeros(1)), x)


class _ByDistance(Part):
    """A column for each row of `centers`. NumPy works in place, which is quicker."""

    centers: Matrix
    ROUNDING = 0.0

    def _squared_distances(self, rows: np.ndarray) -> np.ndarray:
        """Plus `ROUNDING`, in one matrix product. Rounding can leave a result just under 0."""
        left = np.empty((len(rows), rows.shape[1] + 2))
        left[:, :-2], left[:, -2], left[:, -1] = -2 * rows, np.einsum("ij,ij->i", rows, rows), 1.0
        return left @ self._right

    @cached_property
    def _right(self) -> np.ndarray:
        norms = np.einsum("ij,ij->i", self.centers, self.centers)
        return np.vstack([self.centers.T, np.ones(len(norms)), norms + self.ROUNDING])

    def _compute_squared_distances(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        norms = sum_of_columns(ops.unary("square", x), ops)
        weights = np.vstack([-2 * self.centers.T, np.ones(len(self.centers))])
        return ops.primitive(Affine(weights, self._right[-1]), np.hstack([x, norms]))

    def output_width(self, width: int) -> int:
        self.require(self.centers.shape[1] == width)
        return len(self.centers)


class RadialBasis(_ByDistance, tag="radial_basis"):
    """exp(-gamma |x - c|²) for each row c of `centers`."""

    gamma: float

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        squares = self._squared_distances(rows)
        np.maximum(squares, 0, out=squares)
        squares *= -self.gamma
        return np.exp(squares, out=squares)

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        x = ops.with_constants("maximum", self._compute_squared_distances(x, ops), 0.0)
        return ops.unary("exp", ops.with_constants("multiply", x, -self.gamma))


class Laplacian(_ByDistance, tag="laplacian"):
    """(1 + r / 4)^-4, for r = sqrt(|x - c|² + ROUNDING) and each row c of `centers`.

    This is a kernel close to Laplace's, exp(-r), at under half the cost.
    """

    ROUNDING = 1e-3  # Without it, the square root would magnify rounding errors at a centre.

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values = self._squared_distances(rows)
        np.sqrt(np.abs(values, out=values), out=values)
        values += 4
        np.divide(4, values, out=values)
        return np.square(np.square(values, out=values), out=values)

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        x = ops.unary("sqrt", ops.unary("abs", self._compute_squared_distances(x, ops)))
        x = ops.unary("reciprocal", ops.with_constants("add", x, 4.0))
        return ops.with_constants("multiply", ops.unary("square", ops.unary("square", x)), 4.0**4)


def _across(operation: np.ufunc, rows: np.ndarray) -> np.ndarray:
    """Reduces each row. NumPy is slow along a short axis, so a few columns go one by one."""
    is_narrow = rows.shape[1] < 8 < len(rows)
    return (reduce(operation, rows.T) if is_narrow else operation.reduce(rows, axis=1))[:, None]


def _normalize(rows: np.ndarray) -> np.ndarray:
    return rows / _across(np.add, rows)


def _normal_quantile(rows: np.ndarray) -> np.ndarray:
    from statistics import NormalDist

    inside = (rows > 0) & (rows < 1)
    quantiles = np.full(rows.shape, np.nan)
    quantiles[inside] = list(map(NormalDist().inv_cdf, rows[inside].tolist()))
    return quantiles


# These names are written in model files: add to them, never change one.
_ROUNDINGS = ("float32", "trunc")
_SMOOTH = ("asinh", "exp", "expm1", "log", "log1p", "logistic", "reciprocal", "sqrt", "square")
_FUNCTIONS_BY_NAME: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    **{name: UNARY[name] for name in (*_ROUNDINGS, *_SMOOTH, "is_missing")},
    "normal_cdf": lambda rows: np.vectorize(math.erfc, [float])(-rows / math.sqrt(2)) / 2,
    "normal_quantile": _normal_quantile,
    "normalize": _normalize,
    "row_minimum": lambda rows: np.broadcast_to(rows.min(axis=1, keepdims=True), rows.shape),
    "softmax": lambda rows: _normalize(np.exp(rows - _across(np.maximum, rows))),
}


class Function(Part, tag="link"):
    """A fixed function, by name, that keeps the number of columns."""

    function: str

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return _FUNCTIONS_BY_NAME[self.function](rows)

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        width = x.shape[-1]
        match self.function:
            case "softmax":
                return ops.primitive(self, x)
            case "normalize":
                return ops.pairwise("divide", x, sum_of_columns(x, ops).repeat(width, -1))
            case "row_minimum":
                while (half := (x.shape[-1] + 1) // 2) < x.shape[-1]:  # ONNX pays for each step.
                    x = ops.pairwise("minimum", x[..., :half], x[..., -half:])
                return x.repeat(width, -1)
            case "normal_cdf":
                return np.hstack([ops.run(_normal_cdf_table(), p) for p in np.hsplit(x, width)])
            case "normal_quantile":
                return np.hstack([_tabulated_quantile(p, ops) for p in np.hsplit(x, width)])
        return ops.unary(self.function, x)

    def output_width(self, width: int) -> int:
        if self.function not in _FUNCTIONS_BY_NAME:
            raise UnknownName(f"the unknown function {self.function!r}")
        self.require(width > 0, "there are no columns")
        return width


@cache
def _normal_cdf_table() -> Spline:
    """To about 1e-15. It is constant beyond 9 standard deviations."""
    return tabulate(Function("normal_cdf"), -9.0, 9.0)


@cache
def _tail_quantile_table() -> Spline:
    """The normal quantile of a probability p up to 1/2, as a function of sqrt(-2 log p)."""
    return tabulate(lambda root: _normal_quantile(np.exp(-(root**2) / 2)), 1.1, 37.0)


def _tabulated_quantile(p: np.ndarray, ops: Operations) -> np.ndarray:
    complement = ops.run(Rescale(-np.ones(1), np.ones(1)), p)
    tail = ops.with_constants("at_least", ops.pairwise("minimum", p, complement), 5e-324)
    root = ops.unary("sqrt", ops.with_constants("multiply", ops.unary("log", tail), -2.0))
    sign = Spline(np.array([0.5]), np.array([[[1.0], [-1.0]]]), np.array([np.nan]), 0.0)
    return ops.pairwise("multiply", ops.run(_tail_quantile_table(), root), ops.run(sign, p))
