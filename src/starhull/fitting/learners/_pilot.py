"""A quick fit of small trees, which guides the searches for formulas and for a metric."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from starhull.fitting.learners._base import TrainingSet
from starhull.fitting.learners._boosting import Booster, Boosting

_MAX_ROWS = 30_000
_MAX_SCORES = 4
_BOOSTING = Boosting(depth=4, learning_rate=0.15, max_iter=75)


class Pilot(NamedTuple):
    """What the trees leave, and which columns they use.

    Attributes
    ----------
    residuals : ndarray of shape (n_rows, n_scores)
        The loss's negative gradients, with a mean square of 1. Of many classes, the worst fitted.
    importances : ndarray of shape (n_columns,)
    """

    residuals: np.ndarray
    importances: np.ndarray


def fit_pilot(train: TrainingSet) -> Pilot:
    # It has its own random numbers, since any candidate may be the first to ask.
    own = replace(train, rng=np.random.default_rng(0))
    return train.X.cached(("pilot", train.objective.link), partial(_fit, own))


def _fit(train: TrainingSet) -> Pilot:
    sample, importances = train.subsample(_MAX_ROWS), np.zeros(train.X.shape[1])
    booster = Booster(_BOOSTING, sample, train.X)
    for _ in range(int(np.clip(np.sqrt(len(sample)) / 2, 12, _BOOSTING.max_iter))):
        booster.grow()
        features, _, leaves = booster.trees[-1]
        for level, feature in enumerate(features):
            importances[feature] += np.mean(np.diff(leaves.reshape(2**level, 2, -1), axis=1) ** 2)
    gradient, _ = train.objective.gradient_and_hessian(booster.scores[len(sample) :], train.y)
    gradient = gradient[:, np.argsort(-gradient.var(axis=0), kind="stable")[:_MAX_SCORES]]
    return Pilot(-gradient / (np.sqrt(np.mean(gradient**2)) or 1.0), importances)
