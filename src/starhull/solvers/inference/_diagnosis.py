"""The fit with no penalty: its derivatives, and whether collinearity or separation prevents it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri, softmax

from starhull.losses import Loss, Quantile, has_log_link
from starhull.solvers._design import Design, shifted_design

_NULL_EIGENVALUE = 1e-11  # As a share of the largest, once every column has length 1.
_NEWTON_STEPS = 18
_STEPS_AT_A_KINK = 60  # There the curvature is only an estimate, so the steps converge slowly.
_MAX_SCORE_STEP = 5.0
_MAX_HALVINGS = 30
_SETTLED = 1e-3  # A step that moves no score further, in the scores' own scale, is the last.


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


class Unpenalised(NamedTuple):
    """`coefs` has a row for each score. `is_separating` marks columns of the design."""

    coefs: np.ndarray
    is_separating: np.ndarray
    n_separated: int


def collinear_groups(null_space: np.ndarray) -> list[np.ndarray]:
    """Sets of columns, in each of which any one is a weighted sum of the others."""
    is_tied = np.abs(null_space @ null_space.T) > 1e-7
    _, group = connected_components(is_tied, directed=False)
    return [np.flatnonzero(group == number) for number in np.unique(group[is_tied.diagonal()])]


def needs_penalty(X: Any, y: np.ndarray, weights: np.ndarray, loss: Loss) -> bool:
    """Whether these rows leave a coefficient of a model with an intercept undetermined."""
    design = centred_design(X, True)
    if design.width >= len(y) or invert(design.gram(weights))[1].size:
        return True
    if loss.attains_minimum:
        return False
    zeros = np.zeros((int(y.max()) if loss.multiclass else 1, design.width))
    return fit_unpenalised(design, loss, y, weights, np.zeros((len(y), 1)), zeros).n_separated > 0


def fit_unpenalised(
    design: Design,
    loss: Loss,
    y: np.ndarray,
    weights: np.ndarray,
    offset: np.ndarray,
    start: np.ndarray,
) -> Unpenalised:
    """Newton's method ends in a few steps where there is a minimum.

    Where there is none, each step moves the separated rows' scores by about 1 more. Those rows may
    have no curvature left at `start`, so a loss that allows separation starts from a constant.
    """

    def total_loss(scores: np.ndarray) -> float:
        predictions = np.pad(scores, ((0, 0), (1, 0))) if loss.multiclass else scores[:, 0]
        with np.errstate(all="ignore"):
            return float(weights @ loss.value(predictions, y * 1))

    coefs = start * loss.attains_minimum
    if not loss.attains_minimum and loss.task == "regression" and design.intercept:
        coefs[0, -1] = np.log(max(weights @ y, 1e-300) / (weights @ np.exp(offset[:, 0])))
    scores = design.times(coefs.T) + offset
    # Scores under a link have no units, and others have the residuals'.
    scale = float(np.median(np.abs(scores[:, 0] - y))) if loss.attains_minimum else 1.0
    for _ in range(_NEWTON_STEPS if loss.smooth else _STEPS_AT_A_KINK):
        gradient, observed, expected = derivatives_at(loss, scores, y, weights)
        slope = design.transposed_times(gradient * weights[:, None]).T.ravel()
        hessian = expected if loss.attains_minimum else observed
        step = invert(summed_hessian(design, hessian * weights[:, None, None]))[0] @ slope
        step = step.reshape(len(coefs), -1)
        moves = design.times(step.T)
        largest, before = np.abs(moves).max(), total_loss(scores)
        is_exponential = loss.task == "regression" and not loss.attains_minimum
        longest = _MAX_SCORE_STEP / max(largest, _MAX_SCORE_STEP) if is_exponential else 1.0
        shares = longest * 0.5 ** np.arange(_MAX_HALVINGS)
        share = next((s for s in shares if total_loss(scores - s * moves) <= before), 0.0)
        coefs, scores = coefs - share * step, scores - share * moves
        if share * largest <= _SETTLED * scale:
            break
    is_moving = (np.abs(moves).max(axis=1) > 0.5) & (not loss.attains_minimum)
    if not is_moving.any():
        return Unpenalised(coefs, np.zeros(design.width, bool), 0)
    return Unpenalised(coefs, _separating(design, step, is_moving), int(is_moving.sum()))


def _separating(design: Design, step: np.ndarray, is_moving: np.ndarray) -> np.ndarray:
    """Measured on the rows that move too, so that a rare category counts like a common one."""
    samples = is_moving * 1.0, np.ones(len(is_moving))
    spreads = np.maximum(*(np.sqrt(design.moments(rows)[1] / rows.sum()) for rows in samples))
    weights, intercepts = design.to_original(step.T)
    reach = np.abs(weights).max(axis=1) * spreads[: design.n_features]
    # The intercept runs off too if a base level is what separates.
    return np.append(reach > 0.05 * reach.max(), np.abs(intercepts).max() > 0.5)[: design.width]
