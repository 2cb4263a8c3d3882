"""Proximal Newton steps by coordinate descent on the columns themselves, with no Hessian formed.

Each sweep is followed by Anderson's extrapolation from the last few, as in Bertrand and Massias
(2021), which is kept if it lowers the model.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.special import softmax

from starhull._runtime import raise_if_late
from starhull.solvers._column_kernels import Coordinates, add_columns, descend_columns
from starhull.solvers._columns import ColumnDesign
from starhull.solvers._curvature import curvature_at
from starhull.solvers._problem import Iterate, LinearProblem

_MEMORY = 6  # The sweeps that Anderson's extrapolation combines.
_MAX_SWEEPS = 60  # Of one model.
_SWEEPS_PER_MODEL = 2  # What it costs to make a model, and to evaluate its minimum.


class CoordinateModel:
    """`n_sweeps` counts the work done, so that the caller can tell when a Hessian would pay."""

    def __init__(self) -> None:
        self.n_sweeps = 0

    def set_problem(self, problem: LinearProblem, features: np.ndarray, same_risk: bool) -> None:
        self.problem = problem

    def propose(self, point: Iterate, damping: float, reduction: float) -> Iterate:
        """Descend the damped model until its steps have shrunk by the factor `reduction`."""
        model = _Quadratic(self.problem, point, damping)
        history, goal, last = _Anderson(len(model.state)), 0.0, 0.0
        self.n_sweeps += _SWEEPS_PER_MODEL
        for _ in range(_MAX_SWEEPS):
            raise_if_late()
            self.n_sweeps += 1
            steps = model.sweep()
            decrement = float(steps @ steps)
            goal = goal or reduction**2 * decrement
            # The steps measure the error before the sweep, which has since shrunk once more.
            if not decrement * min(1.0, max(decrement / (last or decrement or 1.0), 0.1)) > goal:
                break
            last = decrement
            if (extrapolated := history.extrapolate(model.state, steps)) is not None:
                model.try_state(extrapolated)
        # Extrapolation magnifies the rounding in the moves, so the scores are computed afresh.
        return self.problem.evaluate(model.split(model.state)[0].T.copy())

    def learn(self, before: Iterate, after: Iterate, decrease: float, was_cut: bool) -> bool:
        """The model is always made from the exact Hessian, so there is nothing to learn."""
        return True

    def discard(self) -> bool:
        return False


class _Quadratic:
    """The model at a point. `state` holds the coefficients and then the moves, score by score."""

    def __init__(self, problem: LinearProblem, point: Iterate, damping: float) -> None:
        design, penalty = problem.design, problem.penalty
        assert isinstance(design, ColumnDesign)
        self.problem, self.design, self.point = problem, design, point
        self.origin = np.ascontiguousarray(point.coefficients.T)
        self.gradient = np.ascontiguousarray(point.risk_gradient.T)
        self.state = np.concatenate([self.origin.ravel(), np.zeros(point.scores.size)])
        if problem.is_softmax:
            self.probs = np.ascontiguousarray(softmax(point.scores, axis=1).T)
            self.hessians = problem.weights * self.probs * (1 - self.probs)
        else:
            self.hessians = curvature_at(problem, point.scores).traces[None]
        self.is_uniform = problem.is_quadratic and np.ptp(self.hessians) == 0
        self.damping = damping * problem.moments + 1e-300
        sums, squares = np.stack([design.moments(row) for row in self.hessians], axis=1)
        self.inverses = design.intercept / (squares[:, -1] + self.damping[-1])
        diagonal = np.maximum(squares - sums**2 * self.inverses[:, None], 1e-12 * squares)
        diagonal += self.damping
        diagonal[:, design.n_features :] = squares[:, design.n_features :] + self.damping[-1]
        self.scales = np.sqrt(diagonal)
        low, high, l2 = (array[:, 0] for array in (*penalty.slopes, penalty.l2))
        self.models = [
            Coordinates(self.gradient[k], sums[k], diagonal[k], self.damping, origin, low, high, l2)
            for k, origin in enumerate(self.origin)
        ]

    def split(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, rank = self.origin.size, len(self.origin)
        return state[:size].reshape(rank, -1), state[size:].reshape(rank, -1)

    def sweep(self) -> np.ndarray:
        """Update every coefficient once. Returns the steps, scaled by their curvature."""
        design, (coefficients, moves) = self.design, self.split(self.state)
        before = coefficients.copy()
        for k, model in enumerate(self.models):
            score_moves, hessians = moves[k], self.hessians[k]
            if self.problem.is_softmax:  # A class's score counts against the others' mean.
                others = np.arange(len(moves)) != k
                probs = self.probs[others]
                mean = np.einsum("ki,ki->i", probs, moves[others]) / (probs.sum(axis=0) + 1e-300)
                score_moves -= mean
            gradient = model.gradient[-1] + hessians @ score_moves
            gradient += model.damping[-1] * (coefficients[k, -1] - model.origin[-1])
            columns = design.transposed, design.shift, design.columns
            rows = hessians[0] if self.is_uniform else hessians
            intercept = gradient, self.inverses[k]
            step = descend_columns(*columns, model, rows, intercept, coefficients[k], score_moves)
            score_moves += step + mean if self.problem.is_softmax else step
            coefficients[k, design.n_features :] += step
        return ((coefficients - before) * self.scales).ravel()

    def try_state(self, state: np.ndarray) -> None:
        """Move there if that lowers the model, without changing a sign or leaving a zero."""
        design, (coefficients, moves) = self.design, self.split(state)
        low, high = self.problem.penalty.slopes
        crosses = (coefficients * self.split(self.state)[0] <= 0) & (low < high).T
        for amounts, out in zip(-coefficients * crosses, moves, strict=True):
            add_columns(design.transposed, design.shift, design.columns, amounts, out)
        coefficients[crosses] = 0.0
        current = self._value(self.state)
        if self._value(state) <= current + 1e-13 * abs(current):
            self.state = state

    def _value(self, state: np.ndarray) -> float:
        coefficients, moves = self.split(state)
        if self.problem.is_softmax:
            centred = moves - np.einsum("ki,ki->i", self.probs, moves)
            curved = np.vdot(self.probs * self.problem.weights * centred, centred)
        else:
            curved = np.vdot(self.hessians * moves, moves)
        steps = coefficients - self.origin
        linear = np.vdot(self.gradient + self.damping / 2 * steps, steps)
        return linear + curved / 2 + self.problem.penalty.change(self.origin.T, coefficients.T)


class _Anderson:
    """The affine combination of the last states whose steps, so combined, are shortest."""

    def __init__(self, size: int) -> None:
        self._states, self._steps = np.empty((_MEMORY, size)), np.empty((0, 0))
        self._products, self._n_seen = np.empty((_MEMORY, _MEMORY)), 0

    def extrapolate(self, state: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
        if self._n_seen == 0:
            self._steps = np.empty((_MEMORY, len(steps)))
        slot, self._n_seen = self._n_seen % _MEMORY, self._n_seen + 1
        count = min(self._n_seen, _MEMORY)
        self._states[slot], self._steps[slot] = state, steps
        self._products[slot, :count] = self._products[:count, slot] = self._steps[:count] @ steps
        if count < 2:
            return None
        products = self._products[:count, :count] * (1 + 1e-10 * np.eye(count))
        _, weights, failed = lapack.dposv(products, np.ones(count))
        return None if failed else weights / weights.sum() @ self._states[:count]
