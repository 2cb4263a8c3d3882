"""What a fit records of its rows, for the monitor to compare batches with."""

import numpy as np

from starhull.fitting._plan import FitPlan
from starhull.fitting.selection._selection import Selection
from starhull.fitting.structure._calendar import Calendar, find_calendar
from starhull.fitting.structure._likeness import (
    as_codes,
    rows_per_unit,
    within_periods,
    within_units,
)
from starhull.graph import Part, apply_part, as_prediction
from starhull.mixing import largest_swing
from starhull.model import (
    BLANK,
    LEVELS,
    MIN_DRIFT_ROWS,
    N_SHARES,
    TOO_LOW,
    Profile,
    RowSample,
    as_shares,
    count_cells,
    profiled,
    profiled_lines,
)
from starhull.tables import Feature, Schema, blurred

_MIN_SHARED = 0.1  # From this correlation up, a whole batch may lie at a column's extreme.
_MIN_TREND = 0.85  # The correlation with a clock from which a column is expected to go on.
_TREND_REACH = 3.0  # How far it may then go, in widths of its training range.
_DAYS_BEFORE = 20 * 365  # A model may be tried on an old table.
_DAYS_AFTER = 200 * 365  # Later than any plan.
_MAX_TAIL_RATIO = 10.0  # A change of unit must pass the fence, however heavy the tail.
_FEW_UNITS = 30  # The extremes of this many groups say so little that the fences are twice as far.
_MAX_SWING_ROWS = 16_384  # Some tens for each day of a year.
_MAX_SWING_CELLS = 2**21  # A wide table gives fewer rows.
_MAX_LIFE = 0.2  # Of the training time, for a category that came and went.
_MIN_ROWS_OF_BRIEF = 8  # Fewer rows can lie close together in time by chance.
_MIN_BRIEF = 3  # With fewer such categories, there may never be another.
_MAX_UNITS_OF_RARE = 3  # With a category this rare, others may have been missed.


def profile_of_fit(plan: FitPlan, selection: Selection, graph: Part, sample: RowSample) -> Profile:
    """`sample` is of the training rows, in random order."""
    data, schema, structure = plan.table.data, plan.table.schema, plan.structure
    features = [feature for _, feature in profiled(schema)]
    target, weights = data.target.take(sample.rows), sample.weights / sample.weights.sum()
    lines = profiled_lines(schema, sample.X, graph)
    units = np.arange(len(weights)) if target.groups is None else as_codes(target.groups)
    # The order of a table that is sorted by its target says nothing of time.
    steps = np.diff(target.y[np.argsort(sample.rows)])
    order = None if (steps >= 0).all() or (steps <= 0).all() else sample.rows
    calendar = find_calendar(features, lines, target.time, order)

    limits, varying = np.full((len(lines), N_SHARES - 1), np.nan), np.ones(len(lines))
    numbers = list(range(len(features), len(lines)))
    for line, feature in enumerate(features):
        # Rows that share a month, or a reading such as the day's heat, can be found to be a group.
        is_id = line not in calendar.cycles and not (
            structure.is_found and _has_fractions(lines[line])
        )
        if feature.name == structure.group and is_id:
            varying[line] = 0.0  # New entities are expected.
        elif feature.is_date:
            limits[line, TOO_LOW:] = _fences_of_dates(lines[line])
        elif (
            feature.name == structure.time and calendar.cycles.get(line) and not feature.categories
        ):
            calendar.cycles[line] = None  # A month that orders the rows may go on to 13.
            numbers.append(line)
        elif feature.is_text or feature.name == structure.time:
            continue
        elif feature.categories is None:
            numbers.append(line)
        else:
            common = _commonest(lines[line], weights)
            limits[line, : len(common)] = common
    for line in numbers:
        limits[line, :TOO_LOW] = _quantiles(lines[line], weights)

    within_unit = within_units(data, graph, schema, sample, lines, limits)
    within_period = within_periods(calendar, lines, limits, schema, units, len(data))
    is_shared = np.maximum(within_unit, within_period)[:, 0] >= _MIN_SHARED
    for line in numbers:
        if (is_filled := np.isfinite(lines[line])).any():
            values = np.sort(lines[line, is_filled])
            n_values = units.max() + 1 if within_unit[line, 0] >= _MIN_SHARED else len(values)
            reach = 1 + _FEW_UNITS / n_values if is_shared[line] else None
            varying[line], *fences = _fences(values, reach)
            if line in calendar.cycles or within_period[line, 0] == 1:
                fences = _fences_in_time(fences, lines[line], line, calendar)
            limits[line, TOO_LOW:] = _round_outwards(*fences)

    weighted = as_shares(count_cells(lines, limits, schema, weights), 1.0)
    unweighted = as_shares(count_cells(lines, limits, schema, None), len(weights))
    widened = weighted.copy()
    widened[len(features) :] = _out_of_fold_shares(selection, limits[len(features) :], len(weights))
    for line, feature in enumerate(features):
        if feature.categories is not None:
            new, has_rare = _new_share(lines[line], units)
            if line in calendar.cycles:
                new = max(new, _may_go_on(feature, calendar.cycles[line]))
            elif (in_time := _order_in_time(calendar, lines, target.time)) is not None:
                new += _brief_share(lines[line, in_time])
            widened[line, BLANK] = min(1.0, weighted[line, BLANK] + new)
            if has_rare:
                within_unit[line, BLANK] = within_unit[line].max()
    by_unit = np.bincount(units, weights)
    return Profile(
        n_rows=round(1 / (weights @ weights)),
        n_units=round(1 / float(by_unit @ by_unit)),
        rows_per_unit=rows_per_unit(data.target.groups),
        loss_swing=_loss_swing(plan, graph, calendar),
        limits=limits,
        references=_narrowed(np.array([weighted, unweighted, widened])),
        within_unit=_narrowed(within_unit),
        within_period=_narrowed(within_period),
        varying=_narrowed(varying),
        n_columns=len(features),
    )


def _has_fractions(values: np.ndarray) -> bool:
    return bool((values > np.floor(values)).any())


def _narrowed(shares: np.ndarray) -> np.ndarray:
    """The file then holds them in half the space."""
    return shares.astype(np.float32).astype(np.float64)


def _loss_swing(plan: FitPlan, graph: Part, calendar: Calendar) -> float:
    """From the final model's errors, since a forward split's also show how little it was given."""
    data, schema = plan.table.data, plan.table.schema
    if data.target.time is None and not (calendar.timeline or calendar.cycles):
        return 1.0
    size = min(len(data), _MAX_SWING_ROWS, max(_MAX_SWING_CELLS // len(schema.features), 1))
    rows = np.random.default_rng(0).choice(len(data), size, replace=False)
    features, target = data.take(rows).matrix(), data.target.take(rows)
    order = _order_in_time(calendar, profiled_lines(schema, features), target.time)
    prediction = as_prediction(apply_part(graph, features))
    with np.errstate(all="ignore"):
        losses = plan.objective.row_losses(prediction, target.y)
        is_testable = losses.min() >= 0 and 0 < losses.mean() < np.inf
    return (
        largest_swing(losses[np.argsort(rows) if order is None else order]) if is_testable else 1.0
    )


def _order_in_time(
    calendar: Calendar, lines: np.ndarray, times: np.ndarray | None
) -> np.ndarray | None:
    keys = ([] if times is None else [times]) + list(lines[calendar.timeline])
    return np.lexsort(keys[::-1]) if keys else None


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
    return blurred(values[order])[np.searchsorted(reached, LEVELS * reached[-1])]


def _fences(values: np.ndarray, reach: float | None) -> tuple[float, float, float]:
    """Of sorted values: the share that vary, and the limits past which a value is a break.

    `reach` is for a column whose values many rows share. It scales the room beyond the extremes.
    """
    median = float(values[len(values) // 2])
    others = values[values != median]
    is_sparse = 0 < len(others) < len(values) / 2
    spread, varying = (others, len(others) / len(values)) if is_sparse else (values, 1.0)
    if reach is not None:
        # One group or one day can fill a batch, so the fences must hold the next record too.
        low, high, middle = float(values[0]), float(values[-1]), float(spread[len(spread) // 2])
        below, above = (
            1.5 * reach * max(gap, (high - low) / 4) for gap in (median - low, high - median)
        )
        ratio = min(high / middle, _MAX_TAIL_RATIO**2) if low >= 0 and middle > 0 else 1.0
        on_log_scale = high * min(ratio ** (0.75 * reach), _MAX_TAIL_RATIO)
        return varying, low - below, max(high + above, on_log_scale)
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


def _fences_of_dates(days: np.ndarray) -> np.ndarray:
    """Dates move on, so only a placeholder such as 1970-01-01 or 9999-12-31 is a break."""
    if np.isnan(days).all():
        return np.full(2, np.nan)
    first, last = np.nanmin(days), np.nanmax(days)
    return np.round([2 * first - last - _DAYS_BEFORE, last + _DAYS_AFTER], -3)


def _has_trend(values: np.ndarray, clock: np.ndarray) -> bool:
    """A column that is itself the clock has none."""
    is_filled = ~np.isnan(values)
    first, second = (as_codes(each[is_filled]) for each in (values, clock))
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


def _brief_share(codes: np.ndarray) -> float:
    """The most of a period that categories which came and went took up. `codes` are in time."""
    filled = codes[~np.isnan(codes)]
    _, first, index, counts = np.unique(filled, True, True, True)
    last = len(filled) - np.unique(filled[::-1], return_index=True)[1]
    is_brief = (counts >= _MIN_ROWS_OF_BRIEF) & (last - first < _MAX_LIFE * len(filled))
    if np.count_nonzero(is_brief) < _MIN_BRIEF:
        return 0.0
    window = np.ones(min(MIN_DRIFT_ROWS, len(filled)))
    return float(np.convolve(is_brief[index], window / len(window), "valid").max())


def _may_go_on(feature: Feature, cycle: int | None) -> bool:
    """Whether later periods bring new labels: part of a cycle, or labels such as 2024-Q1."""
    labels = feature.categories or []
    if cycle is not None and len(labels) <= cycle:  # A week may have no weekend.
        return len(labels) < cycle and cycle != 7
    return sum(any(map(str.isdigit, label)) for label in labels) > 2
