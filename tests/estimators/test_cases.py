"""Small inputs on which stacking, voting and grid search go wrong."""

import numpy as np
import pytest
from joblib import parallel_config
from sklearn import config_context
from sklearn.datasets import load_diabetes, load_iris
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

from starhull import InputError, StarClassifier, StarhullWarning, StarRegressor
from tests.estimators.doubles import Column, ColumnClassifier, columns, noisy_copies

IRIS = load_iris(return_X_y=True)
CLASSIFIERS = [("tree", DecisionTreeClassifier(random_state=0)), ("prior", DummyClassifier())]


@pytest.mark.parametrize("n_rare", [1, 2])
def test_a_rare_class_keeps_its_column_and_losses_stay_finite(n_rare):
    X, y = IRIS[0][:100], IRIS[1][:100].copy()
    y[:n_rare] = 2
    with pytest.warns(UserWarning, match="least populated class"):
        model = StarClassifier(CLASSIFIERS, cv=3).fit(X, y)
    assert np.isfinite(model.mixture_.risks).all()
    assert model.predict_proba(X).shape == (100, 3)


def test_a_class_missing_from_training_is_padded_by_label():
    X, y = IRIS
    model = StarClassifier([("bayes", GaussianNB())], cv=KFold(3), keep_predictions=True).fit(X, y)
    held_out = model.held_out_.predictions["bayes"]
    np.testing.assert_array_equal(held_out[np.arange(150), y], 0)
    np.testing.assert_allclose(
        held_out[50:100, [0, 2]], GaussianNB().fit(X[y != 1], y[y != 1]).predict_proba(X[y == 1])
    )
    assert model.mixture_.risk == pytest.approx(-np.log(1e-6 / 3))


def test_columns_are_aligned_by_label():
    X, y = np.array([[0.9], [0.2], [0.7], [0.4]]), ["yes", "no", "yes", "no"]
    reverse, plain = (FrozenEstimator(ColumnClassifier(reverse=r).fit(X, y)) for r in (True, False))
    model = StarClassifier([("reverse", reverse), ("plain", plain)]).fit(X, y)
    assert model.mixture_.risks[0] == model.mixture_.risks[1]
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], X[:, 0])


def test_frozen_members_with_text_labels_are_mixed_without_refitting():
    X, y = IRIS[0], np.array(["setosa", "versicolor", "virginica"])[IRIS[1]]
    fitted = {"bayes": GaussianNB(), "linear": LogisticRegression(max_iter=500)}
    frozen = [(name, FrozenEstimator(e.fit(X[::2], y[::2]))) for name, e in fitted.items()]
    before = {name: e.predict_proba(X) for name, e in fitted.items()}
    model = StarClassifier(frozen, keep_predictions=True).fit(X[1::2], y[1::2])
    np.testing.assert_allclose(model.predict_proba(X), model.mixture_.combine(before))
    np.testing.assert_array_equal(model.held_out_.rows, np.arange(75))
    assert not model.held_out_.splits.any()
    assert model.predict(X).dtype == y.dtype
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("labels", [["b", "a"], [True, False], [7, -3], [2.0, 1.0]])
def test_members_see_the_users_own_labels(labels):
    X, y = IRIS[0][:100], np.array(labels)[IRIS[1][:100]]
    model = StarClassifier(CLASSIFIERS).fit(X, y)
    assert model.estimators_[0].classes_.tolist() == sorted(labels)
    np.testing.assert_array_equal(model.predict(X), y, strict=True)


def test_the_loss_does_not_depend_on_the_dtype():
    X, y = np.zeros((2, 1)), [1, 0]
    pairs = [(t, FrozenEstimator(ColumnClassifier(dtype=t).fit(X, y))) for t in ("f4", "f8")]
    single, double = StarClassifier(pairs).fit(X, y).mixture_.risks
    assert single == double == pytest.approx(-np.log(5e-7 * (1 - 5e-7)) / 2)


def test_candidates_that_raise_or_predict_nan_are_left_out():
    X, y = noisy_copies()
    X[7, 2] = np.nan
    bad = [("raises", Column(most_rows=0)), ("nan", Column(2))]
    with pytest.warns(StarhullWarning, match=r"raises: MemoryError: too many rows\n  nan: pred"):
        model = StarRegressor(bad + columns(2)).fit(X, y)
    assert {entry.name: entry.failure for entry in model.leaderboard_[2:]} == {
        "raises": "MemoryError: too many rows",
        "nan": "predicted NaN or infinity",
    }
    assert np.isinf(model.mixture_.risks).tolist() == [True, True, False, False]
    assert np.isfinite(model.predict(X)).all()
    with pytest.raises(InputError, match=r"(?s)Every candidate failed.*too many rows.*NaN"):
        StarRegressor(bad).fit(X, y)


def test_identical_candidates_give_one_member():
    mixture = StarRegressor([("b", Column()), ("a", Column())]).fit(*noisy_copies()).mixture_
    assert (mixture.members, mixture.weights.tolist()) == (["b"], [1.0])


def test_candidates_worse_than_a_constant():
    X, y = noisy_copies(scales=(4, 5))
    model = StarRegressor(columns(2)).fit(X, y)
    assert model.mixture_.weights.sum() == pytest.approx(1)
    assert not model.honest_.beats_constant
    assert "Nothing beats the constant" in str(model.leaderboard_)


@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(4),
        RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        ShuffleSplit(4, test_size=0.4, random_state=0),
    ],
)
def test_predictions_are_kept_per_split_and_row(cv):
    X, y = noisy_copies()
    pairs = [*columns(1), ("mean", DummyRegressor())]
    held_out = StarRegressor(pairs, cv=cv, keep_predictions=True).fit(X, y).held_out_
    np.testing.assert_array_equal(held_out.predictions["c0"], X[held_out.rows, 0])
    for number, (train, test) in enumerate(cv.split(X)):
        entries = held_out.splits == number
        np.testing.assert_array_equal(held_out.rows[entries], test)
        np.testing.assert_allclose(held_out.predictions["mean"][entries], y[train].mean())


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_the_splitter(routing):
    X, y = noisy_copies()
    groups = np.array(list("abc") * 20)
    with config_context(enable_metadata_routing=routing):
        model = StarRegressor(columns(2), cv=GroupKFold(3), keep_predictions=True)
        held_out = model.fit(X, y, groups=groups).held_out_
    assert len(set(zip(groups[held_out.rows], held_out.splits, strict=True))) == 3


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_fit_and_the_choice(routing):
    X, y = noisy_copies()
    weights = np.where(abs(X[:, 1] - y) < abs(X[:, 0] - y), 50.0, 1.0)
    with config_context(enable_metadata_routing=routing):
        pairs = [*columns(2), ("mean", DummyRegressor())]
        for _, estimator in pairs if routing else []:
            estimator.set_fit_request(sample_weight=True)
        model = StarRegressor(pairs, cv=7, keep_predictions=True).fit(X, y, sample_weight=weights)
    assert model.mixture_.best == "c1"
    pooled = np.average((X[:, :2] - y[:, None]) ** 2, axis=0, weights=weights)
    np.testing.assert_allclose(model.mixture_.risks[:2], pooled)
    np.testing.assert_array_equal(model.named_estimators_.c1.weights_, weights)
    first_fold_mean = np.average(y[9:], weights=weights[9:])
    assert model.held_out_.predictions["mean"][0] == pytest.approx(first_fold_mean)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ties_go_to_the_first_and_splits_are_drawn_once(n_jobs):
    X, y = load_diabetes(return_X_y=True)
    pairs = [("z", Ridge(0.01)), ("y", KNeighborsRegressor())]
    pairs += [("x", Ridge(0.01)), ("w", KNeighborsRegressor())]
    cv = KFold(3, shuffle=True, random_state=np.random.RandomState(0))  # New splits on each call.
    with parallel_config("threading"):
        mixture = StarRegressor(pairs, cv=cv, n_jobs=n_jobs).fit(X, y).mixture_
    expected = StarRegressor(pairs, cv=KFold(3, shuffle=True, random_state=0)).fit(X, y).mixture_
    assert mixture.members == ["z", "y"]
    np.testing.assert_array_equal(mixture.risks[:2], mixture.risks[2:])
    np.testing.assert_array_equal(mixture.risks, expected.risks)
    np.testing.assert_array_equal(mixture.weights, expected.weights)


def test_noise_shows_no_skill():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(0.35, 0.65, size=(100, 200)), np.arange(100) % 2
    pairs = [(f"c{j}", FrozenEstimator(ColumnClassifier(j).fit(X, y))) for j in range(200)]
    model = StarClassifier(pairs).fit(X, y)
    assert model.mixture_.risk < np.log(2) - 0.02
    assert model.honest_.risk > model.mixture_.risk + 0.02
    assert not model.honest_.beats_constant
    assert "optimistic" in str(model.leaderboard_)


def test_candidates_of_weight_zero_are_never_refitted_kept_or_called():
    X, y = noisy_copies()
    pairs = [*columns(2), ("fails on all rows", Column(2, most_rows=59))]
    model = StarRegressor(pairs).fit(X, y)
    assert list(model.named_estimators_) == ["c0", "c1"]
    assert model.estimators_ == list(model.named_estimators_.values())
    np.testing.assert_allclose(model.predict(X[:, :2]), X[:, :2] @ model.mixture_.weights)
