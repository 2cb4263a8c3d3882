from . import (
    links as links,
    losses as losses,
    optimize as optimize,
    plots as plots,
    theory as theory,
)
from ._runtime import (
    InputError as InputError,
    ModelFileError as ModelFileError,
    StarhullWarning as StarhullWarning,
)
from .aggregation import Mixture as Mixture, frontier as frontier, star as star
from .automl import fit_table as fit_table
from .certificates import Certificate as Certificate, certify as certify
from .convert import save as save
from .estimators import (
    LinearClassifier as LinearClassifier,
    LinearRegressor as LinearRegressor,
    NeuralClassifier as NeuralClassifier,
    NeuralRegressor as NeuralRegressor,
    OnlineClassifier as OnlineClassifier,
    OnlineRegressor as OnlineRegressor,
    StarClassifier as StarClassifier,
    StarGLMClassifier as StarGLMClassifier,
    StarRegressor as StarRegressor,
    StarSearchCV as StarSearchCV,
)
from .model import load as load
from .report import write_report as write_report

__version__: str
from .automl import TableClassifier as TableClassifier, TableRegressor as TableRegressor
