"""The candidates of a table's fit: the portfolio, the user's estimators, or both."""

import warnings
from contextlib import suppress
from math import log

import numpy as np

from starhull._runtime import InputError, listing, now, warn
from starhull.convert import find_unsupported
from starhull.fitting._families import family_candidates
from starhull.fitting._lineup import keeps_stages
from starhull.fitting._plan import FitPlan
from starhull.fitting._portfolio import default_portfolio, without_missing_libraries
from starhull.fitting._sizing import seconds_for_fallback
from starhull.fitting.learners._base import AtStage, Learner, Model
from starhull.fitting.learners._encoded import Encoded
from starhull.fitting.learners._estimator import EstimatorLearner, check_candidates, with_weights
from starhull.fitting.learners._exposure import PerExposure
from starhull.fitting.selection._bagging import BAG
from starhull.fitting.selection._race import Candidate
from starhull.graph import Opaque, chain
from starhull.losses import Objective
from starhull.model import Lineup, Status
from starhull.tables import Dataset

_TRIAL_ROWS = 200  # A user's estimator is first fitted on these, to learn what only a fit can show.
_GROWTH = 4  # Each trial has this many times the rows of the one before.
_MAX_POWER = 2  # A fit's time is taken to grow at most as this power of its rows.
_SHARE_FOR_TRIALS = 0.03  # The longest trial of one estimator gets this share of the time left.


def gather_candidates(plan: FitPlan) -> dict[str, Candidate]:
    """The candidates in order: the fallback, the user's own while time is ample, then the rest."""
    options, sizing, target = plan.options, plan.sizing, plan.training.data.target
    rates, portfolio = target.as_rates(plan.objective.loss), {}
    if options.family is not None:
        portfolio = family_candidates(options.family, plan, options.random_state)
    elif options.estimators is None:
        arguments = rates, plan.objective, options.random_state, sizing
        if plan.lineup is not None:
            portfolio = default_portfolio(*arguments, names=list(plan.lineup.stages))
        elif options.candidates:
            portfolio = default_portfolio(*arguments, among=options.candidates)
        else:
            portfolio = default_portfolio(*arguments)
        portfolio = without_missing_libraries(portfolio)
    candidates = {}
    if fallback := next(iter(portfolio), None):
        has_primary = any(candidate.is_primary for candidate in portfolio.values())
        seconds = seconds_for_fallback(plan.deadline.seconds_left, len(plan.splits), has_primary)
        quick = portfolio[fallback].learner.within(seconds, sizing.size)
        candidates[fallback] = portfolio[fallback]._replace(learner=quick)
    kind, estimators = plan.task.estimator_kind, {}
    if options.estimators is not None:
        estimators = check_candidates(options.estimators, kind, ())
    if options.extra_estimators:
        taken = [*portfolio, BAG, *estimators]
        estimators |= check_candidates(options.extra_estimators, kind, taken)
    learners = with_weights(
        estimators, rates.sample_weight, {}, has_rivals=bool(portfolio), keep_rows=options.keep_rows
    )
    for name, learner in learners.items():
        encoded = Encoded(learner, sizing.encoders.present) if sizing.size.needs_encoding else None
        candidates[name] = Candidate(encoded or learner)
    candidates |= {name: candidate for name, candidate in portfolio.items() if name != fallback}
    if target.exposure is not None:
        floor = plan.objective.with_floor(rates.y).floor
        candidates = {
            name: candidate._replace(learner=PerExposure(candidate.learner, floor))
            for name, candidate in candidates.items()
        }
    if plan.lineup is not None:
        return _of_lineup(candidates, plan.lineup, keeps_stages(plan))
    return _with_skipped(candidates, plan)


def _of_lineup(
    candidates: dict[str, Candidate], lineup: Lineup, keeps_stages: bool
) -> dict[str, Candidate]:
    """Only those that a refit trains."""
    stages = lineup.stages | {name: None for name, parts in lineup.members.items() if not parts}
    if lacking := [name for name in stages if name not in candidates]:
        raise InputError(
            f"The member {listing(lacking)} does not suit this table. Fit a new model."
        )
    kept = {name: candidates[name] for name in stages}
    for name, stage in stages.items():
        if keeps_stages and stage is not None:
            kept[name] = Candidate(AtStage(kept[name].learner, stage))
    return kept


def _with_skipped(candidates: dict[str, Candidate], plan: FitPlan) -> dict[str, Candidate]:
    """Marks those that cannot run. For each, one that would need spare time takes its place."""
    marked, n_places = {}, 0
    for name, candidate in candidates.items():
        if status := _why_skipped(candidate.learner, plan):
            candidate = candidate._replace(skipped=status)
            n_places += not candidate.needs_spare_time
        elif n_places and candidate.needs_spare_time:
            candidate, n_places = candidate._replace(needs_spare_time=False), n_places - 1
        marked[name] = candidate
    return marked


def _why_skipped(learner: Learner, plan: FitPlan) -> Status | None:
    if not learner.can_train(plan.objective):
        return Status.UNSUPPORTED_LOSS
    if plan.training.data.features.monotone.any() and not learner.innermost.keeps_monotone:
        return Status.NOT_MONOTONE
    return None


def try_estimators(candidates: dict[str, Candidate], plan: FitPlan) -> dict[str, Candidate]:
    """Warns of the user's estimators that cannot be saved and, for a race, times them."""
    data, deadline, timed = plan.training.data, plan.deadline, {}
    for name, candidate in candidates.items():
        learner = candidate.learner
        if candidate.skipped or not isinstance(learner.innermost, EstimatorLearner):
            continue
        unsupported = find_unsupported(learner.innermost.estimator)
        reason = unsupported and f"A model file cannot hold {unsupported}."
        if reason := reason or _why_unsavable(learner, data, plan.objective):
            warn(f"If {name!r} is chosen, the model will predict but cannot be saved. {reason}")
        if plan.options.estimators is None and deadline.is_set:  # The race cannot interrupt it.
            train = data.take(plan.splits[0].train)
            seconds = _estimate_seconds(learner, train, plan.objective, deadline.seconds_left)
            timed[name] = candidate._replace(measured_seconds=seconds)
    return candidates | timed


def _why_unsavable(learner: Learner, data: Dataset, objective: Objective) -> str | None:
    """Why a model file cannot hold the learner, if so. Some reasons show only after a trial fit."""
    sample = _sample(data, _TRIAL_ROWS)
    # Any other error may come from the small sample, so the real fits are left to report it.
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        for step in chain(_fit(learner, sample, objective).to_graph(sample)).steps:
            if isinstance(step, Opaque):
                return step.reason
    return None


def _estimate_seconds(
    learner: Learner, data: Dataset, objective: Objective, seconds_left: float
) -> float | None:
    """The time to fit `data`, extrapolated from ever larger samples. None if the table is small."""
    n_rows, estimate, before = _TRIAL_ROWS, None, None
    affordable = _SHARE_FOR_TRIALS * seconds_left
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        while n_rows * _GROWTH <= len(data):
            sample, start = _sample(data, n_rows), now()
            _fit(learner, sample, objective)
            seconds, scale = now() - start, len(data) / n_rows
            ratio = 1.0 if not before else max(1.0, seconds / before)
            estimate = seconds * scale ** min(log(ratio, _GROWTH), _MAX_POWER)
            if seconds * scale**_MAX_POWER < affordable or seconds * ratio > affordable:
                break
            n_rows, before = n_rows * _GROWTH, seconds
    return estimate


def _sample(data: Dataset, n_rows: int) -> Dataset:
    """At most `n_rows` rows, spread evenly over the values of the target."""
    rows = np.argsort(data.target.y, kind="stable")
    return data.take(rows[np.unique(np.linspace(0, len(rows) - 1, n_rows).astype(int))])


def _fit(learner: Learner, sample: Dataset, objective: Objective) -> Model:
    [stage] = learner.stages(sample, sample.take(np.arange(0)), objective, 1)
    return stage.build()
