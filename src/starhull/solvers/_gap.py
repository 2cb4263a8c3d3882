"""The duality gap: a bound on how far a point's objective is above the optimum.

Any dual variables u, one per row, give a lower bound on the optimum. Under a ridge, with
r = A' (v u) + l2 w, the objective exceeds it by

    sum_i v_i [loss(s_i) + conjugate(u_i) - u_i s_i]  +  sum_j r_j^2 / (2 l2_j).

With u the loss's gradients, the first sum is 0, but the second is infinite for the intercept, and
lost in rounding for a column so large that alpha hardly restrains it. So u is moved by
one Newton step over those *free* columns, which cancels their part of r. What the move adds to
the other columns' part is bounded by Cauchy-Schwarz.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from operator import add
from typing import NamedTuple

import numpy as np

from starhull._runtime import over_parts
from starhull.losses import (
    Loss,
    has_conjugate,
    is_compiled,
)
from starhull.solvers._curvature import Curvature, curvature_at, whiten, whiten_hessian
from starhull.solvers._design import Design
from starhull.solvers._loss_kernels import fenchel_young
from starhull.solvers._preconditioners import MAX_FACTORED
from starhull.solvers._problem import Iterate, LinearProblem

MAX_FREE_RATIO = 1e-9  # A column is free if alpha is under this fraction of its curvature.
EPSILON = np.finfo(np.float64).eps


class GapBound(NamedTuple):
    gap: float
    score_step: float  # The most that the Newton step over the free columns moves a score.

    @classmethod
    def after_rounding(
        cls, gap: float, score_step: float, size: float, flat_gradient: float, squared_duals: float
    ) -> "GapBound":
        """Allows for the rounding of sums whose terms add up to `size`.

        Along a direction with no curvature, the gradient must be rounding error alone.
        """
        rounding = 1e-12 * np.sqrt(squared_duals) + 8 * EPSILON * np.sqrt(size)
        gap = 1.001 * gap + 4 * EPSILON * size
        return cls(np.inf if np.isnan(gap) or flat_gradient > rounding else gap, score_step)


class DualityGap(ABC):
    """Measures the gap at points of one problem. Each kind of penalty has a subclass."""

    problem: LinearProblem
    has_bound: bool

    def measure(
        self, point: Iterate, loss: Loss | None = None, scores: np.ndarray | None = None
    ) -> GapBound:
        """The gap at a point.

        With `loss` and its `scores`, it is the gap of that loss, and the problem's own (smoothed)
        loss only provides the dual variables.
        """
        loss, scores = loss or self.problem.loss, point.scores if scores is None else scores
        if not self.has_bound or not has_conjugate(loss):
            return GapBound(np.inf, 0.0)
        return self._measure(point, loss, scores)

    def sharpened(self) -> "DualityGap | None":
        """A slower way to measure, if there is one that gives smaller gaps near the optimum."""
        return None

    @abstractmethod
    def _measure(self, point: Iterate, loss: Loss, scores: np.ndarray) -> GapBound: ...


class RidgeGap(DualityGap):
    """`mean_hessian` is the loss's mean over rows."""

    def __init__(self, problem: LinearProblem, mean_hessian: float) -> None:
        design = problem.design
        self.problem = problem
        is_free = problem.penalty.l2[:, 0] <= MAX_FREE_RATIO * mean_hessian * problem.moments
        is_free[design.n_features :] = True
        if np.count_nonzero(is_free[: design.n_features]) > design.n_features / 4:
            is_free |= problem.size <= MAX_FACTORED  # Cheaper than a copy of those columns.
        if np.count_nonzero(is_free) * problem.rank > MAX_FACTORED:
            is_free &= problem.penalty.l2[:, 0] == 0
        self.has_bound = bool(np.count_nonzero(is_free) * problem.rank <= MAX_FACTORED)
        is_free[: design.n_features] &= self.has_bound
        self.is_free, self.features = is_free, np.flatnonzero(is_free[: design.n_features])
        self._inverse_ridge = 1 / np.where(is_free, np.inf, problem.penalty.l2[:, 0])

    @cached_property
    def design(self) -> Design:
        """The design of the free columns."""
        design = self.problem.design
        return design if self.is_free.all() else design.select(self.features)

    def estimate(self, gradient: np.ndarray) -> float:
        """Estimate the penalised columns' part of the gap, without a pass over the rows."""
        if self.is_free.all() or not self.has_bound:
            return 0.0
        moments = self.problem.moments[self.is_free, None]
        return self._penalised_part(gradient, float((gradient[self.is_free] ** 2 / moments).sum()))

    def _measure(self, point: Iterate, loss: Loss, scores: np.ndarray) -> GapBound:
        problem = self.problem
        curvature, gradient = curvature_at(problem, point.scores), problem.gradient(point)
        free = self.design if len(self.features) else None
        ridge, moments = problem.penalty.l2[self.is_free], problem.moments[self.is_free]
        step, flat_gradient = newton_step(free, curvature, ridge, moments, gradient[self.is_free])
        arguments = problem, curvature, point.scores, free, step, loss, scores
        sums, largest = over_parts(_dual_sums, *arguments, merge=(add, np.maximum))
        mismatch, size, change, duals = sums
        gap = max(mismatch, 0.0) + float(np.vdot(ridge * step, step)) / 2
        gap += self._penalised_part(gradient, change)
        return GapBound.after_rounding(gap, largest, size, flat_gradient, duals)

    def _penalised_part(self, gradient: np.ndarray, squared_change: float) -> float:
        if self.is_free.all():
            return 0.0
        added = np.sqrt(self._inverse_ridge @ self.problem.moments * squared_change)
        norm = np.sqrt((self._inverse_ridge @ np.square(gradient)).sum()) + added
        return float(norm**2 / 2)


def newton_step(
    design: Design | None,
    curvature: Curvature,
    ridge: np.ndarray,
    moments: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, float]:
    """The step over a design's columns, or over the intercept alone if there is no design.

    Also returns the largest gradient along a flat direction, per unit of the columns.
    """
    if len(gradient) == 0:
        return gradient, 0.0
    if design is not None:
        whitening = whiten_hessian(design, curvature, ridge)
    else:
        total = curvature.total()
        if total.size == 1 and total > 0:
            return -gradient / total, 0.0
        whitening = whiten(total, lambda basis: total @ basis)
    lengths = np.sqrt(moments.repeat(curvature.rank) @ whitening.null**2)
    components = np.abs(gradient.ravel() @ whitening.null)
    flat_gradient = (components / np.where(lengths > 0, lengths, 1)).max(initial=0)
    return -whitening.solve(gradient), flat_gradient


def _dual_sums(
    problem: LinearProblem,
    curvature: Curvature,
    fitted: np.ndarray,
    free: Design | None,
    step: np.ndarray,
    loss: Loss,
    scores: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Move the dual variables by `step` over the `free` columns, or over the intercept alone.

    Returns the two `fenchel_young_sums`, the sums of squares of the duals' change and of the new
    duals, and the largest change in a score.
    """
    sums: dict[int, tuple[float, ...]] = {}

    def visit(rows: slice, moves: np.ndarray) -> None:
        y, weights = problem.y[rows], problem.weights[rows]
        grads = problem.loss.gradient(fitted[rows], y)
        change = curvature.times(rows, moves[:, :, None])[:, :, 0] @ problem.contrasts
        change = (change.T / (weights + (weights == 0))).T.reshape(grads.shape)
        duals = grads + change
        squares = [(np.square(a).T @ weights).sum() for a in (change, duals)]
        largest = np.abs(moves if len(moves) == 1 else moves[weights > 0]).max(initial=0.0)
        mismatch, size = fenchel_young_sums(loss, scores[rows], duals, y, weights)
        sums[rows.start] = mismatch, size, *squares, largest

    if free is not None:
        free.sweep(step, visit)
    else:
        problem.map_chunks(lambda rows: visit(rows, step.sum(axis=0, keepdims=True)))
    table = np.array([sums[start] for start in sorted(sums)])
    return table[:, :4].sum(axis=0), table[:, 4].max()


def fenchel_young_sums(
    loss: Loss, scores: np.ndarray, duals: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    if is_compiled(loss):
        return fenchel_young(loss, scores, duals, y, weights)
    scores, duals, y, weights = (array[weights > 0] for array in (scores, duals, y, weights))
    values, products = loss.value(scores, y), duals * scores
    products = products if products.ndim == 1 else products.sum(axis=1)
    terms = values + loss.conjugate(duals, y) - products
    return weights @ terms, weights @ (np.abs(values) + np.abs(products))
