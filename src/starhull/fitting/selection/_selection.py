"""Choosing the mixture from the out-of-fold predictions, and refitting its members."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from math import inf
from typing import Any

import numpy as np

from starhull._runtime import Deadline, InputError
from starhull.fitting.learners._bag import Bag
from starhull.fitting.selection._bagging import BAG, refit_apart
from starhull.fitting.selection._choice import Chooser, HonestEstimate, NestedValidation
from starhull.fitting.selection._cross_validation import CrossValidation, HeldOut
from starhull.fitting.selection._job import (
    OUT_OF_TIME,
    Failure,
    Job,
    JobResult,
    list_failures,
    predict_into,
)
from starhull.losses import Target
from starhull.mixing import Frontier, Mixture
from starhull.model import Diagnostics, ScoredRows
from starhull.tables import N_PERIODS, Dataset, as_codes, periods_of, standard_error

_MAX_NESTED_FOLDS = 10  # Each costs one more choice of a mixture.
# A guard takes a mixture and the predictions that chose it, and returns the mixture to serve.
Guard = Callable[[Mixture, Mapping[Any, np.ndarray], Chooser], Mixture]


@dataclass(frozen=True, eq=False)
class Selection:
    """What was chosen, and from what. A blend of prediction files has no models.

    Attributes
    ----------
    target : Target
        With an entry for each of `out_of_fold`.
    failures : dict of name to Failure
        Why candidates were left out, in cross-validation or in their refit.
    models : dict of name to Model
        The members, fitted on all rows, in the order of `mixture.members`.
    cut_short : list
        The members whose refit the deadline ended early.
    not_refitted : list
        The members that are instead the models that were validated, on the only split.
    honest_predictions : dict of name to ndarray
        What `validate` scores, for candidates whose stage was chosen on the out-of-fold entries.
    latencies : dict of name to float
        The seconds for one record at a time, of the candidates that were timed that way.
    """

    mixture: Mixture
    out_of_fold: HeldOut
    target: Target
    chooser: Chooser
    failures: dict[Any, Failure] = field(default_factory=dict)
    models: dict[Any, Any] = field(default_factory=dict)
    cut_short: list[Any] = field(default_factory=list)
    not_refitted: list[Any] = field(default_factory=list)
    honest_predictions: dict[Any, np.ndarray] = field(default_factory=dict)
    latencies: dict[Any, float] = field(default_factory=dict)

    @property
    def predictions(self) -> dict[Any, np.ndarray]:
        """The out-of-fold predictions of the candidates that could be chosen."""
        return {n: p for n, p in self.out_of_fold.predictions.items() if n not in self.failures}

    @property
    def units(self) -> np.ndarray:
        """For each entry, the independent unit that it belongs to: its group, period or row."""
        target, splits = self.target, self.out_of_fold.splits
        if target.groups is not None or target.time is None:
            return self.out_of_fold.rows if target.groups is None else target.groups
        periods = splits * N_PERIODS + periods_of(target.time)
        return periods if len(np.unique(periods)) > 2 else self.out_of_fold.rows

    @property
    def target_with_units(self) -> Target:
        """With the `units` as its groups, unless those are the rows."""
        is_by_row = self.target.groups is None and self.target.time is None
        return self.target if is_by_row else replace(self.target, groups=self.units)

    def validate(self) -> NestedValidation:
        """Cross-validates the choice itself."""
        predictions, target, units, chooser = (
            self.predictions,
            self.target,
            self.units,
            self.chooser,
        )
        to_score = predictions | self.honest_predictions

        def losses(prediction: np.ndarray) -> np.ndarray:
            return chooser.objective.row_losses(prediction, target.y)

        weights = target.weights / target.weights.sum()
        # Rows of weight 0 keep the constant, so that their losses are finite.
        mixed = target.repeat(target.best_constant(chooser.objective))
        single, constant_losses = mixed.copy(), losses(mixed)
        constant_risk = float(weights @ constant_losses)
        counted = np.flatnonzero(weights)
        _, first_entry, unit = np.unique(units[counted], return_index=True, return_inverse=True)
        if len(first_entry) < 2:
            return NestedValidation(HonestEstimate(constant_risk=constant_risk), mixed, single, 0)
        fold = _assign_folds(self.out_of_fold.splits[counted][first_entry])[unit]
        n_folds, winners = int(fold.max()) + 1, set()
        for number in range(n_folds):
            scored = counted[fold == number]
            # A weight of 0 hides a row from the choice without copying the predictions.
            hiding = target.weights.copy()
            hiding[scored] = 0
            mixture = chooser(predictions, replace(target, sample_weight=hiding))
            chosen = {name: to_score[name][scored] for name in (*mixture.members, mixture.best)}
            mixed[scored] = mixture.combine(chosen)
            single[scored] = chooser.objective.clip(chosen[mixture.best])
            winners.add(mixture.best)

        def std_error(differences: np.ndarray) -> float:
            """The standard error of the weighted mean. A unit counts once, however many rows."""
            return standard_error(differences[counted], weights[counted], unit)

        mixed_losses, single_losses = losses(mixed), losses(single)
        risk, best_risk = float(weights @ mixed_losses), float(weights @ single_losses)
        # In a close race each fold's winner did badly on that fold, which inflates the gain by an
        # amount that paired differences do not show. Two standard errors must cover it.
        inflation = 0.0
        if len(winners) > 1:
            winners_losses = (losses(to_score[name])[counted] for name in winners)
            inflation = best_risk - min(weights[counted] @ values for values in winners_losses)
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
        """Gathers what plots need. Nothing is computed until a plot asks for it."""
        predictions, target, chooser = self.predictions, self.target, self.chooser

        def frontier_on(entries: np.ndarray) -> Frontier:
            sampled = {name: values[entries] for name, values in predictions.items()}
            return chooser.frontier(sampled, target.take(entries))

        chosen_on = ScoredRows(self.mixture, self.out_of_fold.predictions, target)
        return Diagnostics(out_of_fold=chosen_on, costs=chooser.costs, frontier=frontier_on)


def _assign_folds(first_split: np.ndarray) -> np.ndarray:
    """Gives each unit a fold, from the first split that validated on it.

    All of a unit's entries share its fold, so overlapping splits cannot leak it into the choice.
    """
    fold = as_codes(first_split)
    if not fold.any():  # One split only: give its units to the folds in turn.
        fold = np.arange(len(fold))
    return fold % _MAX_NESTED_FOLDS


def choose_and_refit(
    cv: CrossValidation,
    chooser: Chooser,
    deadline: Deadline,
    *,
    guard: Guard | None = None,
    ready_models: Mapping[Any, Any] = {},
    wins_ties: Any = None,
) -> Selection:
    """Chooses the mixture and refits its members. If a refit fails, it chooses again without it.

    The `ready_models` need no refit. A tie goes to `wins_ties`, and then by order of entry.
    """
    out_of_fold, target, failures = cv.out_of_fold(), cv.validation_target(), cv.left_out()
    first_fits = {name: fits[0] for name, fits in cv.fits.items() if 0 in fits}
    latencies = {name: fit.latency for name, fit in first_fits.items() if fit.latency is not None}
    chooser = replace(chooser, costs=chooser.costs or out_of_fold.costs() | latencies)
    names, models, cut_short = list(cv.fits), dict(ready_models), set()
    predictions = dict(
        sorted(out_of_fold.predictions.items(), key=lambda pair: pair[0] != wins_ties)
    )
    while usable := {name: p for name, p in predictions.items() if name not in failures}:
        mixture = chooser(usable, target)
        mixture = mixture if guard is None else guard(mixture, usable, chooser)
        waiting = [name for name in names if name in mixture.members and name not in models]
        for fit in _refit(cv, waiting, deadline):
            if fit.failure is not None:
                detail = f"{fit.failure} (when refitted on all rows)"
                failures[fit.name] = fit.failure._replace(detail=detail)
                continue
            models[fit.name] = fit.model
            if fit.was_cut_short:
                cut_short.add(fit.name)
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
        chosen_on="same" if len(cv.splits) == 1 else "out-of-fold",
    )
    return Selection(
        mixture=mixture,
        out_of_fold=replace(out_of_fold, predictions=predictions),
        target=target,
        chooser=chooser,
        failures={name: failures[name] for name in names if name in failures},
        models={name: models[name] for name in members},
        cut_short=[name for name in members if name in cut_short],
        not_refitted=[name for name in members if models[name] is cv.validated_model(name)],
        honest_predictions=cv.honest_predictions,
        latencies=latencies,
    )


def _refit(cv: CrossValidation, names: list[Any], deadline: Deadline) -> list[JobResult]:
    """Fits these on all rows. If time is too short, a validated model that was kept stands in."""
    has_bag = BAG in names and isinstance(cv.runner.learners[BAG], Bag)
    if has_bag and not deadline.is_set and cv.gains_from_refit:
        return refit_apart(cv, [name for name in names if name != BAG])
    fits = {
        name: JobResult(name, split=0, model=model)
        for name in names
        if (model := cv.validated_model(name)) is not None
    }
    jobs = [cv.refit_job(name, deadline) for name in names]
    for fit in cv.runner.run(jobs, may_start=cv.is_worth_refitting if fits else None):
        is_late = fit.was_cut_short or fit.failure == OUT_OF_TIME
        if not (is_late and fit.name in fits):
            fits[fit.name] = fit
    return list(fits.values())


def predict_non_members(
    test: Dataset, cv: CrossValidation, selection: Selection, deadline: Deadline
) -> tuple[dict[str, np.ndarray], dict[str, Failure]]:
    """Returns the test predictions of the candidates not chosen, best first, and the failures.

    They are refitted if the members were. A refit has no validation set, so the test rows cannot
    tell it when to stop.
    """
    costs, objective = (
        selection.out_of_fold.costs() | selection.latencies,
        selection.chooser.objective,
    )
    jobs = [
        cv.refit_job(name, deadline.earlier_by(costs[name] * len(test)))
        for name in selection.ranking()
        if name not in selection.failures and name not in selection.models
    ]

    def may_start(job: Job) -> bool:
        return cv.refit_seconds(job.name) <= job.budget.deadline.seconds_left

    predictions, failures = {}, {job.name: OUT_OF_TIME for job in jobs}
    validated = (JobResult(job.name, split=0, model=cv.validated_model(job.name)) for job in jobs)
    in_time = takewhile(lambda _: deadline.seconds_left > 0, validated)
    for fit in in_time if selection.not_refitted else cv.runner.run(jobs, may_start):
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
