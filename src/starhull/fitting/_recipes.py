"""The settings of each default candidate. A name starts with that of its family."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from starhull.fitting._sizing import Encoders, Sizing
from starhull.fitting.learners._arithmetic import Arithmetic
from starhull.fitting.learners._base import GraphLearner, Learner
from starhull.fitting.learners._boosting import Boosting
from starhull.fitting.learners._encoded import Encoded, Encoder, PlainColumns
from starhull.fitting.learners._forest import ExtraTrees
from starhull.fitting.learners._kernel import Kernel
from starhull.fitting.learners._linear import Additive, Linear
from starhull.fitting.learners._neighbours import NeighbourBoosting
from starhull.fitting.learners._network import Network
from starhull.fitting.learners._sparse_linear import SparseLinear
from starhull.fitting.learners._star_glm import StarGLM
from starhull.fitting.learners._target_statistics import TargetStatistics
from starhull.losses import Objective, Squared, Target

_MIN_COLUMNS_TO_SCREEN = 50


class Recipe(NamedTuple):
    """A learner, and the encoders to run before it."""

    learner: GraphLearner
    encoders: tuple[Encoder, ...] = ()

    def having(self, **settings: object) -> "Recipe":
        return self._replace(learner=replace(self.learner, **settings))  # type: ignore[arg-type]

    def build(self, seed: int) -> Learner:
        learner = replace(self.learner, random_state=seed)
        return Encoded(learner, self.encoders) if self.encoders else learner

    def with_formulas(self) -> "Recipe":
        return self._replace(encoders=(*self.encoders, Arithmetic()))


Recipes = dict[str, Recipe]


def recipes_for(
    target: Target, objective: Objective, sizing: Sizing, wanted: Collection[str] = ()
) -> Recipes:
    """All that suit the table, by name, and any of those `wanted` that can be fitted to it."""
    # Most learners read only numbers and small categories.
    needed = sizing.encoders.present if sizing.size.needs_encoding else ()
    recipes = {
        **_linear(sizing, needed, wanted),
        **_boosting(sizing, needed, wanted),
        **_leafwise(sizing),
        **_networks(sizing, needed),
        **_kernels(sizing, needed, wanted),
        "extra_trees": Recipe(
            ExtraTrees(n_estimators=100, min_samples_leaf=2, max_features=0.5), needed
        ),
    }
    if target.n_classes:
        recipes["star_glm"] = Recipe(StarGLM(), needed)
    wants_logs = any(name.endswith("_log") for name in wanted) and target.y.min() >= 0
    if objective.loss == Squared() and (wants_logs or _is_skewed_amount(target.y)):
        fine = recipes["boosting_fine"].with_formulas()
        recipes |= {
            "boosting_log": recipes["boosting"].having(init_additive=True, log_link=True),
            "boosting_formulas_log": fine.having(log_link=True),
            "kernel_log": recipes["kernel"].having(log_link=True),
            "network_log": recipes["network_plain"].having(
                n_pieces=32, penalty=0.12, log_link=True
            ),
        }
    return recipes


def _linear(sizing: Sizing, needed: tuple[Encoder, ...], wanted: Collection[str]) -> Recipes:
    """The first is the fallback, so it does not wait for any encoding."""
    size, (crosses, scores, _) = sizing.size, sizing.encoders
    recipes, plain = Recipes(), (PlainColumns(),) if needed else ()
    is_wide = size.n_columns > max(size.n_rows, _MIN_COLUMNS_TO_SCREEN)
    if is_wide or "linear_screened" in wanted:  # Noise would drown the strong columns.
        screened = Linear(max_columns=int(np.clip(size.n_rows / 16, 3, 100)))
        recipes["linear_screened"] = Recipe(screened, plain)
    recipes["linear"] = Recipe(Linear(), needed if recipes else plain)
    recipes["spline"] = Recipe(Additive(), needed)
    if needed or crosses is not None or "sparse_linear" in wanted:  # Else it repeats `linear`.
        sparse = SparseLinear() if scores is None else SparseLinear(max_length=scores.max_length)
        recipes["sparse_linear"] = Recipe(sparse, () if crosses is None else (crosses,))
    return recipes


def _boosting(sizing: Sizing, needed: tuple[Encoder, ...], wanted: Collection[str]) -> Recipes:
    n_rows = sizing.size.n_rows
    rate = float(np.clip(0.05 * (n_rows / 2500) ** 0.3, 0.04, 0.2))
    max_iter = 1500 if n_rows <= 100_000 else 600
    shallow = Recipe(Boosting(depth=4, learning_rate=rate, max_iter=max_iter), needed)
    medium = shallow.having(depth=6, max_bins=128, subsample=0.8)
    fine = medium.having(max_bins=254, colsample_bylevel=0.8, max_iter=5 * max_iter // 2)
    near = Recipe(NeighbourBoosting(**vars(medium.learner)), needed)
    slow = fine.having(depth=7, colsample_bylevel=0.3, learning_rate=rate / 1.7)
    recipes = {
        "boosting": shallow,
        "boosting_deeper": medium.having(depth=8),
        "boosting_fine": fine,
        "boosting_random": medium.having(max_bins=3, subsample=0.6),
        "boosting_on_spline": medium.having(init_additive=True),
        "boosting_formulas": slow.with_formulas(),
        "boosting_formulas_on_spline": shallow.having(init_additive=True).with_formulas(),
        "boosting_near": near,
        "boosting_near_formulas": near.with_formulas(),
        "boosting_near_on_spline": near.having(init_additive=True, depth=5),
    }
    if not needed or "boosting_encoded" in wanted:
        recipes["boosting_encoded"] = medium._replace(encoders=sizing.encoders.present)
    return recipes


def _leafwise(sizing: Sizing) -> Recipes:
    every, rate = sizing.encoders, sizing.primary.learning_rate
    trees = Recipe(sizing.primary, every.present)
    fewest = Encoders(None, every.scores if sizing.size.text_lengths else None, TargetStatistics())
    plain = Recipe(sizing.primary, fewest.present).having(
        extra_trees=False, colsample_bytree=0.8, l2_regularization=5.0
    )
    needed = every.present if sizing.size.needs_encoding else ()
    return {
        "lightgbm": trees,
        "lightgbm_plain": plain,
        "lightgbm_formulas": plain._replace(encoders=needed).with_formulas(),
        "lightgbm_slow": trees.having(
            learning_rate=rate / 2.5, colsample_bytree=0.45, min_samples_leaf=10
        ),
    }


def _networks(sizing: Sizing, needed: tuple[Encoder, ...]) -> Recipes:
    steps = int(np.clip(30 * np.sqrt(sizing.size.n_rows), 2000, 10_000))
    small = Recipe(Network(hidden=(64, 64), max_steps=steps, n_pieces=8, penalty=0.5), needed)
    return {
        "network": small._replace(encoders=sizing.encoders.present),
        "network_formulas": small.having(n_pieces=16).with_formulas(),
        "network_plain": small.having(
            hidden=(64, 64, 64), n_networks=3, optimizer="muon", n_pieces=0, penalty=0.2
        ),
    }


def _kernels(sizing: Sizing, needed: tuple[Encoder, ...], wanted: Collection[str]) -> Recipes:
    kernel = Recipe(Kernel(n_landmarks=600), needed)
    recipes = {
        "kernel": kernel,
        "kernel_smooth": kernel.having(is_gaussian=True, on_splines=False, rank_weight=0.0),
    }
    if sizing.size.n_rows > 1000 or "kernel_large" in wanted:
        recipes["kernel_large"] = kernel.having(n_landmarks=1500, n_steps=80, batch_size=350)
    return recipes


def _is_skewed_amount(y: np.ndarray) -> bool:
    """Whether the target looks like prices or counts, whose effects tend to multiply."""
    shares = y / (np.abs(y).max() or 1.0)
    return bool(y.min() >= 0 and np.mean((shares - shares.mean()) ** 3) > 0.5 * shares.std() ** 3)
