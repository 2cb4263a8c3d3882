"""The graph that ships: the mixture from all the features, with the effects of known entities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from starhull._runtime import Deadline
from starhull.fitting._plan import FitPlan
from starhull.fitting.learners._entity_effects import EntityEffects
from starhull.fitting.selection._cross_validation import CrossValidation
from starhull.fitting.selection._selection import Selection
from starhull.fitting.structure._cells import entity_codes
from starhull.graph import (
    Clip,
    Part,
    Select,
    apply_part,
    as_prediction,
    chain,
    identity,
    mixture_graph,
)
from starhull.tables import Dataset

_ROWS_PER_BATCH = 100_000


@dataclass(frozen=True, eq=False)
class FitOutcome:
    """What a fit has produced once its members are refitted. The model is built from it."""

    plan: FitPlan
    cv: CrossValidation
    selection: Selection
    graph: Part
    effects: EntityEffects | None


def build_graph(
    plan: FitPlan,
    selection: Selection,
    models: dict[Any, Any],
    *,
    train: np.ndarray | None = None,
    deadline: Deadline,
) -> tuple[Part, EntityEffects | None]:
    """Builds the mixture's graph, which takes all the features.

    Where entities have effects, it fits them on the rows in `train`, or by default on all rows.
    """
    mixture, data, hide = selection.mixture, plan.training.data, _to_learners(plan)
    members = [
        chain(hide, model.to_graph(plan.as_learners_see_it.training.data))
        for model in models.values()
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
    """The part that takes all the features to those that learners read.

    If they read a numeric id, it is clipped to its training range, so that no trend in it goes on.
    """
    features, visible = plan.training.schema.features, plan.features_for_learners
    if len(visible) < len(features):
        return Select(visible)
    is_id = np.array([feature.is_entity and feature.is_number for feature in features])
    if not is_id.any():
        return identity()
    ids = plan.training.data.columns.column(int(is_id.argmax()))
    return Clip(np.where(is_id, np.nanmin(ids), -np.inf), np.where(is_id, np.nanmax(ids), np.inf))


def fit_effects(
    plan: FitPlan, rows: Dataset, prediction: np.ndarray
) -> tuple[EntityEffects, np.ndarray]:
    """Fits each entity's effect on top of `prediction`. Also returns leave-one-out predictions."""
    feature = [feature.is_entity for feature in plan.training.schema.features].index(True)
    ids = rows.columns.column(feature)
    if not rows.columns.keeps_rows:  # An entity's only row would give away its id and its target.
        codes = entity_codes(ids)
        ids = np.where(np.bincount(codes)[codes] > 1, ids, np.nan)
    return EntityEffects.fit(feature, ids, prediction, rows.target, plan.objective)


def _predict_in_time(graph: Part, data: Dataset, deadline: Deadline) -> tuple[Dataset, np.ndarray]:
    """Predicts as many whole entities as there is time for. Returns their rows and predictions."""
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
