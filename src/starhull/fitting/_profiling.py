"""What a fit records of its rows, for the monitor to compare batches with."""

import numpy as np
from scipy.sparse import csr_array

from starhull.fitting._calendar import Calendar, find_calendar
from starhull.fitting._plan import FitPlan
from starhull.fitting.selection._selection import Selection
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
    flag_cells,
    profiled,
    profiled_lines,
)
from starhull.tables import Feature, as_codes, blurred, count_equal, fixed_draw

_ROWS_PER_UNIT = 8.0  # Enough pairs in each group, and enough groups in a sample.
_MIN_PER_PERIOD = 10  # Sampled rows. With fewer, a weak correlation would be lost in the noise.
_STANDARD_ERRORS = 3.7  # One of a table's many shares would pass a lower bar by chance.
_MIN_CENTRAL_SHARE = 0.04  # A rarer cell's correlation is too noisy to speak for its column.
_MIN_FREE = 0.25  # From this correlation up, a shorter period may hold a single value.
_MIN_SHARED = 0.1  # From this correlation up, a whole batch may lie at a column's extreme.
_MIN_TREND = 0.85  # The correlation with a clock from which a column is expected to go on.
_TREND_REACH = 3.0  # How far it may then go, in widths of its training range.
_MIN_COUNTER_RANGE = 20.0  # A table may hold one year only, or a few weeks.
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
    """Builds the profile from `sample`, which holds training rows in random order."""
    profiler, groups = _Profiler(plan, graph, sample), plan.training.data.target.groups
    rows_per_unit = 1.0 if groups is None else float(count_equal(groups).mean())
    numbers = profiler.set_points()
    within_unit, within_period = profiler.within_units(rows_per_unit), profiler.within_periods()
    for line in numbers:
        profiler.set_fences(line, within_unit[line, 0], within_period[line, 0])
    weights, n_columns = profiler.weights, len(profiler.features)
    weighted, unweighted = profiler.shares(weights), profiler.shares(np.ones(len(weights)))
    widened = weighted.copy()
    widened[n_columns:] = _out_of_fold_shares(selection, profiler.limits[n_columns:], len(weights))
    for line, feature in enumerate(profiler.features):
        if feature.categories is not None:
            new_share, has_rare = profiler.new_categories(line)
            widened[line, BLANK] = min(1.0, weighted[line, BLANK] + new_share)
            if has_rare:  # A group can then bring a new category in all its rows.
                within_unit[line, BLANK] = within_unit[line].max()
    by_unit = np.bincount(profiler.units, weights)
    return Profile(
        n_rows=round(1 / (weights @ weights)),
        n_units=round(1 / float(by_unit @ by_unit)),
        rows_per_unit=rows_per_unit,
        loss_swing=_loss_swing(plan, graph, profiler.calendar),
        limits=profiler.limits,
        references=_narrowed(np.array([weighted, unweighted, widened])),
        within_unit=_narrowed(within_unit),
        within_period=_narrowed(within_period),
        varying=_narrowed(profiler.varying),
        n_columns=n_columns,
    )


class _Profiler:
    """A sample of the training rows as `profiled_lines`, and the limits that it sets for them."""

    def __init__(self, plan: FitPlan, graph: Part, sample: RowSample) -> None:
        self._plan, self._graph, self._rows = plan, graph, sample.rows
        self.features = list(profiled(plan.training.schema).values())
        self._lines = lines = profiled_lines(plan.training.schema, sample.X, graph)
        self.weights = sample.weights / sample.weights.sum()
        target = plan.training.data.target.take(sample.rows)
        self.units = np.arange(len(target)) if target.groups is None else as_codes(target.groups)
        # The order of a table that is sorted by its target says nothing of time.
        steps = np.diff(target.y[np.argsort(sample.rows)])
        order = None if (steps >= 0).all() or (steps <= 0).all() else sample.rows
        self.calendar = find_calendar(self.features, lines, target.time, order)
        self._in_time = self.calendar.order_in_time(lines, target.time)
        self.limits, self.varying = np.full((len(lines), N_SHARES - 1), np.nan), np.ones(len(lines))

    def set_points(self) -> list[int]:
        """Sets the quantiles and the commonest categories, and returns the lines of numbers."""
        structure, cycles = self._plan.structure, self.calendar.cycles
        numbers = list(range(len(self.features), len(self._lines)))
        for line, (feature, values) in enumerate(zip(self.features, self._lines, strict=False)):
            # A month, or a reading such as the day's heat, can be found to be a group. It is no id.
            is_reading = structure.is_found and (values > np.floor(values)).any()
            if feature.name == structure.group and not (line in cycles or is_reading):
                self.varying[line] = 0.0  # New entities are expected.
            elif feature.is_date:
                self.limits[line, TOO_LOW:] = _fences_of_dates(values)
            elif feature.name == structure.time and cycles.get(line) and not feature.categories:
                cycles[line] = None  # A month that orders the rows may go on to 13.
                numbers.append(line)
            elif feature.is_text or feature.name == structure.time:
                continue
            elif feature.categories is None:
                numbers.append(line)
            else:
                common = _commonest(values, self.weights)
                self.limits[line, : len(common)] = common
        for line in numbers:
            self.limits[line, :TOO_LOW] = _quantiles(self._lines[line], self.weights)
        return numbers

    def set_fences(self, line: int, within_unit: float, within_period: float) -> None:
        values = self._lines[line]
        if not len(ascending := np.sort(values[np.isfinite(values)])):
            return
        n_values = self.units.max() + 1 if within_unit >= _MIN_SHARED else len(ascending)
        is_shared = max(within_unit, within_period) >= _MIN_SHARED
        reach = 1 + _FEW_UNITS / n_values if is_shared else None
        self.varying[line], low, high = _fences(ascending, reach)
        # A cycle stays within its length, and a counter or a trend goes on.
        cycles, clocks = self.calendar.cycles, self.calendar.clocks
        first, last = ascending[[0, -1]]
        if cycle := cycles.get(line):
            low, high = 0.0, cycle
        elif line in cycles or (within_period == 1 and any(_has_trend(values, c) for c in clocks)):
            room = _TREND_REACH * max(last - first, _MIN_COUNTER_RANGE * (line in cycles))
            low, high = min(low, first - room), max(high, last + room)
        self.limits[line, TOO_LOW:] = _round_outwards(low, high)

    def shares(self, weights: np.ndarray) -> np.ndarray:
        return as_shares(
            count_cells(self._lines, self.limits, self.features, weights), weights.sum()
        )

    def new_categories(self, line: int) -> tuple[float, bool]:
        """The share of a batch that they may take up, and whether any known ones are rare."""
        codes, n_units = self._lines[line], self.units.max() + 1
        filled, units = codes[~np.isnan(codes)].astype(np.intp), self.units[~np.isnan(codes)]
        n_holders = np.bincount(np.unique(filled * n_units + units) // n_units)[filled]
        share = int(np.sum(n_holders == 1)) / len(codes)  # Good and Turing's estimate.
        if line in self.calendar.cycles:
            share = max(share, _may_go_on(self.features[line], self.calendar.cycles[line]))
        elif self._in_time is not None:
            share += _brief_share(codes[self._in_time])
        return share, bool((n_holders <= _MAX_UNITS_OF_RARE).any())

    def within_units(self, rows_per_unit: float) -> np.ndarray:
        table, rows, lines = self._plan.training, self._rows, self._lines
        if (groups := table.data.target.groups) is None:
            return np.zeros((len(lines), N_SHARES))
        # A random sample of a large table has few rows of any one group.
        if len(rows) < len(groups):
            chosen = groups[rows[: int(len(rows) / min(rows_per_unit, _ROWS_PER_UNIT))]]
            rows = fixed_draw(np.flatnonzero(np.isin(groups, chosen)), len(rows))
            lines = profiled_lines(table.schema, table.data.take(rows).matrix(), self._graph)
        return self._correlations(lines, [groups[rows]], np.arange(len(rows)), 0.0)

    def within_periods(self) -> np.ndarray:
        """A period has as many of the table's rows as the smallest batch that is checked."""
        size = max(
            MIN_DRIFT_ROWS * len(self._rows) // len(self._plan.training.data), _MIN_PER_PERIOD
        )
        # The sample is in random order, so a stable sort breaks ties at random.
        periods = [clock.argsort(kind="stable").argsort() // size for clock in self.calendar.clocks]
        together = self._correlations(self._lines, periods, self.units, _STANDARD_ERRORS)
        together[together[:, 0] >= _MIN_FREE, :TOO_LOW] = 1.0
        together[list(self.calendar.cycles), :TOO_LOW] = 1.0
        return together

    def _correlations(
        self, lines: np.ndarray, partitions: list[np.ndarray], units: np.ndarray, n_errors: float
    ) -> np.ndarray:
        """For each share, the largest correlation between two rows in one block of a partition.

        Pairs of one unit do not count. A correlation within `n_errors` standard errors of 0 is 0.
        """
        together, n_rows, blocks = np.zeros((len(lines), N_SHARES)), len(units), []
        for codes in map(as_codes, partitions):
            parts = codes * n_rows + units  # The rows of one unit in one block.
            if (n_pairs := np.sum(count_equal(codes) - count_equal(parts))) and codes.any():
                blocks.append((_summing(codes), _summing(parts), n_pairs, codes.max()))
        is_filled = ~np.isnan(lines)
        for share, flags in enumerate(
            flag_cells(lines, self.limits, self.features) if blocks else ()
        ):
            counted = is_filled if share < BLANK else np.ones_like(is_filled)
            mean = flags.sum(axis=1) / np.maximum(counted.sum(axis=1), 1)
            rarity = np.minimum(mean, 1 - mean)
            used = np.flatnonzero(rarity >= _MIN_CENTRAL_SHARE if share < BLANK else rarity > 0)
            centred = np.ascontiguousarray(((flags[used] - mean[used, None]) * counted[used]).T)
            variance = _squared_norms(centred) / n_rows
            for by_block, by_part, n_pairs, degrees in blocks:
                # The products of a set's pairs add up to the square of its sum.
                products = _squared_norms(by_block @ centred) - _squared_norms(by_part @ centred)
                # Centring on the rows' own mean takes one block's worth of the variance away.
                estimate = (products / n_pairs / variance + 1 / n_rows) * (1 + 1 / degrees)
                # Wilson and Hilferty's quantile of a chi-square allows for the skew of few blocks.
                skew = (1 + n_errors * np.sqrt(2 / 9 / degrees)) ** 3 - 1
                estimate *= estimate > skew * np.sqrt(degrees / n_pairs)
                together[used, share] = np.maximum(together[used, share], estimate)
        # A column's largest correlation stands for all its points, since each alone is noisy.
        together[:, :TOO_LOW] = together[:, :TOO_LOW].max(axis=1, keepdims=True)
        return together.clip(0, 1)


def _summing(labels: np.ndarray) -> csr_array:
    """The matrix that adds up the rows of each label."""
    return csr_array((np.ones(len(labels)), (as_codes(labels), np.arange(len(labels)))))


def _squared_norms(columns: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", columns, columns)


def _narrowed(shares: np.ndarray) -> np.ndarray:
    """Rounded to single precision, so that the file holds them in half the space."""
    return shares.astype(np.float32).astype(np.float64)


def _loss_swing(plan: FitPlan, graph: Part, calendar: Calendar) -> float:
    """How much the loss varies between periods. It uses the final model, and not the folds'."""
    data, schema = plan.training.data, plan.training.schema
    if data.target.time is None and not (calendar.timeline or calendar.cycles):
        return 1.0
    rows = fixed_draw(
        len(data), min(_MAX_SWING_ROWS, _MAX_SWING_CELLS // len(schema.features) or 1)
    )
    features, target = data.take(rows).matrix(), data.target.take(rows)
    order = calendar.order_in_time(profiled_lines(schema, features), target.time)
    prediction = as_prediction(apply_part(graph, features))
    with np.errstate(all="ignore"):
        losses = plan.objective.row_losses(prediction, target.y)
        is_testable = losses.min() >= 0 and 0 < losses.mean() < np.inf
    return (
        largest_swing(losses[np.argsort(rows) if order is None else order]) if is_testable else 1.0
    )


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
    """From sorted values, finds the share that vary and the limits past which one is a break.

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
    """Bins the out-of-fold predictions, since those of training rows can be more spread out."""
    counted, mixture = np.flatnonzero(selection.target.weights), selection.mixture
    entries = fixed_draw(counted, n_rows)
    target, predictions = selection.target.take(entries), selection.predictions
    prediction = mixture.combine({name: predictions[name][entries] for name in mixture.members})
    lines = np.atleast_2d(prediction.T) / (1.0 if target.exposure is None else target.exposure)
    return as_shares(count_cells(lines, limits, [], target.weights), target.weights.sum())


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
