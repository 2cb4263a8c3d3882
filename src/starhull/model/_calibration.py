"""Calibrating a model's intervals on test rows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from starhull._runtime import InputError
from starhull.graph import apply_part
from starhull.losses import Target
from starhull.mixing import UNCALIBRATED, Intervals
from starhull.model._document import TableDocument
from starhull.model._test_rows import describe_overlap, open_test_rows
from starhull.model.task._base import Task
from starhull.tables import Table

# With fewer test rows, or fewer of some class, what the fit calibrated is the better guide.
_MIN_ROWS = 100
_MIN_ROWS_PER_CLASS = 20


def has_enough_to_calibrate(task: Task, target: Target) -> bool:
    n_units = len(target if target.groups is None else np.unique(target.groups))
    counts = np.bincount(target.strata, minlength=len(task.output_names()))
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
    document.task.warn_if_too_few(intervals)
    return intervals


def score_rows(
    document: TableDocument, batches: Iterable[tuple[np.ndarray, np.ndarray]], target: Target
) -> np.ndarray:
    """From batches of features and predictions: each row's score, and its stratum."""
    old, start, scored = document.intervals or UNCALIBRATED, 0, []
    for features, prediction in batches:
        y = target.y[start : (start := start + len(features))]
        strata = 0 * y if old.stratify is None else apply_part(old.stratify, features)[:, 0]
        scored.append([document.task.conformity(old, features, prediction, y), strata])
    return np.hstack(scored)


def recalibrate(document: TableDocument, scored: np.ndarray, target: Target) -> Intervals:
    """From what `score_rows` gives for test rows."""
    task, structure = document.task, document.summary.structure
    rows, are_independent = _calibrating_rows(target)
    rows = task.calibration_rows(rows, target)
    (scores, strata), is_ordered = scored[:, rows], structure.time is not None
    old = document.intervals or UNCALIBRATED
    old, scores = task.adapt_intervals(old, scores, target, is_ordered)
    # Without their column, nothing shows whether the rows of a table with groups are related.
    are_independent &= (structure.group is None) or target.groups is not None
    is_exact = are_independent and not is_ordered and not structure.knows_entities

    # Each of several strata keeps its old scores, unless these rows have enough of its own.
    sample = replace(target, groups=None).take(rows)
    replaced = [
        stratum
        for stratum in np.union1d(old.strata, [0])
        if old.stratify is None or has_enough_to_calibrate(task, sample.take(strata == stratum))
    ]
    is_kept, is_taken = ~np.isin(old.strata, replaced), np.isin(strata, replaced)
    pairs = (old.scores, scores), (old.labels, sample.strata), (old.strata, strata)
    merged = (np.append(before[is_kept], now[is_taken]) for before, now in pairs)
    return replace(old, kind="exact" if is_exact else "approximate").with_scores(*merged)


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
