"""A kernel's landmarks, made up so that a model file holds no training row."""

import numpy as np

_MIN_GROUP = 3  # Of two rows, whoever knew one could subtract it from their mean.
_MAX_GROUP = 5  # Larger groups would take longer to find, and gain little.
_N_NEIGHBOURS = 5
_SPREAD = 0.7  # Of the extra landmarks, as a share of the distance to neighbouring means.


def made_up_landmarks(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The means of groups of near rows, and on a short table further points around those.

    Each row is in one group, and only the means are used. So the landmarks say no more than a third
    as many numbers as the rows hold, from which no row can be solved.
    """
    rows = np.unique(rng.permutation(rows)[: _MAX_GROUP * count], axis=0)
    if len(rows) < _MIN_GROUP:
        return np.zeros((1, rows.shape[1]))
    size = max(_MIN_GROUP, len(rows) // count)
    means = _group_means(rng.permutation(rows)[: size * count], size)
    centres = np.arange(min(count, len(rows)) - len(means)) % len(means)
    distances = np.square(means).sum(axis=1) - 2 * means[centres] @ means.T
    neighbours = np.argsort(distances, axis=1)[:, 1 : 1 + _N_NEIGHBOURS]
    steps = rng.normal(0, _SPREAD / np.sqrt(_N_NEIGHBOURS), neighbours.shape)
    offsets = np.einsum("ij,ijk->ik", steps, means[neighbours] - means[centres, None])
    return np.vstack([means, means[centres] + offsets])


def _group_means(rows: np.ndarray, size: int) -> np.ndarray:
    """Microaggregation: each free row takes its nearest free ones, the outermost row first.

    Starting inside would leave outliers that are far from each other to make the last groups.
    """
    rows_32 = (rows - rows.mean(axis=0)).astype(np.float32)
    squares = np.square(rows_32).sum(axis=1)  # Infinite once a row is taken.
    groups: list[np.ndarray] = []
    for row in np.argsort(-squares, kind="stable").tolist():
        if squares[row] < np.inf and len(groups) < len(rows) // size:
            distances = squares - 2 * (rows_32 @ rows_32[row])
            groups.append(np.argpartition(distances, size - 1)[:size])
            squares[groups[-1]] = np.inf
    return rows[np.array(groups)].mean(axis=1)
