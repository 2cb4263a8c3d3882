"""The page's plots, each with the words that say how to read it and which rows it is from."""

from time import monotonic
from typing import NamedTuple

from markupsafe import Markup

from starhull.report import _drawing
from starhull.report._curves import trace_segment, weigh_costs
from starhull.report._importance import MOST_SHOWN, Importance
from starhull.report._subject import SECONDS_TO_SHUFFLE, Subject
from starhull.report._svg import inline_svg
from starhull.report._terminal import number
from starhull.report._text import counted

_SECONDS_TO_FINISH, _FEWEST_SECONDS = 0.4, 0.3
_NO_ROWS = "A model file keeps no rows. For this plot, run starhull evaluate with --report."


class Panel(NamedTuple):
    """With no plot, the caption says why."""

    title: str
    caption: str
    svg: Markup | None = None


def draw_panels(subject: Subject, until: float) -> list[Panel]:
    """Importance comes last, and has what is left of the time `until` on the monotonic clock."""
    panels = [_segment(subject), _costs(subject), _errors(subject)]
    seconds = max(until - monotonic() - _SECONDS_TO_FINISH, _FEWEST_SECONDS)
    return [*panels, _importance(subject, min(seconds, SECONDS_TO_SHUFFLE))]


def _rows(subject: Subject) -> str:
    kind = "fresh row" if subject.findings.fresh else "held-out row"
    weighted = ", by their weights" * (subject.scored.weights is not None)
    return counted(len(subject.scored.y), kind) + weighted


def _segment(subject: Subject) -> Panel:
    title, findings = "From the winner to its partner", subject.findings
    if subject.summary is not None and len(subject.summary.members) == 1:
        return Panel(title, "One model ships alone, so there is no blend to plot.")
    if not (findings.chosen or findings.fresh):
        return Panel(title, _NO_ROWS)
    segment = trace_segment(subject)
    rows = (
        "These held-out rows chose the weight, so the dip is optimistic."
        if findings.chosen
        else f"From {_rows(subject)}, whose best weight may differ from the one that ships."
    )
    caption = (
        f"The loss is {number(segment.losses[0])} for {segment.start} alone, and "
        f"{number(segment.loss)} as shipped. {rows}"
    )
    return Panel(title, caption, inline_svg(title, _drawing.draw_segment, segment, subject.loss))


def _costs(subject: Subject) -> Panel:
    title = "Loss against prediction cost"
    if subject.model is None:
        return Panel(title, "Prediction files do not say how long their models take.")
    costs = weigh_costs(subject)
    words = ["Lower left is better. Times are from cross-validation, before the model was saved."]
    if costs.frontier:
        chose = "These rows" if costs.n_choosing is None else f"{costs.n_choosing:,} of these rows"
        words.append(f"{chose} chose the mixtures, which favours the larger ones.")
    else:
        words.append("Only the report of the fit has the mixtures of other sizes.")
    if _drawing.off_the_scale(costs).any():
        words.append("Triangles lie above the scale.")
    return Panel(
        title, " ".join(words), inline_svg(title, _drawing.draw_costs, costs, subject.loss)
    )


def _errors(subject: Subject) -> Panel:
    title = "Residuals" if subject.classes is None else "Calibration"
    if not (subject.findings.chosen or subject.findings.fresh):
        return Panel(title, _NO_ROWS)
    if subject.classes is None:
        draw = _drawing.draw_residuals
        reading = "Where the line is above zero, the model predicts too little on average."
    else:
        draw = _drawing.draw_calibration
        reading = (
            "On the dashed line, probabilities can be taken at face value. Bars are approximate "
            "95% intervals, which take rows as independent."
        )
    return Panel(title, f"From {_rows(subject)}. {reading}", inline_svg(title, draw, subject))


def _importance(subject: Subject, seconds: float) -> Panel:
    title = "Which columns matter"
    if subject.model is None:
        return Panel(title, "Prediction files do not hold the columns that their models used.")
    if subject.findings.sample is None:
        return Panel(title, _NO_ROWS)
    found = subject.importance(seconds)
    if not found.rises:
        reason = "Time ran out before any column stood out."
        return Panel(title, reason if found.ran_out else "No block of columns raised the loss.")
    if subject.findings.fresh:
        rows = f"{counted(found.n_rows, 'fresh row')}."
    else:
        rows = (
            f"{counted(found.n_rows, 'row')} that the model was fitted on: it shows what the model "
            "leans on, even where that is overfitting."
        )
    caption = (
        f"Permutation importance, with one standard error, on {rows} Columns that say the same "
        f"thing can hide each other. {_coverage(found)}"
    )
    svg = inline_svg(title, _drawing.draw_importance, found, subject.loss)
    return Panel(title, caption.strip(), svg)


def _coverage(found: Importance) -> str:
    alone = f"{len(found.rises):,} of {found.n_columns:,} columns"
    if found.ran_out:
        return f"Time ran out with {alone} shuffled alone, so others may matter more."
    if found.in_blocks:
        return f"Blocks of columns were shuffled first, and then {alone} alone."
    return f"The top {MOST_SHOWN} of {found.n_columns:,}." * (found.n_columns > MOST_SHOWN)
