"""L-BFGS on many problems at once. Each run has its own history and line search."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from starhull._runtime import inlined, kernel

# Maps the indices of some runs, and a point for each, to their values and gradients.
BatchObjective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_MEMORY = 12
_MAX_TRIALS = 40
_ROUNDING = 1e-15
_RUNNING, _CONVERGED, _STALLED = range(3)
# Where a run's state lies in the arrays `vectors` and `scalars`.
_POINT, _GRADIENT, _DIRECTION, _DIAGONAL, _MOVES = range(5)
_CHANGES = _MOVES + _MEMORY
_VALUE, _SLOPE, _STEP, _LOW, _HIGH, _TRIALS, _PAIRS, _SCALE, _CURVATURES = range(9)


class Minima(NamedTuple):
    points: np.ndarray
    values: np.ndarray
    converged: np.ndarray
    n_iter: int


def minimize(
    objective: BatchObjective, starts: np.ndarray, diagonal: np.ndarray, tol: float, max_iter: int
) -> Minima:
    """Descend from each row of `starts` until the next step's predicted gain is under `tol`.

    `diagonal` guesses the diagonal of the inverse Hessian. An iteration is one call of `objective`.
    """
    n_runs, size = starts.shape
    vectors = np.empty((n_runs, _CHANGES + _MEMORY, size))
    scalars = np.zeros((n_runs, _CURVATURES + _MEMORY))
    vectors[:, _POINT], vectors[:, _DIAGONAL] = starts, diagonal
    scalars[:, _VALUE], scalars[:, _SCALE] = np.inf, 1.0
    status = np.full(n_runs, _RUNNING)
    runs, trials, n_iter = np.arange(n_runs), starts.copy(), 0
    while len(runs) and n_iter < max_iter:
        values, gradients = objective(runs, trials)
        running = _advance(runs, trials, values, gradients, vectors, scalars, status, tol)
        runs, trials, n_iter = runs[:running], trials[:running], n_iter + 1
    return Minima(vectors[:, _POINT].copy(), scalars[:, _VALUE], status == _CONVERGED, n_iter)


@kernel(reorder=True, internal=True)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@inlined
def _combine(out: np.ndarray, a: np.ndarray, factor: float, b: np.ndarray) -> None:
    for j in range(len(out)):
        out[j] = a[j] + factor * b[j]


@kernel(internal=True)
def _store_pair(
    vectors: np.ndarray, scalars: np.ndarray, point: np.ndarray, gradient: np.ndarray
) -> None:
    slot = int(scalars[_PAIRS]) % _MEMORY
    move, change = vectors[_MOVES + slot], vectors[_CHANGES + slot]
    _combine(move, point, -1.0, vectors[_POINT])
    _combine(change, gradient, -1.0, vectors[_GRADIENT])
    curvature, length = _dot(move, change), 0.0
    for j in range(len(change)):
        length += change[j] ** 2 * vectors[_DIAGONAL, j]
    if curvature > 0 and length > 0:
        scalars[_CURVATURES + slot], scalars[_SCALE] = curvature, curvature / length
        scalars[_PAIRS] += 1
    else:
        scalars[_PAIRS] = 0


@kernel(internal=True)
def _new_direction(vectors: np.ndarray, scalars: np.ndarray) -> None:
    """Start a line search along the direction of the two-loop recursion."""
    direction, pairs = vectors[_DIRECTION], int(scalars[_PAIRS])
    oldest, rhos = max(0, pairs - _MEMORY), np.empty(_MEMORY)
    for j in range(len(direction)):
        direction[j] = -vectors[_GRADIENT, j]
    for pair in range(pairs - 1, oldest - 1, -1):
        slot = pair % _MEMORY
        rhos[slot] = _dot(vectors[_MOVES + slot], direction) / scalars[_CURVATURES + slot]
        _combine(direction, direction, -rhos[slot], vectors[_CHANGES + slot])
    for j in range(len(direction)):
        direction[j] *= scalars[_SCALE] * vectors[_DIAGONAL, j]
    for pair in range(oldest, pairs):
        slot = pair % _MEMORY
        back = _dot(vectors[_CHANGES + slot], direction) / scalars[_CURVATURES + slot]
        _combine(direction, direction, rhos[slot] - back, vectors[_MOVES + slot])
    scalars[_SLOPE] = _dot(vectors[_GRADIENT], direction)
    scalars[_STEP], scalars[_LOW], scalars[_HIGH], scalars[_TRIALS] = 1.0, 0.0, np.inf, 0


@kernel(internal=True)
def _try_step(
    vectors: np.ndarray,
    scalars: np.ndarray,
    point: np.ndarray,
    value: float,
    gradient: np.ndarray,
    tol: float,
) -> int:
    """Accept a trial under the weak Wolfe conditions, or choose the next step."""
    gain, step, slope = scalars[_VALUE] - value, scalars[_STEP], scalars[_SLOPE]
    if scalars[_VALUE] < np.inf:
        scalars[_TRIALS] += 1
        if not gain >= -1e-4 * step * slope:
            if -slope * step <= _ROUNDING or scalars[_TRIALS] >= _MAX_TRIALS:
                return _CONVERGED if -slope <= 2 * tol else _STALLED
            vertex = slope * step / (2 * (gain + slope * step))
            shrink = vertex if vertex > 0.1 and scalars[_LOW] == 0 else 0.1
            scalars[_HIGH], scalars[_STEP] = step, scalars[_LOW] + shrink * (step - scalars[_LOW])
            return _RUNNING
        is_steep = _dot(gradient, vectors[_DIRECTION]) < 0.9 * slope
        if is_steep and scalars[_TRIALS] < _MAX_TRIALS // 2:
            scalars[_LOW], scalars[_STEP] = step, min(4 * step, (step + scalars[_HIGH]) / 2)
            return _RUNNING
        _store_pair(vectors, scalars, point, gradient)
    for j in range(len(point)):
        vectors[_POINT, j], vectors[_GRADIENT, j] = point[j], gradient[j]
    scalars[_VALUE] = value
    _new_direction(vectors, scalars)
    expected_gain = -scalars[_SLOPE] / 2
    if not (np.isfinite(expected_gain) and np.isfinite(value)):
        return _STALLED
    # The expected gain relies on an estimated Hessian, so the last actual gain must be small too.
    is_done = expected_gain <= _ROUNDING or (expected_gain <= tol and gain <= 4 * tol)
    return _CONVERGED if is_done else _RUNNING


@kernel
def _advance(
    runs: np.ndarray,
    trials: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    vectors: np.ndarray,
    scalars: np.ndarray,
    status: np.ndarray,
    tol: float,
) -> int:
    """Move the unfinished runs and their next trial points to the front; return their count."""
    running = 0
    for slot in range(len(runs)):
        run = runs[slot]
        state = vectors[run]
        status[run] = _try_step(
            state, scalars[run], trials[slot], values[slot], gradients[slot], tol
        )
        if status[run] == _RUNNING:
            _combine(trials[running], state[_POINT], scalars[run, _STEP], state[_DIRECTION])
            runs[running] = run
            running += 1
    return running
