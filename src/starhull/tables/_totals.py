"""Find the rows that add up other rows. A label or a size proposes one, and the sums decide."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError
from starhull.tables._cells import Cells
from starhull.tables._grammar import read_number
from starhull.tables._values import Floats, Mask

_WORD = r"(?:(?:grand|sub)[ -]?)?totals?|sum|(?:zwischen|gesamt)?summe|(?:ins)?gesamt"
_LABEL = re.compile(rf"\b(?:{_WORD})\b", re.IGNORECASE)
_WHOLE_LABEL = re.compile(rf"(?:{_WORD}):?", re.IGNORECASE)
# These are often ordinary labels too, so they only cast doubt on rows that do not quite add up.
_VAGUE_LABEL = re.compile(r"(all|overall|world|both|ensemble|_t|tota\w+|[合総总][計计数])\b", re.I)
_MAX_LABEL_CHARACTERS = 80  # A longer cell is prose.
_CLOSING_ROWS = 20  # The most that a closing total and its footnotes take.
_WINDOW = 500  # Rows.
SEARCHED_COLUMNS = 50  # The first ones, so that a wide table costs no more.
_MAX_LABEL_COLUMNS = 10
_SEARCHED_ROWS = 10_000  # Of further columns of amounts, after the last.
_ROUNDING = 0.005  # How far a rounded total may be from its sum, as a share of it.
_MIN_SHARE = 0.7  # Of the totals, those that must add up.
_MIN_TERMS = 4  # With fewer, small numbers add up by chance.
_MIN_TERMS_UNNAMED = 10  # With no label such as Total, the sums are the only evidence.
_MIN_DIGITS_UNNAMED = 5  # That agree, in all the totals together.


@np.errstate(over="ignore", invalid="ignore")
def find_totals(
    columns: list[Cells],
    find_decimal: Callable[[], str | None],
    is_category: Callable[[str, str], bool],
    target: Floats | None,
) -> Mask:
    """See `ParsedTable.find_totals`. The decimal mark is sought only if it is needed."""
    every = columns[0].rows
    windows = [every] if len(every) <= 4 * _WINDOW else [every[:_WINDOW], every[-_WINDOW:]]
    within = cache(lambda cells, rows: cells if rows == every else cells.within(rows))
    kinds = {cells: within(cells, windows[0]).values.kind for cells in columns[:SEARCHED_COLUMNS]}
    usable = [cells for cells, kind in kinds.items() if kind in ("number", "text")]
    labelling = [c for c in usable if kinds[c] == "text" or within(c, windows[0]).blanks().any()]
    decimal = cache(lambda: find_decimal() or ".")
    numbers = cache(lambda cells: cells.numbers(decimal()).values)

    def amounts() -> Iterator[Floats]:
        yield from [] if target is None else [target]
        for cells in reversed(usable):
            if within(cells, windows[0]).numbers(decimal()).share > 0.5:
                yield numbers(cells)

    searched = []
    if labelling and len(every) > _MIN_TERMS_UNNAMED:
        searched = list(islice(filter(_is_varied, amounts()), 1 + _SEARCHED_ROWS // len(every)))
    # Labels are sought at both ends of a long table, and around its largest amount.
    for amount in searched[: len(windows) - 1]:
        windows.append(every[max(0, int(np.nanargmax(abs(amount))) - _WINDOW // 2) :][:_WINDOW])
    parts = {cells: [within(cells, rows) for rows in windows] for cells in labelling}
    named = [(c, rows) for c in labelling for rows in _named_totals(c, parts[c], is_category)]
    is_total = np.zeros(len(every), bool)
    is_named = np.logical_or.reduce([is_total, *(rows for _, rows in named)])

    def add_up(cells: Cells, rows: Mask, among: Iterable[Floats], has_name: bool = True) -> bool:
        # Rows with other labels may be totals of another level, or ordinary rows.
        codes = cells.values.coded().array
        subsets = [~is_total, *[rows | ~is_named] * bool((is_named & ~rows).any())]
        return any(_adds_up(a[s], rows[s], codes[s], has_name) for a in among for s in subsets)

    for cells, rows in named:
        is_total |= rows & add_up(cells, rows, amounts())
    for cells, label, rows in _large_rows(parts, searched, is_category):
        is_total |= rows & add_up(cells, rows, searched, has_name=False)
        named += [(cells, rows)] if _VAGUE_LABEL.match(label) else []
    if closing := _closing_row(columns, is_total):
        # A last row needs no sums, unless its label is also that of ordinary rows.
        row, cells, label = closing
        if is_total[row] or not is_category(cells.name, label):
            is_repeated = not is_total[row] and _starts_a_row(columns, label, ~is_total[:row])
            is_last = np.arange(len(every)) == row
            is_total[row:] = not is_repeated or add_up(cells, is_last, amounts())
    for cells, rows in named:
        if any(_is_near_sum(a[rows & ~is_total], a[~rows & ~is_total]) for a in amounts()):
            raise InputError(
                f"{cells.first(rows & ~is_total)} seems to mark totals, but their numbers are only "
                "near the sums of the other rows. Delete such rows if they are totals, or give "
                "them another label if they are not."
            )
    return is_total


def _is_varied(values: Floats) -> bool:
    """Flags, codes and the levels of a design add up by chance."""
    return len(np.unique(values[:_WINDOW])) > _MIN_TERMS_UNNAMED


def _named_totals(
    cells: Cells, parts: list[Cells], is_category: Callable[[str, str], bool]
) -> Iterator[Mask]:
    """The rows of each form of label: Total, Total North, and North Total."""

    def form(cell: object) -> int:
        word = type(cell) is str and len(cell) <= _MAX_LABEL_CHARACTERS and _LABEL.search(cell)
        if not word or is_category(cells.name, word.string):
            return 0
        is_first, is_last = (not re.search(r"\w", part) for part in word.string.split(word[0], 1))
        return is_first + 2 * is_last

    if not any(form(cell) for part in parts for cell in part.values.cells):
        return
    forms = cells.values.map(form, 0)
    yield from (forms == each for each in np.unique(forms[forms > 0]))


def _large_rows(
    parts: dict[Cells, list[Cells]], amounts: list[Floats], is_category: Callable[[str, str], bool]
) -> list[tuple[Cells, str, Mask]]:
    """The labels, blank ones too, whose few rows hold much of an amount. The commonest is first."""
    proposed: list[tuple[Cells, str, Mask]] = []
    for cells in islice(parts, _MAX_LABEL_COLUMNS):
        labels = set()
        for part in parts[cells]:
            values, rows = part.values.coded(), part.rows
            row_shares = np.bincount(values.array + 1) / len(rows)
            # In a sorted table, one label may fill the window.
            least = np.where(row_shares < 1, np.maximum(0.3, 1.3 * row_shares), 0)
            for amount in amounts:
                sums = np.bincount(
                    values.array + 1, np.fmax(abs(amount[rows.start : rows.stop]), 0)
                )
                codes = np.flatnonzero(sums > least * sums.sum())
                labels |= {values.cells[code - 1] if code else "" for code in codes}
        for label in sorted({label.strip() for label in labels if type(label) is str}):
            if not label:
                proposed.append((cells, label, cells.blanks()))
            elif read_number(label, ".") is None and not is_category(cells.name, label):
                proposed.append((cells, label, cells.texts() == label))
    return sorted(proposed, key=lambda each: -np.count_nonzero(each[2]))


def _adds_up(values: Floats, is_total: Mask, codes: NDArray[np.intp], has_name: bool) -> bool:
    """Whether most of these totals are sums. Without a name such as Total, more must agree."""
    totals, details = np.nan_to_num(values[is_total]), np.nan_to_num(values[~is_total])
    n_terms, whole = np.count_nonzero(details), details.sum()
    min_terms = _MIN_TERMS if has_name else _MIN_TERMS_UNNAMED
    if not totals.any() or n_terms < (2 if has_name else max(min_terms, 1.5 * len(totals))):
        return False
    if len(totals) > 1 and np.ptp(totals) == 0 and not (has_name and totals[0] in (1, 100)):
        return False  # Such as the code 3 after each 1 and 2. Shares do add up to a constant.
    # Sorting may have taken the totals far from their rows. Then only an exact sum is evidence.
    is_large = abs(whole) > (1_000 if has_name else 10_000) or not whole.is_integer()
    if n_terms >= 2 * len(totals) and is_large and np.isclose(totals.sum(), whole, 1e-9, 0):
        return True
    unit, sizes = float((details % 1 == 0).all()), np.abs(totals)
    # A row belongs to the next total, or to the last. Or, as in a table by year, sex and age, the
    # first row of each label belongs to the first total, and so on.
    above, order = is_total.cumsum()[~is_total], np.argsort(codes[~is_total], kind="stable")
    ranks, ordered = np.empty_like(order), codes[~is_total][order]
    ranks[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    for owners in (above + 1, above, ranks + 1):
        sums, terms, blanks = (
            np.bincount(owners, weights, len(totals) + 1)[1 : len(totals) + 1]
            for weights in (details, details != 0, np.isnan(values[~is_total]))
        )
        # Published counts are each rounded, or moved by one, on their own.
        slack = np.clip(unit * (1 + np.sqrt(terms)), _ROUNDING * sizes, 10 * _ROUNDING * sizes)
        gaps, can_show = np.abs(sums - totals), terms > 1  # One row is its own total.
        is_sum = (gaps < slack) & can_show
        is_suppressed = can_show & ~is_sum & ((blanks > 0) | np.isnan(values[is_total]))
        n_needed = _MIN_SHARE * (can_show.sum() - min(is_suppressed.sum(), can_show.sum() / 2))
        digits = -np.log10(np.maximum(gaps, unit)[is_sum] / sizes[is_sum] + 1e-7).sum()
        # Chance seldom gives a row that dwarfs every other. It does if some rows may be left out.
        digits += 2 * np.log10(max(1, sizes.max() / np.abs(details).max()))
        digits -= 2 * ((n_summed := terms[is_sum].sum()) < n_terms)
        is_enough = n_summed >= min_terms and (has_name or digits >= _MIN_DIGITS_UNNAMED)
        if is_enough and is_sum.sum() > n_needed:
            return True
    return False


def _is_near_sum(totals: Floats, details: Floats) -> bool:
    totals, details = totals[totals > 0], details[~np.isnan(details)]
    if not (len(totals) and _is_varied(details) and details.min() >= 0):
        return False
    is_large = np.median(totals) > 1.7 * np.median(details[details > 0])
    return bool(is_large and _MIN_SHARE < totals.sum() / details.sum() < 2)


def _closing_row(columns: list[Cells], is_total: Mask) -> tuple[int, Cells, str] | None:
    """The row, column and label of a total that has only averages and footnotes under it."""
    closing = range(len(is_total))[-_CLOSING_ROWS:]
    texts = cache(lambda cells: cells.within(closing).texts())
    for row in reversed(closing[1:]):
        filled = ((c, text) for c in columns if (text := texts(c)[row - closing.start]))
        (cells, word), *others = list(islice(filled, 2)) or [(columns[0], "")]
        if is_total[row] or _WHOLE_LABEL.fullmatch(word):
            return row, cells, word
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
