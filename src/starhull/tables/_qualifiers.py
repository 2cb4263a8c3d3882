"""Text among numbers or dates that says something of the value: <0.4, 90+, ND, trace."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from starhull.tables._cells import Cells
from starhull.tables._codebook import UNSEEN, Codebook, folded, trimmed
from starhull.tables._column_reading import ColumnReading
from starhull.tables._features import NEITHER, QUALIFIER, Feature
from starhull.tables._grammar import is_missing, read_date, read_number
from starhull.tables._values import spread_sample

_LIMITS = {"<": "<", "\u2264": "<", "\uff1c": "<", ">": ">", "\u2265": ">", "\uff1e": ">"}
_DIGIT = re.compile(r"\d")
# These count even if they occur once. Any other lone word is more likely a mistake.
_USUAL_WORD = re.compile(r"n[./]?d\.?|tr(ace|\.)?|bdl|blq|<?(lod|l?loq|dl)|notdetected")
_SUMMARY_WORD = re.compile(r"(grand|sub)?totals?:?|sum|mean|average")
_MAX_WORDS = 10


def split_qualifier(cell: str) -> tuple[str, str]:
    """Return the value and the qualifier, either of which may be empty."""
    text = cell.strip()
    if not _DIGIT.search(text):
        is_word = not is_missing(text) and read_number(text, ".") is None
        return ("", trimmed(text)) if is_word else (cell, "")
    if limit := _LIMITS.get(text[0]):
        return text[1:].lstrip("= "), limit
    return (text[:-1], ">") if text[-1] == "+" else (cell, "")


def qualifier_of(cell: str) -> str:
    return split_qualifier(cell)[1]


def value_of(known: Codebook, cell: str) -> str:
    """A cell whose limit or word is not `known` stays, to be refused."""
    value, qualifier = split_qualifier(cell)
    return value if known[qualifier] != UNSEEN else cell


def qualifier_codes(cells: Cells, known: Codebook) -> NDArray[np.float64]:
    if cells.values.kind != "text":
        return np.full(len(cells.rows), np.nan)
    return cells.values.map(lambda c: known[qualifier_of(c) if type(c) is str else ""], np.nan)


def find_qualifiers(cells: Cells, used: NDArray[np.bool_]) -> list[str]:
    """The limits, and the few words that repeat, each in its commonest spelling."""
    values = cells.values
    distinct = values.cells if values.kind == "text" else []
    probed = [str(cell) for cell in spread_sample(distinct)]
    # Columns of names and codes are spared a pass over all their cells.
    n_names = sum(text[:1].isalpha() and not read_date(text) for text in probed)
    if not distinct or n_names > len(probed) / 2 + _MAX_WORDS:
        return []
    counts = np.bincount(values.array[used] + 1, minlength=len(distinct) + 1)[1:].tolist()
    spellings: Counter[str] = Counter()
    for cell, count in zip(distinct, counts, strict=True):
        if count and type(cell) is str and (qualifier := qualifier_of(cell)):
            spellings[qualifier] += count
    totals: Counter[str] = Counter()
    commonest: dict[str, str] = {}
    for qualifier, count in spellings.most_common():
        totals[key := folded(qualifier)] += count
        commonest.setdefault(key, qualifier)
    qualifiers = [
        qualifier
        for key, qualifier in commonest.items()
        if (totals[key] > 1 or key in _LIMITS or _USUAL_WORD.fullmatch(key))
        and not (key == folded(cells.name) or _SUMMARY_WORD.fullmatch(key))
    ]
    return sorted(qualifiers) if len(commonest) <= _MAX_WORDS else []


def has_limits(cells: Cells) -> bool:
    """Whether some cell is such as <5. The 3+ of a short scale does not count."""
    return any(str(cell).lstrip()[:1] in _LIMITS for cell in cells.values.cells)


def read_qualified(
    cells: Cells,
    used: NDArray[np.bool_],
    qualifiers: list[str],
    read: Callable[[Cells], ColumnReading | None],
) -> ColumnReading | None:
    """`read` takes the values alone. A limit counts as its number, and a word as a blank."""
    known = Codebook(qualifiers)
    reading = read(cells.rewritten(partial(value_of, known)))
    if reading is None or reading.values is None:
        return None
    first, *others = reading.features
    categories = Feature(cells.name, [NEITHER, *qualifiers], part=QUALIFIER)
    codes = np.nan_to_num(qualifier_codes(cells, known)[used] + 1)
    return reading._replace(
        words=f"{reading.words}, with a category for {', '.join(map(repr, qualifiers))}",
        features=[replace(first, qualifiers=qualifiers), *others, categories],
        values=np.column_stack([reading.values, codes]),
    )
