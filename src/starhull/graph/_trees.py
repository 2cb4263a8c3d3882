"""A sum of decision trees, as flat arrays."""

from functools import cached_property

import numpy as np

from starhull._runtime import Pool, split_range
from starhull.graph._part import Flags, IndexMatrix, Indices, Matrix, Part, Vector, within
from starhull.graph._scan import Scan

_ROWS_PER_TASK, _MIN_ROWS_TO_SCAN = 1024, 32
_WALKS_PER_TASK = 1 << 16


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


class Trees(Part):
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
        return Scan.of_trees(self)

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
        from starhull.graph._walk import add_leaves

        totals = np.tile(self.bias, (len(rows), 1))
        splits = (self.features, self.thresholds, self.offsets, self.children.ravel())
        trees = (self.roots, self.outputs, self.goes_right.view(np.uint8), self.leaves)

        def walk(span: tuple[int, int]) -> None:
            block = np.array(rows[slice(*span)], order="C")
            add_leaves(block, self.codes(block), *splits, *trees, totals[slice(*span)])

        with Pool() as pool:
            pool.map(walk, split_range(0, len(rows), 1 + len(rows) // _ROWS_PER_TASK))
        return totals

    def levels(self) -> list[np.ndarray]:
        """The splits at each depth."""
        levels, nodes = [], self.roots
        while len(splits := nodes[nodes >= 0]):
            levels.append(splits)
            nodes = self.children[splits]
        return levels

    def codes(self, rows: np.ndarray) -> np.ndarray:
        codes = np.zeros(rows.shape, dtype=np.int32)
        columns = np.flatnonzero(self.n_categories)
        categories = rows[:, columns]
        known = (categories >= 0) & (categories < self.n_categories[columns])
        codes[:, columns] = np.where(known, categories, -1).astype(np.int32) + 1
        return codes
