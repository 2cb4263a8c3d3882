"""Which rows may be copies of each other, and not equal by chance."""

import numpy as np

from starhull.fitting.structure._cells import feature_hashes, first_features, with_features
from starhull.tables import Feature, TrainingTable, count_distinct, with_targets

_MAX_ROWS = 30_000
_ROWS_TO_GLANCE_AT = 2_000
_MIN_COPIES = 10
_MIN_SHARE_COPIED = 0.02
_MAX_CHANCE_OF_TWIN = 0.01
_MIN_SHARE_WITH_TARGET = 0.95


def likely_copies(table: TrainingTable) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """A code that is equal for copies, and the counters and dates in which alone they differ."""
    if (codes := _unlikely_repeats(table, feature_hashes(table.data.columns), ())) is not None:
        return codes, ()
    data, stamps = table.data, _likely_stamps(table)
    kept = np.flatnonzero([feature.name not in stamps for feature in table.schema.features])
    if not (stamps and len(kept)):
        return None, ()
    hashes = feature_hashes(with_features(table, kept).data.columns)
    n_copies = _count_repeats(hashes)
    if _count_repeats(with_targets(hashes, data.target.y)) < _MIN_SHARE_WITH_TARGET * n_copies:
        return None, ()  # They are an entity's rows, and the stamp may tell their targets apart.
    if (codes := _unlikely_repeats(table, hashes, tuple(stamps))) is None:
        return None, ()
    originals = np.unique(codes, return_index=True)[1][codes]
    values = {name: np.nan_to_num(data.columns.column(j)) for name, j in stamps.items()}
    return codes, tuple(n for n, v in values.items() if np.sum(v != v[originals]) > 0.1 * n_copies)


def _count_repeats(hashes: np.ndarray) -> int:
    return len(hashes) - len(count_distinct(hashes)[0])


def _likely_stamps(table: TrainingTable) -> dict[str, int]:
    """By header, the positions of the dates and counters."""
    n_rows, features = len(table.data), table.schema.features
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, _ROWS_TO_GLANCE_AT), replace=False)
    sample = table.data.take(rows).columns
    return {
        name: j
        for name, j in first_features(table).items()
        if _is_stamp(features[j], sample.column(j), n_rows)
    }


def _is_stamp(feature: Feature, values: np.ndarray, n_rows: int) -> bool:
    """Whether it may say when, or in what order, each row was entered."""
    if feature.is_date:
        return True
    is_counter = feature.is_number and np.ptp(values) < 4 * n_rows and not (values % 1).any()
    return bool(is_counter and count_distinct(values)[1].max() == 1)


def _unlikely_repeats(
    table: TrainingTable, hashes: np.ndarray, ignored: tuple[str, ...]
) -> np.ndarray | None:
    """A code for each distinct hash, unless chance explains nearly all the repeats.

    Chance is judged as if the columns were independent. The target counts as one more of them, in
    rows that share it too.
    """
    data = table.data
    if _count_repeats(hashes) < max(_MIN_COPIES, _MIN_SHARE_COPIED * len(data)):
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
    names, positions = np.unique([f.name for f in table.schema.features], return_index=True)
    for feature in positions[~np.isin(names, ignored)]:
        log_chance += _log_shares(sample.columns.column(feature))
    is_unlikely = log_chance + np.log(len(data)) < np.log(_MAX_CHANCE_OF_TWIN)
    repeats = sizes[distinct] - 1
    return codes if repeats[is_unlikely].sum() > 0.5 * repeats.sum() else None


def _log_shares(values: np.ndarray) -> np.ndarray:
    """Of the rows that have each row's value."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.log(counts[codes] / len(values))
