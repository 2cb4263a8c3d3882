"""Trees as tests on bytes, which the processor makes for 32 rows at once.

Each column is binned once. Every split is then tried on every row, with no branch. That beats
walking each row down the tree for trees of up to a few hundred leaves.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from starhull._runtime import Pool, split_range

if TYPE_CHECKING:
    from starhull.graph._symmetric_trees import SymmetricTrees
    from starhull.graph._trees import Trees

MAX_LEAVES, MAX_BIN_EDGES = 256, 254
_ROWS_PER_TASK = 1024


class Columns(NamedTuple):
    """Byte column j comes from column `features[j]`, as a bin of `edges[j]` or as a code.

    The edges are padded with infinity. Only a column of codes has `n_codes`, of which 0 is for
    blanks and unknown categories.
    """

    features: np.ndarray
    n_codes: np.ndarray
    edges: np.ndarray


@dataclass(frozen=True, eq=False)
class Scan:
    """Tree t has the rows of `tests` from `starts[t, 0]`, and the leaves from `starts[t, 1]`.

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
        from starhull.graph._scan_kernel import add_leaves

        totals = np.empty((len(rows), len(self.bias)))
        trees = (self.tests, self.starts, self.table, self.leaves, self.is_symmetric)

        def scan(span: tuple[int, int]) -> None:
            block = np.require(rows[slice(*span)], requirements=["C", "W", "E"])
            sums = np.repeat(self.bias[:, None], len(block), axis=1)
            add_leaves(block, *self.columns, *trees, sums)
            totals[slice(*span)] = sums.T

        with Pool() as pool:
            pool.map(scan, split_range(0, len(rows), -(-len(rows) // _ROWS_PER_TASK) or 1))
        return totals

    @classmethod
    def of_symmetric(cls, trees: "SymmetricTrees") -> Self | None:
        n_trees, depth, n_bins = trees.goes_right.shape
        if 2**depth > MAX_LEAVES:
            return None
        used, column = np.unique(trees.features, return_inverse=True)
        sides = trees.goes_right.reshape(-1, n_bins)
        # The bins after a column's last edge are never reached, so they may continue its last.
        last = 1 + (trees.edges < np.inf).sum(axis=1)[trees.features.ravel()]
        around = np.take_along_axis(sides, np.minimum(np.arange(256), last[:, None]), axis=1)
        rises = around & ~np.roll(around, 1, axis=1)
        offsets = np.where(rises.sum(axis=1) == 1, -1, np.arange(len(sides)) * n_bins)
        tests = [column.ravel(), rises.argmax(axis=1), around.sum(axis=1) - 1, offsets]
        return cls(
            _columns(used, np.zeros(len(used)), list(trees.edges[used])),
            np.pad(np.column_stack(tests), ((0, 0), (0, 2))).astype(np.int32),
            np.arange(n_trees + 1)[:, None] * np.array([depth, 2**depth, 0]),
            sides.ravel().astype(np.uint8),
            trees.leaves.reshape(-1, len(trees.bias)).T.copy(),
            trees.bias,
            True,
        )

    @classmethod
    def of_trees(cls, trees: "Trees") -> Self | None:
        """None if a tree has too many leaves, or a column's codes do not fit a byte."""
        n_categories, is_set = trees.n_categories[trees.features], np.isnan(trees.thresholds)
        if len(trees.features) >= MAX_LEAVES * len(trees.roots) or not len(trees.features):
            return None
        tree, leaf, following, order, sizes = _number_leaves(trees)
        if sizes.max() > MAX_LEAVES or n_categories[is_set].max(initial=0) > 255:
            return None
        columns, tests = _byte_tests(trees, is_set)
        first_leaf = np.append(0, sizes.cumsum())
        leaves = np.empty(first_leaf[-1], np.intp)
        leaves[first_leaf[:-1][trees.roots < 0]] = ~trees.roots[trees.roots < 0]
        for children, numbers in zip(trees.children.T, (leaf, following), strict=True):
            leaves[(first_leaf[tree] + numbers)[children < 0]] = ~children[children < 0]
        order = order[np.argsort(tree[order], kind="stable")]
        first_test = first_leaf - np.arange(len(first_leaf))
        return cls(
            columns,
            np.column_stack([tests, leaf, following])[order].astype(np.int32),
            np.column_stack([first_test, first_leaf, np.append(trees.outputs, 0)]),
            trees.goes_right.astype(np.uint8),
            trees.leaves[leaves].T.copy(),
            trees.bias,
            False,
        )


def _number_leaves(trees: "Trees") -> tuple[np.ndarray, ...]:
    """For each split its tree, and the first leaf on its left and on its right, from the left.

    Then the splits in an order that has parents first, and each tree's number of leaves.
    """
    levels = trees.levels()
    sizes = np.ones(len(trees.features) + 1, np.intp)  # The last stands for any leaf.
    below = np.maximum(trees.children, -1)
    for splits in reversed(levels):
        sizes[splits] = sizes[below[splits]].sum(axis=1)
    tree, leaf = np.zeros((2, len(sizes)), np.intp)
    roots = np.maximum(trees.roots, -1)
    tree[roots] = np.arange(len(roots))
    for splits in levels:
        left, right = below[splits].T
        tree[left] = tree[right] = tree[splits]
        leaf[left], leaf[right] = leaf[splits], leaf[splits] + sizes[left]
    following = leaf[:-1] + sizes[below[:, 0]]
    return tree[:-1], leaf[:-1], following, np.concatenate(levels), sizes[roots]


def _byte_tests(trees: "Trees", is_set: np.ndarray) -> tuple[Columns, np.ndarray]:
    """A column with more thresholds than a byte can count is binned several times."""
    tests = np.zeros((len(is_set), 4), np.intp)
    coded, tests[is_set, 0] = np.unique(trees.features[is_set], return_inverse=True)
    tests[:, 3] = np.where(is_set, trees.offsets, -1)
    features, edges = coded.tolist(), [np.empty(0)] * len(coded)
    numeric = np.flatnonzero(~is_set)
    numeric = numeric[np.argsort(trees.features[numeric], kind="stable")]
    for own in np.split(numeric, np.flatnonzero(np.diff(trees.features[numeric])) + 1):
        thresholds, ranks = np.unique(trees.thresholds[own], return_inverse=True)
        tests[own, 0], tests[own, 1] = (
            len(edges) + ranks // MAX_BIN_EDGES,
            2 + ranks % MAX_BIN_EDGES,
        )
        # Bin 0 is for blanks, and follows bin 255.
        tests[own, 2] = 255 - tests[own, 1] + trees.goes_right[trees.offsets[own]]
        for start in range(0, len(thresholds), MAX_BIN_EDGES):
            features.append(trees.features[own[0]])
            edges.append(thresholds[start : start + MAX_BIN_EDGES])
    counts = np.pad(trees.n_categories[coded] + 1, (0, len(edges) - len(coded)))
    return _columns(np.array(features), counts, edges), tests


def _columns(features: np.ndarray, n_codes: np.ndarray, edges: list[np.ndarray]) -> Columns:
    padded = np.full((len(edges), 256), np.inf)
    for row, own in zip(padded, edges, strict=True):
        row[: len(own)] = own
    return Columns(features.astype(np.int32), n_codes.astype(np.int32), padded)
