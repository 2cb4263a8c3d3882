"""What `starhull.forecast` gives, on simulated series whose future is known."""

import itertools

import numpy as np
import pandas as pd
import pytest

import starhull
from starhull import InputError, StarhullWarning
from tests.internals import use_clock

WEEK = np.array([0.8, 0.9, 1.0, 1.0, 1.1, 1.4, 0.8])


def long_table(values, **columns):
    n_series, length = values.shape
    days = np.tile(pd.date_range("2024-01-01", periods=length), n_series)
    cells = {name: column.ravel() for name, column in (columns | {"y": values}).items()}
    return pd.DataFrame({"id": np.arange(n_series).repeat(length), "day": days, **cells})


def split(table, horizon):
    is_later = table.day > table.day.max() - pd.Timedelta(days=horizon)
    return table[~is_later], table[is_later].reset_index(drop=True)


def run(table, horizon=7, **options):
    options = {"time": "day", "series": "id", "n_jobs": 1} | options
    return starhull.forecast(table, "y", horizon=horizon, **options)


@pytest.fixture
def only_local(monkeypatch):
    """Global models take most of the time, and skip themselves if they have too few windows."""
    monkeypatch.setattr("starhull.forecasting._windows._MIN_WINDOWS", 10**9)


def walks(n_series, length, seed=0):
    steps = np.random.default_rng(seed).normal(size=(n_series, length))
    return (200 + steps.cumsum(axis=1)) * np.resize(WEEK, length)


def test_the_defaults_beat_seasonal_naive_and_say_how_well_they_do():
    history, later = split(long_table(walks(30, 77)), 7)
    result = run(history, interval=0.9)
    table, summary = result.table, result.summary
    assert list(table) == ["id", "day", "prediction", "lower", "upper"]
    assert table[["id", "day"]].equals(later[["id", "day"]])
    values = history.y.to_numpy().reshape(30, -1)
    scales = np.abs(values[:, 7:] - values[:, :-7]).mean(axis=1).repeat(7)
    mase = np.mean(np.abs(table.prediction - later.y) / scales)
    naive_mase = np.mean(np.abs(values[:, -7:].ravel() - later.y) / scales)
    assert mase < 0.85 * naive_mase
    # On these walks no forecast can expect less than the mean of sqrt(step / 7), which is 0.73.
    assert 0.7 < summary.mase / summary.naive_mase < 0.9
    assert (summary.frequency, summary.seasons, summary.statistic) == ("day", (7,), "median")
    assert summary.n_beat_naive > 0.8 * summary.n_scored == 24
    assert 1 <= len(summary.members) <= 2
    assert sum(summary.members.values()) == pytest.approx(1)
    assert not any(line.failure for line in summary.leaderboard)


def test_neither_threads_nor_the_order_of_rows_change_the_forecast():
    table = long_table(walks(3, 40))
    assert run(table).table.equals(run(table.sample(frac=1, random_state=0), n_jobs=2).table)


def test_a_cluster_gives_the_same_forecast(cluster_client):
    table = long_table(walks(2, 16))
    there = run(table, 2, scheduler=cluster_client.scheduler.address, n_jobs=None)
    pd.testing.assert_frame_equal(there.table, run(table, 2).table)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_unit_of_the_target_does_not_matter(unit, only_local):
    table = long_table(walks(12, 40))
    plain, scaled = (run(table.assign(y=table.y * u), interval=0.8).table for u in (1, unit))
    np.testing.assert_allclose(scaled.iloc[:, 2:] / unit, plain.iloc[:, 2:], rtol=1e-6)


def test_the_baselines_scores_are_those_of_the_last_season(only_local):
    values = np.array([[1.0, 3, 2, 6, 4, 9], [10, 10, 14, 12, 12, 20]])
    table = long_table(values).assign(day=np.tile(np.arange(2020, 2026), 2))
    summary = run(table, 1).summary
    origins = range(6 - summary.n_origins, 6)
    errors = np.array([abs(values[:, t] - values[:, t - 1]) for t in origins])
    scales = np.array([abs(np.diff(values[:, :t])).mean(axis=1) for t in origins])
    assert summary.naive_mase == pytest.approx((errors / scales).mean())
    assert summary.naive_wape == pytest.approx(errors.sum() / values[:, origins].sum())


def test_intervals_cover_and_widen_with_the_step(only_local):
    history, later = split(long_table(walks(500, 64) / np.resize(WEEK, 64)), 8)
    table = run(history, 8, interval=0.9).table
    is_covered = later.y.between(table.lower, table.upper).to_numpy().reshape(-1, 8)
    assert 0.87 < is_covered.mean() < 0.93
    assert is_covered.mean(axis=0).min() > 0.83
    widths = (table.upper - table.lower).to_numpy().reshape(-1, 8)
    assert (np.diff(widths) > 0).all()


def test_neither_a_short_horizon_nor_many_new_series_starve_the_backtest(only_local):
    assert run(long_table(walks(1, 800)), 1).summary.n_origins > 100
    values = walks(21, 100)
    values[10:, :-2] = np.nan
    assert len(run(long_table(values), 12).summary.mase_by_step) == 12


def test_a_column_that_is_filled_only_at_the_end_does_not_describe_a_series(only_local):
    closed = np.full((4, 20), np.nan)
    closed[:, -1] = [0, 1, 1, 0]
    [note] = [
        n for n in run(long_table(walks(4, 20), closed=closed)).summary.notes if "closed" in n
    ]
    assert note.startswith("Used only through their past")


def test_a_quantile_has_its_share_of_values_under_it(only_local):
    history, later = split(long_table(walks(300, 63)), 7)
    result = run(history, loss="quantile:0.9")
    assert (later.y <= result.table.prediction).mean() == pytest.approx(0.9, abs=0.03)
    assert result.summary.statistic == "quantile"


@pytest.mark.parametrize("loss", [None, "poisson", "tweedie:1.5"])
def test_intermittent_demand_gets_means(loss, only_local):
    counts = np.random.default_rng(0).poisson(0.3, (40, 100))
    result = run(long_table(counts).query("y > 0"), loss=loss, interval=0.9)
    assert (result.summary.statistic, result.summary.absent_rows) == ("mean", "zero")
    assert result.table.prediction.mean() == pytest.approx(0.3, abs=0.05)
    assert result.table.lower.min() == 0


@pytest.mark.parametrize(
    ("loss", "cause"), [("log_loss", "is for classes"), ("gamma", "every 'y' to be above 0")]
)
def test_a_loss_that_cannot_score_the_target_is_refused(loss, cause):
    with pytest.raises(InputError, match=cause):
        run(long_table(np.arange(20.0)[None]), loss=loss)


def test_every_ragged_series_gets_a_sensible_forecast():
    values = 100 + np.random.default_rng(0).normal(size=(10, 60))
    values[0, 20:35] = values[1, :45] = values[2, 40:] = values[3, :-3] = values[4, :-1] = np.nan
    values[5], values[6] = 0, 7
    values[7] -= 200
    values[8, 30:] += 100
    result = run(long_table(values), interval=0.9)
    prediction, lower, upper = result.table.iloc[:, 2:].to_numpy().T.reshape(3, 10, 7)
    levels = np.array([100, 100, 100, 100, 100, 0, 7, -100, 200, 100])[:, None]
    assert (np.abs(prediction - levels) <= 0.12 * np.abs(levels) + 1e-9).all()
    assert ((lower <= prediction) & (prediction <= upper) & np.isfinite(upper - lower)).all()
    widths = (upper - lower)[:, 0]
    assert min(widths[2:5]) > widths[9]
    assert (np.diff(upper - lower) >= -1e-9).all()
    assert result.table.day.nunique() == 7


@pytest.mark.parametrize("length", [1, 2, 3, 5])
def test_one_very_short_series_gets_a_rough_interval(length):
    table = {"year": range(2020, 2020 + length), "y": [10, 12, 11, 13, 12][:length]}
    result = starhull.forecast(table, "y", time="year", horizon=4, interval=0.9)
    _, prediction, lower, upper = result.table.values()
    assert ((lower < prediction) & (prediction < upper) & (upper < 60)).all()
    assert any("rough guide" in note for note in result.summary.notes)


@pytest.mark.parametrize("season", [1, 4, 12, 24])
def test_the_season_of_numbered_periods_is_found(season, only_local):
    rng, times = np.random.default_rng(season), np.arange(120)
    y = 50 + 0.3 * rng.normal(size=120).cumsum() + 5 * np.sin(2 * np.pi * times / season + 1)
    summary = starhull.forecast({"t": times, "y": y}, "y", time="t", horizon=3).summary
    assert summary.seasons == (season,) * (season > 1)


def test_columns_that_are_known_ahead_are_used(only_local):
    rng = np.random.default_rng(0)
    offers = rng.random((4, 90)) < 0.2
    history, later = split(long_table(walks(4, 90) * (1 + offers / 2), offer=offers), 7)
    table = run(history, future=later.drop(columns="y")).table
    assert np.abs(table.prediction / later.y - 1).max() < 0.05
    # The target's later values are never read, even where the future table has them.
    assert run(history, future=later).table.equals(table)


def test_a_blank_in_a_known_column_means_what_it_did_in_the_past(only_local):
    offers = np.random.default_rng(0).random((4, 90)) < 0.2
    table = long_table(walks(4, 90) * (1 + offers / 2), offer=np.where(offers, 1, np.nan))
    history, later = split(table, 7)
    assert np.abs(run(history, future=later).table.prediction / later.y - 1).max() < 0.05
    with pytest.raises(InputError, match=r"'offer' is blank at \d+ of the times to forecast"):
        run(history.fillna(0), future=later)


def test_a_lone_outlier_at_the_end_does_not_take_over_but_a_new_level_does(only_local):
    values = 100 + np.random.default_rng(0).normal(size=(2, 60))
    values[0, -1], values[1, -4:] = 1e4, 200
    with pytest.warns(StarhullWarning, match="read as unknown: 10000 in id 0"):
        table = run(long_table(values[:1])).table
    np.testing.assert_allclose(table.prediction, 100, atol=3)
    table = run(long_table(values[1:]), interval=0.9).table
    np.testing.assert_allclose(table.prediction, 200, atol=15)
    assert table.upper.max() < 400


def test_a_few_small_counts_are_a_list_of_sales():
    sales = np.zeros((1, 40))
    sales[0, [0, 3, 4, 8, 20, 23, 28, 39]] = 1, 3, 2, 1, 4, 2, 1, 2
    assert run(long_table(sales).query("y > 0")).table.prediction.mean() < 0.8


@pytest.mark.parametrize("start", ["2023-10-15", "2023-03-12"])
def test_the_daily_pattern_follows_a_change_of_the_clocks(start, only_local):
    hours = pd.date_range(start, periods=337 + 48, freq="h", tz="Europe/Berlin")
    table = pd.DataFrame({"hour": hours, "y": 100.0 + 50 * hours.hour.isin(range(8, 17))})
    forecast = starhull.forecast(table[:337], "y", time="hour", horizon=48).table
    assert forecast.hour.tolist() == table.hour[337:].tolist()
    np.testing.assert_allclose(forecast.prediction, table.y[337:], atol=1)


def test_another_column_is_used_through_its_past_alone():
    orders = np.random.default_rng(0).normal(size=(10, 60))
    table = long_table(50 + 5 * np.roll(orders, 2, axis=1), orders=orders)
    history, later = split(table, 2)
    forecast = run(history, 2).table
    assert np.abs(forecast.prediction - later.y).mean() < 1.5
    assert run(pd.concat([history, later.assign(y=np.nan)]), 2).table.equals(forecast)


def test_a_short_time_limit_leaves_the_quick_candidates(monkeypatch):
    use_clock(monkeypatch, itertools.count(step=1.0).__next__)
    with pytest.warns(StarhullWarning, match="time limit was exceeded"):
        result = run(long_table(walks(3, 60)), time_limit=2)
    failures = {line.name: line.failure for line in result.summary.leaderboard if line.failure}
    assert failures == dict.fromkeys(
        ("network", "boosting", "linear"), "not backtested within the time limit"
    )
    assert result.table.prediction.between(100, 350).all()
