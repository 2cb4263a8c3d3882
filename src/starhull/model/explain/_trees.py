"""Exact interventional Shapley values of trees."""

from math import comb

import numpy as np

from starhull._runtime import inlined, kernel
from starhull.graph import SymmetricTrees, Trees, find_bins

MAX_PATH_PLAYERS = 63  # One bit each.
# 1 / C(a + b, a): the share of orders in which a given players all come before b others.
_SHARES = np.array([[1 / comb(a + b, a) for b in range(64)] for a in range(64)])


class TreeTerm:
    """A sum of trees in which each column that is split on belongs to one player."""

    def __init__(self, part: Trees | SymmetricTrees, players: np.ndarray) -> None:
        self._edges = part.edges if isinstance(part, SymmetricTrees) else None
        self._trees = part.as_trees() if isinstance(part, SymmetricTrees) else part
        self._players, self._depth = players.astype(np.int32), len(self._trees.levels())

    @property
    def fits_in_masks(self) -> bool:
        return min(self._depth, len(np.unique(self._players))) <= MAX_PATH_PLAYERS

    def add_to(
        self, totals: np.ndarray, rows: np.ndarray, background: np.ndarray, gradients: np.ndarray
    ) -> None:
        """`gradients` has the shape (row, background row, output), and `totals` (row, player).

        The gradients include the background rows' weights.
        """
        trees, rows = self._trees, np.vstack([rows, background])
        if self._edges is not None:
            rows = find_bins(rows, self._edges).T - 1.0
        gains = np.zeros(totals.shape[::-1])
        _add_shapley_values(
            (np.ascontiguousarray(rows.T), np.ascontiguousarray(trees.codes(rows).T)),
            (trees.features, trees.thresholds, trees.offsets, trees.goes_right.view(np.uint8)),
            (trees.roots, trees.outputs, trees.children, trees.leaves),
            self._players,
            self._depth,
            np.ascontiguousarray(gradients.T),
            _SHARES,
            gains,
        )
        totals += gains.T


@kernel
def _add_shapley_values(
    cells: tuple[np.ndarray, ...],
    splits: tuple[np.ndarray, ...],
    trees: tuple[np.ndarray, ...],
    players: np.ndarray,
    max_depth: int,
    gradients: np.ndarray,
    shares: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Visits every leaf, and knows for each row which players would turn it off the path there.

    `cells` has the rows and then the background. Bit i of a row's mask is for `on_path[i]`.
    """
    values, codes = cells
    features, thresholds, offsets, goes_right = splits
    roots, outputs, children, leaves = trees
    masks = np.zeros((max_depth + 1, values.shape[1]), np.int64)
    on_path, n_on_path = np.zeros(64, np.int32), np.zeros(max_depth + 1, np.int64)
    waiting = np.empty((max_depth + 2, 3), np.int64)  # A split, a side of it, and its depth.
    scratch, is_done = np.empty((67, totals.shape[1])), np.empty(gradients.shape[1], np.bool_)
    for tree in range(len(roots)):
        node, depth, n_waiting = np.int64(roots[tree]), 0, 0
        while True:
            if node >= 0:
                for side in range(2):
                    waiting[n_waiting, 0], waiting[n_waiting, 1] = node, side
                    waiting[n_waiting, 2] = depth
                    n_waiting += 1
            else:
                leaf, path = leaves[~node], on_path[: n_on_path[depth]]
                factors = gradients[outputs[tree] :]
                _add_leaf(leaf, factors, masks[depth], path, shares, scratch, is_done, totals)
            if n_waiting == 0:
                break
            n_waiting -= 1
            split, side, depth = waiting[n_waiting, 0], waiting[n_waiting, 1], waiting[n_waiting, 2]
            column, threshold, bit = features[split], thresholds[split], 0
            while bit < n_on_path[depth] and on_path[bit] != players[column]:
                bit += 1
            on_path[bit], n_on_path[depth + 1] = players[column], max(n_on_path[depth], bit + 1)
            before, after, x, code = masks[depth], masks[depth + 1], values[column], codes[column]
            for row in range(np.uint64(len(x))):
                right = x[row] > threshold
                if np.isnan(x[row]) | np.isnan(threshold):
                    right = goes_right[np.uint64(offsets[split] + code[row])] != 0
                after[row] = before[row] | (np.int64(right != side) << bit)
            node, depth = np.int64(children[split, side]), depth + 1


@inlined
def _count_bits(mask: int) -> int:
    mask -= (mask >> 1) & 0x5555555555555555
    mask = (mask & 0x3333333333333333) + ((mask >> 2) & 0x3333333333333333)
    return (((mask + (mask >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56


@kernel(internal=True)
def _add_leaf(
    leaf: np.ndarray,
    gradients: np.ndarray,
    masks: np.ndarray,
    path: np.ndarray,
    shares: np.ndarray,
    scratch: np.ndarray,
    is_done: np.ndarray,
    totals: np.ndarray,
) -> None:
    """A blend of a row and a background row reaches this leaf if the a players that turn the
    background row away come from the row, and the b that turn the row away do not. Each of the a
    then gains, and each of the b loses, an equal part of `shares[a, b]` times the leaf.

    Background rows with the same mask are taken together, and all loops run along the rows.
    """
    n_rows, n_background = totals.shape[1], len(is_done)
    rows, counts, amounts, losses = range(np.uint64(n_rows)), scratch[64], scratch[65], scratch[66]
    for row in rows:
        counts[row], losses[row] = _count_bits(masks[row]), 0.0
    for other in range(n_background):
        is_done[other] = False
    known_shares = 0
    for first in range(n_background):
        if is_done[first]:
            continue
        mask = masks[n_rows + first]
        count = _count_bits(mask)
        share = scratch[count]
        if not known_shares >> count & 1:
            known_shares |= 1 << count
            for row in rows:
                share[row] = shares[count, np.uint32(counts[row])]
        for row in rows:
            amounts[row] = 0.0
        for other in range(first, n_background):
            if masks[n_rows + other] == mask:
                is_done[other] = True
                for output in range(len(leaf)):
                    value, gradient = leaf[output], gradients[output, other]
                    for row in rows:
                        amounts[row] += value * gradient[row]
        for row in rows:
            amounts[row] *= share[row] * (masks[row] & mask == 0)
            losses[row] += amounts[row]
        for bit in range(len(path)):
            if mask >> bit & 1:
                total, part = totals[path[bit]], 1 / count
                for row in rows:
                    total[row] += part * amounts[row]
    for row in rows:
        losses[row] /= max(counts[row], 1.0)
    for bit in range(len(path)):
        total = totals[path[bit]]
        for row in rows:
            total[row] -= losses[row] * (masks[row] >> bit & 1)
