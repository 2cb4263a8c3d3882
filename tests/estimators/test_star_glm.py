import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import starhull
from starhull import InputError, ModelFileError, StarGLMClassifier
from starhull.links import Link, Logit
from starhull.solvers.glm import _bound
from tests.logistic import logistic_regression


def curved(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, rng.random(n) < expit(3 * X[:, 0] ** 2 + 2 * X[:, 0] + X[:, 1] - 3)


X, Y = curved(300)
IRIS = load_iris(return_X_y=True)
both_modes = pytest.mark.parametrize("radius", [None, 10])


class Cauchit(Link):
    def probability(self, scores):
        return 0.5 + np.arctan(scores) / np.pi

    def derivative(self, scores):
        return 1 / (np.pi * (1 + scores**2))

    def score(self, probabilities):
        return np.tan(np.pi * (probabilities - 0.5))


@parametrize_with_checks([StarGLMClassifier(), StarGLMClassifier("probit", radius=3)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@both_modes
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", Cauchit()])
def test_two_members_beat_one_on_a_curved_boundary(link, radius):
    model, (X_new, y_new) = StarGLMClassifier(link, radius=radius).fit(X, Y), curved(3000, 1)
    p = model.predict_proba(X_new)
    plain = LogisticRegression().fit(X, Y).predict_proba(X_new)
    assert log_loss(y_new, p) < log_loss(y_new, plain) - 0.03
    assert (model.coefs_.shape, model.intercepts_.shape) == ((2, 1, 2), (2, 1))
    members = [model.link_.probability(s) for s in model.coefs_[:, 0] @ X_new.T + model.intercepts_]
    np.testing.assert_allclose(p[:, 1], (299 * model.weights_ @ members + 0.5) / 300)
    np.testing.assert_allclose(model.link_.probability(model.decision_function(X_new)), p[:, 1])
    assert not model.certified_
    assert np.isinf(model.gaps_).all()


def test_the_guard_falls_back_to_ridge_logistic_regression():
    rng = np.random.default_rng(0)
    data = scale(rng.normal(size=(500, 4)))
    y = rng.random(500) < expit(data @ [1, -1, 0.5, 0])
    model = StarGLMClassifier(floor=1e-12, tol=1e-14).fit(data, y)
    assert model.weights_.tolist() == [1]
    assert model.gain_ < model.gain_error_ + 1e-4
    peer = logistic_regression(C=1 / (500 * model.alpha_), tol=1e-10).fit(data, y)
    np.testing.assert_allclose(model.coefs_[0], peer.coef_, atol=1e-5)
    np.testing.assert_allclose(model.intercepts_[0], peer.intercept_, atol=1e-5)


def test_repeating_the_splits_does_not_shrink_the_guards_error():
    splits = list(KFold(4).split(X))
    once, thrice = (StarGLMClassifier(cv=splits * times).fit(X, Y) for times in (1, 3))
    assert thrice.gain_error_ == pytest.approx(once.gain_error_, rel=1e-3)


@both_modes
def test_a_users_link_takes_many_classes(radius):
    class OwnSoftmax(Logit):
        pass

    custom, built_in = (StarGLMClassifier(link, radius=radius) for link in (OwnSoftmax(), "logit"))
    data, y = scale(IRIS[0])[::3, :2], IRIS[1][::3]
    p = custom.fit(data, y).predict_proba(data)
    np.testing.assert_allclose(p, built_in.fit(data, y).predict_proba(data), atol=1e-3)
    np.testing.assert_allclose(Logit().probability(custom.decision_function(data)), p)


def test_members_stay_in_the_ball_with_their_intercepts():
    model = StarGLMClassifier(radius=2).fit(*IRIS)
    sizes = np.sqrt((model.coefs_**2).sum(axis=(1, 2)) + (model.intercepts_**2).sum(axis=1))
    assert sizes.max() == pytest.approx(2)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_scale_offset_and_constant_columns_change_nothing(layout):
    expected = StarGLMClassifier().fit(X, Y).predict_proba(X)
    raw = np.column_stack([X[:, 0] * 1e-200, 1.7e18 + 1e13 * X[:, 1], np.full(300, 0.1)])
    model = StarGLMClassifier().fit(layout(raw), Y)
    np.testing.assert_allclose(model.predict_proba(layout(raw)), expected, atol=1e-4)


@both_modes
def test_sparse_rows_give_the_dense_fit(radius):
    data, y = curved(2000)
    data = np.hstack([data + 5, sparse.random(2000, 40, 0.05, random_state=0).toarray()])
    dense, thin = (
        StarGLMClassifier(radius=radius and 3).fit(rows, y).predict_proba(rows)
        for rows in (data, sparse.csr_array(data))
    )
    np.testing.assert_allclose(thin, dense, atol=1e-3)


def test_threads_change_nothing():
    data, y = curved(17_000)
    one, two = (StarGLMClassifier(cv=2, n_jobs=jobs).fit(data, y) for jobs in (1, 2))
    assert np.array_equal(one.coefs_, two.coefs_)


def test_weights_are_counts_on_the_hard_instance():
    atoms = np.array([[0, 0.1], [0.5**0.5, -(0.5**0.5)], [-(0.5**0.5), -(0.5**0.5)]])
    masses = np.array([0.95, 0.025 * (1 + 2e-5**0.5), 0.025 * (1 - 2e-5**0.5)])
    data, y = np.vstack([atoms, -atoms]), np.repeat([1, 0], 3)
    counts = np.random.default_rng(0).multinomial(10**6, np.tile(masses, 2) / 2)
    model = StarGLMClassifier(radius=10, fit_intercept=False, solver="branch_and_bound")
    weighted = model.fit(data, y, counts).coefs_
    assert model.floor_ == 1e-6
    assert model.certified_
    assert -masses @ model.predict_log_proba(atoms)[:, 1] < 0.6282 - 0.07  # The ball's best risk.
    assert np.array_equal(model.fit(data.repeat(counts, 0), y.repeat(counts)).coefs_, weighted)


def test_weights_that_sum_to_one_keep_the_floor():
    model = StarGLMClassifier().fit(X, Y, np.full(300, 1 / 300))
    assert model.floor_ == 1 / 300
    np.testing.assert_allclose(model.coefs_, StarGLMClassifier().fit(X, Y).coefs_, atol=1e-3)


def test_heavy_weights_do_not_lift_the_penalty():
    noise = np.random.default_rng(0).normal(size=(100, 30))
    assert StarGLMClassifier().fit(noise, Y[:100], np.full(100, 1e6)).alpha_ > 0.1


def test_rare_columns_keep_their_penalty():
    words = sparse.eye_array(300, format="csr")  # Each could learn its own row by heart.
    model = StarGLMClassifier(cv=2).fit(sparse.hstack([X[:, 1:], words]), X[:, 1] + X[:, 0] > 0)
    # At the optimum a coefficient is its row's residual / (n alpha variance), with variance 0.05.
    assert np.abs(model.coefs_[0, 0, 1:]).max() < 1 / (300 * model.alpha_ * 0.0498)


@both_modes
@pytest.mark.parametrize("y", [[0, 1], [0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 2]])
def test_tiny_and_separable_samples(y, radius):
    data = np.arange(len(y))[:, None] - 0.5
    p = StarGLMClassifier(radius=radius).fit(data, y).predict_proba(data)
    assert p[0, 0] > p[-1, 0]
    assert p.min() >= 1 / len(y) / p.shape[1]


@both_modes
def test_a_missed_tolerance_warns(radius):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not StarGLMClassifier(radius=radius, max_iter=2).fit(X, Y).converged_


def test_an_unfinished_proof_warns(monkeypatch):
    monkeypatch.setattr(_bound, "_MAX_BOXES", 50)
    with pytest.warns(ConvergenceWarning, match="not certified"):
        model = StarGLMClassifier(radius=10, solver="branch_and_bound").fit(X, Y)
    assert not model.certified_
    assert 1e-4 < model.gaps_.max() < np.inf


def broken(method):
    return type("Broken", (Cauchit,), {method: lambda _, values: values})()


PROVEN = {"radius": 1, "solver": "branch_and_bound"}


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        ({"link": "cauchit"}, (X, Y), "link must be one of logit"),
        ({"link": "probit"}, IRIS, "3 classes: use link='logit'"),
        ({"link": broken("probability")}, (X, Y), "Broken, `probability`"),
        ({"link": broken("derivative")}, (X, Y), "Broken, `derivative`"),
        ({"link": broken("score")}, (X, Y), "Broken, `score`"),
        ({"radius": 0}, (X, Y), "`radius` must be"),
        ({"radius": 1}, (X * 1e200, Y), "rescale"),
        ({}, (X, Y, np.full(300, 1e308)), "sample_weight must be under"),
        ({"floor": 0}, (X, Y), "`floor` must be"),
        ({"solver": "exact"}, (X, Y), "`solver` must be"),
        ({"solver": "branch_and_bound"}, (X, Y), "needs a radius"),
        (PROVEN, IRIS, "two classes, not 3"),
        (PROVEN, (np.hstack([X, X]), Y), "3 coefficients, not 5"),
        (PROVEN | {"link": Cauchit()}, (X, Y), "inflection"),
        ({}, (X, Y, Y * 1.0), "one class"),
        ({"cv": 2}, (X, Y, np.arange(300) < 50), "No split"),
    ],
)
def test_bad_input_names_its_cause(arguments, data, message):
    with pytest.raises(InputError, match=message):
        StarGLMClassifier(**arguments).fit(*data)


@pytest.mark.parametrize(
    ("link", "data"), [("logit", IRIS), ("logit", (X, Y)), ("probit", (X, Y)), ("cloglog", (X, Y))]
)
def test_the_model_file_predicts_the_same(link, data, tmp_path):
    frame, labels = pd.DataFrame(data[0]).add_prefix("x"), data[1].astype(str)
    model = StarGLMClassifier(link, radius=10).fit(frame, labels)
    starhull.save(model, tmp_path / "glm.starhull")
    loaded, far = starhull.load(tmp_path / "glm.starhull"), pd.concat([frame, 1e4 * frame])
    np.testing.assert_allclose(loaded.predict_proba(far), model.predict_proba(far), atol=1e-12)
    assert np.array_equal(loaded.predict(frame), model.predict(frame))


def test_the_model_file_refuses_a_users_link_by_name(tmp_path):
    with pytest.raises(ModelFileError, match="its link, Cauchit"):
        starhull.save(StarGLMClassifier(Cauchit()).fit(X, Y), tmp_path / "glm.starhull")
