"""Fitting a table that has been read: cross-validate, choose, refit, build the model, certify."""

import math
from collections.abc import Collection
from dataclasses import replace

from starhull._runtime import Deadline, InputError, now
from starhull.fitting._candidates import gather_candidates, try_estimators
from starhull.fitting._compile import compile_for
from starhull.fitting._document import build_document
from starhull.fitting._families import preferred_candidate
from starhull.fitting._held_out import certified
from starhull.fitting._intervals import seconds_to_calibrate
from starhull.fitting._other_rows import OtherSplits, share_of_time
from starhull.fitting._out_of_fold_file import save_predictions
from starhull.fitting._plan import FitPlan
from starhull.fitting._whole_graph import FittedMixture, whole_graph
from starhull.fitting.learners._estimator import EstimatorLearner
from starhull.fitting.selection._cache import Cache
from starhull.fitting.selection._choice import Chooser
from starhull.fitting.selection._fitting import warn_of_left_out
from starhull.fitting.selection._race import Candidate, Race
from starhull.fitting.selection._results import Results, cross_validate
from starhull.fitting.selection._runner import (
    ROWS_FOR_THREADS,
    OnProgress,
    Runner,
    Workers,
    count_workers,
    one_thread_per_fit,
)
from starhull.fitting.selection._selection import Selection, select
from starhull.mixing import OverBudgetError
from starhull.model import RowSample, Status, TableModel
from starhull.tables import RowSketch

# Choosing, scoring and saving take these seconds, and this share of the time limit.
_SECONDS_TO_FINISH = 0.3
_SHARE_TO_FINISH = 0.02
_SHARE_TO_CERTIFY = 0.25  # A certificate fits every candidate once more.


def fit_planned(plan: FitPlan, on_progress: OnProgress = None) -> TableModel:
    data, options, deadline = plan.as_learners_see_it.table.data, plan.options, plan.deadline
    in_threads = options.estimators is None and len(data) >= ROWS_FOR_THREADS
    n_cells = math.prod(data.columns.shape)
    n_workers, n_cores = count_workers(options.n_jobs, n_cells, deadline, in_threads)
    choose = _chooser(plan, n_workers)
    # Made now, so that the race is planned in the time that it leaves.
    sketch = RowSketch.of(plan.row_hashes, data.target.groups)
    seconds_reading = deadline.seconds_allowed - deadline.seconds_left
    with one_thread_per_fit(in_threads):
        candidates, runner = _prepare(plan, n_workers, n_cores, on_progress)
        choose.check(data.target)
        results = Results(runner)
        selection = _select(results, choose, _cross_validate(plan, candidates, results, choose))
        graph, effects = whole_graph(plan, selection, selection.models, None, deadline)
        fitted = FittedMixture(plan, results, selection, graph, effects)
        model = _build_model(fitted, sketch, _users_estimators(candidates), seconds_reading)
        if options.save_predictions is not None:
            save_predictions(selection, plan)
        return model if plan.certifying is None else certified(model, fitted, plan.certifying)


def _chooser(plan: FitPlan, n_workers: int) -> Chooser:
    options, metric = plan.options, plan.task.metric(plan.options.metric)
    return Chooser(
        plan.objective,
        1 if options.family else options.max_models,
        latency_budget=options.latency_budget,
        metric=metric and metric.score,
        n_jobs=n_workers,
        preferred=preferred_candidate(options.family),
    )


def _prepare(
    plan: FitPlan, n_workers: int, n_cores: int, on_progress: OnProgress
) -> tuple[dict[str, Candidate], Runner]:
    """The candidates, and what fits them. Compiling their kernels does not count as time used."""
    data = plan.as_learners_see_it.table.data
    candidates = gather_candidates(plan.as_learners_see_it)
    learners = {name: candidate.learner for name, candidate in candidates.items()}
    start = now()
    compile_for(data, plan.objective, learners.values(), n_workers, plan.times_records)
    plan.deadline.postpone(now() - start)
    candidates = try_estimators(candidates, plan.as_learners_see_it)
    runner = Runner(
        learners,
        data,
        plan.objective,
        plan.splits,
        Workers(n_workers),
        cache=Cache.open(plan.options.cache),
        on_progress=on_progress,
        n_cores=n_cores,
        times_records=plan.times_records,
    )
    return candidates, runner


def _cross_validate(
    plan: FitPlan, candidates: dict[str, Candidate], results: Results, choose: Chooser
) -> Deadline:
    """Fills in the results, and returns the deadline of the refits."""
    if plan.options.estimators is not None:
        cross_validate(results, plan.deadline)
        return Deadline()
    size, deadline = plan.sizing.size, plan.deadline
    share = _SHARE_TO_FINISH + _share_to_certify(plan) + share_of_time(plan)
    seconds = max(deadline.seconds_left, 0.0) if deadline.is_set else 0.0
    plans_refit = plan.sizing.plans_refit or len(plan.splits) > 1
    reserved = _SECONDS_TO_FINISH + share * seconds + seconds_to_calibrate(plan)
    return Race(results, candidates, size, choose, deadline.earlier_by(reserved), plans_refit).run()


def _share_to_certify(plan: FitPlan) -> float:
    return 0.0 if plan.certifying is None else _SHARE_TO_CERTIFY


def _users_estimators(candidates: dict[str, Candidate]) -> set[str]:
    return {
        name
        for name, candidate in candidates.items()
        if isinstance(candidate.learner.innermost, EstimatorLearner)
    }


def _select(results: Results, choose: Chooser, deadline: Deadline) -> Selection:
    try:
        return select(results, choose, deadline)
    except OverBudgetError as error:  # The unit is seconds in Python, but not in the command.
        raise InputError(
            f"No candidate fits the latency budget: the cheapest takes {1e6 * error.cheapest:.3g} "
            f"microseconds ({error.cheapest:.3g} seconds) a row. Raise the budget."
        ) from None


def _build_model(
    fitted: FittedMixture, sketch: RowSketch, estimators: Collection[str], seconds_reading: float
) -> TableModel:
    plan, selection, deadline = fitted.plan, fitted.selection, fitted.plan.deadline
    reserved = _share_to_certify(plan) * deadline.seconds_allowed if deadline.is_set else 0.0
    other_splits = OtherSplits(fitted, deadline.earlier_by(reserved))
    document = build_document(fitted, other_splits, sketch, estimators, seconds_reading)
    # A race is meant to drop candidates, but users expect their own to be given a chance.
    unexpected = {
        name: failure
        for name, failure in selection.failures.items()
        if failure.status is Status.FAILED
        or (name in estimators and failure.status is Status.OUT_OF_TIME)
    }
    warn_of_left_out(unexpected)
    sample = RowSample.of(plan.table.data, keeps_rare=True)
    return TableModel(document, replace(selection.diagnostics(), sample=sample))
