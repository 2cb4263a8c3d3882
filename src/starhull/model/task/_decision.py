"""Which class is the positive one, and from which probability to predict it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from starhull._runtime import InputError, UsageError, listing, option
from starhull.graph import UNARY
from starhull.tables import Codebook

_NO = frozenset(("0", "0.0", "-1", "-1.0", "false", "f", "no", "n", "negative", "neg"))
_YES = frozenset(("1", "1.0", "+1", "true", "t", "yes", "y", "positive", "pos"))


def find_positive(
    classes: Sequence[Any], positive: Any, needed_by: str | None = None
) -> int | None:
    """The position of the class that was named, or else of a label that says yes beside a no.

    The order of the labels says nothing. So other labels give None, or are refused if the class is
    `needed_by` something, such as a cost.
    """
    if positive is not None:
        return _find_class(classes, positive)
    words = [str(label).casefold() for label in classes]
    for column in (0, 1):
        if len(words) == 2 and words[column] in _YES and words[1 - column] in _NO:
            return column
    if needed_by is None:
        return None
    raise UsageError(
        f"Say which class {needed_by} is about, with {option('positive')}: one of "
        f"{listing(classes)}."
    )


def _find_class(classes: Sequence[Any], positive: Any) -> int:
    """`positive` is a label, or text that only one label fits, as `1` does `1.0`."""
    for column, label in enumerate(classes):
        if str(label) == str(positive) or label == positive:
            return column
    if (closest := Codebook(list(map(str, classes)))[str(positive)]) >= 0:
        return int(closest)
    raise InputError(f"{option('positive')} is one of {listing(classes)}, not {positive!r}.")


def choose_threshold(
    p: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, costs: tuple[float, float]
) -> float:
    """Picks a threshold, for the `costs` of a false positive and of a false negative.

    The cheapest threshold on these rows is noisy. So the probabilities are recalibrated by Platt's
    method, and cut where the two errors cost the same. The cheapest is taken only if it beats that
    by two standard errors.
    """
    smooth = _platt_threshold(p, is_positive, weights / weights.mean(), costs)
    # What predicting the positive class adds to each row's cost.
    added = weights * np.where(is_positive, -costs[1], costs[0])
    values, rank = np.unique(-p, return_inverse=True)
    n_positive = np.append(0.0, np.bincount(rank, added).cumsum()).argmin()
    edges = np.concatenate([[1.0], -values, [0.0]])
    cheapest = float(edges[n_positive : n_positive + 2].mean())
    savings = added * ((p >= smooth).astype(float) - (p >= cheapest))
    return cheapest if savings.sum() > 2 * savings.std() * np.sqrt(len(p)) else smooth


def _platt_threshold(
    p: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, costs: tuple[float, float]
) -> float:
    from scipy.optimize import minimize  # Predicting must not wait for SciPy.

    p, logistic = p.clip(1e-9, 1 - 1e-9), UNARY["logistic"]
    design, calibrated = np.column_stack([np.log(p / (1 - p)), np.ones(len(p))]), np.array([1, 0])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        """A mild pull towards the probabilities as they are keeps separable rows in check."""
        scores, pull = design @ line, line - calibrated
        losses = np.logaddexp(0, scores) - is_positive * scores
        gradient = (weights * (logistic(scores) - is_positive)) @ design + 4 * pull
        return (weights @ losses + 2 * pull @ pull) / len(p), gradient / len(p)

    with np.errstate(over="ignore"):
        slope, intercept = minimize(loss, calibrated, jac=True).x
        return float(logistic((np.log(costs[0] / costs[1]) - intercept) / max(slope, 1e-3)))
