"""Scoring, certifying and comparing a table model on rows that took no part in its fit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from starhull._runtime import InputError, if_finite, warn
from starhull.graph import Concatenate, Part, apply_part, chain, identity
from starhull.losses import Target
from starhull.mixing import Assumptions, Certificate, certify_fresh
from starhull.model._diagnostics import Diagnostics, ScoredRows
from starhull.model._document import TableDocument
from starhull.model._evaluation import Evaluation, describe_unknown_weight_limit
from starhull.model._outputs import join
from starhull.model._summary import Summary
from starhull.model._test_rows import TestSet, describe_overlap, open_test_rows
from starhull.model.scoring._compare import compare
from starhull.model.scoring._rival import Rival, describe_unfair
from starhull.model.scoring._scores import MIN_UNITS, metric_values, score_beside_constant
from starhull.model.scoring._segments import read_segments, score_segments
from starhull.model.scoring._weak_segments import find_weak_segments, sample_to_search
from starhull.model.task._base import Task
from starhull.tables import Frame, Table, standard_error, with_periods

_MIN_RISE = 0.05  # As a share of the expected loss. Less is not worth a warning.
_CONFIDENCE = 0.98  # One-sided: about two standard errors, and more with few groups.
_LEVEL = 0.9  # Of the intervals whose coverage a segment reports.


def evaluate(
    document: TableDocument,
    task: Task,
    table: Table,
    confidence: float,
    max_weight: float | None,
    against: Any,
    by: str | None,
) -> Evaluation:
    """`task` is the model's, as the call's `positive` and `threshold` leave it."""
    schema, summary, mixture = document.schema, document.summary, document.mixture()
    rival = None if against is None else Rival(against, document, table)
    with open_test_rows(document, table, max_weight, by) as rows:
        sample, batches, ends = sample_to_search(rows.test.target, len(schema.features)), [], []
        to_intervals = None if by is None else _interval_graph(document, task)
        for features in sample.fill_from(rows.features()):
            batches.append(document.predict_members(features))
            ends += [] if to_intervals is None else [apply_part(to_intervals, features)]
        parsed = rows.test.rows.parsed
        segments = None if by is None else read_segments(parsed, by, schema)
    if (overlap := rows.overlap()) and rival is not None:
        raise InputError(describe_unfair(overlap, "this model"))
    test = rows.test._replace(target=(target := rows.target_with_units()))
    scored, task = ScoredRows(mixture, join(batches), target), task.with_metrics_class(target)
    evaluation = evaluate_predictions(scored, test, task, summary, confidence, max_weight)
    if overlap:
        evaluation = _without_certificate(evaluation, overlap)
    mixed, in_units = mixture.combine(scored.predictions), with_periods(target)
    if rival is not None:
        both = mixed, rival.predict(parsed.positions, target, mixed)
        assumptions = _assume(Assumptions(), test, task, summary, max_weight)
        comparison = compare(
            rival, both, target, task, mixture, assumptions, confidence, summary.loss_words
        )
        evaluation = replace(evaluation, comparison=comparison)
    losses = task.objective.row_losses(mixed, target.y)
    weak = find_weak_segments(sample, schema, summary.importance, losses, in_units.groups)
    evaluation = replace(evaluation, worst_segments=weak)
    if segments is not None:
        is_covered = task.is_covered(np.concatenate(ends), target.y) if ends else None
        columns = score_segments(str(by), segments, task, mixed, in_units, is_covered, confidence)
        source = table.source
        frame = source.of_rows([], np.arange(0), columns) if isinstance(source, Frame) else None
        evaluation = evaluation.with_segments(columns, frame)
    return evaluation.with_diagnostics(Diagnostics(test=scored, sample=sample))


def _interval_graph(document: TableDocument, task: Task) -> Part | None:
    """From the features to the intervals, or the sets of classes."""
    if document.intervals is None:
        return None
    intervals = task.interval_graph(document.intervals, _LEVEL, document.schema)
    return chain(Concatenate((identity(), document.root)), intervals)


def evaluate_predictions(
    scored: ScoredRows,
    test: TestSet,
    task: Task,
    summary: Summary,
    confidence: float,
    max_weight: float | None = None,
    assumptions: Assumptions = Assumptions(),
) -> Evaluation:
    """Score a test set, from the predictions of the members and of any other candidates."""
    mixture, predictions, target = scored
    assumptions = _assume(assumptions, test, task, summary, max_weight)
    certificate = certify_fresh(assumptions, mixture, predictions, target.y, confidence)
    task, mixed = task.with_metrics_class(target), mixture.combine(predictions)
    return Evaluation(
        certificate=certificate,
        **score_beside_constant(task, mixed, with_periods(target), confidence),
        baseline_metrics=metric_values(task, predictions[certificate.baseline], target),
        n_rows=len(target),
        baseline_is_winner=certificate.baseline == mixture.best,
        n_missing=test.n_missing,
        loss=if_finite(scored.loss_of(mixed)),
        expected_loss=summary.expected_loss(target.sample_weight is not None)[0],
        loss_has_risen=_has_risen(mixture.loss.value(mixed, target.y), target, summary),
        confusion=task.confusion(mixed, target),
        positive=task.decision.metrics_class,
        threshold=task.decision.threshold,
    )


def _assume(
    assumptions: Assumptions, test: TestSet, task: Task, summary: Summary, max_weight: float | None
) -> Assumptions:
    """Adds what the model and the rows show to what the caller knows."""
    target = test.target
    weights, max_weight = target.sample_weight, max_weight or summary.max_weight
    # The proof needs a limit on the weights that was fixed before these rows were seen.
    if weights is not None and max_weight is None:
        if (max_weight := summary.largest_weight) is None:
            max_weight = float(weights.max())
            assumptions = replace(assumptions, flaw=describe_unknown_weight_limit())
        else:
            assumptions = replace(assumptions, n_capped=int((weights > max_weight).sum()))
            weights = np.minimum(weights, max_weight)
    return replace(
        assumptions,
        groups=target.groups,
        sample_weight=weights,
        max_weight=max_weight,
        ordered_by=summary.structure.time,
        n_unseen_labels=test.n_unseen,
        is_of_logarithm=task.is_logarithm,
    )


def _has_risen(losses: np.ndarray, target: Target, summary: Summary) -> bool:
    """Whether the mean of the losses is above the fit's estimate by more than chance.

    That estimate has an error too, and with few rows it is the larger. A sample that lacks the rare
    large losses has both a low mean and a low spread. So both sets of rows are taken to vary as
    much as the one that varies more.
    """
    counted = np.flatnonzero(target.weights)
    losses, target = losses[counted], target.take(counted)
    n_units = len(losses) if target.groups is None else len(np.unique(target.groups))
    if n_units < MIN_UNITS:
        return False
    expected, fit_error = summary.expected_loss(target.sample_weight is not None)
    size = len(losses) / summary.n_rows
    test_error = standard_error(losses, target.weights, target.groups)
    error = max(test_error, (fit_error or 0.0) / math.sqrt(size)) * math.sqrt(1 + size)
    degrees = max(2.0, n_units / max(1.0, size) - 1)
    rise = np.average(losses, weights=target.weights) - expected
    return bool(rise > max(stdtrit(degrees, _CONFIDENCE) * error, _MIN_RISE * abs(expected)))


class _NoCertificate(Certificate):
    @property
    def verdict(self) -> str:
        return "There is no certificate, since only fresh rows can give one."


def _without_certificate(evaluation: Evaluation, overlap: float) -> Evaluation:
    """For rows of which this share were fitted. Their scores are facts, but they bound nothing."""
    cause = f"{describe_overlap(overlap)} Their scores are too good: evaluate on other rows."
    warn(cause)
    no_bounds: dict[str, Any] = {"gain": -math.inf, "excess": None, "rows_needed": None}
    certificate = _NoCertificate(**vars(evaluation.certificate) | no_bounds)
    certificate = replace(certificate, kind="heuristic", vacuous=True, assumptions=(cause,))
    return replace(evaluation, certificate=certificate, has_fitted_rows=True)
