"""The elastic net reaches CVXPY's optimum by each of its methods, and its gap is a true bound."""

import numpy as np
import pytest
from scipy import sparse

from starhull.solvers._problem import Penalty
from starhull.solvers.proximal import _descent
from starhull.solvers.proximal._gram_model import ActiveSet
from tests.solvers.oracle import LOSSES, check, estimator, make_data

FACTORS, SIGNS = np.array([1, 0, 2, 0.5, 1, 1]), np.array([1, -1, 0, 1, -1, 0])
SETTINGS = {
    "lasso": {"alpha": 0.03, "l1_ratio": 1},
    "net": {"alpha": 0.05, "l1_ratio": 0.5, "penalty_factor": FACTORS, "signs": SIGNS},
    "no intercept": {"alpha": 0.02, "l1_ratio": 1, "signs": SIGNS, "fit_intercept": False},
    "ridge with signs": {"alpha": 0.02, "signs": SIGNS},
    "signs alone": {"alpha": 0, "signs": SIGNS},
    "ridge with factors": {"alpha": 0.05, "penalty_factor": FACTORS},
}


def setting_for(name, setting):
    return {k: v for k, v in SETTINGS[setting].items() if (name, k) != ("softmax", "signs")}


@pytest.fixture(params=["gram", "coordinates"])
def working_sets(request, monkeypatch):
    """Small problems take the paths of large ones."""
    monkeypatch.setattr(_descent, "_NARROW_PASSES", 0)
    monkeypatch.setattr(_descent, "_MIN_JOINING_DENSE", 3)
    monkeypatch.setattr(_descent, "_MIN_JOINING_SPARSE", 3)
    uses_gram = request.param == "gram"
    monkeypatch.setattr(_descent.ProximalDescent, "_is_gram_cheaper", lambda *_: uses_gram)


@pytest.mark.parametrize("name", [*LOSSES, "tweedie"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_every_loss_and_setting(name, setting):
    X, y = make_data(name, seed=len(setting), d=6)
    weights = np.random.default_rng(0).integers(0, 4, len(y)) if len(setting) % 2 else None
    check(name, X, y, setting_for(name, setting), weights, cuts=(0, 1, 3))


@pytest.mark.parametrize("name", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.usefixtures("working_sets")
def test_more_columns_than_rows(name, form, l1_ratio):
    X, y = make_data(name, n=30, d=42)
    arguments = {"alpha": 0.04, "l1_ratio": l1_ratio, "penalty_factor": np.r_[0, np.ones(41)]}
    weights = None if l1_ratio == 1 else 1 + np.arange(30) % 3
    model = check(name, X * (abs(X) > 0.5), y, arguments, weights, form, cuts=(1, 4))
    assert np.mean(model.coef_ == 0) > 0.2


@pytest.mark.parametrize("name", ["squared", "logistic", "softmax", "poisson"])
@pytest.mark.parametrize("setting", ["lasso", "signs alone"])
def test_raw_and_dependent_columns(name, setting):
    X, y = make_data(name, seed=1, n=120)
    nanoseconds, indicators = 1.7e18 + 1e15 * X[:, 0], np.equal.outer(X[:, 1] > 0, [0, 1])
    X = np.column_stack([X[:, 2:] * [1e-3, 1e4], nanoseconds, np.full(120, 7.0), indicators])
    check(name, X, y, setting_for(name, setting), form=sparse.csc_array, cuts=(1, 3))


def test_a_sampled_hessian_survives_a_rare_column():
    X, y = make_data("logistic", n=40_000)
    X[:, 3] = np.arange(40_000) % 8000 == 5
    forms = X, np.asfortranarray(X), sparse.csr_array(X)
    first, *others = (estimator("logistic", alpha=1e-6, l1_ratio=1).fit(A, y) for A in forms)
    assert [m.objective_ for m in others] == pytest.approx([first.objective_] * 2, rel=2e-8)


def test_the_penalty_meets_the_definitions_of_its_prox_and_conjugate():
    grid = np.linspace(-8, 8, 16_001)
    for sign in (-1, 0, 1):
        penalty = Penalty(2.0, 0.25, np.array([[0.8]]), np.array([[sign]]))
        allowed = grid[sign * grid >= 0]
        values = 1.6 * (0.25 * abs(allowed) + 0.375 * allowed**2)
        assert penalty.value(allowed[:1, None]) == pytest.approx(values[0])
        for dual in (-3.0, -0.3, 0.3, 3.0):
            best = allowed[np.argmin(0.7 * allowed**2 / 2 - dual * allowed + values)]
            assert penalty.prox(np.array([[dual]]), 0.7).item() == pytest.approx(best, abs=1e-3)
            highest = np.max(dual * allowed - values)
            assert penalty.conjugate(np.array([[dual]])) == pytest.approx(highest, abs=1e-6)


def test_the_active_set_is_optimal_as_variables_join_and_leave():
    X, y = make_data("squared", n=90, d=120)
    hessian, active_set, w = X.T @ X + 1e-9 * np.eye(120), ActiveSet(), np.zeros(120)
    for l1 in (0.5, 0.45, 8, 0.05):
        penalty = np.array([-l1, l1, 0.0])[:, None].repeat(120, axis=1)
        w = active_set.minimize(hessian, hessian @ w - X.T @ y, w, penalty)
        pulls = X.T @ y - hessian @ w
        np.testing.assert_allclose(pulls[w != 0], l1 * np.sign(w[w != 0]), atol=1e-8)
        assert abs(pulls).max() <= l1 + 1e-8
