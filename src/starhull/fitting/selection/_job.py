"""A job is one candidate on one split. Running it, stage by stage, gives a fit, or `JobResult`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from math import inf
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import (
    Deadline,
    InputError,
    OutOfTime,
    interrupted_at,
    now,
    seconds_compiling,
    warn,
)
from starhull.convert import UnsuitableCandidate
from starhull.fitting.learners._base import Learner, Model, Stage
from starhull.fitting.learners._estimator import EstimatorLearner, EstimatorModel, bind_offset
from starhull.fitting.selection._scorer import Scorer, Scores, caching_predictions
from starhull.graph import RowFunction, texts_of
from starhull.losses import Objective, Target
from starhull.model import Status
from starhull.tables import Dataset, seconds_filling_caches

_MAX_STAGE_VALUES = 4_000_000  # If the stages predict more values, the early ones are dropped.
_ROWS_TO_TIME = 2_000  # Enough for a steady time per row in a batch.
_FEW_ROWS = 60  # So few validation rows can stop a fit early by chance, with a flattering score.
_EXTRA_PATIENCE = 3  # The further stages that a fit gets on so few validation rows.
_MAX_RECORDS_TIMED = 40  # The median time of this many is steady.
_MIN_RECORDS_TIMED = 4  # This many are timed however slow the model is.
_SECONDS_TIMING_RECORDS = 0.02  # After this long, fewer records will do.
_MIN_GAIN = 1e-4  # A stage counts as a gain if it lowers the loss by this share.
_NEXT_STAGE_RATIO = 1.3  # A stage takes a little longer than the one before it.


class Split(NamedTuple):
    """The rows that train and those that validate. A `train` of None is all rows, as they came."""

    train: np.ndarray | None
    validation: np.ndarray


class TimeBudget(NamedTuple):
    """A fit starts no stage that would take it past `seconds` of work, or past the `deadline`.

    A stage that overruns them all the same is interrupted. The first stage goes by
    `first_stage_seconds` instead, since without it there is no model.
    """

    seconds: float = inf
    deadline: Deadline = Deadline()
    first_stage_seconds: float = inf


class Job(NamedTuple):
    """One fit to run. A refit has no `split`, and so no validation set: it stops at `last_stage`.

    With `keeps_model`, a split's model is returned too, so that it can stand in for the refit.
    """

    name: Any
    split: int | None
    budget: TimeBudget = TimeBudget()
    last_stage: int | None = None
    keeps_model: bool = False
    measures_latency: bool = False


class Failure(NamedTuple):
    """Why a candidate cannot be chosen. Only the status "failed" has a `detail`."""

    status: Status
    detail: str = ""
    is_type_error: bool = False

    @classmethod
    def from_error(cls, error: Exception) -> "Failure":
        return cls(Status.FAILED, f"{type(error).__name__}: {error}", isinstance(error, TypeError))

    def __str__(self) -> str:
        return self.detail or self.status.words


OUT_OF_TIME = Failure(Status.OUT_OF_TIME)


def list_failures(failures: Mapping[Any, Failure]) -> str:
    """Lists the candidates, on one line for each distinct reason."""
    names: dict[Failure, list[str]] = {}
    for name, failure in failures.items():
        names.setdefault(failure, []).append(str(name))
    if len(late := names.get(OUT_OF_TIME, [])) > 3:
        names[OUT_OF_TIME] = [f"{late[0]} and {len(late) - 1} more"]
    return "\n".join(f"  {', '.join(group)}: {failure}" for failure, group in names.items())


def warn_of_left_out(failures: Mapping[Any, Failure]) -> None:
    if failures:
        warn(f"Some candidates were left out:\n{list_failures(failures)}")


@dataclass(eq=False)
class JobResult:
    """What became of a job. It has a `model` if it is a refit, or was told to keep it.

    Attributes
    ----------
    prediction : ndarray or None
        The best stage's predictions for the validation set. They are optimistic until one
        stage has been chosen for all the splits, from `stage_predictions`.
    latency : float or None
        If the job `measures_latency`, the seconds that `predict_one` would spend in this model.
    stage_seconds : list of float
        The working time up to the end of each stage, without `shared_seconds`.
    shared_seconds : float
        The time spent on bins and encodings, which later candidates find ready.
    was_cut_short : bool
        Whether the time budget ended the fit.
    scores : dict
        A search's, on the "test" rows and perhaps the "train" rows. A fit that has them has no
        `failure`; if its predictions cannot be mixed, `unmixable` says why.
    """

    name: Any
    split: int | None
    fit_time: float = 0.0
    predict_time: float = 0.0
    latency: float | None = None
    prediction: np.ndarray | None = None
    stage_predictions: list[np.ndarray] = field(default_factory=list)
    stage_seconds: list[float] = field(default_factory=list)
    shared_seconds: float = 0.0
    was_cut_short: bool = False
    scores: dict[str, Scores] = field(default_factory=dict)
    model: Any = None
    failure: Failure | None = None
    unmixable: Failure | None = None


def run_job(
    job: Job,
    split: Split,
    learner: Learner,
    data: Dataset,
    objective: Objective | None,
    scorer: Scorer | None,
    n_threads: int,
) -> JobResult:
    """Fits and predicts. A scorer also scores the fit, and with no objective that is all."""
    fit, is_refit = JobResult(job.name, job.split), job.split is None
    train, to_predict = data.take(split.train), data.take(split.validation)
    validation = to_predict.take(np.arange(0)) if is_refit else to_predict
    start, filling = now(), seconds_filling_caches()
    try:
        stages = learner.stages(train, validation, objective, n_threads)
        patience = learner.patience + _EXTRA_PATIENCE * (0 < len(validation) < _FEW_ROWS)
        best = _best_stage(stages, patience, job, validation.target, objective, fit)
        model = best.build()
        is_frozen = isinstance(learner, EstimatorLearner) and learner.is_frozen
        fit.fit_time = 0.0 if is_frozen else now() - start
        fit.shared_seconds = seconds_filling_caches() - filling
        # Where the stages have predicted every row, the model is only checked and timed.
        is_sampled = best.prediction is not None and len(to_predict) > _ROWS_TO_TIME
        to_predict = to_predict.take(np.arange(_ROWS_TO_TIME)) if is_sampled else to_predict
        X = model.inputs(to_predict)
    except OutOfTime:
        return JobResult(job.name, job.split, fit_time=now() - start, failure=OUT_OF_TIME)
    except Exception as error:
        if scorer is not None and scorer.raises:
            raise
        return JobResult(
            job.name, job.split, fit_time=now() - start, failure=Failure.from_error(error)
        )
    if is_refit or job.keeps_model:
        fit.model = model
    if scorer is None or is_refit:
        if objective is not None:
            fit.failure = predict_into(
                fit, model, X, to_predict.target, objective, strict=scorer is None
            )
            if is_sampled and best.prediction is not None and fit.failure is None:
                fit.prediction = np.maximum(best.prediction, objective.floor)
                fit.predict_time *= len(validation) / len(to_predict)
            if job.measures_latency and fit.failure is None:
                fit.latency = _measure_latency(model, to_predict)
        return fit
    assert isinstance(model, EstimatorModel)
    with caching_predictions(model.estimator) as cache:
        fit.scores["test"] = scorer.score(*bind_offset(model.estimator, X), split.validation)
        cache.is_replaying = True
        if objective is not None:
            fit.unmixable = predict_into(fit, model, X, to_predict.target, objective)
    fit.predict_time += cache.seconds_saved
    if scorer.scores_training_rows:
        X = model.inputs(train)
        fit.scores["train"] = scorer.score(*bind_offset(model.estimator, X), split.train)
    return fit


def _measure_latency(model: Model, data: Dataset) -> float:
    """The median seconds for one row on the path of `predict_one`, without reading its cells."""
    sample = data.take(np.arange(min(len(data), _MAX_RECORDS_TIMED)))
    X = sample.matrix()
    predict, texts, seconds = RowFunction(model.to_graph(sample), X.shape[1]), texts_of(X), []
    rows = np.resize(np.array(X, order="C"), (_MAX_RECORDS_TIMED, 1, X.shape[1]))
    predict(rows[-1], texts)  # It may have to load the kernel.
    for row in rows:
        start = perf_counter()
        predict(row, texts)
        seconds.append(perf_counter() - start)
        if len(seconds) >= _MIN_RECORDS_TIMED and sum(seconds) > _SECONDS_TIMING_RECORDS:
            break
    return median(seconds)


def _best_stage(
    stages: Iterator[Stage],
    patience: int,
    job: Job,
    validation: Target,
    objective: Objective | None,
    fit: JobResult,
) -> Stage:
    """Runs the stages, recording each in `fit`. Returns the best if validated, or the last."""
    start, budget, seconds = _working_clock(), job.budget, fit.stage_seconds
    deadline, lowest, last_gain = Deadline(budget.first_stage_seconds), inf, 0
    for number in count():
        try:
            with interrupted_at(deadline):
                stage = next(stages, None)
        except OutOfTime:
            if number == 0:  # There is no model to fall back on.
                raise
            fit.was_cut_short = True
            break
        if stage is None:
            break
        seconds.append(_working_clock() - start)
        if stage.prediction is None:
            return stage
        assert objective is not None
        total: float = -number  # With no validation set, each stage counts as a gain.
        if len(validation):
            total = _record(stage.prediction, validation, objective, fit, patience)
        if total < lowest * (1 - _MIN_GAIN) or not len(validation):
            last_gain = number
        if number == 0 or total < lowest:
            lowest, best = total, stage
        if number == job.last_stage or number - last_gain >= patience:
            break
        next_seconds = _NEXT_STAGE_RATIO * (seconds[-1] - seconds[-2]) if number else 0.0
        seconds_left = budget.deadline.seconds_left
        if next_seconds > min(budget.seconds - seconds[-1], seconds_left):
            fit.was_cut_short = True
            break
        deadline = Deadline(min(_NEXT_STAGE_RATIO * budget.seconds - seconds[-1], seconds_left))
    return best


def _working_clock() -> float:
    """A clock that stops for loading kernels and filling caches, which later fits are spared."""
    return now() - seconds_compiling() - seconds_filling_caches()


def _record(
    prediction: np.ndarray, validation: Target, objective: Objective, fit: JobResult, patience: int
) -> float:
    """Keeps a stage's prediction, and returns its total loss."""
    recent = fit.stage_predictions
    recent.append(np.maximum(prediction, objective.floor))
    n_kept = max(patience + 2, _MAX_STAGE_VALUES // prediction.size)
    if len(recent) > n_kept:
        recent[:-n_kept] = [recent[-n_kept]] * (len(recent) - n_kept)
    return float(np.nan_to_num(total_loss(recent[-1], validation, objective), nan=inf))


def total_loss(prediction: np.ndarray, target: Target, objective: Objective) -> float:
    return target.weights @ objective.row_losses(prediction, target.y)


def predict_into(
    fit: JobResult,
    model: Model,
    X: Any,
    target: Target,
    objective: Objective,
    *,
    strict: bool = False,
) -> Failure | None:
    """Fills in the fit's prediction, or returns what is wrong with it.

    If `strict`, a model that can never give what the loss takes is an error.
    """
    try:
        start = now()
        prediction = model.predict(X)
        fit.predict_time = now() - start
        prediction = np.maximum(prediction, objective.floor)
        shape = (len(target), *target.row_shape)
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
        if strict:
            raise InputError(f"The loss cannot score {fit.name!r}: {error}") from None
        fault = str(error)
    except Exception as error:
        return Failure.from_error(error)
    return Failure(Status.FAILED, fault)
