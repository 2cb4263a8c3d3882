"""`predict_one`: from a record to its prediction, through the compiled program."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from starhull._runtime import InputError, listing
from starhull.graph import RowFunction, texts_of, with_texts
from starhull.model._decision import ThresholdRule
from starhull.model._document import TableDocument, finite_predictions
from starhull.model._drift import MIN_DRIFT_ROWS
from starhull.model._outputs import Outputs, gather
from starhull.tables import RecordReader, open_table


class RecordPredictor:
    """For one model and one level of interval. A set holds the class that the `rule` predicts."""

    def __init__(
        self, document: TableDocument, interval: float | None, rule: ThresholdRule | None
    ) -> None:
        self._schema = schema = document.schema
        self._outputs = Outputs(document, rule, interval)
        self._read = RecordReader(schema.reader, schema.decimal)
        self._function = RowFunction(self._outputs.graph, len(schema.reader.columns))
        self._labels = np.array(schema.classes or ()).tolist()  # Of one type, as `predict`'s are.

    def __call__(
        self, record: Mapping[str, Any], rule: Any, options: dict[str, Any]
    ) -> dict[str, Any]:
        if not isinstance(record, dict | Mapping):
            raise InputError(
                f"A record is a dict from each column's name to its value, not "
                f"{type(record).__name__}. For several records, use predict."
            )
        row, texts = (not options and self._read(record)) or self._read_unusual(record, **options)
        outputs = self._outputs
        if outputs.times is not None:
            outputs.times.warn_if_outside(row)
        values = self._function(row, texts)[0].tolist()
        predicted = values[: outputs.n_predicted]
        if not isfinite(sum(predicted)):  # The graph knows the cause, and names it.
            finite_predictions(outputs.evaluate(with_texts(row, texts))[:, : len(predicted)])
        if not self._labels:
            return dict(zip(outputs.names, values, strict=True))
        sets = [value > 0 for value in values[len(predicted) :]]
        columns = dict(zip(outputs.names, predicted + sets, strict=True))
        if rule is not None:
            predicted[rule.column] = 2.0 if predicted[rule.column] >= rule.threshold else -1.0
        return {"prediction": self._labels[predicted.index(max(predicted))], **columns}

    def warm_up(self) -> None:
        """Both ways of reading a record, the program, and a batch of records each run once."""
        reader = self._schema.reader
        record = {
            column.first.name: 1 if column.first.is_exposure else None for column in reader.columns
        }
        with warnings.catch_warnings(action="ignore"), suppress(InputError):
            self._read(record)
            [(row, _)] = reader.read(open_table([record]))
            self._function(np.array(row), texts_of(row))
            records = [record] * MIN_DRIFT_ROWS
            table = open_table(records)
            gather(records, table, [], partial(self._outputs.batches, table))

    def _read_unusual(self, record: Mapping[str, Any], **options: Any) -> tuple[np.ndarray, Any]:
        reader = self._schema.reader
        batches = reader.read(open_table([record], **options))
        row, _ = next(batches)
        if np.isnan(row).all():
            raise InputError(
                "Every cell of the record is blank, so there is nothing to predict from. Give a "
                f"value for at least one of {listing(list(dict.fromkeys(reader.names)))}."
            )
        next(batches, None)  # The reader warns after its last batch.
        return np.array(row), texts_of(row)
