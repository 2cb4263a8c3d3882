"""The usual metrics, as scikit-learn defines them."""

import math

import numpy as np

from starhull.losses import Brier, Log


def usual_metrics(prediction: np.ndarray, y: np.ndarray, classify: bool) -> dict[str, float | None]:
    """Each metric by name; None where these rows leave it undefined."""
    with np.errstate(all="ignore"):
        found = _of_classes(prediction, y) if classify else _of_numbers(prediction, y)
    return {name: float(value) if math.isfinite(value) else None for name, value in found.items()}


def _of_numbers(prediction: np.ndarray, y: np.ndarray) -> dict[str, float]:
    squared = np.mean((prediction - y) ** 2)
    return {
        "rmse": np.sqrt(squared),
        "mae": np.abs(prediction - y).mean(),
        "r2": 1 - squared / y.var() if np.ptp(y) else math.nan,
    }


def _of_classes(prediction: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Means over classes are over those that occur in `y`."""
    columns = np.column_stack([1 - prediction, prediction]) if prediction.ndim == 1 else prediction
    is_right, present = columns.argmax(axis=1) == y, np.unique(y)
    ranked = [1] if prediction.ndim == 1 else present
    return {
        "accuracy": is_right.mean(),
        "balanced_accuracy": float(np.mean([is_right[y == label].mean() for label in present])),
        "roc_auc": float(np.mean([_area(columns[:, label], y == label) for label in ranked])),
        "log_loss": Log().value(prediction, y).mean(),
        "brier": Brier().value(prediction, y).mean(),
    }


def _area(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one, with ties counting half."""
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    wins = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
    return wins / np.float64(2 * len(positives) * len(negatives))
