"""Calibrating a model's intervals on test rows, and the graph that gives them."""

from collections.abc import Iterable
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from starhull._runtime import InputError, option
from starhull.certificates import MAX_CALIBRATION_ROWS, Intervals
from starhull.data import Target
from starhull.graph import (
    LARGEST,
    Clip,
    Concatenate,
    Function,
    Impute,
    Part,
    Product,
    Rescale,
    Select,
    Spline,
    chain,
)

if TYPE_CHECKING:
    from starhull.model._table_function import TableFunction

MIN_CALIBRATION_ROWS = 100  # A fit keeps its out-of-fold intervals if it has fewer test rows.
_IS_POSITIVE = Spline(np.array([5e-324]), np.array([[[0.0], [1.0]]]), np.array([np.nan]), 0.0)


def recalibrate(
    model: "TableFunction", batches: Iterable[tuple[np.ndarray, np.ndarray]], target: Target
) -> Intervals:
    """From test rows' features and predictions. One row stands for each group."""
    rows = np.random.default_rng(0).permutation(len(target))
    if target.groups is not None:
        rows = rows[np.sort(np.unique(target.groups[rows], return_index=True)[1])]
    is_used = np.zeros(len(target), bool)
    is_used[rows[:MAX_CALIBRATION_ROWS]] = True
    old, start, scores = model.intervals or Intervals("approximate", np.empty(0)), 0, []
    for features, prediction in batches:
        own = np.flatnonzero(is_used[start : start + len(features)])
        scores.append(old._score(features[own], prediction[own], target.take(start + own)))
        start += len(features)
    kind: Any = "exact" if model.summary.time is None else "approximate"
    return old._calibrated(kind, np.concatenate(scores), target.take(np.flatnonzero(is_used)))


def interval_graph(model: "TableFunction", level: Any) -> Part:
    """From the features to the predictions, and then both ends, or 1 for each class in the set."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"{option('interval')} is between 0 and 1, such as 0.9, not {level!r}.")
    if (intervals := model.intervals) is None:
        raise InputError(
            "This model file holds nothing to make intervals from. Fit it again, or calibrate it "
            "on test rows, with `starhull evaluate --calibrate` or the model's `calibrate`."
        )
    schema, summary, level = model.schema, model.summary, float(level)
    if schema.classes is not None:
        sets = intervals._sets(level, len(schema.classes))
        return chain(model._from_features, Concatenate((chain(), sets)))
    n_features, scoring = len(schema.features), model._scoring
    limits = scoring.target_range or (scoring.least_target, inf)
    ends = intervals._bounds(level, n_features, limits)
    if schema._exposure is not None:  # With no exposure, nothing can happen.
        is_exposed = chain(
            Select(np.array([n_features - 1])), _IS_POSITIVE, Select(np.zeros(2, int))
        )
        ends = chain(Product((ends, is_exposed)), Impute(np.zeros(2)))  # 0 times infinity is NaN.
    if summary.log_target:
        low, high = summary.target_range or (0.0, inf)
        # The exponential of a logarithm can round past the target that it came from.
        outward = Rescale(1 + np.array([-1e-14, 1e-14]), np.zeros(2))
        ends = chain(
            ends,
            Function("exp"),
            outward,
            Clip(np.full(2, low), np.array([min(high, LARGEST), high])),
        )
    prediction = chain(Select(np.array([n_features])), model._inverse_transform)
    with_prediction = Concatenate((chain(), model._predictor._part))
    return chain(with_prediction, Concatenate((prediction, ends)))
