"""Which columns tell the time, and so which training rows would have come in one batch."""

import re
from typing import NamedTuple

import numpy as np

from starhull.tables import Feature

# The longest cycle that a column of this name counts through. None if it may count on for ever.
_CYCLES = {
    **dict.fromkeys(("hour", "hr"), 24),
    **dict.fromkeys(("month", "mnth", "mo"), 12),
    **dict.fromkeys(("weekday", "dow", "wday", "dayofweek"), 7),
    **dict.fromkeys(("quarter", "qtr", "season"), 4),
    **dict.fromkeys(("year", "yr", "week", "wk", "day", "date", "period", "timestamp")),
    **dict.fromkeys(("doy", "yday", "dayofyear", "weekofyear", "dayofmonth")),
    **dict.fromkeys(("holiday", "weekend", "workingday", "workday")),
}
_NAMES = {
    12: {"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"},
    7: {"mon", "tue", "wed", "thu", "fri", "sat", "sun"},
    4: {"spr", "sum", "aut", "fal", "win"},
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MAX_OF_A_KIND = 4  # Dates, calendar columns or daily readings. Each costs a pass over the sample.
_MAX_YEARS = 30  # Years or dates that span more are of births or buildings, and not of batches.
_MIN_TIMES = 100  # Fewer distinct times, such as months, hide the days.
_MAX_UNEVENNESS = 1.6  # The commonest month or hour, over the average one.
_MIN_LEVELS = 20  # A column with fewer values cannot tell the days apart.
_MIN_TIES = 30  # Fewer would agree by chance.
_MIN_AGREEMENT = 0.3  # Beyond chance. Rounded readings also tie between days.


class Calendar(NamedTuple):
    """`cycles` has the lines that are calendar columns, each with the length of its cycle, if any.

    Each of `clocks` has a value for each row. Rows with near values may come in one batch.
    Sorting by the lines of `timeline` in turn puts the rows in order of time, as far as is known.
    """

    cycles: dict[int, int | None]
    clocks: list[np.ndarray]
    timeline: list[int]

    def order_in_time(self, lines: np.ndarray, times: np.ndarray | None) -> np.ndarray | None:
        keys = ([] if times is None else [times]) + list(lines[self.timeline])
        return np.lexsort(keys[::-1]) if keys else None


def find_calendar(
    features: list[Feature], lines: np.ndarray, times: np.ndarray | None, order: np.ndarray | None
) -> Calendar:
    """`lines` has each feature's values. `order` stands in for coarse times, or for none."""
    cycles: dict[int, int | None] = {}
    for line, (feature, values) in enumerate(zip(features, lines, strict=False)):
        if not (feature.is_date or feature.is_text):
            is_calendar, cycle = _read_cycle(feature, values[~np.isnan(values)])
            cycles |= {line: cycle} if is_calendar else {}
    by_levels = sorted(cycles, key=lambda line: len(np.unique(lines[line])))[-_MAX_OF_A_KIND:]
    calendar = [lines[line] for line in by_levels]
    dates = [
        line
        for line, f in enumerate(features)
        if f.is_date and _span(lines[line]) < 365 * _MAX_YEARS
    ]
    # A flag, such as for holidays, and a short cycle do not say which of two rows is later.
    slow = [line for line in by_levels if cycles[line] not in (7, 24) and _span(lines[line]) > 1]
    clocks = list(lines[dates[:_MAX_OF_A_KIND]]) if times is None else [times]
    if len(cycles) == 1 and not dates:  # With no other sign of a calendar, month 12 may lead to 13.
        [(line, cycle)] = cycles.items()
        cycles[line] = cycle if cycle in (7, 24) or features[line].categories else None
    if all(len(np.unique(clock)) < _MIN_TIMES for clock in clocks):
        clocks += [] if order is None else [order]
        numbers = [line for line, f in enumerate(features) if f.is_number and line not in cycles]
        readings = [lines[line] for line in numbers if _is_read_daily(lines[line], calendar)]
        clocks += readings[:_MAX_OF_A_KIND]
        if len(calendar) > 1:  # Together they name the day, as a year, a month and a day do.
            slowest_first = sorted(by_levels, key=lambda line: cycles[line] in (7, 24))
            clocks.append(np.argsort(np.lexsort(lines[slowest_first[::-1]])))
    return Calendar(cycles, clocks + calendar, dates[:1] + slow)


def _span(values: np.ndarray) -> float:
    filled = values[~np.isnan(values)]
    return float(np.ptp(filled)) if len(filled) else np.inf


def _read_cycle(feature: Feature, values: np.ndarray) -> tuple[bool, int | None]:
    """Whether it is a calendar column, by its name or its values, and the length of its cycle."""
    words = [word.lower() for word in _WORD.findall(feature.name)]
    if {"day", "week"} <= set(words):
        words = ["weekday"]
    named = [word for word in words[:1] + words[-1:] if word in _CYCLES and "per" not in words]
    if feature.categories is not None:
        starts = {category[:3].lower() for category in feature.categories}
        for length, names in _NAMES.items():
            if len(starts) > 1 and starts <= names:
                return True, length
        return bool(named), _CYCLES[named[0]] if named else None
    if not len(values):
        return False, None
    low, high, is_whole = values.min(), values.max(), (values == np.floor(values)).all()
    if named:
        cycle = _CYCLES[named[0]]
        if cycle is not None and 0 <= low <= high <= cycle:
            return True, cycle
        # A heart rate is no hour, and a day's rain is no day.
        is_wave = not {"sin", "cos"}.isdisjoint(words)
        is_age = named[0] in ("year", "yr") and len(words) > 1 and high - low > _MAX_YEARS
        return bool(is_wave or (is_whole and not is_age and named[0] not in ("hr", "mo"))), None
    if is_whole and (low, high) in ((1, 12), (0, 23)):
        counts = np.bincount((values - low).astype(int))
        return bool(counts.max() < _MAX_UNEVENNESS * counts.mean()), len(counts)
    return False, None


def _is_read_daily(values: np.ndarray, calendar: list[np.ndarray]) -> bool:
    """Whether equal values tend to be of one day, as a day's temperature is in all its rows."""
    if not calendar:
        return False
    order = np.argsort(values, kind="stable")
    is_tied = values[order[1:]] == values[order[:-1]]
    if is_tied.sum() < _MIN_TIES or (~is_tied).sum() < _MIN_LEVELS:
        return False
    first, second = order[:-1][is_tied], order[1:][is_tied]
    return any(
        np.mean(part[first] == part[second]) - np.mean(part[1:] == part[:-1]) > _MIN_AGREEMENT
        for part in calendar
    )
