"""Growing one symmetric tree: all the nodes of a level share one split.

For each split, a column's bins are merged into fewer *slots*, and histograms are built over those.
"""

from functools import partial

import numpy as np

from starhull._runtime import inlined, kernel

_PROJECTIONS = 30


@kernel
def build_histogram(
    column: np.ndarray,
    slots: np.ndarray,
    rows: np.ndarray,
    nodes: np.ndarray,
    row_stats: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """Sum the gradients and Hessians of `rows` into `histogram[slot, stat, node]`."""
    index = np.uint64
    histogram[:] = 0
    width, n_nodes = index(histogram.shape[1]), index(histogram.shape[2])
    sums, flat = histogram.ravel(), row_stats.ravel()
    if width == 2:
        for i in range(index(len(rows))):
            cell = index(slots[column[rows[i]]]) * (n_nodes + n_nodes) + index(nodes[i])
            sums[cell] += flat[i + i]
            sums[cell + n_nodes] += flat[i + i + index(1)]
    else:
        for i in range(index(len(rows))):
            cell = index(slots[column[rows[i]]]) * width * n_nodes + index(nodes[i])
            for stat in range(width):
                sums[cell + stat * n_nodes] += flat[i * width + stat]


# As a kernel of its own, it would round differently in the process that compiles it than in those
# that load it from the cache. That breaks ties otherwise, so one seed would give two models.
@partial(inlined, fastmath={"contract", "reassoc", "nsz"}, no_cpython_wrapper=False)
def best_split(histogram: np.ndarray, l2: float, direction: int) -> tuple[float, int]:
    """The highest sum of |G|² / (H + l2) over the halves of all nodes, and its last left slot.

    The last statistic is the Hessian H, and the others are the gradients G. Overwrites `histogram`.
    Halves whose values would go against a `direction` of 1 or -1 score as if they were one.
    """
    n_slots, width, n_nodes = histogram.shape
    for slot in range(1, n_slots):
        for stat in range(width):
            for node in range(n_nodes):
                histogram[slot, stat, node] += histogram[slot - 1, stat, node]
    best, best_slot, last, hessian_index = -1.0, 0, n_slots - 1, width - 1
    for slot in range(last):
        score = 0.0
        for stat in range(hessian_index):
            for node in range(n_nodes):
                gradient = histogram[slot, stat, node]
                hessian = histogram[slot, hessian_index, node]
                other = histogram[last, stat, node] - gradient
                left, right = hessian + l2, histogram[last, hessian_index, node] - hessian + l2
                is_free = direction * (gradient * right - other * left) >= 0
                apart, together = gradient**2 * right + other**2 * left, (gradient + other) ** 2
                score += (apart if is_free else together) / (
                    left * right if is_free else left + right
                )
        if score > best:
            best, best_slot = score, slot
    return best, best_slot


@kernel(internal=True)
def _merge_number_bins(
    n_bins: int, n_slots: int, uniform_draws: np.ndarray, slots: np.ndarray
) -> None:
    """Merges neighbouring bins from a random offset. Bin 0, for missing, takes either end."""
    is_first = uniform_draws[0] < 0.5
    slots[0] = 0 if is_first else n_slots - 1
    step = (n_slots - 2) / max(n_bins - 2, 1)
    for b in range(1, n_bins):
        slots[b] = int(uniform_draws[1] + (b - 1) * step) + is_first


@kernel(internal=True)
def _merge_category_bins(keys: np.ndarray, n_slots: int, offset: float, slots: np.ndarray) -> None:
    """Merges categories whose keys are neighbours."""
    step = (n_slots - 1) / (len(keys) - 1)
    for b in range(len(keys)):
        rank = 0
        for other in range(len(keys)):
            rank += keys[other] < keys[b]
        slots[b] = int(offset + rank * step)


@kernel(internal=True)
def _mean_gradients(
    column: np.ndarray, rows: np.ndarray, gradients: np.ndarray, prior: float, keys: np.ndarray
) -> None:
    counts = np.zeros(len(keys))
    keys[:] = 0
    for row in rows:
        keys[column[row]] += gradients[row]
        counts[column[row]] += 1
    for b in range(len(keys)):
        keys[b] /= counts[b] + prior


@kernel
def choose_splits(
    bins: np.ndarray,
    n_bins: np.ndarray,
    is_category: np.ndarray,
    monotone: np.ndarray,
    sampled_columns: np.ndarray,
    uniform_draws: np.ndarray,
    rows: np.ndarray,
    row_stats: np.ndarray,
    out_of_bag_rows: np.ndarray,
    out_of_bag_gradients: np.ndarray,
    max_bins: int,
    l2: float,
    features: np.ndarray,
    goes_right: np.ndarray,
) -> None:
    """Fill in each level's column, from its `sampled_columns`, and the bins that go right.

    Each column tries about `max_bins` random thresholds, which smooths the sum of trees.
    Categories are ordered at random, or by the gradients of rows that take no part in the choice:
    an order from the choosing rows would always seem to split them well.
    """
    width = row_stats.shape[1]
    nodes = np.zeros(len(rows), np.uint32)
    slots, keys = np.zeros(256, np.uint8), np.zeros(256)
    buffer = np.zeros((max_bins + 2) * width << (len(sampled_columns) - 1))
    for level in range(len(sampled_columns)):
        best = -1.0
        for position in range(sampled_columns.shape[1]):
            feature, draws = sampled_columns[level, position], uniform_draws[level, position]
            size, column = n_bins[feature], bins[feature]
            n_slots = min(size, max_bins + 2)
            if is_category[feature]:
                if size > 3 and draws[0] < 0.5:
                    _mean_gradients(
                        column, out_of_bag_rows, out_of_bag_gradients, 15.0, keys[:size]
                    )
                else:
                    key = draws[1]
                    for b in range(size):
                        keys[b] = key = (key * 9301.7 + 0.49297) % 1.0
                _merge_category_bins(keys[:size], n_slots, draws[1], slots)
            else:
                _merge_number_bins(size, n_slots, draws, slots)
            histogram = buffer[: n_slots * width << level].reshape(n_slots, width, 1 << level)
            build_histogram(column, slots, rows, nodes, row_stats, histogram)
            score, last_left = best_split(histogram, l2, monotone[feature])
            if score > best:
                best, features[level] = score, feature
                for b in range(goes_right.shape[1]):
                    goes_right[level, b] = b < size and slots[b] > last_left
        column, side = bins[features[level]], goes_right[level]
        for i in range(len(rows)):
            nodes[i] = 2 * nodes[i] + side[column[rows[i]]]


@kernel
def make_monotone(values: np.ndarray, weights: np.ndarray, directions: np.ndarray) -> None:
    """Move a tree's leaf `values` as little as their `weights` allow, to obey each level.

    Two leaves that differ only in one level's bit must be in the order of its direction. Dykstra's
    alternating projections come close to the nearest such values. The mean of the monotone
    functions just above and just below that then obeys exactly.
    """
    depth, n_leaves = len(directions), len(values)
    moved = np.zeros((depth, n_leaves))
    for _ in range(_PROJECTIONS):
        for level in range(depth):
            bit = 1 << (depth - 1 - level)
            for left in range(n_leaves):
                if directions[level] == 0 or left & bit:
                    continue
                low, high = (left, left + bit) if directions[level] > 0 else (left + bit, left)
                share = 1 / weights[low] + 1 / weights[high]
                step = max((values[low] - values[high]) / share, -moved[level, left])
                moved[level, left] += step
                values[low] -= step / weights[low]
                values[high] += step / weights[high]
    above, below = values.copy(), values.copy()
    for level in range(depth):
        bit = 1 << (depth - 1 - level)
        for left in range(n_leaves):
            if directions[level] != 0 and not left & bit:
                low, high = (left, left + bit) if directions[level] > 0 else (left + bit, left)
                above[high], below[low] = max(above[high], above[low]), min(below[low], below[high])
    for leaf in range(n_leaves):
        values[leaf] = (above[leaf] + below[leaf]) / 2


@kernel
def add_tree(
    bins: np.ndarray,
    features: np.ndarray,
    goes_right: np.ndarray,
    directions: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    l2: float,
    learning_rate: float,
    max_leaf_value: float,
    scores: np.ndarray,
) -> np.ndarray:
    """The leaves' Newton steps, from the training rows. They are added to all `scores`."""
    n_rows, n_scores = scores.shape
    nodes = np.zeros(n_rows, np.uint32)
    for level in range(len(features)):
        column, side = bins[features[level]], goes_right[level]
        for row in range(n_rows):
            nodes[row] = 2 * nodes[row] + side[column[row]]
    leaves = np.zeros((1 << len(features), n_scores))
    sum_hessian = np.zeros((1 << len(features), n_scores))
    for row in range(len(gradients)):
        for k in range(n_scores):
            leaves[nodes[row], k] -= gradients[row, k]
            sum_hessian[nodes[row], k] += hessians[row, k]
    for leaf in range(len(leaves)):
        for k in range(n_scores):
            step = leaves[leaf, k] / (sum_hessian[leaf, k] + l2)
            leaves[leaf, k] = learning_rate * min(max(step, -max_leaf_value), max_leaf_value)
    if directions.any():  # There is then one score.
        make_monotone(leaves.ravel(), sum_hessian.ravel() + l2, directions)
    for row in range(n_rows):
        for k in range(n_scores):
            scores[row, k] += leaves[nodes[row], k]
    return leaves
