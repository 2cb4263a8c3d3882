"""Training on chunks as they come, or on one chunk until a duality gap says to stop."""

from copy import copy
from ctypes import CFUNCTYPE, c_double, c_int64
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import InputError
from starhull.losses import (
    Constants,
    Loss,
    is_compiled,
    score_of_mean,
)
from starhull.solvers._fit import LinearFit, LinearTask
from starhull.solvers._gap import RidgeGap
from starhull.solvers._problem import Iterate, SolverStatus, loss_scale
from starhull.solvers._solve import solve_path
from starhull.solvers.gradient._minimize import Step, averaged_point, averaging_weights, step_sizes
from starhull.solvers.gradient._optimizers import ADAGRAD, MOMENTUM, RMSPROP, SGD, Optimizer
from starhull.solvers.online._kernels import (
    EpochRows,
    EpochSteps,
    block_pass,
    eager_pass,
    lazy_pass,
)
from starhull.solvers.online._moments import Chunk, Moments, top_eigenvalue

_SAMPLED_ROWS = 2048  # Enough to measure the loss of a constant on classes.
_MIN_BATCHES = 32  # In a pass. With fewer, batches converge more slowly than single rows.
_UPDATES_PER_READ = 16  # Updating this many coefficients takes as long as reading one non-zero.
_DECAY_STEPS = 100.0  # Steps before their sizes start to fall.
_BOUND_ITERATIONS = 1000  # The most that the batch solver takes to find a bound.
_ROUGH_ITERATIONS = 1  # The same, if there is no tolerance to meet.
_MAX_RUN_LENGTH = 16  # Of the contiguous runs in which many rows are shuffled.
_MIN_RUNS = 10_000  # Runs are shortened until there are this many.


@dataclass(frozen=True)
class OnlineConfig:
    """What to minimise, and how. With no `step`, steps and coordinates come from the data."""

    loss: Loss
    n_scores: int
    alpha: float
    radius: float | None
    intercept: bool
    optimizer: Optimizer
    step: Step | None
    batch_size: int | str
    average: bool | str
    shuffle: bool

    @property
    def identity(self) -> tuple[Any, ...]:
        """The settings that a solver's state depends on, so they cannot change in a stream."""
        return type(self.loss), self.optimizer.kind, self.average, self.intercept


class Baseline(NamedTuple):
    """Weighted sums over the rows so far, about a constant prediction."""

    weight: float = 0.0
    y: float = 0.0
    risk: float = 0.0
    squared_grads: float = 0.0
    low: float = np.inf
    high: float = -np.inf


class OnlineSolver:
    """One score or softmax between passes. Arrays have a row for each score, the intercept last.

    `point` and `total` are in the columns' own units, about `shifts`. A pass replaces arrays and
    never writes to them, so a shallow copy is a snapshot.
    """

    def __init__(self, n_scores: int, n_features: int) -> None:
        self.point, self.total = np.zeros((2, n_scores, n_features + 1))
        self.memory, self.shifts = np.empty((0, self.point.size)), np.zeros(n_features)
        self.n_steps, self.baseline, self.constant = 0, Baseline(), 0.0
        # The Hessian's top eigenvalue on the chunk; 0 until it is needed.
        self.batch_curvature = 0.0

    def start_chunk(self, config: OnlineConfig, columns: Moments, chunk: Chunk, y: Any) -> None:
        """Update the baseline with a chunk's targets, and choose the scaling of its columns."""
        self.config, self.columns = config, columns
        had_varied = self.baseline.low < self.baseline.high
        self._extend_baseline(chunk, y)
        risk, squares = self.baseline.risk, self.baseline.squared_grads
        # The Hessian of a parabola with the constant's risk and gradients. It exists for kinks too.
        self.hessian = squares / (2 * risk) if 0 < risk < np.inf and 0 < squares < np.inf else 1.0
        if config.step is None:
            # A ball shrinks the weights like a penalty of at most risk / radius^2.
            alpha = config.alpha + risk / self.baseline.weight / np.square(config.radius or np.inf)
            self.groups, self.row_curvature = columns.standardised(
                config.intercept, self.hessian, alpha
            )
        else:
            self.groups = columns.unchanged(config.intercept)
        shifts = self.groups.shifts[self.groups.of_column[:-1]]
        self.point, self.total = self.point.copy(), self.total.copy()
        for array in (self.point, self.total):
            array[:, -1] += array[:, :-1] @ (shifts - self.shifts)
        if config.step is None and config.loss.task == "regression" and not had_varied:
            self.point[:, -1] = self.constant
            total_weight = averaging_weights(config.average, self._counts(0)).sum()
            self.total[:, -1] = self.constant * total_weight
        self.shifts, self.batch_curvature = shifts, 0.0

    def _counts(self, start: int, n_more: int = 0) -> np.ndarray:
        return np.arange(start + 1.0, self.n_steps + n_more + 1)

    def _extend_baseline(self, chunk: Chunk, y: np.ndarray) -> None:
        config, loss = self.config, self.config.loss
        old, weight = self.baseline, chunk.weights.sum()
        total = old.y + chunk.weights @ y
        if config.intercept and loss.task == "regression":
            self.constant = score_of_mean(loss, total / (old.weight + weight))
        rows = chunk.used_rows if loss.task == "regression" else chunk.sample(_SAMPLED_ROWS)
        scores = np.full((len(rows), config.n_scores), self.constant)
        weights = chunk.weights[rows] * (weight / chunk.weights[rows].sum())
        grads = loss_scale(loss) * _call(loss, loss.gradient, scores, y[rows]).reshape(scores.shape)
        self.baseline = Baseline(
            old.weight + weight,
            total,
            old.risk + loss_scale(loss) * weights @ _call(loss, loss.value, scores, y[rows]),
            old.squared_grads + weights @ (grads**2).sum(axis=1),
            min(old.low, y[rows].min()),
            max(old.high, y[rows].max()),
        )

    def run(self, chunk: Chunk, y: np.ndarray, order: np.ndarray) -> None:
        """One pass over these rows of the chunk that was last given to `start_chunk`."""
        config, columns, groups, plan = self.config, self.columns, self.groups, self._plan(chunk)
        row_weight = loss_scale(config.loss) / plan.batch_size * columns.n_rows / columns.weight
        weights = np.full(len(order), row_weight)
        if chunk.is_weighted:
            weights *= chunk.weights[order]
        n_left, is_derived = len(order) % plan.batch_size, config.step is None
        if n_left and not (is_derived and config.optimizer.is_adaptive):
            # A short last batch takes a mean too, but a derived step shrinks with the batch.
            weights[-n_left:] *= plan.batch_size / n_left
            if is_derived:
                plan.steps[-1] *= n_left / plan.batch_size
        rows, roots = EpochRows(order, y[order], weights), groups.roots[groups.of_column]
        point, total = self.point / roots, self.total / roots
        memory = config.optimizer.memory(point.ravel())
        if memory.shape == self.memory.shape:
            memory[:] = self.memory
        loss, failures = _for_kernels(config)
        state = point, total, memory
        is_wide = point.shape[1] > 4 * plan.batch_size * columns.row_length
        if chunk.csr is not None and config.optimizer.kind == SGD and is_wide:
            used = np.append(columns.used, len(self.shifts))
            lazy_pass(loss, chunk.csr, rows, groups, plan, used, (point, total))
        elif chunk.csr is not None and plan.batch_size > 1 and plan.cap_factor == 0:
            block_pass(loss, chunk.csr, rows, groups, plan, config.optimizer, state)
        else:
            eager_pass(loss, chunk.dense, chunk.csr, rows, groups, plan, config.optimizer, state)
        if failures:
            raise failures[0]
        self.point, self.total, self.memory = point * roots, total * roots, memory
        self.n_steps += len(plan.steps)

    def _plan(self, chunk: Chunk) -> EpochSteps:
        config, columns, n_rows = self.config, self.columns, len(chunk.used_rows)
        size = _batch_size(config, n_rows, len(self.shifts) / (columns.row_length + 1))
        n_steps, constants = -(-n_rows // size), config.loss.constants()
        counts, cap_factor = self._counts(self.n_steps, n_steps), 0.0
        if config.step is None:
            if size > 1 and not self.batch_curvature:
                self.batch_curvature = self.hessian * top_eigenvalue(chunk, self.groups)
            steps, cap_factor = self._derived_steps(counts, size, constants)
        else:
            steps = step_sizes(config.step, range(self.n_steps + 1, self.n_steps + n_steps + 1))
        radius, averaging = config.radius or np.inf, averaging_weights(config.average, counts)
        scalars = map(float, (config.alpha, radius, cap_factor, constants.smoothness))
        return EpochSteps(steps, averaging, self.n_steps, size, *scalars)

    def _derived_steps(
        self, counts: np.ndarray, size: int, constants: Constants
    ) -> tuple[np.ndarray, float]:
        """The sizes of these steps for batches of `size` rows, and the factor of Polyak's cap.

        They are heuristics, in scaled coordinates: only the gap shows convergence.
        """
        config, optimizer = self.config, self.config.optimizer
        penalties = config.alpha * self.groups.rates[1:]
        noise = (self.row_curvature or 1.0) / size
        shared = self.batch_curvature * (1 - 1 / size)  # The curvature common to a batch's rows.
        max_curvature, shrinkage = shared + penalties.max(), penalties.min() / 2 * counts
        distance = np.sqrt(2 * self.baseline.risk / self.baseline.weight)  # To the optimum.
        if optimizer.kind == ADAGRAD:  # Its own memory lowers its steps.
            return np.full(len(counts), distance / np.sqrt(noise * size + max_curvature)), 0.0
        # At the ball's boundary, noise moves points only inwards, and averaging cannot cancel that
        # bias. So the steps must fall faster.
        decay = (1 + counts / _DECAY_STEPS) ** (0.5 if config.radius is None else 0.75)
        step_noise = noise / (1 - optimizer.decay if optimizer.kind == MOMENTUM else 1)
        if constants.smoothness < np.inf and not optimizer.is_adaptive:
            steps = 1 / (max_curvature + step_noise * decay + shrinkage)
        else:
            steps = 1 / ((max_curvature + step_noise) * decay + shrinkage)
        if optimizer.is_adaptive:
            # The step is the distance of a plain step along a typical gradient, and needs no cap.
            return steps * distance / np.sqrt(size), 0.0
        if constants.smoothness == constants.lipschitz == np.inf:
            # Gradient and Hessian are unbounded, so allow for a batch whose rows agree.
            return steps, 1 + shared / noise
        # A batch of bounded gradients needs no cap either.
        return steps, 0.0 if size > 1 and constants.lipschitz < np.inf else 1.0

    def model(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the intercepts, for the original columns."""
        point = averaged_point(self.config.average, self.point, self.total, self.n_steps)
        weights, radius = point[:, :-1], self.config.radius
        if radius is not None:  # Rounding can leave the ball, and a gap needs a feasible point.
            weights *= radius / max(radius, float(np.linalg.norm(weights)))
        return weights, point[:, -1] - weights @ self.shifts

    def has_diverged(self, chunk: Chunk, y: np.ndarray) -> bool:
        """Whether, on a sample of the chunk, the model is far worse than a constant."""
        config, rows, (weights, intercepts) = self.config, chunk.sample(256), self.model()
        scores = chunk.X[rows] @ weights.T + intercepts

        def risk(scores: np.ndarray) -> float:
            losses = _call(config.loss, config.loss.value, scores, y[rows])
            return loss_scale(config.loss) * np.average(losses, weights=chunk.weights[rows])

        constant = risk(np.full_like(scores, self.constant))
        limit = 10 * (constant + self.baseline.risk / self.baseline.weight) + 1e-12
        return not risk(scores) <= limit


def _batch_size(config: OnlineConfig, n_rows: int, sparsity: float) -> int:
    """`sparsity` is how many rows hold as many non-zeros as there are columns."""
    if config.batch_size != "auto":
        return n_rows if config.batch_size == "full" else min(int(config.batch_size), n_rows)
    if config.step is None and 16 <= 4 * sparsity <= n_rows / _MIN_BATCHES:
        return int(4 * sparsity)  # Faster than lazy steps, and as good while batches are many.
    if config.optimizer.kind == SGD:
        return 1
    # The other optimisers cannot be lazy, so a batch must be worth updating every coefficient.
    # RMSProp is biased on a single row, whose gradient it divides by much of its own size.
    min_size = 16 if config.optimizer.kind == RMSPROP else 1
    return min(min_size + int(sparsity / _UPDATES_PER_READ), n_rows)


def _call(loss: Loss, function: Any, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A method of a loss, on scores of shape (rows, scores)."""
    y = y.astype(int) if loss.task == "classification" else y
    return function(scores[:, 0] if scores.shape[1] == 1 else scores, y)


def _for_kernels(config: OnlineConfig) -> tuple[Any, list[BaseException]]:
    """The loss as the kernels take it, and a list for what a user's own loss raises in them."""
    loss = config.loss
    failures: list[BaseException] = []
    if config.n_scores > 1 or is_compiled(loss):
        return None if config.n_scores > 1 else loss, failures

    def evaluate(score: float, y: float, derivative: int) -> float:
        try:
            function = loss.gradient if derivative else loss.value
            row = np.array([[score]]), np.array([y])
            return np.nan if failures else float(_call(loss, function, *row)[0])
        except BaseException as error:  # It cannot cross the kernel, and nor can Ctrl-C.
            failures.append(error)
            return np.nan

    return CFUNCTYPE(c_double, c_double, c_double, c_int64)(evaluate), failures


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
