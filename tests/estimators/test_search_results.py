"""StarSearchCV reports what scikit-learn's searches report."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse, stats
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning, UnsetMetadataPassedError
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import get_scorer, make_scorer, max_error, mean_absolute_error
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    RandomizedSearchCV,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBRegressor

from starhull import InputError, StarSearchCV
from tests.estimators.doubles import Column, noisy_copies

X, LABELS = make_classification(90, 6, n_informative=4, flip_y=0.1, random_state=0)
NUMBERS = X[:, 0] * X[:, 1] + X[:, 2]
WEIGHTS = np.random.default_rng(0).integers(0, 4, 90).astype(float)
TREE, DEPTHS = DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3, None]}
ALPHAS = {"alpha": [0.1, 100]}
ATTRIBUTES = [
    *("best_index_", "best_score_", "n_splits_", "multimetric_", "classes_", "n_features_in_"),
    "feature_names_in_",
]
METHODS = [
    *("predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples"),
    *("transform", "inverse_transform", "best_params_", "best_estimator_", "refit_time_"),
]


def compare(estimator, grid, data, fit_params=None, kind=GridSearchCV, **options):
    """Fits both searches, checks that they agree, also in the kinds of warning, and gives ours."""
    searches, kinds = [], []
    for make in (kind, StarSearchCV):
        with warnings.catch_warnings(record=True, action="always") as caught:
            search = make(estimator, grid, **{"cv": 3} | options)
            searches.append(search.fit(*data, **fit_params or {}))
        kinds.append({warning.category for warning in caught})
    assert kinds[0] == kinds[1]
    theirs, ours = searches
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        actual = ours.cv_results_[key]
        if key.startswith("param"):
            assert repr(list(actual)) == repr(list(expected))
        elif not key.endswith("_time"):
            np.testing.assert_array_equal(actual, expected, err_msg=key)
        if key != "params":
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), key
    for name in ATTRIBUTES:
        np.testing.assert_equal(getattr(ours, name, None), getattr(theirs, name, None), name)
    assert [hasattr(ours, name) for name in METHODS] == [hasattr(theirs, name) for name in METHODS]
    for name in ("best_params_", "best_estimator_", "scorer_"):
        assert repr(getattr(ours, name, None)) == repr(getattr(theirs, name, None))
    for method in ("predict", "transform"):
        if hasattr(theirs, method):
            actual = getattr(ours.best_estimator_, method)(data[0])
            np.testing.assert_array_equal(actual, getattr(theirs, method)(data[0]))
    return ours


def two_metrics(estimator, X, y):
    return {
        "hits": np.mean(estimator.predict(X) == y),
        "auc": get_scorer("roc_auc")(estimator, X, y),
    }


OPTIONS = {
    "default": {},
    "train scores": {"scoring": "roc_auc", "return_train_score": True},
    "list": {"scoring": ["accuracy", "neg_log_loss"], "refit": "neg_log_loss"},
    "dict": {"scoring": {"a": "f1", "b": get_scorer("recall")}, "refit": False},
    "callable": {"scoring": lambda e, X, y: np.float32(e.predict_proba(X)[0, 0])},
    "callable dict": {"scoring": two_metrics, "refit": "auc", "return_train_score": True},
    "callable refit": {"scoring": ["f1", "roc_auc"], "refit": lambda results: np.int64(2)},
    "no refit": {"refit": False},
    "overlapping splits": {"cv": ShuffleSplit(2, random_state=0), "scoring": "f1"},
    "ordered splits": {"cv": TimeSeriesSplit(2), "scoring": "f1"},
    "one split": {"cv": [(np.arange(60), np.arange(60, 90))], "pre_dispatch": 1},
}


@pytest.mark.parametrize("case", OPTIONS)
def test_options(case):
    assert compare(TREE, DEPTHS, (X, LABELS), **OPTIONS[case]).mixture_ is not None


def test_lists_of_grids_with_estimators_as_values():
    bayes, knn = GaussianNB(), KNeighborsClassifier()
    grids = [
        {"scale": ["passthrough", StandardScaler()], "model": [bayes]},
        {"model": [knn], "model__n_neighbors": [3, 9], "model__weights": ["distance"]},
        {"model": [bayes], "model__priors": [(0.5, 0.5), (0.3, 0.7)]},
    ]
    pipeline = Pipeline([("scale", StandardScaler()), ("model", "passthrough")])
    search = compare(pipeline, grids, (X, LABELS), scoring="neg_log_loss")
    assert len(search.mixture_.members) == 2
    assert not hasattr(bayes, "classes_")
    assert knn.n_neighbors == 5


def test_distributions():
    space = {"alpha": stats.loguniform(0.01, 100), "fit_intercept": [True, False]}
    options = {"n_iter": 3, "random_state": 4}
    search = compare(Ridge(), space, (X, NUMBERS), kind=RandomizedSearchCV, **options)
    by_keyword = StarSearchCV(Ridge(), param_distributions=space, random_state=4, cv=2)
    drawn = by_keyword.fit(X, NUMBERS).cv_results_["params"]
    assert (len(drawn), drawn[:3]) == (10, search.cv_results_["params"])


CONTAINERS = {
    "pandas": lambda: (
        pd.DataFrame(X, columns=list("abcdef")),
        pd.Series(LABELS).map("ny".__getitem__),
    ),
    "polars": lambda: (pl.DataFrame(X), pl.Series(LABELS)),
    "sparse": lambda: (sparse.coo_array(X), LABELS),
    "lists": lambda: (X.tolist(), LABELS.tolist()),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container):
    data = CONTAINERS[container]()
    search = compare(TREE, DEPTHS, data, scoring="roc_auc")
    assert set(search.predict(data[0])) == set(data[1])


def test_precomputed_kernels():
    grid = {"C": [0.01, 1]}
    search = compare(SVC(kernel="precomputed"), grid, (X @ X.T, LABELS), return_train_score=True)
    direct = StarSearchCV(SVC(kernel="linear"), grid, cv=3).fit(X, LABELS)
    assert search.mixture_.risk == pytest.approx(direct.mixture_.risk, rel=1e-3)
    with pytest.raises(ValueError, match="must be square"):
        search.fit(X @ X[:70].T, LABELS)


@pytest.mark.parametrize("error_score", [np.nan, -5])
@pytest.mark.parametrize("scoring", [None, "list", "callable"])
def test_failed_fits(error_score, scoring):
    options = {"list": OPTIONS["list"], "callable": OPTIONS["callable dict"]}.get(scoring, {})
    search = compare(
        TREE, {"max_depth": [-1, 1, 2]}, (X, LABELS), error_score=error_score, **options
    )
    assert "max_depth" in search.leaderboard_[-1].failure


def test_failed_scores():
    def shallow_only(estimator, X, y):
        return 1 / (3 - (estimator.max_depth or 0))

    compare(TREE, DEPTHS, (X, LABELS), scoring={"a": "f1", "b": shallow_only}, refit="a")
    with pytest.raises(ZeroDivisionError):
        StarSearchCV(TREE, DEPTHS, scoring=shallow_only, error_score="raise").fit(X, LABELS)


def test_errors_that_stop_the_search():
    data = noisy_copies()
    with pytest.raises(MemoryError):
        StarSearchCV(Column(), {"most_rows": [99, 1]}, error_score="raise").fit(*data)
    with pytest.raises(ValueError, match=r"(?s)All the 5 fits failed.*too many rows"):
        StarSearchCV(Column(), {"most_rows": [1]}).fit(*data)
    with pytest.raises(MemoryError):  # The winner fails only on all rows.
        StarSearchCV(Column(), {"most_rows": [59]}).fit(*data)
    with pytest.warns(FitFailedWarning, match="5 fits failed out of a total of 10"):
        StarSearchCV(Column(), {"most_rows": [99, 1]}, error_score=0).fit(*data)


SCORINGS = {
    "default": {},
    "name": {"scoring": "neg_mean_absolute_error"},
    "unweighted metric": {"scoring": make_scorer(max_error, greater_is_better=False)},
    "unweighted callable": {"scoring": lambda e, X, y: e.predict(X).max()},
    "one of each": {"scoring": ["r2", "neg_max_error"], "refit": "r2", "return_train_score": True},
}


@pytest.mark.parametrize("case", SCORINGS)
def test_weights_and_groups_without_routing(case):
    params = {"sample_weight": WEIGHTS, "groups": np.arange(90) % 7}
    compare(Ridge(), ALPHAS, (X, NUMBERS), params, cv=GroupKFold(3), **SCORINGS[case])


@config_context(enable_metadata_routing=True)
def test_weights_and_groups_with_routing():
    scorer = make_scorer(mean_absolute_error, greater_is_better=False)
    scorer.set_score_request(sample_weight="worth")
    params = {"sample_weight": WEIGHTS, "worth": WEIGHTS[::-1], "groups": np.arange(90) % 7}
    ridge = Ridge().set_fit_request(sample_weight=True)
    for options in ({"scoring": scorer}, {"scoring": {"a": scorer}, "refit": "a"}):
        search = compare(ridge, ALPHAS, (X, NUMBERS), params, cv=GroupKFold(3), **options)
        expected = -mean_absolute_error(NUMBERS, search.predict(X), sample_weight=WEIGHTS)
        assert search.score(X, NUMBERS, worth=WEIGHTS) == pytest.approx(expected)
    unset = Ridge().set_fit_request(sample_weight=None)
    with pytest.raises(UnsetMetadataPassedError):
        StarSearchCV(unset, ALPHAS).fit(X, NUMBERS, sample_weight=WEIGHTS)


UNMIXABLE = {
    "clusterer": (KMeans(n_init=1, random_state=0), {"n_clusters": [2, 3]}, (X,)),
    "clusterer with y": (KMeans(n_init=1, random_state=0), {"n_clusters": [2, 3]}, (X, LABELS)),
    "transformer": (PCA(), {"n_components": [1, 2]}, (X,)),
    "two targets": (Ridge(), ALPHAS, make_regression(30, 4, n_targets=2, random_state=0)),
    "two labels a row": (TREE, DEPTHS, (X, np.column_stack([LABELS, NUMBERS > 0]))),
}


@pytest.mark.parametrize("case", UNMIXABLE)
def test_the_winner_serves_where_nothing_can_be_mixed(case):
    estimator, grid, data = UNMIXABLE[case]
    search = compare(estimator, grid, data)
    assert (search.mixture_, search.estimators_) == (None, [search.best_estimator_])
    assert search.score(*data) == search.best_estimator_.score(*data)
    method = "predict" if hasattr(search, "predict") else "transform"
    expected = getattr(search.best_estimator_, method)(data[0])
    np.testing.assert_array_equal(getattr(search, method)(data[0]), expected)
    with pytest.raises(InputError, match="could not mix"):
        search.frontier()
    with pytest.raises(InputError, match="latency_budget applies to mixtures"):
        search.set_params(latency_budget=1).fit(*data)


def test_a_column_of_targets_keeps_its_shape():
    pipeline = Pipeline([("model", LinearRegression())])
    grid = {"model": [LinearRegression(), KNeighborsRegressor(1)]}
    search = compare(pipeline, grid, (X, NUMBERS[:, None]))
    assert (len(search.estimators_), search.predict(X).shape) == (2, (90, 1))


def test_lightgbm():
    model = LGBMClassifier(n_estimators=15, min_child_samples=3, n_jobs=1, verbose=-1)
    grid = {"num_leaves": [2, 16], "learning_rate": [0.3]}
    frame = pd.DataFrame(X, columns=list("abcdef"))
    search = compare(
        model, grid, (frame, LABELS), {"sample_weight": WEIGHTS}, scoring="neg_log_loss"
    )
    assert search.mixture_.risk < search.mixture_.risks.min()


def test_xgboost():
    model = XGBRegressor(n_estimators=15, n_jobs=1, early_stopping_rounds=3)
    params = {"eval_set": [(X[:20], NUMBERS[:20])], "verbose": False}
    search = compare(model, {"max_depth": [1, 2, 6]}, (X, NUMBERS), params)
    by_member = [member.predict(X) for member in search.estimators_]
    assert len(by_member) == 2
    np.testing.assert_allclose(search.predict(X), search.mixture_.weights @ by_member)


def test_recording_cannot_change_a_score():
    def meddler(estimator, X, y):
        before = estimator.predict(X)
        before -= pickle.loads(pickle.dumps(estimator)).predict(X) / 2
        X[:, 0] = 0
        return -np.std(estimator.predict(X) - before)

    pipeline = make_pipeline(StandardScaler(), Ridge())
    grid = {"ridge__alpha": [0.1, 100]}
    search = compare(pipeline, grid, (X, NUMBERS), scoring={"m": meddler}, refit=False)
    plain = StarSearchCV(pipeline, grid, cv=3).fit(X, NUMBERS)
    np.testing.assert_array_equal(search.mixture_.risks, plain.mixture_.risks)


def test_verbose(capsys):
    lines = []
    for verbose in (0, 1, 3):
        StarSearchCV(Column(), {"index": [0]}, cv=2, verbose=verbose).fit(*noisy_copies())
        lines.append(capsys.readouterr().out.splitlines())
    assert lines[:2] == [[], ["Fitting 2 folds for each of 1 candidates, totalling 2 fits"]]
    assert lines[2][2].startswith("[CV 2/2] END index=0; test score=0.")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"param_grid": None}, InputError, "either param_grid or param_distributions"),
        ({"param_grid": []}, InputError, "no candidates"),
        ({"param_grid": {"alpha": stats.uniform()}}, TypeError, "give n_iter"),
        ({"param_grid": {"depth": [1]}}, ValueError, "Invalid parameter 'depth'"),
        ({"n_iter": 0}, InputError, "n_iter"),
        ({"error_score": "warn"}, InputError, "a number or 'raise'"),
        ({"scoring": ["r2"]}, InputError, "refit must be set"),
        ({"scoring": lambda e, X, y: {"a": 1}}, InputError, "refit must be set"),
        ({"scoring": lambda e, X, y: [1]}, InputError, "must return a number"),
        ({"refit": lambda results: 0.0}, TypeError, "not an integer"),
        ({"refit": lambda results: -1}, IndexError, "out of range"),
        ({"loss": "log_loss"}, InputError, "regressors predict means"),
        ({"max_models": 0}, InputError, "max_models"),
        ({"costs": [1]}, InputError, "one for each candidate"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        StarSearchCV(Ridge(), ALPHAS, cv=2).set_params(**options).fit(X, NUMBERS)


# Some checks give one class, or one row to a fold.
@pytest.mark.filterwarnings("ignore:The winner is served alone")
@pytest.mark.filterwarnings("ignore:One or more of the test scores are non-finite")
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # check_cv, of infinite y
@parametrize_with_checks(
    [
        StarSearchCV(tree, {"max_depth": [2, 5]}, cv=2, error_score="raise")
        for tree in (TREE, DecisionTreeRegressor(random_state=0))
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
