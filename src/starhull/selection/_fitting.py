"""One candidate on one split: the unit of work of every meta-estimator."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from starhull._runtime import InputError
from starhull.convert import UnsuitableCandidate, respond
from starhull.data import Target, count_rows, take, take_params
from starhull.selection._judge import Judge, Scores
from starhull.selection._tape import recording


class Allowance(NamedTuple):
    """How long a fit in stages may run: `seconds`, but not past the time of day `until`."""

    seconds: float = inf
    until: float = inf


class Stages(NamedTuple):
    """What an estimator's `fit_in_stages` returns: an entry for each model on its way.

    Such an estimator is shown the held-out rows, to know when to stop. Its `Fit.prediction` is
    thus optimistic, until one stage has been chosen for all the splits.
    """

    predictions: list[np.ndarray]
    seconds: list[float]
    was_cut: bool


@dataclass(frozen=True, eq=False)
class Candidate:
    """An estimator, with the arguments of its `fit` for all rows. A search's go by index."""

    name: Any
    estimator: Any
    fit_params: Mapping[str, Any] = field(default_factory=dict)
    allowance: Allowance = field(default_factory=Allowance)

    @property
    def frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)


class Split(NamedTuple):
    """Row indices. A `train` of None stands for all rows, as they came; so does a refit's."""

    number: int | None
    train: np.ndarray | None
    test: np.ndarray


@dataclass(eq=False)
class Fit:
    """What became of one candidate on one split. Only a refit keeps its estimator.

    A fit that a judge has scored, on the "test" rows and perhaps the "train" rows, has not failed.
    If its predictions cannot be mixed, `fault` says why. `stages` is None or `Stages`.
    """

    name: Any
    split: int | None
    fit_time: float = 0.0
    predict_time: float = 0.0
    prediction: np.ndarray | None = None
    scores: dict[str, Scores] = field(default_factory=dict)
    stages: Any = None
    estimator: Any = None
    failure: str | None = None
    fault: str | None = None


def fit_and_predict(
    name: Any,
    estimator: Any,
    X: Any,
    target: Target | None,
    split: Split,
    judge: Judge | None,
    allowance: Allowance,
    /,
    **fit_params: Any,
) -> Fit:
    """Fits a clone on the split's training rows, and predicts its held-out rows.

    With a judge it scores them too; with no target it only scores them.
    """
    fit = Fit(name, split.number)
    frozen = isinstance(estimator, FrozenEstimator)
    # The columns of a precomputed kernel or distance matrix are training rows too.
    columns = split.train if not frozen and get_tags(estimator).input_tags.pairwise else None
    y = target.labels if target and not judge else judge and judge.y
    start = perf_counter()
    try:
        X_train = None if frozen and not judge else take(X, split.train, columns)
        X_test = take(X, split.test, columns)
        if not frozen:
            params = take_params(fit_params, split.train, count_rows(X))
            truth = () if y is None else (take(y, split.train),)
            estimator = clone(estimator)
            start = perf_counter()
            if target is not None and hasattr(estimator, "fit_in_stages"):
                watch = None if split.number is None else (X_test, target.take(split.test))
                fit.stages = estimator.fit_in_stages(X_train, *truth, watch, allowance, **params)
            else:
                estimator.fit(X_train, *truth, **params)
            fit.fit_time = perf_counter() - start
    except Exception as error:
        if judge is not None and judge.raises:
            raise
        return replace(fit, fit_time=perf_counter() - start, failure=_describe(error))

    if split.number is None:
        fit.estimator = estimator
    if judge is None or split.number is None:
        fit.failure = _predict(fit, estimator, X_test, target, split, refuses=judge is None)
        return fit
    with recording(estimator) as tape:
        fit.scores["test"] = judge.score(estimator, X_test, split.test)
        tape.is_playing = True
        fit.fault = _predict(fit, estimator, X_test, target, split, refuses=False)
    fit.predict_time += tape.seconds_saved
    if judge.scores_training_rows:
        fit.scores["train"] = judge.score(estimator, X_train, split.train)
    return fit


def _predict(
    fit: Fit, estimator: Any, X_test: Any, target: Target | None, split: Split, *, refuses: bool
) -> str | None:
    """Fills in the fit's prediction, and returns what is wrong with it, if anything."""
    if target is None:
        return None
    try:
        start = perf_counter()
        prediction = respond(estimator, X_test, target.loss.takes, target.classes)
        fit.predict_time = perf_counter() - start
        prediction = np.maximum(prediction, target.floor)
        fault = _find_fault(prediction, target.take(split.test))
    except UnsuitableCandidate as error:
        if refuses:
            raise InputError(f"The loss cannot score {fit.name!r}: {error}") from None
        return str(error)
    except Exception as error:
        return _describe(error)
    fit.prediction = None if fault else prediction
    return fault


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _find_fault(prediction: np.ndarray, target: Target) -> str | None:
    expected = (len(target.y), *target.row_shape)
    if prediction.shape != expected:
        return f"predicted an array of shape {prediction.shape}, not {expected}"
    if not np.isfinite(prediction).all():
        return "predicted NaN or infinity"
    if not np.isfinite(target.losses(prediction)).all():
        return "predicted values at which the loss is not finite"
    return None
