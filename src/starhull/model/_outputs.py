"""The columns that one call of `predict` asks for, and the graph that computes them."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.graph import Evaluator, chain
from starhull.model._decision import ThresholdRule
from starhull.model._document import TableDocument, finite_predictions
from starhull.model._drift import read_watching_drift, validated_times
from starhull.model._interval_graph import interval_graph, numbers_graph
from starhull.tables import Table, as_headers

Columns = dict[str, np.ndarray]

_OUTPUTS_AT_ONCE = 1 << 22  # 32 MB, however many classes there are.


class Outputs:
    """`graph` takes the rows of the schema's reader, and has an output for each of `names`.

    The first `n_predicted` are the prediction or the probabilities. Classes have no output for
    their `prediction`, which follows from the probabilities by the `rule`.
    """

    def __init__(self, document: TableDocument, rule: ThresholdRule | None, interval: Any) -> None:
        self._document, self.rule, self.names = document, rule, document.task.output_names()
        self.n_predicted, self.times = len(self.names), validated_times(document)
        self.graph, self.evaluate = document.from_columns, document.evaluate
        if interval is not None:
            self.names += document.task.interval_names()
        if document.smearing is not None:
            self.names.append("mean")
        if len(self.names) > self.n_predicted:
            reader = document.schema.reader
            if interval is None:
                self.graph = chain(reader.graph, numbers_graph(document))
            else:
                self.graph = chain(reader.graph, interval_graph(document, interval, rule))
            self.evaluate = Evaluator(self.graph, len(reader.columns), in_threads=True)

    def check_kept(self, keep: Sequence[str]) -> list[str]:
        refuse_clashes(names := as_headers(keep), ["prediction", *self.names])
        return names

    def columns(self, rows: np.ndarray) -> Columns:
        outputs = self.evaluate(rows)
        finite_predictions(outputs[:, : self.n_predicted])
        return self._document.task.columns(self.names, outputs, self.rule)

    def batches(self, table: Table, keep: Sequence[str]) -> Iterator[Columns]:
        step = max(1, _OUTPUTS_AT_ONCE // len(self.names))
        for rows, copied in read_watching_drift(self._document, table, keep):
            if self.times is not None:
                self.times.warn_if_outside(rows)
            for start in range(0, max(1, len(rows)), step):
                block = slice(start, start + step)
                yield {name: copied[name][block] for name in copied} | self.columns(rows[block])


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
    """A dict for a path. A frame copies its kept columns itself, so that they keep their types."""
    if isinstance(source, str | os.PathLike):
        return join(batches(keep))
    table.require(keep)
    columns = join(batches(()))
    refuse_clashes(keep, columns)
    return table.beside(keep, columns)
