"""A shortcut for text tables that are wide and short: DuckDB takes 0.15 ms for each column."""

import csv
from collections.abc import Iterable
from typing import IO

from starhull.tables._stored import HeldColumn
from starhull.tables._values import Values

MIN_COLUMNS = 500
_MAX_CELLS = 2_000_000
_MAX_LINE = 500_000  # Characters that cannot reach the limit on a line's bytes.


def split_plain_lines(
    text: IO[str], delimiter: str, width: int, positions: Iterable[int]
) -> list[HeldColumn] | None:
    """Split the lines under the header, unless an odd line needs the full parser."""
    header = text.readline(_MAX_LINE)
    if header.count('"') % 2 or not header.endswith("\n"):
        return None
    rows: list[list[str]] = []
    while line := text.readline(_MAX_LINE):
        try:
            rows += csv.reader([line], delimiter=delimiter, strict=True)
        except csv.Error:  # Such as a line break inside quotes.
            return None
        # Parsers differ over a quote that does not enclose a whole cell.
        is_odd = '"' in "".join(rows[-1]) or len(line) == _MAX_LINE or len(rows[-1]) != width
        if is_odd or len(rows) * width > _MAX_CELLS:
            return None
    if not rows:
        return None
    columns = list(zip(*rows, strict=True))
    return [
        HeldColumn(Values.of_objects([cell or None for cell in columns[at]])) for at in positions
    ]
