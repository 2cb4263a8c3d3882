"""Fitting a table that has been read: cross-validate, choose, refit, build the model, certify."""

import math
from dataclasses import replace
from functools import partial

from starhull._runtime import Deadline, InputError, now, warn
from starhull.fitting._background import choose_background
from starhull.fitting._candidates import gather_candidates, try_estimators
from starhull.fitting._compile import compile_for
from starhull.fitting._decision import with_decision
from starhull.fitting._families import describe_terms, preferred_candidate
from starhull.fitting._held_out import certified
from starhull.fitting._intervals import out_of_fold_intervals, seconds_to_calibrate, with_strata
from starhull.fitting._other_rows import OtherRows, OtherSplits, share_of_time
from starhull.fitting._out_of_fold_file import save_predictions
from starhull.fitting._parallelism import ROWS_FOR_THREADS, count_workers, one_thread_per_fit
from starhull.fitting._plan import FitPlan
from starhull.fitting._profiling import profile_of_fit
from starhull.fitting._smearing import fit_smearing
from starhull.fitting._splits import describe_splits
from starhull.fitting._whole_graph import whole_graph
from starhull.fitting.learners._estimator import EstimatorLearner
from starhull.fitting.selection._cache import Cache
from starhull.fitting.selection._choice import Chooser, NestedValidation
from starhull.fitting.selection._fitting import Failure, warn_of_left_out
from starhull.fitting.selection._race import Candidate, Race
from starhull.fitting.selection._results import Results
from starhull.fitting.selection._runner import OnProgress, Runner, Workers
from starhull.fitting.selection._scheduler import CrossValidation, Scheduler, cross_validate
from starhull.fitting.selection._selection import Selection, select
from starhull.fitting.selection._summary import leaderboard, summarize_selection
from starhull.graph import Part, Trees, members_of, parts_of
from starhull.mixing import OverBudgetError
from starhull.model import (
    Attachments,
    Predictor,
    RowSample,
    ScoredRows,
    Scoring,
    Status,
    Summary,
    TableModel,
    if_finite,
    resolve_metric,
)
from starhull.tables import RowSketch

# Seconds, and a share of the time limit, for choosing, scoring and saving.
_SECONDS_TO_FINISH, _SHARE_TO_FINISH = 0.3, 0.02
_SHARE_TO_CERTIFY = 0.25  # A certificate fits every candidate once more.
_SECONDS_TOLERATED, _SHARE_TOLERATED = 0.5, 0.1  # A fit that is later than both warns.


def fit_planned(plan: FitPlan, on_progress: OnProgress = None) -> TableModel:
    data, deadline = plan.as_learners_see_it.table.data, plan.deadline
    in_threads = plan.options.estimators is None and len(data) >= ROWS_FOR_THREADS
    n_cells = math.prod(data.columns.shape)
    n_workers, n_cores = count_workers(plan.options.n_jobs, n_cells, deadline, in_threads)
    metric = (
        None if plan.options.metric is None else resolve_metric(plan.options.metric, data.target)
    )
    sketch = RowSketch.of(plan.row_hashes, data.target.groups)
    seconds_reading = deadline.seconds_allowed - deadline.seconds_left
    choose = Chooser(
        plan.objective,
        1 if plan.options.family else plan.options.max_models,
        latency_budget=plan.options.latency_budget,
        metric=metric and partial(metric.score, log_target=plan.options.log_target),
        n_jobs=n_workers,
        preferred=preferred_candidate(plan.options.family),
    )
    with one_thread_per_fit(in_threads):
        candidates = gather_candidates(plan.as_learners_see_it)
        learners = {name: candidate.learner for name, candidate in candidates.items()}
        start = now()
        compile_for(data, plan.objective, learners.values(), n_workers, plan.times_records)
        deadline.postpone(now() - start)
        candidates = try_estimators(candidates, plan.as_learners_see_it)
        choose.check(data.target)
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
        scheduler = _scheduler(plan, candidates, choose)
        results = cross_validate(runner, scheduler, deadline)
        selection = _select(runner, results, choose, scheduler.refit_deadline())
        graph, effects = whole_graph(plan, selection, selection.models, None, deadline)
        method = "predict_proba" if data.target.n_classes else "predict"
        predictor = Predictor(graph, method, len(plan.table.schema.features), data.target.classes)
        for_test = deadline.earlier_by(_seconds_to_certify(plan, deadline))
        other = OtherSplits(plan, runner, results, selection, effects, for_test)
        second, shuffled = other.second(), other.shuffled()
        validation, sample = selection.validate(), RowSample.of(plan.table.data)
        intervals = out_of_fold_intervals(plan, selection, validation.mixed, graph)
        intervals = with_strata(intervals, plan.table.data, list(filter(None, (shuffled, second))))
        attachments = Attachments(
            choose_background(plan, predictor),
            intervals,
            profile_of_fit(plan, selection, predictor, sample),
            sketch,
            fit_smearing(plan, selection, validation.mixed, (shuffled, second)),
        )
        summary = _summarize(plan, selection, validation, seconds_reading)
        summary = replace(
            summary,
            shuffled_loss=_loss_on(shuffled, plan, selection),
            _second_loss=_loss_on(second, plan, selection),
            _given_trees=_given_regression_trees(selection, graph, candidates),
        )
        if plan.options.family is not None:
            winner = selection.models[selection.mixture.best]
            summary = replace(summary, **describe_terms(winner, plan.as_learners_see_it))
        warn_of_left_out(_unexpected(selection.failures, candidates))
        if plan.options.save_predictions is not None:
            save_predictions(selection, plan)
        mixture = selection.mixture
        scoring = Scoring(
            members=tuple(mixture.members),
            winner=mixture.best,
            loss=mixture.loss,
            target_range=mixture.target_range,
        )
        diagnostics = replace(
            selection.diagnostics(), sample=RowSample.of(plan.table.data, keeps_rare=True)
        )
        model = TableModel(
            plan.table.schema, predictor, summary, scoring, None, diagnostics, attachments
        )
        if plan.test is None:
            return model
        return certified(model, plan, runner, results, selection, effects, deadline)


def _seconds_to_certify(plan: FitPlan, deadline: Deadline) -> float:
    has_share = plan.test is not None and deadline.is_set
    return _SHARE_TO_CERTIFY * deadline.seconds_allowed if has_share else 0.0


def _scheduler(plan: FitPlan, candidates: dict[str, Candidate], choose: Chooser) -> Scheduler:
    if plan.options.estimators is not None:
        return CrossValidation(candidates)
    size, deadline = plan.sizing.size, plan.deadline
    share = _SHARE_TO_FINISH + _SHARE_TO_CERTIFY * (plan.test is not None) + share_of_time(plan)
    seconds = max(deadline.seconds_left, 0.0) if deadline.is_set else 0.0
    plans_refit = plan.sizing.plans_refit or len(plan.splits) > 1
    reserved = _SECONDS_TO_FINISH + share * seconds + seconds_to_calibrate(plan)
    return Race(candidates, size, choose, reserved, plans_refit)


def _unexpected(
    failures: dict[str, Failure], candidates: dict[str, Candidate]
) -> dict[str, Failure]:
    """A race is meant to drop candidates, but users expect their own to be given a chance."""
    own = {
        name for name, c in candidates.items() if isinstance(c.learner.innermost, EstimatorLearner)
    }
    return {
        name: failure
        for name, failure in failures.items()
        if failure.status is Status.FAILED or (name in own and failure.status is Status.OUT_OF_TIME)
    }


def _given_regression_trees(
    selection: Selection, graph: Part, candidates: dict[str, Candidate]
) -> tuple[str, ...]:
    return tuple(
        name
        for name, member in zip(selection.models, members_of(graph), strict=True)
        if isinstance(candidates[name].learner.innermost, EstimatorLearner)
        and not selection.target.n_classes
        and any(isinstance(part, Trees) for part in parts_of(member))
    )


def _select(runner: Runner, results: Results, choose: Chooser, deadline: Deadline) -> Selection:
    try:
        return select(runner, results, choose, deadline)
    except OverBudgetError as error:  # The unit is seconds in Python, but not in the command.
        raise InputError(
            f"No candidate fits the latency budget: the cheapest takes {1e6 * error.cheapest:.3g} "
            f"microseconds ({error.cheapest:.3g} seconds) a row. Raise the budget."
        ) from None


def _loss_on(other: OtherRows | None, plan: FitPlan, selection: Selection) -> float | None:
    if other is None or not len(other.rows):
        return None
    target = plan.table.data.target.take(other.rows)
    return if_finite(ScoredRows(selection.mixture, {}, target).loss_of(other.prediction))


def _summarize(
    plan: FitPlan,
    selection: Selection,
    validation: NestedValidation,
    seconds_reading: float,
) -> Summary:
    """Also warns of what the time limit cost, where the leaderboard does not show it."""
    notes, cautions = [], []
    overrun = -plan.deadline.seconds_left
    if overrun > max(_SECONDS_TOLERATED, _SHARE_TOLERATED * plan.deadline.seconds_allowed):
        slowest = max(leaderboard(selection), key=lambda line: line.fit_seconds)
        notes.append(
            f"The time limit was exceeded by {overrun:.1f} s. Reading the table took "
            f"{seconds_reading:.1f} s, and {slowest.name} took {slowest.fit_seconds:.1f} s a fit. "
            "One candidate is always finished, and your own are never interrupted. Allow more time."
        )
    if selection.cut_short:
        cautions.append(
            f"The time limit cut short the refit of {' and '.join(selection.cut_short)}, so the "
            "model may do worse than its scores say. Allow more time."
        )
    for message in (*notes, *cautions):
        warn(message)
    n_splits = int(selection.held_out.splits[-1]) + 1
    read, n_rows = list(plan.table.notes), len(plan.table.data)
    if n_splits < len(plan.splits):
        planned, used = (
            describe_splits(plan.splits[:n], n_rows, plan.roles) for n in (None, n_splits)
        )
        read = [used if note == planned else note for note in read]
        notes.append(f"Time allowed only {n_splits} of the {len(plan.splits)} splits planned.")
    if selection.not_refitted:
        notes.append(
            f"Not refitted: {' and '.join(selection.not_refitted)}. What ships is what was "
            f"validated, so it has not learnt from the {len(selection.target):,} validation rows."
        )
    summary = summarize_selection(
        selection,
        validation,
        log_target=plan.options.log_target,
        n_rows=n_rows,
        n_folds=n_splits,
        seed=int(plan.options.random_state),
        notes=(*read, *notes, *cautions),
        warnings=(*plan.warnings, *cautions),
        weight=plan.options.weight,
        group=plan.options.group,
        time=plan.options.time,
        _structure=plan.structure,
        _leaks=plan.leaks,
        exposure=plan.options.exposure,
        increasing=tuple(plan.options.increasing),
        decreasing=tuple(plan.options.decreasing),
        family=plan.options.family,
        keep_rows=bool(plan.options.keep_rows),
        max_weight=plan.options.max_weight and float(plan.options.max_weight),
        largest_weight=plan.largest_weight,
        time_range=plan.time_range,
        target_range=plan.target_range,
        metric=plan.options.metric,
        latency=selection.mixture.cost,
        latency_budget=plan.options.latency_budget
        and if_finite(float(plan.options.latency_budget)),
    )
    return with_decision(summary, plan, selection, validation)
