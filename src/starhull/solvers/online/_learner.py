"""One linear score, or one softmax, and the passes that train it."""

from ctypes import CFUNCTYPE, c_double, c_int64
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from starhull.losses import Loss, Squared, is_compiled
from starhull.optimize import RMSPROP, SGD, Optimizer, Step, result, shares, step_sizes
from starhull.solvers.online._columns import Chunk, Columns
from starhull.solvers.online._kernels import Plan, Rows, block_pass, eager_pass, lazy_pass
from starhull.solvers.online._schedule import Shape, derived_steps, top_eigenvalue

_SAMPLED_ROWS, _LEAST_BATCHES = 2048, 32
_SWEEP = 16  # A step updates this many coefficients in about the time that it reads one non-zero.


@dataclass(frozen=True)
class Method:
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

    @property
    def identity(self) -> tuple[Any, ...]:
        """What the state of a learner depends on."""
        return type(self.loss), self.optimizer.kind, self.average, self.intercept

    @property
    def factor(self) -> float:
        """The objective halves the squared error."""
        return 0.5 if type(self.loss) is Squared else 1.0


class Baseline(NamedTuple):
    """Weighted sums over the rows so far, about a constant prediction."""

    weight: float = 0.0
    y: float = 0.0
    risk: float = 0.0
    slopes: float = 0.0  # Their squares.
    low: float = np.inf
    high: float = -np.inf


class Learner:
    """The state between passes. Its arrays have a row for each score, with the intercept last.

    `point` and `total` are in the columns' own units, about `shifts`. A pass replaces arrays and
    never writes to them, so a shallow copy is a snapshot.
    """

    def __init__(self, n_scores: int, n_features: int) -> None:
        self.point, self.total = np.zeros((2, n_scores, n_features + 1))
        self.memory, self.shifts = np.empty((0, self.point.size)), np.zeros(n_features)
        self.n_steps, self.baseline, self.constant = 0, Baseline(), 0.0
        self.shared = 0.0  # The top curvature over the chunk, once a batch has needed it.

    def meet(self, method: Method, columns: Columns, chunk: Chunk, y: np.ndarray) -> None:
        """Take in a chunk's targets, and choose the coordinates for the passes over it."""
        had_varied = self.baseline.low < self.baseline.high
        self._extend_baseline(method, chunk, y)
        risk, slopes = self.baseline.risk, self.baseline.slopes
        # The curvature of a parabola with the constant's risk and slopes; kinks have one too.
        self.bend = slopes / (2 * risk) if 0 < risk < np.inf and 0 < slopes < np.inf else 1.0
        if method.step is None:
            # A ball holds the weights as a penalty would, of at most risk / radius^2.
            hold = method.alpha + risk / self.baseline.weight / np.square(method.radius or np.inf)
            self.groups, self.length = columns.standardised(method.intercept, self.bend, hold)
        else:
            self.groups = columns.unchanged(method.intercept)
        shifts = self.groups.shifts[self.groups.of_column[:-1]]
        self.point, self.total = self.point.copy(), self.total.copy()
        for array in (self.point, self.total):
            array[:, -1] += array[:, :-1] @ (shifts - self.shifts)
        if method.step is None and method.loss.task == "regression" and not had_varied:
            self.point[:, -1] = self.constant
            self.total[:, -1] = self.constant * shares(method.average, self._counts(0)).sum()
        self.shifts, self.shared = shifts, 0.0

    def _counts(self, start: int, n_more: int = 0) -> np.ndarray:
        return np.arange(start + 1.0, self.n_steps + n_more + 1)

    def _extend_baseline(self, method: Method, chunk: Chunk, y: np.ndarray) -> None:
        old, loss, weight = self.baseline, method.loss, chunk.weights.sum()
        total = old.y + chunk.weights @ y
        if method.intercept and loss.task == "regression":
            self.constant = loss._score_of_mean(total / (old.weight + weight))
        rows = chunk.kept if loss.task == "regression" else chunk.sample(_SAMPLED_ROWS)
        scores = np.full((len(rows), method.n_scores), self.constant)
        weights = chunk.weights[rows] * (weight / chunk.weights[rows].sum())
        slopes = method.factor * _call(loss, loss.gradient, scores, y[rows]).reshape(len(rows), -1)
        self.baseline = Baseline(
            old.weight + weight,
            total,
            old.risk + method.factor * weights @ _call(loss, loss.value, scores, y[rows]),
            old.slopes + weights @ (slopes**2).sum(axis=1),
            min(old.low, y[rows].min()),
            max(old.high, y[rows].max()),
        )

    def run(
        self, method: Method, columns: Columns, chunk: Chunk, y: np.ndarray, order: np.ndarray
    ) -> None:
        """One pass over these rows of the chunk that it last met."""
        plan, groups = self._plan(method, columns, chunk), self.groups
        row_weight = method.factor / plan.batch_size * columns.n_rows / columns.weight
        weights = np.full(len(order), row_weight)
        if chunk.is_weighted:
            weights *= chunk.weights[order]
        n_left, is_derived = len(order) % plan.batch_size, method.step is None
        if n_left and not (is_derived and method.optimizer.is_adaptive):
            # A short last batch takes a mean too, but a step derived for a full one shrinks with it.
            weights[-n_left:] *= plan.batch_size / n_left
            if is_derived:
                plan.steps[-1] *= n_left / plan.batch_size
        rows, roots = Rows(order, y[order], weights), groups.roots[groups.of_column]
        point, total = self.point / roots, self.total / roots
        memory = method.optimizer.memory(point.ravel())
        if memory.shape == self.memory.shape:
            memory[:] = self.memory
        loss, failures = _for_kernels(method)
        state = point, total, memory
        is_wide = point.shape[1] > 4 * plan.batch_size * columns.row_length
        if chunk.csr is not None and method.optimizer.kind == SGD and is_wide:
            seen = np.append(columns.seen, len(self.shifts))
            lazy_pass(loss, chunk.csr, rows, groups, plan, seen, (point, total))
        elif chunk.csr is not None and plan.batch_size > 1 and plan.caution == 0:
            block_pass(loss, chunk.csr, rows, groups, plan, method.optimizer, state)
        else:
            eager_pass(loss, chunk.dense, chunk.csr, rows, groups, plan, method.optimizer, state)
        if failures:
            raise failures[0]
        self.point, self.total, self.memory = point * roots, total * roots, memory
        self.n_steps += len(plan.steps)

    def _plan(self, method: Method, columns: Columns, chunk: Chunk) -> Plan:
        n_rows = len(chunk.kept)
        size = _batch_size(method, n_rows, len(self.shifts) / (columns.row_length + 1))
        n_steps, known = -(-n_rows // size), method.loss.constants()
        counts, caution = self._counts(self.n_steps, n_steps), 0.0
        if method.step is None:
            rates = method.alpha * self.groups.rates[1:]
            if size > 1 and not self.shared:
                self.shared = self.bend * top_eigenvalue(chunk, self.groups)
            shared = self.shared * (1 - 1 / size)
            shape = Shape(
                noise=(self.length or 1.0) / size,
                steepest=shared + rates.max(),
                flattest=rates.min(),
                distance=np.sqrt(2 * self.baseline.risk / self.baseline.weight),
                is_smooth=known.smoothness < np.inf,
                has_ball=method.radius is not None,
            )
            steps = derived_steps(shape, method.optimizer, counts, size)
            # A batch of bounded slopes cannot run away, and an adaptive step is bounded itself.
            is_safe = method.optimizer.is_adaptive or (size > 1 and known.lipschitz < np.inf)
            caution = 0.0 if is_safe else 1.0
            if known.smoothness == known.lipschitz == np.inf:
                # With no bound on slope or curvature, allow for a batch that pulls together.
                caution *= 1 + shared / shape.noise
        else:
            steps = step_sizes(method.step, range(self.n_steps + 1, self.n_steps + n_steps + 1))
        radius, averaging = method.radius or np.inf, shares(method.average, counts)
        constants = map(float, (method.alpha, radius, caution, known.smoothness))
        return Plan(steps, averaging, self.n_steps, size, *constants)

    def model(self, method: Method) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the intercepts, for the columns as they are."""
        answer = result(method.average, self.point, self.total, self.n_steps)
        weights = answer[:, :-1]
        if method.radius is not None:  # Undo rounding, so that a gap is that of a feasible point.
            weights *= method.radius / max(method.radius, float(np.linalg.norm(weights)))
        return weights, answer[:, -1] - weights @ self.shifts

    def is_astray(self, method: Method, chunk: Chunk, y: np.ndarray) -> bool:
        """Whether, on a sample of the chunk, the model is far worse than a constant."""
        rows, (weights, intercepts) = chunk.sample(256), self.model(method)
        scores = chunk.X[rows] @ weights.T + intercepts

        def risk(scores: np.ndarray) -> float:
            losses = _call(method.loss, method.loss.value, scores, y[rows])
            return method.factor * np.average(losses, weights=chunk.weights[rows])

        own, constant = risk(scores), risk(np.full_like(scores, self.constant))
        return not own <= 10 * (constant + self.baseline.risk / self.baseline.weight) + 1e-12


def _batch_size(method: Method, n_rows: int, sweep: float) -> int:
    """`sweep` is how many rows hold as many non-zeros as there are columns."""
    if method.batch_size != "auto":
        return n_rows if method.batch_size == "full" else min(int(method.batch_size), n_rows)
    if method.step is None and 16 <= 4 * sweep <= n_rows / _LEAST_BATCHES:
        return int(4 * sweep)  # Faster than lazy steps, and as good while batches are many.
    # Only plain steps can be lazy. The others move every coefficient: let that not dominate.
    # RMSProp divides a lone row's gradient by much of its own size, which biases it.
    least = 16 if method.optimizer.kind == RMSPROP else 1
    return 1 if method.optimizer.kind == SGD else min(least + int(sweep / _SWEEP), n_rows)


def _call(loss: Loss, function: Any, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A method of a loss, on scores of shape (rows, scores)."""
    y = y.astype(int) if loss.task == "classification" else y
    return function(scores[:, 0] if scores.shape[1] == 1 else scores, y)


def _for_kernels(method: Method) -> tuple[Any, list[BaseException]]:
    """The loss as the kernels take it, and a list for what a user's own loss raises in them."""
    loss = method.loss
    failures: list[BaseException] = []
    if method.n_scores > 1 or is_compiled(loss):
        return None if method.n_scores > 1 else loss, failures

    def evaluate(score: float, y: float, derivative: int) -> float:
        try:
            function = loss.gradient if derivative else loss.value
            row = np.array([[score]]), np.array([y])
            return np.nan if failures else float(_call(loss, function, *row)[0])
        except BaseException as error:  # It cannot cross the kernel, and nor can Ctrl-C.
            failures.append(error)
            return np.nan

    return CFUNCTYPE(c_double, c_double, c_double, c_int64)(evaluate), failures
