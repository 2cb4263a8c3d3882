"""Boosting, corrected by how wrong it is on the rows near each row, in a metric that is learnt.

This finds what depends on a place or on a combination of many columns, such as one customer's
habits. Unless the model may keep rows, it holds only the means of small groups of them.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from starhull._runtime import raise_if_late
from starhull.fitting.learners._base import Graphs, TableSize, TrainingSet
from starhull.fitting.learners._boosting import MAX_ROWS, Booster, Boosting
from starhull.fitting.learners._column_stats import encoder, stats_of
from starhull.fitting.learners._microaggregation import MIN_GROUP, near_groups
from starhull.fitting.learners._pilot import fit_pilot
from starhull.graph import (
    Affine,
    Function,
    Laplacian,
    Mix,
    Part,
    Product,
    Select,
    apply_part,
    chain,
)
from starhull.solvers import minimize
from starhull.tables import FeatureColumns

_MAX_COLUMNS = 30  # The strongest, which the distance is taken over.
_MIN_SCALE = 0.1  # A column that counts less than this share of the largest is left out.
_MAX_COORDINATES = 500_000  # Of all the landmarks. More would slow down serving.
_MAX_PAIRS = 200_000_000  # Rows times landmarks. The validation rows' share of them is kept.
_MIN_CURVATURE = 0.2  # Added to each Hessian, as a share of a typical one.
_PRIOR_SHARE = 0.3  # The trees have fitted part of each residual, so the rest is shrunk less.
# The metric is learnt by predicting some rows of a sample from its other rows.
_N_STEPS = 80
_N_PREDICTED = 128
_SAMPLE_SIZE = 3072
_LEARNING_RATE = 0.2
_MOMENTUM = 0.8
_MIN_EXPLAINED = 0.03  # Of the residuals. With less, the correction would only slow down serving.


@dataclass(frozen=True, kw_only=True)
class NeighbourBoosting(Boosting):
    """After the trees comes one more Newton step, in which each row counts by its nearness.

    As inputs of the trees, neighbours' residuals do worse: the trees come to lean on their noise.
    """

    keeps_monotone: ClassVar[bool] = False

    def first_stage_seconds(self, size: TableSize) -> float:
        learning = 4e-9 * _N_STEPS * _N_PREDICTED * min(size.n_rows, _SAMPLE_SIZE)
        weighing = 2e-5 * size.n_rows + 2e-9 * min(size.n_rows**2, _MAX_PAIRS)
        return super().first_stage_seconds(size) + 0.05 + learning + weighing

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        train = train.subsample(MAX_ROWS)
        metric = train.X.cached(("metric", train.objective.link), partial(_learn_metric, train))
        if metric is None:
            yield from super().graphs(train, validation)
            return
        embed, prior = metric
        landmarks, landmark_of = _landmarks(apply_part(embed, train.X), train.X.keeps_rows)
        nearness = chain(embed, Laplacian(landmarks), Function("square"), Function("square"))
        held_out = apply_part(nearness, validation, np.float32)
        booster, typical = Booster(self, train, validation), train.typical_hessian()
        steps, curvatures = np.arange(2 * train.n_scores).reshape(2, -1)
        divide = Product((Select(steps), chain(Select(curvatures), Function("reciprocal"))))
        floor = np.repeat([0.0, _PRIOR_SHARE * prior * typical], train.n_scores)

        def build(n_trees: int, sums: np.ndarray) -> Part:
            members = booster.score_graph(n_trees), chain(nearness, Affine(sums, floor), divide)
            return chain(Mix(members, np.ones(2)), train.inverse_link)

        for n_trees in booster.stages():
            gradient, hessian = booster.derivatives()
            hessian += _MIN_CURVATURE * typical * train.weights[:, None]
            by_row = np.hstack([-gradient, hessian])
            sums = np.column_stack([np.bincount(landmark_of + 1, c)[1:] for c in by_row.T])
            correction = divide(held_out @ sums.astype(np.float32) + floor)
            scores = booster.scores[len(train) :] + correction
            yield train.inverse_link(scores), partial(build, n_trees, sums)


def _landmarks(points: np.ndarray, keeps_rows: bool) -> tuple[np.ndarray, np.ndarray]:
    """The landmarks, and the one that each row belongs to, or -1."""
    distinct, position = np.unique(points, axis=0, return_inverse=True)
    max_landmarks = min(_MAX_PAIRS // len(points), _MAX_COORDINATES // points.shape[1])
    size = max(1 if keeps_rows else MIN_GROUP, -(-len(distinct) // max_landmarks))
    if size == 1:
        return distinct, position
    if len(distinct) < size:
        return np.zeros((1, points.shape[1])), np.zeros(len(points), int)
    groups, group_of = near_groups(distinct, size), np.full(len(distinct), -1)
    group_of[groups] = np.arange(len(groups))[:, None]
    return distinct[groups].mean(axis=1), group_of[position]


def _learn_metric(train: TrainingSet) -> tuple[Part, float] | None:
    """The map from a row to its point, and the nearness that counts as much as no neighbour.

    Each column's scale is learnt by Adam, after Goldberger et al., "Neighbourhood components
    analysis", 2004. There is none if near rows say little about each other.
    """
    residuals, importances = fit_pilot(train)
    columns = np.argsort(-importances, kind="stable")[:_MAX_COLUMNS]
    bases = [stats.robust_basis(0.3) for stats in stats_of(train.X, columns)]
    column_of = np.repeat(np.arange(len(bases)), [basis.width for basis in bases])
    coordinates, rng = apply_part(encoder(bases), train.X, np.float32), np.random.default_rng(0)
    residuals, gains = residuals.astype(np.float32), list[float]()

    def gradient(logs: np.ndarray) -> np.ndarray:
        raise_if_late()
        rows = rng.choice(len(train), min(_SAMPLE_SIZE, len(train)), replace=False)
        points = coordinates[rows] * np.exp(logs, dtype=np.float32)[column_of]
        gain, on_scales, on_prior = error_gradient(points, residuals[rows], float(np.exp(logs[-1])))
        gains.append(gain)
        return np.append(np.bincount(column_of, on_scales), on_prior)

    start = np.log(np.append(np.full(len(bases), 0.5 / np.sqrt(len(bases))), 0.02))
    adam = partial(minimize, optimizer="adam", decay=_MOMENTUM, average="recent")
    *scales, prior = np.exp(adam(gradient, start, step=_LEARNING_RATE, n_steps=_N_STEPS))
    if not np.mean(gains[-_N_STEPS // 4 :]) > _MIN_EXPLAINED:
        return None
    scaled = zip(bases, scales, strict=True)
    least = _MIN_SCALE * max(scales)
    return encoder([b.times(s * np.eye(b.width)) for b, s in scaled if s >= least]), prior


def error_gradient(
    points: np.ndarray, targets: np.ndarray, prior: float
) -> tuple[float, np.ndarray, float]:
    """Predicts each of the first rows by the others' mean, weighted by nearness and shrunk to 0.

    Returns how much that lowers the mean square, and the gradients of half the mean squared error
    in the logarithms of each coordinate's scale and of `prior`.
    """
    first, squares = points[:_N_PREDICTED], np.square(points).sum(axis=1)
    distances = first @ (-2 * points.T) + squares + squares[: len(first), None]
    distances = np.sqrt(np.abs(distances) + Laplacian.ROUNDING)
    roots = 4 / (4 + distances)
    weights = np.square(np.square(np.square(np.square(np.maximum(roots, 0.02)))))
    np.fill_diagonal(weights, 0)
    totals = weights.sum(axis=1, keepdims=True) + prior
    means = weights @ targets / totals
    errors = (means - targets[: len(first)]) / totals
    on_totals = -(errors * means).sum(axis=1, keepdims=True)
    on_squares = (np.dot(errors, targets.T) + on_totals) * weights * roots / distances
    # For each coordinate, this sums its squared differences, weighted by `on_squares`.
    total = on_squares.sum(axis=1) @ first**2 + on_squares.sum(axis=0) @ points**2
    on_scales = -4 * (total - 2 * (first * (on_squares @ points)).sum(axis=0)) / len(first)
    gain = np.mean(means * (2 * targets[: len(first)] - means))
    return float(gain), on_scales, prior * on_totals.mean()
