"""The usual metrics, as scikit-learn defines them."""

import math
from functools import partial

import numpy as np

from starhull.losses import Brier, Log


def usual_metrics(
    prediction: np.ndarray, y: np.ndarray, classify: bool, weights: np.ndarray | None = None
) -> dict[str, float | None]:
    """Each metric by name; None where these rows leave it undefined."""
    shares = np.full(len(y), 1.0) if weights is None else weights / weights.max()
    with np.errstate(all="ignore"):
        found = (_of_classes if classify else _of_numbers)(prediction, y, shares)
    return {name: float(value) if math.isfinite(value) else None for name, value in found.items()}


def _of_numbers(prediction: np.ndarray, y: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    mean = partial(np.average, weights=weights)
    squared = mean((prediction - y) ** 2)
    return {
        "rmse": np.sqrt(squared),
        "mae": mean(np.abs(prediction - y)),
        "r2": 1 - squared / mean((y - mean(y)) ** 2) if np.ptp(y) else math.nan,
    }


def _of_classes(prediction: np.ndarray, y: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """Means over classes are over those that occur in `y`."""
    mean = partial(np.average, weights=weights)
    columns = np.column_stack([1 - prediction, prediction]) if prediction.ndim == 1 else prediction
    is_right, present = columns.argmax(axis=1) == y, np.unique(y)
    recalls = np.bincount(y, weights * is_right) / np.bincount(y, weights)
    ranked = [1] if prediction.ndim == 1 else present
    return {
        "accuracy": mean(is_right),
        "balanced_accuracy": recalls[present].mean(),
        "roc_auc": float(np.mean([_area(columns[:, k], y == k, weights) for k in ranked])),
        "log_loss": mean(Log().value(prediction, y)),
        "brier": mean(Brier().value(prediction, y)),
    }


def _area(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one, with ties counting half."""
    _, level = np.unique(scores, return_inverse=True)
    positive, negative = (np.bincount(level, weights * s) for s in (is_positive, ~is_positive))
    return positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum())
