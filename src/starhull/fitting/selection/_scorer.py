"""Scoring a fitted estimator, and reusing for the mixture what it predicted for the scorer.

To predict a second time would be simpler, but would nearly double the time of a search where
predicting is the main cost, as for nearest neighbours.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from inspect import isfunction, signature
from numbers import Real
from traceback import format_exc
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from starhull._runtime import InputError, now, warn
from starhull.tables import take_params, take_rows

ONLY_METRIC = "score"
# `predict` often calls one of the others, which then serves `predict_proba` too.
_METHODS = ("predict", "predict_proba", "decision_function", "kneighbors", "radius_neighbors")


class Scores(NamedTuple):
    """The scores by metric. One that failed is absent, and `errors` holds its traceback."""

    values: dict[str, float]
    errors: list[str]
    seconds: float
    is_multimetric: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Scorer:
    """A scikit-learn scorer, with `y` as the user gave it and its arguments for all `n_rows`.

    If it `raises`, an error in a fit or in the scorer is passed on, and not recorded.
    """

    function: Any
    y: Any
    n_rows: int
    params: Mapping[str, Any] = field(default_factory=dict)
    scores_training_rows: bool = False
    raises: bool = False

    def score(self, estimator: Any, X_rows: Any, rows: np.ndarray | None) -> Scores:
        """Scores the estimator on `X_rows`, which has already been cut to `rows`."""
        truth = () if self.y is None else (take_rows(self.y, rows),)
        params = take_params(self.params, rows, self.n_rows)
        start = now()
        try:
            score = self.function(estimator, X_rows, *truth, **params)
        except Exception:
            if self.raises:
                raise
            return Scores({}, [format_exc()], now() - start)
        seconds = now() - start
        if not isinstance(score, dict):
            return Scores({ONLY_METRIC: _as_number(score)}, [], seconds)
        # A scorer of several metrics puts a traceback in the place of one that failed.
        errors = [value for value in score.values() if isinstance(value, str)]
        values = {key: _as_number(v) for key, v in score.items() if not isinstance(v, str)}
        return Scores(values, errors, seconds, is_multimetric=True)


def _as_number(score: Any) -> float:
    number = score.item() if hasattr(score, "item") and np.size(score) == 1 else score
    if not isinstance(number, Real):
        raise InputError(f"scoring must return a number, or a dict of numbers; got {score!r}.")
    return float(number)


def weights_for_scorers(scorers: Collection[Any], sample_weight: Any) -> dict[str, Any]:
    """Without metadata routing, scorers get the weights if they can take them."""
    if sample_weight is None:
        return {}
    unweighted = [scorer for scorer in scorers if not _takes_weights(scorer)]
    for scorer in unweighted:
        warn(f"The scoring {scorer} does not support sample_weight: it is unweighted.", UserWarning)
    return {"sample_weight": sample_weight} if len(unweighted) < len(scorers) else {}


def _takes_weights(scorer: Any) -> bool:
    # Every scorer of scikit-learn's has the argument. Only this method, which its searches ask
    # too, tells in all versions whether the metric has it.
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in signature(scorer).parameters


@dataclass
class PredictionCache:
    """Nothing is reused until `is_replaying` is set, so caching cannot change a score."""

    is_replaying: bool = False
    seconds_saved: float = 0.0


class _Recording(NamedTuple):
    arguments: tuple[Any, ...]
    keywords: list[str]
    result: Any
    seconds: float


class _Recorder:
    """Stands in for one method of one estimator, and remembers its first call."""

    def __init__(self, estimator: Any, method: str, cache: PredictionCache) -> None:
        self.__name__ = method  # Scorers tell the methods apart by name.
        self._estimator, self._cache = estimator, cache
        self._first: _Recording | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments, first = (*args, *kwargs.values()), self._first
        if (
            self._cache.is_replaying
            and first is not None
            and list(map(id, arguments)) == list(map(id, first.arguments))
            and list(kwargs) == first.keywords
        ):
            self._cache.seconds_saved += first.seconds
            return first.result
        start = now()
        result = getattr(type(self._estimator), self.__name__)(self._estimator, *args, **kwargs)
        seconds = now() - start
        if first is None and not self._cache.is_replaying:
            # A caller may overwrite a prediction, but the next step knows its input by identity.
            recorded = result if self.__name__ == "transform" else deepcopy(result)
            self._first = _Recording(arguments, list(kwargs), recorded, seconds)
        return result

    def __getstate__(self) -> dict[str, Any]:
        """A scorer may pickle the estimator to measure it."""
        return vars(self) | {"_first": None}


@contextmanager
def caching_predictions(estimator: Any) -> Iterator[PredictionCache]:
    """Records the calls of an estimator that no one else holds, and of a pipeline's steps."""
    cache = PredictionCache()
    slots = [
        (part, method)
        for part, method in _methods(estimator)
        if isfunction(getattr(type(part), method, None))
        and method not in getattr(part, "__dict__", [method])
        and hasattr(part, method)
    ]
    for part, method in slots:
        vars(part)[method] = _Recorder(part, method, cache)
    try:
        yield cache
    finally:
        for part, method in slots:
            vars(part).pop(method, None)


def _methods(estimator: Any) -> list[tuple[Any, str]]:
    outer = [(estimator, method) for method in _METHODS]
    if not isinstance(estimator, Pipeline):
        return outer
    *leading, last = (step for _, step in estimator.steps)
    return [*outer, *((step, "transform") for step in leading), *_methods(last)]
