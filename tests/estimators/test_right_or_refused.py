"""Weights, thresholds and scales that an estimator must honour, or else refuse."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsRegressor

import starhull
from starhull import InputError, StarClassifier, StarhullWarning, StarRegressor, StarSearchCV

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 2))
Y = X @ [1, -1] + RANDOM.normal(size=200) + 100 * (RANDOM.random(200) < 0.05)
NEIGHBOURS = StarRegressor([("near", KNeighborsRegressor())], cv=2)


def test_weights_that_reach_no_candidate_are_refused():
    with pytest.raises(InputError, match="weights would not reach"):
        clone(NEIGHBOURS).fit(X, Y, sample_weight=1 + np.arange(200))


def test_rows_of_weight_0_never_train():
    is_kept = Y < 50
    with pytest.warns(StarhullWarning, match="fitted unweighted"):
        model = clone(NEIGHBOURS).fit(X, Y, sample_weight=is_kept * 1.0)
    expected = KNeighborsRegressor().fit(X[is_kept], Y[is_kept]).predict(X)
    np.testing.assert_allclose(model.predict(X), expected)


def test_a_candidates_threshold_is_never_lost():
    cautious, grid = (
        FixedThresholdClassifier(LogisticRegression(), threshold=0.2),
        {"estimator__C": [1e-3, 1]},
    )
    with pytest.raises(InputError, match="lose the threshold"):
        StarClassifier([("cautious", cautious)]).fit(X, Y > 0)
    search = StarSearchCV(cautious, grid, cv=2).fit(X, Y > 0)
    expected = GridSearchCV(cautious, grid, cv=2).fit(X, Y > 0).predict(X)
    np.testing.assert_array_equal(search.predict(X), expected)


def test_training_rows_prove_nothing():
    model = StarRegressor([("ridge", Ridge())], target_range=(-10, 110)).fit(X[:120], Y[:120])
    assert model.certify(X[120:], Y[120:]).kind == "finite-sample"
    assert model.certify(X, Y).kind == "heuristic"


def test_grouped_rows_prove_nothing_without_their_groups():
    groups = np.arange(200) // 4
    model = StarRegressor([("ridge", Ridge())], target_range=(-10, 110))
    model.fit(X[:120], Y[:120], groups=groups[:120])
    assert model.certify(X[120:], Y[120:], groups=groups[120:]).kind == "finite-sample"
    assert model.certify(X[120:], Y[120:]).kind == "heuristic"


@pytest.mark.parametrize(
    "fit",
    [
        lambda y: starhull.LinearRegressor("huber", alpha=0).fit(X, y),
        lambda y: starhull.OnlineRegressor("huber", alpha=0, tol=None, max_iter=20).fit(X, y),
        lambda y: starhull.OnlineRegressor("huber", alpha=0).partial_fit(X, y).partial_fit(X, y),
        lambda y: starhull.NeuralRegressor(4, loss="huber", n_restarts=1).fit(X, y),
        lambda y: StarRegressor([("a", Ridge()), ("b", KNeighborsRegressor())], loss="huber").fit(
            X, y
        ),
    ],
)
def test_huber_does_not_depend_on_the_targets_unit(fit):
    np.testing.assert_allclose(1024 * fit(Y / 1024).predict(X), fit(Y).predict(X), atol=0.05)


def test_star_scales_huber_too():
    predictions = np.column_stack([X @ [1, -1], np.full(200, 5.0)])
    small, large = (starhull.star(predictions * unit, Y * unit, "huber") for unit in (1e-3, 1))
    np.testing.assert_allclose(small.weights, large.weights, atol=1e-6)
