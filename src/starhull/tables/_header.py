"""Tell a table's header from the titles and comments above it."""

import re
from collections.abc import Sequence

from starhull._runtime import InputError, option
from starhull.tables._grammar import is_missing, read_date, read_number

HEAD_ROWS = 100  # The header is sought among these.
COMMENT = re.compile(r"\s*(?:[#%!*;]|//|/\*|--)")
Row = list[str]


def find_header(rows: Sequence[Row], stated: int | None, label: str, unit: str) -> int | None:
    """Return its index, or None if there is none. If its number was `stated`, `rows` start there.

    Messages call a row a `unit`.
    """
    index = 0 if stated else _guess_header(rows, label, unit)
    if index < len(rows) and any(rows[index]):
        return index
    if stated:
        raise InputError(
            f"{label} has nothing on {unit} {stated:,}. Give {option('header')} the number of the "
            f"{unit} that holds the headers, counting from 1."
        )
    return None


def _guess_header(rows: Sequence[Row], label: str, unit: str) -> int:
    """Return the index of the first row that is neither blank, a title nor a comment."""
    plain = [row for row in rows if any(row) and not _is_comment(row)]
    width = max((sum(map(bool, row)) for row in plain or rows), default=0)
    # A header may start with # too, so comments that have the table's shape are kept in mind.
    candidates: list[int] = []
    for index, row in enumerate(rows):
        if _is_comment(row):
            candidates += [index] if _is_full(row, width) else []
        elif _heads(row, [other for other in rows[index + 1 :] if any(other)], width):
            lengths = (len(row), len(row) - 1)  # The second is for R's row names.
            candidates = [above for above in candidates if len(rows[above]) in lengths]
            candidates.append(index)
            break
    if not (candidates and plain):
        return min(candidates, default=len(rows))
    header = candidates.pop()
    for above in reversed(candidates):
        evidence = _header_evidence(rows[header], rows[header + 1 : header + HEAD_ROWS])
        if evidence is None:
            raise InputError(
                f"The header of {label} could be {unit} {above + 1:,}, which starts like a "
                f"comment, or {unit} {header + 1:,}. Name it with {option('header')}."
            )
        if evidence > 0:
            break
        header = above
    return header


def note_title(above: Sequence[Row], unit: str, number: int) -> str | None:
    """Say where the header is, if any of the rows `above` it is filled."""
    note = f"Took {unit} {number} as the header; skipped those above."
    return note if any(map(any, above)) else None


def has_row_names(header: Row, rows: Sequence[Row]) -> bool:
    """R's write.table starts each row with a name of its own, for which the header has no cell."""
    rows = [row for row in rows if any(row)]
    names = {row[0] for row in rows if len(row) == len(header) + 1}
    are_distinct = len(names) == len(rows) > 0
    return are_distinct and not any(re.fullmatch(r"|-?\d*[.,]\d+", name) for name in names)


def _is_comment(row: Row) -> bool:
    return bool(row) and COMMENT.match(row[0]) is not None


def _is_full(row: Row, width: int) -> bool:
    # pandas leaves the header of its index blank.
    return 2 * (sum(map(bool, row)) + (any(row) and not row[0] and len(row) == 2)) > width


def _heads(row: Row, below: Sequence[Row], width: int) -> bool:
    """Whether a row is the header, and not a title. `below` are the filled rows under it."""
    below = [other for other in below if len(other) == len(row) or not _is_comment(other)]
    if not below or len(row) >= len(below[0]):
        return _is_full(row, width)
    if has_row_names(row, below) and (_header_evidence(below[0], below[1:]) or 0) < 0:
        return _is_full(row, width) or (any(row) and below[0][0].isdigit())
    # A title may hold the delimiter. Then a wider row of words follows it.
    return _is_full(row, width) and not all(re.match(r"[^\W\d]", cell) for cell in below[0])


def _header_evidence(row: Row, below: Sequence[Row]) -> int | None:
    """How many more cells stand out from their columns than fit in. None if no cell tells."""
    start = int(has_row_names(row, below) and any(other[-1] for other in below if other))
    below = [other[start:][: len(row)] for other in below if len(other) >= len(row) and any(other)]
    if not below:
        return -1  # The last row heads nothing.
    votes = []
    for cell, *column in zip(row, *below, strict=True):
        column = [other for other in column if not is_missing(other)]
        if is_missing(cell) or not column:
            continue
        if 2 * sum(map(_is_value, column)) > len(column):
            votes.append(-1 if _is_value(cell) else 1)
        elif cell in column or 2 * len(set(column)) <= len(column):
            votes.append(-1 if cell in column else 1)
    return sum(votes) if votes else None


def _is_value(cell: str) -> bool:
    return any(read_number(cell, mark) is not None for mark in ".,") or bool(read_date(cell))
