"""What the time limit allows on a table: its encodings, its number of splits, and a refit.

This goes by estimates and never by a measured time, so that a rerun finds its fits in the cache.
"""

from math import ceil, inf, log
from typing import NamedTuple

import numpy as np

from starhull.fitting.learners._base import TableSize
from starhull.fitting.learners._crosses import Crosses
from starhull.fitting.learners._encoded import Encoder
from starhull.fitting.learners._leafwise import LeafwiseBoosting
from starhull.fitting.learners._sparse_linear import SparseScores
from starhull.fitting.learners._target_statistics import TargetStatistics
from starhull.fitting.selection._race import (
    ENCODING_SHARE,
    FALLBACK_SHARE_OF_ALL_FITS,
    PRIMARY_SHARE_WITH_REFIT,
    PRIMARY_SHARE_WITHOUT_REFIT,
)

_MIN_ROWS_TO_CROSS = 1_000
_ROWS_FOR_BEST_SPLITS = 5_000  # For each score. With fewer, random thresholds overfit less.
_MIN_ROWS_WITHOUT_REFIT = 5_000  # A smaller table cannot spare the validation rows.
_FOLD_ROWS_WITHOUT_LIMIT = 15_000  # Splits times rows. So 5,000 rows get three of the five.
_TIME_STEP = 1.3  # The time is rounded to a power of this, since a rerun has a little more or less.
_MAX_CELLS_TO_ENCODE = 50_000_000  # Past it, optional encodings would take too much memory.
_ESTIMATE_RATIO = 1.5  # Estimates of the linear model tend to be high by more than this.
_MARGIN = 0.05  # The race's shares are of the time then left, so these fits aim this much lower.


class Encoders(NamedTuple):
    """The encoders, in the order that they run. One that is None does not run."""

    crosses: Crosses | None
    scores: SparseScores | None
    statistics: TargetStatistics

    @property
    def present(self) -> tuple[Encoder, ...]:
        return tuple(encoder for encoder in self if encoder is not None)


class Sizing(NamedTuple):
    """What the time allows. `primary` is leaf-wise boosting, sized to end in time."""

    size: TableSize
    encoders: Encoders
    primary: LeafwiseBoosting
    max_splits: float = inf
    plans_refit: bool = True


def size_fit(size: TableSize, seconds: float) -> Sizing:
    """Sizes the fit so that one strong model ends in time. The race may drop splits later."""
    primary = _primary(size)
    if seconds == inf:
        n_splits = ceil(_FOLD_ROWS_WITHOUT_LIMIT / size.n_rows)
        return Sizing(size, _encoders(size, inf), primary, n_splits)
    seconds = _TIME_STEP ** round(log(seconds, _TIME_STEP))
    encoders = _encoders(size, ENCODING_SHARE * seconds)
    encoding = sum(encoder.seconds(size) for encoder in encoders.present)
    per_fit = encoding + primary.usual_seconds(size.encoded())
    n_fits = (PRIMARY_SHARE_WITH_REFIT - _MARGIN) * seconds / per_fit
    plans_refit = n_fits >= 2 or size.n_rows < _MIN_ROWS_WITHOUT_REFIT
    if n_fits < 1:
        allowed = (PRIMARY_SHARE_WITHOUT_REFIT - _MARGIN) * seconds / (1 + plans_refit)
        primary = primary.within(max(allowed - encoding, seconds / 8), size.encoded())
    return Sizing(size, encoders, primary, inf if plans_refit else 1, plans_refit)


def seconds_for_fallback(seconds_left: float, n_splits: int, has_primary: bool) -> float:
    """The time for each fit of the fallback. It must be short, as that is never interrupted."""
    share = FALLBACK_SHARE_OF_ALL_FITS if has_primary else 1.0
    return _ESTIMATE_RATIO * share * seconds_left / (n_splits + 1)


def _primary(size: TableSize) -> LeafwiseBoosting:
    """The primary learner. Few rows, or few of some class, call for smaller, more random trees."""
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
    """The encoders that fit in `seconds`. Large categories and text always get one."""
    has_room = size.n_rows * size.n_columns <= _MAX_CELLS_TO_ENCODE
    has_text = bool(size.text_lengths)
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
