"""Samples of rows: plain ones, and ones that keep the rare targets and are weighted for that."""

import numpy as np

from starhull.losses import Target

_FAR = 4.0  # Standard deviations from the mean.
_SHARE_FOR_RARE = 0.5  # Of a sample, among all kinds of target alike.


def fixed_draw(rows: int | np.ndarray, max_rows: int) -> np.ndarray:
    """Some of these rows, or of that many, in a random order that is the same in every run."""
    n_rows = len(rows) if isinstance(rows, np.ndarray) else rows
    return np.random.default_rng(0).choice(rows, min(n_rows, max_rows), replace=False)


def sampling_chances(target: Target, n_rows: float) -> np.ndarray:
    """Each row's chance of being in a sample of `n_rows`. A row that is drawn counts 1 over it.

    Each kind of target gets at least a fixed part of the sample, or else is kept whole. The
    others share the rest evenly.
    """
    return _chances(_kinds(target), n_rows)


def _chances(kinds: np.ndarray, n_rows: float) -> np.ndarray:
    sizes = np.bincount(kinds)
    n_kinds = max(2, int(np.count_nonzero(sizes)))
    least = np.minimum(sizes, max(1.0, _SHARE_FOR_RARE * n_rows / n_kinds))
    chance = min(1.0, n_rows / len(kinds))
    for _ in sizes:  # Each round lifts at least one more kind, or is the last.
        is_lifted = least > chance * sizes
        left = (n_rows - least[is_lifted].sum()) / max(1, sizes[~is_lifted].sum())
        if left >= chance:
            break
        chance = left
    return np.maximum(chance, least / sizes.clip(1))[kinds]


def sample_rows(
    target: Target, n_rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `n_rows` positions in order, and for each the factor on its weight, of mean 1."""
    if len(target) <= n_rows:
        return np.arange(len(target)), np.ones(len(target))
    kinds = _kinds(target)
    sizes = np.bincount(kinds)
    counts = np.bincount(kinds, _chances(kinds, n_rows)).round().astype(int)
    members = np.split(np.argsort(kinds, kind="stable"), sizes.cumsum()[:-1])
    drawn = [rng.choice(rows, count, False) for rows, count in zip(members, counts, strict=True)]
    rows = np.sort(np.concatenate(drawn))
    factors = (sizes / counts.clip(1))[kinds[rows]]
    return rows, factors / factors.mean()


def count_unusual(y: np.ndarray) -> int:
    """The rows whose target is not the one that most rows have. With no such target, all."""
    return len(y) if (is_usual := _is_usual(y)) is None else len(y) - int(is_usual.sum())


def _is_usual(y: np.ndarray) -> np.ndarray | None:
    is_median = y == np.partition(y, len(y) // 2)[len(y) // 2]
    return is_median if is_median.mean() > 0.5 else None


def _kinds(target: Target) -> np.ndarray:
    """Each row's class. A number has 2 far in a tail, 1 if it is not the usual one, and else 0."""
    y = target.y
    if target.classes is not None:
        return y
    distances = y / (np.abs(y).max() or 1.0)  # So that no square overflows.
    distances = np.abs(distances - distances.mean())
    kinds = np.zeros(len(y), np.int8) if (is_usual := _is_usual(y)) is None else ~is_usual
    return np.where(distances > _FAR * np.sqrt(np.mean(distances**2)), np.int8(2), kinds)
