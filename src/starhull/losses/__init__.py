"""Convex losses: one definition each, shared by aggregation, solvers and theory."""

from starhull.losses._base import Constants, Loss, Modulus
from starhull.losses._counts import Poisson, PoissonDeviance
from starhull.losses._margins import Hinge, Logistic, Softmax, SquaredHinge
from starhull.losses._probabilities import Brier, Log
from starhull.losses._residuals import Absolute, Huber, Power, Quantile, Squared

__all__ = [
    "Absolute",
    "Brier",
    "Constants",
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
]
