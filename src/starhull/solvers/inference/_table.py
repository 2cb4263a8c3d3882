"""Tables of coefficients, and curves, as plain values that can travel in a model file."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

_ROWS_IN_REPR = 60


@dataclass(frozen=True)
class Coefficient:
    """One line of a `CoefficientTable`. A figure that has no meaning there is None."""

    term: str
    estimate: float
    std_error: float | None = None
    robust_std_error: float | None = None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None
    ratio: float | None = None
    ratio_lower: float | None = None
    ratio_upper: float | None = None
    is_base_level: bool = False


@dataclass(frozen=True, repr=False)
class CoefficientTable:
    """What `coefficient_table` returns. Print it, or take a column as `table["estimate"]`.

    The columns are `term`, `estimate`, `std_error`, `robust_std_error`, the interval's `lower` and
    `upper`, and `p_value`. Under a log or logit link there are also `ratio`, `ratio_lower` and
    `ratio_upper`: the factor on the mean, or on the odds, for one more unit of the column.
    `pandas.DataFrame(dict(table))` makes a frame.

    Attributes
    ----------
    rows : tuple
        The same figures, a line at a time.
    notes : tuple of str
        What the errors assume, and any collinear columns or separation.
    confidence : float
        Of the intervals.
    """

    rows: tuple[Coefficient, ...]
    notes: tuple[str, ...]
    confidence: float

    def keys(self) -> list[str]:
        """The names of the columns."""
        has_ratios = any(row.ratio is not None for row in self.rows)
        names = (field.name for field in fields(Coefficient) if field.name != "is_base_level")
        return [name for name in names if has_ratios or not name.startswith("ratio")]

    def __getitem__(self, column: str) -> np.ndarray:
        if column not in self.keys():
            raise KeyError(f"{column!r} is not one of {', '.join(self.keys())}.")
        values = [getattr(row, column) for row in self.rows]
        return np.array(values, dtype=object if column == "term" else float)

    def __repr__(self) -> str:
        n_more = len(self.rows) - _ROWS_IN_REPR
        lines = _aligned(coefficient_cells(self)[: _ROWS_IN_REPR + 1])
        return "\n".join([*lines, *[f"and {n_more:,} more"] * (n_more > 0), "", *self.notes])


def coefficient_cells(table: CoefficientTable) -> list[list[str]]:
    """The headings and each line, as text. Where there are ratios, the interval is theirs."""
    has_ratios = any(row.ratio is not None for row in table.rows)
    level = f"{100 * table.confidence:g}%"
    shown = ["ratio", "ratio_lower", "ratio_upper"] if has_ratios else ["lower", "upper"]
    lines = [
        ["Term", "Estimate", "Error", "Robust", *["Ratio"] * has_ratios, f"{level} from", "to"]
    ]
    for row in table.rows:
        names = ("estimate", "std_error", "robust_std_error", *shown)
        cells = [_figure(getattr(row, name)) for name in names]
        lines.append([row.term, "base" if row.is_base_level else cells[0], *cells[1:]])
    return lines


def _aligned(cells: list[list[str]]) -> list[str]:
    """Lines of a table, with its first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([term.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for term, *rest in cells
    ]


def _figure(value: Any) -> str:
    """A ratio near 1 gets more digits, since it is its distance from 1 that matters."""
    if value is None:
        return ""
    if 1e4 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.{7 if 0 < abs(value - 1) < 0.005 else 4}g}"


@dataclass(frozen=True)
class Curve:
    """One column's term in an additive model, on the scale of the model's score.

    Attributes
    ----------
    column : str
    labels : tuple of str
        The categories or, for a quantity, its `values` as they should be printed.
    values : tuple of float
        Ascending, with straight lines between them. Empty for categories.
    effects : tuple of float
        One for each label. Their weighted mean over the training rows is 0.
    blank : float
        The effect of a blank cell, or of a category that was not fitted.
    """

    column: str
    labels: tuple[str, ...]
    values: tuple[float, ...]
    effects: tuple[float, ...]
    blank: float
