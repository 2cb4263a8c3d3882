"""Converters for linear, generalized linear and constant models."""

from typing import Any

import numpy as np

from starhull.convert._registry import Request, Unsupported, converts
from starhull.graph import (
    Affine,
    Function,
    Part,
    Rescale,
    Select,
    chain,
    floored_glm_mixture,
    probabilities,
)
from starhull.losses import CLogLog, Logit, Probit, has_log_link

_NEGATE = Rescale(-np.ones(1), np.zeros(1))
_BINARY_LINKS: dict[type, Part] = {
    Logit: Function("logistic"),
    Probit: Function("normal_cdf"),
    CLogLog: chain(Function("exp"), _NEGATE, Function("expm1"), _NEGATE),
}


@converts("ARDRegression", "BayesianRidge", "HuberRegressor", "QuantileRegressor")
@converts("ElasticNet", "ElasticNetCV", "Lasso", "LassoCV", "LinearRegression", "Ridge", "RidgeCV")
@converts("Lars", "LarsCV", "LassoLars", "LassoLarsCV", "LassoLarsIC", "TheilSenRegressor")
@converts("LinearSVC", "LinearSVR", "RidgeClassifier", "RidgeClassifierCV", "SGDRegressor")
def _affine(model: Any, request: Request) -> Part:
    coefficients = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    weights = np.atleast_2d(coefficients).T
    return Affine(weights, np.broadcast_to(model.intercept_, weights.shape[1]))


@converts("GammaRegressor", "PoissonRegressor")
def _log_linear(model: Any, request: Request) -> Part:
    return chain(_affine(model, request), Function("exp"))


@converts("TweedieRegressor")
def _tweedie(model: Any, request: Request) -> Part:
    is_log = model.link == "log" or (model.link == "auto" and model.power > 0)
    return (_log_linear if is_log else _affine)(model, request)


@converts("LinearDiscriminantAnalysis", "LogisticRegression", "LogisticRegressionCV")
def _logistic(model: Any, request: Request) -> Part:
    if request.method == "transform":
        raise Unsupported("it is supported only as the last step")
    scores = _affine(model, request)
    if request.method == "decision_function":
        return scores
    return chain(scores, probabilities(scores.output_width(request.width)))


@converts("LinearClassifier", "OnlineClassifier", package="starhull")
def _starhull_classifier(model: Any, request: Request) -> Part:
    return (_logistic if request.method == "predict_proba" else _affine)(model, request)


@converts("LinearRegressor", "OnlineRegressor", package="starhull")
def _starhull_regressor(model: Any, request: Request) -> Part:
    weights = np.append(model.coef_, [1.0] * request.has_offset)
    scores = Affine(weights[:, None], np.ravel(model.intercept_))
    return chain(scores, Function("exp")) if has_log_link(model.loss) else scores


@converts("SGDClassifier")
def _one_vs_rest(model: Any, request: Request) -> Part:
    if request.method == "predict_proba" and model.loss != "log_loss":
        raise Unsupported(f"the probabilities of loss={model.loss!r} are not supported")
    if request.method == "decision_function" or len(model.classes_) == 2:
        return _logistic(model, request)
    return chain(_affine(model, request), Function("logistic"), Function("normalize"))


@converts("DummyClassifier", "DummyRegressor")
def _constant(model: Any, request: Request) -> Part:
    if model.strategy == "stratified":
        raise Unsupported("strategy='stratified' predicts at random")
    value = getattr(model, request.method)(request.rows[:1]).ravel()
    return chain(Select(np.arange(0)), Affine(np.empty((0, len(value))), value))


@converts("StarGLMClassifier", package="starhull")
def _star_glm(model: Any, request: Request) -> Part:
    if type(model.link_) not in _BINARY_LINKS:
        raise Unsupported(f"its link, {type(model.link_).__name__}, is code of your own")
    if request.method != "predict_proba":
        raise Unsupported(f"its {request.method} is not supported")
    link = _BINARY_LINKS[type(model.link_)] if len(model.classes_) == 2 else Function("softmax")
    return floored_glm_mixture(model.coefs_, model.intercepts_, model.weights_, model.floor_, link)
