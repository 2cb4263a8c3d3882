"""Branch and bound for either step of the star, with two classes and a few coefficients."""

import numpy as np
from scipy import sparse

from starhull._runtime import kernel
from starhull.solvers.glm._ball import BallStep, Member, norms

MAX_BOUND_WIDTH = 3  # The number of boxes grows exponentially with the coefficients.
CERTIFIED_GAP = 1e-4
_MAX_BOXES = 4_000_000  # Limits the memory.
_MAX_WORK = 2_000_000_000  # Boxes times rows, which limits the time.
_CHUNK_CELLS = 2**14  # The scores of a chunk of boxes stay in the cache.


def branch_and_bound(step: BallStep, best: Member) -> tuple[Member, float]:
    """Improve on `best` if possible, and bound how far its loss is above the global minimum.

    All boxes of a round have one shape, and each survivor is halved along its longest side, as
    measured in scores. The gap exceeds CERTIFIED_GAP only if the budget runs out.
    """
    columns, radius = step.sample.columns, step.radius
    matrix = columns.matrix.toarray() if sparse.issparse(columns.matrix) else columns.matrix
    features = columns.from_matrix(matrix)
    centres, halves = np.zeros((1, columns.width)), np.full(columns.width, radius)
    budget, lowest = min(_MAX_BOXES, _MAX_WORK // len(features)), np.inf
    size = max(1, _CHUNK_CELLS // len(features))
    column_scales = step.sample.weights @ np.abs(features)
    while len(centres):
        chunks = (centres[start : start + size] for start in range(0, len(centres), size))
        risks, bounds = np.hstack([bound_boxes(step, features, chunk, halves) for chunk in chunks])
        points = centres[risks < best.risk - CERTIFIED_GAP / 4]
        if len(points):
            points *= np.minimum(1, radius / norms(points))
            mixes, risks, _ = step.score(points)
            index = risks.argmin()
            if risks[index] < best.risk - CERTIFIED_GAP / 4:
                members = (
                    step.refine(points[[index]]),
                    Member(points[index], mixes[index], risks[index]),
                )
                best = min(members, key=lambda member: member.risk)
        is_open = bounds < best.risk - CERTIFIED_GAP
        budget -= len(centres)
        if 2 * is_open.sum() > budget:
            is_open[:] = False
        lowest = min(lowest, bounds[~is_open].min(initial=np.inf))
        side = np.arange(len(halves)) == np.argmax(halves * column_scales)
        halves = np.where(side, halves / 2, halves)
        centres = np.vstack([centres[is_open] + sign * side * halves for sign in (-1, 1)])
        centres = centres[norms(np.maximum(np.abs(centres) - halves, 0))[:, 0] <= radius]
    return best, max(0.0, float(best.risk - lowest))


def bound_boxes(
    step: BallStep, features: np.ndarray, centres: np.ndarray, halves: np.ndarray
) -> np.ndarray:
    """The loss at each centre, and a lower bound on the loss where its box meets the ball."""
    sample = step.sample
    signs, spreads = 2.0 * sample.labels - 1, np.abs(features) @ halves
    scores = centres @ features.T
    # At each row's worst score in the box, at the centre, and at its best score.
    derivs = scores + np.array([-1, 0, 1])[:, None, None] * (signs * spreads)
    likelihoods = sample.apply_link(derivs.reshape(-1, 1, len(signs)), sample.labels)
    likelihoods = sample.floored(likelihoods).reshape(derivs.shape)
    derivs *= 1 - sample.floor

    # A bound for large boxes: every row at its best score at once, then the tangent of the loss,
    # which is convex in the mixing weight.
    mixes, coarse, d_mix = step.mix(likelihoods[2])
    coarse += np.minimum(-d_mix * mixes, d_mix * (1 - mixes))

    # By Jensen's inequality, risk(f) >= risk(r) - log mean(f / r) for the centre's mixture r.
    mixes, risks, _ = step.mix(likelihoods[1])
    mixed = likelihoods[1]
    if step.partner is not None:
        mixed = mixes[:, None] * mixed + (1 - mixes[:, None]) * step.partner
    row_weights = sample.weights / mixed
    to_inflection = signs * (sample.link.inflection - scores)
    ratios = _tangent_bounds(likelihoods, derivs, to_inflection, spreads, row_weights)
    ratios += _max_increase((row_weights * derivs[1]) @ features, centres, halves, step.radius)
    if step.partner is not None:
        ratios = np.maximum(ratios, row_weights @ step.partner)
    return np.stack([risks, np.fmax(coarse, risks - np.log(ratios))])


@kernel(reorder=True)
def _tangent_bounds(
    likelihoods: np.ndarray,
    derivs: np.ndarray,
    to_inflection: np.ndarray,
    spreads: np.ndarray,
    row_weights: np.ndarray,
) -> np.ndarray:
    """Raise each row's tangent until it bounds the likelihood on the box; sum with weights.

    A convex, then concave likelihood exceeds its tangent most at an end of the range, or else past
    the inflection, where its slope has fallen back to the tangent's.
    """
    totals = np.empty(len(row_weights))
    for box in range(len(row_weights)):
        total = 0.0
        for i in range(len(spreads)):
            slope, ahead = abs(derivs[1, box, i]), to_inflection[box, i]
            peaks_inside = (ahead > 0) & (abs(derivs[2, box, i]) <= slope)
            run = min(ahead, spreads[i]) if peaks_inside else spreads[i]
            behind = likelihoods[0, box, i] + slope * spreads[i]
            beyond = likelihoods[2, box, i] - slope * run
            total += row_weights[box, i] * max(likelihoods[1, box, i], behind, beyond)
        totals[box] = total
    return totals


def _max_increase(
    gradients: np.ndarray, centres: np.ndarray, halves: np.ndarray, radius: float
) -> np.ndarray:
    """An upper bound on gradient . u over the box, for centre + u in the ball.

    The ball lies under its tangent plane facing the centre. Any multiplier from 0 for that
    constraint gives a bound, and the best one is 0 or cancels a coordinate.
    """
    sizes = norms(centres)
    normals, increases = centres / sizes, np.abs(gradients) @ halves
    ratios = np.divide(gradients, normals, out=np.zeros(normals.shape), where=normals != 0)
    for multipliers in np.maximum(ratios, 0).T:
        rest = np.abs(gradients - multipliers[:, None] * normals) @ halves
        increases = np.minimum(increases, multipliers * (radius - sizes[:, 0]) + rest)
    return increases
