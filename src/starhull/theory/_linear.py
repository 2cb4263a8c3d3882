"""The constants of a linear model's loss in its weights."""

from dataclasses import dataclass
from math import inf, sqrt
from typing import Any

import numpy as np
from scipy import sparse

from starhull._runtime import POSITIVE, InputError
from starhull.losses import (
    SCORE_LOSSES,
    Constants,
    Logistic,
    Loss,
    Softmax,
    Squared,
    distinct_labels,
    loss_name,
    read_values,
    resolve_loss,
)
from starhull.theory._predictions import span


@dataclass(frozen=True, kw_only=True)
class LinearConstants(Constants):
    """`Constants` of one row's loss in the weights, and two more.

    Attributes
    ----------
    row_norm : float
        The greatest length of a row.
    loss_at_zero : float
        The greatest loss of the weights 0 on a row.
    """

    row_norm: float
    loss_at_zero: float


def linear_constants(
    loss: str | Loss, X: Any, y: Any, *, radius: float | None = None
) -> LinearConstants:
    """The constants of w -> loss(<w, x>, y) on these rows: Lip |x|, smoothness |x|^2, and so on.

    The loss is the one that starhull's linear models minimise, so the squared error is halved.
    They are the sample's constants: a longer row, or a more extreme target, would exceed them.

    Parameters
    ----------
    loss : str or starhull.losses.Loss
        As for `LinearClassifier` and `LinearRegressor`.
    X : array or sparse matrix of shape (n, d)
        Add a column of ones for an intercept.
    y : array of shape (n,)
    radius : float, optional
        Hold only for |w| <= radius. By default they hold for every w, as `plan` needs.

    Examples
    --------
    >>> constants = linear_constants("log_loss", [[3.0, 4.0], [1.0, 0.0]], ["no", "yes"])
    >>> constants.lipschitz, constants.smoothness
    (5.0, 6.25)
    """
    loss, X, y = resolve_loss(loss, SCORE_LOSSES), read_matrix(X), np.asarray(y)
    if loss.domain != (-inf, inf):
        raise InputError(
            f"{loss_name(loss)} does not take every real score. Use one of "
            f"{', '.join(SCORE_LOSSES)}."
        )
    if y.shape != X.shape[:1]:
        raise InputError(f"y has shape {y.shape}: give one value for each of {X.shape[0]} rows.")
    if radius is not None:
        POSITIVE.require(radius=radius)
    row_norm = sqrt((X * X).sum(axis=1).max())
    if row_norm == 0:
        raise InputError("X is 0 everywhere, so the loss does not depend on the weights.")

    n_classes, target_range = 2, None
    if loss.task == "regression":
        y = read_values(y, loss, None)
        target_range = span(y)
    else:
        classes, y = distinct_labels(y)
        n_classes = max(2, len(set(classes.tolist())))
        loss = Softmax() if n_classes > 2 and isinstance(loss, Logistic) else loss
        if n_classes > 2 and not loss.multiclass:
            raise InputError(
                f"{loss_name(loss)} takes two classes, and y has {n_classes}: use log_loss, or "
                "take one class against the rest."
            )
    zero = np.zeros((len(y), n_classes) if n_classes > 2 or not loss.binary else len(y))
    max_score = inf if radius is None else radius * row_norm
    in_score = loss.constants((-max_score, max_score), target_range, n_classes)
    scale = 0.5 if type(loss) is Squared else 1.0
    return LinearConstants(
        range=scale * in_score.range,
        lipschitz=scale * in_score.lipschitz * row_norm,
        smoothness=scale * in_score.smoothness * row_norm**2,
        exp_concavity=in_score.exp_concavity / scale,
        self_concordance=in_score.self_concordance / sqrt(scale),
        row_norm=row_norm,
        loss_at_zero=scale * float(loss.value(zero, y).max()),
    )


def read_matrix(X: Any) -> Any:
    """Finite float64 rows, dense or CSR."""
    try:
        is_sparse = sparse.issparse(X)
        X = sparse.csr_array(X, dtype=np.float64) if is_sparse else np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold numbers: {error}") from None
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must have shape (rows, columns), and not be empty; got {X.shape}.")
    if not np.isfinite(X.data if is_sparse else X).all():
        raise InputError("X holds NaN or infinity: drop or fill in such cells.")
    return X
