"""TableClassifier and TableRegressor, and candidates of one's own beside the portfolio."""

import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBRegressor

import starhull
from starhull import (
    InputError,
    ModelFileError,
    StarhullWarning,
    TableClassifier,
    TableRegressor,
    fit_table,
)
from starhull.cli import main
from tests.fitting.test_whole_portfolio import simulate
from tests.internals import use_candidates, use_clock


def rows(kind, n_rows=120):
    table, _ = simulate(kind, n_rows)
    return table.drop(columns="y"), table["y"]


def reloaded(estimator, folder, X=None):
    starhull.save(estimator, folder / "model.starhull", X)
    return starhull.load(folder / "model.starhull")


@parametrize_with_checks(
    [TableClassifier(), TableRegressor()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Repeated rows fall into other folds."
    },
)
@pytest.mark.filterwarnings("ignore:.*may have been made from")
def test_scikit_learn_checks(estimator, check, monkeypatch, two_folds):
    use_candidates(monkeypatch, "linear")
    check(estimator)


@pytest.mark.parametrize("kind", ["multiclass", "numbers"])
def test_it_is_fit_table_and_survives_a_file_and_a_pickle(kind, tmp_path):
    X, y = rows(kind)
    weights, groups = np.arange(120) % 4, np.arange(120) // 3
    estimator = (TableRegressor if kind == "numbers" else TableClassifier)(random_state=3)
    estimator = clone(estimator).fit(X, y, weights, groups)
    table = X.assign(y=y, w=weights, g=[f"{group:02}" for group in groups])
    expected = fit_table(table, "y", weight="w", group="g", random_state=3).predict(X)
    for model in (estimator, reloaded(estimator, tmp_path), pickle.loads(pickle.dumps(estimator))):
        for frame in (X, X.iloc[:, ::-1], pl.from_pandas(X)):
            np.testing.assert_array_equal(model.predict(frame), expected["prediction"])
        if kind == "multiclass":
            assert model.classes_.tolist() == ["a", "b", "c"]
            np.testing.assert_array_equal(model.predict_proba(X), expected.iloc[:, 1:])


def test_the_command_predicts_with_a_saved_estimator(tmp_path):
    X, y = rows("binary")
    estimator = TableClassifier().fit(X, y == "b")
    reloaded(estimator, tmp_path)
    X.to_csv(tmp_path / "new.csv", index=False)
    assert (
        main(
            [
                "predict",
                *(str(tmp_path / n) for n in ("model.starhull", "new.csv")),
                "-o",
                str(tmp_path / "p.csv"),
            ]
        )
        == 0
    )
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "p.csv")["p_True"], estimator.predict_proba(X)[:, 1]
    )


def test_cross_val_score_with_a_time_limit():
    assert (
        cross_val_score(TableRegressor(time_limit=600, n_jobs=1), *rows("numbers", 150), cv=2).min()
        > 0.3
    )


def test_in_a_pipeline_that_is_saved(tmp_path):
    X, y = rows("binary")
    prepare = make_column_transformer(
        (StandardScaler(), ["size", "age"]), ("passthrough", ["town", "sold"])
    )
    pipeline = make_pipeline(prepare.set_output(transform="pandas"), TableClassifier()).fit(X, y)
    new = X.assign(town=["Hove", None, "Rye"] * 40)
    with pytest.warns(StarhullWarning, match="unseen in training"):
        expected = pipeline.predict_proba(new)
    loaded = reloaded(pipeline, tmp_path, X)
    np.testing.assert_allclose(loaded.predict_proba(new), expected)


def test_a_pipeline_cannot_hold_dates_as_text(tmp_path):
    X, y = rows("numbers")
    X["sold"] = X["sold"].astype(str)
    pipeline = make_pipeline("passthrough", TableRegressor()).fit(X, y)
    with pytest.raises(ModelFileError, match="'sold' holds dates as text"):
        reloaded(pipeline, tmp_path, X)


def numbers(n_rows=100):
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": X[:, 0] * X[:, 1]})


@pytest.mark.parametrize(
    "own",
    [
        make_pipeline(Nystroem(gamma=0.1, n_components=30, random_state=0), Ridge(1e-4)),
        XGBRegressor(n_estimators=30, max_depth=4, n_jobs=1, random_state=0),
        CatBoostRegressor(60, 0.3, 4, verbose=0, allow_writing_files=False, thread_count=1),
    ],
    ids=["pipeline", "xgboost", "catboost"],
)
def test_an_extra_estimator_races_beside_the_portfolio_and_is_saved(own, tmp_path, monkeypatch):
    use_candidates(monkeypatch, "linear", "spline")
    model = fit_table(numbers(), "y", extra_estimators=[("own", own)], keep_rows=True)
    assert {line.name for line in model.summary.leaderboard} == {
        "linear",
        "own",
        "spline",
    }
    assert "own" in model.summary.members
    pd.testing.assert_frame_equal(
        reloaded(model, tmp_path).predict(numbers()), model.predict(numbers())
    )


@pytest.mark.parametrize(
    ("own", "reason"),
    [
        (KNeighborsRegressor(), "KNeighborsRegressor"),
        (XGBRegressor(n_estimators=2, missing=0), "missing"),
    ],
    ids=["class", "setting"],
)
def test_an_unsavable_candidate_is_named_before_the_race(own, reason, tmp_path):
    # Warnings are errors here, so this one ends the fit, and no fold has been cached by then.
    with pytest.raises(StarhullWarning, match=f"'own' is chosen.*cannot be saved.*{reason}"):
        fit_table(numbers(), "y", extra_estimators=[("own", own)], cache=tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ([("linear", Ridge())], "Rename"),
        ([("boosting_bag", Ridge())], "Rename"),
        ([("own", TableClassifier())], "regressor"),
        ([Ridge()], "pairs"),
    ],
)
def test_bad_extra_estimators(extra, message):
    with pytest.raises(InputError, match=message):
        fit_table(numbers(), "y", extra_estimators=extra)


def test_the_remedy_for_open_dates_and_numbers_is_a_parameter():
    days = np.arange(60) % 12 + 1
    X = pd.DataFrame({"day": [f"{d:02}/02/2020" for d in days], "kg": [f"{d},100" for d in days]})
    y = days + np.random.default_rng(0).normal(size=60)
    with pytest.raises(InputError, match=r"date_order=|decimal="):
        TableRegressor().fit(X, y)
    assert TableRegressor(date_order="dmy", decimal=",").fit(X, y).score(X, y) > 0.8


def test_random_state_follows_scikit_learn():
    X, y = rows("numbers")
    seeds = [
        TableRegressor(random_state=state).fit(X, y).model_.summary.seed
        for state in (None, np.random.RandomState(1), np.random.RandomState(1))
    ]
    assert seeds[0] != seeds[1] == seeds[2]


def test_a_name_in_place_of_y_is_refused():
    with pytest.raises(InputError, match=r"pass table\['y'\]"):
        TableRegressor().fit(rows("numbers")[0], "y")


@pytest.mark.filterwarnings("ignore:The time limit (cut short|was exceeded)")
def test_an_extra_estimator_that_had_no_time_is_named():
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60.0)
    with pytest.warns(StarhullWarning, match="ridge: not cross-validated within the time limit"):
        TableRegressor(time_limit=1e-6, extra_estimators=[("ridge", Ridge())]).fit(X, y)


def test_a_pipeline_keeps_numbers_that_are_categories(tmp_path, monkeypatch):
    use_candidates(monkeypatch, "linear")
    X, y = pd.DataFrame({"store": pd.Categorical([3, 20, 100] * 10)}), [5.0, 1.0, 4.0] * 10
    pipeline = make_pipeline(TableRegressor()).fit(X, y)
    np.testing.assert_allclose(reloaded(pipeline, tmp_path, X).predict(X), y, atol=0.1)


@pytest.mark.parametrize(("seconds_per_pair", "status"), [(1e-5, "out_of_time"), (1e-9, "ok")])
def test_an_extra_estimator_is_started_only_if_it_fits(seconds_per_pair, status, monkeypatch):
    seconds, fit = [0.0], Ridge.fit

    def quadratic_fit(ridge, X, y):
        seconds[0] += 0.05 + seconds_per_pair * len(y) ** 2
        return fit(ridge, X, y)

    monkeypatch.setattr(Ridge, "fit", quadratic_fit)
    use_clock(monkeypatch, lambda: seconds[0])
    use_candidates(monkeypatch, "linear")
    X = np.random.default_rng(0).normal(size=(5_000, 2))
    model = TableRegressor(time_limit=60, extra_estimators=[("own", Ridge())], n_jobs=1)
    with pytest.warns(match="own: not cross-validated") if status != "ok" else nullcontext():
        model.fit(X[:, :1], X.sum(axis=1))
    assert {line.name: line.status for line in model.model_.summary.leaderboard}["own"] == status
    assert seconds[0] < 10


def test_a_weighted_fit_is_compared_with_like_and_a_feature_may_be_named_y():
    def rows(seed):
        rng = np.random.default_rng(seed)
        x, y = rng.random((2, 1500))
        return pd.DataFrame({"x": x, "y": y}), x + y + (0.1 + x) * rng.normal(size=1500)

    X, target = rows(0)
    model = TableRegressor(family="linear").fit(X, target, (0.1 + X.x) ** -2).model_
    X, target = rows(1)
    evaluation = model.evaluate(X.assign(**{model.schema.target: target}))
    assert model.schema.target == "target"
    assert evaluation.loss == pytest.approx(evaluation.expected_loss, rel=0.15)
    assert not evaluation.loss_has_risen
