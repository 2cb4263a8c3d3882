"""A whole linear fit, from arrays to weights and intercepts in the user's coordinates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from starhull._runtime import Partitioned, Pool, in_first_part, over_parts, per_part
from starhull.losses import Loss, Softmax, Squared, is_compiled
from starhull.solvers._columns import make_column_design
from starhull.solvers._design import check_squares, make_design
from starhull.solvers._kinks import is_kinked, refuse_kinks
from starhull.solvers._path import (
    FoldPredictor,
    HeldOutPredictor,
    LeaveOneOutPredictor,
    Splits,
    initial_alphas,
    largest_alpha,
    search_path,
    suits_leave_one_out,
)
from starhull.solvers._problem import (
    NO_OFFSET,
    Iterate,
    LinearProblem,
    PartitionedProblem,
    Penalty,
    Solution,
    SolverStatus,
    loss_scale,
)
from starhull.solvers._solve import null_model, solve_path
from starhull.solvers._summary import Summary, is_worth_summarising
from starhull.solvers.proximal._descent import best_layout

# All three are relative to the risk of the best constant.
_PATH_TOLERANCE = 1e-7  # It is loose, because fits along the path only have to rank the alphas.
_KINK_PATH_TOLERANCE = 1e-3  # Under a kink, each further digit takes many rounds.
_MIN_GAIN = 1e-7  # A smaller fall in the held-out risk does not extend the search.


@dataclass(frozen=True, eq=False)
class LinearFit:
    """`weights` has a row per score. Objectives and gaps are summed over the targets."""

    weights: np.ndarray
    intercepts: np.ndarray
    alpha: float
    objective: float
    gap: float
    gap_tol: float
    status: SolverStatus
    n_iter: int

    def scores(self, X: Any) -> np.ndarray:
        """Of shape (rows, scores)."""
        return X @ self.weights.T + self.intercepts


@dataclass(frozen=True, eq=False)
class AlphaPath:
    """The alphas that were tried, largest first.

    Attributes
    ----------
    alphas, losses : ndarray of shape (n_alphas,)
        Each alpha, and its held-out mean loss in the objective's units.
    method : "leave-one-out", "approximate leave-one-out" or "folds"
    rows : ndarray of shape (n_entries,)
        The row of `X` that each held-out prediction is for. Empty for Dask arrays.
    predictions : dict of alpha to ndarray of shape (n_entries,) or (n_entries, n_classes)
        Empty unless `keep_predictions` is set.
    """

    alphas: np.ndarray
    losses: np.ndarray
    method: str
    rows: np.ndarray
    predictions: dict[float, np.ndarray] = field(repr=False)


class LinearTask:
    """One or several targets on one matrix `X`, each with the same loss, row weights and penalty.

    `l1_ratio`, and the `factors` and `signs` of the features, are those of `Penalty`. `n_fits` is
    the number of alphas that will be fitted, if known: the squared error can then share their work.
    """

    def __init__(
        self,
        X: Any,
        loss: Loss,
        targets: Sequence[np.ndarray],
        sample_weight: np.ndarray | None,
        offset: np.ndarray | None = None,
        *,
        pool: Pool,
        intercept: bool = True,
        l1_ratio: float = 0.0,
        factors: np.ndarray | None = None,
        signs: np.ndarray | None = None,
        n_fits: int = 0,
    ) -> None:
        is_smooth = l1_ratio == 0 and (signs is None or not signs.any())
        design = (make_design if is_smooth else make_column_design)(X, intercept, pool)
        is_partitioned = isinstance(design, Partitioned)
        total = design.n_rows if sample_weight is None else sample_weight.sum()
        self.design, self.effective_rows = design, max(design.n_rows, total)
        scale = loss_scale(loss) / total
        if sample_weight is None:
            weights = per_part(np.full, per_part(len, targets[0]), scale)
        else:
            weights = sample_weight * scale
        # A loss of the residual is unchanged by centring y, and a large mean would cost precision.
        self.y_shift = 0.0
        if design.intercept and is_compiled(loss) and loss.takes == "means":
            self.y_shift = in_first_part(_rough_median, targets[0])
        n_scores = int(targets[0].max()) + 1 if isinstance(loss, Softmax) else 1
        self.shape = len(targets) * n_scores, design.n_features  # Of a fit's `weights`.
        # NumPy code may index by a class; the kernels for one score take floats.
        wants_indices = loss.task == "classification" and not is_compiled(loss)
        offset = NO_OFFSET if offset is None else offset
        kind = PartitionedProblem if is_partitioned else LinearProblem
        ys = [y * 1 if wants_indices else y - self.y_shift for y in targets]
        self._summary = None
        has_one_square = type(loss) is Squared and len(ys) == 1 and not is_partitioned
        if has_one_square and is_worth_summarising(design, n_fits):
            self._summary = Summary(design, ys[0] - offset if len(offset) else ys[0], weights)
            self.sums, moments = self._summary.gram[:-1, design.n_features], self._summary.moments
        else:
            self.sums, moments = design.moments(weights)
        check_squares(moments)
        penalty = Penalty.of(design, l1_ratio, factors, signs)
        self.problems = [
            kind(design, loss, y, weights, moments, penalty, offset, n_scores) for y in ys
        ]
        if not is_smooth:
            layout = best_layout(self.problems[0])
            self.problems = [replace(problem, design=layout) for problem in self.problems]
        if is_partitioned:
            refuse_kinks(self.problems[0])
        starts, self.null_risks = zip(*map(null_model, self.problems), strict=True)
        self.starts = list(starts)

    def start_from(self, weights: np.ndarray, intercepts: np.ndarray) -> None:
        """Warm-start from an earlier fit's `weights` and `intercepts`."""
        stacked = self.design.from_original(weights.T, intercepts - self.y_shift)
        parts = np.split(stacked, len(self.problems), axis=1)
        self.starts = [part @ self.problems[0].contrasts.T for part in parts]

    def evaluate(self, weights: Any, intercepts: Any, alpha: float) -> tuple[float, list[Iterate]]:
        """Any model's objective, and its point in each problem. The next fit starts from it."""
        self.start_from(weights, intercepts)
        points = [p.evaluate(start) for p, start in zip(self.problems, self.starts, strict=True)]
        return float(sum(map(self.problems[0].at(alpha).objective, points))), points

    def choose_alpha(
        self, splits: Splits | None, default_splits: Callable[[], Splits], max_iter: int, keep: bool
    ) -> tuple[float, AlphaPath]:
        """The alpha of least held-out loss. The next fit starts from its solution."""
        first = self.problems[0]
        tolerance = _KINK_PATH_TOLERANCE if is_kinked(first) else _PATH_TOLERANCE
        gap_tols = tolerance * np.array(self.null_risks)
        guesses = self._initial_alphas()
        problems = [problem.at(guesses[0]) for problem in self.problems]
        each = zip(problems, self.starts, gap_tols, strict=True)
        predictors: list[HeldOutPredictor]
        if splits is None and suits_leave_one_out(first):
            predictors = [LeaveOneOutPredictor(*arguments, max_iter) for arguments in each]
            method = "leave-one-out" if first.is_quadratic else "approximate leave-one-out"
        else:
            splits = default_splits() if splits is None else splits
            predictors = [FoldPredictor(*arguments, max_iter, splits) for arguments in each]
            method = "folds"
        min_gain = _MIN_GAIN * sum(self.null_risks)
        best, trials = search_path(self.problems, predictors, guesses, min_gain, keep)
        self.starts = best.coefficients
        alphas, losses = np.array([(trial.alpha, trial.risk) for trial in trials]).T
        join = np.column_stack if len(predictors) > 1 else np.concatenate
        scores = {trial.alpha: join(trial.scores) + self.y_shift for trial in trials if keep}
        rows = np.arange(0) if isinstance(first, Partitioned) else predictors[0].rows
        return best.alpha, AlphaPath(alphas, losses, method, rows, scores)

    def fit_path(
        self,
        alphas: Sequence[float],
        tol: float,
        max_iter: int,
        radius: float | None = None,
        polish: bool = False,
    ) -> Iterator[LinearFit]:
        """Fit each alpha until its gaps are at most `tol` times the risk of the best constant.

        Each starts from the last solution, which is fastest from large to small. With `polish`, a
        few more steps settle a small problem's coefficients as well as its objective.
        """
        problems, error = self._summarised(min(alphas), tol)
        each = zip(problems, self.starts, self.gap_tols(tol - 2 * error), strict=True)
        paths = []
        for problem, start, gap_tol in each:
            limits = gap_tol, max_iter, radius, gap_tol * tol / 1000 if polish else np.inf
            paths.append(solve_path(map(problem.at, alphas), start, *limits))
        for alpha, *solutions in zip(alphas, *paths, strict=True):
            yield self._collect(solutions, alpha, tol, error)

    def gap_tols(self, tol: float) -> list[float]:
        """For each target, `tol` times the risk of the best constant, or what rounding allows."""
        problem, min_gap = self.problems[0], 0.0
        if problem.loss.task == "regression" and problem.loss.takes == "scores":
            # A count's loss subtracts terms as large as y.
            min_gap = 1e-14 * float(over_parts(np.dot, problem.weights, problem.y))
        return [max(tol * risk, min_gap) for risk in self.null_risks]

    def alpha_grid(self, count: int, max_iter: int) -> np.ndarray:
        """Alphas for `fit_path`, evenly spaced in the logarithm, from a nearly constant model."""
        design, first = self.design, self.problems[0]
        if first.penalty.l1_ratio == 0:
            return self._initial_alphas()[0] * np.geomspace(1e4, 1e-2, count)
        each = zip(self._summarised(0.0, 1e-8)[0], self.starts, self.null_risks, strict=True)
        largest = max(largest_alpha(*arguments, max_iter) for arguments in each) or 1.0
        return largest * np.geomspace(1, 1e-3 if design.n_rows > design.n_features else 1e-2, count)

    def _initial_alphas(self) -> np.ndarray:
        return initial_alphas(self.problems[0], self.sums, self.null_risks[0], self.effective_rows)

    def _summarised(self, alpha: float, tol: float) -> tuple[list[LinearProblem], float]:
        """The problems, and their relative error. They are shortened if that stays small."""
        if self._summary is not None:
            error = self._summary.relative_error(self.problems[0].penalty.at(alpha).l2)
            if error < min(tol / 20, 1e-9):
                return [self._summary.shorten(self.problems[0])], error
        return self.problems, 0.0

    def _collect(
        self, solutions: Sequence[Solution], alpha: float, tol: float, error: float
    ) -> LinearFit:
        first = self.problems[0]
        stacked = np.hstack([solution.coefficients.dot(first.contrasts) for solution in solutions])
        weights, intercepts = self.design.to_original(stacked)
        if first.is_softmax:  # Adding a number to every score changes nothing.
            intercepts = intercepts - intercepts.mean()
        failures = [s.status for s in solutions if s.status is not SolverStatus.CONVERGED]
        objective = float(sum(solution.objective for solution in solutions))
        return LinearFit(
            weights=np.ascontiguousarray(weights.T),
            intercepts=intercepts + self.y_shift,
            alpha=alpha,
            objective=objective,
            gap=float(sum(solution.gap for solution in solutions))
            + (error and 2 * error * objective),
            gap_tol=sum(self.gap_tols(tol)),
            status=failures[0] if failures else SolverStatus.CONVERGED,
            n_iter=max(1, *(solution.n_iter for solution in solutions)),
        )


def _rough_median(y: np.ndarray) -> float:
    sample = np.sort(y[:: 1 + len(y) // 100])
    return float(sample[len(sample) // 2])
