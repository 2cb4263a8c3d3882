"""The one loop that fits candidates. A scheduler tells it which fits come next."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import ceil, inf
from statistics import median
from typing import Any, NamedTuple, Protocol

from starhull._runtime import Deadline
from starhull.fitting.selection._fitting import Failure, Fit, Job
from starhull.fitting.selection._results import Results
from starhull.fitting.selection._runner import MayStart, Runner
from starhull.model import Status


class Round(NamedTuple):
    """A scheduler's decision: candidates to stop, and then jobs to run side by side.

    If `may_start` is given, it is asked about each job at the moment that a worker is free for it.
    With `n_splits`, the splits after that many are dropped first.
    """

    jobs: Sequence[Job] = ()
    stop: Mapping[Any, Status] = {}
    may_start: MayStart = None
    n_splits: int | None = None


class Scheduler(Protocol):
    """Picks the next fits from the results so far and the time that is left."""

    def rounds(self, results: Results, deadline: Deadline, n_workers: int) -> Iterator[Round]:
        """Each round is finished, and in the `results`, before the next is asked for."""

    def refit_deadline(self) -> Deadline:
        """After the last round: when the refits must stop adding stages."""


def cross_validate(
    runner: Runner,
    scheduler: Scheduler,
    deadline: Deadline,
    on_fit: Callable[[Fit], object] | None = None,
) -> Results:
    """Runs the scheduler's rounds. The results do not depend on the order in which fits end."""
    results = Results(runner.data.target, runner.objective, runner.splits)
    for jobs, stop, may_start, n_splits in scheduler.rounds(
        results, deadline, runner.workers.count
    ):
        if n_splits is not None:
            results._keep_splits(n_splits)
        results._enter([*stop, *(job.name for job in jobs)])
        for name, status in stop.items():
            results._stop(name, Failure(status))
        for fit in runner.run(jobs, may_start):
            results._add(fit)
            if on_fit is not None:
                on_fit(fit)
    return results


class CrossValidation:
    """Fits every candidate on every split or, under a time limit, as many as there is time for."""

    def __init__(self, names: Iterable[Any]) -> None:
        self._names = list(names)

    def rounds(self, results: Results, deadline: Deadline, n_workers: int) -> Iterator[Round]:
        numbers = range(len(results.splits))
        if not deadline.is_set:
            # Going split by split meets an unsuitable candidate early.
            yield Round([Job(name, split) for split in numbers for name in self._names])
            return
        started, refused = Counter[Any](), set[Any]()

        def may_start(job: Job) -> bool:
            n_fits = len(numbers) - max(started[job.name], len(results.fits[job.name]))
            needed = _seconds_needed(results, job.name, n_fits, n_workers)
            if job.name in refused or needed > deadline.seconds_left:
                refused.add(job.name)
                return False
            started[job.name] += 1
            return True

        yield Round([Job(name, split) for name in self._names for split in numbers], {}, may_start)

    def refit_deadline(self) -> Deadline:
        return Deadline()


def _seconds_needed(results: Results, name: Any, n_fits: int, n_workers: int) -> float:
    """For a candidate's last `n_fits`, and then the two slowest refits.

    Until some candidate is complete there is nothing to ship, so no time is too short.
    """
    others = list(results.seconds_per_fit.values())
    if not others:
        return -inf
    each = results.mean_seconds(name) or median(others)
    slowest = sorted([*others, each])[-2:]
    refits = results.refit_ratio() * (sum(slowest) if n_workers == 1 else slowest[-1])
    return ceil(n_fits / n_workers) * each + refits
