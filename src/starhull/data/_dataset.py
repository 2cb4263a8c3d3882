"""Features and their target."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from starhull.data._columns import FeatureColumns
from starhull.data._rows import take_rows
from starhull.data._target import Target
from starhull.graph import apply_part, chain


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that a learner is given. A subset shares the features of the whole.

    Attributes
    ----------
    features : FeatureColumns or any
        Of all the rows: a table's typed columns, or the `X` that a scikit-learn estimator was
        given.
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
        return apply_part(chain(), self.columns)
