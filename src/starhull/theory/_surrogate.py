"""The error rate of a classifier that was trained on a convex surrogate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.losses import SCORE_LOSSES, Loss, finite_numbers, loss_name, resolve_loss
from starhull.theory._predictions import read_predictions


@dataclass(frozen=True)
class Decomposition:
    """error <= approximation + optimization + estimation, on the given rows.

    Attributes
    ----------
    error : float
        The model's error rate. A score of 0 counts as an error.
    approximation : float
        The least error rate in the class.
    optimization : float
        The least surrogate risk in the class, minus `approximation`: the price of convexity.
    estimation : float
        The model's surrogate risk minus the least in the class.
    """

    error: float
    approximation: float
    optimization: float
    estimation: float


def surrogate_decomposition(
    scores: Any,
    candidates: Any,
    y: Any,
    loss: str | Loss = "hinge",
    *,
    classes: Any = None,
    sample_weight: Any = None,
) -> Decomposition:
    """Split the surrogate's bound on a binary classifier's error rate into its three causes.

    Parameters
    ----------
    scores : array of shape (n,)
        The model's scores for the second class.
    candidates : array of shape (n, M), data frame, list or mapping
        The scores of the class's members, such as a grid of weights.
    y, classes, sample_weight
        As for `star`. Test rows estimate the true risks; so do a known distribution's points and
        weights.
    loss : "hinge", "squared_hinge", "log_loss" or a loss of the margin
        It is divided by its value at 0, which puts it above the 0-1 loss.

    Examples
    --------
    >>> x = np.array([-1.0, 1.0, 1.0, 1.0])
    >>> surrogate_decomposition(x / 2, np.outer(x, [-1, 0.5, 1]), [0, 1, 1, 0])
    Decomposition(error=0.25, approximation=0.25, optimization=0.25, estimation=0.25)
    """
    loss = resolve_loss(loss, SCORE_LOSSES)
    if (loss.task, loss.takes, loss.binary) != ("classification", "scores", True):
        raise InputError(
            f"{loss_name(loss)} is not a loss of the margin: use hinge, squared_hinge or log_loss."
        )
    sample = read_predictions(candidates, y, loss, classes, sample_weight=sample_weight)
    scores = finite_numbers(scores, "scores")
    if scores.shape != sample.y.shape:
        raise InputError(f"scores has shape {scores.shape}: give one for each row of y.")
    points = np.vstack([scores, sample.values])
    surrogates = sample.losses(points) / sample.losses(np.zeros((1, len(scores))))
    risks = np.average(surrogates, axis=1, weights=sample.weights).tolist()
    mistakes = points * (2 * sample.y - 1) <= 0
    errors = np.average(mistakes, axis=1, weights=sample.weights).tolist()
    min_error, min_risk = min(errors[1:]), min(risks[1:])
    return Decomposition(errors[0], min_error, min_risk - min_error, risks[0] - min_risk)
