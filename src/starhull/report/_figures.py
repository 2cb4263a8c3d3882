"""The page's plots: which ones it has, and why it lacks any."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from threading import Lock
from time import monotonic
from typing import Any

import matplotlib.figure
import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter

from starhull.forecasting import Forecast
from starhull.model import Monitoring, RowSample, TableModel
from starhull.report._axes import (
    BLUE,
    ORANGE,
    REFERENCE,
    THRESHOLD,
    finish,
    legend,
    shorten_ticks,
)
from starhull.report._blocks import Figure
from starhull.report._class_plots import ClassPlots
from starhull.report._column_plots import Reasons, draw_importance, draw_term, inches_for_bars
from starhull.report._cost_plot import draw_costs
from starhull.report._error_plots import draw_calibration, draw_residuals, draw_segment
from starhull.report._forecast_plots import draw_series, draw_steps
from starhull.report._report_data import SECONDS_TO_SHUFFLE, ReportData
from starhull.report._sections import by_size
from starhull.report._text import capital

_SECONDS_TO_FINISH = 0.3  # To fill in the template and write the file.
_SECONDS_FOR_REASONS = 0.6  # Kept from shuffling, for the explained row and the effects.
_MIN_SECONDS_TO_SHUFFLE = 0.3
_NO_ROWS = "A model file keeps no targets. For this plot, evaluate the model and report on that."
_CURVES_DRAWN = 8
_EFFECTS_DRAWN = 5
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


def score_figures(data: ReportData) -> list[Figure]:
    """How well the predictions match the targets."""
    title = "Residuals" if data.classes is None else "Calibration"
    if not data.has_rows:
        return [Figure(title if data.classes is None else "Curves and calibration", _NO_ROWS)]
    if data.classes is None:
        return [_figure(title, partial(draw_residuals, shows_rows=False), data)]
    plots = ClassPlots(data)
    drawn: dict[str, Callable[..., str]] = {
        "ROC curve": plots.draw_roc,
        "Precision and recall": plots.draw_precision,
        "Lift": plots.draw_lift,
    }
    if plots.has_positive:
        drawn["Cost by threshold"] = plots.draw_cost
    curves = [_figure(*pair) for pair in drawn.items() if plots.sweeps]
    return [*curves, _figure(title, draw_calibration, data)]


def member_figures(data: ReportData) -> list[Figure]:
    """Prediction files do not say how long their models take, so a blend has no plot of costs."""
    assert data.fit is not None
    figures = [_figure("Loss against prediction cost", draw_costs, data)] if data.model else []
    if len(data.fit.summary.members) > 1 and data.has_rows:
        figures.append(_figure("From the winner to its partner", draw_segment, data))
    return figures


def column_figures(data: ReportData, until: float) -> Iterator[Figure]:
    """What the columns do, for as long as the time `until` on the monotonic clock allows."""
    model, sample = data.model, data.diagnostics.sample
    assert model is not None
    for curve in by_size(model.summary)[:_CURVES_DRAWN]:
        adds_to = model.document.task.describe_score()
        yield _figure(f"Curve of {curve.column}", draw_term, curve, adds_to)
    until -= _SECONDS_TO_FINISH
    if data.diagnostics.test is not None:
        seconds = max(until - monotonic() - _SECONDS_FOR_REASONS, _MIN_SECONDS_TO_SHUFFLE)
        importance = data.importance(min(seconds, SECONDS_TO_SHUFFLE))
        if importance.rises:
            yield _figure("Which columns help on fresh rows", draw_importance, data, importance)
    yield from _reasons(model, sample, until)


def _reasons(model: TableModel, sample: RowSample | None, until: float) -> Iterator[Figure]:
    """One explained row, and the effects of the columns that matter most, while there is time."""
    title, background = "Why one row gets its prediction", model.document.background
    if background is None or monotonic() > until:
        reason = "Time ran out." if background else "This model keeps no background rows."
        yield Figure(title, reason)
        return
    reasons = Reasons(model, background)
    yield _figure(title, reasons.draw_row)
    rows = background.matrix() if sample is None else sample.X
    columns = model.summary.importance or reasons.columns
    effects = filter(None, (reasons.trace_effect(column, rows) for column in columns))
    for effect in islice(effects, 0 if model.summary.curves else _EFFECTS_DRAWN):
        if monotonic() > until:
            break
        yield _figure(f"Effect of {effect.column}", reasons.draw_effect, effect)


def forecast_figures(result: Forecast) -> Iterator[Figure]:
    summary = result.summary
    if summary.mase_by_step:
        yield _figure("The error at each step ahead", draw_steps, summary)
    for kind, examples in (("Largest", result.largest), ("Worst", result.worst)):
        for example in examples:
            label = example.label
            title = f"{kind}: {label}" if summary.n_series > len(result.largest) else label
            yield _figure(title, draw_series, example, summary)


def monitor_figures(result: Monitoring, loss: str) -> Iterator[Figure]:
    if any(batch.loss is not None for batch in result.batches):
        yield _figure("The loss of each batch", _draw_losses, result, loss)
    if result.batches[-1].evidence is not None:
        yield _figure("Has the loss risen?", _draw_evidence, result)
    if result.batches[-1].measured_gain is not None:
        yield _figure(f"Does the model beat {result.rival}?", _draw_gain, result, loss)
    yield _figure("Drift in each batch", _draw_far_columns, result)


def _draw_losses(ax: Axes, result: Monitoring, loss: str) -> str:
    _plot_batches(ax, [batch.loss for batch in result.batches], "Each batch")
    ax.axhline(result.expected_loss, **REFERENCE, label="Baseline")
    if result.tolerated_loss is not None:
        ax.axhline(result.tolerated_loss, **THRESHOLD, label="Tolerated")
    _finish_batches(ax, result, capital(loss))
    return "A small batch can lie above the tolerated loss by chance."


def _draw_evidence(ax: Axes, result: Monitoring) -> str:
    _plot_batches(ax, [batch.evidence for batch in result.batches], "Evidence")
    ax.axhline(1 / (1 - result.confidence), **THRESHOLD, label="Alarm")
    _finish_batches(ax, result, "Evidence that the loss has risen")
    ax.set_yscale("log")
    shorten_ticks(ax.yaxis)
    ax.yaxis.set_minor_formatter(NullFormatter())
    return "It grows while the loss is above the tolerated one, and falls when it is not."


def _draw_gain(ax: Axes, result: Monitoring, loss: str) -> str:
    _plot_batches(ax, [batch.measured_gain for batch in result.batches], "Measured")
    _plot_batches(ax, [batch.gain for batch in result.batches], "Lower bound", color=ORANGE)
    ax.axhline(0, **REFERENCE)
    _finish_batches(ax, result, f"Gain in {loss} so far")
    return f"Over {result.rival}. A gain is shown once the bound is above 0."


def _draw_far_columns(ax: Axes, result: Monitoring) -> str:
    counts = [len(batch.far_columns) for batch in result.batches]
    _plot_batches(ax, counts, "Each batch", style="o")
    _finish_batches(ax, result, "Columns far from training")
    ax.set_ylim(-0.1 * max(1, *counts), 1.15 * max(1, *counts))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return "Batches that were too small to check count as 0."


def _plot_batches(
    ax: Axes, values: Sequence[float | None], label: str, style: str = "o-", color: str = BLUE
) -> None:
    """Batches without a value are skipped."""
    heights = np.array(values, float)
    known = np.flatnonzero(~np.isnan(heights))
    ax.plot(known + 1, heights[known], style, color=color, ms=4, lw=1.5, label=label)


def _finish_batches(ax: Axes, result: Monitoring, label: str) -> None:
    finish(ax, "Batch", label)
    ax.set_xlim(0.5, len(result.batches) + 0.5)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    legend(ax)


def _figure(title: str, draw: Callable[..., str], *arguments: Any) -> Figure:
    """What `draw(axes, *arguments)` draws, with the caption that it returns."""
    # The salt keeps the ids of one page's plots apart.
    settings: Any = ["default", _STYLE | {"svg.hashsalt": title}]
    with _SETTINGS, style.context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = matplotlib.figure.Figure(figsize=_INCHES, layout="constrained")
        caption = draw(ax := figure.add_subplot(), *arguments)
        figure.set_figheight(max(_INCHES[1], inches_for_bars(ax)))
        drawn = io.StringIO()
        figure.savefig(drawn, format="svg", transparent=True, metadata=_NO_METADATA)
    # Matplotlib escapes every < in a text, so these patterns meet only its own tags.
    body = re.split(r"<svg[^>]*>", drawn.getvalue(), maxsplit=1)[1]
    body = re.sub(r'<style.*?</style>|(?<=<g) id="[^"]*"', "", body)
    opening = Markup('<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">')
    svg = opening.format(*(72 * side for side in figure.get_size_inches()), title) + Markup(body)
    return Figure(title, caption, svg)
