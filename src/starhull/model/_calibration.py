"""Calibrating a model's intervals on test rows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from starhull._runtime import InputError
from starhull.graph import apply_part
from starhull.losses import Target
from starhull.mixing import MAX_CALIBRATION_ROWS, Intervals, either_way
from starhull.model._document import TableDocument
from starhull.model._test_rows import describe_overlap, open_test_rows
from starhull.tables import Table, sample_rows

# With fewer test rows, or fewer of some class, what the fit calibrated is the better guide.
_MIN_ROWS = 100
_MIN_ROWS_PER_CLASS = 20
_UNCALIBRATED = Intervals("approximate", np.empty(0))


def has_enough_to_calibrate(target: Target) -> bool:
    n_units = len(target if target.groups is None else np.unique(target.groups))
    counts = np.bincount(target.y, minlength=target.n_classes) if target.n_classes else [n_units]
    return bool(n_units >= _MIN_ROWS and min(counts) >= _MIN_ROWS_PER_CLASS)


def calibrate(document: TableDocument, table: Table) -> Intervals:
    with open_test_rows(document, table) as rows:
        mixture = document.mixture()
        batches = ((X, mixture.combine(document.predict_members(X))) for X in rows.features())
        scored = score_rows(document, batches, rows.test.target)
    if overlap := rows.overlap():
        raise InputError(
            f"{describe_overlap(overlap)} Intervals that are calibrated on them would be too "
            "narrow. Give rows that the fit has not seen."
        )
    intervals = recalibrate(document, scored, rows.target_with_units())
    intervals.warn_if_too_few(rows.test.target.n_classes)
    return intervals


def score_rows(
    document: TableDocument, batches: Iterable[tuple[np.ndarray, np.ndarray]], target: Target
) -> np.ndarray:
    """From batches of features and predictions: each row's score, and its stratum."""
    old, start, scored = document.intervals or _UNCALIBRATED, 0, []
    for features, prediction in batches:
        rows = target.take(slice(start, start := start + len(features)))
        strata = 0 * rows.y if old.stratify is None else apply_part(old.stratify, features)[:, 0]
        scored.append([old.score(features, prediction, rows), strata])
    return np.hstack(scored)


def recalibrate(document: TableDocument, scored: np.ndarray, target: Target) -> Intervals:
    """From what `score_rows` gives for test rows."""
    structure, old = document.summary.structure, document.intervals or _UNCALIBRATED
    rows, are_independent = _calibrating_rows(target)
    if target.n_classes:  # Each class is calibrated on its own rows, so all of a rare one's stay.
        rng = np.random.default_rng(0)
        rows = rows[sample_rows(target.y[rows], target.n_classes, MAX_CALIBRATION_ROWS, rng)[0]]
    else:
        rows = rows[:MAX_CALIBRATION_ROWS]
    (scores, strata), labels = scored[:, rows], target.y[rows] if target.n_classes else None
    if structure.time is not None and labels is None and old.floor is None:
        # One calm period does not show that the next will be calm.
        usual = old.scores[old.each_stratum()[0]]
        before, now = (np.quantile(np.abs(s), 0.9) if len(s) else 0 for s in (usual, scores))
        scores = either_way(scores) * (max(1.0, before / now) if now else 1.0)
    # Without their column, nothing shows whether the rows of a table with groups are related.
    are_independent &= (structure.group is None) or target.groups is not None
    is_exact = are_independent and structure.time is None and not structure.knows_entities
    new = replace(old, kind="exact" if is_exact else "approximate")
    if labels is None:
        least = target.y.min()
        has_floor = least == old.floor and np.mean(target.y == least) > 0.5
        new = replace(new, floor=old.floor if has_floor else None)
        new = replace(new, least=old.least if least >= 0 else None)
    if old.stratify is None:
        return new.with_scores(scores, labels, None)
    return _with_strata(new, scores, labels, strata, target.take(rows))


def _calibrating_rows(target: Target) -> tuple[np.ndarray, bool]:
    """In random order, and whether they are independent draws of rows.

    One row of each group is that only if the groups are of one size. Otherwise it would slight the
    rows of large groups, so all rows are used.
    """
    rows = np.random.default_rng(0).permutation(len(target))
    if target.groups is None:
        return rows, True
    _, firsts, sizes = np.unique(target.groups[rows], return_index=True, return_counts=True)
    if np.ptp(sizes) or (sizes[0] > 1 and len(sizes) < _MIN_ROWS):
        return rows, False
    return rows[np.sort(firsts)], True


def _with_strata(
    old: Intervals,
    scores: np.ndarray,
    labels: np.ndarray | None,
    strata: np.ndarray,
    target: Target,
) -> Intervals:
    """Each stratum keeps its old scores, unless these rows have enough of its own."""
    assert old.strata is not None
    enough = [
        kind
        for kind in np.unique(old.strata)
        if has_enough_to_calibrate(replace(target, groups=None).take(strata == kind))
    ]
    is_kept, is_taken = ~np.isin(old.strata, enough), np.isin(strata, enough)

    def merged(before: np.ndarray, now: np.ndarray) -> np.ndarray:
        return np.append(before[is_kept], now[is_taken])

    if labels is not None and old.labels is not None:
        labels = merged(old.labels, labels)
    return old.with_scores(merged(old.scores, scores), labels, merged(old.strata, strata))
