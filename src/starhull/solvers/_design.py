"""The design matrix [X - shift, 1], dense or sparse, without ever being formed.

Coefficients are in these coordinates: the weights, then the intercept of the shifted columns if
there is one. Shifting changes neither the weights nor the objective.
"""

from collections.abc import Callable
from functools import partial, reduce
from math import prod
from operator import iadd
from typing import Any

import numpy as np
from scipy import sparse

from starhull._runtime import (
    Deferred,
    InputError,
    Partitioned,
    Pool,
    in_first_part,
    kernel,
    over_parts,
    per_part,
    split_range,
)
from starhull.solvers import _matrix_kernels as kernels

Visitor = Callable[[slice, np.ndarray], np.ndarray | None]
_TASK_CELLS = 2**19  # The least work that is worth a thread.
_MAX_TASKS = 16  # It is fixed, so that the number of threads changes no sum.
_BLOCK_CELLS = 2**16  # A block of this size stays in the cache.
_SAMPLED_ROWS = 63  # Enough to judge a column's median, and a matrix's density.
_MAX_DENSITY = 0.12  # An array with fewer non-zeros is converted to CSR,
_MIN_SPARSE_CELLS = 10**6  # if it is at least this large.


class NotFinite(InputError):
    """The design holds NaN or infinity, or numbers whose squares overflow."""


def check_squares(squares: np.ndarray) -> None:
    """Refuse columns whose sums of squares are not finite."""
    if not np.isfinite(squares).all():
        column = np.flatnonzero(~np.isfinite(squares))[0]
        raise NotFinite(f"Column {column} of X has values beyond 1e150: rescale it.")


def make_design(X: Any, intercept: bool, pool: Pool) -> "Design":
    """The design for a float32 or float64 array or SciPy sparse matrix, or partitions of one."""
    if isinstance(X, Deferred):
        shift, costs = in_first_part(_shift_and_costs, X, intercept)
        return PartitionedDesign(
            Deferred(shifted_design, X, shift, intercept), shift, intercept, costs
        )
    if not sparse.issparse(X):
        X = X if X.flags.forc else np.ascontiguousarray(X)
        if X.size < _MIN_SPARSE_CELLS or np.mean(_sample_rows(X) != 0) > _MAX_DENSITY:
            # Unlike a mean, a median is exact for a constant column and is not moved by outliers.
            sample = np.sort(_sample_rows(X), axis=0) if intercept else np.zeros((1, X.shape[1]))
            return DenseDesign(X, sample[len(sample) // 2].astype(np.float64), intercept, pool)
        X = _compress(X, pool)
    X = canonical_csr(X)
    return shifted_design(
        X, large_offsets(X) if intercept else np.zeros(X.shape[1]), intercept, pool
    )


def canonical_csr(X: Any) -> Any:
    """The matrix with sorted indices and no duplicates, copied if it had to change."""
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def csr_views(X: Any) -> kernels.Csr:
    indices = [read_only(a, f"u{a.itemsize}") for a in (X.indices, X.indptr)]
    return kernels.Csr(read_only(X.data), *indices)


def _shift_and_costs(X: Any, intercept: bool) -> tuple[np.ndarray, np.ndarray]:
    design = make_design(X, intercept, Pool(1))
    return design.shift, np.array([design.cost, design.gram_cost]) / design.n_rows


def shifted_design(
    X: Any, shift: np.ndarray, intercept: bool, pool: Pool | None = None
) -> "Design":
    """The design with exactly this shift."""
    pool = pool or Pool(1)
    if not sparse.issparse(X):
        return DenseDesign(X, shift, intercept, pool)
    X = canonical_csr(X)
    if shift.any():
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(shift[None])
        X.sum_duplicates()
    return SparseDesign(X, shift, intercept, pool)


def _sample_rows(X: Any) -> Any:
    return X[np.arange(_SAMPLED_ROWS) * X.shape[0] // _SAMPLED_ROWS]


def large_offsets(X: Any) -> np.ndarray:
    """The median of each column that is large next to its spread, and 0 for the others.

    Such a column has almost no zeros, so shifting it costs no sparsity.
    """
    sample, shift = _sample_rows(X), np.zeros(X.shape[1])
    full = np.flatnonzero(np.bincount(sample.indices, minlength=X.shape[1]) > _SAMPLED_ROWS * 0.9)
    low, middle, high = np.sort(sample[:, full].toarray(), axis=0)[[7, _SAMPLED_ROWS // 2, -8]]
    shift[full] = np.where(abs(middle) > 30 * (high - low), middle, 0.0)
    return shift


def _compress(X: np.ndarray, pool: Pool) -> Any:
    X, tasks = read_only(X), split_range(0, len(X), _MAX_TASKS)
    counts = np.zeros(len(X) + 1, dtype=np.int64)
    pool.map(lambda t: kernels.count_nonzeros(X, t[0], counts[t[0] + 1 : t[1] + 1]), tasks)
    indptr = counts.cumsum().astype(np.int32 if counts.sum() < 2**31 else np.int64)
    arrays = np.empty(indptr[-1], X.dtype), np.empty(indptr[-1], indptr.dtype), indptr
    pool.map(lambda t: kernels.copy_nonzeros(X, *t, kernels.Csr(*arrays)), tasks)
    matrix = sparse.csr_array(arrays, shape=X.shape)
    matrix.has_canonical_format = True
    return matrix


def read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """numba compiles apart for writable and read-only arrays, so pass only read-only ones."""
    view = array.view(dtype or array.dtype)
    view.flags.writeable = False
    return view


class Design:
    """`width` includes the intercept's column.

    `cost` and `gram_cost` estimate the work of a matrix-vector product and of a Gram matrix, in
    reads of one dense entry.
    """

    data: Any  # For the kernels.
    block_size: int  # Rows in a block that the fused kernel keeps in the cache.
    cost: int
    gram_cost: float

    def __init__(self, X: Any, shift: np.ndarray, intercept: bool, pool: Pool) -> None:
        self.X, self.shift, self.intercept, self.pool = X, shift, intercept, pool
        self.n_rows, self.n_features = X.shape[0], len(shift)
        self.width = self.n_features + intercept

    def add_up(self, add: Callable[..., Any], shape: tuple[int, ...], work: float) -> Any:
        """Split the rows among threads, and sum the arrays that `add(start, stop, out)` fills."""

        def run(task: tuple[int, int]) -> np.ndarray:
            total = np.zeros(shape)
            add(*task, total)
            return total

        if work < 2 * _TASK_CELLS:
            return run((0, self.n_rows))
        # Each task returns an array of its own, so large results call for fewer tasks.
        n_tasks = min(work / _TASK_CELLS, _MAX_TASKS, self.cost / (64 * prod(shape) + 1))
        tasks = split_range(0, self.n_rows, 2 * int(max(1, n_tasks / 2)))
        return reduce(iadd, self.pool.map(run, tasks))

    def add_up_blocks(
        self, add: Callable[..., Any], count: int, size: int, shape: tuple[int, ...], work: float
    ) -> Any:
        """`add_up` for `add(rows, out)`, with slices of at most `size` out of `count` rows."""

        def add_blocks(start: int, stop: int, total: np.ndarray) -> None:
            start, stop = (count * edge // self.n_rows for edge in (start, stop))
            for first in range(start, stop, size):
                add(slice(first, min(first + size, stop)), total)

        return self.add_up(add_blocks, shape, work)

    def moments(self, weights: np.ndarray) -> np.ndarray:
        """Each column's weighted sum, and weighted sum of squares: shape (2, width)."""
        sums = self.add_up(
            lambda a, b, out: kernels.add_moments(self.data, self.shift, weights[a:b], a, out),
            (2, self.width),
            self.cost,
        )
        sums[:, self.n_features :] = weights.sum()
        return sums

    def sweep(self, matrix: np.ndarray, visit: Visitor) -> np.ndarray:
        """Call `visit(rows, A[rows] @ matrix)` on blocks, and sum A[rows]' @ each result."""
        matrix = np.ascontiguousarray(matrix)
        # Few enough rows that a dense block and its product with the matrix stay in the cache.
        block_size = max(64, _BLOCK_CELLS // max(matrix.shape[1], self.cost // self.n_rows, 1))
        work = (self.cost + 8 * self.n_rows) * matrix.shape[1] / 4
        add = partial(self._sweep_block, matrix, visit)
        return self.add_up_blocks(add, self.n_rows, block_size, matrix.shape, work)

    def times(self, matrix: np.ndarray) -> np.ndarray:
        """A @ matrix."""
        products = np.empty((self.n_rows, matrix.shape[1]))
        self.sweep(matrix, products.__setitem__)
        return products

    def transposed_times(self, matrix: np.ndarray) -> np.ndarray:
        """A' @ matrix."""
        if matrix.shape[1] > 1:
            return self.sweep(np.zeros((self.width, matrix.shape[1])), lambda rows, _: matrix[rows])
        weights = np.ascontiguousarray(matrix[:, 0])
        sums = self.add_up(
            lambda a, b, out: kernels.add_sums(self.data, self.shift, weights[a:b], a, out),
            (self.width,),
            self.cost,
        )
        sums[self.n_features :] = weights.sum()
        return sums[:, None]

    def bordered_gram(self, weights: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The Gram matrix of [A, y]."""
        cross = self.transposed_times((weights * y)[:, None])
        return np.block([[self.gram(weights), cross], [cross.T, (weights * y) @ y]])

    def to_original(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the intercept for the unshifted columns."""
        weights = coefficients[: self.n_features]
        return weights, coefficients[self.n_features :].sum(axis=0) - self.shift @ weights

    def from_original(self, weights: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        return np.vstack([weights, intercept + self.shift @ weights])[: self.width]

    def select(self, features: np.ndarray) -> "Design":
        """The design of some features, and the intercept."""
        return type(self)(self.X[:, features], self.shift[features], self.intercept, self.pool)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """A' diag(weights) A."""
        raise NotImplementedError

    def rows(self, rows: np.ndarray) -> Any:
        """A[rows], as a new dense or sparse array."""
        raise NotImplementedError

    def _sweep_block(self, matrix: np.ndarray, visit: Visitor, rows: slice, out: Any) -> None:
        raise NotImplementedError


class DenseDesign(Design):
    def __init__(self, X: np.ndarray, shift: np.ndarray, intercept: bool, pool: Pool) -> None:
        super().__init__(X, shift, intercept, pool)
        self.data = read_only(X if X.flags.forc else np.ascontiguousarray(X))
        self.cost = self.n_rows * self.width
        self.gram_cost = self.cost * (3 + self.width / 14)
        n_cached = int(max(8, min(2**12 // (self.width + 1), 256))) // 8 * 8
        self.block_size = n_cached if self.data.flags.c_contiguous else 2048
        self._ones = np.ones(self.width)

    def gram(self, weights: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
        """With `scales`, which must bring the columns near size 1, the products are in float32."""
        rows = np.flatnonzero(weights)
        factors, dtype = np.sqrt(weights[rows]), np.float64 if scales is None else np.float32
        block_size = max(512, _BLOCK_CELLS // self.width)

        def add(batch: slice, total: np.ndarray) -> None:
            block = self.rows(rows[batch], factors[batch], scales, dtype)
            total += block.T @ block

        work = self.gram_cost * len(rows) / self.n_rows / 8
        gram = self.add_up_blocks(add, len(rows), block_size, (self.width, self.width), work)
        return gram if scales is None else gram / scales / scales[:, None]

    def bordered_gram(self, weights: np.ndarray, y: np.ndarray) -> np.ndarray:
        """In one read of X, whose blocks are copied in the order in which it is stored."""
        factors, is_by_rows = np.sqrt(weights), self.data.flags.c_contiguous
        block_size, width = max(512, _BLOCK_CELLS // self.width), self.width + 1

        def add(batch: slice, total: np.ndarray) -> None:
            roots = factors[batch]
            block = np.empty((len(roots), width), order="C" if is_by_rows else "F")
            if is_by_rows:
                rows, ones = np.arange(batch.start, batch.stop), np.ones(width)
                kernels.copy_rows(self.data, self.shift, ones, rows, roots, block)
            else:
                _copy_columns(self.data.T, self.shift, batch.start, roots, block.T)
            block[:, -1] = y[batch] * roots
            total += block.T @ block

        work = self.gram_cost / 8
        with np.errstate(over="ignore", invalid="ignore"):  # The caller refuses such columns.
            return self.add_up_blocks(add, self.n_rows, block_size, (width, width), work)

    def rows(self, rows: Any, factors: Any = None, scales: Any = None, dtype: Any = float) -> Any:
        """factors[:, None] * A[rows] * scales, as a new array."""
        out = np.empty((len(rows), self.width), dtype)
        factors = np.ones(len(rows)) if factors is None else factors
        scales = self._ones if scales is None else scales
        kernels.copy_rows(self.data, self.shift, scales, rows, factors, out)
        return out

    def _sweep_block(self, matrix: np.ndarray, visit: Visitor, rows: slice, out: Any) -> None:
        block = self.rows(np.arange(rows.start, rows.stop))
        if (result := visit(rows, block @ matrix)) is not None:
            out += block.T @ result


@kernel
def _copy_columns(
    columns: np.ndarray, shift: np.ndarray, first: int, factors: np.ndarray, out: np.ndarray
) -> None:
    """`copy_rows` for adjacent rows of an X that is stored by columns. Both are transposed."""
    for j in range(len(shift) + 1):
        x, target = columns[min(j, len(shift) - 1), first:], out[j]
        for i in range(np.uint64(len(factors))):
            target[i] = factors[i] * (x[i] - shift[j] if j < len(shift) else 1.0)


class SparseDesign(Design):
    """`X` has its shift subtracted already."""

    def __init__(self, X: Any, shift: np.ndarray, intercept: bool, pool: Pool) -> None:
        super().__init__(X, shift, intercept, pool)
        X.sort_indices()
        self.data = csr_views(X)
        self.cost, self.block_size = 3 * X.nnz + self.n_rows, 256
        self.gram_cost = 2.5 * X.nnz * (3 + X.nnz / self.n_rows) + self.width**2

    def gram(self, weights: np.ndarray) -> np.ndarray:
        lower = self.add_up(
            lambda a, b, out: kernels.csr_gram(self.data, weights[a:b], a, out),
            (self.n_features + 1, self.n_features + 1),
            self.gram_cost,
        )[: self.width, : self.width]
        return lower + np.tril(lower, -1).T

    def rows(self, rows: np.ndarray) -> Any:
        ones = sparse.csr_array(np.ones((len(rows), int(self.intercept))))
        return sparse.hstack([sparse.csr_array(self.X[rows]), ones], format="csr")

    def _sweep_block(self, matrix: np.ndarray, visit: Visitor, rows: slice, out: Any) -> None:
        products = np.tile(matrix[self.n_features :].sum(axis=0), (rows.stop - rows.start, 1))
        kernels.csr_times(self.data, matrix, rows.start, products)
        if (result := visit(rows, products)) is not None:
            kernels.csr_transposed_times(self.data, np.ascontiguousarray(result), rows.start, out)
            out[self.n_features :] += result.sum(axis=0)


class PartitionedDesign(Design, Partitioned):
    """A design for each partition, all with one shift. It supports sums, but not `sweep`.

    `costs` holds `cost` and `gram_cost` for one row.
    """

    def __init__(self, parts: Deferred, shift: np.ndarray, intercept: bool, costs: Any) -> None:
        self.parts, self.shift, self.intercept, self.costs = parts, shift, intercept, costs
        self.n_rows, self.n_features = len(parts), len(shift)
        self.width = self.n_features + intercept
        self.cost, self.gram_cost = costs * self.n_rows

    def moments(self, weights: np.ndarray) -> np.ndarray:
        return over_parts(Design.moments, self, weights)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return over_parts(_gram, self, weights)

    def select(self, features: np.ndarray) -> Design:
        parts = per_part(Design.select, self, features)
        return PartitionedDesign(parts, self.shift[features], self.intercept, self.costs)


def _gram(design: Design, weights: np.ndarray) -> np.ndarray:
    return design.gram(weights)
