"""Reading any table's columns as a schema prescribes, a batch at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, warn
from starhull.tables._cells import Cells, ParsedValues
from starhull.tables._features import UNSEEN, Codebook, ColumnEncoding, Feature, encoding_graph
from starhull.tables._parsed import ParsedTable
from starhull.tables._table import Table, row_batches

Floats = NDArray[np.float64]
_Batch = tuple[dict[str, Floats], dict[str, NDArray[Any]]]


class ColumnReader:
    """Reads the columns that some features come from. `graph` turns them into those features."""

    def __init__(self, features: Sequence[Feature], decimal: str | None) -> None:
        by_name = groupby(features, lambda feature: feature.name)
        self.columns = {name: ColumnEncoding(list(own)) for name, own in by_name}
        self.graph, self._decimal = encoding_graph(list(self.columns.values())), decimal

    def read(
        self, table: Table | ParsedTable, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Floats, dict[str, NDArray[Any]]]]:
        """Batches of a matrix with a column for each of `columns`, and of the `keep` columns."""
        unseen: Counter[str] = Counter()
        blank_rows = 0
        if isinstance(table, Table):
            batches = self._of_table(table, keep)
        else:
            batches = self._of_cells(table, {}, keep)
        for values, kept in batches:
            by_column = np.array([values[name] for name in self.columns], dtype=np.float64)
            is_missing = ~np.isfinite(by_column)
            for position, (name, column) in enumerate(self.columns.items()):
                if column.vocabulary and (is_unseen := by_column[position] == UNSEEN).any():
                    unseen[name] += int(np.count_nonzero(is_unseen))
                    is_missing[position] |= is_unseen
            blank_rows += int(is_missing.all(axis=0).sum())
            yield np.ascontiguousarray(by_column.T), kept
        if blank_rows and len(self.columns) > 2:  # With one or two, such a row is ordinary.
            warn(
                f"Rows with none of the model's columns filled were predicted too: {blank_rows:,}."
            )
        if unseen:
            counts = ", ".join(f"{count:,} in {name!r}" for name, count in unseen.items())
            warn(f"Categories unseen in training, or too rare there, count as missing: {counts}.")

    def _of_table(self, table: Table, keep: Sequence[str]) -> Iterator[_Batch]:
        """Only the columns that a frame does not already hold in the right type are parsed."""
        table.require([*self.columns, *keep])
        typed = {
            name: values
            for name, column in self.columns.items()
            if (values := table.typed(column)) is not None
        }
        if to_parse := [*(name for name in self.columns if name not in typed), *keep]:
            with table.parse(to_parse) as parsed:
                yield from self._of_cells(parsed, typed, keep)
        else:
            for rows in row_batches(range(len(next(iter(typed.values())))), len(typed)):
                yield _within(typed, rows), {}

    def _of_cells(
        self, parsed: ParsedTable, typed: dict[str, Floats], keep: Sequence[str]
    ) -> Iterator[_Batch]:
        untyped = {name: column for name, column in self.columns.items() if name not in typed}
        decimal = (
            parsed.decimal(n for n, c in untyped.items() if c.first.is_number) or self._decimal
        )
        orders = {
            name: parsed.table.date_order or _date_order(parsed[name], column.first.date_order)
            for name, column in untyped.items()
            if column.first.is_date
        }
        for rows in row_batches(range(len(parsed)), len(self.columns) + len(keep)):
            batch = _within(typed, rows)
            for name, column in untyped.items():
                cells = parsed[name].within(rows)
                if column.first.is_date:
                    batch[name] = values_or_error(cells, cells.dates(orders[name]), "a date")
                elif column.vocabulary:
                    batch[name] = look_up(cells, column.codebook)
                else:
                    batch[name] = values_or_error(cells, cells.numbers(decimal), "a number")
            yield batch, {name: parsed[name].within(rows).raw() for name in keep}


def values_or_error(cells: Cells, parsed: ParsedValues, kind: str) -> Floats:
    """Return the values, unless some cell could not be read as `kind`."""
    if parsed.bad.any():
        raise InputError(
            f"{cells.first(parsed.bad)} is not {kind}, as it was in training. Correct or empty "
            "the cell."
        )
    return parsed.values


def look_up(cells: Cells, codebook: Codebook) -> Floats:
    levels, codes = cells.levels()
    return np.array([*map(codebook.__getitem__, levels), np.nan])[codes]


def _date_order(cells: Cells, usual: str | None) -> str | None:
    """The first dates that fit only one order settle it for all, so that batches cannot differ."""
    for rows in row_batches(cells.rows, 1):
        if (run := cells.within(rows)).has_order():
            day_first, month_first = (run.dates(order).share for order in ("dmy", "mdy"))
            if day_first != month_first:
                return "dmy" if day_first > month_first else "mdy"
    return usual


def _within(columns: dict[str, Floats], rows: range) -> dict[str, Floats]:
    return {name: values[rows.start : rows.stop] for name, values in columns.items()}
