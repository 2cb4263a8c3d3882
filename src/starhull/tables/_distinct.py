"""A long column whose cells repeat, such as times or names, so that each is parsed only once."""

from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.tables._cells import Cells
from starhull.tables._table import row_batches
from starhull.tables._values import Mask, Values

_MAX_DISTINCT = 3_000_000  # Over five years of minutes.


class DistinctCells(Cells):
    """A blank, and then each different cell once. `codes` has each row's position among them."""

    def __init__(self, column: Cells) -> None:
        column.refuse_unusable()
        self._column, self.codes = column, np.empty(len(column.rows), np.int32)
        index: dict[Any, int] = {None: 0}
        for rows in row_batches(column.rows, 1):
            batch = column.within(rows).values.coded()
            codes = [index.setdefault(cell, len(index)) for cell in batch.cells]
            self.codes[rows.start : rows.stop] = np.array([*codes, 0], np.int32)[batch.array]
            if len(index) > _MAX_DISTINCT:
                raise InputError(
                    f"{column.name!r} has over {_MAX_DISTINCT:,} different values, which is the "
                    "limit. Total the rows over longer steps, or over fewer series."
                )
        super().__init__(column.name, column.source, range(len(index)), marks=column.marks)
        kind = "number" if batch.kind == "number" else "text"
        self._values = Values(kind, np.arange(len(index)) - 1, list(index)[1:], zone=batch.zone)

    def first(self, marked: Mask) -> str:
        return self._column.first(marked[self.codes])
