"""What the time limit allows on a table: its encodings, its number of splits, and a refit."""

from math import ceil, inf, log
from typing import NamedTuple

import numpy as np

from starhull.fitting.learners._base import TableSize
from starhull.fitting.learners._crosses import Crosses
from starhull.fitting.learners._encoded import Encoder
from starhull.fitting.learners._leafwise import LeafwiseBoosting
from starhull.fitting.learners._sparse_linear import SparseScores
from starhull.fitting.learners._target_statistics import TargetStatistics

_MIN_ROWS_TO_CROSS, _ROWS_FOR_BEST_SPLITS = 1_000, 5_000
_MIN_ROWS_WITHOUT_REFIT = 5_000  # A smaller table cannot spare the validation rows.
_FOLD_ROWS_WITHOUT_LIMIT = 15_000  # Splits times rows. So 5,000 rows get three of the five.
_TIME_STEP = 1.3
_MAX_CELLS_TO_ENCODE = 50_000_000  # Past it, optional encodings would take too much memory.
# Shares of the time limit: for the favourite's fits, as a rule and at most, and for its encodings.
_FAVOURITE_SHARE, _SHARE_IF_SHORT, _ENCODING_SHARE = 0.5, 0.7, 0.35


class Encoders(NamedTuple):
    """In the order that they run. None is left out."""

    crosses: Crosses | None
    scores: SparseScores | None
    statistics: TargetStatistics

    @property
    def present(self) -> tuple[Encoder, ...]:
        return tuple(encoder for encoder in self if encoder is not None)


class Sizing(NamedTuple):
    """`favourite` is leaf-wise boosting as it should end in time, to be run after `encoders`."""

    size: TableSize
    encoders: Encoders
    favourite: LeafwiseBoosting
    max_splits: float = inf
    plans_refit: bool = True


def size_fit(size: TableSize, seconds: float) -> Sizing:
    """One strong model comes first. The race drops the splits that it leaves no time for."""
    favourite = _favourite(size)
    if seconds == inf:
        n_splits = ceil(_FOLD_ROWS_WITHOUT_LIMIT / size.n_rows)
        return Sizing(size, _encoders(size, inf), favourite, n_splits)
    # A rerun has a little more or less time, but must find its cached fits.
    seconds = _TIME_STEP ** round(log(seconds, _TIME_STEP))
    encoders = _encoders(size, _ENCODING_SHARE * seconds)
    encoding = sum(encoder.seconds(size) for encoder in encoders.present)
    n_fits = _FAVOURITE_SHARE * seconds / (encoding + favourite.usual_seconds(size.encoded()))
    plans_refit = n_fits >= 2 or size.n_rows < _MIN_ROWS_WITHOUT_REFIT
    if n_fits < 1:
        left = max(_SHARE_IF_SHORT * seconds / (1 + plans_refit) - encoding, seconds / 8)
        favourite = favourite.within(left, size.encoded())
    return Sizing(size, encoders, favourite, inf if plans_refit else 1, plans_refit)


def _favourite(size: TableSize) -> LeafwiseBoosting:
    """Few rows, or few of some class, call for smaller and more random trees."""
    n_rows, is_multiclass = size.n_rows, size.n_scores > 1
    rate = float(np.clip(0.07 * (n_rows / 50_000) ** 0.3, 0.07, 0.15))
    return LeafwiseBoosting(
        num_leaves=int(np.clip(np.sqrt(n_rows) / (5 if is_multiclass else 3), 6, 255)),
        learning_rate=1.7 * rate if is_multiclass else rate,
        extra_trees=n_rows / size.n_scores < _ROWS_FOR_BEST_SPLITS,
        colsample_bytree=0.4 if is_multiclass and size.n_columns > 6 else 0.6,
        l2_regularization=100.0 if is_multiclass else 30.0,
    )


def _encoders(size: TableSize, seconds: float) -> Encoders:
    """Large categories and text must be encoded somehow. The rest is done if there is time."""
    has_room, has_text = (
        size.n_rows * size.n_columns <= _MAX_CELLS_TO_ENCODE,
        bool(size.text_lengths),
    )
    statistics = TargetStatistics(min_categories=10, max_kept=32)
    if not has_room or statistics.seconds(size) > seconds:
        statistics = TargetStatistics()
    seconds -= statistics.seconds(size)
    scores = SparseScores().within(seconds, size) if has_text else None
    seconds -= scores.seconds(size) if scores else 0.0
    crosses = None
    if has_room and size.n_rows >= _MIN_ROWS_TO_CROSS and Crosses().seconds(size) <= seconds:
        crosses, seconds = Crosses(), seconds - Crosses().seconds(size)
    if has_room and not has_text and SparseScores().seconds(size) <= seconds:
        scores = SparseScores(max_seconds=seconds)
    return Encoders(crosses, scores, statistics)
