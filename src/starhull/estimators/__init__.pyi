from ._linear import LinearClassifier as LinearClassifier, LinearRegressor as LinearRegressor
from ._mixing import (
    Mixing as Mixing,
    held_out_diagnostics as held_out_diagnostics,
    predict_members as predict_members,
)
from ._neural import NeuralClassifier as NeuralClassifier, NeuralRegressor as NeuralRegressor
from ._online import OnlineClassifier as OnlineClassifier, OnlineRegressor as OnlineRegressor
from ._optuna import TrialMixture as TrialMixture, mix_trials as mix_trials, record as record
from ._search import StarSearchCV as StarSearchCV
from ._star import StarClassifier as StarClassifier, StarRegressor as StarRegressor
from ._star_glm import StarGLMClassifier as StarGLMClassifier
from ._table import TableClassifier as TableClassifier, TableRegressor as TableRegressor
