"""Choosing alpha by held-out loss, along a warm-started path."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from starhull._runtime import over_parts
from starhull.solvers._held_out import GRID_RATIO, HeldOutPredictor
from starhull.solvers._problem import Problem

_LOOKAHEAD = 2  # The best alpha must beat this many neighbours on each side.
_LIMIT = 14  # Grid steps beyond the first guesses.


@dataclass(frozen=True, eq=False)
class Trial:
    """One alpha, with an entry for each problem. `scores` is empty unless they were kept."""

    alpha: float
    risk: float
    coefficients: list[np.ndarray]
    scores: list[np.ndarray]


def walk_path(
    problems: Sequence[Problem],
    judges: Sequence[HeldOutPredictor],
    guesses: np.ndarray,
    indifference: float,
    keep_scores: bool,
) -> tuple[Trial, list[Trial]]:
    """The best trial, and all of them from the largest alpha down. The problems share one alpha.

    The grid is walked from the best of the guesses for as long as the summed held-out risk falls
    by more than `indifference`.
    """
    trials: dict[int, Trial] = {}

    def attempt(step: int) -> float:
        alpha = float(guesses[0] * GRID_RATIO**step)
        scores = [judge.scores(alpha) for judge in judges]
        risk = sum(map(_held_out_risk, problems, judges, scores))
        coefficients = [judge.coefficients for judge in judges]
        trials[step] = Trial(alpha, risk, coefficients, scores if keep_scores else [])
        return risk

    seeds = np.round(np.log(guesses / guesses[0]) / np.log(GRID_RATIO)).astype(int).tolist()
    best, waiting = 0, list(dict.fromkeys(seeds))
    while waiting:
        step = waiting.pop(0)
        if attempt(step) < trials[best].risk - indifference:
            best = step
        if not waiting:
            low, high = max(best - _LOOKAHEAD, min(seeds) - _LIMIT), min(best + _LOOKAHEAD, _LIMIT)
            untried = [near for near in range(low, high + 1) if near not in trials]
            waiting = sorted(untried, key=lambda near: (abs(near - step), -near))[:1]
    return trials[best], [trials[step] for step in sorted(trials, reverse=True)]


def first_guesses(variances: np.ndarray, bend: float, n_rows: float) -> np.ndarray:
    """Where alpha starts to restrain the typical column, then steps down to the smallest column."""
    variances = np.sort(variances[variances > 0])
    if len(variances) == 0:
        return np.ones(1)
    # A few huge columns, such as timestamps, must not set the scale for the rest.
    typical = np.minimum(variances, 100 * variances[(len(variances) - 1) // 2]).mean()
    decades = np.log10(typical / variances[0]) if len(variances) <= 1000 else 0.0
    steps = np.linspace(0, decades, min(6, 1 + int(decades / 2)))
    return bend * typical * len(variances) / n_rows * 10.0**-steps


def _held_out_risk(problem: Problem, judge: HeldOutPredictor, scores: np.ndarray) -> float:
    risk, total = over_parts(_held_out_sums, problem, judge.rows, scores)
    return float(risk * problem.weights.sum() / total) if np.isfinite(risk) else np.inf


def _held_out_sums(problem: Problem, held_out: np.ndarray, scores: np.ndarray) -> np.ndarray:
    def add_up(entries: slice) -> np.ndarray:
        rows = held_out[entries]
        weights = problem.weights[rows]
        values = problem.loss.value(scores[entries], problem.y[rows])
        return np.array([weights @ values, weights.sum()])

    chunks = [slice(top, top + 2**15) for top in range(0, len(scores), 2**15)]
    return sum(problem.design.pool.map(add_up, chunks), np.zeros(2))
