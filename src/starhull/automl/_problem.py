"""A table as the options have it read: the rows to fit, their splits, and the rows to certify."""

import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from starhull._runtime import InputError, StarhullWarning
from starhull.automl._holdout import Parting, part_rows
from starhull.automl._leaks import find_leaks
from starhull.automl._options import FitOptions
from starhull.automl._splits import N_FOLDS, Pair, describe_splits, plan_splits
from starhull.losses import (
    Absolute,
    Huber,
    Loss,
    PoissonDeviance,
    Power,
    Squared,
    check_interval,
    loss_name,
    resolve_loss,
)
from starhull.tables import (
    Column,
    Labelled,
    RoleValues,
    Table,
    TrainingData,
    logarithms,
    only_rows,
    read_labelled,
    read_training,
)

_AVERAGES = {"squared_error": "a geometric mean", "absolute_error": "a median"}
_PORTFOLIO_LOSSES = (Squared, Absolute, Huber, Power, PoissonDeviance)
_LEAKS_NAMED = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """Under `log_target`, every `y` holds logarithms; `target_range` is in the target's units."""

    data: TrainingData
    rows: RoleValues
    splits: list[Pair]
    loss: Loss
    target_range: tuple[float, float] | None
    fresh: Labelled | None


def read_problem(table: Table, test: Table | None, options: FitOptions) -> Problem:
    """Reads the rows to fit as if there were no others. A fault in any row costs no fitting."""
    if test is not None:
        _check_test(table, test, options)
    parting = part_rows(table, options)
    data = _read_fitted(table, parting, options)
    rows = parting.values.take(data.rows)
    schema, notes = data.schema, list(data.notes)
    loss = check_loss(options.loss, schema.classes is not None, schema.target)
    if options.estimators is None and loss.takes == "means" and type(loss) not in _PORTFOLIO_LOSSES:
        raise InputError(
            f"The portfolio's models predict a mean or a median, which does not suit the "
            f"{loss_name(loss)} loss. Give estimators that fit it."
        )
    target_range = check_range(options.target_range, loss, data)
    if options.log_target:
        _check_logarithm(loss, target_range)
        data = replace(data, y=logarithms(data.y, data.rows, schema.target))
        notes.append(_describe_logarithm(schema.target, loss))
    splits = plan_splits(data.y, schema.classes is not None, rows, options.seed)
    notes.append(describe_splits(splits, len(data.y), rows))

    fresh = None
    if test is not None or parting.held is not None:
        fresh = read_labelled(
            schema,
            test or table,
            target_range or loss.target_domain,
            parting.held,
            roles=options.roles._replace(time=None),
            log_target=options.log_target,
        )
    for doubt in _doubts(data, rows, fresh if test else None):
        warnings.warn(doubt, StarhullWarning, stacklevel=3)
        notes.append(doubt)
    data = replace(data, notes=notes)
    return Problem(
        data=data, rows=rows, splits=splits, loss=loss, target_range=target_range, fresh=fresh
    )


def _check_test(table: Table, test: Table, options: FitOptions) -> None:
    first, second = Path(table.label), Path(test.label)
    if test is table or (first.is_file() and second.is_file() and first.samefile(second)):
        raise InputError("--test is the table to fit, so its rows are not fresh. Use --holdout.")
    if options.holdout is not None:
        raise InputError("--holdout and --test both name the rows to certify on: give only one.")


def _read_fitted(table: Table, parting: Parting, options: FitOptions) -> TrainingData:
    apart = {
        header: Column(header, role, f"each row's {role}; not a feature")
        for role, header in (("weight", options.weight), ("group", options.group))
        if header is not None
    }
    data = read_training(
        table if parting.fitted is None else only_rows(table, parting.fitted),
        options.target,
        task=_stated_task(options),
        drop=[*options.drop, *apart],
        rows=parting.fitted,
    )
    if len(data.y) < N_FOLDS:
        raise InputError(
            f"Only {len(data.y)} rows have a {options.target!r}: fitting needs at least {N_FOLDS}."
        )
    columns = [apart.get(column.name, column) for column in data.schema.columns]
    schema = replace(data.schema, columns=columns)
    return replace(data, schema=schema, notes=[*data.notes, *parting.notes])


def _stated_task(options: FitOptions) -> str | None:
    """Counts from 0 to 4 look like classes, but not to someone who asks for the poisson loss."""
    if options.log_target:
        return "regression"
    wants_means = options.loss is not None and resolve_loss(options.loss).takes == "means"
    return options.task or ("regression" if wants_means else None)


def check_loss(given: str | Loss | None, classify: bool, target: str) -> Loss:
    """The loss that was asked for, or the task's usual one."""
    if classify:
        task, takes, names = "classification", "probabilities", ["log_loss", "brier"]
    else:
        task, takes = "regression", "means"
        names = ["squared_error", "absolute_error", "huber", "poisson"]
    loss = resolve_loss(names[0] if given is None else given)
    if loss.takes != takes:
        raise InputError(
            f"The {loss_name(loss)} loss does not suit {task} of {target!r}: "
            f"use one of {', '.join(names)}, or change --task."
        )
    return loss


def check_range(given: Any, loss: Loss, data: TrainingData) -> tuple[float, float] | None:
    """The range that was stated, if any, once it is known to hold every target."""
    if given is None:
        return None
    target = data.schema.target
    if data.schema.classes is not None:
        raise InputError(
            f"--target-range is for regression, but {target!r} was read as classes: leave it out, "
            "or pass --task regression."
        )
    low, high = check_interval("--target-range", given, loss.target_domain)
    if not math.isfinite(high - low):
        raise InputError(f"--target-range is two finite numbers, not {low:g} and {high:g}.")
    if data.y.min() < low or data.y.max() > high:
        raise InputError(
            f"{target!r} runs from {data.y.min():g} to {data.y.max():g}, outside --target-range "
            f"{low:g} {high:g}. Correct the table, or give a range that covers every target."
        )
    return float(low), float(high)


def _check_logarithm(loss: Loss, target_range: tuple[float, float] | None) -> None:
    if isinstance(loss, PoissonDeviance):
        raise InputError("The poisson loss is for counts, not logarithms: leave out --log-target.")
    if target_range is not None and (low := target_range[0]) <= 0:
        raise InputError(f"With --log-target, --target-range must start above 0, not at {low:g}.")


def _describe_logarithm(target: str, loss: Loss) -> str:
    average = _AVERAGES.get(loss_name(loss), "the exponential of a fitted logarithm")
    return (
        f"Losses are of the natural logarithm of {target!r}. A prediction is in its own units, "
        f"and is {average}, not the mean: totals of predictions tend to fall short."
    )


def _doubts(data: TrainingData, rows: RoleValues, test: Labelled | None) -> list[str]:
    """Reasons to think that the scores will be too good."""
    found = []
    if leaks := find_leaks(data, rows.groups):
        names = ", ".join(map(repr, leaks[:_LEAKS_NAMED]))
        if len(leaks) > _LEAKS_NAMED:
            names += f" and {len(leaks) - _LEAKS_NAMED:,} more"
        found.append(
            f"{'Each of ' * (len(leaks) > 1)}{names} alone predicts {data.schema.target!r} almost "
            "perfectly. If it is not known at the time of prediction, leave it out with --drop."
        )
    if test is not None and (shared := rows.present_groups() & test.rows.present_groups()):
        found.append(
            f"--test shares {len(shared):,} of its values of {rows.roles.group!r} with the table. "
            "If those are the same groups, its rows are not fresh and the bound does not hold."
        )
    return found
