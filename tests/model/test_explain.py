import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.neighbors import KNeighborsRegressor

import starhull
from starhull import InputError
from starhull.cli import main
from tests.model.files import TABLE, TABLE_MODEL, unpack
from tests.tabular import ALLOW_UNSAVABLE
from tests.worlds import fit, homes, loans


@pytest.fixture(scope="module")
def prices():
    return fit(homes(600), log_target=True)


@pytest.fixture(scope="module")
def defaults():
    return fit(loans(1500))


def total(explanation, model):
    names = list(dict.fromkeys(feature.name for feature in model.schema.features))
    return explanation["baseline"] + explanation[names].sum(axis=1)


def test_each_column_gets_one_contribution_in_the_target_s_units(prices):
    rows = homes(200, 1).assign(id=range(200))
    explanation = prices.explain(rows, keep="id")
    columns = ["size", "town", "built", "junk"]
    assert [*explanation] == ["id", "prediction", "baseline", *columns, "std_error"]
    np.testing.assert_allclose(total(explanation, prices), prices.predict(rows)["prediction"])
    assert np.corrcoef(explanation["size"], rows["size"])[0, 1] > 0.97
    assert explanation["town"].groupby(rows["town"]).mean().diff()["Rye"] == pytest.approx(
        4, abs=0.8
    )
    assert explanation["junk"].abs().mean() < 0.1 * explanation["size"].abs().mean()


def test_a_class_s_probability_is_explained(defaults):
    rows = loans(80, 1)
    predicted, of_predicted, bad = (
        defaults.predict(rows),
        defaults.explain(rows),
        defaults.explain(rows, positive="bad"),
    )
    assert of_predicted["class"].equals(predicted["prediction"])
    np.testing.assert_allclose(
        total(of_predicted, defaults), predicted[["p_bad", "p_good"]].max(axis=1)
    )
    np.testing.assert_allclose(total(bad, defaults), predicted["p_bad"])
    np.testing.assert_allclose(bad["probability"], predicted["p_bad"])


def test_the_command_writes_reason_codes_with_the_row_s_values(defaults, tmp_path, capsys):
    defaults.save(tmp_path / "m")
    arguments = f"explain {tmp_path}/m {tmp_path}/t.csv --top 2 --positive bad --keep id"
    (tmp_path / "t.csv").write_text("id,income,debt,job\n007,12,0.2,fixed\n8,90,0.99,none\n")
    assert main(arguments.split()) == 0
    explanation = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype=str)
    assert explanation.loc[0, ["id", "reason_1", "value_1"]].tolist() == ["007", "income", "12"]
    assert {*explanation.loc[1, ["value_1", "value_2"]]} == {"0.99", "none"}
    assert "reason_3" not in explanation
    safe = defaults.explain([{"income": 200, "debt": 0, "job": "fixed"}], top=1, positive="bad")
    assert (safe["reason_1"][0], np.isnan(safe["contribution_1"][0])) == ("", True)


def test_a_saved_model_explains_as_the_fitted_one(prices, tmp_path):
    prices.save(tmp_path / "m")
    rows = homes(5, 1)
    expected = prices.explain(rows)
    pd.testing.assert_frame_equal(starhull.load(tmp_path / "m").explain(rows), expected)
    explanation = pickle.loads(pickle.dumps(prices)).explain(pl.from_pandas(rows))
    np.testing.assert_allclose(explanation["size"], expected["size"])
    assert list(prices.explain(rows[:0])) == list(expected)


def test_an_old_file_takes_a_background_table():
    model, table = starhull.load(TABLE_MODEL), pd.read_csv(TABLE)
    with pytest.raises(InputError, match=r"no background rows.*`background`"):
        model.explain(table)
    explanation = model.explain(table[:4], background=table[:30])
    np.testing.assert_allclose(total(explanation, model), explanation["probability"])
    assert (explanation["std_error"] < 0.05).all()


@pytest.mark.parametrize("count", [0, 5])
def test_the_file_holds_only_the_rows_asked_for(count, tmp_path):
    rng = np.random.default_rng(0)
    mood = rng.choice(["great", "awful"], 300)
    notes = [f"it was really {word} said secret{row} today" for row, word in enumerate(mood)]
    table = pd.DataFrame({"note": notes, "x": rng.random(300)})
    model = fit(
        table.assign(y=table.x + (mood == "great")),
        text="note",
        background_rows=count,
        keep_rows=True,
    )
    model.save(tmp_path / "m")
    assert unpack(tmp_path / "m")["model.json"].count(b"secret") == count
    rows = pd.DataFrame({"note": ["really great", "really awful", None], "x": 0.5})
    explanation = model.explain(rows, **({} if count else {"background": table}))
    np.testing.assert_allclose(total(explanation, model), model.predict(rows)["prediction"])
    assert explanation["note"][0] - explanation["note"][1] > 0.5


def test_an_exposure_is_a_column_like_any_other():
    model = starhull.load(TABLE.with_name("exposure.starhull"))
    rows = pd.DataFrame({"area": ["country", "town"], "years": [2, 10]})
    explanation = model.explain(rows[1:], background=rows[:1])
    # The rate goes from 1 to 3 at a mean exposure of 6, and the exposure up by 8 at a mean of 2.
    np.testing.assert_allclose(explanation[["baseline", "area", "years"]], [[2, 12, 16]], rtol=1e-3)


@ALLOW_UNSAVABLE
def test_an_estimator_with_no_graph_is_sampled_and_our_columns_make_way():
    table = homes(80).drop(columns=["built", "town"]).rename(columns={"junk": "baseline"})
    model = fit(table, estimators=[("near", KNeighborsRegressor())], background_rows=8)
    explanation = model.explain(table[:3])
    assert [*explanation] == ["prediction", "_baseline", "size", "baseline", "std_error"]
    np.testing.assert_allclose(explanation.iloc[:, 1:4].sum(axis=1), explanation["prediction"])


@pytest.mark.parametrize(
    ("options", "words"),
    [({"top": 0}, "from 1 up"), ({"positive": "a"}, "numbers"), ({"keep": "size"}, "Cannot keep")],
)
def test_wrong_options_are_named(prices, options, words):
    with pytest.raises(InputError, match=words):
        prices.explain(homes(3), **options)
