"""The rows that certify a fit: checking that they are fresh, and scoring the model on them."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from starhull._runtime import InputError, StarhullWarning, option, warn
from starhull.fitting._graph import FitOutcome
from starhull.fitting._plan import CertifyingRows, FitPlan, with_warning
from starhull.fitting.selection._job import list_failures
from starhull.fitting.selection._selection import predict_non_members
from starhull.graph import texts_of, with_texts
from starhull.mixing import Assumptions
from starhull.model import (
    RowSample,
    ScoredRows,
    Status,
    TableModel,
    evaluate_predictions,
    has_enough_to_calibrate,
    parse_for_testing,
    read_test_set,
    recalibrate,
    score_rows,
    time_feature,
    with_units,
)
from starhull.tables import (
    Dataset,
    Table,
    TableRows,
    chance_of_repeat,
    count_distinct,
    hash_rows,
    share_beyond_chance,
    with_targets,
)

_CONFIDENCE = 0.95
_SECONDS_FOR_BOUNDS = 0.3  # Kept after the last refit, to compute the bounds and to save.


def check_test(table: Table, test: Table) -> None:
    """Refuses a test table that is the table to fit."""
    first, second = Path(table.label), Path(test.label)
    if test is table or (first.exists() and second.exists() and first.samefile(second)):
        raise InputError(
            f"{option('test')} is the table to fit, so its rows are not fresh. Use "
            f"{option('holdout')}."
        )


def read_certifying_rows(plan: FitPlan, rows: TableRows, *, is_holdout: bool) -> CertifyingRows:
    """Encodes the test rows. Those of a test table must not repeat the training rows."""
    schema = plan.training.schema
    test = read_test_set(rows, schema, plan.task, is_holdout)
    with warnings.catch_warnings():
        # A holdout's rare categories are unseen only by the luck of the draw, so no warning helps.
        if is_holdout:
            warnings.simplefilter("ignore", StarhullWarning)
        batches = list(schema.encode(test.rows.parsed))
    features = with_texts(np.concatenate(batches), texts_of(batches[-1]))
    hashes = hash_rows(features, plan.training.data.columns.is_text)
    if not is_holdout:
        _refuse_training_rows(plan, with_targets(hashes, test.target.y))
    times = features[:, time_feature(schema, plan.structure)]
    test = test._replace(target=with_units(plan.structure, test.target, hashes, times))
    return CertifyingRows(test, features)


def with_test_table(plan: FitPlan, test: Table, training_groups: set[str]) -> FitPlan:
    """Adds a test table's rows to the plan, with a warning if it shares groups with training."""
    schema, structure, options = plan.training.schema, plan.structure, plan.options
    with parse_for_testing(test, schema, structure, options.weight, options.max_weight) as rows:
        certifying = read_certifying_rows(plan, rows, is_holdout=False)
    groups = certifying.test.rows.groups
    names = set() if groups is None else {rows.group_names[int(g)] for g in np.unique(groups)}
    # Where entities have effects of their own, later rows of a fitted one are a use of the model.
    if structure.knows_entities or not (shared := training_groups & names - {""}):
        return replace(plan, certifying=certifying)
    flaw = (
        f"The test table shares {len(shared):,} of its values of {structure.group!r} with the "
        "table. If those are the same groups, its rows are not fresh and the bound does not hold."
    )
    return replace(with_warning(plan, flaw), certifying=certifying._replace(flaw=flaw))


def _refuse_training_rows(plan: FitPlan, hashes: np.ndarray) -> None:
    """Raises if more of these rows are training rows than chance would explain."""
    training_hashes, distinct = plan.row_hashes, count_distinct(hashes)[0]
    chance = chance_of_repeat(training_hashes, plan.training.data.target.groups)
    share = share_beyond_chance(
        float(np.isin(distinct, training_hashes).mean()), chance, len(distinct)
    )
    if np.array_equal(np.sort(hashes), np.sort(training_hashes)):
        share = 1.0
    if share:
        raise InputError(
            f"{share:.0%} of the rows of {option('test')} are also in the table to fit, so they "
            f"are not fresh. Remove them from one of the two, or use {option('holdout')}."
        )


def with_certificate(model: TableModel, outcome: FitOutcome, rows: CertifyingRows) -> TableModel:
    """Certifies `model` itself, against the candidates fitted on the same rows as its members."""
    plan, selection, effects = outcome.plan, outcome.selection, outcome.effects
    features, target = rows.features, rows.test.target
    for_learners = with_texts(features[:, plan.features_for_learners], texts_of(features))
    deadline = plan.deadline.earlier_by(_SECONDS_FOR_BOUNDS)
    test = Dataset(for_learners, target)
    others, failures = predict_non_members(test, outcome.cv, selection, deadline)
    if effects is not None:
        ids = np.asarray(features[:, effects.feature])
        others = {name: effects.apply(prediction, ids) for name, prediction in others.items()}
    errors = {name: f for name, f in failures.items() if f.status is Status.FAILED}
    if errors:
        warn(f"The certificate leaves out some candidates:\n{list_failures(errors)}")
    document = model.document
    members, mixture = document.predict_members(features), document.mixture()
    assumptions = Assumptions(
        flaw=rows.flaw,
        out_of_time=tuple(name for name in failures if name not in errors),
        failed=(*errors, *(line.name for line in model.summary.leaderboard if line.failure)),
    )
    predictions = members | others
    risks = np.where([name in predictions for name in mixture.names or ()], mixture.risks, np.inf)
    scored = ScoredRows(replace(mixture, risks=risks), predictions, target)
    evaluation = evaluate_predictions(
        scored, rows.test, document.task, document.summary, _CONFIDENCE, assumptions=assumptions
    )
    intervals = document.intervals
    if (rows.flaw is None or plan.structure.time) and has_enough_to_calibrate(plan.task, target):
        scores = score_rows(document, [(features, mixture.combine(members))], target)
        intervals = recalibrate(document, scores, target)
    diagnostics = replace(
        model.diagnostics,
        test=scored._replace(predictions=members),
        sample=RowSample.of(Dataset(features, target), keeps_rare=True),
    )
    return TableModel(replace(document, held_out=evaluation, intervals=intervals), diagnostics)
