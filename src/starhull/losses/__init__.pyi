from ._abilities import (
    can_be_rounded as can_be_rounded,
    declared_objective as declared_objective,
    degree_of as degree_of,
    has_conjugate as has_conjugate,
    is_never_negative as is_never_negative,
    objective_of as objective_of,
    outside_domain as outside_domain,
    score_of_mean as score_of_mean,
    with_rounded_kink as with_rounded_kink,
)
from ._base import (
    Constants as Constants,
    Interval as Interval,
    Loss as Loss,
    Modulus as Modulus,
    check_interval as check_interval,
)
from ._compiled import CompiledLoss as CompiledLoss, is_compiled as is_compiled
from ._deviances import (
    Gamma as Gamma,
    GammaDeviance as GammaDeviance,
    Poisson as Poisson,
    PoissonDeviance as PoissonDeviance,
    Tweedie as Tweedie,
    TweedieDeviance as TweedieDeviance,
)
from ._links import CLogLog as CLogLog, Link as Link, Logit as Logit, Probit as Probit
from ._lookup import (
    NAMED_LOSSES as NAMED_LOSSES,
    SCORE_LOSSES as SCORE_LOSSES,
    STORED_LOSSES as STORED_LOSSES,
    describe_domain as describe_domain,
    has_log_link as has_log_link,
    loss_label as loss_label,
    loss_name as loss_name,
    loss_names as loss_names,
    resolve_loss as resolve_loss,
    scale_loss as scale_loss,
)
from ._margins import (
    Hinge as Hinge,
    Logistic as Logistic,
    Softmax as Softmax,
    SquaredHinge as SquaredHinge,
)
from ._objective import LogObjective as LogObjective, Objective as Objective
from ._probabilities import Brier as Brier, Log as Log, NegativeLog as NegativeLog
from ._registry import REGISTRY as REGISTRY
from ._residuals import (
    Absolute as Absolute,
    Huber as Huber,
    Power as Power,
    Quantile as Quantile,
    Squared as Squared,
    SquaredLog as SquaredLog,
)
from ._target import Target as Target
from ._target_arrays import (
    check_weights as check_weights,
    class_indices as class_indices,
    distinct_labels as distinct_labels,
    finite_numbers as finite_numbers,
    per_row as per_row,
    read_target as read_target,
    read_values as read_values,
    read_weights as read_weights,
)
