"""Inverting a Hessian that may be badly scaled, nearly singular or singular."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from starhull.solvers._curvature import Curvature
from starhull.solvers._design import Design

# Eigenvalues of the Hessian scaled to a unit diagonal. A formed matrix cannot resolve those under
# _WEAK; under _NULL, the direction is flat to within the rounding of the data itself.
_WEAK, _NULL = 1e-9, 1e-26


class Whitening(NamedTuple):
    """basis' H basis = I, and H null = 0. The columns of null / scales are unit vectors."""

    basis: np.ndarray
    null: np.ndarray
    scales: np.ndarray

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """H^-1 gradient, without the null directions."""
        return (self.basis @ (gradient.ravel() @ self.basis)).reshape(gradient.shape)


def whiten(
    hessian: np.ndarray, product: Callable[[np.ndarray], np.ndarray] | None = None
) -> Whitening:
    """By Cholesky if safe. Otherwise `product`, H @ N from the data, resolves weak directions.

    Without it, they are given the least curvature that the matrix can resolve.
    """
    diagonal = hessian.diagonal()
    scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))[:, None]
    scaled = hessian * scales * scales.T
    no_null = np.empty((len(hessian), 0))
    factor, failed = lapack.dpotrf(scaled.T)
    if not failed:
        inverse, _ = lapack.dtrtri(factor, overwrite_c=True)
        if np.vdot(inverse.T, inverse.T) < 1 / _WEAK:
            return Whitening(inverse * scales, no_null, scales)
    values, vectors = np.linalg.eigh(scaled)
    vectors *= scales
    is_weak = values < _WEAK
    if product is None or not is_weak.any():
        return Whitening(vectors / np.sqrt(np.maximum(values, _WEAK)), no_null, scales)
    strong, weak = vectors[:, ~is_weak] / np.sqrt(values[~is_weak]), vectors[:, is_weak]
    weak -= strong @ (strong.T @ product(weak))
    values, rotation = np.linalg.eigh(weak.T @ product(weak))
    weak, is_null = weak @ rotation, values < max(_NULL, 1e-14 * values.max())
    basis = np.hstack([strong, weak[:, ~is_null] / np.sqrt(values[~is_null])])
    return Whitening(basis, weak[:, is_null], scales)


def whiten_hessian(
    design: Design, curvature: Curvature, penalties: np.ndarray, hessian: np.ndarray | None = None
) -> Whitening:
    """Whiten the curvature's Hessian on this design, plus a penalty for each of its columns."""
    hessian = (curvature.hessian(design) if hessian is None else hessian).copy()
    ridge = penalties.repeat(curvature.rank)
    hessian.flat[:: len(ridge) + 1] += ridge
    return whiten(hessian, lambda basis: curvature.product(design, basis) + ridge[:, None] * basis)
