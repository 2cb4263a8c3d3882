"""From a table to a task: reading its rows, finding how they are related, and keeping some back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np

from starhull._runtime import InputError, option
from starhull.fitting._held_out import check_test, with_test_rows, with_test_table
from starhull.fitting._options import FitOptions
from starhull.fitting._splits import split_holdout
from starhull.fitting._task import TableTask, plan_task
from starhull.fitting.structure._finding import Finding, find_structure, related
from starhull.tables import (
    Table,
    TableRows,
    TrainingTable,
    parse_for_training,
    read_training_rows,
    stated_task,
)


def read_task(
    table: Table,
    target: str,
    kind: str | None,
    drop: Sequence[str],
    holdout: float | None,
    test: Table | None,
    options: FitOptions,
) -> TableTask:
    """Parses each table once. Test rows are read now, so that a fault in them costs no fitting."""
    if holdout is not None and not (isinstance(holdout, Real) and 0 < holdout < 1):
        raise InputError(
            f"{option('holdout')} is a fraction between 0 and 1, such as 0.2, not {holdout!r}."
        )
    if test is not None:
        check_test(table, test, holdout)
    kind = stated_task(
        kind, options.loss, options.log_target, options.exposure, options.names_classes
    )
    read = partial(read_training_rows, target=target, task=kind, drop=drop, kinds=options.kinds)
    with parse_for_training(table, target, drop, options.roles, options.seeks_structure) as rows:
        rows.check_max_weight(options.max_weight)
        if holdout is None:
            training = read(rows)
            task = plan_task(
                training, rows.parsed, options, find_structure(training, rows.parsed, options)
            )
            if test is None:
                return task
            return with_test_table(task, test, _group_names(task, rows), options)
        split = partial(split_holdout, target=target, fraction=holdout, seed=options.random_state)
        fitted, held_out = split(rows)
        training = read(rows, fitted=fitted)
        if finding := find_structure(training, fitted.parsed, options):
            fitted, held_out = split(_with_structure(rows, read(rows), finding))
            training = read(rows, fitted=fitted)
        task = plan_task(training, fitted.parsed, options, finding)
        return with_test_rows(task, replace(held_out, times=None), options, is_holdout=True)


def _with_structure(rows: TableRows, whole: TrainingTable, finding: Finding) -> TableRows:
    """The rows with the groups and times that were found, as if options had named them."""
    target = related(whole, rows.parsed, finding).data.target
    used = np.searchsorted(rows.parsed.positions, whole.positions)

    def spread(values: np.ndarray | None) -> np.ndarray | None:
        if values is None:
            return None
        every = np.full(len(rows.parsed), np.nan)
        every[used] = values
        return every

    roles = rows.roles._replace(group=finding.structure.group, time=finding.structure.time)
    return replace(rows, roles=roles, groups=spread(target.groups), times=spread(target.time))


def _group_names(task: TableTask, rows: TableRows) -> set[str]:
    if (group := task.structure.group) is None:
        return set()
    names, codes = rows.parsed[group].levels()
    fitted = codes[np.searchsorted(rows.parsed.positions, task.table.positions)]
    return {names[code] for code in np.unique(fitted[fitted >= 0])}
