"""Gradient descent, and its step rules: functions from a step's number t = 1, 2, ... to its size.

In the rules' bounds, w* is any point to compare with, the start is 0, and the result is the plain
average of the T points at which gradients were taken. For random gradients they hold in
expectation (Shalev-Shwartz and Ben-David, Understanding Machine Learning, chapter 14).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat
from math import inf, sqrt
from typing import Any

import numpy as np

from starhull._runtime import (
    POSITIVE,
    POSITIVE_OR_INFINITE,
    Check,
    InputError,
    slices,
    whole_number,
)
from starhull.solvers.gradient._optimizers import apply_update, project_onto_ball, resolve_optimizer

_MAX_GRADIENT_GROWTH = 1e6  # A gradient this many times the first ones is taken for divergence.
AVERAGE = Check(
    "True, False or 'recent'", lambda mode: mode if mode in (True, False, "recent") else None
)
Step = float | Callable[[int], float]
_COUNT = whole_number(1)
STEP = Check(
    "a positive number, or a function of t = 1, 2, ... that gives one",
    lambda step: step if callable(step) else POSITIVE.read(step),
)


def minimize(
    gradient: Callable[..., Any],
    x0: Any,
    *,
    step: Step,
    n_steps: int,
    optimizer: str = "sgd",
    decay: float = 0.9,
    radius: float | None = None,
    average: bool | str = False,
    n_rows: int | None = None,
    batch_size: int = 1,
    shuffle: bool = True,
    random_state: Any = 0,
    callback: Callable[[np.ndarray], Any] | None = None,
) -> np.ndarray:
    """Minimise a function by (stochastic) gradient or subgradient descent.

    It takes `n_steps` steps, and cannot tell how near the minimum they end. It raises if the
    gradient has grown a millionfold.

    Parameters
    ----------
    gradient : callable
        `gradient(x)`: a subgradient, or a random vector whose mean is one. With `n_rows`,
        `gradient(x, rows)`: the mean gradient over an array of row numbers.
    x0 : array_like
        The start, of any shape.
    step : float or callable
        A constant, or a function of the step's number t = 1, 2, ..., such as `LipschitzStep`.
    n_steps : int
    optimizer : "sgd", "momentum", "adagrad", "rmsprop" or "adam"
    decay : float
        The fraction that each step keeps of the velocity, or of RMSProp's mean square.
    radius : float, optional
        Keeps |x| at most this.
    average : bool or "recent"
        False returns the last point, and True the mean of those at which gradients were taken.
        "recent" gives point t the weight t^2, which forgets the start sooner.
    n_rows, batch_size : int
        Split rows 0, ..., n_rows - 1 into batches, pass after pass.
    shuffle : bool
        Whether each pass has a new random order.
    random_state : int, Generator or None
    callback : callable, optional
        Called with a copy of the point after each step.

    Returns
    -------
    ndarray of the shape of `x0`

    Examples
    --------
    >>> minimize(lambda x: 2 * (x - [3, 4]), [0, 0], step=0.25, n_steps=50, radius=1)
    array([0.6, 0.8])
    """
    rule = resolve_optimizer(optimizer, decay)
    step, average = STEP("step", step), AVERAGE("average", average)
    n_steps, batch_size = _COUNT("n_steps", n_steps), _COUNT("batch_size", batch_size)
    n_rows = None if n_rows is None else _COUNT("n_rows", n_rows)
    radius = POSITIVE_OR_INFINITE.unless_none("radius", radius)
    x = np.array(x0, dtype=np.float64, order="C")
    point = x.reshape(-1)
    memory, total, ones = rule.memory(point), np.zeros_like(point), np.ones_like(point)
    if radius is not None:
        project_onto_ball(rule, point, memory, ones, radius)
    batches = repeat(()) if n_rows is None else _batches(n_rows, batch_size, shuffle, random_state)
    first_norm = 0.0
    for t in range(1, n_steps + 1):
        grad = _checked(gradient(x.copy(), *next(batches)), x, t)
        if t <= 3 or first_norm == 0:
            first_norm = max(first_norm, abs(grad).max())
        total += averaging_weights(average, t) * point
        apply_update(rule, point, grad, memory, step_sizes(step, range(t, t + 1))[0], t)
        if radius is not None:
            project_onto_ball(rule, point, memory, ones, radius)
        if callback is not None:
            callback(x.copy())
    if abs(grad).max() > _MAX_GRADIENT_GROWTH * first_norm:
        raise InputError(
            f"The gradient grew from {first_norm:.3g} to {abs(grad).max():.3g}, so the steps seem "
            "to diverge: lower step, or set a radius."
        )
    return averaged_point(average, point, total, n_steps).reshape(x.shape)


def _batches(n_rows: int, size: int, shuffle: bool, seed: Any) -> Iterator[tuple[Any, ...]]:
    rng = np.random.default_rng(seed)
    while True:
        order = rng.permutation(n_rows) if shuffle else np.arange(n_rows)
        yield from ((order[batch],) for batch in slices(n_rows, size))


def _checked(gradient: Any, x: np.ndarray, t: int) -> np.ndarray:
    grad = np.array(gradient, dtype=np.float64)
    if grad.shape != x.shape:
        raise InputError(f"gradient must return the shape of x0, {x.shape}; got {grad.shape}.")
    if not np.isfinite(grad).all():
        raise InputError(
            f"The gradient is not finite at step {t}: check the function and x0, or lower step."
        )
    return grad.reshape(-1)


def averaging_weights(average: bool | str, counts: Any) -> Any:
    """The weight, in the average, of the iterate before each of these steps (counted from 1)."""
    counts = np.asarray(counts, dtype=np.float64)
    return counts * counts if average == "recent" else np.full_like(counts, average)


def averaged_point(
    mode: bool | str, last: np.ndarray, total: np.ndarray, n_steps: int
) -> np.ndarray:
    """The point to return. `total` is the sum of the iterates times `averaging_weights`."""
    if mode == "recent":
        n = n_steps + 1  # The last point counts too.
        return (total + float(n * n) * last) / (n * (n + 1) * (2 * n + 1) / 6)
    return total / n_steps if mode else last.copy()


class _StepRule:
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            POSITIVE.unless_none(name, value)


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
