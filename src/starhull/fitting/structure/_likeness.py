"""How alike the rows of one group, or of one period, are in each column of a profile."""

import numpy as np

from starhull.fitting.structure._calendar import Calendar
from starhull.graph import Part
from starhull.model import (
    BLANK,
    N_SHARES,
    TOO_LOW,
    RowSample,
    mark_cells,
    profiled_lines,
)
from starhull.tables import Dataset, Schema

_ROWS_PER_PERIOD = 50  # The smallest batch that is checked.
_MIN_SAMPLED_PER_PERIOD = 10  # With fewer, a weak correlation would be lost in the noise.
_STANDARD_ERRORS = 3.7  # One of a table's many shares would pass a lower bar by chance.
_MIN_CENTRAL_SHARE = 0.04  # A rarer cell's correlation is too noisy to speak for its column.
_MIN_FREE = 0.25  # From this one up, shorter periods than were seen may hold a single value.
_ROWS_PER_UNIT = 8.0  # Enough pairs in each group, and enough groups in a sample.


def rows_per_unit(groups: np.ndarray | None) -> float:
    sizes = np.ones(1) if groups is None else np.unique(groups, return_counts=True)[1] + 0.0
    return float(sizes @ sizes / sizes.sum())


def as_codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def within_units(
    data: Dataset,
    graph: Part,
    schema: Schema,
    sample: RowSample,
    lines: np.ndarray,
    limits: np.ndarray,
) -> np.ndarray:
    groups, rows = data.target.groups, sample.rows
    if groups is None:
        return np.zeros((len(lines), N_SHARES))
    if len(rows) < len(data):  # A random sample of a large table has few rows of any one group.
        rng, per_unit = np.random.default_rng(0), min(rows_per_unit(groups), _ROWS_PER_UNIT)
        members = np.flatnonzero(np.isin(groups, groups[rows[: int(len(rows) / per_unit)]]))
        rows = rng.choice(members, min(len(rows), len(members)), replace=False)
        lines = profiled_lines(schema, data.take(rows).matrix(), graph)
    return _by_column(_correlations(lines, limits, schema, [as_codes(groups[rows])], None, 0.0))


def within_periods(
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
        (_Blocks(codes), _Blocks(as_codes(codes * len(codes) + units)) if has_pairs else None)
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
