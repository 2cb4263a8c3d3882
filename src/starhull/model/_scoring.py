"""Scoring and certifying a table model on rows that took no part in its fit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from starhull._runtime import if_finite, warn
from starhull.losses import Target
from starhull.mixing import Assumptions, Certificate, certify_fresh
from starhull.model._diagnostics import Diagnostics, RowSample, ScoredRows
from starhull.model._document import TableDocument
from starhull.model._evaluation import Evaluation, describe_unknown_weight_limit
from starhull.model._outputs import join
from starhull.model._summary import Summary
from starhull.model._test_rows import TestSet, describe_overlap, open_test_rows
from starhull.model.task._base import Task
from starhull.tables import Table, standard_error

_MIN_RISE = 0.05  # As a share of the expected loss. Less is not worth a warning.
_MIN_UNITS = 10  # Fewer rows or groups say too little about their own spread.
_CONFIDENCE = 0.98  # One-sided: about two standard errors, and more with few groups.


def evaluate(
    document: TableDocument, task: Task, table: Table, confidence: float, max_weight: float | None
) -> Evaluation:
    """`task` is the model's, as the call's `positive` and `threshold` leave it."""
    with open_test_rows(document, table, max_weight) as rows:
        sample = RowSample(rows.test.target, len(document.schema.features))
        members = join(map(document.predict_members, sample.fill_from(rows.features())))
    test = rows.test._replace(target=rows.target_with_units())
    scored = ScoredRows(document.mixture(), members, test.target)
    evaluation = evaluate_predictions(scored, test, task, document.summary, confidence, max_weight)
    if overlap := rows.overlap():
        evaluation = _without_certificate(evaluation, overlap)
    return evaluation.with_diagnostics(Diagnostics(test=scored, sample=sample))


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
    weights, max_weight = target.sample_weight, max_weight or summary.max_weight
    # The proof needs a limit on the weights that was fixed before these rows were seen.
    if weights is not None and max_weight is None:
        if (max_weight := summary.largest_weight) is None:
            max_weight = float(weights.max())
            assumptions = replace(assumptions, flaw=describe_unknown_weight_limit())
        else:
            assumptions = replace(assumptions, n_capped=int((weights > max_weight).sum()))
            weights = np.minimum(weights, max_weight)
    assumptions = replace(
        assumptions,
        groups=target.groups,
        sample_weight=weights,
        max_weight=max_weight,
        ordered_by=summary.structure.time,
        n_unseen_labels=test.n_unseen,
        is_of_logarithm=task.is_logarithm,
    )
    certificate = certify_fresh(assumptions, mixture, predictions, target.y, confidence)
    task, mixed = task.with_metrics_class(target), mixture.combine(predictions)
    return Evaluation(
        certificate=certificate,
        metrics=task.test_scores(mixed, target),
        baseline_metrics=task.test_scores(predictions[certificate.baseline], target),
        baseline_is_winner=certificate.baseline == mixture.best,
        n_missing=test.n_missing,
        loss=if_finite(scored.loss_of(mixed)),
        expected_loss=summary.expected_loss(target.sample_weight is not None)[0],
        loss_has_risen=_has_risen(mixture.loss.value(mixed, target.y), target, summary),
        confusion=task.confusion(mixed, target),
        positive=task.decision.metrics_class,
        threshold=task.decision.threshold,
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
    if n_units < _MIN_UNITS:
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
    return replace(evaluation, certificate=certificate)
