"""Gradient boosting of leaf-wise trees, by LightGBM. Its stages are growing numbers of trees."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from starhull._runtime import raise_if_late
from starhull.convert import raw_scores
from starhull.fitting.learners._base import (
    GraphLearner,
    Graphs,
    TableSize,
    TrainingSet,
    stage_counts,
)
from starhull.graph import Part, apply_part, chain, identity
from starhull.losses import Gamma, Objective, Poisson, Squared, Tweedie
from starhull.tables import FeatureColumns

_ROWS_FOR_BINS = 100_000
_CELLS_AT_ONCE = 2**21  # Of the floats that are handed to LightGBM in one batch.
_MAX_LEAVES = 400_000  # Of all the trees together.
_MIN_ROWS = 10_000  # However short the time is, a sample is not cut once it is this small.
_FIRST_STAGE = 0.5  # Its number of trees, times the learning rate.
_USUAL_LENGTH = 15.0  # The same for a whole fit on a long table.
_MAX_LEARNING_RATE = 0.3  # To save more time than this rate does, rows are sampled.
_TOLERATED_CUT = 1.4  # A fit that needs up to this multiple of its time is cut short, not sampled.
# These make the trees the same on any number of threads.
_COMMON = {
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "verbose": -1,
}


@dataclass(frozen=True, kw_only=True)
class LeafwiseBoosting(GraphLearner):
    """The settings have their usual meanings. Those of leaves are in rows that are well predicted.

    Attributes
    ----------
    extra_trees : bool
        Each split tries one random threshold of each column.
    max_rows : int or None
        A sample's size, for a table that there is no time for.
    """

    keeps_monotone: ClassVar[bool] = True
    num_leaves: int
    learning_rate: float
    max_iter: int = 5000
    min_samples_leaf: int = 20
    colsample_bytree: float = 0.6
    l2_regularization: float = 50.0
    extra_trees: bool = False
    max_rows: int | None = None

    def first_stage_seconds(self, size: TableSize) -> float:
        size = size._replace(n_rows=min(size.n_rows, self.max_rows or size.n_rows))
        binning = (2e-4 + 6e-8 * size.n_rows) * size.n_columns
        return 0.02 + binning + _FIRST_STAGE / self.learning_rate * self._round_seconds(size)

    def usual_seconds(self, size: TableSize) -> float:
        """A rough time on one core, for a whole fit that stops early."""
        size = size._replace(n_rows=min(size.n_rows, self.max_rows or size.n_rows))
        # More rows support more trees.
        n_rounds = _USUAL_LENGTH * max(1.0, size.n_rows / 200_000) ** 0.3 / self.learning_rate
        return self.first_stage_seconds(size) + n_rounds * self._round_seconds(size)

    def within(self, seconds: float, size: TableSize) -> "LeafwiseBoosting":
        """A higher learning rate, and then fewer rows, cost less loss than a fit cut short."""
        rate = self.learning_rate * self.usual_seconds(size) / seconds
        rate = max(self.learning_rate, min(rate, _MAX_LEARNING_RATE))
        smaller, n_rows = replace(self, learning_rate=rate), size.n_rows
        while n_rows > _MIN_ROWS and smaller.usual_seconds(size) > _TOLERATED_CUT * seconds:
            smaller = replace(smaller, max_rows=(n_rows := n_rows * 3 // 4))
        return smaller

    def _round_seconds(self, size: TableSize) -> float:
        n_columns = self.colsample_bytree * size.n_columns * size.density
        depth = np.log2(self.num_leaves)
        histograms = size.n_rows * depth * (4e-9 + 6e-10 * n_columns)
        splits = self.num_leaves * (5e-6 + 2e-6 * n_columns)
        return (size.n_scores + (size.n_scores > 1)) * (2e-8 * size.n_rows + histograms + splits)

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        import lightgbm

        train = train.subsample(self.max_rows or len(train))
        native = _native_objective(train.objective, train.n_scores)
        binned = train.X.cached(("LightGBM", train.objective.link), partial(_bin, train))
        booster = lightgbm.Booster(self._parameters(train, native), binned)
        derivatives: Any = None if native else partial(_derivatives, train)
        rows = apply_part(identity(), validation)
        scores = np.zeros((len(rows), train.n_scores))

        def build(n_rounds: int) -> Part:
            return chain(raw_scores(booster, n_rounds, train.X.n_categories), train.inverse_link)

        max_iter = min(self.max_iter, max(50, _MAX_LEAVES // (self.num_leaves * train.n_scores)))
        done = 0
        for n_rounds in stage_counts(round(_FIRST_STAGE / self.learning_rate), max_iter, 1.15):
            for _ in range(n_rounds - done):
                raise_if_late()
                booster.update(fobj=derivatives)
            # LightGBM drops a round in which no tree could split.
            if len(rows) and (added := booster.current_iteration() - done) > 0:
                raw = booster.predict(rows, done, added, True, num_threads=train.n_threads)
                scores = scores + np.reshape(raw, scores.shape)
            done = booster.current_iteration()
            yield train.inverse_link(scores), partial(build, done)

    def _parameters(self, train: TrainingSet, native: str | None) -> dict[str, Any]:
        # Its own squared error is half of ours.
        hessian = 1.0 if native == "l2" else train.typical_hessian()
        parameters = _COMMON | {
            "objective": native or "none",
            "num_class": train.n_scores,
            "poisson_max_delta_step": 0.1,
            "tweedie_variance_power": getattr(train.objective.score_loss, "power", 1.5),
            "max_delta_step": np.nan_to_num(train.objective.max_leaf_value, posinf=0.0),
            "num_leaves": self.num_leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": max(1, min(self.min_samples_leaf, len(train) // 20)),
            "lambda_l2": self.l2_regularization * hessian,
            "feature_fraction": self.colsample_bytree,
            "extra_trees": self.extra_trees,
            "min_data_per_group": 20,
            "seed": int(train.rng.integers(2**31)),
            "num_threads": train.n_threads,
        }
        if train.X.monotone.any():
            parameters["monotone_constraints"] = train.X.monotone.tolist()
        return parameters


def _native_objective(objective: Objective, n_scores: int) -> str | None:
    """LightGBM's name for the loss, if it has it. Its own gradients are quicker than ours.

    It then starts from the best constant. The other losses are centred, so 0 is theirs.
    """
    if objective.link == "logit":
        return "binary" if n_scores == 1 else "multiclass"
    names = {Squared: "l2", Poisson: "poisson", Gamma: "gamma", Tweedie: "tweedie"}
    return names.get(type(objective.score_loss))


def _derivatives(train: TrainingSet, scores: np.ndarray, _: Any) -> tuple[np.ndarray, ...]:
    derivatives = train.objective.gradient_and_hessian(scores[:, None], train.y)
    return tuple(values[:, 0] * train.weights for values in derivatives)


def _bin(train: TrainingSet) -> Any:
    """A sample sets the bins, and the rows then go in by batches, so no float matrix is held."""
    import lightgbm

    X = train.X

    class Batches(lightgbm.Sequence):
        batch_size = max(1, _CELLS_AT_ONCE // X.shape[1])

        def __len__(self) -> int:
            return X.shape[0]

        def __getitem__(self, rows: Any) -> np.ndarray:
            raise_if_late()
            return X[rows]

    settings: dict[str, Any] = {
        "params": _COMMON | {"num_threads": train.n_threads},
        "categorical_feature": np.flatnonzero(X.n_categories).tolist(),
    }
    targets: dict[str, Any] = {
        "label": train.y,
        "weight": train.weights if np.ptp(train.weights) else None,
    }
    sample = X.fixed_sample(min(_ROWS_FOR_BINS, 10 * _CELLS_AT_ONCE // X.shape[1]))
    if sample is X:
        return lightgbm.Dataset(X[:], **settings, **targets).construct()
    bins = lightgbm.Dataset(sample[:], **settings).construct()
    return lightgbm.Dataset(Batches(), reference=bins, **settings, **targets).construct()
