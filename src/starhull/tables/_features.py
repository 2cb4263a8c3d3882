"""The columns of the matrix that one column of a table gives."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from starhull.graph import LARGEST, Concatenate, DatePart, Lookup, Part, Select, Within, chain
from starhull.tables._grammar import read_date, read_seconds
from starhull.tables._values import unescaped

UNSEEN = -1
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_REMEMBERED_SPELLINGS = 2**12
_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
# Bytes as Python writes them, or else DuckDB. Format 1 kept them so, and CSV files from pandas do.
_BYTES = re.compile(
    r"""b(['"])((?:[^\\]|\\[\\'tnr]|\\x[0-9a-f]{2})*)\1|[^\\]*(?:\\x[0-9A-F]{2}[^\\]*)+"""
)


@dataclass(frozen=True)
class Feature:
    """One column of the matrix. Dates, and text with many categories, give several.

    Attributes
    ----------
    name : str
        The header of the table's column that it comes from.
    categories : list of str or None
        The texts that the codes 0, 1, ... stand for; None for quantities.
    is_date : bool
        Whether the table's column holds dates. With no `part`, the values are days since 1970.
    date_order : {"dmy", "mdy"} or None
        How the training table wrote them, if not year first.
    part : str or None
        None for a column's first feature. Then "weekday", "day of the year" or "time of day"
        for dates, and "rarer categories" or "frequency" for categories. "text" is free text, whose
        value is its position in the `texts` of the matrix; it may also be a column's only feature.
    counts : dict or None
        For "frequency", the training rows of each text. The value is the logarithm of this
        count, or 0 for a text that is not listed.
    unit : str or None
        What followed each number, such as "kg". "h:mm:ss" stands for times of day and durations,
        whose values are seconds, and "yyyy-mm" for dates that are months.
    zone : str or None
        The time zone on whose clocks dates are read: a name, or the offsets that text gave.
    years : list of int or None
        The first and last year in training, which give a year of two digits its century. With
        None it is from 1969 to 2068.
    decimal : {".", ","} or None
        The column's decimal mark, if it showed one and the table did not.
    sign : str or None
        The percent or currency sign that its numbers had.
    is_optional : bool
        Whether a table may lack the column, which then counts as blank.
    is_exposure : bool
        Whether it multiplies the prediction. It is then the last feature, and no learner sees it.
    is_entity : bool
        Whether it names related rows, so that new values are to be expected.
    """

    name: str
    categories: list[str] | None = None
    is_date: bool = False
    date_order: str | None = None
    part: str | None = None
    counts: dict[str, int] | None = None
    unit: str | None = None
    zone: str | None = None
    years: list[int] | None = None
    decimal: str | None = None
    sign: str | None = None
    is_optional: bool = False
    is_exposure: bool = False
    is_entity: bool = False

    @property
    def is_text(self) -> bool:
        """Whether it is read as free text."""
        return self.part == "text"

    @property
    def is_number(self) -> bool:
        """Whether the table's column holds numbers."""
        return self.categories is None and not self.is_date and self.part is None


class Codebook(dict[str | None, float]):
    """Maps a cell to the index of its category, to NaN if it is blank, or to UNSEEN."""

    def __init__(self, categories: Sequence[str]) -> None:
        self._exact = {text: float(code) for code, text in enumerate(categories)}
        self[None] = np.nan

    @cached_property
    def _loose(self) -> dict[object, float]:
        meanings = [_category_meaning(text) for text in self._exact]
        uses = Counter(meanings)
        return {key: float(code) for code, key in enumerate(meanings) if uses[key] == 1}

    def __missing__(self, cell: str) -> float:
        text = trimmed(cell)
        code = self._exact.get(text) if text else np.nan
        if code is None:
            code = self._loose.get(_category_meaning(text), UNSEEN)
        if len(self) < len(self._exact) + _REMEMBERED_SPELLINGS:
            self[cell] = code
        return code


class ColumnEncoding:
    """One column of a table is read as numbers, days since 1970, codes of `vocabulary`, or text.

    Its first feature is that value, unless it is a category that only a later feature knows.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features, self.first = features, features[0]
        texts = [] if self.first.is_date else [f.categories or f.counts or () for f in features]
        self.vocabulary = list(dict.fromkeys(text for some in texts for text in some))
        self.codebook = Codebook(self.vocabulary)

    def first_range(self) -> tuple[float, float]:
        if self.first.categories is None:
            return -LARGEST, LARGEST
        return 0, len(self.first.categories) - 1

    def derived_parts(self) -> list[Part]:
        """For each feature after the first, the part that computes it from the column's value."""
        if self.first.is_date:
            return [DatePart(str(feature.part)) for feature in self.features[1:]]
        codes = np.arange(UNSEEN, len(self.vocabulary))
        return [Lookup(codes, False, self._values(f)[:, None]) for f in self.features[1:]]

    def _values(self, feature: Feature) -> NDArray[np.float64]:
        """The feature's value for an unseen text, then for each code, then for a blank."""
        if feature.counts is not None:
            return np.log([1, *(feature.counts.get(text, 1) for text in self.vocabulary), np.nan])
        own = {text: code for code, text in enumerate(feature.categories or ())}
        return np.array([np.nan, *(own.get(text, np.nan) for text in self.vocabulary), np.nan])


def column_encodings(features: Sequence[Feature]) -> list[ColumnEncoding]:
    """A column that is both categories and text is read twice."""
    readings = groupby(features, lambda feature: (feature.name, feature.is_text))
    return [ColumnEncoding(list(own)) for _, own in readings]


def encoding_graph(columns: Sequence[ColumnEncoding]) -> Part:
    """From the value of each column to all the features. Infinite or unseen values are missing."""
    parts: list[Part] = [Within(*np.transpose([column.first_range() for column in columns]))]
    order: list[int] = []
    for position, column in enumerate(columns):
        order.append(position)
        for part in column.derived_parts():
            order.append(len(columns) + len(parts) - 1)
            parts.append(chain(Select(np.array([position])), part))
    return (
        parts[0] if len(parts) == 1 else chain(Concatenate(tuple(parts)), Select(np.array(order)))
    )


def trimmed(cell: str) -> str:
    """Return the form in which a category is kept."""
    return unicodedata.normalize("NFC", cell.strip())


def _category_meaning(text: str) -> object:
    """Formats also write one time in several ways, such as 14:30 and 14:30:00."""
    if text.removeprefix("-")[:1].isdigit() and (":" in text or " day" in text):
        if (seconds := read_seconds(text)) is not None:
            return "time", seconds
        if (date := read_date(text)) and not date.is_open:
            return str(date)
    if found := _INTERVAL.fullmatch(text):  # pandas writes (0, 3] as (0.0, 3.0] beside a blank.
        return tuple(map(meaning, found.groups()))
    if found := _BYTES.fullmatch(text):
        text = trimmed(unescaped(found[2] or text))
    return meaning(text)


def meaning(text: str) -> str | Decimal:
    """Return what survives a change of format: 1, 1.0, 01, true and True are all 1."""
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text.lower(), text))
    except InvalidOperation:
        return text
    return number if number.is_finite() else text
