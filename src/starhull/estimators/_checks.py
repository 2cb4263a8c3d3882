"""Checks of an estimator's arguments and target, by scikit-learn's conventions."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils import assert_all_finite
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from starhull._runtime import InputError, StarhullWarning, check_parts, over_parts, per_part
from starhull.convert import walk_estimators
from starhull.losses import (
    Log,
    Logistic,
    Loss,
    Objective,
    Softmax,
    Target,
    loss_name,
    objective_of,
    read_target,
    read_weights,
    resolve_loss,
)
from starhull.mixing import loss_for_targets

Rule = tuple[str, bool, str]  # An argument's name, whether it is valid, and what it must be.


def check_rules(estimator: Any, rules: Iterable[Rule]) -> None:
    for name, is_valid, wanted in rules:
        if not is_valid:
            raise InputError(f"{name} must be {wanted}; got {getattr(estimator, name)!r}.")


def is_at_least(value: Any, low: float, kind: type = Real) -> bool:
    """Whether it is a finite number of this kind, and at least `low`."""
    return isinstance(value, kind) and low <= value < np.inf  # type: ignore[operator]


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


def read_mixing_target(
    y: np.ndarray,
    given_loss: str | Loss,
    estimators: Iterable[Any],
    *,
    classify: bool,
    sample_weight: Any,
    groups: Any,
    target_range: tuple[float, float] | None,
) -> tuple[Target, Objective]:
    """The target of an estimator that mixes others, and how their predictions are judged."""
    if len(y) == 0:
        raise InputError("X and y have 0 samples: give rows to fit on.")
    loss = resolve_loss(given_loss)
    _check_loss(loss, classify)
    if not classify and y.dtype.kind in "OSU":
        try:
            y = y.astype(np.float64)
        except ValueError as error:
            raise InputError(f"y is not numbers ({error}): use StarClassifier.") from None
    target = read_fit_target(y, loss, sample_weight, _with_frozen_classes(y, estimators))
    if target.n_classes > 2 and not loss.multiclass:
        raise InputError(
            f"The {loss_name(loss)} loss is for two classes, but there are {target.n_classes}: "
            "use 'log_loss', 'brier' or starhull.losses.Softmax()."
        )
    loss = loss_for_targets(given_loss, target.y, target.sample_weight)
    if target.n_classes == 2 and loss == Softmax():
        loss = Logistic()  # The same loss, of one score in place of two.
    if groups is not None:
        target = replace(target, groups=group_codes(groups))
    return target, objective_of(loss, target.n_classes, target_range).with_floor(target.y)


def _check_loss(loss: Loss, classify: bool) -> None:
    if classify and (loss.task != "classification" or loss.takes == "means"):
        raise InputError(
            f"The {loss_name(loss)} loss cannot score classifiers: use 'log_loss', 'brier' "
            "or another loss that takes probabilities or scores."
        )
    if not classify and (loss.task != "regression" or loss.takes != "means"):
        raise InputError(
            f"The {loss_name(loss)} loss takes {loss.takes}, but regressors predict means: "
            "use 'squared_error', 'poisson' or another loss that takes means."
        )


def _with_frozen_classes(y: np.ndarray, estimators: Iterable[Any]) -> np.ndarray | None:
    """The labels of `y`, and any more that frozen classifiers know. None if none is frozen."""
    frozen = [e for e in estimators if isinstance(e, FrozenEstimator) and hasattr(e, "classes_")]
    if not frozen:
        return None
    classes = np.unique(y)
    for known in (estimator.classes_ for estimator in frozen):
        if set(classes) & set(known) and set(known) - set(classes):
            classes = np.union1d(classes, known)
    return classes


def has_own_threshold(estimators: Iterable[Any]) -> bool:
    """Whether any predicts another label than the likeliest, which is what a mixture predicts."""
    kinds = FixedThresholdClassifier | TunedThresholdClassifierCV
    return any(isinstance(nested, kinds) for _, nested in walk_estimators(list(estimators)))


def group_codes(groups: Any) -> np.ndarray:
    groups = np.ravel(groups)
    try:
        return np.unique(groups, return_inverse=True)[1]
    except TypeError:  # Names of mixed types, such as text and None, cannot be sorted.
        codes: dict[Any, int] = {}
        return np.array([codes.setdefault(group, len(codes)) for group in groups])
