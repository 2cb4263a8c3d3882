"""Gradient methods for your own function: one loop, step rules and optimisers."""

from starhull.solvers import LipschitzStep, SmoothStep, StronglyConvexStep, minimize

__all__ = ["LipschitzStep", "SmoothStep", "StronglyConvexStep", "minimize"]
