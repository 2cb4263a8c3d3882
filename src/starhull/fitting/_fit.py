"""One fit, from `fit_table` to the model: read, cross-validate, choose, refit, build, certify."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from inspect import cleandoc, signature
from typing import Any

from starhull._runtime import Deadline, InputError, check_outputs, now
from starhull.fitting._candidates import gather_candidates, try_estimators
from starhull.fitting._compile import compile_for
from starhull.fitting._document import build_model
from starhull.fitting._families import preferred_candidate
from starhull.fitting._held_out import certified
from starhull.fitting._intervals import seconds_to_calibrate
from starhull.fitting._other_rows import share_of_time
from starhull.fitting._out_of_fold_file import save_predictions
from starhull.fitting._plan import FitPlan
from starhull.fitting._reading import read_plan
from starhull.fitting._whole_graph import FittedMixture, whole_graph
from starhull.fitting.selection._cache import Cache
from starhull.fitting.selection._choice import Chooser
from starhull.fitting.selection._race import Candidate, Race
from starhull.fitting.selection._results import Results, cross_validate
from starhull.fitting.selection._runner import (
    ROWS_FOR_THREADS,
    OnProgress,
    Runner,
    Workers,
    count_workers,
    fitting_on,
    one_thread_per_fit,
)
from starhull.fitting.selection._selection import Selection, select
from starhull.mixing import OverBudgetError
from starhull.model import FitOptions, TableModel
from starhull.tables import ReadOptions, RowSketch, TrainingTable, out_of_fold_kind

# Choosing, scoring and saving take these seconds, and this share of the time limit.
_SECONDS_TO_FINISH = 0.3
_SHARE_TO_FINISH = 0.02

# Called with the table once it is read. The fit runs in its context, which may yield a callback.
Watch = Callable[[TrainingTable], AbstractContextManager[OnProgress]]


def fit_table(table: Any, target: str, **keywords: Any) -> TableModel:
    """Cross-validate a portfolio on a table, and keep the winner and its best partner.

    Parameters
    ----------
    table : path or data frame
        A CSV, TSV, Parquet or xlsx file, a folder of Parquet files, "-" for standard input, or a
        pandas or polars frame.
    $options

    Returns
    -------
    TableModel
        It has `predict`, `explain`, `evaluate`, `monitor`, `save`, `summary` and `held_out`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"hours": range(30), "passed": ["no"] * 15 + ["yes"] * 15})
    >>> model = fit_table(table, target="passed")
    >>> model.predict(pd.DataFrame({"hours": [3, 26]}))["prediction"].tolist()
    ['no', 'yes']
    """
    options = FitOptions(target, **keywords)
    return fit_with_options(table, options, Deadline.from_time_limit(options.time_limit))


def fit_with_options(
    table: Any, options: FitOptions, deadline: Deadline, watch: Watch = lambda _: nullcontext()
) -> TableModel:
    predictions = options.save_predictions, out_of_fold_kind(options.target)
    check_outputs([table, options.test], options.force, save_predictions=predictions)
    with fitting_on(options.scheduler, options.insecure):
        plan = read_plan(table, options, deadline)
        with watch(plan.table) as on_progress:
            return fit_planned(plan, on_progress).with_inputs(table, options.test)


def fit_planned(plan: FitPlan, on_progress: OnProgress = None) -> TableModel:
    options, data, deadline = plan.options, plan.table.data, plan.deadline
    # Made now, so that the race is planned in the time that it leaves.
    sketch = RowSketch.of(plan.row_hashes, data.target.groups)
    seconds_reading = deadline.seconds_allowed - deadline.seconds_left
    in_threads = options.estimators is None and len(data) >= ROWS_FOR_THREADS
    with one_thread_per_fit(in_threads):
        candidates, runner, choose = _prepare(plan.as_learners_see_it, in_threads, on_progress)
        results = Results(runner)
        refit_deadline = _cross_validate(plan, candidates, results, choose)
        selection = _choose_and_refit(results, choose, refit_deadline)
        graph, effects = whole_graph(plan, selection, selection.models, None, deadline)
        fitted = FittedMixture(plan, results, selection, graph, effects)
        model = build_model(fitted, sketch, seconds_reading)
        if options.save_predictions is not None:
            save_predictions(selection, plan)
        return model if plan.certifying is None else certified(model, fitted, plan.certifying)


def _prepare(
    plan: FitPlan, in_threads: bool, on_progress: OnProgress
) -> tuple[dict[str, Candidate], Runner, Chooser]:
    """The candidates, what fits them, and what chooses among them."""
    options, data, metric = plan.options, plan.table.data, plan.task.metric(plan.options.metric)
    n_cells = math.prod(data.columns.shape)
    n_workers, n_cores = count_workers(options.n_jobs, n_cells, plan.deadline, in_threads)
    candidates = gather_candidates(plan)
    learners = {name: candidate.learner for name, candidate in candidates.items()}
    start = now()
    compile_for(data, plan.objective, learners.values(), n_workers, plan.times_records)
    plan.deadline.postpone(now() - start)  # Compiling does not count as time used.
    candidates = try_estimators(candidates, plan)
    choose = Chooser(
        plan.objective,
        1 if options.family else options.max_models,
        latency_budget=options.latency_budget,
        metric=metric and metric.score,
        n_jobs=n_workers,
        preferred=preferred_candidate(options.family),
    )
    choose.check(data.target)
    runner = Runner(
        learners,
        data,
        plan.objective,
        plan.splits,
        Workers(n_workers),
        cache=Cache.open(options.cache),
        on_progress=on_progress,
        n_cores=n_cores,
        times_records=plan.times_records,
    )
    return candidates, runner, choose


def _cross_validate(
    plan: FitPlan, candidates: dict[str, Candidate], results: Results, choose: Chooser
) -> Deadline:
    """Fills in the results, and returns the deadline of the refits."""
    if plan.options.estimators is not None:
        cross_validate(results, plan.deadline)
        return Deadline()
    size, deadline = plan.sizing.size, plan.deadline
    share = _SHARE_TO_FINISH + plan.share_to_certify + share_of_time(plan)
    seconds = max(deadline.seconds_left, 0.0) if deadline.is_set else 0.0
    plans_refit = plan.sizing.plans_refit or len(plan.splits) > 1
    reserved = _SECONDS_TO_FINISH + share * seconds + seconds_to_calibrate(plan)
    return Race(results, candidates, size, choose, deadline.earlier_by(reserved), plans_refit).run()


def _choose_and_refit(results: Results, choose: Chooser, deadline: Deadline) -> Selection:
    try:
        return select(results, choose, deadline)
    except OverBudgetError as error:  # The unit is seconds in Python, but not in the command.
        raise InputError(
            f"No candidate fits the latency budget: the cheapest takes {1e6 * error.cheapest:.3g} "
            f"microseconds ({error.cheapest:.3g} seconds) a row. Raise the budget."
        ) from None


def _show_options(function: Any) -> None:
    """Lists the fields of FitOptions in the function's signature and docstring, for `help`."""
    declared = signature(function)
    options = [p.replace(annotation=p.empty) for p in signature(FitOptions).parameters.values()]
    function.__signature__ = declared.replace(parameters=[declared.parameters["table"], *options])
    helps = (cleandoc(kind.__doc__ or "").split("-\n")[-1] for kind in (FitOptions, ReadOptions))
    function.__doc__ = cleandoc(function.__doc__ or "").replace("$options", "\n".join(helps))


_show_options(fit_table)
