"""Each row's gradient and curvature, as the formulas for standard errors need them."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from starhull.losses import Loss, Quantile, has_log_link


class Derivatives(NamedTuple):
    """With k scores a row, the gradient has shape (rows, k), and the Hessians (rows, k, k).

    `expected` is the Hessian's mean for such a row, if the model is right.
    """

    gradient: np.ndarray
    observed: np.ndarray
    expected: np.ndarray


def derivatives_at(
    loss: Loss, scores: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> Derivatives:
    """With more than two classes, `scores` are those of the others minus that of the first."""
    if loss.multiclass:
        p = softmax(np.column_stack([np.zeros(len(y)), scores]), axis=1)[:, 1:]
        hessian = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])
        return Derivatives(p - (y[:, None] == np.arange(1, p.shape[1] + 1)), hessian, hessian)
    score = scores[:, 0]
    observed = loss.hessian(score, y) if loss.smooth else _density(loss, score - y)
    if has_log_link(loss):
        expected = loss.hessian(score, np.exp(score))
    elif loss.task == "classification":
        expected = observed
    else:
        expected = np.full(len(y), np.average(observed, weights=weights))
    gradient = loss.gradient(score, y)[:, None]
    return Derivatives(gradient, observed[:, None, None], expected[:, None, None])


def _density(loss: Loss, residuals: np.ndarray) -> np.ndarray:
    """At a kink, the curvature is the jump in the slope times the density of residuals at 0.

    This is Powell's kernel estimate, with the bandwidth of Hall and Sheather (1988).
    """
    level = loss.level if isinstance(loss, Quantile) else 0.5
    z = ndtri(level)
    normal_density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    share = (ndtri(0.975) ** 2 * 1.5 * normal_density**2 / (2 * z**2 + 1) / len(residuals)) ** (
        1 / 3
    )
    share = min(share, level / 2, (1 - level) / 2)
    spread = min(residuals.std(), np.ptp(np.quantile(residuals, [0.25, 0.75])) / 1.34)
    width = (spread or residuals.std() or 1.0) * (ndtri(level + share) - ndtri(level - share))
    jump = loss.gradient(1.0, 0.0) - loss.gradient(-1.0, 0.0)
    return jump * np.exp(-((residuals / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
