"""The hashed n-grams of texts, in NumPy alone. Model files rely on every detail here."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from starhull._runtime import raise_if_late

# The first two ignore most punctuation, and serve only the files that hold them.
ANALYZERS = ("words", "characters", "words and signs", "characters and signs")
_CHARACTER_SIZES = (3, 4, 5)
_CHARACTERS_AT_ONCE = 2**17
UNKNOWN, SPACE, LETTER, SINGLE = range(4)
_KINDS = np.zeros((2, 0x110000), np.int8)  # Without signs, and with them.
# Punctuation that only separates, with the marks that choose how an emoji is drawn.
_SEPARATORS = ".,'\"\u060c\u3001\u3002\ufe0e\ufe0f"
_EMOJI = range(0x1F000, 0x1FB00)  # Python's own tables lack the latest.
# Thai and Lao, Myanmar, Khmer, kana and Han, which put no spaces between words.
_UNSPACED = (
    (0x0E00, 0x0EFF),
    (0x1000, 0x109F),
    (0x1780, 0x17FF),
    (0x3040, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x323AF),
)
BASE = 0x9E3779B97F4A7C15  # Odd, so that it has an inverse modulo 2**64.
_LOW_BITS = np.uint64(2**32 - 1)


class Ngrams(NamedTuple):
    """A sparse matrix by column: `keys[j]` is in `texts[starts[j]:starts[j + 1]]`.

    `keys` ascend. Each entry's `frequencies` is 1 plus the logarithm of its count.
    """

    keys: np.ndarray
    starts: np.ndarray
    texts: np.ndarray
    frequencies: np.ndarray


def count_ngrams(texts: Sequence[str], analyzer: str, max_length: int) -> Ngrams:
    """Words and pairs of words, or runs of 3 to 5 characters, in the start of each text."""
    find = _word_hashes if analyzer.startswith("words") else _character_hashes
    entries = [np.empty(0, np.uint64)]
    for codes, owners in _batches(texts, max_length):
        raise_if_late()
        for hashes, text_ids in find(codes, learn_kinds(codes, analyzer), owners):
            entries.append(_mix(hashes) >> np.uint64(33) << np.uint64(32) | text_ids)
    ordered = np.concatenate(entries)
    del entries
    ordered.sort()
    bounds = _run_bounds(ordered)
    ordered = ordered[bounds[:-1]]
    keys = (ordered >> np.uint64(32)).astype(np.int32)
    starts, frequencies = _run_bounds(keys), 1 + np.log(np.diff(bounds))
    return Ngrams(keys[starts[:-1]], starts, (ordered & _LOW_BITS).astype(np.int32), frequencies)


def normalized(texts: Sequence[str], max_length: int) -> list[str]:
    """The start of each text, in lower case and between two spaces."""
    return [f" {unicodedata.normalize('NFKC', text[:max_length]).casefold()} " for text in texts]


def code_points(texts: Sequence[str]) -> np.ndarray:
    return np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")


def _batches(texts: Sequence[str], max_length: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The code points of some normalized texts, and the text of each."""
    plain = normalized(texts, max_length)
    lengths = np.fromiter(map(len, plain), np.intp, len(plain))
    bounds = _run_bounds(np.cumsum(lengths) // _CHARACTERS_AT_ONCE).tolist()
    for low, high in pairwise(bounds):
        owners = np.repeat(np.arange(low, high, dtype=np.uint64), lengths[low:high])
        yield code_points(plain[low:high]), owners


def known_kinds(analyzer: str) -> np.ndarray:
    """The kind of each code point. It is filled as characters are met, which is safe in threads."""
    return _KINDS[int(analyzer.endswith("signs"))]


def learn_kinds(codes: np.ndarray, analyzer: str) -> np.ndarray:
    """Each character's kind."""
    kinds, kind_of = known_kinds(analyzer), _kind_of_sign if analyzer.endswith("signs") else _kind
    for code in np.unique(codes[kinds[codes] == UNKNOWN]).tolist():
        kinds[code] = kind_of(code)
    return kinds[codes]


def _kind_of_sign(code: int) -> int:
    """Punctuation is a word by itself too, so that an emoticon is a pair of words."""
    category = unicodedata.category(chr(code))
    if chr(code) in _SEPARATORS or category in ("Pd", "Pi", "Pf"):  # Dashes and quotes.
        return SPACE
    return SINGLE if category[0] in "PS" or code in _EMOJI else _kind(code)


def _kind(code: int) -> int:
    """Marks count as letters, since Indic vowels are marks. A symbol is a word by itself."""
    category = unicodedata.category(chr(code))[0]
    if category in "LMN":
        return SINGLE if any(low <= code <= high for low, high in _UNSPACED) else LETTER
    return SINGLE if chr(code) in "!?" or (category == "S" and chr(code) != "|") else SPACE


def _word_hashes(
    codes: np.ndarray, kinds: np.ndarray, owners: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A word's hash is the sum of its characters, times the powers of the base from 0 up."""
    is_joined = np.append((kinds[:-1] == LETTER) & (kinds[1:] == LETTER), False)
    firsts = np.flatnonzero((kinds != SPACE) & ~np.roll(is_joined, 1))
    lasts = np.flatnonzero((kinds != SPACE) & ~is_joined)
    sums = np.cumsum(codes * _powers(BASE, len(codes)))
    unshift = _powers(pow(BASE, -1, 2**64), len(codes))
    words, text_ids = (sums[lasts] - sums[firsts - 1]) * unshift[firsts], owners[firsts]
    yield words, text_ids
    is_pair = text_ids[:-1] == text_ids[1:]
    yield (_mix(words[:-1]) + words[1:])[is_pair], text_ids[1:][is_pair]


def _character_hashes(
    codes: np.ndarray, kinds: np.ndarray, owners: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Whatever stands between two words counts as one space."""
    is_space = kinds == SPACE
    is_kept = np.append(True, ~(is_space[1:] & is_space[:-1] & (owners[1:] == owners[:-1])))
    hashes = characters = np.where(is_space, 32, codes)[is_kept].astype(np.uint64)
    owners = owners[is_kept]
    for size in range(2, _CHARACTER_SIZES[-1] + 1):
        hashes = hashes[:-1] * np.uint64(BASE) + characters[size - 1 :]
        if size in _CHARACTER_SIZES:
            is_inside = owners[: len(hashes)] == owners[size - 1 :]
            yield hashes[is_inside], owners[size - 1 :][is_inside]


def _powers(base: int, count: int) -> np.ndarray:
    factors = np.full(count, base, np.uint64)
    factors[0] = 1
    return np.cumprod(factors)


def _mix(hashes: np.ndarray) -> np.ndarray:
    """Spreads every bit over the high ones."""
    hashes = hashes * np.uint64(BASE)
    return (hashes ^ (hashes >> np.uint64(32))) * np.uint64(BASE)


def _run_bounds(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and where the last ends."""
    is_bound = np.ones(len(values) + 1, bool)
    is_bound[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(is_bound)
