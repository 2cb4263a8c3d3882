"""A sum of symmetric trees, in which all the nodes of a level share one split."""

from functools import cached_property

import numpy as np

from starhull.graph._part import Cube, FlagCube, IndexMatrix, Matrix, Part, Vector, within
from starhull.graph._scan import MAX_BIN_EDGES, MAX_LEAVES, Columns, Scan
from starhull.graph._trees import NumpyQuota, Trees

_MAX_DEPTH = 16
_STEPS_AT_ONCE = 1 << 18


def find_bins(rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each column and row: 0 if missing, else 1 plus the number of edges under the value."""
    bins = np.empty(rows.shape[::-1], np.uint8)
    for j, column_edges in enumerate(edges):
        bins[j] = column_edges.searchsorted(rows[:, j])
    bins += 1
    bins[np.isnan(rows).T] = 0
    return bins


class SymmetricTrees(Part):
    """`bias` plus, for each tree t, the row of `leaves[t]` that its levels spell in binary.

    Level l gives the bit `goes_right[t, l, bin]`, for the bin of column `features[t, l]`. The
    first level gives the highest bit.
    """

    edges: Matrix
    features: IndexMatrix
    goes_right: FlagCube
    leaves: Cube
    bias: Vector

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if NumpyQuota.covers(len(rows) * self.features.size / 3) or self.scan is None:
            return self.sum_in_numpy(rows)
        return self.scan(rows)

    @cached_property
    def scan(self) -> Scan | None:
        """None if a tree has too many leaves."""
        n_trees, depth, n_bins = self.goes_right.shape
        if 2**depth > MAX_LEAVES:
            return None
        used, column = np.unique(self.features, return_inverse=True)
        sides = self.goes_right.reshape(-1, n_bins)
        # The bins after a column's last edge are never reached, so they may continue its last.
        last = 1 + (self.edges < np.inf).sum(axis=1)[self.features.ravel()]
        around = np.take_along_axis(sides, np.minimum(np.arange(256), last[:, None]), axis=1)
        rises = around & ~np.roll(around, 1, axis=1)
        offsets = np.where(rises.sum(axis=1) == 1, -1, np.arange(len(sides)) * n_bins)
        tests = [column.ravel(), rises.argmax(axis=1), around.sum(axis=1) - 1, offsets]
        return Scan(
            Columns.padded(used, np.zeros(len(used)), list(self.edges[used])),
            np.pad(np.column_stack(tests), ((0, 0), (0, 2))).astype(np.int32),
            np.arange(n_trees + 1)[:, None] * np.array([depth, 2**depth, 0]),
            sides.ravel().astype(np.uint8),
            self.leaves.reshape(-1, len(self.bias)).T.copy(),
            self.bias,
            True,
        )

    def warm_up(self) -> None:
        self(np.zeros((1, len(self.edges))))

    def output_width(self, width: int) -> int:
        # The kernel checks no bounds: all that it relies on is checked here.
        (n_trees, depth), n_edges = self.features.shape, self.edges.shape[1]
        self.require(len(self.edges) == width and n_edges <= MAX_BIN_EDGES)
        self.require(n_trees > 0 and 0 < depth <= _MAX_DEPTH)
        self.require(self.goes_right.shape == (n_trees, depth, n_edges + 2))
        self.require(self.leaves.shape == (n_trees, 2**depth, len(self.bias)))
        self.require(within(self.features, 0, width), "a column is out of range")
        self.require((self.edges[:, 1:] >= self.edges[:, :-1]).all(), "the edges do not ascend")
        return len(self.bias)

    def as_trees(self) -> Trees:
        """The same sums, of rows that hold their bins less 1 as categories."""
        n_trees, depth, n_bins = self.goes_right.shape
        n_splits, trees = 2**depth - 1, np.arange(n_trees)[:, None]
        levels = np.repeat(np.arange(depth), 2 ** np.arange(depth))
        below = np.arange(1, 2 * n_splits + 1)  # Each tree's nodes are numbered level by level.
        leaves = ~(trees * 2**depth + below - n_splits)
        return Trees(
            n_categories=np.full(len(self.edges), n_bins - 1),
            roots=trees.ravel() * n_splits,
            outputs=np.zeros(n_trees, int),
            features=self.features[:, levels].ravel(),
            thresholds=np.full(n_trees * n_splits, np.nan),
            offsets=((trees * depth + levels) * n_bins).ravel(),
            children=np.where(below < n_splits, trees * n_splits + below, leaves).reshape(-1, 2),
            goes_right=self.goes_right.ravel(),
            leaves=self.leaves.reshape(-1, len(self.bias)),
            bias=self.bias,
        )

    def sum_in_numpy(self, rows: np.ndarray) -> np.ndarray:
        bins, totals = find_bins(rows, self.edges), np.tile(self.bias, (len(rows), 1))
        n_trees, depth, n_bins = self.goes_right.shape
        starts = np.arange(n_trees * depth).reshape(n_trees, depth, 1) * n_bins
        bits, sides = 1 << np.arange(depth)[::-1], self.goes_right.ravel()
        step = max(1, _STEPS_AT_ONCE // max(1, len(rows) * max(depth, len(self.bias))))
        for trees in (np.arange(low, min(low + step, n_trees)) for low in range(0, n_trees, step)):
            nodes = bits @ sides.take(starts[trees] + bins[self.features[trees]])
            reached = self.leaves[trees[:, None], nodes]
            reached[0] += totals
            totals = reached.cumsum(axis=0)[-1]  # In the kernel's order, which `sum` is not.
        return totals
