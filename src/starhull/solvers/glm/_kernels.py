"""The arithmetic between the matrix products. Rows run along the last axis, which vectorises."""

import numpy as np

from starhull._runtime import exp, kernel, log


@kernel
def logit_likelihoods(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each lane's probability of each row's label. The scores become its derivatives."""
    n_lanes, n_scores, n_rows = scores.shape
    likelihoods, scale = np.empty((n_lanes, n_rows)), np.empty(n_rows)
    for lane in range(n_lanes):
        own, first = likelihoods[lane], scores[lane, 0]
        if n_scores == 1:
            for i in range(n_rows):
                sign = 2.0 * labels[i] - 1.0
                p = 1.0 / (1.0 + exp(-sign * first[i]))
                own[i], first[i] = p, sign * p * (1.0 - p)
            continue
        for i in range(n_rows):
            own[i], scale[i] = first[i], 0.0
        for k in range(1, n_scores):
            row = scores[lane, k]
            for i in range(n_rows):
                own[i] = max(own[i], row[i])
        for k in range(n_scores):
            row = scores[lane, k]
            for i in range(n_rows):
                row[i] = exp(row[i] - own[i])
                scale[i] += row[i]
        for i in range(n_rows):
            scale[i] = 1.0 / scale[i]
            own[i] = scores[lane, labels[i], i] * scale[i]
        for k in range(n_scores):
            row = scores[lane, k]
            for i in range(n_rows):
                row[i] = own[i] * ((labels[i] == k) - row[i] * scale[i])
    return likelihoods


@kernel(reorder=True)
def mixed_losses(
    likelihoods: np.ndarray,
    slopes: np.ndarray,
    start: int,
    groups: np.ndarray,
    weights: np.ndarray,
    partners: np.ndarray,
    shares: np.ndarray,
    floor: float,
    lift: float,
) -> np.ndarray:
    """The loss of (1 - t) q + t ((1 - floor) p + lift), and its derivative by t, for each lane.

    The lane's group picks its row of `weights` and of `partners` (q), read from `start` on.
    `slopes` turn from derivatives of p into those of the loss. `likelihoods` is overwritten.
    """
    n_lanes, n_scores, n_rows = slopes.shape
    sums = np.empty((2, n_lanes))
    for lane in range(n_lanes):
        w = weights[groups[lane], start : start + n_rows]
        q = partners[groups[lane], start : start + n_rows]
        own, t, loss, by_share = likelihoods[lane], shares[lane], 0.0, 0.0
        for i in range(n_rows):
            p = (1.0 - floor) * own[i] + lift
            mixed = (1.0 - t) * q[i] + t * p
            pull = w[i] / mixed
            loss -= w[i] * log(mixed)
            by_share += pull * (q[i] - p)
            own[i] = -t * (1.0 - floor) * pull
        for k in range(n_scores):
            row = slopes[lane, k]
            for i in range(n_rows):
                row[i] *= own[i]
        sums[0, lane], sums[1, lane] = loss, by_share
    return sums


@kernel(reorder=True)
def _share_derivatives(
    p: np.ndarray, q: np.ndarray, weights: np.ndarray, t: float
) -> tuple[float, float]:
    slope, curvature = 0.0, 0.0
    for i in range(len(p)):
        ratio = (q[i] - p[i]) / ((1.0 - t) * q[i] + t * p[i])
        slope += weights[i] * ratio
        curvature += weights[i] * ratio * ratio
    return slope, curvature


@kernel(reorder=True)
def best_shares(likelihoods: np.ndarray, partner: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each lane: the best t in (1 - t) q + t p, its loss, and the loss's derivative by t."""
    found = np.empty((3, len(likelihoods)))
    for lane in range(len(likelihoods)):
        p, t, low, high = likelihoods[lane], 0.0, 0.0, 1.0
        slope, curvature = _share_derivatives(p, partner, weights, t)
        if slope < 0:
            t = 1.0
            slope, curvature = _share_derivatives(p, partner, weights, t)
        if t == 1 and slope > 0:
            for _ in range(60):
                # Newton's steps crawl away from the ends, where a tiny likelihood rules.
                newton = t - slope / curvature
                t = newton if low < newton < high and t < 1 else (low + high) / 2
                slope, curvature = _share_derivatives(p, partner, weights, t)
                low, high = (t, high) if slope < 0 else (low, t)
                if abs(slope) < 1e-9:
                    break
        loss = 0.0
        for i in range(len(p)):
            loss -= weights[i] * log((1.0 - t) * partner[i] + t * p[i])
        found[0, lane], found[1, lane], found[2, lane] = t, loss, slope
    return found
