"""Training on chunks as they come, or on one chunk until a duality gap says to stop."""

from copy import copy

import numpy as np

from starhull._runtime import InputError
from starhull.solvers._fit import LinearFit, LinearTask
from starhull.solvers._gap import RidgeGap
from starhull.solvers._problem import Iterate, SolverStatus
from starhull.solvers._solve import solve_path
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

    def run(self, chunk: Chunk) -> None:
        """One pass over the chunk."""
        order = self._shuffled(chunk.used_rows) if self.config.shuffle else chunk.used_rows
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

    def run_until_solved(
        self, chunk: Chunk, task: LinearTask, tol: float | None, max_iter: int
    ) -> LinearFit:
        """Passes over the rows of `task`, until the gap is within `tol`, if there is one."""
        alpha, gap_tol = self.config.alpha, sum(task.gap_tols(tol or 0))
        next_check, lower = max_iter if tol is None else 1, None
        for n_iter in range(1, max_iter + 1):
            self.run(chunk)
            if n_iter < next_check:
                continue
            weights, intercepts = self.model()
            objective, points = task.evaluate(weights, intercepts, alpha)
            if lower is None:
                lower, failure = _lower_bound(task, points, self.config, tol)
            if (gap := float(max(objective - lower, 0.0))) <= gap_tol:
                break
            # A check costs a pass over the rows, so checks become rarer.
            next_check = min(max_iter, 1 + int(1.2 * n_iter))
        status = SolverStatus.CONVERGED if gap <= gap_tol else failure
        return LinearFit(weights, intercepts, alpha, objective, gap, gap_tol, status, n_iter)


def _lower_bound(
    task: LinearTask, points: list[Iterate], config: OnlineConfig, tol: float | None
) -> tuple[float, SolverStatus]:
    """A lower bound on the optimum, and the status of a fit that does not come near it.

    The gradients at a stochastic iterate are a poor dual point: their gap is 1 / alpha times the
    squared noise. So, if there is a tolerance to meet, the batch solver refines a copy of it.
    """
    total, failure, radius = 0.0, SolverStatus.ITERATION_LIMIT, config.radius
    problems = [problem.at(config.alpha) for problem in task.problems]
    if not np.isfinite(sum(map(problems[0].objective, points))):
        return -np.inf, failure
    max_iter = _ROUGH_ITERATIONS if tol is None else _BOUND_ITERATIONS
    each = zip(problems, points, task.gap_tols(tol or 0), task.null_risks, strict=True)
    try:
        for problem, point, gap_tol, null_risk in each:
            if tol is None and config.alpha > 0 and problem.loss.smooth and radius is None:
                # Without a tolerance, the model's own gradients are good enough, and cost no pass.
                gap = problem.tighten(RidgeGap(problem, 1.0).measure(point).gap, point)
                total += problem.objective(point) - gap
                continue
            gap_tol = gap_tol / 8 or 1e-4 * null_risk
            (solution,) = solve_path([problem], point.coefficients, gap_tol, max_iter, radius)
            total += solution.objective - solution.gap
            if solution.status in (SolverStatus.NO_BOUND, SolverStatus.NO_OPTIMUM):
                failure = solution.status
    except (InputError, NotImplementedError):  # A user's loss with no second derivative.
        return -np.inf, SolverStatus.NO_BOUND
    return total, failure
