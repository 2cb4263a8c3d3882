"""What an experiment returns: claims with their measurements, and the curves behind them."""

from dataclasses import dataclass
from math import inf
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

Scale = Literal["linear", "log"]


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
class Curve:
    """Measurements or, if `is_theory`, what a formula says of them."""

    label: str
    y: ArrayLike
    is_theory: bool = False


@dataclass(frozen=True, kw_only=True)
class Panel:
    title: str
    x: ArrayLike
    curves: list[Curve]
    x_label: str
    y_label: str
    x_scale: Scale = "log"
    y_scale: Scale = "log"


@dataclass(frozen=True)
class Outcome:
    checks: list[Check]
    panels: list[Panel]


def falls_as(claim: str, sizes: ArrayLike, values: ArrayLike, power: float, slack: float) -> Check:
    """Whether `values` follow sizes ** power, by least squares on their logarithms."""
    is_positive = np.all(np.greater(values, 0))
    slope = np.polyfit(np.log(sizes), np.log(values), 1)[0] if is_positive else np.nan
    return Check(claim, "log-log slope", float(slope), power - slack, power + slack)
