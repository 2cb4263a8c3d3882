"""The optimisers' update rules, which both Python code and kernels call."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import InputError, inlined, kernel

SGD, MOMENTUM, ADAGRAD, RMSPROP, ADAM = range(5)
NAMES = ("sgd", "momentum", "adagrad", "rmsprop", "adam")
EPSILON = 1e-8  # Keeps a coordinate that has seen no gradient from dividing by 0.
_ADAM_BETA_2 = 0.999


class Optimizer(NamedTuple):
    """An index into `NAMES`, and the decay rate of its state. A tuple, so kernels can take it."""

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
    if name not in NAMES:
        raise InputError(f"Unknown optimizer {name!r}: use one of {', '.join(NAMES)}.")
    if not 0 <= decay < 1:
        raise InputError(f"decay must be at least 0 and under 1; got {decay!r}.")
    return Optimizer(NAMES.index(name), float(decay))


@inlined
def adaptive_move(optimizer: Optimizer, squares: float, gradient: float) -> tuple[float, float]:
    """One coordinate of Adagrad or RMSProp: its move for a step of 1, and its new memory."""
    if optimizer.kind == ADAGRAD:
        squares += gradient * gradient
    else:
        squares = optimizer.decay * squares + (1.0 - optimizer.decay) * gradient * gradient
    return gradient / (sqrt(squares) + EPSILON), squares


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
            point[j] -= step * memory[0, j] / (sqrt(unbias * memory[1, j]) + EPSILON)
    else:
        for j in range(len(point)):
            move, memory[0, j] = adaptive_move(optimizer, memory[0, j], gradient[j])
            point[j] -= step * move
