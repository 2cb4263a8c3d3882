"""The mathematics behind starhull, to compute with: checks, complexities, bounds, sample sizes.

Numbered results are those of Vijaykumar (2021), "Localization, Convexity, and Star Aggregation".
To decide whether a fitted mixture is good, use `starhull.certify`, which is far tighter.
"""

from starhull.theory._bounds import (
    chaining_bound,
    cover_bound,
    entropy_rate,
    finite_bound,
    floor_cost,
    log_loss_bound,
    power_loss_bound,
    softmax_bound,
)
from starhull.theory._check import Counterexample, LossCheck, check_loss
from starhull.theory._complexity import Complexity, linear_offset_complexity, offset_complexity
from starhull.theory._linear import (
    LinearConstants,
    TableProblem as TableProblem,
    linear_constants,
    table_problem as table_problem,
)
from starhull.theory._margin import Margin, margin
from starhull.theory._plan import Plan, plan
from starhull.theory._stability import (
    Stability,
    Tradeoff,
    measure_stability,
    stability_bound,
    tradeoff,
)
from starhull.theory._surrogate import Decomposition, surrogate_decomposition

# The public names. The others above are for the rest of starhull.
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
