"""What an experiment returns: claims with their measurements, and the curves behind them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from math import inf, isfinite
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

    def __str__(self) -> str:
        """The claim with its verdict, and under it the measurement and its tolerance."""
        allowed = f"{self.low:.6g} to {self.high:.6g}"
        if self.low == -inf:
            allowed = f"at most {self.high:.6g}"
        elif self.high == inf:
            allowed = f"at least {self.low:.6g}"
        return (
            f"  {'agrees' if self.agrees else 'DISAGREES':<9}  {self.claim}\n"
            f"{'':13}{self.quantity}: {self.measured:.6g} (allowed: {allowed})"
        )

    def to_json(self) -> dict[str, Any]:
        """JSON has no infinity or NaN, so those are null."""
        numbers = {"measured": self.measured, "low": self.low, "high": self.high}
        finite = {key: float(value) if isfinite(value) else None for key, value in numbers.items()}
        return asdict(self) | finite | {"agrees": self.agrees}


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
