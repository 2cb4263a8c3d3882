"""Checks of a loss and of a target range against the target that a table was read to have."""

import math
from typing import Any

import numpy as np

from starhull._runtime import InputError, option
from starhull.losses import Loss, check_interval, loss_name, loss_names, resolve_loss
from starhull.tables._schema import Schema


def read_loss(given: str | Loss | None, schema: Schema) -> Loss:
    """The loss that was asked for, or the task's usual one, which is the first registered."""
    task, takes = ("classification", "probabilities") if schema.classes else ("regression", "means")
    names, target = loss_names(takes), schema.target
    loss = resolve_loss(names[0] if given is None else given)
    if loss.takes != takes:
        raise InputError(
            f"The {loss_name(loss)} loss does not suit {task} of {target!r}: "
            f"use one of {', '.join(names)}, or change {option('task')}."
        )
    return loss


def read_target_range(
    given: Any, loss: Loss, schema: Schema, y: np.ndarray
) -> tuple[float, float] | None:
    """The range that was stated, if any, once it is known to hold every target."""
    if given is None:
        return None
    target, name = schema.target, option("target_range")
    if schema.classes is not None:
        raise InputError(
            f"{name} is for regression, but {target!r} was read as classes: leave it out, "
            f"or pass {option('task', 'regression')}."
        )
    low, high = check_interval(name, given, loss.target_domain)
    if not math.isfinite(high - low):
        raise InputError(f"{name} is two finite numbers, not {low:g} and {high:g}.")
    if y.min() < low or y.max() > high:
        raise InputError(
            f"{target!r} runs from {y.min():g} to {y.max():g}, outside {name} "
            f"{low:g} {high:g}. Correct the table, or give a range that covers every target."
        )
    return float(low), float(high)
