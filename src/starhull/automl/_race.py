"""Which of the portfolio's candidates are fitted, on which folds, and for how long."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil
from statistics import median, median_low
from time import time
from typing import Any

import numpy as np
from sklearn.base import clone

from starhull._runtime import OUT_OF_TIME
from starhull.automl._portfolio import Entry
from starhull.selection import Allowance, Candidate, Chooser, CrossValidation

FAR_BEHIND = "stopped after one fold: far behind, and no use as a partner"

_FOLLOW_UP_WAVES, _WAVE_SIZE = 2, 2  # With no time limit.
_HOPELESS_RATIO = 1.04
_PROMISING_RATIO = 1.25
_TRIAL_WEIGHT = 0.15
_TIME_SHARE = 0.3  # Of the time that is left, for one candidate, unless it is the last.
# A follow-up's time for a fold, over what its forerunner took: the least of use, and the wish.
_LEAST_TIME_RATIO, _WANTED_TIME_RATIO = 0.7, 2.5
_REFIT_GROWTH = 1.3  # A refit's time grows as this power of its rows.
# However late it is, a refit gets this long: to overrun a little beats shipping half a model.
_GRACE_SHARE, _LEAST_GRACE_SECONDS = 0.08, 0.3
_LEAST_FIRST_SECONDS = 0.1  # For each fold of the first candidate, in which a small table ends.


class Race:
    """The openers run first, and then follow-ups of those that do best.

    Without a time limit the course depends only on the losses, so it is the same on any machine.
    With one, it goes on for as long as there is time, and keeps back `time_kept` seconds.
    """

    def __init__(self, entries: Mapping[str, Entry], time_kept: float) -> None:
        self._entries, self._time_kept = entries, time_kept
        self.tried: list[Candidate] = []
        self._tuned: dict[str, Candidate] = {}
        self._risks: dict[str, float] = {}
        self._refit_seconds: dict[str, float] = {}
        self._members: list[str] = []
        self._slowness = [1.0]  # Outvotes one start that the machine held up.

    def __call__(
        self, loop: CrossValidation, candidates: Sequence[Candidate], choose: Chooser
    ) -> list[Candidate]:
        """The candidates that were tried, each set to stop at its best stage."""
        assert loop.target is not None
        self._loop, self._target, self._clock = loop, loop.target, loop.runner.clock
        self._choose = replace(choose, max_models=2, costs=None, latency_budget=None)
        # Under a latency budget, a candidate that is far behind may be the only one that fits.
        self._may_stop = len(loop.splits) > 1 and choose.latency_budget is None
        self._waiting = {candidate.name: candidate for candidate in candidates}
        openers = [name for name, entry in self._entries.items() if not entry.after]
        grace = max(_LEAST_GRACE_SECONDS, _GRACE_SHARE * self._left())
        if self._clock is None:
            self._run(openers)
            for _ in range(_FOLLOW_UP_WAVES):
                self._run(list(self._follow_ups())[:_WAVE_SIZE])
        else:
            while queue := {n: 0.0 for n in openers if n in self._waiting} or self._follow_ups():
                self._run_in_time(queue)
        finish = Allowance(until=time() + max(self._left(), grace))
        self.tried = [replace(self._tuned[name], allowance=finish) for name in loop.fits]
        return self.tried

    def _follow_ups(self) -> dict[str, float]:
        """One for each forerunner, with that one's seconds a fold. Members first, then by loss."""
        limit = min(self._risks.values(), default=0.0) * _PROMISING_RATIO
        found = {}
        for name in sorted(self._risks, key=lambda n: (n not in self._members, self._risks[n])):
            if name in self._members or self._risks[name] <= limit:
                heirs = (n for n in self._waiting if name in self._entries[n].after)
                if heir := next((n for n in heirs if n not in found), None):
                    found[heir] = self._refit_seconds[name] / self._refit_ratio()
        return found

    def _run_in_time(self, queue: dict[str, float]) -> None:
        """Runs enough of the queue to keep the workers busy, or drops one that is too slow."""
        n_workers, n_splits = self._loop.runner.n_workers, len(self._loop.splits)
        names = list(queue)[: n_workers if self._risks else 1]
        turns = 1 + ceil(len(names) * (n_splits - 1) / n_workers)
        spare = self._left() - self._reserve()
        longest = spare / (turns + self._refit_ratio())
        slowness = max(0.5, median_low(self._slowness))
        starts = [1.3 * slowness * self._entries[name].start_seconds for name in names]
        needs = np.maximum(starts, [_LEAST_TIME_RATIO * queue[name] for name in names])
        late = [name for name, need in zip(names, needs, strict=True) if need > longest]
        if late and self._risks:
            self._tuned[late[0]] = self._waiting.pop(late[0])
            if not self._entries[late[0]].after:  # The leaderboard shows that an opener is missing.
                self._loop.make_room(late[:1])
            return
        share = min(1.0, _TIME_SHARE * len(names)) if len(queue) > len(names) else 1.0
        wanted = max(1.5 * max(starts), *(_WANTED_TIME_RATIO * queue[name] for name in names))
        self._run(names, min(longest, max(share * longest, wanted)))

    def _run(self, names: list[str], seconds: float = np.inf) -> None:
        loop, (first, *others) = self._loop, self._loop.splits
        allowance = Allowance(seconds, time() + self._left() - self._reserve())
        if not self._risks:
            allowance = Allowance(max(seconds, _LEAST_FIRST_SECONDS))
        wave = [replace(self._waiting.pop(name), allowance=allowance) for name in names]
        self._tuned |= {candidate.name: candidate for candidate in wave}
        loop.run_jobs([(candidate, first) for candidate in wave])
        wave = [c for c in wave if loop.fits[c.name][0].failure is None]
        for name in self._hopeless([c.name for c in wave]) if self._may_stop else []:
            fit = loop.fits[name][0]
            fit.failure = OUT_OF_TIME if fit.stages.was_cut else FAR_BEHIND
        wave = [c for c in wave if loop.fits[c.name][0].failure is None]
        wave = wave[: self._count_affordable(wave)]
        loop.run_jobs([(candidate, split) for candidate in wave for split in others])
        for name in names:
            self._settle(name)
        if self._risks:
            rows = np.concatenate([split.test for split in loop.splits])
            predictions = {name: loop.predicted(name) for name in self._risks}
            self._members = self._choose(predictions, self._target.take(rows)).members

    def _count_affordable(self, wave: list[Candidate]) -> int:
        """How many of these have time for their other folds, going by their first."""
        loop = self._loop
        least = np.array([loop.fits[c.name][0].stages.seconds[0] for c in wave])
        folds = np.cumsum(least) * (len(loop.splits) - 1) / loop.runner.n_workers
        needed = folds + np.maximum.accumulate(least) * self._refit_ratio()
        count = int(np.count_nonzero(needed <= self._left() - self._reserve()))
        return count if self._risks else max(count, 1)

    def _hopeless(self, names: list[str]) -> list[str]:
        """Those that clearly trail on the first fold, and would not improve its leader either."""
        if not names:
            return []
        truth = self._target.take(self._loop.splits[0].test)
        weights = truth.weights / (truth.weights.sum() or 1.0)
        rivals = [*self._risks, *names]
        predictions = {name: self._loop.predicted(name, 0) for name in rivals}
        losses = {name: truth.losses(values) for name, values in predictions.items()}
        leader = min(rivals, key=lambda name: weights @ losses[name])
        lowest, found = weights @ losses[leader], []
        for name in names:
            excess = losses[name] - losses[leader]
            error = np.linalg.norm(weights * (excess - weights @ excess))
            trial = (1 - _TRIAL_WEIGHT) * predictions[leader] + _TRIAL_WEIGHT * predictions[name]
            is_behind = weights @ excess > max((_HOPELESS_RATIO - 1) * lowest, 2.5 * error)
            if is_behind and weights @ truth.losses(trial) >= lowest:
                found.append(name)
        return found

    def _settle(self, name: str) -> None:
        """Gives a candidate the one stage that is best over all folds, and frees the others."""
        loop = self._loop
        fits = [fit for _, fit in sorted(loop.fits[name].items())]
        paths = [fit.stages for fit in fits]
        for fit in fits:
            fit.stages = None
        if starts := [path.seconds[0] for path in paths if path is not None]:
            self._slowness.append(min(starts) / self._entries[name].start_seconds)
        if loop.failure(name) is not None:
            return
        totals, total_weight = np.zeros(max(len(path.seconds) for path in paths)), 0.0
        for split, path in zip(loop.splits, paths, strict=True):
            truth = self._target.take(split.test)
            sums = [truth.weights @ truth.losses(values) for values in path.predictions]
            # A fold that stopped early stays at its last stage.
            totals += np.pad(sums, (0, len(totals) - len(sums)), "edge")
            total_weight += truth.weights.sum()
        best = int(np.nan_to_num(totals, nan=np.inf).argmin())
        if not np.isfinite(totals[best]):
            fits[0].failure = "no stage had a finite loss on every fold"
            return
        reached = [min(best, len(path.seconds) - 1) for path in paths]
        for number, (path, stage) in enumerate(zip(paths, reached, strict=True)):
            loop.predicted(name, number)[...] = path.predictions[stage]
        candidate = self._tuned[name]
        estimator = clone(candidate.estimator).set_params(last_stage=best)
        self._tuned[name] = replace(candidate, estimator=estimator)
        self._risks[name] = totals[best] / total_weight
        self._refit_seconds[name] = median(
            path.seconds[reached[split]] * self._refit_ratio(split)
            for split, path in enumerate(paths)
        )

    def _refit_ratio(self, split: int = 0) -> float:
        trained: Any = self._loop.splits[split].train
        return (len(self._target.y) / len(trained)) ** _REFIT_GROWTH

    def _left(self) -> float:
        return np.inf if self._clock is None else self._clock.left - self._time_kept

    def _reserve(self) -> float:
        """The time that the present members would take to refit."""
        seconds = [self._refit_seconds[name] for name in self._members] or [0.0]
        return sum(seconds) if self._loop.runner.n_workers == 1 else max(seconds)


def is_by_design(failure: str) -> bool:
    """Whether the race itself ended a candidate, which is no cause for a warning."""
    return failure in (FAR_BEHIND, OUT_OF_TIME)
