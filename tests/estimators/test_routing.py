import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.metadata_routing import get_routing_for_object

import starhull


@pytest.mark.parametrize(
    "estimator",
    [
        starhull.StarRegressor([("ridge", Ridge())]),
        starhull.StarClassifier([("logistic", LogisticRegression())]),
        starhull.LinearRegressor(),
        starhull.OnlineClassifier(),
        starhull.NeuralRegressor(),
        starhull.StarGLMClassifier(),
        starhull.TableRegressor(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.parametrize("method", ["fit", "score"])
def test_weights_are_requested_as_by_scikit_learns_own_estimators(estimator, method):
    def request(model):
        routing = get_routing_for_object(model)
        requests = getattr(routing, "_self_request", routing)
        return getattr(requests, method).requests["sample_weight"]

    with config_context(enable_metadata_routing=True):
        assert request(estimator) is request(Ridge())
