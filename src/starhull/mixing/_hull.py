"""The best weights on a set of candidates, with a bound on how far they are from optimal."""

from dataclasses import dataclass
from functools import cache
from operator import add
from typing import Any

import numpy as np
from scipy.optimize import brentq

from starhull._runtime import in_first_part, over_parts, per_part
from starhull.losses import Loss
from starhull.mixing._sample import Blend, Sample

_MAX_STEPS = 500
_MAX_ENTERING = 16  # Candidates that may join in one round.


@dataclass(frozen=True)
class _Smoothed:
    """A loss averaged over prediction +- bandwidth, so that Newton's method can pass its kinks.

    With s the slope of the chord across that window, convexity gives, for every x,
    loss(x) >= loss(p) + s (x - p) - slack, where slack is the chord's height above loss(p).
    At bandwidth 0 this is the loss itself.
    """

    loss: Loss
    y: np.ndarray
    bandwidth: float

    def gradient(self, prediction: np.ndarray) -> np.ndarray:
        if self.bandwidth == 0:
            return np.asarray(self.loss.gradient(prediction, self.y))
        low, high = self._window(prediction)
        below, above = self.loss.gradient(low, self.y), self.loss.gradient(high, self.y)
        chord = (self.loss.value(high, self.y) - self.loss.value(low, self.y)) / (high - low)
        return np.where(below == above, below, np.clip(chord, below, above))

    def curvature(self, prediction: np.ndarray) -> np.ndarray:
        if self.bandwidth == 0:
            curvature = self.loss.hessian(prediction, self.y)
        else:
            low, high = self._window(prediction)
            change = self.loss.gradient(high, self.y) - self.loss.gradient(low, self.y)
            curvature = change / (high - low)
        return np.where(np.isfinite(curvature) & (curvature > 0), curvature, 0.0)

    def slack(self, prediction: np.ndarray) -> np.ndarray:
        if self.bandwidth == 0:
            return np.zeros(len(prediction))
        low, high = self._window(prediction)
        chord = (self.loss.value(low, self.y) + self.loss.value(high, self.y)) / 2
        return np.maximum(chord - self.loss.value(prediction, self.y), 0.0)

    def _window(self, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.loss.domain
        half = np.clip(np.minimum(prediction - low, high - prediction) / 2, 0, self.bandwidth)
        return prediction - half, prediction + half


def best_weights(
    sample: Sample, start: Blend, allowed: np.ndarray, costs: np.ndarray, tolerance: float
) -> tuple[Blend, float]:
    """Minimise risk(blend) + <weights, costs> over blends of the `allowed` candidates.

    Newton steps move the members' weights, and the candidates with the steepest descent join
    them. Returns the blend and its gap: convexity puts the optimum above the tangent plane,
    which is lowest at one of the candidates.
    """
    blend = best = start
    prediction = sample.predict(blend)
    bandwidth = _first_bandwidth(sample, prediction, allowed)
    smallest_bandwidth, upper, lower = bandwidth * 1e-11, np.inf, -np.inf
    for _ in range(_MAX_STEPS):
        loss = per_part(_Smoothed, sample.loss, sample.y, bandwidth)
        cost, slopes = float(blend.weights @ costs[blend.members]), np.full(len(costs), np.inf)
        risk, slopes[allowed], slack = over_parts(
            _tangent, sample, loss, prediction, allowed, merge=(add, add, add)
        )
        objective = risk + cost
        if objective <= upper:
            best, upper = blend, objective
        slopes += costs - cost
        descent = -slopes.min()
        lower = np.fmax(lower, objective - descent - slack)
        if upper - lower <= tolerance:
            break
        moved = None
        if not descent <= slack:
            moved = _newton_step(sample, loss, blend, prediction, slopes, costs)
        if moved is not None:
            blend, prediction = moved, sample.predict(moved)
        elif bandwidth > smallest_bandwidth:
            bandwidth /= 4
        else:
            break
    return best, max(0.0, float(upper - lower))


def _tangent(
    sample: Sample, loss: _Smoothed, prediction: np.ndarray, allowed: np.ndarray
) -> tuple[float, np.ndarray, float]:
    """The risk, its slope towards each allowed candidate, and the smoothing's mean slack."""
    slopes = sample.inner_products(prediction, allowed, loss.gradient(prediction))
    slack = float(np.sum(sample.weights * loss.slack(prediction)) / sample.count)
    return sample.risk(prediction), slopes, slack


def _first_bandwidth(sample: Sample, prediction: np.ndarray, allowed: np.ndarray) -> float:
    """A tenth of the candidates' mean disagreement, or 0 where smoothing does not apply."""
    if not sample.is_scalar:
        return 0.0
    if sample.loss.smooth and np.isfinite(in_first_part(_hessian_at_target, sample.loss, sample.y)):
        return 0.0
    distances = over_parts(_distances, sample, prediction, allowed)
    return float(np.median(distances[distances > 0])) / 10 if distances.any() else 0.0


def _hessian_at_target(loss: Loss, y: np.ndarray) -> float:
    """Infinite for a p-loss with p < 2, which Newton's method treats better as a kink."""
    return np.max(loss.hessian(y[:1], y[:1]))


def _distances(sample: Sample, prediction: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    def add_up(group: slice, rows: slice) -> np.ndarray:
        return np.abs(sample.block(allowed[group], rows) - prediction[rows]).sum(axis=1)

    return sample.means(allowed, add_up)


def _newton_step(
    sample: Sample,
    loss: _Smoothed,
    blend: Blend,
    prediction: np.ndarray,
    slopes: np.ndarray,
    costs: np.ndarray,
) -> Blend | None:
    """The blend after one damped step, or None if rounding leaves no descent."""
    steepest = np.argsort(slopes, kind="stable")[: len(blend.members) + _MAX_ENTERING]
    entering = steepest[(slopes[steepest] < 0) & ~np.isin(steepest, blend.members)][:_MAX_ENTERING]
    members = np.concatenate([blend.members, entering])
    weights = np.concatenate([blend.weights, np.zeros(len(entering))])
    hessian = over_parts(_hessian, sample, loss, prediction, members)
    change = _minimise_quadratic(hessian, slopes[members], weights) - weights
    if not slopes[members] @ change < 0:
        return None
    direction = sample.displacement(prediction, members, change)
    weighted, penalty = per_part(_weighted, sample, direction), change @ costs[members]

    @cache  # The root finder evaluates the end points a second time.
    def slope(step: float) -> float:
        gradient = per_part(_Smoothed.gradient, loss, prediction + step * direction)
        total = over_parts(np.sum, gradient * weighted)
        return float(np.nan_to_num(total, nan=1e300, posinf=1e300)) / sample.count + penalty

    if not slope(0.0) < 0:
        return None
    # By convexity the full step descends if the slopes at 1/2 and 1 do on average.
    step = 1.0 if slope(0.5) + slope(1.0) <= 0 else brentq(slope, 0, 1, xtol=1e-15, rtol=1e-3)
    moved = weights + step * change
    if np.array_equal(moved, weights):
        return None
    return Blend(members[moved > 0], moved[moved > 0] / moved[moved > 0].sum())


def _weighted(sample: Sample, values: np.ndarray) -> np.ndarray:
    return (values.T * sample.weights).T


def _hessian(sample: Sample, loss: _Smoothed, prediction: Any, members: np.ndarray) -> np.ndarray:
    """Second derivatives of the risk along the directions from the prediction to the members."""
    curvature = loss.curvature(prediction) if prediction.ndim == 1 else loss.gradient(prediction)

    def hessian_times(directions: np.ndarray, rows: slice) -> np.ndarray:
        if prediction.ndim == 1:
            return directions * (curvature[rows] * sample.weights[rows])
        epsilon = 1e-6
        shifted = [
            sample.loss.gradient(prediction[rows] + epsilon * d, loss.y[rows]) for d in directions
        ]
        return (np.array(shifted) - curvature[rows]) * (sample.weights[rows, None] / epsilon)

    def add_task(task: slice) -> np.ndarray:
        total = np.zeros((len(members), len(members)))
        for rows in sample.cut_blocks(task, len(members)):
            directions = sample.block(members, rows) - prediction[rows]
            products = hessian_times(directions, rows).reshape(len(members), -1)
            total += directions.reshape(len(members), -1) @ products.T
        return total

    total = np.sum(sample.pool.map(add_task, sample.cut_rows(len(members), 8)), axis=0)
    return (total + total.T) / (2 * sample.count)


def _minimise_quadratic(hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Minimise <gradient, d> + <d, hessian d> / 2 over weights start + d, by active sets.

    One weight is freed at a time, the lowest index first on a tie, so the result is sparse.
    """
    size = len(start)
    # A slight ridge, in each weight's own scale, settles flat directions.
    ridge = 1e-10 * np.abs(np.diag(hessian)) + 1e-12 * np.abs(gradient).max() + 1e-300
    hessian = hessian + np.diag(ridge)
    weights, free = start.copy(), start > 0
    for _ in range(20 * size):
        index = np.flatnonzero(free)
        slopes = gradient + hessian @ (weights - start)
        # The heaviest member absorbs the change in the others, which keeps the sum at 1.
        basis = np.delete(np.eye(len(index)), np.argmax(weights[index]), axis=1)
        basis[np.argmax(weights[index])] = -1.0
        reduced = basis.T @ hessian[np.ix_(index, index)] @ basis
        change = basis @ np.linalg.solve(reduced, -basis.T @ slopes[index])
        max_steps = np.where(change < 0, weights[index] / np.maximum(-change, 1e-300), np.inf)
        blocker = np.argmin(max_steps)
        weights[index] = np.maximum(weights[index] + min(1.0, max_steps[blocker]) * change, 0.0)
        if max_steps[blocker] < 1:
            weights[index[blocker]], free[index[blocker]] = 0.0, False
            continue
        slopes = gradient + hessian @ (weights - start)
        descents = np.where(free, 0.0, slopes - slopes @ weights)
        if descents.min() >= -1e-12 * np.abs(gradient).max():
            break
        free[np.argmin(descents)] = True
    return weights
