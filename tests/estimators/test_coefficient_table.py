import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from starhull import LinearClassifier, LinearRegressor

LOG = sm.families.links.Log()


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3)) * [1, 100, 0.01] + [0, 2000, 0]
    return rng, X, 0.5 * X[:, 0] + 0.003 * (X[:, 1] - 2000)


def assert_matches(table, fit):
    classical, robust = fit(), fit(cov_type="HC0")
    assert_allclose(table["estimate"], classical.params, 1e-4)
    assert_allclose(table["std_error"], classical.bse, 1e-4)
    assert_allclose(table["robust_std_error"], robust.bse, 1e-4)
    assert_allclose(np.c_[table["lower"], table["upper"]], classical.conf_int(), 1e-3)
    assert_allclose(table["p_value"], classical.pvalues, 1e-2)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("loss", "family"),
    [
        ("poisson", sm.families.Poisson()),
        ("gamma", sm.families.Gamma(LOG)),
        ("tweedie:1.5", sm.families.Tweedie(LOG, var_power=1.5)),
    ],
)
def test_deviances_match_statsmodels(rows, loss, family, layout):
    rng, X, scores = rows
    y = rng.gamma(2, np.exp(scores)) if loss == "gamma" else rng.poisson(np.exp(scores))
    weights, offset = rng.uniform(0.5, 2, 400), rng.normal(size=400) / 5
    table = (
        LinearRegressor(loss, alpha=0)
        .fit(layout(X), y, weights, offset)
        .coefficient_table(robust=False)
    )
    assert_matches(table, sm.GLM(y, sm.add_constant(X), family, offset, var_weights=weights).fit)
    assert_allclose(table["ratio"], np.exp(table["estimate"]))


def test_squared_error_matches_statsmodels(rows):
    rng, X, scores = rows
    y, weights = scores + rng.normal(size=400), rng.uniform(0.5, 2, 400)
    table = LinearRegressor(alpha=0).fit(X, y, weights).coefficient_table(robust=False)
    assert_matches(table, sm.WLS(y, sm.add_constant(X), weights).fit)
    assert "ratio" not in dict(table)


def test_two_classes_match_statsmodels_and_keep_the_names(rows):
    rng, X, scores = rows
    y = rng.random(400) < expit(scores)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    table = LinearClassifier(alpha=0).fit(frame, y).coefficient_table()
    assert_matches(table, sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit)
    assert list(table["term"]) == ["intercept", "a", "b", "c"]


def test_three_classes_match_statsmodels(rows):
    rng, X, scores = rows
    y = (np.outer(scores, [0, 1, -1]) + rng.gumbel(size=(400, 3))).argmax(axis=1)
    table = LinearClassifier(alpha=0).fit(X, y).coefficient_table()
    expected = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    assert_allclose(table["estimate"], expected.params.T.ravel(), 1e-4)
    assert_allclose(table["std_error"], expected.bse.T.ravel(), 1e-4)


def test_a_quantile_s_errors_are_near_the_true_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 1))
    model = LinearRegressor("quantile:0.5", alpha=0, tol=1e-5).fit(X, rng.normal(size=5000))
    assert_allclose(model.coefficient_table()["std_error"], np.sqrt(np.pi / 2 / 5000), 0.15)


@pytest.mark.parametrize("penalty", [{}, {"l1_ratio": 1}, {"signs": [-1, 0, 0]}])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "huber"])
def test_a_penalised_fit_has_the_intervals_of_the_free_one(rows, loss, penalty):
    rng, X, scores = rows
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = rng.poisson(np.exp(scores)) if loss == "poisson" else scores + rng.normal(size=400)
    free = LinearRegressor(loss, alpha=0, tol=1e-5).fit(X, y).coefficient_table()
    table = LinearRegressor(loss, alpha=0.2, **penalty).fit(X, y).coefficient_table()
    expected = (
        np.minimum(free["lower"], table["estimate"]),
        np.maximum(free["upper"], table["estimate"]),
    )
    assert_allclose([table["lower"], table["upper"]], expected, atol=0.01)
    assert np.abs(table["estimate"] - free["estimate"]).max() > 0.05


def test_a_penalised_quantile_s_interval_reaches_the_free_estimate(rows):
    rng, X, scores = rows
    y = scores + rng.normal(size=400)
    free, table = (
        LinearRegressor("quantile:0.7", alpha=alpha, tol=1e-5).fit(X[:, :1], y).coefficient_table()
        for alpha in (0, 1)
    )
    assert table["estimate"][1] < free["lower"][1]
    assert abs(table["upper"][1] - free["upper"][1]) < 0.3 * free["std_error"][1]


def test_more_columns_than_rows_give_no_errors(rows):
    X = rows[0].normal(size=(20, 30))
    table = LinearRegressor(alpha=0.1, l1_ratio=1).fit(X, X[:, 0]).coefficient_table()
    assert np.isnan([table["std_error"], table["lower"], table["p_value"]]).all()


@pytest.mark.parametrize("case", ["survey weights", "overdispersed", "uneven noise"])
def test_the_default_intervals_cover(case):
    rng, truth, is_covered = np.random.default_rng(0), np.array([0.5, -0.3, 0]), []
    for _ in range(300):
        X, weights = rng.normal(size=(300, 3)), None
        if case == "survey weights":
            model, weights = LinearClassifier(alpha=0), rng.lognormal(7, 0.7, 300)
            y = rng.random(300) < expit(X @ truth)
        elif case == "overdispersed":
            model, y = (
                LinearRegressor("poisson", alpha=0),
                rng.poisson(rng.gamma(1, 5 * np.exp(X @ truth))),
            )
        else:
            model, y = LinearRegressor(alpha=0), X @ truth + rng.normal(size=300) * X[:, 0]
        table = model.fit(X, y, weights).coefficient_table()
        is_covered.append((table["lower"][1:] < truth) & (truth < table["upper"][1:]))
    assert 0.92 <= np.mean(is_covered) <= 0.98


def test_a_category_of_one_row_has_a_wide_interval(rows):
    rng, X, scores = rows
    model = LinearRegressor(alpha=0).fit(
        np.c_[X, np.arange(400) == 0], scores + rng.normal(size=400)
    )
    table = model.coefficient_table()
    assert table["upper"][-1] - table["estimate"][-1] == pytest.approx(1.97, rel=0.15)


def test_collinear_columns_are_named(rows):
    rng, X, scores = rows
    X = np.c_[X, X[:, 0] - 2 * X[:, 2]]
    table = LinearRegressor(alpha=0).fit(X, scores + rng.normal(size=400)).coefficient_table()
    assert "'x0', 'x2' and 'x3' are collinear" in table.notes[0].replace(", 'x3'", " and 'x3'")
    assert np.isfinite(table["std_error"]).tolist() == [True, False, True, False, False]


def test_separation_is_named(rows):
    rng, X, scores = rows
    is_rare = np.arange(400) < 12
    y = (rng.random(400) < expit(scores)) | is_rare
    table = LinearClassifier(alpha=1e-4).fit(np.c_[X, is_rare], y).coefficient_table()
    assert "Separation: 'x3' can predict the class perfectly in 12 rows" in table.notes[0]


def test_the_hinge_has_estimates_and_no_errors(rows):
    rng, X, scores = rows
    y = np.digitize(scores + rng.normal(size=400), [-0.5, 0.5])
    table = LinearClassifier("hinge", alpha=0.1).fit(X, y).coefficient_table()
    assert len(table.rows) == 12
    assert np.isnan(table["std_error"]).all()


@pytest.mark.parametrize("seed", range(6))
def test_a_perfect_hinge_fit_on_large_offsets_knows_its_rows(seed):
    X = np.random.default_rng(seed).normal(size=(60, 2))
    X, y = X + 1.7e9, X[:, 0] > X[:, 1]
    model = LinearClassifier("hinge", alpha=1e-9).fit(X, y)
    assert_allclose(model.coefficient_table()["estimate"][1:], model.coef_[0])
    with pytest.raises(ValueError, match="not the rows"):
        model.coefficient_table(X, y ^ (np.arange(60) == 0))


def test_a_pickle_leaves_the_rows_out_and_takes_only_those_back(rows):
    rng, X, scores = rows
    y = scores + rng.normal(size=400)
    model = LinearRegressor(alpha=0).fit(X, y)
    saved = pickle.dumps(model)
    assert len(saved) < y.nbytes
    with pytest.raises(ValueError, match="Pass X and y"):
        pickle.loads(saved).coefficient_table()
    assert pickle.loads(saved).coefficient_table(X, y) == model.coefficient_table()
    with pytest.raises(ValueError, match="not the rows"):
        model.coefficient_table(X[:200], y[:200])
    X[:, 0] *= 2
    with pytest.raises(ValueError, match="changed since"):
        model.coefficient_table()
