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
from starhull.fitting._options import FitOptions
from starhull.fitting._other_rows import OtherRows, OtherSplits, share_of_time
from starhull.fitting._out_of_fold_file import save_predictions
from starhull.fitting._parallelism import ROWS_FOR_THREADS, count_workers, one_thread_per_fit
from starhull.fitting._profiling import profile_of_fit
from starhull.fitting._smearing import fit_smearing
from starhull.fitting._splits import describe_splits
from starhull.fitting._task import TableTask
from starhull.fitting._whole_graph import whole_graph
from starhull.fitting.learners._estimator import EstimatorLearner
from starhull.fitting.selection._cache import Cache
from starhull.fitting.selection._choice import Chooser, NestedValidation
from starhull.fitting.selection._fitting import Failure, warn_of_left_out
from starhull.fitting.selection._race import Candidate, Race
from starhull.fitting.selection._results import Results
from starhull.fitting.selection._runner import OnProgress, Runner, Workers
from starhull.fitting.selection._scheduler import CrossValidation, Scheduler, cross_validate
from starhull.fitting.selection._selection import Selection, select, summarize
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


def fit_task(task: TableTask, options: FitOptions, on_progress: OnProgress = None) -> TableModel:
    data, deadline = task.as_learners_see_it.table.data, options.deadline
    in_threads = options.estimators is None and len(data) >= ROWS_FOR_THREADS
    n_cells = math.prod(data.columns.shape)
    n_workers, n_cores = count_workers(options.n_jobs, n_cells, deadline, in_threads)
    metric = None if options.metric is None else resolve_metric(options.metric, data.target)
    sketch = RowSketch.of(task.row_hashes, data.target.groups)
    seconds_reading = deadline.seconds_allowed - deadline.seconds_left
    choose = Chooser(
        task.objective,
        1 if options.family else options.max_models,
        latency_budget=options.latency_budget,
        metric=metric and partial(metric.score, log_target=options.log_target),
        n_jobs=n_workers,
        preferred=preferred_candidate(options.family),
    )
    with one_thread_per_fit(in_threads):
        candidates = gather_candidates(task.as_learners_see_it, options)
        learners = {name: candidate.learner for name, candidate in candidates.items()}
        start = now()
        compile_for(data, task.objective, learners.values(), n_workers, options.times_records)
        deadline.postpone(now() - start)
        candidates = try_estimators(candidates, task.as_learners_see_it, options)
        choose.check(data.target)
        runner = Runner(
            learners,
            data,
            task.objective,
            task.splits,
            Workers(n_workers),
            cache=Cache.open(options.cache),
            on_progress=on_progress,
            n_cores=n_cores,
            times_records=options.times_records,
        )
        scheduler = _scheduler(task, options, candidates, choose)
        results = cross_validate(runner, scheduler, deadline)
        selection = _select(runner, results, choose, scheduler.refit_deadline())
        graph, effects = whole_graph(task, selection, selection.models, None, deadline)
        method = "predict_proba" if data.target.n_classes else "predict"
        predictor = Predictor(graph, method, len(task.table.schema.features), data.target.classes)
        for_test = deadline.earlier_by(_seconds_to_certify(task, deadline))
        other = OtherSplits(task, runner, results, selection, effects, for_test)
        second, shuffled = other.second(), other.shuffled()
        validation, sample = selection.validate(), RowSample.of(task.table.data)
        intervals = out_of_fold_intervals(task, options, selection, validation.mixed, graph)
        intervals = with_strata(intervals, task.table.data, list(filter(None, (shuffled, second))))
        attachments = Attachments(
            choose_background(task, predictor, options.background_rows, options.log_target),
            intervals,
            profile_of_fit(task, selection, predictor, sample),
            sketch,
            fit_smearing(task, options, selection, validation.mixed, (shuffled, second)),
        )
        summary = _summarize(task, options, selection, validation, seconds_reading)
        summary = replace(
            summary,
            shuffled_loss=_loss_on(shuffled, task, selection),
            _second_loss=_loss_on(second, task, selection),
            _given_trees=_given_regression_trees(selection, graph, candidates),
        )
        if options.family is not None:
            winner = selection.models[selection.mixture.best]
            summary = replace(summary, **describe_terms(winner, task.as_learners_see_it))
        warn_of_left_out(_unexpected(selection.failures, candidates))
        if options.save_predictions is not None:
            save_predictions(selection, task, options)
        mixture = selection.mixture
        scoring = Scoring(
            members=tuple(mixture.members),
            winner=mixture.best,
            loss=mixture.loss,
            target_range=mixture.target_range,
        )
        diagnostics = replace(
            selection.diagnostics(), sample=RowSample.of(task.table.data, keeps_rare=True)
        )
        model = TableModel(
            task.table.schema, predictor, summary, scoring, None, diagnostics, attachments
        )
        if task.test is None:
            return model
        return certified(model, task, runner, results, selection, effects, deadline)


def _seconds_to_certify(task: TableTask, deadline: Deadline) -> float:
    has_share = task.test is not None and deadline.is_set
    return _SHARE_TO_CERTIFY * deadline.seconds_allowed if has_share else 0.0


def _scheduler(
    task: TableTask, options: FitOptions, candidates: dict[str, Candidate], choose: Chooser
) -> Scheduler:
    if options.estimators is not None:
        return CrossValidation(candidates)
    size, deadline = task.sizing.size, options.deadline
    share = _SHARE_TO_FINISH + _SHARE_TO_CERTIFY * (task.test is not None) + share_of_time(task)
    seconds = max(deadline.seconds_left, 0.0) if deadline.is_set else 0.0
    plans_refit = task.sizing.plans_refit or len(task.splits) > 1
    reserved = _SECONDS_TO_FINISH + share * seconds + seconds_to_calibrate(task.table.data, options)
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


def _loss_on(other: OtherRows | None, task: TableTask, selection: Selection) -> float | None:
    if other is None or not len(other.rows):
        return None
    target = task.table.data.target.take(other.rows)
    return if_finite(ScoredRows(selection.mixture, {}, target).loss_of(other.prediction))


def _summarize(
    task: TableTask,
    options: FitOptions,
    selection: Selection,
    validation: NestedValidation,
    seconds_reading: float,
) -> Summary:
    """Also warns of what the time limit cost, where the leaderboard does not show it."""
    notes, cautions = [], []
    overrun = -options.deadline.seconds_left
    if overrun > max(_SECONDS_TOLERATED, _SHARE_TOLERATED * options.deadline.seconds_allowed):
        slowest = max(selection.leaderboard(), key=lambda entry: entry.fit_time)
        notes.append(
            f"The time limit was exceeded by {overrun:.1f} s. Reading the table took "
            f"{seconds_reading:.1f} s, and {slowest.name} took {slowest.fit_time:.1f} s a fit. One "
            "candidate is always finished, and your own are never interrupted. Allow more time."
        )
    if selection.cut_short:
        cautions.append(
            f"The time limit cut short the refit of {' and '.join(selection.cut_short)}, so the "
            "model may do worse than its scores say. Allow more time."
        )
    for message in (*notes, *cautions):
        warn(message)
    n_splits = int(selection.held_out.splits[-1]) + 1
    read, n_rows = list(task.table.notes), len(task.table.data)
    if n_splits < len(task.splits):
        planned, used = (
            describe_splits(task.splits[:n], n_rows, task.roles) for n in (None, n_splits)
        )
        read = [used if note == planned else note for note in read]
        notes.append(f"Time allowed only {n_splits} of the {len(task.splits)} splits planned.")
    if selection.not_refitted:
        notes.append(
            f"Not refitted: {' and '.join(selection.not_refitted)}. What ships is what was "
            f"validated, so it has not learnt from the {len(selection.target):,} validation rows."
        )
    mixture, target = selection.mixture, selection.target
    summary = summarize(
        mixture,
        validation,
        replace(target, groups=selection.units),
        selection.leaderboard(),
        selection.failures,
        lost_on_metric=selection.choose.was_vetoed(mixture, selection.predictions, target),
        log_target=options.log_target,
        latencies=selection.held_out._latencies,
        n_rows=n_rows,
        n_folds=n_splits,
        seed=int(options.random_state),
        notes=(*read, *notes, *cautions),
        warnings=(*task.warnings, *cautions),
        **options.roles._asdict(),
        _structure=task.structure,
        _leaks=task.leaks,
        exposure=options.exposure,
        increasing=tuple(options.kinds.increasing),
        decreasing=tuple(options.kinds.decreasing),
        family=options.family,
        keep_rows=bool(options.keep_rows),
        max_weight=options.max_weight and float(options.max_weight),
        largest_weight=task.largest_weight,
        time_range=task.time_range,
        target_range=task.target_range,
        metric=options.metric,
        latency=mixture.cost,
        latency_budget=options.latency_budget and if_finite(float(options.latency_budget)),
    )
    return with_decision(summary, task, options, selection, validation)
