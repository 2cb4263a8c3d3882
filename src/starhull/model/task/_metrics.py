"""Common metrics, as scikit-learn defines them. Evaluating must not need it."""

from collections.abc import Callable
from functools import partial
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np

from starhull.losses import Absolute, Brier, Log, Loss, Target

_N_BINS = 10


class Metric(NamedTuple):
    """`function(y, prediction, weights)` is NaN where the rows leave it undefined.

    With more than two classes, means over classes are over those that occur in `y`.
    """

    label: str
    function: Callable[[np.ndarray, np.ndarray, np.ndarray], float]
    higher_is_better: bool = True

    def value(self, y: np.ndarray, prediction: np.ndarray, weights: Any) -> float:
        weights = np.ones(len(y)) if weights is None else weights / weights.max()
        y, prediction, weights = (values[weights > 0] for values in (y, prediction, weights))
        with np.errstate(all="ignore"):
            return float(self.function(y, prediction, weights))

    def score(self, y: np.ndarray, prediction: np.ndarray, sample_weight: Any = None) -> float:
        """The value as `star` takes it: higher is better, and an undefined value is a tie."""
        value = self.value(y, prediction, sample_weight)
        return 0.0 if isnan(value) else value if self.higher_is_better else -value


def _rmse(y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
    return np.sqrt(np.average((prediction - y) ** 2, weights=weights))


def _r2(y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
    spread = _rmse(y, np.average(y, weights=weights), weights)
    return 1 - (_rmse(y, prediction, weights) / spread) ** 2 if np.ptp(y) else nan


def _rmsle(y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
    """A negative prediction counts as 0."""
    return _rmse(np.log1p(y), np.log1p(prediction.clip(0)), weights) if y.min() >= 0 else nan


def mean_loss(loss: Loss, y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
    return np.average(loss.value(prediction, y), weights=weights)


def _predicted_class(prediction: np.ndarray) -> np.ndarray:
    return prediction > 0.5 if prediction.ndim == 1 else prediction.argmax(axis=1)


def _accuracy(y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
    return np.average(_predicted_class(prediction) == y, weights=weights)


def _balanced_accuracy(y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
    return _accuracy(y, prediction, weights / np.bincount(y, weights)[y])


def _one_vs_rest(
    area: Callable[[np.ndarray, np.ndarray], float],
    y: np.ndarray,
    prediction: np.ndarray,
    weights: np.ndarray,
    only: int | None = None,
) -> float:
    """Averages `area` over classes. It takes the positive and negative weights by rising score."""
    is_binary, areas = prediction.ndim == 1, []
    for label in [only] if only is not None else [1] if is_binary else np.unique(y):
        # Negation keeps tiny probabilities apart, as taking them from 1 would not.
        scores = (prediction if label else -prediction) if is_binary else prediction[:, label]
        _, rank = np.unique(scores, return_inverse=True)
        areas.append(
            area(*(np.bincount(rank, weights * rows) for rows in (y == label, y != label)))
        )
    return float(np.mean(areas))


def _roc_auc(positive: np.ndarray, negative: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one, with ties counting half."""
    return positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum())


def _average_precision(positive: np.ndarray, negative: np.ndarray) -> float:
    precision = positive[::-1].cumsum() / (positive + negative)[::-1].cumsum()
    return positive[::-1] @ precision / positive.sum()


METRICS_OF_NUMBERS = {
    "rmse": Metric("RMSE", _rmse, False),
    "mae": Metric("MAE", partial(mean_loss, Absolute()), False),
    "r2": Metric("R²", _r2),
    "rmsle": Metric("RMSLE", _rmsle, False),
}
METRICS_OF_CLASSES = {
    "accuracy": Metric("Accuracy", _accuracy),
    "balanced_accuracy": Metric("Balanced accuracy", _balanced_accuracy),
    "roc_auc": Metric("ROC AUC", partial(_one_vs_rest, _roc_auc)),
    "average_precision": Metric("Average precision", partial(_one_vs_rest, _average_precision)),
    "log_loss": Metric("Log loss", partial(mean_loss, Log()), False),
    "brier": Metric("Brier score", partial(mean_loss, Brier()), False),
}
METRICS = METRICS_OF_NUMBERS | METRICS_OF_CLASSES
# The extra labels are of metrics that some losses or an evaluation report, but that choose nothing.
_LABELS = {name: metric.label for name, metric in METRICS.items()} | {
    "d2": "Deviance explained",
    "coverage": "Share at or under the prediction",
    "balanced_accuracy_at_base_rate": "Balanced accuracy, cut at the base rate",
    "calibration_error": "Calibration error",
    "precision": "Precision",
    "recall": "Recall",
    "cost": "Cost per row",
}
_OF_ONE_CLASS = ("average_precision", "precision", "recall")


def metric_label(name: str, metrics_class: str | None) -> str:
    """How a metric reads in a table, with its class if it is of one."""
    label = _LABELS.get(name, name)
    return f"{label} of {metrics_class}" if metrics_class and name in _OF_ONE_CLASS else label


def metrics_of_classes(metrics_class: int | None) -> dict[str, Metric]:
    """The metrics, with average precision of that class or, with None, its mean over them all."""
    of_class = partial(_one_vs_rest, _average_precision, only=metrics_class)
    precision = METRICS["average_precision"]._replace(function=of_class)
    return METRICS_OF_CLASSES | {"average_precision": precision}


def confusion_matrix(predicted: np.ndarray, target: Target) -> np.ndarray:
    """The weight of rows, with a row for each true class and a column for each predicted one."""
    k = target.n_classes
    return np.bincount(target.y * k + predicted, target.weights, k * k).reshape(k, k)


def mean_recall(confusion: np.ndarray) -> float:
    totals = confusion.sum(axis=1)
    return float(np.mean(confusion.diagonal()[totals > 0] / totals[totals > 0]))


def calibration_error(probabilities: np.ndarray, target: Target) -> float:
    """The mean gap between a probability and how often it came true, in ten bins of equal size.

    It is of the second class's probability or, with more classes, of the likeliest one's.
    """
    p, came_true = probabilities[:, 1], target.y == 1
    if target.n_classes > 2:
        p, came_true = probabilities.max(axis=1), probabilities.argmax(axis=1) == target.y
    bins = np.searchsorted(np.quantile(p, np.arange(1, _N_BINS) / _N_BINS), p)
    gaps = np.bincount(bins, target.weights * (p - came_true))
    return float(np.abs(gaps).sum() / target.weights.sum())
