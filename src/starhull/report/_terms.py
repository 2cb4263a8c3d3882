"""A family's coefficients or curves, for the terminal and the page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.text import Text

from starhull.losses import has_log_link
from starhull.model import Summary, positive_class
from starhull.report._terminal import new_table, print_table, say
from starhull.report._text import one_line
from starhull.solvers import Curve, aligned

_POINTS_SHOWN = 7


def effect_words(summary: Summary, classes: Sequence[Any] | None) -> str:
    """What a curve adds to. With more than two classes, each curve names its own."""
    if classes and len(classes) > 2:
        return "log-odds"
    if classes:
        positive = positive_class(classes, summary.positive)
        return f"log-odds of {one_line(str(classes[1 if positive is None else positive]))}"
    return (
        "log of the prediction"
        if summary.log_target or has_log_link(summary.loss)
        else "prediction"
    )


def by_size(summary: Summary) -> list[Curve]:
    return sorted(summary.curves, key=lambda curve: -float(np.std(curve.effects)))


def curve_cells(curve: Curve) -> list[tuple[str, str]]:
    """Every category, or a few evenly spaced quantiles, and then a blank."""
    count = len(curve.labels)
    shown = np.linspace(0, count - 1, min(count, _POINTS_SHOWN) if curve.values else count).round()
    pairs = [(curve.labels[at], curve.effects[at]) for at in shown.astype(int)]
    return [(label, f"{effect:+,.4g}") for label, effect in (*pairs, ("(blank)", curve.blank))]


def print_terms(summary: Summary, classes: Sequence[Any] | None) -> None:
    if (coefficients := summary.coefficients) is not None:
        # Long lines run on, since seven columns would leave a folded name no room.
        cells = [[one_line(term), *rest] for term, *rest in coefficients._cells()]
        print("", *aligned(cells), "", sep="\n")
        for note in coefficients.notes:
            say(note, "dim")
    if summary.curves:
        print()
        say(f"What each column adds to the {effect_words(summary, classes)}:", "bold")
        for curve in by_size(summary):
            table = new_table(one_line(curve.column), "Adds")
            for label, effect in curve_cells(curve):
                table.add_row(Text(one_line(label)), effect)
            print_table(table)
