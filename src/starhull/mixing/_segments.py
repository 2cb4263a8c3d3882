"""The second step of the star algorithm: the lowest point on any segment from an anchor."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from starhull.mixing._pruning import TIE_TOLERANCE, LowerBounds, Pruner
from starhull.mixing._sample import Blend, Sample

_MAX_PROBES = 200
# For a loss that is not convex. Deviances change fastest near a small prediction, at either end.
_GRID = np.array([1 / 256, 1 / 32, *np.arange(1, 8) / 8, 31 / 32, 255 / 256, 1])
_SECOND_PASS_COST = 0.05  # Searching this fraction of the candidates costs as much as a pass.


def add_partner(
    pruner: Pruner, blend: Blend, eligible: np.ndarray, penalties: np.ndarray
) -> Blend | None:
    """Mix in the eligible candidate that lowers risk + <weights, penalties> most, if any does."""
    anchor = pruner.sample.predict(blend)
    # From here on, a penalty is what a whole step to its candidate adds.
    penalties = penalties - blend.weights @ penalties[blend.members]
    only_member = blend.members[0] if len(blend.members) == 1 else None
    bounds = pruner.lower_bounds(anchor, only_member, penalties)
    risk = pruner.sample.risk(anchor)
    tie = TIE_TOLERANCE * abs(risk)
    search = _LineSearches(pruner.sample, anchor, risk, tie, bounds, penalties)
    is_new = eligible.copy()
    is_new[blend.members] = False
    if pruner.sample.loss.is_convex:
        _search_convex(search, pruner, np.flatnonzero(is_new))
    elif is_new.any():
        search.run_from_grid(np.flatnonzero(is_new))
    if search.gains.max() <= tie:
        return None
    index = int(np.argmax(search.gains >= max(search.gains.max() - tie, np.nextafter(tie, np.inf))))
    weights = np.append((1 - search.steps[index]) * blend.weights, search.steps[index])
    return Blend(np.append(blend.members, index)[weights > 0], weights[weights > 0])


def _search_convex(search: "_LineSearches", pruner: Pruner, indices: np.ndarray) -> None:
    """The most promising candidate goes first. Any other is dropped once it provably cannot win."""
    remaining = search.run_first(indices)
    if len(remaining) > _SECOND_PASS_COST * len(search.penalties) + 4:
        step = float(np.median(search.bounds.steps[remaining]))
        if (tighter := pruner.tighter_bounds(search.anchor, step, search.penalties)) is not None:
            max_gains = np.fmin(tighter.max_gains, search.bounds.max_gains)
            search.bounds = tighter._replace(max_gains=max_gains)
            remaining = search.run_first(remaining)
    search.run(remaining)


@dataclass(eq=False)
class _LineSearches:
    """Simultaneous line searches on functions f with f(0) = 0 and f(1) >= 0."""

    sample: Sample
    anchor: np.ndarray
    risk: float
    tie: float  # Gains that differ by less than this are equal.
    bounds: LowerBounds
    penalties: np.ndarray

    def __post_init__(self) -> None:
        self.gains, self.steps = np.zeros((2, len(self.penalties)))

    def run_first(self, indices: np.ndarray) -> np.ndarray:
        """Search the most promising of these candidates. Return the others that can still win."""
        indices = self._prune(indices)
        order = np.argsort(-self.bounds.max_gains[indices], kind="stable")
        self.run(indices[order[:1]])
        return self._prune(np.delete(indices, order[:1]))

    def _prune(self, indices: np.ndarray) -> np.ndarray:
        min_gain = max(self.tie, self.gains.max() - 2 * self.tie)
        return indices[~(self.bounds.max_gains[indices] <= min_gain)]  # A NaN bound prunes nothing.

    def run(self, indices: np.ndarray) -> None:
        """Record each candidate's best gain and step, for as long as it can win."""
        zeros = np.zeros(len(indices))
        # Rows of a point: t, f(t), f'(t). The right end has no tangent until a probe overshoots.
        left = np.array([zeros, zeros, self.bounds.slopes[indices]])
        right = np.array([zeros + 1, zeros + np.nan, zeros + np.nan])
        self._narrow(indices, left, right, np.nan_to_num(self.bounds.steps[indices], nan=0.5))

    def run_from_grid(self, indices: np.ndarray) -> None:
        """Without convexity: narrow down every interval of a grid in which the slope turns up."""
        zeros = np.zeros(len(indices))
        points = [np.array([zeros, zeros, self.bounds.slopes[indices]])]
        points += [self._probe(indices, zeros + step) for step in _GRID]
        for left, right in pairwise(points):
            turns = ~(left[2] >= 0) & ~(right[2] <= 0)
            middles = (left[0] + right[0])[turns] / 2
            self._narrow(indices[turns], left[:, turns], right[:, turns], middles)

    def _narrow(
        self, indices: np.ndarray, left: np.ndarray, right: np.ndarray, steps: np.ndarray
    ) -> None:
        """Close in on the minimum of each f between two points, where it is taken to be convex."""
        last, tie = left, self.tie
        for count in range(_MAX_PROBES):
            if len(indices) == 0:
                return
            point = self._probe(indices, steps)
            is_left = point[2] < 0
            left, right = np.where(is_left, point, left), np.where(is_left, right, point)
            crossing, lowest = _tangent_crossing(left, right)
            is_open = (
                ~(-lowest <= np.maximum(self.gains[indices] + tie / 8, self.gains.max() - tie))
                & (right[0] - left[0] > 1e-15 * right[0])
                & (point[2] != 0)
            )
            steps = self._next_steps(count, last, point, (left[0], right[0]), crossing)[is_open]
            indices, left, right = indices[is_open], left[:, is_open], right[:, is_open]
            last = point[:, is_open]

    def _probe(self, indices: np.ndarray, steps: np.ndarray) -> np.ndarray:
        risks, slopes = self.sample.probe(self.anchor, indices, steps)
        penalties = self.penalties[indices]
        values = risks - self.risk + penalties * steps
        # Between values equal up to rounding, the later probe is nearer the minimum.
        improved = -values > self.gains[indices] - self.tie / 256
        self.gains[indices[improved]] = -values[improved]
        self.steps[indices[improved]] = steps[improved]
        return np.array([steps, values, slopes + penalties])

    def _next_steps(
        self, count: int, last: np.ndarray, point: np.ndarray, bracket: Any, crossing: np.ndarray
    ) -> np.ndarray:
        """Secant steps suit smooth losses, and meeting tangents kinks. Halving is the safeguard."""
        low, high = bracket
        steps = (low + high) / 2
        if count >= 8 and count % 3 == 2:
            return steps
        secant = point[0] - point[2] * (point[0] - last[0]) / (point[2] - last[2])
        wants_secant = count < 8 if self.sample.loss.smooth else count < 4
        for proposal in (crossing, secant) if wants_secant or count % 3 == 1 else (crossing,):
            steps = np.where((low < proposal) & (proposal < high), proposal, steps)
        return steps


def _tangent_crossing(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the two tangents cross, and a lower bound on a convex function between them."""
    width = right[0] - left[0]
    offset = (right[1] - left[1] - right[2] * width) / (left[2] - right[2])
    lowest = left[1] + left[2] * np.where(np.isfinite(offset), np.clip(offset, 0, width), width)
    return left[0] + offset, lowest
