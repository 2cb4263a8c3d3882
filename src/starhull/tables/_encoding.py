"""Turn any table into the matrix that a schema's features describe, a batch at a time."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, StarhullWarning
from starhull.tables._cells import Cells, Parsed
from starhull.tables._features import UNSEEN, Codebook, Expansion, Feature
from starhull.tables._table import Table, row_runs

Floats = NDArray[np.float64]
_Batch = tuple[dict[str, Floats], dict[str, NDArray[Any]]]


class Encoder:
    """Made once for a schema, so that a small table pays for none of its look-up tables."""

    def __init__(self, features: Sequence[Feature], decimal: str | None) -> None:
        self._decimal, self._width = decimal, len(features)
        self._places: dict[str, list[int]] = {}
        for place, feature in enumerate(features):
            self._places.setdefault(feature.name, []).append(place)
        self._columns = {
            name: Expansion([features[place] for place in places])
            for name, places in self._places.items()
        }

    def encode(
        self, table: Table, keep: Sequence[str]
    ) -> Iterator[tuple[Floats, dict[str, NDArray[Any]]]]:
        unseen: Counter[str] = Counter()
        blank_rows = 0
        for values, kept in self._read(table, keep):
            X = np.empty((self._width, len(next(iter(values.values())))))
            for name, column in self._columns.items():
                for place, derived in zip(self._places[name], column(values[name]), strict=True):
                    X[place] = derived
                if column.vocabulary:
                    unseen[name] += int(np.count_nonzero(values[name] == UNSEEN))
            np.copyto(X, np.nan, where=np.isinf(X))
            blank_rows += int(np.isnan(X).all(axis=0).sum())
            yield np.ascontiguousarray(X.T), kept
        if blank_rows and len(self._columns) > 2:  # With one or two, such a row is ordinary.
            _warn(
                f"Rows with none of the model's columns filled were predicted too: {blank_rows:,}."
            )
        if unseen.total():
            counts = ", ".join(f"{count:,} in {name!r}" for name, count in (+unseen).items())
            _warn(f"Categories unseen in training, or too rare there, count as missing: {counts}.")

    def _read(self, table: Table, keep: Sequence[str]) -> Iterator[_Batch]:
        """Yield each column's numbers, days or codes, and the `keep` columns as they are."""
        table.require([*self._columns, *keep])
        typed = {
            name: values
            for name, column in self._columns.items()
            if (values := table.typed(column)) is not None
        }
        untyped = [name for name in self._columns if name not in typed]
        width = self._width + len(keep)
        if not untyped and not keep:
            for rows in row_runs(range(len(next(iter(typed.values())))), width):
                yield _within(typed, rows), {}
            return
        with table.load([*untyped, *keep]) as cells:
            firsts = [self._columns[name].first for name in untyped]
            decimal = table.decimal([cells[f.name] for f in firsts if f.is_number]) or self._decimal
            orders = {
                f.name: table.date_order or _date_order(cells[f.name], f.date_order)
                for f in firsts
                if f.is_date
            }
            for rows in row_runs(next(iter(cells.values())).rows, width):
                batch = _within(typed, rows)
                for name in untyped:
                    column, run = self._columns[name], cells[name].within(rows)
                    if column.first.is_date:
                        batch[name] = checked(run, run.dates(orders[name]), "a date")
                    elif column.vocabulary:
                        batch[name] = look_up(run, column.codebook)
                    else:
                        batch[name] = checked(run, run.numbers(decimal), "a number")
                yield batch, {name: cells[name].within(rows).raw() for name in keep}


def checked(cells: Cells, parsed: Parsed, kind: str) -> Floats:
    """Return the values, unless some cell could not be read as `kind`."""
    if parsed.bad.any():
        raise InputError(
            f"{cells.first(parsed.bad)} is not {kind}, as it was in training. Correct or empty "
            "the cell."
        )
    return parsed.values


def look_up(cells: Cells, codebook: Codebook) -> Floats:
    """Return each cell's code."""
    levels, codes = cells.levels()
    return np.array([*map(codebook.__getitem__, levels), np.nan])[codes]


def _date_order(cells: Cells, usual: str | None) -> str | None:
    """The first dates that fit only one order settle it for all, so that batches cannot differ."""
    for rows in row_runs(cells.rows, 1):
        if (run := cells.within(rows)).has_order():
            day_first, month_first = (run.dates(order).share for order in ("dmy", "mdy"))
            if day_first != month_first:
                return "dmy" if day_first > month_first else "mdy"
    return usual


def _within(columns: dict[str, Floats], rows: range) -> dict[str, Floats]:
    return {name: values[rows.start : rows.stop] for name, values in columns.items()}


def _warn(message: str) -> None:
    warnings.warn(message, StarhullWarning, stacklevel=3)
