"""Telling names and sentences from codes, and keeping them for a model."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_PROBED_TEXTS = 500
_MIN_TEXTS, _MIN_WORDS = 30, 20
_FEW_CATEGORIES = 100  # Up to here, texts that repeat are plain categories.
# Below this many rows, a category's spelling says more than its own targets do.
_FEW_ROWS, _MIN_SHARE_RARE = 10, 0.05
TOKEN = re.compile(r"[^\s!-/:-@\[-`{-~]+")


def looks_like_text(levels: Sequence[str], counts: NDArray[np.intp]) -> bool:
    """Whether the distinct texts hold varied words, and enough rows have a rare text."""
    present = np.flatnonzero(counts)
    if len(present) <= min(_FEW_CATEGORIES, counts.sum() / 2):
        return False
    if (
        len(present) < _MIN_TEXTS
        or counts[counts < _FEW_ROWS].sum() < _MIN_SHARE_RARE * counts.sum()
    ):
        return False
    probed = (levels[at][:200] for at in present[:: 1 + len(present) // _PROBED_TEXTS])
    words = [set(filter(_is_word, TOKEN.findall(text))) for text in probed]
    return 2 * sum(map(bool, words)) > len(words) and len(set().union(*words)) >= _MIN_WORDS


def _is_word(token: str) -> bool:
    """Letters with digits among them are a code, except in scripts that use no spaces."""
    if token.isascii():
        return len(token) >= 3 and token.isalpha()
    return any(unicodedata.category(character)[0] == "L" for character in token)


def text_positions(
    levels: Sequence[str], codes: NDArray[np.intp], texts: list[str]
) -> NDArray[np.float64]:
    """Appends the `levels` to `texts`, and returns each cell's position there; NaN if blank."""
    positions = np.where(codes < 0, np.nan, codes + len(texts))
    texts += levels
    return positions
