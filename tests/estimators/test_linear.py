import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import starhull
from starhull import InputError, LinearClassifier, LinearRegressor, losses
from tests.logistic import logistic_regression
from tests.solvers.oracle import LOSSES, estimator, losses_and_forms, make_data, objective

every_loss = pytest.mark.parametrize("name", LOSSES)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
TARGET = X @ [1, 2, -1] + RNG.normal(size=60)


@parametrize_with_checks(
    [
        LinearClassifier(),
        LinearRegressor(),
        LinearClassifier("hinge", alpha=0.01),
        LinearClassifier(alpha=0.01),
        LinearRegressor("poisson", alpha=0.01),
        LinearRegressor("huber"),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_alpha_means_what_the_manual_says():
    counts, tight = np.round(np.exp(TARGET / 3)), {"alpha": 0.1, "tol": 1e-14}
    for ours, theirs, y in [
        (LinearRegressor(**tight), Ridge(6), TARGET),
        (LinearRegressor("poisson", **tight), PoissonRegressor(alpha=0.1, tol=1e-10), counts),
        (LinearClassifier(**tight), logistic_regression(C=1 / 6, tol=1e-10), TARGET > 0),
        (LinearClassifier(**tight), logistic_regression(C=1 / 6, tol=1e-10), counts.clip(0, 2)),
    ]:
        np.testing.assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, atol=1e-5)
        np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


@pytest.mark.parametrize("unit", [1, 1e9])
@pytest.mark.parametrize("alpha", ["auto", 1 / 60, 0])
def test_a_timestamp_costs_nothing(unit, alpha):
    dated = np.column_stack([X, unit * (1.7e9 + 86400 * np.arange(60))])
    for model, y in (
        (LinearClassifier(alpha=alpha), TARGET > 0),
        (LinearRegressor(alpha=alpha), TARGET),
    ):
        assert model.fit(dated, y).score(dated, y) >= model.fit(X, y).score(X, y) - 0.035


@every_loss
def test_weights_equal_repeated_rows(name):
    data, y = make_data(name)
    counts = np.arange(len(y)) % 4
    weighted = estimator(name, alpha=0.1).fit(data, y, counts)
    repeated = estimator(name, alpha=0.1).fit(data.repeat(counts, axis=0), y.repeat(counts))
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-7)
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-3)


def test_weight_zero_equals_deletion_even_of_a_class_or_a_wild_row():
    y, weights = np.r_[2, (TARGET > 0)[1:]], np.r_[0, np.ones(59)]
    model = LinearClassifier(alpha=0.1).fit(X, y, weights)
    np.testing.assert_allclose(
        model.coef_, LinearClassifier(alpha=0.1).fit(X[1:], y[1:]).coef_, 1e-3
    )
    assert model.classes_.tolist() == [0, 1]
    wild = np.vstack([[1e6, 1e6, 0], X[1:]])
    fits = [LinearRegressor("poisson", alpha=0.1).fit(data, y, weights) for data in (wild, X)]
    assert fits[0].objective_ == pytest.approx(fits[1].objective_)


def test_class_weights_are_sample_weights():
    y = np.where(TARGET > 1, "yes", "no")
    balanced = LinearClassifier(alpha=0.1, class_weight="balanced").fit(X, y)
    weights = np.where(y == "yes", 1 / np.mean(y == "yes"), 1 / np.mean(y == "no"))
    assert balanced.objective_ == pytest.approx(
        LinearClassifier(alpha=0.1).fit(X, y, weights).objective_
    )


@pytest.mark.parametrize(
    ("model", "data", "y"),
    [
        (LinearClassifier(), np.arange(6.0)[:, None], [0, 0, 0, 1, 1, 1]),
        (LinearClassifier(), np.column_stack([X, TARGET > 3]), TARGET > 0),
        (LinearClassifier(), sparse.csr_array(np.column_stack([X, TARGET > 3])), TARGET > 0),
        (LinearClassifier(tol=1e-2), np.column_stack([X, TARGET > 3]), TARGET > 0),
        (LinearClassifier(), np.column_stack([X, TARGET > 3]), (TARGET > 0) * 1 + (TARGET > 1)),
        (LinearRegressor("poisson"), np.column_stack([X, TARGET < -3]), TARGET.clip(0).round()),
    ],
)
def test_no_finite_optimum_is_reported(model, data, y):
    with pytest.warns(ConvergenceWarning, match="no finite optimum exists.*Set alpha"):
        model.set_params(alpha=0).fit(data, y)
    assert (model.converged_, model.gap_) == (False, np.inf)
    assert model.set_params(radius=5).fit(data, y).converged_


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_separable_rows_solve_a_hinge(loss):
    model = LinearClassifier(loss, alpha=0).fit(np.arange(6.0)[:, None], [0, 0, 0, 1, 1, 1])
    assert model.objective_ <= 1e-8


@pytest.mark.parametrize(("name", "form"), losses_and_forms(sparse.csc_array))
def test_redundant_columns_get_the_minimum_norm(name, form):
    data, y = make_data(name, n=150)
    plain = estimator(name, alpha=0, tol=1e-11).fit(data, y).coef_.reshape(-1, 4)
    padded = np.column_stack([data, 3 * data[:, 0], np.full(150, 0.1), np.zeros(150)])
    coef = estimator(name, alpha=0, tol=1e-11).fit(form(padded), y).coef_.reshape(-1, 7)
    expected = np.column_stack(
        [plain[:, 0] / 10, plain[:, 1:], plain[:, 0] * 0.3, 0 * plain[:, :2]]
    )
    np.testing.assert_allclose(coef, expected, atol=1e-4)


def test_more_columns_than_rows_and_near_collinearity():
    for wide in np.random.default_rng(0).normal(size=(12, 20, 50)):
        model = LinearRegressor(alpha=0, fit_intercept=False).fit(wide, TARGET[:20])
        np.testing.assert_allclose(model.coef_, np.linalg.pinv(wide) @ TARGET[:20], atol=1e-6)
    t = np.linspace(0, 1, 60)
    stable = np.polynomial.Legendre.fit(t, TARGET, 12)
    model = LinearRegressor(alpha=0).fit(np.vander(t, 13)[:, :-1], TARGET)
    assert model.objective_ == pytest.approx(np.mean((stable(t) - TARGET) ** 2) / 2, rel=1e-7)


def test_constant_and_offset_targets():
    assert LinearRegressor().fit(X, np.full(60, 0.1)).predict(X[:1]) == pytest.approx(0.1)
    assert LinearRegressor("poisson").fit(X, np.full(60, 3)).predict(X[:1]) == pytest.approx(3)
    far, near = (LinearRegressor(alpha=0.1).fit(X, TARGET + shift) for shift in (1e10, 0))
    np.testing.assert_allclose(far.coef_, near.coef_, atol=1e-5)


def wide_indices(data):
    matrix = sparse.csr_array(data)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def repeated_entries(data):
    halves = sparse.csr_array(data / 2)
    return sparse.csr_array((halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr))


@pytest.mark.parametrize("name", ["logistic", "softmax"])
@pytest.mark.parametrize(
    "form",
    [
        *(np.asfortranarray, np.float32, pd.DataFrame, pl.DataFrame, sparse.csc_matrix),
        *(wide_indices, repeated_entries, lambda data: data.repeat(2, axis=1)[:, ::2]),
    ],
)
def test_every_form_of_input_gives_the_same_fit(name, form):
    data, y = make_data(name, n=2051, d=7)
    data = np.round(data * 8) / 8 * (data > 0)
    reference, model = (estimator(name, alpha=0.01).fit(X, y) for X in (data, form(data)))
    assert model.objective_ == pytest.approx(reference.objective_, rel=1e-8)
    np.testing.assert_allclose(
        model.predict_proba(form(data)), reference.predict_proba(data), atol=1e-4
    )


@pytest.mark.parametrize("name", ["logistic", "softmax", "hinge"])
def test_large_fits_ignore_the_thread_count_and_copy_nothing(name):
    data, y = make_data(name, n=40_000, d=150)
    threaded = estimator(name, alpha=1e-3, n_jobs=3).fit(data, y)
    tracemalloc.start()
    model = estimator(name, alpha=1e-3, n_jobs=1).fit(data, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(model.coef_, threaded.coef_)
    assert peak < data.nbytes / 2


def test_dense_one_hot_columns_are_compressed_to_the_same_fit():
    codes = RNG.zipf(1.5, 12_000).clip(1, 100) - 1
    data, y = np.eye(100)[codes], RNG.random(12_000) < expit(np.sin(codes))
    model = LinearClassifier(alpha=1e-4).fit(data, y)
    assert model.objective_ == pytest.approx(
        objective("logistic", data, y * 1, model.coef_, model.intercept_, 1e-4)
    )
    assert model.objective_ == pytest.approx(
        LinearClassifier(alpha=1e-4).fit(sparse.csr_array(data), y).objective_
    )


def test_wide_sparse_data_has_a_bound_only_with_a_penalty():
    data = sparse.csr_array(sparse.random(6000, 4500, 0.005, "csr", None, np.random.default_rng(0)))
    y = data @ RNG.normal(size=4500) + RNG.normal(size=6000)
    assert LinearRegressor(alpha=1e-4).fit(data, y).converged_
    with pytest.warns(ConvergenceWarning, match="no valid bound"):
        assert LinearRegressor(alpha=0).fit(data, y).gap_ == np.inf


class LogCosh(losses.Loss):
    smooth = True

    def value(self, prediction, y):
        return np.logaddexp(prediction - y, y - prediction)

    def gradient(self, prediction, y):
        return np.tanh(prediction - y)

    def hessian(self, prediction, y):
        return 1 - np.tanh(prediction - y) ** 2


def test_a_users_loss_is_minimised_but_needs_a_conjugate_for_a_bound():
    with pytest.warns(ConvergenceWarning, match="defines `conjugate`"):
        model = LinearRegressor(LogCosh(), alpha=0.1).fit(X, TARGET)
    assert model.gap_ == np.inf
    gradient = X.T @ np.tanh(model.predict(X) - TARGET) / 60 + 0.1 * model.coef_
    np.testing.assert_allclose(gradient, 0, atol=1e-4)


@every_loss
def test_warm_start_begins_at_the_last_solution(name):
    data, y = make_data(name)
    model = estimator(name, alpha=0.01, warm_start=True).fit(data + 5, y)
    solved, cold = model.objective_, model.n_iter_
    assert model.fit(data + 5, y).objective_ == pytest.approx(solved)
    assert model.n_iter_ == 1 or name in ("hinge", "quantile", "power1.1")
    assert cold > 1 or name == "squared"


def test_ridge_path_is_exact_leave_one_out_and_feeds_star():
    weights = 1 + np.arange(60) % 3
    model = LinearRegressor(keep_predictions=True).fit(X, TARGET, weights)
    path = model.path_
    assert model.alpha_ == path.alphas[path.losses.argmin()]
    for alpha, held_out in path.predictions.items():
        ridge = Ridge(alpha * weights.sum())
        expected = cross_val_predict(ridge, X, TARGET, cv=60, params={"sample_weight": weights})
        np.testing.assert_allclose(held_out, expected, atol=1e-8)
    mix = starhull.star(path.predictions, TARGET, "squared_error", weights)
    assert mix.best == model.alpha_
    np.testing.assert_allclose(mix.risks, 2 * path.losses)


@pytest.mark.parametrize("name", ["logistic", "softmax", "poisson"])
def test_approximate_leave_one_out_is_close_to_refitting(name):
    data, y = make_data(name)
    model = estimator(name, keep_predictions=True).fit(data, y)
    method = "predict" if name == "poisson" else "predict_proba"
    refitted = cross_val_predict(
        estimator(name, alpha=model.alpha_ * 80 / 79), data, y, cv=KFold(80), method=method
    )
    fitted = getattr(model, method)(data)
    if name == "logistic":
        refitted, fitted = refitted[:, 1], fitted[:, 1]
    error = np.abs(model.path_.predictions[model.alpha_] - refitted).mean()
    assert error < 0.05 * np.abs(fitted - refitted).mean()


@pytest.mark.parametrize("name", ["logistic", "squared"])
def test_folds_equal_refitting(name):
    data, y = make_data(name)
    model = estimator(name, cv=KFold(4), keep_predictions=True).fit(data, y)
    method = "predict" if name == "squared" else "predict_proba"
    expected = cross_val_predict(
        estimator(name, alpha=model.alpha_), data, y, cv=KFold(4), method=method
    )
    assert model.path_.method == "folds"
    np.testing.assert_allclose(
        model.path_.predictions[model.alpha_], expected.reshape(80, -1)[:, -1], atol=2e-3
    )


@every_loss
def test_auto_finds_a_signal_in_a_tiny_column(name):
    data, y = make_data(name, n=200, d=1)
    data = np.column_stack([np.random.default_rng(1).normal(size=(200, 3)), data * 1e-4])
    tuned, unpenalised = estimator(name).fit(data, y), estimator(name, alpha=0).fit(data, y)
    assert np.linalg.norm(tuned.coef_) > 0.3 * np.linalg.norm(unpenalised.coef_)


def test_one_against_the_rest_sums_the_objectives():
    data, y = make_data("softmax")
    model = LinearClassifier("hinge", alpha=0.1).fit(data, y)
    parts = [LinearClassifier("hinge", alpha=0.1).fit(data, y == k).objective_ for k in range(4)]
    assert model.objective_ == pytest.approx(sum(parts))
    assert not hasattr(model, "predict_proba")


@every_loss
def test_pipelines_searches_and_model_files(name, tmp_path):
    data, y = make_data(name)
    pipeline = make_pipeline(StandardScaler(), estimator(name))
    search = GridSearchCV(pipeline, {f"{pipeline.steps[1][0]}__alpha": [0.1, "auto"]}, cv=2).fit(
        data, y
    )
    starhull.save(search.best_estimator_, tmp_path / "linear.starhull", data)
    np.testing.assert_allclose(
        starhull.load(tmp_path / "linear.starhull").predict(data), search.predict(data)
    )


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (LinearRegressor(alpha=-1), {}, "`alpha` must be"),
        (LinearRegressor(radius=0), {}, "`radius` must be"),
        (LinearRegressor("log_loss"), {}, "Unknown loss"),
        (LinearRegressor(losses.PoissonDeviance()), {}, "any real score"),
        (LinearClassifier(losses.Log()), {}, "any real score"),
        (LinearClassifier(), {"y": np.ones(60)}, "one class"),
        (LinearRegressor("poisson"), {}, "outside the domain"),
        (LinearRegressor("poisson"), {"y": np.zeros(60)}, "0 in every row"),
        (LinearRegressor(), {"offset": [1, 2]}, "one number for each"),
        (LinearRegressor(), {"sample_weight": TARGET}, "not be negative"),
        (LinearRegressor(), {"X": X * [1, 1e200, 1]}, "Column 1"),
    ],
)
def test_bad_input_names_its_cause(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.fit(**{"X": X, "y": TARGET, **arguments})


class Rebated(losses.Absolute):
    def value(self, prediction, y):
        return super().value(prediction, y) - 5

    def conjugate(self, slope, y):
        return super().conjugate(slope, y) + 5


def test_zero_is_no_lower_bound_for_a_subclass_that_goes_negative():
    X, y = make_data("squared")
    best = LinearRegressor(losses.Absolute(), alpha=0.1).fit(X, y).objective_ - 5
    with pytest.warns(ConvergenceWarning):
        cut_short = LinearRegressor(Rebated(), alpha=0.1, max_iter=2).fit(X, y)
    assert cut_short.objective_ < 0 < cut_short.objective_ - best <= cut_short.gap_
