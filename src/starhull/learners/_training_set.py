"""The training rows of one fit, in the form that starhull's own learners need."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from starhull.data import BLANK_ROW, Dataset, FeatureColumns
from starhull.graph import Part
from starhull.losses import Objective

_WEIGHT_OF_ABSENT_CLASS = 0.3


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    """`y` is standardised, or holds class indices. The weights are positive and have mean 1.

    A learner fits scores under `objective`, and ends its graph with `inverse_link`.
    """

    X: FeatureColumns
    y: np.ndarray
    weights: np.ndarray
    n_classes: int
    objective: Objective
    inverse_link: Part
    rng: np.random.Generator
    n_threads: int

    @classmethod
    def prepare(cls, data: Dataset, objective: Objective, seed: int, n_threads: int) -> Self:
        if not data.target.weights.all():
            data = data.take(np.flatnonzero(data.target.weights))
        X, y, n_classes = data.columns, data.target.y, data.target.n_classes
        weights = data.target.weights / data.target.weights.mean()
        # A class that these rows lack gets one light, blank row, so that it keeps a small share.
        if len(absent := np.setdiff1d(np.arange(n_classes), y)):
            X = X.take(np.append(np.arange(len(y)), np.full(len(absent), BLANK_ROW)))
            y = np.append(y, absent)
            weights = np.append(weights, np.full(len(absent), _WEIGHT_OF_ABSENT_CLASS))
        y, objective, inverse_link = objective.standardize(y, weights)
        return cls(
            X=X,
            y=y,
            weights=weights,
            n_classes=n_classes,
            objective=objective,
            inverse_link=inverse_link,
            rng=np.random.default_rng(seed),
            n_threads=n_threads,
        )

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_scores(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def initial_scores(self) -> np.ndarray:
        return self.objective.initial_scores(self.y, self.weights)

    def typical_hessian(self) -> float:
        return self.objective.typical_hessian(self.y, self.weights)

    def subsample(self, max_rows: int) -> Self:
        """A random sample that keeps every class."""
        if len(self) <= max_rows:
            return self
        rows = self.rng.choice(len(self), max_rows, replace=False)
        # A log link needs at least one positive target.
        needed = np.unique(self.y, return_index=True)[1] if self.n_classes else self.y.argmax()
        rows = np.unique(np.append(rows, needed))
        weights = self.weights[rows]
        return replace(self, X=self.X.take(rows), y=self.y[rows], weights=weights / weights.mean())

    def least_squares_targets(self) -> np.ndarray:
        """The target as columns of mean 0 and mean square 1, for tuning by least squares."""
        if self.n_classes > 2:
            common = np.argsort(-np.bincount(self.y), kind="stable")[:32]
            targets = (self.y[:, None] == common).astype(np.float64)
        elif self.objective.link == "log":
            targets = np.log(self.y[:, None] + 0.2)
        else:
            targets = np.clip(self.y[:, None], -10.0, 10.0)
        targets = targets - targets.mean(axis=0)
        return targets / (np.sqrt(np.mean(targets**2)) or 1.0)
