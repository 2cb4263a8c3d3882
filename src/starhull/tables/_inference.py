"""Decide, from all of its cells, what a feature column holds."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, listing, option
from starhull.graph import DatePart, apply_part
from starhull.tables._categories import read_categories
from starhull.tables._cells import Cells, ParsedValues
from starhull.tables._codebook import is_finite_number
from starhull.tables._column_reading import ColumnKinds, ColumnReading, describe_missing
from starhull.tables._dates import UTC_OR_LONDON, Dates, unusual_years
from starhull.tables._features import (
    TRUE_OR_FALSE,
    WEEKDAYS,
    ZERO_OR_ONE,
    ColumnEncoding,
    Feature,
    code_feature,
    code_names,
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
from starhull.tables._missing import NO_MARK, find_missing_codes, write_code
from starhull.tables._qualifiers import find_qualifiers, has_limits, read_qualified
from starhull.tables._restrictions import read_ordered
from starhull.tables._values import spread_sample

IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|index|idx|row[\W_]?(names?|number)?|#|column 1|unnamed: 0|\.\.\.1"
    r"|__index_level_0__)|.*[a-z]I[dD]"
)
# Such as the network 4G and the seat 12A. As quantities, they would refuse LTE and 12B.
_CODE = re.compile(r"\d+[A-Z]+")
_LETTERED_CODE = re.compile(r"[A-Za-z]+[-. ]?\d")
_MEASURE = re.compile(r"-?(\d+ |\d*[.,]\d+ ?)[^\d\s]*|-?\d+([a-z][^\d\s]*)?")
_CODE_NAME = re.compile(
    rf"{IDENTIFIER_NAME.pattern}|(?i:(.*[\W_])?(zip|(zip|post)?code|fips|sku|key))|.*[a-z]Code"
)
_PROBED_CELLS = 1_000  # The first cells show whether a column is written as true and false.
_PROBED_ROWS = 100_000  # The first rows show whether numbers repeat as codes do.
_FEW_VALUES = 20
_FEW_UNITS = 3


def read_feature(
    cells: Cells,
    used: NDArray[np.bool_],
    fitted: NDArray[np.bool_],
    decimal: str | None,
    date_order: str | None,
    kinds: ColumnKinds,
) -> ColumnReading:
    """The `used` rows decide how it is read. The `fitted` ones give its values and categories."""
    reading = _read_column(cells, used, decimal, date_order, kinds)
    if reading.features and not fitted[used].all():
        reading = _in_fitted_rows(reading, cells, used, fitted, kinds)
    if len(reading.features) == 1 and reading.features[0].categories and _has_only_words(cells):
        return reading._replace(features=[replace(reading.features[0], has_only_words=True)])
    return reading


def _in_fitted_rows(
    reading: ColumnReading,
    cells: Cells,
    used: NDArray[np.bool_],
    fitted: NDArray[np.bool_],
    kinds: ColumnKinds,
) -> ColumnReading:
    first, is_text = reading.features[0], reading.texts is not None
    if reading.values is None or (first.categories and not first.is_ordered):
        names = [cells.name]
        kinds = kinds._replace(categorical=names * (not first.is_text), text=names * is_text)
        return read_categories(cells, fitted, kinds)
    values = reading.values[fitted[used]]
    if np.isnan(plain := np.column_stack([values])[:, 0]).all() or np.ptp(plain) == 0:
        return ColumnReading("the same in every fitted row")
    return reading._replace(values=values)


def _has_only_words(cells: Cells) -> bool:
    """Ids do not count, since the next one may have no letter."""
    distinct = cells.values.coded().cells
    are_codes = len(distinct) > _FEW_VALUES and re.search(r"\d", "".join(map(str, distinct)))
    is_id = are_codes or _CODE_NAME.fullmatch(cells.name)
    return not is_id and not any(map(is_finite_number, distinct))


def _read_column(
    cells: Cells,
    used: NDArray[np.bool_],
    decimal: str | None,
    date_order: str | None,
    kinds: ColumnKinds,
) -> ColumnReading:
    cells.refuse_unusable()
    categories = partial(read_categories, cells, used, kinds)
    if kinds.direction(cells.name) and cells.type.is_ordered:
        categories = partial(read_ordered, cells, used)
    if cells.name in kinds.categorical or cells.name in kinds.text:
        return categories()
    if cells.type.is_categorical or cells.type.kind == "date":
        return _dates(cells, used, date_order) or categories()
    if cells.type.kind == "time":
        return _measurements(cells, used, decimal) or categories()

    def parse(column: Cells) -> ParsedValues:
        return in_rows(column.extended_numbers(decimal), used)

    def read(column: Cells, numbers: ParsedValues | None = None) -> ColumnReading | None:
        return _values(column, numbers or parse(column), used, decimal, date_order)

    numbers = parse(cells)
    if numbers.bad.any() and _has_many_values(cells, numbers):
        qualifiers = find_qualifiers(cells, used)
        if qualifiers and (reading := read_qualified(cells, used, qualifiers, read)):
            return reading
    if reading := read(cells, numbers):
        return reading
    _refuse_mixed_units(cells)
    if len(cells.values.cells) > _FEW_VALUES:
        refuse_other_decimal(cells, numbers, decimal, option("categorical", cells.name))
    if numbers.share <= 0.5 or not numbers.bad.any():
        return categories()
    _, row = cells.locate(int(numbers.bad.argmax()))
    note = f"Most of {cells.name!r} is numbers, but row {row:,} is not, so it was taken as text."
    return categories()._replace(note=note)


def _has_many_values(cells: Cells, numbers: ParsedValues) -> bool:
    """A short scale with a common word, such as 1 to 5 and Unsure, is better read as categories."""
    distinct = cells.values.cells
    return (
        len(distinct) > _FEW_VALUES
        or not is_whole(numbers.values)
        or numbers.share > (0.5 if has_limits(cells) else 0.9)
    )


def _values(
    cells: Cells,
    numbers: ParsedValues,
    used: NDArray[np.bool_],
    decimal: str | None,
    date_order: str | None,
) -> ColumnReading | None:
    """Read numbers, quantities, times or dates."""
    if has_leading_zeros(cells, numbers) and numbers.share > 0.5:
        return None
    if not numbers.bad.any():
        feature = Feature(cells.name, decimal=numbers.convention, sign=cells.sign())
        return _quantities(cells, feature, numbers.values[used], "numbers")
    if numbers.share > 0.5:
        refuse_unreadable(cells, numbers, "number")
        return None
    return _measurements(cells, used, decimal) or _dates(cells, used, date_order)


def _measurements(
    cells: Cells, used: NDArray[np.bool_], decimal: str | None
) -> ColumnReading | None:
    """Read times, durations, or numbers that all have one unit."""
    if (unit := cells.unit()) is None or (numbers := cells.numbers(decimal, unit)).bad.any():
        return None
    texts = [str(cell).strip() for cell in cells.values.cells if not is_missing(cell)]
    if 0 < len(texts) <= _FEW_VALUES and all(map(_CODE.fullmatch, texts)):
        return None
    feature = Feature(cells.name, unit=unit, decimal=numbers.convention)
    return _quantities(cells, feature, numbers.values[used], describe_unit(unit))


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


def _dates(cells: Cells, used: NDArray[np.bool_], order: str | None) -> ColumnReading | None:
    """Read dates, and fix what later cells may leave open: the order, the century and the zone."""
    values = cells.values if used.all() else cells.values.take(used)
    probed = spread_sample(values.cells)  # A column of other text is spared the parsing.
    if values.kind != "date" and not any(read_date(c) or read_date(c, True) for c in probed):
        return None
    dates, order, bad = cells.settled_dates(order)
    dates = Dates._make(field[used] for field in dates)
    years, zone = dates.fitted_years(), dates.fitted_zone(values.zone)
    if zone == "UTC" and any(isinstance(cell, str) and "+00" in cell for cell in probed):
        zone = UTC_OR_LONDON
    days = np.full(len(used), np.nan)
    days[used] = dates.days(order, years, zone)
    are_months = bool(probed) and all(is_month(cell) or is_missing(cell) for cell in probed)
    is_next_year = (dates.month == (dates.year + 1) % 100)[~np.isnan(dates.seconds)]
    if are_months and len(probed) > 2 and is_next_year.all():  # Seasons, such as 2009-10.
        return None
    if (bad := bad & used).any():
        if not are_months and not values.is_categorical:
            refuse_unreadable(cells, ParsedValues(np.where(bad, np.nan, days), bad), "date")
        return None
    if np.isnan(days).all():
        return ColumnReading("empty")
    years = unusual_years(days[~np.isin(days, find_missing_codes(days, is_date=True))])
    unit = MONTH if are_months else None
    feature = Feature(cells.name, None, True, order, unit=unit, zone=zone, years=years)
    words = f"{'months' if are_months else 'dates'}, as days since 1970"
    # The values come from the fitted years, as those of later tables will.
    reading = _quantities(
        cells, feature, dates.days(order, years, zone), words + f" in {zone}" * bool(zone)
    )
    return reading._replace(note=reading.note or _short_years_note(cells.name, dates, years))


def _short_years_note(name: str, dates: Dates, years: list[int] | None) -> str | None:
    if not dates.is_short.any():
        return None
    full = dates.full_years(years)[dates.is_short]
    return (
        f"The years of {name!r} have two digits, and were read as {full.min()} to {full.max()}. "
        "Write them with four digits if that is wrong."
    )


def in_rows(parsed: ParsedValues, used: NDArray[np.bool_]) -> ParsedValues:
    """Blank the rows that are not used."""
    return parsed._replace(values=np.where(used, parsed.values, np.nan), bad=parsed.bad & used)


def has_leading_zeros(cells: Cells, numbers: ParsedValues) -> bool:
    """Tell codes, such as the postcode 02134, from quantities."""
    return is_whole(numbers.values) and cells.has_leading_zeros()


def is_whole(values: NDArray[np.float64]) -> bool:
    """Tell whether every value is an integer or missing."""
    return not np.any(values > np.floor(values))


def refuse_unreadable(cells: Cells, parsed: ParsedValues, kind: str) -> None:
    """Refuse a column of measurements with a few unreadable cells; 0, 1, 2, 3+ is no such one."""
    is_varied = len(np.unique(parsed.values)) > _FEW_VALUES
    is_lone = np.count_nonzero(parsed.bad) == 1 and (
        parsed.share > 0.9 or not is_whole(parsed.values)
    )
    is_damaged = is_varied and parsed.share > 0.5 and not _may_be_codes(cells, parsed)
    if is_lone or is_damaged or parsed.share >= (0.9 if is_varied else 0.99):
        text, _ = cells.locate(int(parsed.bad.argmax()))
        raise InputError(
            f"{cells.first(parsed.bad)} is not a {kind}, unlike most of that column. Correct or "
            f"empty the cell, or delete a row of units or totals. Pass {option('missing', text)} "
            f"if it stands for a blank, or {option('categorical', cells.name)} if these are names."
        )


def _may_be_codes(cells: Cells, parsed: ParsedValues) -> bool:
    """As V57 beside 250.01 may be, but not 12.3* or a remark."""
    return is_whole(parsed.values) or any(map(_LETTERED_CODE.match, cells.texts()[parsed.bad]))


def _quantities(
    cells: Cells, feature: Feature, values: NDArray[np.float64], words: str
) -> ColumnReading:
    is_sought = feature.unit != TIME and cells.may_hold_codes
    numbers = find_missing_codes(values, feature.is_date) if is_sought else []
    # Infinity is a code too, so that a model takes it later only if it has learnt what it means.
    codes = list(map(write_code, [*numbers, *np.unique(values[np.isinf(values)]).tolist()]))
    features = [replace(feature, missing_codes=list(dict.fromkeys(codes)) or None)]
    # Where it is the column's only blank, a code needs no feature to tell it from others.
    if len(codes) + np.isnan(values).any() > 1:
        features.append(code_feature(features[0]))
    plain = _encoded(features[:1], values)[:, 0] if codes else values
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
        note = _suggest_categorical(feature.name, plain)
        if (low, high) == (0, 1) and not feature.sign and is_whole(filled):
            features[0] = replace(features[0], two_values=_two_values(cells))
    if names := code_names(features[0]):
        words += f", with {' and '.join(names)} for a blank"
        note = f"In {feature.name!r}, {' or '.join(names)} was read as a blank of its own."
        note += f" If it is real, pass {option('missing', NO_MARK)}." * bool(numbers)
    matrix = _encoded(features, values) if len(features) > 1 else plain
    return ColumnReading(words + describe_missing(missing), features, matrix, note)


def _two_values(cells: Cells) -> str:
    """A count that happened to stop at 1 may go on to 2, but true and false may not."""
    texts = {text.lower() for text in cells.within(cells.rows[:_PROBED_CELLS]).texts()}
    return TRUE_OR_FALSE if texts & {"true", "false"} and not texts & {"0", "1"} else ZERO_OR_ONE


def _encoded(features: list[Feature], values: NDArray[np.float64]) -> NDArray[np.float64]:
    return apply_part(encoding_graph([ColumnEncoding(features)]), values[:, None])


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
        if supported and np.ptp(DatePart(part)(days[:, None])) > 0
    ]


def _suggest_categorical(name: str, values: NDArray[np.float64]) -> str | None:
    if not _CODE_NAME.fullmatch(name) or not is_whole(values):
        return None
    n_distinct = len(np.unique(values[:_PROBED_ROWS]))
    if not _FEW_VALUES < n_distinct <= 0.9 * len(values[:_PROBED_ROWS]):
        return None
    return describe_code(name)


def describe_code(name: str) -> str:
    return (
        f"{name!r} was read as numbers, but looks like a code. If it is one, "
        f"{option('categorical', name)} lets the model learn from each value."
    )
