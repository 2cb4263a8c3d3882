"""Extremely randomised trees, fitted by scikit-learn."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from starhull._runtime import now, raise_if_late
from starhull.convert import Request, convert
from starhull.fitting.learners._base import (
    GraphLearner,
    Graphs,
    TableSize,
    TrainingSet,
    stage_counts,
)
from starhull.fitting.learners._column_stats import column_stats, encoder
from starhull.graph import Function, apply_part, chain, identity
from starhull.losses import Objective
from starhull.tables import FeatureColumns

_MAX_CELLS = 400_000
_MAX_LEAF_VALUES = 3_000_000


@dataclass(frozen=True, kw_only=True)
class ExtraTrees(GraphLearner):
    """Categories are one-hot, and outliers are compressed, since thresholds are uniform draws."""

    n_estimators: int
    min_samples_leaf: int
    max_features: float

    def can_train(self, objective: Objective) -> bool:
        return super().can_train(objective) and objective.predicts_mean

    def first_stage_seconds(self, size: TableSize) -> float:
        cells = min(size.n_rows * max(20, size.n_columns), _MAX_CELLS)
        each = 2e-3 + 3e-7 * cells * self.max_features * (1 + size.n_scores / 8)
        return self.n_estimators * each

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        encode = encoder([stats.robust_basis(0.7) for stats in column_stats(train, 200)])
        train = train.subsample(max(1000, _MAX_CELLS // max(20, train.X.shape[1])))
        max_leaves = _MAX_LEAF_VALUES // (self.n_estimators * max(10, train.n_scores))
        # A leaf of one row holds its target, and the splits above such leaves box the row in.
        least = max(2, len(train) // (2 * max_leaves))
        is_classifier = train.objective.link == "logit"
        forest = (ExtraTreesClassifier if is_classifier else ExtraTreesRegressor)(
            self.n_estimators,
            max_features=self.max_features,
            min_samples_leaf=max(self.min_samples_leaf, least),
            n_jobs=train.n_threads,
            warm_start=True,
            random_state=int(train.rng.integers(2**31)),
        )
        features = apply_part(encode, train.X)
        _grow(forest, features, train)
        method = "predict_proba" if is_classifier else "predict"
        graph = chain(encode, convert(forest, Request(method, features[:1], has_text=False)))
        if not is_classifier:  # The leaves hold means of the standardised target, not scores.
            link = Function("log") if train.objective.link == "log" else identity()
            graph = chain(graph, link, train.inverse_link)
        yield None, lambda: graph


def _grow(forest: Any, features: np.ndarray, train: TrainingSet) -> None:
    """scikit-learn cannot be interrupted, so the first trees are timed before the rest start."""
    n_trees, seconds_per_tree = forest.n_estimators, 0.0
    for low, high in pairwise([0, *stage_counts(train.n_threads, n_trees, 10.0)]):
        raise_if_late(seconds_per_tree * (high - low))
        start = now()
        with parallel_config("threading"):
            forest.set_params(n_estimators=high).fit(features, train.y, train.weights)
        seconds_per_tree = (now() - start) / (high - low)
