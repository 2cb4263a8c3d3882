"""Solving under the constraint |w| <= radius, through its Lagrange multiplier.

For any extra penalty m >= 0, the constrained optimum is at least the optimum with alpha + m, less
m radius^2 / 2. The search looks for the m whose solution lies on the sphere.
"""

from dataclasses import replace

import numpy as np

from starhull.solvers._kinks import KinkSolver
from starhull.solvers._problem import LinearProblem
from starhull.solvers._smooth import SmoothSolver
from starhull.solvers._solution import Solution, SolverStatus

Solver = SmoothSolver | KinkSolver
_MAX_TRIALS = 100


def solve_in_ball(
    solver: Solver, problem: LinearProblem, radius: float, gap_tol: float
) -> Solution:
    """The best point of the ball; the intercept is not constrained."""
    n_features = problem.design.n_features
    best, upper, lower = np.empty(0), np.inf, -np.inf
    # The latest trial inside the ball (key False) and outside it (key True), each as (log alpha,
    # log(|w| / radius), coefficients).
    sides: dict[bool, tuple[float, float, np.ndarray]] = {}
    smallest = np.log(problem.alpha or gap_tol / radius**2 / 2 or 1e-300)
    log_alpha, stride, inner_tol = max(smallest, np.log(1e-2)), 2.0, gap_tol / 8
    for trial in range(_MAX_TRIALS):
        alpha = max(problem.alpha, float(np.exp(log_alpha)))
        solution = solver.solve(replace(problem, alpha=alpha), inner_tol)
        ball_penalty = (alpha - problem.alpha) * radius**2 / 2
        lower = max(lower, solution.objective - solution.gap - ball_penalty)
        norm = max(float(np.linalg.norm(solution.coefficients[:n_features])), 1e-300)
        sides[norm > radius] = log_alpha, np.log(norm / radius), solution.coefficients
        proposals = [solution.coefficients]
        if len(sides) == 2:
            (inner_at, inner, inside), (outer_at, outer, outside) = sides[False], sides[True]
            fraction = np.expm1(inner) / (np.exp(inner) - np.exp(outer))
            proposals.append(inside + fraction * (outside - inside))
        for proposal in proposals:
            feasible = _project(proposal, n_features, radius)
            objective = problem.objective(problem.evaluate(feasible))
            if objective < upper:
                best, upper = feasible, objective
        has_failed = solution.status in (SolverStatus.ITERATION_LIMIT, SolverStatus.NO_BOUND)
        if upper - lower <= gap_tol or has_failed:
            break
        if len(sides) == 2:
            fraction = inner / (inner - outer) if trial % 3 < 2 else 0.5
            log_alpha = inner_at + min(max(fraction, 1e-3), 1 - 1e-3) * (outer_at - inner_at)
            inner_tol = max(inner_tol / 2, gap_tol / 1000)
        elif norm <= radius and log_alpha == smallest:
            break
        else:
            log_alpha = max(smallest, log_alpha + (stride if norm > radius else -stride))
            stride *= 1.5
    failure = solution.status if has_failed else SolverStatus.STALLED
    status = SolverStatus.CONVERGED if upper - lower <= gap_tol else failure
    return Solution(best, upper, max(0.0, upper - lower), status, solution.n_iter)


def _project(coefficients: np.ndarray, n_features: int, radius: float) -> np.ndarray:
    projected, norm = coefficients.copy(), np.linalg.norm(coefficients[:n_features])
    if norm > radius:
        projected[:n_features] *= radius / norm * (1 - 1e-15)
    return projected
