"""What a fit works out beside its model: a background, a profile, intervals and a threshold."""

from typing import Any

import numpy as np

from starhull._runtime import InputError, listing, option
from starhull.automl._background import choose_background
from starhull.automl._options import FitOptions
from starhull.automl._profiling import profile_of_fit
from starhull.automl._task import TableTask
from starhull.certificates import MAX_CALIBRATION_ROWS, Intervals
from starhull.data import Dataset, RowSketch, hash_rows, with_targets
from starhull.learners import fit_scale
from starhull.model import (
    Attachments,
    Predictor,
    RowSample,
    choose_threshold,
    each_class,
    find_class,
)
from starhull.selection import Selection

# For the model of the scale: its fixed time, its time for each row, and its share of a limit.
_SECONDS, _SECONDS_PER_ROW, _SHARE_OF_LIMIT = 0.08, 1.5e-5, 0.01
_MIN_ROWS, _MAX_CELLS = 2000, 2_000_000


def count_calibration_rows(data: Dataset, options: FitOptions) -> int:
    """Classes need no model of the scale, so their rows cost nothing."""
    affordable = _SHARE_OF_LIMIT * options.deadline.seconds_allowed / _SECONDS_PER_ROW
    allowed = max(_MIN_ROWS, min(affordable, _MAX_CELLS / data.columns.shape[1]))
    return int(
        min(len(data), MAX_CALIBRATION_ROWS, len(data) if data.target.n_classes else allowed)
    )


def seconds_to_attach(data: Dataset, options: FitOptions) -> float:
    if data.target.n_classes:
        return 0.0
    return _SECONDS + _SECONDS_PER_ROW * count_calibration_rows(data, options)


def attach(
    task: TableTask,
    options: FitOptions,
    selection: Selection,
    predictor: Predictor,
    sample: RowSample,
) -> Attachments:
    """`sample` is of the training rows, in random order."""
    data = task.table.data
    hashes = with_targets(hash_rows(data.columns, data.columns.is_text), data.target.y)
    return Attachments(
        choose_background(task, predictor, sample, options.background_rows),
        _out_of_fold_intervals(data, options, selection),
        profile_of_fit(task, selection, predictor, sample),
        RowSketch.of(hashes, data.target.groups),
    )


def _out_of_fold_intervals(data: Dataset, options: FitOptions, selection: Selection) -> Intervals:
    counted, mixture = np.flatnonzero(selection.target.weights), selection.mixture
    size = min(len(counted), count_calibration_rows(data, options))
    entries = np.sort(np.random.default_rng(0).choice(counted, size, replace=False))
    target, intervals = selection.target.take(entries), Intervals("approximate", np.empty(0))
    prediction = mixture.combine({m: selection.predictions[m][entries] for m in mixture.members})
    if target.n_classes:
        scores = intervals._score(np.empty(0), prediction, target)
        return intervals._calibrated("approximate", scores, target)
    model, scales = fit_scale(
        data.take(selection.held_out.rows[entries]).columns, prediction, target
    )
    least = float(data.target.y.min())
    floor = least if np.mean(target.y == least) > 0.5 else None
    return Intervals("approximate", np.sort((target.y - prediction) / scales), None, model, floor)


def find_positive(task: TableTask, options: FitOptions) -> int | None:
    """The class that the costs are about, if there are any."""
    classes = task.table.schema.classes
    if options.costs is None:
        return None
    if classes is None:
        raise InputError(
            f"The target is numbers, and {option('false_positive_cost')} is for classes. Leave "
            f"out the costs, or give {option('task', 'classification')}."
        )
    if options.positive is None and len(classes) > 2:
        raise InputError(
            f"Say which class the costs are about, with {option('positive')}: one of "
            f"{listing(classes)}."
        )
    return 1 if options.positive is None else find_class(classes, options.positive)


def describe_decision(task: TableTask, options: FitOptions, selection: Selection) -> dict[str, Any]:
    """The summary's fields for a fit with costs."""
    column, target = find_positive(task, options), selection.target
    if column is None or options.costs is None:
        return {}
    p = each_class(selection.mixture.combine(selection.predictions))[:, column]
    return {
        "positive": str((task.table.schema.classes or ())[column]),
        "false_positive_cost": options.costs[0],
        "false_negative_cost": options.costs[1],
        "threshold": choose_threshold(p, target.y == column, target.weights, options.costs),
    }
