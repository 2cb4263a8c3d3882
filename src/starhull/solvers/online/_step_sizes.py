"""Step sizes derived from the data. They are heuristics: only the gap shows convergence."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from starhull.optimize import ADAGRAD, MOMENTUM, Optimizer
from starhull.solvers.online._kernels import Groups
from starhull.solvers.online._moments import Chunk

_DECAY_STEPS = 100.0  # Steps before the sizes start to fall.


class ProblemScales(NamedTuple):
    """The sizes of the objective, in scaled coordinates, that the steps are derived from."""

    noise: float  # The mean curvature of one row, divided by the batch size.
    max_curvature: float  # The largest curvature common to a batch's rows, plus the penalty's.
    min_curvature: float  # The least curvature that the penalty gives.
    distance: float  # About how far the optimum is from the start.
    is_smooth: bool
    has_ball: bool


def derived_steps(
    scales: ProblemScales, optimizer: Optimizer, counts: np.ndarray, size: int
) -> np.ndarray:
    """The sizes of these steps, for batches of `size` rows."""
    if optimizer.kind == ADAGRAD:  # Its own memory lowers its steps.
        step = scales.distance / np.sqrt(scales.noise * size + scales.max_curvature)
        return np.full(len(counts), step)
    # At the ball's boundary, noise moves points only inwards, and averaging cannot cancel that
    # bias. So the steps must fall faster.
    decay = (1 + counts / _DECAY_STEPS) ** (0.75 if scales.has_ball else 0.5)
    noise = scales.noise / (1 - optimizer.decay if optimizer.kind == MOMENTUM else 1)
    if scales.is_smooth and not optimizer.is_adaptive:
        return 1 / (scales.max_curvature + noise * decay + scales.min_curvature / 2 * counts)
    steps = 1 / ((scales.max_curvature + noise) * decay + scales.min_curvature / 2 * counts)
    # An adaptive step is a distance: that of a plain step along a typical gradient.
    return steps * scales.distance / np.sqrt(size) if optimizer.is_adaptive else steps


def top_eigenvalue(chunk: Chunk, groups: Groups) -> float:
    """The largest mean square of the scaled rows along any direction, from a sample of them."""
    rows = chunk.sample(512)
    X: Any = chunk.X[rows]
    shifts, roots = groups.shifts[groups.of_column], groups.roots[groups.of_column]
    if sparse.issparse(X):
        X = X - sparse.csr_array(np.ones((len(rows), 1))) @ sparse.csr_array(shifts[None, :-1])
        X = sparse.csr_array(X.multiply(roots[:-1]))
    else:
        X = (X - shifts[:-1]) * roots[:-1]
    weights, constant = chunk.weights[rows] / chunk.weights[rows].sum(), shifts[-1] * roots[-1]
    vector, value = 1 + np.cos(np.arange(len(rows))), 0.0
    for _ in range(12):
        vector *= weights / (np.sqrt(weights @ vector**2) or 1.0)
        vector = X @ (X.T @ vector) + constant**2 * vector.sum()
        value = np.sqrt(weights @ vector**2)
    return float(value)
