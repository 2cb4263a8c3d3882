"""One fit, from `fit_table` to the model: read, cross-validate, choose, refit, build, certify."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import fields
from inspect import cleandoc, signature
from typing import Any

from starhull._runtime import Deadline, InputError, check_outputs, now, refuse_unknown_keywords
from starhull.fitting._build import build_model
from starhull.fitting._candidates import gather_candidates, try_estimators
from starhull.fitting._certifying import with_certificate
from starhull.fitting._compile import compile_for
from starhull.fitting._families import preferred_candidate
from starhull.fitting._graph import FitOutcome, build_graph
from starhull.fitting._intervals import seconds_to_calibrate
from starhull.fitting._lineup import validate_lineup
from starhull.fitting._other_rows import share_of_time
from starhull.fitting._out_of_fold_file import save_predictions
from starhull.fitting._plan import FitPlan
from starhull.fitting._portfolio import check_names
from starhull.fitting._progress import notebook_progress
from starhull.fitting._reading import read_and_plan
from starhull.fitting.selection._cache import Cache
from starhull.fitting.selection._choice import Chooser
from starhull.fitting.selection._cross_validation import CrossValidation, cross_validate
from starhull.fitting.selection._race import Candidate, Race
from starhull.fitting.selection._runner import (
    ROWS_FOR_THREADS,
    OnProgress,
    Runner,
    Workers,
    count_workers,
    fitting_on,
    one_thread_per_fit,
)
from starhull.fitting.selection._selection import Selection, choose_and_refit
from starhull.mixing import OverBudgetError
from starhull.model import FitOptions, TableModel
from starhull.tables import ReadOptions, RowSketch, TrainingTable, out_of_fold_file_kind

# Choosing, scoring and saving take these seconds, and this share of the time limit.
_SECONDS_TO_FINISH = 0.3
_SHARE_TO_FINISH = 0.02

# Called with the training table before any fitting. The fit runs inside the context that it
# returns, and reports its progress to what that yields.
OnPlanned = Callable[[TrainingTable], AbstractContextManager[OnProgress]]


def in_notebook(_: TrainingTable) -> AbstractContextManager[OnProgress]:
    return notebook_progress()


def fit_table(table: Any, target: str, **keywords: Any) -> TableModel:
    """Cross-validate a portfolio on a table, and keep the winner and its best partner.

    Parameters
    ----------
    table : path, data frame, list of dicts, or dict of columns
        A CSV, TSV, Parquet or xlsx file, a folder of Parquet files, "-" for standard input, a
        pandas or polars frame, a dict for each row, or one dict of columns.
    $options

    Returns
    -------
    TableModel
        It has `predict`, `importance`, `explain`, `evaluate`, `refit`, `monitor`, `save`, `summary`
        and `held_out`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"hours": range(30), "passed": ["no"] * 15 + ["yes"] * 15})
    >>> model = fit_table(table, target="passed")
    >>> model.predict(pd.DataFrame({"hours": [3, 26]}))["prediction"].tolist()
    ['no', 'yes']
    """
    refuse_unknown_keywords(keywords, FitOptions)
    options = FitOptions(target, **keywords)
    return fit_with_options(table, options, Deadline.from_time_limit(options.time_limit))


def fit_with_options(
    table: Any,
    options: FitOptions,
    deadline: Deadline,
    on_planned: OnPlanned = in_notebook,
) -> TableModel:
    """Checks the output files, reads and plans, and then fits. The command starts here."""
    check_names(options.candidates)
    predictions = options.save_predictions, out_of_fold_file_kind(options.target)
    check_outputs([table, options.test], options.force, save_predictions=predictions)
    with fitting_on(options.scheduler, options.insecure):
        plan = read_and_plan(table, options, deadline)
        with on_planned(plan.training) as on_progress:
            return fit_planned(plan, on_progress).with_inputs(table, options.test)


def fit_planned(plan: FitPlan, on_progress: OnProgress = None) -> TableModel:
    """Takes a plan through every later step, and returns the model."""
    options, data, deadline = plan.options, plan.training.data, plan.deadline
    # The sketch takes time, so it is made before the race shares out what is left.
    sketch = RowSketch.of(plan.row_hashes, data.target.groups)
    seconds_planning = deadline.seconds_allowed - deadline.seconds_left
    # A refit is over too soon to repay the start of worker processes.
    is_for_threads = len(data) >= ROWS_FOR_THREADS or plan.lineup is not None
    in_threads = options.estimators is None and is_for_threads
    with one_thread_per_fit(in_threads):
        candidates, runner, chooser = _prepare(plan.as_learners_see_it, in_threads, on_progress)
        cv, refit_deadline = _cross_validate(plan, candidates, runner, chooser)
        selection = _choose_within_budget(cv, chooser, refit_deadline)
        graph, effects = build_graph(plan, selection, selection.models, deadline=deadline)
        outcome = FitOutcome(plan, cv, selection, graph, effects)
        model = build_model(outcome, sketch, seconds_planning)
        if options.save_predictions is not None:
            save_predictions(selection, plan)
        if plan.certifying is not None:
            model = with_certificate(model, outcome, plan.certifying)
        return model


def _prepare(
    plan: FitPlan, in_threads: bool, on_progress: OnProgress
) -> tuple[dict[str, Candidate], Runner, Chooser]:
    """Gathers the candidates and compiles their kernels. Returns a runner and a chooser too."""
    options, data = plan.options, plan.training.data
    metric = plan.task.metric(options.metric)
    n_cells = math.prod(data.columns.shape)
    n_workers, n_cores = count_workers(options.n_jobs, n_cells, plan.deadline, in_threads)
    candidates = gather_candidates(plan)
    learners = {name: candidate.learner for name, candidate in candidates.items()}
    start = now()
    compile_for(data, plan.objective, learners.values(), n_workers, plan.measures_latency)
    plan.deadline.postpone(now() - start)  # Compiling does not count as time used.
    candidates = try_estimators(candidates, plan)
    chooser = Chooser(
        plan.objective,
        max_models=1 if options.family else options.max_models,
        # A refit's members have met the budget, and a noisy timing must not part them.
        latency_budget=None if plan.lineup else options.latency_budget,
        metric=metric and metric.score,
        n_jobs=n_workers,
        preferred=preferred_candidate(options.family),
    )
    chooser.check(data.target)
    runner = Runner(
        learners,
        data,
        plan.objective,
        plan.splits,
        Workers(n_workers),
        cache=Cache.open(options.cache),
        on_progress=on_progress,
        n_cores=n_cores,
        measures_latency=plan.measures_latency,
    )
    return candidates, runner, chooser


def _cross_validate(
    plan: FitPlan, candidates: dict[str, Candidate], runner: Runner, chooser: Chooser
) -> tuple[CrossValidation, Deadline]:
    """Returns the finished cross-validation, and the deadline that it leaves for the refits."""
    cv = CrossValidation(runner)
    if plan.lineup is not None:
        validate_lineup(cv, plan.lineup, plan.deadline)
        return cv, Deadline()
    if plan.options.estimators is not None:
        cross_validate(cv, plan.deadline)
        return cv, Deadline()
    size, deadline = plan.sizing.size, plan.deadline
    share = _SHARE_TO_FINISH + plan.share_to_certify + share_of_time(plan)
    seconds = max(deadline.seconds_left, 0.0) if deadline.is_set else 0.0
    plans_refit = plan.sizing.plans_refit or len(plan.splits) > 1
    reserved = _SECONDS_TO_FINISH + share * seconds + seconds_to_calibrate(plan)
    race = Race(
        cv, candidates, size, chooser, deadline.earlier_by(reserved), plans_refit=plans_refit
    )
    race.run()
    return cv, race.refit_deadline()


def _choose_within_budget(cv: CrossValidation, chooser: Chooser, deadline: Deadline) -> Selection:
    """As `choose_and_refit`, with a plain error if nothing fits the latency budget."""
    try:
        return choose_and_refit(cv, chooser, deadline)
    except OverBudgetError as error:  # The unit is seconds in Python, but not in the command.
        raise InputError(
            f"No candidate fits the latency budget: the cheapest takes {1e6 * error.cheapest:.3g} "
            f"microseconds ({error.cheapest:.3g} seconds) a row. Raise the budget."
        ) from None


def show_options(function: Any, kind: type) -> None:
    """Lists the fields of its options in the function's signature and docstring, for `help`."""
    declared = signature(function)
    options = [p.replace(annotation=p.empty) for p in signature(kind).parameters.values()]
    reading = {field.name for field in fields(ReadOptions)}
    options.sort(key=lambda parameter: parameter.name in reading)  # Few fits need those.
    function.__signature__ = declared.replace(parameters=[declared.parameters["table"], *options])
    docstrings = (cleandoc(each.__doc__ or "") for each in (kind, ReadOptions))
    helps = (text.partition("Parameters\n----------\n")[2] for text in docstrings)
    function.__doc__ = cleandoc(function.__doc__ or "").replace("$options", "\n".join(helps))


show_options(fit_table, FitOptions)
