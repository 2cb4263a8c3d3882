"""The likelihood of the labelled rows, for many runs of the optimiser in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from starhull._runtime import Pool
from starhull.losses import Link, Logit
from starhull.solvers.glm._columns import RotatedDesign
from starhull.solvers.glm._kernels import logit_likelihoods, mixed_losses

_BLOCK_ROWS = 2048  # The scores of a block stay in the cache.
_THREADED_BLOCKS = 8  # Fewer blocks are not worth threads.
# The convex fits only provide starts. This floor keeps their loss finite under any link.
NO_FLOOR = 1e-12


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
