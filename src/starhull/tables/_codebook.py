"""Which category a cell is, although formats and people spell one value in several ways."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from starhull.tables._grammar import read_date, read_number, read_seconds

UNSEEN = -1
ANSWERS = {"yes": 1, "no": 0, "y": 1, "n": 0, "true": 1, "false": 0, "1": 1, "0": 0}
_REMEMBERED_SPELLINGS = 2**12  # So that a service that runs for long does not grow.
# The space in 1 1/2 is part of the value.
_SPACES = re.compile(r"(?<!\d)\s|\s(?!\d)|[\u200b\ufeff]")
_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
# Bytes as Python writes them, or else DuckDB. A schema or a CSV file may hold them so.
_BYTES = re.compile(
    r"""b(['"])((?:[^\\]|\\[\\'tnr]|\\x[0-9a-f]{2})*)\1|[^\\]*(?:\\x[0-9A-F]{2}[^\\]*)+"""
)


class Codebook(dict[str | None, float]):
    """Maps a cell to the index of its category, to NaN if it is blank, or to UNSEEN.

    A cell that is no category as typed takes the only one of the same value, or else the only one
    that differs from it just in case, spaces or Unicode form. If the categories are just a yes and
    a no, any way to write those will do.
    """

    def __init__(self, categories: Sequence[str]) -> None:
        self._exact = {text: float(code) for code, text in enumerate(categories)}
        self._by_key: dict[Callable[[str], object], dict[object, float]] = {}
        self[None] = np.nan

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        """A pickled model must not carry the cells that it has been asked about."""
        return Codebook, (list(self._exact),)

    def _unique_codes(self, key_of: Callable[[str], object]) -> dict[object, float]:
        """The code for each key that only one category has."""
        if key_of not in self._by_key:
            uses = Counter(keys := list(map(key_of, self._exact)))
            self._by_key[key_of] = {key: float(i) for i, key in enumerate(keys) if uses[key] == 1}
        return self._by_key[key_of]

    def __missing__(self, cell: str) -> float:
        text = trimmed(cell)
        code = self._exact.get(text, UNSEEN) if text else np.nan
        is_yes_or_no = len(self._exact) == 2 and self._unique_codes(answer_of).keys() == {0, 1}
        for key_of in (_category_meaning, folded, *[answer_of] * is_yes_or_no):
            if code == UNSEEN:
                code = self._unique_codes(key_of).get(key_of(text), UNSEEN)
        if len(self) < len(self._exact) + _REMEMBERED_SPELLINGS:
            self[cell] = code
        return code


def trimmed(cell: str) -> str:
    """Return the form in which a category is kept."""
    return unicodedata.normalize("NFC", cell.strip())


def folded(text: str) -> str:
    """Without the differences of case, spaces and Unicode form."""
    return _SPACES.sub("", unicodedata.normalize("NFKC", text).casefold())


def _category_meaning(text: str) -> object:
    """Formats also write one time in several ways, such as 14:30 and 14:30:00."""
    if text.removeprefix("-")[:1].isdigit() and (":" in text or " day" in text):
        if (seconds := read_seconds(text)) is not None:
            return "time", seconds
        if (date := read_date(text)) and not date.is_open:
            return str(date)
    if match := _INTERVAL.fullmatch(text):  # pandas writes (0, 3] as (0.0, 3.0] beside a blank.
        return tuple(map(meaning, match.groups()))
    if match := _BYTES.fullmatch(text):
        text = trimmed(_unescaped(match[2] or text))
    return meaning(text)


def answer_of(text: str) -> int | None:
    """1 for yes, y, true and 1, and 0 for their opposites."""
    key = meaning(text.strip().lower())
    return ANSWERS.get(key) if isinstance(key, str) else int(key) if key in (0, 1) else None


def is_finite_number(cell: object) -> bool:
    return (number := read_number(cell, ".")) is not None and math.isfinite(number)


def meaning(text: str) -> str | Decimal:
    """Return what survives a change of format: 1, 1.0, 01, true and True are all 1."""
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text.lower(), text))
    except InvalidOperation:
        return text
    return number if number.is_finite() else text


def _letters(text: str) -> str:
    return re.sub(r"\s|\.$", "", folded(text))


def lookalikes(
    labels: Iterable[Any], key_of: Callable[[str], object] = _letters
) -> Iterator[tuple[Any, Any]]:
    """Yield pairs of labels that may be one label typed in two ways."""
    first: dict[object, Any] = {}
    for label in labels:
        if (other := first.setdefault(key_of(str(label)), label)) != label:
            yield other, label


def _unescaped(text: str) -> str:
    """Return bytes that were written with escapes as the text they hold, if they are UTF-8."""
    try:
        return text.encode("ascii").decode("unicode_escape").encode("latin-1").decode()
    except UnicodeError:
        return text
