"""Exports read a cell as `predict` does, and give NaN where it refuses."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import starhull
from tests.model.runtimes import run

FORMS = pytest.mark.parametrize("form", ["onnx", "c"])
TOWN = "S\u00e3o Tom\u00e9"
USUAL = {"size": 3.0, "rate": "5%", "town": "Rye", "lab": "2.5", "sold": "2024-02-01"}
PASSED = USUAL | {"rate": 0.05, "lab": 2.5, "lab (qualifier)": "", "sold": 19754.0}


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    size, rate, lab = rng.uniform(0, 9, (3, 400)).round(1)
    town, day = rng.choice([TOWN, "Rye", "Ely"], 400), rng.integers(300, size=400)
    table = {
        "size": np.where(np.arange(400) % 9 == 0, -77, size),
        "rate": [f"{value}%" for value in rate],
        "town": town,
        "lab": ["<1.5" if value < 1.5 else str(value) for value in lab],
        "sold": (np.datetime64("2024-01-01") + day).astype(str),
        "y": size + rate + lab + day / 50 + 5 * (town == TOWN) + 2 * (town == "Rye"),
    }
    trees = [("trees", HistGradientBoostingRegressor(max_iter=15, learning_rate=0.5))]
    marks = ["-77", "n.k.", "1900-01-01"]
    return starhull.fit_table(table, "y", estimators=trees, missing=marks, independent=True)


def exported(model, path, rows, **options):
    model.export(path, **options)
    kinds = {name: object if isinstance(value, str) else float for name, value in rows[0].items()}
    return run(path, {name: np.array([row[name] for row in rows], kinds[name]) for name in kinds})


@FORMS
def test_spellings_marks_and_blanks(model, form, tmp_path):
    decomposed = unicodedata.normalize("NFD", TOWN)
    towns = [TOWN, decomposed, decomposed.upper(), "rye", "ELY", f"  {TOWN} ", "n.k.", "  "]
    cells = [({"town": town}, {"town": town}) for town in towns] + [
        ({"size": -77}, {"size": -77.0}),
        ({"sold": "1900-01-01"}, {"sold": -25567.0}),
        ({"rate": None}, {"rate": np.nan}),
        ({"rate": "15%"}, {"rate": 0.15}),
        ({"lab": "<1.5"}, {"lab": 1.5, "lab (qualifier)": "<"}),
    ]
    expected = [model.predict_one(USUAL | cell)["prediction"] for cell, _ in cells]
    outputs = exported(model, tmp_path / f"m.{form}", [PASSED | cell for _, cell in cells])
    np.testing.assert_allclose(outputs["prediction"], expected)
    assert expected[0] == expected[1] == expected[5] != expected[7]


@FORMS
def test_a_refused_row_is_nan_in_every_output(model, form, tmp_path):
    cells = [{"size": np.inf}, {"lab": -np.inf}, {"rate": 5.0}]
    for cell in cells:
        with pytest.raises(starhull.InputError):
            model.predict_one(USUAL | cell)
    rows = [PASSED | cell for cell in (*cells, {"sold": np.inf}, {"lab (qualifier)": "odd"}, {})]
    outputs = pd.DataFrame(exported(model, tmp_path / f"m.{form}", rows, interval=0.8))
    assert outputs[:-1].isna().all(axis=None)
    assert outputs[-1:].notna().all(axis=None)


@pytest.mark.parametrize(
    ("form", "labels", "refused"),
    [
        ("c", ["no", "yes"], None),
        ("onnx", ["no", "yes"], ""),
        ("onnx", [-1, 1], -(2**63)),
        ("onnx", [False, True], -(2**63)),
    ],
)
def test_a_refused_row_has_no_label_and_an_empty_set(form, labels, refused, tmp_path):
    x = np.random.default_rng(0).normal(size=100)
    table = {"x": x, "y": np.array(labels)[(x + np.sin(99 * x) > 0).astype(int)]}
    model = starhull.fit_table(table, "y", estimators=[("logistic", LogisticRegression())])
    outputs = exported(model, tmp_path / f"m.{form}", [{"x": 3.0}, {"x": np.inf}], interval=0.8)
    assert outputs["prediction"].tolist() == [labels[1], refused]
    for label in labels:
        assert np.isnan(outputs[f"p_{label}"][1])
        assert not outputs[f"in_set_{label}"][1] > 0


@FORMS
def test_a_fraction_of_true_and_a_row_of_blanks_are_refused(form, tmp_path):
    x = np.random.default_rng(0).normal(size=100)
    table = {"x": x, "is_new": np.sin(99 * x) > 0, "y": x + (np.sin(99 * x) > 0)}
    model = starhull.fit_table(table, "y", estimators=[("ridge", Ridge())])
    cells = [(0.0, 1.0), (0.0, np.nan), (0.0, 0.5), (0.0, 2.0), (np.nan, np.nan)]
    outputs = exported(model, tmp_path / f"m.{form}", [{"x": x, "is_new": b} for x, b in cells])
    assert np.isnan(outputs["prediction"]).tolist() == [False, False, True, True, True]


@FORMS
def test_a_level_that_has_no_place_in_a_monotone_order(form, tmp_path):
    grade = pd.Categorical(list("ABC") * 30, ordered=True)
    table = pd.DataFrame({"grade": grade, "y": grade.codes + np.sin(np.arange(90)) / 9})
    model = starhull.fit_table(table, "y", increasing=["grade"], family="linear")
    outputs = exported(model, tmp_path / f"m.{form}", [{"grade": "C"}, {"grade": "G"}])
    np.testing.assert_allclose(outputs["prediction"], [2, np.nan], atol=0.1)
