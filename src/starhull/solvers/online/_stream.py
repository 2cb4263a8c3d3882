"""Training on chunks as they come, or on one chunk until a duality gap says to stop."""

from copy import copy

import numpy as np

from starhull._runtime import InputError
from starhull.solvers._fit import LinearFit, LinearTask
from starhull.solvers._gap import DualityGap
from starhull.solvers._problem import Iterate, LinearProblem, SolverStatus
from starhull.solvers._solve import solve
from starhull.solvers.online._moments import Chunk, Moments
from starhull.solvers.online._solver import OnlineConfig, OnlineSolver

_BOUND_ITERATIONS = 1000  # The most that the batch solver takes to find a bound.
_ROUGH_ITERATIONS = 1  # The same, if there is no tolerance to meet.
_MAX_RUN_LENGTH = 16  # Of the contiguous runs in which many rows are shuffled.
_MIN_RUNS = 10_000  # Runs are shortened until there are this many.


class Stream:
    """A solver for each target, over the same columns. Its size does not grow with the rows."""

    def __init__(self, config: OnlineConfig, chunk: Chunk, seed: int) -> None:
        self.config, self.columns = config, Moments.starting_at(chunk)
        self.solvers = [OnlineSolver(config.n_scores, chunk.X.shape[1]) for _ in chunk.targets]
        self.rng = np.random.default_rng(seed)

    def with_chunk(self, config: OnlineConfig, chunk: Chunk) -> "Stream":
        """A copy that is ready for this chunk, so that a failure leaves this stream unchanged."""
        stream = copy(self)
        stream.config, stream.columns = config, self.columns.including(chunk)
        stream.solvers = [copy(solver) for solver in self.solvers]
        for solver, y in zip(stream.solvers, chunk.targets, strict=True):
            solver.start_chunk(config, stream.columns, chunk, y)
        return stream

    def run(self, chunk: Chunk, shuffle: bool) -> None:
        """One pass over the chunk."""
        order = self._shuffled(chunk.used_rows) if shuffle else chunk.used_rows
        remedy = "rescale y" if self.config.step is None else "lower step, or set step='auto'"
        for solver, y in zip(self.solvers, chunk.targets, strict=True):
            solver.run(chunk, y, order)
            if not np.isfinite(solver.point).all():
                raise InputError(f"The steps diverged until the coefficients overflowed: {remedy}.")

    def _shuffled(self, rows: np.ndarray) -> np.ndarray:
        """Many rows are shuffled in short contiguous runs, which are read about twice as fast."""
        run = min(_MAX_RUN_LENGTH, 1 + len(rows) // _MIN_RUNS)
        whole = len(rows) // run * run
        runs = rows[:whole].reshape(-1, run).take(self.rng.permutation(whole // run), axis=0)
        return np.append(runs, rows[whole:])

    def model(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the intercepts of every score."""
        weights, intercepts = zip(*(each.model() for each in self.solvers), strict=True)
        return np.vstack(weights), np.concatenate(intercepts)

    def has_diverged(self, chunk: Chunk) -> bool:
        pairs = zip(self.solvers, chunk.targets, strict=True)
        return any(solver.has_diverged(chunk, y) for solver, y in pairs)


class ConvergenceCheck:
    """Measures models against a lower bound on the optimum.

    The gradients at a stochastic iterate are a poor dual point: their gap is 1 / alpha times the
    squared noise. So, if there is a tolerance to meet, the batch solver refines the first model
    once to get the bound. The model itself is never changed.
    """

    def __init__(self, task: LinearTask, config: OnlineConfig, tol: float | None) -> None:
        self.task, self.config, self.tol = task, config, tol
        self.gap_tols = task.gap_tols(tol or 0)
        self.lower_bound: float | None = None
        self.failure = SolverStatus.ITERATION_LIMIT

    def __call__(self, weights: np.ndarray, intercepts: np.ndarray, n_iter: int) -> LinearFit:
        alpha = self.config.alpha
        objective, points = self.task.evaluate(weights, intercepts, alpha)
        if self.lower_bound is None:
            self.lower_bound = self._lower_bound(points) if np.isfinite(objective) else -np.inf
        gap, gap_tol = max(0.0, objective - self.lower_bound), sum(self.gap_tols)
        status = SolverStatus.CONVERGED if gap <= gap_tol else self.failure
        return LinearFit(weights, intercepts, alpha, objective, float(gap), gap_tol, status, n_iter)

    def _lower_bound(self, points: list[Iterate]) -> float:
        task = self.task
        problems = [problem.at(self.config.alpha) for problem in task.problems]
        try:
            return sum(map(self._bound, problems, points, self.gap_tols, task.null_risks))
        except (InputError, NotImplementedError):  # A user's loss with no second derivative.
            self.failure = SolverStatus.NO_BOUND
            return -np.inf

    def _bound(self, problem: LinearProblem, point: Iterate, tol: float, null_risk: float) -> float:
        radius = self.config.radius
        is_plain_ridge = problem.penalty.alpha > 0 and problem.loss.smooth and radius is None
        if self.tol is None and is_plain_ridge:
            # Without a tolerance, the model's own gradients are good enough, and cost no pass.
            bound = problem.objective(point) - DualityGap(problem, 1.0).measure(point).gap
            return max(bound, 0.0) if problem.loss._is_never_negative else bound
        budget = _ROUGH_ITERATIONS if self.tol is None else _BOUND_ITERATIONS
        solution = solve(problem, point.coefficients, tol / 8 or 1e-4 * null_risk, budget, radius)
        if solution.status in (SolverStatus.NO_BOUND, SolverStatus.NO_OPTIMUM):
            self.failure = solution.status
        return solution.objective - solution.gap
