"""Fits reach CVXPY's optimum, and their gaps never understate the distance from it."""

import numpy as np
import pytest
from scipy import sparse

from tests.internals import use_preconditioner
from tests.solvers.oracle import LOSSES, check, estimator, losses_and_forms, make_data

every_loss = pytest.mark.parametrize("name", LOSSES)
SETTINGS = {
    "penalty": {"alpha": 0.02},
    "tiny penalty": {"alpha": 1e-7},
    "neither": {"alpha": 0},
    "no intercept": {"alpha": 0.02, "fit_intercept": False},
    "nothing at all": {"alpha": 0, "fit_intercept": False},
    "ball": {"alpha": 0, "radius": 0.2},
    "ball and penalty": {"alpha": 0.02, "radius": 0.2},
    "loose ball": {"alpha": 0, "radius": 1e3},
}


@every_loss
@pytest.mark.parametrize("setting", SETTINGS)
def test_every_loss_and_setting(name, setting):
    X, y = make_data(name, seed=len(setting))
    weights = np.random.default_rng(0).integers(0, 4, len(y)) if len(setting) % 2 else None
    check(name, X, y, SETTINGS[setting], weights)


@pytest.mark.parametrize("setting", ["penalty", "neither", "ball"])
@pytest.mark.parametrize(("name", "form"), losses_and_forms(sparse.csr_array))
def test_raw_columns(name, setting, form):
    X, y = make_data(name, seed=1, n=120)
    nanoseconds = 1.7e18 + 1e15 * (X[:, 0] + np.arange(120) / 100)
    X = np.column_stack([X[:, 1:] * [1e-3, 1, 1e4], nanoseconds, np.full(120, 7.0), X[:, 1] > 0])
    check(name, X, y, SETTINGS[setting], form=form, cuts=(1, 3))


@every_loss
@pytest.mark.parametrize("kind", ["Diagonal", "Sampled", "Exact", "Woodbury"])
def test_each_preconditioner_alone(name, kind, monkeypatch):
    if (name, kind) == ("softmax", "Woodbury"):
        pytest.skip("Woodbury is for one score")
    use_preconditioner(monkeypatch, kind)
    X, y = make_data(name, seed=2, **({"n": 20, "d": 50} if kind == "Woodbury" else {"n": 300}))
    check(name, X, y, {"alpha": 0.05}, cuts=(3,))


@every_loss
def test_heavy_tails_and_a_sentinel(name):
    X, y = make_data(name, seed=3, n=150)
    X[:, 1] = np.exp(3 * X[:, 1])
    X[7, 2] = 99999.0
    check(name, X, y, {"alpha": 1e-3}, cuts=(2,))


@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_huber_on_targets_far_larger_than_its_delta(alpha):
    X, y = make_data("huber", n=200, d=30)
    check("huber", X, 1e4 * y, {"alpha": alpha}, cuts=(5,))


@pytest.mark.parametrize("name", ["logistic", "softmax", "poisson"])
def test_a_start_from_a_sample_survives_rows_that_it_missed(name):
    X, y = make_data(name, n=20_000)
    X[1::16, 0] *= np.where(np.arange(1250) < 3, 1e4, 1)
    X[:, 3] = np.arange(20_000) % 1600 == 5
    dense, reference = (estimator(name, alpha=1e-5).fit(A, y) for A in (X, sparse.csr_array(X)))
    assert dense.objective_ == pytest.approx(reference.objective_, rel=1e-7)
