"""What the linear classifier and regressor share: arguments, fitting, and the verdict."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, assert_all_finite, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from starhull._runtime import (
    Deferred,
    InputError,
    Pool,
    StarhullWarning,
    by_rows,
    check_parts,
    count_nonzero,
    is_dask,
    partition,
    partition_column,
    per_part,
    single_threaded_blas,
    warn,
)
from starhull.data import stratified_folds
from starhull.estimators._arguments import Rule, check_rules, is_from
from starhull.losses import SCORE_LOSSES, Loss, loss_name, resolve_loss
from starhull.solvers import LinearFit, LinearTask, NotFinite, SolverStatus, Splits, make_design

_N_FOLDS = 5
# NaN and infinity show in the first pass over X, which saves one here.
_X_FORMAT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}


class UnsolvedWarning(ConvergenceWarning, StarhullWarning):
    """A fit stopped without proving that it is within its tolerance."""


class LinearPredictor(BaseEstimator):
    """Linear scores, however they are fitted. Subclasses store the arguments."""

    loss: str | Loss
    radius: float | None
    coef_: np.ndarray
    intercept_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _resolve_loss(self) -> Loss:
        task = "classification" if isinstance(self, ClassifierMixin) else "regression"
        named = {name: loss for name, loss in SCORE_LOSSES.items() if loss.task == task}
        loss = resolve_loss(self.loss, named)
        if loss.task != task or loss.domain != (-np.inf, np.inf):
            raise InputError(
                f"{type(self).__name__} needs a {task} loss that takes any real score, and "
                f"{loss_name(loss)} is not one. Use one of {', '.join(named)}."
            )
        return loss

    def _rules(self) -> list[Rule]:
        raise NotImplementedError

    def _check_arguments(self) -> None:
        ball = ("radius", self.radius is None or is_from(self.radius, 1e-100), "None or positive")
        check_rules(self, [*self._rules(), ball])

    def _read(self, X: Any, y: Any, reset: bool = True) -> tuple[Any, np.ndarray]:
        self._check_arguments()
        is_plain = type(X) is type(y) is np.ndarray and X.ndim == 2 and y.shape == X.shape[:1]
        if (
            reset
            and is_plain
            and X.size
            and X.dtype == np.float64
            and y.dtype.kind in "biuf"
            and np.isfinite(y).all()
        ):
            # scikit-learn's checks would take as long as a small fit.
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = X.shape[1]
            return X, y
        return validate_data(self, X, y, reset=reset, **_X_FORMAT)

    def _warn_if_unsolved(self, fit: LinearFit) -> None:
        if fit.status is not SolverStatus.CONVERGED:
            warn(
                f"{type(self).__name__} is not proven solved: {fit.status.value}. Its objective is "
                f"{fit.objective:.6g} with a gap of {fit.gap:.3g}; tol asks for {fit.gap_tol:.3g}.",
                UnsolvedWarning,
            )

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        X = validate_data(
            self, X, accept_sparse=["csr", "csc"], dtype=[np.float64, np.float32], reset=False
        )
        return X @ self.coef_.T + self.intercept_

    def _respond(self, scores: np.ndarray) -> np.ndarray:
        """What `star` takes for these scores."""
        raise NotImplementedError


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
            ("alpha", is_from(self.alpha, 0) or self.alpha == "auto", "'auto' or a number from 0"),
            ("tol", is_from(self.tol, 0), "a number from 0"),
            ("max_iter", is_from(self.max_iter, 0, Integral), "a whole number"),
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
        return per_part(partial(check_array, **_X_FORMAT), partition(X, "X", X)), *others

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
                task = LinearTask(
                    make_design(X, bool(self.fit_intercept), pool), loss, targets, weights, offset
                )
            except NotFinite:
                check_parts(require_finite, X, type(self).__name__)
                raise
            n_scores = len(task.problems) * task.problems[0].contrasts.shape[1]
            n_weights = n_scores * self.n_features_in_
            if self.warm_start and np.size(getattr(self, "coef_", ())) == n_weights:
                task.start_from(np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_))
            self.path_ = None
            if isinstance(self.alpha, str):
                self.alpha_, path = task.choose_alpha(
                    splits,
                    lambda: self._draw_folds(y, weights),
                    self.max_iter,
                    self.keep_predictions,
                )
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
    return stratified_folds(check_random_state(seed).permutation(rows), y, n_folds)


def require_finite(X: Any, name: str) -> None:
    try:
        assert_all_finite(X, estimator_name=name, input_name="X")
    except ValueError as error:
        raise InputError(str(error)) from None
