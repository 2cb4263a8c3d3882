"""The problem, sum_i v_i loss(score_i, y_i) + penalty(w), and what its solvers return."""

from dataclasses import dataclass, fields, replace
from enum import Enum
from functools import cached_property
from operator import add, attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import helmert

from starhull._runtime import Partitioned, RecordedCall, over_parts, per_part, slices
from starhull.losses import (
    Loss,
    Squared,
    is_compiled,
    is_never_negative,
)
from starhull.solvers import _loss_kernels as kernels
from starhull.solvers._design import Design

NO_OFFSET = np.empty(0)
_CHUNK = 2**14  # Rows at a time, for NumPy expressions that would otherwise copy whole columns.


@dataclass(frozen=True, eq=False)
class Penalty:
    """The elastic net, alpha sum_j f_j (l1_ratio |w_j| + (1 - l1_ratio) w_j^2 / 2), with signs.

    Every array has shape (width, 1): an entry for each row of the coefficients. The intercept's
    factor is 0. A sign of 1 or -1 makes the penalty infinite on the other side of 0, and `signs`
    is None if no column has one.
    """

    alpha: float
    l1_ratio: float
    factors: np.ndarray
    signs: np.ndarray | None

    @classmethod
    def of(cls, design: Design, l1_ratio: float, factors: Any, signs: Any) -> "Penalty":
        """The penalty at alpha = 0, from a factor and a sign for each feature, or None."""

        def padded(values: Any) -> np.ndarray:
            column = np.zeros((design.width, 1))
            column[: design.n_features, 0] = values
            return column

        signs = padded(signs) if signs is not None and np.any(signs) else None
        return cls(0.0, float(l1_ratio), padded(1.0 if factors is None else factors), signs)

    def at(self, alpha: float) -> "Penalty":
        return Penalty(alpha, self.l1_ratio, self.factors, self.signs)

    def select(self, rows: np.ndarray) -> "Penalty":
        signs = None if self.signs is None else self.signs.take(rows, axis=0)
        return Penalty(self.alpha, self.l1_ratio, self.factors.take(rows, axis=0), signs)

    @property
    def is_smooth(self) -> bool:
        """Whether it is a plain ridge at every alpha."""
        return self.l1_ratio == 0 and self.signs is None

    @cached_property
    def l1(self) -> np.ndarray:
        return self.alpha * self.l1_ratio * self.factors

    @cached_property
    def l2(self) -> np.ndarray:
        return self.alpha * (1 - self.l1_ratio) * self.factors

    @cached_property
    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The penalty's slopes just under and just over 0."""
        if self.signs is None:
            return -self.l1, self.l1
        low = np.where(self.signs > 0, -np.inf, -self.l1)
        return low, np.where(self.signs < 0, np.inf, self.l1)

    def value(self, coefficients: np.ndarray) -> float:
        """The penalty of coefficients that keep their signs."""
        value = 0.0
        if self.l1_ratio < 1:
            value += float(np.vdot(self.l2 * coefficients, coefficients)) / 2
        if self.l1_ratio > 0:
            value += float(np.vdot(self.l1 * coefficients, np.sign(coefficients)))
        return value

    def change(self, old: np.ndarray, new: np.ndarray) -> float:
        """value(new) - value(old), accurate even when that is below the rounding of either."""
        change = self.l1 * (np.abs(new) - np.abs(old))
        if self.l1_ratio < 1:
            change += self.l2 / 2 * (new - old) * (new + old)
        return float(change.sum())

    def prox(self, linear: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
        """The w that minimises curvatures w^2 / 2 - linear w + value(w), for curvatures > 0."""
        return self._excess(linear) / (curvatures + self.l2)

    def conjugate(self, duals: np.ndarray) -> np.ndarray:
        """For each coefficient, the maximum of dual w - penalty. With no ridge, 0 or infinity."""
        excess = self._excess(duals)
        return np.divide(excess**2, 2 * self.l2, out=np.zeros_like(excess), where=excess != 0)

    def outward(self, duals: np.ndarray) -> np.ndarray:
        """1 or -1: the side on which each coefficient would leave 0, under these duals."""
        sides = np.copysign(1.0, duals)
        return sides if self.signs is None else np.where(self.signs == 0, sides, self.signs)

    def margins(self, gradient: np.ndarray) -> np.ndarray:
        """For each row, how far the risk's gradient can change before a coefficient leaves 0."""
        pulls = np.abs(gradient) if self.signs is None else -gradient * self.outward(-gradient)
        return self.l1[:, 0] - (pulls[:, 0] if pulls.shape[1] == 1 else pulls.max(axis=1))

    def _excess(self, values: np.ndarray) -> np.ndarray:
        low, high = self.slopes
        return values - np.minimum(np.maximum(values, low), high)


def loss_scale(loss: Loss) -> float:
    """The loss's factor in the objective: as in scikit-learn, the squared error is halved."""
    return 0.5 if type(loss) is Squared else 1.0


class Iterate(NamedTuple):
    """Coefficients of shape (width, rank), with their scores and unpenalised risk and gradient."""

    coefficients: np.ndarray
    scores: np.ndarray
    risk: float
    risk_gradient: np.ndarray

    @property
    def support(self) -> np.ndarray:
        """Marks the rows of the coefficients that are not all 0."""
        is_used = self.coefficients != 0
        return is_used[:, 0] if is_used.shape[1] == 1 else is_used.any(axis=1)


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """`moments` holds each column's sum of squares under `weights`.

    A row has one score or, under the softmax, k of them. Only their differences matter, so the
    coefficients are for k - 1 orthonormal contrasts, which keeps a ridge as it is. An L1 penalty
    or signs need the k scores' own coefficients.
    """

    design: Design
    loss: Loss
    y: np.ndarray
    weights: np.ndarray
    moments: np.ndarray
    penalty: Penalty
    offset: np.ndarray
    n_scores: int

    def at(self, alpha: float) -> "LinearProblem":
        return replace(self, penalty=self.penalty.at(alpha))

    def has_risk_of(self, other: "LinearProblem") -> bool:
        """Whether the two problems, on one design, differ in their penalties alone."""
        has_same_rows = self.offset is other.offset and self.weights is other.weights
        return self.loss is other.loss and has_same_rows

    @property
    def is_softmax(self) -> bool:
        return self.n_scores > 1

    @property
    def rank(self) -> int:
        """The coefficients that each column has."""
        return max(1, self.n_scores - self.penalty.is_smooth)

    @property
    def is_quadratic(self) -> bool:
        return type(self.loss) is Squared

    @property
    def may_diverge(self) -> bool:
        """Whether the objective can fall for ever along a direction that has no penalty."""
        factors = self.penalty.factors[: self.design.n_features]
        return not (self.loss.attains_minimum or (self.penalty.alpha > 0 and factors.all()))

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.design.width * self.rank

    @cached_property
    def contrasts(self) -> np.ndarray:
        """The matrix that turns coefficients into those of each score: (rank, scores)."""
        return helmert(self.n_scores) if self.rank < self.n_scores else np.eye(self.rank)

    @cached_property
    def norms(self) -> np.ndarray:
        return np.sqrt(self.moments)

    @property
    def pass_cost(self) -> float:
        """The work of `evaluate`, with Python's overhead, in the design's units."""
        per_score = self.design.cost * (1 + self.rank / 3 if self.is_softmax else 1)
        return per_score + 20 * self.design.n_rows * self.rank + 200_000

    def objective(self, point: Iterate) -> float:
        return point.risk + self.penalty.value(point.coefficients)

    def gradient(self, point: Iterate) -> np.ndarray:
        """Of the objective, under a ridge."""
        return point.risk_gradient + self.penalty.l2 * point.coefficients

    def tighten(self, gap: float, point: Iterate) -> float:
        """Where the loss is never negative, the objective bounds the gap too."""
        return min(gap, max(0.0, self.objective(point))) if is_never_negative(self.loss) else gap

    def evaluate(self, coefficients: np.ndarray) -> Iterate:
        """One pass over the design."""
        design = self.design
        scores = np.empty((design.n_rows, self.n_scores) if self.is_softmax else design.n_rows)
        risks: dict[int, float] = {}

        def add_compiled(start: int, stop: int, gradient: np.ndarray) -> None:
            rows, data = (start, stop, design.block_size), (self.y, self.weights, self.offset)
            risks[start] = kernels.risk_and_gradient(
                self.loss, design.data, design.shift, flat, rows, data, scores, gradient
            )

        def visit(rows: slice, products: np.ndarray) -> np.ndarray:
            scores[rows] = products if self.is_softmax else products[:, 0]
            if len(self.offset):
                scores[rows] += self.offset[rows]
            risks[rows.start], grads = self._risk_and_gradients(scores[rows], rows)
            return grads.reshape(products.shape)

        if is_compiled(self.loss) and design.data is not None:
            flat = np.ascontiguousarray(coefficients).ravel()
            gradient = design.add_up(add_compiled, (design.width,), self.pass_cost)[:, None]
        else:
            gradient = design.sweep(coefficients @ self.contrasts, visit) @ self.contrasts.T
        return Iterate(coefficients, scores, sum(risks[first] for first in sorted(risks)), gradient)

    def weighted_gradients(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The risk, and its gradient in the scores: shape (rows, scores)."""
        parts = self.map_chunks(lambda rows: self._risk_and_gradients(scores[rows], rows))
        risks, grads = zip(*parts, strict=True)
        return sum(risks), np.concatenate(grads).reshape(len(scores), -1)

    def risk_on_line(self, start: np.ndarray, end: np.ndarray, step: float) -> np.ndarray:
        """The risk of the scores start + step (end - start), and its slope in `step`."""

        def measure(rows: slice) -> tuple[float, float]:
            if is_compiled(self.loss):
                y, weights = self.y[rows], self.weights[rows]
                return kernels.risk_on_line(self.loss, start[rows], end[rows], step, y, weights)
            direction = end[rows] - start[rows]
            risk, grads = self._risk_and_gradients(start[rows] + step * direction, rows)
            return risk, float(np.vdot(grads, direction))

        return self.sum_chunks(measure)

    def map_chunks(self, function: Any) -> list[Any]:
        """`function(rows)` for slices that cover the rows, in parallel."""
        size = _CHUNK * 4 // (self.rank + 1)
        chunks = slices(self.design.n_rows, size)
        return self.design.pool.map(function, chunks)

    def sum_chunks(self, function: Any) -> np.ndarray:
        first, *others = self.map_chunks(function)
        return sum(others, np.asarray(first))

    def _risk_and_gradients(self, scores: np.ndarray, rows: slice) -> tuple[float, np.ndarray]:
        y, weights = self.y[rows], self.weights[rows]
        grads = np.empty_like(scores)
        if self.is_softmax:
            return kernels.softmax_gradients(scores, y, weights, grads), grads
        if is_compiled(self.loss):
            return kernels.weighted_gradients(self.loss, scores, y, weights, grads), grads
        values, grads = self.loss.value(scores, y), self.loss.gradient(scores, y)
        used = weights > 0
        return float(weights[used] @ values[used]), np.where(used, weights * grads, 0.0)


class PartitionedProblem(LinearProblem, Partitioned):
    """The sum of a problem for each partition. Scores are deferred: each pass makes them anew."""

    @property
    def call(self) -> RecordedCall:
        return LinearProblem, tuple(getattr(self, field.name) for field in fields(self))

    def evaluate(self, coefficients: np.ndarray) -> Iterate:
        coefficients = coefficients.copy()  # The deferred scores must not see later changes.
        points = per_part(LinearProblem.evaluate, self, coefficients)
        risk, gradient = over_parts(attrgetter("risk", "risk_gradient"), points, merge=(add, add))
        return Iterate(coefficients, per_part(attrgetter("scores"), points), risk, gradient)

    def risk_on_line(self, start: np.ndarray, end: np.ndarray, step: float) -> np.ndarray:
        return over_parts(LinearProblem.risk_on_line, self, start, end, step)


class SolverStatus(Enum):
    """How a solve ended. The value completes a warning, with its remedy."""

    CONVERGED = "it converged"
    ITERATION_LIMIT = "it reached max_iter. Raise max_iter, alpha or tol"
    STALLED = "rounding errors stopped its progress. Raise tol or alpha"
    NO_OPTIMUM = (
        "no finite optimum exists: a combination of columns predicts some rows perfectly, so its "
        "coefficients can grow for ever. Set alpha above 0, or a radius"
    )
    NO_BOUND = (
        "no valid bound on its distance from the optimum exists. A bound needs a loss that defines "
        "`conjugate` and, beyond 4,000 coefficients, alpha above 0"
    )


@dataclass(frozen=True, eq=False)
class Solution:
    """`gap` bounds `objective` minus the optimum. `coefficients` are those of the design."""

    coefficients: np.ndarray
    objective: float
    gap: float
    status: SolverStatus
    n_iter: int
