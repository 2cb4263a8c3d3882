"""A plot as SVG to stand inside a page."""

import io
import re
import warnings
from collections.abc import Callable
from threading import Lock
from typing import Any

from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure

_INCHES = 4.9, 3.4
_STYLE = {
    "svg.fonttype": "none",  # Text stays text, and the browser finds a font for any script.
    "font.size": 10.5,
    "text.color": "#1c2533",
    "axes.edgecolor": "#b4bcc8",
    "axes.labelcolor": "#4b5565",
    "axes.labelsize": 10,
    "xtick.color": "#b4bcc8",
    "ytick.color": "#b4bcc8",
    "xtick.labelcolor": "#4b5565",
    "ytick.labelcolor": "#4b5565",
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_SETTINGS = Lock()  # Matplotlib has one set of them, which is put back after each plot.


def inline_svg(title: str, draw: Callable[..., None], *arguments: Any) -> Markup:
    """Call `draw(axes, *arguments)`. Plots with different titles share no id."""
    settings: Any = ["default", _STYLE | {"svg.hashsalt": title}]
    with _SETTINGS, style.context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(figsize=_INCHES, layout="constrained")
        draw(figure.add_subplot(), *arguments)
        drawn = io.StringIO()
        figure.savefig(drawn, format="svg", transparent=True, metadata=_NO_METADATA)
    # Matplotlib escapes every < in a text, so these patterns meet only its own tags.
    body = re.split(r"<svg[^>]*>", drawn.getvalue(), maxsplit=1)[1]
    body = re.sub(r'<style.*?</style>|(?<=<g) id="[^"]*"', "", body)
    opening = Markup('<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">')
    return opening.format(*(72 * side for side in _INCHES), title) + Markup(body)
