"""Carries an explanation from a prediction back to the scores behind it.

For a row and a background row, each value has a mean *gradient*: the change in the prediction for a
unit change in that value, on the way from the one row to the other. Gradients times changes add up
to the change in the prediction exactly, and so do the scores' Shapley values times theirs.
"""

from collections.abc import Callable

import numpy as np

from starhull.graph import BINARY, UNARY, Elementwise, Function, Part

# Scores this close have lost the digits of their difference, so a derivative is taken instead.
_CLOSE = 1e-7
_STEP = 1e-6  # Of that derivative's central difference, relative to the scores.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


def is_link(part: Part) -> bool:
    """A blank has no gradient, so the steps that take one are not crossed."""
    if isinstance(part, Elementwise):
        return part.operation not in ("fill", "is_missing")
    return isinstance(part, Function)


def is_curved(link: Part) -> bool:
    """Whether it is a function such as the logistic, and not a sum, a scale or a limit."""
    return not isinstance(link, Elementwise) or link.operation in UNARY


def gradients_of_inputs(
    part: Part, gradients: np.ndarray, rows: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """From the gradients of a link's outputs. Arrays broadcast to (row, background row, column)."""
    if not isinstance(part, Elementwise):
        return _through_softmax(part, gradients, rows, background)
    if part.operation in UNARY:
        return gradients * _secant(UNARY[part.operation], rows, background)
    apply = BINARY[part.operation]
    if part.operation == "add":
        return np.concatenate([gradients] * (1 + part.is_pairwise), axis=-1)
    if not part.is_pairwise:
        if part.operation in ("multiply", "divide"):
            return apply(gradients, part.constants)
        return gradients * _secant(lambda x: apply(x, part.constants), rows, background)
    # Two operands share a change as two players would: each goes first half of the time.
    (left, right), (left_0, right_0) = np.split(rows, 2, -1), np.split(background, 2, -1)
    of_left = _secant(lambda x: apply(x, right) + apply(x, right_0), left, left_0)
    of_right = _secant(lambda x: apply(left, x) + apply(left_0, x), right, right_0)
    return np.concatenate([gradients * of_left, gradients * of_right], axis=-1) / 2


def _secant(
    function: Callable[[np.ndarray], np.ndarray], end: np.ndarray, start: np.ndarray
) -> np.ndarray:
    size, change = np.abs(end) + np.abs(start), end - start
    gradients = (function(end) - function(start)) / change
    if (is_close := np.abs(change) <= _CLOSE * size).any():
        step = _STEP * np.where(size > 0, size, 1.0)
        derivatives = (function(end + step) - function(end - step)) / (2 * step)
        gradients = np.where(is_close, np.nan_to_num(derivatives, posinf=0, neginf=0), gradients)
    return gradients


def _through_softmax(
    softmax: Part, gradients: np.ndarray, rows: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """The mean gradient along the straight line between the two rows' scores."""

    def probabilities(scores: np.ndarray) -> np.ndarray:
        return softmax(scores.reshape(-1, scores.shape[-1])).reshape(scores.shape)

    def dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("...k,...k", left, right)[..., None]

    change, mean = rows - background, np.zeros(gradients.shape)
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        p = probabilities(background + (node + 1) / 2 * change)
        mean += weight / 2 * p * (gradients - dot(gradients, p))
    # What the quadrature missed goes along the change, so that the sum is exact.
    missed = dot(gradients, probabilities(rows) - probabilities(background)) - dot(mean, change)
    change -= change.mean(axis=-1, keepdims=True)
    length = dot(change, change)
    return mean + change * np.where(length > _CLOSE, missed / length, 0.0)
