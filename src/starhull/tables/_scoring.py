"""How a table's target is scored: by which loss, within what range, and whether as a logarithm."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, option
from starhull.losses import (
    Loss,
    Objective,
    Target,
    check_interval,
    describe_domain,
    loss_name,
    loss_names,
    objective_of,
    resolve_loss,
    scale_loss,
)
from starhull.tables._schema import Schema
from starhull.tables._target import CLASSES_IF_FEW

_AVERAGES = {"squared_error": "a geometric mean", "absolute_error": "a median"}


class TargetScoring(NamedTuple):
    """Under `log_target`, `target` and the objective's range are logarithms.

    `target_range` is always in the target's own units.
    """

    target: Target
    objective: Objective
    target_range: tuple[float, float] | None
    log_target: bool
    notes: list[str]


def stated_task(
    task: str | None,
    loss: str | Loss | None,
    log_target: bool,
    exposure: str | None = None,
    names_classes: bool = False,
) -> str | None:
    """A few whole numbers may be counts or classes, unless another option suits only one."""
    if (log_target or exposure is not None) and task not in (None, "regression"):
        named = option("log_target", True) if log_target else option("exposure")
        raise InputError(f"{named} is for regression: leave it out, or change {option('task')}.")
    wants_means = loss is not None and resolve_loss(loss).takes == "means"
    if wants_means or log_target or exposure is not None:
        return task or "regression"
    return task or (CLASSES_IF_FEW if names_classes or loss is not None else None)


def read_scoring(
    schema: Schema,
    target: Target,
    rows: NDArray[np.intp],
    given_loss: str | Loss | None,
    given_range: Any,
    log_target: bool,
) -> TargetScoring:
    """Check the options against the targets. `rows` are their positions in the table."""
    if given_loss is None and target.exposure is not None and target.y.min() >= 0:
        given_loss = "poisson"
    loss, notes = _read_loss(given_loss, schema), []
    if (exposure := schema.exposure) is not None:
        _check_exposure(loss, log_target)
        notes.append(f"Each prediction is {exposure.name!r} times a fitted rate.")
    fitted_range = target_range = _read_target_range(given_range, loss, schema, target.y)
    if log_target:
        _check_logarithm(loss, target_range)
        target = replace(target, y=logarithms(target.y, rows, schema.target))
        fitted_range = target_range and tuple(np.log(target_range).tolist())
        notes.append(_describe_logarithm(schema.target, loss))
    if given_loss is not None:
        loss = resolve_loss(scale_loss(given_loss, target.y, target.sample_weight))
    check_targets(target.y, rows, schema.target, loss)
    objective = objective_of(loss, target.n_classes, fitted_range)
    return TargetScoring(target, objective, target_range, log_target, notes)


def check_targets(y: np.ndarray, rows: NDArray[np.intp], name: str, loss: Loss) -> None:
    """Refuse a target that the loss cannot score. `rows` are their positions in the table."""
    if loss.task == "regression" and (wrong := loss._refuses(y)).any():
        first = wrong.argmax()
        other = f"{option('loss', 'tweedie:1.5')}, which allows 0" if y.min() == 0 else None
        raise InputError(
            f"The {loss_name(loss)} loss needs every {name!r} to be {describe_domain(loss)}, but "
            f"it is {y[first]:g} in row {rows[first] + 1:,}. Correct or remove such rows, or use "
            f"{other or 'another loss'}."
        )


def _read_loss(requested: str | Loss | None, schema: Schema) -> Loss:
    """The loss that was asked for, or the task's usual one, which is the first registered."""
    task, takes = ("classification", "probabilities") if schema.classes else ("regression", "means")
    names, target = loss_names(takes), schema.target
    loss = resolve_loss(names[0] if requested is None else requested)
    if loss.takes != takes:
        raise InputError(
            f"The {loss_name(loss)} loss does not suit {task} of {target!r}: "
            f"use one of {', '.join(names)}, or fit the other kind of task."
        )
    return loss


def _read_target_range(
    stated: Any, loss: Loss, schema: Schema, y: np.ndarray
) -> tuple[float, float] | None:
    """The range that was stated, if any, once it is known to hold every target."""
    if stated is None:
        return None
    target, name = schema.target, option("target_range")
    if schema.classes is not None:
        raise InputError(
            f"{name} is for regression, but {target!r} was read as classes: leave it out, "
            f"or pass {option('task', 'regression')}."
        )
    low, high = check_interval(name, stated, loss.target_domain)
    if not math.isfinite(high - low):
        raise InputError(f"{name} is two finite numbers, not {low:g} and {high:g}.")
    if y.min() < low or y.max() > high:
        raise InputError(
            f"{target!r} runs from {y.min():g} to {y.max():g}, outside {name} "
            f"{low:g} {high:g}. Correct the table, or give a range that covers every target."
        )
    return float(low), float(high)


def logarithms(y: np.ndarray, rows: NDArray[np.intp], name: str) -> np.ndarray:
    """The natural logarithm of each target. `rows` are their positions in the table."""
    if (wrong := y <= 0).any():
        first = wrong.argmax()
        raise InputError(
            f"{option('log_target', True)} needs every {name!r} above 0, but it is {y[first]:g} in "
            f"row {rows[first] + 1:,}. Correct the cell or, for a target that can be 0, use "
            f"{option('loss', 'rmsle')} or {option('loss', 'poisson')} instead."
        )
    return np.log(y)


def _check_exposure(loss: Loss, log_target: bool) -> None:
    name = option("exposure")
    if log_target:
        raise InputError(
            f"{name} multiplies a mean, and {option('log_target', True)} fits none. Use "
            f"{option('loss', 'gamma')} in its place."
        )
    if loss._degree is None or not loss._describes_value("_degree"):
        raise InputError(
            f"{name} needs a loss that treats a rate as it does a total, which {loss_name(loss)} "
            "does not. Use poisson, gamma, tweedie, squared_error, absolute_error or quantile."
        )


def _check_logarithm(loss: Loss, target_range: tuple[float, float] | None) -> None:
    log_target = option("log_target", True)
    if loss.target_domain[0] == 0:
        raise InputError(
            f"The {loss_name(loss)} loss is for the target itself, not its logarithm: "
            f"leave out {log_target}."
        )
    if target_range is not None and (low := target_range[0]) <= 0:
        raise InputError(
            f"With {log_target}, {option('target_range')} must start above 0, not at {low:g}."
        )


def _describe_logarithm(target: str, loss: Loss) -> str:
    average = _AVERAGES.get(loss_name(loss), "the exponential of a fitted logarithm")
    return (
        f"Losses are of the natural logarithm of {target!r}. A prediction is in its own units, "
        f"and is {average}. For totals, add up the column 'mean'."
    )
