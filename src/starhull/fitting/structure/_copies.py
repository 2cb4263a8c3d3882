"""Which rows may be copies of each other, and not equal by chance."""

import numpy as np

from starhull.fitting.structure._cells import feature_hashes, first_features, with_features
from starhull.tables import TrainingTable, count_distinct, count_equal, with_targets

_MAX_ROWS = 30_000  # Distinct ones, from which the chance of a repeat is estimated.
_ROWS_TO_SEE_COUNTERS = 2_000  # A column with no repeat among so many may be a counter.
# Fewer copies than either of these move no score.
_MIN_COPIES = 10
_MIN_SHARE_COPIED = 0.02
_MAX_CHANCE_OF_TWIN = 0.01  # That a row has an equal in the table, were its columns independent.
_MIN_SHARE_WITH_TARGET = 0.95  # Of the rows that differ only in a stamp, for them to be copies.


def likely_copies(table: TrainingTable) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """A code that is equal for copies, and the counters and dates in which alone they differ."""
    if (codes := _unlikely_repeats(table, feature_hashes(table.data.columns), ())) is not None:
        return codes, ()
    data, stamps = table.data, _likely_stamps(table)
    others = np.flatnonzero([feature.name not in stamps for feature in table.schema.features])
    if not (stamps and len(others)):
        return None, ()
    hashes = feature_hashes(with_features(table, others).data.columns)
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
    """By header, the features that may say when, or in what order, each row was entered."""
    n_rows, rng, stamps = len(table.data), np.random.default_rng(0), {}
    sample = table.data.take(rng.choice(n_rows, min(n_rows, _ROWS_TO_SEE_COUNTERS), replace=False))
    for name, position in first_features(table).items():
        feature, values = table.schema.features[position], sample.columns.column(position)
        is_serial = feature.is_number and np.ptp(values) < 4 * n_rows and not (values % 1).any()
        if feature.is_date or (is_serial and not _count_repeats(values)):
            stamps[name] = position
    return stamps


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
    log_chance = has_one_target * np.log(count_equal(sample.target.y) / len(sample))
    # A column's features, such as the parts of a date, follow from each other, so one counts.
    names, positions = np.unique([f.name for f in table.schema.features], return_index=True)
    for feature in positions[~np.isin(names, ignored)]:
        log_chance += np.log(count_equal(sample.columns.column(feature)) / len(sample))
    is_unlikely = log_chance + np.log(len(data)) < np.log(_MAX_CHANCE_OF_TWIN)
    repeats = sizes[distinct] - 1
    return codes if repeats[is_unlikely].sum() > 0.5 * repeats.sum() else None
