"""Checks that a target suits some predictions and a loss."""

from dataclasses import replace
from typing import Any

import numpy as np

from starhull._runtime import InputError, in_first_part, partition_column
from starhull.losses import (
    Interval,
    Loss,
    Target,
    check_interval,
    check_weights,
    loss_name,
    read_target,
    resolve_loss,
    scale_loss,
)
from starhull.mixing._candidates import Candidates, PartitionedCandidates


def match_target(
    y: Any, candidates: Candidates, loss: Loss, sample_weight: Any, classes: Any, target_range: Any
) -> tuple[Target, Interval | None]:
    """The target, whose weights are None or have mean 1, and the range once it is checked."""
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
        target = read_target(y, loss, target_range=target_range)
        return replace(target, sample_weight=weights), target_range
    if target_range is not None:
        raise InputError(f"target_range is for regression, and {name} classifies: leave it out.")
    if n_columns == 1 and not loss.binary:
        raise InputError(f"The loss {name} needs predictions of shape (rows, candidates, classes).")
    return replace(_match_classes(y, loss, classes, max(2, n_columns)), sample_weight=weights), None


def loss_for_targets(loss: str | Loss, y: Any, weights: Any) -> Loss:
    """The loss, at the scale of these targets if it needs one. Dask's first partition sets it."""
    return resolve_loss(in_first_part(scale_loss, loss, y, weights) if loss == "huber" else loss)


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


def _relative_weights(sample_weight: Any, candidates: Candidates) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = check_weights(one_per_row(sample_weight, "sample_weight", candidates))
    if weights.min() == weights.max():
        return None
    weights = weights / weights.max()
    return weights / (weights.sum() / candidates.n_rows)


def _match_classes(y: Any, loss: Loss, classes: Any, n_classes: int) -> Target:
    if classes is not None:
        classes = np.asarray(classes)
        if classes.shape != (n_classes,) or len(set(classes.tolist())) != n_classes:
            raise InputError(f"classes must list {n_classes} distinct labels; got {classes}.")
    target = read_target(y, loss, classes=classes)
    labels: Any = target.classes
    if len(labels) == n_classes:
        return target
    if n_classes == 2 and labels.tolist() in ([0], [1]):
        return read_target(y, loss, classes=np.array([0, 1], dtype=labels.dtype))
    raise InputError(
        f"y has {len(labels)} distinct labels, but the predictions are for {n_classes} classes. "
        "Give every column's label in classes=, or for regression give loss='squared_error'."
    )
