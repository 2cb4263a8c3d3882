"""A whole fit of the star GLM, from arrays to coefficients in the user's coordinates."""

from typing import Any

import numpy as np
from numpy.random import Generator

from starhull._runtime import InputError, Pool, single_threaded_blas
from starhull.losses import Link
from starhull.solvers._path import Splits, stratified_folds
from starhull.solvers.glm._ball import BallStep, Member
from starhull.solvers.glm._bound import branch_and_bound
from starhull.solvers.glm._ridge import Folds, fit_ridge_star
from starhull.solvers.glm._sample import GlmSample, RotatedDesign, StarFit, distinct_rows

MIN_FLOOR = 1e-15  # Under this, 1 - floor rounds to 1.
_N_FOLDS = 5
# On a small sample the choice of folds sways the penalty, and repeating them costs little.
_MAX_REPEATS = 4
_ROWS_IN_ALL_REPEATS = 2000


def fit_star_glm(
    X: Any,
    y: np.ndarray,
    weights: np.ndarray,
    link: Link,
    rng: Generator,
    *,
    radius: float | None = None,
    floor: float | None = None,
    fit_intercept: bool = True,
    certify: bool = False,
    splits: Splits | None = None,
    tol: float = 1e-10,
    max_iter: int = 2000,
    n_jobs: int | None = None,
) -> StarFit:
    """`y` holds class indices. With a `radius` it is the paper's estimator, else a ridge fit."""
    used = slice(None) if weights.all() else np.flatnonzero(weights)
    count = max(float(weights.sum()), int(np.count_nonzero(weights)))
    floor = max(1 / count, MIN_FLOOR) if floor is None else float(floor)
    inverse = np.zeros(len(y), np.intp)
    rows, labels, inverse[used] = distinct_rows(X[used], y[used].astype(np.intp))
    row_weights = np.bincount(inverse, weights) / weights.sum()
    with Pool(n_jobs) as pool, single_threaded_blas(), np.errstate(all="ignore"):
        design = RotatedDesign(
            rows, row_weights, intercept=fit_intercept, standardise=radius is None
        )
        sample = GlmSample(design, labels, row_weights, link, floor, pool)
        if radius is not None:
            return _fit_ball_star(sample, float(radius), rng, certify, tol, max_iter)
        splits = _draw_splits(y, weights, X.shape[1], rng) if splits is None else splits
        return fit_ridge_star(sample, _as_folds(splits, weights, inverse), count, tol, max_iter)


def _draw_splits(y: np.ndarray, weights: np.ndarray, width: int, rng: Generator) -> Splits:
    rows = np.flatnonzero(weights)
    repeats = range(np.clip(_ROWS_IN_ALL_REPEATS // max(len(rows), width), 1, _MAX_REPEATS))
    return [
        split for _ in repeats for split in stratified_folds(rng.permutation(rows), y, _N_FOLDS)
    ]


def _as_folds(splits: Splits, weights: np.ndarray, inverse: np.ndarray) -> Folds:
    """The splits as weights on the distinct rows. `inverse` gives each row's index there."""
    splits = [split for split in splits if all(weights[rows].any() for rows in split)]
    if not splits:
        raise InputError("No split of cv has weight in both its parts: use another cv.")
    n_distinct = inverse.max() + 1

    def gather(values: np.ndarray, side: int) -> np.ndarray:
        parts = (split[side] for split in splits)
        return np.array([np.bincount(inverse[rows], values[rows], n_distinct) for rows in parts])

    train, test = gather(weights, 0), gather(weights, 1)
    # A row that several splits hold out is still one row: the repeats add no precision.
    repeats = np.zeros(len(weights))
    for _, rows in splits:
        repeats[rows] += 1
    variances = gather((weights / test.sum()) ** 2 * repeats, 1)
    sizes = train.sum(axis=1, keepdims=True)
    return Folds(train / sizes, test / test.sum(), variances, sizes.mean() / weights.sum())


def _fit_ball_star(
    sample: GlmSample, radius: float, rng: Generator, certify: bool, tol: float, max_iter: int
) -> StarFit:
    """The best model in the ball, then its best partner in the ball."""

    def solve(first: np.ndarray | None) -> tuple[Member, float]:
        partner = None if first is None else sample.likelihoods(first[None])[0]
        step = BallStep(sample, radius, partner, tol, max_iter)
        member = step.search(rng, first)
        return branch_and_bound(step, member) if certify else (member, np.inf)

    first, first_gap = solve(None)
    second, second_gap = solve(first.point)
    # A smaller gain is only the first member again, solved a little further.
    is_pair = first.risk - second.risk > 10 * tol
    return sample.star(
        [first.point, second.point] if is_pair else [first.point],
        float(second.mix_weight) if is_pair else 0.0,
        converged=bool(first.converged and second.converged),
        n_iter=max(first.n_iter, second.n_iter),
        gaps=(first_gap, second_gap if is_pair else second_gap + max(0, first.risk - second.risk)),
    )
