"""Trees as tests on bytes, which the processor makes for 32 rows at once.

Each column is binned once. Every split is then tried on every row, with no branch. That beats
walking each row down the tree for trees of up to a few hundred leaves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from starhull._runtime import Pool, split_range

MAX_LEAVES = 256  # A leaf's number is a byte.
MAX_BIN_EDGES = 254  # So is a bin, and one is for blanks.
_ROWS_PER_TASK = 1024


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
        from starhull.graph._tree_kernels import scan_trees

        trees = (self.tests, self.starts, self.table, self.leaves, self.is_symmetric)

        def scan(block: np.ndarray) -> np.ndarray:
            totals = np.repeat(self.bias[:, None], len(block), axis=1)
            scan_trees(block, *self.columns, *trees, totals)
            return totals.T

        return in_blocks(scan, rows)


def in_blocks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Shares the rows among threads, in blocks of the one type that kernels are compiled for."""

    def apply(span: tuple[int, int]) -> np.ndarray:
        return function(np.require(rows[slice(*span)], requirements=["C", "W", "E"]))

    spans = split_range(0, len(rows), -(-len(rows) // _ROWS_PER_TASK) or 1) or [(0, 0)]
    with Pool() as pool:
        return np.ascontiguousarray(np.vstack(pool.map(apply, spans)))
