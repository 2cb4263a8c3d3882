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
    TableClassifier as TableClassifier,
    TableRegressor as TableRegressor,
)
from .fitting import fit_table as fit_table
from .forecasting import forecast as forecast
from .mixing import (
    Certificate as Certificate,
    Mixture as Mixture,
    certify as certify,
    frontier as frontier,
    star as star,
)
from .model import load as load
from .report import write_report as write_report

__version__: str
