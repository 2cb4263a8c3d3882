"""An offset reaches the held-out predictions, `predict` and the saved model, or is refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_poisson_deviance, r2_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import starhull
from starhull import InputError, LinearRegressor, StarRegressor, StarSearchCV

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 2))
OFFSET = np.log(RNG.integers(20, 2000, 90))
Y = RNG.poisson(np.exp(OFFSET - 2 + 0.3 * X[:, 0]))


def poisson(alpha=1e-3):
    return LinearRegressor("poisson", alpha=alpha, n_jobs=1)


def star(*candidates):
    named = [(f"c{index}", candidate) for index, candidate in enumerate(candidates)]
    return StarRegressor(named, loss="poisson", cv=3, keep_predictions=True)


def search(estimator, key, **options):
    grid = {key: [1e-3, 30]}
    return StarSearchCV(estimator, grid, loss="poisson", cv=3, keep_predictions=True, **options)


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


def asking(alias=True):
    return poisson().set_fit_request(offset=alias)


@pytest.mark.parametrize(
    ("routing", "make", "key"),
    [
        (False, lambda: star(poisson(), scaled(poisson(30))), "offset"),
        (False, lambda: star(scaled(poisson())), "linearregressor__offset"),
        (False, lambda: star(FrozenEstimator(poisson().fit(X, Y, offset=OFFSET))), "offset"),
        (False, lambda: search(poisson(), "alpha"), "offset"),
        (
            False,
            lambda: search(scaled(poisson()), "linearregressor__alpha"),
            "linearregressor__offset",
        ),
        (True, lambda: star(scaled(asking("log_size")), Ridge(1e9)), "log_size"),
        (True, lambda: search(asking(), "alpha"), "offset"),
        (True, lambda: search(scaled(asking()), "linearregressor__alpha"), "offset"),
    ],
)
def test_the_offset_reaches_every_prediction(routing, make, key, tmp_path):
    with config_context(enable_metadata_routing=routing):
        model = make().fit(X, Y, **{key: OFFSET})
        predicted = model.predict(X, offset=OFFSET)
    held_out = model.held_out_.predictions[model.mixture_.best]
    assert held_out.sum() == pytest.approx(Y.sum(), rel=0.03)
    assert r2_score(Y, predicted) > 0.97
    assert model.score(X, Y, offset=OFFSET) == pytest.approx(r2_score(Y, predicted))
    assert model.certify(X, Y, offset=OFFSET).risk == pytest.approx(
        mean_poisson_deviance(Y, predicted)
    )
    starhull.save(model, tmp_path / "model.starhull", X)
    loaded = starhull.load(tmp_path / "model.starhull")
    np.testing.assert_allclose(loaded.predict(pd.DataFrame(X), offset=OFFSET), predicted)
    for either in (model, loaded):
        np.testing.assert_allclose(either.predict(X, offset=0), model.predict(X, offset=0))
        with pytest.raises(InputError, match="offset=0"):
            either.predict(X)
    for method in (model.score, model.certify):
        with pytest.raises(InputError, match="offset=0"):
            method(X, Y)


def test_a_linear_model_needs_its_offset(tmp_path):
    model = poisson().fit(X, Y, offset=OFFSET)
    starhull.save(model, tmp_path / "model.starhull")
    for either in (model, starhull.load(tmp_path / "model.starhull")):
        rates = either.predict(X, offset=0)
        np.testing.assert_allclose(rates * np.exp(OFFSET), model.predict(X, OFFSET))
        with pytest.raises(InputError, match="offset=0"):
            either.predict(X)
    assert model.score(X, Y, offset=OFFSET) > 0.97
    with pytest.raises(InputError, match="offset=0"):
        model.score(X, Y)
    model.fit(X, Y).predict(X)


@pytest.mark.parametrize("routing", [False, True])
def test_a_mixture_inside_a_pipeline(routing, tmp_path):
    with config_context(enable_metadata_routing=routing):
        inner = star(asking()).set_predict_request(offset=True) if routing else star(poisson())
        model = scaled(inner).fit(
            X, Y, **{"offset" if routing else "starregressor__offset": OFFSET}
        )
        predicted = model.predict(X, offset=OFFSET)
    assert r2_score(Y, predicted) > 0.97
    starhull.save(model, tmp_path / "model.starhull", X)
    np.testing.assert_allclose(
        starhull.load(tmp_path / "model.starhull").predict(X, OFFSET), predicted
    )


def test_a_search_scores_with_the_offset():
    model = search(poisson(), "alpha", scoring="neg_mean_poisson_deviance").fit(X, Y, offset=OFFSET)
    deviances = [
        mean_poisson_deviance(
            Y[b], poisson().fit(X[a], Y[a], offset=OFFSET[a]).predict(X[b], OFFSET[b])
        )
        for a, b in KFold(3).split(X)
    ]
    assert model.cv_results_["mean_test_score"][0] == pytest.approx(-np.mean(deviances))
    deviance = mean_poisson_deviance(Y, model.predict(X, OFFSET))
    assert model.score(X, Y, offset=OFFSET) == pytest.approx(-deviance)


class Booster(Ridge):
    def fit(self, X, y, init_score=None, base_margin=None, baseline=None, offset=None, shift=None):
        return super().fit(X, y)

    def predict(self, X, shift=0):
        return super().predict(X) + shift


@pytest.mark.parametrize("key", ["init_score", "base_margin", "baseline", "offset", "shift"])
def test_what_cannot_reach_predictions_is_refused(key):
    with pytest.raises(InputError, match=f"{key} changes what"):
        star(Booster()).fit(X, Y, **{key: OFFSET})
    with pytest.raises(InputError, match=f"{key} changes what"):
        search(scaled(Booster()), "booster__alpha").fit(X, Y, **{f"booster__{key}": OFFSET})


def test_other_refusals():
    with pytest.raises(InputError, match="offset changes what"):
        star(TransformedTargetRegressor(poisson())).fit(X, Y, offset=OFFSET)
    with pytest.raises(InputError, match="without an offset"):
        star(poisson()).fit(X, Y).predict(X, offset=OFFSET)
    with pytest.raises(InputError, match="frozen candidate"):
        star(FrozenEstimator(poisson().fit(X, Y, offset=OFFSET))).fit(X, Y)
