"""The Hessian of the risk at one point, and its inverse even if it is badly scaled or singular."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from operator import add, attrgetter, methodcaller
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from starhull._runtime import ArrayStats, Deferred, Partitioned, over_parts, per_part
from starhull.losses import is_compiled
from starhull.solvers._design import Design
from starhull.solvers._loss_kernels import softmax_gradients, weighted_curvature
from starhull.solvers._problem import LinearProblem

# Both are eigenvalues of the Hessian scaled to a unit diagonal.
_WEAK = 1e-9  # A formed matrix cannot resolve smaller ones.
_NULL = 1e-26  # Under this, a direction is flat to within the rounding of the data itself.


def curvature_at(problem: LinearProblem, scores: np.ndarray) -> "Curvature":
    if isinstance(problem, Partitioned):
        return _PartitionedCurvature(Deferred(curvature_at, problem, scores), problem.rank)
    if problem.is_softmax:
        return _SoftmaxCurvature(problem, scores)
    traces, loss, y, weights = np.empty(len(scores)), problem.loss, problem.y, problem.weights

    def fill(rows: slice) -> None:
        if is_compiled(loss):
            weighted_curvature(loss, scores[rows], y[rows], weights[rows], traces[rows])
        else:
            hessian = loss.hessian(scores[rows], y[rows])
            traces[rows] = np.where(weights[rows] > 0, weights[rows] * hessian, 0)

    problem.map_chunks(fill)
    if not np.isfinite(traces.sum()):  # A p-loss with p < 2 has an infinite Hessian at residual 0.
        is_finite = np.isfinite(traces)
        traces[~is_finite] = traces.max(where=is_finite, initial=0.0) or weights.max()
    return ScalarCurvature(traces)


def unit_curvature(problem: LinearProblem) -> "Curvature":
    """The curvature of a loss of one score whose second derivative is 1 everywhere."""
    curvature = per_part(ScalarCurvature, problem.weights)
    return _PartitionedCurvature(curvature, 1) if isinstance(curvature, Deferred) else curvature


class Curvature(ABC):
    """Each row's weighted Hessian B_i in its scores: a rank x rank matrix of trace `traces[i]`."""

    traces: np.ndarray
    rank: int

    @abstractmethod
    def total(self) -> np.ndarray:
        """The sum of the B_i."""

    @abstractmethod
    def times(self, rows: slice, directions: np.ndarray) -> np.ndarray:
        """B_i @ directions[i], for directions of shape (rows or 1, rank, m)."""

    @abstractmethod
    def hessian(self, design: Design) -> np.ndarray:
        """The sum of kron(a_i a_i', B_i) over the design's rows a_i."""

    def product(self, design: Design, basis: np.ndarray) -> np.ndarray:
        """hessian @ basis, computed from the rows, which is accurate even where it is tiny."""
        count = basis.shape[1]

        def visit(rows: slice, products: np.ndarray) -> np.ndarray:
            return self.times(rows, products.reshape(-1, self.rank, count)).reshape(products.shape)

        return design.sweep(basis.reshape(design.width, -1), visit).reshape(basis.shape)


@dataclass(eq=False)
class ScalarCurvature(Curvature):
    traces: np.ndarray
    rank = 1

    def total(self) -> np.ndarray:
        return np.array([[self.traces.sum()]])

    def times(self, rows: slice, directions: np.ndarray) -> np.ndarray:
        return self.traces[rows, None, None] * directions

    def hessian(self, design: Design) -> np.ndarray:
        return design.gram(self.traces)


class _SoftmaxCurvature(Curvature):
    """B_i = v_i (diag(p) - p p'), the sum over pairs of v_i p_a p_b (e_a - e_b)(e_a - e_b)'."""

    def __init__(self, problem: LinearProblem, scores: np.ndarray) -> None:
        self.problem, self.rank = problem, problem.rank
        self.probs, self.traces = np.empty_like(scores), np.empty(len(scores))
        self._pairs = problem.sum_chunks(lambda rows: self._fill(rows, scores[rows]))

    def _fill(self, rows: slice, scores: np.ndarray) -> np.ndarray:
        probs, weights = self.probs[rows], self.problem.weights[rows]
        # The kernel gives the probabilities minus 1 at the label. With the likeliest class as the
        # label, adding that 1 back loses no precision.
        top_class = scores.argmax(axis=1)
        softmax_gradients(scores, top_class, np.ones(len(scores)), probs)
        probs[np.arange(len(probs)), top_class] += 1
        self.traces[rows] = weights * np.einsum("ik,ik->i", probs, 1 - probs)
        return (probs * weights[:, None]).T @ probs

    def total(self) -> np.ndarray:
        between = self._pairs - np.diag(np.diag(self._pairs))
        contrasts = self.problem.contrasts
        return contrasts @ (np.diag(between.sum(axis=1)) - between) @ contrasts.T

    def times(self, rows: slice, directions: np.ndarray) -> np.ndarray:
        contrasts, probs = self.problem.contrasts, self.probs[rows, :, None]
        moves = np.tensordot(directions, contrasts, (1, 0)).swapaxes(1, 2)
        moves = (moves - (probs * moves).sum(axis=1, keepdims=True)) * probs
        moves *= self.problem.weights[rows, None, None]
        return np.tensordot(moves, contrasts, (1, 1)).swapaxes(1, 2)

    def hessian(self, design: Design) -> np.ndarray:
        n_scores, contrasts = self.problem.n_scores, self.problem.contrasts
        blocks = np.zeros((n_scores, n_scores, design.width, design.width))
        for a, b in combinations(range(n_scores), 2):
            gram = design.gram(self.problem.weights * self.probs[:, a] * self.probs[:, b])
            blocks[a, b] = blocks[b, a] = -gram
            blocks[a, a] += gram
            blocks[b, b] += gram
        hessian = np.einsum("ra,sb,abij->irjs", contrasts, contrasts, blocks, optimize=True)
        return hessian.reshape(design.width * self.rank, -1)


class _PartitionedCurvature(Curvature, Partitioned):
    """The sums of each partition's curvature."""

    def __init__(self, parts: Deferred, rank: int) -> None:
        self.parts, self.rank = parts, rank
        self.traces = self._traces = per_part(attrgetter("traces"), parts)

    def total(self) -> np.ndarray:
        if self.rank == 1:
            return np.array([[self.traces.sum()]])
        return over_parts(methodcaller("total"), self.parts)

    def times(self, rows: slice, directions: np.ndarray) -> np.ndarray:
        raise NotImplementedError("Only a partition has rows.")

    def hessian(self, design: Design) -> np.ndarray:
        hessian, self._traces.stats = over_parts(
            _hessian_and_stats, self.parts, design, merge=(add, ArrayStats.merge)
        )
        return hessian

    def product(self, design: Design, basis: np.ndarray) -> np.ndarray:
        return over_parts(Curvature.product, self.parts, design, basis)


def _hessian_and_stats(curvature: Curvature, design: Design) -> tuple[np.ndarray, ArrayStats]:
    """The traces' statistics are always needed next, so computing them here saves a pass."""
    return curvature.hessian(design), ArrayStats.of(curvature.traces)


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
