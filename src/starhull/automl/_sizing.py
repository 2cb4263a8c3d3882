"""What the time limit allows on a table: its encodings, its number of splits, and a refit."""

from math import ceil, inf, log
from typing import NamedTuple

import numpy as np

from starhull.learners import (
    Crosses,
    Encoder,
    LeafwiseBoosting,
    SparseScores,
    TableSize,
    TargetStatistics,
)

_MIN_ROWS_TO_CROSS, _ROWS_FOR_BEST_SPLITS = 1_000, 5_000
_MIN_ROWS_WITHOUT_REFIT = 5_000  # A smaller table cannot spare the validation rows.
_FOLD_ROWS_WITHOUT_LIMIT = 15_000  # Splits times rows. So 5,000 rows get three of the five.
_TIME_STEP = 1.3
_MAX_CELLS_TO_ENCODE = 50_000_000  # Past it, optional encodings would take too much memory.
# Shares of the time limit: for all the fits of the favourite, and at most for its encodings.
_FAVOURITE_SHARE, _ENCODING_SHARE = 0.5, 0.35


class Sizing(NamedTuple):
    """`favourite` is leaf-wise boosting as it should end in time, to be run after `encoders`."""

    size: TableSize
    encoders: tuple[Encoder, ...]
    favourite: LeafwiseBoosting
    max_splits: float = inf
    plans_refit: bool = True


def size_fit(size: TableSize, seconds: float) -> Sizing:
    """One strong model comes first. The race drops the splits that it leaves no time for."""
    if seconds < inf:  # A rerun has a little more or less time, but must find its cached fits.
        seconds = _TIME_STEP ** round(log(seconds, _TIME_STEP))
    n_rows, is_multiclass = size.n_rows, size.n_scores > 1
    # Few rows, or few of some class, call for smaller and more random trees.
    favourite = LeafwiseBoosting(
        num_leaves=int(np.clip(np.sqrt(n_rows) / (5 if is_multiclass else 3), 6, 255)),
        extra_trees=n_rows / size.n_scores < _ROWS_FOR_BEST_SPLITS,
        colsample_bytree=0.4 if is_multiclass and size.n_columns > 6 else 0.6,
        l2_regularization=100.0 if is_multiclass else 30.0,
        learning_rate=float(
            np.clip(0.07 * (n_rows / 50_000) ** 0.3, 0.07, 0.15) * (1.7 if is_multiclass else 1)
        ),
    )
    encoders: list[Encoder] = []
    left = _ENCODING_SHARE * seconds
    for encoder in _useful_encoders(size):
        if (affordable := encoder.within(left, size)) is not None:
            encoders.append(affordable)
            left -= affordable.seconds(size)
    encoders.sort(
        key=lambda encoder: [Crosses, SparseScores, TargetStatistics].index(type(encoder))
    )
    if seconds == inf:
        return Sizing(size, tuple(encoders), favourite, ceil(_FOLD_ROWS_WITHOUT_LIMIT / n_rows))
    encoding = sum(encoder.seconds(size) for encoder in encoders)
    n_fits = _FAVOURITE_SHARE * seconds / (encoding + favourite.usual_seconds(size.encoded()))
    plans_refit = n_fits >= 2 or n_rows < _MIN_ROWS_WITHOUT_REFIT
    if n_fits < 1:
        left = max(1.4 * _FAVOURITE_SHARE * seconds / (1 + plans_refit) - encoding, seconds / 8)
        favourite = favourite.within(left, size.encoded())
    return Sizing(size, tuple(encoders), favourite, inf if plans_refit else 1, plans_refit)


def _useful_encoders(size: TableSize) -> list[Encoder]:
    """Those that matter most come first."""
    if size.n_rows * size.n_columns > _MAX_CELLS_TO_ENCODE:
        return [TargetStatistics(), *[SparseScores()] * bool(size.text_lengths)]
    statistics = TargetStatistics(min_categories=10, max_kept=32)
    crosses = [Crosses()] * (size.n_rows >= _MIN_ROWS_TO_CROSS)
    if size.text_lengths:
        return [statistics, SparseScores(), *crosses]
    return [statistics, *crosses, SparseScores()]
