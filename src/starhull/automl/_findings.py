"""What a fitted star estimator knows that plots need. Gathering it computes nothing."""

from dataclasses import replace
from typing import Any

import numpy as np

from starhull.automl._problem import Problem
from starhull.model import Findings, RowSample, Scored


def fit_findings(star: Any, problem: Problem, X_fresh: np.ndarray | None) -> Findings:
    """Those of the star, and some rows to shuffle: fresh ones, if there are any."""
    X, y, weights = problem.data.X, problem.data.y, problem.rows.weights
    if problem.fresh is not None and X_fresh is not None:
        X, y, weights = X_fresh, problem.fresh.y, problem.fresh.rows.weights
    sample = RowSample(y, weights, X.shape[1])
    sample.take(X)
    return replace(star_findings(star), sample=sample)


def star_findings(star: Any) -> Findings:
    """For an estimator that kept its held-out predictions."""
    predictions, (choose, target) = star.held_out_.predictions, star._choice
    usable = [line.name for line in star.leaderboard_ if line.failure is None]

    def frontier(entries: np.ndarray) -> list[Any]:
        some = {name: values[entries] for name, values in predictions.items() if name in usable}
        return choose.frontier(some, target.take(entries))

    chosen = Scored(
        mixture=star.mixture_, predictions=predictions, y=target.y, weights=target.sample_weight
    )
    return Findings(chosen=chosen, costs=choose.costs, frontier=frontier)
