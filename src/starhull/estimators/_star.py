"""StarClassifier and StarRegressor: cross-validate, choose, and refit only the members."""

from __future__ import annotations

import os
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from starhull.estimators._star_base import StarBase
from starhull.losses import Loss, resolve_loss


def _mixes(takes: str) -> Any:
    """Offers a method only if the classifier's loss takes probabilities, or only if scores."""

    def check(model: StarClassifier) -> bool:
        loss = model.mixture_.loss if hasattr(model, "mixture_") else resolve_loss(model.loss)
        return loss.takes == takes

    return available_if(check)


@dataclass(eq=False, repr=False)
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

    estimators: list[tuple[str, Any]]
    _: KW_ONLY
    loss: str | Loss = "log_loss"
    scoring: Any = None
    cv: Any = 5
    max_models: int | None = 2
    q_penalty: float = 0.0
    costs: Any = None
    latency_budget: float | None = None
    time_limit: float | None = None
    cache: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    keep_predictions: bool = False

    @property
    def classes_(self) -> np.ndarray:
        """The label of each column of `predict_proba`."""
        check_is_fitted(self)
        return np.asarray(self.mixture_.classes)

    def predict(self, X: Any) -> np.ndarray:
        """The label with the highest mixed probability or score."""
        return self._answer("predict", X)

    @_mixes("probabilities")
    def predict_proba(self, X: Any) -> np.ndarray:
        """The members' average probabilities, of shape (n, n_classes)."""
        return self._answer("predict_proba", X)

    @_mixes("scores")
    def decision_function(self, X: Any) -> np.ndarray:
        """The members' average scores: (n,) for the second of two classes, else (n, n_classes)."""
        return self._answer("decision_function", X)


@dataclass(eq=False, repr=False)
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

    estimators: list[tuple[str, Any]]
    _: KW_ONLY
    loss: str | Loss = "squared_error"
    scoring: Any = None
    cv: Any = 5
    max_models: int | None = 2
    q_penalty: float = 0.0
    target_range: tuple[float, float] | None = None
    costs: Any = None
    latency_budget: float | None = None
    time_limit: float | None = None
    cache: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    keep_predictions: bool = False

    def predict(self, X: Any) -> np.ndarray:
        """The members' average prediction."""
        return self._answer("predict", X)
