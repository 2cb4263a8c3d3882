"""Decide, from all of its cells, what a feature column holds."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError
from starhull.graph import DatePart
from starhull.tables._cells import MISSING, Cells, ParsedValues
from starhull.tables._features import UNSEEN, WEEKDAYS, ColumnEncoding, Feature

MAX_CATEGORIES = 250
IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|index|idx|row[\W_]?(names?|number)?|#|column 1|unnamed: 0"
    r"|__index_level_0__)|.*[a-z]I[dD]"
)
# No cell of plain words matches, so that one pass spares such a column all parsing.
# It avoids \pL, which takes longer to compile than a short column takes to read.
_MAYBE_NUMBER_OR_DATE = r"(?is)^[^a-z]*(\d|true|false|inf)|^[^a-z].*\d|\d\D+\d"
_FEW_VALUES = 20
_MAX_RARER = 3 * MAX_CATEGORIES
_MIN_RARER_ROWS = 5
_MAX_COUNTED = 20_000


class ColumnReading(NamedTuple):
    """A column in words and, unless it is left out, its features and its own values."""

    words: str
    features: Sequence[Feature] = ()
    values: NDArray[np.float64] | None = None
    note: str | None = None


def read_feature(
    cells: Cells, used: NDArray[np.bool_], decimal: str | None, date_order: str | None
) -> ColumnReading:
    """Read one column in the `used` rows."""
    if not cells.is_numeric and not cells.any_match(_MAYBE_NUMBER_OR_DATE):
        return _categories(cells, used)
    numbers = in_rows(cells.numbers(decimal), used)
    if not numbers.bad.any() and not has_leading_zeros(cells, numbers):
        return _quantities(Feature(cells.name), numbers.values[used], "numbers")
    if numbers.share > 0.5 and numbers.bad.any():
        if not has_leading_zeros(cells, numbers):  # Codes may well hold letters.
            refuse_unreadable(cells, numbers, "number")
        note = (
            f"Most of {cells.name!r} is numbers, but {cells.first(numbers.bad)} is not, "
            "so the column was taken as text."
        )
        return _categories(cells, used)._replace(note=note)
    # Every date has two runs of digits.
    if not cells.is_numeric and cells.any_match(r"\d\D+\d"):
        dates = in_rows(cells.dates(date_order), used)
        if not dates.bad.any():
            feature = Feature(cells.name, is_date=True, date_order=dates.convention)
            return _quantities(feature, dates.values[used], "dates, as days since 1970")
        refuse_unreadable(cells, dates, "date")
    return _categories(cells, used)


def in_rows(parsed: ParsedValues, used: NDArray[np.bool_]) -> ParsedValues:
    """Blank the rows that are not used."""
    return parsed._replace(values=np.where(used, parsed.values, np.nan), bad=parsed.bad & used)


def has_leading_zeros(cells: Cells, numbers: ParsedValues) -> bool:
    """Tell codes, such as the postcode 02134, from quantities."""
    if cells.is_numeric or not is_whole(numbers.values):
        return False
    text = f"{cells.column}::VARCHAR"
    # The comparison spares most cells the slower pattern.
    return cells.any(f"CASE WHEN {text} < '1' THEN regexp_full_match({text}, ' *0\\d+ *') END")


def is_whole(values: NDArray[np.float64]) -> bool:
    """Tell whether every value is an integer or missing."""
    return not np.any(values > np.floor(values))


def refuse_unreadable(cells: Cells, parsed: ParsedValues, kind: str) -> None:
    """Refuse a column of measurements with a few unreadable cells; 0, 1, 2, 3+ is no such one."""
    is_varied = len(np.unique(parsed.values)) > _FEW_VALUES
    is_lone = np.count_nonzero(parsed.bad) == 1 and (
        parsed.share > 0.9 or not is_whole(parsed.values)
    )
    if is_lone or parsed.share >= (0.9 if is_varied else 0.99):
        raise InputError(
            f"{cells.first(parsed.bad)} is not a {kind}, unlike most of that column. Correct or "
            f"empty the cell, delete a row of units or totals, or drop the column."
        )


def lookalikes(labels: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield pairs of labels that may be one label typed in two ways."""
    first: dict[str, Any] = {}
    for label in labels:
        plain = re.sub(r"\s|\.$", "", unicodedata.normalize("NFKC", str(label)).casefold())
        if first.setdefault(plain, label) != label:
            yield first[plain], label


def _quantities(feature: Feature, values: NDArray[np.float64], words: str) -> ColumnReading:
    filled = values[~np.isnan(values)]
    missing = len(values) - len(filled)
    if not len(filled):
        return ColumnReading("empty")
    if not missing and filled.min() == filled.max():
        return ColumnReading("the same in every row")
    is_named_so = not feature.is_date and IDENTIFIER_NAME.fullmatch(feature.name)
    if is_named_so and is_whole(filled) and len(np.unique(filled)) == len(values):
        return ColumnReading("an identifier: named like one, and different in every row")
    features = [feature, *_date_parts(feature, filled)] if feature.is_date else [feature]
    words = ", ".join([words, *(other.part or "" for other in features[1:])])
    return ColumnReading(words + _missing(missing), features, values)


def _date_parts(feature: Feature, days: NDArray[np.float64]) -> list[Feature]:
    """Choose the cycles that the dates go round more than once, and in which they vary."""
    days = np.unique(days)
    span, gaps = days[-1] - days[0], np.diff(np.unique(np.floor(days)))
    is_supported = {
        # The weekday of monthly data is noise.
        "weekday": span >= 14 and np.median(gaps) < 28,
        "day of the year": span > 366,
        "time of day": span > 1,
    }
    return [
        replace(feature, part=part, categories=WEEKDAYS if part == "weekday" else None)
        for part, supported in is_supported.items()
        if supported and np.ptp(DatePart(part)(days)) > 0
    ]


def _categories(cells: Cells, used: NDArray[np.bool_]) -> ColumnReading:
    levels, codes = cells.levels()
    codes = codes[used]
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    filled, distinct = int(counts.sum()), int(np.count_nonzero(counts))
    if all(levels[at].lower() in MISSING for at in np.flatnonzero(counts)):
        return ColumnReading("empty")
    if distinct == 1 and filled == len(codes):
        return ColumnReading("the same in every row")
    if filled >= 10 and distinct > 0.9 * filled:
        return ColumnReading(f"an identifier or free text: {distinct:,} values in {filled:,} cells")
    ranked = np.argsort(-counts, kind="stable")[:distinct]
    features = [Feature(cells.name, [levels[at] for at in np.sort(ranked[:MAX_CATEGORIES])])]
    words = f"{distinct:,} categories" if distinct > 1 else "1 category"
    if distinct > MAX_CATEGORIES:
        features += _rare_category_features(
            cells.name, {levels[at]: int(counts[at]) for at in ranked[:_MAX_COUNTED]}
        )
        named = sum(len(feature.categories or ()) for feature in features)
        if named < distinct:
            words += f", of which the {named:,} commonest are told apart"
        if features[-1].counts:
            words += ", and how common each is"
    vocabulary = ColumnEncoding(features).vocabulary
    known = {text: code for code, text in enumerate(vocabulary)}
    recode = np.array([*(known.get(text, UNSEEN) for text in levels), np.nan])
    note = None
    if pair := next(lookalikes(vocabulary), None):
        note = f"In {cells.name!r}, {pair[0]!r} and {pair[1]!r} count as two categories."
    return ColumnReading(words + _missing(len(codes) - filled), features, recode[codes], note)


def _rare_category_features(name: str, counts: dict[str, int]) -> list[Feature]:
    """More columns of categories, since trees take 254 at most, and one of frequencies.

    `counts` is in falling order. Neither looks at the target, so neither can leak it.
    """
    rarer = [text for text, count in counts.items() if count >= _MIN_RARER_ROWS]
    rarer = rarer[MAX_CATEGORIES:][:_MAX_RARER]
    features = [
        Feature(name, sorted(rarer[start : start + MAX_CATEGORIES]), part="rarer categories")
        for start in range(0, len(rarer), MAX_CATEGORIES)
    ]
    if len(set(counts.values())) > 1:
        repeated = {text: count for text, count in counts.items() if count > 1}
        features.append(Feature(name, part="frequency", counts=repeated))
    return features


def _missing(count: int) -> str:
    return f" ({count:,} missing)" if count else ""
