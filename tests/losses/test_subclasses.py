"""A user's loss gets what the manual promises, and inherits no claim that may be false of it."""

import numpy as np
import pytest

from starhull import InputError, LinearClassifier, OnlineClassifier, certify, losses, star
from starhull.losses import has_conjugate

X = np.random.default_rng(0).normal(size=(200, 2))
LABELS = (X[:, 0] + np.random.default_rng(1).normal(size=200) > 0).astype(int)
COSTS = np.array([1.0, 4.0])


class Doubled(losses.Squared):
    def value(self, prediction, y):
        return 2 * super().value(prediction, y)

    def gradient(self, prediction, y):
        return 2 * super().gradient(prediction, y)


class Costly(losses.Logistic):
    def value(self, prediction, y):
        return COSTS[y] * super().value(prediction, y)

    def gradient(self, prediction, y):
        return COSTS[y] * super().gradient(prediction, y)

    def hessian(self, prediction, y):
        return COSTS[y] * super().hessian(prediction, y)


def test_constants_are_inherited_only_with_the_value():
    renamed = type("Renamed", (losses.Squared,), {})()
    assert renamed.constants((0, 1)) == losses.Squared().constants((0, 1))
    assert Doubled().constants((0, 1)).range == np.inf
    assert (has_conjugate(renamed), has_conjugate(Doubled())) == (True, False)


def test_without_constants_a_certificate_is_asymptotic_and_says_why():
    mix = star(X, LABELS, Doubled(), target_range=(0, 1))
    found = certify(mix, X, LABELS, "same")
    assert found.kind == "asymptotic"
    assert "the loss's `constants`" in str(found)


@pytest.mark.filterwarnings("ignore::starhull.StarhullWarning")  # No conjugate, so no proof.
@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (LinearClassifier(Costly(), alpha=0.1), 1e-4),
        (OnlineClassifier(Costly(), alpha=0.1, max_iter=30, random_state=0), 0.1),
    ],
)
def test_linear_models_fit_the_subclass_and_give_it_class_indices(model, tolerance):
    weights = COSTS[LABELS]
    twin = LinearClassifier(alpha=0.1 / weights.mean()).fit(X, LABELS, weights)
    model.fit(X, LABELS)
    np.testing.assert_allclose(model.coef_, twin.coef_, atol=tolerance)
    np.testing.assert_allclose(model.intercept_, twin.intercept_, atol=tolerance)


def test_a_subclass_of_softmax_is_refused():
    with pytest.raises(InputError, match="would ignore the subclass Own"):
        LinearClassifier(type("Own", (losses.Softmax,), {})()).fit(X, LABELS)
