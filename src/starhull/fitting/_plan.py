"""The plan of a fit: its options, its training rows, their splits, and the rows to certify."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from starhull._runtime import Deadline, InputError, warn
from starhull.fitting._sizing import Sizing, size_fit
from starhull.fitting._splits import N_FOLDS, describe_splits, describe_thin_splits, plan_splits
from starhull.fitting.learners._base import TableSize
from starhull.fitting.selection._fitting import Split
from starhull.fitting.structure._cells import feature_hashes, with_features
from starhull.fitting.structure._finding import Finding, related
from starhull.fitting.structure._leaks import find_leaks
from starhull.losses import Objective, loss_name
from starhull.model import AnyTask, FitOptions, TestSet
from starhull.tables import (
    ParsedTable,
    Roles,
    Schema,
    Structure,
    TrainingTable,
    describe_outliers,
    with_targets,
)

_ROWS_FOR_MEDIAN = 100_000
_SHARE_TO_CERTIFY = 0.25  # A certificate fits every candidate once more.


class CertifyingRows(NamedTuple):
    """A holdout or a test table. `flaw` says why its rows may not be fresh."""

    test: TestSet
    features: np.ndarray
    flaw: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class FitPlan:
    """The table's targets are on the scale that the task fits.

    Attributes
    ----------
    warnings : tuple of str
        Reasons to distrust the scores. They are among the table's notes too.
    hidden : str or None
        The column of ids that only the entities' effects read, and no learner.
    """

    options: FitOptions
    deadline: Deadline
    table: TrainingTable
    task: AnyTask
    objective: Objective
    splits: list[Split]
    sizing: Sizing
    structure: Structure
    hidden: str | None
    warnings: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()
    certifying: CertifyingRows | None = None

    @property
    def roles(self) -> Roles:
        """The columns that decide the splits, given or found."""
        return Roles(None, self.structure.group, self.structure.time)

    @property
    def times_records(self) -> bool:
        """Converting each of the user's estimators takes time, which only a budget repays."""
        return self.options.estimators is None or self.options.latency_budget is not None

    @property
    def share_to_certify(self) -> float:
        """Of a time limit."""
        return 0.0 if self.certifying is None else _SHARE_TO_CERTIFY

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


def plan_fit(
    table: TrainingTable,
    task: AnyTask,
    parsed: ParsedTable,
    options: FitOptions,
    deadline: Deadline,
    finding: Finding | None,
) -> FitPlan:
    """Sizes the fit to its time, and draws the splits."""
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
    if task.is_reversed:
        data = replace(data, features=replace(data.features, monotone=-data.features.monotone))
    objective = task.training_objective(data.target)
    notes += task.notes(schema) + _describe_constraints(task, options)
    if options.estimators is None and objective.link is None:
        raise InputError(
            f"The portfolio's models cannot be trained for the {loss_name(objective.loss)} "
            "loss. Give estimators that fit it."
        )
    table = _with_medians(table._replace(data=data, notes=notes))
    # A family's table is of all the rows, so its refit is always planned.
    is_sized = options.estimators is None and options.family is None
    seconds = deadline.seconds_left if is_sized else inf
    visible = with_features(table, _visible(schema, hidden))
    sizing = size_fit(TableSize.of(visible.data), max(seconds, 1e-3))
    # Only the race can make up for fewer splits, and the user's own estimators do not race.
    allowed = (sizing.max_splits, sizing.plans_refit) if options.estimators is None else ()
    roles = Roles(options.weight, structure.group, structure.time)
    splits = plan_splits(data.target, roles, options.random_state, *allowed)
    notes += [finding.note] if finding else []
    notes.append(describe_splits(splits, len(data), roles))
    plan = FitPlan(
        options=options,
        deadline=deadline,
        table=table,
        task=task,
        objective=objective,
        splits=splits,
        sizing=sizing,
        structure=structure,
        hidden=hidden,
    )
    return _with_warnings(plan, parsed)


def _with_medians(table: TrainingTable) -> TrainingTable:
    """Gives each full column of numbers or dates its median, as which a blank is then read.

    No learner has seen a blank there, so each would do its own thing: LightGBM would read 0.
    """
    X, features = table.data.columns, list(table.schema.features)
    sample = X.fixed_sample(_ROWS_FOR_MEDIAN)
    for index, feature in enumerate(features):
        is_quantity = feature.categories is None and feature.part is None
        if not is_quantity or feature.is_entity or feature.is_exposure:
            continue
        if feature.median is None and not np.isnan(X.column(index)).any():
            # The halves are added, since the sum of two huge values could overflow.
            median = 2 * float(np.median(sample.column(index) / 2))
            features[index] = replace(feature, median=median)
    return table._replace(schema=replace(table.schema, features=features))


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
    fitted = plan.task.fitted_in_sentence.format(schema.target)
    for message in describe_outliers(data.target, loss, table.positions + 1, fitted, weight):
        plan = with_warning(plan, message)
    leaks, warning = find_leaks(table, parsed, plan.structure)
    return replace(with_warning(plan, warning), leaks=leaks) if leaks else plan


def _describe_constraints(task: AnyTask, options: FitOptions) -> list[str]:
    named = {"falls": options.increasing, "rises": options.decreasing}
    subject = task.describe_prediction()
    return [
        f"The {subject} never {verb} as {' or '.join(map(repr, names))} rises, all else equal."
        for verb, names in named.items()
        if names
    ]


def with_warning(plan: FitPlan, message: str) -> FitPlan:
    warn(message)
    table = plan.table._replace(notes=[*plan.table.notes, message])
    return replace(plan, table=table, warnings=(*plan.warnings, message))
