"""The plans of `starhull plan`, with their verdict and notes, as plain values."""

from collections.abc import Sequence
from math import hypot, inf
from typing import Any

import numpy as np
from scipy import sparse

from starhull._runtime import InputError, as_json, counted, option
from starhull.losses import SCORE_LOSSES, has_log_link, resolve_loss
from starhull.tables import (
    ColumnKinds,
    FeatureColumns,
    Roles,
    Table,
    parse_for_training,
    read_training_rows,
)
from starhull.theory._convex_learning import plan
from starhull.theory._linear import linear_constants

_METHODS = {"sgd": "one pass of SGD", "rlm": "a penalised fit (RLM)"}


def plan_for_constants(
    excess: float,
    radius: float,
    lipschitz: float | None,
    smoothness: float | None,
    loss_at_zero: float | None,
) -> dict[str, Any]:
    """The arguments are those of `plan`, with None for its defaults."""
    settings = {
        "excess": excess,
        "radius": radius,
        "lipschitz": inf if lipschitz is None else lipschitz,
        "smoothness": inf if smoothness is None else smoothness,
        "loss_at_zero": 1.0 if loss_at_zero is None else loss_at_zero,
    }
    plans = plan(**settings)
    n_rows, method = plans[0].n_rows, _METHODS[plans[0].method]
    return {
        "verdict": f"With {counted(n_rows, 'row')}, {method} comes on average within "
        f"{excess:g} of the best loss among weights of norm up to {radius:.4g}.",
        **as_json(settings),
        "plans": as_json(plans),
        "loss": None,
        "table_rows": None,
        "notes": [],
    }


def plan_for_table(
    table: Table,
    target: str,
    task: Any,
    drop: Sequence[str],
    loss: str | None,
    excess: float,
    radius: float | None,
) -> dict[str, Any]:
    """With the constants of a linear model on the table, and by default a fitted one's radius."""
    with parse_for_training(table, target, drop, Roles()) as rows:
        training = read_training_rows(rows, target, task, drop, ColumnKinds(keep_rows=True))
    is_regression, y = not training.schema.classes, training.data.target.y
    task = "regression" if is_regression else "classification"
    loss = loss or ("squared_error" if is_regression else "log_loss")
    if resolve_loss(loss, SCORE_LOSSES).task != task:
        raise InputError(
            f"{loss} is not a loss for {task}, which is the task for {training.schema.target!r}: "
            f"change {option('loss')} or {option('task')}."
        )
    if has_log_link(loss):
        raise InputError(f"A plan standardises the target, which the {loss} loss does not allow.")
    X, y = _design_matrix(training.data.columns, len(y)), _standardised(y) if is_regression else y
    constants, (n_rows, n_columns) = linear_constants(loss, X, y), X.shape
    words = "half the squared error" if loss == "squared_error" else loss
    notes = [
        f"The loss is {words}{' of the standardised target' * is_regression}, for a linear "
        f"model of {n_columns:,} columns: standardised numbers, one-hot categories and a constant.",
        f"The constants are this table's, whose longest row has norm {constants.row_norm:.4g}: "
        "they assume that no new row is more extreme.",
    ]
    if radius is None:
        radius = _fitted_radius(X, y, loss, is_regression)
        notes.append("The radius is an estimate, from a fitted model; --radius sets it.")
    document = plan_for_constants(
        excess, radius, constants.lipschitz, constants.smoothness, constants.loss_at_zero
    )
    return document | {
        "verdict": f"{document['verdict'].removesuffix('.')}; the table has {n_rows:,}.",
        "loss": loss,
        "table_rows": n_rows,
        "notes": [*notes, *training.notes],
    }


def _fitted_radius(X: Any, y: np.ndarray, loss: str, is_regression: bool) -> float:
    # scikit-learn is slow to import, and a plan with a radius does not need it.
    from starhull.estimators import LinearClassifier, LinearRegressor

    kind = LinearRegressor if is_regression else LinearClassifier
    model = kind(loss, fit_intercept=False, tol=1e-3)
    radius = hypot(*model.fit(X, y).coef_.ravel())
    if radius == 0:
        raise InputError("The best linear model has no weights to measure: give --radius.")
    return radius


def _design_matrix(columns: FeatureColumns, n_rows: int) -> sparse.csr_array:
    """Standardised numbers, one-hot categories and a column of ones, but no text."""
    features = np.flatnonzero(~columns.is_text).tolist()
    blocks = [_encoded(columns.column(j), columns.n_categories[j]) for j in features]
    return sparse.hstack([*blocks, sparse.csr_array(np.ones((n_rows, 1)))], format="csr")


def _standardised(column: np.ndarray) -> np.ndarray:
    """A missing value becomes the mean."""
    return np.nan_to_num((column - np.nanmean(column)) / (np.nanstd(column) or 1.0))


def _encoded(column: np.ndarray, n_categories: int) -> sparse.csr_array:
    if not n_categories:
        return sparse.csr_array(_standardised(column)[:, None])
    rows = np.flatnonzero(~np.isnan(column))
    entries = np.ones(len(rows)), (rows, column[rows].astype(np.intp))
    return sparse.csr_array(entries, shape=(len(column), n_categories))
