"""A bag as one more candidate. Its out-of-fold predictions are its parts', so it costs no fit."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from starhull.fitting.learners._bag import Bag, BagModel
from starhull.fitting.selection._cross_validation import CrossValidation
from starhull.fitting.selection._job import Job, JobResult, total_loss
from starhull.losses import Target

BAG = "boosting_bag"
MAX_PARTS = 3  # More gain nothing on stored predictions, and slow down serving.


def enter_bag(cv: CrossValidation, eligible: Sequence[str]) -> bool:
    """Enters the best average of a few of these, and returns whether any beat the best alone."""
    if len(parts := _choose_parts(cv, eligible, cv.validation_target())) < 2:
        return False
    add_bag(cv, parts)
    return True


def add_bag(cv: CrossValidation, parts: Sequence[str]) -> None:
    stages = tuple(cv.best_stage[part] for part in parts)
    bag = Bag(tuple(parts), tuple(cv.runner.learners[part] for part in parts), stages)
    fits = [_joined([cv.fits[p][n] for p in parts], stages) for n in range(len(cv.splits))]
    cv.add(BAG, bag, fits, np.mean([cv.predictions(part) for part in parts], axis=0))


def validate_bag(cv: CrossValidation, eligible: Sequence[str]) -> None:
    """As with a stage, each split is scored with the parts that the other splits choose."""
    if not cv.honest_predictions.keys() >= set(eligible):
        return
    target, splits = cv.validation_target(), cv.out_of_fold().splits
    honest = np.empty_like(cv.predictions(BAG))
    for is_scored in splits == np.arange(len(cv.splits))[:, None]:
        others = replace(target, sample_weight=target.weights * ~is_scored)
        chosen = _choose_parts(cv, eligible, others)
        honest[is_scored] = np.mean([cv.honest_predictions[p][is_scored] for p in chosen], axis=0)
    cv.honest_predictions[BAG] = honest


def _choose_parts(cv: CrossValidation, eligible: Sequence[str], target: Target) -> list[str]:
    """Starts from the best, and adds whichever lowers the average's loss most, while one does."""
    objective, predictions = cv.runner.objective, {name: cv.predictions(name) for name in eligible}
    assert objective is not None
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


def refit_apart(cv: CrossValidation, names: Sequence[str]) -> list[JobResult]:
    """Refits the bag and these others, with each part as a job of its own, to share the cores.

    A part that is also a member is fitted once. With no deadline, they need not end together.
    """
    bag = cv.runner.learners[BAG]
    assert isinstance(bag, Bag)
    jobs = [
        Job(n, None, last_stage=cv.best_stage.get(n)) for n in dict.fromkeys([*bag.names, *names])
    ]
    fits = {fit.name: fit for fit in cv.runner.run(jobs)}
    parts = [fits[name] for name in bag.names]
    failure = next((part.failure for part in parts if part.failure), None)
    joined = JobResult(BAG, None, model=BagModel(tuple(p.model for p in parts)), failure=failure)
    return [joined, *(fits[name] for name in names)]


def _joined(fits: Sequence[JobResult], stages: Sequence[int]) -> JobResult:
    """The fit that the bag would have had on the split of these."""
    seconds = (fit.stage_seconds[: last + 1][-1] for fit, last in zip(fits, stages, strict=True))
    has_models = all(fit.model is not None for fit in fits)
    return JobResult(
        BAG,
        fits[0].split,
        fit_time=sum(fit.fit_time for fit in fits),
        predict_time=sum(fit.predict_time for fit in fits),
        latency=sum(fit.latency or 0.0 for fit in fits) or None,
        stage_seconds=[sum(seconds)],
        model=BagModel(tuple(fit.model for fit in fits)) if has_models else None,
    )
