"""Finding the training rows and the single names that a fitted estimator would put in a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from starhull.model import as_floats, category_codes

# Most real tables have a few rare labels, and a sample of one has more. They are kept as hashes,
# since the stored form must match the estimator. More than this are the names of people or things.
MAX_RARE_NAMES = 32
_MAX_ROWS_TO_READ_BACK = 500


@dataclass(frozen=True, eq=False)
class NameCounter:
    """Counts an encoder's categories in the whole of `table`, whose `sample` the converters see.

    `constants` are values that the user gave an earlier step, such as an imputer's "unknown".
    """

    table: Any
    sample: np.ndarray
    text_columns: Sequence[int]
    constants: set[Any] = field(default_factory=set)

    def count_single(self, categories: Any, column: np.ndarray) -> int:
        """How many names do not repeat. `column` is the sample, as the encoder gets it."""
        names = [v for v in categories if v is not None and v == v and v not in self.constants]
        is_equal = self.sample == column[:, None]
        sources = np.flatnonzero((is_equal | np.isnan(self.sample)).all(axis=0))
        if not len(sources):  # An earlier step made these values, and its own names were counted.
            return 0
        source = int(sources[is_equal[:, sources].sum(axis=0).argmax()])
        cells = as_floats(self.table[:, [source]], [0] if source in self.text_columns else [])
        values, counts = np.unique(cells, return_counts=True)
        return int((~np.isin(category_codes(names), values[counts > 1])).sum())


def can_read_back_rows(trees: Sequence[Any], rows: np.ndarray) -> bool:
    """Whether a forest of scikit-learn's regression trees gives away some whole training row.

    A leaf of one row holds that row's target, which finds its leaves in the other trees. The splits
    above those leaves may leave one value for each column, at the precision that `rows` show.
    """
    targets = np.unique(_single_leaves(trees[0])[1])
    targets = targets[:: 1 + len(targets) // _MAX_ROWS_TO_READ_BACK]
    if not len(targets):
        return False
    distinct = [np.unique(column[np.isfinite(column)]) for column in rows.T]
    grids = [values if len(values) > 1 else np.array([0.0, 1.0]) for values in distinct]
    first, last, step = np.array([(g[0], g[-1], np.diff(g).min()) for g in grids]).T
    low, high = (np.tile(end, (len(targets), 1)) for end in (first - step / 2, last + step / 2))
    for tree in trees:
        _narrow(low, high, tree, targets)
    n_values = np.floor((high - first) / step) - np.floor((low - first) / step)
    varies = np.array([len(values) > 1 for values in distinct])
    return bool(varies.any() and (n_values[:, varies] == 1).all(axis=1).any())


def _single_leaves(tree: Any) -> tuple[np.ndarray, np.ndarray]:
    """The leaves of one row, and their values without the rounding that a row's weight leaves."""
    leaves = np.flatnonzero(tree.n_node_samples == 1)
    return leaves, tree.value[leaves, 0, 0].astype(np.float32)


def _narrow(low: np.ndarray, high: np.ndarray, tree: Any, targets: np.ndarray) -> None:
    """Tighten each target's bounds by the splits between its leaf and the root."""
    nodes, values = _single_leaves(tree)
    is_wanted = np.isin(values, targets) & (nodes > 0)
    nodes, owners = nodes[is_wanted], targets.searchsorted(values[is_wanted])
    parents, splits = np.zeros(tree.node_count, int), np.flatnonzero(tree.children_left >= 0)
    parents[tree.children_left[splits]] = parents[tree.children_right[splits]] = splits
    while len(nodes):
        above = parents[nodes]
        is_left, cells = tree.children_left[above] == nodes, (owners, tree.feature[above])
        np.minimum.at(high, cells, np.where(is_left, tree.threshold[above], np.inf))
        np.maximum.at(low, cells, np.where(is_left, -np.inf, tree.threshold[above]))
        nodes, owners = above[above > 0], owners[above > 0]
