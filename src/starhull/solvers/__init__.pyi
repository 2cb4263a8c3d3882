from ._design import NotFinite as NotFinite, make_design as make_design
from ._fit import LinearFit as LinearFit, LinearTask as LinearTask
from ._held_out import Splits as Splits
from ._network import Architecture as Architecture, Passes as Passes
from ._network_objective import Objective as Objective
from ._network_training import (
    Descent as Descent,
    Schedule as Schedule,
    Training as Training,
    draw_batches as draw_batches,
    train as train,
)
from ._solution import Status as Status
from .glm._bound import CERTIFIED_GAP as CERTIFIED_GAP, MAX_COEFFICIENTS as MAX_COEFFICIENTS
from .glm._columns import Columns as Columns, distinct_rows as distinct_rows
from .glm._paper import fit_ball_star as fit_ball_star
from .glm._ridge import Folds as Folds, fit_ridge_star as fit_ridge_star
from .glm._sample import Sample as Sample, StarFit as StarFit
from .online._columns import Chunk as Chunk
from .online._learner import Method as Method
from .online._stream import Judge as Judge, Stream as Stream
