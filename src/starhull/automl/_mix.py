"""From a table's matrix to a fitted star of the portfolio, or of the user's estimators."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from starhull._runtime import StarhullWarning, seconds_compiling
from starhull.automl._portfolio import default_portfolio
from starhull.automl._race import Race, is_by_design
from starhull.learners import Job, StagedClassifier, StagedRegressor
from starhull.selection import Runner, list_failures

# Seconds, and a share of the time limit, for choosing, scoring and saving.
_SECONDS_TO_FINISH, _SHARE_TO_FINISH = 0.3, 0.02
_SHARE_TO_CERTIFY = 0.25  # A certificate fits every candidate once more.


def fit_star(
    star: Any,
    X: np.ndarray,
    y: np.ndarray,
    *,
    sample_weight: np.ndarray | None,
    groups: np.ndarray | None,
    n_categories: Sequence[int],
    runner: Runner,
    seed: int,
    will_certify: bool,
) -> list[str]:
    """Fits a StarClassifier or StarRegressor. If its `estimators` are None, it gets the portfolio.

    Afterwards its `estimators` are the candidates that were tried, as they were tuned. Returns
    notes for the summary.
    """
    arguments = (X, y, sample_weight, {"groups": groups}, runner)
    notes = []
    if star.estimators is not None:
        failures = star._fit(*arguments)
    else:
        n_classes = len(np.unique(y)) if star.loss.task == "classification" else 0
        job = Job(tuple(n_categories), n_classes, star.loss, seed)
        entries = default_portfolio(y, job)
        kind = StagedClassifier if n_classes else StagedRegressor
        star.estimators = [(name, kind(entry.learner, job)) for name, entry in entries.items()]
        share = _SHARE_TO_FINISH + _SHARE_TO_CERTIFY * will_certify
        left = 0.0 if runner.clock is None else max(runner.clock.left, 0.0)
        race, compiled = Race(entries, _SECONDS_TO_FINISH + share * left), seconds_compiling()
        failures = {n: f for n, f in star._fit(*arguments, race).items() if not is_by_design(f)}
        star.estimators = [(candidate.name, candidate.estimator) for candidate in race.tried]
        if runner.clock is not None:
            notes = _cut_short(star, seconds_compiling() - compiled, left)
    for note in notes:
        warnings.warn(note, StarhullWarning, stacklevel=4)
    if failures:
        message = f"Some candidates were left out:\n{list_failures(failures)}"
        warnings.warn(message, StarhullWarning, stacklevel=4)
    return notes


def _cut_short(star: Any, compiling: float, allowed: float) -> list[str]:
    """What the time limit cost, where the leaderboard does not show it."""
    notes = []
    if compiling > max(2.0, 0.1 * allowed):
        notes.append(
            f"The time limit cut short this first fit, which spent {compiling:.0f} s compiling. "
            "Each kernel is compiled only once, so a rerun has more time for models."
        )
    if cut := [name for name, member in star.named_estimators_.items() if member.was_cut_]:
        notes.append(
            f"The time limit cut short the refit of {' and '.join(cut)}, so the model may do "
            "worse than its scores say. Allow more time."
        )
    return notes
