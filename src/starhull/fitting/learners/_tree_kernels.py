"""Growing one symmetric tree: all the nodes of a level share one split.

For each split, a column's bins are merged into fewer *slots*, and histograms are built over those.
A row's gradient and Hessian are rounded and packed into one integer, so that one addition sums both
(Shi et al., "Quantized training of gradient boosting decision trees", 2022).
"""

from functools import partial
from typing import Any

import numpy as np

from starhull._runtime import inlined, kernel

_PROJECTIONS = 30
_TOTAL = 2.0**30  # What the sizes of the rounded values sum to, so that no sum overflows its half.
_LOWER_HALF = 2**32 - 1
index: Any = np.uint64  # numba tests a signed index for being negative.


@kernel
def sample_and_pack(
    draws: np.ndarray,
    chances: np.ndarray,
    share: float,
    gradients: np.ndarray,
    hessians: np.ndarray,
    l2: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """A tree's sample, as many other rows, the sample's packed values by score, and `l2` to match.

    A row is in the sample if its draw is under its chance. It is weighted as if that were `share`.
    """
    rows, others = np.empty(len(draws), np.uint32), np.empty(len(draws), np.uint32)
    n_rows = n_others = index(0)
    for row in range(index(len(draws))):
        rows[n_rows] = others[n_others] = row
        n_rows += index(draws[row] < chances[row])
        n_others += index(draws[row] > max(chances[row], 1 - share))
    factors, n_scores = np.empty(n_rows), index(gradients.shape[1])
    for i in range(n_rows):
        factors[i] = share / chances[rows[i]]
    gradient_sum, hessian_sum = 1e-290, l2 + 1e-290
    for score in range(n_scores):
        for i in range(n_rows):
            gradient_sum += abs(gradients[rows[i], score]) * factors[i]
            hessian_sum += hessians[rows[i], score] * factors[i]
    packed = np.empty((n_scores, n_rows), np.int64)
    for score in range(n_scores):
        for i in range(n_rows):
            gradient = gradients[rows[i], score] * factors[i] * (_TOTAL / gradient_sum)
            hessian = hessians[rows[i], score] * factors[i] * (_TOTAL / hessian_sum)
            packed[score, i] = (int(gradient) << 32) + int(hessian)
    return rows[:n_rows], others[:n_others], packed, max(1.0, l2 * (_TOTAL / hessian_sum))


# As a kernel of its own, it would round differently in the process that compiles it than in those
# that load it from the cache. That breaks ties otherwise, so one seed would give two models.
@partial(inlined, fastmath={"contract", "reassoc", "nsz"}, no_cpython_wrapper=False)
def add_split_scores(
    histogram: np.ndarray, n_nodes: int, l2: float, direction: int, scores: np.ndarray
) -> None:
    """To each last left slot's score, adds the sum of G² / (H + l2) over the halves of all nodes.

    `histogram` has the packed G and H of each slot's nodes in turn, and is overwritten. Halves
    whose values would go against a `direction` of 1 or -1 score as if they were one.
    """
    width, prior, sign = index(n_nodes), np.float32(l2), np.float32(direction)
    last = index(len(scores)) * width
    for first in range(index(0), last, width):
        for node in range(width):
            histogram[first + width + node] += histogram[first + node]
    for slot in range(index(len(scores))):
        score = np.float32(0)
        for node in range(width):
            in_left = histogram[slot * width + node]
            in_right = histogram[last + node] - in_left
            gradient, left = _unpack(in_left, prior)
            other, right = _unpack(in_right, prior)
            is_free = sign * (gradient * right - other * left) >= 0
            apart = gradient * gradient * right + other * other * left
            together = (gradient + other) * (gradient + other)
            score += (apart if is_free else together) / (left * right if is_free else left + right)
        scores[slot] += score


@inlined
def _unpack(packed: int, prior: Any) -> tuple[Any, Any]:
    return np.float32(np.int32(packed >> 32)), np.float32(np.int32(packed & _LOWER_HALF)) + prior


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
    packed: np.ndarray,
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
    nodes = np.zeros(len(rows), np.uint32)
    slots, keys = np.zeros(256, np.uint8), np.zeros(256)
    cells, scores = np.zeros(256, np.uint32), np.zeros(256)
    histogram = np.empty((max_bins + 2) << (len(sampled_columns) - 1), np.int64)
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
            for b in range(size):
                cells[b] = np.int64(slots[b]) << level
            scores[:n_slots] = 0
            for score in range(len(packed)):
                values = packed[score]
                histogram[: n_slots << level] = 0
                for i in range(index(len(rows))):
                    histogram[index(cells[column[rows[i]]]) + index(nodes[i])] += values[i]
                add_split_scores(
                    histogram, 1 << level, l2, monotone[feature], scores[: n_slots - 1]
                )
            last_left = 0
            for slot in range(n_slots - 1):
                last_left = slot if scores[slot] > scores[last_left] else last_left
            if scores[last_left] > best:
                best, features[level] = scores[last_left], feature
                for b in range(goes_right.shape[1]):
                    goes_right[level, b] = b < size and slots[b] > last_left
        column, side = bins[features[level]], goes_right[level]
        for i in range(index(len(rows))):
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
    n_rows, n_scores = index(scores.shape[0]), index(scores.shape[1])
    nodes = np.zeros(n_rows, np.uint32)
    for level in range(len(features)):
        column, side = bins[features[level]], goes_right[level]
        for row in range(n_rows):
            nodes[row] = 2 * nodes[row] + side[column[row]]
    leaves = np.zeros((1 << len(features), scores.shape[1]))
    sum_hessian = np.zeros((1 << len(features), scores.shape[1]))
    for k in range(n_scores):
        for row in range(index(len(gradients))):
            leaves[nodes[row], k] -= gradients[row, k]
            sum_hessian[nodes[row], k] += hessians[row, k]
    for leaf in range(len(leaves)):
        for k in range(n_scores):
            step = leaves[leaf, k] / (sum_hessian[leaf, k] + l2)
            leaves[leaf, k] = learning_rate * min(max(step, -max_leaf_value), max_leaf_value)
    if directions.any():  # There is then one score.
        make_monotone(leaves.ravel(), sum_hessian.ravel() + l2, directions)
    for k in range(n_scores):
        for row in range(n_rows):
            scores[row, k] += leaves[nodes[row], k]
    return leaves
