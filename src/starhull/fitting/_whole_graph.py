"""The graph that ships: the mixture from all the features, with the effects of known entities."""

from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import Deadline
from starhull.fitting._plan import FitPlan
from starhull.fitting.learners._entity_effects import EntityEffects
from starhull.fitting.selection._results import Results
from starhull.fitting.selection._selection import Selection
from starhull.fitting.structure._cells import entity_codes
from starhull.graph import Clip, Part, Select, apply_part, as_prediction, chain, mixture_graph
from starhull.tables import Dataset

_ROWS_PER_BATCH = 100_000


class FittedMixture(NamedTuple):
    """The mixture that ships, and what the later steps of a fit need to refit its candidates."""

    plan: FitPlan
    results: Results
    selection: Selection
    graph: Part
    effects: EntityEffects | None


def whole_graph(
    plan: FitPlan,
    selection: Selection,
    models: dict[Any, Any],
    train: np.ndarray | None,
    deadline: Deadline,
) -> tuple[Part, EntityEffects | None]:
    """The mixture from all the features, with effects for the entities of the rows in `train`."""
    mixture, data, hide = selection.mixture, plan.table.data, _to_learners(plan)
    members = [
        chain(hide, model.to_graph(plan.as_learners_see_it.table.data)) for model in models.values()
    ]
    n_outputs = len(plan.task.output_names())
    limits = plan.task.output_range or mixture.prediction_range
    graph = mixture_graph(members, mixture.weights, n_outputs, limits)
    if not plan.structure.knows_entities:
        return graph, None
    rows, prediction = _predict_in_time(graph, data.take(train), deadline)
    effects, _ = fit_effects(plan, rows, prediction)
    with_effects = [effects.around(member) for member in members]
    return mixture_graph(with_effects, mixture.weights, n_outputs, limits), effects


def _to_learners(plan: FitPlan) -> Part:
    """From all the features to those that learners read.

    Where a number that names entities is among them, a new one must not carry a trend in it on.
    """
    features, visible = plan.table.schema.features, plan.features_for_learners
    if len(visible) < len(features):
        return Select(visible)
    is_id = np.array([feature.is_entity and feature.is_number for feature in features])
    if not is_id.any():
        return chain()
    ids = plan.table.data.columns.column(int(is_id.argmax()))
    return Clip(np.where(is_id, np.nanmin(ids), -np.inf), np.where(is_id, np.nanmax(ids), np.inf))


def fit_effects(
    plan: FitPlan, rows: Dataset, prediction: np.ndarray
) -> tuple[EntityEffects, np.ndarray]:
    feature = [feature.is_entity for feature in plan.table.schema.features].index(True)
    ids = rows.columns.column(feature)
    if not rows.columns.keeps_rows:  # An entity's only row would give away its id and its target.
        codes = entity_codes(ids)
        ids = np.where(np.bincount(codes)[codes] > 1, ids, np.nan)
    return EntityEffects.fit(feature, ids, prediction, rows.target, plan.objective)


def _predict_in_time(graph: Part, data: Dataset, deadline: Deadline) -> tuple[Dataset, np.ndarray]:
    """The rows of as many whole entities as there is time for, and their predictions."""
    assert data.target.groups is not None
    batches = data.target.groups % (1 + len(data) // _ROWS_PER_BATCH)
    parts: list[tuple[np.ndarray, np.ndarray]] = []
    for batch in range(batches.max() + 1):
        if parts and deadline.seconds_left < 0:
            break
        if len(rows := np.flatnonzero(batches == batch)):
            parts.append((rows, as_prediction(apply_part(graph, data.take(rows).columns))))
    rows, prediction = map(np.concatenate, zip(*parts, strict=True))
    return data.take(rows), prediction
