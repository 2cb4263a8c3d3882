"""The compiled passes against slow twins, and the textbook bounds by simulation."""

import numpy as np
import pytest
from scipy import sparse

from starhull import OnlineClassifier, OnlineRegressor, losses
from starhull.optimize import LipschitzStep, SmoothStep, StronglyConvexStep, minimize

TEXTBOOK = {"fit_intercept": False, "shuffle": False, "average": True}


def wide_rows(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 200)) * (rng.random((90, 200)) < 0.02)
    X[7] = 0
    return X, rng.integers(n_classes, size=90)


@pytest.mark.parametrize(
    "arguments",
    [
        {"step": 0.3},
        {"step": 0.3, "average": False, "radius": 0.5},
        {"step": 0.3, "average": "recent", "batch_size": 4, "radius": 0.3},
        {"step": StronglyConvexStep(0.1)},  # Its first step multiplies the weights by 0.
        {"step": 9.0, "radius": 0.1},  # The lazy scale underflows again and again.
        *({"step": 0.1, "optimizer": name, "radius": 0.5} for name in ("momentum", "adagrad")),
        {"step": 0.1, "optimizer": "rmsprop", "batch_size": 7},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_kernels_match_the_plain_loop(arguments, n_classes, storage):
    X, y = wide_rows(n_classes)
    arguments = {"average": True, "batch_size": 1, "shuffle": False, **arguments}
    loss, shape = (losses.Logistic(), 200) if n_classes == 2 else (losses.Softmax(), (200, 3))

    def gradient(w, rows):
        return X[rows].T @ loss.gradient(X[rows] @ w, y[rows]) / len(rows) + 0.1 * w

    n_steps = 2 * -(-90 // arguments["batch_size"])
    twin = minimize(gradient, np.zeros(shape), n_steps=n_steps, n_rows=90, **arguments)
    model = OnlineClassifier(alpha=0.1, fit_intercept=False, **arguments)
    for _ in range(2):
        model.partial_fit(storage(X), y, classes=range(n_classes))
    np.testing.assert_allclose(model.coef_, np.atleast_2d(twin.T), atol=1e-8)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"radius": 0.2}, {"batch_size": 3}, {"optimizer": "adagrad", "batch_size": 3}],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_steps_match_dense_ones_on_shifted_and_scaled_columns(arguments, n_classes):
    X, y = wide_rows(n_classes)
    X *= np.logspace(-3, 3, 200)
    X[:, 0], X[:, 1] = 1.7e9 + 50 * np.arange(90), np.arange(90) % 4
    models = [OnlineClassifier(alpha=0.01, **arguments) for _ in range(2)]
    for rows in (slice(40), slice(40, None)):
        for model, storage in zip(models, [np.asarray, sparse.csr_array], strict=True):
            model.partial_fit(storage(X[rows]), y[rows], range(n_classes), 1 + y[rows])
    np.testing.assert_allclose(*(model.decision_function(X) for model in models), atol=1e-6)


def test_chunks_do_not_change_the_textbook_method():
    X, y = wide_rows(2)
    arguments = {"step": StronglyConvexStep(0.1), "alpha": 0.1, "shuffle": False}
    whole = OnlineRegressor(tol=None, max_iter=1, radius=1, **arguments).fit(X, y)
    parts = OnlineRegressor(radius=1, **arguments)
    for rows in np.split(np.arange(90), [40, 41]):
        parts.partial_fit(X[rows], y[rows])
    np.testing.assert_allclose(parts.predict(X), whole.predict(X), atol=1e-12)


# Rows are the 4 unit vectors, so |x| = 1 and every true risk is a short sum.
CHANCES = np.array([0.9, 0.2, 0.7, 0.35])


def mean_risk(model_of, risk, n_rows, n_runs=40):
    rng, risks = np.random.default_rng(0), []
    for _ in range(n_runs):
        which = rng.integers(4, size=n_rows)
        risks.append(risk(model_of(np.eye(4)[which], 1 * (rng.random(n_rows) < CHANCES[which]))))
    return np.mean(risks)


def hinge_risk(w):
    return np.mean(CHANCES * np.maximum(0, 1 - w) + (1 - CHANCES) * np.maximum(0, 1 + w))


def hinge_model(**arguments):
    return lambda X, y: (
        OnlineClassifier("hinge", **arguments, **TEXTBOOK).partial_fit(X, y, [0, 1]).coef_[0]
    )


@pytest.mark.parametrize("n_rows", [30, 300, 3000])
def test_lipschitz_bound(n_rows):
    model = hinge_model(step=LipschitzStep(1, 2, n_rows), radius=2, alpha=0)
    excess = mean_risk(model, hinge_risk, n_rows) - hinge_risk(np.sign(CHANCES - 0.5))
    assert 0.1 < excess / (2 / np.sqrt(n_rows)) <= 1


@pytest.mark.parametrize("n_rows", [30, 300, 3000])
def test_strongly_convex_bound(n_rows):
    def risk(w):
        return hinge_risk(w) + 0.25 * w @ w

    model = hinge_model(step=StronglyConvexStep(0.5), radius=1, alpha=0.5)
    excess = mean_risk(model, risk, n_rows) - risk((2 * CHANCES - 1) / 2)
    assert 0.01 < excess / (1.5**2 * (1 + np.log(n_rows)) / n_rows) <= 1


@pytest.mark.parametrize("excess", [0.3, 0.1])
def test_smooth_bound(excess):
    def model(X, y):
        regressor = OnlineRegressor(step=SmoothStep(1, excess), alpha=0, **TEXTBOOK)
        return regressor.partial_fit(X, y).coef_

    def risk(w):
        return np.mean((w - CHANCES) ** 2 + CHANCES * (1 - CHANCES)) / 2

    step, size = SmoothStep(1, excess)(1), CHANCES @ CHANCES
    n_rows = int(np.ceil(12 * size / excess**2))
    bound = (risk(CHANCES) + size / (2 * step * n_rows)) / (1 - step)
    assert mean_risk(model, risk, n_rows) <= bound <= risk(CHANCES) + excess < risk(0) + excess
    assert bound < risk(0)
