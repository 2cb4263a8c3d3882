"""The graph that gives a prediction with its interval and its mean, or with its set of classes."""

from math import inf
from numbers import Real
from typing import Any

import numpy as np

from starhull._runtime import InputError, option
from starhull.graph import (
    Clip,
    Concatenate,
    Function,
    Impute,
    Mix,
    Part,
    Product,
    Rescale,
    Select,
    Within,
    chain,
)
from starhull.model._decision import ThresholdRule
from starhull.model._document import TableDocument


def interval_graph(document: TableDocument, level: Any, rule: ThresholdRule | None) -> Part:
    """From the features to the predictions, and then both ends, or 1 for each class in the set."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"{option('interval')} is between 0 and 1, such as 0.9, not {level!r}.")
    if (intervals := document.intervals) is None:
        raise InputError(
            "This model file holds nothing to make intervals from. Fit it again, or calibrate it "
            "on test rows, with `starhull evaluate --calibrate` or the model's `calibrate`."
        )
    schema, task, level = document.schema, document.task, float(level)
    n_features = len(schema.features)
    if schema.classes is not None:
        n_classes = len(schema.classes)
        cuts = intervals.cuts(level, n_features, n_classes)
        return chain(Concatenate((document.from_features, cuts)), _with_sets(n_classes, rule))
    ends = intervals.bounds(level, n_features, task.limits)
    if schema.exposure is not None:  # With no exposure, nothing can happen.
        is_exposed = chain(Select(np.full(2, n_features - 1)), _is_at_least(np.full(2, 5e-324)))
        ends = chain(Product((ends, is_exposed)), Impute(np.zeros(2)))  # 0 times infinity is NaN.
    return numbers_graph(document, chain(ends, task.inverse_of_interval()))


def numbers_graph(document: TableDocument, *ends: Part) -> Part:
    """From the features to the prediction, any `ends`, and then the mean of a log target.

    `ends` take the features and then the prediction on the scale that was fitted.
    """
    fitted, inverse = Select(np.array([len(document.schema.features)])), document.task.inverse()
    outputs = [chain(fitted, inverse), *ends]
    if document.smearing is not None:
        logarithm = Mix((fitted, document.smearing), np.ones(2))
        outputs.append(chain(logarithm, inverse))
    with_prediction = Concatenate((chain(), document.root))
    return chain(with_prediction, Concatenate(tuple(outputs)))


def _is_at_least(bounds: np.ndarray) -> Part:
    """1 for each column that is, and otherwise 0."""
    ones = np.ones(len(bounds))
    return chain(Within(bounds, inf * ones), Function("is_missing"), Rescale(-ones, ones))


def _with_sets(n_classes: int, rule: ThresholdRule | None) -> Part:
    """From the probabilities and their cuts, to the probabilities and the set."""
    classes, zeros, ones = np.arange(n_classes), np.zeros(n_classes), np.ones(n_classes)
    probabilities = Select(classes)
    margins = Mix((probabilities, Select(n_classes + classes)), np.array([1.0, -1.0]))
    reasons = chain(margins, _is_at_least(zeros)), chain(probabilities, _is_predicted(ones, rule))
    return Concatenate((probabilities, chain(Mix(reasons, np.ones(2)), Clip(zeros, ones))))


def _is_predicted(ones: np.ndarray, rule: ThresholdRule | None) -> Part:
    """From the probabilities to 1 for the class that `predicted_classes` gives, and its ties."""
    ranks: Part = chain()
    if rule is not None:
        is_ruled = np.arange(len(ones)) == rule.column
        # The rule's class goes above every probability, or below.
        shift = chain(_is_at_least(rule.threshold * ones), Rescale(4.0 * is_ruled, -2.0 * is_ruled))
        ranks = Mix((ranks, shift), np.ones(2))
    less_highest = chain(Rescale(-ones, 0 * ones), Function("row_minimum"))
    return chain(ranks, Mix((chain(), less_highest), np.ones(2)), _is_at_least(0 * ones))
