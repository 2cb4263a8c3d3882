"""A table model behind the methods of a scikit-learn estimator."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from starhull._runtime import InputError
from starhull.graph import Unsound
from starhull.model._archive import write_archive
from starhull.model._inputs import as_table
from starhull.model._predictor import Predictor, labels_from_document, labels_to_document
from starhull.model._records import checked
from starhull.model._table_model import TableModel
from starhull.tables import open_table


class TablePredictor(Predictor):
    """What a saved `TableClassifier` or `TableRegressor` loads as. The command uses its `model`.

    `feature_names` is None if it was fitted on a matrix. Then columns go by position.
    """

    def __init__(
        self, model: TableModel, classes: np.ndarray | None, feature_names: Sequence[str] | None
    ) -> None:
        self.model, self.classes_, self._method = model, classes, model._whole._method
        self.n_features_in_ = len(model.schema.columns)
        self.feature_names_in_ = None if feature_names is None else list(feature_names)

    def save(self, path: str | os.PathLike[str]) -> None:
        estimator = {"feature_names": self.feature_names_in_, **labels_to_document(self.classes_)}
        document = self.model._to_document() | {"estimator": estimator}
        write_archive(path, document, self.model._predictor._part)

    @classmethod
    def from_document(cls, document: dict[str, Any], model: TableModel) -> Self:
        classes = labels_from_document(document)
        if (None if classes is None else classes.tolist()) != model.schema.classes:
            raise Unsound("the estimator's labels are not the table's")
        return cls(
            model, classes, checked(document["feature_names"], tuple[str, ...] | None, "names")
        )

    def _outputs(self, X: Any) -> np.ndarray:
        table = open_table(X if hasattr(X, "columns") else as_table(X))
        if self.feature_names_in_ is None or not hasattr(X, "columns"):
            kind = "TableRegressor" if self.classes_ is None else "TableClassifier"
            if len(table.names) != self.n_features_in_:
                raise InputError(
                    f"X has {len(table.names)} features, but {kind} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            table.rename([column.name for column in self.model.schema.columns])
        batches = self.model.schema._reader.read(table)
        return np.concatenate([self.model._whole._outputs(columns) for columns, _ in batches])
