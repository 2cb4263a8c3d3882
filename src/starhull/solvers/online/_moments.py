"""Running statistics of the columns, and the centring and scaling derived from them.

Nothing here depends on whether the rows are stored dense or sparse.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from starhull.solvers._design import canonical_csr, check_squares, csr_views, read_only
from starhull.solvers.online._kernels import Groups, add_nonzeros


class Chunk:
    """Rows, ready for the kernels. `used_rows` lists those whose weight is not 0."""

    def __init__(self, X: Any, targets: Sequence[Any], weights: np.ndarray | None) -> None:
        self.targets = [np.asarray(y, dtype=np.float64) for y in targets]
        self.dense = self.csr = None
        if sparse.issparse(X):
            X = canonical_csr(X)
            self.csr = csr_views(X)
        else:
            X = self.dense = read_only(np.ascontiguousarray(X))
        self.X, self.is_weighted = X, weights is not None
        self.weights = np.ones(X.shape[0]) if weights is None else weights
        self.used_rows = np.flatnonzero(self.weights)

    def sample(self, size: int) -> np.ndarray:
        """At most `size` of the used rows, evenly spaced."""
        return self.used_rows[:: -(-len(self.used_rows) // size)]


class Moments(NamedTuple):
    """Weighted sums over each column's non-zeros, taken about `origin` to keep precision."""

    origin: np.ndarray
    sums: np.ndarray
    weight: float
    n_rows: int

    @classmethod
    def starting_at(cls, chunk: Chunk) -> "Moments":
        first = chunk.X[chunk.used_rows[:1]]
        origin = (first if chunk.csr is None else first.toarray())[0].astype(np.float64)
        return cls(origin, np.zeros((3, len(origin))), 0.0, 0)

    def including(self, chunk: Chunk) -> "Moments":
        sums = self.sums.copy()
        add_nonzeros(chunk.dense, chunk.csr, chunk.weights, self.origin, sums)
        check_squares(sums[2])
        weight = self.weight + chunk.weights.sum()
        return Moments(self.origin, sums, weight, self.n_rows + len(chunk.used_rows))

    @property
    def used(self) -> np.ndarray:
        """The columns that have had a non-zero."""
        return np.flatnonzero(self.sums[0])

    @property
    def row_length(self) -> float:
        """The mean number of non-zeros in a row."""
        return self.sums[0].sum() / self.weight

    def standardised(self, intercept: bool, hessian: float, alpha: float) -> tuple[Groups, float]:
        """Coordinates of about unit curvature, for a loss whose second derivative is `hessian`.

        Also returns the mean squared length of a row in them, times `hessian`.
        """
        used = self.used
        counts, firsts, seconds = self.sums[:, used]
        density = np.where(counts > (1 - 1e-9) * self.weight, 1.0, counts / self.weight)
        mean = self.origin[used] + firsts / counts
        spread = np.maximum(seconds / counts - (firsts / counts) ** 2, 0.0)
        # Centring a column that is mostly zeros would make its rows dense.
        is_full = (density > 0.5) & intercept
        squares = density * (spread + (1 - is_full * density) * mean**2)
        # A few rows can agree by chance, and a rare column would make its rows very long.
        sizes = (squares + 0.25**self.n_rows * mean**2) / np.sqrt(density)
        curvatures = np.maximum(hessian * sizes + alpha, 1e-300)
        # Roots are powers of 2, so that few groups cover all columns.
        powers = np.round(-np.log2(curvatures) / 2).astype(np.intp)
        powers[squares == 0] = powers.min(initial=0)
        lowest = powers.min(initial=0)
        is_used = np.bincount(powers[~is_full] - lowest, minlength=1) > 0
        is_used[0] |= not is_used.any()  # Columns not seen yet need a group too.
        roots = np.r_[2.0 ** powers[is_full], 2.0 ** (lowest + np.flatnonzero(is_used))]
        positions = np.cumsum(is_used)[powers[~is_full] - lowest] - 1
        shifts = (density * mean)[is_full]
        groups = self._group(intercept, hessian**-0.5, used[is_full], shifts, roots)
        groups.of_column[used[~is_full]] += positions.astype(np.uint32)
        return groups, hessian * squares @ 4.0**powers + intercept

    def unchanged(self, intercept: bool) -> Groups:
        """The columns as they are."""
        return self._group(intercept, 1.0, np.arange(0), np.empty(0), np.ones(1))

    def _group(self, intercept: bool, root: float, full: Any, shifts: Any, roots: Any) -> Groups:
        """The intercept, of this `root`; then each `full` column; then the rest in one group."""
        shifted = np.r_[len(self.origin), full].astype(np.uint32)
        of_column = np.full(len(self.origin) + 1, len(shifted), np.uint32)
        of_column[shifted] = np.arange(len(shifted))
        all_shifts = np.r_[-float(intercept), shifts, np.zeros(len(roots) - len(full))]
        return Groups(of_column, shifted, all_shifts, np.r_[root, roots], np.r_[0.0, roots**2])


def top_eigenvalue(chunk: Chunk, groups: Groups) -> float:
    """The largest mean square of the scaled rows along any direction, from a sample of them."""
    rows = chunk.sample(512)
    X: Any = chunk.X[rows]
    shifts, roots = groups.shifts[groups.of_column], groups.roots[groups.of_column]
    if sparse.issparse(X):
        X = X - sparse.csr_array(np.ones((len(rows), 1))) @ sparse.csr_array(shifts[None, :-1])
        X = sparse.csr_array(X.multiply(roots[:-1]))
    else:
        X = (X - shifts[:-1]) * roots[:-1]
    weights, constant = chunk.weights[rows] / chunk.weights[rows].sum(), shifts[-1] * roots[-1]
    vector, value = 1 + np.cos(np.arange(len(rows))), 0.0
    for _ in range(12):
        vector *= weights / (np.sqrt(weights @ vector**2) or 1.0)
        vector = X @ (X.T @ vector) + constant**2 * vector.sum()
        value = np.sqrt(weights @ vector**2)
    return float(value)
