"""Choosing a mixture, and how well that choice does on rows that took no part in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from starhull.losses import Objective, Target
from starhull.mixing import Frontier, Mixture, check_limit, frontier, read_budget, star
from starhull.tables import standard_error

_MAX_NESTED_FOLDS = 10  # Each costs one more choice of a mixture.


@dataclass(frozen=True)
class Chooser:
    """`star`, with the settings of one fit. A mixture that loses on `metric` is not chosen.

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
        options: Any = {"max_models": self.max_models, "latency_budget": self.latency_budget}
        chosen = star(predictions, target.y, metric=self.metric, **options, **self._options(target))
        mixture = replace(chosen, _floor=self.objective.floor)
        if not self._prefers_over(mixture, predictions, target):
            return mixture
        cost = self.costs[self.preferred] if self.costs else None
        return replace(mixture._alone(self.preferred, cost), best=self.preferred)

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
        """The mixtures of every size, whatever the budget and the metric."""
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


def validate_choice(
    predictions: Mapping[Any, np.ndarray],
    target: Target,
    units: np.ndarray,
    splits: np.ndarray,
    choose: Chooser,
    scored_by: Mapping[Any, np.ndarray],
) -> NestedValidation:
    """Cross-validates the choice itself.

    The arrays have one entry per (split, row), and `units` names each entry's row or group.
    `scored_by` holds other predictions to score, for candidates that were tuned on these entries.
    """

    def to_score(name: Any) -> np.ndarray:
        return scored_by[name] if name in scored_by else predictions[name]

    def losses(prediction: np.ndarray) -> np.ndarray:
        return choose.objective.row_losses(prediction, target.y)

    weights = target.weights / target.weights.sum()
    # Rows of weight 0 keep the constant, so that their losses are finite.
    mixed = target.repeat(target.best_constant(choose.objective))
    single, constant_losses = mixed.copy(), losses(mixed)
    constant_risk = float(weights @ constant_losses)
    counted = np.flatnonzero(weights)
    _, first_entry, unit = np.unique(units[counted], return_index=True, return_inverse=True)
    if len(first_entry) < 2:
        return NestedValidation(HonestEstimate(constant_risk=constant_risk), mixed, single, 0)
    fold = _assign_folds(splits[counted][first_entry])[unit]
    n_folds, winners = int(fold.max()) + 1, set()
    for number in range(n_folds):
        scored = counted[fold == number]
        # A weight of 0 hides a row from the choice without copying the predictions.
        hiding = target.weights.copy()
        hiding[scored] = 0
        mixture = choose(predictions, replace(target, sample_weight=hiding))
        chosen = {name: to_score(name)[scored] for name in (*mixture.members, mixture.best)}
        mixed[scored] = mixture.combine(chosen)
        single[scored] = choose.objective.clip(chosen[mixture.best])
        winners.add(mixture.best)

    def std_error(differences: np.ndarray) -> float:
        """Of the weighted mean. A unit counts once, however often it was held out."""
        return standard_error(differences[counted], weights[counted], unit)

    mixed_losses, single_losses = losses(mixed), losses(single)
    risk, best_risk = float(weights @ mixed_losses), float(weights @ single_losses)
    # In a close race each fold's winner is one that did badly on that fold, which inflates the gain
    # by an amount that paired differences do not show. Two standard errors must cover it.
    inflation = 0.0
    if len(winners) > 1:
        each_winner = (losses(to_score(name))[counted] for name in winners)
        inflation = best_risk - min(weights[counted] @ losses for losses in each_winner)
    # The second term keeps rounding from passing for skill when a candidate is itself constant.
    margin = 2 * std_error(constant_losses - mixed_losses) + 1e-9 * abs(constant_risk)
    estimate = HonestEstimate(
        risk=risk,
        best_risk=best_risk,
        gain_standard_error=float(np.hypot(std_error(single_losses - mixed_losses), inflation / 2)),
        constant_risk=constant_risk,
        beats_constant=constant_risk - risk > margin,
    )
    return NestedValidation(estimate, mixed, single, n_folds)


def _assign_folds(first_split: np.ndarray) -> np.ndarray:
    """Each unit's fold, from the first split that held it out.

    All of a unit's entries share its fold, so overlapping splits cannot leak it into the choice.
    """
    _, fold = np.unique(first_split, return_inverse=True)
    if not fold.any():  # One split only: give its units to the folds in turn.
        fold = np.arange(len(fold))
    return fold % _MAX_NESTED_FOLDS
