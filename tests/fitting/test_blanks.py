"""A blank in a column that had none in training is read as the column's median."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import starhull
from tests.internals import use_candidates


def houses():
    rng = np.random.default_rng(0)
    built, day = rng.integers(1900, 2020, 301), rng.integers(900, size=301)
    change = np.append(rng.permutation(np.arange(-150, 150)), 150) / 50  # Its median is 0.
    price = (built - 1900) / 10 + change + day / 200 + rng.normal(size=301) * (built - 1890) / 50
    sold = np.datetime64("2020-01-01", "s") + day * 86400
    return pd.DataFrame({"built": built, "change": change, "sold": sold, "price": price})


def assert_blanks_are_medians(model, table):
    medians = table.drop(columns="price").median()
    for name, median in medians.items():
        expected = model.predict(table[:5].assign(**{name: median}), interval=0.8)
        blank = table[:5].assign(**{name: None})
        pd.testing.assert_frame_equal(model.predict(blank, interval=0.8), expected)
        record = blank.to_dict("records")[0]
        assert model.predict_one(record, interval=0.8) == pytest.approx(dict(expected.iloc[0]))


def test_lightgbm_does_not_read_it_as_zero(monkeypatch, tmp_path):
    use_candidates(monkeypatch, "lightgbm")
    starhull.fit_table(houses(), "price", independent=True, n_jobs=1).save(tmp_path / "m.starhull")
    assert_blanks_are_medians(starhull.load(tmp_path / "m.starhull"), houses())


@pytest.mark.parametrize("estimator", [Ridge(), HistGradientBoostingRegressor(max_iter=10)])
def test_the_user_s_estimators(estimator):
    model = starhull.fit_table(houses(), "price", estimators=[("a", estimator)], independent=True)
    assert_blanks_are_medians(model, houses())


def test_a_blank_in_the_test_rows_alone():
    table, ridges = houses(), [("a", Ridge()), ("b", Ridge(1e5)), ("c", Ridge(1e7))]
    test = table[200:].assign(built=table["built"].mask(table.index % 5 == 0))
    model = starhull.fit_table(table[:200], "price", estimators=ridges, test=test, independent=True)
    assert model.held_out.certificate.n == 101


def test_a_column_that_had_blanks_keeps_their_meaning():
    table = houses()
    table.loc[::5, ["built", "price"]] = np.nan, 50
    trees = [("a", HistGradientBoostingRegressor(max_iter=10, learning_rate=0.5))]
    model = starhull.fit_table(table, "price", estimators=trees, independent=True)
    assert model.predict(table[:1])["prediction"][0] == pytest.approx(50, abs=2)


def test_a_code_among_limits_gives_an_estimator_no_blank():
    table = houses()
    cells = table.built.astype(object).mask(table.index % 7 == 0, "<1900")
    table = table.assign(built=cells.mask(table.index % 31 == 0, -9999))
    model = starhull.fit_table(table, "price", estimators=[("ridge", Ridge())], n_jobs=1)
    parts = [feature.part for feature in model.schema.features if feature.name == "built"]
    assert parts == [None, "code for missing", "qualifier"]
    assert np.isfinite(model.predict(table).prediction).all()
