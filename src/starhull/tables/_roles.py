"""Read the columns that say how a row counts: its weight, its group and its time."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError
from starhull.tables._cells import Cells
from starhull.tables._inference import in_rows
from starhull.tables._table import Table


class Roles(NamedTuple):
    """The headers of those columns."""

    weight: str | None = None
    group: str | None = None
    time: str | None = None

    @property
    def headers(self) -> list[str]:
        return [header for header in self if header is not None]


NO_ROLES = Roles()


@dataclass(frozen=True, eq=False)
class RoleValues:
    """An entry for each row, NaN if its cell is empty. `groups` are indices into `group_names`."""

    roles: Roles = NO_ROLES
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    group_names: tuple[str, ...] = ()

    def counted(self, rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The marked rows, less those of weight 0, which count as deleted."""
        return rows if self.weights is None else rows & (self.weights != 0)

    def take(self, rows: NDArray[np.intp]) -> Self:
        """The values at these positions in the table, where none may be missing."""
        columns = [self.weights, self.groups, self.times]
        weights, groups, times = taken = [None if c is None else c[rows] for c in columns]
        for (role, header), values in zip(self.roles._asdict().items(), taken, strict=True):
            if values is not None and (missing := np.isnan(values)).any():
                raise InputError(
                    f"Row {rows[missing.argmax()] + 1:,} has no {header!r}, which --{role} needs. "
                    "Fill it in, or delete the row."
                )
        groups = None if groups is None else groups.astype(np.intp)
        return replace(self, weights=weights, groups=groups, times=times)

    def present_groups(self) -> set[str]:
        """After `take`, the names of the groups that have a row."""
        return set() if self.groups is None else {self.group_names[g] for g in set(self.groups)}


def read_roles(table: Table, roles: Roles, rows: NDArray[np.bool_]) -> RoleValues:
    """Read the whole table, but check only the marked `rows`."""
    found = RoleValues(roles)
    if not roles.headers:
        return found
    with table.load(roles.headers) as cells:
        if roles.weight is not None:
            found = replace(found, weights=_read_weights(table, cells[roles.weight], rows))
        if roles.time is not None:
            found = replace(found, times=_read_times(table, cells[roles.time], rows))
        if roles.group is not None:
            names, codes = cells[roles.group].levels()
            groups = np.where(codes < 0, np.nan, codes)
            found = replace(found, groups=groups, group_names=tuple(names))
    return found


def _read_weights(table: Table, cells: Cells, rows: NDArray[np.bool_]) -> np.ndarray:
    parsed = in_rows(cells.numbers(table.decimal([cells])), rows)
    if (wrong := parsed.bad | (parsed.values < 0)).any():
        raise InputError(f"{cells.first(wrong)} is not a weight. Give a number from 0 up.")
    if rows.any() and not (parsed.values > 0).any():
        raise InputError(f"No row has a {cells.name!r} above 0. Choose another --weight.")
    return parsed.values


def _read_times(table: Table, cells: Cells, rows: NDArray[np.bool_]) -> np.ndarray:
    parsed = in_rows(cells.numbers(table.decimal([cells])), rows)
    if parsed.bad.any():
        dates = in_rows(cells.dates(table.date_order), rows)
        parsed = dates if dates.share >= parsed.share else parsed
    if parsed.bad.any():
        raise InputError(
            f"{cells.first(parsed.bad)} cannot be put in order: --time takes a column of numbers, "
            "or one of dates such as 2024-01-31. Correct the cell, or choose another column."
        )
    return parsed.values
