"""Choosing the mixture from the out-of-fold predictions, and refitting its members."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from math import inf
from typing import Any

import numpy as np

from starhull._runtime import Deadline, InputError
from starhull.fitting.selection._choice import Chooser, HonestEstimate, NestedValidation
from starhull.fitting.selection._fitting import (
    OUT_OF_TIME,
    Failure,
    Fit,
    Job,
    list_failures,
    predict_into,
)
from starhull.fitting.selection._results import HeldOut, Results
from starhull.losses import Target
from starhull.mixing import Frontier, Mixture
from starhull.model import Diagnostics, ScoredRows
from starhull.tables import Dataset, as_codes, standard_error

_MAX_NESTED_FOLDS = 10  # Each costs one more choice of a mixture.
_N_PERIODS = 20  # Rows that are near in time err together, so each such stretch counts once.
# Given a mixture and the predictions that chose it, returns what may be served in its place.
Guard = Callable[[Mixture, Mapping[Any, np.ndarray], Chooser], Mixture]


@dataclass(frozen=True, eq=False)
class Selection:
    """What was chosen, and from what. A blend of prediction files has no models.

    Attributes
    ----------
    target : Target
        With an entry for each of `held_out`.
    failures : dict of name to Failure
        Why candidates were left out, in cross-validation or in their refit.
    models : dict of name to Model
        The members, fitted on all rows, in the order of `mixture.members`.
    cut_short : list
        The members whose refit the deadline ended early.
    not_refitted : list
        The members that are instead the models that were validated, on the only split.
    honest_predictions : dict of name to ndarray
        What `validate` scores, for candidates whose stage was chosen on the held-out entries.
    latencies : dict of name to float
        The seconds for one record at a time, of the candidates that were timed so.
    """

    mixture: Mixture
    held_out: HeldOut
    target: Target
    choose: Chooser
    failures: dict[Any, Failure] = field(default_factory=dict)
    models: dict[Any, Any] = field(default_factory=dict)
    cut_short: list[Any] = field(default_factory=list)
    not_refitted: list[Any] = field(default_factory=list)
    honest_predictions: dict[Any, np.ndarray] = field(default_factory=dict)
    latencies: dict[Any, float] = field(default_factory=dict)

    @property
    def predictions(self) -> dict[Any, np.ndarray]:
        """The out-of-fold predictions of the candidates that could be chosen."""
        return {n: p for n, p in self.held_out.predictions.items() if n not in self.failures}

    @property
    def units(self) -> np.ndarray:
        """For each entry, the independent unit that it belongs to: its group, period or row."""
        target, splits = self.target, self.held_out.splits
        if target.groups is not None or target.time is None:
            return self.held_out.rows if target.groups is None else target.groups
        ranks = np.searchsorted(np.sort(target.time), target.time)
        periods = splits * _N_PERIODS + ranks * _N_PERIODS // len(ranks)
        return periods if len(np.unique(periods)) > 2 else self.held_out.rows

    def validate(self) -> NestedValidation:
        """Cross-validates the choice itself."""
        predictions, target, units, choose = self.predictions, self.target, self.units, self.choose
        to_score = predictions | self.honest_predictions

        def losses(prediction: np.ndarray) -> np.ndarray:
            return choose.objective.row_losses(prediction, target.y)

        weights = target.weights / target.weights.sum()
        # Rows of weight 0 keep the constant, so that their losses are finite.
        mixed = target.repeat(target.best_constant(choose.objective))
        single, constant_losses = mixed.copy(), losses(mixed)
        constant_risk = float(weights @ constant_losses)
        counted = np.flatnonzero(weights)
        _, first_entry, unit = np.unique(units[counted], return_index=True, return_inverse=True)
        if len(first_entry) < 2:
            return NestedValidation(HonestEstimate(constant_risk=constant_risk), mixed, single, 0)
        fold = _assign_folds(self.held_out.splits[counted][first_entry])[unit]
        n_folds, winners = int(fold.max()) + 1, set()
        for number in range(n_folds):
            scored = counted[fold == number]
            # A weight of 0 hides a row from the choice without copying the predictions.
            hiding = target.weights.copy()
            hiding[scored] = 0
            mixture = choose(predictions, replace(target, sample_weight=hiding))
            chosen = {name: to_score[name][scored] for name in (*mixture.members, mixture.best)}
            mixed[scored] = mixture.combine(chosen)
            single[scored] = choose.objective.clip(chosen[mixture.best])
            winners.add(mixture.best)

        def std_error(differences: np.ndarray) -> float:
            """Of the weighted mean. A unit counts once, however often it was held out."""
            return standard_error(differences[counted], weights[counted], unit)

        mixed_losses, single_losses = losses(mixed), losses(single)
        risk, best_risk = float(weights @ mixed_losses), float(weights @ single_losses)
        # In a close race each fold's winner did badly on that fold, which inflates the gain by an
        # amount that paired differences do not show. Two standard errors must cover it.
        inflation = 0.0
        if len(winners) > 1:
            each_winner = (losses(to_score[name])[counted] for name in winners)
            inflation = best_risk - min(weights[counted] @ losses for losses in each_winner)
        # The second term keeps rounding from passing for skill if a candidate is itself constant.
        margin = 2 * std_error(constant_losses - mixed_losses) + 1e-9 * abs(constant_risk)
        gain_error = np.hypot(std_error(single_losses - mixed_losses), inflation / 2)
        estimate = HonestEstimate(
            risk=risk,
            best_risk=best_risk,
            gain_standard_error=float(gain_error),
            constant_risk=constant_risk,
            beats_constant=constant_risk - risk > margin,
        )
        return NestedValidation(estimate, mixed, single, n_folds)

    def ranking(self) -> dict[Any, float]:
        """Each candidate's mean loss, lowest first. It is infinite for one that was left out."""
        risks = zip(self.mixture.names or (), self.mixture.risks.tolist(), strict=True)
        return dict(sorted(risks, key=lambda pair: pair[1]))

    def diagnostics(self) -> Diagnostics:
        """What plots need. Nothing is computed until a plot asks for it."""
        predictions, target, choose = self.predictions, self.target, self.choose

        def frontier_on(entries: np.ndarray) -> Frontier:
            sampled = {name: values[entries] for name, values in predictions.items()}
            return choose.frontier(sampled, target.take(entries))

        chosen_on = ScoredRows(self.mixture, self.held_out.predictions, target)
        return Diagnostics(out_of_fold=chosen_on, costs=choose.costs, frontier=frontier_on)


def _assign_folds(first_split: np.ndarray) -> np.ndarray:
    """Each unit's fold, from the first split that held it out.

    All of a unit's entries share its fold, so overlapping splits cannot leak it into the choice.
    """
    fold = as_codes(first_split)
    if not fold.any():  # One split only: give its units to the folds in turn.
        fold = np.arange(len(fold))
    return fold % _MAX_NESTED_FOLDS


def select(
    results: Results,
    choose: Chooser,
    deadline: Deadline,
    guard: Guard | None = None,
    fitted: Mapping[Any, Any] = {},
    first: Any = None,
) -> Selection:
    """A member whose refit fails is left out, and the choice is made again.

    `fitted` holds the models that need no refit. Ties go to `first`, and then by order of entry.
    """
    held_out, target, failures = results.held_out(), results.validation_target(), results.left_out()
    firsts = {name: fits[0] for name, fits in results.fits.items() if 0 in fits}
    latencies = {name: fit.latency for name, fit in firsts.items() if fit.latency is not None}
    choose = replace(choose, costs=choose.costs or held_out.costs() | latencies)
    names, models, cut_short = list(results.fits), dict(fitted), []
    predictions = dict(sorted(held_out.predictions.items(), key=lambda pair: pair[0] != first))
    while usable := {name: p for name, p in predictions.items() if name not in failures}:
        mixture = choose(usable, target)
        mixture = mixture if guard is None else guard(mixture, usable, choose)
        waiting = [name for name in names if name in mixture.members and name not in models]
        jobs = [results.refit_job(name, deadline) for name in waiting]
        stand_ins = {n: model for n in waiting if (model := results.validated_model(n)) is not None}
        models |= stand_ins
        for fit in results.runner.run(jobs, results.is_worth_refitting if stand_ins else None):
            if fit.name in stand_ins and (fit.was_cut_short or fit.failure == OUT_OF_TIME):
                continue
            models.pop(fit.name, None)
            if fit.failure is None:
                models[fit.name] = fit.model
                cut_short += [fit.name] * fit.was_cut_short
            else:
                detail = f"{fit.failure} (when refitted on all rows)"
                failures[fit.name] = fit.failure._replace(detail=detail)
        if models.keys() >= set(mixture.members):
            break
    else:
        # Data of the wrong type raises what any one of the candidates would have raised.
        is_wrong_type = all(failure.is_type_error for failure in failures.values())
        raise (TypeError if is_wrong_type else InputError)(
            f"Every candidate failed; fix the data or a candidate.\n{list_failures(failures)}"
        )
    risks, members = dict(zip(usable, mixture.risks, strict=True)), mixture.members
    mixture = replace(
        mixture,
        names=names,
        risks=np.array([risks.get(name, inf) for name in names]),
        classes=target.classes,
        chosen_on="same" if len(results.splits) == 1 else "out-of-fold",
    )
    return Selection(
        mixture,
        replace(held_out, predictions=predictions),
        target,
        choose,
        failures={name: failures[name] for name in names if name in failures},
        models={name: models[name] for name in members},
        cut_short=[name for name in members if name in cut_short],
        not_refitted=[name for name in members if models[name] is results.validated_model(name)],
        honest_predictions=results.honest_predictions,
        latencies=latencies,
    )


def predict_non_members(
    test: Dataset, results: Results, selection: Selection, deadline: Deadline
) -> tuple[dict[str, np.ndarray], dict[str, Failure]]:
    """The test predictions of the candidates that were not chosen, best first, and the failures.

    They are refitted if the members were. That is without a validation set, so the test rows
    cannot tell them when to stop.
    """
    costs, objective = selection.held_out.costs() | selection.latencies, selection.choose.objective
    jobs = [
        results.refit_job(name, deadline.earlier_by(costs[name] * len(test)))
        for name in selection.ranking()
        if name not in selection.failures and name not in selection.models
    ]

    def may_start(job: Job) -> bool:
        return results.refit_seconds(job.name) <= job.budget.deadline.seconds_left

    predictions, failures = {}, {job.name: OUT_OF_TIME for job in jobs}
    validated = (Fit(job.name, 0, model=results.validated_model(job.name)) for job in jobs)
    in_time = takewhile(lambda _: deadline.seconds_left > 0, validated)
    for fit in in_time if selection.not_refitted else results.runner.run(jobs, may_start):
        if fit.was_cut_short:
            continue
        X = fit.model and fit.model.inputs(test)
        if failure := fit.failure or predict_into(fit, fit.model, X, test.target, objective):
            failures[fit.name] = failure
        elif fit.prediction is not None:
            predictions[fit.name] = objective.clip(fit.prediction)
            del failures[fit.name]
    # Fits end in any order, which must not reach the certificate.
    return {job.name: predictions[job.name] for job in jobs if job.name in predictions}, failures
