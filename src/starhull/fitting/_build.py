"""Building the model around the mixture that was chosen: its summary and what it keeps."""

from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from starhull import __version__
from starhull._runtime import if_finite, warn
from starhull.fitting._families import describe_terms
from starhull.fitting._graph import FitOutcome
from starhull.fitting._intervals import calibrate
from starhull.fitting._lineup import record_lineup
from starhull.fitting._naive import compare_with_naive
from starhull.fitting._other_rows import OtherRows, OtherSplits
from starhull.fitting._plan import FitPlan
from starhull.fitting._profiling import profile_of_fit
from starhull.fitting._splits import describe_splits
from starhull.fitting.learners._estimator import EstimatorLearner
from starhull.fitting.selection._job import warn_of_left_out
from starhull.fitting.selection._selection import Selection
from starhull.fitting.selection._summary import leaderboard, summarize_selection
from starhull.graph import Part, Trees, chain, members_of, parts_of
from starhull.model import (
    Background,
    Origin,
    RowSample,
    ScoredRows,
    Status,
    TableDocument,
    TableModel,
    WeakSegment,
    find_weak_segments,
    measure_moves,
    sample_to_search,
    summarise_rows,
)
from starhull.tables import RowSketch, fixed_draw

# A fit warns if it is late by more than both of these.
_SECONDS_TOLERATED = 0.5
_SHARE_TOLERATED = 0.1
_MAX_ROWS_TO_SUMMARISE = 200_000  # More would take time from the end of a limit.
_MIN_SECONDS_TO_SHUFFLE = 0.3


def build_model(outcome: FitOutcome, sketch: RowSketch, seconds_planning: float) -> TableModel:
    """Adds to the mixture all else that a model holds: intervals, a profile and a summary."""
    plan, selection, graph = outcome.plan, outcome.selection, outcome.graph
    data, mixture, deadline = plan.training.data, selection.mixture, plan.deadline
    reserved = plan.share_to_certify * deadline.seconds_allowed if deadline.is_set else 0.0
    other_splits = OtherSplits(outcome, deadline.earlier_by(reserved))
    second, shuffled = other_splits.predict_second_relation(), other_splits.predict_shuffled()
    task = plan.task.with_best_threshold(mixture.combine(selection.predictions), selection.target)
    validation = selection.validate()
    other_kinds = [kind for kind in (shuffled, second) if kind is not None]
    intervals, smearing = calibrate(outcome, validation.mixed, other_kinds)
    background = _choose_background(plan, from_features := chain(graph, task.inverse()))
    profile = profile_of_fit(plan, selection, graph, RowSample.of(data))
    naive = compare_with_naive(plan, selection.out_of_fold, validation.mixed)
    sample, schema = RowSample.of(data, keeps_rare=True), plan.training.schema
    seconds = max(deadline.seconds_left - reserved, _MIN_SECONDS_TO_SHUFFLE)
    importance = measure_moves(from_features, schema, sample.X, sample.weights, seconds)
    worst_segments = _find_weak_segments(plan, selection, validation.mixed, importance)
    # The notes come after all the slow steps, since they say whether the fit was late.
    n_splits = int(selection.out_of_fold.splits[-1]) + 1
    notes, cautions = _write_notes(plan, selection, n_splits, seconds_planning)
    estimators = {
        name
        for name, learner in outcome.cv.runner.learners.items()
        if isinstance(learner.innermost, EstimatorLearner)
    }
    _warn_of_unexpected(selection, estimators)
    weights, times = data.target.sample_weight, data.target.time
    summary = summarize_selection(
        selection,
        validation,
        task,
        plan.options,
        n_rows=len(data),
        n_folds=n_splits,
        notes=(*notes, *cautions),
        warnings=(*plan.warnings, *cautions),
        structure=plan.structure,
        leaks=plan.leaks,
        largest_weight=None if weights is None else float(weights.max()),
        time_range=None if times is None else (float(times.min()), float(times.max())),
        latency=mixture.cost,
        shuffled_loss=_loss_on(shuffled, plan, selection),
        second_loss=_loss_on(second, plan, selection),
        given_trees=() if task.classes else _members_with_trees(selection, graph, estimators),
        naive=naive,
        importance=importance,
        worst_segments=worst_segments,
        origin=Origin(
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            table=plan.table_name,
            checksum=f"{sketch.checksum % 2**32:08x}",
            version=__version__,
        ),
    )
    if plan.options.family is not None:
        terms = describe_terms(selection.models[mixture.best], plan.as_learners_see_it)
        summary = replace(summary, **terms)
    document = TableDocument(
        schema=schema,
        task=task,
        root=graph,
        members=tuple(mixture.members),
        winner=mixture.best,
        summary=summary,
        background=background,
        intervals=intervals,
        profile=profile,
        sketch=sketch,
        smearing=smearing,
        lineup=record_lineup(plan, outcome.cv, mixture.members),
    )
    given = {name: getattr(plan.options, name) for name in ("estimators", "extra_estimators")}
    return TableModel(document, replace(selection.diagnostics(), sample=sample, estimators=given))


def _find_weak_segments(
    plan: FitPlan, selection: Selection, honest: np.ndarray, importance: dict[str, float]
) -> tuple[WeakSegment, ...]:
    """Among the out-of-fold rows, whose `honest` predictions are given."""
    schema, target = plan.training.schema, selection.target_with_units
    sample = sample_to_search(target, len(schema.features))
    sample.X = plan.training.data.take(selection.out_of_fold.rows[sample.rows]).matrix()
    losses = plan.objective.row_losses(honest, target.y)
    return find_weak_segments(sample, schema, importance, losses, target.groups)


def _warn_of_unexpected(selection: Selection, estimators: Collection[str]) -> None:
    """Warns of candidates that failed, and of the user's own that ran out of time."""
    unexpected = {
        name: failure
        for name, failure in selection.failures.items()
        if failure.status is Status.FAILED
        or (name in estimators and failure.status is Status.OUT_OF_TIME)
    }
    warn_of_left_out(unexpected)


def _choose_background(plan: FitPlan, predict: Part) -> Background | None:
    """The rows that `explain` compares with. Their mean of `predict` is the training rows'."""
    if not plan.options.background_rows:
        return None
    data, hashes = plan.training.data, plan.row_hashes
    if len(data) > _MAX_ROWS_TO_SUMMARISE:
        rows = np.sort(fixed_draw(len(data), _MAX_ROWS_TO_SUMMARISE))
        data, hashes = data.take(rows), hashes[rows]
    return summarise_rows(
        lambda rows: data.take(rows).matrix(),
        hashes,
        data.target.weights,
        predict,
        plan.training.schema,
        plan.task,
        plan.options.background_rows,
        makes_up=not data.columns.keeps_rows,
    )


def _members_with_trees(
    selection: Selection, graph: Part, names: Collection[str]
) -> tuple[str, ...]:
    """Those of `names` that are members and hold trees."""
    return tuple(
        name
        for name, member in zip(selection.models, members_of(graph), strict=True)
        if name in names and any(isinstance(part, Trees) for part in parts_of(member))
    )


def _loss_on(other: OtherRows | None, plan: FitPlan, selection: Selection) -> float | None:
    """The mixture's mean loss on the other rows, or None if there are none."""
    if other is None or not len(other.rows):
        return None
    target = plan.training.data.target.take(other.rows)
    return if_finite(ScoredRows(selection.mixture, {}, target).loss_of(other.prediction))


def _write_notes(
    plan: FitPlan, selection: Selection, n_splits: int, seconds_planning: float
) -> tuple[list[str], list[str]]:
    """Returns the notes, and the reasons for distrust. It warns of what the time limit cost."""
    notes, cautions = [], []
    overrun = -plan.deadline.seconds_left
    if overrun > max(_SECONDS_TOLERATED, _SHARE_TOLERATED * plan.deadline.seconds_allowed):
        slowest = max(leaderboard(selection), key=lambda line: line.fit_seconds)
        notes.append(
            f"The time limit was exceeded by {overrun:.1f} s. Reading and checking the table took "
            f"{seconds_planning:.1f} s, and {slowest.name} took {slowest.fit_seconds:.1f} s a fit. "
            "One candidate is always finished, and your own are never interrupted. Allow more time."
        )
    if selection.cut_short:
        cautions.append(
            f"The time limit cut short the refit of {' and '.join(selection.cut_short)}, so the "
            "model may do worse than its scores say. Allow more time."
        )
    for message in (*notes, *cautions):
        warn(message)
    planning, n_rows = list(plan.training.notes), len(plan.training.data)
    if n_splits < len(plan.splits):
        planned, used = (
            describe_splits(plan.splits[:n], n_rows, plan.roles) for n in (None, n_splits)
        )
        planning = [used if note == planned else note for note in planning]
    if n_splits < len(plan.splits) and plan.lineup is None:
        notes.append(f"Time allowed only {n_splits} of the {len(plan.splits)} splits planned.")
    if selection.not_refitted:
        notes.append(
            f"Not refitted: {' and '.join(selection.not_refitted)}. What ships is what was "
            f"validated, so it has not learnt from the {len(selection.target):,} validation rows."
        )
    return planning + notes, cautions
