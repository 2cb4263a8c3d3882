"""A table's cells after parsing. Every reading and every subset of rows starts from these."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, option
from starhull.tables._cells import Cells
from starhull.tables._grammar import read_number
from starhull.tables._values import Source

if TYPE_CHECKING:
    from starhull.tables._table import Table

_DECIMAL_SAMPLE_ROWS = 500
_CLOSING_ROWS = 20
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)
_MAY_SHOW_COMMA = re.compile(r",|\.\d{3}\.")
_GROUPING_POINT = re.compile(r"\s*[-+]?[1-9]\d?\d?\.\d{3}\s*")


@dataclass(frozen=True, eq=False)
class ParsedTable:
    """Some columns of `table`, by header. `kept` are the rows' positions, if some were left out."""

    table: "Table"
    columns: dict[str, Source]
    length: int
    notes: tuple[str, ...] = ()
    kept: NDArray[np.intp] | None = None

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

    def without_totals(self) -> "ParsedTable":
        """Drop a closing row that starts with a word like Total, and any footnotes under it."""
        if not len(self):
            raise InputError(
                f"{self.table.label} has a header but no rows. Give a table with data."
            )
        if (row := self.totals_row()) is None:
            return self
        note = f"Left out row {row + 1:,} under the header: it holds totals."
        return replace(self, length=row, notes=(*self.notes, note))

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

    def totals_row(self) -> int | None:
        """A word like Total counts only if no row above starts with it too."""
        closing = range(len(self))[-_CLOSING_ROWS:]
        texts = cache(lambda name: self[name].within(closing).texts())

        def filled(row: int) -> Iterator[str]:
            return filter(None, (texts(name)[row - closing.start] for name in self.columns))

        for row in reversed(closing):
            word, *others = list(islice(filled(row), 2)) or [""]
            if _TOTAL.fullmatch(word):
                return None if self._starts_a_row(word, range(row)) else row
            if others and word.lower() not in ("average", "mean"):
                break
        return None

    def _starts_a_row(self, word: str, rows: range) -> bool:
        is_blank = np.ones(len(rows), bool)
        for name in self.columns:
            texts = self[name].within(rows).texts()
            if (texts[is_blank] == word).any():
                return True
            if not (is_blank := is_blank & (texts == "")).any():
                break
        return False

    def _first_texts(self, name: str) -> list[str]:
        values = self[name].within(range(len(self))[:_DECIMAL_SAMPLE_ROWS]).values
        cells = values.distinct if values.kind == "text" else None
        return [cell for cell in cells or () if type(cell) is str]
