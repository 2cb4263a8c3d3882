"""A design that is stored by columns, so that any few of them can be read without the rest."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from starhull._runtime import Pool
from starhull.solvers import _column_kernels as kernels
from starhull.solvers._design import (
    DenseDesign,
    Design,
    SparseDesign,
    Visitor,
    csr_views,
    large_offsets,
    make_design,
    read_only,
)

_TASK_COST = 2**19  # The least work that is worth a thread.
_MAX_TASKS = 8
_BLOCK_CELLS = 2**18  # Of the rows that are copied at a time for a Gram matrix.


def make_column_design(X: Any, intercept: bool, pool: Pool) -> Design:
    """`make_design` for the proximal solver, which reads a CSC matrix in place."""
    if not (sparse.issparse(X) and X.format == "csc" and X.has_canonical_format):
        return make_design(X, intercept, pool)
    is_full = np.diff(X.indptr) > 0.8 * X.shape[0]
    if intercept and is_full.any() and large_offsets(X[:, is_full].tocsr()).any():
        return make_design(X, intercept, pool)  # Shifting them takes a copy.
    return ColumnDesign(X, np.zeros(X.shape[1]), intercept, pool)


def by_columns(design: Design, features: np.ndarray | None = None) -> "ColumnDesign":
    """The design, or some of its features. Only what is stored by rows is copied."""
    if isinstance(design, ColumnDesign):
        return design if features is None else design.select(features)
    X, shift = design.X, design.shift
    if isinstance(design, SparseDesign) or X.flags.f_contiguous:
        X = X.tocsc() if sparse.issparse(X) else X
        return by_columns(ColumnDesign(X, shift, design.intercept, design.pool), features)
    features = np.arange(design.n_features) if features is None else features
    copy, rows = np.empty((len(features), design.n_rows)), np.arange(design.n_rows)
    columns = features.astype(np.uint64)
    kernels.copy_columns(design.data.T, shift[features], columns, rows, np.ones(len(rows)), copy)
    return ColumnDesign(copy.T, np.zeros(len(features)), design.intercept, design.pool)


class ColumnDesign(Design):
    """Some `columns` of a Fortran-ordered array, or of a CSC matrix that is shifted already."""

    data = None  # The fused kernel needs rows.

    def __init__(
        self, X: Any, shift: np.ndarray, intercept: bool, pool: Pool, columns: Any = None
    ) -> None:
        super().__init__(X, shift, intercept, pool)
        self.columns = np.arange(len(shift), dtype=np.uint64) if columns is None else columns
        self.is_sparse = sparse.issparse(X)
        self.transposed = csr_views(X) if self.is_sparse else read_only(X.T)

    @cached_property
    def _cumulative_costs(self) -> np.ndarray:
        if not self.is_sparse:
            return self.n_rows * np.arange(self.n_features + 1)
        starts, columns = self.X.indptr, self.columns.view(np.int64)
        n_entries = (starts.take(columns + 1) - starts.take(columns)).astype(int)
        return np.append(0, np.cumsum(3 * n_entries + 20))

    @property
    def cost(self) -> int:  # type: ignore[override]
        return int(self._cumulative_costs[-1]) + self.n_rows

    @property
    def gram_cost(self) -> float:  # type: ignore[override]
        if not self.is_sparse:
            return self.cost * (3 + self.width / 14)
        n_entries = self.cost / 3  # They must be sorted by row first.
        return 2.5 * n_entries * (12 + n_entries / self.n_rows) + self.width**2

    def select(self, features: np.ndarray) -> "ColumnDesign":
        shift, columns = self.shift.take(features), self.columns.take(features)
        return ColumnDesign(self.X, shift, self.intercept, self.pool, columns)

    def moments(self, weights: np.ndarray) -> np.ndarray:
        sums = np.empty((2, self.width))
        self._map(kernels.column_moments, lambda span: (weights, sums[0, span], sums[1, span]))
        sums[:, self.n_features :] = weights.sum()
        return sums

    def times(self, matrix: np.ndarray) -> np.ndarray:
        """A @ matrix. Zeros in the matrix cost nothing."""
        products = np.empty((matrix.shape[1], self.n_rows))
        for amounts, out in zip(np.ascontiguousarray(matrix.T), products, strict=True):
            out[:] = amounts[-1] if self.intercept else 0.0
            kernels.add_columns(self.transposed, self.shift, self.columns, amounts, out)
        return products.T

    def transposed_times(self, matrix: np.ndarray) -> np.ndarray:
        sums = np.empty((matrix.shape[1], self.width))
        for weights, out in zip(np.ascontiguousarray(matrix.T), sums, strict=True):
            self._map(kernels.column_sums, lambda span, w=weights, out=out: (w, out[span]))
            out[self.n_features :] = weights.sum()
        return sums.T

    def sweep(self, matrix: np.ndarray, visit: Visitor) -> np.ndarray:
        result = visit(slice(0, self.n_rows), self.times(matrix))
        return np.zeros(matrix.shape) if result is None else self.transposed_times(result)

    def gram(self, weights: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
        """For a dense design, `wanted` picks rows of the result."""
        if self.is_sparse:
            return self._by_rows.gram(weights)
        rows = np.flatnonzero(weights)
        factors, size = np.sqrt(weights[rows]), max(512, _BLOCK_CELLS // self.width)

        def add(batch: slice, total: np.ndarray) -> None:
            block = np.empty((self.width, batch.stop - batch.start))
            arguments = self.shift, self.columns, rows[batch], factors[batch], block
            kernels.copy_columns(self.transposed, *arguments)
            block[self.n_features :] = factors[batch]
            total += (block if wanted is None else block[wanted]) @ block.T

        shape = (self.width if wanted is None else len(wanted), self.width)
        return self.add_up_blocks(add, len(rows), size, shape, len(rows) * prod(shape) / 100)

    @cached_property
    def _by_rows(self) -> SparseDesign:
        X = self.X[:, self.columns.view(np.int64)].tocsr()
        return SparseDesign(X, self.shift, self.intercept, self.pool)

    @cached_property
    def _tasks(self) -> list[slice]:
        """Runs of columns of about equal work. No sum spans two, so threads change no result."""
        if self.pool.n_threads == 1 or self.cost < 2 * _TASK_COST:
            return [slice(0, self.n_features)]
        costs, n_tasks = self._cumulative_costs, min(self.cost // _TASK_COST, _MAX_TASKS)
        edges = np.searchsorted(costs, costs[-1] * np.arange(n_tasks + 1) // n_tasks)
        return [slice(*pair) for pair in pairwise(edges.tolist())]

    def _map(self, kernel: Any, arguments: Callable[..., tuple[Any, ...]]) -> None:
        def run(span: slice) -> None:
            kernel(self.transposed, self.shift[span], self.columns[span], *arguments(span))

        self.pool.map(run, self._tasks)


def is_dense(design: Design) -> bool:
    if isinstance(design, ColumnDesign):
        return not design.is_sparse
    return isinstance(design, DenseDesign)
