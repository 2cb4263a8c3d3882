"""What stands in for a value.

A *mark* is what the user names as a blank. A *code* is a number that stands for a blank although
nobody said so, such as -9999. A *qualifier* is text that says something of the value: <0.4, ND.
"""

import datetime as dt
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from starhull.graph import LARGEST
from starhull.tables._codebook import UNSEEN, Codebook, folded, trimmed
from starhull.tables._grammar import is_missing, read_date, read_number
from starhull.tables._values import Floats, Mask, Values, spread_sample, text_of

_BOOLEANS = ("true", "false")
NO_MARK = ""  # Declaring it says that no value is a code for missing.
_NINES = ["9" * count for count in range(1, 11)]
_SIZES = np.array(
    [
        *(nines + end for nines in _NINES for end in ("", "6", "7", "8")),
        *(f"{nines}.{decimals}" for nines in _NINES[:5] for decimals in _NINES[: 7 - len(nines)]),
        *(digit * count for digit in "78" for count in range(2, 11)),
        *(999.25, 32767, 65535, 2147483647),
    ],
    np.float64,
)
# Those with decimals have at most seven digits, so that single precision does not make them whole.
_SIZES = np.union1d(_SIZES, _SIZES[_SIZES % 1 > 0].astype(np.float32))
_CODES = np.r_[_SIZES, -_SIZES, -200, -32768, -2147483648, -666666666]
_DATE_CODES = np.array(
    ["0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "2999-12-31"], "M8[D]"
).astype(np.float64)
# Past these every value looks like a code, as 1e20, 9.96921e36 and 9999-12-31 do.
_HUGE = 9e19
_LAST_DAY = float(np.datetime64("9000-01-01").astype(np.int64))
_MAX_CODES = 4  # Surveys have a few, for answers such as "refused" and "not asked".
_MIN_ROWS = 3  # A code that is not sure must be repeated.
_FREQUENT = 0.02  # Of the rows: too many for a negative number among positive fractions.
_EDGE_VALUES = 6  # The values nearest to a code, which show the usual step between values.
_MANY_VALUES = 10  # With fewer distinct values, their steps say nothing.
_MIN_REST = 5  # The cells that it takes to show a range.
_LEAST_GAP = 7  # So that 9 is no code beside 0, 1 and 2.
_LEAST_GAP_IN_DAYS = 20 * 365
_LIMITS = {"<": "<", "\u2264": "<", "\uff1c": "<", ">": ">", "\u2265": ">", "\uff1e": ">"}
_DIGIT = re.compile(r"\d")
# These count even if they occur once. Any other lone word is more likely a mistake.
_USUAL_WORD = re.compile(r"n[./]?d\.?|tr(ace|\.)?|bdl|blq|<?(lod|l?loq|dl)|notdetected")
_SUMMARY_WORD = re.compile(r"(grand|sub)?totals?:?|sum|mean|average")
_MAX_WORDS = 10  # With more, the words are names and not qualifiers.


class Marks:
    """A cell is marked if it has a mark's text, or is the same number or date: -200.0 is -200.

    `decimal` is the decimal mark of the cells. `Cells` hides the marks in every column.
    `numbers` are the marks that are numbers, and `days` those that are dates, as days since 1970.
    """

    def __init__(self, texts: Sequence[str], decimal: str | None) -> None:
        self._texts, self._decimal = frozenset(texts), decimal or "."
        self.numbers = sorted({n for text in texts if (n := _number(text, ".")) is not None})
        self.days = sorted({day for day in map(_day, texts) if day is not None})

    def __contains__(self, cell: Any) -> bool:
        if type(cell) in (float, int):
            return cell in self.numbers
        if cell is None:
            return False
        if (text := text_of(cell).strip()) in self._texts:
            return True
        if self.days and (day := _day(cell)) is not None:
            return day in self.days
        if not self.numbers:
            return False
        return _number(text, self._decimal if isinstance(cell, str) else ".") in self.numbers

    def hide(self, values: Values) -> Values:
        """The same cells, with the marked ones blank."""
        if values.distinct is None and values.array.dtype.kind in "iuf":
            # A 32-bit -999.9 equals only the mark that is rounded as it was.
            dtype = values.array.dtype if values.array.dtype.kind == "f" else np.float64
            with np.errstate(over="ignore"):
                is_marked = np.isin(values.array, np.array(self.numbers, dtype))
            if values.missing is not None:
                is_marked |= values.missing
            return values._replace(missing=is_marked) if is_marked.any() else values
        if values.kind == "other" or (values.kind == "date" and not self.days):
            return values
        coded = values.coded()
        is_marked = np.array([cell in self for cell in coded.cells], bool)
        if not is_marked.any():
            return values
        rest = coded.keeping(~is_marked)
        if values.distinct is None and values.kind != "number":
            return Values.of_array(values.array, rest.array < 0, values.zone)
        # Text marks among number objects hid their type.
        retyped = Values.of_codes(rest.array, rest.cells)
        return rest._replace(kind=retyped.kind, zone=retyped.zone) if rest.kind == "text" else rest


def _day(cell: Any) -> float | None:
    if (date := read_date(cell)) is None or not date.has_century:
        return None
    month, day = date[1:3] if date.month <= 12 else (date.day, date.month)
    return (dt.date(date.year, month, day) - dt.date(1970, 1, 1)).days + date.seconds / 86400


def _number(text: str, decimal: str) -> float | None:
    """A number that only the other decimal mark can read takes that one."""
    if text.lower() in _BOOLEANS:
        return None
    number = read_number(text, decimal)
    if number is None:
        number = read_number(text, "," if decimal == "." else ".")
    return number if number == number else None


class FarCodes(NamedTuple):
    """The `codes` under `low` or over `high`, and any value whose size is over `limit`."""

    codes: Floats = np.empty(0)
    low: float = -LARGEST
    high: float = LARGEST
    limit: float = LARGEST

    @classmethod
    def outside(cls, low: float, high: float, is_date: bool = False) -> "FarCodes":
        """For a column whose real values have this range."""
        span = high - low
        if is_date:
            gap, limit = max(span / 3, _LEAST_GAP_IN_DAYS), max(_LAST_DAY, high)
            return cls(_DATE_CODES, max(low - gap, -limit), min(high + gap, limit), limit)
        # Values that come near the huge ones, as physical constants do, may well go on past them.
        gap, limit = max(3 * span, _LEAST_GAP), _HUGE if max(-low, high) < 1e14 else LARGEST
        # Among values that are never negative, the sign sets -99 apart however wide they range.
        under_zero = min(0, low - max(min(span, 90), _LEAST_GAP)) if low >= 0 else -limit
        return cls(_CODES, max(low - gap, under_zero), min(high + gap, limit), limit)

    def mark(self, values: ArrayLike) -> Mask:
        is_far = np.less(values, self.low) | np.greater(values, self.high)
        return is_far & (np.isin(values, self.codes) | (np.abs(values) > self.limit))


def find_sure_codes(numbers: Floats, is_date: bool = False) -> list[float]:
    """The codes that one cell is enough to show, as -9999 is among ages. 99 and -9 are not."""
    is_suspect = np.abs(numbers) > (_LAST_DAY if is_date else _HUGE)
    is_suspect |= np.isin(
        numbers, _DATE_CODES if is_date else _CODES[(_CODES <= -99) | (_CODES > 100)]
    )
    is_suspect &= np.isfinite(numbers)
    if not is_suspect.any() or len(rest := numbers[np.isfinite(numbers) & ~is_suspect]) < _MIN_REST:
        return []
    suspects, counts = np.unique(numbers[is_suspect], return_counts=True)
    if np.count_nonzero((np.abs(suspects) > _HUGE) & (counts == 1)) > 1:  # A long tail.
        return []
    codes = suspects[FarCodes.outside(float(rest.min()), float(rest.max()), is_date).mark(suspects)]
    is_plausible = len(codes) <= _MAX_CODES and (is_date or not _are_prices(rest, codes))
    return codes.tolist() if is_plausible else []


def find_missing_codes(numbers: Floats, is_date: bool = False) -> list[float]:
    """The values that stand for a blank, such as -200 or 9999. Most columns have none.

    A code looks like one and lies far outside the other values. Unless it is sure, it is repeated.
    """
    if is_date:
        return find_sure_codes(numbers, is_date)
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers) or not (looks_like_code(numbers.min()) or looks_like_code(numbers.max())):
        return []
    sure = find_sure_codes(numbers)
    values, counts = np.unique(numbers, return_counts=True)
    is_left = ~np.isin(values, sure) | (counts >= _MIN_ROWS)  # Those help to show 98 beside 999.
    values, counts = values[is_left], counts[is_left]
    # A code at the other end would hide how far out these lie, so the high end is tried twice.
    n_high = _count_codes(values[::-1], counts[::-1])
    end = len(values) - n_high
    n_low = _count_codes(values[:end], counts[:end])
    n_high = n_high or _count_codes(values[n_low:][::-1], counts[n_low:][::-1])
    return sorted({*sure, *values[:n_low].tolist(), *values[len(values) - n_high :].tolist()})


def write_code(code: float) -> str:
    """The shortest text that gives the same number back, in double precision or in single."""
    if code.is_integer() and abs(code) < _HUGE:
        return f"{code:.0f}"
    with np.errstate(over="ignore"):
        return str(np.float32(code) if float(np.float32(code)) == code else code)


def looks_like_code(value: float) -> bool:
    return (value < 0 and value.is_integer()) or abs(value) > _HUGE or value in _CODES


def _are_prices(numbers: Floats, codes: Any) -> bool:
    """Such as 999 above 19, 29 and 49."""
    if not all(0 < code < _HUGE for code in codes):
        return False
    highest = np.unique(numbers)[-_EDGE_VALUES:]
    return 2 * sum(f"{value:.7g}".endswith("9") for value in highest) > len(highest)


def _count_codes(values: Floats, counts: NDArray[np.intp]) -> int:
    """How many of the first values are codes. They are distinct, and run inwards from one end."""
    n_codes = 0
    for n in range(1, min(_MAX_CODES, len(values) - 2) + 1):
        code = values[n - 1]
        if not looks_like_code(code) or (counts[n - 1] < _MIN_ROWS and not 0 < code < _HUGE):
            break
        n_rows = int(counts[:n].sum())
        if n_rows >= _MIN_ROWS and _stands_apart(code, n_rows, values[n:], counts[n:]):
            n_codes = n
    return n_codes


def _stands_apart(code: float, n_rows: int, others: Floats, counts: NDArray[np.intp]) -> bool:
    """`others` start with the value that is nearest to the code."""
    edge = others[:_EDGE_VALUES]
    gap, span = abs(edge[0] - code), abs(others[-1] - edge[0])
    step = abs(edge[-1] - edge[0]) / (len(edge) - 1)
    if code < 0 <= edge[0] and len(others) >= _EDGE_VALUES - 1:
        # The sign sets it apart, unless the values run on smoothly past 0.
        is_spike = n_rows > 3 * counts[0] + _MANY_VALUES
        is_among_fractions = (edge % 1).any() and n_rows > _FREQUENT * counts.sum()
        return bool(gap > (1.5 if code == -1 else 2.5) * step or is_spike or is_among_fractions)
    if _are_prices(edge, [code]):
        return False
    if len(others) < _MANY_VALUES:
        return gap > 3 * span
    return gap > span or gap > max(15 * step, span / 5)


def split_qualifier(cell: str) -> tuple[str, str]:
    """Return the value and the qualifier, either of which may be empty."""
    text = cell.strip()
    if not _DIGIT.search(text):
        is_word = not is_missing(text) and read_number(text, ".") is None
        return ("", trimmed(text)) if is_word else (cell, "")
    if limit := _LIMITS.get(text[0]):
        return text[1:].lstrip("= "), limit
    return (text[:-1], ">") if text[-1] == "+" else (cell, "")


def value_of(known: Codebook, cell: str) -> str:
    """A cell whose limit or word is not `known` stays, to be refused."""
    value, qualifier = split_qualifier(cell)
    return value if known[qualifier] != UNSEEN else cell


def qualifier_codes(values: Values, known: Codebook) -> Floats:
    """NaN for a cell that has no qualifier."""
    if values.kind != "text":
        return np.full(len(values.array), np.nan)
    return values.map(lambda c: known[split_qualifier(c)[1] if type(c) is str else ""], np.nan)


def find_qualifiers(values: Values, header: str) -> list[str]:
    """The limits, and the few words that repeat, each in its commonest spelling."""
    probed = [str(cell) for cell in spread_sample(values.cells)]
    # Columns of names and codes are spared a pass over all their cells.
    n_names = sum(text[:1].isalpha() and not read_date(text) for text in probed)
    if values.kind != "text" or n_names > len(probed) / 2 + _MAX_WORDS:
        return []
    spellings: Counter[str] = Counter()
    for cell, count in zip(values.cells, np.bincount(values.array + 1)[1:].tolist(), strict=True):
        if type(cell) is str and (qualifier := split_qualifier(cell)[1]):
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
        and not (key == folded(header) or _SUMMARY_WORD.fullmatch(key))
    ]
    return sorted(qualifiers) if len(commonest) <= _MAX_WORDS else []


def has_limits(values: Values) -> bool:
    """Whether some cell is such as <5. The 3+ of a short scale does not count."""
    return any(str(cell).lstrip()[:1] in _LIMITS for cell in values.cells)
