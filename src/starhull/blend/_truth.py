"""The truth table: each row's target, id, weight, group and fold."""

from dataclasses import dataclass

import numpy as np

from starhull._runtime import InputError
from starhull.blend._rows import Rows
from starhull.tables import Cells, Schema, Table, TrainingData, read_target


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The headers of the truth table's columns that mean something to a blend."""

    target: str
    id: str | None = None
    weight: str | None = None
    group: str | None = None
    fold: str | None = None

    @property
    def headers(self) -> list[str]:
        return [header for header in vars(self).values() if header is not None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Truth:
    """`data` has no features. `groups` and `folds` count from 0; `headers` are all the table's."""

    data: TrainingData
    roles: Roles
    headers: list[str]
    rows: Rows
    weights: np.ndarray | None
    groups: np.ndarray | None
    folds: np.ndarray | None


def read_truth(table: Table, roles: Roles, task: str | None) -> Truth:
    """Read every row but blank ones."""
    if roles.headers.count(roles.target) > 1:
        raise InputError(f"{roles.target!r} is the target, so it can have no other role.")
    with table.load(roles.headers) as cells:
        if not cells[roles.target].rows:
            raise InputError(f"{table.label} has a header but no rows. Give a table with data.")
        decimal = table.decimal([cells[name] for name in (roles.target, roles.weight) if name])
        try:
            target = read_target(cells[roles.target], task, decimal)
            used = ~np.logical_and.reduce([column.blanks() for column in cells.values()])
            _require_filled(cells[roles.target], np.isnan(target.values) & used)
            ids = cells[roles.id].identifiers()[used] if roles.id else None
            weights = _weights(cells[roles.weight], decimal, used) if roles.weight else None
            groups, folds = (
                _codes(cells[name], used) if name else None for name in (roles.group, roles.fold)
            )
        except InputError as error:
            raise InputError(f"{table.label}: {error}") from None
    y = target.values[used].astype(np.intp if target.classes else np.float64)
    schema = Schema(roles.target, target.task, target.classes, [], [])
    return Truth(
        data=TrainingData(schema, np.empty((len(y), 0)), y, table.notes + target.notes),
        roles=roles,
        headers=table.names,
        rows=Rows(table.label, len(y), ids),
        weights=weights,
        groups=groups,
        folds=folds,
    )


def _require_filled(cells: Cells, missing: np.ndarray) -> None:
    if missing.any():
        raise InputError(
            f"Row {missing.argmax() + 1:,} has no {cells.name!r}. Fill it in, or delete that row "
            "here and from the predictions."
        )


def _weights(cells: Cells, decimal: str | None, used: np.ndarray) -> np.ndarray:
    parsed = cells.numbers(decimal)
    if (wrong := parsed.bad | (parsed.values < 0)).any():
        raise InputError(f"{cells.first(wrong)} is not a weight. Give a number from 0 up.")
    _require_filled(cells, np.isnan(parsed.values) & used)
    return parsed.values[used]


def _codes(cells: Cells, used: np.ndarray) -> np.ndarray:
    codes = cells.levels()[1]
    _require_filled(cells, (codes < 0) & used)
    return codes[used]
