"""Reading any table's columns as a schema prescribes. No cell's value depends on another cell."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, listing, option, warn
from starhull.graph import with_texts
from starhull.tables._cells import Cells, describe_doubt
from starhull.tables._codebook import UNSEEN, Codebook, answer_of, is_finite_number
from starhull.tables._dates import Dates
from starhull.tables._features import (
    TRUE_OR_FALSE,
    ColumnEncoding,
    Feature,
    blanking,
    column_encodings,
    encoding_graph,
)
from starhull.tables._grammar import TIME
from starhull.tables._missing import NO_MARK, FarCodes, qualifier_codes, value_of
from starhull.tables._roles import check_exposure
from starhull.tables._table import ParsedTable, Table, row_batches
from starhull.tables._values import Floats, Mask, text_of

_Batch = tuple[Floats, dict[str, NDArray[Any]]]
_ORDERS = {"dmy": "day first", "mdy": "month first"}
_MARKS = {".": "point", ",": "comma"}
_CELLS_NAMED = 4  # For each fault, so that the error stays short.
_FAULTS_NAMED = 10


class BadCells(dict[tuple[str, str], list[str]]):
    """The cells that no prediction can be made from, gathered into one error.

    For each column and fault it has a line about the first cell, and then the next few cells.
    """

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], int] = {}

    def add(self, cells: Cells, marked: Mask, words: str, *, may_be_blank: bool = False) -> None:
        """`words` follow a cell's name, and give the cause and the remedy."""
        if not marked.any():
            return
        examples = self.setdefault(fault := (cells.name, words), [])
        self._counts[fault] = self._counts.get(fault, 0) + int(marked.sum())
        for text, row in map(cells.locate, np.flatnonzero(marked)[: _CELLS_NAMED - len(examples)]):
            cell = f"{text!r} in row {row:,}"
            hint = f" If it stands for a blank, pass {option('missing', text)}." * may_be_blank
            examples.append(cell if examples else f"{cells.first(marked)} {words}{hint}")

    def refuse(self) -> None:
        """Raise an InputError, if there are any."""
        lines = []
        for fault, (line, *others) in self.items():
            if n_unnamed := self._counts[fault] - 1 - len(others):
                others.append(f"and {n_unnamed:,} more")
            lines.append(f"{line} So too: {', '.join(others)}." if others else line)
        if n_others := len(lines[_FAULTS_NAMED:]):
            lines[_FAULTS_NAMED:] = [f"Faults that are not listed: {n_others:,}."]
        if lines:
            raise InputError("\n".join(lines))


class ColumnReader:
    """Reads the columns that some features come from. `graph` turns them into those features.

    `headers` are those of the training table, and `missing` its marks for a blank.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        headers: Sequence[str],
        decimal: str | None,
        missing: Sequence[str],
    ) -> None:
        self.columns = column_encodings(features)
        self.graph, self.decimal, self.missing = encoding_graph(self.columns), decimal, missing
        self._headers, self.names = headers, [column.first.name for column in self.columns]
        # A new text is read by its words, and a new entity is what the model was validated on.
        self.open_ended = {f.name for f in features if f.is_text or f.is_entity}
        self.far_codes = [
            FarCodes.outside(f.extremes[0], f.extremes[1], f.is_date)
            if f.extremes and not f.is_entity and NO_MARK not in missing
            else FarCodes()
            for f in (column.first for column in self.columns)
        ]

    def needed_from(self, table: Table, *others: str) -> list[str]:
        """The headers to parse. It finds them in another case too, and refuses a missing one.

        The table also takes on the fit's marks for a blank.
        """
        names = table.match(list(dict.fromkeys([*others, *self.names])))
        table.read_as_fitted(self.names, self._headers, self.missing, self.decimal)
        return names

    def read(
        self,
        table: Table | ParsedTable,
        keep: Sequence[str] = (),
        texts: list[str] | None = None,
        *,
        refuses_codes: bool = True,
    ) -> Iterator[_Batch]:
        """Batches of a matrix with a column for each of `columns`, and of the `keep` columns.

        Each batch has its own list of texts, unless one is given for all. From the first batch
        with a bad cell none is yielded, and one error lists those of the whole table.
        """
        if isinstance(table, Table):
            with table.parse([*self.needed_from(table), *keep]) as parsed:
                parsed.refuse_totals(self._knows)
                yield from self.read(parsed, keep, texts, refuses_codes=refuses_codes)
            return
        unseen: Counter[str] = Counter()
        other_offsets: dict[str, str | None] = {}
        blank_rows, bad, options = 0, BadCells(), table.table
        for rows in row_batches(range(len(table)), len(self.columns) + len(keep)):
            by_column = np.empty((len(self.columns), len(rows)))
            batch_texts = [] if texts is None else texts
            for position, column in enumerate(self.columns):
                feature, source = column.first, table.columns[column.first.name]
                cells = Cells(feature.name, source, rows, table.chosen, table.marks)
                if feature.qualifiers:
                    cells = cells.rewritten(partial(value_of, column.qualifiers))
                if feature.is_text:
                    values = cells.text_positions(batch_texts)
                elif feature.is_qualifier:
                    values = qualifier_codes(cells.values, column.codebook)
                elif feature.is_date:
                    values, is_guess = read_dates(cells, feature, options.date_order, bad)
                    other_offsets |= {feature.name: feature.zone} if is_guess else {}
                elif column.vocabulary:
                    values = _read_categories(cells, column, bad)
                    if feature.name not in self.open_ended:
                        unseen[feature.name] += int(np.count_nonzero(values == UNSEEN))
                else:
                    decimal = options.decimal or feature.decimal or self.decimal
                    values = _read_quantities(cells, feature, decimal, bad)
                if refuses_codes and cells.may_hold_codes:
                    _check_codes(cells, values, feature, self.far_codes[position], bad)
                by_column[position] = values
            if not bad:
                blank_rows += int(np.isnan(by_column).all(axis=0).sum())
                copies = {name: table[name].within(rows).raw() for name in keep}
                yield with_texts(np.ascontiguousarray(by_column.T), batch_texts), copies
        bad.refuse()
        for name, zone in other_offsets.items():
            # The warning names no cell, or a service would collect a new one for each request.
            warn(
                f"Some times in {name!r} are not at the fitted offset from UTC, {zone}, so their "
                "local time may be an hour off. Give local times with no zone, or fit on a column "
                "with a named zone."
            )
        if blank_rows and len(self.columns) > 2:  # With one or two, such a row is ordinary.
            warn(
                f"Rows with none of the model's columns filled were predicted too: {blank_rows:,}."
            )
        # Validation met rare categories too, so only more of them than that deserve a warning.
        usual = {c.first.name: c.first.unnamed_share or 0 for c in self.columns if c.vocabulary}
        warn_of_unseen(
            {name: n for name, n in unseen.items() if n > usual[name] * len(table) + 1e-6}
        )

    def _knows(self, name: str, label: str) -> bool:
        """Whether the model takes a label such as Total for an ordinary value of this column."""
        return name in self.names and self.columns[self.names.index(name)].codebook[label] != UNSEEN


def _read_quantities(cells: Cells, feature: Feature, decimal: str | None, bad: BadCells) -> Floats:
    typed = None if cells.source.is_stored or feature.unit == TIME else cells.values
    if typed and typed.kind == "number" and typed.distinct is None and feature.sign != "%":
        values = typed.floats()  # A short frame is spared the checks for text.
    elif feature.takes_ticks and cells.source.is_stored and _are_ticks(cells):
        ticks = cells.values.array
        values = np.where(np.isnat(ticks), np.nan, ticks.astype(np.int64))
    else:
        if feature.two_values and cells.extended_numbers(decimal or ".").bad.any():
            cells = cells.rewritten(_as_boolean)
        values = _parse_numbers(cells, decimal, feature.unit, bad, feature.is_boolean)
        _check_signs(cells, values, feature, bad)
    if feature.is_boolean:
        is_other = np.isfinite(values) & (values != 0) & (values != 1)
        is_other &= ~np.isin(values, np.array(feature.missing_codes or (), float))
        bad.add(cells, is_other, _describe_unreadable(TRUE_OR_FALSE), may_be_blank=True)
    if feature.is_exposure:
        if not bad:  # An unreadable cell would be taken for a blank.
            check_exposure(cells, values)
    elif (is_infinite := np.isinf(values)).any():
        is_new = is_infinite & ~np.isin(values, np.array(feature.missing_codes or (), float))
        words = "is infinite, as no cell was in training. Correct or empty the cell."
        bad.add(cells, is_new, words, may_be_blank=True)
    return values


def read_dates(
    cells: Cells, feature: Feature, stated_order: str | None, bad: BadCells
) -> tuple[Floats, bool]:
    """The days since 1970, and whether the local time of any is a guess."""
    dates = Dates.of(cells.values, stated_order or feature.date_order)
    order = next((o for o in (stated_order, feature.date_order) if o in _ORDERS), None)
    bad.add(cells, dates.bad, _describe_unreadable("a date"), may_be_blank=True)
    if order and dates.is_open.any():
        other = "mdy" if order == "dmy" else "dmy"
        words = (
            f"can only be {_ORDERS[other]}, but dates are being read {_ORDERS[order]}. Correct "
            f"it or, if all are written so, pass {option('date_order', other)}."
        )
        bad.add(cells, dates.contradicts(order), words)
    elif dates.is_open.any():
        bad.add(cells, is_open_year := dates.may_start_with_year(), describe_doubt("year"))
        bad.add(cells, dates.is_ambiguous & ~is_open_year, describe_doubt("order"))
    if dates.is_short.any() and not bad:
        words = "leaves its century open. Write years with four digits."
        bad.add(cells, dates.doubtful_century(feature.years), words)
    is_doubtful = dates.doubtful_zone(feature.zone)
    if not (feature.zone or feature.takes_any_zone):
        words = (
            "has a time zone, but the fitted times had none. Give it with no zone, on the "
            "clocks that those were on."
        )
        bad.add(cells, is_doubtful, words)
    days = dates.days(order, feature.years, feature.zone)
    return days, bool(feature.zone and is_doubtful.any())


def warn_of_unseen(unseen: Mapping[str, int]) -> None:
    if unseen:
        counts = ", ".join(f"{count:,} in {name!r}" for name, count in unseen.items())
        warn(f"Categories unseen in training, or seen only once there, count as missing: {counts}.")


def _are_ticks(cells: Cells) -> bool:
    """Whether these are durations or periods, which Parquet stores as integers."""
    return (cells.type.is_period or cells.type.kind == "time") and cells.values.distinct is None


def _as_boolean(cell: str) -> str:
    return {0: "false", 1: "true", None: cell}[answer_of(cell)]


def _check_codes(
    cells: Cells, values: Floats, feature: Feature, far: FarCodes, bad: BadCells
) -> None:
    """Infinity, and a number for true or false, have messages of their own."""
    is_code = (values < far.low) | (values > far.high)
    if not is_code.any() or feature.is_boolean:
        return
    unknown = blanking(feature.missing_codes or ["inf"])(values[is_code, None])
    is_code[is_code] = far.mark(unknown[:, 0])
    words = (
        "looks like a code for missing: it is far outside the fitted values. If it is real, pass "
        f"{option('missing', NO_MARK)}."
    )
    bad.add(cells, is_code, words, may_be_blank=not feature.is_exposure)


def _check_signs(cells: Cells, values: Floats, feature: Feature, bad: BadCells) -> None:
    if feature.sign != "%" and not cells.has_signs():
        return
    signs = np.where(np.isnan(values), "", cells.signs())
    written = [sign for sign in dict.fromkeys(signs.tolist()) if sign]
    for sign in written:
        words = f"has a {sign}, but the fitted numbers had none. Write it as they were written."
        if feature.sign:
            words = f"has another sign than the fitted {feature.sign}. Convert it to that."
        if not feature.takes_sign(sign):
            bad.add(cells, signs == sign, words)
        elif sign != written[0] and feature.takes_sign(written[0]):
            words = f"has a {sign}, but other cells have a {written[0]}. Convert them to one."
            bad.add(cells, signs == sign, words)
    if feature.sign == "%":
        # Beside 50%, 0.8 is as likely to have lost its sign as to be a fraction.
        limit = 0 if "%" in written else feature.largest_fraction
        words = "has no %, unlike the fitted cells. For five percent, write 5% or 0.05; not both."
        bad.add(cells, np.isfinite(values) & (np.abs(values) > limit) & (signs == ""), words)


def read_numbers(cells: Cells, decimal: str | None, unit: str | None) -> Floats:
    """Read with the fitted mark and unit, or refuse. Infinite numbers are missing."""
    values = _parse_numbers(cells, decimal, unit, bad := BadCells())
    bad.refuse()
    return np.where(np.isinf(values), np.nan, values)


def _parse_numbers(
    cells: Cells, decimal: str | None, unit: str | None, bad: BadCells, is_boolean: bool = False
) -> Floats:
    parsed = cells.extended_numbers(mark := decimal or ".", unit)
    if not parsed.bad.any() and (decimal or not cells.has_commas()):
        return parsed.values
    other = cells.extended_numbers(other_mark := "," if mark == "." else ".", unit)
    if decimal is None and cells.has_commas():
        differ = (parsed.values < other.values) | (parsed.values > other.values)
        has_comma = np.array(["," in text for text in cells.texts()])
        bad.add(cells, differ & has_comma, describe_doubt("decimal"))
    kind = {None: "a number", TIME: "a time or a duration"}.get(unit, f"a number of {unit}")
    kind = TRUE_OR_FALSE if is_boolean else kind
    is_text = cells.type.kind == "text"
    bad.add(cells, parsed.bad & other.bad, _describe_unreadable(kind), may_be_blank=is_text)
    words = (
        f"has a decimal {_MARKS[other_mark]}, but numbers are being read with a {_MARKS[mark]}. "
        f"Correct it or, if all are written so, pass {option('decimal', other_mark)}."
    )
    bad.add(cells, parsed.bad & ~other.bad, words)
    return parsed.values


def _describe_unreadable(kind: str) -> str:
    return f"is not {kind}, unlike the fitted cells. Correct or empty the cell."


def _read_categories(cells: Cells, column: ColumnEncoding, bad: BadCells) -> Floats:
    feature, codes = column.first, look_up(cells, column.codebook)
    if not (is_new := codes == UNSEEN).any():
        return codes
    if feature.is_ordered:
        # Where the column brings an order of its own, a new level counts as the known one below it.
        levels = cells.values.levels
        known = np.array([column.codebook[text_of(level)] for level in levels])
        if (known >= 0).any():
            places = dict(zip(levels, np.fmax.accumulate(known).clip(0), strict=True))
            return np.where(is_new, cells.values.map(places.__getitem__, np.nan), codes)
        words = (
            "has no place in the order that the model keeps. Correct it, or fit again with it "
            "among the column's ordered categories."
        )
        bad.add(cells, is_new, words, may_be_blank=True)
    if feature.has_only_words and not feature.is_entity:
        is_number = cells.values.map(is_finite_number, False)
        words = f"is a number, unlike the fitted {listing(column.vocabulary)}. Give its name."
        bad.add(cells, is_new & is_number, words, may_be_blank=True)
    return codes


def look_up(cells: Cells, codebook: Codebook) -> Floats:
    return cells.values.map(lambda c: codebook[c if type(c) is str else text_of(c)], np.nan)
