"""A table's cells after parsing. Every reading and every subset of rows starts from these."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, listing, option
from starhull.tables._cells import Cells
from starhull.tables._grammar import read_number
from starhull.tables._totals import find_totals
from starhull.tables._values import Source

if TYPE_CHECKING:
    from starhull.tables._table import Table

_DECIMAL_SAMPLE_ROWS = 500
_MAY_SHOW_COMMA = re.compile(r",|\.\d{3}\.")
_GROUPING_POINT = re.compile(r"\s*[-+]?[1-9]\d?\d?\.\d{3}\s*")


@dataclass(frozen=True, eq=False)
class ParsedTable:
    """Some columns of `table`, by header. `kept` are the rows' positions, if some were left out.

    `context` has the table's first and last columns, which often hold a total's label and its sum.
    """

    table: "Table"
    columns: dict[str, Source]
    length: int
    notes: tuple[str, ...] = ()
    kept: NDArray[np.intp] | None = None
    context: dict[str, Source] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Cells:
        return Cells(name, self.columns[name], range(self.length), self.kept)

    def __len__(self) -> int:
        return self.length

    def take(self, kept: NDArray[np.bool_]) -> "ParsedTable":
        """The marked rows alone, so that nothing read from them depends on the others."""
        if kept.all():
            return self
        return replace(self, length=int(kept.sum()), kept=self.positions[kept])

    @property
    def positions(self) -> np.ndarray:
        """Each row's position in the table, from 0."""
        return np.arange(len(self), dtype=np.int32) if self.kept is None else self.kept[: len(self)]

    def blank_rows(self) -> NDArray[np.bool_]:
        return np.logical_and.reduce([self[name].blanks() for name in self.columns])

    def in_context(self) -> list[Cells]:
        """These columns and those of `context`, from left to right."""
        columns = self.context | self.columns
        rows, names = range(self.length), self.table.in_order(list(columns))
        return [Cells(name, columns[name], rows, self.kept) for name in names]

    def without_totals(self) -> "ParsedTable":
        """Drop the rows that add up others, and any footnotes under the last."""
        if not len(self):
            raise InputError(
                f"{self.table.label} has a header but no rows. Give a table with data."
            )
        is_total = find_totals(self)
        return replace(self.take(~is_total), notes=(*self.notes, *self.note_totals(is_total)))

    def note_totals(self, is_total: NDArray[np.bool_]) -> list[str]:
        if not is_total.any():
            return []
        return [f"Left out the totals in {self._describe_rows(is_total)} under the header."]

    def refuse_totals(self, is_category: Callable[[str, str], bool]) -> None:
        """For predicting. `is_category` tells whether the model knows a column's label."""
        if len(self) > 2 and (is_total := find_totals(self, is_category)).any():
            raise InputError(
                f"{self.table.label} has totals in {self._describe_rows(is_total)} under the "
                "header. The model predicts single rows, and not their sums: delete the totals."
            )

    def _describe_rows(self, marked: NDArray[np.bool_]) -> str:
        numbers = self.positions[marked] + 1
        return f"row{'s' * (len(numbers) > 1)} " + listing(numbers.tolist()).replace("'", "")

    def decimal(self, names: Iterable[str]) -> str | None:
        """The decimal mark: the one given, else the one that these columns' first rows show."""
        if self.table.decimal:
            return self.table.decimal
        columns = [self._first_texts(name) for name in names]
        # Other columns can only show a point, so they are read only until it leads.
        may_show_comma = [bool(_MAY_SHOW_COMMA.search("\n".join(own))) for own in columns]
        lead = 0
        for is_open, texts in sorted(
            zip(may_show_comma, columns, strict=True), key=lambda c: -c[0]
        ):
            if lead > 0 and not is_open:
                break
            for text in texts:
                if "." in text or "," in text:
                    lead += (read_number(text, ",") is None) - (read_number(text, ".") is None)
        return None if lead == 0 else "." if lead > 0 else ","

    def refuse_grouping_points(self, names: Iterable[str]) -> None:
        """For a table that shows no decimal mark. Semicolons hint that 1.234 is over a thousand."""
        for name in names if self.table.has_semicolons else ():
            if any(map(_GROUPING_POINT.fullmatch, self._first_texts(name))):
                raise InputError(
                    f"The points in {name!r} could mark decimals or thousands. Pass "
                    f"{option('decimal', '.')} or {option('decimal', ',')} to name the decimal "
                    "mark."
                )

    def _first_texts(self, name: str) -> list[str]:
        values = self[name].within(range(len(self))[:_DECIMAL_SAMPLE_ROWS]).values
        cells = values.distinct if values.kind == "text" else None
        return [cell for cell in cells or () if type(cell) is str]
