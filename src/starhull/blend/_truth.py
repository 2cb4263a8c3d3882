"""The truth table: each row's target, id, weight, group and fold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starhull._runtime import InputError
from starhull.blend._rows import ExpectedRows
from starhull.data import Target
from starhull.tables import ParsedTable, Roles, Schema, Table, read_roles, read_target_column


@dataclass(frozen=True, kw_only=True)
class TruthColumns:
    """The headers of the truth table's columns that mean something to a blend."""

    target: str
    id: str | None = None
    weight: str | None = None
    group: str | None = None
    fold: str | None = None

    @property
    def headers(self) -> list[str]:
        return [header for header in vars(self).values() if header is not None]


class Truth(NamedTuple):
    """The schema has no features. `folds` count from 0, and `headers` are all the table's."""

    schema: Schema
    target: Target
    folds: np.ndarray | None
    columns: TruthColumns
    headers: list[str]
    rows: ExpectedRows
    notes: list[str]


def read_truth(table: Table, columns: TruthColumns, task: str | None) -> Truth:
    """Read every row but blank ones."""
    if columns.headers.count(columns.target) > 1:
        raise InputError(f"{columns.target!r} is the target, so it can have no other role.")
    with table.parse(columns.headers) as parsed:
        if not len(parsed):
            raise InputError(f"{table.label} has a header but no rows. Give a table with data.")
        try:
            parsed = parsed.take(~parsed.blank_rows())
            decimal = parsed.decimal(filter(None, (columns.target, columns.weight)))
            found = read_target_column(parsed[columns.target], task, decimal)
            _require_filled(parsed, columns.target, np.isnan(found.values))
            rows = read_roles(parsed, Roles(columns.weight, columns.group), decimal)
            target, folds = rows.target(found.values, len(found.classes or ())), None
            ids = parsed[columns.id].identifiers() if columns.id else None
            if columns.fold is not None:
                folds = parsed[columns.fold].levels()[1]
                _require_filled(parsed, columns.fold, folds < 0)
        except InputError as error:
            raise InputError(f"{table.label}: {error}") from None
    schema = Schema(columns.target, found.task, found.classes, [], [])
    expected = ExpectedRows(table.label, len(target), ids)
    return Truth(schema, target, folds, columns, table.names, expected, table.notes + found.notes)


def _require_filled(parsed: ParsedTable, name: str, missing: np.ndarray) -> None:
    if missing.any():
        raise InputError(
            f"Row {parsed.positions[missing.argmax()] + 1:,} has no {name!r}. Fill it in, or "
            "delete that row here and from the predictions."
        )
