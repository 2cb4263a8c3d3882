"""Which columns may say when each row happened. They go by names and values, and fit no model."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from starhull._runtime import InputError
from starhull.fitting.structure._cells import are_even, first_features, read_times, unused_columns
from starhull.fitting.structure._headers import names_id, names_other_date, names_part, names_time
from starhull.tables import ParsedTable, TrainingTable

_ROWS_TO_GLANCE_AT = 200
_MIN_PERIODS = 4
_MAX_SHARE_OF_PERIOD = 0.5
_MAX_COLUMNS = 6
_YEARS = ((1800, 2100),)
# yyyymm, yyyymmdd, and seconds and milliseconds since 1970.
_STAMPS = ((1.8e5, 2.1e5), (1.8e7, 2.1e7), (6e8, 4e9), (6e11, 4e12))
_CYCLE_ENDS = (6, 7, 12, 23, 24, 31)


class Clock(NamedTuple):
    name: str
    times: np.ndarray
    n_periods: int

    @property
    def is_calendar(self) -> bool:
        """Whether its numbers are years or spell dates, which ids hardly ever do."""
        return _lie_within(self.times, _YEARS) or spell_dates(self.times)


def likely_times(table: TrainingTable, parsed: ParsedTable) -> list[Clock]:
    """The finest first, and without those that only repeat it, as a year does a date."""
    positions, unused = first_features(table), unused_columns(table, parsed)
    features = {name: table.schema.features[j] for name, j in positions.items()}
    dates = [name for name, feature in features.items() if feature.is_date]
    dates += [name for name in unused if _holds_dates(parsed, name)]
    numbers = [name for name, feature in features.items() if feature.is_number]
    first_rows = table.data.take(np.arange(min(len(table.data), _ROWS_TO_GLANCE_AT))).columns[:]
    stamps = [n for n in numbers if not names_id(n) and _are_stamps(first_rows[:, positions[n]])]
    named = [*dates, *filter(names_time, numbers + unused), *stamps]
    years = [name for name in named if names_part(name, "year")]
    if any(name in positions for name in years):  # Its month and day are read with it.
        named = [name for name in named if not names_part(name, "month")]
    # A year that is no feature is most often constant, and then a month does not come round.
    dates += [name for name in numbers if years and names_part(name, "month")]
    named, clocks = list(dict.fromkeys(named)), []
    for name in [name for name in named if not names_other_date(name)][:_MAX_COLUMNS]:
        with suppress(InputError):  # A column that was dropped need not be readable.
            times = read_times(table, parsed, name)
            periods, sizes = np.unique(times, return_counts=True)
            if len(sizes) < _MIN_PERIODS or sizes.max() > _MAX_SHARE_OF_PERIOD * len(times):
                continue
            if name in dates or _runs_like_a_clock(times, periods, sizes):
                clocks.append(Clock(name, times, len(periods)))
    distinct: list[Clock] = []
    for clock in sorted(clocks, key=lambda clock: -clock.n_periods):
        if not any(np.corrcoef(clock.times, finer.times)[0, 1] > 0.9 for finer in distinct):
            distinct.append(clock)
    return distinct


def _holds_dates(parsed: ParsedTable, name: str) -> bool:
    cells = parsed[name].within(range(min(len(parsed), _ROWS_TO_GLANCE_AT)))
    return cells.type.kind in ("date", "text") and cells.dates("dmy").share > 0.3


def _are_stamps(values: np.ndarray) -> bool:
    """Under any name, numbers that spell dates, or years and stamps that come in order."""
    is_in_order = _lie_within(values, _YEARS + _STAMPS) and (np.diff(values) >= 0).all()
    return bool(is_in_order or (spell_dates(values) and len(np.unique(values)) > _MIN_PERIODS))


def spell_dates(values: np.ndarray) -> bool:
    """As 202401 and 20240131 do."""
    months = (values // 100 if values.max() > _STAMPS[0][1] else values) % 100
    return _lie_within(values, _STAMPS[:2]) and bool(np.isin(months, range(1, 13)).all())


def _lie_within(values: np.ndarray, ranges: tuple[tuple[float, float], ...]) -> bool:
    return any(low <= values.min() and values.max() <= high for low, high in ranges)


def _runs_like_a_clock(times: np.ndarray, periods: np.ndarray, sizes: np.ndarray) -> bool:
    """Tells a time from a duration, and from a cycle such as the day of the month."""
    if _lie_within(periods, _YEARS + _STAMPS):
        return True
    steps, gaps = np.sign(np.diff(times)), np.diff(periods)
    is_in_order = abs(steps.sum()) >= 0.6 * np.abs(steps).sum()
    if periods[0] in (0, 1) and periods[-1] in _CYCLE_ENDS:
        return bool(is_in_order and np.count_nonzero(steps) < len(periods))
    return bool(is_in_order or (np.mean(gaps < 1.5 * np.median(gaps)) > 0.7 and are_even(sizes)))
