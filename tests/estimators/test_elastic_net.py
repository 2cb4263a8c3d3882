import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

import starhull
from starhull import InputError, LinearClassifier, LinearRegressor
from tests.estimators.test_linear import LogCosh
from tests.solvers.oracle import estimator, make_data, objective

X, Y = make_data("squared", n=60, d=12)
FRAME = pd.DataFrame(X, columns=list("abcdefghijkl"))


@parametrize_with_checks(
    [LinearClassifier(alpha=0.01, l1_ratio=0.5), LinearRegressor(alpha=0.01, l1_ratio=0.9)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("l1_ratio", [0.3, 1])
@pytest.mark.parametrize("positive", [False, True])
def test_coefficients_and_their_zeros_are_scikit_learns(l1_ratio, positive):
    theirs = ElasticNet(0.1, l1_ratio=l1_ratio, positive=positive, tol=1e-12).fit(X, -Y)
    ours = LinearRegressor(alpha=0.1, l1_ratio=l1_ratio, signs=int(positive)).fit(X, -Y)
    assert 0 < np.count_nonzero(theirs.coef_) < 12
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-6)


def test_signs_alone_are_non_negative_least_squares():
    model = LinearRegressor(alpha=0, signs=1, fit_intercept=False).fit(X, -Y)
    np.testing.assert_allclose(model.coef_, nnls(X, -Y)[0], rtol=1e-8)


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_columns_by_name_or_position(form):
    factors, signs = np.r_[1, 0, np.ones(9), 3], np.r_[0, 0, -1, np.zeros(9)]
    listed = LinearRegressor(alpha=0.1, l1_ratio=1, penalty_factor=factors, signs=signs).fit(X, Y)
    named = LinearRegressor(
        alpha=0.1, l1_ratio=1, penalty_factor=form({"l": 3, "b": 0}), signs={2: -1}
    )
    np.testing.assert_allclose(named.fit(FRAME, Y).coef_, listed.coef_, rtol=1e-7)


@pytest.mark.parametrize("name", ["squared", "logistic", "softmax", "hinge"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_path_equals_separate_fits(name, l1_ratio):
    data, y = make_data(name, d=8)
    template, alphas = estimator(name, l1_ratio=l1_ratio), [0.01, 0.1, 0.012, 0.011]
    for model, alpha in zip(template.fit_path(data, y, alphas), alphas, strict=True):
        alone = estimator(name, alpha=alpha, l1_ratio=l1_ratio).fit(data, y)
        assert (model.alpha, model.alpha_, model.converged_) == (alpha, alpha, True)
        assert model.objective_ == pytest.approx(alone.objective_, rel=1e-7)
    with pytest.raises(NotFittedError):
        template.predict(data)


@pytest.mark.parametrize("name", ["squared", "poisson"])
def test_the_default_path_starts_where_the_first_column_enters(name):
    data, y = make_data(name, d=8)
    model = estimator(name, l1_ratio=0.7, penalty_factor={0: 0}, signs={1: -1, 2: 1})
    first = model.fit_path(data, y, 3)[0]
    assert np.flatnonzero(first.coef_).tolist() == [0]
    assert np.count_nonzero(model.set_params(alpha=0.999 * first.alpha).fit(data, y).coef_) == 2


def test_long_paths_over_many_columns_ignore_storage_and_threads():
    data = sparse.csc_array(sparse.random(400, 3000, 0.02, "csc", None, np.random.default_rng(0)))
    y = data[:, :200].sum(axis=1) > 2
    alphas, dense = np.geomspace(4e-3, 1e-3, 8), data.toarray("F")[:, :2400] + 1
    paths = [
        LinearClassifier(l1_ratio=1, n_jobs=n_jobs).fit_path(X, y, alphas)
        for X, n_jobs in [(data[:, :2400].tocsr(), 1), (dense, 1), (dense, 3)]
    ]
    for on_sparse, on_dense, threaded in zip(*paths, strict=True):
        assert on_sparse.objective_ == pytest.approx(on_dense.objective_, rel=2e-8)
        np.testing.assert_array_equal(on_dense.coef_, threaded.coef_)


def test_auto_keeps_the_true_columns_and_its_folds_equal_refitting():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(100, 150))
    y = data[:, :3] @ [2, -2, 1] + rng.normal(size=100) / 2
    model = LinearRegressor(l1_ratio=1, cv=KFold(4), keep_predictions=True).fit(data, y)
    assert model.coef_[:3].all()
    assert np.count_nonzero(model.coef_) < 40
    assert model.path_.alphas[-1] < model.alpha_ < model.path_.alphas[0]
    expected = cross_val_predict(LinearRegressor(alpha=model.alpha_, l1_ratio=1), data, y, cv=4)
    np.testing.assert_allclose(model.path_.predictions[model.alpha_], expected, atol=1e-3)


@pytest.mark.parametrize("name", ["logistic", "softmax", "poisson"])
def test_auto_finds_a_signal_in_a_tiny_column(name):
    data, y = make_data(name, n=200, d=1)
    data = np.column_stack([np.random.default_rng(1).normal(size=(200, 3)), data * 1e-4])
    assert estimator(name, l1_ratio=1).fit(data, y).coef_[..., 3].any()


@pytest.mark.parametrize("arguments", [{}, {"l1_ratio": 1}, {"fit_intercept": False}])
@pytest.mark.parametrize("last_column", ["timestamp", "copy"])
def test_tall_squared_error_from_one_gram_matrix(arguments, last_column):
    data, y = make_data("squared", n=9_000, d=29)
    data[:, -1] = 1.7e9 + 1e6 * data[:, -1] if last_column == "timestamp" else data[:, 0]
    weights, offset = np.arange(9_000) % 3, np.linspace(0, 1, 9_000)
    model = LinearRegressor(alpha=0.01, **arguments).fit(data, y + offset, weights, offset)
    # A tolerance this tight is beyond a Gram matrix, so this fit reads the rows at every step.
    exact = LinearRegressor(alpha=0.01, tol=1e-13, **arguments).fit(data, y, weights)
    fit = model.coef_, model.intercept_, 0.01, weights
    reached = objective("squared", data, y, *fit, l1_ratio=model.l1_ratio)
    assert model.objective_ == pytest.approx(reached, rel=1e-11)
    assert reached - exact.objective_ <= model.gap_ < 1e-8


def test_warm_start_saving_and_a_users_loss(tmp_path):
    model = LinearRegressor("huber", alpha=0.05, l1_ratio=1, warm_start=True).fit(X, Y)
    assert model.n_iter_ > model.fit(X, Y).n_iter_ == 1
    assert (model.set_params(signs=1).fit(X, Y).coef_ >= 0).all()
    starhull.save(model, tmp_path / "lasso.starhull", X)
    np.testing.assert_allclose(
        starhull.load(tmp_path / "lasso.starhull").predict(X), model.predict(X)
    )
    with pytest.warns(ConvergenceWarning, match="defines `conjugate`"):
        custom = LinearRegressor(LogCosh(), alpha=0.05, l1_ratio=1).fit(X, Y)
    assert abs(X.T @ np.tanh(custom.predict(X) - Y) / 60).max() == pytest.approx(0.05, rel=1e-5)


def test_an_unpenalised_column_that_separates_rows_is_reported():
    model = LinearClassifier(alpha=0.05, l1_ratio=1, penalty_factor={12: 0})
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        model.fit(np.column_stack([X, Y > 1.5]), Y > 0)
    assert model.set_params(signs={12: -1}).fit(np.column_stack([X, Y > 1.5]), Y > 0).converged_


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"l1_ratio": 1.5}, "`l1_ratio` must be from 0 to 1"),
        ({"penalty_factor": [1, 2]}, "one number for each of 12"),
        ({"penalty_factor": {"c": -1}}, "-1 for column 'c'"),
        ({"penalty_factor": np.inf}, "drop it from X"),
        ({"signs": {"z": 1}}, "names 'z', which is not a column"),
        ({"signs": 2}, "give 1 for a coefficient"),
        ({"signs": "positive"}, "must hold numbers"),
        ({"l1_ratio": 1, "radius": 2}, "radius cannot be combined"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        LinearRegressor(**arguments).fit(FRAME, Y)


def test_what_has_no_meaning_or_no_solver_is_refused():
    import dask.array as da

    with pytest.raises(InputError, match="signs needs two classes"):
        LinearClassifier(signs=1).fit(X, np.arange(60) % 3)
    with pytest.raises(InputError, match="`alphas` must be"):
        LinearRegressor().fit_path(X, Y, [0.1, -1])
    with pytest.raises(InputError, match="Dask arrays take neither"):
        LinearRegressor(l1_ratio=1).fit(
            da.from_array(X, chunks=(30, 12)), da.from_array(Y, chunks=30)
        )
