"""Columns that lie in a DuckDB relation. Short tables are fetched whole, in one query."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starhull.tables._database import Database, shrink_memory
from starhull.tables._grammar import is_missing
from starhull.tables._values import Source, Values, unescaped

# Up to here, a query for each column costs more than reading its cells in Python.
_SHORT_ROWS, _SHORT_CELLS = 2_000, 2_000_000
_LARGE_CELLS = 100_000_000
_WIDE_COLUMNS, _WIDE_MAX_ROWS, _BAND_COLUMNS = 500, 50_000, 100
_NATIVE = re.compile(r"U?(TINY|SMALL|BIG)?INT(EGER)?|FLOAT|DOUBLE|BOOLEAN|DATE|TIMESTAMP(_.*)?")
_DTYPES = {"VARCHAR": object, "DOUBLE": np.float64, "BIGINT": np.int64}
_EXACT = re.compile(r"U?HUGEINT|DECIMAL\(.*\)")
_NESTED = re.compile(r".*\]|(STRUCT|MAP|UNION)\(.*")


class Declared(NamedTuple):
    """What a file says of a column beyond its SQL type. `dtype` is that of counted ticks."""

    zone: str | None = None
    dtype: str | None = None
    is_categorical: bool = False


@dataclass(frozen=True)
class HeldColumn:
    """A column that is in memory."""

    values: Values

    def read(self, rows: range) -> Values:
        is_all = len(rows) == len(self.values.array)
        return self.values if is_all else self.values.take(slice(rows.start, rows.stop))


@dataclass(frozen=True)
class StoredColumn:
    """A column that is fetched whenever it is read."""

    database: Database
    relation: str
    column: str
    type: str
    declared: Declared

    @property
    def is_text(self) -> bool:
        """Whether its cells are fetched as text."""
        return self.expression.endswith("::VARCHAR")

    @property
    def expression(self) -> str:
        if self.type == "TIMESTAMP WITH TIME ZONE":
            return f"make_timestamp(epoch_us({self.column}))"
        if self.type in ("TIME", "TIME_NS", "TIME WITH TIME ZONE"):
            return f"to_microseconds(epoch_us({self.column}::TIME))"
        is_native = self.type == "INTERVAL" or _NATIVE.fullmatch(self.type)
        return self.column if is_native else f"{self.column}::VARCHAR"

    def read(self, rows: range, condition: str = "true") -> Values:
        """Text that does not meet the SQL `condition` is blank."""
        source = f"{self._source(rows)} AND {condition}"
        if not self.is_text or (len(rows) <= _SHORT_ROWS and condition == "true"):
            return self.convert(self._arrays(f"SELECT {self.expression} {source}")[0])
        texts = f"SELECT rowid AS row, {self.expression} AS cell {source} AND cell IS NOT NULL"
        self.database.execute(
            f"CREATE OR REPLACE TABLE levels AS SELECT DISTINCT cell FROM ({texts})"
        )
        [distinct] = self._arrays("SELECT cell FROM levels")
        at, found = self._arrays(
            f"SELECT row, levels.rowid FROM ({texts}) JOIN levels USING (cell)"
        )
        codes = np.full(len(rows), -1)
        codes[at - rows.start] = found
        return self._typed(Values("text", codes, distinct.tolist()))

    def plain_numbers(self, rows: range, decimal: str) -> tuple[NDArray[np.float64], Values] | None:
        """Cast the text that `float` reads, and return the other cells for the grammar.

        This only saves time: long columns are mostly such numbers, and mostly distinct.
        """
        if not self.is_text or len(rows) <= _SHORT_ROWS:
            return None
        first = self.read(rows[:_SHORT_ROWS]).distinct
        if first and all(cell[:1].isalpha() and not is_missing(cell) for cell in first):
            return None
        cell = plain = self.expression
        if decimal == "," and not _EXACT.fullmatch(self.type):
            plain = f"replace(replace({cell}, '.', 'x'), ',', '.')"
        # The cast would take 2024_01 and +-1 for numbers, and hide the leading zero of a code.
        # Comparisons spare most cells the pattern: only a space or a plus sorts before a minus.
        is_odd = (
            f"contains({cell}, '_') OR CASE WHEN {cell} < '-'"
            f" THEN regexp_matches({cell}, '^\\s*(0\\d|\\+-)')"
            f" ELSE {cell} >= '00' AND {cell} < '0:' END"
        )
        value = f"CASE WHEN {is_odd} THEN NULL ELSE try_cast({plain} AS DOUBLE) END"
        # Infinite numbers are left to the grammar, so that NaN here never hides a filled cell.
        values, is_other = self._arrays(
            "SELECT CASE WHEN isfinite(value) THEN value ELSE 'nan'::DOUBLE END,"
            f" isfinite(value) IS NOT true AND {self.column} IS NOT NULL"
            f" FROM (SELECT {self.column}, {value} AS value {self._source(rows)})"
        )
        if not is_other.any():
            return values, self._typed(Values("text", np.full(len(rows), -1), []))
        if np.isnan(values).all():
            return None
        return values, self.read(rows, f"isfinite({value}) IS NOT true")

    def convert(self, fetched: NDArray[Any]) -> Values:
        """Take what fetching `expression` gave."""
        array = np.ma.getdata(fetched)
        missing = np.ma.getmaskarray(fetched) if np.ma.is_masked(fetched) else None
        if dtype := "M8[D]" if self.type == "DATE" else self.declared.dtype:
            array = array.astype(dtype)
        zone = (self.declared.zone or "UTC") if self.type == "TIMESTAMP WITH TIME ZONE" else None
        return self._typed(Values.of_array(array, missing, zone))

    def _typed(self, values: Values) -> Values:
        is_binary = self.type == "BLOB" and any("\\x0" in cell for cell in values.distinct or ())
        if is_binary or _NESTED.fullmatch(self.type):
            return values.coded()._replace(kind="other")
        if self.type == "BLOB" and values.distinct:
            values = values._replace(distinct=list(map(unescaped, values.distinct)))
        kind = "number" if _EXACT.fullmatch(self.type) else values.kind
        is_period = (self.declared.dtype or "").startswith("M8")
        return values._replace(
            kind=kind, is_categorical=self.declared.is_categorical, is_period=is_period
        )

    def _source(self, rows: range) -> str:
        return f"FROM {self.relation} WHERE rowid >= {rows.start} AND rowid < {rows.stop}"

    def _arrays(self, query: str) -> list[Any]:
        return list(self.database.execute(query).fetchnumpy().values())


def stored_columns(
    database: Database, aliases: Sequence[str], declared: dict[str, Declared]
) -> tuple[int, list[Source]]:
    """Return the length of the relation `cells`, and its columns, whose names are `aliases`."""
    [(length,)] = database.execute("SELECT count(*) FROM cells").fetchall()
    is_short = length <= _SHORT_ROWS and length * len(aliases) <= _SHORT_CELLS
    result = database.execute("FROM cells" if is_short else "FROM cells LIMIT 0")
    types = [str(entry[1]) for entry in result.description]
    bands = {} if is_short else _split_wide_relation(database, aliases, length)
    columns = [
        StoredColumn(
            database, bands.get(alias, "cells"), alias, own, declared.get(alias, Declared())
        )
        for alias, own in zip(aliases, types, strict=True)
    ]
    if length * len(aliases) > _LARGE_CELLS:
        shrink_memory(database, len(aliases))
    if not is_short:
        return length, list(columns)
    fetched: Iterable[Any]
    if length and set(types) <= _DTYPES.keys():
        # As arrays, each column takes a fifth of a millisecond, however short it is.
        fetched = map(_as_array, zip(*result.fetchall(), strict=True), types)
    else:
        selection = ", ".join(column.expression for column in columns)
        fetched = database.execute(f"SELECT {selection} FROM cells").fetchnumpy().values()
    return length, [HeldColumn(c.convert(own)) for c, own in zip(columns, fetched, strict=True)]


def _as_array(cells: tuple[Any, ...], own: str) -> NDArray[Any]:
    if own != "BIGINT" or None not in cells:
        return np.array(cells, _DTYPES[own])
    return np.ma.array([cell or 0 for cell in cells], np.int64, mask=[c is None for c in cells])


def _split_wide_relation(database: Database, columns: Sequence[str], n_rows: int) -> dict[str, str]:
    """Name the relation to read each column from, if not the whole one.

    Planning a query takes time for every column of its relation, used or not. On a wide and short
    table that outweighs the reading, so it is copied into narrow ones.
    """
    relations: dict[str, str] = {}
    if len(columns) > _WIDE_COLUMNS and n_rows <= _WIDE_MAX_ROWS:
        for start in range(0, len(columns), _BAND_COLUMNS):
            band = columns[start : start + _BAND_COLUMNS]
            database.execute(f"CREATE TABLE cells_{start} AS SELECT {', '.join(band)} FROM cells")
            relations |= dict.fromkeys(band, f"cells_{start}")
    return relations
