"""Reading a table with targets, to score a model on it or to calibrate its intervals."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from starhull.losses import Target
from starhull.model._document import TableDocument
from starhull.model._drift import read_watching_drift
from starhull.tables import (
    Table,
    TableRows,
    TestSet,
    hash_rows,
    parse_for_testing,
    read_test_set,
    with_targets,
)


class TestRows:
    """Go through `features` once. The other methods need the hashes that it leaves."""

    def __init__(self, document: TableDocument, rows: TableRows) -> None:
        self._document, self.test = document, read_targets(document, rows)
        self._hashes: list[np.ndarray] = []

    def features(self) -> Iterator[np.ndarray]:
        """Batches that share one list of texts, so that their rows can be mixed."""
        schema = self._document.schema
        for values, _ in read_watching_drift(self._document, self.test.rows.parsed, (), []):
            features = schema.features_of(values)
            self._hashes.append(hash_rows(features, schema.is_text))
            yield features

    def target_with_units(self) -> Target:
        structure = self._document.summary.structure
        return structure.with_copies(self.test.target, np.concatenate(self._hashes))

    def overlap(self) -> float:
        """The share of the rows that took part in the fit."""
        if (sketch := self._document.sketch) is None:
            return 0.0
        return sketch.overlap(with_targets(np.concatenate(self._hashes), self.test.target.y))


@contextmanager
def open_test_rows(
    document: TableDocument, table: Table, max_weight: float | None = None
) -> Iterator[TestRows]:
    summary = document.summary
    with parse_for_testing(table, document.schema, summary.weight, summary.structure) as rows:
        rows.check_max_weight(summary.max_weight if max_weight is None else max_weight)
        yield TestRows(document, rows)


def read_targets(document: TableDocument, rows: TableRows) -> TestSet:
    task, loss = document.task, document.mixture().loss
    return read_test_set(
        rows, document.schema, loss, task.target_range, log_target=task.is_logarithm
    )


def describe_overlap(share: float) -> str:
    amount = (
        "These rows"
        if share > 0.9
        else f"About {round(share, 1 + (share < 0.1)):.0%} of these rows"
    )
    return f"{amount} took part in the fit, so they are not fresh."
