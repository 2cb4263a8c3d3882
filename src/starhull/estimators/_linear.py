"""Linear models that prove they are solved."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import check_array, check_random_state

from starhull._runtime import (
    Deferred,
    InputError,
    Pool,
    by_rows,
    check_parts,
    count_nonzero,
    is_dask,
    partition,
    partition_column,
    per_part,
    single_threaded_blas,
)
from starhull.data import per_row, stratified_folds
from starhull.estimators._checks import Rule, is_at_least, read_labels
from starhull.estimators._scores import (
    X_FORMAT,
    LinearPredictor,
    ScoreClassifier,
    ScoreRegressor,
    lazy_on_dask,
    require_finite,
)
from starhull.losses import Loss
from starhull.solvers import LinearFit, LinearTask, NotFinite, SolverStatus, Splits, make_design

_N_FOLDS = 5


class LinearModel(LinearPredictor):
    """Fits by the batch solvers, with alpha given or chosen."""

    alpha: float | str
    cv: Any
    fit_intercept: bool
    tol: float
    max_iter: int
    warm_start: bool
    keep_predictions: bool
    n_jobs: int | None
    random_state: Any

    def _rules(self) -> list[Rule]:
        return [
            (
                "alpha",
                is_at_least(self.alpha, 0) or self.alpha == "auto",
                "'auto' or a number from 0",
            ),
            ("tol", is_at_least(self.tol, 0), "a number from 0"),
            ("max_iter", is_at_least(self.max_iter, 0, Integral), "a whole number"),
        ]

    def _read_rows(self, X: Any, y: Any, **columns: Any) -> tuple[Any, ...]:
        """X, y and the other columns. Beside a Dask array, all are cut into its partitions."""
        if not is_dask(X):
            return *self._read(X, y), *columns.values()
        self._check_arguments()
        if self.alpha == "auto" and (self.cv is not None or self.keep_predictions):
            raise InputError(
                "cv and keep_predictions need a list of all the rows, which Dask arrays never "
                "gather: leave them out, or give alpha a number."
            )
        X = by_rows(X, "X")
        if X.ndim != 2 or y is None:
            raise InputError(f"Give y, and X of shape (rows, features); X has shape {X.shape}.")
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = X.shape[1]
        others = [partition_column(column, name, X) for name, column in {"y": y, **columns}.items()]
        return per_part(partial(check_array, **X_FORMAT), partition(X, "X", X)), *others

    def _fit(
        self,
        X: Any,
        y: np.ndarray,
        loss: Loss,
        targets: Sequence[np.ndarray],
        weights: np.ndarray | None,
        offset: np.ndarray | None = None,
    ) -> LinearFit:
        splits = None
        if self.alpha == "auto" and self.cv is not None:
            splits = list(check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y))
        cells = max(len(y), self.n_features_in_) * self.n_features_in_
        with Pool(self.n_jobs) as pool, single_threaded_blas(cells), np.errstate(all="ignore"):
            try:
                design = make_design(X, bool(self.fit_intercept), pool)
                task = LinearTask(design, loss, targets, weights, offset)
            except NotFinite:
                check_parts(require_finite, X, type(self).__name__)
                raise
            n_scores = len(task.problems) * task.problems[0].contrasts.shape[1]
            n_weights = n_scores * self.n_features_in_
            if self.warm_start and np.size(getattr(self, "coef_", ())) == n_weights:
                task.start_from(np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_))
            self.path_ = None
            if isinstance(self.alpha, str):
                folds, keep = partial(self._draw_folds, y, weights), self.keep_predictions
                self.alpha_, path = task.choose_alpha(splits, folds, self.max_iter, keep)
                predictions = {a: self._respond(s) for a, s in path.predictions.items()}
                self.path_ = replace(path, predictions=predictions)
            else:
                self.alpha_ = float(self.alpha)
            fit = task.fit(self.alpha_, self.radius, self.tol, self.max_iter)
        self.objective_, self.gap_, self.n_iter_ = fit.objective, fit.gap, fit.n_iter
        self.converged_ = fit.status is SolverStatus.CONVERGED
        return fit

    def _draw_folds(self, y: np.ndarray, weights: np.ndarray | None) -> Splits:
        n_folds = min(_N_FOLDS, len(y) if weights is None else count_nonzero(weights))
        if n_folds < 2:
            raise InputError("alpha='auto' needs more than 1 sample: give alpha a number.")
        seed = self.random_state
        if isinstance(y, Deferred) and not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)  # Every pass must draw the same folds.
        splits = per_part(_shuffled_folds, y, weights, n_folds, seed)
        return [(splits[fold][0], splits[fold][1]) for fold in range(n_folds)]


def _shuffled_folds(y: np.ndarray, weights: np.ndarray | None, n_folds: int, seed: Any) -> Splits:
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    return list(stratified_folds(check_random_state(seed).permutation(rows), y, n_folds))


@dataclass(eq=False, repr=False)
class LinearClassifier(ScoreClassifier, LinearModel):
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

    loss: str | Loss = "log_loss"
    _: KW_ONLY
    alpha: float | str = "auto"
    cv: Any = None
    radius: float | None = None
    fit_intercept: bool = True
    tol: float = 1e-8
    max_iter: int = 2000
    class_weight: Any = None
    warm_start: bool = False
    keep_predictions: bool = False
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense, sparse or Dask `X`. A row of weight 0 counts as absent."""
        loss = self._resolve_loss()
        X, y, sample_weight = self._read_rows(X, y, sample_weight=sample_weight)
        classes, labels, weights = read_labels(y, sample_weight, self.class_weight)
        loss, targets = self._targets(loss, labels, len(classes))
        fit = self._fit(X, labels, loss, targets, weights)
        self.classes_, self.coef_, self.intercept_ = classes, fit.weights, fit.intercepts
        self._warn_if_unsolved(fit)
        return self


@dataclass(eq=False, repr=False)
class LinearRegressor(ScoreRegressor, LinearModel):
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

    loss: str | Loss = "squared_error"
    _: KW_ONLY
    alpha: float | str = "auto"
    cv: Any = None
    radius: float | None = None
    fit_intercept: bool = True
    tol: float = 1e-8
    max_iter: int = 2000
    warm_start: bool = False
    keep_predictions: bool = False
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to dense, sparse or Dask `X`. `offset`, such as log(exposure), adds to scores."""
        loss = self._resolve_loss()
        X, y, weights, offset = self._read_rows(X, y, sample_weight=sample_weight, offset=offset)
        y, weights = self._read_values(y, loss, weights)
        offset = None if offset is None else per_row(offset, "offset", len(y))
        fit = self._fit(X, y, loss, [y], weights, offset)
        self.coef_, self.intercept_ = fit.weights[0], float(fit.intercepts[0])
        self._has_offset = offset is not None
        self._warn_if_unsolved(fit)
        return self

    @lazy_on_dask
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The predicted mean. Without an `offset`, a Poisson model's is per unit of exposure."""
        scores = self._scores(X)
        if offset is not None:
            scores = scores + per_row(offset, "offset", len(scores))
        return self._respond(scores)
