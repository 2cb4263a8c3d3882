"""The certificate of a fit, from the rows that were kept from it."""

import time
import warnings
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from starhull._runtime import OUT_OF_TIME, StarhullWarning
from starhull.automl._problem import Problem
from starhull.data import Target
from starhull.estimators import weight_key
from starhull.model import Evaluation, TableModel, evaluate_predictions
from starhull.selection import Allowance, Candidate, Runner, Split, fit_and_predict, list_failures

_CONFIDENCE = 0.95
_SECONDS_TO_FINISH = 0.3  # For the bounds, and for saving.


def certify_fit(
    model: TableModel, star: Any, problem: Problem, X_fresh: np.ndarray, runner: Runner
) -> Evaluation:
    """Certify `model` itself, against the candidates fitted on the same rows as its members."""
    mixture, fresh = model._mixture(), problem.fresh
    assert fresh is not None
    predictions = model._predict_members([X_fresh])
    found, failures = _predict_others(star, problem, X_fresh, runner)
    if faults := {name: reason for name, reason in failures.items() if reason != OUT_OF_TIME}:
        message = f"The certificate leaves out some candidates:\n{list_failures(faults)}"
        warnings.warn(message, StarhullWarning, stacklevel=4)
    predictions |= found
    is_given = [name in predictions for name in mixture.names or ()]
    mixture = replace(mixture, risks=np.where(is_given, mixture.risks, inf))
    absent = {
        "had no time for a last fit": [name for name in failures if name not in faults],
        "failed or stopped early": [
            *faults,
            *(line.name for line in model.summary.leaderboard if line.failure),
        ],
    }
    caveats = [
        f"The truly best candidate is sought without those that {reason}: {', '.join(names)}."
        for reason, names in absent.items()
        if names
    ]
    return evaluate_predictions(mixture, predictions, fresh, model.summary, _CONFIDENCE, caveats)


def _predict_others(
    star: Any, problem: Problem, X_fresh: np.ndarray, runner: Runner
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The predictions of the candidates that are not members, best first, and the failures."""
    assert problem.fresh is not None
    chosen, y, weights = star.mixture_, problem.data.y, problem.rows.weights
    low, high = chosen._prediction_range or (-inf, inf)
    target = Target(
        y=y, loss=chosen.loss, classes=chosen.classes, target_range=chosen.target_range, floor=low
    )
    until = time.time() + (inf if runner.clock is None else runner.clock.left - _SECONDS_TO_FINISH)
    growth = len(y) / np.mean([len(train) for train, _ in problem.splits])
    estimators, costs = dict(star.estimators), star.held_out_.costs()
    others, seconds = [], {}
    for line in star.leaderboard_:
        if line.failure is None and line.name not in chosen.members:
            estimator, to_predict = estimators[line.name], costs[line.name] * len(X_fresh)
            key = None if weights is None else weight_key(estimator)
            allowance = Allowance(until=until - to_predict)
            others.append(Candidate(line.name, estimator, {key: weights} if key else {}, allowance))
            seconds[line.name] = growth * line.fit_time

    def may_start(candidate: Candidate) -> bool:
        return bool(time.time() + seconds[candidate.name] <= candidate.allowance.until)

    # As refits: on a split, a fit in stages would watch the fresh rows, and stop where they say.
    jobs = [(candidate, Split(None, None, np.arange(1))) for candidate in others]
    truth, every = replace(target, y=problem.fresh.y), Split(0, None, np.arange(len(X_fresh)))
    predictions, failures = {}, dict.fromkeys(seconds, OUT_OF_TIME)
    for fit in runner.run(jobs, problem.data.X, target, may_start=may_start):
        if fit.stages is not None and fit.stages.was_cut:
            continue
        if fit.failure is None:
            frozen = FrozenEstimator(fit.estimator)
            fit = fit_and_predict(fit.name, frozen, X_fresh, truth, every, None, Allowance())
        if fit.prediction is not None and fit.failure is None:
            predictions[fit.name] = np.minimum(fit.prediction, high)
            del failures[fit.name]
        else:
            failures[fit.name] = str(fit.failure)
    # Fits end in any order, which must not reach the certificate.
    return {name: predictions[name] for name in seconds if name in predictions}, failures
