"""What a learner is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from starhull.graph import Clip, Link, Part, Rescale, chain, probabilities
from starhull.losses import (
    Absolute,
    Huber,
    Logistic,
    Loss,
    Poisson,
    PoissonDeviance,
    Softmax,
    Squared,
)

_WEIGHT_OF_ABSENT_CLASS = 0.3


@dataclass(frozen=True, eq=False, kw_only=True)
class Lesson:
    """Training rows, with a smooth loss of scores near 1, and the `link` from scores to answers.

    `X` holds numbers, codes of categories and NaN. `n_categories` is 0 for a column of numbers,
    and `n_classes` is 0 for regression. The weights have mean 1.
    """

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    n_categories: np.ndarray
    n_classes: int
    loss: Loss
    link: Part

    @property
    def n_scores(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def means(self) -> np.ndarray:
        """The mean of the target, or the share of each class that has a score."""
        if self.n_classes > 2:
            return np.bincount(self.y, self.weights) / self.weights.sum()
        return np.array([np.average(self.y, weights=self.weights)])

    def constant_scores(self) -> np.ndarray:
        means = self.means()
        if self.n_classes == 2:
            return np.log(means / (1 - means))
        return np.log(means) if self.n_classes or self.loss == Poisson() else np.zeros(1)

    def curvature(self) -> float:
        """The loss's typical second derivative, which turns a penalty into a number of rows."""
        means = self.means()
        return float(np.mean(means * (1 - means))) if self.n_classes else 1.0

    def at_most(self, n_rows: int, rng: np.random.Generator) -> Self:
        """A random sample that keeps every class."""
        if len(self.y) <= n_rows:
            return self
        rows = rng.choice(len(self.y), n_rows, replace=False)
        if self.n_classes:
            rows = np.append(rows, np.unique(self.y, return_index=True)[1])
        else:
            rows = np.append(rows, self.y.argmax())  # Counts that are all 0 have no logarithm.
        rows = np.unique(rows)
        weights = self.weights[rows]
        return replace(self, X=self.X[rows], y=self.y[rows], weights=weights / weights.mean())


def make_lesson(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    n_categories: np.ndarray,
    n_classes: int,
    judged_by: Loss,
    log_link: bool,
) -> Lesson:
    """`judged_by` is the loss of the finished model; the lesson's is the nearest smooth one."""
    if not weights.all():
        X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    weights = weights / weights.mean()
    loss: Loss
    if not n_classes:
        y, loss, link = _scale_target(y, weights, judged_by, log_link)
    else:
        loss = Softmax() if n_classes > 2 else Logistic()
        link = probabilities(n_classes if n_classes > 2 else 1)
        # A class that these rows lack gets one light, empty row, so that it has a small share.
        if len(absent := np.setdiff1d(np.arange(n_classes), y)):
            X, y = np.vstack([X, np.full((len(absent), X.shape[1]), np.nan)]), np.append(y, absent)
            weights = np.append(weights, np.full(len(absent), _WEIGHT_OF_ABSENT_CLASS))
    return Lesson(
        X=X,
        y=y,
        weights=weights,
        n_categories=n_categories,
        n_classes=n_classes,
        loss=loss,
        link=link,
    )


def _scale_target(
    y: np.ndarray, weights: np.ndarray, judged_by: Loss, log_link: bool
) -> tuple[np.ndarray, Loss, Part]:
    mean, span = np.average(y, weights=weights), np.ptp(y)
    if (log_link or judged_by == PoissonDeviance()) and mean > 0:
        # An exponential must not carry an odd row far past every target.
        ceiling = Clip(np.array([-30.0]), np.log([(y.max() + span) / mean]))
        return (
            y / mean,
            Poisson(),
            chain(ceiling, Link("exp"), Rescale(np.array([mean]), np.zeros(1))),
        )
    loss: Loss = Squared()
    scale = np.sqrt(np.average(np.square((y - mean) / (span or 1)), weights=weights)) * span
    if isinstance(judged_by, Absolute | Huber):
        mean = np.median(y)
        scale = np.median(np.abs(y - mean)) or scale
        bend = judged_by.delta / (scale or 1) if isinstance(judged_by, Huber) else 0.0
        loss = Huber(float(np.clip(bend, 0.1, 1e6)))
    return (y - mean) / (scale or 1), loss, Rescale(np.array([scale]), np.array([mean]))


class Stage(NamedTuple):
    """A model's `answers` for the watched rows, and a way to `build` it."""

    answers: np.ndarray
    build: Callable[[], Part]

    @classmethod
    def of(cls, part: Part, watched: np.ndarray) -> Self:
        return cls(apply(part, watched), lambda: part)


class Size(NamedTuple):
    """Of a table. `n_features` counts each category as a column."""

    n_rows: int
    n_columns: int
    n_features: int
    n_scores: int


class Learner(ABC):
    """Settings for one candidate.

    Attributes
    ----------
    patience : int
        The stages that may pass without a gain on the watched rows.
    log_link : bool
        Whether a positive target is modelled as a product of effects, and not as a sum.
    """

    patience: ClassVar[int] = 3
    log_link: bool = False

    @abstractmethod
    def start_seconds(self, size: Size) -> float:
        """A rough time on one core to the first stage, before which a fit cannot be stopped."""

    @abstractmethod
    def stages(
        self, lesson: Lesson, watched: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Stage]:
        """Models from the most cautious on. Each shares the work of those before it."""


def apply(part: Part, X: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """The part's output, computed in blocks of rows that stay in the processor's cache."""
    output: np.ndarray = np.empty((len(X), part.output_width(X.shape[1])), dtype)
    step = max(256, 2**19 // part.peak_width(X.shape[1]))
    for start in range(0, len(X), step):
        output[start : start + step] = part(X[start : start + step])
    return output


def milestones(first: int, last: int, growth: float) -> list[int]:
    """Counts from `first` to `last`, each about `growth` times the one before."""
    counts = [min(first, last)]
    while counts[-1] < last:
        counts.append(min(last, int(counts[-1] * growth) + 1))
    return counts
