import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

from starhull import InputError, StarhullWarning
from starhull.forecasting._options import ForecastOptions
from starhull.forecasting._reading import read_series

NAN = np.nan


def read(table, horizon=2, series="item", **options):
    options = ForecastOptions("sales", time="day", horizon=horizon, series=series, **options)
    return read_series(table, options)


def long(wide, **columns):
    """A row for each cell of `wide` that is not infinite. Other columns have the same shape."""
    items, days = np.indices(np.shape(wide))
    table = {"item": items, "day": np.datetime64("2024-01-01") + days, "sales": wide} | columns
    is_kept = np.isfinite(wide) | np.isnan(wide)
    return {name: np.broadcast_to(cells, items.shape)[is_kept] for name, cells in table.items()}


def by_name(covariates):
    return {covariate.name: covariate.values for covariate in covariates}


def test_ragged_series_lie_end_to_end_whatever_the_order_of_the_rows():
    table = long([[0, np.inf, 2, 3, NAN], [NAN, -5, NAN, 7, np.inf], [4, 4, np.inf, np.inf, NAN]])
    for step in (1, -1):
        series = read({name: cells[::step] for name, cells in table.items()})
        panel = series.panel
        expected = [0, NAN, 2, 3, NAN, NAN, -5, NAN, 7, NAN, NAN, 4, 4, NAN, NAN, NAN, NAN]
        np.testing.assert_array_equal(panel.values, expected)
        assert [*panel.starts, *panel.ends, *panel.first_steps] == [0, 6, 11, 4, 9, 15, 0, 1, 0]
        assert series.counts == dict.fromkeys(series.counts, 1) | {"left_out": 0}


def test_a_file_keeps_its_keys_and_loses_its_total(tmp_path):
    rows = [
        f"{item};0{day}.02.2024;{day},5" for item in ("10", "007", "", "2") for day in (1, 2, 3)
    ]
    (path := tmp_path / "t.csv").write_text("\n".join(["code;day;sales", *rows, "Total;;30"]))
    series = read(path, 1, "code", date_order="dmy")
    columns = series.as_frame(series.columns({"prediction": np.ones(4), "lower": np.ones(4)}))
    assert list(columns) == ["code", "day", "prediction", "lower"]
    assert columns["code"].tolist() == ["2", "10", "007", None]
    assert set(columns["day"].tolist()) == {dt.date(2024, 2, 4)}
    assert series.panel.values[:3].tolist() == [1.5, 2.5, 3.5]
    assert series.label(3) == "code (blank)"


TIMES = {
    "zoned": pd.date_range("2024-03-30 21:00", periods=6, freq="h", tz="Europe/Berlin"),
    "naive": pd.date_range("2024-01-01", periods=6),
    "dates": pd.date_range("2024-01-01", periods=6).date,
    "text": pd.date_range("2024-01-01", periods=6, freq="h").astype(str),
    "years": np.arange(2001, 2007, dtype=np.int16),
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_frame_of_forecasts_joins_the_later_rows(times, convert):
    whole = pd.DataFrame({"item": pd.Categorical(["a"] * 6), "day": times, "sales": range(6)})
    whole = convert(whole)
    series = read(whole[:4])
    frame = series.as_frame(series.columns({"prediction": np.array([4.0, 5.0])}))
    join = whole.merge if isinstance(whole, pd.DataFrame) else whole.join
    assert list(join(frame, on=["item", "day"])["sales"]) == [4, 5]
    assert frame["item"].dtype == whole["item"].dtype


def test_two_rows_for_one_time_are_named_with_the_column_that_parts_them():
    table = long([[1.0, 2, 3], [4, 5, 6]])
    with pytest.raises(InputError, match=r"two rows for day 2024-01-01: rows 1 and 4 .* 'item'"):
        read(table, series=())


def test_names_that_differ_in_case_are_one_series_unless_they_share_a_time():
    sales = [[1.0, 2, 3], [4, 5, 6]]
    retyped = read(long(sales, item=[["Tea", "TEA", "Tea"], ["jam", "jam", "jam"]]))
    np.testing.assert_array_equal(retyped.panel.values, read(long(sales)).panel.values)
    assert "In 'item', 'TEA' and 'Tea' are one series, spelt in two ways." in retyped.notes
    assert len(read(long(sales, item=[["aB"], ["Ab"]])).panel) == 2


def test_the_hour_that_comes_twice_is_averaged():
    hours = np.datetime64("2024-10-27T00") + np.array([0, 1, 2, 2, 3])
    panel = read({"day": hours, "sales": [1, 1, 2, 4, 1]}, 1, ()).panel
    assert panel.values[:4].tolist() == [1, 1, 3, 1]


def test_a_series_with_no_value_is_left_out():
    with pytest.warns(StarhullWarning, match="'item 0'"):
        series = read(long([[np.inf, np.inf, NAN], [1, 2, NAN]]))
    assert (series.counts["left_out"], series.label(0)) == (1, "item 1")


def test_a_code_for_missing_is_refused_unless_it_is_named():
    table = long([[*range(1, 12), -999, 5.0]])
    with pytest.raises(InputError, match="looks like a code"):
        read(table)
    assert read(table, missing=-999).counts["with_blanks"] == 1


@pytest.mark.parametrize("price", [1, 2.49])
@pytest.mark.parametrize("rate", [0.05, 0.5, 2, 5])
def test_absent_rows_of_sales_are_zeros(rate, price):
    sales = np.random.default_rng(0).poisson(rate, (10, 200)) * float(price)
    series = read(long(np.where(sales == 0, np.inf, sales)))
    assert series.absent_rows == "zero"
    assert np.isnan(series.panel.values).sum() == 10 * 2


@pytest.mark.parametrize(
    "level", [np.exp(np.arange(200) / 20), 10 + 9 * np.sin(np.arange(200) * 2 * np.pi / 7)]
)
def test_lost_rows_of_measurements_are_unknown(level):
    random = np.random.default_rng(0)
    values = level * random.lognormal(0, 0.1, (10, 200))
    assert (
        read(long(np.where(random.random((10, 200)) < 0.3, np.inf, values))).absent_rows
        == "unknown"
    )


def test_an_outage_is_unknown_but_every_sunday_is_zero():
    sales = np.random.default_rng(0).poisson(2, (20, 70)).astype(float)
    sales[:, 0], sales[:, 30], sales[:, 6::7] = 1, 0, 0
    sales[0, [6, 20]] = 1
    series = read(long(np.where(sales == 0, np.inf, sales)))
    values = series.panel.values.reshape(20, -1)[:, :69]
    assert np.flatnonzero(np.isnan(values).any(axis=0)).tolist() == [30]


def test_series_that_are_numbered_from_one_have_origins_of_their_own():
    series = read(long([[*range(n), *[np.inf] * (6 - n)] for n in (3, 4, 5, 6)]), 1)
    assert (series.panel.ends - series.panel.starts).tolist() == [3, 4, 5, 6]


def test_a_mistyped_last_year_is_refused():
    table = long([np.arange(200.0)])
    table["day"][5] = "2042-01-06"
    with pytest.raises(InputError, match="'2042-01-06' in row 6"):
        read(table)


@pytest.mark.parametrize("freqs", [("W-MON", "W-THU"), ("YE-MAR", "YE-DEC"), ("WOM-3FRI",)])
def test_series_with_days_of_their_own_are_refused(freqs):
    days = np.concatenate([pd.date_range("2024", periods=9, freq=freq) for freq in freqs])
    with pytest.raises(InputError, match="Give all series the same times"):
        read({"item": np.repeat(freqs, 9), "day": days, "sales": np.ones(len(days))})


def test_a_stray_saturday_is_left_out():
    days = [*pd.bdate_range("2024-01-01", periods=50).date, dt.date(2024, 1, 13)]
    with pytest.warns(StarhullWarning, match="'2024-01-13' in row 51"):
        series = read({"day": days, "sales": np.ones(51)}, 1, ())
    assert series.columns({})["day"].tolist() == [dt.date(2024, 3, 11)]


def test_a_column_may_not_share_its_name_with_the_forecasts():
    with pytest.raises(InputError, match="Rename"):
        read(long([[1.0, 2]], prediction="a"), series="prediction")


def test_too_many_cells_are_refused():
    table = {"item": np.arange(30_000).repeat(2), "day": [1, 2] * 30_000, "sales": np.ones(60_000)}
    with pytest.raises(InputError, match="the limit is 250,000,000"):
        read(table, 10_000)


def test_other_columns_are_static_past_or_left_out():
    sales = np.tile([*range(20), NAN], (2, 1))
    visits = np.random.default_rng(0).poisson(50, sales.shape)
    region, logged = [["north"], ["south"]], np.datetime64("2024-02-01") + np.arange(21)
    flag = np.where(visits > 50, "yes", "")
    table = long(sales, region=region, visits=visits, flag=flag, logged=logged)
    series = read(table)
    assert list(by_name(series.panel.static)) == ["item", "region"]
    past = by_name(series.panel.past)
    assert list(past) == ["visits", "flag"]
    np.testing.assert_array_equal(past["visits"][:22], [*visits[0, :20], NAN, NAN])
    assert "pass `future`" in series.notes[-1]
    assert by_name(read(table, 1, future="visits").panel.known)["visits"][20] == visits[0, 20]
    with pytest.raises(InputError, match="no row for item 0 at 2024-01-22"):
        read(table, future="visits")


def test_a_future_table_is_read_as_the_main_one():
    table = long([[0.0, 1, 2], [3, 4, 5]], offer=["b", "c", "b"])
    future = long(np.full((3, 5), 99.0), offer=["a", "a", "a", "c", "b"], price=np.arange(5))
    panel = read(table, future=future).panel
    assert by_name(panel.known)["offer"].tolist() == [0, 1, 0, 1, 0] * 2
    assert by_name(panel.known)["price"].tolist() == [0, 1, 2, 3, 4] * 2
    assert np.nanmax(panel.values) == 5
    del future["item"]
    with pytest.raises(InputError, match="two rows"):
        read(table, future=future)
    calendar = {name: cells[:5] for name, cells in future.items()}
    assert by_name(read(table, future=calendar).panel.known)["price"][5:].tolist() == [*range(5)]
    with pytest.raises(InputError, match="'price' has no past values"):
        read(table, future={name: cells[3:] for name, cells in calendar.items()})


def test_a_known_column_does_not_show_which_rows_are_absent():
    random = np.random.default_rng(0)
    sales = np.c_[random.poisson(0.5, (5, 60)), np.full((5, 2), NAN)]
    table = long(np.where(sales == 0, np.inf, sales), price=random.uniform(1, 2, sales.shape))
    series = read(table, future="price")
    assert series.absent_rows == "zero"
    # A price that was carried forward would change only on the days with a sale.
    assert np.isnan(series.panel.known[0].values).all()
    assert any("'price' was not used in 5 series" in note for note in series.notes)
