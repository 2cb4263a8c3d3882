"""The certificate of a fit, from the rows that were kept from it."""

import numpy as np

from starhull._runtime import Deadline, warn
from starhull.automl._task import TableTask
from starhull.certificates import Assumptions
from starhull.data import Dataset
from starhull.model import Evaluation, ScoredRows, TableModel, evaluate_predictions
from starhull.selection import (
    OUT_OF_TIME,
    Failure,
    Job,
    Results,
    Runner,
    Selection,
    list_failures,
    predict_into,
)

_CONFIDENCE = 0.95
_SECONDS_TO_FINISH = 0.3  # For the bounds, and for saving.


def certify_fit(
    model: TableModel,
    task: TableTask,
    runner: Runner,
    results: Results,
    selection: Selection,
    deadline: Deadline,
) -> tuple[Evaluation, ScoredRows]:
    """Certify `model` itself, against the candidates fitted on the same rows as its members."""
    assert task.test is not None
    assert task.test_features is not None
    test = Dataset(task.test_features, task.test.target)
    others, failures = _predict_others(test, runner, results, selection, deadline)
    errors = {name: failure for name, failure in failures.items() if failure != OUT_OF_TIME}
    if errors:
        warn(f"The certificate leaves out some candidates:\n{list_failures(errors)}")
    members = model._predict_members(task.test_features)
    assumptions = Assumptions(
        out_of_time=tuple(name for name in failures if name not in errors),
        failed=(*errors, *(line.name for line in model.summary.leaderboard if line.failure)),
    )
    scored = ScoredRows(model._mixture()._among(members | others), members | others, test.target)
    found = evaluate_predictions(scored, task.test, model.summary, _CONFIDENCE, assumptions)
    return found, scored._replace(predictions=members)


def _predict_others(
    test: Dataset, runner: Runner, results: Results, selection: Selection, deadline: Deadline
) -> tuple[dict[str, np.ndarray], dict[str, Failure]]:
    """The predictions of the candidates that are not members, best first, and the failures.

    They are refitted without a validation set, so the test rows cannot tell them when to stop.
    """
    costs, objective = selection.held_out.costs(), selection.choose.objective
    jobs = [
        results.refit_job(
            line.name, deadline.earlier_by(_SECONDS_TO_FINISH + costs[line.name] * len(test))
        )
        for line in selection.leaderboard()
        if line.failure is None and line.name not in selection.models
    ]

    def may_start(job: Job) -> bool:
        return results.refit_seconds(job.name) <= job.budget.deadline.seconds_left

    predictions, failures = {}, {job.name: OUT_OF_TIME for job in jobs}
    for fit in runner.run(jobs, may_start):
        if fit.was_cut_short:
            continue
        failure = fit.failure or predict_into(
            fit, fit.model, fit.model.inputs(test), test.target, objective
        )
        if failure is None and fit.prediction is not None:
            predictions[fit.name] = objective.clip(fit.prediction)
            del failures[fit.name]
        elif failure is not None:
            failures[fit.name] = failure
    # Fits end in any order, which must not reach the certificate.
    return {job.name: predictions[job.name] for job in jobs if job.name in predictions}, failures
