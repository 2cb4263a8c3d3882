"""A table's cells after parsing. Every reading and every subset of rows starts from these."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, option
from starhull.tables._cells import Cells, number_pattern
from starhull.tables._database import Database, quoted

if TYPE_CHECKING:
    from starhull.tables._table import Table

_DECIMAL_SAMPLE_ROWS = 500
_WIDE_COLUMNS, _WIDE_MAX_ROWS, _BAND_COLUMNS = 500, 50_000, 100
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class ParsedTable:
    """Some columns of `table`, by header, as they lie in one relation of a DuckDB database."""

    table: "Table"
    relation: str
    columns: dict[str, Cells]
    notes: tuple[str, ...] = ()

    @classmethod
    def of_relation(
        cls,
        table: "Table",
        database: Database,
        relation: str,
        aliases: dict[str, str],
        positions: np.ndarray | None = None,
    ) -> Self:
        """`aliases` gives each header's name in SQL, in the order of the relation's columns."""
        [(length,)] = database.execute(f"SELECT count(*) FROM {relation}").fetchall()
        types = [
            str(entry[1]) for entry in database.execute(f"FROM {relation} LIMIT 0").description
        ]
        bands = _split_wide_relation(database, relation, list(aliases.values()), length)
        columns = {
            name: Cells(database, name, alias, type_, range(length), bands[alias], positions)
            for (name, alias), type_ in zip(aliases.items(), types, strict=True)
        }
        return cls(table, relation, columns, tuple(table.notes))

    def __getitem__(self, name: str) -> Cells:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self._first.rows)

    def take(self, kept: NDArray[np.bool_]) -> "ParsedTable":
        """The marked rows alone, so that nothing read from them depends on the others."""
        if kept.all():
            return self
        database, relation = self._first.database, f"rows_{uuid4().hex}"
        bits = np.where(kept, b"1", b"0").tobytes().decode()
        database.execute(
            f"CREATE TABLE {relation} AS FROM {self.relation} WHERE CASE WHEN rowid < {len(kept)}"
            f" THEN get_bit('{bits}'::BIT, rowid::INT) = 1 END"
        )
        aliases = {name: cells.column for name, cells in self.columns.items()}
        found = self.of_relation(self.table, database, relation, aliases, self.positions[kept])
        return replace(found, notes=self.notes)

    @property
    def positions(self) -> np.ndarray:
        """Each row's position in the table, from 0."""
        return np.arange(len(self)) if self._first.positions is None else self._first.positions

    def blank_rows(self) -> NDArray[np.bool_]:
        return np.logical_and.reduce([cells.blanks() for cells in self.columns.values()])

    def without_totals(self) -> "ParsedTable":
        """Drop a closing row that starts with a word like Total, and any footnotes under it."""
        if not len(self):
            raise InputError(
                f"{self.table.label} has a header but no rows. Give a table with data."
            )
        if (row := self._totals_row()) is None:
            return self
        note = f"Left out row {row + 1:,} under the header: it holds totals."
        columns = {name: cells.within(range(row)) for name, cells in self.columns.items()}
        return replace(self, columns=columns, notes=(*self.notes, note))

    def decimal(self, names: Iterable[str]) -> str | None:
        """The decimal mark: the one given, else the one that these columns' first rows show."""
        texts = [self[name].column for name in names if self[name].type == "VARCHAR"]
        if self.table.decimal or not texts:
            return self.table.decimal
        point, comma = (
            f"regexp_full_match(trim(cell), {quoted(number_pattern(mark))})::INT" for mark in ".,"
        )
        query = (
            f"SELECT coalesce(sum({point} - {comma}), 0) FROM (SELECT unnest([{', '.join(texts)}])"
            f" AS cell FROM {self.relation} WHERE rowid < {_DECIMAL_SAMPLE_ROWS})"
        )
        [(lead,)] = self._first.database.execute(query).fetchall()
        return None if lead == 0 else "." if lead > 0 else ","

    def refuse_grouping_points(self, names: Iterable[str]) -> None:
        """For a table that shows no decimal mark. Semicolons hint that 1.234 is over a thousand."""
        for name in names if self.table.has_semicolons else ():
            first = self[name].within(self[name].rows[:_DECIMAL_SAMPLE_ROWS])
            if first.any_match(r"^\s*[-+]?[1-9]\d?\d?\.\d{3}\s*$"):
                raise InputError(
                    f"The points in {name!r} could mark decimals or thousands. Pass "
                    f"{option('decimal', '.')} or {option('decimal', ',')} to name the decimal "
                    "mark."
                )

    @property
    def _first(self) -> Cells:
        return next(iter(self.columns.values()))

    def _totals_row(self) -> int | None:
        """A word like Total counts only if no row above starts with it too."""
        database = self._first.database
        texts = [f"{cells.column}::VARCHAR" for cells in self.columns.values()]
        query = (
            f"SELECT rowid, {', '.join(texts)} FROM {self.relation} WHERE rowid >= {len(self) - 20}"
        )
        for row, *cells in reversed(database.execute(query).fetchall()):
            word, *others = [text for cell in cells if (text := (cell or "").strip())] or [""]
            if _TOTAL.fullmatch(word):
                first = ", ".join(f"nullif(trim({text}), '')" for text in texts)
                above = f"FROM {self.relation} WHERE rowid < {row} AND coalesce({first}) = '{word}'"
                return None if database.execute(f"SELECT 1 {above} LIMIT 1").fetchall() else row
            if others and word.lower() not in ("average", "mean"):
                break
        return None


def _split_wide_relation(
    database: Database, relation: str, columns: list[str], n_rows: int
) -> dict[str, str]:
    """Name the relation to read each column from.

    Planning a query takes time for every column of its relation, used or not. On a wide and short
    table that outweighs the reading, so it is copied into narrow ones.
    """
    relations = dict.fromkeys(columns, relation)
    if len(columns) > _WIDE_COLUMNS and n_rows <= _WIDE_MAX_ROWS:
        for start in range(0, len(columns), _BAND_COLUMNS):
            band = columns[start : start + _BAND_COLUMNS]
            database.execute(
                f"CREATE TABLE {relation}_{start} AS SELECT {', '.join(band)} FROM {relation}"
            )
            relations |= dict.fromkeys(band, f"{relation}_{start}")
    return relations
