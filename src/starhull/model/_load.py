"""Opening a model file, and the predictor that a saved table estimator opens as."""

import os
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.graph import InvalidModel, Part
from starhull.model._archive import ATTACHMENTS, read_archive
from starhull.model._attachments import Attachments
from starhull.model._inputs import as_table
from starhull.model._predictor import Predictor, labels_from_document, labels_to_document
from starhull.model._records import check_labels, checked
from starhull.model._summary import Summary
from starhull.model._table_model import TableModel
from starhull.tables import Schema, open_table


def load(path: str | os.PathLike[str], *, warm: bool = False) -> Any:
    """Open a model file. No code in it is run, and scikit-learn is not imported.

    Parameters
    ----------
    path : path
    warm : bool, default=False
        Load the compiled kernels now, which takes about a second, so that no prediction waits for
        them. Without it, short jobs never load them.

    Returns
    -------
    TableModel or Predictor
        A `TableModel` for a file from `starhull fit` or `fit_table`, and a `Predictor` for one
        from `starhull.save`.

    Raises
    ------
    ModelFileError
        If the file is unreadable, damaged, not a model file, or from a newer starhull.

    Examples
    --------
    >>> import starhull, tempfile
    >>> from sklearn.linear_model import LinearRegression
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     starhull.save(LinearRegression().fit([[0], [1]], [1, 3]), f"{folder}/line.starhull")
    ...     starhull.load(f"{folder}/line.starhull").predict([[2]]).round(6)
    array([5.])
    """
    model = read_archive(path, _build)
    if warm:
        model._warm_up()
    return model


def load_table_model(path: str | os.PathLike[str]) -> TableModel:
    """For the commands. That of a saved TableClassifier or TableRegressor is saved as one again."""
    model = load(path)
    model = model.model if isinstance(model, TablePredictor) else model
    if not isinstance(model, TableModel):
        raise InputError(
            f"{path} holds an estimator, with no table's columns: open it with starhull.load in "
            "Python, or make a model with starhull fit."
        )
    return model


def _build(document: dict[str, Any], root: Part) -> TableModel | Predictor:
    predictor = Predictor._from_document(document["predictor"], root)
    if "schema" not in document:
        return predictor
    schema = Schema.from_json(document["schema"], document["written_by"])
    summary = Summary.from_json(document["summary"])
    check_labels(schema.classes)
    attachments = Attachments.from_document(document.get(ATTACHMENTS, {}), schema)
    scoring, held_out = document.get("scoring"), document.get("held_out")
    model = TableModel(schema, predictor, summary, scoring, held_out, attachments=attachments)
    if "estimator" not in document:
        return model
    classes = labels_from_document(document["estimator"])
    if (None if classes is None else classes.tolist()) != schema.classes:
        raise InvalidModel("the estimator's labels are not the table's")
    names = checked(document["estimator"]["feature_names"], tuple[str, ...] | None, "names")
    model._estimator = document["estimator"]
    return TablePredictor(model, classes, names)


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

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        model = copy(self.model)
        labels = labels_to_document(self.classes_)
        model._estimator = {"feature_names": self.feature_names_in_, **labels}
        model.save(path, force=force)

    def _warm_up(self) -> None:
        self.model._warm_up()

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
