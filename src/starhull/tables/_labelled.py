"""Read rows and their targets as an existing schema prescribes, in order to score a model."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from starhull._errors import InputError
from starhull.tables._cells import Cells
from starhull.tables._encoding import checked, look_up
from starhull.tables._features import UNSEEN, Codebook
from starhull.tables._schema import Label, Schema
from starhull.tables._split import data_rows, only_rows
from starhull.tables._table import Table, listing


@dataclass(frozen=True)
class Labelled:
    """The rows that have a target. `y` holds floats, or indices into the schema's classes."""

    y: np.ndarray
    n_missing: int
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
    rows: NDArray[np.bool_] | None = None,
) -> Labelled:
    """Read the marked `rows`, or all but totals. A numeric target must lie within `limits`."""
    needed = {schema.target, *(feature.name for feature in schema.features)}
    table.require([schema.target, *(feature.name for feature in schema.features)])
    if rows is None:
        rows = data_rows(table, [table.names[0], *(n for n in table.names[1:] if n in needed)])
    numeric = [f.name for f in schema.features if f.is_number]
    with only_rows(table, rows).load([schema.target, *numeric]) as columns:
        decimal = table.decimal(list(columns.values())) or schema.decimal
        cells = columns[schema.target]
        if schema.classes is None:
            values = _read_numbers(cells, decimal, limits)
        else:
            values = _read_labels(cells, decimal, schema.classes)
    used = ~np.isnan(values)
    if not used.any():
        raise InputError(
            f"{table.label} has no row with a {schema.target!r} to score the model on. "
            "Give more rows, or fill in that column."
        )
    y = values[used].astype(np.float64 if schema.classes is None else np.intp)
    return Labelled(y, int(np.count_nonzero(rows & ~used)), schema, table, used)


def _read_numbers(cells: Cells, decimal: str | None, limits: tuple[float, float]) -> np.ndarray:
    values = checked(cells, cells.numbers(decimal), "a number")
    if (outside := (values < limits[0]) | (values > limits[1])).any():
        raise InputError(
            f"{cells.first(outside)} is outside the model's target range, {limits[0]:g} to "
            f"{limits[1]:g}. Correct the cell, or fit with a range and a loss that cover it."
        )
    return values


def _read_labels(cells: Cells, decimal: str | None, classes: list[Label]) -> np.ndarray:
    values = look_up(cells, Codebook([str(label) for label in classes]))
    if (unseen := values == UNSEEN).any():
        values[unseen] = np.nan
        numbers = cells.numbers(decimal or ".")
        # As in training, NA among labels that are numbers is a missing label.
        if not numbers.bad[~np.isnan(values)].any():
            unseen &= numbers.bad | ~np.isnan(numbers.values)
        if unseen.any():
            raise InputError(
                f"{cells.first(unseen)} is not among the labels that were fitted: "
                f"{listing(classes)}. Correct the cell, merge rare labels, or fit on rows that "
                "hold every label."
            )
    return values
