"""Links: how the scores of a generalized linear model become probabilities."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special


class Link(ABC):
    """Subclass this to give `StarGLMClassifier` a link of your own.

    With two classes, scores have shape (n,) and probabilities are those of the second class. With
    k classes, both have shape (n, k).

    Attributes
    ----------
    multiclass : bool
        Whether the link also takes more than two classes.
    inflection : float or None
        Set it if the probability increases with the score, is convex below this score and concave
        above it. Branch and bound relies on that.

    Examples
    --------
    >>> class Cauchit(Link):
    ...     inflection = 0.0
    ...
    ...     def probability(self, scores):
    ...         return 0.5 + np.arctan(scores) / np.pi
    ...
    ...     def derivative(self, scores):
    ...         return 1 / (np.pi * (1 + scores**2))
    ...
    ...     def score(self, probabilities):
    ...         return np.tan(np.pi * (probabilities - 0.5))
    >>> Cauchit().probability(np.array([0.0, 1.0]))
    array([0.5 , 0.75])
    """

    multiclass: ClassVar[bool] = False
    inflection: ClassVar[float | None] = None

    @abstractmethod
    def probability(self, scores: np.ndarray) -> np.ndarray:
        """The probabilities for these scores, which may be any real numbers."""

    @abstractmethod
    def derivative(self, scores: np.ndarray) -> np.ndarray:
        """The derivative of `probability`. With k classes, [i, a, b] is d p_a / d s_b in row i."""

    @abstractmethod
    def score(self, probabilities: np.ndarray) -> np.ndarray:
        """A right inverse: `probability(score(p))` is p."""


@dataclass(frozen=True)
class Logit(Link):
    """1 / (1 + exp(-s)), or the softmax for more than two classes.

    Examples
    --------
    >>> Logit().probability(np.log([[1, 1, 2]]))
    array([[0.25, 0.25, 0.5 ]])
    """

    multiclass = True
    inflection = 0.0

    def probability(self, scores: np.ndarray) -> np.ndarray:
        return special.expit(scores) if scores.ndim == 1 else special.softmax(scores, axis=1)

    def derivative(self, scores: np.ndarray) -> np.ndarray:
        p = self.probability(scores)
        if scores.ndim == 1:
            return p * special.expit(-scores)
        return p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])

    def score(self, probabilities: np.ndarray) -> np.ndarray:
        return special.logit(probabilities) if probabilities.ndim == 1 else np.log(probabilities)


@dataclass(frozen=True)
class Probit(Link):
    """The standard normal distribution function.

    Examples
    --------
    >>> Probit().score(np.array([0.975])).round(2)
    array([1.96])
    """

    inflection = 0.0

    def probability(self, scores: np.ndarray) -> np.ndarray:
        return special.ndtr(scores)

    def derivative(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * scores**2) / np.sqrt(2 * np.pi)

    def score(self, probabilities: np.ndarray) -> np.ndarray:
        return special.ndtri(probabilities)


@dataclass(frozen=True)
class CLogLog(Link):
    """The complementary log-log link, 1 - exp(-exp(s)). Even odds lie at s = ln ln 2, not at 0.

    Examples
    --------
    >>> CLogLog().score(np.array([0.5])).round(4)
    array([-0.3665])
    """

    inflection = 0.0
    _SATURATED = 7.0  # From here on exp(-exp(s)) is 0, and exp(s) could overflow.

    def probability(self, scores: np.ndarray) -> np.ndarray:
        return -np.expm1(-np.exp(np.minimum(scores, self._SATURATED)))

    def derivative(self, scores: np.ndarray) -> np.ndarray:
        scores = np.minimum(scores, self._SATURATED)
        return np.exp(scores - np.exp(scores))

    def score(self, probabilities: np.ndarray) -> np.ndarray:
        return np.log(-np.log1p(-probabilities))
