"""What a fit's out-of-fold errors calibrate: intervals, sets of classes, and a mean.

The task defines these. They are fitted here because that takes learners, which a model lacks.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit, logsumexp

from starhull._runtime import slices
from starhull.fitting._graph import FitOutcome
from starhull.fitting._other_rows import OtherRows
from starhull.fitting._plan import FitPlan
from starhull.fitting._widths import exposure_factor, horizon_factor, widen_for_periods
from starhull.fitting.learners._scale import fit_scale
from starhull.graph import (
    COLUMN_OF_ONES,
    Concatenate,
    Function,
    Mix,
    Part,
    Product,
    Select,
    apply_part,
    chain,
    identity,
)
from starhull.losses import Target
from starhull.mixing import MAX_CALIBRATION_ROWS, UNCALIBRATED, Intervals, either_way
from starhull.model import ClassTask, LogTask
from starhull.tables import Dataset, fixed_draw

# A model of the errors takes this fixed time, and this for each row.
_SECONDS = 0.08
_SECONDS_PER_ROW = 1.5e-5
# Its rows stay within this share of a time limit and this many cells, but it gets at least 2,000.
_SHARE_OF_LIMIT = 0.01
_MAX_CELLS = 2_000_000
_MIN_ROWS = 2000
_ROWS_FOR_SPREAD = 2000  # Predicted again, to see how the refitted model's probabilities vary.
_MIN_ROWS_FOR_SPREAD = 30  # Of a class, among those.
_MAX_STRETCH = 2.0
_WEAK_SPREAD = 0.25  # As a share of the most that probabilities with that mean can have.
_MIN_ROWS_OF_STRATUM = 40  # With fewer, its rows get the intervals of the validated kind.
_MAX_SLOPE = 3.0  # Of the smearing, in the squared size of the errors. Normal errors have pi / 4.
_ROWS_AT_ONCE = 10_000


def seconds_to_calibrate(plan: FitPlan) -> float:
    return plan.task.n_error_models * (_SECONDS + _SECONDS_PER_ROW * _count_affordable_rows(plan))


def calibrate(
    outcome: FitOutcome, honest: np.ndarray, other_kinds: Sequence[OtherRows]
) -> tuple[Intervals, Part | None]:
    """Fits the document's `intervals` and `smearing`.

    `honest` has a prediction for each out-of-fold row, from a mixture that other rows chose.
    """
    plan, selection = outcome.plan, outcome.selection
    task, data, entries = plan.task, plan.training.data, np.flatnonzero(selection.target.weights)
    if isinstance(task, ClassTask):
        return _with_strata(_fit_sets(outcome, entries, honest), plan, other_kinds), None
    sample = np.sort(fixed_draw(entries, _count_affordable_rows(plan)))
    rows = data.take(selection.out_of_fold.rows[sample])
    splits = selection.out_of_fold.splits[sample]
    intervals = _with_strata(_fit_intervals(plan, rows, honest[sample], splits), plan, other_kinds)
    if not isinstance(task, LogTask):
        return intervals, None
    validated = OtherRows(selection.out_of_fold.rows[entries], honest[entries])
    shift = _shift_for_noise(plan, rows, honest[sample])
    return intervals, _fit_smearing(shift, data, validated, other_kinds)


def _count_affordable_rows(plan: FitPlan) -> int:
    """How many rows a model of the errors can be fitted on."""
    data = plan.training.data
    in_time = _SHARE_OF_LIMIT * plan.deadline.seconds_allowed / _SECONDS_PER_ROW
    allowed = max(_MIN_ROWS, min(in_time, _MAX_CELLS / data.columns.shape[1]))
    return int(min(len(data), MAX_CALIBRATION_ROWS, allowed))


def _features_for_scale(plan: FitPlan) -> np.ndarray:
    """Marks the features that a model of the errors may read. Later rows have new ids and times."""
    unseen, features = {plan.structure.group, plan.structure.time}, plan.training.schema.features
    return np.array([not (f.is_exposure or (f.name in unseen and not f.part)) for f in features])


def _with_strata(intervals: Intervals, plan: FitPlan, kinds: Sequence[OtherRows]) -> Intervals:
    """Adds scores for each other kind of row, if enough of it were held out."""
    scores, labels, markers = [intervals.scores], [intervals.labels], []
    for kind in kinds:
        if kind.marker is None or len(kind.rows) < _MIN_ROWS_OF_STRATUM:
            continue
        rows = plan.training.data.take(kind.rows)
        of_kind = plan.task.conformity(intervals, rows.matrix(), kind.prediction, rows.target.y)
        # Only an error has a size that can drift from one period to the next.
        if kind.periods is not None and plan.task.n_error_models:
            sizes = either_way(of_kind) if intervals.floor is None else of_kind
            of_kind = widen_for_periods(sizes, kind.periods)
        scores.append(of_kind)
        labels.append(rows.target.strata)
        markers.append(kind.marker)
    if not markers:
        return intervals
    intervals = replace(intervals, stratify=Mix(tuple(markers), 1.0 + np.arange(len(markers))))
    strata = np.repeat(np.arange(len(scores)), list(map(len, scores)))
    return intervals.with_scores(np.concatenate(scores), np.concatenate(labels), strata)


def _fit_sets(outcome: FitOutcome, entries: np.ndarray, honest: np.ndarray) -> Intervals:
    """Calibrates the sets of classes on these out-of-fold entries."""
    task, selection = outcome.plan.task, outcome.selection
    entries = task.calibration_rows(entries, selection.target)
    rows = outcome.plan.training.data.take(selection.out_of_fold.rows[entries])
    labels, chosen = rows.target.y, selection.mixture.combine(selection.predictions)
    scores, honest_scores = (
        task.conformity(UNCALIBRATED, np.empty(0), prediction[entries], labels)
        for prediction in (chosen, honest)
    )
    scores = _for_weak_signal(outcome.graph, rows, scores, honest_scores)
    return UNCALIBRATED.with_scores(scores, labels, np.zeros(len(rows)))


def _for_weak_signal(
    shipped: Part, rows: Dataset, scores: np.ndarray, honest: np.ndarray
) -> np.ndarray:
    """Corrects the scores of a class whose probabilities hardly vary, where small effects count.

    The choice of the mixture flatters its scores, which are lowered to the mean of the `honest`
    ones. And the refitted model's can spread more than the folds' did. Overfitting moves a class's
    training rows together, so their spread is still a fair guide to that.
    """
    sample = rows.take(np.arange(0, len(rows), 1 + len(rows) // _ROWS_FOR_SPREAD))
    labels, adjusted = sample.target.y, scores.copy()
    refitted = apply_part(shipped, sample.columns)[np.arange(len(sample)), labels]
    flattery = max(0.0, float(np.mean(scores - honest)) / scores.mean())
    for label in np.flatnonzero(np.bincount(labels) >= _MIN_ROWS_FOR_SPREAD):
        of_class = scores[is_label := rows.target.y == label]
        mean, spread = of_class.mean(), of_class.std()
        if 0 < spread < _WEAK_SPREAD * np.sqrt(mean * (1 - mean)):
            stretch = np.clip(refitted[labels == label].std() / spread, 1.0, _MAX_STRETCH)
            odds = logit((of_class * (1 - flattery)).clip(1e-12, 1 - 1e-12))
            adjusted[is_label] = expit(odds.mean() + stretch * (odds - odds.mean()))
    return adjusted


def _fit_intervals(
    plan: FitPlan, rows: Dataset, prediction: np.ndarray, splits: np.ndarray
) -> Intervals:
    lowest, target = float(plan.training.data.target.y.min()), rows.target
    floor = lowest if np.mean(target.y == lowest) > 0.5 else None
    scale, scores = _scaled_errors(plan, rows, prediction, splits)
    scores = either_way(scores) if target.time is not None and floor is None else scores
    least = 0.0 if plan.objective.floor >= 0 else None
    intervals = replace(UNCALIBRATED, scale=scale, floor=floor, least=least)
    return intervals.with_scores(scores, target.strata, np.zeros(len(rows)))


def _scaled_errors(
    plan: FitPlan, rows: Dataset, prediction: np.ndarray, splits: np.ndarray
) -> tuple[Part | None, np.ndarray]:
    """Returns a part that predicts the size of a row's error, and each error over that size.

    Trees cannot carry a width past the exposures and times that they saw, so those have formulas.
    """
    target, features = rows.target, plan.training.schema.features
    errors, guide, n_features = target.y - prediction, prediction, len(features)
    factors: list[Part] = []
    inputs: Part = identity()
    if target.exposure is not None:
        factor, widths, to_rate = exposure_factor(target, prediction, n_features, plan.objective)
        factors, errors, guide = [factor], errors / widths, prediction / target.exposure
        inputs = Concatenate((Select(np.arange(n_features)), to_rate))
    units = target.groups
    if target.time is not None:
        clock, widths = horizon_factor(plan, target.time, splits, errors)
        factors, errors = factors + ([] if clock is None else [clock]), errors / widths
        # A scale that is fitted within a period would know how hard that period turned out.
        units = splits
    usable = _features_for_scale(plan)
    model, scales = fit_scale(rows.columns, usable, guide, Target(np.abs(errors), groups=units))
    factors += [] if model is None else [chain(inputs, model)]
    scores = errors / scales
    if target.time is not None:
        scores = widen_for_periods(scores, splits)
    scale = Product((COLUMN_OF_ONES, *factors)) if len(factors) > 1 else next(iter(factors), None)
    return scale, scores


def _fit_smearing(
    shift: Part, data: Dataset, validated: OtherRows, other_kinds: Sequence[OtherRows]
) -> Part:
    """Fits Duan's smearing, with a `shift` that follows the noise from row to row.

    The means of the validated rows add up to their targets, as do those of each other kind.
    """
    level = _level(shift, data.take(validated.rows), validated.prediction)
    terms, weights = [shift, COLUMN_OF_ONES], [1.0, level]
    for kind in other_kinds:
        if kind.marker is not None and len(kind.rows):
            terms.append(chain(Select(np.arange(data.columns.shape[1])), kind.marker))
            weights.append(_level(shift, data.take(kind.rows), kind.prediction) - level)
    return Mix(tuple(terms), np.array(weights))


def _shift_for_noise(plan: FitPlan, rows: Dataset, prediction: np.ndarray) -> Part:
    """A part that gives a multiple of the squared size of a row's usual error, if that varies.

    Sizes are far easier to learn than the mean of the errors' exponentials, which has a long tail.
    """
    errors, shares = rows.target.y - prediction, rows.target.weights / rows.target.weights.sum()
    sizes = Target(np.abs(errors - np.median(errors)), groups=rows.target.groups)
    model, scales = fit_scale(rows.columns, _features_for_scale(plan), prediction, sizes)
    if model is None:
        return COLUMN_OF_ONES

    def gamma_deviance(slope: float) -> float:
        return logsumexp(errors - slope * scales**2, b=shares) + slope * shares @ scales**2

    slope = minimize_scalar(gamma_deviance, bounds=(0, _MAX_SLOPE)).x
    return Mix((chain(model, Function("square")),), np.array([slope]))


def _level(shift: Part, rows: Dataset, prediction: np.ndarray) -> float:
    """What must be added to `shift` for the weighted totals to agree."""
    blocks = slices(len(rows), _ROWS_AT_ONCE)
    inputs = (np.column_stack([rows.columns[block], prediction[block]]) for block in blocks)
    shifted = prediction + np.concatenate([apply_part(shift, X)[:, 0] for X in inputs])
    weights = rows.target.weights
    return float(logsumexp(rows.target.y, b=weights) - logsumexp(shifted, b=weights))
