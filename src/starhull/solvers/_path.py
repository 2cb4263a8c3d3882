"""Choosing alpha by held-out loss, along a warm-started path."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from starhull._runtime import over_parts
from starhull.solvers._held_out import GRID_RATIO, HeldOutPredictor
from starhull.solvers._problem import LinearProblem

_LOOKAHEAD = 2  # The best alpha must beat this many neighbours on each side.
_MAX_GRID_STEPS = 14  # Grid steps beyond the first guesses.


@dataclass(frozen=True, eq=False)
class Trial:
    """One alpha, with an entry for each problem. `scores` is empty unless they were kept."""

    alpha: float
    risk: float
    coefficients: list[np.ndarray]
    scores: list[np.ndarray]


def search_path(
    problems: Sequence[LinearProblem],
    predictors: Sequence[HeldOutPredictor],
    guesses: np.ndarray,
    min_gain: float,
    keep_scores: bool,
) -> tuple[Trial, list[Trial]]:
    """The best trial, and all of them from the largest alpha down. The problems share one alpha.

    The grid is walked from the best of the guesses for as long as the summed held-out risk falls
    by more than `min_gain`.
    """
    trials: dict[int, Trial] = {}

    def evaluate(step: int) -> float:
        alpha = float(guesses[0] * GRID_RATIO**step)
        scores = [predictor.scores(alpha) for predictor in predictors]
        risk = sum(map(_held_out_risk, problems, (each.rows for each in predictors), scores))
        coefficients = [predictor.coefficients for predictor in predictors]
        trials[step] = Trial(alpha, risk, coefficients, scores if keep_scores else [])
        return risk

    seeds = np.round(np.log(guesses / guesses[0]) / np.log(GRID_RATIO)).astype(int).tolist()
    best, queue = 0, list(dict.fromkeys(seeds))
    while queue:
        step = queue.pop(0)
        if evaluate(step) < trials[best].risk - min_gain:
            best = step
        if not queue:
            low = max(best - _LOOKAHEAD, min(seeds) - _MAX_GRID_STEPS)
            high = min(best + _LOOKAHEAD, _MAX_GRID_STEPS)
            untried = [near for near in range(low, high + 1) if near not in trials]
            queue = sorted(untried, key=lambda near: (abs(near - step), -near))[:1]
    return trials[best], [trials[step] for step in sorted(trials, reverse=True)]


def initial_alphas(variances: np.ndarray, mean_hessian: float, n_rows: float) -> np.ndarray:
    """Starting alphas, from one that shrinks a typical column to one that suits the smallest."""
    variances = np.sort(variances[variances > 0])
    if len(variances) == 0:
        return np.ones(1)
    # A few huge columns, such as timestamps, must not set the scale for the rest.
    typical = np.minimum(variances, 100 * variances[(len(variances) - 1) // 2]).mean()
    decades = np.log10(typical / variances[0]) if len(variances) <= 1000 else 0.0
    steps = np.linspace(0, decades, min(6, 1 + int(decades / 2)))
    return mean_hessian * typical * len(variances) / n_rows * 10.0**-steps


def _held_out_risk(problem: LinearProblem, rows: np.ndarray, scores: np.ndarray) -> float:
    risk, total = over_parts(_held_out_sums, problem, rows, scores)
    return float(risk * problem.weights.sum() / total) if np.isfinite(risk) else np.inf


def _held_out_sums(problem: LinearProblem, held_out: np.ndarray, scores: np.ndarray) -> np.ndarray:
    def add_up(entries: slice) -> np.ndarray:
        rows = held_out[entries]
        weights = problem.weights[rows]
        values = problem.loss.value(scores[entries], problem.y[rows])
        return np.array([weights @ values, weights.sum()])

    chunks = [slice(start, start + 2**15) for start in range(0, len(scores), 2**15)]
    return sum(problem.design.pool.map(add_up, chunks), np.zeros(2))
