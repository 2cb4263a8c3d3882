"""A selection as the plain records that fits and blends keep."""

from math import nan
from typing import Any

import numpy as np

from starhull._runtime import if_finite
from starhull.fitting.selection._choice import NestedValidation
from starhull.fitting.selection._selection import Selection
from starhull.losses import loss_name
from starhull.model import (
    CandidateScore,
    FitOptions,
    Status,
    Summary,
    Task,
    metric_values,
    score_beside_constant,
)
from starhull.tables import standard_error

_CONFIDENCE = 0.95


def leaderboard(selection: Selection) -> tuple[CandidateScore, ...]:
    """A line for every candidate, best first."""
    mixture, out_of_fold = selection.mixture, selection.out_of_fold
    weights = dict(zip(mixture.members, mixture.weights.tolist(), strict=True))

    def line(name: Any, risk: float) -> CandidateScore:
        failure = selection.failures.get(name)
        status = Status.OK if failure is None else failure.status
        return CandidateScore(
            name=name,
            loss=if_finite(risk),
            weight=weights.get(name, 0.0),
            fit_seconds=_mean_seconds(out_of_fold.fit_times.get(name)),
            predict_seconds=_mean_seconds(out_of_fold.predict_times.get(name)),
            failure=None if failure is None else str(failure),
            status=status.value,
            latency=selection.latencies.get(name),
        )

    return tuple(line(name, risk) for name, risk in selection.ranking().items())


def _mean_seconds(by_split: np.ndarray | None) -> float:
    """The mean over the splits that were run. It is NaN for predictions made elsewhere."""
    if by_split is None:
        return nan
    return float(np.nansum(by_split) / max(1, np.isfinite(by_split).sum()))


def summarize_selection(
    selection: Selection,
    validation: NestedValidation,
    task: Task,
    options: FitOptions,
    **fields: Any,
) -> Summary:
    """Builds the `Summary`. `fields` are those of its fields that the selection cannot know.

    If the metric turned the mixture down, the figures are the winner's.
    """
    mixture, target, honest = selection.mixture, selection.target, validation.estimate
    lost_on_metric = selection.chooser.was_vetoed(mixture, selection.predictions, target)
    served = validation.single if lost_on_metric else validation.mixed
    with np.errstate(all="ignore"):
        losses, units = mixture.loss.value(served, target.y), selection.units
        loss_error = standard_error(losses, target.weights, units)
        if target.sample_weight is not None:
            counted = 1.0 * (target.weights > 0)
            fields["unweighted_loss"] = if_finite(float(np.average(losses, weights=counted)))
            fields["unweighted_standard_error"] = if_finite(standard_error(losses, counted, units))
    scores = score_beside_constant(task, served, selection.target_with_units, _CONFIDENCE)
    scores["constant_loss"] = honest.constant_risk  # Which is never None.
    return Summary(
        stored_options=options.stored(),
        loss=loss_name(mixture.loss),
        leaderboard=leaderboard(selection),
        selection_loss=float(mixture.risk),
        honest_loss=honest.best_risk if lost_on_metric else honest.risk,
        honest_single_loss=honest.best_risk,
        gain_standard_error=0.0 if lost_on_metric else if_finite(honest.gain_standard_error),
        loss_standard_error=if_finite(loss_error),
        beats_constant=bool(honest.beats_constant),
        **scores,
        single_metrics=metric_values(task, validation.single, target),
        lost_on_metric=lost_on_metric,
        **task.decision._asdict(),
        **fields,
    )
