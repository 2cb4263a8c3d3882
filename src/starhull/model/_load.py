"""Opening a model file."""

import os
from typing import Any

from starhull.graph import Part
from starhull.model._archive import read_archive
from starhull.model._predictor import Predictor
from starhull.model._records import check_labels
from starhull.model._summary import Summary
from starhull.model._table_model import TableModel
from starhull.model._table_predictor import TablePredictor
from starhull.tables import Schema


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model file. No code in it is run, and scikit-learn is not imported.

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
    return read_archive(path, _build)


def _build(document: dict[str, Any], root: Part) -> TableModel | Predictor:
    predictor = Predictor._from_document(document["predictor"], root)
    if "schema" not in document:
        return predictor
    schema, summary = Schema.from_json(document["schema"]), Summary.from_json(document["summary"])
    check_labels(schema.classes)
    model = TableModel(
        schema, predictor, summary, document.get("scoring"), document.get("held_out")
    )
    return (
        TablePredictor.from_document(document["estimator"], model)
        if "estimator" in document
        else model
    )
