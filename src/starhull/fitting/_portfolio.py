"""The default candidates: families that make different mistakes, and ways to refine each."""

from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from starhull._runtime import warn
from starhull.fitting._sizing import Encoders, Sizing
from starhull.fitting.learners._base import GraphLearner
from starhull.fitting.learners._boosting import Boosting
from starhull.fitting.learners._encoded import Encoded, Encoder, PlainColumns
from starhull.fitting.learners._forest import ExtraTrees
from starhull.fitting.learners._kernel import Kernel
from starhull.fitting.learners._leafwise import LeafwiseBoosting
from starhull.fitting.learners._linear import Additive, Linear
from starhull.fitting.learners._network import Network
from starhull.fitting.learners._sparse_linear import SparseLinear
from starhull.fitting.learners._star_glm import StarGLM
from starhull.fitting.learners._target_statistics import TargetStatistics
from starhull.fitting.selection._race import Candidate
from starhull.losses import Objective, Squared, Target

_MIN_COLUMNS_TO_SCREEN = 50
# From this many rows, or this many cells, leaf-wise boosting is the likeliest to win in the time.
_LONG_TABLE = 10_000
_LARGE_TABLE = 2_000_000
# From this many rows, the `_SAMPLING` candidates see only a sample of the rows or lag behind, so
# they run only as refinements.
_VERY_LONG_TABLE = 50_000
_SAMPLING = ("boosting", "spline", "kernel", "kernel_log", "extra_trees", "star_glm")
# These need OpenMP, which some systems lack. treelite turns other libraries' trees into parts.
_LIBRARIES = {"lightgbm": (LeafwiseBoosting,), "treelite": (LeafwiseBoosting, ExtraTrees)}


class Recipe(NamedTuple):
    """A learner and the encoders to run before it. A refinement also names its `parents`."""

    learner: GraphLearner
    parents: tuple[str, ...] = ()
    encoders: tuple[Encoder, ...] = ()


Recipes = dict[str, Recipe]  # By name. Of one parent's children, the earlier is tried first.


def default_portfolio(
    target: Target, objective: Objective, seed: int, sizing: Sizing
) -> dict[str, Candidate]:
    """The candidates by name, in the order to try them. The first is the quick fallback."""
    size, encoders = sizing.size, sizing.encoders.present
    dense = _dense_recipes(target, objective, size.n_columns)
    fallback, *_ = dense
    recipes = dict(dense)
    if size.needs_encoding:
        recipes = {name: recipe._replace(encoders=encoders) for name, recipe in dense.items()}
        recipes[fallback] = dense[fallback]._replace(encoders=(PlainColumns(),))
    else:
        for name in ("network", "boosting_deep"):
            recipes[f"{name}_encoded"] = Recipe(dense[name].learner, ("lightgbm",), encoders)
    leafwise = _leafwise_recipes(sizing, has_log_links="kernel_log" in recipes)
    recipes |= leafwise | _sparse_recipes(sizing)

    n_cells = size.n_rows * min(size.n_columns, size.n_rows)
    has_primary = size.needs_encoding or size.n_rows >= _LONG_TABLE or n_cells >= _LARGE_TABLE
    order = [fallback] if has_primary else list(takewhile(lambda name: name != "kernel", recipes))
    order += [*leafwise, "sparse_linear"]
    if is_very_long := size.n_rows >= _VERY_LONG_TABLE:
        order += ["network", "boosting_deep"]

    def candidate(name: str) -> Candidate:
        learner, parents, encoders = recipes[name]
        learner = replace(learner, random_state=seed)
        return Candidate(
            Encoded(learner, encoders) if encoders else learner,
            parents=("lightgbm", "linear") if is_very_long and name in _SAMPLING else parents,
            is_primary=has_primary and name == "lightgbm",
        )

    return {name: candidate(name) for name in (*order, *recipes) if name in recipes}


def without_missing_libraries(portfolio: dict[str, Candidate]) -> dict[str, Candidate]:
    """Leaves out, with a warning, the candidates whose library cannot be loaded."""
    missing, lost = [], set[str]()
    for library, kinds in _LIBRARIES.items():
        if users := {n for n, c in portfolio.items() if isinstance(c.learner.innermost, kinds)}:
            try:
                __import__(library)
            except OSError:
                missing.append(library)
                lost |= users
    if missing:
        warn(
            f"The system's OpenMP library cannot be loaded by {' or '.join(missing)}, so some tree "
            "models are left out, and long tables get worse models. Install libgomp1 (apt), "
            "libgomp (dnf, apk) or libomp (brew)."
        )
    return {
        name: candidate._replace(parents=()) if lost & {*candidate.parents} else candidate
        for name, candidate in portfolio.items()
        if name not in lost
    }


def _leafwise_recipes(sizing: Sizing, has_log_links: bool) -> Recipes:
    every, trees = sizing.encoders, sizing.primary
    rate, n_leaves = trees.learning_rate, trees.num_leaves
    needed = Encoders(None, every.scores if sizing.size.text_lengths else None, TargetStatistics())
    # With these the trees also split mid-sized categories and crosses themselves.
    both = every._replace(statistics=replace(every.statistics, max_kept=needed.statistics.max_kept))
    plain = replace(trees, extra_trees=False, colsample_bytree=0.8, l2_regularization=5.0)
    other = replace(trees, extra_trees=not trees.extra_trees, min_samples_leaf=5)
    small = replace(trees, num_leaves=max(4, n_leaves // 5), learning_rate=1.5 * rate)
    slow = replace(trees, learning_rate=rate / 2.5, colsample_bytree=0.45, min_samples_leaf=10)
    recipes: Recipes = {"lightgbm": Recipe(trees, encoders=every.present)}
    if has_log_links:
        recipes["lightgbm_log"] = Recipe(
            replace(trees, log_link=True), ("lightgbm", "kernel_log"), every.present
        )
    recipes["lightgbm_plain"] = Recipe(plain, ("lightgbm",), needed.present)
    variants = {"random" if other.extra_trees else "greedy": other, "small": small, "slow": slow}
    for suffix, learner in variants.items():
        recipes[f"lightgbm_{suffix}"] = Recipe(learner, ("lightgbm",), every.present)
    if both != every:
        recipes["lightgbm_categories"] = Recipe(trees, ("lightgbm",), both.present)
    return recipes


def _sparse_recipes(sizing: Sizing) -> Recipes:
    crosses, scores, _ = sizing.encoders
    if not sizing.size.needs_encoding and crosses is None:  # It would repeat `linear`.
        return {}
    learner = SparseLinear() if scores is None else SparseLinear(max_length=scores.max_length)
    return {"sparse_linear": Recipe(learner, encoders=() if crosses is None else (crosses,))}


def _dense_recipes(target: Target, objective: Objective, n_columns: int) -> Recipes:
    """The families that read only numbers and small categories, the cheap ones first."""
    n_rows = len(target)
    rate = float(np.clip(0.05 * (n_rows / 2500) ** 0.3, 0.04, 0.2))
    max_iter = 1500 if n_rows <= 100_000 else 600
    many_trees = 5 * max_iter // 2
    steps = int(np.clip(30 * np.sqrt(n_rows), 2000, 15_000))
    shallow = Boosting(depth=4, learning_rate=rate, max_iter=max_iter)
    deep = replace(shallow, depth=6, max_bins=128, subsample=0.8)
    kernel = Kernel(n_landmarks=600)
    network = Network(hidden=(64, 64), max_steps=steps, n_pieces=8, penalty=0.5)
    wide = Network(hidden=(128, 128, 128), max_steps=steps, n_networks=3, penalty=0.4)
    forest = ExtraTrees(n_estimators=100, min_samples_leaf=2, max_features=0.5)
    recipes: Recipes = {}
    if n_columns > max(n_rows, _MIN_COLUMNS_TO_SCREEN):  # Noise would drown a few strong columns.
        recipes["linear_screened"] = Recipe(Linear(max_columns=int(np.clip(n_rows / 16, 3, 100))))
    recipes |= {
        "linear": Recipe(Linear()),
        "boosting": Recipe(shallow),
        "spline": Recipe(Additive()),
        "boosting_deep": Recipe(deep),
        "kernel": Recipe(kernel),
        "network": Recipe(network),
    }
    if objective.loss == Squared() and _is_skewed_amount(target.y):
        recipes |= {
            "kernel_log": Recipe(replace(kernel, log_link=True)),
            "boosting_log": Recipe(
                replace(shallow, init_additive=True, log_link=True),
                ("kernel_log", "boosting", "boosting_on_spline"),
            ),
            "network_log": Recipe(replace(network, log_link=True), ("kernel_log", "network")),
            "spline_log": Recipe(Additive(log_link=True), ("kernel_log", "spline")),
        }
    recipes["extra_trees"] = Recipe(forest)
    if target.n_classes:
        recipes["star_glm"] = Recipe(StarGLM(), () if target.n_classes <= 10 else ("linear",))
    recipes |= {
        "boosting_fine": Recipe(
            replace(deep, max_bins=254, colsample_bylevel=0.8, max_iter=many_trees),
            ("boosting_deep",),
        ),
        "boosting_on_spline": Recipe(
            replace(shallow, init_additive=True), ("spline", "boosting", "kernel")
        ),
        "network_wide": Recipe(wide, ("network", "kernel")),
        "network_light": Recipe(replace(network, n_pieces=0, penalty=0.15), ("network", "linear")),
        "kernel_smooth": Recipe(
            replace(kernel, is_gaussian=True, on_splines=False, rank_weight=0.0),
            ("linear", "kernel", "network_light", "network_wide"),
        ),
        "boosting_pairs": Recipe(
            replace(shallow, depth=2, learning_rate=2 * rate), ("boosting", "spline")
        ),
        "boosting_slow": Recipe(
            replace(shallow, depth=5, learning_rate=rate / 2, max_bins=64, max_iter=many_trees),
            ("boosting", "boosting_deep"),
        ),
        "network_sharp": Recipe(
            replace(wide, n_pieces=16), ("network_wide", "network", "boosting_deep")
        ),
        "boosting_random": Recipe(
            replace(deep, max_bins=3, subsample=0.6), ("extra_trees", "boosting")
        ),
        "extra_trees_deep": Recipe(
            replace(forest, min_samples_leaf=1, max_features=0.9), ("extra_trees",)
        ),
        "boosting_deeper": Recipe(replace(deep, depth=8), ("boosting_deep", "boosting_fine")),
        "boosting_deep_on_spline": Recipe(
            replace(deep, init_additive=True), ("boosting_on_spline", "boosting_fine")
        ),
    }
    if n_rows > 1000:
        large = Kernel(n_landmarks=1500, n_steps=80, batch_size=350)
        recipes["kernel_large"] = Recipe(large, ("kernel",))
    return recipes


def _is_skewed_amount(y: np.ndarray) -> bool:
    """Whether the target looks like prices or counts, whose effects tend to multiply."""
    shares = y / (np.abs(y).max() or 1.0)
    return bool(y.min() >= 0 and np.mean((shares - shares.mean()) ** 3) > 0.5 * shares.std() ** 3)
