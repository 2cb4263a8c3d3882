import pickle
import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import starhull
from starhull import InputError, OnlineClassifier, OnlineRegressor, losses
from tests.solvers.oracle import LOSSES, estimator, make_data, objective

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
TARGET = X @ [1, 2, -1] + RNG.normal(size=60)
_ORDER = "As for scikit-learn's SGD, weights give the objective of repeats but not their steps."


def online(name, **arguments):
    loss, n_classes = LOSSES[name]
    return (OnlineClassifier if n_classes else OnlineRegressor)(loss, **arguments)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [OnlineClassifier(max_iter=10), OnlineRegressor(max_iter=10)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": _ORDER for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("radius", [None, 0.3])
def test_every_loss_reaches_its_tolerance_with_a_true_gap(name, radius):
    X, y = make_data(name, n=300)
    X = X * [1, 100, 0.01, 1] + [0, 0, 0, 1e4]
    best = estimator(name, alpha=0.01, radius=radius).fit(X, y).objective_
    model = online(name, alpha=0.01, radius=radius).fit(X, y)
    assert model.converged_
    assert np.linalg.norm(model.coef_) <= (radius or np.inf) * (1 + 1e-12)
    reached = objective(name, X, y, model.coef_, model.intercept_, 0.01)
    assert model.objective_ == pytest.approx(reached)
    for fit in (model, online(name, alpha=0.01, radius=radius, tol=None, max_iter=1).fit(X, y)):
        assert -1e-7 <= fit.objective_ - best <= fit.gap_ + 1e-12 < np.inf


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adagrad", "rmsprop", "adam"])
@pytest.mark.parametrize("batch_size", ["auto", 32, "full"])
@pytest.mark.parametrize("name", ["logistic", "squared", "poisson"])
def test_every_optimizer_converges_with_derived_steps(optimizer, batch_size, name):
    X, y = make_data(name, n=300)
    model = online(name, optimizer=optimizer, batch_size=batch_size, tol=5e-3)
    assert model.fit(X * [1, 100, 0.1, 1e6], y).converged_


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_scales_and_timestamps_do_no_harm(storage):
    stamps = 1.7e18 + 1e15 * RNG.random((60, 1))
    score = OnlineRegressor().fit(X, TARGET).score(X, TARGET)
    for columns, y in [(100 * X, TARGET), (np.hstack([X, stamps]), 1e9 + 1e4 * TARGET)]:
        assert OnlineRegressor().fit(storage(columns), y).score(columns, y) > score - 0.01 > 0.7


def test_weights_are_repeats_and_zero_is_deletion():
    counts = np.arange(60) % 4
    weighted = OnlineRegressor(tol=1e-4).fit(X, TARGET, counts)
    repeated = OnlineRegressor(tol=1e-4).fit(X.repeat(counts, axis=0), TARGET.repeat(counts))
    assert abs(weighted.objective_ - repeated.objective_) <= max(weighted.gap_, repeated.gap_)
    kept = counts > 0
    deleted = OnlineRegressor(tol=1e-4).fit(X[kept], TARGET[kept], counts[kept])
    assert deleted.coef_ == pytest.approx(weighted.coef_)


@pytest.mark.parametrize("name", ["logistic", "softmax", "squared", "poisson", "power4"])
@pytest.mark.parametrize("height", [1, 100])
def test_one_pass_over_a_stream_comes_near_the_optimum(name, height):
    X, y = make_data(name, n=600)
    X, model = X * [1, 1e3, 0.1, 1] + [0, 0, 0, 1e6], online(name)
    classes = {"classes": np.unique(y)} if LOSSES[name][1] else {}
    with warnings.catch_warnings():
        if height == 1:  # A single row can be far off while the model is sound.
            warnings.simplefilter("ignore", ConvergenceWarning)
        for top in range(0, 600, height):
            model.partial_fit(X[top : top + height], y[top : top + height], **classes)
    best = estimator(name, alpha=1e-4).fit(X, y).objective_
    assert objective(name, X, y, model.coef_, model.intercept_, 1e-4) < 1.15 * best


def test_a_stream_resumes_from_a_pickle_that_does_not_grow():
    model = OnlineRegressor().fit(X, TARGET).partial_fit(X, TARGET)
    assert not hasattr(model, "gap_")
    saved = pickle.dumps(model)
    resumed = pickle.loads(saved)
    for each in (model, resumed):
        each.partial_fit(np.tile(X, (50, 1)), np.tile(TARGET, 50))
    assert resumed.coef_.tolist() == model.coef_.tolist()
    assert len(pickle.dumps(model)) < len(saved) + 20


def test_a_bad_chunk_loses_nothing():
    model, twin = (OnlineClassifier().partial_fit(X, TARGET > 0, [False, True]) for _ in range(2))
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X * np.nan, TARGET > 0)
    with pytest.raises(InputError, match="not in classes"):
        model.partial_fit(X, np.full(60, 2))
    with pytest.raises(InputError, match="cannot change"):
        model.set_params(average=True).partial_fit(X, TARGET > 0)
    model.set_params(average="recent").partial_fit(X, TARGET > 0)
    assert model.coef_.tolist() == twin.partial_fit(X, TARGET > 0).coef_.tolist()


def test_misses_are_not_silent():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not OnlineRegressor(max_iter=1, tol=1e-9).fit(X, TARGET).converged_
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        OnlineClassifier(alpha=0, max_iter=5).fit(X, X[:, 0] > 0)
    with pytest.warns(ConvergenceWarning, match="Lower step"):
        OnlineRegressor(step=2.0).partial_fit(X, TARGET)
    with pytest.raises(InputError, match="Lower step"):
        OnlineRegressor(step=2.0, tol=None, max_iter=1).fit(X, TARGET)
    with pytest.raises(InputError, match="lower step"):
        OnlineRegressor(step=2.0).fit(100 * X, TARGET)


class OwnAbsolute(losses.Loss):
    def value(self, prediction, y):
        return abs(prediction - y)

    def gradient(self, prediction, y):
        return np.sign(prediction - y)


def test_a_users_loss_trains_but_has_no_gap():
    with pytest.warns(ConvergenceWarning, match="no valid bound"):
        custom = OnlineRegressor(OwnAbsolute(), max_iter=3).fit(X, TARGET)
    built_in = OnlineRegressor(losses.Absolute(), max_iter=3, tol=None).fit(X, TARGET)
    assert custom.gap_ == np.inf
    assert custom.coef_ == pytest.approx(built_in.coef_)


@pytest.mark.parametrize("name", ["logistic", "softmax", "squared", "poisson"])
def test_model_file(name, tmp_path):
    X, y = make_data(name)
    model = online(name, tol=None, max_iter=3).fit(X, y)
    starhull.save(model, tmp_path / "model.starhull")
    method = "predict_proba" if LOSSES[name][1] else "predict"
    loaded = getattr(starhull.load(tmp_path / "model.starhull"), method)(X)
    np.testing.assert_allclose(loaded, getattr(model, method)(X))
