"""The columns of the matrix that one column of a table gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike, NDArray

from starhull.graph import (
    DATE_PARTS,
    LARGEST,
    Clip,
    Concatenate,
    DatePart,
    Impute,
    Lookup,
    Part,
    Product,
    Select,
    Within,
    chain,
    identity,
)
from starhull.tables._codebook import UNSEEN, Codebook

QUALIFIER = "qualifier"
MISSING_CODE = "code for missing"
# The first category of a qualifier or a code, for the cells that have none.
NEITHER = "none"
TRUE_OR_FALSE = "true or false"
ZERO_OR_ONE = "0 or 1"
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_HUGE = LARGEST / 2  # It stands for infinity as a key of a table.

_CODE = re.compile(r"-?(inf|\d+(\.\d+)?(e[-+]\d+)?)", re.ASCII)

# What decoding a model file requires of a feature's fields.
DecimalMark = Annotated[str, Meta(pattern=r"\A[.,]\Z")]
_Text = Annotated[str, Meta(min_length=1)]
_Count = Annotated[int, Meta(ge=1, le=2**62)]
_Year = Annotated[int, Meta(gt=-(10**7), lt=10**7)]
_PAIR = Meta(min_length=2, max_length=2)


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
    date_order : {"dmy", "mdy", "ymd"} or None
        How the training table wrote them, unless they began with a year of four digits.
    part : str or None
        None for a column's first feature. Then "weekday", "day of the year" or "time of day"
        for dates, or a name for another coding of a column's categories. "text" is free text, whose
        value is its position in the `texts` of the matrix; it may also be a column's only feature.
        "qualifier" and "code for missing" say which of those a cell has, or "none".
    counts : dict or None
        To code categories by their frequency, the training rows of each text. The value is the
        logarithm of this count, or 0 for a text that is not listed.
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
    extremes : list of float or None
        Its least and greatest value in training, which tell a code such as -9999 from a number.
    two_values : {"true or false", "0 or 1"} or None
        What its numbers were, if only those. Yes and no are then read as 1 and 0.
    has_only_words : bool
        Whether its categories are no ids, and none was a number. A number is then refused.
    qualifiers : list of str or None
        The text among its numbers or dates: "<" and ">" for limits, and words such as "ND".
    missing_codes : list of str or None
        The numbers that stand for a blank, such as "-200" or "inf". For dates they are days.
    is_ordered : bool
        Whether the model is monotone in the order of its categories.
    median : float or None
        What a blank is read as, in a column of numbers or dates that had none in training.
    unnamed_share : float or None
        Of the training rows, those whose category was too rare to be named.
    is_optional : bool
        It has no effect: a table needs every column.
    is_exposure : bool
        Whether it multiplies the prediction. It is then the last feature, and no learner sees it.
    is_entity : bool
        Whether it names related rows, so that new values are to be expected.
    takes_ticks : bool
        Whether a column of numbers takes Parquet's durations and periods, as the stored integers.
    takes_any_zone : bool
        Whether dates with no `zone` take times that have one.
    """

    name: str
    categories: list[str] | None = None
    is_date: bool = False
    date_order: Annotated[str, Meta(pattern=r"\A(dmy|mdy|ymd)\Z")] | None = None
    part: str | None = None
    counts: dict[str, _Count] | None = None
    unit: _Text | None = None
    zone: _Text | None = None
    years: Annotated[list[_Year], _PAIR] | None = None
    decimal: DecimalMark | None = None
    sign: _Text | None = None
    is_optional: bool = False
    is_exposure: bool = False
    is_entity: bool = False
    extremes: Annotated[list[float], _PAIR] | None = None
    two_values: str | None = None
    has_only_words: bool = False
    qualifiers: list[str] | None = None
    missing_codes: list[str] | None = None
    is_ordered: bool = False
    median: float | None = None
    unnamed_share: float | None = None
    takes_ticks: bool = False
    takes_any_zone: bool = False

    @property
    def largest(self) -> float:
        """The largest size of its numbers in training, which tells 5 from 5%; 0 if unknown."""
        return max(map(abs, self.extremes or [0.0]))

    @property
    def largest_fraction(self) -> float:
        """In a column of percentages, a larger number with no % may have lost it."""
        return min(1.0, 2 * (self.largest or 1.0))

    def describe_value(self, value: float) -> str:
        """One of its values as a table would have it: a category, a date or a number."""
        if self.categories is not None:
            return self.categories[int(value)]
        if self.is_date and self.part is None:
            return str(np.datetime64(int(np.floor(value)), "D"))
        if self.is_boolean:
            return str(bool(value)).lower()
        if 1e6 <= abs(value) < 1e15:
            return f"{value:,.0f}"
        return f"{value:,.7g}" if abs(value) >= 10_000 else f"{value:.7g}"  # A year has no comma.

    def takes_sign(self, sign: str) -> bool:
        """With no fitted sign, any currency will do, but a % only among fractions."""
        if self.sign or self.unit or self.is_boolean:
            return sign == self.sign
        return sign != "%" or self.largest <= 1

    @property
    def is_boolean(self) -> bool:
        """Whether its cells were true and false, so that no other number will do."""
        return self.two_values == TRUE_OR_FALSE

    @property
    def is_qualifier(self) -> bool:
        """Whether it holds the text of a column of numbers or dates."""
        return self.part == QUALIFIER

    @property
    def is_text(self) -> bool:
        """Whether it is read as free text."""
        return self.part == "text"

    @property
    def is_number(self) -> bool:
        """Whether the table's column holds numbers."""
        return self.categories is None and not self.is_date and self.part is None


class ColumnReading(NamedTuple):
    """A column of a training table in words and, unless it is left out, its features.

    `values` are what the `ColumnReader` would read from it: numbers, days or codes. Free text has
    none. The `note` is for the user.
    """

    words: str
    features: Sequence[Feature] = ()
    values: NDArray[np.float64] = np.empty(0)
    note: str | None = None


def describe_missing(count: int) -> str:
    return f" ({count:,} missing)" if count else ""


def is_valid_column(features: list[Feature]) -> bool:
    """Whether one column of a table can give these features, in this order."""
    if not all(map(_has_valid_lists, features)):
        return False
    first, *later = features
    if first.is_text:
        return not later and _is_reading(first)
    if later and (later[-1].is_text or later[-1].is_qualifier) and not _is_reading(later.pop()):
        return False
    if later and first.missing_codes and later[0] == code_feature(first):
        later.pop(0)
    is_first = first.part is None and first.counts is None
    if first.is_date:
        return is_first and first.categories is None and all(map(_is_date_part, later))
    return is_first and (not later or (bool(first.categories) and all(map(_is_coding, later))))


def are_distinct(values: list[Any] | None) -> bool:
    """True for None, which is how a field says that it has no values."""
    return values is None or 0 < len(values) == len(set(values))


def _has_valid_lists(feature: Feature) -> bool:
    codes = feature.missing_codes
    return (
        all(map(are_distinct, (feature.categories, feature.qualifiers, codes)))
        and all(map(_CODE.fullmatch, codes or ()))
        and not (codes and (feature.categories or feature.part))
        and feature.two_values in (None, TRUE_OR_FALSE, ZERO_OR_ONE)
    )


def _is_reading(feature: Feature) -> bool:
    """Whether it reads its column's cells anew, as free text or as qualifiers."""
    has_categories = feature.categories is not None
    return has_categories == feature.is_qualifier and not (feature.is_date or feature.counts)


def _is_date_part(feature: Feature) -> bool:
    categories = WEEKDAYS if feature.part == "weekday" else None
    return feature.is_date and feature.part in DATE_PARTS and feature.categories == categories


def _is_coding(feature: Feature) -> bool:
    """Whether it codes its column's categories in another way."""
    is_named = feature.part not in (None, "text", QUALIFIER, MISSING_CODE) and not feature.is_date
    return is_named and (feature.categories is None) != (feature.counts is None)


class ColumnEncoding:
    """One column of a table is read as numbers, days since 1970, codes of `vocabulary`, or text.

    Its first feature is that value, unless it is a category that only a later feature knows.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features, self.first = features, features[0]
        codings = [f.categories or f.counts or () for f in features if self.first.categories]
        self.vocabulary = list(dict.fromkeys(text for coding in codings for text in coding))
        self.codebook = Codebook(self.vocabulary)
        self.qualifiers = Codebook(self.first.qualifiers or ())

    @property
    def codes_told_apart(self) -> Sequence[str]:
        """The codes for missing that the second feature counts from 1, if it is for those."""
        has_feature = any(feature.part == MISSING_CODE for feature in self.features)
        return (self.first.missing_codes or ()) if has_feature else ()

    def first_range(self) -> tuple[float, float]:
        if self.first.categories is None:
            return -LARGEST, LARGEST
        return 0, len(self.first.categories) - 1

    def derived_parts(self) -> list[Part]:
        """For each feature after the first, the part that computes it from the column's value."""
        if self.first.categories is None:
            blanks = self.first.missing_codes or ()
            days = blanking(blanks) if blanks else identity()
            return [
                _which_code(blanks)
                if f.part == MISSING_CODE
                else chain(days, DatePart(str(f.part)))
                for f in self.features[1:]
            ]
        codes = np.arange(UNSEEN, len(self.vocabulary))
        return [Lookup(codes, False, self._values(f)[:, None]) for f in self.features[1:]]

    def _values(self, feature: Feature) -> NDArray[np.float64]:
        """The feature's value for an unseen text, then for each code, then for a blank."""
        if feature.counts is not None:
            return np.log([1, *(feature.counts.get(text, 1) for text in self.vocabulary), np.nan])
        codes = {text: code for code, text in enumerate(feature.categories or ())}
        return np.array([np.nan, *(codes.get(text, np.nan) for text in self.vocabulary), np.nan])


def column_encodings(features: Sequence[Feature]) -> list[ColumnEncoding]:
    """A column is read once more for its free text, or for its qualifiers."""
    readings = groupby(features, lambda f: (f.name, f.is_text or f.is_qualifier))
    return [ColumnEncoding(list(reading)) for _, reading in readings]


def encoding_graph(columns: Sequence[ColumnEncoding]) -> Part:
    """From the value of each column to all the features.

    Infinite and unseen values, and codes for missing, become blanks.
    """
    parts: list[Part] = [Within(*np.transpose([column.first_range() for column in columns]))]
    order: list[int] = []
    for position, column in enumerate(columns):
        column_parts = column.derived_parts()
        if codes := column.first.missing_codes:
            column_parts.insert(0, chain(blanking(codes), _filling([column])))
        else:
            order.append(position)
        for part in column_parts:
            order.append(len(columns) + len(parts) - 1)
            parts.append(chain(Select(np.array([position])), part))
    graph = (
        parts[0] if len(parts) == 1 else chain(Concatenate(tuple(parts)), Select(np.array(order)))
    )
    return chain(_filling(columns), graph)


def _filling(columns: Sequence[ColumnEncoding]) -> Part:
    fill = np.array([0 if c.first.is_qualifier else c.first.median for c in columns], np.float64)
    return identity() if np.isnan(fill).all() else Impute(fill)


def code_feature(first: Feature) -> Feature:
    return Feature(first.name, [NEITHER, *code_names(first)], part=MISSING_CODE)


def code_names(feature: Feature) -> list[str]:
    """Its codes for missing, as a table has them."""
    codes = feature.missing_codes or []
    if not feature.is_date:
        return codes
    times = (np.array(codes, np.float64) * 86400).round().astype("M8[s]")
    return [str(time).removesuffix("T00:00:00") for time in times]


def blanking(codes: Sequence[str]) -> Part:
    """For one column, the part that makes these codes, and infinite numbers, blank."""
    finite = Within(np.array([-LARGEST]), np.array([LARGEST]))
    return chain(finite, without_numbers(in_both_precisions(codes)))


def without_numbers(numbers: ArrayLike) -> Part:
    """For one column, the part that makes exactly these numbers blank."""
    keys = np.unique(np.clip(numbers, -_HUGE, _HUGE))
    factors = np.append(np.full(len(keys), np.nan), 1.0)[:, None]
    finite = Clip(np.array([-_HUGE]), np.array([_HUGE])) if _HUGE in np.abs(keys) else identity()
    return (
        Product((identity(), chain(finite, Lookup(keys, False, factors))))
        if len(keys)
        else identity()
    )


def in_both_precisions(codes: Sequence[str | float]) -> NDArray[np.float64]:
    """The codes, and then the same as a table in single precision holds them."""
    numbers = np.array(codes, np.float64)
    with np.errstate(over="ignore"):
        return np.append(numbers, numbers.astype(np.float32)).clip(-_HUGE, _HUGE)


def _which_code(codes: Sequence[str]) -> Part:
    """Counts from 1, with 0 for other values."""
    keys, first = np.unique(in_both_precisions(codes), return_index=True)
    finite = Clip(np.array([-_HUGE]), np.array([_HUGE]))
    return chain(finite, Lookup(keys, False, np.append(1.0 + first % len(codes), 0)[:, None]))
