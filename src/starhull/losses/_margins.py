"""Classification losses of scores. With two classes the margin is z = s for y = 1, else -s."""

from dataclasses import dataclass
from math import inf, sqrt
from typing import Any

import numpy as np

from starhull._runtime import exp, log, log1p, where
from starhull.losses._base import Constants, Interval, Loss
from starhull.losses._rounded import RoundedHinge


def _largest_score(predictions: Interval) -> float:
    return max(-predictions[0], predictions[1])


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + e^-z): the log loss of a logit."""

    task = "classification"
    takes = "scores"
    smooth = True
    attains_minimum = False

    def value(self, prediction: Any, y: Any) -> Any:
        margin = (2.0 * y - 1.0) * prediction
        return where(margin < 0, -margin, 0.0) + log1p(exp(-abs(prediction)))

    def gradient(self, prediction: Any, y: Any) -> Any:
        sign, odds = 2.0 * y - 1.0, exp(-abs(prediction))
        return where(sign * prediction < 0, 1.0, odds) * (1.0 / (1.0 + odds)) * -sign

    def hessian(self, prediction: Any, y: Any) -> Any:
        odds = exp(-abs(prediction))
        return odds * (1.0 / (1.0 + odds)) ** 2

    def conjugate(self, slope: Any, y: Any) -> Any:
        miss = (1.0 - 2.0 * y) * slope
        inside = (miss > 0) & (miss < 1)
        safe = where(inside, miss, 0.5)
        entropy = safe * log(safe) + (1.0 - safe) * log1p(-safe)
        return where(inside, entropy, where((miss == 0) | (miss == 1), 0.0, inf))

    def _score_of_mean(self, mean: float) -> float:
        return float(log(max(mean, 1e-15) / max(1 - mean, 1e-15)))

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        largest = _largest_score(predictions)
        return Constants(
            range=largest,
            lipschitz=float(self.gradient(largest, 0)),
            smoothness=0.25,
            strong_convexity=float(self.hessian(largest, 0)),
            exp_concavity=float(exp(-largest)),
            self_concordance=float(exp(largest / 2) - exp(-largest / 2)) / 2,
        )


@dataclass(frozen=True)
class Softmax(Loss):
    """logsumexp(s) - s[y]: the log loss of k logits, of shape (n, k)."""

    task = "classification"
    takes = "scores"
    binary = False
    multiclass = True
    smooth = True
    attains_minimum = False

    def value(self, prediction: Any, y: Any) -> Any:
        shifted = prediction - prediction.max(axis=1, keepdims=True)
        return log(exp(shifted).sum(axis=1)) - shifted[np.arange(len(y)), y]

    def gradient(self, prediction: Any, y: Any) -> Any:
        gradient = exp(prediction - prediction.max(axis=1, keepdims=True))
        gradient /= gradient.sum(axis=1, keepdims=True)
        gradient[np.arange(len(y)), y] -= 1
        return gradient

    def conjugate(self, slope: Any, y: Any) -> Any:
        probabilities = np.array(slope, dtype=np.float64)
        probabilities[np.arange(len(y)), y] += 1
        entropy = (probabilities * log(where(probabilities > 0, probabilities, 1.0))).sum(axis=1)
        # They come from a subtraction, so they form a distribution only up to rounding.
        sums_to_one = abs(probabilities.sum(axis=1) - 1) < 1e-12
        return where(sums_to_one & (probabilities.min(axis=1) >= -1e-15), entropy, inf)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        worst_odds = (n_classes - 1) * float(exp(predictions[1] - predictions[0]))
        return Constants(
            range=float(log1p(worst_odds)),
            lipschitz=sqrt(2),
            smoothness=0.5,
            exp_concavity=1 / worst_odds,
            self_concordance=sqrt(1 + worst_odds) / 2,
        )


@dataclass(frozen=True)
class Hinge(Loss):
    """max(0, 1 - z)."""

    task = "classification"
    takes = "scores"

    def value(self, prediction: Any, y: Any) -> Any:
        shortfall = 1.0 - (2.0 * y - 1.0) * prediction
        return where(shortfall < 0, 0.0, shortfall)

    def gradient(self, prediction: Any, y: Any) -> Any:
        sign = 2.0 * y - 1.0
        return where(sign * prediction < 1, -sign, 0.0)

    def conjugate(self, slope: Any, y: Any) -> Any:
        pull = (1.0 - 2.0 * y) * slope
        return where((pull >= 0) & (pull <= 1), -pull, inf)

    def _rounded(self, width: float) -> Loss:
        return RoundedHinge(width)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        return Constants(1 + _largest_score(predictions), 1.0)


@dataclass(frozen=True)
class SquaredHinge(Loss):
    """max(0, 1 - z)^2."""

    task = "classification"
    takes = "scores"
    smooth = True

    def value(self, prediction: Any, y: Any) -> Any:
        return self.gradient(prediction, y) ** 2 / 4

    def gradient(self, prediction: Any, y: Any) -> Any:
        sign = 2.0 * y - 1.0
        return where(sign * prediction > 1, 0.0, 2.0 * (prediction - sign))

    def hessian(self, prediction: Any, y: Any) -> Any:
        return where((2.0 * y - 1.0) * prediction > 1, 0.0, 2.0)

    def conjugate(self, slope: Any, y: Any) -> Any:
        pull = (1.0 - 2.0 * y) * slope
        return where(pull >= 0, pull * (pull / 4 - 1.0), inf)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        largest = 1 + _largest_score(predictions)
        is_quadratic = largest <= 2
        return Constants(
            range=largest**2,
            lipschitz=2 * largest,
            smoothness=2.0,
            strong_convexity=2.0 if is_quadratic else 0.0,
            exp_concavity=1 / (2 * largest**2),
            self_concordance=0.0 if is_quadratic else inf,
        )
