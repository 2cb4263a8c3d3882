"""What an experiment returns: claims with their measurements, and the curves behind them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

Scale = Literal["linear", "log"]
Curves = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Check:
    """A claim agrees with the experiment if `measured` lies from `low` to `high`."""

    claim: str
    quantity: str
    measured: float
    low: float = -inf
    high: float = inf

    @property
    def agrees(self) -> bool:
        return bool(np.isfinite(self.measured) and self.low <= self.measured <= self.high)


@dataclass(frozen=True)
class Subplot:
    """Curves over `x`, by label: the `measured` ones, and those that `theory` predicts."""

    title: str
    x_label: str
    y_label: str
    x: ArrayLike
    measured: Curves
    theory: Curves = field(default_factory=dict)
    x_scale: Scale = "log"
    y_scale: Scale = "log"


@dataclass(frozen=True)
class Outcome:
    checks: list[Check] = field(default_factory=list)
    panels: list[Subplot] = field(default_factory=list)

    def check(self, claim: str, quantity: str, measured: float, **limits: float) -> None:
        self.checks.append(Check(claim, quantity, measured, **limits))

    def check_rate(self, claim: str, sizes: Any, values: Any, power: float, tol: float) -> None:
        """Check that `values` follow sizes ** power, by least squares on their logarithms."""
        is_positive = np.all(np.greater(values, 0))
        slope = np.polyfit(np.log(sizes), np.log(values), 1)[0] if is_positive else np.nan
        self.check(claim, "log-log slope", float(slope), low=power - tol, high=power + tol)

    def plot(self, *fields: Any, **scales: Any) -> None:
        """Add a `Subplot` with these fields."""
        self.panels.append(Subplot(*fields, **scales))
