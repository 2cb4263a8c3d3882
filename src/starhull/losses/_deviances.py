"""Poisson, gamma and Tweedie losses, each of the logarithm of the mean and of the mean itself.

They suit targets whose variance grows as the mean to the power 1, 2, or something between.
"""

from dataclasses import dataclass
from math import inf, nan
from typing import Any

from starhull._runtime import InputError, exp, log, power, where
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
        return _log_of_mean(mean)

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

    @property
    def _degree(self) -> float:
        return 1.0

    def _objective(self, n_classes: int) -> Objective:
        return LogObjective(self, Poisson())

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        low, high = predictions
        if low == 0:
            return Constants()
        lipschitz = 2 * max(1.0, targets[1] / low - 1)
        return Constants((high - low) * lipschitz, lipschitz, 2 * targets[1] / low**2)


@dataclass(frozen=True)
class Gamma(Loss):
    """Half the gamma deviance of the score s = log(mean): y e^-s + s - log(y) - 1."""

    takes = "scores"
    smooth = True
    target_domain = (0.0, inf)
    needs_positive_target = True

    def value(self, prediction: Any, y: Any) -> Any:
        return y * exp(-prediction) - 1.0 + (prediction - log(y))

    def gradient(self, prediction: Any, y: Any) -> Any:
        return 1.0 - y * exp(-prediction)

    def hessian(self, prediction: Any, y: Any) -> Any:
        return y * exp(-prediction)

    def conjugate(self, slope: Any, y: Any) -> Any:
        ratio = 1.0 - slope
        entropy = ratio * log(where(ratio > 0, ratio, 1.0))
        return where(ratio >= 0, slope * (log(y) + 1.0) + entropy, inf)

    def _objective(self, n_classes: int) -> Objective:
        return LogObjective(GammaDeviance(), self)

    def _score_of_mean(self, mean: float) -> float:
        return _log_of_mean(mean)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        return _score_constants(2.0, predictions, targets)


@dataclass(frozen=True)
class GammaDeviance(Loss):
    """The gamma deviance of a predicted mean m: 2 (y / m - 1 - log(y / m)), for y > 0.

    It depends on y / m alone, so it suits amounts with a steady relative error. It is not convex
    where m > 2 y.
    """

    smooth = True
    is_convex = False
    domain = (0.0, inf)
    target_domain = (0.0, inf)
    needs_positive_target = True

    def value(self, prediction: Any, y: Any) -> Any:
        ratio = y / where(prediction > 0, prediction, nan)
        return where(prediction > 0, 2.0 * (ratio - 1.0 - log(ratio)), nan)

    def gradient(self, prediction: Any, y: Any) -> Any:
        return 2.0 * (1.0 - y / prediction) / prediction

    def hessian(self, prediction: Any, y: Any) -> Any:
        return 2.0 * (2.0 * y / prediction - 1.0) / prediction**2

    @property
    def _degree(self) -> float:
        return 0.0

    def _objective(self, n_classes: int) -> Objective:
        return LogObjective(self, Gamma())

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        return _mean_constants(self, 2.0, predictions, targets) if targets[0] > 0 else Constants()


@dataclass(frozen=True)
class Tweedie(Loss):
    """Half the Tweedie deviance of the score s = log(mean), for 1 < power < 2.

    With a = 2 - power and b = power - 1, it is e^(a s) / a + y e^(-b s) / b - y^a / (a b).
    """

    power: float = 1.5
    takes = "scores"
    smooth = True
    attains_minimum = False
    target_domain = (0.0, inf)

    def __post_init__(self) -> None:
        _check_power(self.power)

    def value(self, prediction: Any, y: Any) -> Any:
        a, b = 2.0 - self.power, self.power - 1.0
        best = where(y > 0, exp(a * log(where(y > 0, y, 1.0))), 0.0) / (a * b)
        return exp(a * prediction) / a + y * exp(-b * prediction) / b - best

    def gradient(self, prediction: Any, y: Any) -> Any:
        a, b = 2.0 - self.power, self.power - 1.0
        return exp(a * prediction) - y * exp(-b * prediction)

    def hessian(self, prediction: Any, y: Any) -> Any:
        a, b = 2.0 - self.power, self.power - 1.0
        return a * exp(a * prediction) + b * y * exp(-b * prediction)

    def conjugate(self, slope: Any, y: Any) -> Any:
        """It has no closed form for y > 0. Newton's method finds the score with this slope.

        What the remaining error could hide is added, so the result is never too low.
        """
        a, b = 2.0 - self.power, self.power - 1.0
        log_y = log(where(y > 0, y, 1.0))
        size = where(abs(slope) > 1e-300, abs(slope), 1e-300)
        log_size, is_rising = log(size), slope > 0
        # Either sign of the slope gives an equation near * t = log(1 + k e^(-far * t)), where t is
        # the score's distance from that at which one exponential alone equals the slope.
        near, far = where(is_rising, a, b), where(is_rising, b, a)
        origin = where(is_rising, log_size / a, (log_y - log_size) / b)
        log_k = where(is_rising, log_y - b * origin, a * origin) - log_size
        t = where(log_k > 0, log_k, 0.0)
        error = t
        for _ in range(8):
            z = log_k - far * t
            small = exp(-abs(z))
            error = where(z > 0, z, 0.0) + log(1.0 + small) - near * t
            t = t + error / (near + far * where(z > 0, 1.0, small) / (1.0 + small))
        score = origin + where(is_rising, t, -t)
        score = where(abs(slope) > 1e-17 * exp(a * log_y), score, log_y)
        shortfall = abs((slope - self.gradient(score, y)) * error) / near
        general = slope * score - self.value(score, y) + shortfall
        return where(y > 0, general, where(slope >= 0, slope * (log_size - 1.0) / a, inf))

    def _objective(self, n_classes: int) -> Objective:
        return LogObjective(TweedieDeviance(self.power), self)

    def _score_of_mean(self, mean: float) -> float:
        return _log_of_mean(mean)

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        return _score_constants(self.power, predictions, targets)


@dataclass(frozen=True)
class TweedieDeviance(Loss):
    """The Tweedie deviance of a predicted mean m, for 1 < power < 2.

    It suits totals that are often exactly 0, such as a policy's claims. It is not convex where
    m > y power / (power - 1).
    """

    power: float = 1.5
    smooth = True
    is_convex = False
    domain = (0.0, inf)
    target_domain = (0.0, inf)

    def __post_init__(self) -> None:
        _check_power(self.power)

    def value(self, prediction: Any, y: Any) -> Any:
        a, b = 2.0 - self.power, self.power - 1.0
        ratio = where(y > 0, y / where(prediction > 0, prediction, nan), 0.0)
        deviance = 2.0 * (power(abs(prediction), a) * (1.0 / a + ratio / b) - power(y, a) / (a * b))
        return where(prediction >= 0, deviance, nan)

    def gradient(self, prediction: Any, y: Any) -> Any:
        ratio = y / where(y > 0, prediction, 1.0)
        return 2.0 * (1.0 - ratio) * power(abs(prediction), 1.0 - self.power)

    def hessian(self, prediction: Any, y: Any) -> Any:
        ratio = y / where(y > 0, prediction, 1.0)
        return 2.0 * (1.0 - self.power + self.power * ratio) * power(abs(prediction), -self.power)

    @property
    def _degree(self) -> float:
        return 2.0 - self.power

    def _objective(self, n_classes: int) -> Objective:
        return LogObjective(self, Tweedie(self.power))

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        return _mean_constants(self, self.power, predictions, targets)


def _check_power(value: float) -> None:
    if not 1 < value < 2:
        raise InputError(
            f"A Tweedie loss needs a power between 1 and 2; got {value}. The ends are the "
            "poisson and gamma losses."
        )


def _log_of_mean(mean: float) -> float:
    return float(log(max(mean, 1e-15)))


def _score_constants(variance_power: float, scores: Interval, targets: Interval) -> Constants:
    """The gradient is the difference of two positive terms, and the Hessian their weighted mean."""
    (low, high), a, b = scores, 2 - variance_power, variance_power - 1
    if not high - low + targets[1] < inf:
        return Constants()
    rising = float(exp(a * low)), float(exp(a * high))
    falling = targets[0] * float(exp(-b * high)), targets[1] * float(exp(-b * low))
    lipschitz = max(rising[1] - falling[0], falling[1] - rising[0])
    least, most = (a * up + b * down for up, down in zip(rising, falling, strict=True))
    return Constants(
        range=(high - low) * lipschitz,
        lipschitz=lipschitz,
        smoothness=most,
        strong_convexity=least,
        exp_concavity=least / lipschitz**2,
        self_concordance=max(a, b) / (2 * least**0.5) if least else inf,
    )


def _mean_constants(
    loss: Loss, variance_power: float, means: Interval, targets: Interval
) -> Constants:
    """A deviance is 0 at m = y and grows as they part, so it is largest at a corner."""
    low, high = means
    if low == 0 or not high + targets[1] < inf:
        return Constants()
    scale = 2 * low**-variance_power
    return Constants(
        range=float(max(loss.value(m, y) for m in means for y in targets)),
        lipschitz=scale * max(high - targets[0], targets[1] - low),
        smoothness=scale * max(variance_power * targets[1] / low, variance_power - 1),
    )
