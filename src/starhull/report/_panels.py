"""The page's plots, each with the words that say how to read it and which rows it is from."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from threading import Lock
from time import monotonic
from typing import Any, NamedTuple

from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure

from starhull.model import Monitoring
from starhull.report import _drawing
from starhull.report._curves import compare_costs, trace_segment
from starhull.report._effects import explain_one_row, trace_effect
from starhull.report._importance import MAX_SHOWN, Importance
from starhull.report._report_data import SECONDS_TO_SHUFFLE, ReportData
from starhull.report._terms import by_size, effect_words
from starhull.report._text import counted, number

_SECONDS_TO_FINISH, _SECONDS_FOR_REASONS, _MIN_SECONDS = 0.3, 0.6, 0.3
_NO_ROWS = "A model file keeps no targets. For this plot, evaluate the model and report on that."
_CURVES_DRAWN, _EFFECTS_DRAWN = 8, 5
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


class Panel(NamedTuple):
    """With no plot, the caption says why."""

    title: str
    caption: str
    svg: Markup | None = None


def draw_panels(data: ReportData, until: float) -> list[Panel]:
    """Importance has most of what is left of the time `until`, on the monotonic clock."""
    panels = [_segment(data), _costs(data), _errors(data), *_curves(data)]
    seconds = max(until - monotonic() - _SECONDS_TO_FINISH - _SECONDS_FOR_REASONS, _MIN_SECONDS)
    has_rows = data.model is not None and data.diagnostics.sample is not None
    found = data.importance(min(seconds, SECONDS_TO_SHUFFLE)) if has_rows else None
    return [*panels, _importance(data, found), *_reasons(data, found, until - _SECONDS_TO_FINISH)]


def draw_monitor_panels(found: Monitoring, loss: str) -> list[Panel]:
    plots: list[tuple[Any, ...]] = []
    if any(batch.loss is not None for batch in found.batches):
        caption = "A small batch can lie above the tolerated loss by chance."
        plots.append(("The loss of each batch", caption, _drawing.draw_batch_losses, found, loss))
    if found.batches[-1].evidence is not None:
        caption = "It grows while the loss is above the tolerated one, and falls when it is not."
        plots.append(("Has the loss risen?", caption, _drawing.draw_evidence, found))
    if found.batches[-1].measured_gain is not None:
        caption = f"Over {found.rival}. A gain is shown once the bound is above 0."
        plots.append(
            ("Does the mixture beat the winner?", caption, _drawing.draw_gain, found, loss)
        )
    caption = "Batches that were too small to check count as 0."
    plots.append(("Drift in each batch", caption, _drawing.draw_far_columns, found))
    return [Panel(title, caption, inline_svg(title, *drawn)) for title, caption, *drawn in plots]


def _rows(data: ReportData) -> str:
    kind = "fresh row" if data.diagnostics.test else "held-out row"
    weighted = ", by their weights" * (data.scored.target.sample_weight is not None)
    return counted(len(data.scored.target.y), kind) + weighted


def _segment(data: ReportData) -> Panel:
    title, diagnostics = "From the winner to its partner", data.diagnostics
    if data.summary is not None and len(data.summary.members) == 1:
        return Panel(title, "One model ships alone, so there is no blend to plot.")
    if not (diagnostics.out_of_fold or diagnostics.test):
        return Panel(title, _NO_ROWS)
    segment = trace_segment(data)
    rows = (
        "These held-out rows chose the weight, so the dip is optimistic."
        if diagnostics.out_of_fold
        else f"From {_rows(data)}, whose best weight may differ from the one that ships."
    )
    caption = (
        f"The loss is {number(segment.losses[0])} for {segment.start} alone, and "
        f"{number(segment.loss)} as shipped. {rows}"
    )
    return Panel(title, caption, inline_svg(title, _drawing.draw_segment, segment, data.loss))


def _costs(data: ReportData) -> Panel:
    title = "Loss against prediction cost"
    if data.model is None:
        return Panel(title, "Prediction files do not say how long their models take.")
    costs = compare_costs(data)
    words = ["Lower left is better. Times are from cross-validation, before the model was saved."]
    if costs.frontier:
        chose = "These rows" if costs.n_choosing is None else f"{costs.n_choosing:,} of these rows"
        words.append(f"{chose} chose the mixtures, which favours the larger ones.")
    else:
        words.append("Only the report of the fit has the mixtures of other sizes.")
    if _drawing.off_the_scale(costs).any():
        words.append("Triangles lie above the scale.")
    return Panel(title, " ".join(words), inline_svg(title, _drawing.draw_costs, costs, data.loss))


def _errors(data: ReportData) -> Panel:
    title = "Residuals" if data.classes is None else "Calibration"
    if not (data.diagnostics.out_of_fold or data.diagnostics.test):
        return Panel(title, _NO_ROWS)
    if data.classes is None:
        draw: Callable[..., None] = partial(_drawing.draw_residuals, shows_rows=False)
        reading = "Where the line is above zero, the model predicts too little on average."
    else:
        draw = _drawing.draw_calibration
        reading = (
            "On the dashed line, probabilities can be taken at face value. Bars are approximate "
            "95% intervals, which take rows as independent."
        )
    return Panel(title, f"From {_rows(data)}. {reading}", inline_svg(title, draw, data))


def _curves(data: ReportData) -> Iterator[Panel]:
    """An additive model's largest terms."""
    if data.summary is None:
        return
    adds_to = effect_words(data.summary, data.classes)
    for curve in by_size(data.summary)[:_CURVES_DRAWN]:
        caption = f"What it adds to the {adds_to}. A blank adds {curve.blank:+,.3g}."
        svg = inline_svg(f"Curve of {curve.column}", _drawing.draw_curve, curve, adds_to)
        yield Panel(curve.column, caption, svg)


def _reasons(data: ReportData, importance: Importance | None, until: float) -> Iterator[Panel]:
    """One explained row, and the effects of the columns that matter most, while there is time."""
    title, model, sample = "Why one row gets its prediction", data.model, data.diagnostics.sample
    if model is None:
        return
    if (background := model._attachments.background) is None or monotonic() > until:
        yield Panel(
            title, "Time ran out." if background else "This model keeps no background rows."
        )
        return
    rows = background.matrix() if sample is None else sample.X
    row = explain_one_row(model, background)
    kind = "training row" if model.summary.keep_rows else "made-up row"
    predicted = "prediction" if data.classes is None else f"chance of {data.classes[row.output]}"
    caption = (
        f"A {kind} with a high {predicted}, "
        f"{number(row.prediction)}. The bars lead there from the baseline, {number(row.baseline)}."
    )
    yield Panel(title, caption, inline_svg(title, _drawing.draw_explained_row, row, predicted))
    columns = [rise.name for rise in importance.rises] if importance else row.columns
    effects = (trace_effect(model, background, rows, name, row.output) for name in columns)
    for effect in islice(filter(None, effects), 0 if model.summary.curves else _EFFECTS_DRAWN):
        if monotonic() > until:
            break
        title = f"Effect of {effect.feature.name}"
        caption = (
            f"The mean {predicted} of {counted(len(background.rows), kind)}, with this "
            "column set to each value. It shows what the model does, and not a cause."
        )
        yield Panel(title, caption, inline_svg(title, _drawing.draw_effect, effect, predicted))


def _importance(data: ReportData, found: Importance | None) -> Panel:
    title = "Which columns matter"
    if data.model is None:
        return Panel(title, "Prediction files do not hold the columns that their models used.")
    if found is None:
        return Panel(title, _NO_ROWS)
    if not found.rises:
        reason = "Time ran out before any column stood out."
        return Panel(title, reason if found.ran_out else "No block of columns raised the loss.")
    if data.diagnostics.test:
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
    svg = inline_svg(title, _drawing.draw_importance, found, data.loss)
    return Panel(title, caption.strip(), svg)


def _coverage(found: Importance) -> str:
    alone = f"{len(found.rises):,} of {found.n_columns:,} columns"
    if found.ran_out:
        return f"Time ran out with {alone} shuffled alone, so others may matter more."
    if found.in_blocks:
        return f"Blocks of columns were shuffled first, and then {alone} alone."
    return f"The top {MAX_SHOWN} of {found.n_columns:,}." * (found.n_columns > MAX_SHOWN)


def inline_svg(title: str, draw: Callable[..., None], *arguments: Any) -> Markup:
    """What `draw(axes, *arguments)` draws, as SVG. Plots with different titles share no id."""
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
