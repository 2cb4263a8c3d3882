"""A small quadratic programme over the probability simplex."""

import numpy as np


def minimise_quadratic(hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Minimise <gradient, d> + <d, hessian d> / 2 over weights start + d, by active sets.

    One weight is freed at a time, the lowest index first on a tie, so the result is sparse.
    """
    size = len(start)
    # A slight ridge, in each weight's own scale, settles flat directions.
    ridge = 1e-10 * np.abs(np.diag(hessian)) + 1e-12 * np.abs(gradient).max() + 1e-300
    hessian = hessian + np.diag(ridge)
    weights, free = start.copy(), start > 0
    for _ in range(20 * size):
        index = np.flatnonzero(free)
        slopes = gradient + hessian @ (weights - start)
        # The heaviest member absorbs the change in the others, which keeps the sum at 1.
        basis = np.delete(np.eye(len(index)), np.argmax(weights[index]), axis=1)
        basis[np.argmax(weights[index])] = -1.0
        reduced = basis.T @ hessian[np.ix_(index, index)] @ basis
        change = basis @ np.linalg.solve(reduced, -basis.T @ slopes[index])
        max_steps = np.where(change < 0, weights[index] / np.maximum(-change, 1e-300), np.inf)
        blocker = np.argmin(max_steps)
        weights[index] = np.maximum(weights[index] + min(1.0, max_steps[blocker]) * change, 0.0)
        if max_steps[blocker] < 1:
            weights[index[blocker]], free[index[blocker]] = 0.0, False
            continue
        slopes = gradient + hessian @ (weights - start)
        descents = np.where(free, 0.0, slopes - slopes @ weights)
        if descents.min() >= -1e-12 * np.abs(gradient).max():
            break
        free[np.argmin(descents)] = True
    return weights
