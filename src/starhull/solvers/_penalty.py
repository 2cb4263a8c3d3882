"""The elastic net, alpha sum_j f_j (l1_ratio |w_j| + (1 - l1_ratio) w_j^2 / 2), with signs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from starhull.solvers._design import Design


@dataclass(frozen=True, eq=False)
class Penalty:
    """Every array has shape (width, 1): an entry for each row of the coefficients.

    The intercept's factor is 0. A sign of 1 or -1 makes the penalty infinite on the other side of
    0, and `signs` is None if no column has one.
    """

    alpha: float
    l1_ratio: float
    factors: np.ndarray
    signs: np.ndarray | None

    @classmethod
    def of(cls, design: Design, l1_ratio: float, factors: Any, signs: Any) -> "Penalty":
        """The penalty at alpha = 0, from a factor and a sign for each feature, or None."""

        def padded(values: Any) -> np.ndarray:
            column = np.zeros((design.width, 1))
            column[: design.n_features, 0] = values
            return column

        signs = padded(signs) if signs is not None and np.any(signs) else None
        return cls(0.0, float(l1_ratio), padded(1.0 if factors is None else factors), signs)

    def at(self, alpha: float) -> "Penalty":
        return Penalty(alpha, self.l1_ratio, self.factors, self.signs)

    def select(self, rows: np.ndarray) -> "Penalty":
        signs = None if self.signs is None else self.signs.take(rows, axis=0)
        return Penalty(self.alpha, self.l1_ratio, self.factors.take(rows, axis=0), signs)

    @property
    def is_smooth(self) -> bool:
        """Whether it is a plain ridge at every alpha."""
        return self.l1_ratio == 0 and self.signs is None

    @cached_property
    def l1(self) -> np.ndarray:
        return self.alpha * self.l1_ratio * self.factors

    @cached_property
    def l2(self) -> np.ndarray:
        return self.alpha * (1 - self.l1_ratio) * self.factors

    @cached_property
    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The penalty's slopes just under and just over 0."""
        if self.signs is None:
            return -self.l1, self.l1
        low = np.where(self.signs > 0, -np.inf, -self.l1)
        return low, np.where(self.signs < 0, np.inf, self.l1)

    def value(self, coefficients: np.ndarray) -> float:
        """The penalty of coefficients that keep their signs."""
        value = 0.0
        if self.l1_ratio < 1:
            value += float(np.vdot(self.l2 * coefficients, coefficients)) / 2
        if self.l1_ratio > 0:
            value += float(np.vdot(self.l1 * coefficients, np.sign(coefficients)))
        return value

    def change(self, old: np.ndarray, new: np.ndarray) -> float:
        """value(new) - value(old), accurate even when that is below the rounding of either."""
        change = self.l1 * (np.abs(new) - np.abs(old))
        if self.l1_ratio < 1:
            change += self.l2 / 2 * (new - old) * (new + old)
        return float(change.sum())

    def prox(self, linear: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
        """The w that minimises curvatures w^2 / 2 - linear w + value(w), for curvatures > 0."""
        return self._excess(linear) / (curvatures + self.l2)

    def conjugate(self, duals: np.ndarray) -> np.ndarray:
        """For each coefficient, the maximum of dual w - penalty. With no ridge, 0 or infinity."""
        excess = self._excess(duals)
        return np.divide(excess**2, 2 * self.l2, out=np.zeros_like(excess), where=excess != 0)

    def outward(self, duals: np.ndarray) -> np.ndarray:
        """1 or -1: the side on which each coefficient would leave 0, under these duals."""
        sides = np.copysign(1.0, duals)
        return sides if self.signs is None else np.where(self.signs == 0, sides, self.signs)

    def margins(self, gradient: np.ndarray) -> np.ndarray:
        """For each row, how far the risk's gradient can change before a coefficient leaves 0."""
        pulls = np.abs(gradient) if self.signs is None else -gradient * self.outward(-gradient)
        return self.l1[:, 0] - (pulls[:, 0] if pulls.shape[1] == 1 else pulls.max(axis=1))

    def _excess(self, values: np.ndarray) -> np.ndarray:
        low, high = self.slopes
        return values - np.minimum(np.maximum(values, low), high)
