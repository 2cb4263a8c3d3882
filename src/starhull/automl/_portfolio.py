"""The default candidates: families that make different mistakes, and ways to refine each."""

from dataclasses import dataclass, replace

import numpy as np

from starhull.learners import (
    Additive,
    Boosting,
    ExtraTrees,
    Job,
    Kernel,
    Learner,
    Linear,
    Network,
    Size,
    StarGLM,
)
from starhull.losses import Squared


@dataclass(frozen=True)
class Entry:
    """An opener or else, with `after`, a follow-up that is worth trying if one of those does well.

    `start_seconds` is a rough time to its first model, before which it cannot be stopped.
    """

    learner: Learner
    start_seconds: float
    after: tuple[str, ...]


def default_portfolio(y: np.ndarray, job: Job) -> dict[str, Entry]:
    """By name, cheap openers first. Only the table's size and the target's kind shape it."""
    n_rows = len(y)
    rate = float(np.clip(0.05 * (n_rows / 2500) ** 0.3, 0.04, 0.2))
    rounds = 1500 if n_rows <= 100_000 else 600
    steps = int(np.clip(30 * np.sqrt(n_rows), 2000, 15_000))
    shallow = Boosting(depth=4, rate=rate, most_rounds=rounds)
    deep = replace(shallow, depth=6, n_cuts=128, row_share=0.8)
    patient = 5 * rounds // 2
    kernel = Kernel(n_landmarks=600)
    network = Network(hidden=(64, 64), most_steps=steps, n_ramps=8, penalty=0.5)
    wide = Network(hidden=(128, 128, 128), most_steps=steps, n_networks=3, penalty=0.4)
    forest = ExtraTrees(n_trees=100, leaf_rows=2, column_share=0.5)

    # Each with the candidates that it follows, if it is no opener. Earlier follow-ups go first.
    plan: dict[str, tuple[Learner, str]] = {
        "linear": (Linear(), ""),
        "boosting": (shallow, ""),
        "spline": (Additive(), ""),
        "boosting_deep": (deep, ""),
        "kernel": (kernel, ""),
        "network": (network, ""),
    }
    if job.loss == Squared() and _is_skewed_amount(y):
        plan |= {
            "kernel_log": (replace(kernel, log_link=True), ""),
            "boosting_log": (replace(shallow, from_spline=True, log_link=True), "kernel_log"),
            "network_log": (replace(network, log_link=True), "kernel_log network"),
            "spline_log": (Additive(log_link=True), "kernel_log spline"),
        }
    plan["extra_trees"] = (forest, "")
    if job.n_classes:
        plan["star_glm"] = (StarGLM(), "" if job.n_classes <= 10 else "linear")
    plan |= {
        "boosting_fine": (
            replace(deep, n_cuts=254, column_share=0.8, most_rounds=patient),
            "boosting_deep",
        ),
        "boosting_on_spline": (replace(shallow, from_spline=True), "spline boosting kernel"),
        "network_wide": (wide, "network kernel"),
        "network_light": (replace(network, n_ramps=0, penalty=0.15), "network linear"),
        "kernel_smooth": (
            replace(kernel, is_smooth=True, on_splines=False, rank_share=0.0),
            "linear kernel network_light network_wide",
        ),
        "boosting_pairs": (replace(shallow, depth=2, rate=2 * rate), "boosting spline"),
        "boosting_slow": (
            replace(shallow, depth=5, rate=rate / 2, n_cuts=64, most_rounds=patient),
            "boosting boosting_deep",
        ),
        "network_sharp": (replace(wide, n_ramps=16), "network_wide network boosting_deep"),
        "boosting_random": (replace(deep, n_cuts=3, row_share=0.6), "extra_trees boosting"),
        "extra_trees_deep": (replace(forest, leaf_rows=1, column_share=0.9), "extra_trees"),
        "boosting_deeper": (replace(deep, depth=8), "boosting_deep boosting_fine"),
        "boosting_deep_on_spline": (
            replace(deep, from_spline=True),
            "boosting_on_spline boosting_fine",
        ),
    }
    if n_rows > 1000:
        large = Kernel(n_landmarks=1500, n_steps=80, batch_size=350)
        plan["kernel_large"] = (large, "kernel")

    n_features = sum(min(max(count, 1), 50) for count in job.n_categories)
    size = Size(n_rows, len(job.n_categories), n_features, max(1, job.n_classes - 1))
    return {
        name: Entry(learner, learner.start_seconds(size), tuple(after.split()))
        for name, (learner, after) in plan.items()
    }


def _is_skewed_amount(y: np.ndarray) -> bool:
    """Prices and counts, whose effects tend to multiply."""
    shares = y / (np.abs(y).max() or 1.0)
    return bool(y.min() >= 0 and np.mean((shares - shares.mean()) ** 3) > 0.5 * shares.std() ** 3)
