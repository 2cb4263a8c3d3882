"""Finding how a table's rows are related, by measuring whether respecting it changes the score."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from starhull._runtime import Deadline, listing, option
from starhull.fitting.structure._cells import (
    entities_of,
    feature_hashes,
    first_features,
    read_ids,
    read_times,
    with_features,
)
from starhull.fitting.structure._clues import Clock, Entity, likely_entities, likely_times
from starhull.fitting.structure._copies import likely_copies
from starhull.fitting.structure._headers import names_person
from starhull.fitting.structure._probe import Gauge
from starhull.model import FitOptions
from starhull.tables import (
    Column,
    ParsedTable,
    Structure,
    TrainingTable,
    as_codes,
    count_distinct,
    describe_code,
    with_targets,
)

_MIN_ROWS = 60  # On fewer, no difference could be told from chance.
# Each column that is measured costs some fits of the quick model.
_MAX_ENTITIES_MEASURED = 3
_MAX_TIMES_MEASURED = 2
_MATERIAL_RATIO = 1.08  # The probe's loss on new entities must be this times its shuffled loss.
_MATERIAL_RATIO_IN_TIME = 1.03  # The portfolio learns more from a date than the probe does.
_MATERIAL_RATIO_OF_CLASSES = 1.06  # For classes in time. With weak signal, chance gives 1.05.
_MATERIAL_RATIO_OF_COPIES = 1.05  # Keeping them together costs nothing, so less is enough.
_MATERIAL_DESIGN_EFFECT = 1.25  # It widens an interval by a tenth.
_SAME_TARGET = 0.95  # From this correlation within an entity, its target hardly varies.
_MIN_PERIODS_OF_SERIES = 24  # For each entity. With fewer, the table is a panel.
_CLUES_OF_SURE_ID = 3  # An entity with fewer gives way to a time.


class Finding(NamedTuple):
    """How the rows are related. `note` says what was found, and what is done about it.

    Learners must not read the `hidden_id_column`, since they are scored on ids that are new.
    `stamps` are the counters and dates in which copies differ. They are left out, unless the
    fit `keeps_columns`.
    """

    structure: Structure
    note: str
    hidden_id_column: str | None = None
    stamps: tuple[str, ...] = ()
    keeps_columns: bool = False


def find_structure(
    training: TrainingTable, parsed: ParsedTable, options: FitOptions, deadline: Deadline
) -> Finding | None:
    """Looks for copies, entities and a time. None if respecting them changes the score little."""
    data = training.data
    if not options.seeks_structure or len(data) < _MIN_ROWS:
        return None
    gauge, finding = Gauge(data, deadline), None
    copies, stamps = likely_copies(training)
    if copies is not None and (ratio := gauge.of_groups(copies)) >= _MATERIAL_RATIO_OF_COPIES:
        cause = f"{len(copies) - copies.max() - 1:,} rows are copies of others"
        cause += f" but for {listing(stamps)}" if stamps else ""
        note = _note(f"{cause}, so scores are for rows that are no copies", ratio)
        finding = Finding(Structure(None, None, is_found=True), note)
        # Among copies, any column would look like an id.
        with_labels = with_targets(copies.astype(np.uint64) << 32, data.target.y)
        rows = np.sort(np.unique(with_labels, return_index=True)[1])
        training = training._replace(data=data.take(rows), positions=training.positions[rows])
        gauge.keep_only(rows)
    has_copies = finding is not None
    if len(training.data) >= _MIN_ROWS:
        finding = _find_columns(training, parsed, gauge, options.family) or finding
    if finding is None:
        return None
    if has_copies and finding.structure.time is None:  # A split in time keeps copies together.
        second = None if finding.structure.second in stamps else finding.structure.second
        structure = replace(finding.structure, has_copies=True, second=second)
        finding = finding._replace(structure=structure, stamps=stamps)
    if options.estimators or options.extra_estimators:  # They may find columns by position.
        return finding._replace(hidden_id_column=None, keeps_columns=True)
    return finding


def _find_columns(
    training: TrainingTable, parsed: ParsedTable, gauge: Gauge, family: str | None
) -> Finding | None:
    """Finds a time, if the table is a series or no entities matter, and otherwise the entities."""
    names = {feature.name for feature in training.schema.features if not feature.is_exposure}
    # An id must leave some other column to learn from.
    likely = [entity for entity in likely_entities(training, parsed) if names - {entity.name}]
    clocks = likely_times(training, parsed)
    dates = {clock.name for clock in clocks if clock.is_calendar}
    likely = [entity for entity in likely if entity.name not in dates][:_MAX_ENTITIES_MEASURED]
    labels = [candidate for candidate in likely if candidate.is_label]
    of_entity, entity = gauge.hardest(gauge.of_entity, labels, _MATERIAL_RATIO)
    if entity is None:  # Quantities may only stand in for an id, and then for the same one.
        quantities = [candidate for candidate in likely if not candidate.is_label]
        of_entity, entity = gauge.hardest(gauge.of_entity, quantities[:1], _MATERIAL_RATIO)
    series = entity or next(iter(likely), None)
    time_features = [clock.name for clock in clocks if clock.name in first_features(training)]
    if entity is not None and entity.n_clues >= _CLUES_OF_SURE_ID:
        clocks = [clock for clock in clocks if _is_series(entity, clock)]
    of_time, clock = gauge.hardest(
        lambda clock: gauge.of_time(clock.times, series),
        clocks[:_MAX_TIMES_MEASURED],
        _MATERIAL_RATIO_OF_CLASSES if training.data.target.n_classes else _MATERIAL_RATIO_IN_TIME,
    )
    if clock is not None:
        cause = f"Rows with a later {clock.name!r} are harder, so scores are for later rows"
        other = entity or next((e for e in labels if e.n_clues >= _CLUES_OF_SURE_ID), None)
        is_feature = other is not None and other.feature is not None and not other.is_measurement
        second = other.name if other and is_feature else None
        structure = Structure(None, clock.name, is_found=True, second=second)
        return Finding(structure, _note(cause, of_time))
    if entity is not None:
        name = repr(entity.name)
        cause = f"Rows with the same {name} are related, so scores are for a new {name}"
        return _of_entities(entity, _note(cause, of_entity), time_features)
    # Entities that hardly move a loss can still make a coefficient far less sure than it looks.
    sure = [e for e in labels[:1] if family == "linear" and e.n_clues >= _CLUES_OF_SURE_ID]
    effect, entity = gauge.hardest(gauge.design_effect, sure, _MATERIAL_DESIGN_EFFECT)
    if entity is None:
        return None
    note = (
        f"Rows with the same {entity.name!r} have related errors, which multiplies the variance of "
        f"their mean by {effect:.1f}, so scores and standard errors are for a new {entity.name!r}. "
        f"To turn this off, use {option('independent', True)}."
    )
    return _of_entities(entity, note, time_features)


def _is_series(entity: Entity, clock: Clock) -> bool:
    """Whether the next rows will be more of the same entities, as of shops, and not new ones."""
    n_entities = entity.codes.max() + 1
    n_needed = n_entities * max(_MIN_PERIODS_OF_SERIES, 0.3 * clock.n_periods)
    if names_person(entity.name) or len(entity.codes) < n_needed:
        return False
    pairs, _ = count_distinct(as_codes(clock.times) * n_entities + entity.codes)
    return bool(len(pairs) >= n_needed)


def _of_entities(entity: Entity, note: str, times: list[str]) -> Finding:
    is_feature, name = entity.feature is not None, entity.name
    knows_entities = is_feature and not entity.is_measurement and entity.resemblance < _SAME_TARGET
    second = times[0] if times and knows_entities else None
    structure = Structure(name, None, is_found=True, knows_entities=knows_entities, second=second)
    return Finding(structure, note, name if is_feature and entity.is_label else None)


def _note(cause: str, ratio: float) -> str:
    size = f"{ratio - 1:.0%} above" if ratio < 2 else f"{ratio:,.{ratio < 10:d}f} times"
    size = "far above" if ratio > 1000 else size
    return (
        f"{cause}: a quick model's loss on them is {size} its loss on shuffled rows. If your test "
        f"rows are drawn at random, use {option('independent', True)}."
    )


def apply_finding(training: TrainingTable, parsed: ParsedTable, finding: Finding) -> TrainingTable:
    """Gives the table the groups and times that were found, and drops an id that is of no use."""
    structure, target = finding.structure, training.data.target
    if structure.time is not None:
        target = replace(target, time=read_times(training, parsed, structure.time))
    if (group := structure.group) is not None:
        target = replace(target, groups=entities_of(group, read_ids(training, parsed, group)))
        features = [
            replace(f, is_entity=f.name == group and not f.part) for f in training.schema.features
        ]
        notes = [note for note in training.notes if note != describe_code(group)]
        training = training._replace(
            schema=replace(training.schema, features=features), notes=notes
        )
    if finding.hidden_id_column is not None and not structure.knows_entities:
        reading = "names related rows, whose target hardly varies; not a feature"
        training = _without(training, [finding.hidden_id_column], "group", reading)
    if structure.has_copies:
        plain = _without(training, finding.stamps, "left out", "differs between copies of a row")
        target = structure.with_copies(target, feature_hashes(plain.data.columns))
        training = training if finding.keeps_columns else plain
    return training._replace(data=replace(training.data, target=target))


def _without(training: TrainingTable, names: Collection[str], role: str, why: str) -> TrainingTable:
    columns = [Column(c.name, role, why) if c.name in names else c for c in training.schema.columns]
    training = training._replace(schema=replace(training.schema, columns=columns))
    return with_features(
        training, np.flatnonzero([f.name not in names for f in training.schema.features])
    )
