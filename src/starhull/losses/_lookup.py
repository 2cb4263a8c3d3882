"""From a loss's name to the loss, and back."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import partial
from math import inf
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.losses._abilities import declared_objective, objective_of
from starhull.losses._base import Loss
from starhull.losses._registry import REGISTRY
from starhull.losses._residuals import Huber

NAMED_LOSSES: Mapping[str, Loss] = {entry.name: entry.kind() for entry in REGISTRY if entry.name}
# The same losses as functions of a raw score, which is how linear models take them.
SCORE_LOSSES: Mapping[str, Loss] = {
    name: objective.score_loss
    for name, loss in NAMED_LOSSES.items()
    if not (objective := objective_of(loss, 2)).is_surrogate
}
# Those that a table can be fitted for, by the class name that a model file stores.
STORED_LOSSES = {e.kind.__name__: e.kind for e in REGISTRY if e.for_tables}
_PARAMETERS = {entry.name: entry.parameter for entry in REGISTRY if entry.parameter}


def loss_names(takes: str) -> list[str]:
    """The names of the losses whose predictions are of this kind."""
    return [name for name, loss in NAMED_LOSSES.items() if loss.takes == takes]


def resolve_loss(loss: str | Loss, named: Mapping[str, Loss] = NAMED_LOSSES) -> Loss:
    """The loss object for a name in `named`, such as "tweedie:1.5". An object is kept as it is."""
    if isinstance(loss, Loss):
        return loss
    name, colon, text = loss.partition(":") if isinstance(loss, str) else ("", "", "")
    if name not in named or (colon and name not in _PARAMETERS):
        raise InputError(
            f"Unknown loss {loss!r}: use one of {', '.join(named)}, or an instance of "
            "starhull.losses.Loss such as Power(p=3)."
        )
    if not colon:
        return named[name]
    try:
        value = float(text)
    except ValueError:
        raise InputError(
            f"The loss {loss!r} needs a number after the colon, its {_PARAMETERS[name]}, as in "
            f"{loss_name(NAMED_LOSSES[name])}."
        ) from None
    if name == "tweedie" and value in (1, 2):
        return named["poisson" if value == 1 else "gamma"]
    kind: Any = type(named[name])
    return kind(value)


def scale_loss(loss: str | Loss, y: np.ndarray, weights: np.ndarray | None = None) -> str | Loss:
    """A plain "huber" gets the targets' median absolute deviation for its threshold.

    That is the usual 1.345 standard deviations of the noise where a model explains three quarters
    of the variance. Targets at the median are left out of it, since they may be most of them.
    """
    if not (isinstance(loss, str) and loss == "huber"):
        return loss
    median = partial(np.quantile, q=0.5, method="inverted_cdf")
    weights = np.ones(len(y)) if weights is None else weights
    distances = np.abs(y - median(y, weights=weights))
    if not (weights := weights * (distances > 0)).any():
        return loss
    return Huber(float(median(distances, weights=weights)))


def loss_name(loss: Loss) -> str:
    """The name that `resolve_loss` takes, or else a short description."""
    for name, known in NAMED_LOSSES.items():
        if name in _PARAMETERS and type(known) is type(loss):
            return f"{name}:{float(getattr(loss, _PARAMETERS[name]))!r}"
        if known == loss:
            return name
    return repr(loss) if is_dataclass(loss) else type(loss).__name__


def loss_label(name: str) -> str:
    """How the loss with this `loss_name` reads in a sentence."""
    family, _, value = name.partition(":")
    label = next((entry.label for entry in REGISTRY if entry.name == family), None)
    if label is None or not value:
        return label or name
    return f"{label} ({_PARAMETERS.get(family)} {float(value):.4g})"


def describe_domain(loss: Loss) -> str:
    """Where its targets must lie, as the end of a sentence."""
    low, high = loss.target_domain
    if high < inf:
        return f"from {low:g} to {high:g}"
    return f"above {low:g}" if loss.needs_positive_target else f"at least {low:g}"


def has_log_link(loss: Any) -> bool:
    """Whether a linear model or a network fits this loss through the logarithm of the mean."""
    loss = NAMED_LOSSES.get(loss.partition(":")[0]) if isinstance(loss, str) else loss
    return isinstance(loss, Loss) and declared_objective(loss).link == "log"
