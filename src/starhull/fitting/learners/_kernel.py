"""A kernel model on top of an additive one. Its stages are ever smaller ridge penalties."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from starhull.fitting.learners._base import GraphLearner, Graphs, TableSize, TrainingSet
from starhull.fitting.learners._column_stats import column_stats, encoder
from starhull.fitting.learners._feature_matrix import (
    Block,
    FeatureMatrix,
    basis_block,
    weighted_sum,
)
from starhull.fitting.learners._linear import (
    MAX_CELLS,
    MAX_SPLINE_COLUMNS,
    ROWS_FOR_TUNING,
    centre_in_place,
    penalty_stages,
    scale_bases,
    solving_seconds,
    spline_bases,
    spline_width,
)
from starhull.fitting.learners._marginal_likelihood import tune_kernel
from starhull.fitting.learners._microaggregation import MIN_GROUP, near_groups
from starhull.graph import Laplacian, Part, RadialBasis, Rescale, apply_part, chain
from starhull.tables import FeatureColumns

_ROWS_PER_LANDMARK = 3  # With fewer, real rows make better landmarks than made-up points.
_MAX_GROUP = 5  # Larger groups would take longer to find, and gain little.
_N_NEIGHBOURS = 5
_SPREAD = 0.7  # Of the extra landmarks, as a share of the distance to neighbouring means.


@dataclass(frozen=True, kw_only=True)
class Kernel(GraphLearner):
    """Splines plus a kernel, which has learnt how much each column counts in a distance.

    The kernel is close to the Laplacian one, or is the Gaussian if `is_gaussian`. It is spanned by
    `n_landmarks` points (the Nyström method). If not `on_splines`, the additive part is linear.
    """

    patience: ClassVar[int] = 1
    n_landmarks: int
    n_steps: int = 60
    batch_size: int = 256
    rank_weight: float = 0.5
    is_gaussian: bool = False
    on_splines: bool = True

    def first_stage_seconds(self, size: TableSize) -> float:
        splines, landmarks = spline_width(size), min(self.n_landmarks, size.n_rows)
        tuning = 1e-6 * splines**2 + 9e-8 * self.n_steps * min(self.batch_size, size.n_rows) ** 2
        return 0.1 + tuning + (1 + landmarks / 600) * solving_seconds(size, landmarks + splines)

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        columns = column_stats(train, MAX_SPLINE_COLUMNS)
        train = train.subsample(MAX_CELLS // (self.n_landmarks + 300))
        sample = train.subsample(ROWS_FOR_TUNING)
        if self.on_splines:
            additive, _ = spline_bases(sample, columns)
        else:
            additive = scale_bases([c.linear_basis() for c in columns], len(columns) ** -0.5)
        coordinate_bases = [stats.robust_basis(self.rank_weight) for stats in columns]
        coordinates = apply_part(encoder(coordinate_bases), sample.X)
        n_rows = len(coordinates)
        tuned = tune_kernel(
            coordinates,
            np.repeat(np.arange(len(columns)), [basis.width for basis in coordinate_bases]),
            centre_in_place(apply_part(encoder(additive), sample.X)),
            sample.least_squares_targets(),
            _gaussian if self.is_gaussian else _laplacian,
            [train.rng.permutation(n_rows)[: self.batch_size] for _ in range(self.n_steps)],
        )

        landmarks = coordinates * tuned.scales
        if train.X.keeps_rows and n_rows < _ROWS_PER_LANDMARK * self.n_landmarks:
            landmarks = landmarks[train.rng.permutation(n_rows)[: self.n_landmarks]]
        else:
            landmarks = made_up_landmarks(landmarks, self.n_landmarks, train.rng)
        landmarks = np.unique(landmarks, axis=0)
        basis = RadialBasis(landmarks, 1.0) if self.is_gaussian else Laplacian(landmarks)
        stretch = Rescale(tuned.scales, np.zeros(len(tuned.scales)))
        similarities = chain(encoder(coordinate_bases), stretch, basis)
        root = cholesky(basis(landmarks) + 1e-7 * np.eye(len(landmarks)), lower=True)
        root *= np.sqrt(tuned.noise / tuned.kernel)
        additive = scale_bases(additive, np.sqrt(tuned.additive / tuned.noise))

        def whitened(X: FeatureColumns) -> np.ndarray:
            values = apply_part(similarities, X).T
            return solve_triangular(root, values, lower=True, overwrite_b=True).T

        def scores(weights: np.ndarray) -> Part:
            duals = solve_triangular(root, weights, lower=True, trans="T")
            return weighted_sum(similarities, duals)

        kernel = Block(whitened, scores, signs=np.zeros(len(root)))
        features = FeatureMatrix([kernel, basis_block(train.X, additive)])
        return penalty_stages(train, validation, features, 5 * 0.45 ** np.arange(11))


def _gaussian(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = np.exp(-squares)
    return values, -values


def _laplacian(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distances = np.sqrt(squares + Laplacian.ROUNDING)
    root = 4 / (4 + distances)
    values = np.square(np.square(root))
    return values, values * root / (-2 * distances)


def made_up_landmarks(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The means of groups of near rows, and on a short table further points around those.

    A model file must hold no training row. Each row is in one group, and only the means are used,
    so the landmarks say at most a third as many numbers as the rows hold: no row can be solved.
    """
    rows = np.unique(rng.permutation(rows)[: _MAX_GROUP * count], axis=0)
    if len(rows) < MIN_GROUP:
        return np.zeros((1, rows.shape[1]))
    size = max(MIN_GROUP, len(rows) // count)
    grouped = rng.permutation(rows)[: size * count]
    means = grouped[near_groups(grouped, size)].mean(axis=1)
    centres = np.arange(min(count, len(rows)) - len(means)) % len(means)
    distances = np.square(means).sum(axis=1) - 2 * means[centres] @ means.T
    neighbours = np.argsort(distances, axis=1)[:, 1 : 1 + _N_NEIGHBOURS]
    steps = rng.normal(0, _SPREAD / np.sqrt(_N_NEIGHBOURS), neighbours.shape)
    offsets = np.einsum("ij,ijk->ik", steps, means[neighbours] - means[centres, None])
    return np.vstack([means, means[centres] + offsets])
