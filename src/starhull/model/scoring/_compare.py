"""A model against a rival on the same rows, by the bounds that a certificate has."""

from math import inf
from typing import Any

import numpy as np

from starhull._runtime import InputError, option
from starhull.losses import Target
from starhull.mixing import Assumptions, Mixture, certify_assuming, range_of_loss
from starhull.model._comparison import Comparison
from starhull.model.scoring._rival import Rival
from starhull.model.scoring._scores import error_bound, has_enough_units, metric_values
from starhull.model.task._base import Task
from starhull.model.task._class_metrics import row_costs
from starhull.model.task._metrics import mean
from starhull.tables import as_codes, with_periods


def compare(
    rival: Rival,
    predictions: tuple[np.ndarray, np.ndarray],
    target: Target,
    task: Task,
    mixture: Mixture,
    assumptions: Assumptions,
    confidence: float,
    loss_words: str,
) -> Comparison:
    """`predictions` are the model's own and the rival's."""
    own_losses, rival_losses = (task.objective.row_losses(p, target.y) for p in predictions)
    if not np.isfinite(rival_losses @ rival_losses):
        raise InputError(f"The loss of the model of {option('against')} overflows. Check it.")
    gain, least, largest = _bound_gain(rival_losses - own_losses, target, confidence)
    rival_task, of_decisions = task.with_rule(rival.rule), dict[str, Any]()
    ours, theirs = task.decide(predictions[0]), rival_task.decide(predictions[1])
    if ours is not None:
        is_flipped = ours != theirs
        of_decisions["n_flipped"] = int(is_flipped.sum())
        of_decisions["n_corrected"] = int((is_flipped & (ours == target.y)).sum())
        of_decisions["n_spoilt"] = int((is_flipped & (theirs == target.y)).sum())
    # A model that was fitted without the costs of the one in use is still judged by them.
    if prices := task.prices or rival.prices:
        column, costs = prices
        paid = [row_costs(each == column, target.y == column, costs) for each in (ours, theirs)]
        of_decisions["cost"], of_decisions["rival_cost"] = np.average(
            paid, 1, target.weights
        ).tolist()
        of_decisions["costs_more"] = _bound_gain(paid[1] - paid[0], target, confidence)[2] < 0
    return Comparison(
        rival=rival.name,
        loss=loss_words,
        confidence=confidence,
        measured_gain=gain,
        gain=least,
        largest_gain=largest,
        finite_sample_gain=_prove_gain(predictions, target, mixture, assumptions, confidence),
        rival_loss=float(np.average(rival_losses, weights=target.weights)),
        rival_metrics=metric_values(rival_task, predictions[1], target),
        **of_decisions,
    )


def _bound_gain(gains: np.ndarray, target: Target, confidence: float) -> tuple[float, float, float]:
    """The mean of the rows' gains, and its asymptotic lower and upper bounds."""
    gain, groups = mean(gains, target.weights), with_periods(target).groups
    below = above = inf
    if has_enough_units(groups, len(target)):
        units = None if groups is None else as_codes(groups)
        below, above = (error_bound(s * gain.influence, units, 1 - confidence) for s in (-1, 1))
    return float(gain.value), float(gain.value - below), float(gain.value + above)


def _prove_gain(
    predictions: tuple[np.ndarray, np.ndarray],
    target: Target,
    mixture: Mixture,
    assumptions: Assumptions,
    confidence: float,
) -> float | None:
    """The certificate's bound, if it is finite-sample and about the same mean over rows."""
    loss_range = range_of_loss(mixture.loss, mixture.target_range, target.n_classes)
    are_even = target.groups is None or not np.ptp(np.bincount(as_codes(target.groups)))
    if assumptions.kind(loss_range) != "finite-sample" or assumptions.n_capped or not are_even:
        return None
    (own, theirs), settings = predictions, (mixture.loss, mixture.classes, mixture.target_range)
    rival = {"rival": theirs}
    return certify_assuming(assumptions, own, rival, target.y, confidence, "rival", settings).gain
