"""Checks and encodes the targets and the sample weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from starhull._runtime import Deferred, InputError, over_parts, partition_column, per_part
from starhull.aggregation._candidates import Candidates, PartitionedCandidates
from starhull.losses import Interval, Loss, check_interval, loss_name

_MAX_PARTITIONED_LABELS = 10_000


@dataclass(frozen=True)
class Targets:
    """`y` holds float64 values or class indices. `weights` is None or has mean 1."""

    y: np.ndarray
    weights: np.ndarray | None
    classes: np.ndarray | None
    target_range: Interval | None


def read_targets(
    y: Any, candidates: Candidates, loss: Loss, sample_weight: Any, classes: Any, target_range: Any
) -> Targets:
    """Check the targets against the predictions and the loss."""
    y = one_per_row(y, "y", candidates)
    weights = _relative_weights(sample_weight, candidates)
    name, n_columns = loss_name(loss), candidates.n_columns
    if n_columns > 1 and not loss.multiclass:
        raise InputError(
            f"The loss {name} takes one number per row and candidate, but each has {n_columns}. "
            "For class probabilities use loss='log_loss' or 'brier'."
        )
    if loss.task == "regression":
        if classes is not None:
            raise InputError(f"{name} is a regression loss: leave out classes, or change the loss.")
        if target_range is not None:
            if loss.takes != "means":
                raise InputError(f"target_range needs a loss that takes means; {name} does not.")
            target_range = check_interval("target_range", target_range, loss.target_domain)
        return Targets(read_values(y, loss, target_range), weights, None, target_range)
    if target_range is not None:
        raise InputError(f"target_range is for regression, and {name} classifies: leave it out.")
    if n_columns == 1 and not loss.binary:
        raise InputError(f"The loss {name} needs predictions of shape (rows, candidates, classes).")
    classes, indices = _read_labels(y, classes, max(2, n_columns))
    return Targets(indices, weights, classes, None)


def one_per_row(values: Any, name: str, candidates: Candidates) -> Any:
    if isinstance(candidates, PartitionedCandidates) and values is not None:
        return partition_column(values, name, candidates.rows)
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values: drop or fill in such rows.")
    array = np.asarray(values)
    if array.shape not in ((candidates.n_rows,), (candidates.n_rows, 1)):
        raise InputError(
            f"{name} has shape {array.shape}, but the predictions have {candidates.n_rows} rows "
            f"and {len(candidates)} candidates. Give one value per row; arrays of predictions "
            "have rows first, and lists one entry per candidate."
        )
    return array.reshape(-1)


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


def checked_weights(weights: np.ndarray) -> np.ndarray:
    """Sample weights that are finite, not negative and not all zero."""
    weights = finite_numbers(weights, "sample_weight")
    if weights.min() < 0 or weights.max() == 0:
        raise InputError("sample_weight must not be negative, nor zero in every row.")
    return weights


def _relative_weights(sample_weight: Any, candidates: Candidates) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = checked_weights(one_per_row(sample_weight, "sample_weight", candidates))
    if weights.min() == weights.max():
        return None
    weights = weights / weights.max()
    return weights / (weights.sum() / candidates.n_rows)


def read_values(y: Any, loss: Loss, target_range: Interval | None) -> np.ndarray:
    if isinstance(y, Deferred):
        return per_part(read_values, y, loss, target_range)
    values = finite_numbers(y, "y")
    low, high = target_range or loss.target_domain
    if values.min() < low or values.max() > high:
        row = np.flatnonzero((values < low) | (values > high))[0]
        limit = "target_range" if target_range else f"the domain of {loss_name(loss)}"
        raise InputError(
            f"y is {values[row]} in row {row}, outside {limit}, {(low, high)}: "
            "correct the row, or choose a range or loss that covers it."
        )
    return values


def _read_labels(y: np.ndarray, classes: Any, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    found, indices = distinct_labels(y)
    if classes is None:
        if len(found) == n_classes:
            return found, indices
        if n_classes != 2 or found.tolist() not in ([0], [1]):
            raise InputError(
                f"y has {len(found)} distinct labels, but the predictions are for {n_classes} "
                "classes. Give every column's label in classes=, or for regression give "
                "loss='squared_error'."
            )
        classes = np.array([0, 1], dtype=found.dtype)
    classes = np.asarray(classes)
    columns = {label: column for column, label in enumerate(classes.reshape(-1).tolist())}
    if classes.shape != (n_classes,) or len(columns) != n_classes:
        raise InputError(f"classes must list {n_classes} distinct labels; got {classes}.")
    unknown = [label for label in found.tolist() if label not in columns]
    if unknown:
        raise InputError(f"y holds {unknown[0]!r}, which is not in classes={classes}: add it.")
    return classes, per_part(np.take, [columns[label] for label in found.tolist()], indices)


def distinct_labels(y: Any, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each row's index among them."""
    if isinstance(y, Deferred):
        found = over_parts(_few_labels, y, name, merge=_more_labels)
        if len(found) > _MAX_PARTITIONED_LABELS:
            raise InputError(
                f"{name} has over {_MAX_PARTITIONED_LABELS:,} distinct labels. For regression, "
                "use a regression loss, such as 'squared_error'."
            )
        return found, per_part(_label_indices, y, found)
    if y.dtype.kind in "biuf":
        # Two numeric labels need no sort, which would cost as much as the whole search.
        ends = np.array([y.min(), y.max()])
        is_second = y == ends[1]
        if np.count_nonzero(is_second) + np.count_nonzero(y == ends[0]) == len(y):
            return ends, is_second.astype(np.intp)
    missing = f"{name} has missing labels, or mixed types: drop those rows, or convert them."
    try:
        found, indices = np.unique(y, return_inverse=True)
    except TypeError:
        raise InputError(missing) from None
    if (found != found).any():
        raise InputError(missing)
    return found, indices


def _few_labels(y: np.ndarray, name: str) -> np.ndarray:
    return distinct_labels(y, name)[0][: _MAX_PARTITIONED_LABELS + 1]


def _more_labels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.union1d(first, second)[: _MAX_PARTITIONED_LABELS + 1]


def _label_indices(y: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return (y == labels[1]).astype(np.intp) if len(labels) == 2 else np.searchsorted(labels, y)
