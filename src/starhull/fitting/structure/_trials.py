"""Fits of a user's estimator on a few rows, to learn what only fitting can show."""

import warnings
from contextlib import suppress
from math import log

import numpy as np

from starhull._runtime import now
from starhull.convert import find_unsupported
from starhull.fitting.learners._base import Learner, Model
from starhull.fitting.learners._estimator import EstimatorLearner
from starhull.graph import Opaque, chain
from starhull.losses import Objective
from starhull.tables import Dataset

_TRIAL_ROWS, _GROWTH = 200, 4
_MAX_POWER = 2  # Of the number of rows, in a fit's time. Few estimators are slower.
_SHARE_FOR_TRIALS = 0.03  # Of the time limit, for the longest trial of one estimator.


def why_unsavable(learner: Learner, data: Dataset, objective: Objective) -> str | None:
    """Unsupported settings show only in a fitted model."""
    own = learner.innermost
    assert isinstance(own, EstimatorLearner)
    if (unsupported := find_unsupported(own.estimator)) is not None:
        return f"A model file cannot hold {unsupported}."
    sample = _sample(data, _TRIAL_ROWS)
    # Any other error may come from the small sample, so the real fits are left to report it.
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        for step in chain(_fit(learner, sample, objective).to_graph(sample)).steps:
            if isinstance(step, Opaque):
                return step.reason
    return None


def estimate_seconds(
    learner: Learner, data: Dataset, objective: Objective, seconds_left: float
) -> float | None:
    """The time to fit `data`, extrapolated from ever larger samples. None if the table is small."""
    n_rows, estimate, before = _TRIAL_ROWS, None, None
    affordable = _SHARE_FOR_TRIALS * seconds_left
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        while n_rows * _GROWTH <= len(data):
            sample, start = _sample(data, n_rows), now()
            _fit(learner, sample, objective)
            seconds, scale = now() - start, len(data) / n_rows
            ratio = 1.0 if not before else max(1.0, seconds / before)
            estimate = seconds * scale ** min(log(ratio, _GROWTH), _MAX_POWER)
            if seconds * scale**_MAX_POWER < affordable or seconds * ratio > affordable:
                break
            n_rows, before = n_rows * _GROWTH, seconds
    return estimate


def _sample(data: Dataset, n_rows: int) -> Dataset:
    """Spread evenly over the target."""
    rows = np.argsort(data.target.y, kind="stable")
    return data.take(rows[np.unique(np.linspace(0, len(rows) - 1, n_rows).astype(int))])


def _fit(learner: Learner, sample: Dataset, objective: Objective) -> Model:
    [stage] = learner.stages(sample, sample.take(np.arange(0)), objective, 1)
    return stage.build()
