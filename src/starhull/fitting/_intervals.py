"""A fit's approximate intervals, from its out-of-fold errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from starhull.fitting._other_rows import OtherRows
from starhull.fitting._plan import FitPlan
from starhull.fitting._widths import exposure_factor, horizon_factor, widen_for_periods
from starhull.fitting.learners._scale import fit_scale
from starhull.fitting.selection._selection import Selection
from starhull.graph import (
    COLUMN_OF_ONES,
    Concatenate,
    Mix,
    Part,
    Product,
    Select,
    apply_part,
    chain,
)
from starhull.losses import Target
from starhull.mixing import MAX_CALIBRATION_ROWS, Intervals, either_way
from starhull.tables import Dataset, sample_rows

# For the model of the scale: its fixed time, its time for each row, and its share of a limit.
_SECONDS, _SECONDS_PER_ROW, _SHARE_OF_LIMIT = 0.08, 1.5e-5, 0.01
_MIN_ROWS, _MAX_CELLS = 2000, 2_000_000
_ROWS_FOR_SPREAD, _MIN_ROWS_FOR_SPREAD = 2000, 30
_MAX_STRETCH = 2.0
_WEAK_SPREAD = 0.25  # As a share of the most that probabilities with that mean can have.
_MIN_ROWS_OF_STRATUM = 40  # With fewer, its rows get the intervals of the validated kind.


def count_calibration_rows(plan: FitPlan) -> int:
    """Classes need no model of the scale, so their rows cost nothing."""
    data = plan.table.data
    affordable = _SHARE_OF_LIMIT * plan.deadline.seconds_allowed / _SECONDS_PER_ROW
    allowed = max(_MIN_ROWS, min(affordable, _MAX_CELLS / data.columns.shape[1]))
    return int(
        min(len(data), MAX_CALIBRATION_ROWS, len(data) if data.target.n_classes else allowed)
    )


def seconds_to_calibrate(plan: FitPlan) -> float:
    """The mean of a log target needs a second model like that of the scale."""
    n_models = 0 if plan.table.data.target.n_classes else 1 + plan.options.log_target
    return n_models * (_SECONDS + _SECONDS_PER_ROW * count_calibration_rows(plan))


def features_for_scale(plan: FitPlan) -> np.ndarray:
    """Marks those that a model of the errors may read. Later rows have other ids and times."""
    unseen, features = {plan.structure.group, plan.structure.time}, plan.table.schema.features
    return np.array([not (f.is_exposure or (f.name in unseen and not f.part)) for f in features])


def out_of_fold_intervals(
    plan: FitPlan, selection: Selection, honest: np.ndarray, shipped: Part
) -> Intervals:
    """`honest` has a prediction for each out-of-fold row, from a mixture that others chose."""
    data, counted = plan.table.data, np.flatnonzero(selection.target.weights)
    size = min(len(counted), count_calibration_rows(plan))
    rng, n_classes = np.random.default_rng(0), data.target.n_classes
    if n_classes:
        # Each class is calibrated on its own rows, so keeping rare ones needs no weights.
        entries = counted[sample_rows(selection.target.y[counted], n_classes, size, rng)[0]]
    else:
        entries = np.sort(rng.choice(counted, size, replace=False))
    rows, prediction = data.take(selection.held_out.rows[entries]), honest[entries]
    intervals, target = Intervals("approximate", np.empty(0)), rows.target
    if target.n_classes:
        chosen = selection.mixture.combine(selection.predictions)[entries]
        scores, unchosen = (intervals.score(np.empty(0), p, target) for p in (chosen, prediction))
        return intervals.with_scores(
            _for_weak_signal(shipped, rows, scores, unchosen), target.y, None
        )
    least = float(data.target.y.min())
    floor = least if np.mean(target.y == least) > 0.5 else None
    scale, scores = _scaled_errors(plan, rows, prediction, selection.held_out.splits[entries])
    scores = either_way(scores) if target.time is not None and floor is None else scores
    zero = 0.0 if plan.objective.floor >= 0 else None
    return replace(intervals, scale=scale, floor=floor, least=zero).with_scores(scores, None, None)


def _for_weak_signal(
    shipped: Part, rows: Dataset, scores: np.ndarray, honest: np.ndarray
) -> np.ndarray:
    """Where a class's probabilities hardly vary, two small effects move its cut past many rows.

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


def with_strata(intervals: Intervals, data: Dataset, kinds: Sequence[OtherRows]) -> Intervals:
    """Adds scores for each other kind of row, if enough of it were held out."""
    scores, labels = [intervals.scores], [] if intervals.labels is None else [intervals.labels]
    markers: list[Part] = []
    for kind in kinds:
        if kind.marker is None or len(kind.rows) < _MIN_ROWS_OF_STRATUM:
            continue
        rows = data.take(kind.rows)
        of_kind = intervals.score(rows.matrix(), kind.prediction, rows.target)
        if kind.periods is not None and not rows.target.n_classes:
            of_kind = widen_for_periods(
                either_way(of_kind) if intervals.floor is None else of_kind, kind.periods
            )
        scores, labels, markers = (
            [*scores, of_kind],
            [*labels, rows.target.y],
            [*markers, kind.marker],
        )
    if not markers:
        return intervals
    stratify = Mix(tuple(markers), 1.0 + np.arange(len(markers)))
    return replace(intervals, stratify=stratify).with_scores(
        np.concatenate(scores),
        None if intervals.labels is None else np.hstack(labels),
        np.repeat(np.arange(len(scores)), list(map(len, scores))),
    )


def _scaled_errors(
    plan: FitPlan, rows: Dataset, prediction: np.ndarray, splits: np.ndarray
) -> tuple[Part | None, np.ndarray]:
    """The scale, from the features and then the prediction, and each row's error over its own.

    Trees cannot carry a width past the exposures and times that they saw, so those have formulas.
    """
    target, features = rows.target, plan.table.schema.features
    errors, guide, n_features = target.y - prediction, prediction, len(features)
    factors: list[Part] = []
    inputs: Part = chain()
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
    usable = features_for_scale(plan)
    model, scales = fit_scale(rows.columns, usable, guide, Target(np.abs(errors), groups=units))
    factors += [] if model is None else [chain(inputs, model)]
    scores = errors / scales
    if target.time is not None:
        scores = widen_for_periods(scores, splits)
    return (
        Product((COLUMN_OF_ONES, *factors)) if len(factors) > 1 else next(iter(factors), None)
    ), scores
