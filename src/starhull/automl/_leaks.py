"""Columns that alone predict the target almost perfectly, and so may have been made from it.

Rows are sorted by a column, and each target is compared with the next. Chance is the difference
between any two of those rows. For numbers this is close to the rank correlation of Chatterjee,
"A new coefficient of correlation" (2021), which no monotone change of either column alters.
"""

import numpy as np
from scipy.stats import rankdata

from starhull.tables import TrainingData

_MOST_CELLS, _LEAST_ROWS, _MOST_ROWS = 1_000_000, 2_000, 20_000
_ROWS_OF_A_CLASS = 30
_LEAST_EVIDENCE = 20  # Neighbours that would differ by chance.
# The most that a leak leaves of the chance difference: about one wrong label in 80.
_LEFT_OF_CLASSES, _LEFT_OF_RANKS = 0.05, 0.02


def find_leaks(data: TrainingData, groups: np.ndarray | None) -> list[str]:
    """The headers of such columns, judged on a sample of the rows."""
    classify = data.schema.classes is not None
    rows = _sample(data.y, classify, _MOST_CELLS // data.X.shape[1])
    y = data.y[rows] if classify else rankdata(data.y[rows])
    units = rows if groups is None else groups[rows]
    found = []
    for column, feature in zip(data.X.T, data.schema.features, strict=True):
        # Ties stay shuffled, or a table that is sorted by its target would seem to leak.
        order = np.argsort(column[rows], kind="stable")
        values = column[rows[order]]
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
    is_taken = np.arange(len(y)) < np.clip(count, _LEAST_ROWS, _MOST_ROWS)
    if classify:
        shuffled = y[order]
        counts = np.bincount(shuffled[is_taken], minlength=y.max() + 1)
        for label in np.flatnonzero(counts < _ROWS_OF_A_CLASS):
            is_taken[np.flatnonzero(shuffled == label)[:_ROWS_OF_A_CLASS]] = True
    return random.permutation(order[is_taken])


def _agree(left: np.ndarray, right: np.ndarray, classify: bool) -> bool:
    _, counts = np.unique(left, return_counts=True)
    by_chance = len(left) - counts @ counts / len(left)
    if by_chance < _LEAST_EVIDENCE:
        return False
    if not classify:
        return bool(np.mean((left - right) ** 2) <= _LEFT_OF_RANKS * 2 * left.var())
    # Even a perfect column of numbers has to pass from each class to the next.
    borders = min(len(counts) - 1, by_chance / 10)
    return bool(np.count_nonzero(left != right) - borders <= _LEFT_OF_CLASSES * by_chance)
