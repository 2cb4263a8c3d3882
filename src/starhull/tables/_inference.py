"""Decide, from all of its cells, what a feature column holds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from starhull._runtime import InputError, listing, option
from starhull.graph import DatePart, apply_part
from starhull.tables._categories import CODE_NAME, IDENTIFIER_NAME, read_categories
from starhull.tables._cells import Cells, ParsedValues
from starhull.tables._codebook import Codebook, answer_of
from starhull.tables._dates import UTC_OR_LONDON, unusual_years
from starhull.tables._features import (
    NEITHER,
    QUALIFIER,
    TRUE_OR_FALSE,
    WEEKDAYS,
    ZERO_OR_ONE,
    ColumnEncoding,
    ColumnReading,
    Feature,
    code_feature,
    code_names,
    describe_missing,
    encoding_graph,
)
from starhull.tables._grammar import (
    MONTH,
    TIME,
    is_missing,
    is_month,
    read_date,
    read_number,
    split_unit,
)
from starhull.tables._missing import (
    NO_MARK,
    find_missing_codes,
    find_qualifiers,
    has_limits,
    qualifier_codes,
    value_of,
    write_code,
)
from starhull.tables._roles import ColumnKinds
from starhull.tables._values import Floats, Mask, spread_sample

# Such as the network 4G and the seat 12A. As quantities, they would refuse LTE and 12B.
_CODE = re.compile(r"\d+[A-Z]+")
_LETTERED_CODE = re.compile(r"[A-Za-z]+[-. ]?\d")
_MEASURE = re.compile(r"-?(\d+ |\d*[.,]\d+ ?)[^\d\s]*|-?\d+([a-z][^\d\s]*)?")
_PROBED_CELLS = 1_000  # The first cells show whether a column is written as true and false.
_PROBED_ROWS = 100_000  # The first rows show whether numbers repeat as codes do.
_FEW_VALUES = 20  # Up to here, distinct cells may be a scale or a set of codes.
_FEW_UNITS = 3  # With more, the letters after the numbers are not units.


def read_feature(
    cells: Cells, is_fitted: Mask, decimal: str | None, date_order: str | None, kinds: ColumnKinds
) -> ColumnReading:
    """Every cell helps to decide how it is read. Only the fitted ones give categories."""
    reading = _read_column(cells, is_fitted, decimal, date_order, kinds)
    if not reading.features:
        return reading
    first = reading.features[0]
    if not (is_fitted.all() or first.is_text):
        fitted = _encoded([first], reading.values[is_fitted])
        if np.isnan(fitted).all() or np.ptp(fitted) == 0:
            return ColumnReading("the same in every fitted row")
    if direction := kinds.direction(cells.name):
        return _monotone(reading, "increasing" if direction > 0 else "decreasing")
    if not kinds.takes_blanks and first.is_number and (first.missing_codes or first.qualifiers):
        return _without_new_blanks(reading, cells, is_fitted)
    return reading


def feature_values(reading: ColumnReading, cells: Cells, texts: list[str]) -> Iterator[Floats]:
    """Each feature's value in every row, computed as it will be for later tables."""
    if derived := [f for f in reading.features if not (f.is_text or f.is_qualifier)]:
        yield from _encoded(derived, reading.values).T
    for feature in reading.features[len(derived) :]:
        if feature.is_text:
            yield cells.text_positions(texts)
        else:
            yield np.nan_to_num(qualifier_codes(cells.values, Codebook(feature.categories or ())))


def _encoded(features: Sequence[Feature], values: Floats) -> Floats:
    if len(features) == 1 and not (features[0].missing_codes or features[0].qualifiers):
        return values[:, None]
    return apply_part(encoding_graph([ColumnEncoding(features)]), values[:, None])


def _without_new_blanks(reading: ColumnReading, cells: Cells, is_fitted: Mask) -> ColumnReading:
    """A column with no blank cell gives none: a code or a word is the median, and a category."""
    first, *others = reading.features
    has_no_word = np.isnan(qualifier_codes(cells.values, Codebook(first.qualifiers or ())))
    if (np.isnan(reading.values) & has_no_word & is_fitted).any():
        return reading
    if first.missing_codes and code_feature(first) not in others:
        others.insert(0, code_feature(first))
    median = float(np.nanmedian(_encoded([first], reading.values[is_fitted])))
    return reading._replace(features=[replace(first, median=median), *others])


def _monotone(reading: ColumnReading, keyword: str) -> ColumnReading:
    """Only the column's own value stays: a date's weekday, for one, rises and falls."""
    first = reading.features[0]
    answers = list(map(answer_of, first.categories or ()))
    if first.is_text or (answers and not (first.is_ordered or answers == [0, 1])):
        raise InputError(
            f"{option(keyword)} needs a column with an order, but {first.name!r} was read as "
            f"{reading.words}. Give it as numbers, dates, true and false, or the ordered "
            "categories of a data frame."
        )
    note = reading.note
    if parts := [feature.part for feature in reading.features[1:] if feature.is_date]:
        note = f"As {first.name!r} is {keyword}, its {' and '.join(map(str, parts))} went unused."
        note = f"{reading.note} {note}" if reading.note else note
    return ColumnReading(f"{reading.words}; {keyword}", [first], reading.values, note)


def _read_column(
    cells: Cells, is_fitted: Mask, decimal: str | None, date_order: str | None, kinds: ColumnKinds
) -> ColumnReading:
    cells.refuse_unusable()
    categories = partial(read_categories, cells, is_fitted, kinds)
    if cells.name in kinds.categorical or cells.name in kinds.text:
        return categories()
    if cells.type.is_categorical or cells.type.kind == "date":
        return _dates(cells, date_order) or categories()
    if cells.type.kind == "time":
        return _measurements(cells, decimal) or categories()
    numbers = cells.extended_numbers(decimal)
    for read in (_qualified_values, _values):
        if reading := read(cells, numbers, decimal, date_order):
            return reading
    _refuse_mixed_units(cells)
    if len(cells.values.cells) > _FEW_VALUES:
        refuse_other_decimal(cells, numbers, decimal, option("categorical", cells.name))
    if numbers.share <= 0.5 or not numbers.bad.any():
        return categories()
    _, row = cells.locate(int(numbers.bad.argmax()))
    note = f"Most of {cells.name!r} is numbers, but row {row:,} is not, so it was taken as text."
    return categories()._replace(note=note)


def _qualified_values(
    cells: Cells, numbers: ParsedValues, decimal: str | None, date_order: str | None
) -> ColumnReading | None:
    """A limit counts as its number, and a word as a blank. One more feature tells them apart."""
    if not numbers.bad.any():
        return None
    # A short scale with a common word, such as 1 to 5 and Unsure, is better read as categories.
    is_scale = len(cells.values.cells) <= _FEW_VALUES and is_whole(numbers.values)
    if is_scale and numbers.share <= (0.5 if has_limits(cells.values) else 0.9):
        return None
    if not (qualifiers := find_qualifiers(cells.values, cells.name)):
        return None
    plain = cells.rewritten(partial(value_of, Codebook(qualifiers)))
    reading = _values(plain, plain.extended_numbers(decimal), decimal, date_order)
    if not (reading and reading.features):
        return None
    first, *others = reading.features
    qualifier = Feature(cells.name, [NEITHER, *qualifiers], part=QUALIFIER)
    return reading._replace(
        words=f"{reading.words}, with a category for {', '.join(map(repr, qualifiers))}",
        features=[replace(first, qualifiers=qualifiers), *others, qualifier],
    )


def _values(
    cells: Cells, numbers: ParsedValues, decimal: str | None, date_order: str | None
) -> ColumnReading | None:
    """Read numbers, quantities, times or dates."""
    if has_leading_zeros(cells, numbers) and numbers.share > 0.5:
        return None
    if not numbers.bad.any():
        feature = Feature(cells.name, decimal=numbers.convention, sign=cells.sign())
        return _quantities(cells, feature, numbers.values, "numbers")
    if numbers.share > 0.5:
        _refuse_unreadable(cells, numbers, "number")
        return None
    return _measurements(cells, decimal) or _dates(cells, date_order)


def _measurements(cells: Cells, decimal: str | None) -> ColumnReading | None:
    """Read times, durations, or numbers that all have one unit."""
    if (unit := cells.unit()) is None or (numbers := cells.numbers(decimal, unit)).bad.any():
        return None
    texts = [str(cell).strip() for cell in cells.values.cells if not is_missing(cell)]
    if 0 < len(texts) <= _FEW_VALUES and all(map(_CODE.fullmatch, texts)):
        return None
    feature = Feature(cells.name, unit=unit, decimal=numbers.convention)
    return _quantities(cells, feature, numbers.values, describe_unit(unit))


def _refuse_mixed_units(cells: Cells) -> None:
    """As categories, the many values of 71 kg and 160 lb would say almost nothing."""
    probed = [str(cell).strip() for cell in spread_sample(cells.values.cells)]
    probed = [text for text in probed if not is_missing(text)]
    if len(probed) <= _FEW_VALUES or not all(map(_MEASURE.fullmatch, probed)):
        return
    examples = {split_unit(text)[1]: text for text in probed}
    if 1 < len(examples) <= _FEW_UNITS:
        raise InputError(
            f"The column {cells.name!r} has numbers in different units, such as "
            f"{listing([*examples.values()])}. Convert them to one unit or, if they are names, "
            f"pass {option('categorical', cells.name)}."
        )


def refuse_other_decimal(
    cells: Cells, numbers: ParsedValues, decimal: str | None, as_names: str
) -> None:
    """Refuse a column of numbers that only the mark which the table does not use can read."""
    other, distinct = "." if decimal == "," else ",", cells.values.cells
    if numbers.bad.any() and all(
        is_missing(c) or read_number(c, other) is not None for c in distinct
    ):
        raise InputError(
            f"{cells.first(numbers.bad)} has the decimal mark {other!r}, but the table is being "
            f"read with {option('decimal', decimal or '.')}. Write all its numbers with one mark, "
            f"and give that one, or pass {as_names} if these are names."
        )


def describe_unit(unit: str | None) -> str:
    """Say what numbers with this unit are."""
    return {None: "numbers", TIME: "times, as seconds"}.get(unit, f"numbers, in {unit}")


def _dates(cells: Cells, order: str | None) -> ColumnReading | None:
    """Read dates, and fix what later cells may leave open: the order, the century and the zone."""
    values = cells.values
    probed = spread_sample(values.cells)  # A column of other text is spared the parsing.
    if values.kind != "date" and not any(read_date(c) or read_date(c, True) for c in probed):
        return None
    dates, order, bad = cells.settled_dates(order)
    zone = dates.fitted_zone(values.zone)
    if zone == "UTC" and any(isinstance(cell, str) and "+00" in cell for cell in probed):
        zone = UTC_OR_LONDON
    days = dates.days(order, dates.fitted_years(), zone)
    are_months = bool(probed) and all(is_month(cell) or is_missing(cell) for cell in probed)
    is_next_year = (dates.month == (dates.year + 1) % 100)[~np.isnan(dates.seconds)]
    if are_months and len(probed) > 2 and is_next_year.all():  # Seasons, such as 2009-10.
        return None
    if bad.any():
        if not are_months and not values.is_categorical:
            _refuse_unreadable(cells, ParsedValues(np.where(bad, np.nan, days), bad), "date")
        return None
    if np.isnan(days).all():
        return ColumnReading("empty")
    years = unusual_years(days[~np.isin(days, find_missing_codes(days, is_date=True))])
    unit = MONTH if are_months else None
    feature = Feature(cells.name, None, True, order, unit=unit, zone=zone, years=years)
    words = f"{'months' if are_months else 'dates'}, as days since 1970{f' in {zone}' * bool(zone)}"
    # The values come from the fitted years, as those of later tables will.
    reading = _quantities(cells, feature, dates.days(order, years, zone), words)
    if reading.note or not len(full := dates.full_years(years)[dates.is_short]):
        return reading
    return reading._replace(
        note=f"The years of {cells.name!r} have two digits, and were read as {full.min()} to "
        f"{full.max()}. Write them with four digits if that is wrong."
    )


def has_leading_zeros(cells: Cells, numbers: ParsedValues) -> bool:
    """Tell codes, such as the postcode 02134, from quantities."""
    return is_whole(numbers.values) and cells.has_leading_zeros()


def is_whole(values: Floats) -> bool:
    """Tell whether every value is an integer or missing."""
    return not np.any(values > np.floor(values))


def _refuse_unreadable(cells: Cells, parsed: ParsedValues, kind: str) -> None:
    """Refuse a column of measurements with a few unreadable cells; 0, 1, 2, 3+ is no such one."""
    is_varied = len(np.unique(parsed.values)) > _FEW_VALUES
    is_lone = np.count_nonzero(parsed.bad) == 1 and (
        parsed.share > 0.9 or not is_whole(parsed.values)
    )
    is_damaged = is_varied and parsed.share > 0.5 and not is_whole(parsed.values)
    # V57 beside 250.01 may be a code, but not 12.3* or a remark.
    is_damaged = is_damaged and not any(map(_LETTERED_CODE.match, cells.texts()[parsed.bad]))
    if is_lone or is_damaged or parsed.share >= (0.9 if is_varied else 0.99):
        text, _ = cells.locate(int(parsed.bad.argmax()))
        raise InputError(
            f"{cells.first(parsed.bad)} is not a {kind}, unlike most of that column. Correct or "
            f"empty the cell, or delete a row of units or totals. Pass {option('missing', text)} "
            f"if it stands for a blank, or {option('categorical', cells.name)} if these are names."
        )


def _quantities(cells: Cells, feature: Feature, values: Floats, words: str) -> ColumnReading:
    is_sought = feature.unit != TIME and cells.may_hold_codes
    numbers = find_missing_codes(values, feature.is_date) if is_sought else []
    # Infinity is a code too, so that a model takes it later only if it has learnt what it means.
    codes = list(map(write_code, [*numbers, *np.unique(values[np.isinf(values)]).tolist()]))
    features = [replace(feature, missing_codes=list(dict.fromkeys(codes)) or None)]
    # Where it is the column's only blank, a code needs no feature to tell it from others.
    if len(codes) + np.isnan(values).any() > 1:
        features.append(code_feature(features[0]))
    plain = _encoded(features[:1], values)[:, 0]
    filled = plain[~np.isnan(plain)]
    missing = len(values) - len(filled)
    if not len(filled):
        return ColumnReading("empty")
    low, high = filled.min(), filled.max()
    if not missing and low == high:
        return ColumnReading("the same in every row")
    is_named_so = not feature.is_date and IDENTIFIER_NAME.fullmatch(feature.name)
    if is_named_so and is_whole(filled) and len(np.unique(filled)) == len(values):
        return ColumnReading("an identifier: named like one, and different in every row")
    note = None
    if feature.unit != TIME:
        features[0] = replace(features[0], extremes=[float(low), float(high)])
    if feature.is_date:
        features += (parts := _date_parts(feature, filled))
        words = ", ".join([words, *(other.part or "" for other in parts)])
    elif feature.unit is None:
        note = describe_code(feature.name) if _looks_like_code(feature.name, plain) else None
        if (low, high) == (0, 1) and not feature.sign and is_whole(filled):
            features[0] = replace(features[0], two_values=_two_values(cells))
    if names := code_names(features[0]):
        words += f", with {' and '.join(names)} for a blank"
        note = f"In {feature.name!r}, {' or '.join(names)} was read as a blank of its own."
        note += f" If it is real, pass {option('missing', NO_MARK)}." * bool(numbers)
    return ColumnReading(words + describe_missing(missing), features, values, note)


def _two_values(cells: Cells) -> str:
    """A count that happened to stop at 1 may go on to 2, but true and false may not."""
    texts = {text.lower() for text in cells.within(cells.rows[:_PROBED_CELLS]).texts()}
    return TRUE_OR_FALSE if texts & {"true", "false"} and not texts & {"0", "1"} else ZERO_OR_ONE


def _date_parts(feature: Feature, days: Floats) -> list[Feature]:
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
        if supported and np.ptp(DatePart(part)(days[:, None])) > 0
    ]


def _looks_like_code(name: str, values: Floats) -> bool:
    if not CODE_NAME.fullmatch(name) or not is_whole(values):
        return False
    return _FEW_VALUES < len(np.unique(probed := values[:_PROBED_ROWS])) <= 0.9 * len(probed)


def describe_code(name: str) -> str:
    return (
        f"{name!r} was read as numbers, but looks like a code. If it is one, "
        f"{option('categorical', name)} lets the model learn from each value."
    )
