"""Minimising a quadratic plus the penalty exactly, when its Hessian is small enough to factor.

Coordinate descent finds which variables are not 0, and a Cholesky solve then finishes what would
take it thousands of sweeps on correlated columns. The factor is kept from one solve to the next,
and updated for each variable that joins or leaves.
"""

import numpy as np
from scipy.linalg import lapack

from starhull._runtime import raise_if_late
from starhull.solvers.proximal import _kernels as kernels

_MAX_ROUNDS = 30  # Each is coordinate descent, and then a solve.
_MAX_SWEEPS = 30  # Of coordinate descent in one round.


class ActiveSet:
    """Call `reset` whenever the Hessian changes."""

    def __init__(self) -> None:
        self._factor, self._order = np.empty((0, 0)), np.empty(0, np.intp)
        self._ridge, self._count = np.empty(0), 0

    def reset(self) -> None:
        self._count = 0

    def renumber(self, positions: np.ndarray) -> None:
        """Variable j becomes `positions[j]`, or is dropped if that is negative."""
        order = self._order[: self._count]
        order[:] = positions[order]
        if (order < 0).any():
            self.reset()

    def minimize(
        self, hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray, penalty: np.ndarray
    ) -> np.ndarray:
        """The minimum of the penalty plus the quadratic with this gradient at `start`.

        `penalty` has three rows: the slopes under and over 0, and the ridge.
        """
        w, gradient, is_free = start.copy(), gradient.copy(), penalty[0] == penalty[1]
        if not np.array_equal(self._ridge, penalty[2, self._order[: self._count]]):
            self.reset()
        for _ in range(_MAX_ROUNDS):
            raise_if_late()
            kernels.descend_coordinates(hessian, penalty, _MAX_SWEEPS, w, gradient)
            self._refactor(hessian, penalty[2], (w != 0) | is_free)
            self._count, is_optimal = kernels.descend_active(
                hessian, penalty, self._factor, self._order, self._count, w, gradient
            )
            if is_optimal:
                break
        self._ridge = penalty[2, self._order[: self._count]]
        return w

    def _refactor(self, hessian: np.ndarray, ridge: np.ndarray, is_active: np.ndarray) -> None:
        n_active, count = int(np.count_nonzero(is_active)), self._count
        if n_active > len(self._order):
            capacity = n_active + n_active // 4 + 8
            factor, order = np.empty((capacity, capacity)), np.empty(capacity, np.intp)
            factor[:count, :count] = self._factor[:count, :count]
            order[:count] = self._order[:count]
            self._factor, self._order = factor, order
        n_changes = n_active + count - 2 * np.count_nonzero(is_active[self._order[:count]])
        if n_changes > 40 + n_active / 8:  # LAPACK is then faster than one update after another.
            active = np.flatnonzero(is_active)
            block = np.empty((n_active, n_active))
            kernels.copy_submatrix(hessian, active, np.arange(n_active), block)
            block.flat[:: n_active + 1] += ridge[active]
            lower, failed = lapack.dpotrf(block.T, lower=True, clean=False, overwrite_a=True)
            count = 0 if failed else n_active
            self._factor[:count, :count] = lower.T[:count, :count]
            self._order[:count] = active[:count]
        self._count = kernels.update_factor(
            hessian, ridge, is_active, self._factor, self._order, count
        )
