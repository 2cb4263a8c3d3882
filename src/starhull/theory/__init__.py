"""The mathematics behind starhull, to compute with: checks, complexities, bounds, sample sizes.

Numbered results are those of Vijaykumar (2021), "Localization, Convexity, and Star Aggregation".
To decide whether a fitted mixture is good, use `starhull.certify`, which is far tighter.
"""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

# The public names. The others in __init__.pyi are for the rest of starhull.
__all__ = [
    "Complexity",
    "Counterexample",
    "Decomposition",
    "LinearConstants",
    "LossCheck",
    "Margin",
    "Plan",
    "Stability",
    "Tradeoff",
    "chaining_bound",
    "check_loss",
    "cover_bound",
    "entropy_rate",
    "finite_bound",
    "floor_cost",
    "linear_constants",
    "linear_offset_complexity",
    "log_loss_bound",
    "margin",
    "measure_stability",
    "offset_complexity",
    "plan",
    "power_loss_bound",
    "softmax_bound",
    "stability_bound",
    "surrogate_decomposition",
    "tradeoff",
]
