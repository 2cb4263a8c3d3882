"""StarClassifier and StarRegressor: cross-validate, choose, and refit only the members."""

from __future__ import annotations

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.utils import Bunch, assert_all_finite, check_consistent_length, column_or_1d, indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from starhull._errors import InputError, StarhullWarning
from starhull.aggregation._budget import read_costs
from starhull.aggregation._frontier import Frontier
from starhull.estimators._certificates import Certifying, Evidence
from starhull.estimators._cross_validation import cross_validate, draw_splits
from starhull.estimators._fitting import Split
from starhull.estimators._honest import estimate_honestly
from starhull.estimators._leaderboard import Leaderboard
from starhull.estimators._named import NamedEstimators
from starhull.estimators._responses import respond
from starhull.estimators._routing import build_router, route
from starhull.estimators._runner import OnProgress, Runner
from starhull.estimators._selection import Chooser, list_failures, select
from starhull.estimators._target import Target
from starhull.losses import Logistic, Loss, PoissonDeviance, Softmax
from starhull.losses._names import loss_name, resolve_loss

# As a share of the mean count. Trees predict exact zeros, where one event costs an infinite loss.
_POISSON_FLOOR = 1e-6


class _Star(Certifying, NamedEstimators, ABC):
    __metadata_request__fit: ClassVar = {"on_progress": UNUSED}

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        *,
        loss: str | Loss,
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
        self.cv = cv
        self.max_models = max_models
        self.q_penalty = q_penalty
        self.costs = costs
        self.latency_budget = latency_budget
        self.time_limit = time_limit
        self.cache = cache
        self.n_jobs = n_jobs
        self.keep_predictions = keep_predictions

    @abstractmethod
    def _read_target(self, y: np.ndarray, loss: Loss, estimators: Mapping[str, Any]) -> Target:
        """Checks that the target and the loss suit this kind of estimator."""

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
        estimators = self._check_estimators()
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X, y = indexable(X, column_or_1d(y, warn=True))
        assert_all_finite(y, input_name="y")
        if len(y) == 0:
            raise InputError("X and y have 0 samples: give rows to fit on.")
        target = self._read_target(y, resolve_loss(self.loss), estimators)
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight, dtype=np.float64)
            if sample_weight.shape != y.shape:
                raise InputError(
                    f"sample_weight has shape {sample_weight.shape}: give {len(y)} numbers, "
                    "one per row."
                )
            target = replace(target, sample_weight=sample_weight)
        choose = Chooser(
            max_models=self.max_models,
            q_penalty=self.q_penalty,
            latency_budget=self.latency_budget,
            n_jobs=self.n_jobs,
        )
        choose.check(target)
        costs = None
        if self.costs is not None:
            costs = dict(zip(estimators, read_costs(self.costs, list(estimators)), strict=True))

        candidates, split_params = route(
            self, estimators, {"sample_weight": sample_weight, **params}
        )
        groups = split_params.get("groups")
        check_consistent_length(y, groups)
        if all(candidate.frozen for candidate in candidates):
            splitter, splits = None, [Split(0, None, np.arange(len(y)))]
        else:
            splitter = check_cv(self.cv, y, classifier=is_classifier(self))
            splits = draw_splits(splitter.split(X, y, **split_params), len(y))

        held_out = cross_validate(candidates, X, target, splits, runner)
        choose = replace(choose, costs=costs or held_out.costs())
        selection = select(candidates, X, target, held_out, choose, runner)
        if selection.failures:
            message = f"Some candidates were left out:\n{list_failures(selection.failures)}"
            warnings.warn(message, StarhullWarning, stacklevel=2)

        self.honest_ = estimate_honestly(
            {name: p for name, p in held_out.predictions.items() if name not in selection.failures},
            target.take(held_out.rows),
            held_out.rows if groups is None else column_or_1d(groups)[held_out.rows],
            held_out.splits,
            choose,
        )
        self.mixture_ = replace(
            selection.mixture, chosen_on="same" if len(splits) == 1 else "out-of-fold"
        )
        self._target_range = target.target_range
        self.named_estimators_ = Bunch(**selection.members)
        self.estimators_ = list(selection.members.values())
        self.leaderboard_ = Leaderboard(held_out, selection, self.honest_)
        self.held_out_ = held_out if self.keep_predictions else None
        self._choice = (choose, target.take(held_out.rows)) if self.keep_predictions else None
        self._evidence = (
            Evidence.gather(target.labels, groups, splits, splitter)
            if self.keep_predictions
            else None
        )
        return self

    def frontier(self) -> Frontier:
        """Held-out loss against cost for 1, 2, 3, 5 and any number of members.

        It needs `keep_predictions=True`, and ignores `latency_budget`. See `starhull.frontier`.
        """
        check_is_fitted(self)
        if self.held_out_ is None or self._choice is None:
            raise InputError("A frontier needs the predictions: fit with keep_predictions=True.")
        choose, target = self._choice
        return choose.frontier(self.held_out_.predictions, target)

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

    def _predict_members(self, X: Any) -> dict[str, np.ndarray]:
        check_is_fitted(self)
        mixture = self.mixture_
        return {
            name: respond(member, X, mixture.loss.takes, mixture.classes)
            for name, member in zip(mixture.members, self.estimators_, strict=True)
        }

    def _mix(self, X: Any) -> np.ndarray:
        predictions = self._predict_members(X)
        return self.mixture_.combine(predictions)


def _mixes(takes: str) -> Any:
    """Offers a method only if the classifier's loss takes probabilities, or only if scores."""

    def check(model: StarClassifier) -> bool:
        loss = model.mixture_.loss if hasattr(model, "mixture_") else resolve_loss(model.loss)
        return loss.takes == takes

    return available_if(check)


class StarClassifier(ClassifierMixin, _Star):
    """The best of several classifiers, averaged with its best partner.

    Every candidate is cross-validated on the same splits, `starhull.star` chooses the mixture
    from the held-out predictions, and only its members are refitted and kept.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The candidates. One in `FrozenEstimator` is never refitted, and must have been fitted on
        other rows. If all are frozen, all rows choose the mixture and `cv` is not used.
    loss : str or starhull.losses.Loss, default="log_loss"
        Probabilities are mixed under "log_loss" and "brier", and scores under "hinge",
        "squared_hinge", `Logistic()` and `Softmax()`.
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn: a number means stratified folds, not shuffled.
    max_models : int or None, default=2
        The most members. 1 is plain selection, and None the best convex combination.
    q_penalty : float, default=0.0
        The Q-aggregation penalty, which favours members that are good on their own.
    costs : mapping or array, optional
        What each candidate costs to serve. By default, the seconds per row that it took to
        predict the held-out rows.
    latency_budget : float, optional
        The most that the members may cost together, in the unit of `costs`.
    time_limit : float, optional
        Seconds, refits included. Candidates are tried in order, and those that would not end in
        time are left out. A fit is never interrupted, and one candidate is always completed.
    cache : path, optional
        A folder that keeps each finished fit, so that a rerun repeats none.
    n_jobs : int, optional
        Fits to run at once, through joblib.
    keep_predictions : bool, default=False
        Whether to keep every candidate's held-out predictions, for `certify_held_out`.

    Attributes
    ----------
    mixture_ : Mixture
        The members' names and weights. Its `risk` is optimistic.
    estimators_ : list
        The fitted members, in the order of `mixture_.members`.
    named_estimators_ : Bunch
        The same, by name.
    leaderboard_ : list
        Each candidate's `name`, `loss`, `weight`, `fit_time`, `predict_time` and `failure`, best
        first. It prints as a table and converts to a data frame.
    honest_ : HonestEstimate
        `risk`, `best_risk`, `gain`, `gain_std_error`, `constant_risk` and `beats_constant`, from
        rows that took no part in the choice they score.
    held_out_ : HeldOut or None
        `predictions` by name, with the `rows` and `splits` that they belong to.
    classes_ : ndarray
        The sorted labels of `y`, and any more that frozen candidates know.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> candidates = [("lda", LinearDiscriminantAnalysis()), ("knn", KNeighborsClassifier())]
    >>> model = StarClassifier(candidates).fit(X, y)
    >>> model.mixture_.best
    'lda'
    >>> model.predict(X[[0, 50]])
    array([0, 1])
    """

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        *,
        loss: str | Loss = "log_loss",
        cv: Any = 5,
        max_models: int | None = 2,
        q_penalty: float = 0.0,
        costs: Any = None,
        latency_budget: float | None = None,
        time_limit: float | None = None,
        cache: str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
        keep_predictions: bool = False,
    ) -> None:
        super().__init__(
            estimators,
            loss=loss,
            cv=cv,
            max_models=max_models,
            q_penalty=q_penalty,
            costs=costs,
            latency_budget=latency_budget,
            time_limit=time_limit,
            cache=cache,
            n_jobs=n_jobs,
            keep_predictions=keep_predictions,
        )

    def _read_target(self, y: np.ndarray, loss: Loss, estimators: Mapping[str, Any]) -> Target:
        if loss.task != "classification" or loss.takes == "means":
            raise InputError(
                f"The {loss_name(loss)} loss cannot score classifiers: use 'log_loss', 'brier' "
                "or another loss that takes probabilities or scores."
            )
        check_classification_targets(y)
        classes = np.unique(y)
        # A frozen candidate may know a class that these rows happen to lack.
        for frozen in (e for e in estimators.values() if isinstance(e, FrozenEstimator)):
            known = getattr(frozen, "classes_", [])
            if set(classes) & set(known) and set(known) - set(classes):
                classes = np.union1d(classes, known)
        if len(classes) < 2:
            raise InputError(f"y has only one class, {classes[0]}: give rows of at least two.")
        if len(classes) > 2 and not loss.multiclass:
            raise InputError(
                f"The {loss_name(loss)} loss is for two classes, but there are {len(classes)}: "
                "use 'log_loss', 'brier' or starhull.losses.Softmax()."
            )
        if len(classes) == 2 and loss == Softmax():
            loss = Logistic()  # The same loss, of one score in place of two.
        return Target(y=np.searchsorted(classes, y), loss=loss, classes=classes)

    @property
    def classes_(self) -> np.ndarray:
        """The label of each column of `predict_proba`."""
        check_is_fitted(self)
        return np.asarray(self.mixture_.classes)

    def predict(self, X: Any) -> np.ndarray:
        """The label with the highest mixed probability or score."""
        mixed = self._mix(X)
        if mixed.ndim == 2:
            return self.classes_[mixed.argmax(axis=1)]
        threshold = 0.5 if self.mixture_.loss.takes == "probabilities" else 0.0
        return self.classes_[(mixed > threshold).astype(int)]

    @_mixes("probabilities")
    def predict_proba(self, X: Any) -> np.ndarray:
        """The members' average probabilities, of shape (n, n_classes)."""
        mixed = np.minimum(self._mix(X), 1)  # The weights' sum can round to just above 1.
        return mixed if mixed.ndim == 2 else np.column_stack([1 - mixed, mixed])

    @_mixes("scores")
    def decision_function(self, X: Any) -> np.ndarray:
        """The members' average scores: (n,) for the second of two classes, else (n, n_classes)."""
        return self._mix(X)


class StarRegressor(RegressorMixin, _Star):
    """The best of several regressors, averaged with its best partner.

    It works as `StarClassifier` does, and has the same fitted attributes but for `classes_`.

    Parameters
    ----------
    estimators, max_models, q_penalty, costs, latency_budget, time_limit, cache, n_jobs,
    keep_predictions
        As for `StarClassifier`.
    loss : str or starhull.losses.Loss, default="squared_error"
        "squared_error", "absolute_error", "huber", "poisson", or any loss that takes means.
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn: a number means consecutive folds, not shuffled.
    target_range : (float, float), optional
        A range that holds every target. Members are clipped to it, in `fit` and in `predict`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = StarRegressor([("linear", LinearRegression()), ("knn", KNeighborsRegressor())])
    >>> model.fit(X, y).mixture_.members
    ['linear', 'knn']
    >>> model.honest_.beats_constant
    True
    """

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        *,
        loss: str | Loss = "squared_error",
        cv: Any = 5,
        max_models: int | None = 2,
        q_penalty: float = 0.0,
        target_range: tuple[float, float] | None = None,
        costs: Any = None,
        latency_budget: float | None = None,
        time_limit: float | None = None,
        cache: str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
        keep_predictions: bool = False,
    ) -> None:
        super().__init__(
            estimators,
            loss=loss,
            cv=cv,
            max_models=max_models,
            q_penalty=q_penalty,
            costs=costs,
            latency_budget=latency_budget,
            time_limit=time_limit,
            cache=cache,
            n_jobs=n_jobs,
            keep_predictions=keep_predictions,
        )
        self.target_range = target_range

    def _read_target(self, y: np.ndarray, loss: Loss, estimators: Mapping[str, Any]) -> Target:
        if loss.task != "regression" or loss.takes != "means":
            raise InputError(
                f"The {loss_name(loss)} loss takes {loss.takes}, but regressors predict means: "
                "use 'squared_error', 'poisson' or another loss that takes means."
            )
        try:
            y = y.astype(np.float64)
        except ValueError as error:
            raise InputError(f"y is not numbers ({error}): use StarClassifier.") from None
        floor = _POISSON_FLOOR * y.mean() if isinstance(loss, PoissonDeviance) else -np.inf
        return Target(y=y, loss=loss, target_range=self.target_range, floor=float(floor))

    def predict(self, X: Any) -> np.ndarray:
        """The members' average prediction."""
        return self._mix(X)
