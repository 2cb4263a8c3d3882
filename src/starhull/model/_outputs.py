"""The columns that one call of `predict` asks for, for a table or for one record."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from starhull._runtime import InputError, fraction, listing, slices
from starhull.graph import (
    Concatenate,
    Evaluator,
    Mix,
    Part,
    RowFunction,
    Select,
    chain,
    identity,
    texts_of,
    with_texts,
)
from starhull.model._document import TableDocument, finite_predictions
from starhull.model._drift import MIN_DRIFT_ROWS, read_watching_drift, validated_times
from starhull.model.task._base import Columns, Task
from starhull.tables import RecordReader, Table, as_headers, open_table

_OUTPUTS_AT_ONCE = 1 << 22  # 32 MB, however many classes there are.


class Outputs:
    """The outputs of one call. `graph` computes `names` from the rows of the schema's reader.

    The first `n_predicted` are the task's outputs. Any interval follows, and then any mean.
    `task` is the model's, as the call's `positive` and `threshold` leave it.
    """

    def __init__(self, document: TableDocument, task: Task, interval: Any) -> None:
        self._document, self.task, self.names = document, task, task.output_names()
        self.n_predicted, self.times = len(self.names), validated_times(document)
        self.graph, self.evaluator = document.from_columns, document.evaluator
        # These parts take the features, and then the outputs on the scale that was fitted.
        root_outputs = Select(len(document.schema.features) + np.arange(self.n_predicted))
        parts: list[Part] = [chain(root_outputs, task.inverse())]
        if interval is not None:
            self.names += task.interval_names()
            parts.append(self._interval_graph(interval))
        if document.smearing is not None:
            self.names.append("mean")
            parts.append(chain(Mix((root_outputs, document.smearing), np.ones(2)), task.inverse()))
        if len(parts) > 1:
            reader, with_root = document.schema.reader, Concatenate((identity(), document.root))
            self.graph = chain(reader.graph, with_root, Concatenate(tuple(parts)))
            self.evaluator = Evaluator(self.graph, len(reader.columns), in_threads=True)

    def _interval_graph(self, level: Any) -> Part:
        level = fraction(0.9)("interval", level)
        if (intervals := self._document.intervals) is None:
            raise InputError(
                "This model file holds nothing to make intervals from. Fit it again, or calibrate "
                "it on test rows, with `starhull evaluate --calibrate` or the model's `calibrate`."
            )
        return self.task.interval_graph(intervals, level, self._document.schema)

    def check_kept(self, keep: Sequence[str]) -> list[str]:
        """Returns the headers of `keep`, unless one clashes with an output."""
        refuse_clashes(names := as_headers(keep), ["prediction", *self.names])
        return names

    def columns(self, rows: np.ndarray) -> Columns:
        outputs = self.evaluator(rows)
        finite_predictions(outputs[:, : self.n_predicted])
        return self.task.columns(self.names, outputs)

    def batches(self, table: Table, keep: Sequence[str]) -> Iterator[Columns]:
        for rows, copied in read_watching_drift(self._document, table, keep):
            if self.times is not None:
                self.times.warn_if_outside(rows)
            for block in slices(max(1, len(rows)), _OUTPUTS_AT_ONCE // len(self.names)):
                yield {name: copied[name][block] for name in copied} | self.columns(rows[block])


class RecordPredictor:
    """Does the work of `predict_one`: it reads a record, and runs the compiled program on it."""

    def __init__(self, document: TableDocument, task: Task, interval: float | None) -> None:
        self._schema = schema = document.schema
        self._outputs = Outputs(document, task, interval)
        self._read = RecordReader(schema.reader, schema.decimal)
        self._function = RowFunction(self._outputs.graph, len(schema.reader.columns))

    def __call__(
        self, record: Mapping[str, Any], task: Task, options: dict[str, Any]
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
            finite_predictions(outputs.evaluator(with_texts(row, texts))[:, : len(predicted)])
        return task.record(outputs.names, values)

    def warm_up(self) -> None:
        """Runs each path once: both ways of reading a record, the program, and a small batch."""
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


def refuse_clashes(keep: Sequence[str], taken: Collection[str]) -> None:
    if clashes := [name for name in keep if name in taken]:
        raise InputError(
            f"Cannot keep {clashes}: the result uses those names. Keep a copy under another name."
        )


def join(batches: Iterable[Columns]) -> Columns:
    batches = list(batches)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def gather(
    source: Any,
    table: Table,
    keep: list[str],
    batches: Callable[[Sequence[str]], Iterator[Columns]],
) -> Any:
    """Joins the batches. A frame copies its kept columns itself, so that they keep their types."""
    if isinstance(source, str | os.PathLike):
        return join(batches(keep))
    table.require(keep)
    columns = join(batches(()))
    refuse_clashes(keep, columns)
    return table.beside(keep, columns)
