"""That no candidate looks ahead, and the kernels against oracles and slow twins."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.forecasting.theta import ThetaModel
from statsmodels.tsa.holtwinters import ExponentialSmoothing

from starhull._runtime import Deadline
from starhull.fitting import Workers
from starhull.forecasting import ForecastOptions
from starhull.forecasting._backtest import Runner, plan_backtest
from starhull.forecasting._history import History, Origins
from starhull.forecasting._intervals import Margins
from starhull.forecasting._job import Job
from starhull.forecasting._local import THETA, Smoothing, _smooth
from starhull.forecasting._loss import training_objective
from starhull.forecasting._portfolio import Recipe, default_portfolio
from starhull.forecasting._reading import read_series
from starhull.losses import Absolute

HORIZON = 3


def panel_of(values, future=None, **columns):
    series, times = np.indices(values.shape).reshape(2, -1)
    cells = {name: column.ravel() for name, column in (columns | {"y": values}).items()}
    options = ForecastOptions("y", time="t", series="id", horizon=HORIZON, future=future)
    return read_series({"id": series, "t": times, **cells}, options).panel


def job_of(history, cut=0, lead=0):
    origins = Origins(np.arange(len(history.panel)), history.panel.ends - cut + lead)
    settings = {"objective": training_objective(Absolute()), "seed": 0, "n_threads": 1}
    until = int(history.moments(*origins).min()) - lead
    return Job(history=history, until=until, origins=origins, deadline=Deadline(), **settings)


@pytest.mark.parametrize("seed", range(2))
def test_nothing_after_an_origin_changes_its_forecast(seed):
    rng = np.random.default_rng(seed)
    cut, lead, shape = rng.integers(5, 9), 2 * seed, (20, 40)
    values = 30 + rng.normal(size=shape).cumsum(axis=1) + np.arange(40) % 4
    values[rng.random(shape) < 0.1] = values[:3, :15] = values[:, -HORIZON:] = np.nan
    values[:, -HORIZON - 1] = 30
    panel = panel_of(values, "price", price=rng.random(shape), visits=rng.random(shape))
    ages = np.repeat(panel.ends, np.diff([*panel.starts, len(panel.values)]))
    ages -= np.arange(len(ages))

    def scrambled(cells, since):
        noise = np.where(rng.random(len(cells)) < 0.2, np.nan, rng.normal(0, 1e3, len(cells)))
        return np.where(ages <= since, noise, cells).astype(cells.dtype)

    [price], [visits] = panel.known, panel.past
    other = replace(
        panel,
        values=np.where(ages > 0, scrambled(panel.values, cut - lead), np.nan),
        past=(visits._replace(values=scrambled(visits.values, cut - lead)),),
        known=(price._replace(values=scrambled(price.values, cut - lead - HORIZON)),),
    )
    jobs = [job_of(History.of(each, (4, 12)), cut, lead) for each in (panel, other)]
    recipes = default_portfolio(jobs[0].history)
    assert len(recipes) == 11
    for name, candidate in recipes.items():
        forecasts = [candidate(job) for job in jobs]
        assert np.isfinite(forecasts[0]).all(), name
        np.testing.assert_array_equal(*forecasts, err_msg=name)
    margins = [vars(Margins.of(job.history, job.origins)) for job in jobs]
    np.testing.assert_equal(*margins)


def test_series_that_end_at_different_times_learn_nothing_of_each_others_future():
    values = np.random.default_rng(0).normal(size=(12, 60))
    values[0, :2] = values[np.arange(60) >= 35 + 2 * np.arange(12)[:, None]] = np.nan
    history = History.of(panel_of(values), ())

    def last_time_learnt(job):
        last = history.steps(np.arange(12), job.training_ends - 1).max()
        return np.full((len(job.origins.cells), HORIZON), last)

    runner = Runner({"spy": Recipe(last_time_learnt)}, job_of(history), Workers(1), None)
    backtest = runner.run_backtest(plan_backtest(history, Deadline()), Deadline())
    assert len(backtest.folds) > 1
    assert (backtest.forecasts["spy"][:, 0] < history.steps(*backtest.origins)).all()


@pytest.mark.parametrize("power", [1, 2])
def test_statistics_match_pandas(power):
    values = np.random.default_rng(0).normal(size=(1, 50))
    values[0, [3, 4, 20, 38, 39]] = np.nan
    history = History.of(panel_of(values), (4,))
    [statistics] = np.transpose(history.statistics(Origins(*np.array([[0], [40]])), 4, 30, power))
    known, filled = pd.Series(values[0, 10:40]), history.filled[10:40]
    step, seasonal = (d.abs().pow(power) for d in (known.dropna().diff(), known.diff(4)))
    expected = [known.count(), filled.mean(), filled.min(), filled.max(), 2]
    expected += [step.mean() ** (1 / power), seasonal.count(), seasonal.mean() ** (1 / power)]
    np.testing.assert_allclose(statistics, expected)


def test_a_gap_repeats_the_season_before_it_with_one_seasons_drift():
    truth = np.tile([10.0, 20, 40], 30) + np.arange(90) // 3
    values = truth.copy()
    values[[1, *range(60, 66)]] = np.nan
    filled = History.of(panel_of(values[None]), (3,)).filled
    assert filled[1] == 10
    np.testing.assert_allclose(filled[60:66], np.tile(truth[60:63], 2), atol=1e-6)


def seasonal_indices(y, season):
    """Deviations from a centred mean, or from the nearest whole season's, shrunk towards 0."""
    means = pd.Series(y).rolling(season).mean().dropna().to_numpy()
    half = season // 2
    centred = means if season % 2 else (means[1:] + means[:-1]) / 2
    deviations = pd.Series(y - np.r_[[means[0]] * half, centred, [means[-1]] * half])
    groups = deviations.groupby(deviations.index % season)
    fitted = groups.transform("mean")
    noise = ((deviations - fitted) ** 2).sum() / (len(y) - season)
    return groups.mean().to_numpy() * (1 - noise * (season - 1) / (fitted**2).sum())


@pytest.mark.parametrize(("season", "takes_logs"), [(4, False), (7, True)])
def test_one_setting_of_smoothing_matches_statsmodels(season, takes_logs):
    times, (alpha, beta, damping, gamma) = np.arange(38), (0.4, 0.08, 0.9, 0.2)
    values = 50 + times + 4 * (times % season) + np.random.default_rng(0).normal(size=38)
    forecast, grid = np.empty((1, 3)), np.array([[alpha, beta, damping, 1, gamma, 1.0]]).T.copy()
    _smooth(values, values, *np.array([[0], [38]]), grid, season, takes_logs, 1, forecast)
    y = np.log(values) if takes_logs else values
    indices = seasonal_indices(y, season)
    adjusted = y - indices[times % season]
    slope = np.polyfit(times, adjusted, 1)[0]
    level = np.average(adjusted - slope * (times + 1), weights=(1 - alpha) ** times)
    start = {"initial_level": level, "initial_trend": slope, "initial_seasonal": indices}
    model = ExponentialSmoothing(
        y, "add", True, "add", seasonal_periods=season, initialization_method="known", **start
    )
    rates = {"smoothing_trend": beta / alpha, "smoothing_seasonal": gamma, "damping_trend": damping}
    expected = model.fit(smoothing_level=alpha, **rates, optimized=False).forecast(3)
    np.testing.assert_allclose(forecast[0], np.exp(expected) if takes_logs else expected)


def test_theta_is_close_to_statsmodels():
    rng = np.random.default_rng(0)
    y = 100 + np.arange(80) + rng.normal(size=80).cumsum() + rng.normal(size=80)
    [forecast] = Smoothing(THETA)(job_of(History.of(panel_of(y[None]), ())))
    expected = ThetaModel(y, deseasonalize=False).fit().forecast(HORIZON)
    np.testing.assert_allclose(forecast, expected, atol=0.3)
    np.testing.assert_allclose(np.diff(forecast), np.diff(expected))
