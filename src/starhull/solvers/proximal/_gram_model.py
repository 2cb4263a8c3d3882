"""Proximal Newton steps from an explicit Hessian, which is reused for as long as it serves."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from starhull._runtime import raise_if_late
from starhull.solvers._columns import ColumnDesign, is_dense
from starhull.solvers._curvature import curvature_at
from starhull.solvers._preconditioners import MAX_FACTORED, resample
from starhull.solvers._problem import Iterate, LinearProblem
from starhull.solvers.proximal import _kernels as kernels

_JITTER = 1e-12  # Added to the diagonal, relatively, so that dependent columns can be factored.
_ROWS_PER_COLUMN = 40  # In the first sample of rows.
_MIN_SHARE = 1 / 12  # A smaller sample would save little beside the passes over all rows.
_FRESH_RATE = 0.1  # The factor by which a new Hessian is expected to shrink the step, at least.
_MAX_ROUNDS = 30  # Each is coordinate descent, and then a solve.
_MAX_SWEEPS = 30  # Of coordinate descent in one round.


def _sample_share(problem: LinearProblem) -> float:
    design = problem.design
    if not is_dense(design):
        return 1.0
    return max(_MIN_SHARE, max(_ROWS_PER_COLUMN * design.width, 2000) / design.n_rows)


class GramModel:
    """A tall dense design's Hessian comes from a sample of rows, which grows if steps are poor."""

    def __init__(self) -> None:
        self._active_set, self._growth = ActiveSet(), 1.0
        self._hessian: np.ndarray | None = None
        self._features, self._weights = np.empty(0, np.intp), np.empty(0)
        self._diagonal, self._damping = np.empty(0), -1.0
        self._waste, self._last_decrease = 0.0, np.inf
        self._is_exact = self._can_extend = False

    @staticmethod
    def build_cost(problem: LinearProblem, growth: float = 1.0) -> float:
        """The work of forming and factoring the Hessian, in passes over the design."""
        if problem.size > MAX_FACTORED:
            return np.inf
        n_grams = max(1, problem.n_scores * (problem.n_scores - 1) // 2)
        gram = problem.design.gram_cost * min(1.0, growth * _sample_share(problem))
        work = n_grams * (gram + 50_000) + problem.size**3 / 24 + 10 * problem.size**2
        return work / problem.pass_cost

    def set_problem(self, problem: LinearProblem, features: np.ndarray, same_risk: bool) -> None:
        """Go on with the problem of these features, which are sorted."""
        self.problem, self._last_decrease = problem, np.inf
        if not same_risk:
            self._hessian = None
        elif self._hessian is not None and not np.array_equal(features, self._features):
            self._hessian = self._extended(self._hessian, features) if self._can_extend else None
        self._features = features
        rows = [*problem.penalty.slopes, problem.penalty.l2]
        self._penalty = np.array(rows).reshape(3, -1).repeat(problem.rank, axis=1)

    def propose(self, point: Iterate, damping: float, reduction: float) -> Iterate:
        """The minimum of the damped model. It is exact, whatever `reduction` would do."""
        if self._hessian is None:
            self._hessian = self._build(point)
        else:
            self._is_exact &= self.problem.is_quadratic
        if damping != self._damping:
            added = damping * self.problem.moments.repeat(self.problem.rank) + 1e-300
            np.fill_diagonal(self._hessian, self._diagonal + added)
            self._active_set.reset()
            self._damping = damping
        gradient, start = point.risk_gradient.ravel(), point.coefficients.ravel()
        minimum = self._active_set.minimize(self._hessian, gradient, start, self._penalty)
        return self.problem.evaluate(minimum.reshape(point.coefficients.shape))

    def learn(self, before: Iterate, after: Iterate, decrease: float, was_cut: bool) -> bool:
        """Judge the Hessian by the last step. Returns whether it was the exact one."""
        was_exact, hessian = self._is_exact, self._hessian
        assert hessian is not None
        if was_exact and self.problem.is_quadratic:
            return True
        # An iteration is wasted to the extent that a new Hessian would have gone further.
        rate = np.sqrt(decrease / self._last_decrease)
        self._waste += np.clip(1 - np.log(rate + 1e-300) / np.log(_FRESH_RATE), 0, 1)
        self._last_decrease = decrease
        step = (after.coefficients - before.coefficients).ravel()
        change, expected = (after.risk_gradient - before.risk_gradient).ravel(), hessian @ step
        observed, modelled = step @ change, step @ expected
        cost = self.build_cost(self.problem, self._growth)
        is_close = modelled / 1.5 < observed < 1.5 * modelled
        if was_cut or self._waste >= cost or not (is_close or cost > 8):
            self._growth *= 4 if was_cut else 2 if is_close else 1.2
            self._hessian = None
        elif cost < 1 and self._growth * _sample_share(self.problem) >= 1:
            self._hessian = None
        elif is_close and len(step) ** 3 < 4 * self.problem.design.cost:
            # Factoring anew costs little beside a pass, so apply the BFGS update.
            hessian += np.outer(change, change / observed) - np.outer(expected, expected / modelled)
            self._diagonal = hessian.diagonal() * (1 + _JITTER)
            self._diagonal -= self._damping * self.problem.moments.repeat(self.problem.rank)
            self._damping, self._can_extend = -1.0, False
        return was_exact

    def discard(self) -> bool:
        """After a failed step, ask for the exact Hessian. False if that was in use already."""
        self._hessian, self._growth = None, np.inf
        return not self._is_exact

    def _build(self, point: Iterate) -> np.ndarray:
        problem, design = self.problem, self.problem.design
        curvature = curvature_at(problem, point.scores)
        traces = curvature.traces
        count = self._growth * _sample_share(problem) * design.n_rows
        self._is_exact = bool(count > np.count_nonzero(traces) / 1.5)
        if not self._is_exact:
            factors = resample(traces, int(count)) / np.where(traces > 0, traces, 1.0)
            sample = replace(problem, weights=problem.weights * factors)
            curvature = curvature_at(sample, point.scores)
        hessian = np.ascontiguousarray(curvature.hessian(design))
        self._diagonal = hessian.diagonal() * (1 + _JITTER)
        if not self._is_exact:  # Cover rare columns that the sample missed.
            expected = traces.sum() / problem.weights.sum() * problem.moments.repeat(problem.rank)
            is_missed = self._diagonal < expected / (100 * problem.rank)
            self._diagonal[is_missed] = expected[is_missed] / problem.rank
        has_columns = isinstance(design, ColumnDesign) and is_dense(design)
        self._can_extend = has_columns and self._is_exact and problem.rank == 1
        self._weights, self._waste, self._damping = curvature.traces, 0.0, -1.0
        return hessian

    def _extended(self, hessian: np.ndarray, features: np.ndarray) -> np.ndarray | None:
        """The Hessian of the new features under the same row weights: only new rows are formed."""
        design = self.problem.design
        before, now = self._features, features
        if design.intercept:
            intercept = np.iinfo(np.intp).max  # It sorts after every feature.
            before, now = np.append(before, intercept), np.append(now, intercept)
        _, old, new = np.intersect1d(before, now, assume_unique=True, return_indices=True)
        if len(new) < len(now) * 0.6 or not isinstance(design, ColumnDesign):
            return None
        extended, diagonal = np.empty((len(now), len(now))), np.full(len(now), -1.0)
        kernels.copy_submatrix(hessian, old, new, extended)
        diagonal[new] = self._diagonal[old]
        if len(added := np.flatnonzero(diagonal < 0)):
            extended[added] = rows = design.gram(self._weights, added)
            extended[:, added] = rows.T
            diagonal[added] = extended[added, added] * (1 + _JITTER)
            damping = self._damping * self.problem.moments[added] + 1e-300
            extended[added, added] = diagonal[added] + damping
        positions = np.full(len(before), -1)
        positions[old] = new
        self._active_set.renumber(positions)
        self._diagonal = diagonal
        return extended


class ActiveSet:
    """Minimises a quadratic plus the penalty exactly. Call `reset` whenever the Hessian changes.

    Coordinate descent finds which variables are not 0, and a Cholesky solve then finishes what
    would take it thousands of sweeps on correlated columns. The factor is kept from one solve to
    the next, and updated for each variable that joins or leaves.
    """

    def __init__(self) -> None:
        self._factor, self._order = np.empty((0, 0)), np.empty(0, np.intp)
        self._ridge, self._count = np.empty(0), 0

    def reset(self) -> None:
        self._count = 0

    def renumber(self, positions: np.ndarray) -> None:
        """Variable j becomes `positions[j]`, or is dropped if that is negative."""
        order = self._order[: self._count]
        order[:] = positions[order]
        if (order < 0).any():
            self.reset()

    def minimize(
        self, hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray, penalty: np.ndarray
    ) -> np.ndarray:
        """The minimum of the penalty plus the quadratic with this gradient at `start`.

        `penalty` has three rows: the slopes under and over 0, and the ridge.
        """
        w, gradient, is_free = start.copy(), gradient.copy(), penalty[0] == penalty[1]
        if not np.array_equal(self._ridge, penalty[2, self._order[: self._count]]):
            self.reset()
        for _ in range(_MAX_ROUNDS):
            raise_if_late()
            kernels.descend_coordinates(hessian, penalty, _MAX_SWEEPS, w, gradient)
            self._refactor(hessian, penalty[2], (w != 0) | is_free)
            self._count, is_optimal = kernels.descend_active(
                hessian, penalty, self._factor, self._order, self._count, w, gradient
            )
            if is_optimal:
                break
        self._ridge = penalty[2, self._order[: self._count]]
        return w

    def _refactor(self, hessian: np.ndarray, ridge: np.ndarray, is_active: np.ndarray) -> None:
        n_active, count = int(np.count_nonzero(is_active)), self._count
        if n_active > len(self._order):
            capacity = n_active + n_active // 4 + 8
            factor, order = np.empty((capacity, capacity)), np.empty(capacity, np.intp)
            factor[:count, :count] = self._factor[:count, :count]
            order[:count] = self._order[:count]
            self._factor, self._order = factor, order
        n_changes = n_active + count - 2 * np.count_nonzero(is_active[self._order[:count]])
        if n_changes > 40 + n_active / 8:  # LAPACK is then faster than one update after another.
            active = np.flatnonzero(is_active)
            block = np.empty((n_active, n_active))
            kernels.copy_submatrix(hessian, active, np.arange(n_active), block)
            block.flat[:: n_active + 1] += ridge[active]
            lower, failed = lapack.dpotrf(block.T, lower=True, clean=False, overwrite_a=True)
            count = 0 if failed else n_active
            self._factor[:count, :count] = lower.T[:count, :count]
            self._order[:count] = active[:count]
        self._count = kernels.update_factor(
            hessian, ridge, is_active, self._factor, self._order, count
        )
