"""Scoring a fitted estimator with a scikit-learn scorer."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from inspect import signature
from numbers import Real
from traceback import format_exc
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import InputError, now, warn
from starhull.data import take_params, take_rows

ONLY_METRIC = "score"


class Scores(NamedTuple):
    """By metric. One that failed is absent, and `errors` holds its traceback."""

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
        """`X_rows` has already been cut to `rows`."""
        truth = () if self.y is None else (take_rows(self.y, rows),)
        params = take_params(self.params, rows, self.n_rows)
        start = now()
        try:
            found = self.function(estimator, X_rows, *truth, **params)
        except Exception:
            if self.raises:
                raise
            return Scores({}, [format_exc()], now() - start)
        seconds = now() - start
        if not isinstance(found, dict):
            return Scores({ONLY_METRIC: _as_number(found)}, [], seconds)
        # A scorer of several metrics puts a traceback in the place of one that failed.
        errors = [value for value in found.values() if isinstance(value, str)]
        values = {key: _as_number(v) for key, v in found.items() if not isinstance(v, str)}
        return Scores(values, errors, seconds, is_multimetric=True)


def _as_number(score: Any) -> float:
    number = score.item() if hasattr(score, "item") and np.size(score) == 1 else score
    if not isinstance(number, Real):
        raise InputError(f"scoring must return a number, or a dict of numbers; got {score!r}.")
    return float(number)


def weights_for_scorers(scorers: Collection[Any], sample_weight: Any) -> dict[str, Any]:
    """Without metadata routing, scorers get the weights if they can take_rows them."""
    if sample_weight is None:
        return {}
    unweighted = [scorer for scorer in scorers if not _takes_weights(scorer)]
    for scorer in unweighted:
        warn(
            f"The scoring {scorer} does not support sample_weight, so it is unweighted.",
            UserWarning,
        )
    return {"sample_weight": sample_weight} if len(unweighted) < len(scorers) else {}


def _takes_weights(scorer: Any) -> bool:
    if not hasattr(scorer, "get_metadata_routing"):
        return "sample_weight" in signature(scorer).parameters
    # Every scorer of scikit-learn's has the argument, but its requests are those of its metric.
    routing = scorer.get_metadata_routing()
    return not hasattr(routing, "score") or "sample_weight" in routing.score.requests
