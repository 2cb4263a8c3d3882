"""One pass of gradient steps over rows.

Points are in scaled coordinates: a row is (x - shift) * root, column by column, and the weights
are point * root. The intercept is a last column with x = 0 and shift = -1.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from starhull._runtime import address_of, difference, exp, inlined, kernel, log, prefetch
from starhull.losses import CompiledLoss
from starhull.solvers.gradient._optimizers import (
    SGD,
    apply_update,
    ball_multiplier,
    project_onto_ball,
)

_PREFETCH_ROWS = 4  # How many rows ahead to prefetch.
_MIN_SCALE = 1e-7  # The lazy average loses as many digits as its scale has.
_ONE = np.uint64(1)  # Unsigned, so that an index needs no test for being negative.
_TWO = np.uint64(2)
# For helpers that allocate nothing. Without `_nrt`, numba skips a reference count for each row.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "forceinline": True,
    "_nrt": False,
}
_no_refcount: Any = partial(inlined, **_OPTIONS)


class Groups(NamedTuple):
    """Groups of columns that share a scale. Each shifted column is alone, in a leading group."""

    of_column: np.ndarray
    shifted: np.ndarray  # The column of each of those first groups.
    shifts: np.ndarray
    roots: np.ndarray
    rates: np.ndarray  # root^2, but 0 for the intercept, which is outside the penalty and the ball.


class EpochRows(NamedTuple):
    """The rows to visit, with the target and the weight of each visit."""

    order: np.ndarray
    y: np.ndarray
    weights: np.ndarray


class EpochSteps(NamedTuple):
    """The settings of one pass. `steps` and `averaging` weights have an entry for each batch."""

    steps: np.ndarray
    averaging: np.ndarray
    n_done: int  # Steps taken before this pass.
    batch_size: int
    alpha: float
    radius: float
    cap_factor: float  # Scales a row's effect on its own score in Polyak's cap; 0 for no cap.
    smoothness: float


def _to_gradients(loss: Any, scores: Any, c: int, y: float, gain: float, beta: float) -> None:
    """Replace row c of `scores` by the loss's gradients, capped by Polyak's step.

    A gradient g moves the score by gain * g, but no further than where the tangent reaches 0.
    `beta` is the loss's smoothness constant. `loss` is built in, None for the softmax, or a C
    function of (score, y, derivative).
    """
    raise NotImplementedError("Only kernels can call this.")


@inlined
def _cap(value: float, decrease: float) -> float:
    return value / decrease if 0.0 <= value < decrease else 1.0


def _built_in(loss: Any, scores: Any, c: int, y: float, gain: float, beta: float) -> None:
    grad = loss.gradient(scores[c, 0], y)
    if gain * beta > 0.5:  # Below that, grad^2 <= 2 beta value means that the cap cannot apply.
        grad *= _cap(loss.value(scores[c, 0], y), gain * grad * grad)
    scores[c, 0] = grad


def _user_loss(loss: Any, scores: Any, c: int, y: float, gain: float, beta: float) -> None:
    grad = loss(scores[c, 0], y, 1)
    scores[c, 0] = grad * _cap(loss(scores[c, 0], y, 0), gain * grad * grad)


def _softmax(loss: Any, scores: Any, c: int, y: float, gain: float, beta: float) -> None:
    largest, at_label, total, size = scores[c, 0], scores[c, int(y)], 0.0, 0.0
    for k in range(scores.shape[1]):
        largest = max(largest, scores[c, k])
    for k in range(scores.shape[1]):
        scores[c, k] = exp(scores[c, k] - largest)
        total += scores[c, k]
    for k in range(scores.shape[1]):
        scores[c, k] = scores[c, k] / total - (k == y)
        size += scores[c, k] ** 2
    if gain * beta > 0.5:
        cap = _cap(log(total) + largest - at_label, gain * size)
        for k in range(scores.shape[1]):
            scores[c, k] *= cap


@overload(_to_gradients, jit_options=_OPTIONS, strict=False)
def _choose_version(loss: CompiledLoss, *_: Any) -> Any:
    if isinstance(loss, types.ExternalFunctionPointer):
        return _user_loss
    return _softmax if loss == types.none else _built_in


@_no_refcount
def _prefetch_items(array: np.ndarray, start: int, count: int) -> None:
    """Prefetch some items of a contiguous array."""
    first = address_of(array) + np.int64(start) * array.itemsize
    for byte in range(0, count * array.itemsize + 63, 64):
        prefetch(first + byte)


@_no_refcount
def _prefetch_row(X: Any, order: Any, i: int) -> None:
    """Prefetch the start of the CSR row that comes a few visits after visit i."""
    last = len(order) - 1
    prefetch(address_of(X.indptr) + order[min(i + 2 * _PREFETCH_ROWS, last)] * X.indptr.itemsize)
    ahead = X.indptr[order[min(i + _PREFETCH_ROWS, last)]]
    _prefetch_items(X.data, ahead, 48)
    _prefetch_items(X.indices, ahead, 48)


@_no_refcount
def _read_sparse(X: Any, order: Any, i: int, groups: Groups, point: Any, row: Any) -> Any:
    """Put visit i, scaled, in `row`. Return its entries' count, |row|^2 and the first score."""
    columns, values, is_stored, scales = row
    _prefetch_row(X, order, i)
    count, size, score = np.uint64(0), 0.0, 0.0
    for entry in range(X.indptr[order[i]], X.indptr[order[i] + 1]):
        column = X.indices[entry]
        g = groups.of_column[column]
        value = difference(X.data[entry], groups.shifts[g]) * groups.roots[g]
        columns[count], values[count], is_stored[g] = column, value, True
        size += value * value
        score += value * scales[g] * point[0, column]
        count += _ONE
    for g in range(len(groups.shifted)):  # A shifted 0 is an entry too.
        column, is_new = groups.shifted[g], not is_stored[g]
        value = -groups.shifts[g] * groups.roots[g] * is_new
        columns[count], values[count], is_stored[g] = column, value, False
        size += value * value
        score += value * scales[g] * point[0, column]
        count += np.uint64(is_new)
    return count, size, score


@inlined
def _row_buffer(width: int, scales: np.ndarray) -> Any:
    """Room for a row's columns and values, a flag for each group, and the groups' scales."""
    room = width + 1
    return np.empty(room, np.uint32), np.empty(room), np.zeros(len(scales), np.bool_), scales


@kernel(reorder=True)
def eager_pass(
    loss: CompiledLoss,
    dense: Any,
    csr: Any,
    rows: EpochRows,
    groups: Groups,
    plan: EpochSteps,
    optimizer: Any,
    state: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Steps that each update every coefficient. One of `dense` and `csr` is None.

    `state` is the point and the sum of the points, both (scores, width), and the memory.
    """
    (point, total, memory), (order, y, weights) = state, rows
    n_scores, width = point.shape
    shifts, roots = groups.shifts[groups.of_column], groups.roots[groups.of_column]
    rates = groups.rates[groups.of_column]
    all_rates = np.outer(np.ones(n_scores), rates).reshape(-1) if n_scores > 1 else rates
    buffer = _row_buffer(width, np.ones(len(groups.rates)))
    columns, values, steps, averaging = buffer[0], buffer[1], plan.steps, plan.averaging
    values[:width] = -shifts * roots
    gradient, grads = np.zeros_like(point), np.empty((1, n_scores))
    flat_point, flat_gradient = point.reshape(-1), gradient.reshape(-1)
    is_fused = csr is None and plan.batch_size == 1 and optimizer.kind == SGD
    for t in range(len(plan.steps)):
        step, weight = steps[t], averaging[t]
        start = t * plan.batch_size
        for i in range(start, min(start + plan.batch_size, len(order))):
            size, count = 0.0, np.uint64(width)
            if dense is not None:
                ahead, row = order[min(i + _PREFETCH_ROWS, len(order) - 1)], order[i]
                _prefetch_items(dense, ahead * dense.shape[1], dense.shape[1])
                for j in range(dense.shape[1]):
                    values[j] = difference(dense[row, j], shifts[j]) * roots[j]
            if csr is not None:
                count = _read_sparse(csr, order, i, groups, point, buffer)[0]
            for k in range(n_scores):
                score = size = 0.0
                for e in range(count):
                    score += values[e] * point[k, e if csr is None else np.uint64(columns[e])]
                    size += values[e] * values[e]
                grads[0, k] = score
            gain = plan.cap_factor * step * weights[i] * size
            _to_gradients(loss, grads, 0, y[i], gain, plan.smoothness)
            for k in range(n_scores):
                grad = grads[0, k] * weights[i]
                if is_fused:  # The most common case, in one loop.
                    for j in range(width):
                        old = point[k, j]
                        total[k, j] += weight * old
                        point[k, j] = old - step * (grad * values[j] + plan.alpha * rates[j] * old)
                else:
                    for e in range(count):
                        column = e if csr is None else np.uint64(columns[e])
                        gradient[k, column] += grad * values[e]
        if not is_fused:
            for k in range(n_scores):
                for j in range(width):
                    total[k, j] += weight * point[k, j]
                    gradient[k, j] += plan.alpha * rates[j] * point[k, j]
            apply_update(optimizer, flat_point, flat_gradient, memory, step, plan.n_done + t + 1)
            for j in range(len(flat_gradient)):
                flat_gradient[j] = 0.0
        if plan.radius < np.inf:
            project_onto_ball(optimizer, flat_point, memory, all_rates, plan.radius)


@kernel(reorder=True)
def block_pass(
    loss: CompiledLoss,
    X: Any,
    rows: EpochRows,
    groups: Groups,
    plan: EpochSteps,
    optimizer: Any,
    state: Any,
) -> None:
    """`eager_pass` for uncapped batches of CSR rows. It scales each batch's sums, not its rows."""
    (point, total, memory), (order, y, weights), (data, indices, starts) = state, rows, X
    (n_scores, width), shifted, shifts = point.shape, groups.shifted, groups.shifts
    roots, rates = groups.roots[groups.of_column], groups.rates[groups.of_column]
    all_rates = np.outer(np.ones(n_scores), rates).reshape(-1)
    # A column's weight and its sum share a cache line, so that a row misses once for both.
    pairs, gradient = np.empty((n_scores, 2 * width)), np.empty_like(point)
    grads, (bases, grad_sums) = np.empty((1, n_scores)), np.empty((2, n_scores))
    for t in range(len(plan.steps)):
        for k in range(n_scores):
            for j in range(width):
                pairs[k, 2 * j], pairs[k, 2 * j + 1] = point[k, j] * roots[j], 0.0
            bases[k] = grad_sums[k] = 0.0
            for g in range(len(shifted)):
                bases[k] -= shifts[g] * pairs[k, 2 * shifted[g]]
        for i in range(t * plan.batch_size, min((t + 1) * plan.batch_size, len(order))):
            first, last = starts[order[i]], starts[order[i] + 1]
            _prefetch_row(X, order, i)
            for k in range(n_scores):
                score = bases[k]
                for e in range(first, last):
                    score += data[e] * pairs[k, _TWO * indices[e]]
                grads[0, k] = score
            _to_gradients(loss, grads, 0, y[i], 0.0, 0.0)
            for k in range(n_scores):
                grad = grads[0, k] * weights[i]
                grad_sums[k] += grad
                for e in range(first, last):
                    pairs[k, _TWO * indices[e] + _ONE] += grad * data[e]
        weight = plan.averaging[t]
        for k in range(n_scores):
            for g in range(len(shifted)):
                pairs[k, 2 * shifted[g] + 1] -= shifts[g] * grad_sums[k]
            for j in range(width):
                total[k, j] += weight * point[k, j]
                gradient[k, j] = (
                    roots[j] * pairs[k, 2 * j + 1] + plan.alpha * rates[j] * point[k, j]
                )
        flat, count = point.reshape(-1), plan.n_done + t + 1
        apply_update(optimizer, flat, gradient.reshape(-1), memory, plan.steps[t], count)
        if plan.radius < np.inf:
            project_onto_ball(optimizer, flat, memory, all_rates, plan.radius)


@kernel
def _apply_scales(point: Any, total: Any, used: Any, of_column: Any, table: np.ndarray) -> None:
    """Apply each group's scale and scale sum to its columns, and recompute its squared norm."""
    table[2] = 0.0
    for k in range(len(point)):
        for j in used:
            g = of_column[j]
            total[k, j] += table[1, g] * point[k, j]
            point[k, j] *= table[0, g]
            table[2, g] += point[k, j] ** 2
    table[0], table[1] = 1.0, 0.0


@kernel
def lazy_pass(
    loss: CompiledLoss,
    X: Any,
    rows: EpochRows,
    groups: Groups,
    plan: EpochSteps,
    used: np.ndarray,
    state: tuple[np.ndarray, np.ndarray],
) -> None:
    """The plain steps of `eager_pass` on CSR rows, each in time for its non-zeros alone.

    The penalty and the ball multiply a whole group by one number. So, within the pass, a column's
    value is scale * point and its sum is total + scale_sum * point, with one scale and one
    scale_sum for each group (after Xu, 2011). Only the columns in `used` can differ from 0.
    """
    (point, total), (order, y, weights), of_column = state, rows, groups.of_column
    (n_scores, width), n_groups = point.shape, len(groups.rates)
    table = np.zeros((4, n_groups))
    scales, scale_sums, squares, sizes = table[0], table[1], table[2], table[3]
    scales[:] = 1.0
    _apply_scales(point, total, used, of_column, table)
    buffer = _row_buffer(width, scales)
    columns, values = buffer[0], buffer[1]
    steps, averaging, rates = plan.steps, plan.averaging, groups.rates
    grads, inverses = np.empty((plan.batch_size, n_scores)), np.empty(n_groups)
    for t in range(len(plan.steps)):
        step, start = steps[t], t * plan.batch_size
        stop, count = min(start + plan.batch_size, len(order)), _ONE
        for i in range(start, stop):
            count, size, grads[i - start, 0] = _read_sparse(X, order, i, groups, point, buffer)
            for k in range(1, n_scores):
                score = 0.0
                for e in range(count):
                    score += values[e] * point[k, columns[e]] * scales[of_column[columns[e]]]
                grads[i - start, k] = score
            gain = plan.cap_factor * step * weights[i] * size
            _to_gradients(loss, grads, i - start, y[i], gain, plan.smoothness)
        n_tiny = 0
        for g in range(n_groups):
            scale_sums[g] += averaging[t] * scales[g]
            scales[g] *= 1.0 - step * plan.alpha * rates[g]
            inverses[g] = 1.0 / scales[g]
            n_tiny += abs(scales[g]) < _MIN_SCALE
        if n_tiny:
            _apply_scales(point, total, used, of_column, table)
            inverses[:] = 1.0
        for i in range(start, stop):
            if stop - start > 1:
                count = _read_sparse(X, order, i, groups, point, buffer)[0]
            for k in range(n_scores):
                scaled_grad = step * weights[i] * grads[i - start, k]
                for e in range(count if scaled_grad != 0.0 else np.uint64(0)):
                    j = columns[e]
                    g = of_column[j]
                    move = scaled_grad * values[e] * inverses[g]
                    if plan.radius < np.inf:
                        squares[g] += move * (move - 2.0 * point[k, j])
                    point[k, j] -= move
                    total[k, j] += scale_sums[g] * move
        if plan.radius < np.inf:
            for g in range(n_groups):
                sizes[g] = rates[g] * scales[g] ** 2 * squares[g]
            mu = ball_multiplier(sizes, rates, plan.radius)
            for g in range(n_groups):
                scales[g] /= 1.0 + mu * rates[g]
    _apply_scales(point, total, used, of_column, table)


@kernel
def add_nonzeros(dense: Any, csr: Any, weights: Any, origin: np.ndarray, sums: np.ndarray) -> None:
    """Add to sums[p] the weighted sum of (x - origin)^p over each column's non-zeros, p < 3."""
    counts, firsts, seconds = sums[0], sums[1], sums[2]
    if dense is not None:
        for i in range(len(weights)):
            _prefetch_items(dense, (i + _PREFETCH_ROWS) * len(origin), len(origin))
            for j in range(len(origin)):
                weight, x = weights[i] * (dense[i, j] != 0), dense[i, j] - origin[j]
                counts[j] += weight
                firsts[j] += weight * x
                seconds[j] += weight * x * x
    if csr is not None:
        packed = np.zeros((len(origin), 4))  # One cache line serves all of a column's numbers.
        for j in range(len(origin)):
            packed[j, 3] = origin[j]
        for i in range(len(weights)):
            for entry in range(csr.indptr[i], csr.indptr[i + 1]):
                column = csr.indices[entry]
                weight, x = weights[i] * (csr.data[entry] != 0), csr.data[entry] - packed[column, 3]
                packed[column, 0] += weight
                packed[column, 1] += weight * x
                packed[column, 2] += weight * x * x
        for j in range(len(origin)):
            for power in range(3):
                sums[power, j] += packed[j, power]
