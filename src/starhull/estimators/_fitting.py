"""One candidate on one split: the unit of work of every meta-estimator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from starhull._errors import InputError
from starhull.estimators._responses import UnsuitableCandidate, respond
from starhull.estimators._target import Target


@dataclass(frozen=True, eq=False)
class Candidate:
    """An estimator, with the arguments of its `fit` for all rows."""

    name: str
    estimator: Any
    fit_params: Mapping[str, Any] = field(default_factory=dict)

    @property
    def frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)


class Split(NamedTuple):
    """Row indices. A `train` of None stands for all rows, as they came; so does a refit's."""

    number: int | None
    train: np.ndarray | None
    test: np.ndarray


@dataclass(eq=False)
class Fit:
    """What became of one candidate on one split. Only a refit keeps its estimator."""

    name: str
    split: int | None
    fit_time: float = 0.0
    predict_time: float = 0.0
    prediction: np.ndarray | None = None
    scores: Any = None
    estimator: Any = None
    failure: str | None = None


# Given a fitted estimator, X, the target and the split, it returns `Fit.scores`.
Judge = Callable[[Any, Any, Target, Split], Any] | None


def fit_and_predict(
    name: str,
    estimator: Any,
    X: Any,
    target: Target,
    split: Split,
    judge: Judge,
    /,
    **fit_params: Any,
) -> Fit:
    """Fits a clone on the split's training rows, and predicts its held-out rows."""
    fit = Fit(name, split.number)
    frozen = isinstance(estimator, FrozenEstimator)
    # The columns of a precomputed kernel or distance matrix are training rows too.
    pairwise = not frozen and get_tags(estimator).input_tags.pairwise
    columns = split.train if pairwise else None
    try:
        if not frozen:
            params = {
                key: _take(value, split.train) if _is_per_row(value, len(target.y)) else value
                for key, value in fit_params.items()
            }
            X_train, y_train = _take(X, split.train, columns), _take(target.labels, split.train)
            estimator = clone(estimator)
            start = perf_counter()
            estimator.fit(X_train, y_train, **params)
            fit.fit_time = perf_counter() - start
        X_test = _take(X, split.test, columns)
        start = perf_counter()
        fit.prediction = respond(estimator, X_test, target.loss.takes, target.classes)
        fit.predict_time = perf_counter() - start
        fit.prediction = np.maximum(fit.prediction, target.floor)
        fit.failure = _find_fault(fit.prediction, target.take(split.test))
        if judge is not None:
            fit.scores = judge(estimator, X, target, split)
    except UnsuitableCandidate as error:
        raise InputError(f"The loss cannot score {name!r}: {error}") from None
    except Exception as error:
        fit.failure = f"{type(error).__name__}: {error}"
    if split.number is None:
        fit.estimator = estimator
    return fit


def _find_fault(prediction: np.ndarray, target: Target) -> str | None:
    expected = (len(target.y), *target.row_shape)
    if prediction.shape != expected:
        return f"predicted an array of shape {prediction.shape}, not {expected}"
    if not np.isfinite(prediction).all():
        return "predicted NaN or infinity"
    if not np.isfinite(target.losses(prediction)).all():
        return "predicted values at which the loss is not finite"
    return None


def _is_per_row(value: Any, n_rows: int) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == n_rows
    return getattr(value, "shape", ())[:1] == (n_rows,)


def _take(data: Any, rows: np.ndarray | None, columns: np.ndarray | None = None) -> Any:
    """The rows of an array, sparse matrix, frame or list, as the same kind of thing."""
    if rows is None:
        return data
    if columns is not None:
        return (data if hasattr(data, "tocsr") else np.asarray(data))[np.ix_(rows, columns)]
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    if hasattr(data, "take") and not isinstance(data, np.ndarray):
        return data.take(rows)  # pandas and Arrow read `data[rows]` as a choice of columns.
    return data[rows]
