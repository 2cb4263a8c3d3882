from ._certificate import Certificate as Certificate
from ._certify import certify as certify, certify_fresh as certify_fresh
from ._comparison import loss_ceiling as loss_ceiling, range_of_loss as range_of_loss
from ._conformal import (
    MAX_CALIBRATION_ROWS as MAX_CALIBRATION_ROWS,
    Intervals as Intervals,
    either_way as either_way,
)
from ._sequential import (
    GainSequence as GainSequence,
    RiseTest as RiseTest,
    largest_swing as largest_swing,
)
from ._wording import (
    Assumptions as Assumptions,
    word_details as word_details,
    word_worst_case as word_worst_case,
)
