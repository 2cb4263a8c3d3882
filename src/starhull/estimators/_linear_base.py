"""What the linear classifier and regressor share: arguments, fitting, and the verdict."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, assert_all_finite, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from starhull._errors import InputError, StarhullWarning
from starhull._threads import Pool, single_threaded_blas
from starhull.aggregation._targets import finite_numbers
from starhull.estimators._folds import deal_folds
from starhull.losses import Loss
from starhull.losses._names import loss_name, resolve_loss
from starhull.solvers._design import make_design
from starhull.solvers._fit import LinearFit, LinearTask, NotFinite, Splits
from starhull.solvers._solution import Status

_N_FOLDS = 5
Rule = tuple[str, bool, str]  # An argument's name, whether it is valid, and what it must be.


class UnsolvedWarning(ConvergenceWarning, StarhullWarning):
    """A fit stopped without proving that it is within its tolerance."""


def per_row(values: Any, name: str, n_rows: int) -> np.ndarray:
    """One finite float64 for each row; a single number is repeated."""
    array = np.asarray(values)
    if array.shape not in ((), (n_rows,)):
        raise InputError(
            f"{name} has shape {array.shape}: give one number for each of {n_rows} rows."
        )
    return finite_numbers(np.broadcast_to(array, n_rows), name)


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = per_row(sample_weight, "sample_weight", n_rows)
    if weights.min() < 0 or not weights.any():
        raise InputError(
            "sample_weight must not be negative, and the weights must not all be zero."
        )
    return weights


def is_from(value: Any, low: float, kind: type = Real) -> bool:
    return isinstance(value, kind) and low <= value < np.inf  # type: ignore[operator]


class LinearPredictor(BaseEstimator):
    """Linear scores, however they are fitted. Subclasses store the arguments."""

    _named_losses: ClassVar[Mapping[str, Loss]]
    loss: str | Loss
    radius: float | None
    coef_: np.ndarray
    intercept_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _resolve_loss(self) -> Loss:
        loss = resolve_loss(self.loss, self._named_losses)
        task = "classification" if isinstance(self, ClassifierMixin) else "regression"
        if loss.task != task or loss.domain != (-np.inf, np.inf):
            raise InputError(
                f"{type(self).__name__} needs a {task} loss that takes any real score, and "
                f"{loss_name(loss)} is not one. Use one of {', '.join(self._named_losses)}."
            )
        return loss

    def _rules(self) -> list[Rule]:
        raise NotImplementedError

    def _check_arguments(self) -> None:
        ball = ("radius", self.radius is None or is_from(self.radius, 1e-100), "None or positive")
        for name, is_valid, wanted in (*self._rules(), ball):
            if not is_valid:
                raise InputError(f"{name} must be {wanted}; got {getattr(self, name)!r}.")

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
        # NaN and infinity show in the first pass over X, which saves one here.
        return validate_data(
            self,
            X,
            y,
            reset=reset,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
        )

    def _warn_if_unsolved(self, fit: LinearFit) -> None:
        if fit.status is not Status.CONVERGED:
            warnings.warn(
                f"{type(self).__name__} is not proven solved: {fit.status.value}. Its objective is "
                f"{fit.objective:.6g} with a gap of {fit.gap:.3g}; tol asks for {fit.target:.3g}.",
                UnsolvedWarning,
                stacklevel=3,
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
        cells = max(X.shape) * X.shape[1]
        with Pool(self.n_jobs) as pool, single_threaded_blas(cells), np.errstate(all="ignore"):
            try:
                task = LinearTask(
                    make_design(X, bool(self.fit_intercept), pool), loss, targets, weights, offset
                )
            except NotFinite:
                assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
                raise
            n_scores = len(task.problems) * task.problems[0].contrasts.shape[1]
            if self.warm_start and np.size(getattr(self, "coef_", ())) == n_scores * X.shape[1]:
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
        self.converged_ = fit.status is Status.CONVERGED
        return fit

    def _draw_folds(self, y: np.ndarray, weights: np.ndarray | None) -> Splits:
        rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        if len(rows) < 2:
            raise InputError("alpha='auto' needs more than 1 sample: give alpha a number.")
        rows = check_random_state(self.random_state).permutation(rows)
        return deal_folds(rows, y, min(_N_FOLDS, len(rows)))
