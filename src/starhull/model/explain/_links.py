"""Carries an explanation from a prediction back to the scores behind it.

For a row and a background row, each value has a *slope*: the change in the prediction for a unit
change in that value, on the way from the one row to the other. Slopes times changes add up to the
change in the prediction exactly, so the scores' Shapley values, times their slopes, do too.
"""

from collections.abc import Callable

import numpy as np

from starhull.graph import BINARY, UNARY, Elementwise, Function, Part

# Scores this close have lost the digits of their difference, so a derivative is taken instead.
_CLOSE, _STEP = 1e-7, 1e-6
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


def is_link(part: Part) -> bool:
    """A blank has no slope, so the steps that take one are not crossed."""
    if isinstance(part, Elementwise):
        return part.operation not in ("fill", "is_missing")
    return isinstance(part, Function)


def is_curved(link: Part) -> bool:
    """Whether it is a function such as the logistic, and not a sum, a scale or a limit."""
    return not isinstance(link, Elementwise) or link.operation in UNARY


def slopes_of_inputs(
    part: Part, slopes: np.ndarray, own: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """From the slopes of a link's outputs. Arrays broadcast to (row, background row, column)."""
    if not isinstance(part, Elementwise):
        return _through_softmax(part, slopes, own, background)
    if part.operation in UNARY:
        return slopes * _secant(UNARY[part.operation], own, background)
    apply = BINARY[part.operation]
    if part.operation == "add":
        return np.concatenate([slopes] * (1 + part.is_pairwise), axis=-1)
    if not part.is_pairwise:
        if part.operation in ("multiply", "divide"):
            return apply(slopes, part.constants)
        return slopes * _secant(lambda x: apply(x, part.constants), own, background)
    # Two operands share a change as two players would: each goes first half of the time.
    (left, right), (left_0, right_0) = np.split(own, 2, -1), np.split(background, 2, -1)
    of_left = _secant(lambda x: apply(x, right) + apply(x, right_0), left, left_0)
    of_right = _secant(lambda x: apply(left, x) + apply(left_0, x), right, right_0)
    return np.concatenate([slopes * of_left, slopes * of_right], axis=-1) / 2


def _secant(
    function: Callable[[np.ndarray], np.ndarray], end: np.ndarray, start: np.ndarray
) -> np.ndarray:
    size, change = np.abs(end) + np.abs(start), end - start
    slopes = (function(end) - function(start)) / change
    if (is_close := np.abs(change) <= _CLOSE * size).any():
        step = _STEP * np.where(size > 0, size, 1.0)
        derivatives = (function(end + step) - function(end - step)) / (2 * step)
        slopes = np.where(is_close, np.nan_to_num(derivatives, posinf=0, neginf=0), slopes)
    return slopes


def _through_softmax(
    softmax: Part, slopes: np.ndarray, own: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """The mean gradient along the straight line between the two rows' scores."""

    def at(scores: np.ndarray) -> np.ndarray:
        return softmax(scores.reshape(-1, scores.shape[-1])).reshape(scores.shape)

    def dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("...k,...k", left, right)[..., None]

    change, found = own - background, np.zeros(slopes.shape)
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        p = at(background + (node + 1) / 2 * change)
        found += weight / 2 * p * (slopes - dot(slopes, p))
    # What the quadrature missed goes along the change, so that the sum is exact.
    missed = dot(slopes, at(own) - at(background)) - dot(found, change)
    change -= change.mean(axis=-1, keepdims=True)
    length = dot(change, change)
    return found + change * np.where(length > _CLOSE, missed / length, 0.0)
