"""Classification losses of probabilities: shape (n, k), or (n,) for the second of two classes."""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np

from starhull._runtime import InputError, log
from starhull.losses._base import Constants, Interval, Loss
from starhull.losses._margins import Logistic, Softmax
from starhull.losses._objective import LogitObjective, Objective
from starhull.losses._residuals import Squared


@dataclass(frozen=True)
class NegativeLog(Loss):
    """-log(scale * p + offset), where p is the probability given to the observed class."""

    scale: float
    offset: float
    smooth = True

    def value(self, prediction: Any, y: Any) -> Any:
        return -log(self.scale * prediction + self.offset)

    def gradient(self, prediction: Any, y: Any) -> Any:
        return -self.scale / (self.scale * prediction + self.offset)

    def hessian(self, prediction: Any, y: Any) -> Any:
        return self.gradient(prediction, y) ** 2


def observed_probability(prediction: Any, y: Any) -> tuple[np.ndarray, int]:
    """Each row's probability of its own class, in float64, and the number of classes."""
    prediction = np.asarray(prediction)
    if prediction.ndim < 2:
        return abs(prediction - (1.0 - np.asarray(y, dtype=np.float64))), 2
    return prediction[np.arange(len(y)), y].astype(np.float64), prediction.shape[1]


@dataclass(frozen=True)
class Log(Loss):
    """The log loss of (1 - floor) p + floor / k, for k classes.

    The floor bounds the loss by log(k / floor), and is the same for every dtype.

    Examples
    --------
    >>> Log(floor=0.01).value([0.0, 0.5], [1, 1]).round(3)
    array([5.298, 0.693])
    """

    floor: float = 1e-6
    task = "classification"
    takes = "probabilities"
    multiclass = True
    smooth = True
    domain = (0.0, 1.0)

    def __post_init__(self) -> None:
        if not 1e-50 <= self.floor < 1:
            raise InputError(f"Log needs 1e-50 <= floor < 1; got {self.floor}. Try 1e-6.")

    def _objective(self, n_classes: int) -> Objective:
        return LogitObjective(self, Softmax() if n_classes > 2 else Logistic())

    def negative_log(self, n_classes: int) -> NegativeLog:
        return NegativeLog(1.0 - self.floor, self.floor / n_classes)

    def value(self, prediction: Any, y: Any) -> Any:
        observed, n_classes = observed_probability(prediction, y)
        return self.negative_log(n_classes).value(observed, y)

    def gradient(self, prediction: Any, y: Any) -> Any:
        observed, n_classes = observed_probability(prediction, y)
        slope = self.negative_log(n_classes).gradient(observed, y)
        if np.ndim(prediction) < 2:
            return slope * (2.0 * np.asarray(y) - 1.0)
        return slope[:, None] * np.equal.outer(y, np.arange(n_classes))

    def hessian(self, prediction: Any, y: Any) -> Any:
        return self.gradient(prediction, y) ** 2

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        negative_log = self.negative_log(n_classes)
        lowest = min(predictions[0], 1 - predictions[1]) if n_classes == 2 else predictions[0]
        return Constants(
            range=float(negative_log.value(lowest, None)),
            lipschitz=-negative_log.gradient(lowest, None),
            smoothness=negative_log.hessian(lowest, None),
            # With more classes the loss is flat along those that were not observed.
            strong_convexity=negative_log.scale**2 if n_classes == 2 else 0.0,
            exp_concavity=1.0,
            self_concordance=1.0,
        )


@dataclass(frozen=True)
class Brier(Loss):
    """The squared error of the probabilities, summed over classes.

    As in scikit-learn, two classes count once: the loss is (p - y)^2.
    """

    task = "classification"
    takes = "probabilities"
    multiclass = True
    smooth = True
    domain = (0.0, 1.0)

    def value(self, prediction: Any, y: Any) -> Any:
        outcomes, scale = _outcomes(prediction, y)
        errors = scale * Squared().value(prediction, outcomes)
        return errors if errors.ndim < 2 else errors.sum(axis=1)

    def gradient(self, prediction: Any, y: Any) -> Any:
        outcomes, scale = _outcomes(prediction, y)
        return scale * Squared().gradient(prediction, outcomes)

    def hessian(self, prediction: Any, y: Any) -> Any:
        return Squared().hessian(prediction, y)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        if n_classes == 2:
            return Squared().constants(predictions, (0, 1))
        return Constants(2.0, 2 * sqrt(2), 2.0, 2.0, 0.25, 0.0)


def _outcomes(prediction: Any, y: Any) -> tuple[np.ndarray, float]:
    """y in the shape of the prediction, and the weight of each of its entries."""
    if np.ndim(prediction) < 2:
        return np.asarray(y, dtype=np.float64), 1.0
    n_classes = np.shape(prediction)[1]
    return np.equal.outer(y, np.arange(n_classes)) * 1.0, 0.5 if n_classes == 2 else 1.0
