"""The built-in losses, with their names in Python, in the command and in model files.

This module imports no loss, so that `starhull --help` can list them without loading NumPy.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Registered(NamedTuple):
    """One built-in loss.

    Attributes
    ----------
    name : str or None
        What `loss=` and `--loss` take. None for a loss that only Python can give.
    home : str
        Its module in this package, and its class. Model files store the name and the fields of
        the class, so those never change.
    label : str or None
        How it reads in a sentence.
    for_tables : bool
        False for a loss of raw scores, which a table's model does not predict.
    parameter : str or None
        The field that a number after the name sets, as in `tweedie:1.5`.
    """

    name: str | None
    home: str
    label: str | None = None
    for_tables: bool = True
    parameter: str | None = None

    @property
    def kind(self) -> Any:
        return resolve_name(f"{__package__}.{self.home}")


REGISTRY = (
    Registered("log_loss", "_probabilities:Log", "log loss"),
    Registered("brier", "_probabilities:Brier", "Brier score"),
    Registered("hinge", "_margins:Hinge", "hinge loss", for_tables=False),
    Registered("squared_hinge", "_margins:SquaredHinge", "squared hinge loss", for_tables=False),
    Registered("squared_error", "_residuals:Squared", "squared error"),
    Registered("absolute_error", "_residuals:Absolute", "absolute error"),
    Registered("huber", "_residuals:Huber", "Huber loss", parameter="delta"),
    Registered("poisson", "_deviances:PoissonDeviance", "Poisson deviance"),
    Registered("gamma", "_deviances:GammaDeviance", "gamma deviance"),
    Registered("tweedie", "_deviances:TweedieDeviance", "Tweedie deviance", parameter="power"),
    Registered("quantile", "_residuals:Quantile", "pinball loss", parameter="level"),
    Registered("rmsle", "_residuals:SquaredLog", "squared log error"),
    Registered(None, "_residuals:Power"),
)
