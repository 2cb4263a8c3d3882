"""The race: cross-validation that goes down a list of candidates, and drops poor ones early.

It also plans the time. A learner only estimates its first stage, which decides whether it is
started. The rest goes by the fits so far, and a fit that overruns its budget is interrupted.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil, inf
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import Deadline, now, seconds_compiling
from starhull.fitting.learners._base import Learner, TableSize
from starhull.fitting.selection._bagging import BAG, enter_bag, validate_bag
from starhull.fitting.selection._choice import Chooser
from starhull.fitting.selection._cross_validation import CrossValidation
from starhull.fitting.selection._job import OUT_OF_TIME, Failure, Job, TimeBudget, total_loss
from starhull.model import Status

# How a time limit is shared.
ENCODING_SHARE = 0.35  # One split's encodings may take this much.
# The fallback is the quick first candidate, which ensures that there is a model to ship.
_FALLBACK_SHARE_OF_ONE_FIT = 0.04  # Its time budget on one split.
FALLBACK_SHARE_OF_ALL_FITS = 0.05  # Its rows are sampled until all its fits should end in this.
PRIMARY_SHARE_WITH_REFIT = 0.55  # The most for the primary candidate's first fit and its refit.
PRIMARY_SHARE_WITHOUT_REFIT = 0.75  # The most for its first fit, if that model is to ship.
_SPLITS_SHARE = 0.3  # There are as many splits as the primary candidate can fit and refit in this.
_CANDIDATE_SHARE = 0.3  # Any other candidate but the last gets this share of the time left.
_CHEAP_REFIT_SHARE = 0.35  # A refit that was not planned is given time if it takes less.
_GRACE_SHARE = 0.08  # A refit always gets this: a small overrun is better than half a model.
_MIN_GRACE_SECONDS = 0.3
_MIN_FALLBACK_SECONDS = 0.1  # For each of its folds, which is enough on a small table.
_MIN_TIME_RATIO = 0.7  # The least time per fold for a variant, as a multiple of its family's first.
_PREFERRED_TIME_RATIO = 2.5  # What it gets if there is time.
_CHOICES_TO_FINISH = 10  # The last choice, its nested validation and the scores take this many.
# However short the time is, the splits hold out at least this many rows, groups and periods.
_MIN_ROWS = 500
_MIN_GROUPS = 5
_MIN_PERIODS = 2

# A candidate is behind if its loss is over this multiple of the best, and by this many standard
# errors.
_BEHIND_RATIO = 1.04
_BEHIND_ERRORS = 2.5
_TRIAL_WEIGHT = 0.15  # A candidate that helps the leader at this weight is a possible partner.
_PROMISING_RATIO = 1.25  # A family gets variants if its loss is within this factor of the best.


class Candidate(NamedTuple):
    """A learner in the race.

    Attributes
    ----------
    family : str or None
        Candidates of one family do about equally well, and take about as long.
    may_join_bag : bool
        The average of the best few such candidates is one more candidate.
    needs_spare_time : bool
        It runs only under a time limit, after the others, and if its family has not done badly.
    is_primary : bool
        Under a time limit it goes early, with much of the time and all the cores.
    measured_seconds : float or None
        A fit's time on this machine, which replaces the learner's own estimate.
    skipped : Status or None
        Why it is only listed.
    """

    learner: Learner
    family: str | None = None
    may_join_bag: bool = False
    needs_spare_time: bool = False
    is_primary: bool = False
    measured_seconds: float | None = None
    skipped: Status | None = None


class Race:
    """Runs the candidates in their order.

    Without a time limit the course depends only on the losses, so it is the same on any machine.
    With one, it goes on for as long as there is time. Unless it `plans_refit`, it keeps time for a
    refit only if that proves cheap. Otherwise the validated models ship.
    """

    def __init__(
        self,
        cv: CrossValidation,
        candidates: Mapping[str, Candidate],
        size: TableSize,
        chooser: Chooser,
        deadline: Deadline,
        *,
        plans_refit: bool,
    ) -> None:
        self._cv, self._candidates, self._waiting = cv, candidates, dict(candidates)
        self._size, self._chooser = size, chooser
        self._deadline, self._plans_refit = deadline, plans_refit
        self._n_workers = cv.runner.workers.count
        self._risks: dict[str, float] = {}  # The mean loss of those that worked on every split.
        self._for_bag: list[str] = []
        self._members: list[str] = []
        self._to_refit: list[str] = []
        self._seconds_to_choose = 0.0
        self._encoded: set[Any] = set()  # The keys of the shared work that is done.
        # Measured times to a first stage over their estimates. It starts with 1.0, so that one
        # slow fit cannot set the median.
        self._slowness = [1.0]

    def run(self) -> None:
        """Cross-validates the candidates that are worth it, and records their fits in `cv`."""
        for name, candidate in self._candidates.items():
            if candidate.skipped is not None:
                self._skip(name, candidate.skipped)
        if self._deadline.is_set:
            if primary := next((name for name, c in self._waiting.items() if c.is_primary), None):
                self._run_fallback_and_primary(primary)
            while family_seconds := self._usual() or self._for_spare_time():
                self._run_in_time(family_seconds)
        else:
            self._run(list(self._usual()), TimeBudget())
        if self._for_bag and BAG in self._risks:
            validate_bag(self._cv, self._for_bag)

    def refit_deadline(self) -> Deadline:
        """The time at which refits must stop adding stages. Ask for it once the race has run."""
        # With one split the validated models can ship, so a refit need not overrun.
        has_grace = len(self._cv.splits) > 1
        grace = _GRACE_SHARE * self._deadline.seconds_allowed if has_grace else 0.0
        return Deadline(max(self._deadline.seconds_left, grace, _MIN_GRACE_SECONDS))

    def _usual(self) -> dict[str, float]:
        """The waiting candidates that run in any case. Their family's time counts as 0."""
        return {name: 0.0 for name, c in self._waiting.items() if not c.needs_spare_time}

    def _for_spare_time(self) -> dict[str, float]:
        """Those of families that are untried or do well, each with its family's time per fold."""
        cv, family_seconds = self._cv, {}
        limit = min(self._risks.values(), default=0.0) * _PROMISING_RATIO
        for name, candidate in self._waiting.items():
            tried = [n for n, c in self._candidates.items() if c.family == candidate.family]
            tried = [n for n in tried if n in cv.fits]
            good = [n for n in tried if n in self._members or self._risks.get(n, inf) <= limit]
            if good or not tried:
                family_seconds[name] = cv.refit_seconds(good[0]) / cv.refit_ratio(0) if good else 0
        return family_seconds

    def _skip(self, name: str, status: Status) -> None:
        """Leaves a candidate out. The leaderboard shows that, unless it needed spare time."""
        if not self._waiting.pop(name).needs_spare_time:
            self._cv.stop(name, Failure(status))

    def _run_fallback_and_primary(self, primary: str) -> None:
        """Runs those two. The primary candidate's first fit sets the number of splits."""
        cv, seconds = self._cv, self._deadline.seconds_allowed
        fallback = next(iter(self._waiting))
        budgets = {
            fallback: TimeBudget(max(_FALLBACK_SHARE_OF_ONE_FIT * seconds, _MIN_FALLBACK_SECONDS))
        }
        cv.run([Job(fallback, split=0, budget=budgets[fallback], keeps_model=True)])
        left, refit_ratio = self._deadline.seconds_left, self._refit_ratio()
        share = PRIMARY_SHARE_WITH_REFIT if refit_ratio else PRIMARY_SHARE_WITHOUT_REFIT
        per_fit = share * left / (1 + refit_ratio)
        working = max(per_fit - self._seconds_encoding([primary]), per_fit / 2)
        budgets[primary] = TimeBudget(working, self._deadline, first_stage_seconds=left)
        cv.run([Job(primary, split=0, budget=budgets[primary], keeps_model=True)])
        # The times of the stages leave out the loading of kernels, which `fit_time` includes.
        fit = cv.fits[primary][0]
        per_fit = fit.stage_seconds[-1] + fit.shared_seconds if fit.stage_seconds else inf
        n_fits = _SPLITS_SHARE * seconds / max(min(per_fit, fit.fit_time), 1e-9)
        if (count := count_splits(cv, n_fits - refit_ratio)) < len(cv.splits):
            cv.keep_splits(count)
        for name, budget in budgets.items():
            self._complete_and_score([name], budget)

    def _run_in_time(self, family_seconds: dict[str, float]) -> None:
        """Runs enough of these to keep the workers busy, or skips one that is too slow."""
        has_model, spare = bool(self._risks), self._spare_seconds()
        names = list(family_seconds)[: self._n_workers if has_model else 1]
        n_turns = 1 + ceil(len(names) * (len(self._cv.splits) - 1) / self._n_workers)
        per_fit = spare / (n_turns + self._refit_ratio())
        longest = per_fit - self._seconds_encoding(names)
        starts = {name: self._seconds_to_start(name) for name in names}
        for name in names if has_model else ():
            if max(starts[name], _MIN_TIME_RATIO * family_seconds[name]) > longest:
                return self._skip(name, Status.OUT_OF_TIME)
        share = min(1.0, _CANDIDATE_SHARE * len(names)) if len(family_seconds) > len(names) else 1.0
        preferred = max(
            max(1.5 * starts[n], _PREFERRED_TIME_RATIO * family_seconds[n]) for n in names
        )
        seconds = min(longest, max(share * longest, preferred))
        if not has_model:  # Some candidate must finish, however long that takes.
            return self._run(names, TimeBudget(max(seconds, _MIN_FALLBACK_SECONDS)))
        return self._run(names, TimeBudget(seconds, Deadline(spare), first_stage_seconds=per_fit))

    def _run(self, names: list[str], budget: TimeBudget) -> None:
        is_only_split = len(self._cv.splits) == 1
        self._cv.run(
            [Job(name, split=0, budget=budget, keeps_model=is_only_split) for name in names]
        )
        self._complete_and_score(names, budget)

    def _complete_and_score(self, names: list[str], budget: TimeBudget) -> None:
        """After their first fold, runs the other folds of those worth it, and scores them."""
        cv = self._cv
        if len(cv.splits) > 1:
            self._run_other_folds(names, budget)
        for name in names:
            learner, fits = self._waiting.pop(name).learner, cv.fits[name]
            if fits[0].failure is None:
                self._encoded |= learner.estimate_shared_work(self._size).keys()
            starts = [fit.stage_seconds[0] for fit in fits.values() if fit.stage_seconds]
            if starts and (estimate := learner.first_stage_seconds(self._size)):
                self._slowness.append(min(starts) / estimate)
            if cv.failure(name) is None:
                self._score(name)
        if self._risks:
            self._update_bag(names)

    def _run_other_folds(self, names: list[str], budget: TimeBudget) -> None:
        cv, n_splits = self._cv, len(self._cv.splits)
        running = [name for name in names if cv.fits[name][0].failure is None]
        if running and self._one_fold_can_rule_out():
            running = self._drop_dominated(running)
        count = self._count_affordable(running)
        for name in running[count:]:
            cv.stop(name, OUT_OF_TIME)
        running = running[:count]
        # One slow fold must not undo those that are finished.
        budget = budget._replace(first_stage_seconds=2 * budget.first_stage_seconds)
        cv.run([Job(name, split, budget) for name in running for split in range(1, n_splits)])

    def _drop_dominated(self, names: list[str]) -> list[str]:
        """Stops those that clearly trail on the first fold, and would not improve its leader."""
        cv, row_losses = self._cv, self._chooser.objective.row_losses
        target = cv.validation_target(0)
        weights = target.weights / (target.weights.sum() or 1.0)
        predictions = {name: cv.predictions(name, 0) for name in (*self._risks, *names)}
        losses = {name: row_losses(values, target.y) for name, values in predictions.items()}
        leader = min(losses, key=lambda name: weights @ losses[name])
        lowest, survivors = weights @ losses[leader], []
        for name in names:
            excess = losses[name] - losses[leader]
            error = np.linalg.norm(weights * (excess - weights @ excess))
            trial = (1 - _TRIAL_WEIGHT) * predictions[leader] + _TRIAL_WEIGHT * predictions[name]
            is_behind = weights @ excess > max((_BEHIND_RATIO - 1) * lowest, _BEHIND_ERRORS * error)
            is_dominated = is_behind and weights @ row_losses(trial, target.y) >= lowest
            if is_dominated and name != self._chooser.preferred:
                was_cut_short = cv.fits[name][0].was_cut_short
                cv.stop(name, OUT_OF_TIME if was_cut_short else Failure(Status.FAR_BEHIND))
            else:
                survivors.append(name)
        return survivors

    def _one_fold_can_rule_out(self) -> bool:
        """Whether one fold can rule a candidate out.

        One period cannot, since the next may differ. Under a latency budget, a candidate that is
        far behind may be the only one that is quick enough.
        """
        is_in_time_order = self._cv.validation_target(0).time is not None
        return self._chooser.latency_budget is None and not is_in_time_order

    def _update_bag(self, names: list[str]) -> None:
        """Lets these compete for the bag, unless there would be no time to refit the result."""
        before = self._for_bag
        added = [n for n in names if n in self._risks and self._candidates[n].may_join_bag]
        if added:
            self._choose_bag([*before, *added])
        self._update_members()
        if added and BAG in self._to_refit and self._spare_seconds() < 0:
            self._choose_bag(before)
            self._update_members()

    def _choose_bag(self, eligible: list[str]) -> None:
        self._cv.remove(BAG)
        self._risks.pop(BAG, None)
        self._for_bag = eligible
        if enter_bag(self._cv, eligible):
            self._score(BAG)

    def _score(self, name: str) -> None:
        target = self._cv.validation_target()
        total = total_loss(self._cv.predictions(name), target, self._chooser.objective)
        self._risks[name] = total / target.weights.sum()

    def _update_members(self) -> None:
        """Finds the best pair, whose families get variants, and the members to keep time for."""
        predictions = {name: self._cv.predictions(name) for name in self._risks}
        target, start = self._cv.validation_target(), now() - seconds_compiling()
        star = Chooser(self._chooser.objective, n_jobs=self._chooser.n_jobs)
        self._to_refit = self._members = star(predictions, target).members
        if self._deadline.is_set and (max_models := self._chooser.max_models) != 2:
            self._to_refit = replace(star, max_models=max_models)(predictions, target).members
        self._seconds_to_choose = now() - seconds_compiling() - start

    def _seconds_to_start(self, name: str) -> float:
        """A cautious estimate of the time to the candidate's first stage, on this machine."""
        candidate, slowness = self._waiting[name], max(0.5, median_low(self._slowness))
        estimate = 1.3 * slowness * candidate.learner.first_stage_seconds(self._size)
        return candidate.measured_seconds or estimate

    def _seconds_encoding(self, names: list[str]) -> float:
        """The time for the encodings that these need, and that no earlier candidate computed."""
        shared: dict[Any, float] = {}
        for name in names:
            shared |= self._waiting[name].learner.estimate_shared_work(self._size)
        return sum(seconds for key, seconds in shared.items() if key not in self._encoded)

    def _count_affordable(self, names: list[str]) -> int:
        """How many of these have time for their other folds, going by their first."""
        cv = self._cv
        firsts = [cv.fits[name][0] for name in names]
        starts = np.array([fit.stage_seconds[0] + fit.shared_seconds for fit in firsts])
        folds = np.cumsum(starts) * (len(cv.splits) - 1) / self._n_workers
        needed = folds + np.maximum.accumulate(starts) * cv.refit_ratio(0)
        count = int(np.count_nonzero(needed <= self._spare_seconds()))
        return count if self._risks else max(count, 1)

    def _refit_ratio(self) -> float:
        will_refit = self._plans_refit and self._cv.gains_from_refit
        return self._cv.refit_ratio(0) if will_refit else 0.0

    def _spare_seconds(self) -> float:
        """The time that is left once the present members are refitted and validated."""
        cv, deadline = self._cv, self._deadline
        refits = [cv.refit_seconds(name) for name in self._to_refit] or [0.0]
        refitting = max(max(refits), sum(refits) / self._n_workers)
        refitting += cv.shared_seconds_per_split() * cv.refit_ratio(0)
        is_cheap = refitting < _CHEAP_REFIT_SHARE * deadline.seconds_allowed
        if not cv.gains_from_refit or not (self._plans_refit or is_cheap):
            refitting = 0.0
        return deadline.seconds_left - refitting - _CHOICES_TO_FINISH * self._seconds_to_choose


def count_splits(cv: CrossValidation, n_affordable: float) -> int:
    """As many splits as time affords, or more if those would validate too few rows or groups."""
    n_splits = len(cv.splits)
    for count in range(int(np.clip(n_affordable, 1, n_splits)), n_splits):
        target = cv.validation_target(slice(count))
        has_groups = target.groups is None or len(np.unique(target.groups)) >= _MIN_GROUPS
        has_periods = target.time is None or count >= _MIN_PERIODS
        if len(target) >= _MIN_ROWS and has_groups and has_periods:
            return count
    return n_splits
