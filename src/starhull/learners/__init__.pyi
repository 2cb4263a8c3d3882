from ._base import (
    GraphLearner as GraphLearner,
    Learner as Learner,
    Model as Model,
    Stage as Stage,
    TableSize as TableSize,
)
from ._boosting import Boosting as Boosting
from ._estimator import (
    EstimatorLearner as EstimatorLearner,
    EstimatorModel as EstimatorModel,
    check_candidates as check_candidates,
    is_estimator as is_estimator,
    named_pairs as named_pairs,
    weight_keyword as weight_keyword,
    with_weights as with_weights,
)
from ._forest import ExtraTrees as ExtraTrees
from ._kernel import Kernel as Kernel
from ._linear import Additive as Additive, Linear as Linear
from ._network import Network as Network
from ._star_glm import StarGLM as StarGLM
