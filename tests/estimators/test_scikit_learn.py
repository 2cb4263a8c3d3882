"""The estimators keep scikit-learn's conventions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import clone, config_context
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from starhull import InputError, StarClassifier, StarhullWarning, StarRegressor
from tests.estimators.doubles import Column, columns, noisy_copies


# Ridge cannot take NaN, nor a tree 64-bit sparse indices.
@pytest.mark.filterwarnings("ignore:Some candidates were left out")
@parametrize_with_checks(
    [
        StarClassifier(
            [
                ("stump", DecisionTreeClassifier(max_depth=1, random_state=0)),
                ("tree", DecisionTreeClassifier(max_depth=3, random_state=0)),
            ],
            cv=2,
        ),
        StarRegressor(
            [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=2, random_state=0))], cv=2
        ),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_nested_parameters():
    pairs = [("ridge", Ridge()), ("column", Column()), ("spare", Column(2))]
    model = StarRegressor(pairs)
    model.set_params(ridge__alpha=3, column=Column(1), column__most_rows=99, spare="drop", cv=2)
    params = clone(model).get_params()
    assert [params[key] for key in ("ridge__alpha", "column__index", "column__most_rows")] == [
        3,
        1,
        99,
    ]
    assert pairs[1][1].index == 0
    assert model.fit(*noisy_copies()).mixture_.names == ["ridge", "column"]
    assert not hasattr(pairs[0][1], "coef_")


def test_inside_a_grid_search():
    search = GridSearchCV(StarRegressor(columns(1), cv=2), {"c0__index": [2, 0]}, cv=2)
    assert search.fit(*noisy_copies()).best_params_ == {"c0__index": 0}


@config_context(enable_metadata_routing=True)
def test_routing_through_an_outer_estimator():
    X, y = noisy_copies()
    pairs = [
        ("c0", Column(0).set_fit_request(sample_weight=True)),
        ("c1", Column(1).set_fit_request(sample_weight=False)),
    ]
    model = StarRegressor(pairs, cv=GroupKFold(2)).set_fit_request(sample_weight=True)
    params = {"sample_weight": np.arange(1.0, 61), "groups": np.arange(60) % 5}
    scores = cross_validate(
        model.set_score_request(sample_weight=False),
        X,
        y,
        params=params,
        cv=2,
        return_estimator=True,
    )
    members = scores["estimator"][0].named_estimators_
    np.testing.assert_array_equal(members.c0.weights_, np.arange(31, 61))
    assert members.c1.weights_ is None
    with pytest.raises(UnsetMetadataPassedError):
        StarRegressor(columns(2)).fit(X, y, sample_weight=np.ones(60))


def test_weights_reach_a_pipelines_last_step():
    X, y = noisy_copies()
    model = StarRegressor([("pipe", make_pipeline(StandardScaler(), Column()))])
    model.fit(X, y, sample_weight=list(range(60)))
    np.testing.assert_array_equal(model.estimators_[0][-1].weights_, np.arange(60))


def test_a_candidate_that_takes_no_weights_is_named():
    with pytest.warns(StarhullWarning, match="'knn'.* fitted unweighted"):
        StarRegressor([("knn", KNeighborsRegressor())]).fit(*noisy_copies(), np.ones(60))


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_reach_the_candidates(library):
    X = library.DataFrame({"town": list("abc") * 10, "size": np.arange(30.0)})
    y = library.Series([1.0, 5.0, 9.0] * 10)
    if library is pd:
        X.index = y.index = np.arange(30)[::-1]
    encode = make_column_transformer((OneHotEncoder(), ["town"]))
    model = StarRegressor([("ridge", make_pipeline(encode, Ridge(1e-9)))]).fit(X, y)
    assert model.honest_.risk < 1e-6
    assert model.feature_names_in_.tolist() == ["town", "size"]


def test_reordered_columns_are_refused():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = StarClassifier([("bayes", GaussianNB())]).fit(X, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[X.columns[::-1]])


def test_lists_of_text():
    X, y = ["good film", "bad film", "so good", "very bad"] * 5, ["+", "-"] * 10
    model = StarClassifier([("words", make_pipeline(CountVectorizer(), MultinomialNB()))]).fit(X, y)
    assert model.predict(["bad", "good"]).tolist() == ["-", "+"]
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_input_gives_the_dense_result(container):
    X, y = load_iris(return_X_y=True)
    model = StarClassifier([("bayes", MultinomialNB())])
    expected = model.fit(X, y).mixture_.risk
    assert model.fit(container(X), y).mixture_.risk == pytest.approx(expected)


def test_precomputed_kernels_are_cut_both_ways():
    X, y = noisy_copies()
    direct = StarRegressor([("kernel", KernelRidge())]).fit(X, y)
    model = StarRegressor([("kernel", KernelRidge(kernel="precomputed"))]).fit(X @ X.T, y)
    assert model.mixture_.risk == pytest.approx(direct.mixture_.risk)
    np.testing.assert_allclose(model.predict(X[:5] @ X.T), direct.predict(X[:5]))


@pytest.mark.parametrize(
    ("estimators", "message"),
    [
        ([], "list of .name, estimator. pairs"),
        ([Ridge()], "list of .name, estimator. pairs"),
        ([("a", "drop")], "not dropped"),
        ([("a", Ridge()), ("a", Ridge())], "Rename"),
        ([("a__b", Ridge())], "Rename"),
        ([("cv", Ridge())], "Rename"),
        ([("a", Ridge)], "instance of a scikit-learn regressor"),
        ([("a", GaussianNB())], "instance of a scikit-learn regressor"),
    ],
)
def test_malformed_candidates(estimators, message):
    with pytest.raises(InputError, match=message):
        StarRegressor(estimators).fit(*noisy_copies())
