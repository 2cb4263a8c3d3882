"""Files that a release wrote open for ever, and give the same predictions."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import starhull
from starhull.cli import main
from starhull.graph import _codec, _numeric
from tests.internals import walk_trees
from tests.model.files import ESTIMATOR, ROWS, TABLE, TABLE_MODEL, document_of, places


@pytest.fixture(params=["numpy", "kernel"])
def _either_walk(request, monkeypatch):
    walk_trees(monkeypatch, request.param)


@pytest.mark.usefixtures("_either_walk")
def test_a_saved_estimator():
    model = starhull.load(ESTIMATOR)
    assert model.classes_.tolist() == ["high", "low", "mid"]
    # From the scikit-learn 1.9.1 estimators that the file was exported from.
    expected = [
        [0.2468857354, 0.5249773902, 0.2281368744],
        [0.2585152866, 0.6084089469, 0.1330757664],
        [0.7071657435, 0.2158055812, 0.0770286752],
    ]
    np.testing.assert_allclose(model.predict_proba(ROWS), expected, atol=1e-9)


@pytest.mark.usefixtures("_either_walk")
def test_a_table_model_with_every_kind_of_member():
    model, table = starhull.load(TABLE_MODEL), pd.read_csv(TABLE)
    # What the model predicted before it was saved.
    expected = pd.read_csv(TABLE.with_name("members-expected.csv"))
    pd.testing.assert_frame_equal(model.predict(table), expected, rtol=0, atol=1e-9)
    observed = [expected[f"p_{label}"][row] for row, label in enumerate(table["price"])]
    risk = model.evaluate(table).certificate.risk
    assert risk == pytest.approx(-np.log(observed).mean(), rel=1e-5)


def test_a_table_model_with_formulas_and_near_rows():
    model = starhull.load(TABLE.with_name("formulas.starhull"))
    rows = pd.DataFrame({"a": [3.0, 10.0, 15.0], "b": [3.5, 8.0, 15.0]})
    # What the model predicted before it was saved.
    expected = [-0.9606858, 1.36582183, 0.02702989]
    np.testing.assert_allclose(model.predict(rows)["prediction"], expected, atol=1e-8)


def test_show_names_every_member(capsys):
    assert main(["show", str(TABLE_MODEL)]) == 0
    printed = capsys.readouterr().out
    for name in ("linear", "spline", "kernel", "boosting", "network", "extra_trees", "star_glm"):
        assert name in printed


@pytest.mark.parametrize(
    ("field", "known"),
    [("part", _codec.STORED_PARTS), ("function", _numeric._FUNCTIONS_BY_NAME)],
    ids=["parts", "functions"],
)
def test_every_name_of_the_format_is_kept_and_documented(field, known):
    files = ESTIMATOR.parent.glob("*.starhull")
    roots = [document_of(path)["root"] for path in files]
    assert {node[key] for _, node, key in places(roots) if key == field} == set(known)
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
    assert [name for name in known if f"`{name}`" not in page] == []


def test_a_pipeline_with_blanks_categories_and_both_precisions():
    model = starhull.load(TABLE.with_name("precision.starhull"))
    town = pd.Series(["Ely", None, np.nan, "Rye"], dtype=object)
    rows = pd.DataFrame({"size": [13.0, 1.0, 3.0, 19.0], "code": [2.4, -0.5, 1, 9], "town": town})
    # From the estimator that the file was exported from.
    np.testing.assert_allclose(model.predict(rows), [4.21048591, 4.32505004, 7.89105, 4.53805005])
    single = rows.astype({"size": np.float32})
    np.testing.assert_allclose(model.predict(single), [1.18504997, 4.32505004, 7.89105, 0.34224995])


def test_a_model_that_takes_an_offset():
    """It was fitted on claims of 1 a year where x is 0, and of 3 a year where x is 1."""
    model = starhull.load(TABLE.with_name("offset.starhull"))
    np.testing.assert_allclose(model.predict([[0], [1]], np.log([2, 10])), [2, 30], rtol=1e-4)


def test_a_pipeline_that_ends_in_a_table_regressor():
    days = pd.to_datetime(["2024-03-09", "2024-03-12"])
    rows = pd.DataFrame({"size": [0.5, np.inf], "town": ["Rye", None], "sold": days})
    # What the pipeline predicted before it was saved.
    expected = [10.471425536231235, 1.9913493249025767]
    np.testing.assert_allclose(
        starhull.load(TABLE.with_name("pipeline.starhull")).predict(rows), expected
    )


def test_a_table_model_with_units_a_zone_and_a_century():
    model = starhull.load(TABLE.with_name("format-2.starhull"))
    cells = {"seen": "2024-01-10T15:00Z", "born": "15/06/55", "took": "30:00:00", "mass": "70 kg"}
    # It was fitted to the sum of the hour in New York, the age in 2024, the hours and the mass.
    [prediction] = model.predict(pd.DataFrame([cells]))["prediction"]
    assert prediction == pytest.approx(10 + 69 + 30 + 70, abs=0.05)


def test_a_table_model_with_text_and_ids():
    """It was fitted to the size, plus 2 for praise, 1 for an odd shop and 1 for a size over 1."""
    reviews = ["GREAT, bal", "\u5f88\u5dee", "awfully new", None]
    rows = pd.DataFrame({"review": reviews, "shop": ["S1", "S2", "S3", "S4"], "size": [0, 2, 0, 0]})
    # What the model predicted before it was saved.
    expected = [3.100115176, 3.122529857, 0.863566686, 0.851144688]
    prediction = starhull.load(TABLE.with_name("text.starhull")).predict(rows)["prediction"]
    np.testing.assert_allclose(prediction, expected, atol=1e-8)


@pytest.mark.parametrize("name", ["format-2", "text", "exposure"])
def test_a_file_is_saved_again_in_todays_format_with_its_schema(name, tmp_path):
    path = TABLE.with_name(f"{name}.starhull")
    starhull.load(path).save(tmp_path / "again")
    again = document_of(tmp_path / "again")
    assert (again["version"], again["schema"]) == (3, document_of(path)["schema"])


def test_a_table_model_with_an_exposure_and_coefficients():
    """It was fitted on claims of 1 a year in the country, and of 3 a year in town."""
    model = starhull.load(TABLE.with_name("exposure.starhull"))
    rows = pd.DataFrame({"area": ["country", "town"], "years": [2, 10]})
    np.testing.assert_allclose(model.predict(rows).prediction, [2, 30], rtol=1e-4)
    assert model.summary.coefficients["ratio"][-1] == pytest.approx(3, rel=1e-4)


def test_a_table_model_with_intervals_a_background_and_a_profile():
    model = starhull.load(TABLE.with_name("intervals.starhull"))
    record = {"size": 4.5, "town": "Rye"}
    # What the model gave before it was saved.
    expected = {"prediction": 27.09514995, "lower": 20.09540348, "upper": 34.62194401}
    assert model.predict_one(record, interval=0.9) == pytest.approx(expected)
    assert model.explain([record])["size"] == pytest.approx([3.37004181])
    with pytest.warns(starhull.StarhullWarning, match="100% of 'size' is above"):
        model.predict([record | {"size": 50}] * 60)


def test_a_table_model_with_a_threshold_and_its_monitor(tmp_path):
    model = starhull.load(TABLE.with_name("threshold.starhull"))
    prediction = model.predict_one({"income": 30, "debt": 0.6, "job": "fixed"})
    assert (prediction["prediction"], prediction["p_bad"]) == ("bad", pytest.approx(0.13193793))
    state = shutil.copy(TABLE.with_name("monitor-state.json"), tmp_path)
    batches = model.monitor([{"income": 30, "debt": 0.6, "job": "fixed"}], state).batches
    assert [batch.n_labelled for batch in batches] == [60, 0]
