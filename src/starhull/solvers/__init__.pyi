from ._columns import make_column_design as make_column_design
from ._design import DenseDesign as DenseDesign, NotFinite as NotFinite, make_design as make_design
from ._fit import LinearFit as LinearFit, LinearTask as LinearTask
from ._network import (
    Architecture as Architecture,
    NetworkObjective as NetworkObjective,
    Passes as Passes,
)
from ._network_training import (
    NetworkTrainer as NetworkTrainer,
    Schedule as Schedule,
    Training as Training,
    draw_batches as draw_batches,
    train as train,
)
from ._path import Splits as Splits
from ._problem import SolverStatus as SolverStatus
from .glm._bound import CERTIFIED_GAP as CERTIFIED_GAP, MAX_COEFFICIENTS as MAX_COEFFICIENTS
from .glm._fit import MIN_FLOOR as MIN_FLOOR, fit_star_glm as fit_star_glm
from .glm._sample import StarFit as StarFit
from .online._moments import Chunk as Chunk
from .online._solver import OnlineConfig as OnlineConfig
from .online._stream import ConvergenceCheck as ConvergenceCheck, Stream as Stream
