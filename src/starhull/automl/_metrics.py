"""The metrics that a mixture can be kept from losing on."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics

from starhull._runtime import InputError

_OF_LABELS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
}
_OF_RANKS = {"roc_auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
_OF_NUMBERS = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error}


@dataclass(frozen=True)
class Metric:
    """Beyond two classes, a ranking metric is the mean of each class's against the rest."""

    name: str

    @classmethod
    def suited(cls, name: str, classify: bool) -> "Metric":
        known = [*_OF_RANKS, *_OF_LABELS] if classify else [*_OF_NUMBERS]
        if name not in known:
            raise InputError(f"--metric {name} does not suit this task: use {', '.join(known)}.")
        return cls(name)

    def __call__(self, y: np.ndarray, prediction: np.ndarray, sample_weight: Any = None) -> float:
        """As `star` takes it: higher is better."""
        value = self.value(y, prediction, sample_weight)
        return -value if self.name in _OF_NUMBERS else value

    def score(
        self, estimator: Any, X: Any, y: np.ndarray, sample_weight: Any = None, *, log_target: bool
    ) -> float:
        """As a scikit-learn scorer. Like the metrics of `evaluate`, it is in the target's units."""
        prediction = (estimator.predict if self.name in _OF_NUMBERS else estimator.predict_proba)(X)
        if prediction.shape[1:] == (2,):
            prediction = prediction[:, 1]
        if log_target:
            y, prediction = np.exp(y), np.exp(prediction)
        # scikit-learn warns of a fold that lacks a class, which is ordinary here.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return self(y, prediction, sample_weight)

    def value(self, y: np.ndarray, prediction: np.ndarray, weights: np.ndarray | None) -> float:
        if weights is not None:
            y, prediction, weights = (values[weights > 0] for values in (y, prediction, weights))
        if self.name in _OF_NUMBERS:
            return float(_OF_NUMBERS[self.name](y, prediction, sample_weight=weights))
        if self.name in _OF_LABELS:
            labels = prediction > 0.5 if prediction.ndim == 1 else prediction.argmax(axis=1)
            return float(_OF_LABELS[self.name](y, labels.astype(int), sample_weight=weights))
        present = np.unique(y)
        if len(present) < 2:
            return 0.0  # Nothing to rank, so every prediction ties.
        columns = (
            {1: prediction} if prediction.ndim == 1 else {k: prediction[:, k] for k in present}
        )
        score = _OF_RANKS[self.name]
        return float(np.mean([score(y == k, p, sample_weight=weights) for k, p in columns.items()]))
