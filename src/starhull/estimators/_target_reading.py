"""From the user's `y`, weights and loss to a checked target."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from starhull._runtime import InputError
from starhull.data import Target
from starhull.losses import Logistic, Loss, PoissonDeviance, Softmax, loss_name

# As a share of the mean count. Trees predict exact zeros, where one event costs an infinite loss.
_POISSON_FLOOR = 1e-6


def read_target(
    y: np.ndarray,
    loss: Loss,
    estimators: Iterable[Any],
    *,
    classify: bool,
    sample_weight: Any,
    target_range: tuple[float, float] | None,
) -> Target:
    """`y` has one dimension."""
    assert_all_finite(y, input_name="y")
    if len(y) == 0:
        raise InputError("X and y have 0 samples: give rows to fit on.")
    target = _read_labels(y, loss, estimators) if classify else _read_numbers(y, loss)
    if sample_weight is not None:
        sample_weight = np.asarray(sample_weight, dtype=np.float64)
        if sample_weight.shape != y.shape:
            raise InputError(
                f"sample_weight has shape {sample_weight.shape}: give {len(y)} numbers, "
                "one per row."
            )
    return replace(target, sample_weight=sample_weight, target_range=target_range)


def _read_labels(y: np.ndarray, loss: Loss, estimators: Iterable[Any]) -> Target:
    if loss.task != "classification" or loss.takes == "means":
        raise InputError(
            f"The {loss_name(loss)} loss cannot score classifiers: use 'log_loss', 'brier' "
            "or another loss that takes probabilities or scores."
        )
    check_classification_targets(y)
    classes = np.unique(y)
    # A frozen candidate may know a class that these rows happen to lack.
    for frozen in (e for e in estimators if isinstance(e, FrozenEstimator)):
        known = getattr(frozen, "classes_", [])
        if set(classes) & set(known) and set(known) - set(classes):
            classes = np.union1d(classes, known)
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes[0]}: give rows of at least two.")
    if len(classes) > 2 and not loss.multiclass:
        raise InputError(
            f"The {loss_name(loss)} loss is for two classes, but there are {len(classes)}: "
            "use 'log_loss', 'brier' or starhull.losses.Softmax()."
        )
    if len(classes) == 2 and loss == Softmax():
        loss = Logistic()  # The same loss, of one score in place of two.
    return Target(y=np.searchsorted(classes, y), loss=loss, classes=classes)


def _read_numbers(y: np.ndarray, loss: Loss) -> Target:
    if loss.task != "regression" or loss.takes != "means":
        raise InputError(
            f"The {loss_name(loss)} loss takes {loss.takes}, but regressors predict means: "
            "use 'squared_error', 'poisson' or another loss that takes means."
        )
    try:
        y = y.astype(np.float64)
    except ValueError as error:
        raise InputError(f"y is not numbers ({error}): use StarClassifier.") from None
    floor = _POISSON_FLOOR * y.mean() if isinstance(loss, PoissonDeviance) else -np.inf
    return Target(y=y, loss=loss, floor=float(floor))
