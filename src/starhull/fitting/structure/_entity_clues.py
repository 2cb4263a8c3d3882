"""Which columns may name entities. They go by names, values and counts, and fit no model."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from starhull.fitting.structure._cells import (
    are_even,
    entities_of,
    entity_codes,
    first_features,
    read_ids,
    unused_columns,
)
from starhull.fitting.structure._headers import (
    names_category,
    names_id,
    names_person,
    names_thing,
    names_time,
)
from starhull.fitting.structure._probe import as_columns
from starhull.fitting.structure._time_clues import likely_times
from starhull.tables import ParsedTable, TrainingTable, count_distinct

# The clues come from a sample of about this many cells, within these counts of rows.
_MAX_CELLS = 1_000_000
_MIN_ROWS = 2_000
_MAX_ROWS = 30_000
_ROWS_TO_GLANCE_AT = 100_000  # A column with no repeat in so many rows is not read whole.
_MAX_COLUMNS = 12  # Of those with no telling name, the most that are looked at whole.
_MIN_PERSONS = 6
_MIN_ENTITIES = 15  # Fewer values are a plain category, unless they are persons.
_MANY_ENTITIES = 50
_FEW_ROWS = 20  # For each entity. With so few, the next rows will often be of new ones.
_MAX_SHARE_OF_ONE = 0.35
_MIN_PAIRS = 10  # Of rows with the same value. Fewer say nothing.
_MAX_PAIRS = 400
_MIN_CLUES = 2
_MAX_SHARE_BLANK = 0.2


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
    rows = np.random.default_rng(0).choice(len(data), min(size, len(data)), replace=False)
    sample = data.take(rows)
    X, Y = sample.columns[:], as_columns(sample.target)
    Y = Y if sample.target.n_classes else rankdata(Y, axis=0)
    sampled = {
        name: X[:, j]
        for name, j in features.items()
        if not (table.schema.features[j].is_date or data.columns.monotone[j])
    }
    unused = [name for name in unused_columns(table, parsed) if _has_repeats(parsed, name)]
    for name in sorted(unused, key=lambda name: not names_id(name))[:_MAX_COLUMNS]:
        sampled[name] = read_ids(table, parsed, name)[rows]
    repeats = {name: r for name, ids in sampled.items() if (r := _Repeats.of(ids, Y)) is not None}
    entities = [
        _weigh(table, parsed, name, repeats[name], X)
        for rank, name in enumerate(sorted(repeats, key=lambda name: -repeats[name].jump))
        if rank < _MAX_COLUMNS or names_id(name) or name not in features
    ]
    needed = max([_MIN_CLUES, *(entity.n_clues / 3 for entity in entities)])
    likely = (entity for entity in entities if entity.n_clues >= needed)
    return sorted(likely, key=lambda entity: (-entity.n_clues, -entity.resemblance))


def _has_repeats(parsed: ParsedTable, name: str) -> bool:
    cells = parsed[name].within(range(min(len(parsed), _ROWS_TO_GLANCE_AT)))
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
    is_panel = sizes.mean() > 1.5 and are_even(sizes)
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
        and sizes.max() <= _MAX_SHARE_OF_ONE * len(ids)
        and not (names_category(name) or names_time(name))
    )
    is_counter = (
        is_whole and is_many and is_arbitrary and np.nanmax(ids) - np.nanmin(ids) < 2 * len(sizes)
    )
    is_label = bool(labels or names_id(name) or (is_counter and sum(map(int, clues)) > _MIN_CLUES))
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


def ids_among(names: Collection[str], table: TrainingTable, parsed: ParsedTable) -> set[str]:
    """Those that name a person, a thing, a series or its time, however well they predict."""
    features = first_features(table)
    labels = {n for n in names if n in features and table.schema.features[features[n]].categories}
    ids = {name for name in names if names_id(name) or (name in labels and names_thing(name))}
    ids |= {e.name for e in likely_entities(table, parsed) if e.is_label and e.n_clues > _MIN_CLUES}
    for clock in likely_times(table, parsed):
        periods = entity_codes(clock.times)
        if not table.data.target.n_classes:  # A date that tells classes apart may be an outcome's.
            ids.add(clock.name)
        for name in labels if 2 * clock.n_periods < len(periods) else ():
            codes = np.unique(read_ids(table, parsed, name), return_inverse=True)[1]
            if count_distinct(codes * clock.n_periods + periods)[1].max() == 1:
                ids.add(name)
    # An id that is often blank, such as a claim's, gives the target away by being there.
    blanks = {name: np.isnan(read_ids(table, parsed, name)).mean() for name in ids & {*names}}
    return {name for name, share in blanks.items() if share < _MAX_SHARE_BLANK}
