"""The experiments' names. Their modules are imported only to run them, so `--help` is quick."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starhull.theory.experiments._outcome import Outcome

_OF_PAPER = {
    "rates": "Selection at n^-1/2 against the star at 1/n",
    "sharpness": "The constant 1/3 in the star's margin is sharp",
    "logistic": "Proper against improper logistic regression",
    "offset": "Offset complexity against true excess risk",
}
_OF_SLIDES = {
    "sample-sizes": "The four sample complexities",
    "stability": "Stability against the generalisation gap",
    "unlearnable": "Convex problems that cannot be learnt: Examples 12.8 and 12.9",
    "optimizers": "The optimisers side by side",
}
TITLES = _OF_PAPER | _OF_SLIDES


def run_experiment(name: str, **sizes: object) -> "Outcome":
    """Run one of `TITLES`, at its full size unless `sizes` says otherwise."""
    module = import_module("._paper" if name in _OF_PAPER else "._slides", __package__)
    return getattr(module, f"run_{name.replace('-', '_')}")(**sizes)
