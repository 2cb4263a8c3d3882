"""Read a range of cells of one column as numbers, dates or text, whatever format held them."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, option
from starhull.tables._database import Database, quoted
from starhull.tables._features import trimmed

# What stands for a missing number or date. Among text these are words like any other.
MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "\\n", "none", "missing"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "?", ".", "-", "--", "\u2013", "\u2014"),
)
_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = ("%d %b", "%d %B", "%b %d", "%B %d")
DATE_ORDERS = {"dmy": "%d %m", "mdy": "%m %d"}


class ParsedValues(NamedTuple):
    """Cells as floats: NaN where missing, and also where `bad` marks them as unreadable."""

    values: NDArray[np.float64]
    bad: NDArray[np.bool_]
    convention: str | None = None

    @property
    def share(self) -> float:
        """The fraction of filled cells that could be read."""
        good = int(np.count_nonzero(~np.isnan(self.values)))
        return good / max(1, good + int(np.count_nonzero(self.bad)))


def number_pattern(decimal: str) -> str:
    """Return the pattern of a number with this decimal mark, its thousands grouped or not."""
    group = "[, ']" if decimal == "." else "[. ']"
    whole = rf"\d*|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"[-+]?({whole})([{decimal}]\d*)?([eE][-+]?\d+)?"


@dataclass(frozen=True)
class Cells:
    """The cells of one column in `rows`, which count from 0."""

    database: Database
    name: str
    column: str
    type: str
    rows: range
    relation: str
    positions: NDArray[np.intp] | None  # Of the relation's rows in the table, if it lacks some.

    @property
    def is_numeric(self) -> bool:
        """Whether the source itself typed these cells as numbers or booleans."""
        return _NUMERIC_TYPE.fullmatch(self.type) is not None

    def within(self, rows: range) -> "Cells":
        return replace(self, rows=rows)

    def raw(self) -> NDArray[Any]:
        """Return the cells as the source holds them; missing ones are None, NaN or NaT."""
        is_plain = self.type == "DATE" or (
            self.type.startswith("TIMESTAMP") and " " not in self.type
        )
        is_plain |= self.is_numeric and "DECIMAL" not in self.type and "HUGE" not in self.type
        [cells] = self._fetch(self.column if is_plain else f"{self.column}::VARCHAR")
        values, missing = np.ma.getdata(cells), np.ma.getmaskarray(cells)
        if self.type == "DATE":
            values = values.astype("datetime64[D]")
        if missing.any():
            values = values.copy() if values.dtype.kind in "fM" else values.astype(object)
            values[missing] = None
        return values

    def identifiers(self) -> NDArray[np.object_]:
        """Return the cells as trimmed text, empty if missing. 7.0 is 7, but 007 is not."""
        text = f"trim(coalesce({self.column}::VARCHAR, ''))"
        whole = rf"regexp_replace({text}, '^(-?\d+)\.0+$', '\1')"
        return self._fetch(f"CASE WHEN contains({text}, '.') THEN {whole} ELSE {text} END")[0]

    def blanks(self) -> NDArray[np.bool_]:
        """Mark the cells that hold nothing but spaces."""
        return self._fetch(f"trim(coalesce({self.column}::VARCHAR, '')) = ''")[0]

    def levels(self) -> tuple[list[str], NDArray[np.intp]]:
        """Return the distinct texts, trimmed and sorted, and each cell's index; -1 if blank."""
        texts = f"SELECT rowid AS row, {self.column}::VARCHAR AS cell {self._source}"
        self.database.execute(
            f"CREATE OR REPLACE TABLE levels AS SELECT DISTINCT cell FROM ({texts})"
        )
        [distinct] = self._arrays("SELECT coalesce(cell, '') FROM levels")
        rows, found = self._arrays(
            f"SELECT row, levels.rowid FROM ({texts}) JOIN levels USING (cell)"
        )
        blank = ("", "nan", "-nan") if self.is_numeric else ("",)
        kept = [trimmed(text) for text in distinct]
        levels = sorted(set(kept).difference(blank))
        index = {text: code for code, text in enumerate(levels)}
        codes = np.full(len(self.rows), -1)
        codes[rows - self.rows.start] = np.array([index.get(text, -1) for text in kept])[found]
        return levels, codes

    def numbers(self, decimal: str | None) -> ParsedValues:
        """Read numbers. With no decimal mark given, the cells must show which one they use."""
        parsed = self._numbers(decimal or ".")
        if decimal or self.is_numeric or not self.any(f"contains({self.column}::VARCHAR, ',')"):
            return parsed
        remedy = (
            "could have a decimal point or a decimal comma. Pass "
            f"{option('decimal', '.')} or {option('decimal', ',')}"
        )
        return self._better_parse(parsed, self._numbers(","), remedy)

    def dates(self, order: str | None) -> ParsedValues:
        """Read dates as days since 1970 in UTC. With no order given, the cells must show it."""
        self.database.execute("SET TimeZone = 'UTC'")
        parsed = self._dates(order or "dmy")
        if order or not self.has_order():
            return parsed._replace(convention=order)
        remedy = (
            "could be day first or month first. Pass "
            f"{option('date_order', 'dmy')} or {option('date_order', 'mdy')}"
        )
        return self._better_parse(parsed, self._dates("mdy"), remedy)

    def has_order(self) -> bool:
        """Tell whether some cell starts with a number that is a day or a month."""
        return self.any_match(r"^[\s\p{Zs}]*\d\d?[-/.]\d")

    def any(self, condition: str) -> bool:
        """Tell whether some cell meets an SQL condition."""
        query = f"SELECT 1 {self._source} AND {condition} LIMIT 1"
        return bool(self.database.execute(query).fetchall())

    def any_match(self, pattern: str) -> bool:
        """Tell whether a regular expression occurs in some cell."""
        return self.any(f"regexp_matches({self.column}::VARCHAR, {quoted(pattern)})")

    def first(self, marked: NDArray[np.bool_]) -> str:
        """Name the first marked cell, for a message."""
        row = self.rows[int(marked.argmax())]
        [[text]] = self.within(range(row, row + 1))._fetch(f"{self.column}::VARCHAR")
        row = row if self.positions is None else int(self.positions[row])
        return f"{text[:40]!r} in row {row + 1:,} under the header {self.name!r}"

    def _better_parse(self, one: ParsedValues, other: ParsedValues, remedy: str) -> ParsedValues:
        differ = np.abs(one.values - other.values) > 0
        if one.share == other.share > 0.5 and differ.any():
            raise InputError(f"{self.first(differ)} {remedy} to say which.")
        return other if other.share > one.share else one

    def _numbers(self, decimal: str) -> ParsedValues:
        if self.is_numeric:
            return self._cast(f"{self.column}::DOUBLE")
        cell = f"{self.column}::VARCHAR"
        # Casting would take 2024_01 for a number.
        plain = cell if decimal == "." else f"replace(replace({cell}, '.', 'x'), ',', '.')"
        quick = f"CASE WHEN NOT contains({cell}, '_') THEN try_cast({plain} AS DOUBLE) END"
        parsed = self._cast(quick)
        if parsed.bad.any():
            # Casting again to pass over the plain numbers pays only if they are many.
            condition = f"{quick} IS NULL" if parsed.share > 0.1 else "true"
            rest = self._parse(self._formatted_number(decimal), condition)
            parsed = ParsedValues(
                np.where(parsed.bad, rest.values, parsed.values), parsed.bad & rest.bad
            )
        return parsed._replace(convention=decimal)

    def _formatted_number(self, decimal: str) -> str:
        """SQL for true and false, and for numbers as spreadsheets show them: ($1,200.50), 12%."""
        bare = f"replace(replace({self._text}, '\u2212', '-'), '\u2019', '''')"
        bare = rf"regexp_replace({bare}, ' ?\p{{Sc}} ?| ?%$', '', 'g')"
        bare = rf"regexp_replace({bare}, '^\((.*)\)$|^(.*)-$', '-\1\2')"
        digits = f"replace(regexp_replace({bare}, '[^-+0-9eE{decimal}]', '', 'g'), ',', '.')"
        percent = f"CASE WHEN suffix({self._text}, '%') THEN 'e-2' ELSE '' END"
        return (
            f"CASE WHEN NOT regexp_matches({self.column}::VARCHAR, '\\d')"
            f" THEN CASE lower({self._text}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
            f" WHEN regexp_full_match({bare}, {quoted(number_pattern(decimal))})"
            f" THEN try_cast({digits} || {percent} AS DOUBLE) END"
        )

    def _dates(self, order: str) -> ParsedValues:
        formats = [
            f"{day} {year}{time}"
            for day in (DATE_ORDERS[order], *_NAMED_MONTHS)
            for year in ("%y", "%Y")
            for time in _TIMES
        ]
        text = self._text
        spaced = f"regexp_replace({text}, '[-/., ]+', ' ', 'g')"
        # A short year needs slashes, a month's name or padding: 1.2.10 is a version.
        shape = r"^(\d\d?/\d\d?/|\d\d[-.]\d\d[-.]|\d\d?[-.]\d\d?[-.]\d\d|\d\d?\W+\pL{3,9}\W+"
        shape += r"|\pL{3,9}\W+\d\d?\W+)\d\d"
        seconds = (
            rf"CASE WHEN regexp_matches({text}, '^\d{{4}}[-/.]\d\d?[-/.]\d')"
            rf" THEN epoch(try_cast(regexp_replace({text}, '^(\d+)\.(\d+)\.', '\1-\2-')"
            " AS TIMESTAMPTZ))"
            f" WHEN regexp_matches({text}, '{shape}')"
            f" THEN epoch(try_strptime({spaced}, {formats})) END"
        )
        return self._parse(f"{seconds} / 86400")._replace(convention=order)

    def _cast(self, value: str) -> ParsedValues:
        values, bad = self._arrays(
            "SELECT CASE WHEN isfinite(value) THEN value ELSE 'nan'::DOUBLE END,"
            f" value IS NULL AND {self.column} IS NOT NULL"
            f" FROM (SELECT {self.column}, {value} AS value {self._source})"
        )
        return ParsedValues(values, bad)

    def _parse(self, value: str, condition: str = "true") -> ParsedValues:
        """Evaluate a costly expression once for each distinct cell that meets `condition`."""
        is_missing = f"lower({self._text}) IN ({', '.join(map(quoted, MISSING))})"
        cell = f"{self.column}::VARCHAR AS {self.column}"
        rows, values, bad = self._arrays(
            f"WITH parsed AS MATERIALIZED (SELECT {self.column}, {value} AS value, {is_missing}"
            f" AS missing FROM (SELECT DISTINCT {cell} {self._source} AND {condition}))"
            " SELECT row, CASE WHEN isfinite(value) THEN value ELSE 'nan'::DOUBLE END,"
            " value IS NULL AND NOT missing"
            f" FROM (SELECT rowid AS row, {cell} {self._source}) JOIN parsed USING ({self.column})"
        )
        parsed = ParsedValues(np.full(len(self.rows), np.nan), np.zeros(len(self.rows), dtype=bool))
        parsed.values[rows - self.rows.start], parsed.bad[rows - self.rows.start] = values, bad
        return parsed

    @property
    def _text(self) -> str:
        return rf"trim(regexp_replace({self.column}::VARCHAR, '[\s\p{{Zs}}]', ' ', 'g'))"

    @property
    def _source(self) -> str:
        rows = f"rowid >= {self.rows.start} AND rowid < {self.rows.stop}"
        return f"FROM {self.relation} WHERE {rows}"

    def _fetch(self, expression: str) -> list[Any]:
        return self._arrays(f"SELECT {expression} {self._source}")

    def _arrays(self, query: str) -> list[Any]:
        return list(self.database.execute(query).fetchnumpy().values())
