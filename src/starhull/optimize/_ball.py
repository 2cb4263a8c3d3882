"""Projection onto a ball, in the metric in which the steps are taken.

Where coordinates take steps of different sizes, the Euclidean projection would move the fixed
point away from the optimum. The right one divides coordinate j by 1 + mu rate_j.
"""

from math import sqrt

import numpy as np

from starhull._runtime import kernel
from starhull.optimize._optimizers import ADAGRAD, EPSILON, Optimizer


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
    """Move the flat `point`, in place, to where sum(scales * point^2) is at most radius^2."""
    squared_norm = 0.0
    for j in range(len(point)):
        squared_norm += scales[j] * point[j] * point[j]
    if squared_norm > radius * radius:
        rates = scales / (np.sqrt(memory[-1]) + EPSILON) if optimizer.kind >= ADAGRAD else scales
        mu = ball_multiplier(scales * point * point, rates, radius)
        for j in range(len(point)):
            point[j] /= 1.0 + mu * rates[j]
