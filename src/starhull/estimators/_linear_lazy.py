"""A linear model's predictions and scores for Dask arrays, without gathering the rows."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from inspect import signature
from typing import Any, TypeVar, cast

import numpy as np

from starhull._runtime import (
    InputError,
    align,
    as_column,
    by_rows,
    is_dask,
    map_rows,
    over_parts,
    partition_column,
    per_part,
)
from starhull.data import finite_numbers, read_weights

Method = TypeVar("Method", bound=Callable[..., np.ndarray])


def lazy_on_dask(method: Method) -> Method:
    """For a Dask `X`, return a Dask array. Any further argument has one value per row."""

    @wraps(method)
    def predict(model: Any, X: Any, *others: Any, **named: Any) -> Any:
        if not is_dask(X):
            return method(model, X, *others, **named)
        columns = list(signature(method).bind(model, X, *others, **named).arguments.items())[2:]
        X = by_rows(X, "X")
        aligned = [align(as_column(v, name, X), name, X) for name, v in columns if v is not None]
        # Copy the model, so that a later fit cannot change the lazy result. Drop `path_`, which may
        # be as large as the training data.
        frozen = copy(model)
        vars(frozen).pop("path_", None)
        return map_rows(partial(_call, frozen, method.__name__), X, *aligned)

    return cast(Method, predict)


def _call(model: Any, method: str, *blocks: Any) -> np.ndarray:
    return getattr(model, method)(*blocks)


def accuracy(predictions: Any, y: Any, sample_weight: Any) -> float:
    predicted, y, weights = _partition(predictions, y, sample_weight)
    return _mean(per_part(_matches, predicted, y), weights)


def r_squared(predictions: Any, y: Any, sample_weight: Any) -> float:
    predicted, y, weights = _partition(predictions, y, sample_weight)
    y = finite_numbers(y, "y")
    error, spread = (_mean((y - fit) ** 2, weights) for fit in (predicted, _mean(y, weights)))
    return 1 - error / spread if spread else float(error == 0)


def _partition(predictions: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    named = {"predictions": predictions, "y": y, "sample_weight": sample_weight}
    predicted, y, weights = (partition_column(v, name, predictions) for name, v in named.items())
    return predicted, y, read_weights(weights, len(predictions))


def _matches(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    if isinstance(predicted[0], str) != isinstance(y[0], str):
        raise InputError(
            f"y holds {y[0]!r}, but the classes are like {predicted[0]!r}: convert it."
        )
    return predicted == y


def _mean(values: Any, weights: Any) -> float:
    if weights is None:
        return float(over_parts(np.sum, values) / len(values))
    return float(over_parts(np.dot, values, weights) / weights.sum())
