"""Checks of an estimator's arguments and target, by scikit-learn's conventions."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from starhull._runtime import (
    Check,
    InputError,
    StarhullWarning,
    check_parts,
    number,
    over_parts,
    per_part,
)
from starhull.losses import Log, Loss, Target, read_target, read_weights

# Of a radius or a learning rate. A smaller one would underflow in the solvers.
SCALE = number("a positive number", lambda value: 1e-100 <= value < np.inf)


def either(check: Check, *others: str | None) -> Check:
    """For `check_each`: it also lets these through, such as "auto" or None."""

    def read(value: Any) -> Any:
        return (isinstance(value, str | None) and value in others) or check.read(value)

    return Check(" or ".join([check.expected, *map(repr, others)]), read)


def check_each(estimator: Any, /, **checks: Check) -> None:
    """Refuses a wrong argument. scikit-learn wants the others left as they were given."""
    for name, check in checks.items():
        check(name, getattr(estimator, name))


class UnsolvedWarning(ConvergenceWarning, StarhullWarning):
    """A fit stopped without proving that it is within its tolerance."""


def read_fit_target(y: Any, loss: Loss, sample_weight: Any, classes: Any = None) -> Target:
    """`read_target`, after the checks that scikit-learn expects of every `fit`."""
    check_parts(_check_as_scikit_learn, y, loss.task)
    target = read_target(y, loss, sample_weight, classes)
    if target.classes is not None and target.n_classes < 2:
        only = target.classes.tolist()[0]
        raise InputError(f"y has only one class, {only!r}: a classifier needs two or more.")
    return target


def _check_as_scikit_learn(y: np.ndarray, task: str) -> None:
    assert_all_finite(y, input_name="y")
    if task == "classification" and y.dtype.kind not in "biu":
        check_classification_targets(y)


def read_labels(
    y: np.ndarray, sample_weight: Any, class_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The classes that have any weight, and each row's class index and weight."""
    target = read_fit_target(y, Log(), sample_weight)
    classes, labels, weights = np.asarray(target.classes), target.y, target.sample_weight
    if class_weight is not None:
        totals = over_parts(np.bincount, labels, weights, len(classes))
        with np.errstate(divide="ignore"):  # A class may have no weight.
            by_class = compute_class_weight(
                class_weight, classes=classes, y=classes, sample_weight=totals
            )
        by_row = per_part(np.take, np.nan_to_num(by_class, posinf=0.0), labels)
        weights = read_weights(by_row if weights is None else by_row * weights, len(y))
    if weights is None:
        return classes, labels, None
    is_present = over_parts(np.bincount, labels, weights, len(classes)) > 0
    if is_present.sum() < 2:
        raise InputError(
            f"Only one class, {classes[is_present].tolist()[0]!r}, has a weight above 0: a "
            "classifier needs two or more. Check sample_weight and class_weight."
        )
    new_indices = (np.cumsum(is_present) - 1).clip(0)
    return classes[is_present], per_part(np.take, new_indices, labels), weights
