"""Bounds on a predictor's risk minus a candidate's: from one set of rows, and over the folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, inf, log, sqrt
from typing import Any, NamedTuple

import numpy as np

from starhull.losses import Brier, Log, Loss, Squared
from starhull.mixing._sample import Sample
from starhull.mixing.certificates._means import MeanBound, bound_mean

_BLOCK_SIZE = 8  # Candidates read together: one cache line of a row.
_MAX_UNITS = 1e10  # More rows than this are out of anyone's reach.
# The positions in a fold's pair of bounds.
_EXCESS = 0
_SHORTFALL = 1

Bound = Callable[[float], float]  # A function of the number of units, so that it can extrapolate.


class Units:
    """The independent units among some rows: the rows themselves, or their groups."""

    def __init__(
        self, rows: np.ndarray | slice, groups: np.ndarray | None, weights: np.ndarray | None
    ) -> None:
        """`weights` are shares of the largest weight that a row could have."""
        self.rows, self.weights = rows, None if weights is None else weights[rows]
        self.codes = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        self.sizes: Any = None if self.codes is None else np.bincount(self.codes)

    def means(self, losses: np.ndarray) -> np.ndarray:
        """Each unit's mean weighted loss."""
        losses = losses[self.rows] if self.weights is None else losses[self.rows] * self.weights
        return losses if self.codes is None else np.bincount(self.codes, losses) / self.sizes

    def normaliser(self, n_rows: int, alpha: float) -> Callable[[float, float | None], float]:
        """Turns an upper bound on the mean of weight * loss into one on the weighted mean loss.

        The sign of the true mean decides which side of the mean weight matters. Each side fails
        with chance `alpha`.
        """
        if self.weights is None:
            return lambda total, _: total
        weights = self.means(np.ones(n_rows))
        above, below = bound_mean(weights, 1.0, alpha), bound_mean(1 - weights, 1.0, alpha)
        return lambda total, n: (
            total / (above.exact(n) if total <= 0 else max(1 - below.exact(n), 1e-300))
        )


class GridPoint(NamedTuple):
    """A predictor that was fixed before the rows were seen, and its share of the bound."""

    share: float
    losses: np.ndarray
    weights: dict[int, float]  # On the candidates, if it is their mixture.


class _Excess(NamedTuple):
    """A bound on an excess risk: a weighted sum of bounds on means, over the mean row weight."""

    terms: list[tuple[float, MeanBound]]
    normalise: Callable[[float, float | None], float]

    def exact(self, n: float | None = None) -> float:
        return self.normalise(sum(share * term.exact(n) for share, term in self.terms), n)


def grid_points_around(
    sample: Sample, pair: Sequence[int], step: float, n_units: int
) -> tuple[list[GridPoint], int]:
    """The two points of a fixed grid between which a star lies, and the grid's number of steps.

    The true risk is convex along the segment, so their bounds can be interpolated.
    """
    n_steps = ceil(sqrt(n_units) / 4)
    below = min(int(step * n_steps), n_steps - 1)
    start, end = sample.column(pair[0]), sample.column(pair[-1])
    points = []
    for index, share in ((below, below + 1 - step * n_steps), (below + 1, step * n_steps - below)):
        if share > 0:
            weight = index / n_steps
            losses = sample.loss.value(start + weight * (end - start), sample.y)
            points.append(GridPoint(share, losses, {pair[-1]: weight, pair[0]: 1 - weight}))
    return points, n_steps


@dataclass(frozen=True, eq=False)
class Comparison:
    """`loss_range` bounds the difference of two losses on a row, or is infinite."""

    sample: Sample
    units: Units
    points: list[GridPoint]
    loss_range: float
    normalise: Callable[[float, float | None], float]

    def against(
        self, candidate: int, alpha: float, prediction: np.ndarray | None = None
    ) -> _Excess:
        """Bounds risk(predictor) - risk(candidate), failing with chance `alpha` at each point."""
        prediction = self.sample.column(candidate) if prediction is None else prediction
        rival_losses = self.sample.loss.value(prediction, self.sample.y)
        terms = []
        for share, losses, weights in self.points:
            others = 1 - weights.get(candidate, 0.0)
            ceiling = loss_ceiling(self.sample.stated_loss, self.loss_range, others)
            terms.append(
                (share, bound_mean(self.units.means(losses - rival_losses), ceiling, alpha))
            )
        return _Excess(terms, self.normalise)

    def against_best(self, candidates: np.ndarray, alpha: float) -> Bound:
        """The largest bound. The truly best candidate is not random, so it needs no union."""
        every_row = slice(0, self.sample.n_rows)

        def bounds_of(block: np.ndarray) -> list[tuple[float, float]]:
            columns = zip(block, self.sample.block(block, every_row), strict=True)
            bounds = (self.against(index, alpha, column) for index, column in columns)
            return [(bound.exact(), bound.terms[0][1].mean) for bound in bounds]

        blocks = np.split(candidates, range(_BLOCK_SIZE, len(candidates), _BLOCK_SIZE))
        bounds_and_means = np.concatenate(self.sample.pool.map(bounds_of, blocks))
        # With many more rows, the candidate that is best on these would set the maximum.
        largest, leader = (
            self.against(candidates[index], alpha) for index in bounds_and_means.argmax(axis=0)
        )
        return lambda n: max(leader.exact(n), largest.exact(n))


def range_of_loss(loss: Loss, target_range: tuple[float, float] | None, n_columns: int) -> float:
    """The most by which two predictions' losses can differ on a row."""
    if loss.takes == "means" and target_range is None:
        return inf
    return loss.constants(None, target_range, max(2, n_columns)).range


def loss_ceiling(loss: Loss, loss_range: float, others: float) -> float:
    """The most that a mixture can lose to a member on a row, if the others weigh `others`."""
    if others <= 0:
        return 0.0
    if not loss.is_convex:
        return loss_range
    if type(loss) in (Squared, Brier):
        return loss_range * others / (2 - others)
    if type(loss) is Log and others < 1:
        return min(others * loss_range, -log(1 - others))
    return others * loss_range


@dataclass(frozen=True)
class AveragedBounds:
    """For each fold, a bound on the excess and one on the shortfall, which is minus the gain."""

    folds: Sequence[tuple[Bound, Bound]]
    counts: Sequence[int]
    loss_range: float
    has_excess: bool

    def excess(self) -> float | None:
        return self._mean(_EXCESS) if self.has_excess else None

    def gain(self, growth: float = 1.0) -> float:
        return 0.0 - self._mean(_SHORTFALL, growth)

    def is_vacuous(self, trivial: float) -> bool:
        """Whether it says no more than the `trivial` bound, which needs no comparison."""
        return self._main_bound() >= trivial and self._main_bound() > 0

    def units_needed(self, trivial: float, measured_gain: float) -> int | None:
        """How many would make a vacuous bound say something, or else prove a measured gain."""
        if self.is_vacuous(trivial):
            goal = (trivial + max(0.0, self._main_bound(_MAX_UNITS))) / 2
            return self._first_count(lambda growth: self._main_bound(growth) < goal)
        if self.gain() <= 0 < measured_gain:
            return self._first_count(lambda growth: self.gain(growth) > 0)
        return None

    def _main_bound(self, growth: float = 1.0) -> float:
        return self._mean(_EXCESS if self.has_excess else _SHORTFALL, growth)

    def _mean(self, side: int, growth: float = 1.0) -> float:
        pairs = zip(self.folds, self.counts, strict=True)
        return min(self.loss_range, float(np.mean([fold[side](growth * n) for fold, n in pairs])))

    def _first_count(self, suffices: Callable[[float], bool]) -> int | None:
        """The number of units, to two digits, at which a bound on data like these would suffice."""
        growth, count = 1.0, sum(self.counts)
        while growth * count < _MAX_UNITS:
            growth *= 1.15
            if suffices(growth):
                return ceil(float(f"{growth * count:.2g}"))
        return None
