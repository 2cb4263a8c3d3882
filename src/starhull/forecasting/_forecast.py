"""One forecast, from the table to the future: read, backtest, choose, forecast, calibrate."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from starhull._runtime import Deadline, count_threads, now, refuse_unknown_keywords, warn
from starhull.fitting import (
    OnProgress,
    Workers,
    count_workers,
    fitting_on,
    one_thread_per_fit,
    show_options,
)
from starhull.forecasting._backtest import Backtest, Runner, plan_backtest
from starhull.forecasting._choice import (
    Choice,
    choose_loss,
    count_intermittent,
    floors,
    mix,
    training_objective,
)
from starhull.forecasting._examples import choose_examples
from starhull.forecasting._history import History, Origins
from starhull.forecasting._intervals import Errors, error_scales
from starhull.forecasting._job import Job
from starhull.forecasting._options import ForecastOptions
from starhull.forecasting._portfolio import BASELINE, default_portfolio
from starhull.forecasting._reading import SeriesTable, read_series
from starhull.forecasting._result import Forecast, ForecastSummary
from starhull.forecasting._seasons import find_seasons
from starhull.losses import Absolute, Loss, loss_name, objective_of

# Choosing, calibrating and writing take these seconds, and more for each value that is backtested.
_SECONDS_TO_FINISH = 0.3
_SECONDS_PER_VALUE = 8e-6
_FUTURE_SHARE = 0.8  # The members' last fits take this much of the time of a fold.
_SECONDS_TOLERATED = 0.5  # A forecast warns if it is late by more than this and a tenth.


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
    >>> sales = {"year": range(2015, 2025), "sold": [7, 7, 7, 7, 7, 7, 7, 7, 7, 7]}
    >>> forecast(sales, "sold", time="year", horizon=2).table
    {'year': array([2025, 2026]), 'prediction': array([7., 7.])}
    """
    refuse_unknown_keywords(keywords, ForecastOptions)
    options = ForecastOptions(target, **keywords)
    deadline = Deadline.from_time_limit(options.time_limit)
    return forecast_with_options(table, options, deadline, as_frame=True)


def forecast_with_options(
    source: Any,
    options: ForecastOptions,
    deadline: Deadline,
    progress: Callable[[], AbstractContextManager[OnProgress]] = nullcontext,
    as_frame: bool = False,
) -> Forecast:
    """The command starts here. Fits run inside `progress`, and report to what it yields."""
    with fitting_on(options.scheduler, options.insecure):
        table = read_series(source, options)
        panel, notes, start = table.panel, list(table.notes), now()
        history = History.of(panel, find_seasons(panel))
        n_intermittent = count_intermittent(history)
        loss = choose_loss(history, options.loss, n_intermittent, options.target)
        job = Job(
            history=history,
            cut=0,
            origins=Origins(np.arange(len(panel)), panel.ends),
            objective=training_objective(loss),
            seed=options.random_state,
            deadline=deadline,
        )
        n_workers, _ = count_workers(options.n_jobs, 1, deadline, in_threads=True)
        with one_thread_per_fit(in_threads=True), progress() as on_progress:
            runner = Runner(default_portfolio(history), job, Workers(n_workers), on_progress)
            choice, naive, past, future = _backtest_and_forecast(runner, loss, options, notes)
    if (overrun := -deadline.seconds_left) > max(_SECONDS_TOLERATED, deadline.seconds_allowed / 10):
        notes.append(
            f"The time limit was exceeded by {overrun:.1f} s: the table is always read, and the "
            "quickest candidates always finish. Allow more time."
        )
        warn(notes[-1])
    summary = ForecastSummary(
        target=options.target,
        n_rows=table.n_rows,
        n_series=len(panel),
        horizon=panel.horizon,
        frequency=panel.timeline.unit,
        seasons=history.seasons,
        loss=loss_name(loss),
        statistic=_statistic(loss, job),
        members=choice.members,
        interval=options.interval,
        absent_rows=table.absent_rows,
        counts=table.counts | {"intermittent": n_intermittent},
        notes=tuple(notes),
        **choice.scores(naive),
    )
    names = ("prediction", "lower", "upper")
    columns = table.columns({name: rows.ravel() for name, rows in zip(names, future, strict=False)})
    largest, worst = choose_examples(table, choice, past, future)
    return Forecast(
        table=table.as_frame(columns) if as_frame else columns,
        summary=summary,
        largest=largest,
        worst=worst,
        inputs=(),
    )


def _backtest_and_forecast(
    runner: Runner, loss: Loss, options: ForecastOptions, notes: list[str]
) -> tuple[Choice, np.ndarray, np.ndarray, np.ndarray]:
    """Also returns seasonal naive's backtest, and the mixture's with its future, under their ends."""
    job, history = runner.job, runner.job.history
    backtest = plan_backtest(history)
    deadline = job.deadline.earlier_by(
        _SECONDS_TO_FINISH + _SECONDS_PER_VALUE * backtest.truth.size
    )
    share = _FUTURE_SHARE / (len(backtest.folds) + _FUTURE_SHARE)
    runner.run_backtest(
        backtest, Deadline((1 - share) * deadline.seconds_left) if backtest.folds else deadline
    )
    both = backtest.origins, job.origins
    (past_floors, future_floors) = (floors(history, origins) for origins in both)
    (past_scales, future_scales) = (error_scales(history, origins) for origins in both)
    naive, shifts = backtest.forecasts[BASELINE].copy(), dict.fromkeys(backtest.forecasts, 0.0)
    for name, forecasts in backtest.forecasts.items():
        if job.quantile not in (None, 0.5):
            errors = Errors.of(backtest.truth - forecasts, past_scales, 0.8)
            shifts[name] = errors.quantile(job.quantile, True)
        np.maximum(forecasts + shifts[name] * past_scales, past_floors, out=forecasts)
    choice = Choice(backtest, loss, job.power)
    members = runner.run_future(list(choice.members), deadline)
    members = {
        n: np.maximum(f + shifts[n] * future_scales, future_floors) for n, f in members.items()
    }
    past, future = choice.forecasts[None], mix(choice.members, members)[None]
    if (level := options.interval) is not None:
        errors = Errors.of(backtest.truth - choice.forecasts, past_scales, level)
        band = errors.band(level, job.quantile not in (None, 0.5))[:, None]
        past = np.concatenate([past, np.maximum(past + band * past_scales, past_floors)])
        future = np.concatenate([future, np.maximum(future + band * future_scales, future_floors)])
    return choice, naive, past, future


def _statistic(loss: Loss, job: Job) -> str:
    if job.quantile not in (None, 0.5):
        return "quantile"
    if job.quantile == 0.5 or isinstance(loss, Absolute):
        return "median"
    return "mean" if job.objective.predicts_mean else "typical value"


show_options(forecast, ForecastOptions)
