"""What StarClassifier and StarRegressor share: named candidates, fitted on one target."""

import os
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import check_consistent_length, column_or_1d, indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter

from starhull._runtime import Deadline, InputError
from starhull.data import Dataset, read_weights
from starhull.estimators._mixing import Mixing
from starhull.estimators._named import NamedEstimators
from starhull.estimators._routing import build_router, route
from starhull.estimators._scoring_guard import ScoringGuard
from starhull.estimators._targets import read_mixing_target
from starhull.learners import EstimatorModel
from starhull.losses import Loss, resolve_loss
from starhull.selection import (
    ONLY_METRIC,
    Cache,
    CrossValidation,
    OnProgress,
    Runner,
    Scorer,
    Split,
    Workers,
    cross_validate,
    draw_splits,
    select,
    warn_of_left_out,
    weights_for_scorers,
)


class StarBase(Mixing, NamedEstimators):
    __metadata_request__fit: ClassVar = {"on_progress": UNUSED}

    loss: str | Loss
    scoring: Any
    cv: Any
    costs: Any
    time_limit: float | None
    cache: str | os.PathLike[str] | None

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
        deadline, estimators = Deadline.from_time_limit(self.time_limit), self._check_estimators()
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X, y = indexable(X, column_or_1d(y, warn=True))
        weights = read_weights(sample_weight, len(y))
        learners, split_params = route(self, estimators, {"sample_weight": weights, **params})
        check_consistent_length(y, split_params.get("groups"))
        target, objective = read_mixing_target(
            y,
            resolve_loss(self.loss),
            estimators.values(),
            classify=is_classifier(self),
            sample_weight=weights,
            groups=split_params.get("groups"),
            target_range=getattr(self, "target_range", None),
        )
        choose = self._chooser(objective, list(learners), self.costs)
        choose.check(target)
        frozen = {
            name: EstimatorModel(learner.estimator, objective.loss.takes, target.classes)
            for name, learner in learners.items()
            if learner.is_frozen
        }
        if len(frozen) == len(learners):
            splitter, splits = None, [Split(None, np.arange(len(y)))]
        else:
            splitter = check_cv(self.cv, y, classifier=is_classifier(self))
            splits = draw_splits(splitter.split(X, y, **split_params), len(y))
        runner = Runner(
            learners,
            Dataset(X, target),
            objective,
            splits,
            Workers(self.n_jobs),
            cache=Cache.open(self.cache),
            on_progress=on_progress,
        )
        guard = self._guard(runner)
        results = cross_validate(runner, CrossValidation(learners), deadline)
        selection = select(runner, results, choose, Deadline(), guard, frozen)
        self._keep_selection(selection, guard, runner, splitter)
        warn_of_left_out(selection.failures)
        return self

    def _guard(self, runner: Runner) -> ScoringGuard | None:
        if self.scoring is None:
            return None
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise InputError(f"scoring must be one scorer, or its name; got {self.scoring!r}.")
        function, target = check_scoring(scoring=self.scoring), runner.data.target
        params = weights_for_scorers([function], target.sample_weight)
        scorer = Scorer(function=function, y=target.labels, n_rows=len(target), params=params)
        return ScoringGuard(scorer, runner, [ONLY_METRIC])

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
