from ._bounds import (
    chaining_bound as chaining_bound,
    cover_bound as cover_bound,
    entropy_rate as entropy_rate,
    finite_bound as finite_bound,
    floor_cost as floor_cost,
    log_loss_bound as log_loss_bound,
    power_loss_bound as power_loss_bound,
    softmax_bound as softmax_bound,
)
from ._check import (
    Counterexample as Counterexample,
    LossCheck as LossCheck,
    check_loss as check_loss,
)
from ._complexity import (
    Complexity as Complexity,
    linear_offset_complexity as linear_offset_complexity,
    offset_complexity as offset_complexity,
)
from ._convex_learning import (
    Plan as Plan,
    Stability as Stability,
    Tradeoff as Tradeoff,
    measure_stability as measure_stability,
    plan as plan,
    stability_bound as stability_bound,
    tradeoff as tradeoff,
)
from ._linear import LinearConstants as LinearConstants, linear_constants as linear_constants
from ._plan_document import (
    plan_for_constants as plan_for_constants,
    plan_for_table as plan_for_table,
)
from ._predictions import (
    Decomposition as Decomposition,
    Margin as Margin,
    margin as margin,
    surrogate_decomposition as surrogate_decomposition,
)
from .experiments._outcome import plot_destinations as plot_destinations, save_plot as save_plot
from .experiments._registry import TITLES as TITLES, run_experiment as run_experiment
