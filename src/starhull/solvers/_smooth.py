"""Solving a problem with a smooth loss until its gap proves it."""

import numpy as np

from starhull.solvers._descent import Descent
from starhull.solvers._gap import Gauge
from starhull.solvers._problem import Problem
from starhull.solvers._solution import Solution, Status


class SmoothSolver:
    """Solves one problem after another on the same data, each from the last solution."""

    def __init__(self, problem: Problem, start: np.ndarray, max_iter: int) -> None:
        self.descent = Descent(problem, start, max_iter)

    @property
    def scores(self) -> np.ndarray:
        return self.descent.point.scores

    def approach(self, problem: Problem, target: float) -> np.ndarray:
        """Coefficients that seem within `target` of the optimum, with no proof."""
        descent = self._aim_at(problem)
        while descent.decrement > target and not descent.is_spent and descent.step():
            pass
        return descent.point.coefficients

    def solve(self, problem: Problem, target: float) -> Solution:
        """Iterate until the gap is at most `target`, or say why it is not."""
        descent = self._aim_at(problem)
        self.gauge = gauge = Gauge(problem, descent.bend)
        worth_measuring = target
        has_bound = gauge.has_bound and problem.loss._has_conjugate
        # Without a penalty, these losses can fall for ever along a direction.
        may_escape = problem.alpha == 0 and not problem.loss.attains_minimum
        while True:
            forecast = descent.decrement
            if forecast <= worth_measuring:
                forecast += gauge.forecast(descent.gradient)
            if forecast <= worth_measuring:
                if not has_bound:
                    return self._finish(np.inf, Status.NO_BOUND)
                gap, score_step = gauge.measure(descent.point)
                if may_escape and score_step > 0.1:
                    # The scores still run while the objective has stopped.
                    descent.sharpen()
                    if descent.decrement <= 1e-13 * max(descent.point.risk, 1e-3):
                        return self._finish(np.inf, Status.NO_OPTIMUM)
                elif self._tighten(gap) <= target:
                    return self._finish(gap, Status.CONVERGED)
                worth_measuring = forecast / 4
            if descent.is_spent or not descent.step():
                break
        gap, score_step = gauge.measure(descent.point)
        is_escaping = may_escape and score_step > 0.1
        if self._tighten(gap) <= target and not is_escaping:
            return self._finish(gap, Status.CONVERGED)
        if descent.is_spent:
            return self._finish(gap, Status.ITERATION_LIMIT if has_bound else Status.NO_BOUND)
        if is_escaping or not has_bound:
            return self._finish(np.inf, Status.NO_OPTIMUM if is_escaping else Status.NO_BOUND)
        return self._finish(gap, Status.STALLED)

    def polish(self, solution: Solution, target: float) -> Solution:
        """Go on from a proven solution, towards a finer target. Its gap still holds."""
        problem = self.descent.problem
        if self.descent.decrement <= target:
            return solution
        self.descent.sharpen()
        self.approach(problem, target)
        objective = problem.objective(self.descent.point)
        gap = solution.gap + max(0.0, objective - solution.objective)
        return self._finish(gap, solution.status)

    def _aim_at(self, problem: Problem) -> Descent:
        if problem is not self.descent.problem:
            self.descent.retarget(problem)
        return self.descent

    def _tighten(self, gap: float) -> float:
        """Where the loss is never negative, the objective bounds the gap too."""
        problem = self.descent.problem
        if not problem.loss._is_never_negative:
            return gap
        return min(gap, max(0.0, problem.objective(self.descent.point)))

    def _finish(self, gap: float, status: Status) -> Solution:
        descent = self.descent
        if status not in (Status.NO_BOUND, Status.NO_OPTIMUM):
            gap = self._tighten(gap)
        objective = descent.problem.objective(descent.point)
        return Solution(descent.point.coefficients, objective, gap, status, descent.n_iter)
