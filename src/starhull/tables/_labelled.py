"""Read rows and their targets as an existing schema prescribes, in order to score a model."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError
from starhull.tables._cells import Cells
from starhull.tables._encoding import checked, look_up
from starhull.tables._features import UNSEEN, Codebook
from starhull.tables._roles import NO_ROLES, Roles, RoleValues, read_roles
from starhull.tables._schema import Label, Schema
from starhull.tables._split import data_rows, only_rows
from starhull.tables._table import Table, listing
from starhull.tables._target import logarithms


@dataclass(frozen=True)
class Labelled:
    """The rows that have a target. `y` holds floats, or indices into the schema's classes.

    `n_unseen` rows were left out because the schema lacks their label.
    """

    y: np.ndarray
    rows: RoleValues
    n_missing: int
    n_unseen: int
    _schema: Schema
    _table: Table
    _used: NDArray[np.bool_]

    def batches(self) -> Iterator[NDArray[np.float64]]:
        """Yield the matrix that goes with `y`, a run of rows at a time."""
        start = 0
        with warnings.catch_warnings():
            # The rows that are not used were emptied, and are not predicted.
            warnings.filterwarnings("ignore", "Rows with none of the model's columns")
            for X, _ in self._schema.encode(only_rows(self._table, self._used)):
                yield X[self._used[start : start + len(X)]]
                start += len(X)


def read_labelled(
    schema: Schema,
    table: Table,
    limits: tuple[float, float],
    held: NDArray[np.bool_] | None = None,
    *,
    roles: Roles = NO_ROLES,
    log_target: bool = False,
) -> Labelled:
    """Read all rows but totals, or those `held` from a fit. Numbers must lie within `limits`.

    An unknown label is an error, except in `held` rows: there it is too rare to have been fitted.
    """
    needed = [schema.target, *(feature.name for feature in schema.features)]
    table.require(needed)
    for role, header in roles._asdict().items():
        if header is not None and header not in table.names:
            raise InputError(
                f"{table.label} has no column {header!r}, which gives each row's {role} when this "
                "model is scored. Add it."
            )
    rows = held
    if rows is None:
        wanted = {table.names[0], *needed, *roles.headers}
        rows = data_rows(table, [name for name in table.names if name in wanted])
    role_values = read_roles(table, roles, rows)
    rows, unseen = role_values.counted(rows), np.zeros(len(rows), dtype=bool)
    numeric = [f.name for f in schema.features if f.is_number]
    with only_rows(table, rows).load([schema.target, *numeric]) as columns:
        decimal = table.decimal(list(columns.values())) or schema.decimal
        cells = columns[schema.target]
        if schema.classes is None:
            values = _read_numbers(cells, decimal, limits)
        else:
            values, unseen = _read_labels(cells, decimal, schema.classes)
            if held is None and unseen.any():
                raise InputError(
                    f"{cells.first(unseen)} is not among the labels that were fitted: "
                    f"{listing(schema.classes)}. Correct the cell, merge rare labels, or fit on "
                    "rows that hold every label."
                )
    used = ~np.isnan(values)
    if not used.any():
        raise InputError(
            f"{table.label} has no row with a {schema.target!r} to score the model on. "
            "Give more rows, or fill in that column."
        )
    y = values[used].astype(np.float64 if schema.classes is None else np.intp)
    positions = np.flatnonzero(used)
    if log_target:
        y = logarithms(y, positions, schema.target)
    n_missing, n_unseen = int((rows & ~used & ~unseen).sum()), int(unseen.sum())
    return Labelled(y, role_values.take(positions), n_missing, n_unseen, schema, table, used)


def _read_numbers(cells: Cells, decimal: str | None, limits: tuple[float, float]) -> np.ndarray:
    values = checked(cells, cells.numbers(decimal), "a number")
    if (outside := (values < limits[0]) | (values > limits[1])).any():
        raise InputError(
            f"{cells.first(outside)} is outside the model's target range, {limits[0]:g} to "
            f"{limits[1]:g}. Correct the cell, or fit with a range and a loss that cover it."
        )
    return values


def _read_labels(
    cells: Cells, decimal: str | None, classes: list[Label]
) -> tuple[np.ndarray, NDArray[np.bool_]]:
    """Return each row's class, NaN if it has none, and marks on the labels that are unknown."""
    values = look_up(cells, Codebook([str(label) for label in classes]))
    if (unseen := values == UNSEEN).any():
        values[unseen] = np.nan
        numbers = cells.numbers(decimal or ".")
        # As in training, NA among labels that are numbers is a missing label.
        if not numbers.bad[~np.isnan(values)].any():
            unseen &= numbers.bad | ~np.isnan(numbers.values)
    return values, unseen
