"""What StarClassifier and StarRegressor share: named candidates, fitted on one target."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import check_consistent_length, column_or_1d, indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter

from starhull._runtime import InputError, StarhullWarning
from starhull.data import Target
from starhull.estimators._mixing import Mixing
from starhull.estimators._named import NamedEstimators
from starhull.estimators._referee import Referee
from starhull.estimators._routing import build_router, route
from starhull.estimators._target_reading import read_target
from starhull.losses import Loss, resolve_loss
from starhull.selection import (
    ONLY_METRIC,
    Candidate,
    Chooser,
    CrossValidation,
    Judge,
    OnProgress,
    Runner,
    Split,
    draw_splits,
    list_failures,
    offer_weights,
)

# Runs the loop in its own way, and returns the candidates that it tried, in the order of the loop.
Schedule = Callable[[CrossValidation, Sequence[Candidate], Chooser], list[Candidate]]


class StarBase(Mixing, NamedEstimators):
    __metadata_request__fit: ClassVar = {"on_progress": UNUSED}

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        *,
        loss: str | Loss,
        scoring: Any,
        cv: Any,
        max_models: int | None,
        q_penalty: float,
        costs: Any,
        latency_budget: float | None,
        time_limit: float | None,
        cache: str | os.PathLike[str] | None,
        n_jobs: int | None,
        keep_predictions: bool,
    ) -> None:
        self.estimators = estimators
        self.loss = loss
        self.scoring = scoring
        self.cv = cv
        self.max_models = max_models
        self.q_penalty = q_penalty
        self.costs = costs
        self.latency_budget = latency_budget
        self.time_limit = time_limit
        self.cache = cache
        self.n_jobs = n_jobs
        self.keep_predictions = keep_predictions

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        on_progress: OnProgress = None,
        **params: Any,
    ) -> Self:
        """Cross-validates the candidates, chooses the mixture, and refits its members.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list, of n rows
            Anything the candidates take. Only its rows are selected.
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            Weighs the rows in the candidates' fits and in the choice.
        on_progress : callable, optional
            Called in this process as each fit finishes, with a named tuple
            `(name, split, done, total, failure)`. Refits have `split=None` and their own count.
        **params
            `groups` goes to the splitter, and the rest to every candidate's `fit`. With metadata
            routing enabled, each gets what it requested.
        """
        runner = Runner(
            n_jobs=self.n_jobs,
            cache=self.cache,
            time_limit=self.time_limit,
            on_progress=on_progress,
        )
        if failures := self._fit(X, y, sample_weight, params, runner):
            message = f"Some candidates were left out:\n{list_failures(failures)}"
            warnings.warn(message, StarhullWarning, stacklevel=2)
        return self

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        params: Mapping[str, Any],
        runner: Runner,
        schedule: Schedule | None = None,
    ) -> dict[str, str]:
        """Returns why candidates were left out."""
        estimators = self._check_estimators()
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X, y = indexable(X, column_or_1d(y, warn=True))
        target = read_target(
            y,
            resolve_loss(self.loss),
            estimators.values(),
            classify=is_classifier(self),
            sample_weight=sample_weight,
            target_range=getattr(self, "target_range", None),
        )
        choose = self._chooser(list(estimators), self.costs)
        choose.check(target)
        judge = self._judge(target)

        candidates, split_params = route(
            self, estimators, {"sample_weight": target.sample_weight, **params}
        )
        groups = split_params.get("groups")
        check_consistent_length(y, groups)
        if all(candidate.frozen for candidate in candidates):
            splitter, splits = None, [Split(0, None, np.arange(len(y)))]
        else:
            splitter = check_cv(self.cv, y, classifier=is_classifier(self))
            splits = draw_splits(splitter.split(X, y, **split_params), len(y))

        loop = CrossValidation(X, target, splits, runner)
        if schedule is None:
            loop.run(candidates)
        else:
            candidates = schedule(loop, candidates, choose)
        return self._choose_and_refit(
            candidates,
            loop,
            loop.held_out(),
            choose,
            referee=Referee(judge, X, target, splits, [ONLY_METRIC]) if judge else None,
            fitted={c.name: c.estimator for c in candidates if c.frozen},
            groups=groups,
            splitter=splitter,
        )

    def _judge(self, target: Target) -> Judge | None:
        if self.scoring is None:
            return None
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise InputError(f"scoring must be one scorer, or its name; got {self.scoring!r}.")
        scorer = check_scoring(scoring=self.scoring)
        params = offer_weights([scorer], target.sample_weight)
        return Judge(scorer=scorer, y=target.labels, n_rows=len(target.y), params=params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Routes the arguments of `fit` to the candidates' `fit` and the splitter's `split`."""
        return build_router(self, self._check_estimators(), self.cv)

    @property
    def n_features_in_(self) -> int:
        """The number of columns, if the members count them."""
        return self._from_members("n_features_in_")

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns, if the members keep them."""
        return self._from_members("feature_names_in_")

    def _from_members(self, attribute: str) -> Any:
        for member in getattr(self, "estimators_", []):
            if hasattr(member, attribute):
                return getattr(member, attribute)
        raise AttributeError(f"{type(self).__name__} has no fitted member with {attribute}.")
