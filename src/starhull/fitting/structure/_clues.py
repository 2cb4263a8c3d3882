"""Which columns may name entities or times, by their headers, values and counts alone."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.stats import chi2, rankdata

from starhull._runtime import InputError
from starhull.fitting.structure._cells import entities_of, first_features, read_ids, read_times
from starhull.fitting.structure._headers import (
    names_category,
    names_id,
    names_other_date,
    names_part,
    names_person,
    names_thing,
    names_time,
)
from starhull.losses import Target
from starhull.tables import ParsedTable, TrainingTable, fixed_draw

# The clues come from a sample of about this many cells, within these counts of rows.
_MAX_CELLS = 1_000_000
_MIN_ROWS = 2_000
_MAX_ROWS = 30_000
_MAX_CLASSES = 16  # Rarer ones count as one.

_ROWS_TO_SEE_REPEATS = 100_000  # A column with no repeat in so many rows is not read whole.
_MAX_UNNAMED_IDS = 12  # The most columns with no telling name that are looked at whole.
_MIN_PERSONS = 6  # A study may follow only a few.
_MIN_ENTITIES = 15  # Fewer values are a plain category, unless they are persons.
_MANY_ENTITIES = 50  # From here on, the number of values is itself a clue.
_FEW_ROWS = 20  # For each entity. With so few, the next rows will often be of new ones.
_MAX_SHARE_OF_ENTITY = 0.35  # A value that has more of the rows is a plain category.
_MIN_PAIRS = 10  # Of rows with the same value. Fewer say nothing.
_MAX_PAIRS = 400  # Enough to see that a column is constant within entities.
MIN_CLUES = 2  # A telling name is enough.

_ROWS_TO_SEE_DATES = 200  # The first rows show whether a column holds dates.
_MIN_PERIODS = 4  # Fewer could not be split in time.
_MAX_SHARE_OF_PERIOD = 0.5  # A value that has more of the rows is a default, and no time.
_MAX_CLOCKS = 6  # Each is read whole.
_YEARS = ((1800, 2100),)
# yyyymm, yyyymmdd, and seconds and milliseconds since 1970.
_STAMPS = ((1.8e5, 2.1e5), (1.8e7, 2.1e7), (6e8, 4e9), (6e11, 4e12))
_CYCLE_ENDS = (6, 7, 12, 23, 24, 31)  # The last weekday, month, hour and day of the month.


class Entity(NamedTuple):
    """A column that may name entities.

    Attributes
    ----------
    codes : ndarray
        Each row's entity, from 0. A row with a blank is its own.
    n_clues : int
        How many signs there are that it is an id and no plain column. A telling name is worth two.
    resemblance : float
        The correlation of the targets of two rows of one entity.
    feature : int or None
        Its position among the features.
    is_label : bool
        Whether its values can say nothing of a new entity, as a quantity's could.
    is_measurement : bool
        Whether it has fractions, and so only stands in for an id. Equal values may be chance.
    """

    name: str
    codes: np.ndarray
    n_clues: int
    resemblance: float
    feature: int | None
    is_label: bool
    is_measurement: bool


def likely_entities(table: TrainingTable, parsed: ParsedTable) -> list[Entity]:
    """The likeliest first."""
    data, features = table.data, first_features(table)
    size = int(np.clip(_MAX_CELLS // data.columns.shape[1], _MIN_ROWS, _MAX_ROWS))
    rows = fixed_draw(len(data), size)
    sample = data.take(rows)
    X, Y = sample.columns[:], as_columns(sample.target)
    Y = Y if sample.target.n_classes else rankdata(Y, axis=0)
    sampled = {
        name: X[:, j]
        for name, j in features.items()
        if not (table.schema.features[j].is_date or data.columns.monotone[j])
    }
    unused = [name for name in _unused_columns(table, parsed) if _has_repeats(parsed, name)]
    for name in sorted(unused, key=lambda name: not names_id(name))[:_MAX_UNNAMED_IDS]:
        sampled[name] = read_ids(table, parsed, name)[rows]
    repeats = {name: r for name, ids in sampled.items() if (r := _Repeats.of(ids, Y)) is not None}
    entities = [
        _weigh(table, parsed, name, repeats[name], X)
        for rank, name in enumerate(sorted(repeats, key=lambda name: -repeats[name].jump))
        if rank < _MAX_UNNAMED_IDS or names_id(name) or name not in features
    ]
    needed = max([MIN_CLUES, *(entity.n_clues / 3 for entity in entities)])
    likely = (entity for entity in entities if entity.n_clues >= needed)
    return sorted(likely, key=lambda entity: (-entity.n_clues, -entity.resemblance))


def _has_repeats(parsed: ParsedTable, name: str) -> bool:
    cells = parsed[name].within(range(min(len(parsed), _ROWS_TO_SEE_REPEATS)))
    is_plain = cells.type.kind in ("text", "number")
    return is_plain and len(np.unique(cells.values.array)) <= len(cells.rows) - _MIN_PAIRS


class _Repeats(NamedTuple):
    """Pairs of sampled rows with one value, and the correlation of their targets.

    `jump` is how much of that is lost between one value and the next. A quantity loses little.
    """

    left: np.ndarray
    right: np.ndarray
    resemblance: float
    jump: float

    @classmethod
    def of(cls, values: np.ndarray, Y: np.ndarray) -> "_Repeats | None":
        order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
        left, right = order[:-1], order[1:]
        is_same = values[left] == values[right]
        if is_same.sum() < _MIN_PAIRS or (~is_same).sum() + 1 < _MIN_PERSONS:
            return None
        alike = 1 - ((Y[left] - Y[right]) ** 2).sum(axis=1) / (2 * Y.var(axis=0).sum() or 1.0)
        # Chance is taken off, so that a column with few values does not stand out by it.
        chance = 2 * np.sqrt(1 / is_same.sum() + 1 / (~is_same).sum())
        resemblance = float(alike[is_same].mean())
        jump = float(resemblance - alike[~is_same].mean() - chance)
        return cls(left[is_same], right[is_same], resemblance, jump)


def _weigh(
    table: TrainingTable, parsed: ParsedTable, name: str, repeats: _Repeats, X: np.ndarray
) -> Entity:
    ids, features = read_ids(table, parsed, name), first_features(table)
    codes, position = entities_of(name, ids), features.get(name)
    sizes = np.bincount(codes[~np.isnan(ids)])
    if position is None:
        cells = parsed[name].within(range(min(len(parsed), _MAX_PAIRS)))
        labels = [] if cells.numbers(".").share > 0.5 else cells.levels()[0]
    else:
        labels = (table.schema.features[position].categories or [])[:_MAX_PAIRS]
    n_described = _count_constant(X[:, [j for j in features.values() if j != position]], repeats)
    is_many = len(sizes) >= _MANY_ENTITIES
    # A panel or an experiment follows each entity about as often. Chance would not.
    is_panel = sizes.mean() > 1.5 and _are_even(sizes)
    is_in_blocks = np.count_nonzero(np.diff(codes)) < 1.1 * (codes.max() + 1) < 0.7 * len(codes)
    is_arbitrary = repeats.jump > (0.1 if _are_serial(ids, len(sizes)) else 0.2)
    clues = [
        2 * names_id(name),
        names_thing(name),
        position is None,
        min(n_described, 2),
        2 * is_panel,
        is_in_blocks,
    ]
    if labels:
        clues.append(all(re.search(r"\d", label) for label in labels))
        clues += [is_many and sizes.mean() <= limit for limit in (_FEW_ROWS, _FEW_ROWS / 2)]
    else:
        clues.append(2 * (is_many and is_arbitrary))
    # A measurement stands in for a missing id only in a panel, or where a case is entered again.
    is_whole = not (ids > np.floor(ids)).any()
    stands_in = n_described >= 2 and (is_panel or repeats.resemblance > 0.9)
    is_possible = (
        len(sizes) >= (_MIN_PERSONS if names_person(name) or position is None else _MIN_ENTITIES)
        and (stands_in or is_whole)
        and sizes.max() <= _MAX_SHARE_OF_ENTITY * len(ids)
        and not (names_category(name) or names_time(name))
    )
    is_counter = (
        is_whole and is_many and is_arbitrary and np.nanmax(ids) - np.nanmin(ids) < 2 * len(sizes)
    )
    is_label = bool(labels or names_id(name) or (is_counter and sum(map(int, clues)) > MIN_CLUES))
    n_clues = sum(map(int, clues)) - (not is_whole) if is_possible else 0
    return Entity(name, codes, n_clues, repeats.resemblance, position, is_label, not is_whole)


def _are_serial(ids: np.ndarray, n_distinct: int) -> bool:
    """Whether the numbers lie close together or have one length, as those that are issued do."""
    low, high = np.nanmin(ids), np.nanmax(ids)
    return bool(low >= 0 and (high - low < 4 * n_distinct or 1000 <= low > high / 10))


def _count_constant(X: np.ndarray, repeats: _Repeats) -> int:
    """The columns that hardly ever differ within an entity, though they do between entities."""
    pairs = slice(None, None, 1 + len(repeats.left) // _MAX_PAIRS)
    left, right = (np.nan_to_num(X[rows[pairs]], nan=np.inf) for rows in repeats[:2])
    between = (left != np.random.default_rng(0).permutation(right)).mean(axis=0)
    return int(np.count_nonzero((between > 0.2) & ((left != right).mean(axis=0) < 0.03 * between)))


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
    positions, unused = first_features(table), _unused_columns(table, parsed)
    features = {name: table.schema.features[j] for name, j in positions.items()}
    dates = [name for name, feature in features.items() if feature.is_date]
    dates += [name for name in unused if _holds_dates(parsed, name)]
    numbers = [name for name, feature in features.items() if feature.is_number]
    first_rows = table.data.take(np.arange(min(len(table.data), _ROWS_TO_SEE_DATES))).columns[:]
    stamps = [n for n in numbers if not names_id(n) and _are_stamps(first_rows[:, positions[n]])]
    named = [*dates, *filter(names_time, numbers + unused), *stamps]
    years = [name for name in named if names_part(name, "year")]
    if any(name in positions for name in years):  # Its month and day are read with it.
        named = [name for name in named if not names_part(name, "month")]
    # A year that is no feature is most often constant, and then a month does not come round.
    dates += [name for name in numbers if years and names_part(name, "month")]
    named, clocks = list(dict.fromkeys(named)), []
    for name in [name for name in named if not names_other_date(name)][:_MAX_CLOCKS]:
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
    cells = parsed[name].within(range(min(len(parsed), _ROWS_TO_SEE_DATES)))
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
    return bool(is_in_order or (np.mean(gaps < 1.5 * np.median(gaps)) > 0.7 and _are_even(sizes)))


def _unused_columns(table: TrainingTable, parsed: ParsedTable) -> list[str]:
    """The columns that were dropped or left out, or are read only as text."""
    features = first_features(table)
    unused = (c.name for c in table.schema.columns if c.role in ("left out", "feature"))
    return [name for name in unused if name not in features and name in parsed.columns]


def _are_even(sizes: np.ndarray) -> bool:
    """Whether all the counts, or most of them, are more alike than chance would leave them."""
    degrees, usual = len(sizes) - 1, np.median(sizes)
    by_chance = min(0.6, chi2.ppf(1e-4, degrees) / degrees) * (sizes.mean() - 1)
    return bool(sizes.var() <= by_chance or (usual > 4 and np.mean(sizes == usual) > 0.5))


def as_columns(target: Target) -> np.ndarray:
    """The target as least squares takes it: a rate, or an indicator of each class."""
    if not target.n_classes:
        rates = target.y if target.exposure is None else target.y / target.exposure
        centred = rates / (np.abs(rates).max() or 1.0)  # So that no square overflows.
        centred -= centred.mean()
        return centred[:, None] / (centred.std() or 1.0)
    if target.n_classes == 2:
        return target.y[:, None].astype(np.float64)
    common = np.argsort(-np.bincount(target.y), kind="stable")[:_MAX_CLASSES]
    return (target.y[:, None] == common).astype(np.float64)
