"""A fit on regular series is compared with each one's last value and last season."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

import starhull
from starhull._runtime import in_command
from starhull.report import describe_fit, print_blocks

N_MONTHS = 72
MEAN = [("mean", DummyRegressor())]


def monthly_sales():
    months = pd.date_range("2015-01-01", periods=N_MONTHS, freq="MS")
    index = pd.MultiIndex.from_product([months, ["a", "b"], [7, 8, 9]])
    table = index.to_frame(index=False, name=["month", "the store", "item"])
    noise = np.random.default_rng(0).normal(size=len(table))
    return table.assign(sales=10 * table["item"] + 3 * table["month"].dt.month + noise)


def fit(table, estimators=MEAN, time="month", **options):
    return starhull.fit_table(table, "sales", time=time, estimators=estimators, n_jobs=1, **options)


def printed(model, capsys):
    print_blocks(describe_fit(model))
    return " ".join(capsys.readouterr().out.split())


def test_the_rules_know_only_the_training_rows(tmp_path, capsys):
    table = monthly_sales()
    table.to_csv(tmp_path / "sales.csv", index=False)
    model = fit(tmp_path / "sales.csv")
    naive, years = model.summary.naive, table["sales"].to_numpy().reshape(-1, 12, 6)
    # Each split validates on one year.
    assert naive.last_season_error == pytest.approx(np.mean(np.diff(years, axis=0) ** 2) ** 0.5)
    assert naive.last_value_error == pytest.approx(
        np.mean((years[1:] - years[:-1, -1:]) ** 2) ** 0.5
    )
    assert naive.error == pytest.approx(model.summary.metrics["rmse"])
    assert model.summary.to_json()["naive"]["series"] == ["the store", "item"]

    with in_command():
        print_blocks(describe_fit(model))
    lines = capsys.readouterr().out.splitlines()
    text = " ".join(" ".join(lines).split())
    assert "repeating last season's value does better" in text
    assert "in 0 of 6 series" in text
    flags = "--target sales --time month --series 'the store' --series item --horizon 12"
    assert any(line.startswith("starhull forecast ") and line.endswith(flags) for line in lines)
    model.save(tmp_path / "model.starhull")
    assert starhull.load(tmp_path / "model.starhull").summary.naive == naive


def test_a_fit_that_wins_is_shipped_and_still_points_to_a_forecast(capsys):
    table = pd.DataFrame(
        {"year": range(1950, 2020), "sales": np.arange(70) + np.arange(70) % 3 / 2}
    )
    text = printed(fit(table, [("line", LinearRegression())], "year"), capsys)
    assert "Ship one model" in text
    assert "starhull.forecast(table, target='sales', time='year', horizon=3)" in text


def test_minutes_are_told_apart():
    minutes = np.datetime64("2024-01-01T00:00") + np.arange(400)
    naive = fit({"t": minutes, "sales": np.arange(400) % 60 / 7}, time="t").summary.naive
    assert (naive.unit, naive.season, naive.last_season_error) == ("minute", 60, 0)


@pytest.mark.parametrize("kind", ["orders", "timestamps", "row numbers", "sparse visits"])
def test_events_are_not_series(kind):
    random, n_rows = np.random.default_rng(0), 300
    start = np.datetime64("2024-01-01")
    times = {
        "orders": start + random.integers(30, size=n_rows),
        "timestamps": start + random.integers(10**7, size=n_rows).astype("m8[s]"),
        "row numbers": np.arange(n_rows),
        "sparse visits": start + random.permutation(n_rows) // 3,
    }[kind]
    shops = random.integers(40 if kind == "sparse visits" else 4, size=n_rows)
    table = {"month": times, "shop": shops, "sales": random.normal(size=n_rows)}
    assert fit(table).summary.naive is None
