"""What the page shows of why: one explained row, and how predictions move with a column."""

from typing import NamedTuple

import numpy as np

from starhull.graph import apply_part, texts_of, with_texts
from starhull.model import Background, TableExplainer, TableModel, saved_positive
from starhull.report._importance import MAX_SHOWN
from starhull.tables import Feature

_N_POINTS = 24
_HIGH = 0.95  # The quantile of predictions at which a row is explained.


class ExplainedRow(NamedTuple):
    """The largest contributions, and then the sum of the rest. `output` is the class, or 0."""

    output: int
    baseline: float
    prediction: float
    columns: list[str]
    labels: list[str]
    contributions: np.ndarray


class Effect(NamedTuple):
    """The mean prediction with the column set to each value. Categories have `labels` instead."""

    feature: Feature
    values: np.ndarray
    labels: list[str]
    means: np.ndarray


def explain_one_row(model: TableModel, background: Background) -> ExplainedRow:
    """Of the background's rows, one with a high prediction, or chance of a class."""
    rows = background.matrix()
    outputs = apply_part(model._from_features, rows)
    output = outputs.shape[1] - 1 if (positive := saved_positive(model)) is None else positive
    at = int(np.argsort(outputs[:, output])[int(_HIGH * len(rows))])
    explainer = TableExplainer(model, background)
    found = explainer.shapley_values(rows[at : at + 1], np.array([output]))
    order = np.argsort(-np.abs(found.contributions[0]), kind="stable")
    shown = order if len(order) <= MAX_SHOWN else order[: MAX_SHOWN - 1]
    columns, features = [explainer.names[player] for player in shown], model.schema.features
    firsts = ([feature.name for feature in features].index(name) for name in columns)
    labels = [f"{features[j].name} = {_label(features[j], rows, rows[at, j])}" for j in firsts]
    contributions = found.contributions[0, shown]
    if len(rest := order[len(shown) :]):
        labels.append(f"{len(rest):,} other columns")
        contributions = np.append(contributions, found.contributions[0, rest].sum())
    return ExplainedRow(
        output, found.baseline[0], outputs[at, output], columns, labels, contributions
    )


def trace_effect(
    model: TableModel, background: Background, rows: np.ndarray, column: str, output: int
) -> Effect | None:
    """Partial dependence, at values from `rows`. None for text, or a column with one value."""
    places = [j for j, feature in enumerate(model.schema.features) if feature.name == column]
    feature, cells = model.schema.features[places[0]], np.asarray(rows[:, places[0]])
    values, donors, counts = np.unique(cells, return_index=True, return_counts=True)
    kept = np.flatnonzero(~np.isnan(values))
    if feature.is_text or len(kept) < 2:
        return None
    if feature.categories is not None:
        kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:MAX_SHOWN]])
    elif len(kept) > _N_POINTS:
        ranks = np.linspace(0.01, 0.99, _N_POINTS) * counts[kept].sum()
        kept = np.unique(np.searchsorted(counts[kept].cumsum(), ranks))
    shared = background.sharing_texts(rows[donors[kept]], model.schema)
    blends = np.tile(background.rows, (len(kept), 1, 1))
    blends[:, :, places] = shared[:, None, places]
    flat = with_texts(blends.reshape(-1, blends.shape[2]), texts_of(shared))
    outputs = apply_part(model._from_features, flat)[:, output].reshape(len(kept), -1)
    means = np.average(outputs, axis=1, weights=background.weights)
    labels = [_label(feature, rows, value) for value in values[kept]] if feature.categories else []
    return Effect(feature, values[kept], labels, means)


def _label(feature: Feature, rows: np.ndarray, value: float) -> str:
    if np.isnan(value):
        return "blank" if feature.categories is None else "blank or rare"
    if feature.is_text:
        return texts_of(rows)[int(value)]
    if feature.categories is not None:
        return feature.categories[int(value)]
    if feature.is_date:
        return date_label(value)
    return f"{value:,.7g}" if abs(value) >= 10_000 else f"{value:.7g}"  # A year has no comma.


def date_label(days: float, _: object = None) -> str:
    return str(np.datetime64(int(np.floor(days)), "D"))
