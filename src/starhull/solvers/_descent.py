"""The solver for all smooth losses: L-BFGS, with a preconditioner that improves as needed.

A better preconditioner is built once the passes spent without it have cost as much as it would.
With the exact Hessian at every step, this is Newton's method.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from starhull._runtime import count_nonzero
from starhull.solvers._curvature import curvature_at
from starhull.solvers._gap import RidgeGap
from starhull.solvers._preconditioners import Preconditioner, choose_preconditioners
from starhull.solvers._problem import Iterate, LinearProblem
from starhull.solvers._solver import Solver

_MEMORY = 12  # The pairs that L-BFGS keeps.
_MAX_PROBES = 100  # In one line search.


class _Pair(NamedTuple):
    """A step `s`, the change `y` in the objective's gradient, and their inner product."""

    s: np.ndarray
    risk_change: np.ndarray
    y: np.ndarray
    sy: float

    @classmethod
    def of(cls, s: np.ndarray, risk_change: np.ndarray, problem: LinearProblem) -> "_Pair":
        y = risk_change + problem.penalty.l2 * s
        return cls(s, risk_change, y, float(np.vdot(s, y)))


class Lbfgs(Solver):
    """For a smooth loss under a ridge."""

    duality_gap: RidgeGap

    def __init__(self, problem: LinearProblem, start: np.ndarray, max_iter: int) -> None:
        super().__init__(problem, start, max_iter)
        self._age = 0  # Iterations since the preconditioner was built.
        self._kinds, self._level = choose_preconditioners(problem)
        self._pairs: deque[_Pair] = deque(maxlen=_MEMORY)
        self._rebuild()
        self._restart()

    def _restart(self) -> None:
        self._n_iter_at_level, self._patience = 0, 2
        self._min_decrement, self._stall_count = np.inf, 0.0
        self.duality_gap = RidgeGap(self.problem, self.mean_hessian)
        self._update_direction()

    @property
    def is_newton(self) -> bool:
        return self._preconditioner.is_exact

    def set_problem(self, problem: LinearProblem) -> None:
        old, self.problem = self.problem, problem
        if problem.has_risk_of(old):
            self._preconditioner.factor(problem)
            pairs = [_Pair.of(pair.s, pair.risk_change, problem) for pair in self._pairs]
            self._pairs = deque(pairs, maxlen=_MEMORY)
            self._age += 1
        else:
            self.point = problem.evaluate(self.point.coefficients)
            self._pairs.clear()
            self._rebuild()
        self._restart()

    def estimate(self) -> float:
        return self.decrement + self.duality_gap.estimate(self.gradient)

    def _descend(self, tolerance: float) -> None:
        """The decrement predicts the excess more closely than the gap, which only bounds it."""
        while self.decrement > tolerance and not self.at_max_iter and self._step():
            pass

    def approach(self, target: float) -> bool:
        # The decrement is a part of the estimate, and costs nothing to read.
        while not (self.decrement < target and self.estimate() < target):
            if self.at_max_iter or not self._step():
                return False
        return True

    def _refine(self, tolerance: float) -> None:
        if self.decrement > tolerance:
            self.use_best_preconditioner()
            self._descend(tolerance)

    def _best_estimate(self) -> float:
        self.use_best_preconditioner()
        return self.decrement

    def _step(self) -> bool:
        """Take one iteration. Returns False if rounding errors prevent any further decrease."""
        previous, decrement = self.point._replace(scores=np.empty(0)), self.decrement
        if self._stall_count > 8 or not self._move():
            if not self._recover():
                return False
        else:
            s = self.point.coefficients - previous.coefficients
            risk_change = self.point.risk_gradient - previous.risk_gradient
            self._pairs.append(_Pair.of(s, risk_change, self.problem))
            self._age, self._n_iter_at_level = self._age + 1, self._n_iter_at_level + 1
            self._update_preconditioner(decrement)
            self._track_stalling(previous)
        self.n_iter += 1
        return True

    def use_best_preconditioner(self) -> None:
        """Switch to the best preconditioner there is, built at the current point."""
        if self._age or self._level < len(self._kinds) - 1:
            self._level = len(self._kinds) - 1
            self._rebuild()
            self._update_direction()

    def _recover(self) -> bool:
        """After a stall, restart with the best preconditioner. False if nothing new is left."""
        if self._stall_count > 8 and self._level == len(self._kinds) - 1:
            return False
        had_more = bool(self._pairs) or self._age > 0 or self._level < len(self._kinds) - 1
        self._pairs.clear()
        self._stall_count = 0 if self._stall_count > 8 else self._stall_count + 3
        self.use_best_preconditioner()
        self._update_direction()
        return had_more

    def _track_stalling(self, previous: Iterate) -> None:
        before, after = map(self.problem.objective, (previous, self.point))
        if self.decrement < self._min_decrement * 0.8 or before - after > 1e-14 * abs(before):
            self._min_decrement, self._stall_count = min(self._min_decrement, self.decrement), 0
        else:
            self._stall_count += 1 if self.is_newton else 0.25

    def _update_preconditioner(self, last_decrement: float) -> None:
        """Set the next direction, after rebuilding the preconditioner if that is worth its cost."""
        is_exact, is_cheap = self.is_newton, self._rebuild_cost < 2.5
        if is_exact and is_cheap:
            self._pairs.clear()
        self._update_direction()
        expected_ratio = 0.08 if not is_exact else 1e-5 if is_cheap else 0.01
        if self.decrement <= last_decrement * expected_ratio:
            return
        above = self._level + 1
        if above < len(self._kinds) and self._n_iter_at_level >= max(
            14, 2 * self._build_cost(above)
        ):
            self._level, self._n_iter_at_level = above, 0
        elif not is_exact and self._age >= max(self._patience, self._rebuild_cost):
            self._patience = 2 * self._age
        elif not (is_exact and self._age >= self._rebuild_cost - 1.5):
            return
        self._rebuild()
        self._update_direction()

    def _build_cost(self, level: int) -> float:
        """The cost of building this level's preconditioner, in passes over the rows."""
        cost = self._kinds[level].build_cost(self.problem, self._density)
        return cost / self.problem.pass_cost

    def _rebuild(self) -> None:
        self.__dict__.pop("_preconditioner", None)  # Free its memory before building the next.
        curvature = curvature_at(self.problem, self.point.scores)
        self._preconditioner: Preconditioner = self._kinds[self._level](self.problem, curvature)
        self._density = count_nonzero(curvature.traces) / self.problem.design.n_rows
        self._rebuild_cost = self._build_cost(self._level)
        self._age = 0
        self.mean_hessian = float(curvature.traces.sum() / self.problem.weights.sum())
        if self.is_newton:
            self._pairs.clear()

    def _update_direction(self) -> None:
        """Set the direction by the two-loop recursion, and `decrement`, its predicted decrease."""
        self.gradient = self.problem.gradient(self.point)
        solve, vector, history = self._preconditioner.solve, self.gradient.copy(), []
        for s, _, y, sy in reversed(self._pairs):
            if sy > 0:
                coef = np.vdot(s, vector) / sy
                vector = _add_multiple(vector, -coef, y)
                history.append((s, y, sy, coef))
        vector = solve(vector)
        if history and self._age:
            _, y, sy, _ = history[0]
            vector *= sy / np.vdot(y, solve(y))
        for s, y, sy, coef in reversed(history):
            vector = _add_multiple(vector, coef - np.vdot(y, vector) / sy, s)
        self.direction = -vector
        self.decrement = float(np.vdot(vector, self.gradient)) / 2

    def _move(self) -> bool:
        if not 0 < self.decrement < np.inf:
            return False
        problem, start, direction = self.problem, self.point, self.direction
        trial = problem.evaluate(start.coefficients + direction)
        scaled = problem.penalty.l2 * direction
        linear, quadratic = np.vdot(scaled, start.coefficients), np.vdot(scaled, direction)
        objective = problem.objective(start)

        def probe(step: float) -> tuple[float, float]:
            risk, slope = problem.risk_on_line(start.scores, trial.scores, step)
            penalty = objective - start.risk + step * (linear + step * quadratic / 2)
            return risk + penalty, slope + linear + step * quadratic

        origin = objective, -2 * self.decrement
        at_one = problem.objective(trial), float(np.vdot(problem.gradient(trial), direction))
        # A search costs another pass, so the full step is kept if it is at all reasonable.
        if at_one[0] <= objective * (1 + 1e-14) and abs(at_one[1]) <= -0.75 * origin[1]:
            self.point = trial
            return True
        step = search_line(probe, origin, at_one, slope_tol=0.1)
        if step > 0:
            trial = start  # Frees the trial's scores.
            self.point = problem.evaluate(start.coefficients + step * direction)
        return step > 0 and not np.array_equal(self.point.coefficients, start.coefficients)


def _add_multiple(vector: np.ndarray, factor: float, other: np.ndarray) -> np.ndarray:
    """vector + factor * other, in place if it can be. With many columns, a temporary is slow."""
    if not vector.size:
        return vector
    return daxpy(other.ravel(), vector.ravel(), a=factor).reshape(vector.shape)


def search_line(
    probe: Callable[[float], tuple[float, float]],
    start: tuple[float, float],
    at_one: tuple[float, float],
    slope_tol: float,
) -> float:
    """A step where a convex function is no higher, and its slope has shrunk by `slope_tol`.

    `probe(t)`, `start` and `at_one` give (value, slope). The slope decides, because near the
    optimum values differ by less than their rounding. If no step is flat enough, it returns the
    furthest descending step found, which may be 0.
    """
    max_value, max_slope = start[0] + 1e-14 * abs(start[0]), -slope_tol * start[1]
    low, low_slope, high, high_slope = 0.0, start[1], np.inf, np.inf
    step, (value, slope) = 1.0, at_one
    for count in range(_MAX_PROBES):
        if abs(slope) <= max_slope and (slope <= 0 or value <= max_value):
            return step
        if slope < 0 and np.isfinite(value):
            low, low_slope = step, slope
        else:
            high, high_slope = step, slope if np.isfinite(slope) else np.inf
        if high == np.inf:
            secant = step * start[1] / min(start[1] - slope, -1e-300)
            step = min(max(secant, 1.5 * step), 16 * step)
        elif high - low <= 1e-12 * high:
            break
        elif low > 0 and high > 8 * low:
            step = float(np.sqrt(low * high))
        else:
            fraction = low_slope / (low_slope - high_slope) if count % 3 < 2 else 0.5
            step = low + (high - low) * min(max(fraction, 0.02), 0.98)
        value, slope = probe(step)
    return low
