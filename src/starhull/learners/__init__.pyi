from ._base import (
    GraphLearner as GraphLearner,
    Learner as Learner,
    Model as Model,
    Stage as Stage,
    TableSize as TableSize,
)
from ._boosting import Boosting as Boosting
from ._cross_fitting import inner_folds as inner_folds
from ._crosses import Crosses as Crosses
from ._encoded import Encoded as Encoded, Encoder as Encoder, PlainColumns as PlainColumns
from ._entity_effects import EntityEffects as EntityEffects, left_out_effects as left_out_effects
from ._estimator import (
    EstimatorLearner as EstimatorLearner,
    EstimatorModel as EstimatorModel,
    check_candidates as check_candidates,
    is_estimator as is_estimator,
    named_pairs as named_pairs,
    weight_keyword as weight_keyword,
    with_weights as with_weights,
)
from ._exposure import (
    PerExposure as PerExposure,
    PerExposureModel as PerExposureModel,
    as_rates as as_rates,
)
from ._forest import ExtraTrees as ExtraTrees
from ._kernel import Kernel as Kernel
from ._leafwise import LeafwiseBoosting as LeafwiseBoosting
from ._libraries import unavailable as unavailable
from ._linear import Additive as Additive, Linear as Linear
from ._network import Network as Network
from ._readable import (
    GLM as GLM,
    GLMModel as GLMModel,
    ReadableAdditive as ReadableAdditive,
    ScoredModel as ScoredModel,
    Terms as Terms,
)
from ._scale import MIN_ROWS_FOR_SCALE as MIN_ROWS_FOR_SCALE, fit_scale as fit_scale
from ._sparse_linear import SparseLinear as SparseLinear, SparseScores as SparseScores
from ._star_glm import StarGLM as StarGLM
from ._target_statistics import TargetStatistics as TargetStatistics
