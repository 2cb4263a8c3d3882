"""Keeping a mixture from losing to the winner on the user's own metric."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags

from starhull._runtime import InputError
from starhull.aggregation import Mixture
from starhull.convert import answer
from starhull.data import Target, take
from starhull.selection import Judge, Split

_ROUNDING = 1e-12


class Ruling(NamedTuple):
    """Whether the mixture may be served, and a sentence that says why."""

    is_allowed: bool
    reason: str
    could_score: bool = True


@dataclass(frozen=True, eq=False)
class Referee:
    """Scores held-out predictions split by split and averages, as a search does.

    Attributes
    ----------
    metrics : sequence of str
        The mixture must hold its own on each.
    ranking : sequence of names
        Who counts as the winner: the first that can be served, or else the best by the loss.
    known : mapping of name to mean scores by metric
        Of candidates that were scored as fitted estimators.
    """

    judge: Judge
    X: Any
    target: Target
    splits: Sequence[Split]
    metrics: Sequence[str]
    ranking: Sequence[Any] = ()
    known: Mapping[Any, Mapping[str, float]] = field(default_factory=dict)

    def rule(self, mixture: Mixture, alone: Mixture, predictions: Mapping[Any, Any]) -> Ruling:
        """Compares the mixture with the winner `alone`."""
        try:
            mixed, single = (self._mean_scores(m, predictions) for m in (mixture, alone))
        except InputError as error:
            reason = f"The winner is served alone, because scoring fails on a mixture: {error}"
            return Ruling(False, reason, could_score=False)
        lost = [m for m in self.metrics if mixed[m] < single[m] - _ROUNDING * abs(single[m])]
        metric = (lost or self.metrics)[0]
        figures = f"held-out {metric} is {mixed[metric]:.5g}, and the winner's {single[metric]:.5g}"
        if lost:
            return Ruling(False, f"The winner is served alone: the mixture's {figures}.")
        return Ruling(True, f"The mixture's {figures}.")

    def _mean_scores(self, mixture: Mixture, predictions: Mapping[Any, Any]) -> Mapping[str, float]:
        if len(mixture.members) == 1 and mixture.members[0] in self.known:
            return self.known[mixture.members[0]]
        edges = np.cumsum([len(split.test) for split in self.splits])
        parts = np.split(mixture.combine(predictions), edges[:-1])
        table = []
        for split, mixed in zip(self.splits, parts, strict=True):
            X_test = take(self.X, split.test)
            scores = self.judge.score(_Replay(X_test, mixed, self.target), X_test, split.test)
            table.append([scores.values.get(metric, np.nan) for metric in self.metrics])
            if np.isnan(table[-1]).any():
                last_lines = (error.strip().splitlines()[-1] for error in scores.errors)
                raise InputError(next(last_lines, "it gives NaN."))
        return dict(zip(self.metrics, np.mean(table, axis=0).tolist(), strict=True))


class _Replay(BaseEstimator):
    """What a scorer is shown in place of a fitted mixture: its predictions of one split."""

    def __init__(self, X: Any, mixed: np.ndarray, target: Target) -> None:
        self.X, self.mixed, self.target = X, mixed, target
        self.classes_ = target.classes

    def predict(self, X: Any) -> np.ndarray:
        return self._answer("predict", X)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answer("predict_proba", X)

    def decision_function(self, X: Any) -> np.ndarray:
        return self._answer("decision_function", X)

    def _answer(self, method: str, X: Any) -> np.ndarray:
        if X is not self.X:
            raise InputError("only the X that the scorer was given can be predicted.")
        return answer(method, self.mixed.copy(), self.target.loss.takes, self.classes_)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.classes_ is None:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags
