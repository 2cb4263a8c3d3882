"""Turn a table into a schema and a dataset."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from starhull._runtime import InputError, option
from starhull.losses import Target
from starhull.tables._features import Feature
from starhull.tables._inference import describe_unit, feature_values, read_feature
from starhull.tables._roles import (
    ColumnKinds,
    Roles,
    TableRows,
    exposed_rows,
    read_exposure,
    read_roles,
)
from starhull.tables._schema import Column, Schema
from starhull.tables._table import ParsedTable, Table
from starhull.tables._target import read_target_column
from starhull.tables._values import Mask
from starhull.tables.data._columns import FeatureColumns
from starhull.tables.data._dataset import Dataset

_ROW_NUMBERS = ("X", "Obs", "OBS", "obs")


class TrainingTable(NamedTuple):
    """A table, ready to fit.

    Attributes
    ----------
    data : Dataset
        Classes are indices into ``schema.classes``.
    notes : list of str
        Why the task is what it is, and what was left out, as sentences.
    positions : ndarray
        Each row's position in the table, from 0.
    group_names : sequence of str
        What the target's `groups` stand for.
    """

    schema: Schema
    data: Dataset
    notes: list[str]
    positions: np.ndarray
    group_names: Sequence[str] = ()


@contextmanager
def parse_for_training(
    table: Table, target: str, drop: Sequence[str], roles: Roles, parses_dropped: bool = False
) -> Iterator[TableRows]:
    """Parses the table, and yields its rows without totals and without those of weight 0."""
    table.require([target, *drop, *roles.headers])
    if target in drop:
        raise InputError(f"{target!r} is the target, so {option('drop')} cannot leave it out.")
    names = [name for name in table.names if parses_dropped or name not in drop or name in roles]
    with table.parse(names, spare=set(drop).difference(roles.headers)) as parsed:
        rows = read_roles(parsed.without_totals(), roles)
        yield rows.without_zero_weights(*rows.check_zero_weights(target))


def read_training_rows(
    rows: TableRows,
    target: str,
    task: str | None,
    drop: Sequence[str],
    kinds: ColumnKinds,
    training_rows: TableRows | None = None,
) -> TrainingTable:
    """Reads the target and the features. Weights and groups are not features, but time is.

    All the `rows` decide how each column is read, but only the `training_rows` are learnt from.
    """
    parsed, training_rows = rows.parsed, training_rows or rows
    is_training = np.isin(parsed.positions, training_rows.parsed.positions, kind="table")
    known = {name: Column(name, "left out", "dropped on request") for name in drop}
    for role, name in (("weight", rows.roles.weight), ("group", rows.roles.group)):
        if name is not None:
            known[name] = Column(name, role, f"each row's {role}; not a feature")
    named = (*known, target, rows.roles.time, kinds.exposure, *kinds.increasing, *kinds.decreasing)
    index = [name for name in find_index_names(parsed) if name not in named]
    for name in index:
        known[name] = Column(name, "left out", "row names, or the index of a saved frame")
    decimal = find_decimal(parsed, [name for name in parsed.columns if name not in known])
    column = read_target_column(parsed[target], task, decimal, is_training)
    used, notes = (
        ~np.isnan(column.values[is_training]),
        [*training_rows.parsed.notes, *column.notes],
    )
    notes += [
        f"Left out {name!r}: it holds row names or an index. To use it, save it as an ordinary "
        "column, under a header of its own."
        for name in index
    ]
    if n_unused := np.count_nonzero(~used):
        notes.append(f"Left out {n_unused:,} of {len(used):,} rows: they have no {target!r}.")
    reading = f"{len(column.classes)} classes" if column.classes else describe_unit(column.unit)
    known[target] = Column(target, "target", reading)
    schema = Schema(
        target, column.task, column.classes, [], list(known.values()), decimal, column.unit
    )
    target_of = partial(rows.target, n_classes=len(column.classes or ()))
    training = _read_features(parsed, schema, column.values, target_of, kinds, is_training)
    return training._replace(notes=notes + training.notes, group_names=rows.group_names)


def find_index_names(parsed: ParsedTable) -> list[str]:
    """The columns that only number or name the rows, such as the first one of R and SAS."""
    first, *others = parsed.table.names
    # If the only other column is the target, a column X is its predictor, whatever it holds.
    is_named_so = first in _ROW_NUMBERS and first in parsed.columns and len(others) > 1
    if is_named_so and (parsed[first].numbers(".").values == parsed.positions + 1).all():
        return [first, *parsed.table.index_names]
    return parsed.table.index_names


def read_given_target(
    parsed: ParsedTable, name: str, target: Target, kinds: ColumnKinds
) -> TrainingTable:
    """Reads every column of the table as a feature, for a target that is given beside it."""
    n_classes, table = target.n_classes, parsed.table
    is_total = parsed.find_totals(target=None if n_classes else target.y)
    y = np.where((target.weights > 0) & ~is_total, target.y, np.nan)
    task = {0: "regression", 2: "binary"}.get(n_classes, "multiclass")
    classes = None if target.classes is None else target.classes.tolist()
    schema = Schema(name, task, classes, [], [], find_decimal(parsed, table.names))
    indices = replace(target, classes=np.arange(n_classes) if n_classes else None)
    training = _read_features(parsed, schema, y, lambda y: indices.take(~np.isnan(y)), kinds)
    return training._replace(notes=[*table.notes, *parsed.note_totals(is_total), *training.notes])


def find_decimal(parsed: ParsedTable, names: Sequence[str]) -> str | None:
    if (decimal := parsed.decimal(names)) is None:
        parsed.refuse_grouping_points(names)
    return decimal


def _read_features(
    parsed: ParsedTable,
    schema: Schema,
    y: np.ndarray,
    target_of: Callable[[np.ndarray], Target],
    kinds: ColumnKinds,
    is_training: Mask | bool = True,
) -> TrainingTable:
    """Adds to a schema the columns that it does not yet list, and encodes the rows to be used.

    Those are the training rows whose `y` is not NaN, and whose exposure is not 0. `target_of` is
    given `y` with NaN in all the others.
    """
    table, columns = parsed.table, {column.name: column for column in schema.columns}
    names = [name for name in parsed.columns if name not in columns]
    features: list[Feature] = []
    notes: list[str] = []
    texts: list[str] = []
    _check_kinds(table, names, kinds)
    used, exposure = ~np.isnan(y), None
    if kinds.exposure is not None:
        names.remove(kinds.exposure)
        exposure, amounts = read_exposure(parsed[kinds.exposure], schema.decimal)
        columns[exposure.name] = Column(exposure.name, "exposure", "multiplies each prediction")
        used = exposed_rows(parsed[exposure.name], amounts, y, schema.target)
        if n_zero := np.count_nonzero(~used & ~np.isnan(y) & is_training):
            notes.append(f"Left out {n_zero:,} of {len(y):,} rows: their exposure is 0.")
    is_encoded = used & is_training
    encoded_among_used = is_encoded[used]

    def encoded() -> Iterator[tuple[np.ndarray, int]]:
        for name in names:
            cells = parsed[name].take(used)
            reading = read_feature(
                cells, encoded_among_used, schema.decimal, table.date_order, kinds
            )
            words, derived, _, note = reading
            columns[name] = Column(name, "feature" if derived else "left out", words)
            notes.extend([note] if note else [])
            if not derived:
                notes.append(f"Left out {name!r} ({words}).")
            features.extend(derived)
            for feature, values in zip(derived, feature_values(reading, cells, texts), strict=True):
                # Learners take the codes of a monotone column as numbers.
                n_categories = 0 if kinds.direction(name) else len(feature.categories or ())
                yield values[encoded_among_used], n_categories
        if exposure is not None and features:
            features.append(exposure)
            yield amounts[is_encoded], 0

    typed = FeatureColumns.from_columns(encoded(), int(is_encoded.sum()))
    if not features:
        reasons = "; ".join(f"{name!r}: {columns[name].reading}" for name in names[:3])
        raise InputError(
            f"{table.label} has no column to predict {schema.target!r} from"
            + (f" ({reasons})." if reasons else ".")
            + " Add columns that describe each row."
        )
    in_order = [columns[name] for name in table.names]
    schema = replace(schema, features=features, columns=in_order, missing=list(table.missing))
    monotone = np.array([kinds.direction(feature.name) for feature in features], np.int8)
    typed = replace(
        typed, texts=texts, is_text=schema.is_text, monotone=monotone, keeps_rows=kinds.keep_rows
    )
    target = target_of(np.where(is_encoded, y, np.nan))
    if exposure is not None:
        target = replace(target, exposure=typed.column(-1))
    return TrainingTable(schema, Dataset(typed, target), notes, parsed.positions[is_encoded])


def _check_kinds(table: Table, features: Sequence[str], kinds: ColumnKinds) -> None:
    named = {
        key: getattr(kinds, key) for key in ("categorical", "text", "increasing", "decreasing")
    }
    others = [name for names in named.values() for name in names]
    named["exposure"] = [] if kinds.exposure is None else [kinds.exposure]
    table.require([*others, *named["exposure"]])
    if kinds.exposure in others:
        raise InputError(f"{kinds.exposure!r} is the exposure, so it can have no other role.")
    for name in set(kinds.increasing).intersection(kinds.decreasing):
        raise InputError(
            f"{name!r} cannot be both increasing and decreasing. To make it count for nothing, "
            f"use {option('drop')}."
        )
    for keyword, names in named.items():
        for name in set(names).difference(features):
            raise InputError(
                f"{option(keyword)} names {name!r}, which is not a feature: it is the target, a "
                "weight or a group, or is dropped. Remove it from one of the two options."
            )
