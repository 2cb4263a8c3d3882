"""From the mixture that was chosen to the model's document: its summary and what it keeps."""

from collections.abc import Collection
from dataclasses import replace

from starhull._runtime import warn
from starhull.fitting._background import choose_background
from starhull.fitting._decision import fitted_task, with_decision
from starhull.fitting._families import describe_terms
from starhull.fitting._intervals import out_of_fold_intervals, with_strata
from starhull.fitting._other_rows import OtherRows, OtherSplits
from starhull.fitting._plan import FitPlan
from starhull.fitting._profiling import profile_of_fit
from starhull.fitting._smearing import fit_smearing
from starhull.fitting._splits import describe_splits
from starhull.fitting.selection._selection import Selection
from starhull.fitting.selection._summary import leaderboard, summarize_selection
from starhull.graph import Part, Trees, chain, members_of, parts_of
from starhull.model import RowSample, ScoredRows, TableDocument, if_finite
from starhull.tables import RowSketch

# A fit warns if it is late by more than both of these.
_SECONDS_TOLERATED = 0.5
_SHARE_TOLERATED = 0.1


def build_document(
    plan: FitPlan,
    selection: Selection,
    graph: Part,
    other_splits: OtherSplits,
    sketch: RowSketch,
    estimators: Collection[str],
    seconds_reading: float,
) -> TableDocument:
    """`estimators` names the candidates that are the user's own."""
    data, mixture = plan.table.data, selection.mixture
    second, shuffled = other_splits.second(), other_splits.shuffled()
    task, validation = fitted_task(plan, selection), selection.validate()
    intervals = out_of_fold_intervals(plan, selection, validation.mixed, graph)
    intervals = with_strata(intervals, data, list(filter(None, (shuffled, second))))
    background = choose_background(plan, chain(graph, task.inverse()))
    profile = profile_of_fit(plan, selection, graph, RowSample.of(data))
    smearing = fit_smearing(plan, selection, validation.mixed, (shuffled, second))
    # The notes come after all the slow steps, since they say whether the fit was late.
    n_splits = int(selection.held_out.splits[-1]) + 1
    notes, cautions = _write_notes(plan, selection, n_splits, seconds_reading)
    summary = summarize_selection(
        selection,
        validation,
        plan.options,
        n_rows=len(data),
        n_folds=n_splits,
        notes=(*notes, *cautions),
        warnings=(*plan.warnings, *cautions),
        structure=plan.structure,
        leaks=plan.leaks,
        largest_weight=plan.largest_weight,
        time_range=plan.time_range,
        latency=mixture.cost,
        shuffled_loss=_loss_on(shuffled, plan, selection),
        second_loss=_loss_on(second, plan, selection),
        given_trees=() if task.classes else _members_with_trees(selection, graph, estimators),
    )
    if plan.options.family is not None:
        terms = describe_terms(selection.models[mixture.best], plan.as_learners_see_it)
        summary = replace(summary, **terms)
    return TableDocument(
        schema=plan.table.schema,
        task=task,
        root=graph,
        members=tuple(mixture.members),
        winner=mixture.best,
        summary=with_decision(summary, task, selection, validation),
        background=background,
        intervals=intervals,
        profile=profile,
        sketch=sketch,
        smearing=smearing,
    )


def _members_with_trees(
    selection: Selection, graph: Part, names: Collection[str]
) -> tuple[str, ...]:
    return tuple(
        name
        for name, member in zip(selection.models, members_of(graph), strict=True)
        if name in names and any(isinstance(part, Trees) for part in parts_of(member))
    )


def _loss_on(other: OtherRows | None, plan: FitPlan, selection: Selection) -> float | None:
    if other is None or not len(other.rows):
        return None
    target = plan.table.data.target.take(other.rows)
    return if_finite(ScoredRows(selection.mixture, {}, target).loss_of(other.prediction))


def _write_notes(
    plan: FitPlan, selection: Selection, n_splits: int, seconds_reading: float
) -> tuple[list[str], list[str]]:
    """The notes, and the reasons for distrust. It warns of what the time limit cost."""
    notes, cautions = [], []
    overrun = -plan.deadline.seconds_left
    if overrun > max(_SECONDS_TOLERATED, _SHARE_TOLERATED * plan.deadline.seconds_allowed):
        slowest = max(leaderboard(selection), key=lambda line: line.fit_seconds)
        notes.append(
            f"The time limit was exceeded by {overrun:.1f} s. Reading the table took "
            f"{seconds_reading:.1f} s, and {slowest.name} took {slowest.fit_seconds:.1f} s a fit. "
            "One candidate is always finished, and your own are never interrupted. Allow more time."
        )
    if selection.cut_short:
        cautions.append(
            f"The time limit cut short the refit of {' and '.join(selection.cut_short)}, so the "
            "model may do worse than its scores say. Allow more time."
        )
    for message in (*notes, *cautions):
        warn(message)
    read, n_rows = list(plan.table.notes), len(plan.table.data)
    if n_splits < len(plan.splits):
        planned, used = (
            describe_splits(plan.splits[:n], n_rows, plan.roles) for n in (None, n_splits)
        )
        read = [used if note == planned else note for note in read]
        notes.append(f"Time allowed only {n_splits} of the {len(plan.splits)} splits planned.")
    if selection.not_refitted:
        notes.append(
            f"Not refitted: {' and '.join(selection.not_refitted)}. What ships is what was "
            f"validated, so it has not learnt from the {len(selection.target):,} validation rows."
        )
    return read + notes, cautions
