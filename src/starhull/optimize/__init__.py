"""Gradient methods for your own function: one loop, step rules and optimisers."""

from starhull.optimize._minimize import minimize
from starhull.optimize._steps import LipschitzStep, SmoothStep, StronglyConvexStep

__all__ = ["LipschitzStep", "SmoothStep", "StronglyConvexStep", "minimize"]
