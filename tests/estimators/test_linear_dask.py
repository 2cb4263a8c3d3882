"""Linear models on Dask arrays equal those in memory, and never gather the rows."""

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from starhull import InputError, LinearClassifier, LinearRegressor, OnlineRegressor, losses
from starhull.solvers import _path
from tests.internals import use_preconditioner
from tests.solvers.oracle import estimator, make_data, objective

pytestmark = pytest.mark.usefixtures("synchronous_dask")
SMOOTH = ["logistic", "softmax", "squared", "huber"]


def cut(X):
    return da.from_array(X, chunks=((1, 0, len(X) - 31, 30), 3))


def assert_same_fit(model, X, y, *columns, partitioned=None):
    spread = clone(model).fit(cut(X) if partitioned is None else partitioned, y, *columns)
    local = clone(model).fit(X, np.asarray(y), *columns)
    assert spread.converged_
    assert spread.alpha_ == pytest.approx(local.alpha_, rel=1e-9)
    assert spread.objective_ == pytest.approx(local.objective_, rel=1e-9)
    np.testing.assert_allclose(spread.coef_, local.coef_, rtol=1e-4, atol=1e-6)
    return spread, local


@pytest.mark.parametrize("name", SMOOTH)
def test_default_arguments_give_the_fit_in_memory(name):
    X, y = make_data(name)
    spread, local = assert_same_fit(estimator(name), X, y, np.arange(80) % 3)
    np.testing.assert_allclose(spread.path_.losses, local.path_.losses, rtol=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [{"alpha": 0}, {"alpha": 0.1, "fit_intercept": False}, {"alpha": 0.01, "radius": 0.2}],
    ids=["no penalty", "no intercept", "ball"],
)
def test_settings_on_raw_and_duplicated_columns(arguments):
    X, y = make_data("squared")
    X = np.column_stack([X * [1e-3, 1, 1e4, 1], X[:, 1], 1.7e9 + 1e6 * np.sin(np.arange(80))])
    assert_same_fit(LinearRegressor(**arguments), X, da.from_array(y, chunks=7))


@pytest.mark.parametrize("name", ["softmax", "poisson", "power1.5"])
def test_the_gap_of_an_unfinished_fit_is_a_true_bound(name):
    X, y = make_data(name)
    weights = np.r_[0, np.ones(49), np.zeros(30)]  # Two partitions count for nothing.
    best = estimator(name, alpha=0.02).fit(X, y, weights).objective_
    with pytest.warns(ConvergenceWarning):
        model = estimator(name, alpha=0.02, max_iter=1).fit(cut(X), y, weights)
    with pytest.warns(ConvergenceWarning):
        local = estimator(name, alpha=0.02, max_iter=1).fit(X, y, weights)
    reached = objective(name, X, y, model.coef_, model.intercept_, 0.02, weights)
    assert model.objective_ == pytest.approx(reached, rel=1e-10)
    assert 0 < reached - best <= model.gap_
    assert model.gap_ == pytest.approx(local.gap_, rel=1e-3)


@pytest.mark.parametrize("kind", ["Diagonal", "Sampled"])
def test_the_rougher_preconditioners(kind, monkeypatch):
    use_preconditioner(monkeypatch, kind)
    assert_same_fit(estimator("softmax", alpha=0.5, tol=1e-13), *make_data("softmax"))


def test_wide_problems_choose_alpha_by_folds(monkeypatch):
    monkeypatch.setattr(_path, "_MAX_COEFFICIENTS", 0)
    X, y = make_data("squared")
    # Folds are drawn within each partition, so one partition has the folds of a fit in memory.
    spread, local = assert_same_fit(LinearRegressor(), X, y, partitioned=da.from_array(X))
    np.testing.assert_allclose(spread.path_.losses, local.path_.losses)
    partitioned = LinearRegressor(random_state=None).fit(cut(X), y)
    assert partitioned.path_.method == "folds"
    assert partitioned.path_.losses.min() == pytest.approx(local.path_.losses.min(), rel=0.3)


def test_sparse_blocks_and_an_offset():
    X, y = make_data("poisson")
    X, offset = np.where(X > 0, X, 0), np.linspace(-1, 1, 80)
    blocks = da.from_array(X, chunks=(30, -1)).map_blocks(sparse.csr_array)
    model = LinearRegressor("poisson", alpha=0.01)
    spread, local = assert_same_fit(model, X, y, 2.0, offset, partitioned=blocks)
    predicted = spread.predict(blocks, offset=offset).compute()
    np.testing.assert_allclose(predicted, local.predict(X, offset), rtol=1e-5)


def test_text_labels_sorted_by_class_with_class_weights_and_unknown_chunks():
    X, y = make_data("softmax")
    X, y = X[np.argsort(y)].astype(np.float32), np.array(list("abcd"), dtype=object)[np.sort(y)]
    unknown = da.from_array(X, chunks=(30, -1))[da.ones(80, dtype=bool, chunks=30)]
    model = LinearClassifier("squared_hinge", alpha=0.01, class_weight="balanced")
    spread, _ = assert_same_fit(model, X, y, y != "b", partitioned=unknown)
    assert spread.classes_.tolist() == ["a", "c", "d"]


@pytest.mark.parametrize("name", ["logistic", "softmax", "poisson"])
def test_predictions_are_lazy_and_scores_agree(name):
    X, y = make_data(name)
    model, weights = estimator(name, alpha=0.1).fit(X, y), np.arange(80.0)
    for w in (None, weights):
        assert model.score(cut(X), y, w) == pytest.approx(model.score(X, y, w), rel=1e-12)
    names = ["predict", "predict_proba", "predict_log_proba", "decision_function"]
    methods = [getattr(model, name) for name in names if hasattr(model, name)]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        pairs = [(method(cut(X)), method(X)) for method in methods]
    model.fit(-X, y)
    for lazy, expected in pairs:
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(lazy.compute(), expected)


def spoiled(array, row):
    array = array.astype(float)
    array[row] = np.nan
    return array


X, Y = make_data("logistic")
REFUSALS = {
    "Use 'squared_hinge'": lambda: LinearClassifier("hinge").fit(cut(X), Y),
    "Use 'huber'": lambda: LinearRegressor(losses.Quantile(0.5)).fit(cut(X), Y),
    "Raise its delta": lambda: LinearRegressor("huber:1").fit(cut(X), 1e6 * X[:, 0]),
    "give alpha a number": lambda: LinearClassifier(cv=3).fit(cut(X), Y),
    "leave them out": lambda: LinearClassifier(keep_predictions=True).fit(cut(X), Y),
    "each of 80 rows": lambda: LinearClassifier().fit(cut(X), Y[1:]),
    "X of shape": lambda: LinearClassifier().fit(cut(X)[:, 0], Y),
    "row 50 of all: y is nan in row 3": lambda: LinearRegressor().fit(cut(X), spoiled(Y, 53)),
    "X contains NaN": lambda: LinearClassifier().fit(cut(spoiled(X, 70)), Y),
    "must not be negative": lambda: LinearClassifier().fit(cut(X), Y, X[:, 0]),
    "only one class": lambda: LinearClassifier().fit(cut(X), 0 * Y),
    "to_dask_array": lambda: LinearClassifier().fit(dask.delayed(X), Y),
    "convert it": lambda: LinearClassifier().fit(X, Y).score(cut(X), Y.astype(str)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_remedy(message):
    with pytest.raises(InputError, match=message):
        REFUSALS[message]()


def test_an_online_regressor_scores_a_dask_array():
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = OnlineRegressor(tol=None, random_state=0).fit(X, X[:, 0] + X[:, 1] ** 2)
    assert model.score(da.from_array(X, (20, 2)), X[:, 0]) == pytest.approx(model.score(X, X[:, 0]))
