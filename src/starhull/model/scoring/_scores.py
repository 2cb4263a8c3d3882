"""Metrics with their confidence intervals, which are asymptotic and respect weights and groups."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from starhull._runtime import if_finite
from starhull.losses import Target
from starhull.mixing import bound_mean
from starhull.model.task._base import Task
from starhull.model.task._metrics import ANY, NONNEGATIVE, Estimate, Metric, mean_loss
from starhull.tables import as_codes

# A class with no error in a sample shows no variance, so a share gets that of half an error more.
_UNSEEN_ERRORS = 0.5
_ZERO_FOR_CONSTANT = {"r2", "d2", "calibration_error"}
MIN_UNITS = 10  # Fewer rows or groups say too little about their own spread.


class Score(NamedTuple):
    """Each is None where the rows leave it undefined."""

    value: float | None
    interval: tuple[float, float] | None


def score(
    metrics: Mapping[str, Metric], prediction: np.ndarray, target: Target, confidence: float | None
) -> dict[str, Score]:
    """The target's groups are the units that are independent. With no confidence, no intervals."""
    if not target.weights.all():
        prediction, target = prediction[target.weights > 0], target.take(target.weights > 0)
    if target.groups is not None:
        target = replace(target, groups=as_codes(target.groups))
    scores = {}
    for name, metric in metrics.items():
        estimate, interval = metric.estimate(prediction, target), None
        if confidence is not None and isfinite(estimate.value):
            with np.errstate(all="ignore"):
                interval = _interval(estimate, metric.limits, target.groups, (1 - confidence) / 2)
        scores[name] = Score(if_finite(float(estimate.value)), interval)
    return scores


def metric_values(task: Task, prediction: np.ndarray, target: Target) -> dict[str, float | None]:
    scores = score(task.reported_metrics(target), prediction, target, None)
    return {name: value for name, (value, _) in scores.items()}


def loss_metric(task: Task, prediction: np.ndarray, target: Target) -> Metric:
    """The task's loss as a metric. These rows show whether it can be negative."""
    loss = task.objective.loss
    is_signed = (task.objective.row_losses(prediction, target.y) < 0).any()
    return Metric(partial(mean_loss, loss), ANY if is_signed else NONNEGATIVE, False)


def score_beside_constant(
    task: Task, prediction: np.ndarray, target: Target, confidence: float
) -> dict[str, Any]:
    """The fields that a summary and an evaluation share, by name."""
    metrics = {"loss": loss_metric(task, prediction, target), **task.reported_metrics(target)}
    scores = score(metrics, prediction, target, confidence)
    loss_interval = scores.pop("loss").interval
    of_constant = _score_constant(task, metrics["loss"], target)
    return {
        "loss_interval": loss_interval,
        "constant_loss": of_constant.pop("loss"),
        "metrics": {name: value for name, (value, _) in scores.items()},
        "metric_intervals": {name: ends for name, (_, ends) in scores.items() if ends},
        "constant_metrics": of_constant,
    }


def _score_constant(task: Task, loss: Metric, target: Target) -> dict[str, float | None]:
    """With a threshold, each is the better score of flagging every row and of flagging none."""
    constant, rule = target.repeat(target.best_constant(task.objective)), task.rule
    best: dict[str, float | None] = {}
    for each in [task.with_rule((rule[0], cut)) for cut in (0.0, inf)] if rule else [task]:
        metrics = {"loss": loss, **each.reported_metrics(target)}
        for name, (value, _) in score(metrics, constant, target, None).items():
            if value is not None and name in _ZERO_FOR_CONSTANT:  # But for rounding.
                value = round(value, 9) + 0.0
            better = max if metrics[name].higher_is_better else min
            best[name] = better((v for v in (value, best.get(name)) if v is not None), default=None)
    return best


def has_enough_units(groups: np.ndarray | None, n_rows: int) -> bool:
    return (n_rows if groups is None else len(np.unique(groups))) >= MIN_UNITS


def error_bound(influence: np.ndarray, units: np.ndarray | None, alpha: float) -> float:
    """How far above its estimate a true value may be, except with probability `alpha`.

    It is the asymptotic certificate's bound on a mean, of each unit's influence. For the other
    side, negate that.
    """
    totals = influence if units is None else np.bincount(units, influence)
    return bound_mean(len(totals) * totals, inf, alpha)()


def _interval(
    estimate: Estimate, limits: tuple[float, float], units: np.ndarray | None, alpha: float
) -> tuple[float, float] | None:
    """Each end misses with probability `alpha`. The limits choose the scale that suits it."""
    (value, influence, _, bias), (least, greatest) = estimate, limits
    if limits == ANY:
        low, high = (value + sign * error_bound(sign * influence, units, alpha) for sign in (-1, 1))
    elif isfinite(least) and isfinite(greatest):
        low, high = _interval_of_share(estimate, greatest, units, alpha)
    else:
        # The spread of an error grows with its size, so the distance from its limit takes logs.
        limit = least if isfinite(least) else greatest
        relative = influence / ((value - limit) or 1.0)
        factors = (np.exp(sign * error_bound(sign * relative, units, alpha)) for sign in (-1, 1))
        low, high = sorted(limit + (value - limit) * factor for factor in factors)
    low = max(low - bias, least)
    return (float(min(low, value)), float(max(high, value))) if isfinite(high - low) else None


def _interval_of_share(
    estimate: Estimate, whole: float, units: np.ndarray | None, alpha: float
) -> tuple[float, float]:
    """Clopper and Pearson's, for as many independent rows as would give the share its variance.

    See Korn and Graubard (1998). Unlike a normal interval, it is not empty at 0 or 1.
    """
    share = float(np.clip(estimate.value / whole, 0, 1))
    influence, support = estimate.influence / whole, estimate.support
    unseen = _UNSEEN_ERRORS / _effective_size(support) ** 2
    if units is not None:
        influence, support = np.bincount(units, influence), np.bincount(units, support)
    if (n_units := np.count_nonzero(support)) < 2:
        return 0.0, whole
    n_rows = _effective_size(support)
    if 1e-12 < share < 1 - 1e-12:
        variance = influence @ influence * n_units / (n_units - 1) + unseen
        n_rows = share * (1 - share) / variance * (ndtri(alpha) / stdtrit(n_units - 1, alpha)) ** 2
    hits, misses = share * n_rows, (1 - share) * n_rows
    low = betaincinv(hits, misses + 1, alpha) if hits else 0.0
    high = betaincinv(hits + 1, misses, 1 - alpha) if misses else 1.0
    return whole * low, whole * high


def _effective_size(weights: np.ndarray) -> float:
    """Kish's: as many equal weights would give a mean the same variance."""
    return weights.sum() ** 2 / (weights @ weights)
