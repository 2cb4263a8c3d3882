"""Common metrics, as scikit-learn defines them. Evaluating must not need it."""

from collections.abc import Callable
from functools import partial
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import InputError, option
from starhull.losses import Absolute, Brier, Log, Loss, Quantile, Target, has_log_link, objective_of
from starhull.model._summary import if_finite


class Metric(NamedTuple):
    """`function(y, prediction, weights)` is NaN where the rows leave it undefined.

    With more than two classes, means over classes are over those that occur in `y`.
    """

    label: str
    task: str
    function: Callable[[np.ndarray, np.ndarray, np.ndarray], float]
    higher_is_better: bool = True

    def value(
        self, y: np.ndarray, prediction: np.ndarray, weights: Any, log_target: bool = False
    ) -> float:
        """In the target's units, even where `y` and the prediction are logarithms."""
        weights = np.ones(len(y)) if weights is None else weights / weights.max()
        y, prediction, weights = (values[weights > 0] for values in (y, prediction, weights))
        with np.errstate(all="ignore"):
            y, prediction = np.exp([y, prediction]) if log_target else (y, prediction)
            return float(self.function(y, prediction, weights))

    def score(
        self,
        y: np.ndarray,
        prediction: np.ndarray,
        sample_weight: Any = None,
        log_target: bool = False,
    ) -> float:
        """As `star` takes a metric: higher is better, and an undefined value is a tie."""
        value = self.value(y, prediction, sample_weight, log_target)
        return 0.0 if isnan(value) else value if self.higher_is_better else -value


def _rmse(y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
    return np.sqrt(np.average((prediction - y) ** 2, weights=weights))


def _r2(y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
    spread = _rmse(y, np.average(y, weights=weights), weights)
    return 1 - (_rmse(y, prediction, weights) / spread) ** 2 if np.ptp(y) else nan


def _rmsle(y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
    """A negative prediction counts as 0."""
    return _rmse(np.log1p(y), np.log1p(prediction.clip(0)), weights) if y.min() >= 0 else nan


def _mean_loss(loss: Loss, y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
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
    """`area` takes the weights of positive and of negative rows at each score, lowest first."""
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


METRICS = {
    "rmse": Metric("RMSE", "regression", _rmse, False),
    "mae": Metric("MAE", "regression", partial(_mean_loss, Absolute()), False),
    "r2": Metric("R²", "regression", _r2),
    "rmsle": Metric("RMSLE", "regression", _rmsle, False),
    "accuracy": Metric("Accuracy", "classification", _accuracy),
    "balanced_accuracy": Metric("Balanced accuracy", "classification", _balanced_accuracy),
    "roc_auc": Metric("ROC AUC", "classification", partial(_one_vs_rest, _roc_auc)),
    "average_precision": Metric(
        "Average precision", "classification", partial(_one_vs_rest, _average_precision)
    ),
    "log_loss": Metric("Log loss", "classification", partial(_mean_loss, Log()), False),
    "brier": Metric("Brier score", "classification", partial(_mean_loss, Brier()), False),
}
# With those that only some losses, or only an evaluation, report. No mixture is chosen by these.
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
    return (
        label
        if metrics_class is None or name not in _OF_ONE_CLASS
        else f"{label} of {metrics_class}"
    )


def resolve_metric(name: str, target: Target) -> Metric:
    if name not in (suited := _metrics_of(target)):
        raise InputError(
            f"{option('metric', name)} does not suit this task: use {', '.join(suited)}."
        )
    return suited[name]


def all_metrics(
    prediction: np.ndarray, target: Target, loss: Loss, log_target: bool = False
) -> dict[str, float | None]:
    """Each metric of the task and the loss, by name; None where these rows leave it undefined."""
    y, weights = target.y, target.weights
    metrics = {
        name: metric.value(y, prediction, target.sample_weight, log_target)
        for name, metric in _metrics_of(target).items()
    }
    if isnan(metrics.get("rmsle", 0.0)):
        del metrics["rmsle"]
    if isinstance(loss, Quantile):
        metrics["coverage"] = float(np.average(y <= prediction, weights=weights))
    elif has_log_link(loss):
        constant = target.repeat(target.best_constant(objective_of(loss, 0)))
        with np.errstate(all="ignore"):
            deviance, null = (
                _mean_loss(loss, y, values, weights) for values in (prediction, constant)
            )
            metrics["d2"] = float(1 - deviance / null) if np.ptp(y) else nan
    return {name: if_finite(value) for name, value in metrics.items()}


def _metrics_of(target: Target) -> dict[str, Metric]:
    task = "classification" if target.n_classes else "regression"
    suited = {name: metric for name, metric in METRICS.items() if metric.task == task}
    if target.metrics_class is not None:
        of_class = partial(_one_vs_rest, _average_precision, only=target.metrics_class)
        suited["average_precision"] = suited["average_precision"]._replace(function=of_class)
    return suited
