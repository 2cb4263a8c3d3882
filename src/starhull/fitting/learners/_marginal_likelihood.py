"""Tuning many penalties at once, by the marginal likelihood of a Gaussian model.

Classes are treated as numbers here. The result only scales features for a proper fit.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from starhull._runtime import raise_if_late
from starhull.solvers import minimize

_N_UPDATES = 12  # Of the terms' variances.
_POOLING = 0.3  # A term's variance is shrunk to its kind's, with this many degrees of freedom.
_INITIAL_VARIANCES = np.array([1.0, 1.0, 0.3, 0.1])  # For each kind of term.
_LEARNING_RATE = 0.15  # Adam's, in the logarithms of the parameters.
_MOMENTUM = 0.7  # It is low, since there are only dozens of steps.

# From squared distances to the kernel's values, and their derivatives in the squared distance.
KernelFunction = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def _inverse(matrix: np.ndarray) -> np.ndarray:
    factor, status = dpotrf(matrix, lower=True)
    if status:
        raise np.linalg.LinAlgError("the features are too nearly dependent")
    lower = dpotri(factor, lower=True)[0]
    return lower + np.tril(lower, -1).T


def term_variances(
    features: np.ndarray, targets: np.ndarray, terms: np.ndarray, kinds: np.ndarray
) -> tuple[np.ndarray, float]:
    """The prior variance of each term's coefficients, and that of the noise.

    `terms` gives each centred feature's term, and `kinds` each term's kind. The updates are those
    of MacKay, "Bayesian interpolation", 1992: a term's sum of squares over its degrees of freedom.
    """
    n_targets, n_terms = targets.shape[1], len(kinds)
    gram, products = features.T @ features, features.T @ targets
    variances, noise = _INITIAL_VARIANCES[kinds] / n_terms, 0.5
    for _ in range(_N_UPDATES):
        raise_if_late()
        scales = np.sqrt(variances[terms] / noise)[:, None]
        covariance = _inverse(gram * scales * scales.T + np.eye(len(gram)))
        coefficients = scales * (covariance @ (scales * products))
        dof = np.bincount(terms, 1 - covariance.diagonal(), n_terms).clip(1e-12) * n_targets
        squares = np.bincount(terms, np.square(coefficients).sum(axis=1), n_terms).clip(1e-30)
        change = np.vdot(coefficients, gram @ coefficients - 2 * products)
        residual_squares = np.square(targets).sum() + change
        noise = max(residual_squares / max(targets.size - dof.sum(), 1), 1e-7)
        # A geometric mean, so that one strong column does not keep all the weak ones alive.
        logs = np.bincount(kinds, dof * np.log(squares / dof))[kinds]
        typical = np.exp(logs / np.bincount(kinds, dof)[kinds])
        variances = (squares + _POOLING * typical) / (dof + _POOLING)
    return variances, noise


class KernelParameters(NamedTuple):
    """How much each coordinate counts, and the variances of a model's three parts."""

    scales: np.ndarray
    kernel: float
    additive: float
    noise: float


def squared_distances(rows: np.ndarray) -> np.ndarray:
    squares = rows @ rows.T
    lengths = squares.diagonal().copy()
    return np.maximum(lengths[:, None] + lengths - 2 * squares, 0)


def negative_log_likelihood_gradient(
    logs: np.ndarray,
    coordinates: np.ndarray,
    column_of: np.ndarray,
    additive: np.ndarray,
    targets: np.ndarray,
    kernel_function: KernelFunction,
) -> np.ndarray:
    """The gradient, per target value, in the logarithms of the scales and the variances."""
    scaled, (kernel, linear, noise) = coordinates * np.exp(logs[:-3])[column_of], np.exp(logs[-3:])
    (values, derivatives), gram = kernel_function(squared_distances(scaled)), additive @ additive.T
    precision = _inverse(kernel * values + linear * gram + (noise + 1e-6) * np.eye(len(gram)))
    duals = precision @ targets
    sensitivity = (precision * targets.shape[1] - duals @ duals.T) / (2 * targets.size)
    on_distances = kernel * sensitivity * derivatives
    on_coordinates = 4 * (scaled * on_distances.sum(axis=1)[:, None] - on_distances @ scaled)
    return np.append(
        np.bincount(column_of, (on_coordinates * scaled).sum(axis=0), len(logs) - 3),
        [
            kernel * np.vdot(sensitivity, values),
            linear * np.vdot(sensitivity, gram),
            noise * sensitivity.trace(),
        ],
    )


def tune_kernel(
    coordinates: np.ndarray,
    column_of: np.ndarray,
    additive: np.ndarray,
    targets: np.ndarray,
    kernel_function: KernelFunction,
    batches: list[np.ndarray],
) -> KernelParameters:
    """A scale for each column (`column_of` gives each coordinate's), by Adam on small sets of rows.

    Small sets make a step cheap, and their noise guards against overfitting the scales (Chen et
    al., "Stochastic gradient descent in correlated settings", 2020).
    """
    n_columns = column_of.max() + 1
    start = np.log(np.append(np.full(n_columns, 0.5 / np.sqrt(n_columns)), [0.3, 0.3, 0.3]))
    samples = ((coordinates[rows], column_of, additive[rows], targets[rows]) for rows in batches)

    def gradient(logs: np.ndarray) -> np.ndarray:
        raise_if_late()
        slopes = negative_log_likelihood_gradient(logs, *next(samples), kernel_function)
        slopes[:-3] += (logs[:-3] - logs[:-3].mean()) / len(targets)  # A prior: similar scales.
        return slopes

    adam = partial(minimize, optimizer="adam", decay=_MOMENTUM, average="recent")
    parameters = np.exp(adam(gradient, start, step=_LEARNING_RATE, n_steps=len(batches)))
    return KernelParameters(parameters[:-3][column_of], *parameters[-3:])
