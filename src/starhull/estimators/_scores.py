"""From labels and values to the targets of linear scores, and from scores to predictions."""

from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from starhull._runtime import InputError, is_dask
from starhull.data import read_values, read_weights
from starhull.estimators._linear_base import LinearPredictor
from starhull.estimators._linear_lazy import accuracy, lazy_on_dask, r_squared
from starhull.losses import Logistic, Loss, Softmax, has_log_link


def _gives_probabilities(model: "ScoreClassifier") -> bool:
    return model.loss == "log_loss" or type(model.loss) in (Logistic, Softmax)


class ScoreClassifier(ClassifierMixin, LinearPredictor):
    """One score for two classes, otherwise one for each."""

    classes_: np.ndarray

    def _targets(self, loss: Loss, labels: Any, n_classes: int) -> tuple[Loss, list[np.ndarray]]:
        """The loss to fit, and one target, or one for each class against the rest."""
        if _gives_probabilities(self):
            loss = Logistic() if n_classes == 2 else Softmax()
        elif isinstance(loss, Softmax):
            raise InputError(
                "Linear models have their own kernels for Softmax, which would ignore the subclass "
                f"{type(loss).__name__}. Give a loss of one score, which is fitted for each class."
            )
        if n_classes == 2 or isinstance(loss, Softmax):
            return loss, [labels]
        return loss, [labels == label for label in range(n_classes)]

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
            return accuracy(self.predict(X), y, sample_weight)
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
        tags.target_tags.positive_only = self._has_log_link()
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R^2."""
        if is_dask(X):
            return r_squared(self.predict(X), y, sample_weight)
        return super().score(X, y, sample_weight)

    def _read_values(self, y: Any, loss: Loss, sample_weight: Any) -> tuple[np.ndarray, Any]:
        y, weights = read_values(y, loss, None), read_weights(sample_weight, len(y))
        needs_a_count = self._has_log_link() and self.fit_intercept
        if needs_a_count and (y if weights is None else y * weights).sum() == 0:
            raise InputError(
                "y is 0 in every row, so no finite intercept fits it: check the target."
            )
        return y, weights

    def _has_log_link(self) -> bool:
        return has_log_link(self.loss)

    def _respond(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores) if self._has_log_link() else scores
