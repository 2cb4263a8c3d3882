"""The one reader of targets and weights that users give as arrays, in memory or from Dask."""

from typing import Any

import numpy as np

from starhull._runtime import Deferred, InputError, over_parts, per_part
from starhull.losses._abilities import (
    outside_domain,
)
from starhull.losses._base import Interval, Loss
from starhull.losses._lookup import describe_domain, loss_name
from starhull.losses._target import Target

_MAX_PARTITIONED_LABELS = 10_000  # With more, y is surely a quantity, and too large to gather.


def read_target(
    y: Any,
    loss: Loss,
    sample_weight: Any = None,
    classes: np.ndarray | None = None,
    target_range: Interval | None = None,
) -> Target:
    """Numbers or labels, as the loss takes them. By default the classes are the sorted labels."""
    weights = read_weights(sample_weight, len(y))
    if loss.task == "regression":
        return Target(read_values(y, loss, target_range), None, weights)
    labels, indices = distinct_labels(y)
    if classes is None:
        return Target(indices, labels, weights)
    return Target(per_part(np.take, class_indices(labels, classes), indices), classes, weights)


def class_indices(labels: np.ndarray, classes: np.ndarray, remedy: str = "add it") -> list[int]:
    """The position of each label among the classes."""
    positions = {label: position for position, label in enumerate(classes.tolist())}
    if unknown := [label for label in labels.tolist() if label not in positions]:
        raise InputError(f"y holds {unknown[0]!r}, which is not in classes={classes}: {remedy}.")
    return [positions[label] for label in labels.tolist()]


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    return check_weights(per_row(sample_weight, "sample_weight", n_rows))


def check_weights(weights: Any, name: str = "sample_weight", row_numbers: Any = None) -> np.ndarray:
    """The weights as float64, if they are finite, not negative and not all zero."""
    weights = finite_numbers(weights, name)
    if weights.min() < 0:
        where = "" if row_numbers is None else f" in row {row_numbers[weights.argmin()]:,}"
        raise InputError(f"{name} is {weights.min():g}{where}, but a weight must not be negative.")
    if weights.max() == 0:
        raise InputError(f"{name} is zero in every row. Give some rows a weight above 0.")
    return weights


def per_row(values: Any, name: str, n_rows: int) -> np.ndarray:
    """One finite float64 for each row; a single number is repeated."""
    if not isinstance(values, Deferred):
        values = np.asarray(values)
        if values.shape not in ((), (n_rows,)):
            raise InputError(
                f"{name} has shape {values.shape}: give one number for each of {n_rows} rows."
            )
        values = np.broadcast_to(values, n_rows)
    return finite_numbers(values, name)


def finite_numbers(values: Any, name: str) -> np.ndarray:
    if isinstance(values, Deferred):
        return per_part(finite_numbers, values, name)
    try:
        numbers = np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if not np.isfinite(numbers).all():
        row = np.flatnonzero(~np.isfinite(numbers))[0]
        raise InputError(f"{name} is {numbers[row]} in row {row}: drop or fill in such rows.")
    # Kernels compile anew for a read-only array.
    return numbers if numbers.flags.writeable else numbers.copy()


def read_values(y: Any, loss: Loss, target_range: Interval | None) -> np.ndarray:
    if isinstance(y, Deferred):
        return per_part(read_values, y, loss, target_range)
    values = finite_numbers(y, "y")
    low, high = target_range or loss.target_domain
    if (wrong := outside_domain(loss, np.array([values.min(), values.max()]))).any():
        row = values.argmin() if wrong[0] else values.argmax()
        raise InputError(
            f"y is {values[row]} in row {row}, outside the domain of {loss_name(loss)}, which is "
            f"{describe_domain(loss)}: correct the row, or choose a loss that covers it."
        )
    if target_range and (values.min() < low or values.max() > high):
        row = np.flatnonzero((values < low) | (values > high))[0]
        raise InputError(
            f"y is {values[row]} in row {row}, outside target_range, {(low, high)}: "
            "correct the row, or choose a range that covers it."
        )
    return values


def distinct_labels(y: Any, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's index among them."""
    if isinstance(y, Deferred):
        labels = over_parts(_few_labels, y, name, merge=_more_labels)
        if len(labels) > _MAX_PARTITIONED_LABELS:
            raise InputError(
                f"{name} has over {_MAX_PARTITIONED_LABELS:,} distinct labels. For regression, "
                "use a regression loss, such as 'squared_error'."
            )
        return labels, per_part(_label_indices, y, labels)
    if y.dtype.kind in "biuf":
        # Two numeric labels need no sort, which would cost as much as the whole search.
        ends = np.array([y.min(), y.max()])
        is_second = y == ends[1]
        if np.count_nonzero(is_second) + np.count_nonzero(y == ends[0]) == len(y):
            return ends, is_second.astype(np.intp)
    missing = f"{name} has missing labels, or mixed types: drop those rows, or convert them."
    try:
        labels, indices = np.unique(y, return_inverse=True)
    except TypeError:
        raise InputError(missing) from None
    if (labels != labels).any():
        raise InputError(missing)
    return labels, indices


def _few_labels(y: np.ndarray, name: str) -> np.ndarray:
    return distinct_labels(y, name)[0][: _MAX_PARTITIONED_LABELS + 1]


def _more_labels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.union1d(first, second)[: _MAX_PARTITIONED_LABELS + 1]


def _label_indices(y: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return (y == labels[1]).astype(np.intp) if len(labels) == 2 else np.searchsorted(labels, y)
