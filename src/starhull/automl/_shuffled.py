"""For a table whose rows were found to be related: the effects of its known entities, and how its
members do on shuffled rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import Deadline
from starhull.automl._cells import feature_hashes
from starhull.automl._splits import plan_splits
from starhull.automl._task import TableTask
from starhull.data import Dataset, Target
from starhull.graph import Clip, Part, Select, apply_part, as_prediction, chain, mixture_graph
from starhull.learners import EntityEffects
from starhull.selection import Job, Results, Runner, Selection
from starhull.tables import Roles

# Rows to hold out. For known entities they set the intervals too, and otherwise only give a score.
_ROWS_FOR_INTERVALS, _ROWS_FOR_SCORE = 1_500, 600
_MAX_ROWS_PER_SPLIT = 10_000
_SHARE_FOR_INTERVALS, _SHARE_FOR_SCORE = 0.2, 0.06  # Of a time limit.
_MAX_ROWS_TO_REFIT = 50_000
_ROWS_PER_BATCH = 100_000
_SECONDS_TOLERATED = 0.25  # A split that takes no longer is run however late it is.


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
    rows, prediction = _predict_in_time(graph, data.take(train), deadline)
    effects, _ = _fit_effects(task, rows, prediction)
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


def _fit_effects(
    task: TableTask, rows: Dataset, prediction: np.ndarray
) -> tuple[EntityEffects, np.ndarray]:
    feature = [feature.is_entity for feature in task.table.schema.features].index(True)
    ids = rows.columns.column(feature)
    return EntityEffects.fit(feature, ids, prediction, rows.target, task.objective)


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


def validate_on_shuffled_rows(
    task: TableTask, runner: Runner, results: Results, selection: Selection, deadline: Deadline
) -> Shuffled | None:
    """None if nothing was found, or if it would only give a score and there is no time."""
    structure, data = task.structure, task.table.data
    if not structure.is_found:
        return None
    parts = []
    if not structure.knows_entities or len(data) <= _MAX_ROWS_TO_REFIT:
        parts = list(_refits_on_shuffled_rows(task, runner, results, selection, deadline))
    if parts:
        return Shuffled(*map(np.concatenate, zip(*parts, strict=True)))
    if not structure.knows_entities:
        return None
    # This leaves out what members remember of an entity, which on many rows is little.
    rows, mixture = data.take(selection.held_out.rows), selection.mixture
    effects, prediction = _fit_effects(task, rows, mixture.combine(selection.predictions))
    _, codes, sizes = np.unique(
        rows.columns.column(effects.feature),
        return_inverse=True,
        return_counts=True,
        equal_nan=False,
    )
    kept = slice(None, None, 1 + len(rows) // _MAX_ROWS_PER_SPLIT)
    return Shuffled(selection.held_out.rows[kept], prediction[kept], sizes[codes][kept] > 1)


def _refits_on_shuffled_rows(
    task: TableTask, runner: Runner, results: Results, selection: Selection, deadline: Deadline
) -> Iterator[Shuffled]:
    """One split after another, until enough rows are held out or the next would be late."""
    structure, data = task.structure, task.table.data
    unrelated = Target(data.target.y, data.target.classes)
    if structure.knows_entities:
        unrelated = structure.with_copies(unrelated, feature_hashes(data.columns))
    needed = sum(map(results.refit_seconds, selection.models)) + results.shared_seconds()
    if needed > max(deadline.seconds_left, _SECONDS_TOLERATED):
        return
    runner = replace(runner, splits=plan_splits(unrelated, Roles(), 0), times_records=False)
    n_wanted = _ROWS_FOR_INTERVALS if structure.knows_entities else _ROWS_FOR_SCORE
    for number, (train, test) in enumerate(runner.splits):
        stages = results.best_stage
        jobs = [
            Job(n, number, last_stage=stages.get(n), keeps_model=True) for n in selection.models
        ]
        models = {fit.name: fit.model for fit in runner.run(jobs) if fit.failure is None}
        if len(models) < len(jobs):
            return
        models = {name: models[name] for name in selection.models}
        graph, effects = whole_graph(task, selection, models, train, Deadline())
        rows = test[:: 1 + len(test) // _MAX_ROWS_PER_SPLIT]
        X, is_known = data.take(rows).columns, np.ones(len(rows), bool)
        if effects is not None:
            is_known = apply_part(effects.is_known(), X)[:, 0] > 0
        yield Shuffled(rows, as_prediction(apply_part(graph, X)), is_known)
        if (n_wanted := n_wanted - len(rows)) <= 0 or needed > deadline.seconds_left:
            return
