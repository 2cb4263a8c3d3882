"""Reading any table's columns as a schema prescribes. No cell's value depends on another cell."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, listing, option, warn
from starhull.graph import with_texts
from starhull.tables._cells import Cells, ParsedValues
from starhull.tables._dates import Dates
from starhull.tables._exposure import check_exposure
from starhull.tables._features import (
    UNSEEN,
    Codebook,
    ColumnEncoding,
    Feature,
    column_encodings,
    encoding_graph,
)
from starhull.tables._frame import FrameColumn
from starhull.tables._free_text import text_positions
from starhull.tables._grammar import TIME
from starhull.tables._parsed import ParsedTable
from starhull.tables._table import Table, row_batches
from starhull.tables._values import text_of

Floats = NDArray[np.float64]
_Batch = tuple[Floats, dict[str, NDArray[Any]]]
_ORDERS = {"dmy": "day first", "mdy": "month first"}
_MARKS = {".": "point", ",": "comma"}


class Doubts:
    """Cells that were read, but may mean something else. Each kind gives one warning."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def add(self, cells: Cells, marked: NDArray[np.bool_], doubt: str) -> None:
        if marked.any():
            if doubt not in self._first:
                self._first[doubt] = cells.first(marked)
            self._counts[doubt] += int(np.count_nonzero(marked))

    def __bool__(self) -> bool:
        return bool(self._first)

    def warn(self) -> None:
        for doubt, first in self._first.items():
            others = self._counts[doubt] - 1
            warn(f"{first}{f' (and {others:,} more like it)' if others else ''} {doubt}")


class ColumnReader:
    """Reads the columns that some features come from. `graph` turns them into those features."""

    def __init__(self, features: Sequence[Feature], decimal: str | None) -> None:
        self.columns = column_encodings(features)
        self.graph, self._decimal = encoding_graph(self.columns), decimal
        self.names = [column.first.name for column in self.columns]
        # A new text is read by its words, and a new entity is what the model was validated on.
        self.open_ended = {f.name for f in features if f.is_text or f.is_entity}
        self._optional = {feature.name for feature in features if feature.is_optional}

    def needed_from(self, table: Table, *others: str) -> list[str]:
        """The headers to parse. It finds them in another case too, and refuses a missing one."""
        return table.match(list(dict.fromkeys([*others, *self.names])), self._optional)

    def read(
        self, table: Table | ParsedTable, keep: Sequence[str] = (), texts: list[str] | None = None
    ) -> Iterator[_Batch]:
        """Batches of a matrix with a column for each of `columns`, and of the `keep` columns.

        Each batch has its own list of texts, unless one is given for all.
        """
        if isinstance(table, ParsedTable):
            yield from self._batches(table, keep, texts)
            return
        names = self.needed_from(table)
        # A row of totals is often marked in the first column.
        with table.parse(table.in_order([*table.names[:1], *names, *keep])) as parsed:
            if len(parsed) > 1 and (row := parsed.totals_row()) is not None:
                warn(
                    f"Row {row + 1:,} under the header seems to hold totals, and was predicted "
                    "like any other. Delete it, or ignore its prediction."
                )
            yield from self._batches(parsed, keep, texts)

    def _batches(
        self, parsed: ParsedTable, keep: Sequence[str], shared_texts: list[str] | None
    ) -> Iterator[_Batch]:
        unseen: Counter[str] = Counter()
        blank_rows, doubts = 0, Doubts()
        if absent := sorted(self._optional.difference(parsed.columns)):
            warn(
                f"{parsed.table.label} has no column {listing(absent)}, which the model uses. It "
                "counts as blank, so predictions are less accurate."
            )
        for rows in row_batches(range(len(parsed)), len(self.columns) + len(keep)):
            by_column = np.full((len(self.columns), len(rows)), np.nan)
            texts = [] if shared_texts is None else shared_texts
            for position, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
                if name in absent:
                    continue
                cells = Cells(name, parsed.columns[name], rows, parsed.kept)
                if column.first.is_text:
                    by_column[position] = text_positions(*cells.levels(), texts)
                else:
                    by_column[position] = self._values(cells, column, parsed.table, doubts)
            is_missing = ~np.isfinite(by_column)
            for position, column in enumerate(self.columns):
                if column.vocabulary and (is_unseen := by_column[position] == UNSEEN).any():
                    unseen[column.first.name] += int(np.count_nonzero(is_unseen))
                    is_missing[position] |= is_unseen
            blank_rows += int(is_missing.all(axis=0).sum())
            kept = {name: parsed[name].within(rows).raw() for name in keep}
            yield with_texts(np.ascontiguousarray(by_column.T), texts), kept
        for name in self.open_ended:
            unseen.pop(name, None)
        doubts.warn()
        if blank_rows and len(self.columns) > 2:  # With one or two, such a row is ordinary.
            warn(
                f"Rows with none of the model's columns filled were predicted too: {blank_rows:,}."
            )
        warn_of_unseen(unseen)

    def _values(self, cells: Cells, column: ColumnEncoding, table: Table, doubts: Doubts) -> Floats:
        feature = column.first
        if feature.is_date:
            return read_dates(cells, feature, table.date_order or feature.date_order, doubts)
        if column.vocabulary:
            return look_up(cells, column.codebook)
        decimal = table.decimal or feature.decimal or self._decimal
        values = read_numbers(cells, decimal, feature.unit, doubts)
        if feature.sign is not None:
            _check_sign(cells, values, feature.sign, doubts)
        if feature.is_exposure:
            check_exposure(cells, values)
        return values


def warn_of_unseen(unseen: Mapping[str, int]) -> None:
    if unseen:
        counts = ", ".join(f"{count:,} in {name!r}" for name, count in unseen.items())
        warn(f"Categories unseen in training, or too rare there, count as missing: {counts}.")


def _check_sign(cells: Cells, values: Floats, sign: str, doubts: Doubts) -> None:
    signs = cells.signs()
    doubt = f"has another sign than the fitted {sign}, and was not converted."
    doubts.add(cells, (signs != "") & (signs != sign), doubt)
    if sign == "%":
        doubt = "has no %, so it counts as over 100%. For five percent, write 5% or 0.05."
        doubts.add(cells, (signs == "") & (np.abs(values) > 1), doubt)


def read_numbers(cells: Cells, decimal: str | None, unit: str | None, doubts: Doubts) -> Floats:
    """Read with the fitted mark. A cell that only the other mark can read takes that one."""
    is_in_frame = isinstance(cells.source, FrameColumn)
    if is_in_frame and unit != TIME:
        typed = cells.values
        if typed.kind == "number" and typed.distinct is None:
            return typed.floats()
    parsed = cells.numbers(mark := decimal or ".", unit)
    if not parsed.bad.any() and decimal:
        return parsed.values
    # Format 1 took the durations of Parquet files for plain numbers, in whatever unit.
    is_timed = unit is None and not is_in_frame and parsed.bad.any() and cells.type.kind == "time"
    if is_timed and cells.values.distinct is None:
        doubt = "is a duration, but the model knows no unit for it, and took the file's own."
        doubts.add(cells, parsed.bad, f"{doubt} Fit again on durations.")
        return np.where(parsed.bad, cells.values.array.astype(np.int64), np.nan)
    # It also took their periods for counts since 1970.
    if unit is None and parsed.bad.any() and cells.type.is_period:
        doubt = "is a period, but the model takes numbers, so it was counted from 1970."
        doubts.add(cells, parsed.bad, f"{doubt} Fit again on periods.")
        return np.where(parsed.bad, cells.values.array.astype(np.int64), np.nan)
    if not parsed.bad.any() and not cells.has_commas():
        return parsed.values
    other = cells.numbers(other_mark := "," if mark == "." else ".", unit)
    if decimal is None and cells.has_commas():
        is_open = np.abs(parsed.values - other.values) > 0
        if (is_open := is_open & np.array(["," in text for text in cells.texts()])).any():
            raise cells.open_decimal(is_open)
    kind = {None: "a number", TIME: "a time or a duration"}.get(unit, f"a number of {unit}")
    values = np.where(parsed.bad, other.values, parsed.values)
    values_or_error(cells, ParsedValues(values, parsed.bad & other.bad), kind)
    doubts.add(
        cells,
        parsed.bad,
        f"has a decimal {_MARKS[other_mark]}, and was read so. Cells that fit both marks were read "
        f"with a decimal {_MARKS[mark]}: pass {option('decimal', other_mark)} if that is wrong.",
    )
    return values


def read_dates(cells: Cells, feature: Feature, order: str | None, doubts: Doubts) -> Floats:
    dates = Dates.of(cells.values)
    days = dates.days(order, feature.years, feature.zone)
    values_or_error(cells, ParsedValues(days, dates.bad), "a date")
    if dates.is_open.any() and order:
        other = "mdy" if order == "dmy" else "dmy"
        doubts.add(
            cells,
            dates.contradicts(order),
            f"can only be {_ORDERS[other]}, and was read so. Dates that fit both orders were read "
            f"{_ORDERS[order]}: pass {option('date_order', other)} if that is wrong.",
        )
    elif dates.is_open.any():
        if dates.is_ambiguous.any():
            raise cells.open_order(dates.is_ambiguous)
        doubt = "was read with the year last, but may start with it. Write years with four digits."
        doubts.add(cells, dates.may_start_with_year(), doubt)
    if dates.is_short.any():
        doubt = "leaves its century open. Write years with four digits."
        doubts.add(cells, dates.doubtful_century(feature.years), doubt)
    if not np.isnan(dates.offset).all():
        doubt = (
            "has a time zone, but the model knows none, so it was read in UTC. If the model was "
            "fitted on local times with no zone, give these without one too."
        )
        if feature.zone:
            doubt = (
                f"is not at the fitted offset from UTC, {feature.zone}, so its local time is a "
                "guess. Give local times with no zone, or fit on a column with a named zone."
            )
        doubts.add(cells, dates.doubtful_zone(feature.zone), doubt)
    return days


def values_or_error(cells: Cells, parsed: ParsedValues, kind: str) -> Floats:
    """Return the values, unless some cell could not be read as `kind`."""
    if parsed.bad.any():
        raise InputError(
            f"{cells.first(parsed.bad)} is not {kind}, as it was in training. Correct or empty "
            "the cell."
        )
    return parsed.values


def look_up(cells: Cells, codebook: Codebook) -> Floats:
    values = cells.values.coded()
    codes = (codebook[c if type(c) is str else text_of(c)] for c in values.distinct or ())
    return np.array([*codes, np.nan])[values.array]
