"""The loss and its gradient in one read of the design, and the loss along a line."""

from typing import Any

import numpy as np

from starhull._runtime import difference, exp, kernel, log, where
from starhull.losses import CompiledLoss
from starhull.solvers._matrix_kernels import backward, forward


@kernel(reorder=True)
def risk_and_gradient(
    loss: CompiledLoss,
    X: Any,
    shift: np.ndarray,
    coefficients: np.ndarray,
    rows: tuple[int, int, int],
    data: tuple[np.ndarray, np.ndarray, np.ndarray],
    scores: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Over range(*rows): write the scores, add to the gradient, and return the weighted loss.

    `data` holds the targets, the weights, and offsets that may be empty. Each block of rows goes
    forward, through the loss and backward while it is in the cache.
    """
    n_features, (start, stop, block_size), risk = len(shift), rows, 0.0
    bias = coefficients[n_features] if len(coefficients) > n_features else 0.0
    grads, bias_gradient = np.empty(block_size), 0.0
    for first in range(start, stop, block_size):
        end = min(first + block_size, stop)
        s, y = scores[first:end], data[0][first:end]
        weights, offsets = data[1][first:end], data[2][first:end]
        forward(X, shift, coefficients, first, s)
        for i in range(len(offsets)):
            s[i] += offsets[i]
        for i in range(len(s)):
            s[i] += bias
            # A row of weight 0 may have an infinite loss.
            risk += where(weights[i] > 0, weights[i] * loss.value(s[i], y[i]), 0.0)
            grads[i] = where(weights[i] > 0, weights[i] * loss.gradient(s[i], y[i]), 0.0)
            bias_gradient += grads[i]
        backward(X, shift, grads[: len(s)], first, gradient)
    if len(gradient) > n_features:
        gradient[n_features] += bias_gradient
    return risk


@kernel(reorder=True)
def risk_on_line(
    loss: CompiledLoss,
    start: np.ndarray,
    end: np.ndarray,
    step: float,
    y: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, float]:
    """The weighted loss of the scores start + step (end - start), and its slope in `step`."""
    risk = slope = 0.0
    for i in range(len(y)):
        direction = difference(end[i], start[i])
        score = start[i] + step * direction
        risk += where(weights[i] > 0, weights[i] * loss.value(score, y[i]), 0.0)
        slope += where(weights[i] > 0, weights[i] * loss.gradient(score, y[i]) * direction, 0.0)
    return risk, slope


@kernel(reorder=True)
def weighted_gradients(
    loss: CompiledLoss, scores: np.ndarray, y: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> float:
    """Write the weighted gradient of each row, and return the weighted loss."""
    risk = 0.0
    for i in range(len(y)):
        risk += where(weights[i] > 0, weights[i] * loss.value(scores[i], y[i]), 0.0)
        out[i] = where(weights[i] > 0, weights[i] * loss.gradient(scores[i], y[i]), 0.0)
    return risk


@kernel
def weighted_curvature(
    loss: CompiledLoss, scores: np.ndarray, y: np.ndarray, weights: Any, out: Any
) -> None:
    for i in range(len(y)):
        out[i] = where(weights[i] > 0, weights[i] * loss.hessian(scores[i], y[i]), 0.0)


@kernel(reorder=True)
def fenchel_young(
    loss: CompiledLoss, scores: np.ndarray, duals: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The weighted sums of loss(s) + conjugate(u) - u s, and of the sizes of those terms."""
    total = size = 0.0
    for i in range(len(y)):
        value, conjugate = loss.value(scores[i], y[i]), loss.conjugate(duals[i], y[i])
        product = duals[i] * scores[i]
        total += where(weights[i] > 0, weights[i] * difference(value + conjugate, product), 0.0)
        size += where(weights[i] > 0, weights[i] * (abs(value) + abs(product)), 0.0)
    return total, size


@kernel(reorder=True)
def softmax_gradients(
    scores: np.ndarray, y: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> float:
    """`Softmax`, fused: write the weighted gradient of each row, and return the weighted loss."""
    n_rows, n_scores = scores.shape
    totals, risk = np.empty(n_rows), 0.0
    for i in range(n_rows):
        largest = scores[i, 0]
        for k in range(n_scores):
            largest = where(scores[i, k] > largest, scores[i, k], largest)
        for k in range(n_scores):
            out[i, k] = difference(scores[i, k], largest)
        risk -= weights[i] * out[i, y[i]]
    flat = out.reshape(-1)
    for cell in range(len(flat)):
        flat[cell] = exp(flat[cell])
    for i in range(n_rows):
        # Summing the other classes apart stays accurate when the label's probability is near 1.
        at_label, out[i, y[i]] = out[i, y[i]], 0.0
        others = 0.0
        for k in range(n_scores):
            others += out[i, k]
        totals[i], out[i, y[i]] = at_label + others, -others
        scale = weights[i] / totals[i]
        for k in range(n_scores):
            out[i, k] *= scale
    for i in range(n_rows):
        risk += weights[i] * log(totals[i])
    return risk
