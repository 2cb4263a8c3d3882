"""From a table to a plan: reading its rows, finding how they are related, and keeping some back."""

from dataclasses import replace
from functools import partial

import numpy as np

from starhull._runtime import Deadline
from starhull.fitting._certifying import check_test, read_certifying_rows, with_test_table
from starhull.fitting._plan import FitPlan, plan_fit
from starhull.fitting._splits import split_holdout
from starhull.fitting.structure._finding import Finding, apply_finding, find_structure
from starhull.losses import Target
from starhull.model import AnyTask, FitOptions, read_task, stated_task_name
from starhull.tables import (
    ColumnKinds,
    ParsedTable,
    Roles,
    Table,
    TableRows,
    TrainingTable,
    meaning,
    open_table,
    parse_for_training,
    read_given_target,
    read_training_rows,
)


def read_and_plan(source: object, options: FitOptions, deadline: Deadline) -> FitPlan:
    """Parses each table once. Test rows are read now, so that a fault in them costs no fitting."""
    table, test = open_table(source, **options.reading), None
    if options.test is not None:
        test = table if options.test is source else open_table(options.test, **options.reading)
        check_test(table, test)
    target, drop = options.target, options.drop
    roles, kinds = Roles(options.weight, options.group, options.time), _column_kinds(options)
    read = partial(
        read_training_rows, target=target, task=stated_task_name(options), drop=drop, kinds=kinds
    )
    with parse_for_training(table, target, drop, roles, options.seeks_structure) as rows:
        rows.check_max_weight(options.max_weight)
        if options.holdout is None:
            plan = _plan(read(rows), rows.parsed, options, deadline)
            return plan if test is None else with_test_table(plan, test, _group_names(plan, rows))
        split = partial(
            split_holdout, target=target, fraction=options.holdout, seed=options.random_state
        )
        training_rows, test_rows = split(rows)
        parsed = training_rows.parsed
        training, task = _with_task(read(rows, training_rows=training_rows), parsed, options)
        if finding := find_structure(training, parsed, options, deadline):
            # That draw ignored the structure, so related rows may be on both sides of it. All the
            # rows are read for their groups and times, and the holdout is drawn and read again.
            training_rows, test_rows = split(_with_structure(rows, read(rows), finding))
            parsed = training_rows.parsed
            training, task = _with_task(read(rows, training_rows=training_rows), parsed, options)
        plan = plan_fit(training, task, parsed, options, deadline, finding)
        certifying = read_certifying_rows(plan, replace(test_rows, times=None), is_holdout=True)
        return replace(plan, certifying=certifying)


def read_and_plan_with_y(
    table: Table, target: Target, options: FitOptions, deadline: Deadline
) -> FitPlan:
    """As `read_and_plan`, for a target that is given beside the table, as scikit-learn's `y` is."""
    with table.parse(table.names) as parsed:
        training = read_given_target(parsed, options.target, target, _column_kinds(options))
        return _plan(training, parsed, options, deadline)


def _plan(
    training: TrainingTable, parsed: ParsedTable, options: FitOptions, deadline: Deadline
) -> FitPlan:
    training, task = _with_task(training, parsed, options)
    finding = find_structure(training, parsed, options, deadline)
    return plan_fit(training, task, parsed, options, deadline, finding)


def _with_task(
    training: TrainingTable, parsed: ParsedTable, options: FitOptions
) -> tuple[TrainingTable, AnyTask]:
    """Settles the task, and puts the targets on the scale that it fits."""
    schema, classes = training.schema, training.schema.classes or []
    may_be_ordered = len(classes) == 2 and schema.target in parsed.columns
    if options.positive is None and may_be_ordered and parsed[schema.target].type.is_ordered:
        # Of two ordered categories in a data frame, the later is the positive class.
        levels = [meaning(level) for level in parsed[schema.target].levels()[0]]
        later = max(classes, key=lambda label: levels.index(meaning(str(label))))
        options = replace(options, positive=later)
    task, target = read_task(schema, training.data.target, training.positions, options)
    return training._replace(data=replace(training.data, target=target)), task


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
    """Gives the rows the groups and times that were found, as if options had named them."""
    target = apply_finding(whole, rows.parsed, finding).data.target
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
    """The names of the groups that have training rows."""
    if (group := plan.structure.group) is None:
        return set()
    names, codes = rows.parsed[group].levels()
    training_codes = codes[np.searchsorted(rows.parsed.positions, plan.training.positions)]
    return {names[code] for code in np.unique(training_codes[training_codes >= 0])}
