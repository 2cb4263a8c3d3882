"""The plan of a fit: its options, its training rows, their splits, and the rows to certify."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from starhull._runtime import Deadline, InputError, option, warn
from starhull.fitting._leaks import judge_leaks, suspects
from starhull.fitting._medians import with_medians
from starhull.fitting._sizing import Sizing, size_fit
from starhull.fitting._splits import N_FOLDS, describe_splits, describe_thin_splits, plan_splits
from starhull.fitting.learners._base import TableSize
from starhull.fitting.selection._fitting import Split
from starhull.fitting.structure._cells import feature_hashes, with_features
from starhull.fitting.structure._entity_clues import ids_among
from starhull.fitting.structure._finding import Finding, related
from starhull.losses import Objective, loss_name
from starhull.model import FitOptions, positive_class
from starhull.tables import (
    Cells,
    Label,
    ParsedTable,
    Roles,
    Schema,
    Structure,
    TargetScoring,
    TestSet,
    TrainingTable,
    describe_outliers,
    meaning,
    read_scoring,
    with_targets,
)

_ROWS_TO_SHOW_SIGN = 50


@dataclass(frozen=True, eq=False)
class FitPlan:
    """Under `log_target` the targets and the objective's range are logarithms.

    Attributes
    ----------
    target_range : (float, float) or None
        In the target's units.
    warnings : list of str
        Reasons to distrust the scores. They are among the table's notes too.
    hidden : str or None
        The column of ids that only the entities' effects read, and no learner.
    test : TestSet or None
        The rows that certify the fit, whose features are `test_features`.
    test_flaw : str or None
        Why those rows may not be fresh.
    positive : int or None
        The class that was stated, by an option or by the labels' order, or that the labels imply.
    """

    options: FitOptions
    deadline: Deadline
    table: TrainingTable
    splits: list[Split]
    sizing: Sizing
    objective: Objective
    target_range: tuple[float, float] | None
    warnings: list[str]
    structure: Structure = Structure(None, None)
    hidden: str | None = None
    leaks: tuple[str, ...] = ()
    test: TestSet | None = None
    test_features: np.ndarray | None = None
    test_flaw: str | None = None
    positive: int | None = None
    is_positive_stated: bool = False

    @property
    def roles(self) -> Roles:
        """The columns that decide the splits, given or found."""
        return Roles(None, self.structure.group, self.structure.time)

    @property
    def times_records(self) -> bool:
        """Converting each of the user's estimators takes time, which only a budget repays."""
        return self.options.estimators is None or self.options.latency_budget is not None

    @property
    def features_for_learners(self) -> np.ndarray:
        return _visible(self.table.schema, self.hidden)

    @cached_property
    def as_learners_see_it(self) -> "FitPlan":
        table = with_features(self.table, self.features_for_learners)
        return replace(self, table=table, hidden=None)

    @cached_property
    def row_hashes(self) -> np.ndarray:
        """Of each training row's features and target."""
        data = self.table.data
        return with_targets(feature_hashes(data.columns), data.target.y)

    @property
    def largest_weight(self) -> float | None:
        weights = self.table.data.target.sample_weight
        return None if weights is None else float(weights.max())

    @property
    def time_range(self) -> tuple[float, float] | None:
        times = self.table.data.target.time
        return None if times is None else (float(times.min()), float(times.max()))


def plan_fit(
    table: TrainingTable,
    parsed: ParsedTable,
    options: FitOptions,
    deadline: Deadline,
    finding: Finding | None,
) -> FitPlan:
    """Checks the options against the rows that were read, and draws the splits."""
    if len(table.data) < N_FOLDS:
        raise InputError(
            f"Only {len(table.data)} rows have a {table.schema.target!r}: fitting needs at least "
            f"{N_FOLDS}."
        )
    structure, hidden = Structure(options.group, options.time), None
    if finding is not None:
        table, structure = related(table, parsed, finding), finding.structure
        hidden = finding.hidden if structure.knows_entities else None
    schema, data, notes = table.schema, table.data, list(table.notes)
    given = options.loss, options.target_range, options.log_target
    scoring = read_scoring(schema, data.target, table.positions, *given)
    stated = options.positive
    if stated is None and schema.target in parsed.columns:
        stated = _higher_label(parsed[schema.target], schema.classes)
    positive = _find_positive(schema, stated, options)
    data = replace(data, target=scoring.target.with_metrics_class(positive))
    if positive == 0:  # Learners constrain the probability of the second class.
        data = replace(data, features=replace(data.features, monotone=-data.features.monotone))
    objective = _with_floor(scoring)
    notes += scoring.notes + _describe_constraints(schema, positive, options)
    if options.estimators is None and objective.link is None:
        raise InputError(
            f"The portfolio's models cannot be trained for the {loss_name(objective.loss)} "
            "loss. Give estimators that fit it."
        )
    table = with_medians(table._replace(data=data, notes=notes))
    # A family's table is of all the rows, so its refit is always planned.
    is_sized = options.estimators is None and options.family is None
    seconds = deadline.seconds_left if is_sized else inf
    seen = with_features(table, _visible(schema, hidden))
    sizing = size_fit(TableSize.of(seen.data), max(seconds, 1e-3))
    # Only the race can make up for fewer splits, and the user's own estimators do not race.
    allowed = (sizing.max_splits, sizing.plans_refit) if options.estimators is None else ()
    roles = Roles(options.weight, structure.group, structure.time)
    splits = plan_splits(data.target, roles, options.random_state, *allowed)
    notes += [finding.note] if finding else []
    notes.append(describe_splits(splits, len(data), roles))
    plan = FitPlan(
        options,
        deadline,
        table,
        splits,
        sizing,
        objective,
        scoring.target_range,
        [],
        structure,
        hidden,
    )
    plan = replace(plan, positive=positive, is_positive_stated=stated is not None)
    return _with_warnings(plan, parsed)


def _with_floor(scoring: TargetScoring) -> Objective:
    """A target that is never negative, and not by chance, gets no negative prediction."""
    objective, target = scoring.objective, scoring.target
    if target.exposure is None:  # Otherwise it is the rate that has a floor.
        objective = objective.with_floor(target.y)
    is_open = not (target.n_classes or scoring.log_target or scoring.target_range)
    if is_open and len(target) >= _ROWS_TO_SHOW_SIGN and target.y.min() >= 0:
        return replace(objective, floor=max(objective.floor, 0.0))
    return objective


def _visible(schema: Schema, hidden: str | None) -> np.ndarray:
    """The spelling of a name may say something of a new entity, so its text stays."""
    return np.flatnonzero([f.name != hidden or f.is_text for f in schema.features])


def _with_warnings(plan: FitPlan, parsed: ParsedTable) -> FitPlan:
    """Warns of what would make the scores mislead: thin splits, extreme rows and leaks."""
    table, options, loss = plan.table, plan.options, plan.objective.loss
    schema, data = table.schema, table.data
    if thin := describe_thin_splits(plan.splits, data.target, plan.roles):
        plan = with_warning(plan, thin)
    weight = "sample_weight" if options.weight is None else repr(options.weight)
    fitted = "The logarithm of " * options.log_target + repr(schema.target)
    for message in describe_outliers(data.target, loss, table.positions + 1, fitted, weight):
        plan = with_warning(plan, message)
    if not (suspected := suspects(schema, data)):
        return plan
    ids = ids_among(suspected, table, parsed)
    ids |= {name for name in (plan.structure.group, plan.structure.time) if name}
    if (leaks := judge_leaks(schema, data, suspected, ids)) is None:
        return plan
    return replace(with_warning(plan, leaks.warning), leaks=leaks.names)


def _higher_label(cells: Cells, classes: list[Label] | None) -> Label | None:
    """Of two classes, the later in the order of a data frame's categories, if those have one."""
    if classes is None or len(classes) != 2 or not cells.type.is_ordered:
        return None
    levels = [meaning(level) for level in cells.levels()[0]]
    return max(classes, key=lambda label: levels.index(meaning(str(label))))


def _find_positive(schema: Schema, stated: Any, options: FitOptions) -> int | None:
    """Costs and monotone columns cannot do without it."""
    needing = ["false_positive_cost", "false_negative_cost"]
    if schema.classes:
        needing += ["increasing", "decreasing"]
    if schema.task == "multiclass" and (options.increasing or options.decreasing):
        raise InputError(
            f"{schema.target!r} has {len(schema.classes or ())} classes, whose probabilities "
            f"cannot all move one way. Leave out {option('increasing')} and "
            f"{option('decreasing')}, or merge the classes into two."
        )
    needed_by = next((option(name) for name in needing if getattr(options, name)), None)
    return positive_class(schema.classes, stated, needed_by)


def _describe_constraints(schema: Schema, positive: int | None, options: FitOptions) -> list[str]:
    named = {"falls": options.increasing, "rises": options.decreasing}
    subject = (
        f"probability of {schema.classes[positive or 0]!r}" if schema.classes else "prediction"
    )
    return [
        f"The {subject} never {verb} as {' or '.join(map(repr, names))} rises, all else equal."
        for verb, names in named.items()
        if names
    ]


def with_warning(plan: FitPlan, message: str) -> FitPlan:
    warn(message)
    table = plan.table._replace(notes=[*plan.table.notes, message])
    return replace(plan, table=table, warnings=[*plan.warnings, message])
