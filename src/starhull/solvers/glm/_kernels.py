"""The arithmetic between the matrix products. Rows run along the last axis, which vectorises."""

import numpy as np

from starhull._runtime import exp, kernel, log


@kernel
def logit_likelihoods(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each run's probability of each row's label. `scores` is overwritten by its derivatives."""
    n_runs, n_scores, n_rows = scores.shape
    likelihoods, scale = np.empty((n_runs, n_rows)), np.empty(n_rows)
    for run in range(n_runs):
        out, first = likelihoods[run], scores[run, 0]
        if n_scores == 1:
            for i in range(n_rows):
                sign = 2.0 * labels[i] - 1.0
                p = 1.0 / (1.0 + exp(-sign * first[i]))
                out[i], first[i] = p, sign * p * (1.0 - p)
            continue
        for i in range(n_rows):
            out[i], scale[i] = first[i], 0.0
        for k in range(1, n_scores):
            row = scores[run, k]
            for i in range(n_rows):
                out[i] = max(out[i], row[i])
        for k in range(n_scores):
            row = scores[run, k]
            for i in range(n_rows):
                row[i] = exp(row[i] - out[i])
                scale[i] += row[i]
        for i in range(n_rows):
            scale[i] = 1.0 / scale[i]
            out[i] = scores[run, labels[i], i] * scale[i]
        for k in range(n_scores):
            row = scores[run, k]
            for i in range(n_rows):
                row[i] = out[i] * ((labels[i] == k) - row[i] * scale[i])
    return likelihoods


@kernel(reorder=True)
def mixed_losses(
    likelihoods: np.ndarray,
    derivs: np.ndarray,
    start: int,
    groups: np.ndarray,
    weights: np.ndarray,
    partners: np.ndarray,
    mixes: np.ndarray,
    floor: float,
    lift: float,
) -> np.ndarray:
    """The loss of (1 - t) q + t ((1 - floor) p + lift), and its derivative by t, for each run.

    The run's group picks its row of `weights` and of `partners` (q), read from `start` on.
    `derivs` turn from derivatives of p into those of the loss. `likelihoods` is overwritten.
    """
    n_runs, n_scores, n_rows = derivs.shape
    sums = np.empty((2, n_runs))
    for run in range(n_runs):
        w = weights[groups[run], start : start + n_rows]
        q = partners[groups[run], start : start + n_rows]
        out, t, loss, d_mix = likelihoods[run], mixes[run], 0.0, 0.0
        for i in range(n_rows):
            p = (1.0 - floor) * out[i] + lift
            mixed = (1.0 - t) * q[i] + t * p
            ratio = w[i] / mixed
            loss -= w[i] * log(mixed)
            d_mix += ratio * (q[i] - p)
            out[i] = -t * (1.0 - floor) * ratio
        for k in range(n_scores):
            row = derivs[run, k]
            for i in range(n_rows):
                row[i] *= out[i]
        sums[0, run], sums[1, run] = loss, d_mix
    return sums


@kernel(reorder=True)
def _mix_derivatives(
    p: np.ndarray, q: np.ndarray, weights: np.ndarray, t: float
) -> tuple[float, float]:
    slope, curvature = 0.0, 0.0
    for i in range(len(p)):
        ratio = (q[i] - p[i]) / ((1.0 - t) * q[i] + t * p[i])
        slope += weights[i] * ratio
        curvature += weights[i] * ratio * ratio
    return slope, curvature


@kernel(reorder=True)
def best_mix_weights(likelihoods: np.ndarray, q: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each run: the best t in (1 - t) q + t p, its loss, and the loss's derivative by t."""
    results = np.empty((3, len(likelihoods)))
    for run in range(len(likelihoods)):
        p, t, low, high = likelihoods[run], 0.0, 0.0, 1.0
        slope, curvature = _mix_derivatives(p, q, weights, t)
        if slope < 0:
            t = 1.0
            slope, curvature = _mix_derivatives(p, q, weights, t)
        if t == 1 and slope > 0:
            for _ in range(60):
                # Newton's steps are tiny near 0 and 1, where one small likelihood dominates.
                newton = t - slope / curvature
                t = newton if low < newton < high and t < 1 else (low + high) / 2
                slope, curvature = _mix_derivatives(p, q, weights, t)
                low, high = (t, high) if slope < 0 else (low, t)
                if abs(slope) < 1e-9:
                    break
        loss = 0.0
        for i in range(len(p)):
            loss -= weights[i] * log((1.0 - t) * q[i] + t * p[i])
        results[0, run], results[1, run], results[2, run] = t, loss, slope
    return results
