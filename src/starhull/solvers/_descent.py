"""The one loop for smooth losses: L-BFGS around a preconditioner that improves as needed.

A better preconditioner is built once the passes spent without it have cost as much as it would.
With the exact Hessian at every step, this is Newton's method.
"""

from collections import deque

import numpy as np

from starhull._runtime import count_nonzero
from starhull.solvers._curvature import curvature_at
from starhull.solvers._line_search import search_line
from starhull.solvers._preconditioners import Preconditioner, ladder
from starhull.solvers._problem import Point, Problem

_MEMORY = 12


class Descent:
    """The state of a solve. It survives a change of problem, which warm-starts the next."""

    def __init__(self, problem: Problem, coefficients: np.ndarray, max_iter: int) -> None:
        self.problem, self.point = problem, problem.evaluate(coefficients)
        self.n_iter, self.max_iter = 0, max_iter
        self._age, self._priced = 0, (-1, 1.0)
        self._kinds, self._level = ladder(problem)
        self._pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
        self._at_level, self._patience, self._least, self._stuck = 0, 2, np.inf, 0.0
        self._rebuild()
        self._aim()

    @property
    def is_spent(self) -> bool:
        return self.n_iter >= self.max_iter

    @property
    def is_newton(self) -> bool:
        return self._preconditioner.is_exact

    def retarget(self, problem: Problem) -> None:
        """Go on with another problem on the same design."""
        old, self.problem = self.problem, problem
        has_same_rows = problem.offset is old.offset and problem.weights is old.weights
        if problem.loss is old.loss and has_same_rows:
            self._preconditioner.factor(problem)
            self._age += 1
        else:
            self.point = problem.evaluate(self.point.coefficients)
            self._pairs.clear()
            self._rebuild()
        self._at_level, self._patience, self._least, self._stuck = 0, 2, np.inf, 0.0
        self._aim()

    def step(self) -> bool:
        """One iteration. False if rounding leaves no way down."""
        previous, decrement = self.point._replace(scores=np.empty(0)), self.decrement
        if self._stuck > 8 or not self._move():
            if not self._try_harder():
                return False
        else:
            moved = self.point.coefficients - previous.coefficients
            self._pairs.append((moved, self.point.risk_gradient - previous.risk_gradient))
            self._age, self._at_level = self._age + 1, self._at_level + 1
            self._maintain(decrement)
            self._note_progress(previous)
        self.n_iter += 1
        return True

    def sharpen(self) -> None:
        """Switch to the best preconditioner there is, built at the current point."""
        if self._age or self._level < len(self._kinds) - 1:
            self._level = len(self._kinds) - 1
            self._rebuild()
            self._aim()

    def _try_harder(self) -> bool:
        if self._stuck > 8 and self._level == len(self._kinds) - 1:
            return False
        had_more = bool(self._pairs) or self._age > 0 or self._level < len(self._kinds) - 1
        self._pairs.clear()
        self._stuck = 0 if self._stuck > 8 else self._stuck + 3
        self.sharpen()
        self._aim()
        return had_more

    def _note_progress(self, previous: Point) -> None:
        before, after = map(self.problem.objective, (previous, self.point))
        if self.decrement < self._least * 0.8 or before - after > 1e-14 * abs(before):
            self._least, self._stuck = min(self._least, self.decrement), 0
        else:
            self._stuck += 1 if self.is_newton else 0.25

    def _maintain(self, last_decrement: float) -> None:
        """Aim the next step, first rebuilding the preconditioner if that has become worthwhile."""
        is_exact, is_cheap = self.is_newton, self._cost < 2.5
        if is_exact and is_cheap:
            self._pairs.clear()
        self._aim()
        expected_ratio = 0.08 if not is_exact else 1e-5 if is_cheap else 0.01
        if self.decrement <= last_decrement * expected_ratio:
            return
        above = self._level + 1
        if above < len(self._kinds) and self._at_level >= max(14, 2 * self._passes(above)):
            self._level, self._at_level = above, 0
        elif not is_exact and self._age >= max(self._patience, self._cost):
            self._patience = 2 * self._age
        elif not (is_exact and self._age >= self._cost - 1.5):
            return
        self._rebuild()
        self._aim()

    def _passes(self, level: int) -> float:
        return self._kinds[level].cells(self.problem, self._priced[1]) / self.problem.pass_cells

    def _rebuild(self) -> None:
        self.__dict__.pop("_preconditioner", None)  # Frees its rows before the next are made.
        curvature = curvature_at(self.problem, self.point.scores)
        self._preconditioner: Preconditioner = self._kinds[self._level](self.problem, curvature)
        active = count_nonzero(curvature.sizes) / self.problem.design.n_rows
        if (self._level, active) != self._priced:
            self._priced = self._level, active
            self._cost = self._passes(self._level)
        self._age = 0
        self.bend = float(curvature.sizes.sum() / self.problem.weights.sum())
        if self.is_newton:
            self._pairs.clear()

    def _aim(self) -> None:
        """Set the direction, by the two-loop recursion, and the decrease that it promises."""
        self.gradient = self.problem.gradient(self.point)
        solve, vector, history = self._preconditioner.solve, self.gradient.copy(), []
        for moved, risk_change in reversed(self._pairs):
            change = risk_change + self.problem.penalties * moved
            bend = np.vdot(moved, change)
            if bend > 0:
                share = np.vdot(moved, vector) / bend
                vector -= share * change
                history.append((moved, change, bend, share))
        vector = solve(vector)
        if history and self._age:
            _, change, bend, _ = history[0]
            vector *= bend / np.vdot(change, solve(change))
        for moved, change, bend, share in reversed(history):
            vector += (share - np.vdot(change, vector) / bend) * moved
        self.direction = -vector
        self.decrement = float(np.vdot(vector, self.gradient)) / 2

    def _move(self) -> bool:
        if not 0 < self.decrement < np.inf:
            return False
        problem, start, direction = self.problem, self.point, self.direction
        trial = problem.evaluate(start.coefficients + direction)
        pulled = problem.penalties * direction
        linear, quadratic = np.vdot(pulled, start.coefficients), np.vdot(pulled, direction)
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
        step = search_line(probe, origin, at_one, flatness=0.1)
        if step > 0:
            trial = start  # Frees the trial's scores.
            self.point = problem.evaluate(start.coefficients + step * direction)
        return step > 0 and not np.array_equal(self.point.coefficients, start.coefficients)
