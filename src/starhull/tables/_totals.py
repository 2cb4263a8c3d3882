"""Find the rows that add up other rows. A label proposes one, and its numbers decide."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from starhull.tables._cells import Cells

if TYPE_CHECKING:
    from starhull.tables._parsed import ParsedTable

Mask = NDArray[np.bool_]
_WORD = r"(?:(?:grand|sub)[ -]?)?totals?|sum|(?:zwischen|gesamt)?summe|(?:ins)?gesamt"
_LABEL = re.compile(rf"\b(?:{_WORD})\b", re.IGNORECASE)
_WHOLE_LABEL = re.compile(rf"(?:{_WORD}):?", re.IGNORECASE)
_MAX_LABEL_CHARACTERS = 80
_CLOSING_ROWS = 20
# Labels are sought near both ends of the first columns, so that a table with none costs little.
_END_ROWS = 500
_MAX_COLUMNS = 50
_ROUNDING = 0.005
_MIN_SHARE = 0.7
_MIN_TERMS = 4  # With fewer, small numbers add up by chance.


def find_totals(
    parsed: "ParsedTable",
    is_category: Callable[[str, str], bool] = lambda name, label: False,
    target: NDArray[np.float64] | None = None,
) -> Mask:
    """Mark the subtotals, and a closing total with the footnotes under it.

    `is_category` tells the labels that a model knows as ordinary values of a column. A `target`
    is one more column of numbers.
    """
    columns = parsed.in_context()
    is_total = np.zeros(len(parsed), bool)
    labelled = [rows for cells in columns[:_MAX_COLUMNS] for rows in _labelled(cells, is_category)]
    is_labelled = np.logical_or.reduce([is_total, *labelled])
    amounts = [] if target is None else [target]
    if labelled:
        decimal = parsed.decimal(parsed.columns) or "."
        usable = (c for c in columns[:_MAX_COLUMNS] if c.type.kind in ("number", "text"))
        amounts += [numbers.values for c in usable if (numbers := c.numbers(decimal)).share]

    def add_up(rows: Mask, end: int = len(parsed)) -> bool:
        # Rows with other labels may be totals of another level, or ordinary rows.
        details = (~is_labelled[:end], ~(is_total | rows)[:end])
        return any(_adds_up(a[:end], rows[:end], kept) for a in amounts for kept in details)

    for rows in labelled:
        if add_up(rows):
            is_total |= rows
    if (closing := _closing_row(columns, is_total)) is None:
        return is_total
    # A last row needs no sums, unless its label is also that of ordinary rows.
    row, name, label = closing
    if not is_total[row] and is_category(name, label):
        return is_total
    is_repeated = not is_total[row] and _starts_a_row(columns, label, ~is_total[:row])
    is_total[row:] = not is_repeated or add_up(np.arange(len(parsed)) == row, row + 1)
    return is_total


def _labelled(cells: Cells, is_category: Callable[[str, str], bool]) -> Iterator[Mask]:
    """The rows of each form of label: Total, Total North, and North Total."""

    def form(cell: object) -> int:
        word = type(cell) is str and len(cell) <= _MAX_LABEL_CHARACTERS and _LABEL.search(cell)
        if not word or is_category(cells.name, word.string):
            return 0
        is_first, is_last = (not re.search(r"\w", part) for part in word.string.split(word[0], 1))
        return is_first + 2 * is_last

    rows = cells.rows
    ends = [rows] if len(rows) <= 2 * _END_ROWS else [rows[:_END_ROWS], rows[-_END_ROWS:]]
    if not any(form(cell) for end in ends for cell in cells.within(end).values.distinct or ()):
        return
    values = cells.values.coded()
    forms = np.array([*map(form, values.distinct or ()), 0])[values.array]
    yield from (forms == each for each in np.unique(forms[forms > 0]))


def _adds_up(values: NDArray[np.float64], is_total: Mask, is_detail: Mask) -> bool:
    """Whether most of these totals are the sums of the details above them, or else below them."""
    totals = np.nan_to_num(values[is_total])
    details = np.where(is_detail, np.nan_to_num(values), 0)
    if len(totals) > 1 and np.ptp(totals) == 0 and totals[0] not in (1, 100):
        return False  # Such as the code 3 after each 1 and 2. Shares do add up to a constant.
    # Sorting may have taken the totals far from their rows. Then only an exact sum is evidence.
    n_terms, whole = np.count_nonzero(details), details.sum()
    is_large = abs(whole) > 1_000 or not whole.is_integer()
    if n_terms >= 2 * len(totals) and is_large and np.isclose(totals.sum(), whole, 1e-9, 0):
        return True
    blocks = is_total.cumsum()
    sums, terms, sizes = (
        np.bincount(blocks, weights, len(totals) + 1)
        for weights in (details, details != 0, is_detail)
    )
    for side in (slice(None, -1), slice(1, None)):
        is_sum = np.isclose(sums[side], totals, _ROUNDING, 0) & (terms[side] > 1)
        # One row is its own total, which shows nothing.
        are_most = is_sum.sum() > _MIN_SHARE * np.count_nonzero(sizes[side] > 1)
        if are_most and terms[side][is_sum].sum() >= _MIN_TERMS:
            return True
    return False


def _closing_row(columns: list[Cells], is_total: Mask) -> tuple[int, str, str] | None:
    """The row, column and label of a total that has only averages and footnotes under it."""
    closing = range(len(is_total))[-_CLOSING_ROWS:]
    texts = cache(lambda cells: cells.within(closing).texts())
    for row in reversed(closing[1:]):
        filled = ((c.name, text) for c in columns if (text := texts(c)[row - closing.start]))
        (name, word), *others = list(islice(filled, 2)) or [("", "")]
        if is_total[row] or _WHOLE_LABEL.fullmatch(word):
            return row, name, word
        if others and word.lower() not in ("average", "mean"):
            break
    return None


def _starts_a_row(columns: list[Cells], word: str, is_open: Mask) -> bool:
    for cells in columns:
        texts = cells.within(range(len(is_open))).texts()
        if (texts[is_open] == word).any():
            return True
        if not (is_open := is_open & (texts == "")).any():
            break
    return False
