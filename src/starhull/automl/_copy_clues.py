"""Which rows may be copies of each other, and not equal by chance."""

import numpy as np

from starhull.automl._cells import feature_hashes
from starhull.data import count_distinct, with_targets
from starhull.tables import TrainingTable

_MAX_ROWS = 30_000
_MIN_COPIES = 10
_MIN_SHARE_COPIED = 0.02
_MAX_CHANCE_OF_TWIN = 0.01


def likely_copies(table: TrainingTable) -> np.ndarray | None:
    """A code that is equal for rows with equal features, unless chance explains nearly all those.

    Chance is judged as if the columns were independent. The target counts as one more of them, in
    rows that share it too.
    """
    data, hashes = table.data, feature_hashes(table.data.columns)
    n_repeats = len(data) - len(count_distinct(hashes)[0])
    if n_repeats < max(_MIN_COPIES, _MIN_SHARE_COPIED * len(data)):
        return None
    _, firsts, codes, sizes = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    distinct = np.random.default_rng(0).permutation(len(sizes))[:_MAX_ROWS]
    sample = data.take(firsts[distinct])
    with_target = np.unique(with_targets(hashes, data.target.y), return_index=True)[1]
    has_one_target = np.bincount(codes[with_target])[distinct] == 1
    log_chance = has_one_target * _log_shares(sample.target.y)
    # A column's features, such as the parts of a date, follow from each other, so one counts.
    for feature in np.unique([f.name for f in table.schema.features], return_index=True)[1]:
        log_chance += _log_shares(sample.columns.column(feature))
    is_unlikely = log_chance + np.log(len(data)) < np.log(_MAX_CHANCE_OF_TWIN)
    repeats = sizes[distinct] - 1
    return codes if repeats[is_unlikely].sum() > 0.5 * repeats.sum() else None


def _log_shares(values: np.ndarray) -> np.ndarray:
    """Of the rows that have each row's value."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.log(counts[codes] / len(values))
