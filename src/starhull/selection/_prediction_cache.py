"""Reusing what a fitted estimator computed for a scorer, so that it need not predict twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from inspect import isfunction
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from starhull._runtime import now

# `predict` often calls one of the others, which then serves `predict_proba` too.
_METHODS = ("predict", "predict_proba", "decision_function", "kneighbors", "radius_neighbors")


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
            kept = result if self.__name__ == "transform" else deepcopy(result)
            self._first = _Recording(arguments, list(kwargs), kept, seconds)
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
    own = [(estimator, method) for method in _METHODS]
    if not isinstance(estimator, Pipeline):
        return own
    *leading, last = (step for _, step in estimator.steps)
    return [*own, *((step, "transform") for step in leading), *_methods(last)]
