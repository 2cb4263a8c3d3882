"""The paper's estimator: both members in a ball, each the best of several local searches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from starhull.solvers.glm._kernels import best_mix_weights
from starhull.solvers.glm._lbfgs import Minima, minimize
from starhull.solvers.glm._sample import NO_FLOOR, GlmSample

_N_SAMPLED = 256  # Random points that are scored as starts.
_N_REFINED = 8  # The best of them, from which the search descends.
_MAX_COSINE = 0.9  # Starts that are closer in direction would find the same minimum.
_MAX_START_RADIUS = 0.999  # The radial gradient vanishes on the boundary, so starts stay inside it.
_TINY_MIX_WEIGHT = 1e-4
_MAX_CELLS = 2**20  # Likelihoods held at a time.


class Member(NamedTuple):
    """A flat vector of coefficients, its weight in the mixture, and the mixture's loss."""

    point: np.ndarray
    mix_weight: float
    risk: float
    converged: bool = True
    n_iter: int = 0


def norms(points: np.ndarray) -> np.ndarray:
    """The norm of each row, as a column; never 0."""
    return np.sqrt(np.vecdot(points, points) + 1e-300)[..., None]


@dataclass(eq=False)
class BallStep:
    """One step of the star: the best member alone, or the best one to mix with `partner`."""

    sample: GlmSample
    radius: float
    partner: np.ndarray | None
    tol: float
    max_iter: int

    def __post_init__(self) -> None:
        self._diagonal = 1 / (self.sample.spectrum / 8 + 0.1 / self.radius**2)

    def mix(self, likelihoods: np.ndarray) -> np.ndarray:
        """For each run: the best mixing weight t, the loss there, and its derivative by t."""
        if self.partner is not None:
            return best_mix_weights(likelihoods, self.partner, self.sample.weights)
        risks = -np.log(likelihoods) @ self.sample.weights
        return np.stack([np.ones_like(risks), risks, np.zeros_like(risks)])

    def score(self, points: np.ndarray) -> np.ndarray:
        """`mix` for these coefficients."""
        size = max(1, _MAX_CELLS // len(self.sample.labels))
        chunks = (points[start : start + size] for start in range(0, len(points), size))
        return np.hstack([self.mix(self.sample.likelihoods(chunk)) for chunk in chunks])

    def search(self, rng: np.random.Generator, first: np.ndarray | None = None) -> Member:
        """The best member that the starts lead to. `first` is the model behind `partner`."""
        zero = np.zeros((1, len(self._diagonal)))
        centre = self._descend(zero, floor=NO_FLOOR).points[0] if first is None else first
        stretched = centre * self.radius / norms(centre)
        fixed = [centre, stretched] if first is None else [zero[0], -centre, 3 * centre, stretched]
        return self.refine(np.vstack([*fixed, self._sample_starts(centre, rng)]))

    def refine(self, starts: np.ndarray) -> Member:
        """The best of the local minima under these starts."""
        if self.partner is None:
            minima = self._descend(starts)
        else:
            # A start whose best mixing weight is 0 has no gradient. With a tiny fixed weight,
            # descent raises mean(p / q), which exceeds 1 exactly where mixing lowers the loss.
            starts = np.vstack([starts, self._descend(starts, _TINY_MIX_WEIGHT).points])
            minima = self._descend(starts, self.score(starts)[0].clip(1e-3, 0.99))
        mixes, risks, _ = self.score(minima.points)
        # Among starts that tie, prefer one that converged.
        best = np.argmin(risks - self.tol * minima.converged)
        return Member(
            minima.points[best], mixes[best], risks[best], minima.converged[best], minima.n_iter
        )

    def _sample_starts(self, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The best few dissimilar random points: uniform, near `centre`, or fitting one row."""
        sample, quarter = self.sample, _N_SAMPLED // 4
        row_weights = sample.weights / sample.likelihoods(centre[None])[0]
        rows = rng.choice(len(row_weights), quarter, p=row_weights / row_weights.sum())
        features, labels = sample.columns.matrix[rows], sample.labels[rows, None]
        features = features.toarray() if sparse.issparse(features) else features
        is_label = labels if sample.shape[0] == 1 else labels == np.arange(sample.shape[0])
        residuals = is_label - sample.chance
        row_gradients = residuals[:, :, None] * sample.columns.from_matrix(features)[:, None]
        anchors = np.vstack([np.tile(centre, (quarter, 1)), row_gradients.reshape(quarter, -1)])
        points = rng.standard_normal((_N_SAMPLED, len(centre)))
        points /= norms(points)
        noise = rng.random((len(anchors), 1))
        points[: len(anchors)] = anchors / norms(anchors) + points[: len(anchors)] * noise
        directions = points / norms(points)
        is_inside = rng.random((_N_SAMPLED, 1)) < 0.25
        lengths = np.where(is_inside, rng.random(is_inside.shape), 1) ** 2
        points = directions * self.radius * lengths
        mixes, risks, derivs = self.score(points)
        chosen = list[int]()
        for index in np.argsort(risks + derivs * (mixes == 0), kind="stable"):
            if len(chosen) < _N_REFINED and np.all(
                directions[chosen] @ directions[index] <= _MAX_COSINE
            ):
                chosen.append(index)
        return points[chosen]

    def _descend(
        self, starts: np.ndarray, mixes: np.ndarray | float = 1.0, floor: float | None = None
    ) -> Minima:
        """Local minima in the ball. The mixing weights, `mixes`, are optimised if an array."""
        sample, size, is_free = self.sample, starts.shape[1], isinstance(mixes, np.ndarray)
        unit = 1.0 if is_free else float(mixes)
        sizes = norms(starts)
        angles = np.arcsin(np.minimum(sizes / self.radius, _MAX_START_RADIUS))
        points = starts / sizes * self.radius * angles
        diagonal, weights = self._diagonal, sample.weights[None]
        partners = None if self.partner is None else self.partner[None]
        if is_free:
            points = np.column_stack([points, logit(mixes)])
            diagonal = np.append(5 * diagonal, 50.0)

        def objective(runs: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            members, pull_back = _into_ball(points[:, :size], self.radius)
            t = expit(points[:, -1]) if is_free else np.full(len(runs), unit)
            groups = np.zeros_like(runs)
            losses, gradients, d_mix = sample.losses(
                members, weights, groups, floor=floor or sample.floor, partners=partners, mixes=t
            )
            if is_free:
                return losses, np.column_stack([pull_back(gradients), d_mix * t * (1 - t)])
            return losses / unit, pull_back(gradients) / unit

        is_start = floor is not None or unit < 1
        tol = max(self.tol, 1e-7) if is_start else self.tol
        minima = minimize(objective, points, diagonal, tol, self.max_iter)
        return minima._replace(points=_into_ball(minima.points[:, :size], self.radius)[0])


def _into_ball(
    points: np.ndarray, radius: float
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """B sin(|v| / B) v / |v|, which covers the ball, and the map that takes gradients back."""
    sizes = norms(points)
    angles, directions = sizes / radius, points / sizes
    shrink = np.sinc(angles / np.pi)

    def pull_back(gradients: np.ndarray) -> np.ndarray:
        radial = np.vecdot(gradients, directions)[:, None]
        return shrink * gradients + (np.cos(angles) - shrink) * radial * directions

    return shrink * points, pull_back
