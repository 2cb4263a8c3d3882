from ._boosting import Boosting as Boosting
from ._borrowed import ExtraTrees as ExtraTrees, StarGLM as StarGLM
from ._lesson import Learner as Learner, Size as Size
from ._network import Network as Network
from ._smooth import Additive as Additive, Kernel as Kernel, Linear as Linear
from ._staged import (
    Job as Job,
    StagedClassifier as StagedClassifier,
    StagedRegressor as StagedRegressor,
)
