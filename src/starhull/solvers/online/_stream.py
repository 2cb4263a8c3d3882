"""Training on chunks as they come, or on one chunk until a duality gap says to stop."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from starhull._runtime import InputError
from starhull.solvers._fit import LinearFit, LinearTask
from starhull.solvers._gap import Gauge
from starhull.solvers._problem import Point, Problem
from starhull.solvers._solution import Status
from starhull.solvers._solve import solve
from starhull.solvers.online._columns import Chunk, Columns
from starhull.solvers.online._learner import Learner, Method

_BOUND_ITERATIONS, _ROUGH_ITERATIONS = 1000, 1
_LONGEST_RUN, _LEAST_RUNS = 16, 10_000


class Stream:
    """A learner for each target, over the same columns. Its size does not grow with the rows."""

    def __init__(self, method: Method, chunk: Chunk, n_targets: int, seed: int) -> None:
        self.columns, self.rng = Columns.starting_at(chunk), np.random.default_rng(seed)
        self.learners = [Learner(method.n_scores, chunk.X.shape[1]) for _ in range(n_targets)]

    def meeting(self, method: Method, chunk: Chunk, targets: Sequence[np.ndarray]) -> "Stream":
        """A successor that is ready for this chunk. Whatever befalls it, this one stays whole."""
        stream = copy(self)
        stream.columns = self.columns.including(chunk)
        stream.learners = [copy(learner) for learner in self.learners]
        for learner, y in zip(stream.learners, targets, strict=True):
            learner.meet(method, stream.columns, chunk, y)
        return stream

    def run(
        self, method: Method, chunk: Chunk, targets: Sequence[np.ndarray], shuffle: bool
    ) -> None:
        """One pass over the chunk."""
        order = self._shuffled(chunk.kept) if shuffle else chunk.kept
        for learner, y in zip(self.learners, targets, strict=True):
            learner.run(method, self.columns, chunk, y, order)
            if not np.isfinite(learner.point).all():
                remedy = "rescale y" if method.step is None else "lower step, or set step='auto'"
                raise InputError(f"The steps diverged until the coefficients overflowed: {remedy}.")

    def _shuffled(self, rows: np.ndarray) -> np.ndarray:
        """Many rows move in short runs, which memory delivers about twice as fast."""
        run = min(_LONGEST_RUN, 1 + len(rows) // _LEAST_RUNS)
        whole = len(rows) // run * run
        runs = rows[:whole].reshape(-1, run).take(self.rng.permutation(whole // run), axis=0)
        return np.append(runs, rows[whole:])

    def model(self, method: Method) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the intercepts of every score."""
        weights, intercepts = zip(*(each.model(method) for each in self.learners), strict=True)
        return np.vstack(weights), np.concatenate(intercepts)

    def is_astray(self, method: Method, chunk: Chunk, targets: Sequence[np.ndarray]) -> bool:
        pairs = zip(self.learners, targets, strict=True)
        return any(learner.is_astray(method, chunk, y) for learner, y in pairs)


class Judge:
    """Measures models against a lower bound on the optimum.

    The slopes at a stochastic iterate are a poor dual point: their gap is 1 / alpha times the
    squared noise. So the bound comes from slopes refined by the batch solver, once, from the first
    model judged, whenever a tolerance hangs on it. The model itself is never changed.
    """

    def __init__(self, task: LinearTask, method: Method, tol: float | None) -> None:
        self.task, self.method, self.tol = task, method, tol
        self.targets = [max((tol or 0) * risk, task._resolution()) for risk in task.null_risks]
        self.floor: float | None = None
        self.failure = Status.ITERATION_LIMIT

    def __call__(self, weights: np.ndarray, intercepts: np.ndarray, n_iter: int) -> LinearFit:
        task = self.task
        task.start_from(weights, intercepts)
        points = [p.evaluate(start) for p, start in zip(task.problems, task.starts, strict=True)]
        objective = sum(point.risk for point in points) + self.method.alpha / 2 * np.sum(weights**2)
        if self.floor is None:
            self.floor = self._lower_bound(points) if np.isfinite(objective) else -np.inf
        gap, target = max(0.0, objective - self.floor), sum(self.targets)
        status = Status.CONVERGED if gap <= target else self.failure
        return LinearFit(weights, intercepts, float(objective), float(gap), target, status, n_iter)

    def _lower_bound(self, points: Sequence[Point]) -> float:
        problems = [replace(problem, alpha=self.method.alpha) for problem in self.task.problems]
        try:
            return sum(map(self._bound, problems, points, self.targets, self.task.null_risks))
        except (InputError, NotImplementedError):  # A user's loss with no second derivative.
            self.failure = Status.NO_BOUND
            return -np.inf

    def _bound(self, problem: Problem, point: Point, target: float, null_risk: float) -> float:
        radius = self.method.radius
        if self.tol is None and problem.alpha > 0 and problem.loss.smooth and radius is None:
            # No tolerance hangs on it, so the model's own slopes will do. They cost no pass.
            bound = problem.objective(point) - Gauge(problem, 1.0).measure(point).gap
            return max(bound, 0.0) if problem.loss._is_never_negative else bound
        budget = _ROUGH_ITERATIONS if self.tol is None else _BOUND_ITERATIONS
        found = solve(problem, point.coefficients, target / 8 or 1e-4 * null_risk, budget, radius)
        if found.status in (Status.NO_BOUND, Status.NO_OPTIMUM):
            self.failure = found.status
        return found.objective - found.gap
