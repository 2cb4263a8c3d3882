"""The optimisers' update rules and their projection onto a ball, for Python code and kernels."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import InputError, inlined, kernel

SGD, MOMENTUM, ADAGRAD, RMSPROP, ADAM = range(5)
_NAMES = ("sgd", "momentum", "adagrad", "rmsprop", "adam")
_EPSILON = 1e-8  # Keeps a coordinate that has seen no gradient from dividing by 0.
_ADAM_BETA_2 = 0.999


class Optimizer(NamedTuple):
    """An index into `_NAMES`, and the decay rate of its state. A tuple, so kernels can take it."""

    kind: int
    decay: float

    def memory(self, point: np.ndarray) -> np.ndarray:
        """The initial state of `apply_update` for a flat `point`: a row for each moment."""
        return np.zeros(((0, 1, 1, 1, 2)[self.kind], point.size), point.dtype)

    @property
    def is_adaptive(self) -> bool:
        """Whether a step is a distance for each coordinate, whatever the size of the gradient."""
        return self.kind >= ADAGRAD


def resolve_optimizer(name: Any, decay: float = 0.9) -> Optimizer:
    if name not in _NAMES:
        raise InputError(f"Unknown optimizer {name!r}: use one of {', '.join(_NAMES)}.")
    if not 0 <= decay < 1:
        raise InputError(f"decay must be at least 0 and under 1; got {decay!r}.")
    return Optimizer(_NAMES.index(name), float(decay))


@inlined
def _adaptive_move(optimizer: Optimizer, squares: float, gradient: float) -> tuple[float, float]:
    """One coordinate of Adagrad or RMSProp: its move for a step of 1, and its new memory."""
    if optimizer.kind == ADAGRAD:
        squares += gradient * gradient
    else:
        squares = optimizer.decay * squares + (1.0 - optimizer.decay) * gradient * gradient
    return gradient / (sqrt(squares) + _EPSILON), squares


@kernel
def apply_update(
    optimizer: Optimizer,
    point: np.ndarray,
    gradient: np.ndarray,
    memory: np.ndarray,
    step: float,
    count: int,
) -> None:
    """Take step number `count`, from 1: change the flat `point` and its `memory` in place."""
    decay = optimizer.decay
    if optimizer.kind == SGD:
        for j in range(len(point)):
            point[j] -= step * gradient[j]
    elif optimizer.kind == MOMENTUM:
        for j in range(len(point)):
            # Move by the new velocity: using the old one can diverge even on a parabola.
            memory[0, j] = decay * memory[0, j] + step * gradient[j]
            point[j] -= memory[0, j]
    elif optimizer.kind == ADAM:
        # Both moments start at 0; these factors undo that bias (Kingma and Ba, 2015).
        step /= 1.0 - decay ** float(count)
        unbias = 1.0 / (1.0 - _ADAM_BETA_2 ** float(count))
        for j in range(len(point)):
            memory[0, j] = decay * memory[0, j] + (1.0 - decay) * gradient[j]
            memory[1, j] = _ADAM_BETA_2 * memory[1, j] + (1.0 - _ADAM_BETA_2) * gradient[j] ** 2
            point[j] -= step * memory[0, j] / (sqrt(unbias * memory[1, j]) + _EPSILON)
    else:
        for j in range(len(point)):
            move, memory[0, j] = _adaptive_move(optimizer, memory[0, j], gradient[j])
            point[j] -= step * move


@kernel(reorder=True)
def ball_multiplier(squares: np.ndarray, rates: np.ndarray, radius: float) -> float:
    """The least mu >= 0 at which sum(squares / (1 + mu rates)^2) is at most radius^2."""
    mu = 0.0
    for _ in range(100):
        squared_norm = slope = 0.0
        for j in range(len(squares)):
            factor = 1.0 / (1.0 + mu * rates[j])
            squared_norm += squares[j] * factor * factor
            slope += squares[j] * factor * factor * factor * rates[j]
        if not squared_norm > radius * radius * (1 + 1e-13):
            break
        # Newton's method on 1 / norm, which is concave in mu, and linear for equal rates.
        mu += (sqrt(squared_norm) / radius - 1.0) * squared_norm / slope
    return mu


@kernel(reorder=True)
def project_onto_ball(
    optimizer: Optimizer, point: np.ndarray, memory: np.ndarray, scales: np.ndarray, radius: float
) -> None:
    """Move the flat `point`, in place, to where sum(scales * point^2) is at most radius^2.

    Where coordinates take steps of different sizes, the Euclidean projection would move the fixed
    point away from the optimum. The right one divides coordinate j by 1 + mu rate_j.
    """
    squared_norm = 0.0
    for j in range(len(point)):
        squared_norm += scales[j] * point[j] * point[j]
    if squared_norm > radius * radius:
        rates = scales / (np.sqrt(memory[-1]) + _EPSILON) if optimizer.kind >= ADAGRAD else scales
        mu = ball_multiplier(scales * point * point, rates, radius)
        for j in range(len(point)):
            point[j] /= 1.0 + mu * rates[j]
