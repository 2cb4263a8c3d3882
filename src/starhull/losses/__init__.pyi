from ._base import (
    Constants as Constants,
    Interval as Interval,
    Loss as Loss,
    Modulus as Modulus,
    check_interval as check_interval,
)
from ._compiled import CompiledLoss as CompiledLoss, is_compiled as is_compiled
from ._counts import Poisson as Poisson, PoissonDeviance as PoissonDeviance
from ._margins import (
    Hinge as Hinge,
    Logistic as Logistic,
    Softmax as Softmax,
    SquaredHinge as SquaredHinge,
)
from ._names import (
    NAMED_LOSSES as NAMED_LOSSES,
    loss_name as loss_name,
    resolve_loss as resolve_loss,
)
from ._probabilities import Brier as Brier, Log as Log, Surprise as Surprise
from ._residuals import (
    Absolute as Absolute,
    Huber as Huber,
    Power as Power,
    Quantile as Quantile,
    Squared as Squared,
)
