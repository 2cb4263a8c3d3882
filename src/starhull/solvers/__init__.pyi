from ._design import DenseDesign as DenseDesign, NotFinite as NotFinite
from ._fit import LinearFit as LinearFit, LinearTask as LinearTask
from ._network import NetworkObjective as NetworkObjective
from ._network_training import NetworkSettings as NetworkSettings, NetworkTrainer as NetworkTrainer
from ._path import Splits as Splits, stratified_folds as stratified_folds
from ._problem import SolverStatus as SolverStatus, loss_scale as loss_scale
from .glm._bound import CERTIFIED_GAP as CERTIFIED_GAP, MAX_BOUND_WIDTH as MAX_BOUND_WIDTH
from .glm._fit import MIN_FLOOR as MIN_FLOOR, fit_star_glm as fit_star_glm
from .glm._sample import StarFit as StarFit
from .gradient._minimize import (
    AVERAGE as AVERAGE,
    STEP as STEP,
    LipschitzStep as LipschitzStep,
    SmoothStep as SmoothStep,
    Step as Step,
    StronglyConvexStep as StronglyConvexStep,
    minimize as minimize,
)
from .gradient._optimizers import resolve_optimizer as resolve_optimizer
from .inference._diagnosis import needs_penalty as needs_penalty
from .inference._estimate import (
    MAX_COEFFICIENTS as MAX_COEFFICIENTS,
    FittedTerms as FittedTerms,
    tabulate as tabulate,
)
from .inference._table import (
    Coefficient as Coefficient,
    CoefficientTable as CoefficientTable,
    Curve as Curve,
    coefficient_cells as coefficient_cells,
)
from .online._moments import Chunk as Chunk
from .online._solver import OnlineConfig as OnlineConfig, Stream as Stream
