"""The metrics of classes that are only reported: calibration, and the rates of decisions."""

from collections.abc import Callable
from math import pi
from typing import Any

import numpy as np

from starhull.losses import Target
from starhull.model.task._base import Task
from starhull.model.task._metrics import ANY, METRICS_OF_DECISIONS, Estimate, Metric, mean

_N_BINS = 10
# From whether each row is flagged and whether it is positive: what to average, and over which rows.
Rate = Callable[[np.ndarray, np.ndarray], tuple[Any, Any]]
_RATES_AT_THRESHOLD: dict[str, Rate] = {
    "precision": lambda flagged, positive: (positive, flagged),
    "recall": lambda flagged, positive: (flagged, positive),
}
_RATES_OF_SEGMENT: dict[str, Rate] = {
    "selection_rate": lambda flagged, _: (flagged, True),
    "false_positive_rate": lambda flagged, positive: (flagged, ~positive),
    "false_negative_rate": lambda flagged, positive: (~flagged, positive),
}


def reported_metrics(
    task: Task, positive: int | None, costs: tuple[float, float] | None
) -> dict[str, Metric]:
    """Calibration and, with a threshold, the scores of the decisions that it makes."""

    def at_base_rate(prediction: np.ndarray, target: Target) -> tuple[np.ndarray, Target]:
        rates = np.bincount(target.y, target.weights, len(task.output_names()))
        return np.where(rates > 0, task.as_outputs(prediction) / rates, -1.0).argmax(axis=1), target

    balanced = METRICS_OF_DECISIONS["balanced_accuracy"]
    metrics = {
        "balanced_accuracy_at_base_rate": balanced.after(at_base_rate),
        "calibration_error": Metric(lambda p, rows: _calibration_error(task.as_outputs(p), rows)),
    }
    if task.rule is None:
        return metrics
    if positive is None:
        return metrics | _of_decisions(task, METRICS_OF_DECISIONS)
    rates = {name: _rate(rate, positive) for name, rate in _RATES_AT_THRESHOLD.items()}
    if costs is not None:
        cost = _rate(lambda flagged, p: (row_costs(flagged, p, costs), True), positive)
        rates["cost"] = cost._replace(limits=(0.0, max(costs)), higher_is_better=False)
    return metrics | _of_decisions(task, METRICS_OF_DECISIONS | rates)


def row_costs(is_flagged: Any, is_positive: np.ndarray, costs: tuple[float, float]) -> np.ndarray:
    """`costs` are of a false positive and of a false negative."""
    return (is_flagged != is_positive) * np.take(costs, 1 * is_positive)


def segment_metrics(task: Task, positive: int | None) -> dict[str, Metric]:
    """With no positive class there are no rates, and the bias is that of the likeliest class."""

    def bias(prediction: np.ndarray, target: Target) -> Estimate:
        p, came_true = _chances(task.as_outputs(prediction), target.y, positive)
        return mean(p - came_true, target.weights)

    rates = (
        {} if positive is None else {n: _rate(r, positive) for n, r in _RATES_OF_SEGMENT.items()}
    )
    return {"bias": Metric(bias, ANY)} | _of_decisions(task, rates)


def _rate(rate: Rate, positive: int) -> Metric:
    def measure(predicted: np.ndarray, target: Target) -> Estimate:
        values, is_counted = rate(predicted == positive, target.y == positive)
        return mean(values, target.weights * is_counted)

    return Metric(measure)


def _of_decisions(task: Task, metrics: dict[str, Metric]) -> dict[str, Metric]:
    def decide(prediction: np.ndarray, target: Target) -> tuple[Any, Target]:
        return task.decide(prediction), target

    return {name: metric.after(decide) for name, metric in metrics.items()}


def _chances(probabilities: np.ndarray, y: np.ndarray, label: int | None) -> tuple[Any, Any]:
    """The probability of that class, or else of the likeliest, and whether it came true."""
    if label is None:
        return probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    return probabilities[:, label], y == label


def _calibration_error(probabilities: np.ndarray, target: Target) -> Estimate:
    """The mean gap between a probability and how often it came true, in ten bins of equal size.

    It is of the second class's probability or, with more classes, of the likeliest one's.
    """
    p, came_true = _chances(probabilities, target.y, 1 if probabilities.shape[1] == 2 else None)
    bins = np.searchsorted(np.quantile(p, np.arange(1, _N_BINS) / _N_BINS), p)
    gaps = target.weights / target.weights.sum() * (p - came_true)
    estimate = mean(np.sign(np.bincount(bins, gaps))[bins] * (p - came_true), target.weights)
    if target.groups is not None:
        cells, cell_of_row = np.unique(target.groups * _N_BINS + bins, return_inverse=True)
        bins, gaps = cells % _N_BINS, np.bincount(cell_of_row, gaps)
    # A bin with no true gap still shows the mean size of its noise.
    return estimate._replace(bias=np.sqrt(2 / pi * np.bincount(bins, gaps**2)).sum())
