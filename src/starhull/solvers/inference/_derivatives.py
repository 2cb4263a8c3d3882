"""Each row's gradient and curvature, and their sums over a design, for standard errors."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri, softmax

from starhull.losses import Loss, Quantile, has_log_link
from starhull.solvers._design import Design, shifted_design

_NULL_EIGENVALUE = 1e-11  # As a share of the largest, once every column has length 1.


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
    cube = ndtri(0.975) ** 2 * 1.5 * normal_density**2 / (2 * z**2 + 1) / len(residuals)
    share = min(cube ** (1 / 3), level / 2, (1 - level) / 2)
    spread = min(residuals.std(), np.ptp(np.quantile(residuals, [0.25, 0.75])) / 1.34)
    width = (spread or residuals.std() or 1.0) * (ndtri(level + share) - ndtri(level - share))
    jump = loss.gradient(1.0, 0.0) - loss.gradient(-1.0, 0.0)
    return jump * np.exp(-((residuals / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))


def centred_design(X: Any, intercept: bool) -> Design:
    """[X - means, 1], since a column far from 0 would otherwise look like the intercept.

    Columns that are mostly 0 are left as they are, so a sparse matrix stays sparse.
    """
    means = np.asarray(X.mean(axis=0, dtype=np.float64)).ravel() * intercept
    if sparse.issparse(X):
        means *= np.bincount(X.tocsr().indices, minlength=X.shape[1]) > X.shape[0] / 2
    return shifted_design(X, means, intercept)


def summed_hessian(design: Design, hessians: np.ndarray) -> np.ndarray:
    """For Hessians of shape (rows, k, k), a matrix of k by k blocks, each A' diag(h) A."""
    k = hessians.shape[1]
    total = np.empty((k, design.width, k, design.width))
    for a, b in zip(*np.triu_indices(k), strict=True):
        sign = 1.0 if a == b else -1.0  # Of the softmax's entries. `gram` needs positive weights.
        total[a, :, b] = total[b, :, a] = sign * design.gram(sign * hessians[:, a, b])
    return total.reshape(k * design.width, -1)


def invert(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A generalised inverse, a basis of the null space once rescaled, and the scales."""
    root, null_space, scales = root_of_inverse(matrix)
    return root @ root.T, null_space, scales


def root_of_inverse(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `invert`, but the inverse is the first array times its transpose."""
    scales = np.sqrt(np.diag(matrix).clip(0))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh(matrix / np.outer(scales, scales))
    is_kept = values > _NULL_EIGENVALUE * max(values.max(initial=0.0), 1.0)
    root = vectors[:, is_kept] / scales[:, None] / np.sqrt(values[is_kept])
    return root, vectors[:, ~is_kept], scales
