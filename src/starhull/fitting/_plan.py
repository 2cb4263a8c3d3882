"""The plan of a fit: its options, its training rows, their splits, and the rows to certify."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np

from starhull._runtime import Deadline, InputError, warn
from starhull.fitting._sizing import Sizing, size_fit
from starhull.fitting._splits import N_FOLDS, describe_splits, describe_thin_splits, plan_splits
from starhull.fitting.learners._base import TableSize
from starhull.fitting.selection._job import Split
from starhull.fitting.structure._cells import feature_hashes, with_features
from starhull.fitting.structure._finding import Finding, apply_finding
from starhull.fitting.structure._leaks import find_leaks
from starhull.losses import Objective, loss_name
from starhull.model import AnyTask, FitOptions, Lineup, TestSet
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
    """The rows of a holdout or a test table. `flaw` says why they may not be fresh."""

    test: TestSet
    features: np.ndarray
    flaw: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class FitPlan:
    """All that is settled before any candidate is fitted.

    Attributes
    ----------
    training : TrainingTable
        Its targets are on the scale that the task fits.
    warnings : tuple of str
        Reasons to distrust the scores. They are among the notes of `training` too.
    hidden_id_column : str or None
        The column of ids that only the entities' effects read, and no learner.
    table_name : str or None
        The name of the table's file, without its folder.
    lineup : Lineup or None
        In a refit, the members to train.
    """

    options: FitOptions
    deadline: Deadline
    training: TrainingTable
    task: AnyTask
    objective: Objective
    splits: list[Split]
    sizing: Sizing
    structure: Structure
    hidden_id_column: str | None
    warnings: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()
    certifying: CertifyingRows | None = None
    table_name: str | None = None
    lineup: Lineup | None = None

    @property
    def roles(self) -> Roles:
        """The columns that decide the splits, whether an option named them or they were found."""
        return Roles(None, self.structure.group, self.structure.time)

    @property
    def measures_latency(self) -> bool:
        """Whether to time single records. The user's estimators are timed only for a budget."""
        return self.options.estimators is None or self.options.latency_budget is not None

    @property
    def share_to_certify(self) -> float:
        """The share of a time limit that is kept for the certificate."""
        return 0.0 if self.certifying is None else _SHARE_TO_CERTIFY

    @property
    def features_for_learners(self) -> np.ndarray:
        """The positions of the features that learners may read."""
        return _visible(self.training.schema, self.hidden_id_column)

    @cached_property
    def as_learners_see_it(self) -> "FitPlan":
        """The plan without the hidden id column."""
        training = with_features(self.training, self.features_for_learners)
        return replace(self, training=training, hidden_id_column=None)

    @cached_property
    def row_hashes(self) -> np.ndarray:
        """A hash of each training row's features and target."""
        data = self.training.data
        return with_targets(feature_hashes(data.columns), data.target.y)


def plan_fit(
    training: TrainingTable,
    task: AnyTask,
    parsed: ParsedTable,
    options: FitOptions,
    deadline: Deadline,
    finding: Finding | None,
) -> FitPlan:
    """Sizes the fit to its time, and draws the splits."""
    if len(training.data) < N_FOLDS:
        raise InputError(
            f"Only {len(training.data)} rows have a {training.schema.target!r}: "
            f"fitting needs at least {N_FOLDS}."
        )
    structure, hidden_id_column = Structure(options.group, options.time), None
    if finding is not None:
        training, structure = apply_finding(training, parsed, finding), finding.structure
        hidden_id_column = finding.hidden_id_column if structure.knows_entities else None
    schema, data, notes = training.schema, training.data, list(training.notes)
    if task.is_reversed:
        data = replace(data, features=replace(data.features, monotone=-data.features.monotone))
    objective = task.training_objective(data.target)
    notes += task.notes(schema) + _describe_constraints(task, options)
    if options.estimators is None and objective.link is None:
        raise InputError(
            f"The portfolio's models cannot be trained for the {loss_name(objective.loss)} "
            "loss. Give estimators that fit it."
        )
    training = _with_medians(training._replace(data=data, notes=notes))
    # A family's coefficients or curves describe all the rows, so it is not sized to skip its refit.
    is_sized = options.estimators is None and options.family is None
    seconds = deadline.seconds_left if is_sized else inf
    visible = with_features(training, _visible(schema, hidden_id_column))
    sizing = size_fit(TableSize.of(visible.data), max(seconds, 1e-3))
    # Only the race can make up for fewer splits, and the user's own estimators do not race.
    has_race = options.estimators is None
    roles = Roles(options.weight, structure.group, structure.time)
    splits = plan_splits(
        data.target,
        roles,
        options.random_state,
        max_splits=sizing.max_splits if has_race else inf,
        plans_refit=sizing.plans_refit or not has_race,
    )
    notes += [finding.note] if finding else []
    notes.append(describe_splits(splits, len(data), roles))
    plan = FitPlan(
        options=options,
        deadline=deadline,
        training=training,
        task=task,
        objective=objective,
        splits=splits,
        sizing=sizing,
        structure=structure,
        hidden_id_column=hidden_id_column,
        table_name=path.absolute().name if (path := Path(parsed.table.label)).exists() else None,
    )
    return _with_warnings(plan, parsed)


def _with_medians(training: TrainingTable) -> TrainingTable:
    """Stores the median of each column of numbers or dates without blanks, to fill later blanks.

    No learner has seen a blank there, so each would do its own thing: LightGBM would read 0.
    """
    X, features = training.data.columns, list(training.schema.features)
    sample = X.fixed_sample(_ROWS_FOR_MEDIAN)
    for index, feature in enumerate(features):
        is_quantity = feature.categories is None and feature.part is None
        if not is_quantity or feature.is_entity or feature.is_exposure:
            continue
        if feature.median is None and not np.isnan(X.column(index)).any():
            # The halves are added, since the sum of two huge values could overflow.
            median = 2 * float(np.median(sample.column(index) / 2))
            features[index] = replace(feature, median=median)
    return training._replace(schema=replace(training.schema, features=features))


def _visible(schema: Schema, hidden_id_column: str | None) -> np.ndarray:
    """The positions of all features but the id. Its text stays, as it may describe a new entity."""
    return np.flatnonzero([f.name != hidden_id_column or f.is_text for f in schema.features])


def _with_warnings(plan: FitPlan, parsed: ParsedTable) -> FitPlan:
    """Warns of what would make the scores mislead: thin splits, extreme rows and leaks."""
    training, options, loss = plan.training, plan.options, plan.objective.loss
    schema, data = training.schema, training.data
    if thin := describe_thin_splits(plan.splits, data.target, plan.roles):
        plan = with_warning(plan, thin)
    weight = "sample_weight" if options.weight is None else repr(options.weight)
    target_words = plan.task.fitted_in_sentence.format(schema.target)
    row_numbers = training.positions + 1
    for message in describe_outliers(data.target, loss, row_numbers, target_words, weight):
        plan = with_warning(plan, message)
    leaks, warning = find_leaks(training, parsed, plan.structure)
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
    """Warns now, and records the message in the plan's notes and warnings."""
    warn(message)
    training = plan.training._replace(notes=[*plan.training.notes, message])
    return replace(plan, training=training, warnings=(*plan.warnings, message))
