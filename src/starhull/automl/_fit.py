"""Fitting a table that has been read: cross-validate, choose, refit, and build the model."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from starhull._runtime import Deadline, InputError, seconds_compiling, warn
from starhull.aggregation import OverBudgetError
from starhull.automl._candidates import gather_candidates
from starhull.automl._certify import certify_fit
from starhull.automl._options import FitOptions
from starhull.automl._parallelism import count_workers, one_thread_per_fit
from starhull.automl._predictions import save_predictions
from starhull.automl._task import TableTask
from starhull.data import Dataset
from starhull.graph import mixture_graph
from starhull.learners import TableSize
from starhull.model import (
    Predictor,
    RowSample,
    Scoring,
    Status,
    Summary,
    TableModel,
    if_finite,
    resolve_metric,
)
from starhull.selection import (
    Cache,
    Candidate,
    Chooser,
    CrossValidation,
    OnProgress,
    Race,
    Results,
    Runner,
    Scheduler,
    Selection,
    Workers,
    cross_validate,
    select,
    summarize,
    warn_of_left_out,
)

# Seconds, and a share of the time limit, for choosing, scoring and saving.
_SECONDS_TO_FINISH, _SHARE_TO_FINISH = 0.3, 0.02
_SHARE_TO_CERTIFY = 0.25  # A certificate fits every candidate once more.


def fit_task(task: TableTask, options: FitOptions, on_progress: OnProgress = None) -> TableModel:
    data, deadline = task.table.data, options.deadline
    n_workers, n_cores = count_workers(options.n_jobs, math.prod(data.columns.shape), deadline)
    metric = None if options.metric is None else resolve_metric(options.metric, data.target)
    choose = Chooser(
        task.objective,
        options.max_models,
        latency_budget=options.latency_budget,
        metric=metric and partial(metric.score, log_target=options.log_target),
        n_jobs=n_workers,
    )
    choose.check(data.target)
    with one_thread_per_fit():
        candidates = gather_candidates(task, options)
        runner = Runner(
            {name: candidate.learner for name, candidate in candidates.items()},
            data,
            task.objective,
            task.splits,
            Workers(n_workers),
            cache=Cache.open(options.cache),
            on_progress=on_progress,
            n_cores=n_cores,
        )
        scheduler = _scheduler(task, options, candidates, choose)
        seconds_allowed, compiled_before = deadline.seconds_left, seconds_compiling()
        results = cross_validate(runner, scheduler, deadline)
        selection = _select(runner, results, choose, scheduler.refit_deadline())
        is_race = options.estimators is None
        compiling = (seconds_compiling() - compiled_before) * is_race
        summary = _summarize(task, options, selection, compiling, seconds_allowed)
        # That a race drops candidates is its purpose, and no cause for a warning.
        failures = selection.failures.items()
        warn_of_left_out({n: f for n, f in failures if f.status is Status.FAILED or not is_race})
        if options.save_predictions is not None:
            save_predictions(selection, task, options)
        build = partial(
            TableModel, task.table.schema, _predictor(selection, data), summary, _scoring(selection)
        )
        diagnostics = replace(selection.diagnostics(), sample=RowSample.of(data))
        if task.test is None:
            return build(None, diagnostics)
        evaluation, scored = certify_fit(build(), task, runner, results, selection, deadline)
    sample = RowSample.of(Dataset(task.test_features, task.test.target))
    return build(evaluation.to_json(), replace(diagnostics, test=scored, sample=sample))


def _scheduler(
    task: TableTask, options: FitOptions, candidates: dict[str, Candidate], choose: Chooser
) -> Scheduler:
    if options.estimators is not None:
        return CrossValidation(candidates)
    data, deadline = task.table.data, options.deadline
    n_one_hot = int(np.clip(data.columns.n_categories, 1, 50).sum())
    size = TableSize(*data.columns.shape, n_one_hot, max(1, data.target.n_classes - 1))
    share = _SHARE_TO_FINISH + _SHARE_TO_CERTIFY * (task.test is not None)
    seconds = max(deadline.seconds_left, 0.0) if deadline.is_set else 0.0
    return Race(candidates, size, choose, _SECONDS_TO_FINISH + share * seconds)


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


def _scoring(selection: Selection) -> Scoring:
    mixture = selection.mixture
    return Scoring(
        members=tuple(mixture.members),
        winner=mixture.best,
        loss=mixture.loss,
        target_range=mixture.target_range,
    )


def _summarize(
    task: TableTask, options: FitOptions, selection: Selection, compiling: float, allowed: float
) -> Summary:
    """Also warns of what the time limit cost, where the leaderboard does not show it."""
    notes, doubts = [], []
    if compiling > max(2.0, 0.1 * allowed):
        notes.append(
            f"The time limit cut short this first fit, which spent {compiling:.0f} s compiling. "
            "Each kernel is compiled only once, so a rerun has more time for models."
        )
    if selection.cut_short:
        doubts.append(
            f"The time limit cut short the refit of {' and '.join(selection.cut_short)}, so the "
            "model may do worse than its scores say. Allow more time."
        )
    for message in (*notes, *doubts):
        warn(message)
    mixture, target = selection.mixture, selection.target
    return summarize(
        mixture,
        selection.validate(),
        target,
        selection.leaderboard(),
        selection.failures,
        lost_on_metric=selection.choose.was_vetoed(mixture, selection.predictions, target),
        log_target=options.log_target,
        n_rows=len(task.table.data),
        n_folds=len(task.splits),
        seed=int(options.random_state),
        notes=(*task.table.notes, *notes, *doubts),
        warnings=(*task.warnings, *doubts),
        **options.roles._asdict(),
        target_range=task.target_range,
        metric=options.metric,
        latency=mixture.cost,
        latency_budget=options.latency_budget and if_finite(float(options.latency_budget)),
    )
