"""Finding how a table's rows are related, by measuring whether respecting it changes the score."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from starhull._runtime import option
from starhull.automl._cells import entities_of, entity_codes, feature_hashes, read_ids, read_times
from starhull.automl._copy_clues import likely_copies
from starhull.automl._entity_clues import Entity, likely_entities
from starhull.automl._gauge import Gauge
from starhull.automl._headers import names_person
from starhull.automl._options import FitOptions
from starhull.automl._time_clues import Clock, likely_times
from starhull.data import FeatureColumns, Structure, count_distinct, with_targets
from starhull.tables import Column, ParsedTable, TrainingTable, describe_code

_MIN_ROWS = 60  # On fewer, no difference could be told from chance.
_MAX_ENTITIES_MEASURED, _MAX_TIMES_MEASURED = 3, 2
_MATERIAL_RATIO = 1.08
_MATERIAL_RATIO_IN_TIME = 1.03  # The portfolio learns more from a date than the probe does.
_MATERIAL_RATIO_OF_COPIES = 1.05  # Keeping them together costs nothing, so less is enough.
_SAME_TARGET = 0.95  # From this correlation within an entity, its target hardly varies.
_MIN_PERIODS_OF_SERIES = 24
_CLUES_OF_SURE_ID = 3  # An entity with fewer gives way to a time.


class Finding(NamedTuple):
    """`note` says what was found, and what is done about it.

    `hidden` is a column of labels that learners must not read, as they are scored on new ones.
    """

    structure: Structure
    note: str
    hidden: str | None = None


def find_structure(
    table: TrainingTable, parsed: ParsedTable, options: FitOptions
) -> Finding | None:
    """None if shuffled rows are about as hard to predict as those that come next would be."""
    data = table.data
    if not options.seeks_structure or len(data) < _MIN_ROWS:
        return None
    if options.log_target and data.target.y.min() > 0:
        data = replace(data, target=replace(data.target, y=np.log(data.target.y)))
    table, gauge, of_copies = table._replace(data=data), Gauge(data, options.deadline), None
    copies = likely_copies(table)
    if copies is not None and (ratio := gauge.of_groups(copies)) >= _MATERIAL_RATIO_OF_COPIES:
        n_copies = len(copies) - copies.max() - 1
        cause = f"{n_copies:,} rows are copies of others, so scores are for rows that are no copies"
        structure = Structure(None, None, has_copies=True, is_found=True)
        of_copies = Finding(structure, _note(cause, ratio))
        # Among copies, any column would look like an id.
        rows = np.sort(
            np.unique(
                with_targets(copies.astype(np.uint64) << 32, data.target.y), return_index=True
            )[1]
        )
        table = table._replace(data=data.take(rows), positions=table.positions[rows])
        if len(rows) < _MIN_ROWS:
            return of_copies
        gauge = gauge.on(table.data)
    finding = _find_columns(table, parsed, gauge, of_copies is not None) or of_copies
    if finding is not None and (options.estimators or options.extra_estimators):
        return finding._replace(hidden=None)  # They may find their columns by position.
    return finding


def _find_columns(
    table: TrainingTable, parsed: ParsedTable, gauge: Gauge, has_copies: bool
) -> Finding | None:
    """A time, if the table is a series or has no entities that matter, and otherwise those."""
    names = {feature.name for feature in table.schema.features if not feature.is_exposure}
    # An id must leave some other column to learn from.
    likely = [entity for entity in likely_entities(table, parsed) if names - {entity.name}]
    likely = likely[:_MAX_ENTITIES_MEASURED]
    labels = [candidate for candidate in likely if candidate.is_label]
    of_entity, entity = gauge.hardest(gauge.of_entity, labels, _MATERIAL_RATIO)
    if entity is None:  # Quantities may only stand in for an id, and then for the same one.
        quantities = [candidate for candidate in likely if not candidate.is_label]
        of_entity, entity = gauge.hardest(gauge.of_entity, quantities[:1], _MATERIAL_RATIO)
    series = entity or next(iter(likely), None)
    clocks = likely_times(table, parsed)
    if entity is not None and entity.n_clues >= _CLUES_OF_SURE_ID:
        clocks = [clock for clock in clocks if _is_series(entity, clock)]
    of_time, clock = gauge.hardest(
        lambda clock: gauge.of_time(clock.times, series),
        clocks[:_MAX_TIMES_MEASURED],
        _MATERIAL_RATIO_IN_TIME,
    )
    if clock is not None:
        cause = f"Rows with a later {clock.name!r} are harder, so scores are for later rows"
        return Finding(Structure(None, clock.name, is_found=True), _note(cause, of_time))
    return None if entity is None else _of_entities(entity, of_entity, has_copies)


def _is_series(entity: Entity, clock: Clock) -> bool:
    """Whether the next rows will be more of the same entities, as of shops, and not new ones."""
    n_entities = entity.codes.max() + 1
    n_needed = n_entities * max(_MIN_PERIODS_OF_SERIES, 0.3 * clock.n_periods)
    if names_person(entity.name) or len(entity.codes) < n_needed:
        return False
    pairs, _ = count_distinct(entity_codes(clock.times) * n_entities + entity.codes)
    return bool(len(pairs) >= n_needed)


def _of_entities(entity: Entity, ratio: float, has_copies: bool) -> Finding:
    is_feature, name = entity.feature is not None, entity.name
    knows_entities = is_feature and not entity.is_measurement and entity.resemblance < _SAME_TARGET
    structure = Structure(
        name, None, has_copies=has_copies, is_found=True, knows_entities=knows_entities
    )
    cause = f"Rows with the same {name!r} are related, so scores are for a new {name!r}"
    return Finding(structure, _note(cause, ratio), name if is_feature and entity.is_label else None)


def _note(cause: str, ratio: float) -> str:
    size = f"{ratio - 1:.0%} above" if ratio < 2 else f"{ratio:,.{ratio < 10:d}f} times"
    size = "far above" if ratio > 1000 else size
    return (
        f"{cause}: a quick model's loss on them is {size} its loss on shuffled rows. If your test "
        f"rows are drawn at random, use {option('independent', True)}."
    )


def related(table: TrainingTable, parsed: ParsedTable, finding: Finding) -> TrainingTable:
    """The table with the groups and times of its structure, and without an id that is of no use."""
    structure, target = finding.structure, table.data.target
    if structure.time is not None:
        target = replace(target, time=read_times(table, parsed, structure.time))
    if structure.group is not None:
        target = replace(
            target, groups=entities_of(structure.group, read_ids(table, parsed, structure.group))
        )
    if finding.hidden is not None and not structure.knows_entities:
        reading = "names related rows, whose target hardly varies; not a feature"
        columns = [
            Column(column.name, "group", reading) if column.name == finding.hidden else column
            for column in table.schema.columns
        ]
        table = table._replace(schema=replace(table.schema, columns=columns))
        is_kept = [feature.name != finding.hidden for feature in table.schema.features]
        table = with_features(table, np.flatnonzero(is_kept))
    if structure.group is not None:
        table = _with_entity(table, structure.group)
    if structure.has_copies:
        target = structure.with_copies(target, feature_hashes(table.data.columns))
    return table._replace(data=replace(table.data, target=target))


def _with_entity(table: TrainingTable, name: str) -> TrainingTable:
    features = [replace(f, is_entity=f.name == name and not f.part) for f in table.schema.features]
    notes = [note for note in table.notes if note != describe_code(name)]
    return table._replace(schema=replace(table.schema, features=features), notes=notes)


def with_features(table: TrainingTable, kept: np.ndarray) -> TrainingTable:
    X = table.data.features
    if len(kept) == X.shape[1]:
        return table
    X = X.extended(kept, FeatureColumns.from_columns([], X.shape[0]), ("only", *kept.tolist()))
    schema = replace(table.schema, features=[table.schema.features[j] for j in kept])
    return table._replace(schema=schema, data=replace(table.data, features=X))
