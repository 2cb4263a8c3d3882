"""Offsets: a known term of each row's score, such as log(exposure), that `predict` needs too."""

from dataclasses import dataclass
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from starhull.convert._registry import is_passthrough


def final_step(estimator: Any) -> Any:
    """The estimator that predicts, inside any pipelines and frozen wrappers."""
    if isinstance(estimator, FrozenEstimator):
        return final_step(estimator.estimator)
    return final_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def predict_parameters(estimator: Any) -> set[str]:
    """The arguments that the final step's `predict` names."""
    predict = getattr(final_step(estimator), "predict", None)
    return set() if predict is None else set(signature(predict).parameters)


def was_fitted_with_offset(estimator: Any) -> bool:
    """Only starhull's own estimators record it."""
    return getattr(final_step(estimator), "_has_offset", False)


def predict_with_offset(estimator: Any, X: Any, offset: np.ndarray | None) -> Any:
    """Calls the final step itself, so that it works with metadata routing on or off."""
    if offset is None:
        return estimator.predict(X)
    if isinstance(estimator, FrozenEstimator):
        return predict_with_offset(estimator.estimator, X, offset)
    if not isinstance(estimator, Pipeline):
        return estimator.predict(X, offset=offset)
    for _, step in estimator.steps[:-1]:
        X = X if is_passthrough(step) else step.transform(X)
    return predict_with_offset(estimator.steps[-1][1], X, offset)


class OffsetRows(NamedTuple):
    """The input of a regressor that was fitted with an offset."""

    X: Any
    offset: np.ndarray


def bind_offset(estimator: Any, rows: Any) -> tuple[Any, Any]:
    """An estimator and its `X`, for code that calls `predict(X)` alone, as scorers do."""
    if isinstance(rows, OffsetRows):
        return _BoundRegressor(estimator, rows.offset), rows.X
    return estimator, rows


@dataclass(eq=False)
class _BoundRegressor(RegressorMixin):
    _estimator: Any
    _offset: np.ndarray

    def predict(self, X: Any) -> Any:
        return predict_with_offset(self._estimator, X, self._offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Metadata routing may pass the offset that is already bound."""
        return super().score(X, y, sample_weight)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._estimator, name)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._estimator)
