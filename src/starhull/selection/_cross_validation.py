"""The one loop that fits candidates and collects their held-out predictions."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from starhull._runtime import OUT_OF_TIME, InputError
from starhull.data import Target, count_rows
from starhull.selection._fitting import Candidate, Fit, Split
from starhull.selection._judge import Judge
from starhull.selection._runner import Job, Runner

_ROWS_CHECKED_AFTER_REFIT = 100
_MOST_BYTES_IN_MEMORY = 2**28


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOut:
    """Predictions with one entry per (split, held-out row), in the order of the splits.

    Attributes
    ----------
    predictions : dict of name to ndarray of shape (n_entries,) or (n_entries, n_classes)
        Of the candidates that worked on every split.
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
    fit_times: dict[Any, np.ndarray]
    predict_times: dict[Any, np.ndarray]
    failures: dict[Any, str]

    def costs(self) -> dict[Any, float]:
        """The seconds that each usable candidate took to predict a row: its median over splits."""
        sizes = np.bincount(self.splits)
        return {
            name: float(np.median(self.predict_times[name] / sizes)) for name in self.predictions
        }


def draw_splits(pairs: Iterable[tuple[Any, Any]], n_rows: int) -> list[Split]:
    """Draws a splitter's (train, test) pairs once, so that every candidate meets the same."""
    rows = np.arange(n_rows)
    splits = [Split(number, rows[train], rows[test]) for number, (train, test) in enumerate(pairs)]
    if not splits or not all(len(split.test) for split in splits):
        raise InputError(
            "cv gave no splits, or a split with no held-out rows. If cv is a generator, an "
            "earlier fit may have used it up: pass a splitter or a list."
        )
    return splits


class CrossValidation:
    """Gathers fits, in one round or several. The result does not depend on their order.

    Attributes
    ----------
    fits : dict of name to dict of split number to Fit
        Without their predictions, which `predicted` gives. With no target there are none.
    """

    def __init__(
        self,
        X: Any,
        target: Target | None,
        splits: Sequence[Split],
        runner: Runner,
        judge: Judge | None = None,
        on_fit: Callable[[Fit], object] | None = None,
    ) -> None:
        self.X, self.target, self.splits, self.runner = X, target, splits, runner
        self.fits: dict[Any, dict[int, Fit]] = {}
        self.judge, self._on_fit = judge, on_fit
        self._edges = np.cumsum([0, *(len(split.test) for split in splits)])
        self._predictions: dict[Any, np.ndarray] = {}

    def run(self, candidates: Sequence[Candidate]) -> None:
        """Fits every candidate on every split or, under a time limit, as many as there is time."""
        clock = self.runner.clock
        if clock is None:
            # Going split by split meets an unsuitable candidate early.
            self.run_jobs([(c, split) for split in self.splits for c in candidates])
            return

        n_workers, started, refused = self.runner.n_workers, Counter[str](), set[str]()

        def may_start(candidate: Candidate) -> bool:
            name = candidate.name
            n_fits = len(self.splits) - max(started[name], len(self.fits[name]))
            if name in refused or not clock.allows(name, n_fits, n_workers):
                refused.add(name)
                return False
            started[name] += 1
            return True

        self.run_jobs([(c, split) for c in candidates for split in self.splits], may_start)

    def run_jobs(self, jobs: Sequence[Job], may_start: Any = None) -> None:
        """Fits the given candidates on the given splits."""
        self.make_room([candidate.name for candidate, _ in jobs])
        for fit in self.runner.run(jobs, self.X, self.target, self.judge, may_start):
            assert fit.split is not None
            if fit.prediction is not None:
                self.predicted(fit.name, fit.split)[...] = fit.prediction
            self.fits[fit.name][fit.split] = replace(fit, prediction=None)
            if self._on_fit is not None:
                self._on_fit(fit)
            if self.runner.clock is not None:
                scoring = sum(scores.seconds for scores in fit.scores.values())
                seconds = fit.fit_time + max(fit.predict_time, scoring)
                self.runner.clock.observe(
                    fit.name, seconds, is_complete=self.failure(fit.name) is None
                )

    def predicted(self, name: str, split: int | None = None) -> np.ndarray:
        """A view of the candidate's predictions for one split, or for all."""
        entries = slice(None) if split is None else slice(*self._edges[split : split + 2])
        return self._predictions[name][entries]

    def failure(self, name: str) -> str | None:
        """Why a candidate cannot be chosen: its first failure, or that splits are missing."""
        fits = self.fits[name]
        reasons = (fits[split].failure for split in sorted(fits) if fits[split].failure)
        return next(reasons, None if len(fits) == len(self.splits) else OUT_OF_TIME)

    def held_out(self) -> HeldOut:
        numbers = range(len(self.splits))

        def times(kind: str) -> dict[Any, np.ndarray]:
            return {
                name: np.array([getattr(fits.get(number), kind, np.nan) for number in numbers])
                for name, fits in self.fits.items()
            }

        failures = {}
        for name, fits in self.fits.items():
            faults = (fits[split].fault for split in sorted(fits) if fits[split].fault)
            if reason := self.failure(name) or next(faults, None):
                failures[name] = reason
        return HeldOut(
            predictions={n: p for n, p in self._predictions.items() if n not in failures},
            rows=np.concatenate([split.test for split in self.splits]),
            splits=np.repeat(numbers, np.diff(self._edges)),
            fit_times=times("fit_time"),
            predict_times=times("predict_time"),
            failures=failures,
        )

    def make_room(self, names: list[str]) -> None:
        """Enters these candidates, which count as out of time until they have been run."""
        new = [name for name in dict.fromkeys(names) if name not in self.fits]
        shape = (0,) if self.target is None else (int(self._edges[-1]), *self.target.row_shape)
        if new and 8 * prod(shape) * (len(self.fits) + len(new)) > _MOST_BYTES_IN_MEMORY:
            # The file has no name, so it goes with the last view of it, even after a kill.
            with TemporaryFile() as file:
                block = np.asarray(np.memmap(file, np.float64, "w+", shape=(len(new), *shape)))
        else:
            block = np.empty((len(new), *shape))
        self._predictions |= zip(new, block, strict=True)
        self.fits |= {name: {} for name in new}


def refit(
    candidates: Sequence[Candidate],
    X: Any,
    target: Target | None,
    runner: Runner,
    judge: Judge | None = None,
) -> dict[Any, Fit]:
    """Fits each candidate on all rows, and checks that it can predict a few of them."""
    everything = Split(None, None, np.arange(min(count_rows(X), _ROWS_CHECKED_AFTER_REFIT)))
    jobs = [(candidate, everything) for candidate in candidates]
    return {fit.name: fit for fit in runner.run(jobs, X, target, judge)}
