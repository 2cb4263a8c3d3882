"""What all linear estimators share: from scores to predictions, in memory or on Dask arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial, wraps
from inspect import signature
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from starhull._runtime import (
    InputError,
    align,
    as_column,
    by_rows,
    check_parts,
    is_dask,
    map_rows,
    over_parts,
    partition_column,
    per_part,
    single_threaded_blas,
    warn,
)
from starhull.estimators._checks import UnsolvedWarning, read_labels
from starhull.losses import (
    SCORE_LOSSES,
    Logistic,
    Loss,
    Softmax,
    Target,
    finite_numbers,
    has_log_link,
    loss_name,
    per_row,
    read_values,
    read_weights,
    resolve_loss,
)
from starhull.mixing import loss_for_targets
from starhull.solvers import LinearFit, NotFinite, SolverStatus

Method = TypeVar("Method", bound=Callable[..., np.ndarray])
# NaN and infinity show in the first pass over X, which saves one here.
X_FORMAT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}


def lazy_on_dask(method: Method) -> Method:
    """For a Dask `X`, return a Dask array. Any further argument has one value per row."""

    @wraps(method)
    def predict(model: Any, X: Any, *others: Any, **named: Any) -> Any:
        if not is_dask(X):
            return method(model, X, *others, **named)
        columns = list(signature(method).bind(model, X, *others, **named).arguments.items())[2:]
        X = by_rows(X, "X")
        aligned = [align(as_column(v, name, X), name, X) for name, v in columns if v is not None]
        # Copy the model, so that a later fit cannot change the lazy result. Drop `path_`, which may
        # be as large as the training data.
        snapshot = copy(model)
        vars(snapshot).pop("path_", None)
        return map_rows(partial(_call, snapshot, method.__name__), X, *aligned)

    return cast(Method, predict)


def _call(model: Any, method: str, *blocks: Any) -> np.ndarray:
    return getattr(model, method)(*blocks)


def _accuracy(predictions: Any, y: Any, sample_weight: Any) -> float:
    predicted, y, weights = _partition(predictions, y, sample_weight)
    return _mean(per_part(_matches, predicted, y), weights)


def r_squared(predictions: Any, y: Any, sample_weight: Any) -> float:
    if not is_dask(predictions):
        return r2_score(y, predictions, sample_weight=sample_weight)
    predicted, y, weights = _partition(predictions, y, sample_weight)
    y = finite_numbers(y, "y")
    error, spread = (_mean((y - fit) ** 2, weights) for fit in (predicted, _mean(y, weights)))
    return 1 - error / spread if spread else float(error == 0)


def _partition(predictions: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    named = {"predictions": predictions, "y": y, "sample_weight": sample_weight}
    predicted, y, weights = (partition_column(v, name, predictions) for name, v in named.items())
    return predicted, y, read_weights(weights, len(predictions))


def _matches(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    if isinstance(predicted[0], str) != isinstance(y[0], str):
        raise InputError(
            f"y holds {y[0]!r}, but the classes are like {predicted[0]!r}: convert it."
        )
    return predicted == y


def _mean(values: Any, weights: Any) -> float:
    if weights is None:
        return float(over_parts(np.sum, values) / len(values))
    return float(over_parts(np.dot, values, weights) / weights.sum())


class TrainingData(NamedTuple):
    """Checked input, and the loss of scores to fit."""

    X: Any
    target: Target
    loss: Loss

    @property
    def ys(self) -> list[np.ndarray]:
        """The one target or, if the loss takes only two classes, each class against the rest."""
        y, shape = self.target.y, self.target.row_shape
        if not shape or isinstance(self.loss, Softmax):
            return [y]
        return [y == label for label in range(*shape)]


class LinearPredictor(BaseEstimator):
    """Linear scores, however they are fitted. Subclasses store the arguments."""

    _auto_request_sample_weight = True  # As scikit-learn's own do, from version 1.10.
    _x_format: ClassVar[dict[str, Any]] = X_FORMAT

    loss: str | Loss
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
        if loss.task != task or loss.domain != (-np.inf, np.inf) or not loss.is_convex:
            raise InputError(
                f"{type(self).__name__} needs a convex {task} loss that takes any real score, and "
                f"{loss_name(loss)} is not one. Use one of {', '.join(named)}."
            )
        return loss

    def _check_arguments(self) -> None:
        raise NotImplementedError

    def _read_data(self, X: Any, y: Any, **columns: Any) -> TrainingData:
        loss = self._resolve_loss()
        X, *rows = self._read_rows(X, y, **columns)
        return TrainingData(X, *self._read_target(loss, *rows))

    def _read_rows(self, X: Any, y: Any, **columns: Any) -> tuple[Any, ...]:
        """X, y and the other columns."""
        return *self._read(X, y), *columns.values()

    def _read_target(self, loss: Loss, y: Any, sample_weight: Any) -> tuple[Target, Loss]:
        """The target, and the loss as it applies to that target."""
        raise NotImplementedError

    def _read(self, X: Any, y: Any, reset: bool = True) -> tuple[Any, np.ndarray]:
        self._check_arguments()
        is_plain = type(X) is type(y) is np.ndarray and X.ndim == 2 and y.shape == X.shape[:1]
        is_numeric = is_plain and X.dtype == np.float64 and y.dtype.kind in "biuf"
        if reset and is_numeric and X.size and np.isfinite(y).all():
            # scikit-learn's checks would take as long as a small fit.
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = X.shape[1]
            return X, y
        return validate_data(self, X, y, reset=reset, **self._x_format)

    @contextmanager
    def _numerics(self, X: Any, n_rows: int) -> Iterator[None]:
        """Limits BLAS's threads, and explains NaN or infinity if a pass over X meets them."""
        cells = max(n_rows, self.n_features_in_) * self.n_features_in_
        with single_threaded_blas(cells), np.errstate(all="ignore"):
            try:
                yield
            except NotFinite:
                check_parts(_require_finite, X, type(self).__name__)
                raise

    def _store_model(self, weights: np.ndarray, intercepts: np.ndarray, target: Target) -> None:
        if target.classes is None:
            self.coef_, self.intercept_ = weights[0], float(intercepts[0])
        else:
            self.classes_, self.coef_, self.intercept_ = target.classes, weights, intercepts

    def _store_fit(self, fit: LinearFit, target: Target) -> None:
        self._store_model(fit.weights, fit.intercepts, target)
        self.objective_, self.gap_, self.n_iter_ = fit.objective, fit.gap, fit.n_iter
        self.converged_ = fit.status is SolverStatus.CONVERGED

    def _warn_if_unsolved(self, fit: LinearFit) -> None:
        if fit.status is not SolverStatus.CONVERGED:
            warn(
                f"{type(self).__name__} is not proven solved: {fit.status.value}. Its objective is "
                f"{fit.objective:.6g} with a gap of {fit.gap:.3g}; tol asks for {fit.gap_tol:.3g}.",
                UnsolvedWarning,
            )

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        dtypes = [np.float64, np.float32]
        X = validate_data(self, X, accept_sparse=["csr", "csc"], dtype=dtypes, reset=False)
        return X @ self.coef_.T + self.intercept_

    def _respond(self, scores: np.ndarray) -> np.ndarray:
        """What `star` takes for these scores."""
        raise NotImplementedError


def _require_finite(X: Any, name: str) -> None:
    try:
        assert_all_finite(X, estimator_name=name, input_name="X")
    except ValueError as error:
        raise InputError(str(error)) from None


def _gives_probabilities(model: "ScoreClassifier") -> bool:
    return model.loss == "log_loss" or type(model.loss) in (Logistic, Softmax)


class ScoreClassifier(ClassifierMixin, LinearPredictor):
    """One score for two classes, otherwise one for each."""

    classes_: np.ndarray

    def _read_target(self, loss: Loss, y: Any, sample_weight: Any) -> tuple[Target, Loss]:
        class_weight = getattr(self, "class_weight", None)
        classes, labels, weights = read_labels(y, sample_weight, class_weight)
        target = Target(labels, classes, weights)
        return target, self._loss_for(loss, target)

    def _loss_for(self, loss: Loss, target: Target) -> Loss:
        if _gives_probabilities(self):
            return Softmax() if target.row_shape else Logistic()
        if isinstance(loss, Softmax):
            raise InputError(
                "Linear models have their own kernels for Softmax, which would ignore the subclass "
                f"{type(loss).__name__}. Give a loss of one score, which is fitted for each class."
            )
        return loss

    @lazy_on_dask
    def decision_function(self, X: Any) -> np.ndarray:
        """The scores: shape (n,) for the second of two classes, otherwise (n, n_classes)."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The label with the highest score."""
        scores = self._scores_by_class(X)
        return self.classes_[scores.argmax(axis=1)]

    @available_if(_gives_probabilities)
    @lazy_on_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability."""
        scores = self._scores_by_class(X)
        return expit(scores) if scores.shape[1] == 2 else softmax(scores, axis=1)

    @available_if(_gives_probabilities)
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of each class's probability."""
        scores = self._scores_by_class(X)
        return log_expit(scores) if scores.shape[1] == 2 else log_softmax(scores, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of rows whose label is predicted."""
        if is_dask(X):
            return _accuracy(self.predict(X), y, sample_weight)
        return super().score(X, y, sample_weight)

    def _scores_by_class(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores

    def _respond(self, scores: np.ndarray) -> np.ndarray:
        if not _gives_probabilities(self):
            return scores
        return expit(scores) if scores.ndim == 1 else softmax(scores, axis=1)


class ScoreRegressor(RegressorMixin, LinearPredictor):
    """One score: the mean, or under a log link its logarithm."""

    fit_intercept: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = has_log_link(self.loss)
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R^2."""
        return r_squared(self.predict(X), y, sample_weight)

    def _read_target(
        self, loss: Loss, y: Any, sample_weight: Any, offset: Any = None
    ) -> tuple[Target, Loss]:
        y, weights = read_values(y, loss, None), read_weights(sample_weight, len(y))
        needs_a_count = has_log_link(self.loss) and self.fit_intercept
        if needs_a_count and (y if weights is None else y * weights).sum() == 0:
            raise InputError("y is 0 in every row, so no finite intercept fits it: check y.")
        offset = None if offset is None else per_row(offset, "offset", len(y))
        if self.loss == "huber":
            loss = loss_for_targets(self.loss, y if offset is None else y - offset, weights)
        return Target(y, sample_weight=weights, offset=offset), loss

    def _respond(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores) if has_log_link(self.loss) else scores
