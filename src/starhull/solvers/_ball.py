"""Solving under the constraint |w| <= radius, through its Lagrange multiplier.

For any extra penalty m >= 0, the constrained optimum is at least the optimum with alpha + m, less
m radius^2 / 2. The search looks for the m whose solution lies on the sphere.
"""

from dataclasses import replace

import numpy as np

from starhull.solvers._kinks import KinkSolver
from starhull.solvers._problem import Problem
from starhull.solvers._smooth import SmoothSolver
from starhull.solvers._solution import Solution, Status

Solver = SmoothSolver | KinkSolver
_MAX_TRIALS = 100


def solve_in_ball(solver: Solver, problem: Problem, radius: float, target: float) -> Solution:
    """The best point of the ball; the intercept is not constrained."""
    n_features = problem.design.n_features
    best, upper, lower = np.empty(0), np.inf, -np.inf
    # The nearest trials on each side, as (log alpha, log(|w| / radius), coefficients).
    sides: dict[bool, tuple[float, float, np.ndarray]] = {}
    smallest = np.log(problem.alpha or target / radius**2 / 2 or 1e-300)
    log_alpha, stride, effort = max(smallest, np.log(1e-2)), 2.0, target / 8
    for trial in range(_MAX_TRIALS):
        alpha = max(problem.alpha, float(np.exp(log_alpha)))
        solution = solver.solve(replace(problem, alpha=alpha), effort)
        ball_penalty = (alpha - problem.alpha) * radius**2 / 2
        lower = max(lower, solution.objective - solution.gap - ball_penalty)
        norm = max(float(np.linalg.norm(solution.coefficients[:n_features])), 1e-300)
        sides[norm > radius] = log_alpha, np.log(norm / radius), solution.coefficients
        proposals = [solution.coefficients]
        if len(sides) == 2:
            (inner_at, inner, inside), (outer_at, outer, outside) = sides[False], sides[True]
            share = np.expm1(inner) / (np.exp(inner) - np.exp(outer))
            proposals.append(inside + share * (outside - inside))
        for proposal in proposals:
            feasible = _project(proposal, n_features, radius)
            objective = problem.objective(problem.evaluate(feasible))
            if objective < upper:
                best, upper = feasible, objective
        is_hopeless = solution.status in (Status.ITERATION_LIMIT, Status.NO_BOUND)
        if upper - lower <= target or is_hopeless:
            break
        if len(sides) == 2:
            share = inner / (inner - outer) if trial % 3 < 2 else 0.5
            log_alpha = inner_at + min(max(share, 1e-3), 1 - 1e-3) * (outer_at - inner_at)
            effort = max(effort / 2, target / 1000)
        elif norm <= radius and log_alpha == smallest:
            break
        else:
            log_alpha = max(smallest, log_alpha + (stride if norm > radius else -stride))
            stride *= 1.5
    failure = solution.status if is_hopeless else Status.STALLED
    status = Status.CONVERGED if upper - lower <= target else failure
    return Solution(best, upper, max(0.0, upper - lower), status, solution.n_iter)


def _project(coefficients: np.ndarray, n_features: int, radius: float) -> np.ndarray:
    projected, norm = coefficients.copy(), np.linalg.norm(coefficients[:n_features])
    if norm > radius:
        projected[:n_features] *= radius / norm * (1 - 1e-15)
    return projected
