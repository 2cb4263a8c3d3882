"""The rows as the optimiser sees them, and their likelihood for many runs in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from starhull._runtime import Pool
from starhull.losses import Link, Logit
from starhull.solvers.glm._kernels import logit_likelihoods, mixed_losses

_MAX_ROTATED = 1000  # Columns; beyond this the rotation costs more than it saves.
# A column that is nearly always 0 is scaled as if this fraction of it were non-zero. Unit variance
# would almost remove the penalty from rare words and categories, which need it most.
_MIN_DENSITY = 0.05
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BLOCK_ROWS = 2048  # The scores of a block stay in the cache.
_THREADED_BLOCKS = 8  # Fewer blocks are not worth threads.
# The convex fits only provide starts. This floor keeps their loss finite under any link.
NO_FLOOR = 1e-12


def distinct_rows(X: Any, labels: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
    """The distinct labelled rows, and each row's index among them. Large sparse X is kept.

    Their order depends on their values alone, so weights and repeats give the same fit.
    """
    if sparse.issparse(X):
        if X.shape[0] * X.shape[1] > max(2**16, 4 * X.nnz):
            return sparse.csr_array(X), labels, np.arange(len(labels))
        X = X.toarray()
    keys = labels.astype(np.uint64)
    for column in X.T:
        keys = (keys * _HASH_MULTIPLIER + (column + 0.0).view(np.uint64)) * _HASH_MULTIPLIER
        keys ^= keys >> np.uint64(32)
    _, inverse = np.unique(keys, return_inverse=True)
    examples = np.empty(inverse.max() + 1, np.intp)
    examples[inverse] = np.arange(len(inverse))
    rows = X[examples]
    if len(examples) < len(X) and not (
        np.array_equal(rows.take(inverse, axis=0), X)
        and np.array_equal(labels[examples][inverse], labels)
    ):  # Two different rows share a key.
        return X, labels, np.arange(len(labels))
    return rows, labels[examples], inverse


class RotatedDesign:
    """A matrix whose last column is the intercept, if any, and a rotation that decorrelates it.

    A rotation changes neither a ridge penalty nor a ball, and makes the Hessian nearly diagonal:
    `spectrum` holds the mean square of each rotated column. When standardising, the intercept
    stays out of the rotation, and `is_penalised` is 0 for it.
    """

    def __init__(self, X: Any, weights: np.ndarray, *, intercept: bool, standardise: bool) -> None:
        n_rows, self._n_features = X.shape
        self._scales, self._centres = np.ones(X.shape[1]), np.zeros(X.shape[1])
        self._shift = None
        if standardise:
            X = self._standardise(X, weights, intercept)
        if intercept and sparse.issparse(X):
            X = sparse.hstack([X, sparse.csr_array(np.ones((n_rows, 1)))], format="csr")
        elif intercept:
            X = np.column_stack([X, np.ones(n_rows)])
        self.matrix, self.width = X, X.shape[1]
        n_rotated = self._n_features if standardise else self.width
        self.is_penalised = (np.arange(self.width) < n_rotated).astype(float)
        shift = np.zeros(self.width) if self._shift is None else np.append(self._shift, 0)
        self._rotation = None
        if self.width > min(_MAX_ROTATED, 4 * n_rows):
            self.spectrum = np.maximum(weights @ (X * X) - shift**2, 0)
            return
        gram = X.T @ (X * weights[:, None])
        gram = (gram.toarray() if sparse.issparse(gram) else gram) - np.outer(shift, shift)
        self._rotation = np.eye(self.width)
        self._rotation[:n_rotated, :n_rotated] = np.linalg.eigh(gram[:n_rotated, :n_rotated])[1]
        self.spectrum = np.abs((gram @ self._rotation * self._rotation).sum(axis=0))

    def _standardise(self, X: Any, weights: np.ndarray, centre: bool) -> Any:
        is_sparse = sparse.issparse(X)
        if is_sparse:
            X = X.copy()
            X.sum_duplicates()
        low, high = (e.toarray().ravel() if is_sparse else e for e in (X.min(0), X.max(0)))
        if centre:  # Only where no value is 0, so a sparse column stays sparse.
            self._centres = np.clip(0, low, high)
        # Within [-1, 1] first, so that no square overflows. A constant column becomes 0.
        span = np.maximum(high - self._centres, self._centres - low)
        span[span == 0] = np.inf
        if is_sparse:
            X.data = (X.data - self._centres[X.indices]) / span[X.indices]
        else:
            X = (X - self._centres) / span
        means = weights @ X if centre else np.zeros(len(span))
        variances = weights @ (X * X) - means**2
        deviations = np.sqrt(variances * np.maximum(1, _MIN_DENSITY / (weights @ (X != 0))))
        deviations[~(deviations > 0)] = np.inf
        self._scales = span * deviations
        if centre:
            self._shift = means / deviations
        if is_sparse:
            X.data /= deviations[X.indices]
        else:
            X /= deviations
        return X

    def to_matrix(self, coefficients: np.ndarray) -> np.ndarray:
        """From rows of the optimiser's coefficients to those of the columns of `matrix`."""
        rotation = self._rotation
        result = coefficients.copy() if rotation is None else coefficients @ rotation.T
        if self._shift is not None:
            result[:, -1] -= result[:, :-1] @ self._shift
        return result

    def from_matrix(self, gradients: np.ndarray) -> np.ndarray:
        """The transpose of `to_matrix`. It may overwrite its argument."""
        if self._shift is not None:
            gradients[:, :-1] -= gradients[:, -1:] * self._shift
        return gradients if self._rotation is None else gradients @ self._rotation

    def to_features(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and intercepts for the user's own columns."""
        full = self.to_matrix(coefficients.reshape(-1, self.width)).reshape(coefficients.shape)
        coefs = full[..., : self._n_features] / self._scales
        return coefs, full[..., self._n_features :].sum(axis=-1) - coefs @ self._centres


@dataclass(frozen=True, eq=False)
class StarFit:
    """`coefs`, `intercepts` and `weights` have an entry for each of one or two members.

    `gaps` has a bound for each step of the star. The last three are those of the ridge star.
    """

    coefs: np.ndarray
    intercepts: np.ndarray
    weights: np.ndarray
    floor: float
    converged: bool
    n_iter: int
    gaps: tuple[float, float] = (np.inf, np.inf)
    alpha: float | None = None
    gain: float | None = None
    gain_error: float | None = None


@dataclass(eq=False)
class GlmSample:
    """Labelled rows under a link and a floor. `weights` sum to 1."""

    columns: RotatedDesign
    labels: np.ndarray
    weights: np.ndarray
    link: Link
    floor: float
    pool: Pool

    def __post_init__(self) -> None:
        columns, labels, matrix = self.columns, self.labels, self.columns.matrix
        n_classes = int(labels.max()) + 1
        self.shape = (1 if n_classes == 2 else n_classes, columns.width)  # Of one member.
        self.chance = 1 / n_classes  # The likelihood of a uniform guess.
        self.spectrum = np.tile(columns.spectrum, self.shape[0])  # An entry for each coefficient.
        # Each block returns a dense gradient, which should cost no more than its sparse rows.
        size = max(_BLOCK_ROWS, 2 * columns.width if sparse.issparse(matrix) else 0)
        self._blocks = [
            (start, matrix[start : start + size]) for start in range(0, len(labels), size)
        ]

    def star(self, members: list[np.ndarray], mix_weight: float, **details: Any) -> StarFit:
        """These flat members' mixture, in the user's columns. `mix_weight` is the second's."""
        weights = np.array([1 - mix_weight, mix_weight][: len(members)])
        coefficients = np.reshape(members, (-1, *self.shape))[weights > 0]
        coefs, intercepts = self.columns.to_features(coefficients)
        return StarFit(coefs, intercepts, weights[weights > 0], self.floor, **details)

    def apply_link(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The link's probability of each label. `scores` is overwritten by its derivatives."""
        if type(self.link) is Logit:
            return logit_likelihoods(scores, labels)
        if self.shape[0] == 1:
            signs, shape = 2.0 * labels - 1, (len(scores), len(labels))
            likelihoods = 1 - labels + signs * self.link.probability(scores.ravel()).reshape(shape)
            scores[:, 0] = signs * self.link.derivative(scores.ravel()).reshape(shape)
            return likelihoods
        rows, likelihoods = np.arange(len(labels)), np.empty((len(scores), len(labels)))
        for run, run_scores in enumerate(scores):
            likelihoods[run] = self.link.probability(run_scores.T)[rows, labels]
            run_scores[:] = self.link.derivative(run_scores.T)[rows, labels].T
        return likelihoods

    def floored(self, likelihoods: np.ndarray) -> np.ndarray:
        """Applies the floor, in place."""
        likelihoods *= 1 - self.floor
        likelihoods += self.floor * self.chance
        return likelihoods

    def likelihoods(self, coefficients: np.ndarray) -> np.ndarray:
        """The floored probability of each row's label, of shape (runs, rows)."""
        blocks = self._sweep(coefficients, lambda start, block, likelihoods, derivs: likelihoods)
        return self.floored(np.hstack(blocks))

    def losses(
        self,
        coefficients: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
        *,
        floor: float,
        partners: np.ndarray | None = None,
        mixes: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each run's loss, and its derivatives by the coefficients and by the mixing weight.

        A run's group picks its row of `weights`, and of the likelihoods that it is mixed with.
        """
        if partners is None:
            partners, mixes = weights, np.ones(len(groups))
        mixing = groups, weights, partners, mixes, floor, floor * self.chance

        def differentiate(
            start: int, block: Any, likelihoods: np.ndarray, derivs: np.ndarray
        ) -> Any:
            sums = mixed_losses(likelihoods, derivs, start, *mixing)
            return sums, derivs.reshape(-1, block.shape[0]) @ block

        (sums, gradients), *others = self._sweep(coefficients, differentiate)
        for more_sums, more_gradients in others:
            sums += more_sums
            gradients += more_gradients
        return sums[0], self.columns.from_matrix(gradients).reshape(coefficients.shape), sums[1]

    def _sweep(self, coefficients: np.ndarray, finish: Callable[..., Any]) -> list[Any]:
        stacked = self.columns.to_matrix(coefficients.reshape(-1, self.columns.width))

        def visit(task: tuple[int, Any]) -> Any:
            start, block = task
            size = block.shape[0]
            scores = np.ascontiguousarray(stacked @ block.T).reshape(-1, self.shape[0], size)
            likelihoods = self.apply_link(scores, self.labels[start : start + size])
            return finish(start, block, likelihoods, scores)

        if len(self._blocks) < _THREADED_BLOCKS:
            return [visit(task) for task in self._blocks]
        return self.pool.map(visit, self._blocks)
