"""Another model, made to predict the same rows on the same scale, so that the two compare."""

import os
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from starhull._runtime import InputError, listing, option
from starhull.graph import apply_part
from starhull.losses import Target
from starhull.model._archive import Document, read_document
from starhull.model._document import EstimatorDocument, TableDocument, finite_predictions
from starhull.model._predictor import Predictor
from starhull.model._test_rows import describe_overlap
from starhull.tables import Codebook, ParsedTable, Table, hash_rows, read_numbers, with_targets

_ROUNDING = 1e-9  # Predictions that are this close are the same.


class Rival:
    """The model that `against` names, beside the `own` one.

    Attributes
    ----------
    name : str
    rule, prices : tuple or None
        As its task has them, but with its positive class's position among the own model's classes.
    """

    def __init__(self, source: Any, own: TableDocument, table: Table) -> None:
        # Reading a table for a model gives it that model's marks for a blank, so each has a copy.
        self._own, self._table, self.rule, self.prices = own, copy(table), None, None
        self.name, self.document = _open(source)
        if isinstance(document := self.document, TableDocument):
            classes, target = document.task.classes, document.schema.target
            is_named = any(column.name == target for column in document.schema.columns)
            if is_named and target.casefold() != own.schema.target.casefold():
                raise self._refusal(f"predicts {target!r}, and this one {own.schema.target!r}")
        else:
            classes = None if document.labels is None else document.labels.values
            if document.feature_names is None or document.method == "decision_function":
                raise self._refusal(
                    "needs probabilities, if it is a classifier, and the names of its columns",
                    "Fit such an estimator on a data frame, and save it again.",
                )
        if (classes is None) != (own.task.classes is None):
            raise self._refusal(f"predicts {'numbers' if classes is None else 'classes'}")
        # For each of its classes, the own model's, or a negative number if that lacks it.
        codebook = Codebook([str(label) for label in own.task.classes or ()])
        self._labels = np.array([codebook[str(label)] for label in classes or ()], int)
        if classes is not None and np.count_nonzero(self._labels >= 0) < 2:
            raise self._refusal(f"has other classes: {listing(classes)}")
        if isinstance(document, TableDocument) and (rule := document.task.rule):
            column, prices = int(self._labels[rule[0]]), document.task.prices
            if column >= 0:
                self.rule, self.prices = (column, rule[1]), prices and (column, prices[1])

    def predict(self, positions: np.ndarray, target: Target, own: np.ndarray) -> np.ndarray:
        """For the table's rows at these positions. `own` is the own model's prediction."""
        document = self.document
        if isinstance(document, TableDocument):
            names = document.schema.reader.needed_from(self._table)
        else:
            names = self._table.match(document.feature_names or ())
        with self._table.parse(names) as whole:
            parsed = whole.take(np.isin(whole.positions, positions, kind="table"))
            if isinstance(document, TableDocument):
                outputs = self._predict_table(document, parsed, target.y)
            else:
                outputs = _predict_estimator(document, parsed, self._own.schema.decimal)
        if len(self._labels):
            outputs = outputs @ np.equal.outer(self._labels, np.arange(target.n_classes))
            outputs = outputs + 1e-300  # A row may have had all its chance on a lost class.
            outputs /= outputs.sum(axis=1, keepdims=True)
        prediction = self._own.task.as_prediction(outputs, target)
        return np.where(np.isclose(prediction, own, rtol=_ROUNDING, atol=0), own, prediction)

    def _predict_table(
        self, document: TableDocument, parsed: ParsedTable, y: np.ndarray
    ) -> np.ndarray:
        """It refuses rows that it was fitted on."""
        outputs, hashes = [], []
        for features in document.schema.encode(parsed):
            outputs.append(finite_predictions(apply_part(document.from_features, features)))
            hashes.append(hash_rows(features, document.schema.is_text))
        if len(self._labels):
            theirs = {own: label for label, own in enumerate(self._labels.tolist())}
            y = np.array([theirs.get(own, -1) for own in range(y.max() + 1)])[y]
        elif document.task.is_logarithm != self._own.task.is_logarithm:
            with np.errstate(all="ignore"):
                y = np.log(y) if document.task.is_logarithm else np.exp(y)
        sketch, rows = document.sketch, with_targets(np.concatenate(hashes), y)
        if sketch is not None and (overlap := sketch.overlap(rows)):
            raise InputError(describe_unfair(overlap, self.name))
        return np.concatenate(outputs)

    def _refusal(self, cause: str, remedy: str = "Give a model of the same target.") -> InputError:
        return InputError(f"The model of {option('against')} {cause}. {remedy}")


def describe_unfair(overlap: float, name: str) -> str:
    return (
        f"{describe_overlap(overlap, f'the fit of {name}')} They would flatter it. Compare on rows "
        "that neither model was fitted on, such as the latest, kept out of both tables."
    )


def _open(source: Any) -> tuple[str, Document]:
    if isinstance(source, str | os.PathLike):
        return Path(source).name, read_document(source)
    model = getattr(source, "model_", getattr(source, "model", source))  # Of a table estimator.
    if not isinstance(document := getattr(model, "document", None), Document):
        raise InputError(
            f"{option('against')} takes a table model or the path of a model file, not "
            f"{type(source).__name__}. Write an estimator to a file with starhull.save."
        )
    return "the other model", document


def _predict_estimator(
    document: EstimatorDocument, parsed: ParsedTable, decimal: str | None
) -> np.ndarray:
    """A blank is NaN, as pandas reads it."""
    columns = []
    for position, name in enumerate(document.feature_names or ()):
        if position in document.text_columns:
            texts = parsed[name].texts()
            columns.append(np.where(texts == "", np.nan, texts))
        else:
            columns.append(read_numbers(parsed[name], parsed.table.decimal or decimal, None))
    return Predictor(document).outputs(np.column_stack(columns)).reshape(len(parsed), -1)
