"""Fonts for the letters of any script, in plots that are not drawn as SVG."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text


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
