from ._budget import (
    OverBudgetError as OverBudgetError,
    read_budget as read_budget,
    read_costs as read_costs,
)
from ._candidates import read_candidates as read_candidates
from ._mixture import Mixture as Mixture
from ._star import (
    FRONTIER_SIZES as FRONTIER_SIZES,
    Frontier as Frontier,
    check_options as check_options,
    frontier as frontier,
    frontier_of as frontier_of,
    star as star,
)
from ._targets import (
    loss_for_targets as loss_for_targets,
    match_target as match_target,
    one_per_row as one_per_row,
)
from .certificates._certificate import (
    Assumptions as Assumptions,
    Certificate as Certificate,
    word_details as word_details,
    word_worst_case as word_worst_case,
)
from .certificates._certify import (
    certify as certify,
    certify_assuming as certify_assuming,
    certify_fresh as certify_fresh,
)
from .certificates._comparison import (
    bound_mean as bound_mean,
    loss_ceiling as loss_ceiling,
    range_of_loss as range_of_loss,
)
from .certificates._conformal import (
    MAX_CALIBRATION_ROWS as MAX_CALIBRATION_ROWS,
    UNCALIBRATED as UNCALIBRATED,
    Intervals as Intervals,
    conformal_quantile as conformal_quantile,
    either_way as either_way,
    is_at_least as is_at_least,
)
from .certificates._sequential import (
    GainSequence as GainSequence,
    RiseTest as RiseTest,
    largest_swing as largest_swing,
)
