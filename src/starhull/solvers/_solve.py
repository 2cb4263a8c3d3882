"""From a problem to its solution: the start, the solver, the ball, and the minimum norm."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import add

import numpy as np
from scipy.linalg import qr, solve_triangular

from starhull._runtime import over_parts, per_part
from starhull.losses import (
    score_of_mean,
)
from starhull.solvers._curvature import unit_curvature, whiten_hessian
from starhull.solvers._descent import search_line
from starhull.solvers._design import DenseDesign
from starhull.solvers._gap import RidgeGap
from starhull.solvers._kinks import KinkSolver, is_kinked, smooth_solver
from starhull.solvers._problem import LinearProblem, Solution, SolverStatus
from starhull.solvers._solver import Solver

_TINY_CELLS = 50_000  # On a smaller design, a Newton step is nearly free.
_COARSE_STRIDE = 16  # A warm start fits one row in this many.
_MAX_MULTIPLIERS = 100  # Values of the ball's Lagrange multiplier to try.


def make_solver(problem: LinearProblem, start: np.ndarray, max_iter: int) -> Solver | KinkSolver:
    return (KinkSolver if is_kinked(problem) else smooth_solver)(problem, start, max_iter)


def solve_path(
    problems: Iterable[LinearProblem],
    start: np.ndarray,
    gap_tol: float,
    max_iter: int,
    radius: float | None = None,
    polish_tol: float = np.inf,
) -> Iterator[Solution]:
    """Minimise each until the gap is at most `gap_tol`. Under a ridge, the optimum has least norm.

    The problems differ in alpha, and each starts from the last one's solution and Hessian. A tiny
    one goes on to `polish_tol`: there a Newton step is nearly free, and it doubles the correct
    digits of the coefficients.
    """
    solver: Solver | KinkSolver | None = None
    for problem in problems:
        if radius is not None:
            yield _solve_in_ball(problem, start, gap_tol, max_iter, radius)
            continue
        with np.errstate(all="ignore"):  # The solvers handle infinities, and report a status.
            solver = solver or _warm_start(problem, start, max_iter)
            solver = solver or make_solver(problem, start, max_iter)
            solver.renew_budget()
            solution = solver.solve(problem, gap_tol)
            is_tiny = problem.design.cost * problem.rank < _TINY_CELLS and polish_tol < gap_tol
            if is_tiny and solution.status is SolverStatus.CONVERGED and isinstance(solver, Solver):
                solution = solver.polish(solution, polish_tol)
            if isinstance(solver.duality_gap, RidgeGap):
                solution = _minimum_norm(problem, solution, solver.duality_gap)
        yield solution


def _warm_start(problem: LinearProblem, start: np.ndarray, max_iter: int) -> Solver | None:
    """With very many rows per coefficient, fit every 16th row first: that saves whole passes."""
    design, penalty, rows = problem.design, problem.penalty, slice(None, None, _COARSE_STRIDE)
    is_tall = design.n_rows >= _COARSE_STRIDE * max(40 * problem.size, 1000)
    is_cold = not start[: design.n_features].any()
    if not (is_cold and is_tall and isinstance(design, DenseDesign) and problem.penalty.alpha > 0):
        return None
    weights = problem.weights[rows]
    if is_kinked(problem) or not weights.any():
        return None
    coarse = replace(
        problem,
        design=DenseDesign(design.X[rows], design.shift, design.intercept, design.pool),
        y=problem.y[rows].copy(),
        weights=weights * (problem.weights.sum() / weights.sum()),
        offset=problem.offset[rows].copy(),
        penalty=penalty.at(penalty.alpha * (1 if penalty.l1_ratio else _COARSE_STRIDE)),
    )
    rough = smooth_solver(coarse, start, min(max_iter, 10))
    null_risk = rough.point.risk
    start = rough.solve_roughly(coarse, 1e-3 * null_risk)
    del rough, coarse
    solver = smooth_solver(problem, start, max_iter)
    # An outlier among the other rows can make this start worse than none.
    return solver if solver.point.risk < null_risk else None


def null_model(problem: LinearProblem) -> tuple[np.ndarray, float]:
    """The best coefficients with w = 0, and their risk."""
    design, weights = problem.design, problem.weights
    coefficients = np.zeros((design.width, problem.rank))
    if problem.is_softmax:
        totals = over_parts(np.bincount, problem.y, weights, problem.n_scores)
        priors = totals / totals.sum() if design.intercept else 0 * totals + 1 / problem.n_scores
        scores = np.log(np.maximum(priors, 1e-300))
        coefficients[design.n_features :] = problem.contrasts @ scores
        return coefficients, float(-totals @ scores)
    scores = per_part(_offsets, problem.offset, weights)
    guess, largest = 0.0, 0.0
    if design.intercept:
        sums, largest = over_parts(_null_sums, problem.y, scores, weights, merge=(add, max))
        mean, mean_offset = sums / weights.sum()
        guess = score_of_mean(problem.loss, mean) - mean_offset
    start = scores + guess
    risk, slope = problem.risk_on_line(start, start + 1.0, 0.0)
    # The tangent reaches 0 at risk / slope. If that is very far off, the guess was the minimum.
    if design.intercept and 0 < risk < 1e6 * abs(slope) * (1 + abs(guess) + largest):
        distance = -risk / slope
        end = start + distance

        def probe(step: float) -> tuple[float, float]:
            return tuple(problem.risk_on_line(start, end, step))

        step = search_line(probe, (risk, slope * distance), probe(1.0), slope_tol=1e-3)
        guess, risk = guess + step * distance, probe(step)[0]
    coefficients[design.n_features :] = guess
    return coefficients, float(risk)


def _offsets(offset: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return offset if len(offset) else np.zeros(len(weights))


def _null_sums(y: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    return np.array([weights @ y, weights @ offsets]), abs(y).max()


def _minimum_norm(problem: LinearProblem, solution: Solution, duality_gap: RidgeGap) -> Solution:
    """Remove the null-space part of w. Only columns that alpha hardly penalises can have one."""
    if len(duality_gap.features) == 0:
        return solution
    design = duality_gap.design
    whitening = whiten_hessian(design, unit_curvature(problem), np.zeros(design.width))
    if whitening.null.shape[1] == 0:
        return solution
    # In echelon form each direction involves few columns, so the rest can be cleared of rounding
    # error, which a column of tiny scale would otherwise magnify.
    _, upper, order = qr((whitening.null / whitening.scales).T, mode="economic", pivoting=True)
    echelon = solve_triangular(upper[:, : len(upper)], upper)[:, np.argsort(order)].T
    null = np.where(np.abs(echelon) > 1e-9, echelon, 0.0) * whitening.scales
    null /= np.abs(null[: design.n_features]).max(axis=0)
    coefficients = solution.coefficients.copy()
    components = np.linalg.lstsq(null[: design.n_features], coefficients[duality_gap.features])[0]
    coefficients[duality_gap.is_free] -= null @ components
    objective = problem.objective(problem.evaluate(coefficients))
    limit = solution.objective + 1e-12 * abs(solution.objective) + 1e-3 * min(solution.gap, 1e-9)
    # A perfect fit's objective is all rounding error, so the slack must come from the targets.
    if objective > limit + 1e-24 * problem.evaluate(0 * coefficients).risk:
        return solution
    gap = solution.gap + max(0.0, objective - solution.objective)
    return replace(solution, coefficients=coefficients, objective=objective, gap=gap)


def _solve_in_ball(
    problem: LinearProblem, start: np.ndarray, gap_tol: float, max_iter: int, radius: float
) -> Solution:
    """Solve under |w| <= radius, through its Lagrange multiplier. The intercept is free.

    For any extra penalty m >= 0, the constrained optimum is at least the optimum with alpha + m,
    less m radius^2 / 2. The search looks for the m whose solution lies on the sphere.
    """
    solver = make_solver(problem.at(1.0), start, max_iter)
    n_features = problem.design.n_features
    best, upper, lower = np.empty(0), np.inf, -np.inf
    # The latest trial inside the ball (key False) and outside it (key True), each as (log alpha,
    # log(|w| / radius), coefficients).
    sides: dict[bool, tuple[float, float, np.ndarray]] = {}
    smallest = np.log(problem.penalty.alpha or gap_tol / radius**2 / 2 or 1e-300)
    log_alpha, stride, inner_tol = max(smallest, np.log(1e-2)), 2.0, gap_tol / 8
    for trial in range(_MAX_MULTIPLIERS):
        alpha = max(problem.penalty.alpha, float(np.exp(log_alpha)))
        solution = solver.solve(problem.at(alpha), inner_tol)
        ball_penalty = (alpha - problem.penalty.alpha) * radius**2 / 2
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
