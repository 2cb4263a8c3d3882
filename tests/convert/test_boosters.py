"""Saved XGBoost and CatBoost models against the libraries' own predictions."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier, XGBRFRegressor

import starhull
from starhull import ModelFileError


def make_data(n_classes=None, n_rows=300):
    """Column 0 has informative NaNs, column 2 has ties and column 3 is constant."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 4))
    X[:, 2], X[:, 3] = X[:, 2].round(), 1
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] + 0.3 * random.normal(size=n_rows)
    X[::6, 0] = np.nan
    signal[::6] += 2
    if n_classes is None:
        return X, np.exp(signal / 3)
    return X, np.digitize(signal, np.quantile(signal, np.arange(1, n_classes) / n_classes))


X, Y = make_data()
LABELS = make_data(2)[1]


def xgboost(n_classes=None, *, forest=False, **settings):
    kinds = (XGBRFRegressor, XGBRFClassifier) if forest else (XGBRegressor, XGBClassifier)
    defaults = {"n_estimators": 8, "max_depth": 4, "n_jobs": 1, "random_state": 0}
    return kinds[bool(n_classes)](**defaults | settings)


def catboost(n_classes=None, **settings):
    defaults = {"iterations": 8, "depth": 4, "thread_count": 1, "random_seed": 0}
    kind = CatBoostClassifier if n_classes else CatBoostRegressor
    return kind(verbose=0, allow_writing_files=False, **defaults | settings)


def edge_rows(model):
    """Rows at and next to the model's thresholds in both precisions, with NaN and extremes."""
    if hasattr(model, "get_borders"):
        thresholds = np.concatenate(list(model.get_borders().values()))
    else:
        thresholds = model.get_booster().trees_to_dataframe()["Split"].dropna()
    splits = np.array([0, *thresholds], dtype=np.float32)
    splits = splits[np.abs(splits) < 1e30]
    values = [splits]
    for side in (-np.inf, np.inf):
        neighbours = np.nextafter(splits, np.float32(side))
        halfway = (splits.astype(float) + neighbours) / 2
        values += [neighbours, halfway, np.nextafter(splits.astype(float), side)]
    random = np.random.default_rng(1)
    rows = random.choice(np.concatenate(values), (4000, 4))
    extremes = random.choice([np.nan, np.nan, -3e38, -1e6, 1e6, 3e38], rows.shape)
    return np.where(random.random(rows.shape) < 0.15, extremes, rows)


@pytest.fixture
def check(tmp_path):
    def compare(model, rows=None, *, check_rows=X, tolerance=None):
        starhull.save(model, tmp_path / "model", check_rows)
        loaded = starhull.load(tmp_path / "model")
        rows = edge_rows(model) if rows is None else rows
        tolerance = tolerance or (1e-10 if hasattr(model, "get_borders") else 3e-6)
        method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
        predicted, expected = getattr(loaded, method)(rows), getattr(model, method)(rows)
        np.testing.assert_allclose(predicted, expected, rtol=tolerance, atol=tolerance)
        if method == "predict_proba":
            np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows).ravel())

    return compare


@pytest.mark.parametrize("n_classes", [None, 2, 3])
@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (xgboost, {}),
        (xgboost, {"forest": True}),
        (xgboost, {"base_score": 0.2}),
        (xgboost, {"num_parallel_tree": 3, "subsample": 0.6}),
        (xgboost, {"tree_method": "exact", "gamma": 2}),  # Pruning leaves deleted nodes behind.
        (xgboost, {"gamma": 1e9}),
        (catboost, {}),
        (catboost, {"nan_mode": "Max"}),
        (catboost, {"ignored_features": [0]}),
        (catboost, {"grow_policy": "Depthwise", "nan_mode": "Max"}),
        (catboost, {"grow_policy": "Lossguide"}),
        (catboost, {"depth": 0}),
    ],
)
@pytest.mark.filterwarnings("ignore:`XGBRF.* is deprecated")
def test_tree_settings(make, settings, n_classes, check):
    check(make(n_classes, **settings).fit(*make_data(n_classes)))


@pytest.mark.parametrize(
    "model",
    [
        xgboost(objective="reg:absoluteerror"),
        xgboost(objective="reg:pseudohubererror"),
        xgboost(objective="reg:quantileerror", quantile_alpha=0.8),
        xgboost(objective="reg:squaredlogerror"),
        xgboost(objective="count:poisson"),
        xgboost(objective="reg:gamma"),
        xgboost(objective="reg:tweedie"),
        xgboost(objective="reg:logistic"),
        catboost(loss_function="MAE"),
        catboost(loss_function="Quantile:alpha=0.8"),
        catboost(loss_function="Huber:delta=0.1"),
        catboost(loss_function="Poisson"),
        catboost(objective="Tweedie:variance_power=1.5"),
    ],
)
def test_regression_objectives(model, check):
    check(model.fit(X, Y / Y.max()))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (xgboost(3, objective="multi:softmax"), make_data(3)[1]),
        (catboost(2, loss_function="CrossEntropy"), LABELS),
        (catboost(2, loss_function="MultiClass"), LABELS),
        (catboost(2, class_names=["yes", "no"]), np.array(["no", "yes"])[LABELS]),
        (catboost(3), np.array(["b", "c", "a"])[make_data(3)[1]]),
    ],
)
def test_classification_objectives_and_labels(model, y, check):
    check(model.fit(X, y))


def test_catboost_class_weights_as_a_tuple_can_be_cloned(check):
    star = starhull.StarClassifier([("cat", catboost(2, class_weights=(1, 2)))], cv=2)
    check(star.fit(X, LABELS), X)


def test_xgboost_vector_leaves(check):
    model = xgboost(3, multi_strategy="multi_output_tree").fit(*make_data(3))
    check(model, edge_rows(xgboost(3).fit(*make_data(3))))


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_xgboost_early_stopping(n_classes, check):
    y = make_data(n_classes)[1]
    model = xgboost(
        n_classes, n_estimators=60, learning_rate=1, num_parallel_tree=2, early_stopping_rounds=3
    )
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    check(model)


def test_xgboost_rounding_of_a_large_offset_passes_the_check(check):
    check(xgboost(n_estimators=1000, learning_rate=0.01).fit(X, Y + 2000), X, tolerance=1e-5)


def test_catboost_early_stopping_scale_and_bias(check):
    model = catboost(iterations=60, learning_rate=1, early_stopping_rounds=3)
    model.fit(X[:200], Y[:200], eval_set=(X[200:], Y[200:]))
    assert model.tree_count_ < 60
    model.set_scale_and_bias(0.7, [-3.0])
    check(model)


def test_catboost_with_many_borders_and_unequal_depths(check):
    rows, y = make_data(n_rows=2000)
    model = catboost(iterations=250, depth=6, border_count=2000, ignored_features=[0, 2])
    assert len(model.fit(rows, y).get_borders()[1]) > 254
    check(model)
    model = catboost(iterations=30, depth=6, border_count=2).fit(X, Y)
    assert len(set(model.get_tree_leaf_counts())) > 1
    check(model)


@pytest.mark.parametrize("make", [xgboost, catboost])
def test_integer_column_labels(make, check):
    frame = pd.DataFrame(X, columns=[3, 4, 5, 6])
    check(make().fit(frame, Y), frame, check_rows=frame)


@pytest.mark.parametrize("make", [xgboost, catboost])
def test_without_check_rows(make, check):
    check(make().fit(X, Y), check_rows=None)


@pytest.mark.parametrize("make", [xgboost, catboost])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        make_pipeline,
        lambda model: GridSearchCV(model, {"learning_rate": [0.3]}, cv=2),
        lambda model: starhull.StarSearchCV(model, {"learning_rate": [0.3]}, cv=2),
        lambda model: starhull.StarRegressor([("only", model)], cv=2),
        TransformedTargetRegressor,
    ],
)
def test_columns_are_taken_by_name(make, wrap, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = wrap(make()).fit(frame, Y)
    starhull.save(model, tmp_path / "model", frame)
    predicted = starhull.load(tmp_path / "model").predict(frame[list("dcba")])
    np.testing.assert_allclose(predicted, model.predict(frame), rtol=1e-5)


@pytest.mark.parametrize("n_classes", [None, 2, 3])
@pytest.mark.parametrize("make", [xgboost, catboost])
def test_inside_containers(make, n_classes, check):
    y = make_data(n_classes)[1]
    alone = make(n_classes).fit(X, y)
    rows = edge_rows(alone).clip(-1e6, 1e6)
    star = starhull.StarClassifier if n_classes else starhull.StarRegressor
    for model in (
        FrozenEstimator(alone),
        make_pipeline(StandardScaler(), make(n_classes)),
        star([("slow", make(n_classes, learning_rate=0.1)), ("fast", make(n_classes))], cv=2),
        starhull.StarSearchCV(make(n_classes), {"learning_rate": [0.2, 0.9]}, cv=2),
    ):
        check(model.fit(X, y), rows)


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_fit_table(n_classes, tmp_path):
    table = pd.DataFrame(X[:, :3], columns=list("abc")).assign(y=make_data(n_classes)[1])
    table["town"] = ["Ely", "Rye", "Hull"] * 100
    estimators = [("xgb", xgboost(n_classes, n_estimators=100)), ("cat", catboost(n_classes))]
    task = "classification" if n_classes else "regression"
    for chosen in (estimators, estimators[1:]):
        model = starhull.fit_table(
            table, "y", task=task, estimators=chosen, n_jobs=1, cache=tmp_path / "cache"
        )
        assert not any(entry.failure for entry in model.summary.leaderboard)
        model.save(tmp_path / "model")
        predicted = starhull.load(tmp_path / "model").predict(table)
        np.testing.assert_array_equal(predicted["prediction"], model.predict(table)["prediction"])


CATEGORIES = pd.DataFrame({"a": X[:, 1], "b": pd.Categorical(LABELS)})
VECTORS = pd.DataFrame({"a": X[:, 1], "b": list(X[:, 1:3])})
TEXT = pd.DataFrame({"a": X[:, 1], "b": np.array(["very bad film", "a good film"])[LABELS]})
TWO_TARGETS = np.column_stack([LABELS, Y > 1])


@pytest.mark.parametrize(
    ("model", "rows", "y", "message"),
    [
        (xgboost(missing=0), X, Y, "use NaN"),
        (xgboost(booster="dart"), X, Y, "use 'gbtree'"),
        (xgboost(booster="gblinear", max_depth=None), X, Y, "use 'gbtree'"),
        (xgboost(enable_categorical=True), CATEGORIES, Y, "categorical features; encode"),
        (xgboost(), X, TWO_TARGETS, "several targets"),
        (xgboost(2), X, TWO_TARGETS, "several targets"),
        (xgboost(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), X, Y, "several"),
        (xgboost(2, objective="binary:hinge"), X, LABELS, "another objective"),
        (xgboost(2, objective="binary:logitraw"), X, LABELS, "use 'binary:logistic'"),
        (catboost(cat_features=["b"]), CATEGORIES, Y, "cat_features; encode"),
        (catboost(2, text_features=["b"]), TEXT, LABELS, "text_features; encode"),
        (catboost(2, embedding_features=["b"]), VECTORS, LABELS, "vectors in its cells"),
        (catboost(loss_function="MultiRMSE"), X, TWO_TARGETS, "several outputs"),
        (catboost(loss_function="RMSEWithUncertainty"), X, Y, "several outputs"),
        (catboost(2, loss_function="MultiLogloss"), X, TWO_TARGETS, "several outputs"),
        (catboost(3, loss_function="MultiClassOneVsAll"), *make_data(3), "use MultiClass"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*`booster=.*` is deprecated")
def test_refusals_give_a_remedy(model, rows, y, message, tmp_path):
    with pytest.raises(ModelFileError, match=message):
        starhull.save(model.fit(rows, y), tmp_path / "model", rows)


def test_catboost_with_another_probability_threshold_is_refused(check):
    model = catboost(2).fit(X, LABELS)
    model.set_probability_threshold(0.8)
    with pytest.raises(ModelFileError, match="threshold"):
        check(model)


def test_catboost_errors_on_the_check_rows_are_explained(tmp_path):
    with pytest.raises(ModelFileError, match="training rows as X"):
        starhull.save(catboost(cat_features=["b"]).fit(CATEGORIES, Y), tmp_path / "model")
