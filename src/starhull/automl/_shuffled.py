"""For a table whose rows were found to be related: the effects of its known entities, and how its
members do on shuffled rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import Deadline
from starhull.automl._splits import plan_splits
from starhull.automl._task import TableTask
from starhull.data import Dataset, Target, hash_rows
from starhull.graph import Clip, Part, Select, apply_part, as_prediction, chain, mixture_graph
from starhull.learners import EntityEffects
from starhull.selection import Job, Results, Runner, Selection, TimeBudget
from starhull.tables import Roles

# Rows to hold out. For known entities they set the intervals too, and otherwise only give a score.
_ROWS_FOR_INTERVALS, _ROWS_FOR_SCORE = 1_500, 600
_MAX_ROWS_PER_SPLIT = 10_000
_SHARE_FOR_INTERVALS, _SHARE_FOR_SCORE = 0.2, 0.06  # Of a time limit.
_SHARE_FOR_EFFECTS = 0.04


class Shuffled(NamedTuple):
    """The mixture's predictions for some rows, from members that were fitted on the others."""

    rows: np.ndarray
    prediction: np.ndarray
    is_known: np.ndarray


def share_of_time(task: TableTask) -> float:
    """Of a time limit, for what this module does."""
    if not task.structure.is_found:
        return 0.0
    return _SHARE_FOR_INTERVALS if task.structure.knows_entities else _SHARE_FOR_SCORE


def whole_graph(
    task: TableTask,
    selection: Selection,
    models: dict[Any, Any],
    train: np.ndarray | None,
    deadline: Deadline,
) -> tuple[Part, EntityEffects | None]:
    """The mixture from all the features, with effects for the entities of the rows in `train`."""
    mixture, data, hide = selection.mixture, task.table.data, _to_learners(task)
    members = [
        chain(hide, model.to_graph(task.as_learners_see_it.table.data)) for model in models.values()
    ]
    n_classes = data.target.n_classes
    limits = (0.0, 1.0) if n_classes else mixture._prediction_range
    graph = mixture_graph(members, mixture.weights, max(1, n_classes), limits)
    if not task.structure.knows_entities:
        return graph, None
    rows = _affordable(data.take(train), selection, deadline)
    feature = [feature.is_entity for feature in task.table.schema.features].index(True)
    prediction = as_prediction(apply_part(graph, rows.columns))
    ids = rows.columns.column(feature)
    effects = EntityEffects.fit(feature, ids, prediction, rows.target, task.objective)
    with_effects = [effects.around(member) for member in members]
    return mixture_graph(with_effects, mixture.weights, max(1, n_classes), limits), effects


def _to_learners(task: TableTask) -> Part:
    """From all the features to those that learners read.

    Where a number that names entities is among them, a new one must not carry a trend in it on.
    """
    features, X, seen = (
        task.table.schema.features,
        task.table.data.columns,
        task.features_for_learners,
    )
    if len(seen) < len(features):
        return Select(seen)
    is_id = np.array([feature.is_entity and feature.is_number for feature in features])
    if not is_id.any():
        return chain()
    ids = X.column(int(is_id.argmax()))
    return Clip(np.where(is_id, np.nanmin(ids), -np.inf), np.where(is_id, np.nanmax(ids), np.inf))


def _affordable(data: Dataset, selection: Selection, deadline: Deadline) -> Dataset:
    """As many of the rows as the members can predict within a share of the time limit."""
    seconds = sum(selection.held_out.predict_times[name].sum() for name in selection.models)
    count = _SHARE_FOR_EFFECTS * deadline.seconds_allowed * len(selection.target) / (seconds + 1e-9)
    if max(count, _MAX_ROWS_PER_SPLIT) >= len(data):
        return data
    size = int(max(count, _MAX_ROWS_PER_SPLIT))
    return data.take(np.sort(np.random.default_rng(0).choice(len(data), size, replace=False)))


def validate_on_shuffled_rows(
    task: TableTask, runner: Runner, results: Results, selection: Selection, deadline: Deadline
) -> Shuffled | None:
    """None if nothing was found, or if the time limit allows no split."""
    structure, data = task.structure, task.table.data
    if not structure.is_found:
        return None
    unrelated = Target(data.target.y, data.target.classes)
    if structure.knows_entities and structure.has_copies:
        unrelated = structure.with_copies(unrelated, hash_rows(data.columns, data.columns.is_text))
    runner = replace(runner, splits=plan_splits(unrelated, Roles(), 0), times_records=False)
    n_wanted = _ROWS_FOR_INTERVALS if structure.knows_entities else _ROWS_FOR_SCORE
    seconds = share_of_time(task) * deadline.seconds_allowed
    parts: list[Shuffled] = []
    for number, (train, test) in enumerate(runner.splits):
        needed = sum(map(results.refit_seconds, selection.models))
        n_held_out = sum(len(part.rows) for part in parts)
        if parts and (n_held_out >= n_wanted or needed > deadline.seconds_left):
            break
        each = max(deadline.seconds_left, seconds / 2) / len(selection.models)
        budget = TimeBudget(each, first_stage_seconds=2 * each)
        jobs = [Job(n, number, budget, results.best_stage.get(n), True) for n in selection.models]
        models = {fit.name: fit.model for fit in runner.run(jobs) if fit.failure is None}
        if len(models) < len(jobs):
            break
        models = {name: models[name] for name in selection.models}
        graph, effects = whole_graph(task, selection, models, train, deadline)
        rows = test[:: 1 + len(test) // _MAX_ROWS_PER_SPLIT]
        X, is_known = data.take(rows).columns, np.ones(len(rows), bool)
        if effects is not None:
            is_known = apply_part(effects.is_known(), X)[:, 0] > 0
        parts.append(Shuffled(rows, as_prediction(apply_part(graph, X)), is_known))
    return Shuffled(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
