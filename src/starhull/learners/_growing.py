"""Growing one symmetric tree: all the nodes of a level share one split."""

import numpy as np

from starhull._runtime import kernel


@kernel
def count_into_slots(
    column: np.ndarray,
    slots: np.ndarray,
    rows: np.ndarray,
    nodes: np.ndarray,
    moments: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """Sum the moments of `rows` by slot and node, into `histogram[slot, moment, node]`."""
    index = np.uint64
    histogram[:] = 0
    width, n_nodes = index(histogram.shape[1]), index(histogram.shape[2])
    sums, flat = histogram.ravel(), moments.ravel()
    if width == 2:
        for i in range(index(len(rows))):
            cell = index(slots[column[rows[i]]]) * (n_nodes + n_nodes) + index(nodes[i])
            sums[cell] += flat[i + i]
            sums[cell + n_nodes] += flat[i + i + index(1)]
    else:
        for i in range(index(len(rows))):
            cell = index(slots[column[rows[i]]]) * width * n_nodes + index(nodes[i])
            for moment in range(width):
                sums[cell + moment * n_nodes] += flat[i * width + moment]


@kernel(reorder=True)
def best_cut(histogram: np.ndarray, ridge: float) -> tuple[float, int]:
    """The highest sum of |G|² / (H + ridge) over the halves of all nodes, and its last left slot.

    The last moment is the curvature H, and the others are the slopes G. Overwrites `histogram`.
    """
    n_slots, width, n_nodes = histogram.shape
    for slot in range(1, n_slots):
        for moment in range(width):
            for node in range(n_nodes):
                histogram[slot, moment, node] += histogram[slot - 1, moment, node]
    best, best_slot, last, bend = -1.0, 0, n_slots - 1, width - 1
    for slot in range(last):
        score = 0.0
        for moment in range(bend):
            for node in range(n_nodes):
                slope, weight = histogram[slot, moment, node], histogram[slot, bend, node]
                other = histogram[last, moment, node] - slope
                left, right = weight + ridge, histogram[last, bend, node] - weight + ridge
                score += (slope * slope * right + other * other * left) / (left * right)
        if score > best:
            best, best_slot = score, slot
    return best, best_slot


@kernel
def _slots_of_numbers(n_bins: int, n_slots: int, luck: np.ndarray, slots: np.ndarray) -> None:
    """Merges neighbouring bins from a random offset. Bin 0, for missing, takes either end."""
    is_first = luck[0] < 0.5
    slots[0] = 0 if is_first else n_slots - 1
    step = (n_slots - 2) / max(n_bins - 2, 1)
    for b in range(1, n_bins):
        slots[b] = int(luck[1] + (b - 1) * step) + is_first


@kernel
def _slots_of_categories(keys: np.ndarray, n_slots: int, offset: float, slots: np.ndarray) -> None:
    """Merges categories whose keys are neighbours."""
    step = (n_slots - 1) / (len(keys) - 1)
    for b in range(len(keys)):
        rank = 0
        for other in range(len(keys)):
            rank += keys[other] < keys[b]
        slots[b] = int(offset + rank * step)


@kernel
def _mean_slopes(
    column: np.ndarray, rows: np.ndarray, slopes: np.ndarray, prior: float, keys: np.ndarray
) -> None:
    counts = np.zeros(len(keys))
    keys[:] = 0
    for row in rows:
        keys[column[row]] += slopes[row]
        counts[column[row]] += 1
    for b in range(len(keys)):
        keys[b] /= counts[b] + prior


@kernel
def choose_splits(
    bins: np.ndarray,
    n_bins: np.ndarray,
    is_category: np.ndarray,
    offered: np.ndarray,
    luck: np.ndarray,
    rows: np.ndarray,
    moments: np.ndarray,
    spare_rows: np.ndarray,
    spare_slopes: np.ndarray,
    n_cuts: int,
    ridge: float,
    features: np.ndarray,
    goes_right: np.ndarray,
) -> None:
    """Fill in each level's column, from those `offered` to it, and the bins that go right.

    Each column tries about `n_cuts` places, drawn from `luck`, which smooths the sum of trees.
    Categories are ordered at random, or by the slopes of rows that take no part in the choice:
    an order from the choosing rows would always seem to split them well.
    """
    width = moments.shape[1]
    nodes = np.zeros(len(rows), np.uint32)
    slots, keys = np.zeros(256, np.uint8), np.zeros(256)
    room = np.zeros((n_cuts + 2) * width << (len(offered) - 1))
    for level in range(len(offered)):
        best = -1.0
        for place in range(offered.shape[1]):
            feature, draws = offered[level, place], luck[level, place]
            size, column = n_bins[feature], bins[feature]
            n_slots = min(size, n_cuts + 2)
            if is_category[feature]:
                if size > 3 and draws[0] < 0.5:
                    _mean_slopes(column, spare_rows, spare_slopes, 15.0, keys[:size])
                else:
                    key = draws[1]
                    for b in range(size):
                        keys[b] = key = (key * 9301.7 + 0.49297) % 1.0
                _slots_of_categories(keys[:size], n_slots, draws[1], slots)
            else:
                _slots_of_numbers(size, n_slots, draws, slots)
            histogram = room[: n_slots * width << level].reshape(n_slots, width, 1 << level)
            count_into_slots(column, slots, rows, nodes, moments, histogram)
            score, cut = best_cut(histogram, ridge)
            if score > best:
                best, features[level] = score, feature
                for b in range(goes_right.shape[1]):
                    goes_right[level, b] = b < size and slots[b] > cut
        column, side = bins[features[level]], goes_right[level]
        for i in range(len(rows)):
            nodes[i] = 2 * nodes[i] + side[column[rows[i]]]


@kernel
def add_tree(
    bins: np.ndarray,
    features: np.ndarray,
    goes_right: np.ndarray,
    slopes: np.ndarray,
    bends: np.ndarray,
    ridge: float,
    rate: float,
    longest_step: float,
    scores: np.ndarray,
) -> np.ndarray:
    """The leaves' Newton steps, from the rows that have slopes. They are added to all `scores`."""
    n_rows, n_scores = scores.shape
    nodes = np.zeros(n_rows, np.uint32)
    for level in range(len(features)):
        column, side = bins[features[level]], goes_right[level]
        for row in range(n_rows):
            nodes[row] = 2 * nodes[row] + side[column[row]]
    leaves = np.zeros((1 << len(features), n_scores))
    stiffness = np.zeros((1 << len(features), n_scores))
    for row in range(len(slopes)):
        for k in range(n_scores):
            leaves[nodes[row], k] -= slopes[row, k]
            stiffness[nodes[row], k] += bends[row, k]
    for leaf in range(len(leaves)):
        for k in range(n_scores):
            step = leaves[leaf, k] / (stiffness[leaf, k] + ridge)
            leaves[leaf, k] = rate * min(max(step, -longest_step), longest_step)
    for row in range(n_rows):
        for k in range(n_scores):
            scores[row, k] += leaves[nodes[row], k]
    return leaves
