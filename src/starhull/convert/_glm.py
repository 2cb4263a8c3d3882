"""The converter for StarGLMClassifier, a mixture of two generalized linear models."""

from typing import Any

import numpy as np

from starhull.convert._registry import Request, Unsupported, converts
from starhull.graph import Link, Part, Rescale, chain, floored_glm_mixture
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
    link = _BINARY_LINKS[type(model.link_)] if len(model.classes_) == 2 else Link("softmax")
    return floored_glm_mixture(model.coefs_, model.intercepts_, model.weights_, model.floor_, link)
