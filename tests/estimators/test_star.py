import pickle
from threading import Event

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import hinge_loss, mean_poisson_deviance
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from starhull import InputError, StarClassifier, StarhullWarning, StarRegressor, load, save, star
from starhull.losses import Poisson, Softmax
from tests.estimators.doubles import Column, ColumnClassifier, columns, noisy_copies

IRIS = load_iris(return_X_y=True)
TWO_IRISES = IRIS[0][50:], IRIS[1][50:]
CLASSIFIERS = [("bayes", GaussianNB()), ("linear", LogisticRegression(max_iter=500))]


@pytest.mark.parametrize("data", [IRIS, TWO_IRISES])
@pytest.mark.parametrize("loss", ["log_loss", "brier"])
def test_equals_star_on_cross_val_predict(data, loss):
    X, y = data
    held_out = {n: cross_val_predict(e, X, y, cv=3, method="predict_proba") for n, e in CLASSIFIERS}
    expected = star(held_out, y, loss=loss)
    model = StarClassifier(CLASSIFIERS, loss=loss, cv=3).fit(X, y)
    assert model.mixture_.members == expected.members
    np.testing.assert_allclose(model.mixture_.risks, expected.risks)
    refitted = {name: e.predict_proba(X) for name, e in model.named_estimators_.items()}
    np.testing.assert_allclose(model.predict_proba(X), expected.combine(refitted), atol=1e-7)
    assert model.held_out_ is None
    assert not hasattr(model, "decision_function")


@pytest.mark.parametrize(
    "options",
    [
        {"max_models": 1},
        {"max_models": 3},
        {"max_models": None},
        {"q_penalty": 0.5},
        {"loss": "absolute_error"},
    ],
)
def test_options_reach_star(options):
    X, y = noisy_copies(scales=(0.4, 0.5, 0.6, 0.7))
    expected = star(X, y, **{"loss": "squared_error", **options})
    model = StarRegressor(columns(4), **options).fit(X, y)
    np.testing.assert_allclose(model.predict(X), expected.combine(X), atol=1e-6)


def test_members_are_clipped_to_the_target_range():
    X, y = noisy_copies()
    model = StarRegressor(columns(2), target_range=(-1, 1)).fit(X, y.clip(-1, 1))
    clipped = X[:, [int(name[1]) for name in model.mixture_.members]].clip(-1, 1)
    np.testing.assert_allclose(model.predict(X), clipped @ model.mixture_.weights)


def test_scores_are_mixed_under_the_hinge_loss():
    X, y = TWO_IRISES
    model = StarClassifier([("svm", LinearSVC()), ("bayes", GaussianNB())], loss="hinge").fit(X, y)
    margins = cross_val_predict(LinearSVC(), X, y, method="decision_function")
    assert model.mixture_.risks[0] == pytest.approx(hinge_loss(y, margins))
    np.testing.assert_array_equal(model.predict(X), np.where(model.decision_function(X) > 0, 2, 1))
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("data", [IRIS, TWO_IRISES])
def test_softmax_of_scores_is_the_log_loss_of_probabilities(data):
    by_scores = StarClassifier(CLASSIFIERS, loss=Softmax(), cv=3).fit(*data)
    by_probabilities = StarClassifier(CLASSIFIERS, cv=3).fit(*data)
    np.testing.assert_allclose(by_scores.mixture_.risks, by_probabilities.mixture_.risks, atol=1e-5)


def test_an_unseen_class_gets_the_lowest_score():
    model = StarClassifier(
        [("svm", LinearSVC())], loss=Softmax(), cv=KFold(3), keep_predictions=True
    )
    scores = model.fit(*IRIS).held_out_.predictions["svm"]
    np.testing.assert_array_equal(scores.argmin(axis=1), IRIS[1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (StarClassifier([*CLASSIFIERS, ("svm", LinearSVC())]), "'svm'.*CalibratedClassifierCV"),
        (StarClassifier(CLASSIFIERS, loss="hinge"), "for two classes"),
        (StarClassifier(CLASSIFIERS, loss="squared_error"), "cannot score classifiers"),
        (StarClassifier(CLASSIFIERS, loss="accuracy"), "Unknown loss"),
        (StarClassifier(CLASSIFIERS, max_models=0), "max_models"),
        (StarClassifier(CLASSIFIERS, cv=[]), "no splits"),
        (StarRegressor([("ridge", Ridge())], loss="log_loss"), "regressors predict means"),
        (StarRegressor([("ridge", Ridge())], loss=Poisson()), "'poisson'"),
        (StarRegressor([("ridge", Ridge())], target_range=(0, 1)), "target_range"),
    ],
)
def test_unusable_settings_are_refused_early(model, message):
    finished = []
    with pytest.raises(InputError, match=message):
        model.fit(*IRIS, on_progress=finished.append)
    assert all(fit.split == 0 for fit in finished)


@pytest.mark.parametrize("weights", [np.ones(59), -np.ones(60), np.zeros(60), np.ones((60, 2))])
def test_unusable_weights_are_refused(weights):
    with pytest.raises(InputError, match="sample_weight"):
        StarRegressor(columns(2)).fit(*noisy_copies(), sample_weight=weights)


def test_a_regressor_given_labels_points_to_the_classifier():
    with pytest.raises(InputError, match=r"'bad'.*StarClassifier"):
        StarRegressor(columns(1)).fit(np.ones((6, 1)), ["bad", "good"] * 3)


def test_predictions_outside_the_domain_of_the_loss_fail_one_candidate():
    X, y = np.array([[0.3, 1.5, -1.0], [0.6, 0.5, 1.0]] * 5), np.array([0, 1] * 5)
    with pytest.warns(StarhullWarning, match="wild: .*negative"):
        StarClassifier([("fine", ColumnClassifier(0)), ("wild", ColumnClassifier(1))]).fit(X, y)
    with pytest.warns(StarhullWarning, match="c2: .*loss is not finite"):
        StarRegressor(columns(3)).fit(X * [1, 1, 1e200], y)


@pytest.mark.parametrize("target_range", [None, (0, 3)])
def test_a_predicted_count_of_zero_is_floored(tmp_path, target_range):
    y = np.array([0, 0, 0, 2] * 25)
    X = y[:, None].astype(float)
    X[3] = 0
    model = StarRegressor(columns(1), loss="poisson", target_range=target_range).fit(X, y)
    assert model.mixture_.risk == pytest.approx(mean_poisson_deviance(y, X[:, 0].clip(5e-7)))
    np.testing.assert_allclose(model.predict([[-1], [0], [2]]), [5e-7, 5e-7, 2])

    model.set_params(estimators=[("tree", DecisionTreeRegressor())]).fit(y[:, None], y)
    save(model, tmp_path / "counts.starhull", X)
    np.testing.assert_allclose(load(tmp_path / "counts.starhull").predict([[0], [2]]), [5e-7, 2])


def test_a_member_that_fails_at_refit_is_replaced():
    X, y = noisy_copies(scales=(0.5, 0.6, 0.7))
    others, finished = columns(3)[1:], []
    model = StarRegressor([("greedy", Column(0, most_rows=59)), *others])
    with pytest.warns(StarhullWarning, match="greedy: MemoryError.*refitted"):
        model.fit(X, y, on_progress=finished.append)
    expected = StarRegressor(others).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))
    assert model.honest_ == expected.honest_
    assert sorted(fit.name for fit in finished if fit.split is None) == ["c1", "c2", "greedy"]


def test_frozen_and_unfitted_candidates_mix():
    X, y = noisy_copies()
    frozen = FrozenEstimator(Column(0).fit(X, y))
    model = StarRegressor([("frozen", frozen), ("c1", Column(1))]).fit(X, y, np.ones(60))
    assert model.named_estimators_.frozen is frozen
    assert frozen.weights_ is None
    np.testing.assert_allclose(model.predict(X), StarRegressor(columns(2)).fit(X, y).predict(X))


def test_a_frozen_candidate_may_know_more_classes_but_not_other_ones():
    X, y = IRIS
    wide, other = (FrozenEstimator(GaussianNB().fit(X, labels)) for labels in (y, y.astype(str)))
    with pytest.warns(StarhullWarning, match="other: .*not among those of y"):
        model = StarClassifier([("wide", wide), ("other", other)]).fit(*TWO_IRISES)
    np.testing.assert_allclose(model.predict_proba(X), wide.predict_proba(X))


def test_progress_is_reported_while_other_fits_still_run():
    reported, finished = Event(), []

    class Waiting(Column):
        def fit(self, X, y):
            assert reported.wait(20)
            return self

    def on_progress(fit):
        finished.append(fit)
        reported.set()

    model = StarRegressor([("waits", Waiting(0)), ("quick", Column(1))], cv=2, n_jobs=2)
    with parallel_config(backend="threading"):
        model.fit(*noisy_copies(), on_progress=on_progress)
    assert finished[0] == ("quick", 0, 1, 4, None)
    assert [(fit.done, fit.total) for fit in finished[1:]] == [
        (2, 4),
        (3, 4),
        (4, 4),
        (1, 2),
        (2, 2),
    ]


@pytest.mark.parametrize("library", [pd, pl])
def test_the_leaderboard_prints_and_converts(library):
    X, y = noisy_copies()
    with pytest.warns(StarhullWarning):
        model = StarRegressor([("broken", Column(9)), *columns(3)[::-1]]).fit(X, y)
    board = pickle.loads(pickle.dumps(model)).leaderboard_
    frame = library.DataFrame(board)
    assert list(frame.columns) == ["name", "loss", "weight", "fit_time", "predict_time", "failure"]
    assert list(frame["name"]) == ["c0", "c1", "c2", "broken"]
    np.testing.assert_allclose(frame["loss"], [*((X - y[:, None]) ** 2).mean(axis=0), np.inf])
    assert list(frame["weight"]) == [*model.mixture_.weights, 0, 0]
    lines = str(board).splitlines()
    assert lines[1].split()[:3] == ["c0", f"{board[0].loss:#.5g}", f"{board[0].weight:.3f}"]
    assert lines[4].startswith("broken    failed: IndexError")
    assert "Nothing beats" not in str(board)


def test_groups_need_not_be_sortable():
    X, y = IRIS
    names = np.array(["a", None, 3] * 50, dtype=object)
    model = StarClassifier(CLASSIFIERS)
    named, coded = (model.fit(X, y, groups=groups).honest_ for groups in (names, [0, 1, 2] * 50))
    assert named == coded


def test_a_frozen_candidate_takes_no_time_to_fit():
    model = StarRegressor([("frozen", FrozenEstimator(Ridge().fit(*IRIS)))]).fit(*IRIS)
    assert model.leaderboard_[0].fit_time == 0
