"""The record of a choice that fits and blends both keep."""

from collections.abc import Iterable, Mapping
from typing import Any

from starhull.aggregation import Mixture
from starhull.data import Target
from starhull.losses import loss_name
from starhull.model import CandidateScore, Status, Summary, all_metrics, if_finite
from starhull.selection._honest import NestedValidation
from starhull.selection._jobs import Failure
from starhull.selection._selection import Entry


def summarize(
    mixture: Mixture,
    validation: NestedValidation,
    target: Target,
    leaderboard: Iterable[Entry],
    failures: Mapping[Any, Failure],
    *,
    lost_on_metric: bool,
    log_target: bool = False,
    **fields: Any,
) -> Summary:
    """Where the metric left the winner alone, the honest figures are the winner's."""
    honest, mixed, single = validation
    metrics, single_metrics = (
        all_metrics(prediction, target, log_target)
        for prediction in (single if lost_on_metric else mixed, single)
    )
    return Summary(
        loss=loss_name(mixture.loss),
        leaderboard=tuple(_line(entry, failures.get(entry.name)) for entry in leaderboard),
        selection_loss=float(mixture.risk),
        honest_loss=honest.best_risk if lost_on_metric else honest.risk,
        honest_single_loss=honest.best_risk,
        gain_standard_error=0.0 if lost_on_metric else if_finite(honest.gain_standard_error),
        constant_loss=honest.constant_risk,
        beats_constant=bool(honest.beats_constant),
        metrics=metrics,
        single_metrics=single_metrics,
        lost_on_metric=lost_on_metric,
        log_target=log_target,
        **fields,
    )


def _line(entry: Entry, failure: Failure | None) -> CandidateScore:
    status = Status.OK if failure is None else failure.status
    return CandidateScore(
        name=entry.name,
        loss=if_finite(entry.loss),
        weight=entry.weight,
        fit_seconds=entry.fit_time,
        predict_seconds=entry.predict_time,
        failure=entry.failure,
        was_stopped=status not in (Status.OK, Status.FAILED),
        status=status.value,
    )
