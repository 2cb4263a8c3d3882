"""Running one job: fit a learner stage by stage, stop early, and predict the validation set."""

from collections.abc import Iterator
from math import inf
from typing import Any

import numpy as np

from starhull._runtime import InputError, now, seconds_compiling
from starhull.convert import UnsuitableCandidate
from starhull.data import Dataset, Target
from starhull.learners import EstimatorModel, Learner, Model, Stage
from starhull.losses import Objective
from starhull.model import Status
from starhull.selection._jobs import Failure, Fit, Job, Split
from starhull.selection._prediction_cache import caching_predictions
from starhull.selection._scorer import Scorer

_MAX_STAGE_VALUES = (
    4_000_000  # Of the stages' predictions together. Past it, early ones are dropped.
)
_MIN_GAIN = 1e-4  # As a share of the loss.
_NEXT_STAGE_RATIO = 1.3  # A stage takes a little longer than the one before it.


def run_job(
    job: Job,
    split: Split,
    learner: Learner,
    data: Dataset,
    objective: Objective | None,
    scorer: Scorer | None,
    n_threads: int,
) -> Fit:
    """With a scorer the fit is scored too; with no objective it is only scored."""
    fit, is_refit = Fit(job.name, job.split), job.split is None
    train, test = data.take(split.train), data.take(split.test)
    validation = test.take(np.arange(0)) if is_refit else test
    start = now()
    try:
        stages = learner.stages(train, validation, objective, n_threads)
        model = _best_stage(
            stages, learner.patience, job, validation.target, objective, fit
        ).build()
        fit.fit_time = now() - start
        X = model.inputs(test)
    except Exception as error:
        if scorer is not None and scorer.raises:
            raise
        return Fit(job.name, job.split, now() - start, failure=Failure.from_error(error))
    if is_refit:
        fit.model = model
    if scorer is None or is_refit:
        fit.failure = predict_into(fit, model, X, test.target, objective, must_suit=scorer is None)
        return fit
    assert isinstance(model, EstimatorModel)
    with caching_predictions(model.estimator) as cache:
        fit.scores["test"] = scorer.score(model.estimator, X, split.test)
        cache.is_replaying = True
        fit.unmixable = predict_into(fit, model, X, test.target, objective)
    fit.predict_time += cache.seconds_saved
    if scorer.scores_training_rows:
        fit.scores["train"] = scorer.score(model.estimator, model.inputs(train), split.train)
    return fit


def _best_stage(
    stages: Iterator[Stage],
    patience: int,
    job: Job,
    validation: Target,
    objective: Objective | None,
    fit: Fit,
) -> Stage:
    """The best on the validation set or, without one, the last. Records them all in `fit`."""
    # Compiling is not counted, so that a first run cuts no candidate short.
    start, lowest, last_gain = now() - seconds_compiling(), inf, 0
    for number, stage in enumerate(stages):
        fit.stage_seconds.append(now() - seconds_compiling() - start)
        if stage.prediction is None:
            return stage
        assert objective is not None
        risk = (
            _record(stage.prediction, validation, objective, fit, patience)
            if len(validation)
            else -number
        )
        if risk < lowest * (1 - _MIN_GAIN) or not len(validation):
            last_gain = number
        if number == 0 or risk < lowest:
            lowest, best = risk, stage
        if number == job.last_stage or number - last_gain >= patience:
            break
        seconds, budget = fit.stage_seconds, job.budget
        next_seconds = _NEXT_STAGE_RATIO * (seconds[-1] - seconds[-2]) if number else 0.0
        if next_seconds > min(budget.seconds - seconds[-1], budget.deadline.seconds_left):
            fit.was_cut_short = True
            break
    return best


def _record(
    prediction: np.ndarray, validation: Target, objective: Objective, fit: Fit, patience: int
) -> float:
    """Keeps a stage's prediction, and returns its total loss."""
    kept = fit.stage_predictions
    kept.append(np.maximum(prediction, objective.floor))
    n_kept = max(patience + 2, _MAX_STAGE_VALUES // prediction.size)
    if len(kept) > n_kept:
        kept[:-n_kept] = [kept[-n_kept]] * (len(kept) - n_kept)
    return float(np.nan_to_num(total_loss(kept[-1], validation, objective), nan=inf))


def total_loss(prediction: np.ndarray, target: Target, objective: Objective) -> float:
    return target.weights @ objective.row_losses(prediction, target.y)


def predict_into(
    fit: Fit,
    model: Model,
    X: Any,
    target: Target,
    objective: Objective | None,
    *,
    must_suit: bool = False,
) -> Failure | None:
    """Fills in the fit's prediction, or returns what is wrong with it.

    With `must_suit`, a model that can never give what the loss takes is an error.
    """
    if objective is None:
        return None
    try:
        start = now()
        prediction = model.predict(X)
        fit.predict_time = now() - start
        prediction, shape = (
            np.maximum(prediction, objective.floor),
            (len(target), *target.row_shape),
        )
        if prediction.shape != shape:
            fault = f"predicted an array of shape {prediction.shape}, not {shape}"
        elif not np.isfinite(prediction).all():
            fault = "predicted NaN or infinity"
        elif not np.isfinite(objective.row_losses(prediction, target.y)).all():
            fault = "predicted values at which the loss is not finite"
        else:
            fit.prediction = prediction
            return None
    except UnsuitableCandidate as error:
        if must_suit:
            raise InputError(f"The loss cannot score {fit.name!r}: {error}") from None
        fault = str(error)
    except Exception as error:
        return Failure.from_error(error)
    return Failure(Status.FAILED, fault)
