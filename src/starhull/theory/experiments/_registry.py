"""The experiments' names. Each lives in the module of its name, imported when it runs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starhull.theory.experiments._outcome import Outcome

TITLES = {
    "rates": "Selection at n^-1/2 against the star at 1/n",
    "sharpness": "The constant 1/3 in the star's margin is sharp",
    "logistic": "Proper against improper logistic regression",
    "offset": "Offset complexity against true excess risk",
    "sample-sizes": "The four sample complexities",
    "stability": "Stability against the generalisation gap",
    "unlearnable": "Convex problems that cannot be learnt: Examples 12.8 and 12.9",
    "optimizers": "The optimisers side by side",
}


def run_experiment(name: str, **sizes: object) -> "Outcome":
    """Run one of `TITLES`, at its full size unless `sizes` says otherwise."""
    return import_module(f"starhull.theory.experiments._{name.replace('-', '_')}").run(**sizes)
