"""The default candidates: families that make different mistakes, and ways to refine each."""

from dataclasses import dataclass, replace

import numpy as np

from starhull.losses import Squared
from starhull.tabular.learners._boosting import Boosting
from starhull.tabular.learners._borrowed import ExtraTrees, StarGLM
from starhull.tabular.learners._lesson import Learner
from starhull.tabular.learners._network import Network
from starhull.tabular.learners._smooth import Additive, Kernel, Linear
from starhull.tabular.learners._staged import Job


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
    shallow = Boosting(depth=4, rate=rate, most_rounds=rounds)
    deep = Boosting(depth=6, rate=rate, most_rounds=rounds, n_cuts=128, row_share=0.8)
    kernel = Kernel(n_landmarks=600)
    network = Network(hidden=(64, 64), most_steps=3000)
    learners: dict[str, tuple[Learner, str]] = {
        "linear": (Linear(), ""),
        "boosting": (shallow, ""),
        "spline": (Additive(), ""),
        "kernel": (kernel, ""),
        "boosting_deep": (deep, ""),
        "network": (network, ""),
        "extra_trees": (ExtraTrees(n_trees=100, leaf_rows=2, column_share=0.5), ""),
        "boosting_on_spline": (replace(shallow, from_spline=True), "spline boosting"),
    }
    if job.n_classes:
        learners["star_glm"] = (StarGLM(), "linear")
    elif job.loss == Squared() and _is_skewed_amount(y):
        learners["kernel_log"] = (replace(kernel, log_link=True), "")
    return {
        name: Entry(learner, 0.05, tuple(after.split()))
        for name, (learner, after) in learners.items()
    }


def _is_skewed_amount(y: np.ndarray) -> bool:
    """Prices and counts, whose effects tend to multiply."""
    shares = y / (np.abs(y).max() or 1.0)
    return bool(y.min() >= 0 and np.mean((shares - shares.mean()) ** 3) > 0.5 * shares.std() ** 3)
