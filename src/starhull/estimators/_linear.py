"""Linear models that prove they are solved."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from starhull._errors import InputError
from starhull.aggregation._targets import distinct_labels, read_values
from starhull.estimators._linear_base import LinearModel, per_row, read_weights
from starhull.losses import Hinge, Huber, Logistic, Loss, Poisson, Softmax, Squared, SquaredHinge


def _gives_probabilities(model: "LinearClassifier") -> bool:
    return model.loss == "log_loss" or isinstance(model.loss, Logistic | Softmax)


class LinearClassifier(ClassifierMixin, LinearModel):
    """Logistic regression and linear support vector machines, with a proof that they are solved.

    Minimises the weighted mean loss plus (alpha / 2) |w|^2. The intercept is not penalised.
    Columns may have any scale or offset. A fit that cannot prove its tolerance warns.

    Parameters
    ----------
    loss : "log_loss", "hinge", "squared_hinge" or starhull.losses.Loss
        With more than two classes the log loss is the softmax, and any other loss fits each class
        against the rest; the objectives and gaps are then summed.
    alpha : float or "auto"
        The penalty; scikit-learn's C is 1 / (n alpha). "auto" picks it by held-out loss.
    cv : int, splitter or list of splits, optional
        How "auto" holds rows out. By default it leaves one out at a time, approximately, and uses
        five folds for the hinge and beyond 1,000 coefficients.
    radius : float, optional
        Constrains |w| to at most this, on top of the penalty.
    fit_intercept : bool
    tol : float
        The fit stops when `gap_` is at most `tol` times the mean loss of the best constant.
    max_iter : int
        Each iteration reads `X` once or twice.
    class_weight : dict or "balanced", optional
    warm_start : bool
        Start from the previous fit.
    keep_predictions : bool
        Keep each alpha's held-out predictions in `path_.predictions`, ready for `star`:
        probabilities for the log loss, otherwise scores.
    n_jobs : int, optional
        Threads; every core by default. The result does not depend on it.
    random_state : int, RandomState or None
        Shuffles the default folds. Nothing else is random.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (n_scores, n_features) and (n_scores,)
        One score for two classes, otherwise one per class.
    classes_ : ndarray
    alpha_ : float
    objective_, gap_ : float
        `gap_` bounds `objective_` minus the optimum, up to rounding. It is infinite where no
        bound exists.
    converged_ : bool
    n_iter_ : int
    path_ : object or None
        With "auto": `alphas`, held-out `losses`, `method`, `rows` and `predictions`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = LinearClassifier(alpha=1 / len(y)).fit(X, y)
    >>> round(len(y) * model.objective_, 2), model.gap_ < 1e-8
    (53.79, True)
    """

    _named_losses: ClassVar = {
        "log_loss": Logistic(),
        "hinge": Hinge(),
        "squared_hinge": SquaredHinge(),
    }

    def __init__(
        self,
        loss: str | Loss = "log_loss",
        *,
        alpha: float | str = "auto",
        cv: Any = None,
        radius: float | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 2000,
        class_weight: Any = None,
        warm_start: bool = False,
        keep_predictions: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.loss, self.alpha, self.cv, self.radius = loss, alpha, cv, radius
        self.fit_intercept, self.tol, self.max_iter = fit_intercept, tol, max_iter
        self.class_weight, self.warm_start = class_weight, warm_start
        self.keep_predictions, self.n_jobs, self.random_state = (
            keep_predictions,
            n_jobs,
            random_state,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse `X`. A row of weight 0 counts as absent."""
        loss = self._resolve_loss()
        X, y = self._read(X, y)
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        weights, (classes, labels) = read_weights(sample_weight, len(y)), distinct_labels(y)
        if self.class_weight is not None:
            by_class = compute_class_weight(
                self.class_weight, classes=classes, y=y, sample_weight=weights
            )
            own = np.nan_to_num(by_class, posinf=0.0)[labels]
            weights = read_weights(own if weights is None else own * weights, len(y))
        if weights is not None:
            is_present = np.bincount(labels, weights) > 0
            classes, labels = classes[is_present], (np.cumsum(is_present) - 1).clip(0)[labels]
        if len(classes) < 2:
            raise InputError(
                f"y holds only one class, {classes[0]!r}: a classifier needs two or more."
            )
        if _gives_probabilities(self):
            loss = Logistic() if len(classes) == 2 else Softmax()
        if len(classes) == 2 or isinstance(loss, Softmax):
            targets = [labels]
        else:
            targets = [labels == label for label in range(len(classes))]
        fit = self._fit(X, labels, loss, targets, weights)
        self.classes_, self.coef_, self.intercept_ = classes, fit.weights, fit.intercepts
        self._warn_if_unsolved(fit)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores: shape (n,) for the second of two classes, otherwise (n, n_classes)."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The label with the highest score."""
        scores = self._scores_by_class(X)
        return self.classes_[scores.argmax(axis=1)]

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability."""
        scores = self._scores_by_class(X)
        return expit(scores) if scores.shape[1] == 2 else softmax(scores, axis=1)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of each class's probability."""
        scores = self._scores_by_class(X)
        return log_expit(scores) if scores.shape[1] == 2 else log_softmax(scores, axis=1)

    def _scores_by_class(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores

    def _respond(self, scores: np.ndarray) -> np.ndarray:
        if not _gives_probabilities(self):
            return scores
        return expit(scores) if scores.ndim == 1 else softmax(scores, axis=1)


class LinearRegressor(RegressorMixin, LinearModel):
    """Ridge, robust and Poisson regression, with a proof that they are solved.

    Minimises the weighted mean loss plus (alpha / 2) |w|^2, with the squared error halved. The
    other parameters, and the attributes, are those of `LinearClassifier`; `coef_` has shape
    (n_features,).

    Parameters
    ----------
    loss : "squared_error", "huber", "poisson" or starhull.losses.Loss
        Such as `Huber(delta=2)`, `Power(p=1.5)` or `Quantile(0.9)`. "poisson" is half the deviance
        of the mean exp(score).
    alpha : float or "auto"
        The penalty; that of scikit-learn's Ridge is n alpha. For the squared error, "auto" uses
        exact leave-one-out predictions.

    Examples
    --------
    >>> exposure = np.array([1.0, 2.0, 1.0, 4.0])
    >>> model = LinearRegressor("poisson", alpha=0)
    >>> model.fit([[0], [0], [1], [1]], [1, 2, 4, 11], offset=np.log(exposure)).converged_
    True
    >>> model.predict([[0], [1]]).round(3)
    array([1., 3.])
    """

    _named_losses: ClassVar = {"squared_error": Squared(), "huber": Huber(), "poisson": Poisson()}

    def __init__(
        self,
        loss: str | Loss = "squared_error",
        *,
        alpha: float | str = "auto",
        cv: Any = None,
        radius: float | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 2000,
        warm_start: bool = False,
        keep_predictions: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.loss, self.alpha, self.cv, self.radius = loss, alpha, cv, radius
        self.fit_intercept, self.tol, self.max_iter = fit_intercept, tol, max_iter
        self.warm_start, self.keep_predictions = warm_start, keep_predictions
        self.n_jobs, self.random_state = n_jobs, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._has_log_link()
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to dense or sparse `X`. `offset` is added to each score, such as log(exposure)."""
        loss = self._resolve_loss()
        X, y = self._read(X, y)
        y, weights = read_values(y, loss, None), read_weights(sample_weight, len(y))
        if self._has_log_link() and self.fit_intercept and np.average(y, weights=weights) == 0:
            raise InputError(
                "y is 0 in every row, so no finite intercept fits it: check the target."
            )
        fit = self._fit(
            X, y, loss, [y], weights, None if offset is None else per_row(offset, "offset", len(y))
        )
        self.coef_, self.intercept_ = fit.weights[0], float(fit.intercepts[0])
        self._warn_if_unsolved(fit)
        return self

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The predicted mean. Without an `offset`, a Poisson model's is per unit of exposure."""
        scores = self._scores(X)
        return self._respond(
            scores if offset is None else scores + per_row(offset, "offset", len(scores))
        )

    def _has_log_link(self) -> bool:
        return self.loss == "poisson" or isinstance(self.loss, Poisson)

    def _respond(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores) if self._has_log_link() else scores
