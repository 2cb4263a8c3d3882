"""The race: a scheduler that drops poor candidates early, and refines those that do well."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import ceil, inf
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import Deadline, now, seconds_compiling
from starhull.fitting.learners._base import Learner, TableSize
from starhull.fitting.selection._choice import Chooser
from starhull.fitting.selection._fitting import Job, TimeBudget
from starhull.fitting.selection._pruning import count_splits, hopeless, outranked
from starhull.fitting.selection._results import Results
from starhull.fitting.selection._scheduler import Round
from starhull.model import Status

# With no time limit, the refinements in each round: as a rule, and if candidates are ranked.
_REFINEMENTS, _REFINEMENTS_IF_RANKED = (2, 2), (3,)
_PROMISING_RATIO = 1.25  # A candidate is refined if its loss is within this factor of the best.
# With no time limit, how many candidates besides the members go on after one fold, and after two.
_N_CHALLENGERS, _MIN_ROWS_TO_RANK = (2, 1), 800
_TIME_SHARE = 0.3  # Of the time that is left, for one candidate, unless it is the last.
# Of all the time: for the fallback's first fit, and the most for the favourite's and its refit.
_FALLBACK_SHARE, _SHARE_WITH_REFIT, _SHARE_WITHOUT_REFIT = 0.04, 0.55, 0.75
_SHARE_FOR_SPLITS = 0.3  # There are as many splits as the favourite can fit, and refit, in this.
# Minimum and preferred time per fold for a refinement, as multiples of its parent's.
_MIN_TIME_RATIO, _PREFERRED_TIME_RATIO = 0.7, 2.5
# However late it is, a refit gets this long: to overrun a little beats shipping half a model.
_GRACE_SHARE, _MIN_GRACE_SECONDS = 0.08, 0.3
_CHEAP_REFIT_SHARE = 0.35
_MIN_FIRST_SECONDS = 0.1  # For each fold of the first candidate, which is enough on a small table.
_CHOICES_TO_FINISH = 10  # The last choice, its nested validation and the scores take this many.


class Candidate(NamedTuple):
    """With no `parents` it runs from the start. A refinement runs if a parent does well.

    `measured_seconds` is a fit's time on this machine, and replaces the learner's own estimate.
    A candidate that `is_favourite` goes early, with much of the time and all the cores.
    One that `is_baseline` is there to be compared with, so it stops only if it is far behind.
    One with a reason to be `skipped` is only listed.
    """

    learner: Learner
    parents: tuple[str, ...] = ()
    measured_seconds: float | None = None
    is_favourite: bool = False
    is_baseline: bool = False
    skipped: Status | None = None


class Race:
    """The initial candidates run first, and then refinements of those that do best.

    Without a time limit the course depends only on the losses, so it is the same on any machine.
    With one, it goes on for as long as there is time, but leaves `seconds_reserved` at the end.
    Unless it `plans_refit`, it leaves time for one only if that proves cheap. Otherwise the
    validated models ship.
    """

    def __init__(
        self,
        candidates: Mapping[str, Candidate],
        size: TableSize,
        choose: Chooser,
        seconds_reserved: float,
        plans_refit: bool = True,
    ) -> None:
        self._waiting, self._plans_refit = dict(candidates), plans_refit
        self._shared = {n: c.learner.shared_seconds(size) for n, c in candidates.items()}
        self._baselines = {name for name, c in candidates.items() if c.is_baseline}
        self._prepared: set[Any] = set()
        self._estimates = {n: c.learner.first_stage_seconds(size) for n, c in candidates.items()}
        self._choose = Chooser(choose.objective, n_jobs=choose.n_jobs)
        self._max_models, self._preferred = choose.max_models, choose.preferred
        # Under a latency budget, a candidate that is far behind may be the only one that fits.
        self._may_stop = choose.latency_budget is None
        self._seconds_reserved, self._grace = seconds_reserved, 0.0
        self._deadline = Deadline()
        self._members: list[str] = []
        self._to_refit: list[str] = []
        self._seconds_to_choose = 0.0
        # Measured times to a first stage over their estimates. The 1 outvotes one unlucky start.
        self._slowness = [1.0]

    def rounds(self, results: Results, deadline: Deadline, n_workers: int) -> Iterator[Round]:
        self._deadline = deadline.earlier_by(self._seconds_reserved)
        self._grace = max(_MIN_GRACE_SECONDS, _GRACE_SHARE * self._deadline.seconds_left)
        for name, candidate in list(self._waiting.items()):
            if candidate.skipped is not None:
                yield from self._skip(name, candidate.skipped)
        if not deadline.is_set:
            for name in [name for name in self._initial() if self._waiting[name].is_favourite]:
                yield from self._run(results, [name], TimeBudget(), n_workers)
            yield from self._run(results, list(self._initial()), TimeBudget(), n_workers)
            for count in _REFINEMENTS_IF_RANKED if self._ranks(results) else _REFINEMENTS:
                names = list(self._refinements(results))[:count]
                yield from self._run(results, names, TimeBudget(), n_workers)
        elif favourite := next((n for n, c in self._waiting.items() if c.is_favourite), None):
            yield from self._open_with(favourite, results, n_workers)
        while deadline.is_set and (queue := self._initial() or self._refinements(results)):
            yield from self._run_in_time(results, queue, n_workers)
        if len(results.splits) == 1:  # The validated models can ship, so a refit need not overrun.
            self._grace = min(self._grace, _MIN_GRACE_SECONDS)

    def refit_deadline(self) -> Deadline:
        return Deadline(max(self._deadline.seconds_left, self._grace))

    def _initial(self) -> dict[str, float]:
        return {name: 0.0 for name, candidate in self._waiting.items() if not candidate.parents}

    def _refinements(self, results: Results) -> dict[str, float]:
        """One child of each good parent, with the parent's seconds a fold. Members' come first."""
        risks, found = results.risks, {}
        limit = min(risks.values(), default=0.0) * _PROMISING_RATIO
        for name in sorted(risks, key=lambda name: (name not in self._members, risks[name])):
            if name in self._members or risks[name] <= limit:
                children = (n for n, c in self._waiting.items() if name in c.parents)
                if child := next((n for n in children if n not in found), None):
                    found[child] = results.refit_seconds(name) / results.refit_ratio(0)
        return found

    def _skip(self, name: str, status: Status) -> Iterator[Round]:
        """The leaderboard shows that an initial candidate is missing, but not a refinement."""
        if not self._waiting.pop(name).parents:
            yield Round(stop={name: status})

    def _open_with(self, favourite: str, results: Results, n_workers: int) -> Iterator[Round]:
        """A quick fallback and the favourite, on the first split. Their time sets how many more."""
        names, seconds = [next(iter(self._waiting)), favourite], self._deadline.seconds_left
        budgets = {names[0]: TimeBudget(max(_FALLBACK_SHARE * seconds, _MIN_FIRST_SECONDS))}
        yield Round([Job(names[0], 0, budgets[names[0]], keeps_model=True)])
        left, preparing = self._deadline.seconds_left, sum(self._shared[favourite].values())
        refit_ratio = self._refit_ratio(results)
        share = _SHARE_WITH_REFIT if refit_ratio else _SHARE_WITHOUT_REFIT
        each = share * left / (1 + refit_ratio)
        budgets[favourite] = TimeBudget(max(each - preparing, each / 2), self._deadline, left)
        yield Round([Job(favourite, 0, budgets[favourite], keeps_model=True)])
        # Unlike the whole time of a first fit, these leave out the loading of kernels.
        first = results.fits[favourite][0]
        each = first.stage_seconds[-1] + first.shared_seconds if first.stage_seconds else inf
        n_fits = _SHARE_FOR_SPLITS * seconds / max(min(each, first.fit_time), 1e-9)
        if (count := count_splits(results, n_fits - refit_ratio)) < len(results.splits):
            yield Round(n_splits=count)
        for name in names:
            del self._waiting[name]
            yield from self._finish(results, [name], budgets[name], n_workers)

    def _run_in_time(
        self, results: Results, queue: dict[str, float], n_workers: int
    ) -> Iterator[Round]:
        """Runs enough of the queue to keep the workers busy, or skips one that is too slow."""
        names = list(queue)[: n_workers if results.risks else 1]
        turns = 1 + ceil(len(names) * (len(results.splits) - 1) / n_workers)
        spare = self._spare_seconds(results, n_workers)
        slowness = max(0.5, median_low(self._slowness))
        shared = {key: seconds for name in names for key, seconds in self._shared[name].items()}
        preparing = sum(shared[key] for key in shared.keys() - self._prepared)
        each = spare / (turns + self._refit_ratio(results))
        longest = each - preparing
        starts = [
            self._waiting[name].measured_seconds or 1.3 * slowness * self._estimates[name]
            for name in names
        ]
        needs = np.maximum(starts, [_MIN_TIME_RATIO * queue[name] for name in names])
        late = [name for name, need in zip(names, needs, strict=True) if need > longest]
        if late and results.risks:
            return self._skip(late[0], Status.OUT_OF_TIME)
        share = min(1.0, _TIME_SHARE * len(names)) if len(queue) > len(names) else 1.0
        preferred = max(1.5 * max(starts), *(_PREFERRED_TIME_RATIO * queue[name] for name in names))
        seconds = min(longest, max(share * longest, preferred))
        budget = TimeBudget(seconds, Deadline(spare), first_stage_seconds=each)
        if not results.risks:  # Some candidate must finish, however long that takes.
            budget = TimeBudget(max(seconds, _MIN_FIRST_SECONDS))
        return self._run(results, names, budget, n_workers)

    def _run(
        self, results: Results, names: list[str], budget: TimeBudget, n_workers: int
    ) -> Iterator[Round]:
        """The first fold of each candidate, and then the other folds of those that are worth it."""
        for name in names:
            del self._waiting[name]
        is_only_split = len(results.splits) == 1
        yield Round([Job(name, 0, budget, keeps_model=is_only_split) for name in names])
        yield from self._finish(results, names, budget, n_workers)

    def _finish(
        self, results: Results, names: list[str], budget: TimeBudget, n_workers: int
    ) -> Iterator[Round]:
        for name in names:
            if results.fits[name][0].failure is None:
                self._prepared |= self._shared[name].keys()
        if len(results.splits) > 1:
            yield from self._run_other_folds(results, names, budget, n_workers)
        for name in names:
            starts = [f.stage_seconds[0] for f in results.fits[name].values() if f.stage_seconds]
            if starts and self._estimates[name]:
                self._slowness.append(min(starts) / self._estimates[name])
        if results.risks:
            self._update_members(results)

    def _run_other_folds(
        self, results: Results, names: list[str], budget: TimeBudget, n_workers: int
    ) -> Iterator[Round]:
        objective, n_splits = self._choose.objective, len(results.splits)
        running = [name for name in names if results.fits[name][0].failure is None]
        stop = hopeless(results, running, objective) if running and self._stops(results) else {}
        stop.pop(self._preferred, None)
        running = [name for name in running if name not in stop]
        count = self._count_affordable(results, running, n_workers)
        stop |= dict.fromkeys(running[count:], Status.OUT_OF_TIME)
        running = running[:count]
        # One slow fold must not undo those that are finished.
        budget = budget._replace(first_stage_seconds=2 * budget.first_stage_seconds)
        if not self._ranks(results):
            yield Round(
                [Job(n, split, budget) for n in running for split in range(1, n_splits)], stop
            )
            return
        for done, n_challengers in enumerate(_N_CHALLENGERS[: n_splits - 1], start=1):
            running = [name for name in running if results.fits[name][done - 1].failure is None]
            n_kept = max(2, self._max_models or 0) + n_challengers
            behind = outranked(results, running, objective, done, n_kept)
            stop |= {name: status for name, status in behind.items() if name not in self._baselines}
            running = [name for name in running if name not in stop]
            last = n_splits if done == len(_N_CHALLENGERS) else done + 1
            yield Round(
                [Job(n, split, budget) for n in running for split in range(done, last)], stop
            )
            stop = {}

    def _stops(self, results: Results) -> bool:
        """Whether one fold can rule a candidate out. One period cannot: the next may differ."""
        return self._may_stop and results.validation_target(0).time is None

    def _ranks(self, results: Results) -> bool:
        """Whether to stop all but the best pairs. On a smaller fold that would be chance."""
        may_rank = (
            self._stops(results) and self._max_models is not None and not self._deadline.is_set
        )
        return may_rank and len(results.splits[0].test) >= _MIN_ROWS_TO_RANK

    def _update_members(self, results: Results) -> None:
        """The star guides the refinements, but time is kept for as many members as will ship."""
        predictions = {name: results.predictions(name) for name in results.risks}
        target, start = results.validation_target(), now() - seconds_compiling()
        self._to_refit = self._members = self._choose(predictions, target).members
        if self._deadline.is_set and self._max_models != 2:
            choose = replace(self._choose, max_models=self._max_models)
            self._to_refit = choose(predictions, target).members
        self._seconds_to_choose = now() - seconds_compiling() - start

    def _count_affordable(self, results: Results, names: list[str], n_workers: int) -> int:
        """How many of these have time for their other folds, going by their first."""
        firsts = [results.fits[name][0] for name in names]
        starts = np.array([fit.stage_seconds[0] + fit.shared_seconds for fit in firsts])
        folds = np.cumsum(starts) * (len(results.splits) - 1) / n_workers
        needed = folds + np.maximum.accumulate(starts) * results.refit_ratio(0)
        count = int(np.count_nonzero(needed <= self._spare_seconds(results, n_workers)))
        return count if results.risks else max(count, 1)

    def _refit_ratio(self, results: Results) -> float:
        return results.refit_ratio(0) if self._plans_refit and results.gains_from_refit else 0.0

    def _spare_seconds(self, results: Results, n_workers: int) -> float:
        """What is left after the present members are refitted, and their choice is validated."""
        refits = [results.refit_seconds(name) for name in self._to_refit] or [0.0]
        refitting = max(max(refits), sum(refits) / n_workers)
        refitting += results.shared_seconds() * results.refit_ratio(0)
        is_cheap = refitting < _CHEAP_REFIT_SHARE * self._deadline.seconds_allowed
        if not results.gains_from_refit or not (self._plans_refit or is_cheap):
            refitting = 0.0
        return (
            self._deadline.seconds_left - refitting - _CHOICES_TO_FINISH * self._seconds_to_choose
        )
