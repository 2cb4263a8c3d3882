"""The converter for StarGLMClassifier, a mixture of two generalized linear models."""

from typing import Any

import numpy as np

from starhull.convert._registry import Request, Unsupported, converts
from starhull.graph import Affine, Link, Mix, Part, Rescale, chain
from starhull.links import CLogLog, Logit, Probit

_NEGATE = Rescale(-np.ones(1), np.zeros(1))
_BINARY_LINKS: dict[type, Part] = {
    Logit: Link("logistic"),
    Probit: Link("normal_cdf"),
    CLogLog: chain(Link("exp"), _NEGATE, Link("expm1"), _NEGATE),
}


@converts("StarGLMClassifier", package="starhull")
def _star_glm(model: Any, request: Request) -> Part:
    if type(model.link_) not in _BINARY_LINKS:
        raise Unsupported(f"its link, {type(model.link_).__name__}, is code of your own")
    if request.method != "predict_proba":
        raise Unsupported(f"its {request.method} is not supported")
    k, scale = len(model.classes_), 1 - model.floor_
    link = _BINARY_LINKS[type(model.link_)] if k == 2 else Link("softmax")
    pairs = zip(model.coefs_, model.intercepts_, strict=True)
    mixed = Mix(tuple(chain(Affine(w.T, b), link) for w, b in pairs), model.weights_)
    floor = np.full(k, model.floor_ / k)
    if k > 2:
        return chain(mixed, Rescale(np.full(k, scale), floor))
    return chain(mixed, Affine(np.array([[-scale, scale]]), floor + np.array([scale, 0])))
