"""Scores of the decisions that follow from probabilities, and of the probabilities' calibration."""

from math import nan

import numpy as np

from starhull.losses import Target
from starhull.model._decision import ThresholdRule, each_class, predicted_classes
from starhull.model._summary import if_finite

_N_BINS = 10


def confusion_matrix(predicted: np.ndarray, target: Target) -> np.ndarray:
    """The weight of rows, with a row for each true class and a column for each predicted one."""
    k = target.n_classes
    return np.bincount(target.y * k + predicted, target.weights, k * k).reshape(k, k)


def class_scores(
    prediction: np.ndarray,
    target: Target,
    rule: ThresholdRule | None,
    costs: tuple[float, float] | None,
) -> dict[str, float | None]:
    """With a rule, these replace the metrics that take the likeliest class."""
    probabilities, weights = each_class(prediction), target.weights
    rates = np.bincount(target.y, weights, target.n_classes)
    with np.errstate(all="ignore"):
        at_base_rate = np.where(rates > 0, probabilities / rates, -1.0).argmax(axis=1)
        scores = {
            "balanced_accuracy_at_base_rate": _mean_recall(confusion_matrix(at_base_rate, target)),
            "calibration_error": _calibration_error(probabilities, target),
        }
        if rule is not None:
            matrix, k = (
                confusion_matrix(predicted_classes(probabilities, rule), target),
                rule.column,
            )
            hits, n_flagged, n_positive = matrix[k, k], matrix[:, k].sum(), matrix[k].sum()
            scores |= {
                "accuracy": matrix.trace() / matrix.sum(),
                "balanced_accuracy": _mean_recall(matrix),
                "precision": hits / n_flagged if n_flagged else nan,
                "recall": hits / n_positive if n_positive else nan,
            }
            if costs is not None:
                scores["cost"] = np.dot(costs, [n_flagged - hits, n_positive - hits]) / matrix.sum()
    return {name: if_finite(float(value)) for name, value in scores.items()}


def _mean_recall(matrix: np.ndarray) -> float:
    totals = matrix.sum(axis=1)
    return float(np.mean(matrix.diagonal()[totals > 0] / totals[totals > 0]))


def _calibration_error(probabilities: np.ndarray, target: Target) -> float:
    """The mean gap between a probability and how often it came true, in ten bins of equal size.

    It is of the second class's probability or, with more classes, of the likeliest one's.
    """
    p, came_true = probabilities[:, 1], target.y == 1
    if target.n_classes > 2:
        p, came_true = probabilities.max(axis=1), probabilities.argmax(axis=1) == target.y
    bins = np.searchsorted(np.quantile(p, np.arange(1, _N_BINS) / _N_BINS), p)
    gaps = np.bincount(bins, target.weights * (p - came_true))
    return float(np.abs(gaps).sum() / target.weights.sum())
