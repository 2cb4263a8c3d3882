"""Two reasons why data may not determine a coefficient: collinearity and separation."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from starhull.inference._columns import CentredColumns, invert
from starhull.inference._derivatives import derivatives_at
from starhull.losses import Loss

_NEWTON_STEPS = 18
_MAX_SCORE_STEP = 5.0


def collinear_groups(null_space: np.ndarray) -> list[np.ndarray]:
    """Sets of columns, in each of which any one is a weighted sum of the others."""
    is_tied = np.abs(null_space @ null_space.T) > 1e-7
    _, group = connected_components(is_tied, directed=False)
    return [np.flatnonzero(group == number) for number in np.unique(group[is_tied.diagonal()])]


def separating_columns(
    columns: CentredColumns,
    loss: Loss,
    y: np.ndarray,
    weights: np.ndarray,
    offset: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Marks the columns along which the unpenalised loss falls for ever, and counts their rows.

    Newton's method ends in a few steps where there is a minimum. Where there is none, each step
    moves the separated rows' scores by about 1 more.
    """
    scores = offset.copy()
    if loss.task == "regression" and columns.has_intercept:
        scores += np.log(weights @ y / (weights @ np.exp(offset[:, 0])))
    for _ in range(_NEWTON_STEPS):
        gradient, hessian, _ = derivatives_at(loss, scores, y, weights)
        slope = columns.transposed_times(gradient * weights[:, None]).T.ravel()
        step = invert(columns.gram(hessian * weights[:, None, None]))[0] @ slope
        step = step.reshape(scores.shape[1], -1)
        moves = columns.times(step.T)
        if (largest := np.abs(moves).max()) < 0.01:
            break
        scores -= moves * (min(1.0, _MAX_SCORE_STEP / largest) if loss.task == "regression" else 1)
    n_rows = int(np.count_nonzero(np.abs(moves).max(axis=1) > 0.5))
    if not n_rows:
        return np.zeros(columns.width, bool), 0
    # Measured on the rows that move, so that a rare category counts as much as a common one.
    is_moving = (np.abs(moves).max(axis=1) > 0.5)[:, None, None] * 1.0
    spreads = np.maximum(
        *(
            np.sqrt(np.diag(columns.gram(rows)) / rows.sum())
            for rows in (is_moving, 1 + 0 * is_moving)
        )
    )
    reach = np.abs(step).max(axis=0) * spreads
    reach[: columns.has_intercept] = 0
    return reach > 0.05 * reach.max(), n_rows
