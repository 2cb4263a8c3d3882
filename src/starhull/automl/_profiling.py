"""What a fit records of its rows, for the monitor to compare batches with."""

import numpy as np

from starhull.automl._calendar import Calendar, find_calendar
from starhull.automl._task import TableTask
from starhull.data import Dataset
from starhull.graph import apply_part, as_prediction
from starhull.model import (
    BLANK,
    LEVELS,
    N_SHARES,
    TOO_LOW,
    Predictor,
    Profile,
    RowSample,
    as_shares,
    count_cells,
    mark_cells,
    profiled,
    profiled_lines,
)
from starhull.selection import Selection
from starhull.tables import Feature, Schema

_ROWS_PER_PERIOD = 50  # The smallest batch that is checked.
_MIN_SAMPLED_PER_PERIOD = 10  # With fewer, a weak correlation would be lost in the noise.
_STANDARD_ERRORS = 3.7  # One of a table's many shares would pass a lower bar by chance.
_MIN_CENTRAL_SHARE = 0.04  # A rarer cell's correlation is too noisy to speak for its column.
_MIN_SHARED = 0.1  # From this correlation up, a whole batch may lie at a column's extreme.
_MIN_FREE = 0.25  # From this one up, shorter periods than were seen may hold a single value.
_MIN_TREND = 0.8  # The correlation with a clock from which a column is expected to go on.
_TREND_REACH = 3.0  # How far it may then go, in widths of its training range.
_MAX_TAIL_RATIO = 20.0  # A change of unit must pass the fence, however heavy the tail.
_MAX_UNITS_OF_RARE = 3  # With a category this rare, others may have been missed.


def profile_of_fit(
    task: TableTask, selection: Selection, predictor: Predictor, sample: RowSample
) -> Profile:
    """`sample` is of the training rows, in random order."""
    data, schema, structure = task.table.data, task.table.schema, task.structure
    features = [feature for _, feature in profiled(schema)]
    target, weights = data.target.take(sample._rows), sample.weights / sample.weights.sum()
    lines = _lines(schema, predictor, sample.X)
    units = np.arange(len(weights)) if target.groups is None else _codes(target.groups)
    # The order of a table that is sorted by its target says nothing of time.
    steps = np.diff(target.y[np.argsort(sample._rows)])
    order = None if (steps >= 0).all() or (steps <= 0).all() else sample._rows
    calendar = find_calendar(features, lines, target.time, order)

    limits, varying = np.full((len(lines), N_SHARES - 1), np.nan), np.ones(len(lines))
    numbers = list(range(len(features), len(lines)))
    for line, feature in enumerate(features):
        if feature.name == structure.group:  # New entities are expected.
            varying[line] = 0.0
        elif feature.is_date or feature.is_text or feature.name == structure.time:
            continue
        elif feature.categories is None:
            numbers.append(line)
        else:
            common = _commonest(lines[line], weights)
            limits[line, : len(common)] = common
    for line in numbers:
        limits[line, :TOO_LOW] = _quantiles(lines[line], weights)

    within_unit = _within_units(data, predictor, schema, sample, lines, limits)
    within_period = _within_periods(calendar, lines, limits, schema, units, len(data))
    is_shared = np.maximum(within_unit, within_period)[:, 0] >= _MIN_SHARED
    for line in numbers:
        if (is_filled := np.isfinite(lines[line])).any():
            values = np.sort(lines[line, is_filled])
            varying[line], *fences = _fences(values, bool(is_shared[line]))
            if line in calendar.cycles or within_period[line, 0] >= _MIN_FREE:
                fences = _fences_in_time(fences, lines[line], line, calendar)
            limits[line, TOO_LOW:] = _round_outwards(*fences)

    weighted = as_shares(count_cells(lines, limits, schema, weights), 1.0)
    unweighted = as_shares(count_cells(lines, limits, schema, None), len(weights))
    widened = weighted.copy()
    widened[len(features) :] = _out_of_fold_shares(selection, limits[len(features) :], len(weights))
    for line, feature in enumerate(features):
        if feature.categories is not None:
            new, has_rare = _new_share(lines[line], units)
            if line in calendar.cycles and len(feature.categories) != calendar.cycles[line]:
                new = float(_may_go_on(feature, calendar.cycles[line]))
            widened[line, BLANK] = min(1.0, weighted[line, BLANK] + new)
            if has_rare:
                within_unit[line, BLANK] = within_unit[line].max()
                within_period[line, BLANK] = within_period[line].max() * (
                    line not in calendar.cycles
                )
    by_unit = np.bincount(units, weights)
    return Profile(
        n_rows=round(1 / (weights @ weights)),
        n_units=round(1 / float(by_unit @ by_unit)),
        rows_per_unit=_rows_per_unit(data.target.groups),
        limits=limits,
        references=_narrowed(np.array([weighted, unweighted, widened])),
        within_unit=_narrowed(within_unit),
        within_period=_narrowed(within_period),
        varying=_narrowed(varying),
        n_columns=len(features),
    )


def _lines(schema: Schema, predictor: Predictor, features: np.ndarray) -> np.ndarray:
    return profiled_lines(schema, features, as_prediction(apply_part(predictor._part, features)))


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _narrowed(shares: np.ndarray) -> np.ndarray:
    """The file then holds them in half the space."""
    return shares.astype(np.float32).astype(np.float64)


def _rows_per_unit(groups: np.ndarray | None) -> float:
    sizes = np.ones(1) if groups is None else np.unique(groups, return_counts=True)[1] + 0.0
    return float(sizes @ sizes / sizes.sum())


def _commonest(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A category that occurs once may be someone's name, so it is left out."""
    is_filled = ~np.isnan(codes)
    filled = codes[is_filled].astype(np.intp)
    shares = np.bincount(filled, weights[is_filled]) * (np.bincount(filled) > 1)
    return np.argsort(-shares, kind="stable")[: min(len(LEVELS), np.count_nonzero(shares))]


def _quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.full(len(LEVELS), np.nan)
    reached = weights[order].cumsum()
    return values[order[np.searchsorted(reached, LEVELS * reached[-1])]]


def _fences(values: np.ndarray, is_shared: bool) -> tuple[float, float, float]:
    """Of sorted values: the share that vary, and the limits past which a value is a break."""
    median = float(values[len(values) // 2])
    others = values[values != median]
    is_sparse = 0 < len(others) < len(values) / 2
    spread, varying = (others, len(others) / len(values)) if is_sparse else (values, 1.0)
    if is_shared:
        # One group or one day can fill a batch, so the fences must hold the next record too.
        low, high, middle = float(values[0]), float(values[-1]), float(spread[len(spread) // 2])
        ratio = min(high / middle, _MAX_TAIL_RATIO) if low >= 0 and middle > 0 else 1.0
        return (
            varying,
            low - 1.5 * max(median - low, (high - low) / 4),
            max(high + 1.5 * max(high - median, (high - low) / 4), high * ratio**0.75),
        )
    first, last = (float(spread[int(level * len(spread))]) for level in LEVELS[[0, -1]])
    low, high = min(first, median), max(last, median)
    margin = (high - low) / 2
    # A positive column is judged on a log scale too, where a code such as -1 or 0 is far out.
    floor = low * (low / high) ** 0.5 if low > 0 else 0.0 if values[0] == 0 else -np.inf
    return varying, max(low - margin, floor), high + margin


def _fences_in_time(
    fences: list[float], values: np.ndarray, line: int, calendar: Calendar
) -> list[float]:
    """A cycle stays within its length, and a counter or a trend goes on."""
    if cycle := calendar.cycles.get(line):
        return [0.0, float(cycle)]
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if line in calendar.cycles:  # A table may hold one year only, or a few weeks.
        reach = _TREND_REACH * max(high - low, 20.0)
    elif any(_has_trend(values, clock) for clock in calendar.clocks):
        reach = _TREND_REACH * (high - low)
    else:
        return fences
    return [min(fences[0], low - reach), max(fences[1], high + reach)]


def _has_trend(values: np.ndarray, clock: np.ndarray) -> bool:
    """A column that is itself the clock has none."""
    is_filled = ~np.isnan(values)
    first, second = (_codes(each[is_filled]) for each in (values, clock))
    if not (first.any() and second.any()) or np.shares_memory(values, clock):
        return False
    return bool(abs(np.corrcoef(first, second)[0, 1]) >= _MIN_TREND)


def _round_outwards(low: float, high: float) -> tuple[float, float]:
    """A fence is then easy to read, and does not give away the extreme value that set it."""
    with np.errstate(all="ignore"):
        steps = 10.0 ** (np.floor(np.log10(np.minimum(high - low, np.abs([low, high])))) - 1)
        rounded = np.floor(low / steps[0]) * steps[0], np.ceil(high / steps[1]) * steps[1]
    first, second = np.where(np.isfinite(rounded), rounded, (low, high)).clip(-1e300, 1e300)
    return first, second


def _out_of_fold_shares(selection: Selection, limits: np.ndarray, n_rows: int) -> np.ndarray:
    """A model's predictions of its own rows can be more spread out than those of fresh ones."""
    counted, mixture = np.flatnonzero(selection.target.weights), selection.mixture
    entries = np.random.default_rng(0).choice(counted, min(n_rows, len(counted)), replace=False)
    target, predictions = selection.target.take(entries), selection.predictions
    prediction = mixture.combine({name: predictions[name][entries] for name in mixture.members})
    lines = np.atleast_2d(prediction.T) / (1.0 if target.exposure is None else target.exposure)
    numbers_only = Schema("", "regression", None, [], [])
    weights = target.weights / target.weights.sum()
    return as_shares(count_cells(lines, limits, numbers_only, weights), 1.0)


def _new_share(codes: np.ndarray, units: np.ndarray) -> tuple[float, bool]:
    """Good and Turing's estimate of the share in new categories, and whether any are rare."""
    is_filled, n_units = ~np.isnan(codes), units.max() + 1
    filled = codes[is_filled].astype(np.intp)
    n_holders = np.bincount(np.unique(filled * n_units + units[is_filled]) // n_units)[filled]
    is_rare = n_holders <= _MAX_UNITS_OF_RARE
    return np.count_nonzero(n_holders == 1) / len(codes), bool(is_rare.any())


def _may_go_on(feature: Feature, cycle: int | None) -> bool:
    """Whether later periods bring new labels: part of a cycle, or labels such as 2024-Q1."""
    labels = feature.categories or []
    is_short = cycle is not None and len(labels) < cycle and cycle != 7
    return is_short or sum(any(map(str.isdigit, label)) for label in labels) > 2


def _within_units(
    data: Dataset,
    predictor: Predictor,
    schema: Schema,
    sample: RowSample,
    lines: np.ndarray,
    limits: np.ndarray,
) -> np.ndarray:
    groups, rows = data.target.groups, sample._rows
    if groups is None:
        return np.zeros((len(lines), N_SHARES))
    if len(rows) < len(data):  # A random sample of a large table has few rows of any one group.
        rng, per_unit = np.random.default_rng(0), min(_rows_per_unit(groups), 8.0)
        members = np.flatnonzero(np.isin(groups, groups[rows[: int(len(rows) / per_unit)]]))
        rows = rng.choice(members, min(len(rows), len(members)), replace=False)
        lines = _lines(schema, predictor, data.take(rows).matrix())
    return _by_column(_correlations(lines, limits, schema, [_codes(groups[rows])], None, 0.0))


def _within_periods(
    calendar: Calendar,
    lines: np.ndarray,
    limits: np.ndarray,
    schema: Schema,
    units: np.ndarray,
    n_rows: int,
) -> np.ndarray:
    n_sampled = lines.shape[1]
    size = max(_ROWS_PER_PERIOD * n_sampled // n_rows, _MIN_SAMPLED_PER_PERIOD)
    # The sample is in random order, so a stable sort breaks ties at random.
    periods = [np.argsort(np.argsort(clock, kind="stable")) // size for clock in calendar.clocks]
    together = _by_column(_correlations(lines, limits, schema, periods, units, _STANDARD_ERRORS))
    together[together[:, 0] >= _MIN_FREE, :TOO_LOW] = 1.0
    together[list(calendar.cycles), :TOO_LOW] = 1.0
    return together


def _correlations(
    lines: np.ndarray,
    limits: np.ndarray,
    schema: Schema,
    partitions: list[np.ndarray],
    units: np.ndarray | None,
    standard_errors: float,
) -> np.ndarray:
    """For each share, the largest correlation between two rows in one block of a partition.

    Pairs of one unit do not count. A correlation that chance could give is 0.
    """
    together = np.zeros((len(lines), N_SHARES))
    has_pairs = units is not None and units.max() + 1 < len(units)
    blocks = [
        (_Blocks(codes), _Blocks(_codes(codes * len(codes) + units)) if has_pairs else None)
        for codes in partitions
    ]
    is_filled = ~np.isnan(lines)
    for share, marks in enumerate(mark_cells(lines, limits, schema) if blocks else ()):
        counted = is_filled if share < BLANK else np.ones_like(is_filled)
        mean = marks.sum(axis=1) / np.maximum(counted.sum(axis=1), 1)
        rarity = np.minimum(mean, 1 - mean)
        used = np.flatnonzero(rarity >= _MIN_CENTRAL_SHARE if share < BLANK else rarity > 0)
        centred = (marks[used] - mean[used, None]) * counted[used]
        squares = np.einsum("ij,ij->i", centred, centred)
        for outer, inner in blocks:
            n_pairs = outer.sum_of_squared_sizes - (
                inner.sum_of_squared_sizes if inner else lines.shape[1]
            )
            if n_pairs <= 0 or outer.count < 2:
                continue
            products = outer.squared_sums(centred)
            products -= inner.squared_sums(centred) if inner else squares
            # Centring on the rows' own mean takes one block's worth of the variance away.
            estimate = products / n_pairs / (squares / lines.shape[1]) + 1 / lines.shape[1]
            estimate *= outer.count / (outer.count - 1)
            # Wilson and Hilferty's quantile of a chi-square allows for the skew with few blocks.
            skew = (1 + standard_errors * np.sqrt(2 / 9 / (outer.count - 1))) ** 3 - 1
            noise = skew * np.sqrt((outer.count - 1) / n_pairs)
            together[used, share] = np.maximum(together[used, share], estimate * (estimate > noise))
    return together.clip(0, 1)


class _Blocks:
    """Rows that are split into blocks, by codes from 0."""

    def __init__(self, codes: np.ndarray) -> None:
        sizes = np.bincount(codes)
        self.count, self.sum_of_squared_sizes = len(sizes), int(sizes @ sizes)
        self._order, self._starts = np.argsort(codes), sizes.cumsum() - sizes

    def squared_sums(self, lines: np.ndarray) -> np.ndarray:
        sums = np.add.reduceat(lines.take(self._order, axis=1), self._starts, axis=1)
        return np.einsum("ij,ij->i", sums, sums)


def _by_column(together: np.ndarray) -> np.ndarray:
    """A column's largest correlation stands for all its points, since each alone is noisy."""
    together[:, :TOO_LOW] = together[:, :TOO_LOW].max(axis=1, keepdims=True)
    return together
