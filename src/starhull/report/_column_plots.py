"""Plots of what the columns do. Each draws on the given axes, and returns its caption."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from starhull._runtime import counted
from starhull.graph import apply_part, texts_of, with_texts
from starhull.model import MAX_SHOWN, Background, Importance, TableExplainer, TableModel
from starhull.report._axes import BLUE, DARK_GREY, ORANGE, REFERENCE, finish, note, wrap
from starhull.report._report_data import ReportData
from starhull.report._text import number
from starhull.solvers import Curve
from starhull.tables import Feature

_N_POINTS = 24  # Of the effect of a column of numbers.
_HIGH = 0.95  # The quantile of predictions at which a row is explained.


def draw_importance(ax: Axes, data: ReportData, importance: Importance) -> str:
    rises, n_columns = importance.rises[:MAX_SHOWN], importance.n_columns
    names, means, errors = (np.array([rise[field] for rise in rises]) for field in range(3))
    places = _draw_bars(ax, names, means, f"Rise in {data.loss} when shuffled")
    ax.hlines(places, means - errors, means + errors, color="#16233a", lw=1)
    rows = counted(importance.n_rows, "fresh row")
    alone = f"{len(importance.rises):,} of {n_columns:,} columns"
    if importance.ran_out:
        coverage = f" Time ran out with {alone} shuffled alone, so others may matter more."
    elif importance.in_blocks:
        coverage = f" Blocks of columns were shuffled first, and then {alone} alone."
    else:
        coverage = f" The top {MAX_SHOWN} of {n_columns:,}." * (n_columns > MAX_SHOWN)
    return (
        f"Permutation importance, with one standard error, on {rows}. Columns that say the same "
        f"thing can hide each other.{coverage}"
    )


def draw_term(ax: Axes, curve: Curve, adds_to: str) -> str:
    """One column's term in an additive model."""
    if _is_line(curve):
        ax.axhline(0, **REFERENCE)
    _draw_curve(ax, curve, f"Added to the {adds_to}")
    return f"What it adds to the {adds_to}. A blank adds {curve.blank:+,.3g}."


class Reasons:
    """Explains one output of a model by the rows of its background.

    The output is the prediction, or the chance of the positive class, or else of the last.
    """

    def __init__(self, model: TableModel, background: Background) -> None:
        self._model, self._background = model, background
        task = model.document.task
        self._output = -1 if task.positive_index is None else task.positive_index
        self._predicted = task.describe_output(self._output)
        self._row_kind = "training row" if model.summary.keep_rows else "made-up row"

        # The row to explain has a high output. `columns` are in the order of their contributions.
        self._rows = background.matrix()
        outputs = apply_part(model.document.from_features, self._rows)
        self._output %= outputs.shape[1]
        self._row = int(np.argsort(outputs[:, self._output])[int(_HIGH * len(outputs))])
        self._prediction = outputs[self._row, self._output]
        explainer = TableExplainer(model.document)
        values = explainer.shapley_values(
            self._rows[self._row : self._row + 1], np.array([self._output])
        )
        order = np.argsort(-np.abs(values.contributions[0]), kind="stable")
        self.columns = [explainer.names[player] for player in order]
        self._baseline, self._contributions = values.baseline[0], values.contributions[0, order]

    def draw_row(self, ax: Axes) -> str:
        """The row's largest contributions, and then the sum of the rest."""
        features, rows = self._model.schema.features, self._rows
        n_shown = len(self.columns) if len(self.columns) <= MAX_SHOWN else MAX_SHOWN - 1
        labels, lengths = [], self._contributions[:n_shown]
        for column in self.columns[:n_shown]:
            index = [feature.name for feature in features].index(column)
            labels.append(f"{column} = {_label(features[index], rows, rows[self._row, index])}")
        if len(rest := self._contributions[n_shown:]):
            labels.append(f"{len(rest):,} other columns")
            lengths = np.append(lengths, rest.sum())
        colors = np.where(lengths > 0, ORANGE, BLUE)
        _draw_bars(ax, labels, lengths, f"Added to the {self._predicted}", colors)
        ax.axvline(0, color=DARK_GREY, lw=0.8)
        return (
            f"A {self._row_kind} with a high {self._predicted}, {number(self._prediction)}. The "
            f"bars lead there from the baseline, {number(self._baseline)}."
        )

    def trace_effect(self, column: str, rows: np.ndarray) -> Curve | None:
        """Partial dependence, at values from `rows`. None for text, or a column with one value."""
        schema, background = self._model.schema, self._background
        places = [j for j, feature in enumerate(schema.features) if feature.name == column]
        feature, cells = schema.features[places[0]], np.asarray(rows[:, places[0]])
        values, donors, counts = np.unique(cells, return_index=True, return_counts=True)
        points = np.flatnonzero(~np.isnan(values))
        if feature.is_text or len(points) < 2:
            return None
        if feature.categories is not None:
            points = np.sort(points[np.argsort(-counts[points], kind="stable")[:MAX_SHOWN]])
        elif len(points) > _N_POINTS:
            ranks = np.linspace(0.01, 0.99, _N_POINTS) * counts[points].sum()
            points = np.unique(np.searchsorted(counts[points].cumsum(), ranks))
        shared = background.sharing_texts(rows[donors[points]], schema)
        blends = np.tile(background.rows, (len(points), 1, 1))
        blends[:, :, places] = shared[:, None, places]
        flat = with_texts(blends.reshape(-1, blends.shape[2]), texts_of(shared))
        outputs = apply_part(self._model.document.from_features, flat)[:, self._output]
        means = np.average(outputs.reshape(len(points), -1), axis=1, weights=background.weights)
        labels = tuple(_label(feature, rows, value) for value in values[points])
        positions = () if feature.categories else tuple(values[points])
        return Curve(column, labels, positions, tuple(means), blank=np.nan)

    def draw_effect(self, ax: Axes, effect: Curve) -> str:
        _draw_curve(ax, effect, f"Mean {self._predicted}")
        return (
            f"The mean {self._predicted} of {counted(len(self._rows), self._row_kind)}, with this "
            "column set to each value. It shows what the model does, and not a cause."
        )


def _label(feature: Feature, rows: np.ndarray, value: float) -> str:
    if np.isnan(value):
        return "blank" if feature.categories is None else "blank or rare"
    if feature.is_text:
        return texts_of(rows)[int(value)]
    return feature.describe_value(value)


def _date_label(days: float, _: object = None) -> str:
    return str(np.datetime64(int(np.floor(days)), "D"))


def _is_line(curve: Curve) -> bool:
    """Nothing lies between categories, or between the only two values of a column."""
    return len(curve.values) > 2


def _draw_curve(ax: Axes, curve: Curve, label: str) -> None:
    """A line or else bars for those with the largest effects."""
    effects = np.array(curve.effects)
    if not _is_line(curve):
        shown = np.sort(np.argsort(-np.abs(effects))[:MAX_SHOWN])
        _draw_bars(ax, [curve.labels[index] for index in shown], effects[shown], label)
        return
    ax.plot(curve.values, effects, "o-", color=BLUE, lw=2, ms=3)
    finish(ax, curve.column, label)
    if re.match(r"\d{4}-\d\d-\d\d", curve.labels[0]):
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.xaxis.set_major_formatter(_date_label)
    elif all(value % 1 == 0 for value in curve.values):
        ax.locator_params(axis="x", integer=True)


def _draw_bars(
    ax: Axes, names: Iterable[str], lengths: np.ndarray, label: str, color: Any = BLUE
) -> np.ndarray:
    """Returns the place of each bar. One whose name takes more lines gets more room."""
    texts = [wrap(name, 26) for name in names]
    heights = np.array([1 + 0.6 * text.count("\n") for text in texts])
    places = heights.cumsum() - heights / 2
    ax.barh(places, lengths, height=0.66, color=color, alpha=0.85)
    ax.set_ylim(max(heights.sum(), 5) + 0.1, -0.1)
    finish(ax, label, "")
    # Long names narrow the axes, and a centred label would then leave the figure.
    ax.set_xlabel(ax.get_xlabel(), loc="right")
    ax.locator_params(axis="x", nbins=4)
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    edge = ax.get_yaxis_transform()
    for place, text in zip(places, texts, strict=True):
        note(ax, text, (0, place), (-6, 0), xycoords=edge, ha="right", va="center")
    return places


def inches_for_bars(ax: Axes) -> float:
    """The height of a figure in which the names of these bars do not touch. 0 if it has none."""
    return 0.6 + 0.23 * ax.get_ylim()[0] if ax.yaxis_inverted() else 0.0
