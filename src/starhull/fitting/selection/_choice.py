"""Choosing a mixture, and how well that choice does on rows that took no part in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import POSITIVE_OR_INFINITE
from starhull.losses import Objective, Target
from starhull.mixing import (
    FRONTIER_SIZES,
    Frontier,
    Mixture,
    frontier_of,
    read_budget,
    star,
)
from starhull.tables import standard_error


@dataclass(frozen=True)
class Chooser:
    """Calls `star` with the settings of one fit. A mixture that loses on `metric` is not chosen.

    The `preferred` candidate is chosen alone, unless it trails by over the loss's standard error.
    """

    objective: Objective
    max_models: int | None = 2
    q_penalty: float = 0.0
    costs: Mapping[Any, float] | None = None
    latency_budget: float | None = None
    metric: Callable[..., float] | None = None
    n_jobs: int | None = None
    preferred: Any = None

    def __call__(self, predictions: Mapping[Any, np.ndarray], target: Target) -> Mixture:
        mixture = star(
            predictions,
            target.y,
            loss=self.objective.loss,
            sample_weight=target.sample_weight,
            max_models=self.max_models,
            classes=np.arange(target.n_classes) if target.n_classes else None,
            target_range=self.objective.target_range,
            q_penalty=self.q_penalty,
            costs=self.costs,
            latency_budget=self.latency_budget,
            metric=self.metric,
            n_jobs=self.n_jobs,
        )
        mixture = replace(mixture, floor=self.objective.floor)
        if not self._prefers_over(mixture, predictions, target):
            return mixture
        return replace(self.alone(mixture, self.preferred), best=self.preferred)

    def alone(self, mixture: Mixture, name: Any) -> Mixture:
        """The mixture with that candidate as its only member."""
        return replace(mixture.alone(name), cost=self.costs[name] if self.costs else None)

    def _prefers_over(
        self, mixture: Mixture, predictions: Mapping[Any, np.ndarray], target: Target
    ) -> bool:
        name = self.preferred
        if name is None or name not in predictions or not self.affords(name):
            return False
        preferred, chosen = (
            self.objective.row_losses(prediction, target.y)
            for prediction in (predictions[name], mixture.combine(predictions))
        )
        rows = np.flatnonzero(target.weights)
        weights, groups = target.weights[rows], target.take(rows).groups
        # The standard error of the difference would not do: between two similar models it is so
        # small that any tuning exceeds it.
        error = standard_error(chosen[rows], weights, groups)
        return bool(np.average((preferred - chosen)[rows], weights=weights) <= error)

    def frontier(self, predictions: Mapping[Any, np.ndarray], target: Target) -> Frontier:
        """The best mixture of every size, whatever the budget and the metric."""
        unlimited = replace(self, latency_budget=None, metric=None, preferred=None)
        mixtures = (replace(unlimited, max_models=n)(predictions, target) for n in FRONTIER_SIZES)
        return frontier_of(replace(mixture, classes=target.classes) for mixture in mixtures)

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
        POSITIVE_OR_INFINITE.unless_none("latency_budget", self.latency_budget)
        guess = 1 / target.n_classes if target.n_classes else target.y.mean()
        replace(self, costs=None, latency_budget=None)({"constant": target.repeat(guess)}, target)


@dataclass(frozen=True, kw_only=True)
class HonestEstimate:
    """Mean losses when the choice is made on the other folds and scored on each held-out one.

    All but `constant_risk` are NaN when only one row or group was held out, or when a split
    trained on a group that it held out.

    Attributes
    ----------
    risk : float
        Of the mixture.
    best_risk : float
        Of the best single candidate, chosen in the same way.
    gain_standard_error : float
        The standard error of `gain`, from paired differences, and wider if the winner changes
        between folds. It takes rows, or groups if given, as independent and the fitted candidates
        as fixed, so it is a guide and not a bound.
    constant_risk : float
        Of the best constant prediction for these rows.
    beats_constant : bool
        Whether `risk` is below `constant_risk` by more than two such standard errors.
    """

    risk: float = np.nan
    best_risk: float = np.nan
    gain_standard_error: float = np.nan
    constant_risk: float
    beats_constant: bool = False

    @property
    def gain(self) -> float:
        """`best_risk - risk`: positive if mixing helped."""
        return self.best_risk - self.risk


class NestedValidation(NamedTuple):
    """The estimate, and the predictions behind it: each from a choice made on the other folds."""

    estimate: HonestEstimate
    mixed: np.ndarray
    single: np.ndarray
    n_folds: int
