"""The look that all plots share: colours, labels, ticks and fonts. Nothing here touches pyplot."""

import textwrap
from collections.abc import Iterable
from functools import cache
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from starhull.report._text import one_line

BLUE = "#2458a6"
ORANGE = "#d9730d"
GREY = "#8a94a3"
DARK_GREY = "#586375"
SHIPPED: dict[str, Any] = {"marker": "*", "ms": 15, "ls": "", "color": ORANGE, "mec": "white"}
REFERENCE: dict[str, Any] = {"color": GREY, "lw": 1, "ls": "--"}
THRESHOLD: dict[str, Any] = REFERENCE | {"color": ORANGE}
# Users' text stays text: a $ in it starts no formula.
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_MAX_LINES = 3
_MAX_WIDTH_OF_THREE = 25  # Of the longest label, for three to a line of a legend.


def note(ax: Axes, text: str, point: Any, offset: tuple[float, float], **style: Any) -> None:
    ax.annotate(text, point, offset, textcoords="offset points", size="small", **_PLAIN, **style)


def legend(ax: Axes) -> None:
    handles, labels = ax.get_legend_handles_labels()
    is_short = max(map(text_width, labels)) <= _MAX_WIDTH_OF_THREE
    drawn = ax.legend(
        handles,
        [wrap(label, 28) for label in labels],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3 if is_short else 2,
        frameon=False,
        fontsize="small",
        borderaxespad=0.1,
        borderpad=0.2,
        handlelength=1.4,
        handletextpad=0.4,
        columnspacing=1,
    )
    for text in drawn.get_texts():
        text.set(**_PLAIN)


def finish(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set_xlabel(wrap(x_label, 56), **_PLAIN)
    ax.set_ylabel(wrap(y_label, 34), **_PLAIN)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(alpha=0.25, lw=0.6)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        shorten_ticks(axis)


def shorten_ticks(axis: Axis) -> None:
    """Write ticks such as 250k, with no offset or exponent left in a corner to be missed.

    An axis of years, or of other numbers that are small or not round, has them in full.
    """

    def label(value: float, _: object) -> str:
        ticks = np.abs(axis.get_majorticklocs())
        if ticks.max(initial=0) >= 1e4 and not (ticks[ticks >= 1e3] % 100).any():
            for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
                if size <= abs(value) < 1e3 * size:
                    return f"{value / size:.10g}{suffix}"
        return f"{value + 0.0:.10g}"

    axis.set_major_formatter(label)


def text_width(text: str) -> int:
    """In Latin letters, of which a Chinese or Japanese one takes two."""
    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def wrap(text: str, max_width: int) -> str:
    """On lines of about that width. Only what would fill over three of them loses its middle."""
    text = one_line(text)
    letters = max(1, max_width * len(text) // max(1, text_width(text)))
    if len(text) > _MAX_LINES * letters:
        text = f"{text[: (_MAX_LINES - 1) * letters - 1]}…{text[-letters:]}"
    # A name such as total_day_minutes breaks after an underscore, as words do after a space.
    lines = textwrap.wrap(
        text.replace("_", "_\t"), letters + 1, expand_tabs=False, replace_whitespace=False
    )
    return "\n".join(lines).replace("\t", "")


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
            if letters := lacking & _letters(findfont(FontProperties(family=[family]))):
                families.append(family)
                lacking -= letters
        text.set_fontfamily(families)
        text.set_text(words.translate({code: ascii(chr(code))[1:-1] for code in lacking}))


def _is_regular(entry: Any) -> bool:
    # Matplotlib's own last resort has a box for every letter, and its TeX fonts are not Unicode.
    is_special = entry.name.startswith(("Last Resort", "cm"))
    return entry.style == "normal" and entry.weight == 400 and not is_special


@cache
def _letters(path: str) -> frozenset[int]:
    return frozenset(get_font(path).get_charmap())
