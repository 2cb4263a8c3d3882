"""Gradient methods for your own function: one loop, step rules and optimisers."""

from starhull.optimize._minimize import (
    averaged_point as averaged_point,
    averaging_weights as averaging_weights,
    minimize,
)
from starhull.optimize._optimizers import (
    ADAGRAD as ADAGRAD,
    MOMENTUM as MOMENTUM,
    RMSPROP as RMSPROP,
    SGD as SGD,
    Optimizer as Optimizer,
    apply_update as apply_update,
    ball_multiplier as ball_multiplier,
    project_onto_ball as project_onto_ball,
    resolve_optimizer as resolve_optimizer,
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
