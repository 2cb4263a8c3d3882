"""Gradient methods for your own function: one loop, step rules and optimisers."""

from starhull.optimize._averages import result as result, shares as shares
from starhull.optimize._ball import multiplier as multiplier, project as project
from starhull.optimize._minimize import minimize
from starhull.optimize._optimizers import (
    ADAGRAD as ADAGRAD,
    MOMENTUM as MOMENTUM,
    RMSPROP as RMSPROP,
    SGD as SGD,
    Optimizer as Optimizer,
    resolve_optimizer as resolve_optimizer,
    update as update,
)
from starhull.optimize._steps import (
    LipschitzStep,
    SmoothStep,
    Step as Step,
    StronglyConvexStep,
    step_sizes as step_sizes,
)

# The public names. The others above are for the rest of starhull.
__all__ = ["LipschitzStep", "SmoothStep", "StronglyConvexStep", "minimize"]
