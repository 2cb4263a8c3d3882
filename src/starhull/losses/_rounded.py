"""Moreau envelopes of the losses with a kink: min over x of loss(x) + (s - x)^2 / (2 width)."""

from dataclasses import dataclass
from math import inf
from typing import Any

from starhull._runtime import clip, power, where
from starhull.losses._base import Loss


@dataclass(frozen=True)
class RoundedHinge(Loss):
    """The hinge, with a parabola for margins within `width` under 1."""

    width: float
    task = "classification"
    takes = "scores"
    smooth = True

    def value(self, prediction: Any, y: Any) -> Any:
        slope = self.gradient(prediction, y)
        return slope * (prediction - (2.0 * y - 1.0) - self.width * slope / 2)

    def gradient(self, prediction: Any, y: Any) -> Any:
        return clip((prediction - (2.0 * y - 1.0)) / self.width, -y, 1.0 - y)

    def hessian(self, prediction: Any, y: Any) -> Any:
        slope = (prediction - (2.0 * y - 1.0)) / self.width
        return where((slope > -y) & (slope < 1.0 - y), 1.0 / self.width, 0.0)


@dataclass(frozen=True)
class RoundedPinball(Loss):
    """Lines of slope `below` and `above`, joined by the parabola r^2 / (2 width)."""

    width: float
    below: float
    above: float
    smooth = True

    def value(self, prediction: Any, y: Any) -> Any:
        slope = self.gradient(prediction, y)
        return slope * (prediction - y - self.width * slope / 2)

    def gradient(self, prediction: Any, y: Any) -> Any:
        return clip((prediction - y) / self.width, self.below, self.above)

    def hessian(self, prediction: Any, y: Any) -> Any:
        slope = (prediction - y) / self.width
        return where((slope > self.below) & (slope < self.above), 1.0 / self.width, 0.0)

    def conjugate(self, slope: Any, y: Any) -> Any:
        is_inside = (slope >= self.below) & (slope <= self.above)
        return where(is_inside, slope * (y + self.width * slope / 2), inf)


@dataclass(frozen=True)
class RoundedPower(Loss):
    """For p < 2. The slope u solves width u + x = r, where x is the residual of slope u."""

    width: float
    p: float
    smooth = True

    def value(self, prediction: Any, y: Any) -> Any:
        slope = abs(self.gradient(prediction, y))
        return power(slope / self.p, self.p / (self.p - 1.0)) + self.width * slope**2 / 2

    def gradient(self, prediction: Any, y: Any) -> Any:
        size, exponent = abs(prediction - y), 1.0 / (self.p - 1.0)
        slope = self.p * power(size, self.p - 1.0)
        slope = where(slope < size / self.width, slope, size / self.width)
        for _ in range(9):  # Newton's method, from above the root of a convex function.
            ratio = power(slope / self.p, exponent - 1.0) / self.p
            slope = slope - ((self.width + ratio) * slope - size) / (self.width + exponent * ratio)
        return where(prediction < y, -slope, slope)

    def hessian(self, prediction: Any, y: Any) -> Any:
        slope, exponent = abs(self.gradient(prediction, y)), 1.0 / (self.p - 1.0)
        return 1.0 / (self.width + exponent * power(slope / self.p, exponent - 1.0) / self.p)
