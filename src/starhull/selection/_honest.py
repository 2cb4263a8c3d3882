"""How well the choosing does on rows that took no part in it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from starhull.data import Target
from starhull.selection._selection import Chooser

_MOST_FOLDS = 10
_MOST_BYTES_DEFERRED = 2**22


@dataclass(frozen=True, kw_only=True)
class HonestEstimate:
    """Mean losses when the choice is made on the other folds and scored on each held-out one.

    All but `constant_risk` are NaN when only one row or group was held out.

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


class DeferredEstimate:
    """Takes the arguments of `estimate_honestly`, and gives its result when called.

    Beside tiny fits the estimate is a large share of the time, so it waits until it is wanted.
    Large predictions are not held for it, and none are pickled.
    """

    def __init__(self, predictions: Mapping[Any, np.ndarray], *others: Any) -> None:
        self._state: Any = (predictions, *others)
        if sum(values.nbytes for values in predictions.values()) > _MOST_BYTES_DEFERRED:
            self()

    def __call__(self) -> HonestEstimate:
        if isinstance(state := self._state, tuple):
            self._state = estimate_honestly(*state)
        return self._state

    def __getstate__(self) -> dict[str, Any]:
        return {"_state": self()}


def estimate_honestly(
    predictions: Mapping[str, np.ndarray],
    target: Target,
    units: np.ndarray,
    splits: np.ndarray,
    choose: Chooser,
) -> HonestEstimate:
    """Every argument has one entry per (split, row); `units` names the entry's row or group."""
    weights = target.weights / target.weights.sum()
    constant = target.losses(target.repeat(target.best_constant()))
    constant_risk = float(weights @ constant)
    counted = np.flatnonzero(weights)
    _, first_entry, unit = np.unique(units[counted], return_index=True, return_inverse=True)
    if len(first_entry) < 2:
        return HonestEstimate(constant_risk=constant_risk)

    fold = _assign_folds(splits[counted][first_entry])[unit]
    mixed, single = np.zeros((2, len(weights)))
    winners = set()
    for number in range(fold.max() + 1):
        scored = counted[fold == number]
        # A weight of 0 hides a row from the choice without copying the predictions.
        hidden = target.weights.copy()
        hidden[scored] = 0
        mixture = choose(predictions, replace(target, sample_weight=hidden))
        chosen = {name: predictions[name][scored] for name in (*mixture.members, mixture.best)}
        truth = target.take(scored)
        mixed[scored] = truth.losses(mixture.combine(chosen))
        single[scored] = truth.losses(chosen[mixture.best])
        winners.add(mixture.best)

    def std_error(differences: np.ndarray) -> float:
        """Of the weighted mean. A unit counts once, however often it was held out."""
        totals = np.bincount(unit, (weights * (differences - weights @ differences))[counted])
        return float(np.sqrt(totals @ totals * len(totals) / (len(totals) - 1)))

    risk, best_risk = float(weights @ mixed), float(weights @ single)
    # In a close race each fold's winner is one that did badly on that fold, which swells the gain
    # by an amount that paired differences do not show. Two standard errors must cover it.
    swelling = 0.0
    if len(winners) > 1:
        steady = (target.losses(predictions[name])[counted] for name in winners)
        swelling = best_risk - min(weights[counted] @ losses for losses in steady)
    # The second term keeps rounding from passing for skill when a candidate is itself constant.
    margin = 2 * std_error(constant - mixed) + 1e-9 * abs(constant_risk)
    return HonestEstimate(
        risk=risk,
        best_risk=best_risk,
        gain_standard_error=float(np.hypot(std_error(single - mixed), swelling / 2)),
        constant_risk=constant_risk,
        beats_constant=constant_risk - risk > margin,
    )


def _assign_folds(first_split: np.ndarray) -> np.ndarray:
    """Each unit's fold, from the first split that held it out.

    All of a unit's entries share its fold, so overlapping splits cannot leak it into the choice.
    """
    _, fold = np.unique(first_split, return_inverse=True)
    if not fold.any():  # One split only: deal its units out in turn.
        fold = np.arange(len(fold))
    return fold % _MOST_FOLDS
