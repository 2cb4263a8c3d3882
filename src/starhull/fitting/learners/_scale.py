"""A model of how large a prediction's error tends to be, which sets the width of its interval."""

from itertools import islice
from typing import Any

import numpy as np

from starhull.fitting.learners._base import MAX_PLAIN_CATEGORIES, TrainingSet
from starhull.fitting.learners._boosting import Boosting
from starhull.fitting.learners._column_stats import strongest_columns
from starhull.fitting.learners._cross_fitting import inner_folds
from starhull.graph import Clip, Part, Select, chain
from starhull.losses import GammaDeviance, Target, objective_of
from starhull.tables import Dataset, FeatureColumns

MIN_ROWS_FOR_SCALE = 100
_MAX_COLUMNS = 20  # Of more, the model reads the strongest.
_N_FOLDS = 3
_BOOSTING = Boosting(depth=3, learning_rate=0.12, max_iter=48, colsample_bylevel=0.7)


def fit_scale(
    X: FeatureColumns, is_usable: np.ndarray, prediction: np.ndarray, errors: Target
) -> tuple[Part | None, np.ndarray]:
    """The model, of the features and then the prediction, and each row's cross-fitted scale.

    `errors` has their sizes. No row's scale has seen an error of that row's group, or its interval
    would seem to cover too easily. With few rows, or if no model beats it, the scale is the
    constant 1.
    """
    sizes, constant = errors.y, (None, np.ones(len(errors)))
    if len(sizes) < MIN_ROWS_FOR_SCALE or not 0 < sizes.mean() < np.inf:
        return constant
    sizes = sizes + 0.01 * sizes.mean()  # The gamma deviance needs them above 0.
    objective, n_features = objective_of(GammaDeviance(), 0), X.shape[1]
    plain = np.flatnonzero(is_usable & ~X.is_text & (X.n_categories <= MAX_PLAIN_CATEGORIES))
    if len(plain) > _MAX_COLUMNS:
        candidates = Dataset(_columns(X, plain), Target(sizes))
        plain = plain[
            strongest_columns(TrainingSet.prepare(candidates, objective, 0, 1), _MAX_COLUMNS)
        ]
    data = Dataset(_columns(X, plain, prediction), Target(sizes))
    folds = inner_folds(Target(sizes, groups=errors.groups), _N_FOLDS)
    by_stage: dict[int, np.ndarray] = {}
    for train, held_out in map(folds.rows, range(_N_FOLDS)):
        if not len(train) or not len(held_out):  # There are fewer groups than folds.
            return constant
        stages = _BOOSTING.stages(data.take(train), data.take(held_out), objective, 1)
        for number, stage in enumerate(stages):
            by_stage.setdefault(number, np.empty(len(sizes)))[held_out] = stage.prediction

    def deviance(scale: Any) -> float:
        return float(objective.loss.value(scale, sizes).mean())

    best = min(by_stage, key=lambda number: deviance(by_stage[number]))
    if not deviance(by_stage[best]) < deviance(np.full(len(sizes), sizes.mean())):
        return constant
    stages = _BOOSTING.stages(data, data.take(np.arange(0)), objective, 1)
    graph = next(islice(stages, best, None)).build().to_graph(data)
    limits = np.array([[sizes.min()], [sizes.max()]])
    inputs = Select(np.append(plain, n_features))
    return chain(inputs, graph, Clip(*limits)), by_stage[best].clip(*limits)


def _columns(X: FeatureColumns, features: np.ndarray, *numbers: np.ndarray) -> FeatureColumns:
    """A copy of some features, with no monotone directions, and then further numbers."""
    copied = [(X.column(feature), X.n_categories[feature]) for feature in features]
    return FeatureColumns.from_columns([*copied, *((values, 0) for values in numbers)], X.shape[0])
