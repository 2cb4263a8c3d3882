"""How fits are run: on which workers, through which cache, and for how long."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from joblib import effective_n_jobs

from starhull._runtime import Clock
from starhull.data import Target
from starhull.selection._cache import Cache
from starhull.selection._dispatch import Call, dispatch
from starhull.selection._fitting import Candidate, Fit, Split, fit_and_predict
from starhull.selection._judge import Judge


class Progress(NamedTuple):
    """One finished fit: the `done`-th of `total` cross-validation fits, or of `total` refits."""

    name: str
    split: int | None  # None for a refit on all rows
    done: int
    total: int
    failure: str | None


OnProgress = Callable[[Progress], object] | None
Job = tuple[Candidate, Split]


class Runner:
    """Serves one call of `fit`, whose time limit counts from the runner's making."""

    def __init__(
        self,
        *,
        n_jobs: int | None = None,
        pre_dispatch: int | str = "2*n_jobs",
        cache: str | os.PathLike[str] | None = None,
        time_limit: float | None = None,
        on_progress: OnProgress = None,
    ) -> None:
        self.n_jobs = n_jobs
        self.clock = None if time_limit is None else Clock(time_limit)
        self._pre_dispatch = pre_dispatch
        self._cache = None if cache is None else Cache(cache)
        self._on_progress = on_progress

    @property
    def n_workers(self) -> int:
        return effective_n_jobs(self.n_jobs)

    def run(
        self,
        jobs: Sequence[Job],
        X: Any,
        target: Target | None,
        judge: Judge | None = None,
        may_start: Callable[[Candidate], bool] | None = None,
    ) -> Iterator[Fit]:
        """Yields cached fits, then the others as they finish, but for those that may not start."""
        fits = self._run(jobs, X, target, judge, may_start)
        for done, fit in enumerate(fits, start=1):
            if self._on_progress is not None:
                self._on_progress(Progress(fit.name, fit.split, done, len(jobs), fit.failure))
            yield fit

    def _run(
        self,
        jobs: Sequence[Job],
        X: Any,
        target: Target | None,
        judge: Judge | None,
        may_start: Callable[[Candidate], bool] | None,
    ) -> Iterator[Fit]:
        cache, keys, waiting = self._cache, {}, []
        for candidate, split in jobs:
            causes = (candidate.estimator, candidate.fit_params, X, target, split, judge)
            if cache is not None and (key := cache.key(*causes)):
                keys[candidate.name, split.number] = key
                if fit := cache.get(key, candidate.name, split.number):
                    yield fit
                    continue
            waiting.append((candidate, split))
        if not waiting:
            return

        calls = (
            Call((c.name, c.estimator, X, target, split, judge, c.allowance), c.fit_params)
            for c, split in waiting
            if may_start is None or may_start(c)
        )
        recurring = [thing for c, split in waiting for thing in (split, *c.fit_params.values())]
        for fit in dispatch(
            fit_and_predict,
            calls,
            [X, target, judge, *{id(thing): thing for thing in recurring}.values()],
            n_jobs=self.n_jobs,
            pre_dispatch=self._pre_dispatch,
            one_at_a_time=cache is not None or may_start is not None,
        ):
            # A failure may be the machine's, such as a lack of memory, so it is tried again.
            is_finished = fit.failure is None and not (fit.stages and fit.stages.was_cut)
            if cache is not None and is_finished and (fit.name, fit.split) in keys:
                cache.put(keys[fit.name, fit.split], fit)
            yield fit
