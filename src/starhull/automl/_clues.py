"""Which columns may name an entity or order the rows, and which rows may be copies.

These go by names, values and counts, and fit no model. They only say what is worth measuring.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.stats import chi2, rankdata

from starhull._runtime import InputError
from starhull.automl._probe import as_columns
from starhull.data import hash_rows, with_targets
from starhull.tables import IDENTIFIER_NAME, ParsedTable, Roles, TrainingTable, read_roles

_PERSONS = (
    "user|customer|cust|client|patient|subject|subj|person|individual|member|account|household|"
    "participant|respondent|student|employee|worker|rater|reviewer|player|driver|visitor|guest|"
    "borrower|policyholder|child|device|session|entity"
)
_ID_WORDS = re.compile(
    rf"\w* ?({_PERSONS}|id|uuid|guid)( (no|nr|num|number|code|key|name))?|({_PERSONS})\w*id|"
    r"nr|no|mrn|email|idcode"
)
# These name entities in some tables, and plain categories in as many.
_THING_WORDS = re.compile(
    r".*\b(store|shop|branch|firm|company|school|clinic|hospital|site|machine|sensor|station|"
    r"country|state|county|city|product|item|sku|movie|series|unit|group|name|key|code|nr|no)\b.*"
)
_PLACE_WORDS = re.compile(r".*\b(zip|postal|post ?code|zipcode)\b.*")
_TIME_WORDS = re.compile(
    r"(.* )?(date|datetime|time|timestamp|year|yr|quarter|month|week|day|period|wave)"
    r"( (index|idx|no|nr|num|number|id|sold))?|t|ts|step|trend|yyyymm(dd)?"
)
_NOT_WHEN_WORDS = re.compile(r".*\b(birth\w*|born|dob|built|founded|(day|week|month) of \w+)\b.*")

_MAX_CELLS = 1_000_000
_MIN_ROWS, _MAX_ROWS = 2_000, 30_000
_ROWS_TO_GLANCE_AT = 100_000  # A column with no repeat in so many rows is not read whole.
_MAX_COLUMNS = 12  # Of those with no telling name, the most that are looked at whole.
_MIN_ENTITIES = 15  # Fewer values are a plain category.
_MANY_ENTITIES = 50
_MAX_SHARE_OF_ONE = 0.2
_MIN_PAIRS, _MAX_PAIRS = 10, 400
_MIN_PERIODS = 4
_MAX_SHARE_OF_PERIOD = 0.5
_MIN_CLUES = 2
_MAX_CHANCE_OF_TWIN = 0.01
_MIN_SHARE_COPIED = 0.02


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
    is_personal : bool
        Whether its name is that of a person, of whom there will always be new ones.
    """

    name: str
    codes: np.ndarray
    n_clues: int
    resemblance: float
    feature: int | None
    is_label: bool
    is_personal: bool


def _words(header: str) -> str:
    """Such as "user id" for userId, USER_ID or user.id."""
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)).lower().strip()


def _is_named_as_id(header: str) -> bool:
    return bool(IDENTIFIER_NAME.fullmatch(header) or _ID_WORDS.fullmatch(_words(header)))


def first_features(table: TrainingTable) -> dict[str, int]:
    """By header, the position of each column's own feature, unless that is text or an exposure."""
    features = enumerate(table.schema.features)
    return {f.name: j for j, f in features if f.part is None and not f.is_exposure}


def _others(table: TrainingTable, parsed: ParsedTable) -> list[str]:
    """The columns that were dropped or left out, or are read only as text."""
    features = first_features(table)
    unused = (c.name for c in table.schema.columns if c.role in ("left out", "feature"))
    return [name for name in unused if name not in features and name in parsed.columns]


def read_ids(table: TrainingTable, parsed: ParsedTable, name: str) -> np.ndarray:
    """A number for each training row that is equal where its cell is, and NaN for a blank."""
    if (feature := first_features(table).get(name)) is not None:
        return table.data.columns.column(feature)
    cells = parsed[name]
    if cells.is_numeric and cells.values.array.dtype.kind == "f":
        return cells.values.floats()[_rows_of(table, parsed)]
    codes = cells.levels()[1][_rows_of(table, parsed)]
    return np.where(codes < 0, np.nan, codes)


def read_times(table: TrainingTable, parsed: ParsedTable, name: str) -> np.ndarray:
    """Each training row's time. A blank counts as the earliest, so it is never validated on."""
    if (feature := first_features(table).get(name)) is not None:
        times = table.data.columns.column(feature)
    else:
        every = read_roles(parsed, Roles(time=name)).times
        assert every is not None
        times = every[_rows_of(table, parsed)]
    return np.nan_to_num(times, nan=np.fmin.reduce(times))


def _rows_of(table: TrainingTable, parsed: ParsedTable) -> np.ndarray:
    return np.searchsorted(parsed.positions, table.positions)


def entity_codes(ids: np.ndarray) -> np.ndarray:
    return np.unique(ids, return_inverse=True, equal_nan=False)[1]


def likely_entities(table: TrainingTable, parsed: ParsedTable) -> list[Entity]:
    """The likeliest first."""
    data, features = table.data, first_features(table)
    size = int(np.clip(_MAX_CELLS // data.columns.shape[1], _MIN_ROWS, _MAX_ROWS))
    rows = np.random.default_rng(0).choice(len(data), min(size, len(data)), replace=False)
    sample = data.take(rows)
    X, Y = sample.columns[:], as_columns(sample.target)
    Y = Y if sample.target.n_classes else rankdata(Y, axis=0)
    others = {n: read_ids(table, parsed, n) for n in _others(table, parsed) if _repeats(parsed, n)}
    sampled = {name: ids[rows] for name, ids in others.items()} | {
        name: X[:, j]
        for name, j in features.items()
        if not (table.schema.features[j].is_date or data.columns.monotone[j])
    }
    repeats = {name: r for name, ids in sampled.items() if (r := _Repeats.of(ids, Y)) is not None}
    ranked = sorted(repeats, key=lambda name: -repeats[name].jump)
    entities = []
    for rank, name in enumerate(ranked):
        if rank < _MAX_COLUMNS or _is_named_as_id(name) or name in others:
            ids = others[name] if name in others else read_ids(table, parsed, name)
            entities.append(_weigh(table, parsed, name, ids, repeats[name], X))
    needed = max([_MIN_CLUES, *(entity.n_clues / 3 for entity in entities)])
    likely = (entity for entity in entities if entity.n_clues >= needed)
    return sorted(likely, key=lambda entity: (-entity.n_clues, -entity.resemblance))


def _repeats(parsed: ParsedTable, name: str) -> bool:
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
        if is_same.sum() < _MIN_PAIRS or (~is_same).sum() + 1 < _MIN_ENTITIES:
            return None
        alike = 1 - ((Y[left] - Y[right]) ** 2).sum(axis=1) / (2 * Y.var(axis=0).sum() or 1.0)
        # Chance is taken off, so that a column with few values does not stand out by it.
        chance = 2 * np.sqrt(1 / is_same.sum() + 1 / (~is_same).sum())
        resemblance = float(alike[is_same].mean())
        jump = float(resemblance - alike[~is_same].mean() - chance)
        return cls(left[is_same], right[is_same], resemblance, jump)


def _weigh(
    table: TrainingTable,
    parsed: ParsedTable,
    name: str,
    ids: np.ndarray,
    repeats: _Repeats,
    X: np.ndarray,
) -> Entity:
    codes, features, words = entity_codes(ids), first_features(table), _words(name)
    sizes, position = np.bincount(codes[~np.isnan(ids)]), features.get(name)
    if position is None:
        cells = parsed[name].within(range(min(len(parsed), _MAX_PAIRS)))
        labels = [] if cells.numbers(".").share > 0.5 else cells.levels()[0]
    else:
        labels = (table.schema.features[position].categories or [])[:_MAX_PAIRS]
    is_named, is_many = _is_named_as_id(name), len(sizes) >= _MANY_ENTITIES
    n_described = _count_constant(X[:, [j for j in features.values() if j != position]], repeats)
    clues = [
        2 * is_named,
        bool(_THING_WORDS.fullmatch(words)),
        position is None,
        min(n_described, 2),
        # A panel or an experiment follows each entity about as often. Chance would not.
        2 * (sizes.mean() > 1.5 and _are_even(sizes)),
        np.count_nonzero(np.diff(codes)) < 1.1 * (codes.max() + 1) < 0.7 * len(codes),
        bool(labels) and is_many,
        bool(labels) and all(re.search(r"\d", label) for label in labels),
        2 * (not labels and is_many and repeats.jump > 0.1 and _are_serial(ids, len(sizes))),
    ]
    is_whole = not (ids > np.floor(ids)).any()
    # A measurement stands in for a missing id only where the same case is entered again.
    is_same_case = repeats.resemblance > 0.9 and n_described >= 2
    is_possible = (
        (is_whole or is_same_case)
        and sizes.max() <= _MAX_SHARE_OF_ONE * len(ids)
        and not _PLACE_WORDS.fullmatch(words)
        and (is_named or not _TIME_WORDS.fullmatch(words))
    )
    is_personal = bool(re.search(rf"\b({_PERSONS})", words))
    n_clues, is_label = int(sum(clues)) * bool(is_possible), bool(labels) or is_named
    return Entity(name, codes, n_clues, repeats.resemblance, position, is_label, is_personal)


def _are_serial(ids: np.ndarray, n_distinct: int) -> bool:
    """Whether the numbers lie close together or have one length, as those that are issued do."""
    low, high = np.nanmin(ids), np.nanmax(ids)
    return bool(low >= 0 and (high - low < 4 * n_distinct or 1000 <= low > high / 10))


def _are_even(sizes: np.ndarray) -> bool:
    """Whether all the counts, or most of them, are more alike than chance would leave them."""
    degrees, usual = len(sizes) - 1, np.median(sizes)
    by_chance = min(0.6, chi2.ppf(1e-4, degrees) / degrees) * (sizes.mean() - 1)
    return bool(sizes.var() <= by_chance or (usual > 4 and np.mean(sizes == usual) > 0.5))


def _count_constant(X: np.ndarray, repeats: _Repeats) -> int:
    """The columns that hardly ever differ within an entity, though they do between entities."""
    pairs = slice(None, None, 1 + len(repeats.left) // _MAX_PAIRS)
    left, right = (np.nan_to_num(X[rows[pairs]], nan=np.inf) for rows in repeats[:2])
    between = (left != np.random.default_rng(0).permutation(right)).mean(axis=0)
    return int(np.count_nonzero((between > 0.2) & ((left != right).mean(axis=0) < 0.03 * between)))


def ids_among(names: Collection[str], table: TrainingTable, parsed: ParsedTable) -> set[str]:
    """Those that name a person, a thing or a series, however well they predict the target."""
    features = first_features(table)
    labels = {n for n in names if n in features and table.schema.features[features[n]].categories}
    ids = {name for name in names if _is_named_as_id(name)}
    ids |= {name for name in labels if _THING_WORDS.fullmatch(_words(name))}
    ids |= {e.name for e in likely_entities(table, parsed) if e.is_label and e.n_clues > _MIN_CLUES}
    for _, times in likely_times(table, parsed):
        periods = entity_codes(times)
        for name in labels if 2 * periods.max() < len(periods) else ():
            n_keys = len(
                np.unique(entity_codes(read_ids(table, parsed, name)) * len(periods) + periods)
            )
            ids |= {name} if n_keys == len(periods) else set()
    return ids


def likely_times(table: TrainingTable, parsed: ParsedTable) -> Iterator[tuple[str, np.ndarray]]:
    """Columns that may say when each row happened, with their values. Dates come first."""
    features = {name: table.schema.features[j] for name, j in first_features(table).items()}
    others = _others(table, parsed)
    dates = [name for name, feature in features.items() if feature.is_date]
    dates += [name for name in others if _holds_dates(parsed, name)]
    numbers = [name for name, feature in features.items() if feature.is_number] + others
    for name in dict.fromkeys([*dates, *(n for n in numbers if _TIME_WORDS.fullmatch(_words(n)))]):
        if _NOT_WHEN_WORDS.fullmatch(_words(name)):
            continue
        with suppress(InputError):  # A column that was dropped need not be readable.
            times = read_times(table, parsed, name)
            periods, sizes = np.unique(times, return_counts=True)
            is_varied = (
                len(sizes) >= _MIN_PERIODS and sizes.max() <= _MAX_SHARE_OF_PERIOD * sizes.sum()
            )
            if is_varied and (name in dates or _runs_like_a_clock(times, periods, sizes)):
                yield name, times


def _holds_dates(parsed: ParsedTable, name: str) -> bool:
    cells = parsed[name].within(range(min(len(parsed), _MAX_PAIRS)))
    return cells.type.kind in ("date", "text") and cells.dates("dmy").share > 0.3


def _runs_like_a_clock(times: np.ndarray, periods: np.ndarray, sizes: np.ndarray) -> bool:
    """Tells a time from a duration, and from a cycle such as the day of the month."""
    first, last = periods[0], periods[-1]
    if any(low <= first and last <= high for low, high in _CALENDARS):
        return True
    steps = np.sign(np.diff(times))
    is_in_order = abs(steps.sum()) >= 0.6 * np.abs(steps).sum()
    gaps = np.diff(periods)
    is_regular = np.mean(gaps < 1.5 * np.median(gaps)) > 0.7 and _are_even(sizes)
    is_cycle = first in (0, 1) and last in (6, 7, 12, 23, 31)
    is_sorted = is_in_order and np.count_nonzero(steps) < len(periods)
    return bool(is_sorted if is_cycle else is_in_order or is_regular)


# Years, yyyymm, yyyymmdd, and seconds and milliseconds since 1970.
_CALENDARS = ((1800, 2100), (1.8e5, 2.1e5), (1.8e7, 2.1e7), (6e8, 4e9), (6e11, 4e12))


def likely_copies(table: TrainingTable) -> np.ndarray | None:
    """A code that is equal for rows with equal features, unless chance explains nearly all those.

    Chance is judged as if the columns were independent. The target counts as one more of them, in
    rows that share it too.
    """
    data, X = table.data, table.data.columns
    hashes = hash_rows(X, X.is_text)
    _, firsts, codes, sizes = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    n_repeats = len(data) - len(sizes)
    if n_repeats < max(_MIN_PAIRS, _MIN_SHARE_COPIED * len(data)):
        return None
    distinct = np.random.default_rng(0).permutation(len(sizes))[:_MAX_ROWS]
    sample = data.take(firsts[distinct])
    with_target = np.unique(with_targets(hashes, data.target.y), return_index=True)[1]
    has_one_target = np.bincount(codes[with_target])[distinct] == 1
    log_chance = has_one_target * _log_shares(sample.target.y)
    for feature in {f.name: j for j, f in reversed([*enumerate(table.schema.features)])}.values():
        log_chance += _log_shares(sample.columns.column(feature))
    is_unlikely = log_chance + np.log(len(data)) < np.log(_MAX_CHANCE_OF_TWIN)
    repeats = sizes[distinct] - 1
    return codes if repeats[is_unlikely].sum() > 0.5 * repeats.sum() else None


def _log_shares(values: np.ndarray) -> np.ndarray:
    """Of the rows that have each row's value."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.log(counts[codes] / len(values))
