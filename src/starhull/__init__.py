"""Ship two models: the winner and its best partner."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from starhull import links as links
    from starhull import losses as losses
    from starhull import optimize as optimize
    from starhull import plots as plots
    from starhull import theory as theory
    from starhull._errors import InputError as InputError
    from starhull._errors import ModelFileError as ModelFileError
    from starhull._errors import StarhullWarning as StarhullWarning
    from starhull._mixture import Mixture as Mixture
    from starhull.aggregation import frontier as frontier
    from starhull.aggregation import star as star
    from starhull.certificates import Certificate as Certificate
    from starhull.certificates import certify as certify
    from starhull.estimators import LinearClassifier as LinearClassifier
    from starhull.estimators import LinearRegressor as LinearRegressor
    from starhull.estimators import NeuralClassifier as NeuralClassifier
    from starhull.estimators import NeuralRegressor as NeuralRegressor
    from starhull.estimators import OnlineClassifier as OnlineClassifier
    from starhull.estimators import OnlineRegressor as OnlineRegressor
    from starhull.estimators import StarClassifier as StarClassifier
    from starhull.estimators import StarGLMClassifier as StarGLMClassifier
    from starhull.estimators import StarRegressor as StarRegressor
    from starhull.estimators import StarSearchCV as StarSearchCV
    from starhull.estimators import save as save
    from starhull.model import load as load
    from starhull.report._page import write_report as write_report
    from starhull.tabular import fit_table as fit_table

# Names are imported on first use, so that `import starhull` loads no numeric library.
_HOMES = {
    "Certificate": "certificates",
    "InputError": "_errors",
    "LinearClassifier": "estimators",
    "LinearRegressor": "estimators",
    "Mixture": "_mixture",
    "ModelFileError": "_errors",
    "NeuralClassifier": "estimators",
    "NeuralRegressor": "estimators",
    "OnlineClassifier": "estimators",
    "OnlineRegressor": "estimators",
    "StarClassifier": "estimators",
    "StarGLMClassifier": "estimators",
    "StarRegressor": "estimators",
    "StarSearchCV": "estimators",
    "StarhullWarning": "_errors",
    "certify": "certificates",
    "fit_table": "tabular",
    "frontier": "aggregation",
    "load": "model",
    "save": "estimators",
    "star": "aggregation",
    "write_report": "report._page",
}
_SUBPACKAGES = ("links", "losses", "optimize", "plots", "theory")

__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"starhull.{name}")
    if name in _HOMES:
        return getattr(import_module(f"starhull.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'starhull' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
