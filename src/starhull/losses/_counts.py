"""Poisson losses, of the logarithm of the mean and of the mean itself."""

from dataclasses import dataclass
from math import inf, nan
from typing import Any

from starhull._runtime import exp, log, where
from starhull.losses._base import Constants, Interval, Loss
from starhull.losses._objective import LogObjective, Objective


@dataclass(frozen=True)
class Poisson(Loss):
    """Half the Poisson deviance of the score s = log(mean): e^s - y s + y log(y) - y."""

    takes = "scores"
    smooth = True
    attains_minimum = False
    target_domain = (0.0, inf)

    def value(self, prediction: Any, y: Any) -> Any:
        return exp(prediction) - y + y * (log(where(y > 0, y, 1.0)) - prediction)

    def gradient(self, prediction: Any, y: Any) -> Any:
        return exp(prediction) - y

    def hessian(self, prediction: Any, y: Any) -> Any:
        return exp(prediction)

    def conjugate(self, slope: Any, y: Any) -> Any:
        mean = slope + y
        entropies = mean * log(where(mean > 0, mean, 1.0)) - y * log(where(y > 0, y, 1.0))
        return where(mean >= 0, entropies - slope, inf)

    def _objective(self, n_classes: int) -> Objective:
        return LogObjective(PoissonDeviance(), self)

    def _score_of_mean(self, mean: float) -> float:
        return float(log(max(mean, 1e-15)))

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        low, high = float(exp(predictions[0])), float(exp(predictions[1]))
        shortfall = targets[1] - low
        lipschitz = max(high, shortfall)
        return Constants(
            range=(predictions[1] - predictions[0]) * lipschitz,
            lipschitz=lipschitz,
            smoothness=high,
            strong_convexity=low,
            exp_concavity=min(1 / high, low / shortfall**2 if shortfall > 0 else inf),
            self_concordance=float(exp(-predictions[0] / 2)) / 2,
        )


@dataclass(frozen=True)
class PoissonDeviance(Loss):
    """The Poisson deviance of a predicted mean m: 2 (y log(y / m) - y + m).

    Use this one to mix models' predicted counts. It is linear where y = 0, so it has no modulus.
    """

    smooth = True
    domain = (0.0, inf)
    target_domain = (0.0, inf)

    def value(self, prediction: Any, y: Any) -> Any:
        log_ratio = log(where(y > 0, y, 1.0)) - log(where(y > 0, prediction, 1.0))
        return where(prediction >= 0, 2.0 * (y * log_ratio - y + prediction), nan)

    def gradient(self, prediction: Any, y: Any) -> Any:
        return 2.0 - 2.0 * y / where(y > 0, prediction, 1.0)

    def hessian(self, prediction: Any, y: Any) -> Any:
        return 2.0 * y / where(y > 0, prediction, 1.0) ** 2

    def _objective(self, n_classes: int) -> Objective:
        return LogObjective(self, Poisson())

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        low, high = predictions
        if low == 0:
            return Constants()
        lipschitz = 2 * max(1.0, targets[1] / low - 1)
        return Constants((high - low) * lipschitz, lipschitz, 2 * targets[1] / low**2)
