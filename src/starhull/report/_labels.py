"""Keeps users' text as text in a plot."""

from collections.abc import Iterable
from functools import cache
from typing import Any
from unicodedata import east_asian_width

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text

from starhull.report._text import one_line

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def capital(words: str) -> str:
    return words[:1].upper() + words[1:]


def width(text: str) -> int:
    """In Latin letters, of which a Chinese or Japanese one takes two."""
    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def short(text: str, most: int) -> str:
    """On one line of about that width. The middle goes, as names often differ at the end."""
    text = one_line(text)
    if width(text) <= most:
        return text
    letters = most * len(text) // width(text)
    return f"{text[: letters - letters // 3 - 1]}…{text[-(letters // 3) :]}"


def find_fonts(texts: Iterable[Text]) -> None:
    """Add installed fonts for the letters that a text's own lacks, and escape what none has."""
    for text in texts:
        words, font = text.get_text(), text.get_fontproperties()
        if words.isascii():
            continue
        lacking = set(map(ord, words)) - _letters(findfont(font))
        families = list(font.get_family())
        for family in sorted({entry.name for entry in fontManager.ttflist if _is_regular(entry)}):
            if not lacking:
                break
            if found := lacking & _letters(findfont(FontProperties(family=[family]))):
                families.append(family)
                lacking -= found
        text.set_fontfamily(families)
        text.set_text(words.translate({code: ascii(chr(code))[1:-1] for code in lacking}))


def _is_regular(entry: Any) -> bool:
    # Matplotlib's own last resort has a box for every letter, and its TeX fonts are not Unicode.
    is_special = entry.name.startswith(("Last Resort", "cm"))
    return entry.style == "normal" and entry.weight == 400 and not is_special


@cache
def _letters(path: str) -> frozenset[int]:
    return frozenset(get_font(path).get_charmap())
