"""Choosing rows of whatever an estimator takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from starhull._runtime import InputError


def count_rows(data: Any) -> int:
    return data.shape[0] if hasattr(data, "shape") else len(data)


def take_rows(data: Any, rows: np.ndarray | None, columns: np.ndarray | None = None) -> Any:
    """The rows of an array, sparse matrix, frame or list, as the same kind of thing."""
    if rows is None or data is None:
        return data
    if columns is not None:
        matrix = data if hasattr(data, "tocsr") else np.asarray(data)
        if matrix.shape != (matrix.shape[0],) * 2:
            raise InputError(f"A precomputed kernel must be square; X has shape {matrix.shape}.")
        return matrix[np.ix_(rows, columns)]
    if hasattr(data, "take") and not isinstance(data, np.ndarray):
        return data.take(rows)  # pandas and Arrow read `data[rows]` as a choice of columns.
    return data[rows] if hasattr(data, "shape") else [data[row] for row in rows]


def take_params(params: Mapping[str, Any], rows: np.ndarray | None, n_rows: int) -> dict[str, Any]:
    """Cuts the arguments that have an entry for each of `n_rows`, and leaves the rest whole."""
    return {
        key: take_rows(value, rows) if _is_per_row(value, n_rows) else value
        for key, value in params.items()
    }


def _is_per_row(value: Any, n_rows: int) -> bool:
    if isinstance(value, list | tuple | range):
        return len(value) == n_rows
    return getattr(value, "shape", ())[:1] == (n_rows,)
