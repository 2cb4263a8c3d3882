"""Proximal Newton steps on a working set: the columns in use, and those closest to joining them.

A round solves the problem of those columns alone, and then reads the others once, for the gradient
that picks the next set.
"""

from dataclasses import replace

import numpy as np

from starhull.solvers._columns import ColumnDesign, by_columns, is_dense
from starhull.solvers._curvature import curvature_at
from starhull.solvers._descent import search_line
from starhull.solvers._design import DenseDesign, Design
from starhull.solvers._problem import Iterate, LinearProblem
from starhull.solvers._solver import Solver
from starhull.solvers.proximal._coordinate_model import CoordinateModel
from starhull.solvers.proximal._gap import ProximalGap
from starhull.solvers.proximal._gram_model import GramModel

_NARROW_PASSES = 8  # If a Hessian of every column costs no more, there is no need to choose.
_SPARSE_GRAM_PASSES = 2  # The passes that a working set's Hessian may cost.
_DENSE_GRAM_PASSES = 150  # Dense columns are usually correlated, which slows coordinate descent.
_MIN_JOINING_DENSE = 100  # The columns that may join the working set in one round.
_MIN_JOINING_SPARSE = 5000  # Sparse ones cost less each.
_MIN_BAND = 0.05  # A column is a candidate if its margin is under this share of l1.
_MAX_BAND = 0.2  # That share, after a long step along a path.
_MAX_STALLS = 6  # Iterations in a row that gain nothing, before the solver gives up.


def best_layout(problem: LinearProblem) -> Design:
    """The design by columns, unless every pass reads all of it, or a dense one would be copied."""
    design = problem.design
    is_by_rows = isinstance(design, DenseDesign) and not design.X.flags.f_contiguous
    return design if is_by_rows or _is_narrow(problem) else by_columns(design)


def _is_narrow(problem: LinearProblem) -> bool:
    return GramModel.build_cost(problem) <= _NARROW_PASSES * problem.rank


class ProximalDescent(Solver):
    """For a smooth loss under an L1 penalty or signs."""

    aim = 0.7
    duality_gap: ProximalGap
    _has_stepped: bool

    def __init__(self, problem: LinearProblem, start: np.ndarray, max_iter: int) -> None:
        if (signs := problem.penalty.signs) is not None:
            start = np.where(start * signs < 0, 0.0, start)
        super().__init__(problem, start, max_iter)
        self._is_narrow, self._typical_risk = _is_narrow(problem), self.point.risk
        self._gram, self._coordinates = GramModel(), CoordinateModel()
        self._model: GramModel | CoordinateModel | None = None
        self._features, self._working_design = np.empty(0, np.intp), problem.design
        self._gram_passes = _DENSE_GRAM_PASSES if is_dense(problem.design) else _SPARSE_GRAM_PASSES
        self._measure_curvature()
        self._restart(_MIN_BAND, is_near=False)

    def set_problem(self, problem: LinearProblem) -> None:
        old, self.problem = self.problem, problem
        before, alpha = old.penalty.alpha, problem.penalty.alpha
        if not problem.has_risk_of(old):
            self.point, self._model = problem.evaluate(self.point.coefficients), None
            self._measure_curvature()
        # The strong rule of Tibshirani et al. (2012): gradients seldom move faster than alpha.
        band = min(max(before / alpha - 1, _MIN_BAND), _MAX_BAND) if alpha else _MIN_BAND
        self._restart(band, is_near=0 < alpha < before < 1.5 * alpha and self._model is not None)

    def estimate(self) -> float:
        margins = self.problem.penalty.margins(self.point.risk_gradient)
        is_outside = margins < 0
        is_outside[self._rows(self._features)] = False
        if not is_outside.any():
            return self._working_estimate
        return self.duality_gap.estimate(self.point)

    def approach(self, target: float) -> bool:
        while self._step(target) and not self.at_max_iter:
            if self.estimate() <= target:
                return True
        return False

    def _refine(self, tolerance: float) -> None:
        if self.problem.penalty.l1_ratio == 1:  # The lasso's gap is linear in the error of w.
            tolerance = max(tolerance, 1e-12 * self.point.risk)
        if self.estimate() > tolerance:
            self.approach(tolerance)

    def _step(self, tolerance: float) -> bool:
        """Take one round. Returns False if rounding errors prevent any further decrease."""
        features, is_settled = self._choose_features()
        rows, full, first_iteration = self._rows(features), self.point, self.n_iter
        problem, model = self._prepare(features, rows)
        parts = (array.take(rows, axis=0) for array in (full.coefficients, full.risk_gradient))
        point = Iterate(next(parts), full.scores, full.risk, next(parts))
        gap = ProximalGap(problem, self.mean_hessian, self._typical_risk)
        estimate, reduction, can_move = gap.estimate(point), 0.1, True
        # While the set may still change much, its problem is not worth solving well.
        target = tolerance if is_settled else max(tolerance, estimate / 30)
        order = 1 if problem.penalty.l1_ratio == 1 else 0.5  # Of the gradient in the gap.
        # Only the start can be good enough already: a later round was asked for, so it must move.
        must_move, self._has_stepped = self._has_stepped, True
        while (estimate > target or must_move) and can_move and not self.at_max_iter:
            needed = min((target / (estimate or 1.0)) ** order, 0.2)
            reduction = needed if problem.is_quadratic else max(reduction, needed)
            before, point = point, self._iterate(problem, model, point, reduction)
            last, estimate, must_move = estimate, gap.estimate(point), False
            reduction = min(0.1, max(estimate / (last or 1.0), reduction / 4))
            can_move = self._track_stalling(problem, before, point, estimate)
            if model is self._coordinates and self._is_gram_cheaper(problem):
                break
        self._working_estimate = estimate
        if point.scores is not full.scores:
            self.point = self._with_other_columns(point, rows)
        return can_move or (not is_settled and self.n_iter > first_iteration + _MAX_STALLS)

    def _restart(self, band: float, is_near: bool) -> None:
        """`is_near` says that the last solution was for a slightly larger alpha."""
        self._band, self._is_near, self._has_stepped = band, is_near, False
        self.duality_gap = ProximalGap(self.problem, self.mean_hessian, self._typical_risk)
        self._n_stalls = self._coordinates.n_sweeps = 0
        self._least_estimate = self._working_estimate = np.inf

    def _measure_curvature(self) -> None:
        traces, weights = curvature_at(self.problem, self.point.scores).traces, self.problem.weights
        self.mean_hessian = float(traces.sum() / weights.sum()) or 1.0
        # Where the loss has no curvature, a little damping keeps the steps finite.
        has_flat_rows = np.count_nonzero(traces) < np.count_nonzero(weights)
        self._damping = self._min_damping = self.mean_hessian * (1e-10 if has_flat_rows else 1e-16)

    def _rows(self, features: np.ndarray) -> np.ndarray:
        design = self.problem.design
        return np.append(features, design.n_features) if design.intercept else features

    def _choose_features(self) -> tuple[np.ndarray, bool]:
        """The working set, and whether it probably holds every column that the optimum uses."""
        problem, design = self.problem, self.problem.design
        if self._is_narrow:
            return np.arange(design.n_features), True
        margins = problem.penalty.margins(self.point.risk_gradient)[: design.n_features]
        is_chosen = self.point.support[: design.n_features]
        is_candidate = margins <= self._band * problem.penalty.l1[: design.n_features, 0]
        candidates, n_used = np.flatnonzero(is_candidate & ~is_chosen), int(is_chosen.sum())
        room = max(n_used, _MIN_JOINING_DENSE if is_dense(design) else _MIN_JOINING_SPARSE)
        is_new = margins < 0
        is_new[self._features] = False
        is_settled = np.count_nonzero(is_new) <= (room if self._is_near else n_used / 20)
        if len(candidates) > room:
            distances = margins[candidates] / (problem.norms[candidates] + 1e-300)
            candidates = candidates[np.argpartition(distances, room)[:room]]
        is_chosen[candidates] = True
        is_chosen[0] |= not is_chosen.any()  # So that no design is empty.
        self._band = _MIN_BAND
        return np.flatnonzero(is_chosen), bool(is_settled)

    def _prepare(
        self, features: np.ndarray, rows: np.ndarray
    ) -> tuple[LinearProblem, GramModel | CoordinateModel]:
        """The problem of these features alone, and the model that suits it."""
        problem = self.problem
        if not self._is_narrow:
            if not np.array_equal(features, self._features):
                self._working_design = by_columns(problem.design, features)
            penalty, moments = problem.penalty.select(rows), problem.moments[rows]
            problem = replace(
                problem, design=self._working_design, penalty=penalty, moments=moments
            )
        uses_gram = self._is_narrow or self._is_gram_cheaper(problem)
        model = self._gram if uses_gram else self._coordinates
        model.set_problem(problem, features, same_risk=model is self._model)
        self._model, self._features = model, features
        return problem, model

    def _is_gram_cheaper(self, problem: LinearProblem) -> bool:
        """A Hessian is affordable once the sweeps for one problem have cost as much as a few."""
        self._gram_passes = max(self._gram_passes, self._coordinates.n_sweeps)
        return GramModel.build_cost(problem) <= self._gram_passes

    def _iterate(
        self,
        problem: LinearProblem,
        model: GramModel | CoordinateModel,
        point: Iterate,
        reduction: float,
    ) -> Iterate:
        """Step to the model's minimum, or as far towards it as lowers the objective."""
        self.n_iter += 1
        trial = model.propose(point, self._damping, reduction)
        move = trial.coefficients - point.coefficients
        added = problem.penalty.change(point.coefficients, trial.coefficients)
        slope, end_slope = (float(np.vdot(p.risk_gradient, move)) + added for p in (point, trial))
        change, step = trial.risk - point.risk + added, 1.0
        if abs(change) < 1e-11 * abs(point.risk):  # Values this close are mostly rounding error.
            change = (slope + end_slope) / 2
        if not -np.inf < slope < 0:
            step = 0.0
        elif not (change <= slope / 10 or (end_slope <= 0 and np.isfinite(change))):
            # The penalty lies under its chord, so this smooth function bounds the objective.
            def probe(step: float) -> tuple[float, float]:
                risk, slope = problem.risk_on_line(point.scores, trial.scores, step)
                return risk + step * added, slope + added

            step = search_line(probe, (point.risk, slope), (trial.risk + added, end_slope), 0.1)
            trial = problem.evaluate(point.coefficients + min(step, 1.0) * move)
        if step == 0:
            if not model.discard():
                self._damping = max(self._damping, 1e-10 * self.mean_hessian) * 100
                self._n_stalls += 1
            return point
        if model.learn(point, trial, -slope, step < 1) and step < 0.3:
            self._damping = max(self._damping, 1e-10 * self.mean_hessian) * min(1 / step, 1e3)
        elif step >= 1:
            self._damping = max(self._damping / 10, self._min_damping)
        return trial

    def _track_stalling(
        self, problem: LinearProblem, before: Iterate, after: Iterate, estimate: float
    ) -> bool:
        added = problem.penalty.change(before.coefficients, after.coefficients)
        fall = before.risk - after.risk - added
        if estimate < 0.8 * self._least_estimate or fall > 1e-14 * abs(before.risk):
            self._least_estimate, self._n_stalls = estimate, 0
        else:
            self._n_stalls += 1
        return self._n_stalls < _MAX_STALLS

    def _with_other_columns(self, point: Iterate, rows: np.ndarray) -> Iterate:
        """The working set's point as one of the whole problem."""
        problem, design = self.problem, self.problem.design
        if self._is_narrow:
            return point
        coefficients, gradient = np.zeros((2, design.width, problem.rank))
        _, weighted = problem.weighted_gradients(point.scores)
        if isinstance(design, ColumnDesign):  # The working set's columns need not be read again.
            others = np.delete(np.arange(design.width), rows)
            gradient[others] = design.select(others).transposed_times(weighted)[: len(others)]
        else:
            gradient = design.transposed_times(weighted)
        coefficients[rows], gradient[rows] = point.coefficients, point.risk_gradient
        return Iterate(coefficients, point.scores, point.risk, gradient)
