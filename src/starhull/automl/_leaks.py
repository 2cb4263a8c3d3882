"""Columns that alone predict the target almost perfectly, and so may have been made from it.

Rows are sorted by a column, and each target is compared with the next. Chance is the difference
between any two of those rows. For numbers this is close to the rank correlation of Chatterjee,
"A new coefficient of correlation" (2021), which no monotone change of either column alters.
"""

import numpy as np
from scipy.stats import rankdata

from starhull.data import Dataset
from starhull.tables import Schema

_MAX_CELLS, _MIN_ROWS, _MAX_ROWS = 1_000_000, 2_000, 20_000
_MIN_ROWS_PER_CLASS = 30
_MIN_EXPECTED_DIFFERENCES = 20  # Neighbours that would differ by chance.
# The most that a leak leaves of the chance difference: about one wrong label in 80.
_MAX_SHARE_FOR_CLASSES, _MAX_SHARE_FOR_RANKS = 0.05, 0.02


def find_leaks(schema: Schema, data: Dataset) -> list[str]:
    """The headers of such columns, judged on a sample of the rows."""
    classify, groups = schema.classes is not None, data.target.groups
    rows = _sample(data.target.y, classify, _MAX_CELLS // len(schema.features))
    y = data.target.y[rows] if classify else rankdata(data.target.y[rows])
    units = rows if groups is None else groups[rows]
    found = []
    sample = data.take(rows).columns
    for position, feature in enumerate(schema.features):
        if feature.is_text or feature.is_exposure:
            continue
        column = sample.column(position)
        # Ties stay shuffled, or a table that is sorted by its target would seem to leak.
        order = np.argsort(column, kind="stable")
        values = column[order]
        is_pair = np.ones(len(rows) - 1, dtype=bool)
        if feature.categories is not None:
            is_pair = np.diff(np.nan_to_num(values, nan=-1)) == 0
        is_pair &= np.diff(units[order]) != 0
        # Missing cells sort last. Their being missing may be the leak, or may hide it.
        for end in {len(rows), int(np.count_nonzero(~np.isnan(values)))}:
            first = np.flatnonzero(is_pair[: max(end - 1, 0)])
            left, right = y[order[first]], y[order[first + 1]]
            if 2 * len(first) >= len(rows) and _agree(left, right, classify):
                found.append(feature.name)
    return list(dict.fromkeys(found))


def _sample(y: np.ndarray, classify: bool, count: int) -> np.ndarray:
    """Shuffled rows, with some of every class however rare."""
    random = np.random.default_rng(0)
    order = random.permutation(len(y))
    is_taken = np.arange(len(y)) < np.clip(count, _MIN_ROWS, _MAX_ROWS)
    if classify:
        shuffled = y[order]
        counts = np.bincount(shuffled[is_taken], minlength=y.max() + 1)
        for label in np.flatnonzero(counts < _MIN_ROWS_PER_CLASS):
            is_taken[np.flatnonzero(shuffled == label)[:_MIN_ROWS_PER_CLASS]] = True
    return random.permutation(order[is_taken])


def _agree(left: np.ndarray, right: np.ndarray, classify: bool) -> bool:
    _, counts = np.unique(left, return_counts=True)
    by_chance = len(left) - counts @ counts / len(left)
    if by_chance < _MIN_EXPECTED_DIFFERENCES:
        return False
    if not classify:
        return bool(np.mean((left - right) ** 2) <= _MAX_SHARE_FOR_RANKS * 2 * left.var())
    # Even a perfect column of numbers has to pass from each class to the next.
    borders = min(len(counts) - 1, by_chance / 10)
    return bool(np.count_nonzero(left != right) - borders <= _MAX_SHARE_FOR_CLASSES * by_chance)
