"""Products with a few rows of a design matrix, stored by rows, by columns, or as CSR.

Dense entries have `shift` subtracted as they are read, so that a column with a large offset
loses no digits. Sums are float64 whatever the matrix holds.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from starhull._runtime import (
    FLOAT64,
    WIDTH,
    address_of,
    difference,
    inlined,
    kernel,
    lane_sum,
    load,
    load_one,
    prefetch,
    splat,
    store,
)


class Csr(NamedTuple):
    """With unsigned indices, which spare the kernels a test for negative ones."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


def _by_storage(by_rows: Any, by_columns: Any, csr: Any) -> Any:
    """A function for kernels that runs the version that suits its first argument."""

    def stub(*arguments: Any) -> None:
        raise NotImplementedError("Only kernels can call this.")

    def choose(X: Any, *_: Any) -> Any:
        return csr if not isinstance(X, types.Array) else by_rows if X.layout == "C" else by_columns

    # Nothing here allocates, so reference counting (`_nrt`), which is slow for views, is off.
    options = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy", "_nrt": False}
    options["no_cfunc_wrapper"] = True
    overload(stub, jit_options=options, strict=False)(choose)
    return stub


# Dense loops take four rows or columns at once. Past the end they repeat the last, at weight 0.


@inlined
def _four_rows(X: Any, start: int, i: int, count: int) -> tuple[int, int, int, int]:
    first, stride, last = address_of(X) + start * X.strides[0], X.strides[0], count - 1
    others = min(i + 1, last) * stride, min(i + 2, last) * stride, min(i + 3, last) * stride
    return first + i * stride, first + others[0], first + others[1], first + others[2]


def _forward_rows(X: Any, shift: Any, w: Any, start: int, out: Any) -> None:
    like, size, whole, last = X[0, 0], X.itemsize, len(shift) // WIDTH * WIDTH, len(out) - 1
    # Prefetch half of the next block now; the backward product prefetches the other half.
    ahead = address_of(X) + (start + len(out)) * X.strides[0]
    for i in range(0, len(out), 4):
        x0, x1, x2, x3 = _four_rows(X, start, i, len(out))
        v0 = v1 = v2 = v3 = splat(0.0)
        for j in range(0, whole, WIDTH):
            prefetch(ahead)
            prefetch(ahead + WIDTH * size)
            ahead += 2 * WIDTH * size
            centre = load(address_of(shift) + 8 * j, FLOAT64)
            factor = load(address_of(w) + 8 * j, FLOAT64)
            v0 += (load(x0 + size * j, like) - centre) * factor
            v1 += (load(x1 + size * j, like) - centre) * factor
            v2 += (load(x2 + size * j, like) - centre) * factor
            v3 += (load(x3 + size * j, like) - centre) * factor
        s0, s1, s2, s3 = lane_sum(v0), lane_sum(v1), lane_sum(v2), lane_sum(v3)
        for j in range(whole, len(shift)):
            s0 += difference(load_one(x0 + size * j, like), shift[j]) * w[j]
            s1 += difference(load_one(x1 + size * j, like), shift[j]) * w[j]
            s2 += difference(load_one(x2 + size * j, like), shift[j]) * w[j]
            s3 += difference(load_one(x3 + size * j, like), shift[j]) * w[j]
        out[i], out[min(i + 1, last)], out[min(i + 2, last)], out[min(i + 3, last)] = s0, s1, s2, s3


def _forward_columns(X: Any, shift: Any, w: Any, start: int, out: Any) -> None:
    out[:] = 0.0
    last, end = len(shift) - 1, start + len(out)
    for j in range(0, len(shift), 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        x0, x1, x2, x3 = X[start:end, j], X[start:end, j1], X[start:end, j2], X[start:end, j3]
        w0, w1, w2, w3 = w[j], w[j1] * (j1 > j), w[j2] * (j2 > j1), w[j3] * (j3 > j2)
        m0, m1, m2, m3 = shift[j], shift[j1], shift[j2], shift[j3]
        for i in range(len(out)):
            out[i] += difference(x0[i], m0) * w0 + difference(x1[i], m1) * w1
            out[i] += difference(x2[i], m2) * w2 + difference(x3[i], m3) * w3


def _forward_csr(X: Any, shift: Any, w: Any, start: int, out: Any) -> None:
    for i in range(len(out)):
        total = 0.0
        for entry in range(X.indptr[start + i], X.indptr[start + i + 1]):
            total += X.data[entry] * w[X.indices[entry]]
        out[i] = total


def _backward_rows(X: Any, shift: Any, u: Any, start: int, out: Any) -> None:
    like, size, whole, count = X[0, 0], X.itemsize, len(shift) // WIDTH * WIDTH, len(u)
    ahead = address_of(X) + (start + count) * X.strides[0] + count * whole * size // 2
    for i in range(0, count, 4):
        x0, x1, x2, x3 = _four_rows(X, start, i, count)
        u0, u1 = u[i], u[i + 1] if i + 1 < count else 0.0
        u2, u3 = u[i + 2] if i + 2 < count else 0.0, u[i + 3] if i + 3 < count else 0.0
        for j in range(0, whole, WIDTH):
            prefetch(ahead)
            prefetch(ahead + WIDTH * size)
            ahead += 2 * WIDTH * size
            centre, target = load(address_of(shift) + 8 * j, FLOAT64), address_of(out) + 8 * j
            total = load(target, FLOAT64) + (load(x0 + size * j, like) - centre) * u0
            total += (load(x1 + size * j, like) - centre) * u1
            total += (load(x2 + size * j, like) - centre) * u2
            store(target, total + (load(x3 + size * j, like) - centre) * u3)
        for j in range(whole, len(shift)):
            out[j] += (
                difference(load_one(x0 + size * j, like), shift[j]) * u0
                + difference(load_one(x1 + size * j, like), shift[j]) * u1
                + difference(load_one(x2 + size * j, like), shift[j]) * u2
                + difference(load_one(x3 + size * j, like), shift[j]) * u3
            )


def _backward_columns(X: Any, shift: Any, u: Any, start: int, out: Any) -> None:
    for j in range(len(shift)):
        x, total = X[start : start + len(u), j], 0.0
        for i in range(len(u)):
            total += difference(x[i], shift[j]) * u[i]
        out[j] += total


def _backward_csr(X: Any, shift: Any, u: Any, start: int, out: Any) -> None:
    for i in range(len(u)):
        factor = u[i]
        if factor != 0.0:
            for entry in range(X.indptr[start + i], X.indptr[start + i + 1]):
                out[X.indices[entry]] += X.data[entry] * factor


def _moments_rows(X: Any, shift: Any, u: Any, start: int, first: Any, second: Any) -> None:
    for i in range(len(u)):
        x, factor = X[start + i], u[i]
        for j in range(len(shift)):
            centred = difference(x[j], shift[j])
            first[j] += centred * factor
            second[j] += centred * factor * centred


def _moments_columns(X: Any, shift: Any, u: Any, start: int, first: Any, second: Any) -> None:
    for j in range(len(shift)):
        x, total, squares = X[start : start + len(u), j], 0.0, 0.0
        for i in range(len(u)):
            centred = difference(x[i], shift[j])
            total += centred * u[i]
            squares += centred * u[i] * centred
        first[j] += total
        second[j] += squares


def _moments_csr(X: Any, shift: Any, u: Any, start: int, first: Any, second: Any) -> None:
    for i in range(len(u)):
        factor = u[i]
        for entry in range(X.indptr[start + i], X.indptr[start + i + 1]):
            value, column = X.data[entry], X.indices[entry]
            first[column] += value * factor
            second[column] += value * factor * value


forward = _by_storage(_forward_rows, _forward_columns, _forward_csr)  # out = X[rows] w
backward = _by_storage(_backward_rows, _backward_columns, _backward_csr)  # out += X[rows]' u
_moments = _by_storage(_moments_rows, _moments_columns, _moments_csr)


@kernel
def add_moments(X: Any, shift: np.ndarray, w: np.ndarray, start: int, out: np.ndarray) -> None:
    """Add each column's weighted sum to out[0], and its weighted sum of squares to out[1]."""
    _moments(X, shift, w, start, out[0], out[1])


@kernel
def add_sums(X: Any, shift: np.ndarray, w: np.ndarray, start: int, out: np.ndarray) -> None:
    """Add each column's weighted sum to `out`."""
    for first in range(0, len(w), 8):
        backward(X, shift, w[first : first + 8], start + first, out)


@kernel
def copy_rows(X: Any, shift: Any, scales: Any, rows: Any, factors: Any, out: np.ndarray) -> None:
    """out = factors[:, None] * [X[rows] - shift, 1] * scales; without the 1 if there is no room."""
    n_features = len(shift)
    for i in range(len(rows)):
        x, target, factor = X[rows[i]], out[i], factors[i]
        for j in range(n_features):
            target[j] = (x[j] - shift[j]) * scales[j] * factor
        if len(target) > n_features:
            target[n_features] = scales[n_features] * factor


@kernel
def csr_times(X: Csr, matrix: np.ndarray, start: int, out: np.ndarray) -> None:
    """out += X[rows] matrix."""
    for i in range(len(out)):
        for entry in range(X.indptr[start + i], X.indptr[start + i + 1]):
            value, column = X.data[entry], X.indices[entry]
            for k in range(out.shape[1]):
                out[i, k] += value * matrix[column, k]


@kernel
def csr_transposed_times(X: Csr, matrix: np.ndarray, start: int, out: np.ndarray) -> None:
    """out += X[rows]' matrix."""
    for i in range(len(matrix)):
        for entry in range(X.indptr[start + i], X.indptr[start + i + 1]):
            value, column = X.data[entry], X.indices[entry]
            for k in range(out.shape[1]):
                out[column, k] += value * matrix[i, k]


@kernel
def csr_gram(X: Csr, weights: np.ndarray, first: int, out: np.ndarray) -> None:
    """Add the lower triangle of [X, 1]' diag(weights) [X, 1]. Indices must be sorted."""
    ones = out[len(out) - 1]
    for i in range(len(weights)):
        weight, start = weights[i], X.indptr[first + i]
        if weight != 0.0:
            ones[len(out) - 1] += weight
            for entry in range(start, X.indptr[first + i + 1]):
                value, column = weight * X.data[entry], X.indices[entry]
                ones[column] += value
                out[column, column] += value * X.data[entry]
                for other in range(start, entry):
                    out[column, X.indices[other]] += value * X.data[other]


@kernel(reorder=True)
def count_nonzeros(X: np.ndarray, start: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        x, count = X[start + i], 0
        for j in range(len(x)):
            count += x[j] != 0
        out[i] = count


@kernel
def copy_nonzeros(X: np.ndarray, start: int, stop: int, out: Csr) -> None:
    """Fill rows of `out`, whose `indptr` is set."""
    columns = np.empty(X.shape[1] + 1, np.uint32)
    for i in range(start, stop):
        x, count = X[i], np.uint64(0)
        for j in range(len(x)):  # No branch: where the zeros lie is unpredictable.
            columns[count] = j
            count += np.uint64(x[j] != 0)
        for k in range(count):
            entry = out.indptr[i] + k
            out.indices[entry], out.data[entry] = columns[k], x[columns[k]]
