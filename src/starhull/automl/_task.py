"""A table that is ready to fit: its training rows, their splits, and the rows to certify."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from numbers import Real
from pathlib import Path

import numpy as np

from starhull._runtime import InputError, UsageError, option, warn
from starhull.automl._leaks import find_leaks
from starhull.automl._options import FitOptions
from starhull.automl._sizing import Sizing, size_fit
from starhull.automl._splits import (
    N_FOLDS,
    describe_splits,
    describe_thin_splits,
    plan_splits,
    split_holdout,
)
from starhull.data import Structure, describe_outliers
from starhull.graph import texts_of, with_texts
from starhull.learners import TableSize
from starhull.losses import Objective, loss_name
from starhull.selection import Split
from starhull.tables import (
    Schema,
    Table,
    TableRows,
    TestSet,
    TrainingTable,
    parse_for_testing,
    parse_for_training,
    read_scoring,
    read_test_set,
    read_training_rows,
    stated_task,
)

_MAX_LEAKS_NAMED = 5


@dataclass(frozen=True, eq=False)
class TableTask:
    """Under `log_target` the targets and the objective's range are logarithms.

    Attributes
    ----------
    target_range : (float, float) or None
        In the target's units.
    warnings : list of str
        Reasons to distrust the scores. They are among the table's notes too.
    test : TestSet or None
        The rows that certify the fit, whose features are `test_features`.
    test_flaw : str or None
        Why those rows may not be fresh.
    """

    table: TrainingTable
    structure: Structure
    splits: list[Split]
    sizing: Sizing
    objective: Objective
    target_range: tuple[float, float] | None
    warnings: list[str]
    test: TestSet | None = None
    test_features: np.ndarray | None = None
    test_flaw: str | None = None

    @property
    def largest_weight(self) -> float | None:
        weights = self.table.data.target.sample_weight
        return None if weights is None else float(weights.max())

    @property
    def time_range(self) -> tuple[float, float] | None:
        times = self.table.data.target.time
        return None if times is None else (float(times.min()), float(times.max()))


def read_task(
    table: Table,
    target: str,
    task: str | None,
    drop: Sequence[str],
    holdout: float | None,
    test: Table | None,
    options: FitOptions,
) -> TableTask:
    """Parses each table once. Test rows are read now, so that a fault in them costs no fitting."""
    roles = options.roles
    if holdout is not None and not (isinstance(holdout, Real) and 0 < holdout < 1):
        raise InputError(
            f"{option('holdout')} is a fraction between 0 and 1, such as 0.2, not {holdout!r}."
        )
    if test is not None:
        _check_test(table, test, holdout)
    with parse_for_training(table, target, drop, roles) as rows:
        rows.check_max_weight(options.max_weight)
        if holdout is not None:
            rows, test_rows = split_holdout(rows, target, holdout, options.random_state)
        task = stated_task(task, options.loss, options.log_target, options.exposure)
        training = read_training_rows(rows, target, task, drop, options.kinds)
        found = plan_task(training, options)
        if holdout is not None:
            return _with_test(found, replace(test_rows, times=None), options, is_holdout=True)
    if test is None:
        return found
    with parse_for_testing(test, found.table.schema, roles.weight, found.structure) as test_rows:
        test_rows.check_max_weight(options.max_weight)
        found = _with_test(found, test_rows, options, is_holdout=False)
    assert found.test is not None
    fitted_groups = rows.names_of_groups(found.table.data.target)
    if shared := fitted_groups & test_rows.names_of_groups(found.test.target):
        flaw = (
            f"The test table shares {len(shared):,} of its values of {roles.group!r} with the "
            "table. If those are the same groups, its rows are not fresh and the bound does not "
            "hold."
        )
        _warn(found, flaw)
        return replace(found, test_flaw=flaw)
    return found


def plan_task(table: TrainingTable, options: FitOptions) -> TableTask:
    """Checks the options against the rows that were read, and draws the splits."""
    schema, data, notes = table.schema, table.data, list(table.notes)
    if len(data) < N_FOLDS:
        raise InputError(
            f"Only {len(data)} rows have a {schema.target!r}: fitting needs at least {N_FOLDS}."
        )
    given = options.loss, options.target_range, options.log_target
    scoring = read_scoring(schema, data.target, table.positions, *given)
    data, target_range = replace(data, target=scoring.target), scoring.target_range
    objective, loss = scoring.objective, scoring.objective.loss
    if data.target.exposure is None:  # Otherwise it is the rate that has a floor.
        objective = objective.with_floor(data.target.y)
    notes += scoring.notes + _describe_constraints(schema, options)
    if options.estimators is None and objective.link is None:
        raise InputError(
            f"The portfolio's models cannot be trained for the {loss_name(loss)} "
            "loss. Give estimators that fit it."
        )
    # A family's table is of all the rows, so its refit is always planned.
    is_sized = options.estimators is None and options.family is None
    seconds = options.deadline.seconds_left if is_sized else inf
    sizing = size_fit(TableSize.of(data), max(seconds, 1e-3))
    # Only the race can make up for fewer splits, and the user's own estimators do not race.
    allowed = (sizing.max_splits, sizing.plans_refit) if options.estimators is None else ()
    splits = plan_splits(data.target, options.roles, options.random_state, *allowed)
    notes.append(describe_splits(splits, len(data), options.roles))
    structure = Structure(group=options.roles.group, time=options.roles.time)
    table = table._replace(data=data, notes=notes)
    task = TableTask(table, structure, splits, sizing, objective, target_range, [])
    if thin := describe_thin_splits(splits, data.target, options.roles):
        _warn(task, thin)
    weight = "sample_weight" if options.roles.weight is None else repr(options.roles.weight)
    fitted = "The logarithm of " * options.log_target + repr(schema.target)
    for message in describe_outliers(data.target, loss, table.positions + 1, fitted, weight):
        _warn(task, message)
    if leaks := find_leaks(schema, data):
        names = ", ".join(map(repr, leaks[:_MAX_LEAKS_NAMED]))
        if len(leaks) > _MAX_LEAKS_NAMED:
            names += f" and {len(leaks) - _MAX_LEAKS_NAMED:,} more"
        _warn(
            task,
            f"{'Each of ' * (len(leaks) > 1)}{names} alone predicts {schema.target!r} almost "
            "perfectly. If it is not known at the time of prediction, leave it out"
            + f" with {option('drop')}" * any(c.role == "target" for c in schema.columns)
            + ".",
        )
    return task


def _describe_constraints(schema: Schema, options: FitOptions) -> list[str]:
    kinds = options.kinds
    named = {"falls": kinds.increasing, "rises": kinds.decreasing}
    if not any(named.values()):
        return []
    if schema.task == "multiclass":
        raise InputError(
            f"{schema.target!r} has {len(schema.classes or ())} classes, whose probabilities "
            f"cannot all move one way. Leave out {option('increasing')} and "
            f"{option('decreasing')}, or merge the classes into two."
        )
    subject = f"probability of {schema.classes[1]!r}" if schema.classes else "prediction"
    return [
        f"The {subject} never {verb} as {' or '.join(map(repr, names))} rises, all else equal."
        for verb, names in named.items()
        if names
    ]


def _warn(task: TableTask, message: str) -> None:
    warn(message)
    task.warnings.append(message)
    task.table.notes.append(message)


def _with_test(
    task: TableTask, rows: TableRows, options: FitOptions, *, is_holdout: bool
) -> TableTask:
    schema, scoring = task.table.schema, (task.objective.loss, task.target_range)
    test = read_test_set(
        rows, schema, *scoring, log_target=options.log_target, is_holdout=is_holdout
    )
    batches = list(schema._encode_whole(test.rows.parsed))
    features = with_texts(np.concatenate(batches), texts_of(batches[-1]))
    return replace(task, test=test, test_features=features)


def _check_test(table: Table, test: Table, holdout: float | None) -> None:
    first, second = Path(table.label), Path(test.label)
    if test is table or (first.exists() and second.exists() and first.samefile(second)):
        raise InputError(
            f"{option('test')} is the table to fit, so its rows are not fresh. Use "
            f"{option('holdout')}."
        )
    if holdout is not None:
        raise UsageError(
            f"{option('holdout')} and {option('test')} both name the rows to certify on: give "
            "only one."
        )
