"""The truth table: each row's target, id, weight, group and fold. Files are matched to it."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from starhull._runtime import InputError, listing
from starhull.losses import Target
from starhull.model import FitOptions, Task, read_task, stated_task_name
from starhull.tables import (
    Label,
    ParsedTable,
    Roles,
    Schema,
    Table,
    meaning,
    read_roles,
    read_target_column,
)


@dataclass(frozen=True, eq=False)
class ExpectedRows:
    """`count` rows of the file called `source`, with their ids if it has them."""

    source: str
    count: int
    ids: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not self.count:
            raise InputError(f"{self.source} has no rows. Give a file with data.")
        if self.ids is not None and (len(self._positions) < self.count or "" in self._positions):
            _refuse_bad_ids(self.ids, self.source)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {} if self.ids is None else dict(zip(self.ids, range(self.count), strict=True))

    def arrange(self, values: np.ndarray, ids: np.ndarray | None, label: str) -> np.ndarray:
        """Put a file's values in these rows' order. Without ids they must be in it already."""
        if ids is None or self.ids is None:
            if len(values) != self.count:
                hint = " Does it lack a header?" * (len(values) == self.count - 1)
                raise InputError(
                    f"{label} has {len(values):,} rows, but {self.source} has {self.count:,}. "
                    f"Give one prediction for each.{hint}"
                )
            return values
        if np.array_equal(ids, self.ids):
            return values
        find = self._positions.get
        positions = np.fromiter((find(id_, -1) for id_ in ids), np.intp, len(ids))
        uses = np.bincount(positions + 1, minlength=self.count + 1)[1:]
        if len(ids) != self.count or (uses != 1).any():
            _refuse_bad_ids(ids, label)
            extra, missing = ids[positions < 0], self.ids[uses == 0]
            faults = [f"lacks the ids {listing(list(missing))}"] * bool(len(missing))
            faults += [f"has the extra ids {listing(list(extra))}"] * bool(len(extra))
            raise InputError(
                f"{label} {' and '.join(faults)}. It needs the same rows as {self.source}."
            )
        arranged = np.empty_like(values)
        arranged[positions] = values
        return arranged


def _refuse_bad_ids(ids: np.ndarray, label: str) -> None:
    uses = Counter(ids)
    if "" in uses:
        raise InputError(f"{label} has no id in {uses['']:,} of its rows. Give every row one.")
    if repeated := [id_ for id_, count in uses.items() if count > 1]:
        raise InputError(f"{label} repeats the ids {listing(repeated)}. Give each row once.")


class TruthColumns(NamedTuple):
    """The headers of the truth table's columns that mean something to a blend."""

    target: str
    id: str | None
    weight: str | None
    group: str | None
    fold: str | None

    @property
    def headers(self) -> list[str]:
        return [header for header in self if header is not None]


class Truth(NamedTuple):
    """The schema has no features. `folds` count from 0, and `headers` are all the table's."""

    schema: Schema
    task: Task
    target: Target
    folds: np.ndarray | None
    columns: TruthColumns
    headers: list[str]
    rows: ExpectedRows
    notes: list[str]


def read_truth(table: Table, columns: TruthColumns, options: FitOptions) -> Truth:
    """Read every row but blank ones."""
    if columns.headers.count(columns.target) > 1:
        raise InputError(f"{columns.target!r} is the target, so it can have no other role.")
    stated = stated_task_name(options)
    with table.parse(columns.headers) as parsed:
        if not len(parsed):
            raise InputError(f"{table.label} has a header but no rows. Give a table with data.")
        try:
            parsed = parsed.take(~parsed.blank_rows())
            decimal = parsed.decimal(filter(None, (columns.target, columns.weight)))
            column = read_target_column(parsed[columns.target], stated, decimal)
            _require_filled(parsed, columns.target, np.isnan(column.values))
            roles = read_roles(parsed, Roles(columns.weight, columns.group), decimal)
            target, folds = roles.target(column.values, len(column.classes or ())), None
            ids = parsed[columns.id].identifiers() if columns.id else None
            if columns.fold is not None:
                folds = parsed[columns.fold].levels()[1]
                _require_filled(parsed, columns.fold, folds < 0)
        except InputError as error:
            raise InputError(f"{table.label}: {error}") from None
    schema = Schema(columns.target, column.task, column.classes, [], [])
    rows = ExpectedRows(table.label, len(target), ids)
    options = replace(options, positive=_spelt_as_in_truth(options.positive, schema))
    task, target = read_task(schema, target, parsed.positions, options)
    _require_two_folds(target, folds)
    notes = table.notes + column.notes + task.notes(schema)
    return Truth(schema, task, target, folds, columns, table.names, rows, notes)


def _spelt_as_in_truth(label: str | None, schema: Schema) -> Label | None:
    classes = schema.classes
    if label is not None and len(classes or ()) != 2:
        raise InputError(
            f"--positive names one of two classes, but {schema.target!r} holds "
            f"{listing(classes) if classes else 'numbers'}."
        )
    alike = (known for known in classes or () if label and meaning(str(known)) == meaning(label))
    return next(alike, label)


def _require_two_folds(target: Target, folds: np.ndarray | None) -> None:
    rows = np.flatnonzero(target.weights)
    divisions = (labels[rows] for labels in (target.groups, folds) if labels is not None)
    if len(rows) < 2 or not all(map(np.ptp, divisions)):
        raise InputError(
            "An honest gain needs rows of positive weight in at least two folds, and two groups. "
            "Check --fold, --group and --weight, or leave them out."
        )


def _require_filled(parsed: ParsedTable, name: str, missing: np.ndarray) -> None:
    if missing.any():
        raise InputError(
            f"Row {parsed.positions[missing.argmax()] + 1:,} has no {name!r}. Fill it in, or "
            "delete that row here and from the predictions."
        )
