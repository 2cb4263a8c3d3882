"""From a table to a plan: reading its rows, finding how they are related, and keeping some back."""

from dataclasses import replace
from functools import partial

import numpy as np

from starhull._runtime import Deadline
from starhull.fitting._held_out import check_test, with_test_rows, with_test_table
from starhull.fitting._plan import FitPlan, plan_fit
from starhull.fitting._splits import split_holdout
from starhull.fitting.structure._finding import Finding, find_structure, related
from starhull.losses import Target
from starhull.model import METRICS, FitOptions
from starhull.tables import (
    ColumnKinds,
    Roles,
    Table,
    TableRows,
    TrainingTable,
    open_table,
    parse_for_training,
    read_given_target,
    read_training_rows,
    stated_task,
)


def read_plan(source: object, options: FitOptions, deadline: Deadline) -> FitPlan:
    """Parses each table once. Test rows are read now, so that a fault in them costs no fitting."""
    table, test = open_table(source, **options.reading), None
    if options.test is not None:
        test = table if options.test is source else open_table(options.test, **options.reading)
        check_test(table, test)
    target, drop = options.target, options.drop
    roles, kinds = Roles(options.weight, options.group, options.time), _column_kinds(options)
    read = partial(read_training_rows, target=target, task=_task(options), drop=drop, kinds=kinds)
    with parse_for_training(table, target, drop, roles, options.seeks_structure) as rows:
        rows.check_max_weight(options.max_weight)
        if options.holdout is None:
            training = read(rows)
            finding = find_structure(training, rows.parsed, options, deadline)
            plan = plan_fit(training, rows.parsed, options, deadline, finding)
            return plan if test is None else with_test_table(plan, test, _group_names(plan, rows))
        split = partial(
            split_holdout, target=target, fraction=options.holdout, seed=options.random_state
        )
        fitted, held_out = split(rows)
        training = read(rows, fitted=fitted)
        if finding := find_structure(training, fitted.parsed, options, deadline):
            fitted, held_out = split(_with_structure(rows, read(rows), finding))
            training = read(rows, fitted=fitted)
        plan = plan_fit(training, fitted.parsed, options, deadline, finding)
        return with_test_rows(plan, replace(held_out, times=None), is_holdout=True)


def read_plan_beside(
    table: Table, target: Target, options: FitOptions, deadline: Deadline
) -> FitPlan:
    """As `read_plan`, for a target that is given beside the table, as scikit-learn's `y` is."""
    with table.parse(table.names) as parsed:
        training = read_given_target(parsed, options.target, target, _column_kinds(options))
        finding = find_structure(training, parsed, options, deadline)
        return plan_fit(training, parsed, options, deadline, finding)


def _task(options: FitOptions) -> str | None:
    metric = METRICS.get(options.metric) if isinstance(options.metric, str) else None
    names_classes = options.positive is not None or options.costs is not None
    names_classes |= metric is not None and metric.task == "classification"
    return stated_task(
        options.task, options.loss, options.log_target, options.exposure, names_classes
    )


def _column_kinds(options: FitOptions) -> ColumnKinds:
    return ColumnKinds(
        categorical=options.categorical,
        text=options.text,
        exposure=options.exposure,
        increasing=options.increasing,
        decreasing=options.decreasing,
        reads_text=options.family is None,
        keep_rows=options.keep_rows,
        takes_blanks=options.estimators is None,
    )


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


def _group_names(plan: FitPlan, rows: TableRows) -> set[str]:
    if (group := plan.structure.group) is None:
        return set()
    names, codes = rows.parsed[group].levels()
    fitted = codes[np.searchsorted(rows.parsed.positions, plan.table.positions)]
    return {names[code] for code in np.unique(fitted[fitted >= 0])}
