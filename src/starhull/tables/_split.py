"""Part a table's rows, so that nothing read from one part depends on the other."""

from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError
from starhull.tables._table import Table
from starhull.tables._training import _totals_row

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def data_rows(table: Table, names: Sequence[str]) -> NDArray[np.bool_]:
    """Mark every row above a row of totals, as the named columns show it."""
    with table.load(names) as cells:
        columns = list(cells.values())
        n_rows, totals = len(columns[0].rows), _totals_row(columns)
    return np.arange(n_rows) < (n_rows if totals is None else totals)


def filled_rows(table: Table, target: str, rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark those of the marked rows that have a target. Among numbers, NA is none."""
    with table.load([target]) as cells:
        parsed = cells[target].numbers(table.decimal([cells[target]]) or ".")
        is_text = (parsed.bad & rows).any()
        return rows & ~(cells[target].blanks() if is_text else np.isnan(parsed.values))


def draw_rows(
    rows: NDArray[np.bool_], fraction: float, seed: int, noun: str = "rows"
) -> NDArray[np.bool_]:
    """Mark a fraction of the marked rows. No cell has a say: stratifying would void a bound."""
    positions = np.flatnonzero(rows)
    count = round(fraction * len(positions))
    if not 0 < count < len(positions):
        raise InputError(
            f"--holdout {fraction:g} would hold out {count:,} of {len(positions):,} {noun}. "
            "Choose a fraction that leaves some both to fit and to certify."
        )
    drawn = np.zeros(len(rows), dtype=bool)
    # A stream of its own, since the folds are dealt from the bare seed.
    drawn[np.random.default_rng([seed, 1]).choice(positions, count, replace=False)] = True
    return drawn


def only_rows(table: Table, kept: NDArray[np.bool_]) -> Table:
    """The table with every other row emptied. Rows keep their numbers, for messages."""
    if kept.all():
        return table
    view = copy(table)
    view._source = _Emptied(table._source, kept)
    return view


class _Emptied:
    def __init__(self, source: Any, kept: NDArray[np.bool_]) -> None:
        self._source = source
        self._bits = np.where(kept, b"1", b"0").tobytes().decode()

    def load(self, database: "DuckDBPyConnection", selection: str) -> None:
        self._source.load(database, selection)
        cells = ", ".join(f"CASE WHEN kept THEN {c} END AS {c}" for c in selection.split(", "))
        database.execute(
            f"CREATE OR REPLACE TABLE cells AS SELECT {cells}"
            " FROM (SELECT *, get_bit($bits::BIT, rowid::INT) = 1 AS kept FROM cells)",
            {"bits": self._bits},
        )
