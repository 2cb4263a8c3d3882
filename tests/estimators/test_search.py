"""What StarSearchCV serves, and the `scoring` rule that it shares with the other estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy.special import expit
from sklearn import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import starhull
from starhull import InputError, StarClassifier, StarhullWarning, StarRegressor, StarSearchCV
from tests.estimators.doubles import Column, ColumnClassifier, columns, noisy_copies
from tests.internals import spill_to_disk
from tests.logistic import logistic_regression

INDICES = {"index": [0, 1, 2]}
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)


def labelled(n_classes=2):
    X, y = make_classification(150, 6, n_informative=4, n_classes=n_classes, random_state=1)
    return X, np.array(["c", "a", "b"])[y]


def families(*models, **options):
    return StarSearchCV(Pipeline([("model", models[0])]), {"model": models}, cv=3, **options)


def one_outlier_a_fold():
    """Column 0 is exact on most rows, column 1 has the lower squared error, and 2 is bad."""
    X, y = noisy_copies(scales=(0, 0.5, 3))
    X[::12, 0] += 3
    return X, y


class Counted(Column):
    fits = 0

    def fit(self, X, y):
        Counted.fits += 1
        return super().fit(X, y)


def test_the_mixture_is_the_star_of_the_held_out_predictions():
    X, y = labelled(3)
    models = LogisticRegression(), GaussianNB(), KNeighborsClassifier()
    search = families(*models).fit(X, y)
    held_out = [cross_val_predict(m, X, y, cv=3, method="predict_proba") for m in models]
    expected = starhull.star(held_out, y)
    assert len(expected.members) == 2
    assert search.mixture_.members == expected.members
    mixed = expected.combine([clone(m).fit(X, y).predict_proba(X) for m in models])
    np.testing.assert_allclose(search.predict_proba(X), mixed, atol=1e-7)
    np.testing.assert_array_equal(search.predict(X), search.classes_[mixed.argmax(axis=1)])
    assert search.score(X, y) == accuracy_score(y, search.predict(X))
    twin = StarClassifier([(f"m{i}", m) for i, m in enumerate(models)], cv=3).fit(X, y)
    assert vars(search.honest_) == pytest.approx(vars(twin.honest_))


def test_the_winner_is_fitted_once_and_other_candidates_never():
    Counted.fits = 0
    X, y = noisy_copies()
    search = StarSearchCV(Counted(), INDICES, cv=2, max_models=2).fit(X, y)
    assert Counted.fits == 6 + 2
    assert search.named_estimators_[search.best_index_] is search.best_estimator_
    assert search.score(X, y) == r2_score(
        y, X[:, search.mixture_.members] @ search.mixture_.weights
    )


def test_without_refit_the_mixture_is_only_chosen():
    search = StarSearchCV(Counted(), INDICES, cv=2).fit(*noisy_copies())
    Counted.fits = 0
    search.set_params(refit=False).fit(*noisy_copies())
    assert (Counted.fits, sorted(search.mixture_.members)) == (6, [0, 1])
    assert not any(hasattr(search, name) for name in ("best_estimator_", "estimators_", "predict"))
    with pytest.raises(AttributeError, match="refit=False"):
        search.certify(*noisy_copies())


def test_a_mixture_that_scores_lower_gives_way_to_the_winner_by_scoring():
    X, y = one_outlier_a_fold()
    search = StarSearchCV(Column(), INDICES, scoring="neg_median_absolute_error").fit(X, y)
    assert (search.mixture_.best, search.best_index_, search.mixture_.members) == (1, 0, [0])
    assert search.mixture_.risk == search.mixture_.risks[0]
    np.testing.assert_array_equal(search.predict(X), X[:, 0])
    assert "The winner is served alone: the mixture's held-out score is" in str(search.leaderboard_)

    search.set_params(scoring=["neg_median_absolute_error", "r2"], refit="r2").fit(X, y)
    assert search.mixture_.members == [1, 0]
    r2 = [r2_score(y[test], search.predict(X[test])) for _, test in KFold().split(X)]
    assert f"held-out r2 is {np.mean(r2):.5g}" in str(search.leaderboard_)
    assert search.score(X, y) == r2_score(y, search.predict(X))
    assert search.set_params(refit=lambda results: 0).fit(X, y).mixture_.members == [0]


def test_scoring_guards_a_regressor():
    X, y = one_outlier_a_fold()
    pairs = columns(2)
    X[:, 1] = y + np.where(np.arange(60) % 12 == 1, 4, 0.1)
    assert len(StarRegressor(pairs, scoring="r2").fit(X, y).estimators_) == 2
    model = StarRegressor(pairs, scoring="neg_median_absolute_error").fit(X, y)
    assert (model.mixture_.members, list(model.named_estimators_)) == (["c0"], ["c0"])
    assert "served alone" in str(model.leaderboard_)
    # Under these weights the winner's median error is its outlier, which mixing shrinks.
    weights = np.tile([1.2, 1.0, *[0.0] * 10], 5)
    assert len(model.fit(X, y, sample_weight=weights).estimators_) == 2
    with pytest.raises(InputError, match="one scorer"):
        StarRegressor(pairs, scoring=["r2"]).fit(X, y)


def test_scoring_guards_a_classifier():
    y = np.arange(100) % 2
    timid = 0.45 + 0.1 * y  # It ranks perfectly.
    bold = np.where(np.arange(100) % 10 < 2, 0.999 - 0.998 * y, 0.001 + 0.998 * y)
    X, pairs = np.column_stack([timid, bold]), [(f"c{i}", ColumnClassifier(i)) for i in (0, 1)]
    free = StarClassifier(pairs).fit(X, y)
    guarded = StarClassifier(pairs, scoring="roc_auc").fit(X, y)
    assert roc_auc_score(y, free.predict_proba(X)[:, 1]) < 1
    assert guarded.mixture_.members == ["c0"]


@pytest.mark.parametrize(
    "scoring", [lambda e, X, y: -e.index, lambda e, X, y: r2_score(y[:5], e.predict(X[:5]))]
)
def test_a_scorer_that_cannot_score_a_mixture(scoring):
    search = StarSearchCV(Column(), INDICES, scoring=scoring, error_score="raise")
    with pytest.warns(StarhullWarning, match="scoring fails on a mixture"):
        search.fit(*noisy_copies())
    assert search.estimators_ == [search.best_estimator_]
    assert search.score(*noisy_copies()) == scoring(search.best_estimator_, *noisy_copies())


def test_a_tie_in_the_loss_goes_to_the_winner():
    X, y = labelled()
    search = StarSearchCV(FixedThresholdClassifier(GaussianNB()), {"threshold": [1.0, 0.4]}, cv=2)
    assert search.fit(X, y).mixture_.members == [1]
    np.testing.assert_array_equal(search.predict(X), search.best_estimator_.predict(X))


def test_margins_are_mixed_where_there_are_no_probabilities():
    X, y = labelled()
    search = StarSearchCV(SVC(C=10), {"gamma": [0.01, 0.3]}, cv=3).fit(X, y)
    margins = search.mixture_.weights @ [m.decision_function(X) for m in search.estimators_]
    assert len(search.estimators_) == 2
    np.testing.assert_allclose(search.decision_function(X), margins)
    np.testing.assert_array_equal(search.predict(X), search.classes_[(margins > 0) * 1])
    with pytest.warns(StarhullWarning, match="served alone.*SVC has no predict_proba"):
        search.set_params(loss="log_loss").fit(X, y)
    assert search.mixture_ is None


def test_margins_of_pairs_are_not_taken_for_those_of_classes():
    X, y = labelled(3)
    search = families(SVC(decision_function_shape="ovo"), SVC(C=0.01))
    with pytest.warns(StarhullWarning, match="served alone.*pairs of classes"):
        search.fit(X, y)
    np.testing.assert_array_equal(search.predict(X), SVC().fit(X, y).predict(X))


def test_unlabelled_rows_are_not_a_class():
    X, y = labelled()
    y = np.where(np.arange(150) % 4, y == "a", -1)
    with pytest.warns(StarhullWarning, match="served alone.*classes"):
        search = families(SelfTrainingClassifier(GaussianNB())).fit(X, y)
    assert search.predict_proba(X).shape == (150, 2)


def test_probabilities_and_margins_agree():
    X, y = labelled()
    for partner, takes in [(TREE, "probabilities"), (RidgeClassifier(), "scores")]:
        search = families(logistic_regression(C=1e4), partner, refit=lambda results: 0).fit(X, y)
        np.testing.assert_allclose(np.exp(search.predict_log_proba(X)), search.predict_proba(X))
        assert search.mixture_.loss.takes == takes
        assert len(search.estimators_) == 2
        np.testing.assert_allclose(
            expit(search.decision_function(X)), search.predict_proba(X)[:, 1]
        )


def test_a_class_that_a_fold_lacks():
    X, y = labelled()
    y[0] = "z"
    search = families(GaussianNB(), TREE).set_params(cv=KFold(3)).fit(X, y)
    assert np.isfinite(search.mixture_.risks).all()
    assert search.predict_proba(X).shape == (150, 3)


def test_a_partner_that_fails_on_all_rows_is_replaced():
    grid = [{"index": [0, 2]}, {"index": [1], "most_rows": [59]}]
    with pytest.warns(StarhullWarning, match="2: MemoryError.*when refitted"):
        search = StarSearchCV(Column(), grid).fit(*noisy_copies(scales=(0.4, 0.6, 0.9)))
    assert search.mixture_.members == [0, 1]


def test_weights_reach_the_choice():
    X, y = noisy_copies()
    weights = np.arange(60.0) ** 2
    expected = starhull.star(X, y, "squared_error", weights).risk
    bare = StarSearchCV(Column(), INDICES).fit(X, y, sample_weight=weights)
    piped = StarSearchCV(make_pipeline(Column()), {"column__index": [0, 1, 2]})
    piped.fit(X, y, column__sample_weight=weights)
    assert (bare.mixture_.risk, piped.mixture_.risk) == pytest.approx((expected, expected))


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_held_out_rows_are_transformed_and_searched_once(scoring):
    calls = []

    class Neighbours(KNeighborsClassifier):
        def kneighbors(self, X, **options):
            calls.append("search")
            return super().kneighbors(X, **options)

    note = FunctionTransformer(lambda X: calls.append(len(X)) or X + 0)
    pipeline = make_pipeline(note, Neighbours(algorithm="kd_tree"))
    search = StarSearchCV(pipeline, {}, cv=3, scoring=scoring, refit=False).fit(*labelled())
    assert calls == [100, 50, "search"] * 3
    plain = StarClassifier([("knn", KNeighborsClassifier())], cv=3).fit(*labelled())
    assert search.mixture_.risk == plain.mixture_.risk


def test_a_latency_budget():
    X, y = one_outlier_a_fold()
    search = StarSearchCV(Column(), INDICES, costs=[5, 2, 1], latency_budget=3)
    search.set_params(scoring="neg_median_absolute_error", keep_predictions=True).fit(X, y)
    assert search.best_index_ == 0
    assert 0 not in search.mixture_.members
    assert search.mixture_.cost <= 3
    assert [point.cost for point in search.frontier()[:2]] == [2, 7]
    search.set_params(costs=lambda params: 3 - params["index"], latency_budget=1).fit(X, y)
    np.testing.assert_array_equal(search.predict(X), X[:, 2])


@pytest.mark.parametrize("y", [noisy_copies()[1], noisy_copies()[0]], ids=["mixed", "alone"])
def test_a_time_limit_leaves_candidates_unscored(y):
    search = StarSearchCV(DecisionTreeRegressor(), {"max_depth": [1, 2, 3]}, time_limit=1e-9, cv=2)
    with pytest.warns(StarhullWarning, match="1, 2: not cross-validated within the time limit"):
        search.set_params(error_score=0).fit(noisy_copies()[0], y)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True, True]
    assert search.predict(noisy_copies()[0]).shape == y.shape


def test_a_cache_repeats_no_fit_until_the_scoring_changes(tmp_path):
    search = StarSearchCV(Counted(), INDICES, cv=2, cache=tmp_path, scoring="r2")
    first = clone(search).fit(*noisy_copies())
    Counted.fits = 0
    search.fit(*noisy_copies())
    assert Counted.fits == 0
    np.testing.assert_equal(search.cv_results_, first.cv_results_)
    np.testing.assert_array_equal(search.mixture_.weights, first.mixture_.weights)
    assert search.set_params(scoring="neg_max_error").fit(*noisy_copies()).best_score_ < 0


def test_threads_and_spilling_change_nothing(monkeypatch):
    X, y = labelled(3)
    search = families(GaussianNB(), KNeighborsClassifier(), scoring="neg_log_loss")
    expected = search.fit(X, y).predict_proba(X)
    spill_to_disk(monkeypatch)
    with parallel_config("threading"):
        search.set_params(n_jobs=2, keep_predictions=True).fit(X, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), expected)


def test_leaderboard_and_certificates():
    X, y = noisy_copies(200)
    search = StarSearchCV(Column(), INDICES, target_range=(-4, 4), keep_predictions=True)
    search.fit(X[:100], y[:100])
    table = pd.DataFrame(search.leaderboard_)
    assert table["params"].tolist() == [{"index": name} for name in table["name"]]
    assert str(search.leaderboard_).splitlines()[3].endswith("index=2")
    assert search.certify(X[100:], y[100:]).kind == "finite-sample"
    assert search.certify_held_out().excess > 0
    assert search.predict(np.full((1, 3), 9)) == pytest.approx(4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("models", "method", "n_members"),
    [
        ((LogisticRegression(), TREE), "predict_proba", 2),
        ((logistic_regression(C=1e4), RidgeClassifier()), "predict_proba", 2),
        ((RidgeClassifier(), logistic_regression(C=1e4)), "decision_function", 2),
        ((TREE,), "predict_proba", 1),
    ],
)
def test_saving_classifiers(models, method, n_members, n_classes, tmp_path):
    X, y = labelled(n_classes)
    search = families(*models, refit=lambda results: 0).fit(X, y)
    assert len(search.estimators_) == n_members
    starhull.save(search, tmp_path / "model", X)
    model = starhull.load(tmp_path / "model")
    np.testing.assert_allclose(getattr(model, method)(X), getattr(search, method)(X), atol=1e-9)
    np.testing.assert_array_equal(model.predict(X), search.predict(X))


def test_saving_a_regressor(tmp_path):
    X, y = noisy_copies()
    search = StarSearchCV(DecisionTreeRegressor(random_state=0), {"max_depth": [2, 9]}).fit(X, y)
    assert len(search.estimators_) == 2
    starhull.save(search, tmp_path / "model")
    np.testing.assert_allclose(starhull.load(tmp_path / "model").predict(X), search.predict(X))
