"""A learner as an estimator, which the cross-validation loop can fit."""

import warnings
from dataclasses import dataclass
from time import time
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from starhull._runtime import seconds_compiling
from starhull.convert import Request, converts
from starhull.data import Target
from starhull.estimators import UnsolvedWarning
from starhull.graph import Part
from starhull.learners._lesson import Learner, Stage, apply, make_lesson
from starhull.losses import Loss
from starhull.selection import Allowance, Stages

_MOST_VALUES_KEPT = 4_000_000  # Of the stages' answers. Past it, early ones are forgotten.
_LEAST_GAIN = 1e-4  # As a share of the loss.


@dataclass(frozen=True)
class Job:
    """What every candidate is told about the table."""

    n_categories: tuple[int, ...]
    n_classes: int
    loss: Loss
    seed: int


def _working_time() -> float:
    """A clock that stands while kernels compile, so that a first run cuts no candidate short."""
    return time() - seconds_compiling()


class _Staged(BaseEstimator):
    """Fits up to `last_stage`, or until held-out rows show that further stages do not help."""

    def __init__(self, learner: Learner, job: Job, last_stage: int | None = None) -> None:
        self.learner, self.job, self.last_stage = learner, job, last_stage

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> Self:
        self.fit_in_stages(X, y, None, Allowance(), sample_weight)
        return self

    def fit_in_stages(
        self,
        X: np.ndarray,
        y: np.ndarray,
        watch: tuple[np.ndarray, Target] | None,
        allowance: Allowance,
        sample_weight: Any = None,
    ) -> Stages:
        """Keeps the stage that does best on the watched rows, or else the last."""
        job, learner, start = self.job, self.learner, _working_time()
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        columns = np.array(job.n_categories)
        lesson = make_lesson(X, y, weights, columns, job.n_classes, job.loss, learner.log_link)
        stages = learner.stages(
            lesson, watch[0] if watch else X[:0], np.random.default_rng(job.seed)
        )
        found = Stages([], [], was_cut=False)
        lowest, gained_at = np.inf, 0
        # A fit that is short of its tolerance is judged like any other, by its held-out loss.
        with (
            np.errstate(all="ignore"),
            warnings.catch_warnings(action="ignore", category=UnsolvedWarning),
        ):
            for number, stage in enumerate(stages):
                found.seconds.append(_working_time() - start)
                risk = -number if watch is None else self._record(stage, watch[1], found)
                if risk < lowest * (1 - _LEAST_GAIN) or watch is None:
                    gained_at = number
                if number == 0 or risk < lowest:
                    lowest, best = risk, stage
                if number == self.last_stage or number - gained_at >= learner.patience:
                    break
                # The next stage takes a little longer than this one did.
                coming = 1.3 * np.diff([0, *found.seconds])[-1] * (number > 0)
                if coming > min(allowance.seconds - found.seconds[-1], allowance.until - time()):
                    found = found._replace(was_cut=True)
                    break
            self.part_ = best.build()
        self.n_features_in_, self.was_cut_ = X.shape[1], found.was_cut
        return found

    def _record(self, stage: Stage, target: Target, found: Stages) -> float:
        answers = stage.answers if self.job.n_classes > 2 else stage.answers[:, -1].copy()
        answers = np.maximum(answers, target.floor)
        kept = found.predictions
        kept.append(answers)
        room = max(self.learner.patience + 2, _MOST_VALUES_KEPT // answers.size)
        if len(kept) > room:
            kept[:-room] = [kept[-room]] * (len(kept) - room)
        return float(np.nan_to_num(target.weights @ target.losses(answers), nan=np.inf))

    def _answers(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return apply(self.part_, X)


class StagedClassifier(ClassifierMixin, _Staged):
    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.job.n_classes)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self._answers(X)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._answers(X).argmax(axis=1)


class StagedRegressor(RegressorMixin, _Staged):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._answers(X)[:, 0]


@converts("StagedClassifier", "StagedRegressor", package="starhull")
def _own_part(model: _Staged, request: Request) -> Part:
    return model.part_
