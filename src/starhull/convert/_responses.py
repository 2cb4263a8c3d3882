"""Asking a fitted estimator for what a loss takes: means, probabilities or scores.

An offset is a known term of each row's score, such as log(exposure), that `predict` needs too.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from starhull._runtime import InputError
from starhull.convert._registry import is_passthrough
from starhull.graph import (
    COLUMN_OF_ZEROS,
    Concatenate,
    Function,
    Part,
    Rescale,
    Select,
    chain,
    identity,
)

# Probabilities become scores through their logarithm, so they are first raised to this floor.
SCORE_FLOOR = 1e-6
# The score of a class that an estimator never saw: that far under the lowest that it gives.
UNSEEN_SCORE = chain(
    Function("row_minimum"), Select(np.array([0])), Rescale(np.ones(1), np.log([SCORE_FLOOR]))
)


class UnsuitableCandidate(InputError):
    """The candidate can never give what the loss takes, so the whole fit is refused."""


def predict_for_loss(estimator: Any, X: Any, takes: str, classes: np.ndarray | None) -> np.ndarray:
    """The estimator's predictions as float64, of shape (n,) or, past two classes, (n, k).

    Columns follow `classes`, by label. For two classes the number belongs to the second.
    """
    if classes is None:
        means = np.asarray(estimator.predict(X), dtype=np.float64)
        return means[:, 0] if means.shape[1:] == (1,) else means
    if takes == "probabilities":
        probabilities = _probabilities(estimator, X, classes)
        return probabilities[:, 1] if len(classes) == 2 else probabilities
    if hasattr(estimator, "decision_function"):
        scores = _scores(estimator, X, classes)
    else:
        scores = np.log(np.maximum(_probabilities(estimator, X, classes), SCORE_FLOOR))
    return scores[:, 1] - scores[:, 0] if len(classes) == 2 else scores


def as_method_output(
    method: str, mixed: np.ndarray, takes: str, classes: np.ndarray | None
) -> np.ndarray:
    """The reverse of `predict_for_loss`: what `method` returns, given mixed predictions.

    Scores stand for the logarithms of probabilities, and for two classes the log-odds.
    """
    if classes is None:
        return mixed
    is_binary, is_scores = mixed.ndim == 1, takes == "scores"
    if method == "predict":
        threshold = 0.0 if is_scores else 0.5
        return classes[(mixed > threshold).astype(int) if is_binary else mixed.argmax(axis=1)]
    if is_scores and method == "decision_function":
        return mixed
    if is_scores:
        mixed = expit(mixed) if is_binary else softmax(mixed, axis=1)
    mixed = np.minimum(mixed, 1)  # The weights' sum can round to just above 1.
    probabilities = np.column_stack([1 - mixed, mixed]) if is_binary else mixed
    if method == "predict_proba":
        return probabilities
    logs = np.log(np.maximum(probabilities, np.finfo(np.float64).tiny))
    return logs[:, 1] - logs[:, 0] if is_binary else logs


def _probabilities(estimator: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    if not hasattr(estimator, "predict_proba"):
        raise UnsuitableCandidate(
            f"{type(estimator).__name__} has no predict_proba. Wrap it in CalibratedClassifierCV, "
            "or give StarClassifier a loss that takes scores, such as 'hinge' or "
            "starhull.losses.Softmax()."
        )
    probabilities = np.asarray(estimator.predict_proba(X), dtype=np.float64)
    # Averages of trees can pass 1 by a rounding error.
    is_outside = np.abs(probabilities - 0.5) > 0.5 + 1e-6
    if is_outside.any() or (np.abs(probabilities.sum(axis=1) - 1) > 1e-3).any():
        raise InputError("predict_proba gave rows that are negative or do not sum to 1")
    return _aligned(np.clip(probabilities, 0, 1), estimator, classes, COLUMN_OF_ZEROS)


def _scores(estimator: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    scores = np.asarray(estimator.decision_function(X), dtype=np.float64)
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros_like(scores), scores])
    elif scores.shape[1] == 3 and _scores_pairs(estimator):  # Three classes make three pairs.
        raise InputError("it scores pairs of classes: set decision_function_shape='ovr'")
    return _aligned(scores, estimator, classes, UNSEEN_SCORE)


def _scores_pairs(estimator: Any) -> bool:
    """Whether it is, or ends in, a support vector machine with one-against-one margins."""
    if isinstance(estimator, Pipeline):
        return _scores_pairs(estimator[-1])
    if hasattr(estimator, "best_estimator_"):
        return _scores_pairs(estimator.best_estimator_)
    return getattr(estimator, "decision_function_shape", None) == "ovo"


def _aligned(outputs: np.ndarray, estimator: Any, classes: np.ndarray, unseen: Part) -> np.ndarray:
    align = align_classes(identity(), estimator, classes, unseen)
    if outputs.shape[1] != (n_labels := len(estimator.classes_)):
        raise InputError(f"it gave {outputs.shape[1]} columns for {n_labels} classes")
    return align(outputs)


def align_classes(
    part: Part, estimator: Any, classes: np.ndarray, unseen: Part = COLUMN_OF_ZEROS
) -> Part:
    """Moves the columns that `part` has for the estimator's labels to their places in `classes`.

    From those columns, `unseen` makes the one for each class that the estimator does not have.
    """
    labels, wanted = np.asarray(estimator.classes_).tolist(), classes.tolist()
    if not set(labels) <= set(wanted):
        raise InputError(f"its classes {labels} are not among those of y, {wanted}")
    position = {label: column for column, label in enumerate(labels)}
    select = Select(np.array([position.get(label, len(labels)) for label in wanted]))
    return part if labels == wanted else chain(part, Concatenate((identity(), unseen)), select)


def final_step(estimator: Any) -> Any:
    """The estimator that predicts, inside any pipelines and frozen wrappers."""
    if isinstance(estimator, FrozenEstimator):
        return final_step(estimator.estimator)
    return final_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


class RecordsOffset:
    """A base for starhull's estimators that can be fitted with an offset. Their `fit` sets this."""

    _has_offset = False


def was_fitted_with_offset(estimator: Any) -> bool | None:
    """None for an estimator that does not record it."""
    step = final_step(estimator)
    return step._has_offset if isinstance(step, RecordsOffset) else None


@dataclass(eq=False)
class OffsetRegressor(RegressorMixin):
    """A regressor with the offset of the rows to predict, for code that calls `predict(X)`."""

    _estimator: Any
    _offset: np.ndarray

    def predict(self, X: Any) -> Any:
        """Calls the final step itself, so that it works with metadata routing on or off."""
        estimator = self._estimator
        while isinstance(estimator, FrozenEstimator | Pipeline):
            if isinstance(estimator, FrozenEstimator):
                estimator = estimator.estimator
                continue
            *leading, estimator = (step for _, step in estimator.steps)
            for step in leading:
                X = X if is_passthrough(step) else step.transform(X)
        return estimator.predict(X, offset=self._offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Metadata routing may pass the offset that is already bound."""
        return super().score(X, y, sample_weight)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._estimator, name)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._estimator)
