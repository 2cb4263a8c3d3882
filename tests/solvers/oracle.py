"""The linear objective written afresh, in NumPy and in CVXPY, and small problems for it."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning

from starhull import LinearClassifier, LinearRegressor, losses

# name: (loss, number of classes; 0 for regression)
LOSSES = {
    "logistic": ("log_loss", 2),
    "softmax": ("log_loss", 4),
    "hinge": ("hinge", 2),
    "squared_hinge": ("squared_hinge", 2),
    "squared": ("squared_error", 0),
    "power1.1": (losses.Power(1.1), 0),
    "power1.5": (losses.Power(1.5), 0),
    "power4": (losses.Power(4), 0),
    "huber": ("huber:1", 0),
    "poisson": ("poisson", 0),
    "quantile": (losses.Quantile(0.8), 0),
}
LOG_LINKS = {"tweedie": (losses.Tweedie(1.5), 0), "gamma": (losses.Gamma(), 0)}


# Kernels compile for each pair of loss and storage, although neither depends on the other. So
# sparse storage is tested with fewer losses, which still cover every solver.
SPARSE_LOSSES = ("logistic", "softmax", "hinge", "squared", "huber", "poisson")


def losses_and_forms(sparse_form):
    return [(name, np.asarray) for name in LOSSES] + [(name, sparse_form) for name in SPARSE_LOSSES]


def estimator(name, **arguments):
    loss, n_classes = (LOSSES | LOG_LINKS)[name]
    return (LinearClassifier if n_classes else LinearRegressor)(loss, **arguments)


def make_data(name, seed=0, n=80, d=4):
    rng, n_classes = np.random.default_rng(seed), (LOSSES | LOG_LINKS)[name][1]
    X = rng.normal(size=(n, d)) + 0.7 * rng.normal(size=(n, 1))
    scores = X @ rng.normal(size=(d, max(n_classes, 1))) / np.sqrt(d) + 0.4
    if n_classes:
        return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    if name == "poisson":
        return X, rng.poisson(np.exp(scores[:, 0]))
    if name in LOG_LINKS:
        return X, rng.gamma(2, np.exp(scores[:, 0]) / 2) * (rng.random(n) < 0.6 + (name == "gamma"))
    return X, scores[:, 0] + rng.standard_t(4, n)


def _row_losses(name, s, y):
    sign = 2 * y - 1
    return {
        "logistic": lambda: cp.logistic(-cp.multiply(sign, s)),
        "softmax": lambda: cp.log_sum_exp(s, 1) - cp.sum(cp.multiply(np.eye(y.max() + 1)[y], s), 1),
        "hinge": lambda: cp.pos(1 - cp.multiply(sign, s)),
        "squared_hinge": lambda: cp.square(cp.pos(1 - cp.multiply(sign, s))),
        "squared": lambda: cp.square(s - y) / 2,
        "power1.1": lambda: cp.power(cp.abs(s - y), 1.1),
        "power1.5": lambda: cp.power(cp.abs(s - y), 1.5),
        "power4": lambda: cp.power(s - y, 4),
        "huber": lambda: cp.huber(s - y, 1.0) / 2,
        "poisson": lambda: cp.exp(s) - cp.multiply(y, s) + xlogy(y, y) - y,
        "tweedie": lambda: 2 * cp.exp(s / 2) + 2 * cp.multiply(y, cp.exp(-s / 2)) - 4 * np.sqrt(y),
        "gamma": lambda: cp.multiply(y, cp.exp(-s)) + s - np.log(y) - 1,
        "quantile": lambda: cp.maximum(0.8 * (y - s), 0.2 * (s - y)),
    }[name]()


def _penalty(w, l1_ratio=0.0, penalty_factor=1.0):
    """At alpha = 1, for w with a row for each column."""
    factors = np.broadcast_to(np.reshape(penalty_factor, (-1, 1)), w.shape)
    ridge = cp.sum_squares(cp.multiply(np.sqrt(factors), w)) / 2 if l1_ratio < 1 else 0
    lasso = cp.sum(cp.abs(cp.multiply(factors, w))) if l1_ratio > 0 else 0
    return l1_ratio * lasso + (1 - l1_ratio) * ridge


def objective(name, X, y, coef, intercept, alpha, weights=None, **penalty):
    scores = X @ coef.T + intercept
    rows = _row_losses(name, cp.Constant(scores if name == "softmax" else scores.ravel()), y).value
    return (
        np.average(rows, weights=weights)
        + alpha * _penalty(cp.Constant(np.atleast_2d(coef).T), **penalty).value
    )


def optimum(name, X, y, alpha, radius=None, fit_intercept=True, weights=None, signs=0, **penalty):
    """The objective of CVXPY's solution, made feasible: never below the true optimum."""
    centre = X.mean(axis=0) * fit_intercept
    scales = np.maximum(np.abs(X - centre).max(axis=0), 1)[:, None]
    k = y.max() + 1 if name == "softmax" else 1
    v, b = cp.Variable((X.shape[1], k)), cp.Variable((1, k))
    w = cp.multiply(v, np.repeat(1 / scales, k, axis=1))
    scores = ((X - centre) / scales.T) @ v + np.full((len(X), 1), float(fit_intercept)) @ b
    shares = np.ones(len(y)) if weights is None else weights
    risk = _row_losses(name, scores if k > 1 else scores[:, 0], y) @ (shares / shares.sum())
    ball = [] if radius is None else [cp.norm(w, "fro") <= radius]
    signs = np.broadcast_to(np.reshape(signs, (-1, 1)), v.shape)
    sides = [cp.multiply(signs, v)[signs != 0] >= 0] if signs.any() else []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem = cp.Problem(cp.Minimize(risk + alpha * _penalty(w, **penalty)), ball + sides)
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    coef = np.where(signs * w.value < 0, 0, w.value).T
    coef *= 1 if radius is None else min(1, radius / np.linalg.norm(coef))
    return objective(
        name, X - centre, y, coef, b.value[0] * fit_intercept, alpha, weights, **penalty
    )


def check(name, X, y, arguments, weights=None, form=np.asarray, cuts=(0, 1, 2, 4, 9)):
    """Fits that are cut short have true gaps, and a whole fit reaches the optimum."""
    best = optimum(name, X, y, weights=weights, **arguments)
    penalty = {key: arguments[key] for key in ("l1_ratio", "penalty_factor") if key in arguments}
    for max_iter in (*cuts, 2000):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = estimator(name, max_iter=max_iter, **arguments).fit(form(X), y, weights)
        assert [w.category for w in caught if not issubclass(w.category, ConvergenceWarning)] == []
        assert bool(caught) != model.converged_
        reached = objective(
            name, X, y, model.coef_, model.intercept_, model.alpha_, weights, **penalty
        )
        assert model.objective_ == pytest.approx(reached, rel=1e-10)
        assert model.objective_ - best <= model.gap_ + 1e-13 * best
        assert np.linalg.norm(model.coef_) <= arguments.get("radius", np.inf)
        assert (model.coef_ * arguments.get("signs", 0) >= 0).all()
    assert model.converged_, caught[0].message
    assert model.objective_ == pytest.approx(best, rel=1e-6)
    return model
