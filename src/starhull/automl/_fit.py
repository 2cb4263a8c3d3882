"""Fitting a table that has been read: cross-validate, choose, refit, build the model, certify."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from starhull._runtime import Deadline, InputError, now, warn
from starhull.aggregation import OverBudgetError
from starhull.automl._attachments import attach, describe_decision, find_positive, seconds_to_attach
from starhull.automl._candidates import gather_candidates, try_estimators
from starhull.automl._compile import compile_for
from starhull.automl._families import describe_terms, preferred_candidate
from starhull.automl._options import FitOptions
from starhull.automl._parallelism import ROWS_FOR_THREADS, count_workers, one_thread_per_fit
from starhull.automl._splits import describe_splits
from starhull.automl._task import TableTask
from starhull.certificates import Assumptions
from starhull.data import Dataset
from starhull.graph import mixture_graph
from starhull.learners import EstimatorLearner
from starhull.model import (
    MIN_CALIBRATION_ROWS,
    Evaluation,
    Predictor,
    RowSample,
    ScoredRows,
    Scoring,
    Status,
    Summary,
    TableModel,
    each_class,
    evaluate_predictions,
    if_finite,
    recalibrate,
    resolve_metric,
)
from starhull.selection import (
    Cache,
    Candidate,
    Chooser,
    CrossValidation,
    Failure,
    OnProgress,
    Race,
    Results,
    Runner,
    Scheduler,
    Selection,
    Workers,
    cross_validate,
    list_failures,
    predict_non_members,
    select,
    summarize,
    warn_of_left_out,
)
from starhull.tables import out_of_fold_headers, write_table

# Seconds, and a share of the time limit, for choosing, scoring and saving.
_SECONDS_TO_FINISH, _SHARE_TO_FINISH = 0.3, 0.02
_SHARE_TO_CERTIFY = 0.25  # A certificate fits every candidate once more.
_SECONDS_TOLERATED, _SHARE_TOLERATED = 0.5, 0.1  # A fit that is later than both warns.
_CONFIDENCE = 0.95
_SECONDS_FOR_BOUNDS = 0.3  # And for saving, after the last refit.


def fit_task(task: TableTask, options: FitOptions, on_progress: OnProgress = None) -> TableModel:
    data, deadline = task.table.data, options.deadline
    in_threads = options.estimators is None and len(data) >= ROWS_FOR_THREADS
    n_cells = math.prod(data.columns.shape)
    n_workers, n_cores = count_workers(options.n_jobs, n_cells, deadline, in_threads)
    metric = None if options.metric is None else resolve_metric(options.metric, data.target)
    find_positive(task, options)  # A wrong class is refused before any fitting.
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
        candidates = gather_candidates(task, options)
        learners = {name: candidate.learner for name, candidate in candidates.items()}
        start = now()
        compile_for(data, task.objective, learners.values(), n_workers, options.times_records)
        deadline.postpone(now() - start)
        candidates = try_estimators(candidates, task, options)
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
        sample = RowSample.of(data)
        mixture, predictor = selection.mixture, _predictor(selection, data)
        attachments = attach(task, options, selection, predictor, sample)
        summary = _summarize(task, options, selection, seconds_reading)
        if options.family is not None:
            summary = replace(
                summary, **describe_terms(selection.models[selection.mixture.best], task)
            )
        warn_of_left_out(_unexpected(selection.failures, candidates))
        if options.save_predictions is not None:
            _save_predictions(selection, task, options)
        scoring = Scoring(
            members=tuple(mixture.members),
            winner=mixture.best,
            loss=mixture.loss,
            target_range=mixture.target_range,
        )
        diagnostics = replace(selection.diagnostics(), sample=sample)
        model = TableModel(
            task.table.schema, predictor, summary, scoring, None, diagnostics, attachments
        )
        if task.test is None or task.test_features is None:
            return model
        evaluation, scored = _certify_fit(model, task, runner, results, selection, deadline)
    if task.test_flaw is None or options.roles.time is not None:
        predicted = task.test_features, model._mixture().combine(scored.predictions)
        intervals = recalibrate(model, [predicted], task.test.target)
        if intervals.n_rows >= MIN_CALIBRATION_ROWS:
            attachments = replace(attachments, intervals=intervals)
    sample = RowSample.of(Dataset(task.test_features, task.test.target))
    diagnostics = replace(diagnostics, test=scored, sample=sample)
    return model._with(
        held_out=evaluation.to_json(), diagnostics=diagnostics, attachments=attachments
    )


def _scheduler(
    task: TableTask, options: FitOptions, candidates: dict[str, Candidate], choose: Chooser
) -> Scheduler:
    if options.estimators is not None:
        return CrossValidation(candidates)
    size, deadline = task.sizing.size, options.deadline
    share = _SHARE_TO_FINISH + _SHARE_TO_CERTIFY * (task.test is not None)
    seconds = max(deadline.seconds_left, 0.0) if deadline.is_set else 0.0
    plans_refit = task.sizing.plans_refit or len(task.splits) > 1
    reserved = _SECONDS_TO_FINISH + share * seconds + seconds_to_attach(task.table.data, options)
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


def _select(runner: Runner, results: Results, choose: Chooser, deadline: Deadline) -> Selection:
    try:
        return select(runner, results, choose, deadline)
    except OverBudgetError as error:  # The unit is seconds in Python, but not in the command.
        raise InputError(
            f"No candidate fits the latency budget: the cheapest takes {1e6 * error.cheapest:.3g} "
            f"microseconds ({error.cheapest:.3g} seconds) a row. Raise the budget."
        ) from None


def _predictor(selection: Selection, data: Dataset) -> Predictor:
    """The mixture as one graph, from the features to the scale that was fitted."""
    mixture, n_classes = selection.mixture, data.target.n_classes
    members = [model.to_graph(data) for model in selection.models.values()]
    limits = (0.0, 1.0) if n_classes else mixture._prediction_range
    graph = mixture_graph(members, mixture.weights, max(1, n_classes), limits)
    method = "predict_proba" if n_classes else "predict"
    return Predictor(graph, method, data.columns.shape[1], data.target.classes)


def _summarize(
    task: TableTask, options: FitOptions, selection: Selection, seconds_reading: float
) -> Summary:
    """Also warns of what the time limit cost, where the leaderboard does not show it."""
    validation, notes, cautions = selection.validate(), [], []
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
            describe_splits(task.splits[:n], n_rows, options.roles) for n in (None, n_splits)
        )
        read = [used if note == planned else note for note in read]
        notes.append(f"Time allowed only {n_splits} of the {len(task.splits)} splits planned.")
    if selection.not_refitted:
        notes.append(
            f"Not refitted: {' and '.join(selection.not_refitted)}. What ships is what was "
            f"validated, so it has not learnt from the {len(selection.target):,} validation rows."
        )
    mixture, target = selection.mixture, selection.target
    return summarize(
        mixture,
        validation,
        target,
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
        exposure=options.exposure,
        increasing=tuple(options.kinds.increasing),
        decreasing=tuple(options.kinds.decreasing),
        family=options.family,
        **describe_decision(task, options, selection),
        max_weight=options.max_weight and float(options.max_weight),
        largest_weight=task.largest_weight,
        time_range=task.time_range,
        target_range=task.target_range,
        metric=options.metric,
        latency=mixture.cost,
        latency_budget=options.latency_budget and if_finite(float(options.latency_budget)),
    )


def _save_predictions(selection: Selection, task: TableTask, options: FitOptions) -> None:
    """Writes each candidate's out-of-fold predictions, in the table's order and target's units."""
    path = options.save_predictions
    assert path is not None
    schema, target, held_out = task.table.schema, selection.target, selection.held_out
    in_units = np.exp if options.log_target else np.asarray
    given = {
        schema.target: np.array(schema.classes)[target.y] if schema.classes else in_units(target.y),
        options.roles.weight: target.sample_weight,
    }
    given[options.exposure] = target.exposure
    if target.groups is not None:
        given[options.roles.group] = np.array(task.table.group_names)[target.groups]
    columns = {}
    for name, values in (("row", task.table.positions[held_out.rows]), ("fold", held_out.splits)):
        while name in given:
            name = f"_{name}"
        columns[name] = values + 1
    columns |= {name: values for name, values in given.items() if name and values is not None}
    for name, prediction in selection.predictions.items():
        prediction = each_class(prediction) if target.n_classes else prediction
        own = in_units(task.objective.clip(prediction)).reshape(len(target), -1).T
        columns |= zip(out_of_fold_headers(name, schema.classes), own, strict=True)
    order = np.argsort(held_out.rows)
    write_table(path, [{name: values[order] for name, values in columns.items()}])


def _certify_fit(
    model: TableModel,
    task: TableTask,
    runner: Runner,
    results: Results,
    selection: Selection,
    deadline: Deadline,
) -> tuple[Evaluation, ScoredRows]:
    """Certify `model` itself, against the candidates fitted on the same rows as its members."""
    assert task.test is not None
    assert task.test_features is not None
    test = Dataset(task.test_features, task.test.target)
    deadline = deadline.earlier_by(_SECONDS_FOR_BOUNDS)
    others, failures = predict_non_members(test, runner, results, selection, deadline)
    errors = {name: f for name, f in failures.items() if f.status is Status.FAILED}
    if errors:
        warn(f"The certificate leaves out some candidates:\n{list_failures(errors)}")
    members = model._predict_members(task.test_features)
    assumptions = Assumptions(
        flaw=task.test_flaw,
        out_of_time=tuple(name for name in failures if name not in errors),
        failed=(*errors, *(line.name for line in model.summary.leaderboard if line.failure)),
    )
    scored = ScoredRows(model._mixture()._among(members | others), members | others, test.target)
    found = evaluate_predictions(scored, task.test, model, model._rule, _CONFIDENCE, assumptions)
    return found, scored._replace(predictions=members)
