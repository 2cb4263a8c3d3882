"""Losses: one definition each, shared by aggregation, solvers and theory."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

# The public names. The others in __init__.pyi are for the rest of starhull.
__all__ = [
    "Absolute",
    "Brier",
    "Constants",
    "Gamma",
    "GammaDeviance",
    "Hinge",
    "Huber",
    "Log",
    "Logistic",
    "Loss",
    "Modulus",
    "Poisson",
    "PoissonDeviance",
    "Power",
    "Quantile",
    "Softmax",
    "Squared",
    "SquaredHinge",
    "SquaredLog",
    "Tweedie",
    "TweedieDeviance",
]
