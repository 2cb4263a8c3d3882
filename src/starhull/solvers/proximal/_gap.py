"""The duality gap under an L1 penalty or sign constraints.

With dual variables u, one per row, and v = -A' (weights u), the objective exceeds the optimum by
at most

    sum_i weights_i [loss(s_i) + conjugate(u_i) - u_i s_i]  +  penalty(w) + conjugate(v) - v . w.

The lasso's conjugate is infinite unless every |v_j| <= l1_j, so the loss's gradients are shrunk
until that holds. Shrinking cannot help the intercept, nor a column that the penalty hardly
restrains. Those are *pinned*: as in the smooth solver's gap, u first takes a Newton step over them,
which sets their v_j to the penalty's slope. Cauchy-Schwarz bounds what it adds to the other v_j.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from starhull.losses import Loss
from starhull.solvers._curvature import curvature_at
from starhull.solvers._gap import (
    EPSILON,
    MAX_FREE_RATIO,
    DualityGap,
    GapBound,
    fenchel_young_sums,
    newton_step,
)
from starhull.solvers._preconditioners import MAX_FACTORED
from starhull.solvers._problem import Iterate, LinearProblem, Penalty

# Both are relative to the gradient that a column has when it explains all of the loss.
_MAX_WEAK_L1 = 1e-8  # A smaller L1 penalty hardly restrains its column.
_MAX_PINNED_MARGIN = 1e-7  # A column that is this close to leaving 0 counts as used.


@dataclass(eq=False)
class ProximalGap(DualityGap):
    """`mean_hessian` and `risk` are typical values, which only decide what is pinned."""

    problem: LinearProblem
    mean_hessian: float
    risk: float
    pins_support: bool = False

    def __post_init__(self) -> None:
        penalty = self.problem.penalty
        n_penalised = np.count_nonzero(penalty.factors) if penalty.alpha > 0 else 0
        n_free = (len(penalty.factors) - n_penalised) * self.problem.rank
        self.has_bound = bool(n_free <= MAX_FACTORED)
        self._gradient_scale = np.sqrt(self.mean_hessian * abs(self.risk))

    def sharpened(self) -> DualityGap:
        """Shrinking costs in proportion to the gradient's error, and pinning to its square."""
        return replace(self, pins_support=True)

    @cached_property
    def is_weak(self) -> np.ndarray:
        """The rows of the coefficients that the penalty hardly restrains."""
        problem, penalty = self.problem, self.problem.penalty
        is_weak = penalty.l1[:, 0] <= _MAX_WEAK_L1 * self._gradient_scale * problem.norms
        if penalty.l1_ratio < 1:
            is_weak &= penalty.l2[:, 0] <= MAX_FREE_RATIO * self.mean_hessian * problem.moments
        return is_weak

    def estimate(self, point: Iterate) -> float:
        """About the gap, without a pass over the rows."""
        weak, strong, (weak_penalty, penalty), curvatures = self._parts
        w, gradient = point.coefficients, point.risk_gradient
        start = w.take(weak, axis=0)
        steps = (
            weak_penalty.prox(curvatures * start - gradient.take(weak, axis=0), curvatures) - start
        )
        w, duals = w.take(strong, axis=0), -gradient.take(strong, axis=0)
        part, shrinkage = _penalty_part(penalty, w, duals, 0.0, point.risk)
        return (
            part
            + (1 - shrinkage) ** 2 * abs(point.risk)
            + float(np.vdot(curvatures * steps, steps))
        )

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray, tuple[Penalty, Penalty], np.ndarray]:
        weak, strong = np.flatnonzero(self.is_weak), np.flatnonzero(~self.is_weak)
        curvatures = self.mean_hessian * self.problem.moments[weak, None] + 1e-300
        select = self.problem.penalty.select
        return weak, strong, (select(weak), select(strong)), curvatures

    def _measure(self, point: Iterate, loss: Loss, scores: np.ndarray) -> GapBound:
        problem, penalty, weights = self.problem, self.problem.penalty, self.problem.weights
        margins, is_used = penalty.margins(point.risk_gradient), point.support
        pinned = self._choose_pinned(margins, is_used)
        pinned_duals, change, largest, flat_gradient = self._pin(point, pinned)
        change /= np.where(weights > 0, weights, 1.0)[:, None]
        row_duals = problem.loss.gradient(point.scores, problem.y) + change.reshape(scores.shape)
        spread = np.sqrt((weights @ np.square(change)).sum())
        is_used[pinned] = True
        rows = np.flatnonzero(is_used | (margins < spread * problem.norms))
        duals, spreads = -point.risk_gradient.take(rows, axis=0), spread * problem.norms[rows, None]
        places = np.searchsorted(rows, pinned)
        duals[places], spreads[places] = pinned_duals, 0.0
        w = point.coefficients.take(rows, axis=0)
        part, shrinkage = _penalty_part(penalty.select(rows), w, duals, spreads, point.risk)
        if not part < np.inf:
            return GapBound(np.inf, largest)
        mismatch, size = fenchel_young_sums(loss, scores, shrinkage * row_duals, problem.y, weights)
        gap = max(mismatch, 0.0) + part
        squares = (np.square(row_duals).T @ weights).sum() if flat_gradient else 0.0
        return GapBound.after_rounding(gap, largest, size, flat_gradient, squares)

    def _choose_pinned(self, margins: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        problem = self.problem
        rows = np.arange(len(margins)) if self.pins_support else np.flatnonzero(self.is_weak)
        is_tight = margins[rows] <= _MAX_PINNED_MARGIN * self._gradient_scale * problem.norms[rows]
        rows = rows[is_tight | is_used[rows]]
        if len(rows) * problem.rank > MAX_FACTORED:
            rows = rows[problem.penalty.alpha * problem.penalty.factors[rows, 0] == 0]
        return rows

    def _pin(self, point: Iterate, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
        """The Newton step of u over these rows of the coefficients.

        Returns their v after it, the change in weights u, the largest move of a score, and the
        gradient that no step could cancel.
        """
        problem, penalty = self.problem, self.problem.penalty.select(rows)
        w, gradient = point.coefficients[rows], point.risk_gradient[rows]
        if len(rows) == 0:
            return w, np.zeros((problem.design.n_rows, problem.rank)), 0.0, 0.0
        slopes = penalty.l1 * np.where(w == 0, penalty.outward(-gradient), np.sign(w))
        if problem.is_softmax:
            # The softmax's v sum to 0 over the classes, so the slopes must too.
            slopes = np.where(w == 0, np.clip(-gradient, *penalty.slopes), slopes)
            slopes -= slopes.mean(axis=1, keepdims=True)
            largest = np.abs(slopes).max(axis=1, keepdims=True) * (1 + 4 * EPSILON)
            slopes *= np.minimum(1.0, penalty.l1 / (largest + 1e-300))
        features = rows[rows < problem.design.n_features]
        design = problem.design.select(features) if len(features) else None
        # The softmax's Hessian is singular, unless it is taken over the contrasts of a ridge.
        smooth = replace(problem, penalty=replace(penalty, l1_ratio=0.0, signs=None))
        curvature, contrasts = curvature_at(smooth, point.scores), smooth.contrasts
        residuals = (gradient + slopes + penalty.l2 * w) @ contrasts.T
        step, flat = newton_step(design, curvature, penalty.l2, problem.moments[rows], residuals)
        moves = step if design is None else design.times(step)
        change = curvature.times(slice(None), moves[:, :, None])[:, :, 0].dot(contrasts)
        largest = np.abs(moves if design is None else moves[problem.weights > 0]).max()
        duals = slopes + penalty.l2 * ((w @ contrasts.T + step) @ contrasts)
        return duals, change, float(largest), flat


def _penalty_part(
    penalty: Penalty, w: np.ndarray, duals: np.ndarray, spreads: np.ndarray | float, risk: float
) -> tuple[float, float]:
    """The penalty's part of the gap if v is within `spreads` of `duals`, and the shrinkage of u.

    With a ridge there is no need to shrink, but it may still give the smaller gap.
    """
    value, options = penalty.value(w), []
    if penalty.l1_ratio < 1 or penalty.alpha == 0:
        # Each term is convex in v, so it is largest at an end of the interval.
        ends = [penalty.conjugate(end) - end * w for end in (duals - spreads, duals + spreads)]
        options.append((value + np.maximum(*ends).sum(), 1.0))
    if penalty.l1_ratio > 0 and penalty.alpha > 0:
        pulls = duals * penalty.outward(duals) + spreads
        ratio = np.fmax.reduce(pulls / penalty.l1, axis=None, initial=1.0)  # It skips 0 / 0.
        shrinkage = 1.0 if ratio == 1 else (1 - 4 * EPSILON) / ratio
        product = np.vdot(duals, w) - np.vdot(spreads * w, np.sign(w))
        options.append((value - shrinkage * product, shrinkage))  # The conjugate is now 0.
    part, shrinkage = min(options, key=lambda pair: pair[0] + (1 - pair[1]) ** 2 * abs(risk))
    return float(max(part, 0.0) + 4 * EPSILON * value), float(shrinkage)
