"""Choosing alpha along a warm-started path, by each row's loss under a fit that did not see it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from starhull._runtime import over_parts, per_part, slices
from starhull.solvers._curvature import Curvature, curvature_at, whiten_hessian
from starhull.solvers._descent import Lbfgs
from starhull.solvers._design import Design
from starhull.solvers._kinks import KinkSolver, is_kinked
from starhull.solvers._problem import LinearProblem
from starhull.solvers._solve import make_solver, null_model

Splits = Sequence[tuple[np.ndarray, np.ndarray]]
_INFINITE_ALPHA = 1e100  # Holds every penalised coefficient at 0.
_MAX_COEFFICIENTS = 1000  # With more, folds cost less than leverages.
_N_NEIGHBOURS = 2  # Grid steps each way whose leverages are computed together.


class _Grid(NamedTuple):
    ratio: float  # Between neighbouring alphas.
    lookahead: int  # The best alpha must beat this many neighbours on each side.
    max_steps: int  # Beyond the first guesses.


_RIDGE_GRID = _Grid(ratio=10**0.5, lookahead=2, max_steps=14)
# An L1 penalty goes from no columns to too many within a decade or two, so its grid is finer.
_L1_GRID = _Grid(ratio=10 ** (1 / 6), lookahead=3, max_steps=42)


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
    descent = solver.descent if isinstance(solver, KinkSolver) else solver
    duals = -descent.point.risk_gradient
    ratios = (duals * unit.outward(duals) / unit.l1)[unit.factors[:, 0] > 0]
    return float(ratios.max(initial=0.0)) * (1 + 1e-6)  # So that rounding lets no column in.


def stratified_folds(
    rows: np.ndarray, y: np.ndarray, n_folds: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(train, test) pairs. The shuffled `rows` are sorted by `y`, and go to the folds in turn."""
    rows = rows[np.argsort(y[rows], kind="stable")]
    folds = (slice(fold, None, n_folds) for fold in range(n_folds))
    return ((np.delete(rows, fold), rows[fold]) for fold in folds)


def suits_leave_one_out(problem: LinearProblem) -> bool:
    """Leverages cost rows x coefficients^2, and need a second derivative that stays finite."""
    if is_kinked(problem) or problem.size > _MAX_COEFFICIENTS or not problem.penalty.is_smooth:
        return False
    return bool(problem.is_softmax or np.isfinite(problem.loss.hessian(np.ones(1), np.ones(1))))


class FoldPredictor:
    """Refits without each split's test rows, by giving them weight 0: nothing is copied."""

    def __init__(
        self,
        problem: LinearProblem,
        start: np.ndarray,
        gap_tol: float,
        max_iter: int,
        splits: Splits,
    ) -> None:
        self.coefficients, self.gap_tol, self.folds = start, gap_tol, []
        self.rows = per_part(_join, *(test for _, test in splits))
        for train, test in splits:
            weights = per_part(_weights_of, train, problem.weights)
            fold = replace(problem, weights=weights * (problem.weights.sum() / weights.sum()))
            self.folds.append((fold, make_solver(fold, start, max_iter), test))

    def scores(self, alpha: float) -> np.ndarray:
        held_out, fits = [], []
        for fold, solver, test in self.folds:
            solver.renew_budget()
            fits.append(solver.solve_roughly(fold.at(alpha), self.gap_tol))
            held_out.append(solver.scores[test])
        self.coefficients = np.mean(fits, axis=0)
        return per_part(_join, *held_out)


def _join(*arrays: np.ndarray) -> np.ndarray:
    return np.concatenate(arrays)


def _weights_of(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights * np.bincount(rows, minlength=len(weights))


class LeaveOneOutPredictor:
    """One Newton step away from each row in turn, which is exact for the squared error.

    With q = a' H^-1 a for the row a, weighted gradient u and weighted Hessian B, the score moves
    by (I - q B)^-1 q u (Rad and Maleki's approximate leave-one-out).
    """

    def __init__(
        self, problem: LinearProblem, start: np.ndarray, gap_tol: float, max_iter: int
    ) -> None:
        self.problem = problem
        self.rows = per_part(np.arange, per_part(len, problem.y))
        self.solver, self.coefficients = Lbfgs(problem, start, max_iter), start
        self.is_exact = problem.is_quadratic
        self.gap_tol = gap_tol * 1e-12 if self.is_exact else gap_tol
        if self.is_exact:
            self.solver.use_best_preconditioner()
        self._leverages: dict[int, np.ndarray] = {}
        self._alpha, self._traces, self._hessian = 1.0, np.empty(0), np.empty(0)

    def scores(self, alpha: float) -> np.ndarray:
        problem = self.problem.at(alpha)
        self.solver.renew_budget()
        self.coefficients = self.solver.solve_roughly(problem, self.gap_tol)
        scores = self.solver.scores
        curvature = curvature_at(problem, scores)
        if problem.is_softmax:
            basis = whiten_hessian(problem.design, curvature, problem.penalty.l2).basis
            return per_part(_softmax_scores, problem, scores, curvature, basis)
        leverages = self._leverage(problem, curvature)
        return per_part(_scalar_scores, problem, scores, curvature.traces, leverages)

    def _leverage(self, problem: LinearProblem, curvature: Curvature) -> np.ndarray:
        """q for each row. With many rows per column q is small, so an old Hessian will do."""
        design, traces = problem.design, curvature.traces
        drift = np.inf
        if self._leverages:
            drift = np.divide(*over_parts(_change_and_total, traces, self._traces))
        per_row = design.width / design.n_rows
        step = round(np.log(problem.penalty.alpha / self._alpha) / np.log(_RIDGE_GRID.ratio))
        if step in self._leverages and drift * per_row <= 1e-3:
            return self._leverages[step]
        if drift > 0:
            self._traces, self._hessian = traces, curvature.hessian(design)
        basis = whiten_hessian(design, curvature, problem.penalty.l2, self._hessian).basis
        steps, shrinkage = np.zeros(1, dtype=int), np.ones((basis.shape[1], 1))
        if self.is_exact or per_row < 0.02:
            # In a basis that also makes the penalty diagonal, one product serves several alphas.
            steps = np.arange(-_N_NEIGHBOURS, _N_NEIGHBOURS + 1)
            eigenvalues, rotation = np.linalg.eigh(basis.T @ (problem.penalty.l2 * basis))
            basis = basis @ rotation
            shrinkage = 1 / (1 + np.outer(eigenvalues.clip(0, 1), _RIDGE_GRID.ratio**steps - 1))
        dtype = np.float64 if self.is_exact else np.float32
        table = per_part(_leverage_table, design, basis, shrinkage, dtype)
        self._alpha = problem.penalty.alpha
        self._leverages = {step: table[index] for index, step in enumerate(steps.tolist())}
        return self._leverages[0]


HeldOutPredictor = FoldPredictor | LeaveOneOutPredictor


def _change_and_total(traces: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return np.array([np.abs(traces - earlier).sum(), traces.sum()])


def _leverage_table(
    design: Design, basis: np.ndarray, shrinkage: np.ndarray, dtype: type
) -> np.ndarray:
    table: np.ndarray = np.empty((shrinkage.shape[1], design.n_rows), dtype)

    def visit(rows: slice, whitened: np.ndarray) -> None:
        table[:, rows] = (np.square(whitened, out=whitened) @ shrinkage).T

    design.sweep(basis, visit)
    return table


def _scalar_scores(
    problem: LinearProblem, fitted: np.ndarray, traces: np.ndarray, leverages: np.ndarray
) -> np.ndarray:
    held_out = np.empty(len(leverages))

    def move(rows: slice) -> None:
        scores, leverage = fitted[rows], leverages[rows]
        shift = problem.weights[rows] * problem.loss.gradient(scores, problem.y[rows]) * leverage
        held_out[rows] = scores + shift / np.maximum(1 - traces[rows] * leverage, 1e-12)

    problem.map_chunks(move)
    return held_out


def _softmax_scores(
    problem: LinearProblem, fitted: np.ndarray, curvature: Curvature, basis: np.ndarray
) -> np.ndarray:
    design, rank, scores = problem.design, problem.rank, fitted.copy()

    def visit(rows: slice, products: np.ndarray) -> None:
        whitened = products.reshape(len(products), rank, -1)
        leverages = whitened @ whitened.swapaxes(1, 2)
        grads = problem.loss.gradient(fitted[rows], problem.y[rows]) @ problem.contrasts.T
        shift = leverages @ (grads * problem.weights[rows, None])[:, :, None]
        system = np.eye(rank) * (1 + 1e-12) - curvature.times(rows, leverages).swapaxes(1, 2)
        scores[rows] += np.linalg.solve(system, shift)[:, :, 0] @ problem.contrasts

    design.sweep(basis.reshape(design.width, -1), visit)
    return scores


@dataclass(frozen=True, eq=False)
class Trial:
    """One alpha, with an entry for each problem. `scores` is empty unless they were kept."""

    alpha: float
    risk: float
    coefficients: list[np.ndarray]
    scores: list[np.ndarray]


def search_path(
    problems: Sequence[LinearProblem],
    predictors: Sequence[HeldOutPredictor],
    guesses: np.ndarray,
    min_gain: float,
    keep_scores: bool,
) -> tuple[Trial, list[Trial]]:
    """The best trial, and all of them from the largest alpha down. The problems share one alpha.

    The grid is walked from the best of the guesses for as long as the summed held-out risk falls
    by more than `min_gain`.
    """
    trials: dict[int, Trial] = {}
    grid = _L1_GRID if problems[0].penalty.l1_ratio else _RIDGE_GRID

    def evaluate(step: int) -> float:
        alpha = float(guesses[0] * grid.ratio**step)
        scores = [predictor.scores(alpha) for predictor in predictors]
        risk = sum(map(_held_out_risk, problems, (each.rows for each in predictors), scores))
        coefficients = [predictor.coefficients for predictor in predictors]
        trials[step] = Trial(alpha, risk, coefficients, scores if keep_scores else [])
        return risk

    seeds = np.round(np.log(guesses / guesses[0]) / np.log(grid.ratio)).astype(int).tolist()
    best, queue = 0, list(dict.fromkeys(seeds))
    while queue:
        step = queue.pop(0)
        if evaluate(step) < trials[best].risk - min_gain:
            best = step
        if not queue:
            low = max(best - grid.lookahead, min(seeds) - grid.max_steps)
            high = min(best + grid.lookahead, grid.max_steps)
            untried = [near for near in range(low, high + 1) if near not in trials]
            queue = sorted(untried, key=lambda near: (abs(near - step), -near))[:1]
    return trials[best], [trials[step] for step in sorted(trials, reverse=True)]


def _held_out_risk(problem: LinearProblem, rows: np.ndarray, scores: np.ndarray) -> float:
    risk, total = over_parts(_held_out_sums, problem, rows, scores)
    return float(risk * problem.weights.sum() / total) if np.isfinite(risk) else np.inf


def _held_out_sums(problem: LinearProblem, held_out: np.ndarray, scores: np.ndarray) -> np.ndarray:
    def add_up(entries: slice) -> np.ndarray:
        rows = held_out[entries]
        weights = problem.weights[rows]
        values = problem.loss.value(scores[entries], problem.y[rows])
        return np.array([weights @ values, weights.sum()])

    chunks = slices(len(scores), 2**15)
    return sum(problem.design.pool.map(add_up, chunks), np.zeros(2))
