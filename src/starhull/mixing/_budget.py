"""What candidates cost to serve, and which of them a budget leaves room for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from starhull._runtime import POSITIVE_OR_INFINITE, InputError

# Lets 0.1 + 0.2 fit a budget of 0.3.
_ROUNDING = 1 + 1e-12


class OverBudgetError(InputError):
    """Even the `cheapest` candidate costs too much. A caller that knows the unit can name it."""

    cheapest: float


@dataclass(frozen=True, eq=False)
class Budget:
    """A mixture costs the sum of its members' `costs`, which must not pass `limit`."""

    costs: np.ndarray
    limit: float

    def cost(self, members: np.ndarray) -> float:
        return float(self.costs[members].sum())

    def fits(self, members: np.ndarray) -> bool:
        return self.cost(members) <= self.limit * _ROUNDING

    def has_room(self, members: np.ndarray) -> np.ndarray:
        """Marks the candidates that fit beside these members."""
        return self.cost(members) + self.costs <= self.limit * _ROUNDING

    def affordable(self, risks: np.ndarray) -> np.ndarray:
        """The risks, infinite for the candidates that do not fit even alone."""
        within = np.where(self.costs <= self.limit * _ROUNDING, risks, np.inf)
        if not np.isfinite(within).any():
            cheapest = self.costs[np.isfinite(risks)].min()
            error = OverBudgetError(
                f"No candidate fits the latency budget of {self.limit:.3g}: the cheapest costs "
                f"{cheapest:.3g}. Raise the budget, or add a cheaper candidate."
            )
            error.cheapest = cheapest
            raise error
        return within

    def pareto_front(self, risks: np.ndarray) -> list[int]:
        """The candidates that cost less than every candidate of lower risk, lowest risk first."""
        front: list[int] = []
        for index in np.argsort(risks, kind="stable")[: np.isfinite(risks).sum()]:
            if not front or self.costs[index] < self.costs[front[-1]]:
                front.append(int(index))
        return front


def read_costs(costs: Any, labels: list[Any]) -> np.ndarray:
    """One cost for each label, from a mapping, a pandas Series or a sequence."""
    if isinstance(costs, Mapping) or hasattr(costs, "keys"):
        if missing := [label for label in labels if label not in costs]:
            raise InputError(f"costs lacks {missing[0]!r}: give a cost for every candidate.")
        costs = [costs[label] for label in labels]
    try:
        values = np.asarray(costs, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"costs must be numbers: {error}.") from None
    if values.shape != (len(labels),) or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(
            f"costs must be {len(labels)} finite numbers, none negative: one for each candidate."
        )
    return values


def read_budget(costs: Any, latency_budget: float | None, labels: list[Any]) -> Budget:
    """Without costs, every candidate is free."""
    limit = POSITIVE_OR_INFINITE.unless_none("latency_budget", latency_budget)
    if costs is None and latency_budget is not None:
        raise InputError("A latency_budget needs costs: give each candidate's, in the same unit.")
    costs = np.zeros(len(labels)) if costs is None else read_costs(costs, labels)
    return Budget(costs, limit or np.inf)
