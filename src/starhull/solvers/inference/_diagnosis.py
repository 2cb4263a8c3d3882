"""The fit with no penalty, and two reasons why it may not exist: collinearity and separation."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from starhull.losses import Loss
from starhull.solvers._design import Design
from starhull.solvers.inference._derivatives import (
    centred_design,
    derivatives_at,
    invert,
    summed_hessian,
)

_NEWTON_STEPS = 18
_STEPS_AT_A_KINK = 60  # There the curvature is only an estimate, so the steps converge slowly.
_MAX_SCORE_STEP = 5.0
_MAX_HALVINGS = 30
_SETTLED = 1e-3  # A step that moves no score further, in the scores' own scale, is the last.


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
