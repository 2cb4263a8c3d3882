"""What every batch solver returns."""

from dataclasses import dataclass
from enum import Enum

import numpy as np


class SolverStatus(Enum):
    """How a solve ended. The value completes a warning, with its remedy."""

    CONVERGED = "it converged"
    ITERATION_LIMIT = "it reached max_iter. Raise max_iter, alpha or tol"
    STALLED = "rounding errors stopped its progress. Raise tol or alpha"
    NO_OPTIMUM = (
        "no finite optimum exists: a combination of columns predicts some rows perfectly, so its "
        "coefficients can grow for ever. Set alpha above 0, or a radius"
    )
    NO_BOUND = (
        "no valid bound on its distance from the optimum exists. A bound needs a loss that defines "
        "`conjugate` and, beyond 4,000 coefficients, alpha above 0"
    )


@dataclass(frozen=True, eq=False)
class Solution:
    """`gap` bounds `objective` minus the optimum. `coefficients` are those of the design."""

    coefficients: np.ndarray
    objective: float
    gap: float
    status: SolverStatus
    n_iter: int
