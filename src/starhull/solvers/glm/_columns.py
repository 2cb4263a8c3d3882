"""The rows and columns as the optimiser sees them: distinct, scaled and decorrelated."""

from typing import Any

import numpy as np
from scipy import sparse

_MAX_ROTATED = 1000  # Columns; beyond this the rotation costs more than it saves.
# A column that is nearly always 0 is scaled as if this fraction of it were non-zero. Unit variance
# would almost remove the penalty from rare words and categories, which need it most.
_MIN_DENSITY = 0.05
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def distinct_rows(X: Any, labels: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
    """The distinct labelled rows, and each row's index among them. Large sparse X is kept.

    Their order depends on their values alone, so weights and repeats give the same fit.
    """
    if sparse.issparse(X):
        if X.shape[0] * X.shape[1] > max(2**16, 4 * X.nnz):
            return sparse.csr_array(X), labels, np.arange(len(labels))
        X = X.toarray()
    keys = labels.astype(np.uint64)
    for column in X.T:
        keys = (keys * _HASH_MULTIPLIER + (column + 0.0).view(np.uint64)) * _HASH_MULTIPLIER
        keys ^= keys >> np.uint64(32)
    _, inverse = np.unique(keys, return_inverse=True)
    examples = np.empty(inverse.max() + 1, np.intp)
    examples[inverse] = np.arange(len(inverse))
    rows = X[examples]
    if len(examples) < len(X) and not (
        np.array_equal(rows.take(inverse, axis=0), X)
        and np.array_equal(labels[examples][inverse], labels)
    ):  # Two different rows share a key.
        return X, labels, np.arange(len(labels))
    return rows, labels[examples], inverse


class RotatedDesign:
    """A matrix whose last column is the intercept, if any, and a rotation that decorrelates it.

    A rotation changes neither a ridge penalty nor a ball, and makes the Hessian nearly diagonal:
    `spectrum` holds the mean square of each rotated column. When standardising, the intercept
    stays out of the rotation, and `is_penalised` is 0 for it.
    """

    def __init__(self, X: Any, weights: np.ndarray, *, intercept: bool, standardise: bool) -> None:
        n_rows, self._n_features = X.shape
        self._scales, self._centres = np.ones(X.shape[1]), np.zeros(X.shape[1])
        self._shift = None
        if standardise:
            X = self._standardise(X, weights, intercept)
        if intercept and sparse.issparse(X):
            X = sparse.hstack([X, sparse.csr_array(np.ones((n_rows, 1)))], format="csr")
        elif intercept:
            X = np.column_stack([X, np.ones(n_rows)])
        self.matrix, self.width = X, X.shape[1]
        n_rotated = self._n_features if standardise else self.width
        self.is_penalised = (np.arange(self.width) < n_rotated).astype(float)
        shift = np.zeros(self.width) if self._shift is None else np.append(self._shift, 0)
        self._rotation = None
        if self.width > min(_MAX_ROTATED, 4 * n_rows):
            self.spectrum = np.maximum(weights @ (X * X) - shift**2, 0)
            return
        gram = X.T @ (X * weights[:, None])
        gram = (gram.toarray() if sparse.issparse(gram) else gram) - np.outer(shift, shift)
        self._rotation = np.eye(self.width)
        self._rotation[:n_rotated, :n_rotated] = np.linalg.eigh(gram[:n_rotated, :n_rotated])[1]
        self.spectrum = np.abs((gram @ self._rotation * self._rotation).sum(axis=0))

    def _standardise(self, X: Any, weights: np.ndarray, centre: bool) -> Any:
        is_sparse = sparse.issparse(X)
        if is_sparse:
            X = X.copy()
            X.sum_duplicates()
        low, high = (e.toarray().ravel() if is_sparse else e for e in (X.min(0), X.max(0)))
        if centre:  # Only where no value is 0, so a sparse column stays sparse.
            self._centres = np.clip(0, low, high)
        # Within [-1, 1] first, so that no square overflows. A constant column becomes 0.
        span = np.maximum(high - self._centres, self._centres - low)
        span[span == 0] = np.inf
        if is_sparse:
            X.data = (X.data - self._centres[X.indices]) / span[X.indices]
        else:
            X = (X - self._centres) / span
        means = weights @ X if centre else np.zeros(len(span))
        variances = weights @ (X * X) - means**2
        deviations = np.sqrt(variances * np.maximum(1, _MIN_DENSITY / (weights @ (X != 0))))
        deviations[~(deviations > 0)] = np.inf
        self._scales = span * deviations
        if centre:
            self._shift = means / deviations
        if is_sparse:
            X.data /= deviations[X.indices]
        else:
            X /= deviations
        return X

    def to_matrix(self, coefficients: np.ndarray) -> np.ndarray:
        """From rows of the optimiser's coefficients to those of the columns of `matrix`."""
        rotation = self._rotation
        result = coefficients.copy() if rotation is None else coefficients @ rotation.T
        if self._shift is not None:
            result[:, -1] -= result[:, :-1] @ self._shift
        return result

    def from_matrix(self, gradients: np.ndarray) -> np.ndarray:
        """The transpose of `to_matrix`. It may overwrite its argument."""
        if self._shift is not None:
            gradients[:, :-1] -= gradients[:, -1:] * self._shift
        return gradients if self._rotation is None else gradients @ self._rotation

    def to_features(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and intercepts for the user's own columns."""
        full = self.to_matrix(coefficients.reshape(-1, self.width)).reshape(coefficients.shape)
        coefs = full[..., : self._n_features] / self._scales
        return coefs, full[..., self._n_features :].sum(axis=-1) - coefs @ self._centres
