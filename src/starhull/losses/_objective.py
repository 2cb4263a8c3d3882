"""Objectives: a loss paired with its link, which is all that a learner needs to know of it.

A learner fits raw scores. The objective says which loss of those scores to minimise, where to
start, and how a score becomes a prediction. Each loss names its objective in a method `_objective`.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import ClassVar, Literal, Self

import numpy as np

from starhull.graph import Clip, Function, Part, Rescale, chain, probabilities
from starhull.losses._base import Interval, Loss

# As a share of the mean target. Trees predict exact zeros, where one event costs an infinite loss.
_FLOOR_SHARE = 1e-6


@dataclass(frozen=True)
class Objective:
    """This base class has no link: it scores predictions, but starhull's learners cannot train it.

    Attributes
    ----------
    loss : Loss
        Of predictions: means or probabilities. Candidates are compared by it.
    score_loss : Loss
        Of raw scores. Learners minimise it.
    is_surrogate : bool
        Whether `score_loss` is another loss with the same best prediction, and not `loss` itself.
    predicts_mean : bool
        Whether the best prediction for some rows is their mean, as a forest's leaves assume.
    max_leaf_value : float
        Limits a tree's Newton step, which is unreliable where the Hessian is nearly 0.
    target_range : (float, float) or None
        Holds every target. Predictions are clipped to it.
    floor : float
        Predictions under it are raised to it.
    """

    link: ClassVar[Literal["identity", "log", "logit"] | None] = None
    predicts_mean: ClassVar[bool] = True
    max_leaf_value: ClassVar[float] = inf

    loss: Loss
    score_loss: Loss
    is_surrogate: bool = False
    target_range: Interval | None = None
    floor: float = -inf

    def with_floor(self, y: np.ndarray) -> Self:
        """For a loss of positive means, keeps predictions of the targets `y` away from 0."""
        needs_floor = self.loss.takes == "means" and self.loss.domain[0] == 0
        return replace(self, floor=float(_FLOOR_SHARE * y.mean())) if needs_floor else self

    def clip(self, prediction: np.ndarray) -> np.ndarray:
        return prediction if self.target_range is None else np.clip(prediction, *self.target_range)

    def row_losses(self, prediction: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row's loss; not finite outside the loss's domain."""
        with np.errstate(all="ignore"):
            return self.loss.value(self.clip(prediction), y)

    def standardize(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Self, Part]:
        """Targets of about size 1, their objective, and the inverse link, in the units of `y`."""
        raise NotImplementedError

    def initial_scores(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The best constant scores for standardised targets: one, or one for each class."""
        return np.zeros(1)

    def gradient_and_hessian(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """Of `score_loss`, in the shape of `scores`, which is (rows, scores)."""
        y = y[:, None]
        return self.score_loss.gradient(scores, y), self.score_loss.hessian(scores, y)

    def typical_hessian(self, y: np.ndarray, weights: np.ndarray) -> float:
        """That of a well-predicted row. With it, a penalty can be given as a number of rows."""
        return float(self.score_loss.hessian(0.0, 0.0))


def standard_deviation(y: np.ndarray, weights: np.ndarray) -> float:
    """Dividing by the span first keeps the squares from overflowing."""
    mean, span = np.average(y, weights=weights), np.ptp(y)
    return np.sqrt(np.average(np.square((y - mean) / (span or 1)), weights=weights)) * span


class IdentityObjective(Objective):
    """The score is the prediction. `score_loss` must keep its minimiser when `y` is rescaled."""

    link = "identity"

    def standardize(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Self, Part]:
        mean, scale = np.average(y, weights=weights), standard_deviation(y, weights)
        return (y - mean) / (scale or 1), self, Rescale(np.array([scale]), np.array([mean]))


@dataclass(frozen=True)
class LogObjective(Objective):
    """The score is the logarithm of the predicted mean.

    An exponential must not carry an unusual row far past every target. So a prediction may pass the
    largest by `headroom` times their range, and no more.
    """

    link = "log"
    max_leaf_value = 5.0

    headroom: float = 1.0

    def standardize(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Self, Part]:
        mean = np.average(y, weights=weights)
        y = y / mean if mean else np.ones(len(y))
        limit = Clip(np.array([-30.0]), np.log([y.max() + self.headroom * np.ptp(y)]))
        return y, self, chain(limit, Function("exp"), Rescale(np.array([mean]), np.zeros(1)))

    def typical_hessian(self, y: np.ndarray, weights: np.ndarray) -> float:
        return float(self.score_loss.hessian(0.0, 1.0))


class LogitObjective(Objective):
    """The score is the log-odds of the second of two classes or, with more, one logit a class."""

    link = "logit"
    max_leaf_value = 5.0

    def standardize(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Self, Part]:
        return y, self, probabilities(len(self._frequencies(y, weights)))

    def initial_scores(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shares = self._frequencies(y, weights)
        return np.log(shares / (1 - shares) if len(shares) == 1 else shares)

    def gradient_and_hessian(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """Both come from one exponential. With more than two classes, the Hessian's diagonal."""
        if scores.shape[1] == 1:
            p = Function("logistic")(scores)
            return p - y[:, None], p * (1 - p)
        p = Function("softmax")(scores)
        hessian = p * (1 - p)
        p[np.arange(len(y)), y] -= 1
        return p, hessian

    def typical_hessian(self, y: np.ndarray, weights: np.ndarray) -> float:
        shares = self._frequencies(y, weights)
        return float(np.mean(shares * (1 - shares)))

    def _frequencies(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of each class that has a score."""
        if self.score_loss.multiclass:
            return np.bincount(y, weights) / weights.sum()
        return np.array([np.average(y, weights=weights)])
