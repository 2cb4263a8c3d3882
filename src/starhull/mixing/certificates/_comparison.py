"""Confidence bounds on a mean, and so on a predictor's risk minus a candidate's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import cbrt, ceil, expm1, inf, log, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import kl_div, stdtrit

from starhull.losses import Brier, Log, Loss, Squared
from starhull.mixing._sample import Sample

_BLOCK_SIZE = 8  # Candidates read together: one cache line of a row.
MAX_UNITS = 1e10  # More rows than this are out of anyone's reach.
# These set only a bound's width. It is valid whatever they are.
_MAX_STAKE = 0.98  # As a share of the stake at which one value could lose everything.
_CLIP = 0.5  # Of the ceiling. Values are clipped for the spread, which can then be bounded.
_VARIANCE_RATIO = 1.7  # The variance is taken as this many clipped mean squares, for the tails.
_SHARE_FOR_SPREAD = 0.05  # Of the probability of a miss. It widens a 95% bound by about 1%.

# Called with no argument it gives the bound. With n, what that would be on n values like these.
Bound = Callable[..., float]


def bound_mean(values: np.ndarray, ceiling: float, alpha: float) -> Bound:
    """An upper bound on the mean of independent, identically distributed values up to `ceiling`.

    It fails with probability `alpha`.
    """
    return _normal(values, alpha) if ceiling == inf else _betting(values, ceiling, alpha)


def _normal(values: np.ndarray, alpha: float) -> Bound:
    """Student's bound, widened for skew. It holds only in the limit of many values.

    With a long right tail, a sample that lacks the large values has both a low mean and a low
    spread. Hall's cubic, g(x) = x + k x^2 / 3 + k^2 x^3 / 27 + k / 6n for skewness k, removes that
    effect from x = (mean - E Z) / spread to first order. Differences of losses have long tails on
    both sides, and a few rows decide the sign of k, so its size alone is used.
    """
    if len(values) < 2:
        return lambda n=0: inf
    mean, spread, skew = float(values.mean()), float(values.std(ddof=1)), 0.0
    if 0 < spread < inf:
        scaled = (values - mean) / spread
        skew = abs(float(np.einsum("i,i,i", scaled, scaled, scaled)) / len(scaled))

    def bound(n: float = len(values)) -> float:
        level = float(stdtrit(n - 1, alpha)) / sqrt(n) - skew / (6 * n)
        # Below -1/2, more skew would narrow the bound again.
        root = max(-0.5, cbrt(1 + skew * level))
        return mean - spread * 3 * level / (root**2 + root + 1)

    return bound


def _betting(values: np.ndarray, ceiling: float, alpha: float) -> Bound:
    """For a stake w < 1 / ceiling that does not depend on the values, by Markov's inequality,

        E Z <= (1 - exp(mean log(1 - w Z_i) - log(1 / alpha) / n)) / w

    except with probability `alpha`. The stake here is set by the true spread of Z. That is not
    known, so the bound is the largest over a confidence interval for it, which is at one of its
    ends. Only sums of the values are used, so their order cannot matter.
    """
    if not ceiling:
        return lambda n=0: 0.0
    # The mean square in units of the clip, so each value adds between 0 and 1.
    scaled = values.clip(-_CLIP * ceiling, _CLIP * ceiling) / (_CLIP * ceiling)
    spread = float(np.einsum("i,i", scaled, scaled)) / len(scaled)
    evidence = -log((1 - _SHARE_FOR_SPREAD) * alpha)
    # The best stake is sqrt(2 evidence / (n variance)). Below this total it is at its limit.
    least = 2 * evidence / _VARIANCE_RATIO / (_CLIP * _MAX_STAKE) ** 2

    @cache  # That of the mean weight is asked for once for each candidate.
    def bound(n: float = len(values)) -> float:
        totals = _plausible_totals(n * spread, _SHARE_FOR_SPREAD * alpha / 2, least)
        bounds = []
        for stake in {_MAX_STAKE * sqrt(least / total) / ceiling for total in totals}:
            log_wealth = float(np.log1p(-stake * values).mean())
            bounds.append(-expm1(log_wealth - evidence / n) / stake)
        return min(ceiling, max(bounds))

    return bound


def _plausible_totals(total: float, alpha: float, least: float) -> tuple[float, float]:
    """Chernoff's interval for the expected `total` of independent numbers between 0 and 1.

    Each end fails with probability `alpha`, and is raised to `least` if it is under that.
    """

    def surprise(expected: float) -> float:
        return float(kl_div(total, expected)) + log(alpha)

    low = brentq(surprise, least, total) if total > least and surprise(least) > 0 else least
    high = brentq(surprise, total, 1 + (sqrt(total) + sqrt(-log(alpha))) ** 2)
    return low, max(high, least)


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

    def normaliser(self, n_rows: int, alpha: float) -> Callable[[float, float], float]:
        """Turns an upper bound on the mean of weight * loss into one on the weighted mean loss.

        The sign of the true mean decides which side of the mean weight matters. Each side fails
        with chance `alpha`.
        """
        if self.weights is None:
            return lambda total, _: total
        weights = self.means(np.ones(n_rows))
        above, below = bound_mean(weights, 1.0, alpha), bound_mean(1 - weights, 1.0, alpha)
        return lambda total, n: total / (above(n) if total <= 0 else max(1 - below(n), 1e-300))


class GridPoint(NamedTuple):
    """A predictor that was fixed before the rows were seen, and its share of the bound."""

    share: float
    losses: np.ndarray
    weights: dict[int, float]  # On the candidates, if it is their mixture.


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
class GainBounds:
    """`loss_range` bounds the difference of two losses on a row, or is infinite."""

    sample: Sample
    units: Units
    points: list[GridPoint]
    loss_range: float
    normalise: Callable[[float, float], float]
    n_units: int

    def against(self, candidate: int, alpha: float, prediction: Any = None) -> tuple[Bound, float]:
        """A bound on risk(predictor) - risk(candidate), and that difference on these rows.

        It fails with chance `alpha` at each point.
        """
        prediction = self.sample.column(candidate) if prediction is None else prediction
        rival_losses = self.sample.loss.value(prediction, self.sample.y)
        terms, means = [], []
        for share, losses, weights in self.points:
            others = 1 - weights.get(candidate, 0.0)
            ceiling = loss_ceiling(self.sample.stated_loss, self.loss_range, others)
            differences = self.units.means(losses - rival_losses)
            terms.append((share, bound_mean(differences, ceiling, alpha)))
            means.append(float(differences.mean()))
        return lambda n: self.normalise(sum(share * term(n) for share, term in terms), n), means[0]

    def against_best(self, candidates: np.ndarray, alpha: float) -> Bound:
        """The largest bound. The truly best candidate is not random, so it needs no union."""
        every_row = slice(0, self.sample.n_rows)

        def bounds_of(block: np.ndarray) -> list[tuple[float, float]]:
            columns = zip(block, self.sample.block(block, every_row), strict=True)
            pairs = (self.against(index, alpha, column) for index, column in columns)
            return [(bound(self.n_units), mean) for bound, mean in pairs]

        blocks = np.split(candidates, range(_BLOCK_SIZE, len(candidates), _BLOCK_SIZE))
        bounds_and_means = np.concatenate(self.sample.pool.map(bounds_of, blocks))
        # With many more rows, the candidate that is best on these would set the maximum.
        largest, leader = (
            self.against(candidates[index], alpha)[0] for index in bounds_and_means.argmax(axis=0)
        )
        return lambda n: max(leader(n), largest(n))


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


def averaged(bounds: Sequence[Bound], counts: Sequence[int], loss_range: float) -> Bound:
    """The mean of the folds' bounds, as a function of the factor by which their units grow."""
    folds = list(zip(bounds, counts, strict=True))
    return lambda growth: min(loss_range, float(np.mean([bound(growth * n) for bound, n in folds])))


def units_until_below(bound: Bound, goal: float, n_units: int) -> int | None:
    """How many units like these, to two digits, would bring an `averaged` bound under the goal."""
    growth = 1.0
    while growth * n_units < MAX_UNITS:
        growth *= 1.15
        if bound(growth) < goal:
            return ceil(float(f"{growth * n_units:.2g}"))
    return None
