"""Common metrics, as scikit-learn defines them. Evaluating must not need it.

Each gives its value with every row's influence on it, from which its interval follows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf, isnan, nan
from typing import Any, NamedTuple

import numpy as np

from starhull.losses import Absolute, Brier, Log, Loss, Target

SHARE, NONNEGATIVE, UP_TO_ONE, ANY = (0.0, 1.0), (0.0, inf), (-inf, 1.0), (-inf, inf)


class Estimate(NamedTuple):
    """A figure that is measured on some rows.

    Attributes
    ----------
    influence : ndarray
        Each row's weight times the derivative of the value by that weight. To first order, the
        value's error is their sum.
    support : ndarray
        The weights of the fewest rows that it rests on, such as the rarer class's. Others have 0.
    bias : float
        How far noise alone may raise the value, on average.
    """

    value: float
    influence: np.ndarray
    support: np.ndarray
    bias: float = 0.0


def mean(values: np.ndarray, weights: np.ndarray) -> Estimate:
    value = (weights * values).sum() / (total := weights.sum())
    return Estimate(value, weights / total * (values - value), weights)


Measure = Callable[[np.ndarray, Target], Estimate]


class Metric(NamedTuple):
    """`measure(prediction, target)` is NaN where the rows leave it undefined.

    With more than two classes, means over classes are over those that occur. `limits` are the
    least and the greatest value that it can take.
    """

    measure: Measure
    limits: tuple[float, float] = SHARE
    higher_is_better: bool = True

    def estimate(self, prediction: np.ndarray, target: Target) -> Estimate:
        """Every row must have some weight."""
        if (weights := target.sample_weight) is not None:
            target = replace(target, sample_weight=weights / weights.max())
        with np.errstate(all="ignore"):
            return self.measure(prediction, target)

    def value(self, y: np.ndarray, prediction: np.ndarray, weights: Any) -> float:
        target = Target(y, None, weights)
        counted = slice(None) if weights is None else weights > 0
        return float(self.estimate(prediction[counted], target.take(counted)).value)

    def score(self, y: np.ndarray, prediction: np.ndarray, sample_weight: Any = None) -> float:
        """The value as `star` takes it: higher is better, and an undefined value is a tie."""
        value = self.value(y, prediction, sample_weight)
        return 0.0 if isnan(value) else value if self.higher_is_better else -value

    def after(self, change: Callable[[np.ndarray, Target], tuple[np.ndarray, Target]]) -> "Metric":
        """The same metric, of what `change` makes of the prediction and the target."""
        return self._replace(measure=lambda *rows: self.measure(*change(*rows)))


def mean_loss(loss: Loss, prediction: np.ndarray, target: Target) -> Estimate:
    return mean(loss.value(prediction, target.y), target.weights)


def _squared_error(prediction: np.ndarray, target: Target) -> Estimate:
    return mean((prediction - target.y) ** 2, target.weights)


def _rmse(prediction: np.ndarray, target: Target) -> Estimate:
    square = _squared_error(prediction, target)
    root = np.sqrt(square.value)
    return square._replace(value=root, influence=square.influence / (2 * root or 1.0))


def _rmsle(prediction: np.ndarray, target: Target) -> Estimate:
    """A negative prediction counts as 0."""
    error = _rmse(np.log1p(prediction.clip(0)), replace(target, y=np.log1p(target.y)))
    return error if target.y.min() >= 0 else error._replace(value=nan)


def share_explained(loss: Estimate, of_constant: Estimate, y: np.ndarray) -> Estimate:
    """The constant is the best one for these rows, so its own error is of second order."""
    ratio = loss.value / of_constant.value if np.ptp(y) else nan
    influence = (ratio * of_constant.influence - loss.influence) / of_constant.value
    return Estimate(1 - ratio, influence, loss.support)


def _r2(prediction: np.ndarray, target: Target) -> Estimate:
    variance = _squared_error(np.average(target.y, weights=target.weights), target)
    return share_explained(_squared_error(prediction, target), variance, target.y)


def _accuracy(predicted: np.ndarray, target: Target) -> Estimate:
    return mean(predicted == target.y, target.weights)


def _balanced_accuracy(predicted: np.ndarray, target: Target) -> Estimate:
    y, weights, is_right = target.y, target.weights, predicted == target.y
    totals = np.bincount(y, weights)
    recalls = np.bincount(y, weights * is_right) / totals
    influence = weights / totals[y] * (is_right - recalls[y]) / np.count_nonzero(totals)
    rarest = np.where(totals > 0, totals, inf).argmin()
    return Estimate(recalls[totals > 0].mean(), influence, weights * (y == rarest))


def _likeliest(prediction: np.ndarray, target: Target) -> tuple[np.ndarray, Target]:
    return prediction > 0.5 if prediction.ndim == 1 else prediction.argmax(axis=1), target


class Ranking(NamedTuple):
    """The weights of the rows of one class, and of the others, at each score from the highest."""

    scores: np.ndarray
    positive: np.ndarray
    negative: np.ndarray
    rank_of_row: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> "Ranking":
        negated, rank = np.unique(-scores, return_inverse=True)
        positive, negative = (np.bincount(rank, weights * c) for c in (is_positive, ~is_positive))
        return cls(-negated, positive, negative, rank)


# An area, and its derivatives by the positive and the negative weight at each rank.
Area = tuple[float, np.ndarray, np.ndarray]


def _roc_auc(positive: np.ndarray, negative: np.ndarray) -> Area:
    """The chance that a positive row outscores a negative one, with ties counting half."""
    above = (positive.cumsum() - positive / 2) / positive.sum()
    below = 1 - (negative.cumsum() - negative / 2) / negative.sum()
    area = negative @ above / negative.sum()
    return area, (below - area) / positive.sum(), (above - area) / negative.sum()


def _average_precision(positive: np.ndarray, negative: np.ndarray) -> Area:
    flagged, total = (positive + negative).cumsum(), positive.sum()
    precision = positive.cumsum() / flagged
    area = positive @ precision / total
    # A row also changes the precision at every lower score.
    raising, lowering = (
        (positive / flagged * share)[::-1].cumsum()[::-1] for share in (1 - precision, precision)
    )
    return area, (precision - area + raising) / total, -lowering / total


def _one_vs_rest(
    area_of: Callable[[np.ndarray, np.ndarray], Area],
    prediction: np.ndarray,
    target: Target,
    only: int | None = None,
) -> Estimate:
    """The mean of an area over the classes."""
    y, weights, is_binary = target.y, target.weights, prediction.ndim == 1
    labels = [only] if only is not None else [1] if is_binary else np.unique(y).tolist()
    total, slopes, support = 0.0, np.zeros(len(y)), weights
    for label in labels:
        # Negation keeps tiny probabilities apart, as taking them from 1 would not.
        scores = (prediction if label else -prediction) if is_binary else prediction[:, label]
        _, positive, negative, rank = Ranking.of(scores, is_label := y == label, weights)
        area, by_positive, by_negative = area_of(positive, negative)
        total += area
        slopes += np.where(is_label, by_positive[rank], by_negative[rank])
        if min(positive.sum(), negative.sum()) < support.sum():
            support = weights * (is_label if positive.sum() < negative.sum() else ~is_label)
    return Estimate(total / len(labels), weights * slopes / len(labels), support)


def average_precision(of_class: int | None) -> Metric:
    """Of that class or, with None, the mean over them all."""
    return Metric(partial(_one_vs_rest, _average_precision, only=of_class))


METRICS_OF_NUMBERS = {
    "rmse": Metric(_rmse, NONNEGATIVE, False),
    "mae": Metric(partial(mean_loss, Absolute()), NONNEGATIVE, False),
    "r2": Metric(_r2, UP_TO_ONE),
    "rmsle": Metric(_rmsle, NONNEGATIVE, False),
}
# These take each row's predicted class.
METRICS_OF_DECISIONS = {
    "accuracy": Metric(_accuracy),
    "balanced_accuracy": Metric(_balanced_accuracy),
}
METRICS_OF_CLASSES = {
    **{name: metric.after(_likeliest) for name, metric in METRICS_OF_DECISIONS.items()},
    "roc_auc": Metric(partial(_one_vs_rest, _roc_auc)),
    "average_precision": average_precision(None),
    "log_loss": Metric(partial(mean_loss, Log()), NONNEGATIVE, False),
    "brier": Metric(partial(mean_loss, Brier()), NONNEGATIVE, False),
}
METRICS = METRICS_OF_NUMBERS | METRICS_OF_CLASSES
# A class fills the braces, if the metrics are of one.
_LABELS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "rmsle": "RMSLE",
    "d2": "Deviance explained",
    "coverage": "Share at or under the prediction",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision{}",
    "brier": "Brier score",
    "balanced_accuracy_at_base_rate": "Balanced accuracy at base rate",
    "precision": "Precision{}",
    "recall": "Recall{}",
    "cost": "Cost per row",
    "interval_coverage": "Coverage at 90%",
}


def metric_label(name: str, metrics_class: str | None = None) -> str:
    """How a metric reads in a table."""
    label = _LABELS.get(name, "{}").format(f" of {metrics_class}" if metrics_class else "")
    return label if name in _LABELS else name.replace("_", " ").capitalize()
