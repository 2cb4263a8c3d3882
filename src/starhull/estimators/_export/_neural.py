"""The networks, which already predict through parts of the model file."""

from typing import Any

from starhull.estimators._export._registry import Request, exports
from starhull.model._part import Part


@exports("NeuralClassifier", "NeuralRegressor", package="starhull")
def _network(model: Any, request: Request) -> Part:
    return model._part
