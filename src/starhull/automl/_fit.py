"""From a table to a mixture: read, cross-validate, choose, export."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from starhull._runtime import Clock, InputError, ModelFileError
from starhull.aggregation import OverBudgetError
from starhull.automl._certify import certify_fit
from starhull.automl._findings import fit_findings
from starhull.automl._metrics import Metric
from starhull.automl._mix import fit_star
from starhull.automl._options import FitOptions
from starhull.automl._problem import Problem, read_problem
from starhull.automl._race import is_by_design
from starhull.automl._unsavable import UnsavableModel
from starhull.automl._workers import count_workers, one_thread_per_fit
from starhull.convert import export
from starhull.estimators import StarClassifier, StarRegressor
from starhull.losses import Loss, loss_name
from starhull.model import CandidateScore, Scoring, Summary, TableModel, if_finite
from starhull.selection import OnProgress, Runner
from starhull.tables import open_table


def fit_table(
    table: Any,
    target: str,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    log_target: bool = False,
    estimators: list[tuple[str, Any]] | None = None,
    loss: str | Loss | None = None,
    metric: str | None = None,
    max_models: int | None = 2,
    latency_budget: float | None = None,
    holdout: float | None = None,
    test: Any = None,
    target_range: tuple[float, float] | None = None,
    time_limit: float | None = None,
    cache: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> TableModel:
    """Cross-validate a portfolio on a table, and keep the winner and its best partner.

    Parameters
    ----------
    table : path or data frame
        A CSV, TSV, Parquet or xlsx file, or a pandas or polars frame.
    target : str
        The column to predict.
    task : {"classification", "regression"}, optional
        Inferred from the target by default.
    drop : sequence of str
        Columns to leave out.
    weight : str, optional
        A column of row weights, for the fits and every score. A weight of 0 deletes its row.
    group : str, optional
        A column that names related rows, such as a customer's. No group is on both sides of a
        split, and groups are the units of the standard error and of certificates.
    time : str, optional
        A column of dates or numbers. Every split trains on earlier rows than it predicts, and
        certificates become heuristics. Unlike `weight` and `group` it is also a feature.
    log_target : bool, default=False
        Fit and score the logarithm of a positive target. Predictions are in the target's units:
        geometric means, under the squared error.
    estimators : list of (str, estimator), optional
        Candidates to use in place of the portfolio. They get a float matrix with one column for
        each of `schema.features`: numbers, codes of categories, and NaN for missing values.
        Classes arrive as their indices. If the model file cannot hold a member, the model still
        predicts, and `save` names the part.
    loss : str or starhull.losses.Loss, optional
        One that takes probabilities or means. By default "log_loss" or "squared_error". For
        regression, a quantile loss or your own needs `estimators` that fit it.
    metric : str, optional
        "roc_auc", "average_precision", "accuracy", "balanced_accuracy", "rmse" or "mae". If the
        mixture loses to the winner on it, the winner is kept alone.
    max_models : int or None, default=2
        The most members. 1 is plain selection, and None the best convex combination.
    latency_budget : float, optional
        The most seconds a row that the members may take together, as measured on the folds.
    holdout : float, optional
        The fraction to keep from the fit, and to certify the model on: of rows or groups drawn at
        random or, with `time`, of the latest rows.
    test : path or data frame, optional
        Other rows to certify the model on, in place of `holdout`.
    target_range : (float, float), optional
        For regression, a range that no target can leave. Members are clipped to it, which makes
        a certificate finite-sample.
    time_limit : float, optional
        Seconds for the whole call. Candidates that would not end in time are left out.
    cache : path, optional
        A folder that keeps each finished fit, so that a rerun repeats none.
    n_jobs : int, optional
        Fits to run at once; by default one for each core. The model does not depend on it, unless
        there is a time limit or a latency budget.
    random_state : int, default=0
        Seeds the held-out rows, the folds and the portfolio. Your `estimators` keep their own.
    sheet, encoding, decimal, date_order : str, optional
        How to read a file that leaves them open: a workbook's sheet, an encoding other than
        UTF-8, "." or ",", and "dmy" or "mdy".

    Returns
    -------
    TableModel
        It has `predict`, `evaluate`, `save`, `schema`, `summary` and `held_out`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"hours": range(30), "passed": ["no"] * 15 + ["yes"] * 15})
    >>> model = fit_table(table, target="passed", time_limit=1)
    >>> model.predict(pd.DataFrame({"hours": [3, 26]}))["prediction"].tolist()
    ['no', 'yes']
    """
    clock = None if time_limit is None else Clock(time_limit)
    options = FitOptions.pick(locals(), seed=random_state)
    read = partial(
        open_table, sheet=sheet, encoding=encoding, decimal=decimal, date_order=date_order
    )
    opened = read(table)
    fresh = None if test is None else opened if test is table else read(test)
    return fit_problem(read_problem(opened, fresh, options), options)


def fit_problem(
    problem: Problem, options: FitOptions, on_progress: OnProgress = None
) -> TableModel:
    """`fit_table` for a table that has been read."""
    data, schema = problem.data, problem.data.schema
    # Encoded now, so that a fault in these rows costs no fitting.
    X_fresh = None if problem.fresh is None else np.concatenate(list(problem.fresh.batches()))
    star = _make_star(problem, options)
    runner = Runner(
        n_jobs=star.n_jobs,
        cache=options.cache,
        time_limit=None if options.clock is None else max(options.clock.left, 1e-3),
        on_progress=on_progress,
    )
    try:
        with one_thread_per_fit():
            notes = fit_star(
                star,
                data.X,
                data.y,
                sample_weight=problem.rows.weights,
                groups=problem.rows.groups,
                n_categories=[len(feature.categories or ()) for feature in schema.features],
                runner=runner,
                seed=options.seed,
                will_certify=X_fresh is not None,
            )
    except OverBudgetError as error:  # Our unit is one in Python and another in the command.
        raise InputError(
            f"No candidate fits the latency budget: the cheapest takes {1e6 * error.cheapest:.3g} "
            f"microseconds ({error.cheapest:.3g} seconds) a row. Raise the budget."
        ) from None

    summary = _summarise(star, problem, options, notes)
    try:
        model = TableModel(schema, export(star, data.X), summary)
    except ModelFileError as error:
        model = UnsavableModel(schema, star, summary, str(error))
    model._score_by(
        Scoring(
            members=tuple(star.mixture_.members),
            winner=star.mixture_.best,
            loss=problem.loss,
            target_range=getattr(star, "target_range", None),
        )
    )
    model._findings = fit_findings(star, problem, X_fresh)
    if X_fresh is not None:
        with one_thread_per_fit():
            model._keep(certify_fit(model, star, problem, X_fresh, runner))
    return model


def _make_star(problem: Problem, options: FitOptions) -> Any:
    classify = problem.data.schema.classes is not None
    metric = None if options.metric is None else Metric.suited(options.metric, classify)
    star = (StarClassifier if classify else StarRegressor)(
        options.estimators,  # type: ignore[arg-type]
        loss=problem.loss,
        scoring=metric and partial(metric.score, log_target=options.log_target),
        cv=problem.splits,
        max_models=options.max_models,
        latency_budget=options.latency_budget,
        cache=options.cache,
        n_jobs=count_workers(options.n_jobs, problem.data.X.size, options.clock),
        keep_predictions=True,
    )
    if (ends := problem.target_range) is not None:
        star.set_params(target_range=tuple(np.log(ends).tolist()) if options.log_target else ends)
    return star


def _summarise(star: Any, problem: Problem, options: FitOptions, notes: list[str]) -> Summary:
    honest, ruling = star.honest_, star.leaderboard_._ruling
    is_vetoed = ruling is not None and not ruling.is_allowed
    return Summary(
        n_rows=len(problem.data.y),
        n_folds=len(problem.splits),
        seed=options.seed,
        notes=(*problem.data.notes, *notes),
        loss=loss_name(star.mixture_.loss),
        leaderboard=tuple(
            CandidateScore(
                name=entry.name,
                loss=if_finite(entry.loss),
                weight=entry.weight,
                fit_seconds=entry.fit_time,
                predict_seconds=entry.predict_time,
                failure=entry.failure,
                was_stopped=entry.failure is not None and is_by_design(entry.failure),
            )
            for entry in star.leaderboard_
        ),
        selection_loss=float(star.mixture_.risk),
        honest_loss=honest.best_risk if is_vetoed else honest.risk,
        honest_single_loss=honest.best_risk,
        gain_standard_error=0.0 if is_vetoed else if_finite(honest.gain_standard_error),
        constant_loss=honest.constant_risk,
        beats_constant=bool(honest.beats_constant),
        weight=options.weight,
        group=options.group,
        time=options.time,
        log_target=bool(options.log_target),
        target_range=problem.target_range,
        metric=options.metric,
        lost_on_metric=is_vetoed,
        latency=float(star.mixture_.cost),
        latency_budget=options.latency_budget and if_finite(float(options.latency_budget)),
    )
