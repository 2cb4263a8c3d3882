"""Sums of decision trees, as flat arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from starhull._runtime import Pool, split_range
from starhull.graph._part import (
    Cube,
    FlagCube,
    Flags,
    IndexMatrix,
    Indices,
    Matrix,
    Part,
    Vector,
    positions_by_key,
    within,
)

_MAX_LEAVES = 256  # A leaf's number is a byte.
MAX_BIN_EDGES = 254  # So is a bin, and one is for blanks.
_ROWS_PER_TASK = 1024
_MIN_ROWS_TO_SCAN = 32  # The processor tests this many rows at once.
_WALKS_PER_TASK = 1 << 16
_MAX_DEPTH = 16
_STEPS_AT_ONCE = 1 << 18


class Columns(NamedTuple):
    """Byte column j comes from column `features[j]`, as a bin of `edges[j]` or as a code.

    The edges are padded with infinity. Only a column of codes has `n_codes`, of which 0 is for
    blanks and unknown categories.
    """

    features: np.ndarray
    n_codes: np.ndarray
    edges: np.ndarray

    @classmethod
    def padded(cls, features: np.ndarray, n_codes: np.ndarray, edges: list[np.ndarray]) -> Self:
        padded = np.full((len(edges), 256), np.inf)
        for row, column_edges in zip(padded, edges, strict=True):
            row[: len(column_edges)] = column_edges
        return cls(features.astype(np.int32), n_codes.astype(np.int32), padded)


@dataclass(frozen=True, eq=False)
class Scan:
    """Trees as tests on bytes, which the processor makes for 32 rows at once.

    Each column is binned once. Every split is then tried on every row, with no branch. That beats
    walking each row down the tree for trees of up to a few hundred leaves.

    Tree t has the rows of `tests` from `starts[t, 0]`, and the leaves from `starts[t, 1]`.

    It adds to the outputs from `starts[t, 2]`. A test is (column, low, span, offset, leaf, next).
    It holds for a byte from `low` to `low + span`, counted around 256, or if `offset` is not
    negative, where `table[offset + byte]` does. A row that is at `leaf` then moves to `next`. In
    symmetric trees it instead gives the leaf's next bit.
    """

    columns: Columns
    tests: np.ndarray
    starts: np.ndarray
    table: np.ndarray
    leaves: np.ndarray
    bias: np.ndarray
    is_symmetric: bool

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        from starhull.graph._tree_kernels import scan_trees

        trees = (self.tests, self.starts, self.table, self.leaves, self.is_symmetric)

        def scan(block: np.ndarray) -> np.ndarray:
            totals = np.repeat(self.bias[:, None], len(block), axis=1)
            scan_trees(block, *self.columns, *trees, totals)
            return totals.T

        return _in_blocks(scan, rows)


def _in_blocks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Shares the rows among threads, in blocks of the one type that kernels are compiled for."""

    def apply(span: tuple[int, int]) -> np.ndarray:
        return function(np.require(rows[slice(*span)], requirements=["C", "W", "E"]))

    spans = split_range(0, len(rows), -(-len(rows) // _ROWS_PER_TASK) or 1) or [(0, 0)]
    with Pool() as pool:
        return np.ascontiguousarray(np.vstack(pool.map(apply, spans)))


class NumpyQuota:
    """How much this process may still walk in NumPy, before loading the kernel would be cheaper.

    A short job never pays for importing numba, and a long one loses about that import's time
    once. Kernels give the same bits as NumPy, so nothing else depends on this state.
    """

    steps = 10_000_000.0

    @classmethod
    def covers(cls, steps: float) -> bool:
        cls.steps -= steps
        return cls.steps > 0

    @classmethod
    def spend(cls) -> None:
        """For a process that loads numba in any case."""
        cls.steps = 0.0


class Trees(Part, tag="trees"):
    """`bias` plus, for each tree, the leaf that a row reaches.

    A node is the index of a split or, if negative, the complement of a row of `leaves`. Tree t
    starts at `roots[t]`, and adds its leaf to the columns from `outputs[t]` on.

    Split s takes x from column `features[s]`, and goes to `children[s, 1]` if `x > thresholds[s]`,
    else to `children[s, 0]`. Where either is NaN, as a categorical split's threshold is,
    `goes_right[offsets[s] + code]` decides instead. The code is 1 + x if x is one of the column's
    `n_categories`, counted from 0, and otherwise 0.
    """

    n_categories: Indices
    roots: Indices
    outputs: Indices
    features: Indices
    thresholds: Vector
    offsets: Indices
    children: IndexMatrix
    goes_right: Flags
    leaves: Matrix
    bias: Vector

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        depth = np.log2(2 + len(self.features) / len(self.roots))
        # NumPy's fixed cost for each level is that of about a thousand walks.
        if NumpyQuota.covers((len(rows) * len(self.roots) + 1000) * depth):
            return self.walk_in_numpy(rows)
        if len(rows) >= _MIN_ROWS_TO_SCAN and self.scan is not None:
            return self.scan(rows)
        return self.walk_in_kernel(rows)

    @cached_property
    def scan(self) -> Scan | None:
        """None if a tree has too many leaves, or a column's codes do not fit a byte."""
        n_categories, is_set = self.n_categories[self.features], np.isnan(self.thresholds)
        if len(self.features) >= _MAX_LEAVES * len(self.roots) or not len(self.features):
            return None
        tree, (leaf, following, sizes) = self.tree_of_splits(), _number_leaves(self)
        if sizes.max() > _MAX_LEAVES or n_categories[is_set].max(initial=0) > 255:
            return None
        columns, tests = _byte_tests(self, is_set)
        first_leaf = np.append(0, sizes.cumsum())
        leaves = np.empty(first_leaf[-1], np.intp)
        leaves[first_leaf[:-1][self.roots < 0]] = ~self.roots[self.roots < 0]
        for children, numbers in zip(self.children.T, (leaf, following), strict=True):
            leaves[(first_leaf[tree] + numbers)[children < 0]] = ~children[children < 0]
        order = np.concatenate(self.levels())  # Parents come first.
        order = order[np.argsort(tree[order], kind="stable")]
        first_test = first_leaf - np.arange(len(first_leaf))
        return Scan(
            columns,
            np.column_stack([tests, leaf, following])[order].astype(np.int32),
            np.column_stack([first_test, first_leaf, np.append(self.outputs, 0)]),
            self.goes_right.astype(np.uint8),
            self.leaves[leaves].T.copy(),
            self.bias,
            False,
        )

    def warm_up(self) -> None:
        for n_rows in (1, _MIN_ROWS_TO_SCAN):
            self(np.zeros((n_rows, len(self.n_categories))))

    def output_width(self, width: int) -> int:
        # The kernel checks no bounds: all that it relies on is checked here.
        n_splits, n_outputs = len(self.features), len(self.bias)
        self.require(len(self.n_categories) == width and 0 < len(self.roots) == len(self.outputs))
        self.require(len(self.thresholds) == len(self.offsets) == n_splits)
        self.require(self.children.shape == (n_splits, 2))
        self.require(
            within(self.n_categories, 0, len(self.goes_right))
            and within(self.features, 0, width)
            and within(self.outputs, 0, n_outputs - self.leaves.shape[1] + 1)
            and within(self.roots, -len(self.leaves), n_splits)
            and within(self.children, -len(self.leaves), n_splits)
            and within(self.offsets, 0, len(self.goes_right)),
            "an index is out of range",
        )
        room = len(self.goes_right) - self.n_categories
        self.require((self.offsets < room[self.features]).all(), "an offset is out of range")
        # To enter a cycle from a root, some split would have to be pointed at twice.
        nodes = np.concatenate([self.roots, self.children.ravel()])
        pointed_at = np.zeros(n_splits + 1, dtype=bool)
        pointed_at[np.maximum(nodes, -1)] = True
        once_each = np.count_nonzero(nodes >= 0) == n_splits and pointed_at[:-1].all()
        self.require(once_each, "the nodes do not form trees")
        return n_outputs

    def peak_width(self, width: int) -> int:
        return max(width, len(self.bias))

    def walk_in_numpy(self, rows: np.ndarray) -> np.ndarray:
        """Takes every row down every tree, one level at a time."""
        totals = np.tile(self.bias, (len(rows), 1))
        codes = self.codes(rows).ravel()
        values, children = rows.ravel(), self.children.ravel()
        starts = np.arange(len(rows)) * rows.shape[1]
        n_trees = len(self.roots)
        for low, high in split_range(0, n_trees, 1 + n_trees * len(rows) // _WALKS_PER_TASK):
            nodes = np.repeat(self.roots[low:high], len(rows))
            row_starts = np.tile(starts, high - low)
            walking = np.flatnonzero(nodes >= 0)
            while walking.size:
                splits = nodes[walking].astype(np.intp)
                cells = row_starts[walking] + self.features[splits]
                x, thresholds = values[cells], self.thresholds[splits]
                right = x > thresholds
                by_rule = np.flatnonzero(np.isnan(x) | np.isnan(thresholds))
                right[by_rule] = self.goes_right[
                    self.offsets[splits[by_rule]] + codes[cells[by_rule]]
                ]
                nodes[walking] = reached = children[2 * splits + right]
                walking = walking[reached >= 0]
            reached = ~nodes.reshape(high - low, len(rows))
            for output, leaves in zip(self.outputs[low:high], reached, strict=True):
                totals[:, output : output + self.leaves.shape[1]] += self.leaves.take(leaves, 0)
        return totals

    def walk_in_kernel(self, rows: np.ndarray) -> np.ndarray:
        """The same sums in the same order, compiled and threaded."""
        from starhull.graph._tree_kernels import walk_trees

        splits = (self.features, self.thresholds, self.offsets, self.children.ravel())
        trees = (self.roots, self.outputs, self.goes_right.view(np.uint8), self.leaves)

        def walk(block: np.ndarray) -> np.ndarray:
            totals = np.tile(self.bias, (len(block), 1))
            walk_trees(block, self.codes(block), *splits, *trees, totals)
            return totals

        return _in_blocks(walk, rows)

    def levels(self) -> list[np.ndarray]:
        """The splits at each depth."""
        levels, nodes = [], self.roots
        while len(splits := nodes[nodes >= 0]):
            levels.append(splits)
            nodes = self.children[splits]
        return levels

    def tree_of_splits(self) -> np.ndarray:
        tree = np.zeros(len(self.features) + 1, np.intp)  # The last stands for any leaf.
        tree[np.maximum(self.roots, -1)] = np.arange(len(self.roots))
        for splits in self.levels():
            tree[np.maximum(self.children[splits], -1)] = tree[splits, None]
        return tree[:-1]

    def codes(self, rows: np.ndarray) -> np.ndarray:
        codes = np.zeros(rows.shape, dtype=np.int32)
        columns = np.flatnonzero(self.n_categories)
        categories = rows[:, columns]
        known = (categories >= 0) & (categories < self.n_categories[columns])
        codes[:, columns] = np.where(known, categories, -1).astype(np.int32) + 1
        return codes


def _number_leaves(trees: Trees) -> tuple[np.ndarray, ...]:
    """For each split, the first leaf on its left and on its right, counted from its tree's left.

    Then each tree's number of leaves.
    """
    sizes = np.ones(len(trees.features) + 1, np.intp)  # The last stands for any leaf.
    below, levels = np.maximum(trees.children, -1), trees.levels()
    for splits in reversed(levels):
        sizes[splits] = sizes[below[splits]].sum(axis=1)
    leaf = np.zeros(len(sizes), np.intp)
    for splits in levels:
        left, right = below[splits].T
        leaf[left], leaf[right] = leaf[splits], leaf[splits] + sizes[left]
    return leaf[:-1], leaf[:-1] + sizes[below[:, 0]], sizes[np.maximum(trees.roots, -1)]


def _byte_tests(trees: Trees, is_set: np.ndarray) -> tuple[Columns, np.ndarray]:
    """A column with more thresholds than a byte can count is binned several times."""
    tests = np.zeros((len(is_set), 4), np.intp)
    coded, tests[is_set, 0] = np.unique(trees.features[is_set], return_inverse=True)
    tests[:, 3] = np.where(is_set, trees.offsets, -1)
    features, edges = coded.tolist(), [np.empty(0)] * len(coded)
    numeric = np.flatnonzero(~is_set)
    for group in positions_by_key(trees.features[numeric]):
        splits = numeric[group]
        thresholds, ranks = np.unique(trees.thresholds[splits], return_inverse=True)
        tests[splits, 0] = len(edges) + ranks // MAX_BIN_EDGES
        tests[splits, 1] = 2 + ranks % MAX_BIN_EDGES
        # Bin 0 is for blanks, and follows bin 255.
        tests[splits, 2] = 255 - tests[splits, 1] + trees.goes_right[trees.offsets[splits]]
        for start in range(0, len(thresholds), MAX_BIN_EDGES):
            features.append(trees.features[splits[0]])
            edges.append(thresholds[start : start + MAX_BIN_EDGES])
    counts = np.pad(trees.n_categories[coded] + 1, (0, len(edges) - len(coded)))
    return Columns.padded(np.array(features), counts, edges), tests


def find_bins(rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each column and row: 0 if missing, else 1 plus the number of edges under the value."""
    bins = np.empty(rows.shape[::-1], np.uint8)
    for j, column_edges in enumerate(edges):
        bins[j] = column_edges.searchsorted(rows[:, j])
    bins += 1
    bins[np.isnan(rows).T] = 0
    return bins


class SymmetricTrees(Part, tag="symmetric_trees"):
    """`bias` plus, for each tree t, the row of `leaves[t]` that its levels spell in binary.

    All the nodes of a level share one split. Level l gives the bit `goes_right[t, l, bin]`, for
    the bin of column `features[t, l]`. The first level gives the highest bit.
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
        if 2**depth > _MAX_LEAVES:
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
