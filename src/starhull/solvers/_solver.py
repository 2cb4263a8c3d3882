"""The one loop of the batch solvers: iterate until the duality gap is within the tolerance."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from starhull.losses import (
    has_conjugate,
)
from starhull.solvers._gap import DualityGap
from starhull.solvers._problem import LinearProblem, Solution, SolverStatus


class Solver(ABC):
    """Solves one problem after another on the same design, each from the last solution.

    A subclass takes the steps, and estimates the gap from what it has already computed. Measuring
    the gap costs a pass over the rows, so it is done only once the estimate is small.
    """

    aim: ClassVar[float] = 1.0  # The share of the tolerance that the estimate is first taken to.
    duality_gap: DualityGap

    def __init__(self, problem: LinearProblem, start: np.ndarray, max_iter: int) -> None:
        self.problem, self.point = problem, problem.evaluate(start)
        self.n_iter, self.max_iter = 0, max_iter

    @property
    def at_max_iter(self) -> bool:
        return self.n_iter >= self.max_iter

    @property
    def scores(self) -> np.ndarray:
        return self.point.scores

    def renew_budget(self) -> None:
        """Allow `max_iter` iterations again."""
        self.n_iter = 0

    def solve_roughly(self, problem: LinearProblem, gap_tol: float) -> np.ndarray:
        """Coefficients estimated to be within `gap_tol` of the optimum; no gap is measured."""
        if problem is not self.problem:
            self.set_problem(problem)
        self._descend(gap_tol)
        return self.point.coefficients

    def solve(self, problem: LinearProblem, gap_tol: float) -> Solution:
        """Iterate until the gap is at most `gap_tol`, or say why it is not."""
        if problem is not self.problem:
            self.set_problem(problem)
        target = self.aim * gap_tol
        while True:
            is_last = not self.approach(target)
            if not (self.duality_gap.has_bound and has_conjugate(problem.loss)):
                return self._solution(np.inf, SolverStatus.NO_BOUND)
            estimate, (gap, score_step) = self.estimate(), self.duality_gap.measure(self.point)
            if gap > gap_tol and is_last and (sharper := self.duality_gap.sharpened()):
                gap = min(gap, sharper.measure(self.point).gap)
            gap = problem.tighten(gap, self.point)
            # The scores keep growing, although the objective hardly falls.
            is_diverging = score_step > 0.1 and problem.may_diverge
            if gap <= gap_tol and not is_diverging:
                return self._solution(gap, SolverStatus.CONVERGED)
            if self.at_max_iter:
                return self._solution(gap, SolverStatus.ITERATION_LIMIT)
            negligible = 1e-13 * max(self.point.risk, 1e-3)
            if is_diverging and (is_last or self._best_estimate() <= negligible):
                return self._solution(np.inf, SolverStatus.NO_OPTIMUM)
            if is_last:
                return self._solution(gap, SolverStatus.STALLED)
            # The estimate was too hopeful, so aim lower.
            target = max(estimate, 0.0) * min(max(0.7 * gap_tol / (gap or 1.0), 0.01), 0.5)

    def polish(self, solution: Solution, gap_tol: float) -> Solution:
        """Refine a converged solution towards a smaller tolerance. Its gap stays valid."""
        self._refine(gap_tol)
        rise = self.problem.objective(self.point) - solution.objective
        return self._solution(solution.gap + max(0.0, rise), solution.status)

    @abstractmethod
    def set_problem(self, problem: LinearProblem) -> None:
        """Go on with another problem on the same design, and set its `duality_gap`."""

    @abstractmethod
    def estimate(self) -> float:
        """About the gap at the point, without a pass over the rows."""

    @abstractmethod
    def approach(self, target: float) -> bool:
        """Iterate until the `estimate` is within `target`. False if no more steps can be taken."""

    @abstractmethod
    def _refine(self, tolerance: float) -> None:
        """`_descend`, from a point that is close to the optimum already."""

    def _descend(self, tolerance: float) -> None:
        """Iterate until the objective seems to be within `tolerance` of the optimum."""
        self.approach(tolerance)

    def _best_estimate(self) -> float:
        """How much further the objective can fall, even if it is slow to find out."""
        return self.estimate()

    def _solution(self, gap: float, status: SolverStatus) -> Solution:
        objective = self.problem.objective(self.point)
        return Solution(self.point.coefficients, objective, gap, status, self.n_iter)
