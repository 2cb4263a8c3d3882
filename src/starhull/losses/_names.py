"""Losses by their scikit-learn names."""

from collections.abc import Mapping
from dataclasses import is_dataclass

from starhull._runtime import InputError
from starhull.losses._base import Loss
from starhull.losses._counts import PoissonDeviance
from starhull.losses._margins import Hinge, SquaredHinge
from starhull.losses._probabilities import Brier, Log
from starhull.losses._residuals import Absolute, Huber, Squared

NAMED_LOSSES: Mapping[str, Loss] = {
    "log_loss": Log(),
    "brier": Brier(),
    "hinge": Hinge(),
    "squared_hinge": SquaredHinge(),
    "squared_error": Squared(),
    "absolute_error": Absolute(),
    "huber": Huber(),
    "poisson": PoissonDeviance(),
}


def resolve_loss(loss: str | Loss, named: Mapping[str, Loss] = NAMED_LOSSES) -> Loss:
    """The loss object for a name in `named`; a loss object is returned as it is."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss in named:
        return named[loss]
    raise InputError(
        f"Unknown loss {loss!r}: use one of {', '.join(named)}, or an instance of "
        "starhull.losses.Loss such as Power(p=3)."
    )


def loss_name(loss: Loss) -> str:
    """A short label for messages and leaderboards."""
    for name, known in NAMED_LOSSES.items():
        if known == loss:
            return name
    return repr(loss) if is_dataclass(loss) else type(loss).__name__
