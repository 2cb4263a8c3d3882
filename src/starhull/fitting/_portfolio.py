"""The default candidates: families that make different mistakes, and ways to refine each."""

from dataclasses import replace
from itertools import takewhile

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
# From this many rows, these see only a sample or lag behind, and so wait as refinements.
_VERY_LONG_TABLE = 50_000
_SAMPLING = ("boosting", "spline", "kernel", "kernel_log", "extra_trees", "star_glm")
# These need OpenMP, which some systems lack. treelite turns other libraries' trees into parts.
_LIBRARIES = {"lightgbm": (LeafwiseBoosting,), "treelite": (LeafwiseBoosting, ExtraTrees)}
# Each learner, its parents if it is a refinement, and its encoders. A parent's earlier children go
# first.
_Plan = dict[str, tuple[GraphLearner, str, tuple[Encoder, ...]]]


def default_portfolio(
    target: Target, objective: Objective, seed: int, sizing: Sizing
) -> dict[str, Candidate]:
    """By name, in the order to try them. The first is quick on any table."""
    size, encoders = sizing.size, sizing.encoders.present
    dense = _dense_learners(target, objective, size.n_columns)
    first, *_ = dense
    plan: _Plan = {name: (*dense[name], encoders if size.needs_encoding else ()) for name in dense}
    if size.needs_encoding:
        plan[first] = (*dense[first], (PlainColumns(),))
    else:
        for name in ("network", "boosting_deep"):
            plan[f"{name}_encoded"] = (dense[name][0], "lightgbm", encoders)
    leafwise = _leafwise_learners(sizing, has_log_links="kernel_log" in plan)
    plan |= leafwise | _sparse_learners(sizing)

    n_cells = size.n_rows * min(size.n_columns, size.n_rows)
    has_primary = size.needs_encoding or size.n_rows >= _LONG_TABLE or n_cells >= _LARGE_TABLE
    order = [first] if has_primary else list(takewhile(lambda name: name != "kernel", plan))
    order += [*leafwise, "sparse_linear"]
    if is_very_long := size.n_rows >= _VERY_LONG_TABLE:
        order += ["network", "boosting_deep"]

    def candidate(name: str) -> Candidate:
        learner, parents, encoders = plan[name]
        learner = replace(learner, random_state=seed)
        return Candidate(
            Encoded(learner, encoders) if encoders else learner,
            tuple(("lightgbm linear" if is_very_long and name in _SAMPLING else parents).split()),
            is_primary=has_primary and name == "lightgbm",
        )

    return {name: candidate(name) for name in (*order, *plan) if name in plan}


def without_missing_libraries(portfolio: dict[str, Candidate]) -> dict[str, Candidate]:
    """The refinements of a learner that cannot run here become initial candidates."""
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


def _leafwise_learners(sizing: Sizing, has_log_links: bool) -> _Plan:
    every, trees = sizing.encoders, sizing.primary
    rate, n_leaves = trees.learning_rate, trees.num_leaves
    needed = Encoders(None, every.scores if sizing.size.text_lengths else None, TargetStatistics())
    # With these the trees also split mid-sized categories and crosses themselves.
    both = every._replace(statistics=replace(every.statistics, max_kept=needed.statistics.max_kept))
    plain = replace(trees, extra_trees=False, colsample_bytree=0.8, l2_regularization=5.0)
    other = replace(trees, extra_trees=not trees.extra_trees, min_samples_leaf=5)
    small = replace(trees, num_leaves=max(4, n_leaves // 5), learning_rate=1.5 * rate)
    slow = replace(trees, learning_rate=rate / 2.5, colsample_bytree=0.45, min_samples_leaf=10)
    plan: _Plan = {"lightgbm": (trees, "", every.present)}
    if has_log_links:
        plan["lightgbm_log"] = (replace(trees, log_link=True), "lightgbm kernel_log", every.present)
    plan["lightgbm_plain"] = (plain, "lightgbm", needed.present)
    variants = {"random" if other.extra_trees else "greedy": other, "small": small, "slow": slow}
    for suffix, learner in variants.items():
        plan[f"lightgbm_{suffix}"] = (learner, "lightgbm", every.present)
    if both != every:
        plan["lightgbm_categories"] = (trees, "lightgbm", both.present)
    return plan


def _sparse_learners(sizing: Sizing) -> _Plan:
    crosses, scores, _ = sizing.encoders
    if not sizing.size.needs_encoding and crosses is None:  # It would repeat `linear`.
        return {}
    learner = SparseLinear() if scores is None else SparseLinear(max_length=scores.max_length)
    return {"sparse_linear": (learner, "", () if crosses is None else (crosses,))}


def _dense_learners(
    target: Target, objective: Objective, n_columns: int
) -> dict[str, tuple[GraphLearner, str]]:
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
    plan: dict[str, tuple[GraphLearner, str]] = {}
    if n_columns > max(n_rows, _MIN_COLUMNS_TO_SCREEN):  # Noise would drown a few strong columns.
        plan["linear_screened"] = (Linear(max_columns=int(np.clip(n_rows / 16, 3, 100))), "")
    plan |= {
        "linear": (Linear(), ""),
        "boosting": (shallow, ""),
        "spline": (Additive(), ""),
        "boosting_deep": (deep, ""),
        "kernel": (kernel, ""),
        "network": (network, ""),
    }
    if objective.loss == Squared() and _is_skewed_amount(target.y):
        plan |= {
            "kernel_log": (replace(kernel, log_link=True), ""),
            "boosting_log": (
                replace(shallow, init_additive=True, log_link=True),
                "kernel_log boosting boosting_on_spline",
            ),
            "network_log": (replace(network, log_link=True), "kernel_log network"),
            "spline_log": (Additive(log_link=True), "kernel_log spline"),
        }
    plan["extra_trees"] = (forest, "")
    if target.n_classes:
        plan["star_glm"] = (StarGLM(), "" if target.n_classes <= 10 else "linear")
    plan |= {
        "boosting_fine": (
            replace(deep, max_bins=254, colsample_bylevel=0.8, max_iter=many_trees),
            "boosting_deep",
        ),
        "boosting_on_spline": (replace(shallow, init_additive=True), "spline boosting kernel"),
        "network_wide": (wide, "network kernel"),
        "network_light": (replace(network, n_pieces=0, penalty=0.15), "network linear"),
        "kernel_smooth": (
            replace(kernel, is_gaussian=True, on_splines=False, rank_weight=0.0),
            "linear kernel network_light network_wide",
        ),
        "boosting_pairs": (replace(shallow, depth=2, learning_rate=2 * rate), "boosting spline"),
        "boosting_slow": (
            replace(shallow, depth=5, learning_rate=rate / 2, max_bins=64, max_iter=many_trees),
            "boosting boosting_deep",
        ),
        "network_sharp": (replace(wide, n_pieces=16), "network_wide network boosting_deep"),
        "boosting_random": (replace(deep, max_bins=3, subsample=0.6), "extra_trees boosting"),
        "extra_trees_deep": (replace(forest, min_samples_leaf=1, max_features=0.9), "extra_trees"),
        "boosting_deeper": (replace(deep, depth=8), "boosting_deep boosting_fine"),
        "boosting_deep_on_spline": (
            replace(deep, init_additive=True),
            "boosting_on_spline boosting_fine",
        ),
    }
    if n_rows > 1000:
        large = Kernel(n_landmarks=1500, n_steps=80, batch_size=350)
        plan["kernel_large"] = (large, "kernel")
    return plan


def _is_skewed_amount(y: np.ndarray) -> bool:
    """Prices and counts, whose effects tend to multiply."""
    shares = y / (np.abs(y).max() or 1.0)
    return bool(y.min() >= 0 and np.mean((shares - shares.mean()) ** 3) > 0.5 * shares.std() ** 3)
