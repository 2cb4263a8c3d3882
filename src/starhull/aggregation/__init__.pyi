from ._budget import (
    OverBudgetError as OverBudgetError,
    check_limit as check_limit,
    read_budget as read_budget,
    read_costs as read_costs,
)
from ._candidates import Candidates as Candidates, read_candidates as read_candidates
from ._mixture import Mixture as Mixture
from ._pruning import choose_pruner as choose_pruner, first_lowest as first_lowest
from ._sample import Blend as Blend, Sample as Sample
from ._star import (
    Frontier as Frontier,
    check_options as check_options,
    frontier as frontier,
    star as star,
    usable_risks as usable_risks,
)
from ._targets import (
    loss_for_targets as loss_for_targets,
    match_target as match_target,
    one_per_row as one_per_row,
)
