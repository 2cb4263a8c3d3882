from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from starhull import InputError, LinearRegressor, losses
from starhull.theory import (
    Decomposition,
    LinearConstants,
    Plan,
    Stability,
    Tradeoff,
    linear_constants,
    measure_stability,
    plan,
    stability_bound,
    surrogate_decomposition,
    tradeoff,
)

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(50, 3)), RNG.integers(2, size=50)


class ShrunkMean:
    """RLM for the loss (w - y)^2."""

    def __init__(self, lam):
        self.lam = lam

    def fit(self, X, y):
        self.w = y.mean() / (1 + self.lam)

    def predict(self, X):
        return np.full(len(X), self.w)


@pytest.mark.parametrize(
    ("loss", "scale"), [(losses.Logistic(), 1), (losses.Squared(), 0.5), (losses.Huber(), 1)]
)
def test_linear_constants_hold_and_are_attained(loss, scale):
    actual = linear_constants(loss, X, Y, radius=2)
    lengths, scores = np.linalg.norm(X, axis=1), np.linspace(-2, 2, 101)[:, None]
    gradients = scale * abs(loss.gradient(scores * lengths, Y)) * lengths
    hessians = scale * loss.hessian(scores * lengths, Y) * lengths**2
    assert 0.8 * actual.lipschitz < gradients.max() <= actual.lipschitz * (1 + 1e-12)
    assert hessians.max() == pytest.approx(actual.smoothness)
    assert actual.loss_at_zero == scale * loss.value(np.zeros(50), Y).max()
    stored = linear_constants(loss, sparse.csc_matrix(X), Y, radius=2)
    assert stored.smoothness == pytest.approx(actual.smoothness)


def test_linear_constants_on_the_whole_space():
    squared = linear_constants("squared_error", [[3, 4]], [2])
    assert (squared.lipschitz, squared.smoothness, squared.loss_at_zero) == (inf, 25, 2)
    softmax = linear_constants("log_loss", np.eye(3), [*"abc"])
    assert isinstance(softmax, LinearConstants)
    assert (softmax.lipschitz**2, softmax.loss_at_zero) == pytest.approx((2, np.log(3)))


def test_sample_sizes():
    plans = plan(0.1, 3, lipschitz=2, smoothness=5)
    assert isinstance(plans[0], Plan)
    assert [(p.method, p.assumes, p.n_rows) for p in plans] == [
        ("sgd", "lipschitz", 3600),
        ("rlm", "lipschitz", 28_800),
        ("sgd", "smooth", 54_000),
        ("rlm", "smooth", 675_000),
    ]
    assert [p.step or p.lam for p in plans] == pytest.approx([0.025, 1 / 180, 1 / 155, 1 / 270])


@pytest.mark.parametrize(("excess", "at_zero"), [(0.01, 1), (0.9, 1), (3, 40), (5, 0.1)])
def test_every_plan_meets_its_target_by_the_underlying_bound(excess, at_zero):
    for p in plan(excess, 3, lipschitz=2, smoothness=5, loss_at_zero=at_zero):
        if p.method == "rlm":
            known = {"lipschitz": 2} if p.assumes == "lipschitz" else {"smoothness": 5}
            bound = tradeoff(
                p.lam, p.n_rows, 3, loss_at_zero=at_zero, printed="lipschitz" in known, **known
            ).total
        elif p.assumes == "lipschitz":
            bound = 9 / (2 * p.step * p.n_rows) + p.step * 4 / 2
        else:
            bound = (at_zero + 9 / (2 * p.step * p.n_rows)) / (1 - 5 * p.step) - at_zero
        assert excess / 10 < bound <= excess * (1 + 1e-9)


def test_the_textbooks_48_does_not_give_its_150():
    rlm = plan(0.1, 3, smoothness=5)[1]
    total = tradeoff(rlm.lam, rlm.n_rows, 3, smoothness=5, printed=True).total
    assert total == pytest.approx(0.129, rel=0.003)
    assert stability_bound(0.1, 10, smoothness=5, printed=True) == inf


def test_alpha_is_the_same_penalty_for_the_linear_models():
    rlm = plan(0.3, 1, smoothness=1)[1]
    ridge = np.linalg.solve(2 * rlm.lam * 50 * np.eye(3) + X.T @ X, X.T @ Y)
    fitted = LinearRegressor(alpha=rlm.alpha, fit_intercept=False).fit(X, Y)
    np.testing.assert_allclose(fitted.coef_, ridge, atol=1e-5)


def test_the_tradeoff_is_least_at_the_planned_penalty():
    rlm = plan(0.1, 3, lipschitz=2)[1]
    low, planned, high = (
        tradeoff(rlm.lam * factor, rlm.n_rows, 3, lipschitz=2, printed=True)
        for factor in (0.9, 1, 1.1)
    )
    assert isinstance(planned, Tradeoff)
    assert (planned.fitting, planned.stability) == pytest.approx((0.05, 0.05))
    assert planned.total < min(low.total, high.total)


def test_measured_stability_is_the_gap_and_is_under_its_bound():
    y, lam, n_rows = np.tile([-1.0, 1.0], 500), 4, 5
    actual = measure_stability(
        ShrunkMean(lam), y[:, None], y, "squared_error", n_rows=n_rows, n_trials=1000
    )
    exact = 2 / ((1 + lam) * n_rows)
    assert abs(actual.replace_one - exact) < 3 * actual.replace_one_error < exact / 5
    assert abs(actual.gap - exact) < 3 * actual.gap_error < exact / 5
    bound = stability_bound(lam, n_rows, smoothness=2, training_risk=actual.training_risk)
    assert exact < bound < 3 * exact


def test_stability_of_classifiers():
    labels = np.array(["rare"] + ["no", "yes"] * 24 + ["no"])
    actual = measure_stability(DummyClassifier(), pd.DataFrame(X), labels, "brier", n_trials=30)
    assert 0.4 < actual.training_risk < 0.6
    hinge = measure_stability(LogisticRegression(), X.tolist(), Y, "hinge", n_trials=10)
    assert isinstance(hinge, Stability)
    assert hinge.gap > 0


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "log_loss"])
def test_the_surrogates_terms_bound_the_error(loss):
    candidates = X @ np.random.default_rng(1).normal(size=(3, 30))
    for scores in (candidates[:, 0], np.zeros(50)):
        actual = surrogate_decomposition(scores, candidates, Y, loss)
        total = actual.approximation + actual.optimization + actual.estimation
        assert actual.error <= total + 1e-12
        assert actual.optimization > 0
    assert isinstance(actual, Decomposition)
    assert (actual.error, total) == pytest.approx((1, 1))
    assert actual.approximation == ((candidates > 0) != Y[:, None]).mean(axis=0).min()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plan(0.1, 1), "lipschitz or smoothness"),
        (lambda: plan(0, 1, lipschitz=1), "excess"),
        (lambda: plan(0.1, 1, lipschitz=np.nan), "lipschitz"),
        (lambda: plan(1e-300, 1, lipschitz=1), "units"),
        (lambda: linear_constants("hinge", np.eye(3), [0, 1, 2]), "two classes"),
        (lambda: linear_constants(losses.Log(), X, Y), "every real score"),
        (lambda: linear_constants("hinge", X * np.nan, Y), "NaN"),
        (lambda: measure_stability(DummyClassifier(), X, Y, "hinge"), "decision_function"),
        (lambda: measure_stability(ShrunkMean(1), X, Y, "huber", n_rows=50), "unseen"),
        (lambda: surrogate_decomposition(Y, X, Y, "huber"), "margin"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
