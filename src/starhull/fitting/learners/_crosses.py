"""Crosses: new categories, each made of the values of a few columns, such as month and day.

They are chosen greedily, by how much their means explain of what an additive model leaves.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from starhull._runtime import raise_if_late
from starhull.fitting.learners._base import TableSize
from starhull.fitting.learners._cross_fitting import inner_folds
from starhull.fitting.learners._encoded import Encoder, EncoderInput, NewColumns
from starhull.graph import Affine, Lookup, PerColumn, Select, chain
from starhull.tables import FeatureColumns, sample_rows

_MAX_ROWS = 100_000  # The search sees a sample of this size.
_MAX_TARGETS = 3  # Of more classes than this, the search explains the commonest.
_MAX_SCANNED = 100  # The columns that the additive model is given.
_MAX_COLUMNS = 14  # The strongest of those, which may be crossed.
_MAX_CROSSES = 8
_MAX_ORDER = 4  # The most columns in one cross.
_MIN_ROWS_PER_VALUE = 8  # A number with more distinct values than this allows is not crossed.
_N_BINS = 32
_SMOOTHINGS = (2.0, 10.0, 50.0)
_MIN_GAIN = 0.002  # A cross must explain this share of the residuals' sum of squares,
_MIN_ROWS_GAINED = 10  # and at least this many rows' worth of it.
_MAX_CATEGORIES = 200_000
# Where more rows than this are alone in their combination, a coarser cross is made as well.
_MAX_SHARE_ALONE = 0.1
_COARSE_STEP = 4


@dataclass(frozen=True)
class Crosses(Encoder):
    def seconds(self, size: TableSize) -> float:
        n_trials = min(size.n_columns, _MAX_COLUMNS) * (min(size.n_columns, _MAX_COLUMNS) / 2 + 12)
        trial = 5e-5 + 1.5e-8 * min(size.n_rows, _MAX_ROWS) * min(size.n_scores, _MAX_TARGETS)
        return n_trials * trial + 3e-7 * size.n_rows * _MAX_CROSSES / 2

    def fit(self, train: EncoderInput) -> Iterator[NewColumns]:
        for features in choose_crosses(train):
            raise_if_late()
            exact, share_alone = _cross(train.X, features, 1)
            crosses = [exact]
            if share_alone > _MAX_SHARE_ALONE and not train.X.n_categories[list(features)].all():
                crosses.append(_cross(train.X, features, _COARSE_STEP)[0])
            # If its numbers have few values, the second is the first again.
            by_size = {cross.n_categories: cross for cross in crosses if cross.n_categories}
            yield from by_size.values()


class _Levels(NamedTuple):
    codes: np.ndarray
    n_codes: int


def choose_crosses(train: EncoderInput) -> list[tuple[int, ...]]:
    """A cross of one column is a number whose values matter one by one, as those of a code do."""
    rows, _ = sample_rows(train.data.target, _MAX_ROWS, np.random.default_rng(0))
    search, X = _Search(train, rows), train.X.take(rows)
    levels, strengths = {}, {}
    # A cross of a monotone column would be free to fall as it rises.
    for feature in np.flatnonzero(~X.is_text & (X.monotone == 0))[:_MAX_SCANNED].tolist():
        raise_if_late()
        _, codes, counts = np.unique(X.column(feature), return_inverse=True, return_counts=True)
        binned = _Levels(codes, len(counts))
        if not X.n_categories[feature] and len(counts) > _N_BINS:
            binned = _Levels((_N_BINS * (counts.cumsum() - counts) // len(rows))[codes], _N_BINS)
        strengths[feature] = search.subtract(binned)
        if 1 < len(counts) <= len(rows) / _MIN_ROWS_PER_VALUE:
            levels[feature] = _Levels(codes, len(counts))
            strengths[feature] += max(0.0, search.gain(levels[feature])[0])
    columns = sorted(sorted(levels, key=lambda feature: -strengths[feature])[:_MAX_COLUMNS])
    min_gain = max(_MIN_GAIN * len(rows), _MIN_ROWS_GAINED) * np.mean(search.residuals**2)

    # Gains mostly shrink as crosses are added, so only the leading one is measured again.
    singles = [(feature,) for feature in columns if not X.n_categories[feature]]
    queue = [(-np.inf, cross) for cross in (*singles, *combinations(columns, 2))]
    heapq.heapify(queue)
    chosen: list[tuple[int, ...]] = []
    queued = {cross for _, cross in queue}
    while queue and len(chosen) < _MAX_CROSSES:
        raise_if_late()
        _, cross = heapq.heappop(queue)
        joint = _joint([levels[feature] for feature in cross], len(rows))
        if (gain := search.gain(joint)[0]) < min_gain:
            continue
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, cross))
            continue
        chosen.append(cross)
        search.subtract(joint)
        for longer in (tuple(sorted({*cross, feature})) for feature in columns):
            is_exact = prod(levels[feature].n_codes + 1 for feature in longer) < 2**48
            if longer not in queued and len(longer) <= _MAX_ORDER and is_exact:
                queued.add(longer)
                heapq.heappush(queue, (-np.inf, longer))
    return chosen


def _joint(columns: list[_Levels], n_rows: int) -> _Levels:
    """Past twice as many cells as rows, some share a code, which only adds a little noise."""
    codes, count = columns[0]
    for other in columns[1:]:
        codes, count = codes * other.n_codes + other.codes, count * other.n_codes
    if count <= 2 * n_rows:
        return _Levels(codes, count)
    bits = n_rows.bit_length()
    hashes = codes.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)
    return _Levels(hashes.view(np.int64), 2**bits)


class _Search:
    """The residuals of a sample, in two halves. The second half tests the means of the first."""

    def __init__(self, train: EncoderInput, rows: np.ndarray) -> None:
        folds = inner_folds(train.data.target.take(rows), 2)
        learnt_from, tested = folds.rows(len(folds.may_use) - 1)
        self._halves = np.full(len(rows), 2)
        self._halves[learnt_from], self._halves[tested] = 0, 1
        self._weights = train.weights[rows]
        self.residuals = train.targets[rows, :_MAX_TARGETS].T.copy()

    def gain(self, levels: _Levels) -> tuple[float, float]:
        """The fall in the sum of squares over all rows, and the smoothing that gives it."""
        cells = levels.codes + levels.n_codes * self._halves

        def by_half(values: np.ndarray) -> np.ndarray:
            return np.bincount(cells, values, 3 * levels.n_codes).reshape(3, -1)[:2]

        counts = by_half(self._weights)
        shared = np.flatnonzero(counts[0] * counts[1])
        counts = counts[:, shared]
        sums = np.array([by_half(self._weights * row)[:, shared] for row in self.residuals])
        gains = {}
        for prior in _SMOOTHINGS:
            means = sums[:, 0] / (counts[0] + prior)
            gains[prior] = 2 * np.sum(means * (2 * sums[:, 1] - counts[1] * means)) / len(sums)
        return max((gain, prior) for prior, gain in gains.items())

    def subtract(self, levels: _Levels) -> float:
        """Takes the means out of the residuals, if that helps, and returns the gain."""
        gain, prior = self.gain(levels)
        counts = np.bincount(levels.codes, self._weights, levels.n_codes)
        for residuals in self.residuals if gain > 0 else ():
            sums = np.bincount(levels.codes, self._weights * residuals, levels.n_codes)
            residuals -= (sums / (counts + prior))[levels.codes]
        return gain


def _cross(X: FeatureColumns, features: tuple[int, ...], step: int) -> tuple[NewColumns, float]:
    """The columns' ranks are the digits of one number, which is then given a code.

    In a number with many values, `step` neighbours share a digit. A combination that occurs once
    would be part of a row, and so counts as blank. Also gives the share of rows that have one.
    """
    min_rows = 1 if X.keeps_rows else 2
    digits, keys, place = [], np.zeros(X.shape[0]), 1.0
    for feature in features:
        values, ranks, counts = np.unique(
            X.column(feature), return_inverse=True, return_counts=True
        )
        is_fine = not X.n_categories[feature] and len(values) > _N_BINS
        is_common = counts >= min_rows
        digit = np.where(
            is_common, place * (np.arange(len(values)) // (step if is_fine else 1)), np.nan
        )
        digits.append(
            Lookup(values[is_common], False, np.append(digit[is_common], np.nan)[:, None])
        )
        keys += digit[ranks]
        place *= len(values)
    distinct, codes, counts = np.unique(
        keys, return_inverse=True, return_counts=True, equal_nan=False
    )
    n_common = min(np.count_nonzero(counts >= min_rows), _MAX_CATEGORIES)
    common = np.sort(np.argsort(-counts, kind="stable")[:n_common])
    recode = np.full(len(distinct), np.nan, np.float32)
    recode[common] = np.arange(len(common))
    part = chain(
        Select(np.array(features)),
        PerColumn(tuple(digits)),
        Affine(np.ones((len(features), 1)), np.zeros(1)),
        Lookup(distinct[common], False, np.append(recode[common], np.nan)[:, None]),
    )
    return NewColumns(part, recode[codes, None], len(common)), np.sum(counts == 1) / len(keys)
