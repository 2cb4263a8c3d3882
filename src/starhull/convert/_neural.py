"""The converter for neural networks, which already hold their fitted model as a part."""

from typing import Any

from starhull.convert._registry import Request, converts
from starhull.graph import Part


@converts("NeuralClassifier", "NeuralRegressor", package="starhull")
def _network(model: Any, request: Request) -> Part:
    return model._part
