"""Opening a model file, and the predictor that a saved table estimator opens as."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.model._archive import read_document, write_document
from starhull.model._document import EstimatorDocument, Labels, TableEstimator, finite_predictions
from starhull.model._inputs import as_table
from starhull.model._predictor import Predictor
from starhull.model._table_model import TableModel
from starhull.tables import open_table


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
    document = read_document(path)
    model: TableModel | Predictor
    if isinstance(document, EstimatorDocument):
        model = Predictor(document)
    elif (estimator := document.estimator) is None:
        model = TableModel(document)
    else:
        classes = None if estimator.labels is None else estimator.labels.array
        model = TablePredictor(TableModel(document), classes, estimator.feature_names)
    if warm:
        model.warm_up()
    return model


def load_table_model(path: str | os.PathLike[str]) -> TableModel:
    """Opens a table model for a command. A saved table estimator stays one if it is saved again."""
    if isinstance(document := read_document(path), EstimatorDocument):
        raise InputError(
            f"{path} holds an estimator, with no table's columns: open it with starhull.load in "
            "Python, or make a model with starhull fit."
        )
    return TableModel(document)


class TablePredictor(Predictor):
    """What a saved `TableClassifier` or `TableRegressor` loads as. The command uses its `model`.

    `feature_names` is None if it was fitted on a matrix. Then columns go by position.
    """

    def __init__(
        self, model: TableModel, classes: np.ndarray | None, feature_names: Sequence[str] | None
    ) -> None:
        self.model, self.classes_ = model, classes
        self._method = "predict" if classes is None else "predict_proba"
        self.n_features_in_ = len(model.schema.columns)
        self.feature_names_in_ = None if feature_names is None else list(feature_names)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        estimator = TableEstimator(Labels.of(self.classes_), self.feature_names_in_)
        document = replace(self.model.document, estimator=estimator)
        write_document(path, document, force, self.model.inputs)

    def warm_up(self) -> None:
        self.model.warm_up()

    def outputs(self, X: Any) -> np.ndarray:
        table = open_table(X if hasattr(X, "columns") else as_table(X))
        if self.feature_names_in_ is None or not hasattr(X, "columns"):
            kind = "TableRegressor" if self.classes_ is None else "TableClassifier"
            if len(table.names) != self.n_features_in_:
                raise InputError(
                    f"X has {len(table.names)} features, but {kind} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            table.rename([column.name for column in self.model.schema.columns])
        batches = self.model.schema.reader.read(table)
        outputs = np.concatenate([self.model.document.evaluator(rows) for rows, _ in batches])
        return finite_predictions(outputs[:, 0] if self.classes_ is None else outputs)
