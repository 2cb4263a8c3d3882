"""Reading the link of `StarGLMClassifier`."""

from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.links import CLogLog, Link, Logit, Probit

_NAMED_LINKS = {"logit": Logit(), "probit": Probit(), "cloglog": CLogLog()}


def read_link(link: Any, n_classes: int) -> Link:
    """The link, once it is seen to fit the classes and to agree with itself."""
    found = _NAMED_LINKS.get(link) if isinstance(link, str) else link
    if not isinstance(found, Link):
        raise InputError(
            f"link must be one of {', '.join(_NAMED_LINKS)}, or an instance of a subclass of "
            f"starhull.links.Link; got {link!r}."
        )
    if n_classes > 2 and not found.multiclass:
        raise InputError(
            f"Only binary classification is supported by the link {type(found).__name__}, and y "
            f"holds {n_classes} classes: use link='logit'."
        )
    if found not in _NAMED_LINKS.values():
        _check_link(found, n_classes)
    return found


def _check_link(link: Link, n_classes: int) -> None:
    def require(holds: Any, what: str) -> None:
        if not holds:
            raise InputError(f"In the link {type(link).__name__}, {what}: correct that method.")

    scores, move = np.random.default_rng(0).uniform(-1, 1, (2, 8, n_classes))
    if n_classes == 2:
        scores, move = scores[:, 0], move[:, 0]
    p, slopes = link.probability(scores), link.derivative(scores)
    is_total = n_classes == 2 or np.allclose(np.sum(p, axis=-1), 1)
    require(
        np.shape(p) == scores.shape and np.all((p >= 0) & (p <= 1)) and is_total,
        "`probability` does not return probabilities in the shape of its scores",
    )
    rise = (link.probability(scores + 1e-6 * move) - link.probability(scores - 1e-6 * move)) / 2e-6
    require(
        np.shape(slopes) == scores.shape + scores.shape[1:]
        and np.allclose(
            slopes * move if n_classes == 2 else np.vecdot(slopes, move[:, None]), rise, atol=1e-5
        ),
        "`derivative` is not the derivative of `probability`",
    )
    require(
        np.allclose(link.probability(link.score(p)), p, atol=1e-6),
        "`score` is not a right inverse of `probability`",
    )
