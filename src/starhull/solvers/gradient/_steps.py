"""Step rules: functions from a step's number t = 1, 2, ... to its size.

In the bounds, w* is any point to compare with, the start is 0, and the result is the plain
average of the T points at which gradients were taken. For random gradients they hold in
expectation (Shalev-Shwartz and Ben-David, Understanding Machine Learning, chapter 14).
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from starhull._runtime import Check, InputError, number

Step = float | Callable[[int], float]
_POSITIVE = number("a positive number", lambda value: 0 < value < inf)
STEP = Check(
    "a positive number, or a function of t = 1, 2, ... that gives one",
    lambda step: step if callable(step) else _POSITIVE.read(step),
)


class _StepRule:
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                _POSITIVE(name, value)


@dataclass(frozen=True)
class LipschitzStep(_StepRule):
    """The constant step B / (rho sqrt(T)), for a convex function with |gradient| <= rho.

    After T steps the excess over any |w*| <= B is at most B rho / sqrt(T).

    Parameters
    ----------
    lipschitz, radius : float
        rho and B.
    n_steps : int
        T.

    Examples
    --------
    >>> LipschitzStep(lipschitz=2, radius=1, n_steps=100)(1)
    0.05
    """

    lipschitz: float
    radius: float
    n_steps: int

    def __call__(self, t: int) -> float:
        return self.radius / (self.lipschitz * sqrt(self.n_steps))


@dataclass(frozen=True)
class SmoothStep(_StepRule):
    """The constant step 1 / (beta (1 + 3 / eps)), for convex, beta-smooth losses of 0 or more.

    If no row's loss at 0 exceeds 1 and eps < 1, then after 12 beta B^2 / eps^2 fresh rows the
    excess over any |w*| <= B is at most eps.

    Parameters
    ----------
    smoothness : float
        beta.
    excess : float, optional
        eps. Without it the step is 1 / beta, which suits exact gradients: the excess of the last
        point is then at most beta |w*|^2 / (2 T).

    Examples
    --------
    >>> SmoothStep(smoothness=2, excess=0.75)(1)
    0.1
    """

    smoothness: float
    excess: float | None = None

    def __call__(self, t: int) -> float:
        return 1 / (self.smoothness * (1 + 3 / (self.excess or inf)))


@dataclass(frozen=True)
class StronglyConvexStep(_StepRule):
    """The step 1 / (lambda t), for a lambda-strongly convex function.

    If the mean of |gradient|^2 is at most rho^2 wherever the points go, the excess after T steps
    is at most rho^2 (1 + ln T) / (2 lambda T).

    Parameters
    ----------
    strong_convexity : float
        lambda. For a linear model without an intercept, that is its `alpha`.

    Examples
    --------
    >>> StronglyConvexStep(0.5)(4)
    0.5
    """

    strong_convexity: float

    def __call__(self, t: int) -> float:
        return 1 / (self.strong_convexity * t)


def step_sizes(step: Step, counts: range) -> np.ndarray:
    """The size of each of these steps."""
    if not callable(step):
        return np.full(len(counts), float(step))
    sizes = np.fromiter(map(step, counts), np.float64, len(counts))
    if not ((sizes > 0) & (sizes < inf)).all():
        raise InputError(f"step must give a positive number for every t, and {step!r} does not.")
    return sizes
