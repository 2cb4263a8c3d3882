"""Reading one record, as JSON gives it, in a few microseconds.

Only cells whose meaning is plain are read here. Any other sends the record to the `ColumnReader`,
so that both give the same values, warnings and errors.
"""

import datetime as dt
from collections.abc import Callable, Mapping
from functools import partial
from math import inf, isnan, nan
from typing import Any

import numpy as np

from starhull.tables._cells import Cells
from starhull.tables._codebook import Codebook, answer_of, is_finite_number, trimmed
from starhull.tables._encoding import BadCells, ColumnReader, read_dates, warn_of_unseen
from starhull.tables._features import ColumnEncoding, Feature
from starhull.tables._grammar import (
    TIME,
    is_missing,
    read_date,
    read_number,
    read_seconds,
    read_sign,
    split_unit,
)
from starhull.tables._missing import Marks, split_qualifier, value_of
from starhull.tables._values import text_of

_NUMBERS = frozenset((float, int, bool, type(None), np.float64, np.int64))
_FIRST_DAY = dt.date(1970, 1, 1).toordinal()
_REMEMBERED_DATES = 2**15  # So that a service that runs for long does not grow.


class _Unusual(Exception):
    """The cell needs the `ColumnReader`."""


class RecordReader:
    def __init__(self, reader: ColumnReader, decimal: str | None) -> None:
        self._names = reader.names
        self._marks = Marks(reader.missing, decimal) if reader.missing else None
        self._readers = [_cell_reader(column, decimal) for column in reader.columns]
        firsts = [column.first for column in reader.columns]
        # A number in such a column is taken as it is.
        is_plain = [
            f.is_number and not (f.unit == TIME or f.sign == "%" or f.is_exposure or f.is_boolean)
            for f in firsts
        ]
        self._texts = [j for j, feature in enumerate(firsts) if feature.is_text]
        self._plain = np.flatnonzero(is_plain).tolist()
        self._others = [(j, read) for j, read in enumerate(self._readers) if not is_plain[j]]
        self._coded = {
            j
            for j, f in enumerate(firsts)
            if f.is_ordered or (f.categories and f.name not in reader.open_ended)
        }
        self._features, self._far_codes = firsts, reader.far_codes
        # A row whose values are all within these needs no closer look.
        lows = [0.0 if j in self._coded else far.low for j, far in enumerate(self._far_codes)]
        self._lows, self._highs = np.array([[lows], [[far.high for far in self._far_codes]]])

    def __call__(self, record: Mapping[str, Any]) -> tuple[np.ndarray, list[str]] | None:
        """A matrix of one row, and its texts. None if the `ColumnReader` must read the record."""
        texts: list[str] = []
        try:
            cells = [record[name] for name in self._names]
            if self._marks:
                cells = [None if cell in self._marks else cell for cell in cells]
            for j, read in self._others:
                cells[j] = read(cells[j])
            for j in self._texts:
                if cells[j] is not None:
                    texts.append(cells[j])
                    cells[j] = len(texts) - 1
            if not _NUMBERS.issuperset(map(type, cells)):
                for j in self._plain:
                    cells[j] = self._readers[j](cells[j])
            row = np.array([cells], np.float64)
        except (_Unusual, KeyError, OverflowError):
            return None
        if isnan(row[0, 0]) and np.isnan(row).all():
            return None
        # Searching the bytes takes less time than `any`.
        is_rare = 1 in (row < self._lows).tobytes() or 1 in (row > self._highs).tobytes()
        return None if is_rare and not self._accepts(row, record) else (row, texts)

    def _accepts(self, row: np.ndarray, record: Mapping[str, Any]) -> bool:
        """Whether no cell may be wrong. Then it warns of new categories."""
        unseen = {}
        for j in np.flatnonzero((row < self._lows) | (row > self._highs)).tolist():
            value, feature, far = row[0, j], self._features[j], self._far_codes[j]
            if j in self._coded:
                unseen[feature.name] = 1
                is_number = feature.has_only_words and is_finite_number(record[feature.name])
                if is_number or feature.is_ordered:
                    return False
            elif value not in map(float, feature.missing_codes or ()) and far.mark(value):
                return False
        warn_of_unseen(unseen)
        return True


def _cell_reader(column: ColumnEncoding, decimal: str | None) -> Callable[[Any], Any]:
    feature = column.first
    if feature.is_text:
        return _text
    if feature.is_qualifier:
        return partial(_qualifier, column.codebook)
    if column.vocabulary:
        return partial(_category, column.codebook)
    read = partial(_number, feature, feature.decimal or decimal)
    if feature.two_values:
        read = partial(_answer, feature, read)
    if feature.is_date:
        read = partial(_date, feature, {})
    return partial(_without_qualifier, column.qualifiers, read) if feature.qualifiers else read


def _without_qualifier(known: Codebook, read: Callable[[Any], float], cell: Any) -> float:
    return read(value_of(known, cell) if type(cell) is str else cell)


def _qualifier(codebook: Codebook, cell: Any) -> float:
    if type(cell) is str:
        return codebook[split_qualifier(cell)[1]]
    if isinstance(cell, str | bytes):
        raise _Unusual
    return nan


def _text(cell: Any) -> str | None:
    if type(cell) is not str and cell is not None:
        raise _Unusual
    return (cell and trimmed(cell)) or None


def _category(codebook: Codebook, cell: Any) -> float:
    if type(cell) is str or cell is None:
        return codebook[cell]
    if type(cell) not in _NUMBERS:
        raise _Unusual
    return codebook[text_of(cell)] if cell == cell else nan


def _answer(feature: Feature, read: Callable[[Any], float], cell: Any) -> float:
    if type(cell) is bool:
        return cell
    if type(cell) is str and (answer := answer_of(cell)) is not None:
        return answer
    if (value := read(cell)) not in (0, 1) and value == value and feature.is_boolean:
        raise _Unusual
    return value


def _number(feature: Feature, decimal: str | None, cell: Any) -> float:
    value, sign = cell, None
    if cell is None or is_missing(cell):
        value = nan
    elif feature.unit == TIME:
        value = read_seconds(cell)
    elif type(cell) is str and (decimal or "," not in cell):
        number, unit = split_unit(cell) if feature.unit else (cell, None)
        value = read_number(number if unit == feature.unit else cell, decimal or ".")
        sign = None if cell[:1].isdigit() and cell[-1].isdigit() else read_sign(cell)
    elif type(cell) not in _NUMBERS:
        raise _Unusual
    if (
        value is None
        or (sign and not feature.takes_sign(sign))
        or (feature.sign == "%" and sign is None and abs(value) > feature.largest_fraction)
        or (feature.is_exposure and not 0 <= value < inf)
    ):
        raise _Unusual
    return value


def _date(feature: Feature, known: dict[Any, float], cell: Any) -> float:
    """`known` holds the seconds to midnight of the dates that took more than a calendar to read."""
    if cell is None or is_missing(cell) or (type(cell) is float and isnan(cell)):
        return nan
    order = feature.date_order
    if type(cell) not in (str, dt.date, dt.datetime) or not (
        date := read_date(cell, order == "ymd")
    ):
        raise _Unusual
    year, month, day, seconds, offset, is_open, has_century = date
    if is_open and order == "mdy":
        month, day = day, month
    if has_century and isnan(offset) and month <= 12 and (order in ("dmy", "mdy") or not is_open):
        return ((dt.date(year, month, day).toordinal() - _FIRST_DAY) * 86400 + seconds) / 86400
    # Clocks change on the quarter of an hour.
    key = *date[:3], is_open, has_century, None if isnan(offset) else (offset, seconds // 900)
    if (midnight := known.get(key)) is None:
        cells = Cells.of_array(feature.name, np.array([cell], object))
        [days], is_guess = read_dates(cells, feature, None, bad := BadCells())
        if bad or is_guess:
            raise _Unusual
        midnight = round(days * 86400 - seconds)
        if len(known) < _REMEMBERED_DATES:
            known[key] = midnight
    return (midnight + seconds) / 86400
