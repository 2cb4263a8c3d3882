"""Solving a problem whose loss has a kink (is not differentiable), by the method of multipliers.

Each round solves the problem with the kink smoothed over a small width, and shifted by each row's
gradient from the round before. The rounds converge to the exact optimum while the width stays
finite, and the smoothed loss's gradients are always valid dual variables for the true one.
"""

from dataclasses import replace

import numpy as np

from starhull._runtime import InputError, Partitioned, in_first_part, over_parts
from starhull.losses import (
    can_be_rounded,
    is_never_negative,
    loss_name,
    with_rounded_kink,
)
from starhull.solvers._descent import Lbfgs
from starhull.solvers._gap import DualityGap, RidgeGap
from starhull.solvers._problem import LinearProblem, Solution, SolverStatus
from starhull.solvers._solver import Solver
from starhull.solvers.proximal._descent import ProximalDescent

_MAX_ROUNDS = 200


def is_kinked(problem: LinearProblem) -> bool:
    """Whether it needs the `KinkSolver`. A partitioned problem has passed `refuse_kinks`."""
    return not isinstance(problem, Partitioned) and _has_kink(problem)


def refuse_kinks(problem: LinearProblem) -> None:
    """Raise for a loss with a kink, whose solver needs per-row state that Dask tasks lack."""
    if not _has_kink(problem):
        return
    name = loss_name(problem.loss)
    if problem.loss.smooth:
        raise InputError(
            f"Dask arrays need a smooth loss, and {name} is nearly non-smooth for targets that "
            f"spread over {_spread(problem):.3g}. Raise its delta or p, or fit a sample in memory."
        )
    others = "'huber'" if problem.loss.task == "regression" else "'squared_hinge' or 'log_loss'"
    raise InputError(
        f"Dask arrays need a smooth loss, and {name} has a kink. Use {others}, or fit a sample in "
        "memory."
    )


def _has_kink(problem: LinearProblem) -> bool:
    """Whether the loss has a kink or nearly so, like Huber with a tiny delta, or p near 1."""
    loss = problem.loss
    if not loss.smooth or not can_be_rounded(loss):
        return not loss.smooth
    small = np.array(_spread(problem) / 100)
    return bool(loss.hessian(small, 0.0) * small < 0.35 * loss.gradient(small, 0.0))


def _spread(problem: LinearProblem) -> float:
    deviations = abs(problem.y - in_first_part(np.median, problem.y))
    return float(over_parts(np.dot, deviations, problem.weights) / problem.weights.sum()) or 1.0


def smooth_solver(problem: LinearProblem, start: np.ndarray, max_iter: int) -> Solver:
    """The solver for a loss that has no kink."""
    return (Lbfgs if problem.penalty.is_smooth else ProximalDescent)(problem, start, max_iter)


class KinkSolver:
    """Is used like a `Solver`, and runs one on each round's smoothed problem."""

    def __init__(self, problem: LinearProblem, start: np.ndarray, max_iter: int) -> None:
        point = problem.evaluate(start)
        self.scale = 1.0  # Typical score over typical gradient; for margins, both are 1.
        if problem.loss.task == "regression":
            spread = _spread(problem)
            grads = problem.loss.gradient(np.array([-spread, spread]), 0.0)
            self.scale = spread / float(np.abs(grads).max())
        self.width, self.grads, self.scores = self.scale, np.zeros(len(problem.y)), point.scores
        self.descent = smooth_solver(self._rounded(problem), start, max_iter)

    @property
    def duality_gap(self) -> DualityGap:
        return self.descent.duality_gap

    def renew_budget(self) -> None:
        self.descent.renew_budget()

    def solve_roughly(self, problem: LinearProblem, gap_tol: float) -> np.ndarray:
        return self.solve(problem, gap_tol).coefficients

    def solve(self, problem: LinearProblem, gap_tol: float) -> Solution:
        """Iterate until the gap is at most `gap_tol`, or say why it is not."""
        descent, best = self.descent, None
        lower = 0.0 if is_never_negative(problem.loss) else -np.inf
        self.width = min(self.scale, max(self.width * 16, self.scale / 100))
        inner_tol = 1e-2 * max(gap_tol, problem.objective(descent.point))
        for _ in range(_MAX_ROUNDS):
            rounded = self._rounded(problem)
            first_iteration = descent.n_iter
            descent.set_problem(rounded)
            if rounded.penalty.is_smooth:
                descent.duality_gap = RidgeGap(rounded, 1 / self.scale)
            descent.approach(inner_tol)
            point, duality_gap = descent.point, descent.duality_gap
            scores = point.scores - self.width * self.grads
            risk = problem.risk_on_line(scores, scores, 0.0)[0]
            objective = problem.objective(point._replace(risk=risk))
            lower = max(lower, objective - duality_gap.measure(point, problem.loss, scores).gap)
            if gap_tol < objective - lower < 100 * gap_tol and (sharper := duality_gap.sharpened()):
                lower = max(lower, objective - sharper.measure(point, problem.loss, scores).gap)
            if best is None or objective < best.objective:
                best = Solution(point.coefficients, objective, 0, SolverStatus.STALLED, 0)
                self.scores = scores
            self.grads = grads = rounded.loss.gradient(point.scores, problem.y)
            gap = max(0.0, best.objective - lower)
            if gap <= gap_tol or descent.at_max_iter:
                break
            # The part of the gap that is due to smoothing. The rest is due to the inner solve.
            conjugates = problem.loss.conjugate(grads, problem.y)
            mismatch = risk + problem.weights @ (conjugates - grads * scores)
            inner_tol = max(min(inner_tol, mismatch, gap) / 8, min(gap_tol, inner_tol) / 4)
            if mismatch > gap_tol / 4:
                is_easy = descent.n_iter - first_iteration < 40
                self.width = max(self.width / (4 if is_easy else 1.5), 1e-8 * self.scale)
        assert best is not None
        failure = SolverStatus.ITERATION_LIMIT if descent.at_max_iter else SolverStatus.STALLED
        if gap > gap_tol and not duality_gap.has_bound:
            gap, failure = np.inf, SolverStatus.NO_BOUND
        status = SolverStatus.CONVERGED if gap <= gap_tol else failure
        return replace(best, gap=gap, status=status, n_iter=descent.n_iter)

    def _rounded(self, problem: LinearProblem) -> LinearProblem:
        offset = self.width * self.grads + (problem.offset if len(problem.offset) else 0.0)
        return replace(problem, loss=with_rounded_kink(problem.loss, self.width), offset=offset)
