"""A bag as one more candidate. Its out-of-fold predictions are its parts', so it costs no fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from starhull.fitting.learners._bag import Bag, BagModel
from starhull.fitting.selection._cross_validation import CrossValidation
from starhull.fitting.selection._job import JobResult, total_loss
from starhull.losses import Objective, Target

MAX_PARTS = 3  # More gain nothing on stored predictions, and slow down serving.


def enter_bag(cv: CrossValidation, name: str, eligible: Sequence[str]) -> bool:
    """Enters the best average of a few of these, and returns whether any beat the best alone."""
    objective, target = cv.runner.objective, cv.validation_target()
    assert objective is not None
    predictions = {each: cv.predictions(each) for each in eligible}
    if len(parts := _choose_parts(predictions, target, objective)) < 2:
        return False
    stages = tuple(cv.best_stage[part] for part in parts)
    bag = Bag(tuple(cv.runner.learners[part] for part in parts), stages)
    fits = [_joined(name, [cv.fits[p][n] for p in parts], stages) for n in range(len(cv.splits))]
    cv.add(name, bag, fits, np.mean([predictions[part] for part in parts], axis=0))
    return True


def validate_bag(cv: CrossValidation, name: str, eligible: Sequence[str]) -> None:
    """As with a stage, each split is scored with the parts that the other splits choose."""
    if not cv.honest_predictions.keys() >= set(eligible):
        return
    objective, target = cv.runner.objective, cv.validation_target()
    assert objective is not None
    predictions = {each: cv.predictions(each) for each in eligible}
    splits, honest = cv.out_of_fold().splits, np.empty_like(cv.predictions(name))
    for is_scored in splits == np.arange(len(cv.splits))[:, None]:
        others = replace(target, sample_weight=target.weights * ~is_scored)
        chosen = _choose_parts(predictions, others, objective)
        honest[is_scored] = np.mean([cv.honest_predictions[p][is_scored] for p in chosen], axis=0)
    cv.honest_predictions[name] = honest


def _choose_parts(
    predictions: Mapping[str, np.ndarray], target: Target, objective: Objective
) -> list[str]:
    """Starts from the best, and adds whichever lowers the average's loss most, while one does."""
    parts, total, lowest = list[str](), np.zeros(()), inf
    while len(parts) < min(MAX_PARTS, len(predictions)):
        losses = {
            name: total_loss((total + values) / (len(parts) + 1), target, objective)
            for name, values in predictions.items()
            if name not in parts
        }
        best = min(losses, key=losses.__getitem__)
        if parts and not losses[best] < lowest:
            break
        parts, total, lowest = [*parts, best], total + predictions[best], losses[best]
    return parts


def _joined(name: str, fits: Sequence[JobResult], stages: Sequence[int]) -> JobResult:
    """The fit that the bag would have had on the split of these."""
    seconds = (fit.stage_seconds[: last + 1][-1] for fit, last in zip(fits, stages, strict=True))
    has_models = all(fit.model is not None for fit in fits)
    return JobResult(
        name,
        fits[0].split,
        fit_time=sum(fit.fit_time for fit in fits),
        predict_time=sum(fit.predict_time for fit in fits),
        latency=sum(fit.latency or 0.0 for fit in fits) or None,
        stage_seconds=[sum(seconds)],
        model=BagModel(tuple(fit.model for fit in fits)) if has_models else None,
    )
