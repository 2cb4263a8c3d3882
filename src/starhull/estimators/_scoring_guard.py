"""Keeping a mixture from losing to the winner on the user's own `scoring`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags

from starhull._runtime import InputError, warn
from starhull.convert import as_method_output
from starhull.fitting import Chooser, Runner, Scorer
from starhull.mixing import Mixture

_ROUNDING = 1e-12
_NOT_SERVED = "The honest loss is that of the mixture, which is not served."


@dataclass(eq=False)
class ScoringGuard:
    """Scores out-of-fold predictions split by split and averages, as scikit-learn's searches do.

    Attributes
    ----------
    metrics : sequence of str
        The mixture must do as well as the winner on each.
    ranking : sequence of names
        Who counts as the winner: the first that can be served, or else the best by the loss.
    known : mapping of name to mean scores by metric
        Of candidates that were scored as fitted estimators.
    has_threshold : bool
        Whether a candidate has a threshold of its own, which only a lone member keeps.
    notes : list of str
        For the leaderboard: why the latest mixture is served, or is not.
    """

    scorer: Scorer
    runner: Runner
    metrics: Sequence[str]
    ranking: Sequence[Any] = ()
    known: Mapping[Any, Mapping[str, float]] = field(default_factory=dict)
    has_threshold: bool = False
    notes: list[str] = field(default_factory=list)

    def __call__(
        self, mixture: Mixture, predictions: Mapping[Any, Any], chooser: Chooser
    ) -> Mixture:
        servable = (name for name in self.ranking if name in predictions and chooser.affords(name))
        winner, self.notes = next(servable, mixture.best), []
        if mixture.members == [winner]:
            return mixture
        alone = chooser.alone(mixture, winner)
        is_allowed, reason = self._compare(mixture, alone, predictions)
        self.notes = [reason] if is_allowed else [reason, _NOT_SERVED]
        return mixture if is_allowed else alone

    def _compare(self, mixture: Mixture, alone: Mixture, predictions: Any) -> tuple[bool, str]:
        """Whether the mixture may be served, and a sentence that says why."""
        if self.has_threshold:
            return False, "The winner is served alone, to keep its threshold."
        try:
            mixed, single = (self._mean_scores(m, predictions) for m in (mixture, alone))
        except InputError as error:
            reason = f"The winner is served alone, because scoring fails on a mixture: {error}"
            warn(reason)
            return False, reason
        lost = [m for m in self.metrics if mixed[m] < single[m] - _ROUNDING * abs(single[m])]
        metric = (lost or self.metrics)[0]
        opening = "The winner is served alone: the" if lost else "The"
        figures = f"{metric} is {mixed[metric]:.5g}, and the winner's {single[metric]:.5g}"
        return not lost, f"{opening} mixture's held-out {figures}."

    def _mean_scores(self, mixture: Mixture, predictions: Mapping[Any, Any]) -> Mapping[str, float]:
        if len(mixture.members) == 1 and mixture.members[0] in self.known:
            return self.known[mixture.members[0]]
        splits, data = self.runner.splits, self.runner.data
        edges = np.cumsum([len(split.validation) for split in splits])
        parts = np.split(mixture.combine(predictions), edges[:-1])
        table = []
        for split, mixed in zip(splits, parts, strict=True):
            X_test = data.take(split.validation).matrix()
            replay = _Replay(X_test, mixed, mixture.loss.takes, data.target.classes)
            scores = self.scorer.score(replay, X_test, split.validation)
            table.append([scores.values.get(metric, np.nan) for metric in self.metrics])
            if np.isnan(table[-1]).any():
                last_lines = (error.strip().splitlines()[-1] for error in scores.errors)
                raise InputError(next(last_lines, "it gives NaN."))
        return dict(zip(self.metrics, np.mean(table, axis=0).tolist(), strict=True))


@dataclass(eq=False, repr=False)
class _Replay(BaseEstimator):
    """What a scorer is shown in place of a fitted mixture: its predictions of one split."""

    X: Any
    mixed: np.ndarray
    takes: str
    classes_: np.ndarray | None

    def predict(self, X: Any) -> np.ndarray:
        return self._mixed_output("predict", X)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._mixed_output("predict_proba", X)

    def decision_function(self, X: Any) -> np.ndarray:
        return self._mixed_output("decision_function", X)

    def _mixed_output(self, method: str, X: Any) -> np.ndarray:
        if X is not self.X:
            raise InputError("only the X that the scorer was given can be predicted.")
        return as_method_output(method, self.mixed.copy(), self.takes, self.classes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.classes_ is None:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags
