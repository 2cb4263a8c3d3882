"""StarClassifier and StarRegressor: cross-validate, choose, and refit only the members."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import check_scoring, r2_score
from sklearn.utils import Tags, check_consistent_length, column_or_1d, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import Deadline, InputError, warn
from starhull.estimators._mixing import Mixing
from starhull.estimators._mixing_inputs import (
    has_own_threshold,
    plan_splits,
    read_mixing_target,
    splitter_for_routing,
)
from starhull.estimators._scoring_guard import ScoringGuard
from starhull.fitting import (
    ONLY_METRIC,
    Cache,
    CrossValidation,
    EstimatorLearner,
    EstimatorModel,
    OnProgress,
    Runner,
    Scorer,
    Split,
    Workers,
    check_candidates,
    cross_validate,
    is_estimator,
    named_pairs,
    warn_of_left_out,
    weights_for_scorers,
    with_weights,
)
from starhull.losses import Loss, read_weights, resolve_loss
from starhull.tables import Dataset, describe_outliers

_PREFIX = "estimators__"  # Of a candidate's route, since a candidate may be called "splitter".


@dataclass(eq=False, repr=False)
class StarBase(Mixing):
    """Holds named candidates, whose parameters are nested as in scikit-learn's own ensembles."""

    _auto_request_sample_weight = True  # As scikit-learn's own do, from version 1.10.

    estimators: list[tuple[str, Any]]
    _: KW_ONLY
    loss: str | Loss
    cv: Any = 5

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
            routing enabled, each gets what it requested. `predict` then needs an `offset` too.
        """
        deadline, estimators = Deadline.from_time_limit(self.time_limit), self._check_estimators()
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if has_own_threshold(estimators.values()):
            raise InputError(
                "A mixture would lose the threshold of a candidate. Mix plain classifiers, and put "
                "FixedThresholdClassifier around the mixture."
            )
        X, y = indexable(X, column_or_1d(y, warn=True))
        weights = read_weights(sample_weight, len(y))
        learners, split_params = _route(self, estimators, {"sample_weight": weights, **params})
        check_consistent_length(y, split_params.get("groups"))
        target, objective = read_mixing_target(
            y,
            self.loss,
            estimators.values(),
            classify=is_classifier(self),
            sample_weight=weights,
            groups=split_params.get("groups"),
            target_range=getattr(self, "target_range", None),
        )
        learners, target = self._attach_offset(learners, target)
        rows = np.arange(len(y))
        for message in describe_outliers(target, objective.loss, rows, "y", "sample_weight"):
            warn(message)
        chooser = self._chooser(target, objective, list(learners), self.costs)
        frozen = {
            name: EstimatorModel(learner.estimator, objective.loss.takes, target.classes)
            for name, learner in learners.items()
            if learner.is_frozen
        }
        if len(frozen) == len(learners):
            splits, flaw = [Split(None, rows)], None
        else:
            classify = is_classifier(self)
            splits, flaw = plan_splits(self.cv, X, y, len(y), split_params, classify=classify)
        data, workers, cache = Dataset(X, target), Workers(self.n_jobs), Cache.open(self.cache)
        runner = Runner(learners, data, objective, splits, workers, cache, on_progress)
        cross_validation, guard = CrossValidation(runner), self._guard(runner)
        cross_validate(cross_validation, deadline)
        warn_of_left_out(self._mix(cross_validation, chooser, guard, frozen, flaw).failures)
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; with `deep`, also each candidate and its own, as `name__parameter`."""
        params = super().get_params(deep=deep)
        for name, estimator in named_pairs(self.estimators) if deep else []:
            params[name] = estimator
            if is_estimator(estimator):
                params |= {f"{name}__{key}": v for key, v in estimator.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Sets parameters. `name=estimator` replaces a candidate, and `name="drop"` drops it."""
        self.estimators = params.pop("estimators", self.estimators)
        pairs = named_pairs(self.estimators)
        if any(name in params for name, _ in pairs):
            self.estimators = [(name, params.pop(name, old)) for name, old in pairs]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        pairs = named_pairs(self.estimators)
        inputs = [get_tags(e).input_tags for _, e in pairs if is_estimator(e)]
        # Candidates that cannot take the input are left out, so one that can is enough.
        tags.input_tags.allow_nan = any(i.allow_nan for i in inputs)
        tags.input_tags.sparse = any(i.sparse for i in inputs)
        tags.input_tags.positive_only = {i.positive_only for i in inputs} == {True}
        tags.input_tags.pairwise = {i.pairwise for i in inputs} == {True}
        return tags

    def _check_estimators(self) -> dict[str, Any]:
        """The candidates by name, without the dropped ones."""
        kind = get_tags(self).estimator_type
        return check_candidates(self.estimators, kind, self.get_params(deep=False))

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
        # It uses the sample weights itself too, to choose the mixture.
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        to_split, to_fit = (MethodMapping().add(caller="fit", callee=m) for m in ("split", "fit"))
        routes = {_PREFIX + name: e for name, e in _unfrozen(self._check_estimators()).items()}
        router.add(splitter=splitter_for_routing(self.cv), method_mapping=to_split)
        return router.add(**routes, method_mapping=to_fit)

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


def _mixes(takes: str) -> Any:
    """Offers a method only if the classifier's loss takes probabilities, or only if scores."""

    def check(model: "StarClassifier") -> bool:
        loss = model.mixture_.loss if hasattr(model, "mixture_") else resolve_loss(model.loss)
        return loss.takes == takes

    return available_if(check)


@dataclass(eq=False, repr=False, kw_only=True)
class StarClassifier(ClassifierMixin, StarBase):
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
    scoring : str or callable, optional
        A scikit-learn scorer or its name, such as "roc_auc". If the mixture scores below the
        winner on the held-out rows, the winner is served alone and the leaderboard says so.
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn: a number means stratified folds, not shuffled. They keep the `groups`
        of `fit` whole.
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
        `risk`, `best_risk`, `gain`, `gain_standard_error`, `constant_risk` and `beats_constant`,
        from rows that took no part in the choice they score.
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

    loss: str | Loss = "log_loss"

    @property
    def classes_(self) -> np.ndarray:
        """The label of each column of `predict_proba`."""
        check_is_fitted(self)
        return np.asarray(self.mixture_.classes)

    def predict(self, X: Any) -> np.ndarray:
        """The label with the highest mixed probability or score."""
        return self._mixed_output("predict", X)

    @_mixes("probabilities")
    def predict_proba(self, X: Any) -> np.ndarray:
        """The members' average probabilities, of shape (n, n_classes)."""
        return self._mixed_output("predict_proba", X)

    @_mixes("scores")
    def decision_function(self, X: Any) -> np.ndarray:
        """The members' average scores: (n,) for the second of two classes, else (n, n_classes)."""
        return self._mixed_output("decision_function", X)


@dataclass(eq=False, repr=False, kw_only=True)
class StarRegressor(RegressorMixin, StarBase):
    """The best of several regressors, averaged with its best partner.

    It works as `StarClassifier` does, and has the same fitted attributes but for `classes_`.

    Parameters
    ----------
    estimators, scoring, max_models, q_penalty, costs, latency_budget, time_limit, cache, n_jobs,
    keep_predictions
        As for `StarClassifier`.
    loss : str or starhull.losses.Loss, default="squared_error"
        "squared_error", "absolute_error", "huber", "poisson", or any loss that takes means.
    cv : int, splitter or iterable of (train, test), default=5
        As in scikit-learn: a number means consecutive folds, not shuffled. With `groups` in `fit`
        it means `GroupKFold`.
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

    loss: str | Loss = "squared_error"
    target_range: tuple[float, float] | None = None

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The members' average prediction. After a fit with an `offset`, give these rows' own."""
        return self._mixed_output("predict", X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The coefficient of determination, R^2."""
        return r2_score(y, self.predict(X, offset), sample_weight=sample_weight)


def _route(
    owner: Any, estimators: Mapping[str, Any], params: Mapping[str, Any]
) -> tuple[dict[str, EstimatorLearner], dict[str, Any]]:
    """The candidates with their own arguments, and the arguments of the splitter."""
    params = {key: value for key, value in params.items() if value is not None}
    if not get_config()["enable_metadata_routing"]:
        split_params = {"groups": params.pop("groups", None)}
        weights = params.pop("sample_weight", None)
        return with_weights(estimators, weights, params, has_rivals=False), split_params
    routed = process_routing(owner, "fit", **params)
    arguments = {name: routed[_PREFIX + name]["fit"] for name in _unfrozen(estimators)}
    learners = {
        name: EstimatorLearner(e, arguments.get(name, {})) for name, e in estimators.items()
    }
    return learners, routed["splitter"]["split"]


def _unfrozen(estimators: Mapping[str, Any]) -> dict[str, Any]:
    return {name: e for name, e in estimators.items() if not isinstance(e, FrozenEstimator)}
