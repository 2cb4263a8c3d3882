"""The default candidates: families that make different mistakes, and ways to refine each."""

from dataclasses import replace

import numpy as np

from starhull.data import Target
from starhull.learners import (
    Additive,
    Boosting,
    ExtraTrees,
    GraphLearner,
    Kernel,
    Linear,
    Network,
    StarGLM,
)
from starhull.losses import Objective, Squared
from starhull.selection import Candidate

_MIN_COLUMNS_TO_SCREEN = 50


def default_portfolio(
    target: Target, objective: Objective, seed: int, n_columns: int = 0
) -> dict[str, Candidate]:
    """By name, the cheap ones first. Only the table's size and the target's kind shape it."""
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
    # Each learner, and its parents if it is a refinement. A parent's earlier children go first.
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
            "boosting_log": (replace(shallow, init_additive=True, log_link=True), "kernel_log"),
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

    return {
        name: Candidate(replace(learner, random_state=seed), tuple(parents.split()))
        for name, (learner, parents) in plan.items()
    }


def _is_skewed_amount(y: np.ndarray) -> bool:
    """Prices and counts, whose effects tend to multiply."""
    shares = y / (np.abs(y).max() or 1.0)
    return bool(y.min() >= 0 and np.mean((shares - shares.mean()) ** 3) > 0.5 * shares.std() ** 3)
