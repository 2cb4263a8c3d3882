"""Small groups of near rows, whose means can stand for the rows in a model file."""

from collections.abc import Iterator

import numpy as np

MIN_GROUP = 3  # Of two rows, whoever knew one could subtract it from their mean.
_ROWS_PER_BLOCK = 3000  # Groups are sought within blocks, since all pairs would take too long.


def near_groups(rows: np.ndarray, size: int) -> np.ndarray:
    """The positions of `size` rows for each group. The few that are left over are in none."""
    blocks = _blocks(rows, np.arange(len(rows)), size)
    return np.vstack([block[_groups_in_block(rows[block], size)] for block in blocks])


def pooled(values: np.ndarray) -> np.ndarray:
    """Each value becomes the mean of a group of those next to it in size. Blanks stay."""
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    groups = np.minimum(np.arange(len(order)) // MIN_GROUP, len(order) // MIN_GROUP - 1)
    means = np.full_like(values, np.nan)
    if len(order) >= MIN_GROUP:
        means[order] = (np.bincount(groups, values[order]) / np.bincount(groups))[groups]
    return means


def _blocks(rows: np.ndarray, positions: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Halves the rows along their widest coordinate until few are left, as a k-d tree does."""
    if len(positions) <= max(_ROWS_PER_BLOCK, 2 * size):
        yield positions
        return
    order = np.argsort(rows[positions, rows[positions].var(axis=0).argmax()], kind="stable")
    for half in np.split(positions[order], [len(order) // size // 2 * size]):
        yield from _blocks(rows, half, size)


def _groups_in_block(rows: np.ndarray, size: int) -> np.ndarray:
    """Each free row takes its nearest free ones, the outermost row first.

    Starting inside would leave outliers that are far from each other to make the last groups.
    """
    rows = (rows - rows.mean(axis=0)).astype(np.float32)
    squares = np.square(rows).sum(axis=1)  # Infinite once a row is taken.
    groups: list[np.ndarray] = []
    for row in np.argsort(-squares, kind="stable").tolist():
        if squares[row] < np.inf and len(groups) < len(rows) // size:
            distances = squares - 2 * (rows @ rows[row])
            groups.append(np.argpartition(distances, size - 1)[:size])
            squares[groups[-1]] = np.inf
    return np.array(groups)
