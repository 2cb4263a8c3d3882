"""A matrix of features with its intercept, in the form in which errors can be computed safely."""

from typing import Any

import numpy as np
from scipy import sparse

_CELLS_AT_ONCE = 2**21
_NULL_EIGENVALUE = 1e-11  # As a share of the largest, once every column has length 1.


class CentredColumns:
    """[1, X - means], since a column far from 0 would otherwise look like the intercept.

    Columns that are mostly 0 are left as they are, so a sparse matrix stays sparse.
    """

    def __init__(self, X: Any, has_intercept: bool) -> None:
        n_rows, self.has_intercept = X.shape[0], has_intercept
        self.means = np.asarray(X.mean(axis=0, dtype=np.float64)).ravel() * has_intercept
        self._X = X
        if sparse.issparse(X):
            self._X = X = sparse.csr_array(X, dtype=np.float64)
            self.means *= np.bincount(X.indices, minlength=X.shape[1]) > n_rows / 2
        self.width = X.shape[1] + has_intercept
        per_row = X.nnz / n_rows + 1 if sparse.issparse(X) else self.width
        step = max(256, int(_CELLS_AT_ONCE / per_row))
        self._slices = [slice(start, start + step) for start in range(0, n_rows, step)]

    def block(self, rows: slice | np.ndarray) -> Any:
        block = self._X[rows]
        ones = np.ones((block.shape[0], int(self.has_intercept)))
        if not sparse.issparse(block):
            return np.hstack([ones, block - self.means])
        shift = sparse.csr_array(np.ones((block.shape[0], 1))) @ sparse.csr_array(self.means[None])
        return sparse.hstack([sparse.csr_array(ones), block - shift], format="csr")

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        return np.concatenate([self.block(rows) @ coefficients for rows in self._slices])

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        return np.sum([self.block(rows).T @ values[rows] for rows in self._slices], axis=0)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """For weights of shape (rows, k, k), a matrix of k by k blocks, each X' diag(w) X."""
        k = weights.shape[1]
        total = np.zeros((k, self.width, k, self.width))
        for rows in self._slices:
            block = self.block(rows)
            for first, second in zip(*np.triu_indices(k), strict=True):
                product = block.T @ (block * weights[rows, first, second, None])
                total[first, :, second] += product.toarray() if sparse.issparse(block) else product
                total[second, :, first] = total[first, :, second]
        return total.reshape(k * self.width, -1)

    def to_original(self) -> Any:
        """The matrix that turns coefficients of these columns into those of [1, X]."""
        change = sparse.eye_array(self.width, format="lil")
        if self.has_intercept:
            change[0, 1:] = -self.means
        return change.tocsr()

    def from_original(self, coefs: np.ndarray) -> np.ndarray:
        """The reverse of that, for coefficients of shape (k, width)."""
        centred = coefs.astype(np.float64)
        if self.has_intercept:
            centred[:, 0] += coefs[:, 1:] @ self.means
        return centred


def invert(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A generalised inverse, a basis of the null space once rescaled, and the scales."""
    root, null_space, scales = root_of_inverse(matrix)
    return root @ root.T, null_space, scales


def root_of_inverse(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `invert`, but the inverse is the first array times its transpose."""
    scales = np.sqrt(np.diag(matrix).clip(0))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh(matrix / np.outer(scales, scales))
    is_kept = values > _NULL_EIGENVALUE * max(values.max(initial=0.0), 1.0)
    root = vectors[:, is_kept] / scales[:, None] / np.sqrt(values[is_kept])
    return root, vectors[:, ~is_kept], scales
