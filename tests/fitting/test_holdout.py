"""Fits that keep rows back, and `TableModel.evaluate`."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import starhull
from starhull import InputError, ModelFileError, StarhullWarning, fit_table, losses
from starhull.fitting.learners._base import GraphLearner
from tests.fitting.test_splits import plan
from tests.model.files import edit_document
from tests.tables.fitting import read
from tests.tabular import ALLOW_UNSAVABLE

REGRESSORS = [
    ("mean", DummyRegressor()),
    ("tree", DecisionTreeRegressor(max_depth=3, random_state=0)),
    ("ridge", Ridge()),
]
CLASSIFIERS = [
    ("stump", DecisionTreeClassifier(max_depth=1, random_state=0)),
    ("tree", DecisionTreeClassifier(max_depth=3, random_state=0)),
    ("linear", LogisticRegression()),
]


def numbers(n=150, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    return table.assign(y=np.clip(table.a + 2 * (table.b > 0) + 0.3 * rng.normal(size=n), -1, 3))


def labels(names, n=150, seed=0):
    table = numbers(n, seed)
    return table.assign(y=np.array(names)[np.digitize(table.y, [0.7, 2][: len(names) - 1])])


def arrays(table):
    return table[["a", "b"]].to_numpy(), table.y.to_numpy()


def reloaded(model, folder):
    model.save(folder / "model")
    return starhull.load(folder / "model")


def assert_same(one, other):
    figures = ("gain", "excess", "risk", "measured_gain", "n", "kind", "baseline")
    assert [getattr(one, f) for f in figures] == pytest.approx([getattr(other, f) for f in figures])


@pytest.fixture(scope="module")
def bounded():
    return fit_table(numbers(), "y", estimators=REGRESSORS, target_range=(-1, 3), holdout=0.4)


def held_rows(n_rows, share, seed):
    """Marks the rows that a fit holds out, which are those that its estimator never sees."""
    table = pd.DataFrame({"row": np.arange(n_rows) + 0.5, "y": np.sin(np.arange(n_rows))})
    return ~np.isin(table.row, read(table, holdout=share, random_state=seed).X)


def test_the_held_out_certificate_is_that_of_the_saved_model(bounded, tmp_path):
    held = held_rows(150, 0.4, 0)
    (X, y), (X_held, y_held) = arrays(numbers()[~held]), arrays(numbers()[held])
    twin = starhull.StarRegressor(REGRESSORS, cv=plan(y, False), target_range=(-1, 3))
    every = {name: clone(one).fit(X, y).predict(X_held) for name, one in REGRESSORS}
    expected = starhull.certify(twin.fit(X, y).mixture_, every, y_held, "fresh")

    model = reloaded(bounded, tmp_path)
    assert_same(model.held_out.certificate, expected)
    assert (expected.kind, expected.n, model.summary.n_rows) == ("finite-sample", 60, 90)
    assert expected.excess is not None
    errors = model.predict(numbers()[held])["prediction"] - y_held
    assert np.mean(errors**2) == pytest.approx(expected.risk)
    assert model.predict(pd.DataFrame({"a": [90.0], "b": [90.0]}))["prediction"][0] <= 3
    given = fit_table(
        numbers()[~held], "y", estimators=REGRESSORS, target_range=(-1, 3), test=numbers()[held]
    )
    assert given.held_out == model.held_out


def test_nothing_is_learned_from_held_out_rows(tmp_path):
    table = numbers(60).assign(town=["Ely", "Rye"] * 30, code=["1", "2", "3"] * 20)
    held = held_rows(60, 0.25, 3)
    changed = table.copy()
    changed.loc[held, ["a", "town", "code", "y"]] = [50.0, "Ayr", "7", 7.5]
    changed.to_csv(tmp_path / "changed.csv", index=False)
    options = {"estimators": [("r", make_pipeline(SimpleImputer(), Ridge()))], "random_state": 3}
    model = fit_table(tmp_path / "changed.csv", "y", holdout=0.25, **options)
    without = fit_table(table[~held], "y", **options)
    # The extremes only tell codes from numbers, which is part of how a column is read.
    learnt = [[replace(f, extremes=None) for f in m.schema.features] for m in (model, without)]
    assert learnt[0] == learnt[1]
    pd.testing.assert_frame_equal(model.predict(table), without.predict(table))
    assert not any("Left out" in note for note in model.summary.notes)


def test_a_label_that_only_held_out_rows_have_is_left_out_of_the_certificate():
    table = labels(["no", "yes"], 60)
    row = held_rows(60, 0.25, 0).argmax()
    table.loc[row, "y"] = "maybe"
    found = fit_table(table, "y", estimators=CLASSIFIERS, holdout=0.25).held_out
    assert (found.certificate.n, found.n_missing) == (14, 0)
    assert "leaves out the 1 of these rows with another" in str(found)


def test_missing_targets_are_counted_on_both_sides():
    table = numbers(60)
    held = held_rows(60, 0.5, 0)
    table.loc[[*np.flatnonzero(held)[:3], *np.flatnonzero(~held)[:2]], "y"] = np.nan
    model = fit_table(pl.DataFrame(table.to_dict("list")), "y", estimators=REGRESSORS, holdout=0.5)
    assert (model.held_out.certificate.n, model.held_out.n_missing) == (27, 3)
    assert "Left out 2 of 30 rows: they have no 'y'." in model.summary.notes


@pytest.mark.parametrize(
    ("names", "loss"),
    [
        (["no", "yes"], losses.Log(floor=0.01)),
        ([3, 5, 9], "brier"),
        (None, losses.Huber(0.25)),
        (None, "poisson"),
    ],
)
def test_evaluate_agrees_with_the_estimators(names, loss, tmp_path):
    train, fresh = (labels(names, seed=s) if names else numbers(seed=s) for s in (0, 1))
    if loss == "poisson":
        train, fresh = (table.assign(y=table.y + 1) for table in (train, fresh))
        assert (fresh.y == 0).any()
    kind = starhull.StarClassifier if names else starhull.StarRegressor
    candidates = CLASSIFIERS if names else REGRESSORS
    model = fit_table(train, "y", estimators=candidates, loss=loss, test=fresh)
    fresh.to_csv(tmp_path / "fresh.csv", index=False)
    found = reloaded(model, tmp_path).evaluate(tmp_path / "fresh.csv", 0.9)
    X, y = arrays(train)
    twin = kind(candidates, loss=loss, cv=plan(y, bool(names))).fit(X, y)
    assert len(twin.mixture_.members) == 2
    assert_same(found.certificate, twin.certify(*arrays(fresh), 0.9))
    assert found.metrics == pytest.approx(model.held_out.metrics)


@pytest.mark.filterwarnings("ignore:'a' may have been made")
@ALLOW_UNSAVABLE
def test_a_winner_that_is_not_a_member_gives_way_to_the_best_member():
    tilts = [("near", Tilted(0, 0.5)), ("one", Tilted(-3, 0.1)), ("other", Tilted(2, 0.1))]
    train, fresh = (numbers(seed=seed).assign(y=lambda t: t.a) for seed in (0, 1))
    model = fit_table(train, "y", estimators=tilts, max_models=None, test=fresh)
    assert set(model.summary.members) == {"one", "other"}
    found = model.evaluate(fresh)
    assert (found.certificate.baseline, found.baseline_is_winner) == ("other", False)
    assert "beats its best member" in found.certificate.verdict
    assert "near, is not a member" in str(found)
    assert json.loads(json.dumps(found.to_json()))["baseline_is_winner"] is False
    assert model.held_out.certificate.baseline == "near"


class Tilted(LinearRegression):
    def __init__(self, tilt, bias):
        super().__init__()
        self.tilt, self.bias = tilt, bias

    def predict(self, X):
        return X[:, 0] + self.tilt * X[:, 1] + self.bias


def test_a_row_of_totals_and_na_labels_are_not_scored(bounded, tmp_path):
    (tmp_path / "t.csv").write_text("a;b;y\n0,5;1;2,5\n1;1;n/a\n0;-1;0\nTotal;1;2,5\n")
    found = bounded.evaluate(tmp_path / "t.csv", decimal=",")
    assert found.n_missing == 1
    clean = pd.DataFrame({"a": [0.5, 0], "b": [1, -1], "y": [2.5, 0]})
    assert found.certificate == bounded.evaluate(clean).certificate
    model = fit_table(labels([0, 1]), "y", estimators=CLASSIFIERS[:1])
    (tmp_path / "t.csv").write_text("a,b,y\n0,1,1.0\n1,1,NA\n0,-1,0\n")
    assert model.evaluate(tmp_path / "t.csv").n_missing == 1
    with pytest.raises(InputError, match=r"'2' in row 2 .* not among the labels"):
        model.evaluate(clean.assign(y=[1, 2]))


@pytest.mark.parametrize(
    ("y", "message"),
    [([0, 3.5], "row 2 .* target range, -1 to 3"), (["0", "x"], "not a number"), (None, "no row")],
)
def test_targets_that_cannot_be_scored(bounded, y, message):
    with pytest.raises(InputError, match=message):
        bounded.evaluate(numbers(2).assign(y=y))


def test_an_infinite_bound_survives_the_file(tmp_path):
    model = fit_table(numbers(), "y", estimators=REGRESSORS, test=numbers(1, seed=1))
    json.dumps(model.held_out.to_json(), allow_nan=False)
    certificate = reloaded(model, tmp_path).held_out.certificate
    assert (certificate.gain, certificate.vacuous) == (-np.inf, True)


def test_candidates_are_not_shown_the_rows_that_certify(monkeypatch):
    watched, stages = [], GraphLearner.stages

    def spy(self, train, validation, *others):
        watched.append((len(train), len(validation) > 0))
        return stages(self, train, validation, *others)

    monkeypatch.setattr(GraphLearner, "stages", spy)
    fit_table(numbers(40), "y", max_models=1, test=numbers(30, seed=1))
    assert watched.count((40, False)) > 1
    assert (40, True) not in watched


def test_a_candidate_with_no_time_for_its_last_fit_is_named(monkeypatch):
    monkeypatch.setattr("starhull.fitting._certifying._SECONDS_FOR_BOUNDS", 1e4)
    model = fit_table(numbers(), "y", estimators=REGRESSORS, holdout=0.3, time_limit=1e3)
    assert "the candidates that had no time for a last fit: mean." in str(model.held_out)


def test_a_users_own_loss_is_not_stored(tmp_path):
    class Doubled(losses.Squared):
        def value(self, prediction, y):
            return 2 * super().value(prediction, y)

        def gradient(self, prediction, y):
            return 2 * super().gradient(prediction, y)

    fresh = numbers(seed=1)
    model = fit_table(numbers(), "y", estimators=REGRESSORS, loss=Doubled(), test=fresh)
    found = model.evaluate(fresh)
    assert found.certificate.risk == pytest.approx(2 * found.metrics["rmse"] ** 2)
    assert reloaded(model, tmp_path).held_out == model.held_out
    with pytest.raises(InputError, match="your own loss"):
        reloaded(model, tmp_path).evaluate(fresh)


@ALLOW_UNSAVABLE
def test_a_candidate_that_fails_on_the_held_out_rows_is_left_out():
    fresh = numbers(seed=1)
    fresh.loc[0, "a"] = 1e6  # The encoder refuses a value that it has not seen.
    flags = FunctionTransformer(lambda X: np.abs(X) > 1e5)
    near = make_pipeline(flags, OneHotEncoder(sparse_output=False), KNeighborsRegressor(100))
    candidates = [REGRESSORS[1], ("near", near)]
    with pytest.warns(StarhullWarning, match="(?s)leaves out.*near"):
        model = fit_table(numbers(), "y", estimators=candidates, max_models=1, test=fresh)
    assert model.held_out.certificate.excess == 0


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("task.loss.name", "Loss"),
        ("task.loss.parameters", {"p": 2.0}),
        ("members", ["tree"]),
        ("task.target_range", [0.0]),
        ("held_out.certificate.gain", "high"),
    ],
)
def test_a_damaged_section_is_refused(bounded, tmp_path, path, value):
    bounded.save(tmp_path / "bad")
    edit_document(tmp_path / "bad", {path: value})
    with pytest.raises(ModelFileError, match="damaged"):
        starhull.load(tmp_path / "bad")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": 20}, "fraction between 0 and 1"),
        ({"holdout": 0.001}, "0 of 150 rows"),
        ({"holdout": 0.2, "test": numbers()}, "only one"),
        ({"test": numbers().drop(columns="y")}, "no column 'y'"),
        ({"target_range": (0, 3)}, "runs from -1 to 3"),
        ({"target_range": (-1, np.inf)}, "finite"),
        ({"target_range": (-1, 3), "task": "classification"}, "for regression"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        fit_table(numbers(), "y", estimators=REGRESSORS, **options)
