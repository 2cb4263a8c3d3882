"""Kernels for a quadratic with an explicit Hessian, plus a penalty with a kink at 0.

`penalty` has three rows: the slopes under and over 0, and the ridge. A factor R is upper triangular
with R' R the Hessian, plus the ridge, of the variables `order[:count]`.
"""

import numpy as np

from starhull._runtime import difference, inlined, kernel

MIN_PIVOT = 1e-13  # Relative to the diagonal. It stands in for the pivot of a dependent column.


@inlined
def _subtract(target: np.ndarray, factor: float, source: np.ndarray, start: int, stop: int) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        target[i] -= factor * source[i]


@kernel
def descend_coordinates(
    hessian: np.ndarray, penalty: np.ndarray, max_sweeps: int, w: np.ndarray, gradient: np.ndarray
) -> None:
    """Sweep until few signs change, keeping the quadratic's `gradient` up to date."""
    for _ in range(max_sweeps):
        n_changes = 0
        for j in range(len(w)):
            linear = hessian[j, j] * w[j] - gradient[j]
            excess = linear - min(max(linear, penalty[0, j]), penalty[1, j])
            new = excess / (hessian[j, j] + penalty[2, j])
            if new != w[j]:
                n_changes += new * w[j] <= 0
                _subtract(gradient, w[j] - new, hessian[j], 0, len(w))
                w[j] = new
        if n_changes <= len(w) // 200:
            break


@kernel(internal=True)
def _solve_transposed(factor: np.ndarray, count: int, vector: np.ndarray) -> None:
    for i in range(count):
        vector[i] /= factor[i, i]
        _subtract(vector, vector[i], factor[i], i + 1, count)


@kernel(internal=True)
def _remove(factor: np.ndarray, order: np.ndarray, count: int, position: int) -> None:
    """Drop a column of the factor, and restore the triangle by Givens rotations."""
    for i in range(position + 1):
        for j in range(np.uint64(position), np.uint64(count - 1)):
            factor[i, j] = factor[i, j + np.uint64(1)]
    for i in range(position, count - 1):
        upper, lower, order[i] = factor[i], factor[i + 1], order[i + 1]
        length = np.sqrt(upper[i] ** 2 + lower[i + 1] ** 2)
        cos, sin = upper[i] / length, lower[i + 1] / length
        for j in range(np.uint64(i), np.uint64(count - 1)):
            a, b = upper[j], lower[j + np.uint64(1)]
            upper[j], lower[j] = cos * a + sin * b, cos * b - sin * a


@kernel
def update_factor(
    hessian: np.ndarray,
    ridge: np.ndarray,
    is_active: np.ndarray,
    factor: np.ndarray,
    order: np.ndarray,
    count: int,
) -> int:
    """Remove and append variables until the factor is that of the active ones. Returns `count`."""
    is_factored, column = np.zeros(len(ridge), np.bool_), np.empty(len(ridge))
    for position in range(count - 1, -1, -1):
        is_factored[order[position]] = True
        if not is_active[order[position]]:
            _remove(factor, order, count, position)
            count -= 1
    for j in range(len(ridge)):
        if is_active[j] and not is_factored[j]:
            for i in range(count):
                column[i] = hessian[j, order[i]]
            _solve_transposed(factor, count, column)
            pivot = diagonal = hessian[j, j] + ridge[j]
            for i in range(count):
                factor[i, count] = column[i]
                pivot -= column[i] ** 2
            factor[count, count], order[count] = np.sqrt(max(pivot, MIN_PIVOT * diagonal)), j
            count += 1
    return count


@kernel(reorder=True)
def descend_active(
    hessian: np.ndarray,
    penalty: np.ndarray,
    factor: np.ndarray,
    order: np.ndarray,
    count: int,
    w: np.ndarray,
    gradient: np.ndarray,
) -> tuple[int, bool]:
    """Minimise over the factored variables, keeping their signs. Any that reaches 0 is removed.

    Returns the new `count`, and whether the variables at 0 are then optimal too.
    """
    start, residuals, step = np.empty(len(w)), np.empty(len(w)), np.empty(count)
    for j in range(len(w)):
        start[j] = w[j]
        residuals[j] = -gradient[j] - (penalty[1, j] if w[j] > 0 else penalty[0, j])
        residuals[j] = difference(residuals[j], penalty[2, j] * w[j])
    while True:
        for i in range(count):
            step[i] = residuals[order[i]]
        _solve_transposed(factor, count, step)
        length, blocking = 1.0, -1
        for i in range(count - 1, -1, -1):
            total, j = 0.0, order[i]
            for k in range(np.uint64(i + 1), np.uint64(count)):
                total += factor[i, k] * step[k]
            step[i] = difference(step[i], total) / factor[i, i]
            has_kink = penalty[0, j] < penalty[1, j]
            if has_kink and step[i] * w[j] < 0 and abs(w[j]) <= length * abs(step[i]):
                length, blocking = abs(w[j] / step[i]), i
        for i in range(count):
            j = order[i]
            new = w[j] + length * step[i]
            crosses = new * w[j] <= 0 and penalty[0, j] < penalty[1, j]
            w[j] = 0.0 if crosses or i == blocking else new
            residuals[j] *= 1 - length
        n_before = count
        for i in range(count - 1, -1, -1):
            if w[order[i]] == 0 and penalty[0, order[i]] < penalty[1, order[i]]:
                _remove(factor, order, count, i)
                count -= 1
        if count == n_before:
            break
    for j in range(len(w)):
        if w[j] != start[j]:
            _subtract(gradient, difference(start[j], w[j]), hessian[j], 0, len(w))
    is_optimal = True
    for j in range(len(w)):
        if w[j] == 0 and penalty[0, j] < penalty[1, j]:
            is_optimal &= penalty[0, j] * (1 + 1e-13) <= -gradient[j] <= penalty[1, j] * (1 + 1e-13)
    return count, is_optimal


@kernel
def copy_submatrix(source: np.ndarray, old: np.ndarray, new: np.ndarray, out: np.ndarray) -> None:
    """out[new x new] = source[old x old]."""
    for i in range(len(old)):
        row, target = source[old[i]], out[new[i]]
        for j in range(len(old)):
            target[np.uint64(new[j])] = row[np.uint64(old[j])]
