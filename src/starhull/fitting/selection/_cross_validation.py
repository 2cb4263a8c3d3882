"""Cross-validation: the fits so far, and their out-of-fold predictions."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, inf
from statistics import fmean, median
from typing import Any

import numpy as np

from starhull._runtime import Deadline, empty_predictions
from starhull.fitting.learners._base import Learner
from starhull.fitting.selection._job import (
    OUT_OF_TIME,
    Failure,
    Job,
    JobResult,
    TimeBudget,
    total_loss,
)
from starhull.fitting.selection._runner import MayStart, Runner
from starhull.losses import Objective, Target
from starhull.model import Status

# With more predictions than this, choosing a stage on them flatters too little to be corrected.
_MAX_VALUES_RESCORED = 100_000
_NEARLY_ALL = 0.95  # A model that has seen this share of the rows gains little from a refit.
_REFIT_EXPONENT = 1.3  # A fit's time grows as about this power of its rows.


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOut:
    """Predictions with one entry per (split, held-out row), in the order of the splits.

    Attributes
    ----------
    predictions : dict of name to ndarray of shape (n_entries,) or (n_entries, n_classes)
        Only the candidates that worked on every split have any.
    rows, splits : ndarray of shape (n_entries,)
        Each entry's row of `X`, and the number of its split.
    fit_times, predict_times : dict of name to ndarray of shape (n_splits,)
        Seconds; NaN for a fit that was not run.
    failures : dict of name to str
        Why a candidate is missing from `predictions`.
    """

    predictions: dict[Any, np.ndarray]
    rows: np.ndarray
    splits: np.ndarray
    fit_times: dict[Any, np.ndarray] = field(default_factory=dict)
    predict_times: dict[Any, np.ndarray] = field(default_factory=dict)
    failures: dict[Any, str] = field(default_factory=dict)

    def costs(self) -> dict[Any, float]:
        """The seconds that each usable candidate took to predict a row: its median over splits."""
        sizes = np.bincount(self.splits)
        return {n: float(np.median(self.predict_times[n] / sizes)) for n in self.predictions}


class CrossValidation:
    """Runs the jobs of each candidate and split. Their results may arrive in any order.

    Attributes
    ----------
    fits : dict of name to dict of split number to JobResult
        They do not hold their predictions, which `predictions` gives.
    seconds_per_fit : dict of name to float
        The mean time of each candidate that is complete, which means that it worked on every split.
    best_stage : dict of name to int
        The one stage that does best over all the splits, for complete candidates that have stages.
    honest_predictions : dict of name to ndarray
        For candidates with stages, each split's predictions at the stage that the others choose.
    """

    def __init__(self, runner: Runner, on_fit: Callable[[JobResult], object] | None = None) -> None:
        self.runner, self.splits, self._on_fit = runner, runner.splits, on_fit
        self._target, self._objective = runner.data.target, runner.objective
        self.fits: dict[Any, dict[int, JobResult]] = {}
        self.seconds_per_fit: dict[Any, float] = {}
        self.best_stage: dict[Any, int] = {}
        self.honest_predictions: dict[Any, np.ndarray] = {}
        self._rows = np.concatenate([split.validation for split in self.splits])
        self._edges = np.cumsum([0, *(len(split.validation) for split in self.splits)])
        self._predictions: dict[Any, np.ndarray] = {}
        self._stopped: dict[Any, Failure] = {}

    def run(self, jobs: Sequence[Job], may_start: MayStart = None) -> None:
        """Runs the jobs side by side. `may_start` is asked about each when a worker is free."""
        self._enter(job.name for job in jobs)
        for fit in self.runner.run(jobs, may_start):
            assert fit.split is not None
            if fit.prediction is not None:
                self.predictions(fit.name, fit.split)[...] = fit.prediction
            self.fits[fit.name][fit.split] = replace(fit, prediction=None)
            self._finish_if_complete(fit.name)
            if self._on_fit is not None:
                self._on_fit(fit)

    def stop(self, name: Any, failure: Failure) -> None:
        """Leaves a candidate out, for this reason."""
        self._enter([name])
        self._stopped[name] = failure
        self._free_stage_predictions(name)

    def add(
        self, name: Any, learner: Learner, fits: Sequence[JobResult], predictions: np.ndarray
    ) -> None:
        """Enters a complete candidate whose fits were derived from others."""
        self.runner = replace(self.runner, learners={**self.runner.learners, name: learner})
        self.fits[name], self._predictions[name] = dict(enumerate(fits)), predictions

    def remove(self, name: Any) -> None:
        """Takes a candidate out, if it was entered."""
        self.fits.pop(name, None)
        self._predictions.pop(name, None)

    def keep_splits(self, count: int) -> None:
        """Drops the splits after `count`. Only the first may have been fitted so far."""
        self.splits, self._edges = self.splits[:count], self._edges[: count + 1]
        self._rows = self._rows[: self._edges[-1]]
        self._predictions = {n: p[: len(self._rows)] for n, p in self._predictions.items()}
        for name in self.fits:
            self._finish_if_complete(name)

    def predictions(self, name: Any, split: int | slice | None = None) -> np.ndarray:
        """The candidate's out-of-fold predictions for one split, the first few, or all."""
        return self._predictions[name][self._entries(split)]

    def validation_target(self, split: int | slice | None = None) -> Target:
        """The target that goes with `predictions`."""
        return self._target.take(self._rows[self._entries(split)])

    def failure(self, name: Any) -> Failure | None:
        """Why a candidate is not complete. Splits that were never run count as out of time."""
        fits = self.fits[name]
        failures = (fits[split].failure for split in sorted(fits) if fits[split].failure)
        missing = None if len(fits) == len(self.splits) else OUT_OF_TIME
        return self._stopped.get(name) or next(failures, missing)

    def left_out(self) -> dict[Any, Failure]:
        """The candidates that are not complete, or whose predictions cannot be mixed."""
        failures = {}
        for name, fits in self.fits.items():
            unmixable = (fits[split].unmixable for split in sorted(fits) if fits[split].unmixable)
            if failure := self.failure(name) or next(unmixable, None):
                failures[name] = failure
        return failures

    def mean_seconds(self, name: Any) -> float:
        """The mean time to fit and score one split. It is 0 before the first."""
        fits = list(self.fits[name].values())
        scoring = (sum(scores.seconds for scores in fit.scores.values()) for fit in fits)
        seconds = [f.fit_time + max(f.predict_time, s) for f, s in zip(fits, scoring, strict=True)]
        return fmean(seconds or [0.0])

    def refit_ratio(self, split: int | None = None) -> float:
        """How much longer a fit on all rows takes than one on this split, or on an average one."""
        splits = self.splits if split is None else [self.splits[split]]
        sizes = [len(self._target if train is None else train) for train, _ in splits]
        return (len(self._target) / max(1.0, fmean(sizes))) ** _REFIT_EXPONENT

    def refit_seconds(self, name: Any) -> float:
        """The estimated time to fit a complete candidate on all rows, up to its best stage."""
        last = self.best_stage.get(name, 0)
        return median(
            fit.stage_seconds[: last + 1][-1] * self.refit_ratio(split)
            for split, fit in self.fits[name].items()
        )

    def shared_seconds_per_split(self) -> float:
        """The time for one split's bins and encodings. A refit needs its own."""
        return sum(fits[0].shared_seconds for fits in self.fits.values() if 0 in fits)

    def validated_model(self, name: Any) -> Any:
        """The model of the only split, if it was kept."""
        return self.fits[name][0].model if len(self.splits) == 1 else None

    def refit_job(self, name: Any, deadline: Deadline) -> Job:
        """The job for a refit. If the validated model can stand in, any stage may be cut off."""
        for_first_stage = inf if self.validated_model(name) is None else deadline.seconds_left
        budget = TimeBudget(deadline=deadline, first_stage_seconds=for_first_stage)
        return Job(name, split=None, budget=budget, last_stage=self.best_stage.get(name))

    @property
    def gains_from_refit(self) -> bool:
        """False if the only split trains on nearly all rows, and does not lack the latest."""
        train = self.splits[0].train
        is_nearly_all = train is None or len(train) >= _NEARLY_ALL * len(self._target)
        return len(self.splits) > 1 or self._target.time is not None or not is_nearly_all

    def is_worth_refitting(self, job: Job) -> bool:
        """Whether to start the refit. A validated model is better than one that is cut short."""
        if self.validated_model(job.name) is None:
            return True
        seconds_left = job.budget.deadline.seconds_left
        return self.gains_from_refit and self.refit_seconds(job.name) < seconds_left

    def out_of_fold(self) -> HeldOut:
        numbers, failures = range(len(self.splits)), self.left_out()

        def times(kind: str) -> dict[Any, np.ndarray]:
            return {
                name: np.array([getattr(fits.get(number), kind, np.nan) for number in numbers])
                for name, fits in self.fits.items()
            }

        return HeldOut(
            predictions={n: p for n, p in self._predictions.items() if n not in failures},
            rows=self._rows,
            splits=np.repeat(numbers, np.diff(self._edges)),
            fit_times=times("fit_time"),
            predict_times=times("predict_time"),
            failures={name: str(failure) for name, failure in failures.items()},
        )

    def _entries(self, split: int | slice | None) -> slice:
        if isinstance(split, slice):
            return slice(self._edges[split.stop])
        return slice(None) if split is None else slice(*self._edges[split : split + 2])

    def _enter(self, names: Iterable[Any]) -> None:
        """Makes room for the predictions of those candidates that are new."""
        if not (new := [name for name in dict.fromkeys(names) if name not in self.fits]):
            return
        shape = (0,) if self._objective is None else (len(self._rows), *self._target.row_shape)
        block = empty_predictions((len(new), *shape), n_held=len(self.fits))
        self._predictions |= zip(new, block, strict=True)
        self.fits |= {name: {} for name in new}

    def _finish_if_complete(self, name: Any) -> None:
        if len(self.fits[name]) < len(self.splits):
            return
        if self.failure(name) is None and self.fits[name][0].stage_predictions:
            self._choose_stage(name)
        if (failure := self.failure(name)) is None:
            self.seconds_per_fit[name] = self.mean_seconds(name)
            self._free_stage_predictions(name)
        else:
            self.stop(name, failure)

    def _free_stage_predictions(self, name: Any) -> None:
        for fit in self.fits[name].values():
            fit.stage_predictions = []

    def _choose_stage(self, name: Any) -> None:
        """Picks the stage that does best over all the splits, and keeps its predictions."""
        assert self._objective is not None
        fits = [fit for _, fit in sorted(self.fits[name].items())]
        targets = [self.validation_target(split) for split in range(len(fits))]
        paths = StagePaths([fit.stage_predictions for fit in fits], targets, self._objective)
        if (best := paths.best()) is None:
            self.stop(name, Failure(Status.FAILED, "no stage had a finite loss on every fold"))
            return
        self.best_stage[name] = best
        for split in range(len(fits)):
            self.predictions(name, split)[...] = paths.at(split, best)
        if len(fits) > 1 and self._predictions[name].size <= _MAX_VALUES_RESCORED:
            honest = map(paths.honest, range(len(fits)))
            self.honest_predictions[name] = np.concatenate(list(honest))


class StagePaths:
    """`paths[fold][stage]` predicts `targets[fold]`. A fold that stopped early has a short path."""

    def __init__(
        self, paths: Sequence[Sequence[np.ndarray]], targets: Sequence[Target], objective: Objective
    ) -> None:
        self._paths, self._targets, self._objective = paths, targets, objective
        self._losses = np.zeros((len(paths), max(map(len, paths))))
        for losses, path, target in zip(self._losses, paths, targets, strict=True):
            losses[: len(path)] = [total_loss(prediction, target, objective) for prediction in path]
            losses[len(path) :] = losses[len(path) - 1]
        # A fold stops where it starts to overfit, so only a stage that half of the folds reached
        # may ship. In time order the first fold has the most rows, so its stages count as well.
        n_stages = sorted(map(len, paths))[len(paths) // 2]
        if targets[0].time is not None:
            n_stages = max(n_stages, len(paths[0]))
        self._losses = self._losses[:, :n_stages]

    def best(self, without: int | None = None) -> int | None:
        """The stage with the least loss on all folds, or all but one. None if none is finite."""
        losses = self._losses if without is None else np.delete(self._losses, without, axis=0)
        totals = np.nan_to_num(losses.sum(axis=0), nan=inf, posinf=inf)
        return int(totals.argmin()) if np.isfinite(totals.min()) else None

    def at(self, fold: int, stage: int) -> np.ndarray:
        """The fold's predictions at that stage, or at its last if it stopped before."""
        return self._paths[fold][min(stage, len(self._paths[fold]) - 1)]

    def honest(self, fold: int) -> np.ndarray:
        """The fold's predictions at the stage that the other folds choose."""
        prediction = self.at(fold, self.best(without=fold) or 0)
        is_finite = np.isfinite(total_loss(prediction, self._targets[fold], self._objective))
        return prediction if is_finite else self.at(fold, self.best() or 0)


def cross_validate(cv: CrossValidation, deadline: Deadline) -> None:
    """Fits every candidate on every split or, under a time limit, as many as there is time for."""
    names, numbers = cv.runner.learners, range(len(cv.splits))
    if not deadline.is_set:
        # Going split by split meets an unsuitable candidate early.
        return cv.run([Job(name, split) for split in numbers for name in names])
    started, refused, n_workers = Counter[Any](), set[Any](), cv.runner.workers.count

    def may_start(job: Job) -> bool:
        n_fits = len(numbers) - max(started[job.name], len(cv.fits[job.name]))
        needed = _seconds_needed(cv, job.name, n_fits, n_workers)
        if job.name in refused or needed > deadline.seconds_left:
            refused.add(job.name)
            return False
        started[job.name] += 1
        return True

    return cv.run([Job(name, split) for name in names for split in numbers], may_start)


def _seconds_needed(cv: CrossValidation, name: Any, n_fits: int, n_workers: int) -> float:
    """The time for a candidate's last `n_fits`, and then for the two slowest refits.

    Until some candidate is complete there is nothing to ship, so no time is too short.
    """
    others = list(cv.seconds_per_fit.values())
    if not others:
        return -inf
    each = cv.mean_seconds(name) or median(others)
    slowest = sorted([*others, each])[-2:]
    refits = cv.refit_ratio() * (sum(slowest) if n_workers == 1 else slowest[-1])
    return ceil(n_fits / n_workers) * each + refits
