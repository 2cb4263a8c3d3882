"""Robust variances of coefficients: by rows, by groups, by stretches of time, or by both of those.

Each unit's summed gradient moves the coefficients, and the variance is the sum of those moves'
squares. That is too small where a few units decide a coefficient, since the fit has used up their
residuals. So it is divided by the share that would be left if the model's own variances were
right, and gets Satterthwaite's degrees of freedom.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from starhull.solvers._design import Design

_CELLS_AT_ONCE = 2**21
_MIN_SHARE_LEFT = 1e-9  # Under this, no residual says anything about a coefficient.
_MIN_STRETCHES = 6  # With fewer, Student's t would make every interval very wide.


class Variances(NamedTuple):
    """For each coefficient. `plain` is the textbook one, and `corrected` the one for intervals."""

    plain: np.ndarray
    corrected: np.ndarray
    degrees: np.ndarray


def stretches_of(time: np.ndarray) -> np.ndarray:
    """Each row's stretch of consecutive times. Both their number and length grow with the times."""
    times, ranks = np.unique(time, return_inverse=True)
    count = min(len(times), max(_MIN_STRETCHES, round(len(times) ** (1 / 3))))
    return ranks * count // len(times)


@dataclass(frozen=True, kw_only=True, eq=False)
class Sandwich:
    """With k scores a row there are m = k * `design.width` coefficients.

    Attributes
    ----------
    gradient, information : ndarray of shapes (rows, k) and (rows, k, k)
        Each row's weighted gradient, and its weighted expected Hessian.
    weights : ndarray of shape (rows,)
        How much each row's variance may exceed its information, as under sampling weights.
    influence, expected_influence : ndarray of shape (m, m)
        Turn a summed gradient into a move of the coefficients, by the observed Hessian and by the
        expected one.
    root : ndarray of shape (m, rank)
        Times its transpose, the inverse of the summed information.
    """

    design: Design
    gradient: np.ndarray
    information: np.ndarray
    weights: np.ndarray
    influence: np.ndarray
    expected_influence: np.ndarray
    root: np.ndarray

    def variances(self, groups: np.ndarray | None, stretches: np.ndarray | None) -> Variances:
        """With both, what the stretches add to the dependence within groups is added."""
        if groups is None or stretches is None:
            return self._by(stretches if groups is None else groups)
        codes = np.unique(groups, return_inverse=True)[1]
        cells = codes * (stretches.max() + 1) + stretches
        by_group, by_time, by_both = map(self._by, (codes, stretches, cells))
        added = np.fmax(by_time.corrected - by_both.corrected, 0)
        corrected = by_group.corrected + added
        noise = by_group.corrected**2 / by_group.degrees
        noise += np.where(added > 0, added * by_time.corrected / by_time.degrees, 0)
        degrees = np.fmax(corrected**2 / noise, np.fmin(by_group.degrees, by_time.degrees))
        return Variances(
            by_group.plain + (by_time.plain - by_both.plain).clip(0), corrected, degrees
        )

    def _by(self, units: np.ndarray | None) -> Variances:
        """The plain variance is White's HC0 for rows, and CR1 for larger units."""
        n_rows, rank = len(self.gradient), self.root.shape[1]
        codes = np.arange(n_rows) if units is None else np.unique(units, return_inverse=True)[1]
        squares, whole, left, left_squares = np.zeros((4, len(self.influence)))
        for rows in self._batches(codes):
            moves, unit_whole, unit_left = self._of_units(rows)
            squares += np.einsum("ij,ij->j", moves, moves)
            whole += unit_whole.sum(axis=0)
            left += unit_left.sum(axis=0)
            left_squares += np.einsum("ij,ij->j", unit_left, unit_left)
        n_units = codes.max() + 1.0
        factor = 1.0 if units is None else n_units / (n_units - 1) * (n_rows - 1) / (n_rows - rank)
        corrected = np.where(left > _MIN_SHARE_LEFT * whole, squares * whole / left, np.nan)
        degrees = np.clip(left**2 / left_squares - 1, 1, max(1, n_rows - rank))
        return Variances(
            np.where(np.isnan(corrected), np.nan, factor * squares), corrected, degrees
        )

    def _batches(self, codes: np.ndarray) -> Iterator[np.ndarray]:
        """Rows, in arrays of shape (units, rows of each), so that units need no loop."""
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
        starts, per_row = sizes.cumsum() - sizes, len(self.influence) * self.gradient.shape[1]
        for size in np.unique(sizes):
            firsts, step = starts[sizes == size], max(1, _CELLS_AT_ONCE // (size * per_row))
            for start in range(0, len(firsts), step):
                yield order[firsts[start : start + step, None] + np.arange(size)]

    def _of_units(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each unit's move, its variance under the model, and how much of that the fit leaves."""
        (n_units, size), (k, rank) = rows.shape, (self.gradient.shape[1], self.root.shape[1])
        moves, whole = np.zeros((2, n_units, len(self.influence)))
        # Only a single unit can be too large for one batch.
        step = max(rank + 1, _CELLS_AT_ONCE // (len(self.influence) * k))
        fitted: Any = 0.0
        for part in (rows[:, start : start + step].ravel() for start in range(0, size, step)):
            block = self.design.rows(part)
            scores = _by_score(block, self.gradient[part, None])
            moves += (scores @ self.influence.T).reshape(n_units, -1, moves.shape[1]).sum(axis=1)
            whitened = _by_score(block, _square_roots(self.information[part]))
            basis = (whitened @ self.root).reshape(n_units, -1, rank)
            noise = whitened @ self.expected_influence.T
            noise *= np.sqrt(self.weights[part]).repeat(k)[:, None]
            noise = noise.reshape(n_units, basis.shape[1], -1)
            whole += np.einsum("uij,uij->uj", noise, noise)
            if size * k <= rank:
                used = np.einsum("uij,uij->uj", basis @ basis.swapaxes(1, 2) @ noise, noise)
                return moves, whole, (whole - used).clip(0)
            fitted += basis.swapaxes(1, 2) @ noise
        return moves, whole, (whole - np.einsum("uij,uij->uj", fitted, fitted)).clip(0)


def _by_score(block: Any, factors: np.ndarray) -> Any:
    """For factors of shape (rows, r, k), r lines for each row, of k multiples of that row."""
    n_rows, r, k = factors.shape
    block = block if r == 1 else block[np.arange(n_rows).repeat(r)]
    multiples = [block * factor[:, None] for factor in factors.reshape(-1, k).T]
    return (
        sparse.hstack(multiples, format="csr") if sparse.issparse(block) else np.hstack(multiples)
    )


def _square_roots(matrices: np.ndarray) -> np.ndarray:
    """For each matrix, one whose transpose times itself is that matrix."""
    if matrices.shape[1] == 1:
        return np.sqrt(matrices)
    values, vectors = np.linalg.eigh(matrices)
    return np.sqrt(values.clip(0))[:, :, None] * vectors.swapaxes(1, 2)
