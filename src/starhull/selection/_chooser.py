"""`star`, with the settings of one fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from starhull.aggregation import Frontier, Mixture, check_limit, frontier, read_budget, star
from starhull.data import Target
from starhull.losses import Objective


@dataclass(frozen=True)
class Chooser:
    """If the mixture loses to the winner on `metric`, the winner is chosen alone."""

    objective: Objective
    max_models: int | None = 2
    q_penalty: float = 0.0
    costs: Mapping[Any, float] | None = None
    latency_budget: float | None = None
    metric: Callable[..., float] | None = None
    n_jobs: int | None = None

    def __call__(self, predictions: Mapping[Any, np.ndarray], target: Target) -> Mixture:
        options: Any = {"max_models": self.max_models, "latency_budget": self.latency_budget}
        found = star(predictions, target.y, metric=self.metric, **options, **self._options(target))
        return replace(found, _floor=self.objective.floor)

    def frontier(self, predictions: Mapping[Any, np.ndarray], target: Target) -> Frontier:
        """Of every size, whatever the budget and the metric."""
        points = frontier(predictions, target.y, **self._options(target))
        labelled: Any = {"classes": target.classes, "_floor": self.objective.floor}
        return Frontier(replace(p, mixture=replace(p.mixture, **labelled)) for p in points)

    def was_vetoed(
        self, mixture: Mixture, predictions: Mapping[Any, np.ndarray], target: Target
    ) -> bool:
        """Whether the metric is why this choice has no partner."""
        if self.metric is None:
            return False
        return replace(self, metric=None)(predictions, target).members != mixture.members

    def affords(self, name: Any) -> bool:
        """Whether the candidate alone fits the budget."""
        return read_budget(self.costs, self.latency_budget, [name]).fits(np.array([0]))

    def check(self, target: Target) -> None:
        """Lets `star` refuse a setting or a target now, and not after all the fitting."""
        check_limit(self.latency_budget)
        guess = 1 / target.n_classes if target.n_classes else target.y.mean()
        replace(self, costs=None, latency_budget=None)({"constant": target.repeat(guess)}, target)

    def _options(self, target: Target) -> dict[str, Any]:
        return {
            "loss": self.objective.loss,
            "sample_weight": target.sample_weight,
            "classes": np.arange(target.n_classes) if target.n_classes else None,
            "target_range": self.objective.target_range,
            "q_penalty": self.q_penalty,
            "costs": self.costs,
            "n_jobs": self.n_jobs,
        }
