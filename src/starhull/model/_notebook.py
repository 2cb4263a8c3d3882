"""How results show themselves at a prompt and in a notebook."""

from typing import Any

import numpy as np

_MAX_ROWS_SHOWN = 40


class ShownInNotebook:
    def _repr_html_(self) -> str | None:
        from starhull.report import notebook_html

        return notebook_html(self)


class ResultTable(ShownInNotebook, dict[str, np.ndarray]):
    """A dict of columns that prints as a table. pandas and polars make a frame of it."""

    def records(self) -> list[dict[str, Any]]:
        rows = zip(*(column.tolist() for column in self.values()), strict=True)
        return [dict(zip(self, row, strict=True)) for row in rows]

    def cells(self) -> list[list[str]]:
        """The header, the first rows, and a count of any others."""
        records = self.records()
        rows = [
            [f"{cell:,.4g}" if isinstance(cell, float) else str(cell) for cell in record.values()]
            for record in records[:_MAX_ROWS_SHOWN]
        ]
        if n_others := len(records) - len(rows):
            rows.append([f"({n_others:,} more)", *[""] * (len(self) - 1)])
        return [list(self), *rows]

    def __repr__(self) -> str:
        cells = self.cells()
        first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = ([name.ljust(first), *map(str.rjust, figures, others)] for name, *figures in cells)
        return "\n".join("  ".join(line).rstrip() for line in lines)
