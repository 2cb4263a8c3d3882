"""Blends the members' test predictions into a file shaped like those that went in."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from starhull._runtime import Destination, InputError, listing, slices, warn
from starhull.fitting.blend._reader import LABEL, FileLayout, PredictionReader, identifier
from starhull.fitting.blend._truth import ExpectedRows
from starhull.mixing import Mixture
from starhull.tables import Table, table_kind, warn_of_apostrophes, write_table

_BATCH_ROWS = 2**16


@dataclass(frozen=True, eq=False)
class Submission:
    """The test files, and the rows and headers of the one that the output copies."""

    reader: PredictionReader
    tests: dict[str, Path]
    rows: ExpectedRows
    layout: FileLayout
    headers: list[str]
    raw_ids: np.ndarray | None

    @classmethod
    def plan(cls, reader: PredictionReader, tests: dict[str, Path], sample: Path | None) -> Self:
        """Follow the sample. Without one, follow the first test file, preferring one with ids."""
        paths, named = [sample] if sample else list(tests.values()), reader.truth.columns.id
        first = None
        for table in filter(None, map(reader.open, paths)):
            if id_ := identifier(table, named):
                return cls._like(reader, tests, table, id_)
            first = first or table
        if named:
            warn(f"The test files have no {named!r}, so neither has the output. Give --sample.")
        if first:
            return cls._like(reader, tests, first, None)
        array, headers = reader.map_array(paths[0]), reader.truth.task.output_names()
        if not (array.ndim == 2 and array.shape[1] > 1 and len(headers) > 1):
            headers = [reader.truth.columns.target]
        rows = ExpectedRows(str(paths[0]), len(array) if array.ndim else 0)
        return cls(reader, tests, rows, FileLayout(headers), headers, None)

    @classmethod
    def _like(
        cls, reader: PredictionReader, tests: dict[str, Path], table: Table, id_: str | None
    ) -> Self:
        layout = reader.layout(table, id_)
        copied = [*layout.values, *([id_] if id_ else [])]
        with table.parse(copied) as cells:
            used = ~cells.blank_rows()
            ids = cells[id_].identifiers()[used] if id_ else None
            raw_ids = cells[id_].raw()[used] if id_ else None
        if len(layout.values) > 1:
            copied.append(LABEL)
        headers = [name for name in table.names if name in copied]
        rows = ExpectedRows(table.label, int(used.sum()), ids)
        return cls(reader, tests, rows, layout, headers, raw_ids)

    def destination(self, output: Path, force: bool, inputs: Iterable[Path | None]) -> Destination:
        """It may replace a table with these columns, or those that a run with no sample gives."""

        def has_columns(header: list[str]) -> bool:
            if set(header) == {name.removeprefix("'") for name in self.headers}:
                return True
            with warnings.catch_warnings(action="ignore"):
                return header == self.plan(self.reader, self.tests, None).headers

        kind = table_kind(f"a submission with {listing(self.headers)}", has_columns)
        return Destination(output, kind, force, inputs, "output")

    def write(self, mixture: Mixture, output: Destination, *, verbatim: bool) -> None:
        """Only the members' files are read."""
        mixed = mixture.combine({name: self._read(self.tests[name]) for name in mixture.members})
        columns = self._columns(mixed)
        batches = (
            {name: columns[name][rows] for name in self.headers}
            for rows in slices(self.rows.count, _BATCH_ROWS)
        )
        warn_of_apostrophes(write_table(output, batches, verbatim))

    def _read(self, path: Path) -> np.ndarray:
        table = self.reader.open(path)
        id_ = None if table is None else identifier(table, self.layout.id)
        if id_ not in (None, self.layout.id):
            raise InputError(
                f"{path} has ids under {id_!r}, unlike {self.rows.source}. Head them alike."
            )
        return self.reader.read(path, self.rows, self.layout.id)

    def _columns(self, mixed: np.ndarray) -> dict[str, np.ndarray]:
        layout, task = self.layout, self.reader.truth.task
        outputs = task.as_outputs(mixed)
        if len(layout.values) == 1:
            lone = task.lone_output(layout.named_class, self.rows.source)
            columns = {layout.values[0]: outputs[:, lone]}
        else:
            columns = task.columns(layout.values, outputs)
        if layout.id and self.raw_ids is not None:
            columns[layout.id] = self.raw_ids
        return columns
