"""Loops over some columns of a matrix that is stored by columns.

`X` is the transpose: a C-ordered array, or the CSR arrays of a CSC matrix. Dense entries have
`shift` subtracted as they are read. Sums are float64.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from starhull._runtime import difference, kernel


def _by_storage(dense: Any, sparse: Any) -> Any:
    def stub(*arguments: Any) -> None:
        raise NotImplementedError("Only kernels can call this.")

    options = {"forceinline": True, "_nrt": False, "no_cfunc_wrapper": True}
    overload(stub, jit_options=options, strict=False)(
        lambda X, *_: dense if isinstance(X, types.Array) else sparse
    )
    return stub


# The range of a column's entries, and the row and value of one of them.
_span = _by_storage(
    lambda X, column: (np.uint64(0), np.uint64(X.shape[1])),
    lambda X, column: (np.uint64(X.indptr[column]), np.uint64(X.indptr[column + 1])),
)
_entry = _by_storage(
    lambda X, column, centre, entry: (entry, difference(X[column, entry], centre)),
    lambda X, column, centre, entry: (X.indices[entry], np.float64(X.data[entry])),
)


@kernel(reorder=True)
def column_sums(X: Any, shift: Any, columns: Any, weights: np.ndarray, out: np.ndarray) -> None:
    """Write each column's weighted sum."""
    for k in range(len(columns)):
        column, total = columns[k], 0.0
        centre, (start, stop) = shift[k], _span(X, column)
        for entry in range(start, stop):
            row, value = _entry(X, column, centre, entry)
            total += value * weights[row]
        out[k] = total


@kernel(reorder=True)
def column_moments(X: Any, shift: Any, columns: Any, weights: Any, first: Any, second: Any) -> None:
    """Write each column's weighted sum, and weighted sum of squares."""
    for k in range(len(columns)):
        column, total, squares = columns[k], 0.0, 0.0
        centre, (start, stop) = shift[k], _span(X, column)
        for entry in range(start, stop):
            row, value = _entry(X, column, centre, entry)
            total += value * weights[row]
            squares += value * weights[row] * value
        first[k], second[k] = total, squares


@kernel
def add_columns(X: Any, shift: Any, columns: Any, amounts: np.ndarray, out: np.ndarray) -> None:
    """Add a multiple of each column to `out`."""
    for k in range(len(columns)):
        column, amount = columns[k], amounts[k]
        if amount != 0.0:
            centre, (start, stop) = shift[k], _span(X, column)
            for entry in range(start, stop):
                row, value = _entry(X, column, centre, entry)
                out[row] += amount * value


@kernel
def copy_columns(X: Any, shift: Any, columns: Any, rows: Any, factors: Any, out: Any) -> None:
    """out[k, i] = (X[columns[k], rows[i]] - shift[k]) factors[i], for a dense X in any order."""
    tile = len(rows) if X.strides[1] == X.itemsize else 16
    for first in range(0, len(rows), max(tile, 1)):
        for k in range(len(columns)):
            column, centre = columns[k], shift[k]
            for i in range(np.uint64(first), np.uint64(min(first + tile, len(rows)))):
                out[k, i] = (X[column, np.uint64(rows[i])] - centre) * factors[i]


class Coordinates(NamedTuple):
    """A quadratic model of one score's risk, and the penalty, with an entry for each column."""

    gradient: np.ndarray
    sums: np.ndarray  # Of the column, weighted by the rows' Hessians.
    diagonal: np.ndarray  # Of the Hessian once the intercept is eliminated, with `damping`.
    damping: np.ndarray
    origin: np.ndarray  # The coefficients at which the model was made.
    low: np.ndarray
    high: np.ndarray
    l2: np.ndarray


@kernel(reorder=True)
def descend_columns(
    X: Any,
    shift: np.ndarray,
    columns: np.ndarray,
    model: Coordinates,
    hessians: Any,
    intercept: tuple[float, float],
    coefficients: np.ndarray,
    moves: np.ndarray,
) -> float:
    """One sweep of coordinate descent. Returns the step that the intercept must then take.

    `moves` holds each score's change since `model.origin`, and is kept up to date. The intercept,
    given by its gradient and its inverse Hessian, is at its optimum after every step. That centres
    the columns, and leaves them sparse. `hessians` is an array, or a number for all rows.
    """
    intercept_gradient, inverse = intercept
    for k in range(len(columns)):
        column, old, total = columns[k], coefficients[k], 0.0
        centre, (start, stop) = shift[k], _span(X, column)
        for entry in range(start, stop):
            row, value = _entry(X, column, centre, entry)
            total += value * moves[row] * _at(hessians, row)
        total += model.damping[k] * difference(old, model.origin[k])
        total -= model.sums[k] * intercept_gradient * inverse
        linear = difference(model.diagonal[k] * old, model.gradient[k] + total)
        excess = difference(linear, min(max(linear, model.low[k]), model.high[k]))
        coefficients[k] = new = excess / (model.diagonal[k] + model.l2[k])
        if new != old:
            step = difference(new, old)
            intercept_gradient += step * model.sums[k]
            for entry in range(start, stop):
                row, value = _entry(X, column, centre, entry)
                moves[row] += step * value
    return -intercept_gradient * inverse


_at = _by_storage(lambda values, row: values[row], lambda values, row: values)
