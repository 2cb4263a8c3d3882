"""One forecast, from the table to the future: read, backtest, choose, forecast, calibrate."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from starhull._runtime import (
    Deadline,
    mark_compiled,
    now,
    paths_among,
    refuse_unknown_keywords,
    warn,
    was_compiled,
)
from starhull.fitting import (
    COMPILING,
    OnProgress,
    Workers,
    count_workers,
    fitting_on,
    notebook_progress,
    one_thread_per_fit,
    show_options,
)
from starhull.forecasting._backtest import Runner, plan_backtest
from starhull.forecasting._choice import Choice
from starhull.forecasting._examples import choose_examples
from starhull.forecasting._history import History, Origins
from starhull.forecasting._intervals import Errors, Margins
from starhull.forecasting._job import Job
from starhull.forecasting._loss import (
    choose_loss,
    count_intermittent,
    name_statistic,
    training_objective,
)
from starhull.forecasting._options import ForecastOptions
from starhull.forecasting._portfolio import BASELINE, default_portfolio, mix
from starhull.forecasting._reading import SeriesTable, read_series
from starhull.forecasting._result import Forecast, ForecastSummary
from starhull.forecasting._seasons import find_seasons
from starhull.graph import NumpyQuota
from starhull.losses import loss_name

_IN_NOTEBOOK = partial(notebook_progress, "Backtesting")
# Choosing, calibrating and writing take these seconds, and more for each value that is backtested.
_SECONDS_TO_FINISH = 0.3
_SECONDS_PER_VALUE = 8e-6
_FUTURE_SHARE = 0.8  # The members' last fits take this much of the time of a fold.
_SECONDS_TOLERATED = 0.5  # A forecast warns if it is late by more than this, and than a tenth.
_COLUMNS = ("prediction", "lower", "upper")


def forecast(table: Any, target: str, **keywords: Any) -> Forecast:
    """Forecast each series of a long table, by the best model in a backtest and its best partner.

    Parameters
    ----------
    table : path, data frame, list of dicts, or dict of columns
        It has a row for each series and time, in any format that `fit_table` reads.
    $options

    Returns
    -------
    Forecast
        It has the `table` of forecasts, and a `summary`.

    Examples
    --------
    >>> sales = {"year": range(2015, 2025), "sold": range(10, 110, 10)}
    >>> result = forecast(sales, "sold", time="year", horizon=2)
    >>> result.table["year"], result.table["prediction"].round()
    (array([2025, 2026]), array([110., 120.]))
    """
    refuse_unknown_keywords(keywords, ForecastOptions)
    options = ForecastOptions(target, **keywords)
    deadline = Deadline.from_time_limit(options.time_limit)
    return forecast_with_options(table, options, deadline, as_frame=True)


def forecast_with_options(
    source: Any,
    options: ForecastOptions,
    deadline: Deadline,
    progress: Callable[[], AbstractContextManager[OnProgress]] = _IN_NOTEBOOK,
    as_frame: bool = False,
) -> Forecast:
    """The command starts here. Fits run inside `progress`, and report to what it yields."""
    with fitting_on(options.scheduler, options.insecure):
        table, start = read_series(source, options), now()
        if deadline.is_set:
            compile_forecast()
            deadline.postpone(now() - start)  # Compiling does not count as time used.
        with progress() as on_progress:
            result = _forecast_series(table, options, deadline, on_progress)
    future = options.future if isinstance(options.future, list | tuple) else [options.future]
    columns = table.as_frame(result.table) if as_frame else result.table
    return replace(result, table=columns, inputs=tuple(paths_among([source, *future])))


def compile_forecast() -> None:
    """Compiles the kernels by forecasting a made-up series, unless they are already cached."""
    if not was_compiled("forecast"):
        print(COMPILING, file=sys.stderr)
        NumpyQuota.spend()
        made_up = {"t": np.arange(150), "y": np.append(np.sin(np.arange(148)), [np.nan, 0])}
        forecast(made_up, "y", time="t", horizon=2, n_jobs=1)
        mark_compiled("forecast")


def _forecast_series(
    table: SeriesTable, options: ForecastOptions, deadline: Deadline, on_progress: OnProgress
) -> Forecast:
    panel, notes = table.panel, list(table.notes)
    history = History.of(panel, find_seasons(panel))
    n_intermittent = count_intermittent(panel)
    loss = choose_loss(panel, options, n_intermittent)
    n_workers, n_cores = count_workers(options.n_jobs, 1, deadline, in_threads=True)
    job = Job(
        history=history,
        until=None,
        origins=Origins(np.arange(len(panel)), panel.ends),
        objective=training_objective(loss),
        seed=options.random_state,
        n_threads=n_cores,
        deadline=deadline,
    )
    backtest = plan_backtest(history, deadline)
    margins = Margins.of(history, backtest.origins), Margins.of(history, job.origins)
    fitting = deadline.earlier_by(_SECONDS_TO_FINISH + _SECONDS_PER_VALUE * backtest.truth.size)
    share = 1 - _FUTURE_SHARE / (len(backtest.folds) + _FUTURE_SHARE)
    with one_thread_per_fit(in_threads=True):
        runner = Runner(default_portfolio(history), job, Workers(n_workers), on_progress)
        backtest = runner.run_backtest(backtest, Deadline(max(share, 0.5) * fitting.seconds_left))
        naive = backtest.forecasts[BASELINE]
        # Local models forecast the centre, so for a quantile each candidate is moved by its errors.
        shifts = {
            name: margins[0].shift_to(job.quantile, backtest.truth - forecasts)
            for name, forecasts in backtest.forecasts.items()
        }
        moved = {name: margins[0].move(f, shifts[name]) for name, f in backtest.forecasts.items()}
        choice = Choice(backtest := replace(backtest, forecasts=moved), loss, job.power)
        members = runner.run_future(list(choice.members), backtest, fitting)
    members = {name: margins[1].move(f, shifts[name]) for name, f in members.items()}
    past, future = [choice.forecasts], [mix(choice.members, members)]
    if (level := options.interval) is not None:
        errors = Errors.of(backtest.truth - choice.forecasts, margins[0].scales, level)
        for end in errors.band(level, backtest.n_values, is_signed=job.quantile is not None):
            past.append(margins[0].widen(past[0], end))
            future.append(margins[1].widen(future[0], end))
        notes += errors.cautions(level)
    summary = ForecastSummary(
        target=options.target,
        n_rows=table.n_rows,
        n_series=len(panel),
        horizon=panel.horizon,
        frequency=panel.timeline.unit,
        seasons=history.seasons,
        loss=loss_name(loss),
        statistic=name_statistic(loss),
        members=choice.members,
        interval=level,
        absent_rows=table.absent_rows,
        counts=table.counts | {"intermittent": n_intermittent},
        **choice.scores(naive),
        notes=(*notes, *choice.notes, *_warn_if_late(deadline)),
    )
    largest, worst = choose_examples(table, choice, past, future)
    columns = table.columns(
        {name: rows.ravel() for name, rows in zip(_COLUMNS, future, strict=False)}
    )
    return Forecast(table=columns, summary=summary, largest=largest, worst=worst)


def _warn_if_late(deadline: Deadline) -> list[str]:
    overrun = -deadline.seconds_left
    if overrun <= max(_SECONDS_TOLERATED, deadline.seconds_allowed / 10):
        return []
    message = (
        f"The time limit was exceeded by {overrun:.1f} s: the table is always read, and the "
        "quickest candidates always finish. Allow more time."
    )
    warn(message)
    return [message]


show_options(forecast, ForecastOptions)
