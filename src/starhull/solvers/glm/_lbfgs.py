"""L-BFGS on many problems at once. Each lane has its own history and line search."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from starhull._runtime import inlined, kernel

# From the indices of some lanes and a point for each, to their values and gradients.
Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_MEMORY = 12
_MAX_TRIALS = 40
_ROUNDING = 1e-15
_RUNNING, _CONVERGED, _STALLED = range(3)
# A lane's vectors, then its numbers.
_POINT, _GRADIENT, _DIRECTION, _METRIC, _MOVES = range(5)
_CHANGES = _MOVES + _MEMORY
_VALUE, _SLOPE, _STEP, _LOW, _HIGH, _TRIALS, _PAIRS, _SCALE, _CURVATURES = range(9)


class Minima(NamedTuple):
    points: np.ndarray
    values: np.ndarray
    converged: np.ndarray
    n_iter: int


def minimize(
    objective: Objective, starts: np.ndarray, metric: np.ndarray, tol: float, max_iter: int
) -> Minima:
    """Descend from each row of `starts` until a further step promises less than `tol`.

    `metric` guesses the diagonal of the inverse Hessian. An iteration is one call of `objective`.
    """
    n_lanes, size = starts.shape
    vectors = np.empty((n_lanes, _CHANGES + _MEMORY, size))
    numbers = np.zeros((n_lanes, _CURVATURES + _MEMORY))
    vectors[:, _POINT], vectors[:, _METRIC] = starts, metric
    numbers[:, _VALUE], numbers[:, _SCALE] = np.inf, 1.0
    status = np.full(n_lanes, _RUNNING)
    lanes, trials, n_iter = np.arange(n_lanes), starts.copy(), 0
    while len(lanes) and n_iter < max_iter:
        values, gradients = objective(lanes, trials)
        running = _advance(lanes, trials, values, gradients, vectors, numbers, status, tol)
        lanes, trials, n_iter = lanes[:running], trials[:running], n_iter + 1
    return Minima(vectors[:, _POINT].copy(), numbers[:, _VALUE], status == _CONVERGED, n_iter)


@kernel(reorder=True)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@inlined
def _combine(out: np.ndarray, a: np.ndarray, factor: float, b: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = a[j] + factor * b[j]


@kernel
def _remember(
    vectors: np.ndarray, numbers: np.ndarray, point: np.ndarray, gradient: np.ndarray
) -> None:
    slot = int(numbers[_PAIRS]) % _MEMORY
    move, change = vectors[_MOVES + slot], vectors[_CHANGES + slot]
    _combine(move, point, -1.0, vectors[_POINT])
    _combine(change, gradient, -1.0, vectors[_GRADIENT])
    curvature, length = _dot(move, change), 0.0
    for j in range(len(change)):
        length += change[j] ** 2 * vectors[_METRIC, j]
    if curvature > 0 and length > 0:
        numbers[_CURVATURES + slot], numbers[_SCALE] = curvature, curvature / length
        numbers[_PAIRS] += 1
    else:
        numbers[_PAIRS] = 0


@kernel
def _aim(vectors: np.ndarray, numbers: np.ndarray) -> None:
    """Start a line search along the direction of the two-loop recursion."""
    direction, pairs = vectors[_DIRECTION], int(numbers[_PAIRS])
    oldest, shares = max(0, pairs - _MEMORY), np.empty(_MEMORY)
    for j in range(len(direction)):
        direction[j] = -vectors[_GRADIENT, j]
    for pair in range(pairs - 1, oldest - 1, -1):
        slot = pair % _MEMORY
        shares[slot] = _dot(vectors[_MOVES + slot], direction) / numbers[_CURVATURES + slot]
        _combine(direction, direction, -shares[slot], vectors[_CHANGES + slot])
    for j in range(len(direction)):
        direction[j] *= numbers[_SCALE] * vectors[_METRIC, j]
    for pair in range(oldest, pairs):
        slot = pair % _MEMORY
        back = _dot(vectors[_CHANGES + slot], direction) / numbers[_CURVATURES + slot]
        _combine(direction, direction, shares[slot] - back, vectors[_MOVES + slot])
    numbers[_SLOPE] = _dot(vectors[_GRADIENT], direction)
    numbers[_STEP], numbers[_LOW], numbers[_HIGH], numbers[_TRIALS] = 1.0, 0.0, np.inf, 0


@kernel
def _judge(
    vectors: np.ndarray,
    numbers: np.ndarray,
    point: np.ndarray,
    value: float,
    gradient: np.ndarray,
    tol: float,
) -> int:
    """Accept a trial under the weak Wolfe conditions, or choose the next step."""
    gain, step, slope = numbers[_VALUE] - value, numbers[_STEP], numbers[_SLOPE]
    if numbers[_VALUE] < np.inf:
        numbers[_TRIALS] += 1
        if not gain >= -1e-4 * step * slope:
            if -slope * step <= _ROUNDING or numbers[_TRIALS] >= _MAX_TRIALS:
                return _CONVERGED if -slope <= 2 * tol else _STALLED
            vertex = slope * step / (2 * (gain + slope * step))
            shrink = vertex if vertex > 0.1 and numbers[_LOW] == 0 else 0.1
            numbers[_HIGH], numbers[_STEP] = step, numbers[_LOW] + shrink * (step - numbers[_LOW])
            return _RUNNING
        is_steep = _dot(gradient, vectors[_DIRECTION]) < 0.9 * slope
        if is_steep and numbers[_TRIALS] < _MAX_TRIALS // 2:
            numbers[_LOW], numbers[_STEP] = step, min(4 * step, (step + numbers[_HIGH]) / 2)
            return _RUNNING
        _remember(vectors, numbers, point, gradient)
    for j in range(len(point)):
        vectors[_POINT, j], vectors[_GRADIENT, j] = point[j], gradient[j]
    numbers[_VALUE] = value
    _aim(vectors, numbers)
    promise = -numbers[_SLOPE] / 2
    if not (np.isfinite(promise) and np.isfinite(value)):
        return _STALLED
    # The promise rests on a model of the curvature, so the last real gain must be small too.
    is_done = promise <= _ROUNDING or (promise <= tol and gain <= 4 * tol)
    return _CONVERGED if is_done else _RUNNING


@kernel
def _advance(
    lanes: np.ndarray,
    trials: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    vectors: np.ndarray,
    numbers: np.ndarray,
    status: np.ndarray,
    tol: float,
) -> int:
    """Move the lanes that go on, with their next trials, to the front, and count them."""
    running = 0
    for at in range(len(lanes)):
        lane = lanes[at]
        own = vectors[lane]
        status[lane] = _judge(own, numbers[lane], trials[at], values[at], gradients[at], tol)
        if status[lane] == _RUNNING:
            _combine(trials[running], own[_POINT], numbers[lane, _STEP], own[_DIRECTION])
            lanes[running] = lane
            running += 1
    return running
