"""Solving a problem with a smooth loss, until the duality gap is within the tolerance."""

import numpy as np

from starhull.solvers._descent import Lbfgs
from starhull.solvers._gap import DualityGap
from starhull.solvers._problem import LinearProblem, Solution, SolverStatus


class SmoothSolver:
    """Solves one problem after another on the same data, each from the last solution."""

    def __init__(self, problem: LinearProblem, start: np.ndarray, max_iter: int) -> None:
        self.descent = Lbfgs(problem, start, max_iter)

    @property
    def scores(self) -> np.ndarray:
        return self.descent.point.scores

    def solve_roughly(self, problem: LinearProblem, gap_tol: float) -> np.ndarray:
        """Coefficients estimated to be within `gap_tol` of the optimum; no gap is computed."""
        descent = self._switch_to(problem)
        while descent.decrement > gap_tol and not descent.at_max_iter and descent.step():
            pass
        return descent.point.coefficients

    def solve(self, problem: LinearProblem, gap_tol: float) -> Solution:
        """Iterate until the gap is at most `gap_tol`, or say why it is not."""
        descent = self._switch_to(problem)
        self.duality_gap = duality_gap = DualityGap(problem, descent.mean_hessian)
        threshold = gap_tol
        has_bound = duality_gap.has_bound and problem.loss._has_conjugate
        may_diverge = problem.may_diverge
        while True:
            estimate = descent.decrement
            if estimate <= threshold:
                estimate += duality_gap.estimate(descent.gradient)
            if estimate <= threshold:
                if not has_bound:
                    return self._finish(np.inf, SolverStatus.NO_BOUND)
                gap, score_step = duality_gap.measure(descent.point)
                if may_diverge and score_step > 0.1:
                    # The scores keep growing although the objective no longer falls.
                    descent.use_best_preconditioner()
                    if descent.decrement <= 1e-13 * max(descent.point.risk, 1e-3):
                        return self._finish(np.inf, SolverStatus.NO_OPTIMUM)
                elif self._tighten(gap) <= gap_tol:
                    return self._finish(gap, SolverStatus.CONVERGED)
                threshold = estimate / 4
            if descent.at_max_iter or not descent.step():
                break
        gap, score_step = duality_gap.measure(descent.point)
        is_diverging = may_diverge and score_step > 0.1
        if self._tighten(gap) <= gap_tol and not is_diverging:
            return self._finish(gap, SolverStatus.CONVERGED)
        if descent.at_max_iter:
            status = SolverStatus.ITERATION_LIMIT if has_bound else SolverStatus.NO_BOUND
        elif is_diverging or not has_bound:
            gap, status = np.inf, SolverStatus.NO_OPTIMUM if is_diverging else SolverStatus.NO_BOUND
        else:
            status = SolverStatus.STALLED
        return self._finish(gap, status)

    def polish(self, solution: Solution, gap_tol: float) -> Solution:
        """Refine a converged solution towards a smaller tolerance. Its gap stays valid."""
        problem = self.descent.problem
        if self.descent.decrement <= gap_tol:
            return solution
        self.descent.use_best_preconditioner()
        self.solve_roughly(problem, gap_tol)
        objective = problem.objective(self.descent.point)
        gap = solution.gap + max(0.0, objective - solution.objective)
        return self._finish(gap, solution.status)

    def _switch_to(self, problem: LinearProblem) -> Lbfgs:
        if problem is not self.descent.problem:
            self.descent.set_problem(problem)
        return self.descent

    def _tighten(self, gap: float) -> float:
        return self.descent.problem.tighten(gap, self.descent.point)

    def _finish(self, gap: float, status: SolverStatus) -> Solution:
        descent = self.descent
        if status not in (SolverStatus.NO_BOUND, SolverStatus.NO_OPTIMUM):
            gap = self._tighten(gap)
        objective = descent.problem.objective(descent.point)
        return Solution(descent.point.coefficients, objective, gap, status, descent.n_iter)
