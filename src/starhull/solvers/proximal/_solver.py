"""Solving a smooth loss with an L1 penalty or signs, until the gap is within the tolerance."""

import numpy as np

from starhull.solvers._problem import LinearProblem, Solution, SolverStatus
from starhull.solvers.proximal._descent import ProximalDescent

_AIM = 0.7  # The share of the tolerance that the estimated gap is taken to.
_MAX_SCREENING_GAP = 1e-3  # Relative to the risk. A larger gap rules out next to nothing.


class ProximalSolver:
    """Solves one problem after another on the same data, each from the last solution."""

    def __init__(self, problem: LinearProblem, start: np.ndarray, max_iter: int) -> None:
        self.descent = ProximalDescent(problem, start, max_iter)
        self._smoothness = problem.loss.constants().smoothness

    @property
    def scores(self) -> np.ndarray:
        return self.descent.point.scores

    def solve_roughly(self, problem: LinearProblem, gap_tol: float) -> np.ndarray:
        """Coefficients estimated to be within `gap_tol` of the optimum; no gap is computed."""
        self._switch_to(problem).descend(gap_tol)
        return self.descent.point.coefficients

    def solve(self, problem: LinearProblem, gap_tol: float) -> Solution:
        """Iterate until the gap is at most `gap_tol`, or say why it is not."""
        descent, target = self._switch_to(problem), _AIM * gap_tol
        duality_gap = descent.gap_of(problem)
        has_bound = duality_gap.has_bound and problem.loss._has_conjugate
        while True:
            is_last = not descent.step(target) or descent.at_max_iter
            point, estimate = descent.point, descent.estimate()
            is_close = estimate <= target
            if not has_bound and (is_close or is_last):
                return self._finish(np.inf, SolverStatus.NO_BOUND)
            screens = self._smoothness < np.inf and estimate < _MAX_SCREENING_GAP * point.risk
            if not (is_close or is_last or screens):
                continue
            gap, score_step = duality_gap.measure(point)
            if screens and gap > gap_tol and not is_last:
                is_zero = duality_gap.screen(self._smoothness)
                if is_zero is not None:
                    descent.exclude(is_zero)
            if is_last and gap > gap_tol:
                gap = min(gap, duality_gap.measure(point, pin_support=True).gap)
            # The scores keep growing although the objective hardly falls.
            is_diverging = score_step > 0.1 and problem.may_diverge
            if is_diverging and (is_last or estimate <= 1e-13 * max(point.risk, 1e-3)):
                if not descent.at_max_iter:
                    return self._finish(np.inf, SolverStatus.NO_OPTIMUM)
            elif not is_diverging and problem.tighten(gap, point) <= gap_tol:
                return self._finish(problem.tighten(gap, point), SolverStatus.CONVERGED)
            if is_last:
                status = (
                    SolverStatus.ITERATION_LIMIT if descent.at_max_iter else SolverStatus.STALLED
                )
                return self._finish(problem.tighten(gap, point), status)
            if is_close:
                target = estimate * min(max(_AIM * gap_tol / (gap or 1.0), 0.01), 0.5)

    def polish(self, solution: Solution, gap_tol: float) -> Solution:
        """Refine a converged solution towards a smaller tolerance. Its gap stays valid."""
        descent = self.descent
        if descent.problem.penalty.l1_ratio == 1:  # The lasso's gap is linear in the error of w.
            gap_tol = max(gap_tol, 1e-12 * descent.point.risk)
        if descent.estimate() <= gap_tol:
            return solution
        descent.descend(gap_tol)
        rise = descent.problem.objective(descent.point) - solution.objective
        return self._finish(solution.gap + max(0.0, rise), solution.status)

    def _switch_to(self, problem: LinearProblem) -> ProximalDescent:
        if problem is not self.descent.problem:
            self.descent.set_problem(problem)
        return self.descent

    def _finish(self, gap: float, status: SolverStatus) -> Solution:
        descent = self.descent
        objective = descent.problem.objective(descent.point)
        return Solution(descent.point.coefficients, objective, gap, status, descent.n_iter)
