"""Regression losses of the residual r = prediction - y, and one of its logarithms."""

from dataclasses import dataclass, replace
from math import inf, nan
from typing import Any, Self

import numpy as np

from starhull._runtime import InputError, clip, log, power, where
from starhull.graph import Clip, Function, Part, Rescale, chain
from starhull.losses._base import Constants, Interval, Loss, Modulus
from starhull.losses._objective import IdentityObjective, Objective, standard_deviation
from starhull.losses._rounded import RoundedPinball, RoundedPower

_MIN_RESIDUAL = 0.1  # Of standardised targets. Learners treat a loss as a parabola inside it.
_QUANTILE_WIDTH = 0.04  # The same for a quantile, which a wider parabola would push outwards.


def _largest_residual(predictions: Interval, targets: Interval) -> float:
    return max(predictions[1] - targets[0], targets[1] - predictions[0])


@dataclass(frozen=True)
class Squared(Loss):
    """The squared error r^2."""

    smooth = True

    def value(self, prediction: Any, y: Any) -> Any:
        return (prediction - y) ** 2

    def gradient(self, prediction: Any, y: Any) -> Any:
        return 2.0 * (prediction - y)

    def hessian(self, prediction: Any, y: Any) -> Any:
        return 2.0 + 0.0 * prediction

    def conjugate(self, slope: Any, y: Any) -> Any:
        return slope * (y + slope / 4)

    @property
    def _degree(self) -> float:
        return 2.0

    def _objective(self, n_classes: int) -> Objective:
        return IdentityObjective(self, self)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        largest = _largest_residual(predictions, targets)
        return Constants(largest**2, 2 * largest, 2.0, 2.0, 1 / (2 * largest**2), 0.0)


@dataclass(frozen=True)
class Power(Loss):
    """The p-loss |r|^p, for 1 < p < infinity."""

    p: float
    smooth = True

    def __post_init__(self) -> None:
        if not 1 < self.p < inf:
            raise InputError(f"Power needs 1 < p < infinity; got {self.p}. For p = 1 use Absolute.")

    def value(self, prediction: Any, y: Any) -> Any:
        return power(abs(prediction - y), self.p)

    def gradient(self, prediction: Any, y: Any) -> Any:
        return where(prediction < y, -self.p, self.p) * power(abs(prediction - y), self.p - 1.0)

    def hessian(self, prediction: Any, y: Any) -> Any:
        return self.p * (self.p - 1.0) * power(abs(prediction - y), self.p - 2.0)

    def conjugate(self, slope: Any, y: Any) -> Any:
        return slope * y + (self.p - 1.0) * power(abs(slope) / self.p, self.p / (self.p - 1.0))

    @property
    def _degree(self) -> float:
        return self.p

    def _rounded(self, width: float) -> Loss:
        return RoundedPower(width, self.p)

    def _objective(self, n_classes: int) -> Objective:
        return IdentityObjective(self, Squared()) if self.p == 2 else _PowerObjective(self, self)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        p, largest = self.p, _largest_residual(predictions, targets)
        if p == 2:
            return Squared().constants(predictions, targets)
        size, edge_curvature = float(power(largest, p)), float(self.hessian(largest, 0.0))
        modulus = Modulus(self._uniform_convexity(), p, "prediction") if p > 2 else None
        return Constants(
            range=size,
            lipschitz=float(self.gradient(largest, 0.0)),
            smoothness=edge_curvature if p > 2 else inf,
            strong_convexity=edge_curvature if p < 2 else 0.0,
            exp_concavity=(p - 1) / (p * size),
            uniform_convexity=modulus,
        )

    def _uniform_convexity(self) -> float:
        """The least height of |r|^p above a tangent at distance 1."""
        p, t = self.p, np.linspace(0, 0.5, 200_001)
        heights = (1 - t) ** p - t**p + p * t ** (p - 1)
        lowest = int(np.argmin(heights))
        # Step under the grid's minimum by its own resolution, so that this stays a lower bound.
        return float(2 * heights[lowest] - heights[max(0, lowest - 1) : lowest + 2].max())


@dataclass(frozen=True)
class Huber(Loss):
    """r^2 / 2 while |r| <= delta, and linear beyond."""

    delta: float = 1.0
    smooth = True

    def __post_init__(self) -> None:
        if not 0 < self.delta < inf:
            raise InputError(f"Huber needs a positive, finite delta; got {self.delta}.")

    def value(self, prediction: Any, y: Any) -> Any:
        size = abs(prediction - y)
        inner = where(size > self.delta, self.delta, size)
        return inner * (size - inner / 2)

    def gradient(self, prediction: Any, y: Any) -> Any:
        return clip(prediction - y, -self.delta, self.delta)

    def hessian(self, prediction: Any, y: Any) -> Any:
        return where(abs(prediction - y) <= self.delta, 1.0, 0.0)

    def conjugate(self, slope: Any, y: Any) -> Any:
        return where(abs(slope) <= self.delta, slope * (y + slope / 2), inf)

    def _rounded(self, width: float) -> Loss:
        return RoundedPinball(1.0 + width, -self.delta, self.delta)

    def _objective(self, n_classes: int) -> Objective:
        return _RobustObjective(self, self)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        largest = _largest_residual(predictions, targets)
        if largest <= self.delta:
            return Constants(largest**2 / 2, largest, 1.0, 1.0, 1 / largest**2, 0.0)
        return Constants(self.delta * (largest - self.delta / 2), self.delta, 1.0)


@dataclass(frozen=True)
class Absolute(Loss):
    """The absolute error |r|."""

    def value(self, prediction: Any, y: Any) -> Any:
        return abs(prediction - y)

    def gradient(self, prediction: Any, y: Any) -> Any:
        return where(prediction > y, 1.0, where(prediction < y, -1.0, 0.0))

    def conjugate(self, slope: Any, y: Any) -> Any:
        return where(abs(slope) <= 1.0, slope * y, inf)

    @property
    def _degree(self) -> float:
        return 1.0

    def _rounded(self, width: float) -> Loss:
        return RoundedPinball(width, -1.0, 1.0)

    def _objective(self, n_classes: int) -> Objective:
        return _RobustObjective(self, self)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        return Constants(_largest_residual(predictions, targets), 1.0)


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss, which is least at the target's quantile of this `level`."""

    level: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.level < 1:
            raise InputError(f"Quantile needs 0 < level < 1; got {self.level}.")

    def value(self, prediction: Any, y: Any) -> Any:
        return self.gradient(prediction, y) * (prediction - y)

    def gradient(self, prediction: Any, y: Any) -> Any:
        return where(prediction > y, 1.0 - self.level, where(prediction < y, -self.level, 0.0))

    def conjugate(self, slope: Any, y: Any) -> Any:
        return where((slope >= -self.level) & (slope <= 1.0 - self.level), slope * y, inf)

    @property
    def _degree(self) -> float:
        return 1.0

    def _rounded(self, width: float) -> Loss:
        return RoundedPinball(width, -self.level, 1.0 - self.level)

    def _objective(self, n_classes: int) -> Objective:
        return _QuantileObjective(self, self)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        steepest = max(self.level, 1 - self.level)
        return Constants(steepest * _largest_residual(predictions, targets), steepest)


@dataclass(frozen=True)
class SquaredLog(Loss):
    """(log(1 + m) - log(1 + y))^2, whose mean is the square of RMSLE. It is not convex in m."""

    smooth = True
    is_convex = False
    domain = (0.0, inf)
    target_domain = (0.0, inf)

    def value(self, prediction: Any, y: Any) -> Any:
        return where(prediction >= 0, log((1.0 + abs(prediction)) / (1.0 + y)) ** 2, nan)

    def gradient(self, prediction: Any, y: Any) -> Any:
        return 2.0 * log((1.0 + prediction) / (1.0 + y)) / (1.0 + prediction)

    def hessian(self, prediction: Any, y: Any) -> Any:
        return 2.0 * (1.0 - log((1.0 + prediction) / (1.0 + y))) / (1.0 + prediction) ** 2

    def _objective(self, n_classes: int) -> Objective:
        return _SquaredLogObjective(self, Squared(), is_surrogate=True)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        largest = float(_largest_residual(*np.log1p([predictions, targets])))
        if largest == inf:
            return Constants()
        least = 1 + predictions[0]
        return Constants(largest**2, 2 * largest / least, 2 * (1 + largest) / least**2)


class _SquaredLogObjective(IdentityObjective):
    """Squared error, of the targets log(1 + y)."""

    def standardize(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Self, Part]:
        logarithms = np.log1p(y)
        standardized, _, rescale = super().standardize(logarithms, weights)
        limit = Clip(np.zeros(1), np.array([logarithms.max() + np.log(2)]))
        minus_one = Rescale(np.ones(1), -np.ones(1))
        return standardized, self, chain(rescale, limit, Function("exp"), minus_one)


class _QuantileObjective(IdentityObjective):
    """The pinball loss, trained with a narrow parabola in place of its kink."""

    predicts_mean = False

    def standardize(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Self, Part]:
        level = self.loss.level  # type: ignore[attr-defined]
        center = np.quantile(y, level, weights=weights, method="inverted_cdf")
        scale = np.median(np.abs(y - np.median(y))) or standard_deviation(y, weights)
        smooth = replace(self, score_loss=self.loss._rounded(_QUANTILE_WIDTH))
        # The parabola is off-centre, which moves the minimum by this much.
        shift = (0.5 - level) * _QUANTILE_WIDTH
        rescale = Rescale(np.array([scale]), np.array([center - shift * scale]))
        return (y - center) / (scale or 1), smooth, rescale

    def gradient_and_hessian(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """The true Hessian is often 0, so this is that of a parabola that lies above the loss."""
        hessian = 1 / np.maximum(2 * np.abs(scores - y[:, None]), _QUANTILE_WIDTH)
        return self.score_loss.gradient(scores, y[:, None]), hessian

    def typical_hessian(self, y: np.ndarray, weights: np.ndarray) -> float:
        return 1.0


class _RobustObjective(IdentityObjective):
    """Huber's loss or the absolute error, which is trained as Huber's with a narrow parabola."""

    predicts_mean = False

    def standardize(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Self, Part]:
        median = np.median(y)
        scale = np.median(np.abs(y - median)) or standard_deviation(y, weights)
        delta = getattr(self.score_loss, "delta", 0.0) / (scale or 1)
        smooth = replace(self, score_loss=Huber(float(np.clip(delta, _MIN_RESIDUAL, 1e6))))
        return (y - median) / (scale or 1), smooth, Rescale(np.array([scale]), np.array([median]))

    def gradient_and_hessian(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """The true Hessian is often 0, so this is that of a parabola that lies above the loss."""
        residuals, delta = scores - y[:, None], self.score_loss.delta  # type: ignore[attr-defined]
        hessian = delta / np.maximum(np.abs(residuals), delta)
        return hessian * residuals, hessian


class _PowerObjective(IdentityObjective):
    predicts_mean = False

    def gradient_and_hessian(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """Newton's step overshoots for p < 2, so there the Hessian is that of a parabola above."""
        loss, sizes = self.score_loss, np.maximum(np.abs(scores - y[:, None]), _MIN_RESIDUAL)
        hessian = np.maximum(loss.hessian(sizes, 0.0), loss.gradient(sizes, 0.0) / sizes)
        return loss.gradient(scores, y[:, None]), hessian

    def typical_hessian(self, y: np.ndarray, weights: np.ndarray) -> float:
        return float(self.score_loss.hessian(0.5, 0.0))
