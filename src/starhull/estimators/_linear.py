"""Linear models that prove they are solved."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from starhull.convert import RecordsOffset
from starhull.estimators._linear_model import LinearModel
from starhull.estimators._scores import ScoreClassifier, ScoreRegressor, lazy_on_dask, r_squared
from starhull.losses import Loss, per_row
from starhull.model import check_offset
from starhull.solvers import CoefficientTable


@dataclass(eq=False, repr=False)
class LinearClassifier(ScoreClassifier, LinearModel):
    """Logistic regression and linear support vector machines, with a proof that they are solved.

    Minimises the weighted mean loss plus the elastic net,

        alpha sum_j penalty_factor_j (l1_ratio |w_j| + (1 - l1_ratio) w_j^2 / 2),

    which by default is the ridge (alpha / 2) |w|^2. The intercept is not penalised.
    Columns may have any scale or offset. A fit that cannot prove its tolerance warns.

    Parameters
    ----------
    loss : "log_loss", "hinge", "squared_hinge" or starhull.losses.Loss
        With more than two classes the log loss is the softmax, and any other loss fits each class
        against the rest; the objectives and gaps are then summed.
    alpha : float or "auto"
        The penalty; scikit-learn's C is 1 / (n alpha). "auto" picks it by held-out loss.
    l1_ratio : float
        From 0, the ridge, to 1, the lasso. Above 0, unused columns get coefficients of exactly 0.
    penalty_factor : array of shape (n_features,) or dict, optional
        Multiplies each column's penalty; 0 leaves it unpenalised. A dict is by name or position,
        and its other columns get 1.
    signs : int, array of shape (n_features,) or dict, optional
        1 keeps a coefficient at or above 0, -1 at or below 0, and 0 leaves it free. Not for more
        than two classes.
    cv : int, splitter or list of splits, optional
        How "auto" holds rows out. By default it leaves one out at a time, approximately, and uses
        five folds for the hinge, with `l1_ratio` or `signs`, and beyond 1,000 coefficients.
    radius : float, optional
        Constrains |w| to at most this, on top of a plain ridge.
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

    loss: str | Loss = "log_loss"
    _: KW_ONLY
    class_weight: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense, sparse or Dask `X`. A row of weight 0 counts as absent."""
        return self._fit(X, y, sample_weight=sample_weight)

    def fit_path(self, X: Any, y: Any, alphas: Any = 50, sample_weight: Any = None) -> list[Self]:
        """A fitted copy of this model for each alpha. Each fit starts from its neighbour's.

        `alphas` is a list, or a count of them from a nearly constant model down.

        Examples
        --------
        >>> from sklearn.datasets import load_breast_cancer
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> models = LinearClassifier(l1_ratio=1).fit_path(X / X.std(axis=0), y, alphas=4)
        >>> [int(np.count_nonzero(model.coef_)) for model in models]
        [0, 5, 13, 22]
        """
        return self._fit_path(X, y, alphas, sample_weight=sample_weight)

    def coefficient_table(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        confidence: float = 0.95,
        robust: bool | None = None,
    ) -> CoefficientTable:
        """Estimates with standard errors, intervals, odds ratios, and notes on what they assume.

        It needs the training rows. The model keeps a reference to them, but does not pickle it:
        after unpickling, pass what `fit` was given. Intervals and p-values come from the sandwich
        errors, or for classes with no weights the classical ones; `robust` overrules that. They
        are those of the fit with no penalty.

        Examples
        --------
        >>> model = LinearClassifier(alpha=0).fit([[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1])
        >>> model.coefficient_table()["ratio"].round(2)
        array([0.33, 9.  ])
        """
        return self._tabulate(X, y, confidence, robust, sample_weight=sample_weight)


@dataclass(eq=False, repr=False)
class LinearRegressor(RecordsOffset, ScoreRegressor, LinearModel):
    """Ridge, lasso, robust, Poisson and Tweedie regression, with a proof that they are solved.

    Minimises the weighted mean loss plus the elastic net, with the squared error halved. The
    other parameters, and the attributes, are those of `LinearClassifier`; `coef_` has shape
    (n_features,).

    Parameters
    ----------
    loss : str or starhull.losses.Loss
        "squared_error", "huber", "poisson", "gamma", "tweedie:1.5", "quantile:0.9", or an object
        such as `Huber(delta=2)`. Poisson, gamma and Tweedie are half the deviance of the mean
        exp(score).
    alpha : float or "auto"
        The penalty; that of scikit-learn's Ridge is n alpha, and that of its ElasticNet the same.
        For the squared error under a ridge, "auto" uses exact leave-one-out predictions.

    Examples
    --------
    >>> exposure = np.array([1.0, 2.0, 1.0, 4.0])
    >>> model = LinearRegressor("poisson", alpha=0)
    >>> model.fit([[0], [0], [1], [1]], [1, 2, 4, 11], offset=np.log(exposure)).converged_
    True
    >>> model.predict([[0], [1]], offset=0).round(3)
    array([1., 3.])
    """

    __metadata_request__score: ClassVar = {"offset": True}

    loss: str | Loss = "squared_error"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to dense, sparse or Dask `X`. `offset`, such as log(exposure), adds to scores."""
        return self._fit(X, y, sample_weight=sample_weight, offset=offset)

    def fit_path(
        self, X: Any, y: Any, alphas: Any = 50, sample_weight: Any = None, offset: Any = None
    ) -> list[Self]:
        """A fitted copy of this model for each alpha, as `LinearClassifier.fit_path`."""
        return self._fit_path(X, y, alphas, sample_weight=sample_weight, offset=offset)

    def coefficient_table(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        confidence: float = 0.95,
        robust: bool | None = None,
    ) -> CoefficientTable:
        """Estimates with standard errors, as `LinearClassifier.coefficient_table`."""
        return self._tabulate(X, y, confidence, robust, sample_weight=sample_weight, offset=offset)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The predicted mean. After a fit with an `offset`, give these rows', or 0 for rates."""
        if self._has_offset:
            check_offset(offset, was_fitted_with_one=True)
        return self._predict(X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The coefficient of determination, R^2."""
        return r_squared(self.predict(X, offset), y, sample_weight)

    @lazy_on_dask
    def _predict(self, X: Any, offset: Any = None) -> np.ndarray:
        scores = self._scores(X)
        if offset is not None:
            scores = scores + per_row(offset, "offset", len(scores))
        return self._respond(scores)
