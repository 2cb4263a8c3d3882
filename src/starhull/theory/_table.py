"""A table as the linear problem that `starhull plan` describes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from starhull._runtime import InputError, option
from starhull.losses import SCORE_LOSSES, has_log_link, resolve_loss
from starhull.tables import TrainingTable
from starhull.theory._linear import LinearConstants, linear_constants


@dataclass(frozen=True)
class TableProblem:
    """`X` holds standardised numbers, one-hot categories and a column of ones."""

    X: sparse.csr_array
    y: np.ndarray
    loss: str
    is_regression: bool
    constants: LinearConstants


def table_problem(table: TrainingTable, loss: str | None) -> TableProblem:
    """Encode the table. A regression target is standardised too, so the loss has no unit."""
    schema, data = table.schema, table.data
    task = "classification" if schema.classes else "regression"
    is_regression = task == "regression"
    loss = loss or ("squared_error" if is_regression else "log_loss")
    if resolve_loss(loss, SCORE_LOSSES).task != task:
        raise InputError(
            f"{loss} is not a loss for {task}, which is the task for {schema.target!r}: "
            f"change {option('loss')} or {option('task')}."
        )
    if has_log_link(loss):
        raise InputError(f"A plan standardises the target, which the {loss} loss does not allow.")
    blocks = [
        _one_hot(column, len(feature.categories))
        if feature.categories
        else sparse.csr_array(_standardised(column)[:, None])
        for feature, column in zip(schema.features, data.matrix().T, strict=True)
    ]
    X = sparse.hstack([*blocks, sparse.csr_array(np.ones((len(data), 1)))], format="csr")
    y = _standardised(data.target.y) if is_regression else data.target.y
    return TableProblem(X, y, loss, is_regression, linear_constants(loss, X, y))


def _standardised(column: np.ndarray) -> np.ndarray:
    """A missing value becomes the mean."""
    return np.nan_to_num((column - np.nanmean(column)) / (np.nanstd(column) or 1.0))


def _one_hot(codes: np.ndarray, n_categories: int) -> sparse.csr_array:
    rows = np.flatnonzero(~np.isnan(codes))
    entries = np.ones(len(rows)), (rows, codes[rows].astype(np.intp))
    return sparse.csr_array(entries, shape=(len(codes), n_categories))
