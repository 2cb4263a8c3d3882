"""Where to look for alpha: guesses from the columns' scales, and the end of the lasso's path."""

import numpy as np

from starhull.solvers._curvature import curvature_at
from starhull.solvers._kinks import is_kinked
from starhull.solvers._problem import LinearProblem
from starhull.solvers._solve import make_solver, null_model

_INFINITE_ALPHA = 1e100


def initial_alphas(
    problem: LinearProblem, sums: np.ndarray, null_risk: float, n_rows: float
) -> np.ndarray:
    """Starting alphas, from one that shrinks a typical column to one that suits the smallest."""
    total, penalty = problem.weights.sum(), problem.penalty
    variances = problem.moments - problem.design.intercept * sums**2 / total
    is_kept = (variances > 1e-12 * problem.moments) & (penalty.factors[:, 0] > 0)
    if not is_kept.any():
        return np.ones(1)
    variances, factors = variances[is_kept], penalty.factors[is_kept, 0]
    scores = problem.evaluate(null_model(problem)[0]).scores
    if is_kinked(problem):  # Use the Hessian of a parabola with the same gradients and risk.
        gradients = problem.loss.gradient(scores, problem.y)
        mean_hessian = problem.weights @ gradients**2 / (2 * null_risk or 1.0)
    else:
        mean_hessian = curvature_at(problem, scores).traces.sum() / total / problem.rank
    ridge = (mean_hessian or 1.0) * _scales(variances / factors) * len(variances) / n_rows
    if penalty.l1_ratio == 0:
        return ridge
    # About the largest gradient that as many columns of noise would have.
    noise = 2 * (mean_hessian * abs(null_risk) or 1.0) * np.log(2 * len(variances)) / n_rows
    lasso = np.sqrt(noise * _scales(variances / factors**2)) / penalty.l1_ratio
    return lasso * min(1.0, ridge[0] / (1 - penalty.l1_ratio) / lasso[0])


def _scales(variances: np.ndarray) -> np.ndarray:
    """A few variances, from a typical one down to the smallest."""
    variances = np.sort(variances)
    # A few huge columns, such as timestamps, must not set the scale for the rest.
    typical = np.minimum(variances, 100 * variances[(len(variances) - 1) // 2]).mean()
    decades = np.log10(typical / variances[0]) if len(variances) <= 1000 else 0.0
    return typical * 10.0 ** -np.linspace(0, decades, min(6, 1 + int(decades / 2)))


def largest_alpha(
    problem: LinearProblem, start: np.ndarray, null_risk: float, max_iter: int
) -> float:
    """The least alpha at which an L1 penalty keeps every penalised coefficient at 0."""
    unit, problem = problem.penalty.at(1.0), problem.at(_INFINITE_ALPHA)
    solver = make_solver(problem, np.where(unit.factors > 0, 0.0, start), max_iter)
    solver.solve_roughly(problem, (1e-6 if is_kinked(problem) else 1e-14) * null_risk)
    duals = -solver.descent.point.risk_gradient
    ratios = (duals * unit.outward(duals) / unit.l1)[unit.factors[:, 0] > 0]
    return float(ratios.max(initial=0.0)) * (1 + 1e-6)  # So that rounding lets no column in.
