"""Features and their target, and choosing rows of them or of whatever an estimator takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.graph import apply_part, identity, with_texts
from starhull.losses import Target
from starhull.tables.data._columns import FeatureColumns


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that a learner is given. A subset shares the features of the whole.

    Attributes
    ----------
    features : FeatureColumns or any
        Of all the rows: a table's typed columns, or the `X` given to a scikit-learn estimator.
    target : Target
        Of this subset.
    rows : ndarray or None
        This subset's rows of `features`. None is all of them.
    """

    features: Any
    target: Target
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: np.ndarray | None) -> "Dataset":
        if rows is None:
            return self
        positions = rows if self.rows is None else self.rows[rows]
        return Dataset(self.features, self.target.take(rows), positions)

    @property
    def columns(self) -> FeatureColumns:
        """A view of the typed columns, which is what starhull's own learners read."""
        return self.features if self.rows is None else self.features.take(self.rows)

    def matrix(self, kernel_columns: np.ndarray | None = None) -> Any:
        """A copy for another library's estimator: dense, or of the kind that `X` was."""
        if not isinstance(self.features, FeatureColumns):
            return take_rows(self.features, self.rows, kernel_columns)
        return with_texts(apply_part(identity(), self.columns), self.features.texts)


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
