"""The networks, which already predict through parts of the model file."""

from typing import Any

from starhull.convert._registry import Request, exports
from starhull.graph import Part


@exports("NeuralClassifier", "NeuralRegressor", package="starhull")
def _network(model: Any, request: Request) -> Part:
    return model._part
