"""New numbers: sums, differences, products and ratios, and numbers relative to their category.

Trees need many splits to follow a ratio, such as rooms per household. The formulas are chosen
greedily, by how much they explain of what small trees leave (after Zhang et al., "OpenFE", 2023).
"""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, count
from typing import NamedTuple

import numpy as np

from starhull._runtime import raise_if_late
from starhull.fitting.learners._base import TableSize
from starhull.fitting.learners._encoded import Encoder, EncoderInput, NewColumns
from starhull.fitting.learners._microaggregation import pooled
from starhull.fitting.learners._pilot import fit_pilot
from starhull.graph import (
    Clip,
    Concatenate,
    Function,
    Lookup,
    Mix,
    Part,
    Product,
    Rescale,
    Select,
    apply_part,
    chain,
)
from starhull.tables import sample_rows

_MAX_ROWS = 10_000  # The search sees a sample of this size.
_MAX_FORMULAS = 20
_N_NUMBERS = 10  # The strongest, which may be combined.
_N_GROUPINGS = 4
_MIN_VALUES = 5  # A number with fewer distinct values is no operand.
_MAX_GROUPS = 30  # One with at most this many can group the rows, as a category does.
_MIN_GROUP_ROWS = 10  # A rarer category counts as the whole table.
_MAX_SPREAD_RATIO = 5  # Numbers that differ less in spread may share a unit, and are added as such.
_MAX_SIZE = 1e30  # Operands are no larger, nor their spreads smaller, so that nothing overflows.
_N_EXTENDED = 5  # The first formulas that are chosen become operands too.
_LEVELS = np.array([0.01, 0.025, 0.05, *np.arange(1, 10) / 10, 0.95, 0.975, 0.99])
_ROWS_FOR_LEVELS = 500
_SMOOTHING = 10.0
_STEP = 0.5  # Only this share of what a formula explains is taken out, so its relatives may follow.


class _Formula(NamedTuple):
    """Its values on the sample, and a way to build its graph. Few are ever built."""

    values: np.ndarray
    build: Callable[[], Part]


@dataclass(frozen=True)
class Arithmetic(Encoder):
    def seconds(self, size: TableSize) -> float:
        n_formulas = 6 * min(size.n_columns, _N_NUMBERS) ** 2
        search = n_formulas * (5e-5 + 2e-8 * min(size.n_rows, _MAX_ROWS))
        return 0.02 + search + 1e-5 * min(size.n_rows, 30_000) * size.n_scores + 1e-6 * size.n_rows

    @np.errstate(all="ignore")
    def fit(self, train: EncoderInput) -> list[NewColumns]:
        rows, factors = sample_rows(train.data.target, _MAX_ROWS, np.random.default_rng(0))
        numbers, relative = _operands(train, rows)
        formulas = [f for pair in combinations(numbers, 2) for f in _combine(*pair)] + relative
        if not formulas:
            return []
        search = _Search(fit_pilot(train.prepared).residuals[rows], train.weights[rows] * factors)
        # Gains mostly shrink as formulas are added, so only the leading one is measured again.
        order, chosen = count(), list[Part]()
        queue = [(-np.inf, next(order), formula) for formula in formulas]
        while queue and len(chosen) < _MAX_FORMULAS:
            raise_if_late()
            *_, formula = heapq.heappop(queue)
            if not (gain := search.gain(formula.values)) > 0:
                continue
            if queue and gain < -queue[0][0]:
                heapq.heappush(queue, (-gain, next(order), formula))
                continue
            search.subtract(formula.values)
            chosen.append(formula.build())
            if len(chosen) <= _N_EXTENDED and (operand := _Operand.of(formula)):
                for longer in (f for number in numbers for f in _combine(operand, number)):
                    heapq.heappush(queue, (-np.inf, next(order), longer))
        if not chosen:
            return []
        limits = np.full(len(chosen), _MAX_SIZE)
        # The learners are trained on single precision, so they must be given it later too.
        part = chain(Concatenate(tuple(chosen)), Clip(-limits, limits), Function("float32"))
        if train.X.keeps_rows:
            return [NewColumns(part)]
        # Thresholds give away a column's values, and a formula's would show which share a row.
        columns = apply_part(part, train.X, np.float32).T
        return [NewColumns(part, np.column_stack(list(map(pooled, columns))))]


class _Operand(NamedTuple):
    """`inverse` is about one over it, and None if it can be negative."""

    formula: _Formula
    spread: float
    inverse: _Formula | None

    @classmethod
    def of(cls, formula: _Formula) -> "_Operand | None":
        filled = formula.values[~np.isnan(formula.values)]
        if not len(filled) or np.abs(filled).max() > _MAX_SIZE or filled.std() < 1 / _MAX_SIZE:
            return None
        if filled.min() < 0:
            return cls(formula, filled.std(), None)
        shift = np.array([0.05 * np.median(filled[filled > 0])])  # It keeps 0 from dividing.
        steps = Clip(np.zeros(1), np.array([np.inf])), Rescale(np.ones(1), shift)
        inverse = _Formula(
            1 / (formula.values + shift),
            lambda: chain(formula.build(), *steps, Function("reciprocal")),
        )
        return cls(formula, filled.std(), inverse)


def _operands(train: EncoderInput, rows: np.ndarray) -> tuple[list[_Operand], list[_Formula]]:
    """The strongest numbers, and each of them less its mean in each of the strongest groupings."""
    X, numbers, groupings = train.X.take(rows), list[_Operand](), []
    # A formula of a monotone column would be free to fall as it rises.
    is_usable = ~X.is_text & (X.monotone == 0)
    if np.count_nonzero(is_usable) < 2 or X.n_categories[is_usable].all():
        return [], []
    strongest = np.argsort(-fit_pilot(train.prepared).importances, kind="stable")
    for feature in strongest[is_usable[strongest]][:100].tolist():
        column = _Formula(X.column(feature), partial(Select, np.array([feature])))
        n_values, is_category = len(np.unique(column.values)), X.n_categories[feature] > 0
        if not is_category and n_values >= _MIN_VALUES and (number := _Operand.of(column)):
            numbers.append(number)
        if is_category or n_values <= _MAX_GROUPS:
            groupings.append(column)
    numbers = numbers[:_N_NUMBERS]
    return numbers, [
        _sum(number.formula, means, -1.0)
        for grouping in groupings[:_N_GROUPINGS]
        for number in numbers
        if number.formula is not grouping and (means := _group_means(number.formula, grouping))
    ]


def _group_means(number: _Formula, grouping: _Formula) -> _Formula | None:
    groups, codes = np.unique(grouping.values, return_inverse=True)
    is_filled = ~np.isnan(number.values)
    counts = np.bincount(codes, is_filled)
    sums = np.bincount(codes, np.where(is_filled, number.values, 0.0))
    if np.count_nonzero(is_common := counts >= _MIN_GROUP_ROWS) < 2:
        return None
    overall = sums.sum() / counts.sum()
    means = np.where(is_common, sums / counts, overall)
    table = np.append(means[is_common], overall)[:, None]
    return _Formula(
        means[codes], lambda: chain(grouping.build(), Lookup(groups[is_common], False, table))
    )


def _combine(first: _Operand, second: _Operand) -> Iterator[_Formula]:
    ratio = first.spread / second.spread
    may_share_unit = 1 / _MAX_SPREAD_RATIO < ratio < _MAX_SPREAD_RATIO
    for weight in (1.0, -1.0, ratio, -ratio) if may_share_unit else (ratio, -ratio):
        yield _sum(first.formula, second.formula, weight)
    yield _product(first.formula, second.formula)
    if second.inverse is not None:
        yield _product(first.formula, second.inverse)
    elif first.inverse is not None:
        yield _product(second.formula, first.inverse)


def _sum(first: _Formula, second: _Formula, weight: float) -> _Formula:
    return _Formula(
        first.values + weight * second.values,
        lambda: Mix((first.build(), second.build()), np.array([1.0, weight])),
    )


def _product(first: _Formula, second: _Formula) -> _Formula:
    return _Formula(first.values * second.values, lambda: Product((first.build(), second.build())))


class _Search:
    """The residuals of a sample, and how much of them is explained by the bins of a formula."""

    def __init__(self, residuals: np.ndarray, weights: np.ndarray) -> None:
        self._weights = weights / weights.mean()
        self._weighted = residuals.T * self._weights  # With a row for each score.

    def gain(self, values: np.ndarray) -> float:
        """The fall in the sum of squares beyond chance, as a number of rows' worth."""
        _, sums, counts = self._bin(values)
        chance = np.vdot(self._weighted, self._weighted) / len(values)
        return float(np.sum(sums**2 / (counts + _SMOOTHING)) / chance - np.count_nonzero(counts))

    def subtract(self, values: np.ndarray) -> None:
        bins, sums, counts = self._bin(values)
        self._weighted -= _STEP * self._weights * (sums / (counts + _SMOOTHING))[:, bins]

    def _bin(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's bin, and each bin's sums and weight. Blanks join the first."""
        ascending = np.sort(values[:: 1 + len(values) // _ROWS_FOR_LEVELS])
        edges = ascending[(_LEVELS * ascending.searchsorted(np.nan)).astype(int)]
        bins = (values > edges[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
        sums = np.array([np.bincount(bins, row) for row in self._weighted])
        return bins, sums, np.bincount(bins, self._weights)
