"""`fit_table`: from a table and its options to a model."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from functools import partial
from typing import Any

from starhull._runtime import Deadline, check_outputs
from starhull.fitting._fit import fit_task
from starhull.fitting._options import FitOptions, check_columns
from starhull.fitting._reading import read_task
from starhull.fitting._scheduler import fitting_on
from starhull.fitting.selection._runner import OnProgress
from starhull.losses import Loss
from starhull.model import TableModel
from starhull.tables import (
    Roles,
    TrainingTable,
    as_header,
    as_headers,
    open_table,
    out_of_fold_kind,
)

# Called with the table once it is read. The fit runs in its context, which may yield a callback.
Watch = Callable[[TrainingTable], AbstractContextManager[OnProgress]]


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
    extra_estimators: list[tuple[str, Any]] | None = None,
    save_predictions: str | os.PathLike[str] | None = None,
    max_weight: float | None = None,
    categorical: Sequence[str] = (),
    text: Sequence[str] = (),
    exposure: str | None = None,
    increasing: Sequence[str] = (),
    decreasing: Sequence[str] = (),
    family: str | None = None,
    positive: Any = None,
    false_positive_cost: float | None = None,
    false_negative_cost: float | None = None,
    background_rows: int = 64,
    independent: bool = False,
    keep_rows: bool = False,
    force: bool = False,
    missing: str | Sequence[str] = (),
    header: int | None = None,
    scheduler: str | None = None,
    insecure: bool = False,
    _watch: Watch = lambda _: nullcontext(),
) -> TableModel:
    """Cross-validate a portfolio on a table, and keep the winner and its best partner.

    Parameters
    ----------
    table : path or data frame
        A CSV, TSV, Parquet or xlsx file, a folder of Parquet files, "-" for standard input, or a
        pandas or polars frame.
    target : str
        The column to predict.
    task : {"classification", "regression"}, optional
        Inferred from the target by default. Up to ten whole numbers are classes, unless they tail
        off as counts do.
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
        geometric means, under the squared error. A `mean` column beside them adds up to totals.
    estimators : list of (str, estimator), optional
        Candidates to use in place of the portfolio. They get a float matrix of numbers, codes of
        categories, and NaN for missing values. Text and columns of over 250 categories are replaced
        by encodings, at the end. Classes arrive as their indices. If the model file cannot hold
        one, a warning says so before any fitting. Should it be chosen, the model still predicts,
        but `save` refuses.
    loss : str or starhull.losses.Loss, optional
        One that takes probabilities or means. By default "log_loss" or "squared_error". For
        regression, a loss of your own needs `estimators` that fit it. "huber" takes its threshold
        from the targets, and "huber:2.5" sets it.
    metric : str, optional
        Such as "roc_auc", "accuracy" or "mae". If the mixture loses to the winner on it, over all
        the out-of-fold predictions together, the winner is kept alone.
    max_models : int or None, default=2
        The most members. 1 is plain selection, and None the best convex combination.
    latency_budget : float, optional
        The most seconds that `predict_one` may spend in the members together.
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
        UTF-8, "." or ",", and "dmy", "mdy" or "ymd".
    extra_estimators : list of (str, estimator), optional
        Your own candidates, to race beside the portfolio. They get what `estimators` get.
    save_predictions : path, optional
        A CSV, Parquet or xlsx file for each candidate's out-of-fold predictions, with each row's
        fold and target. `starhull blend` reads it.
    max_weight : float, optional
        A weight that no row can exceed, now or later. Without it, certificates are about weights
        capped at the largest that was fitted.
    categorical : sequence of str
        Columns to read as categories, such as ids that are numbers.
    text : sequence of str
        Columns to read as free text. Most are found without this.
    exposure : str, optional
        A column, such as years insured, that multiplies the predicted mean. The default loss is
        then "poisson", unless a target is negative.
    increasing, decreasing : sequence of str
        Columns with which the prediction may only rise, or only fall. For two classes that is the
        probability of `positive`. Learners that cannot promise it are left out.
    family : {"linear", "additive"}, optional
        Ship one model of this kind, whose coefficients or curves are in `summary`.
    false_positive_cost, false_negative_cost : float, optional
        What each error costs; one that is left out costs 1. The threshold with the least cost is
        then chosen out of fold, and saved for `predict` and `evaluate`.
    positive : label, optional
        The class that costs, thresholds, monotone columns, metrics and explanations are about. The
        first three need it, unless the labels are 0 and 1, false and true, no and yes, or ordered.
    background_rows : int, default=64
        How many rows the model keeps for `explain` to compare with. They are made up to resemble
        the table. With 0 it keeps none, and `explain` needs a `background`.
    independent : bool, default=False
        Take the rows as independent, as for a test set that is drawn at random. By default, with no
        `group` or `time`, the fit looks for copies, repeated entities and an order in time, and
        validates by those that change the score.
    keep_rows : bool, default=False
        Let the model hold real training rows, and names and words that occur once. Its file and its
        exports are then as private as the table.
    force : bool, default=False
        Let `save_predictions` replace a file of another kind. It never replaces an input table.
    missing : str or sequence of str
        Marks that stand for a blank in every column, such as -200 or "?". The model keeps them.
        A target that seems to hold one is refused, unless it is named here, or "" is.
    header : int, optional
        The line or row of a file that holds the headers, from 1. By default it is found.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the fits. Unless it is on this
        machine's loopback, it must start with "tls://".
    insecure : bool, default=False
        Allow any `scheduler`, though the table then crosses the network without encryption.

    Returns
    -------
    TableModel
        It has `predict`, `explain`, `evaluate`, `monitor`, `save`, `summary` and `held_out`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"hours": range(30), "passed": ["no"] * 15 + ["yes"] * 15})
    >>> model = fit_table(table, target="passed")
    >>> model.predict(pd.DataFrame({"hours": [3, 26]}))["prediction"].tolist()
    ['no', 'yes']
    """
    target, weight, group, time, exposure = map(as_header, (target, weight, group, time, exposure))
    given: dict[str, Any] = locals() | {"log_target": bool(log_target)}
    given |= {"deadline": Deadline.from_time_limit(time_limit), "roles": Roles(weight, group, time)}
    options = FitOptions(**{field.name: given[field.name] for field in fields(FitOptions)})
    check_columns(target, options.roles)
    check_outputs(
        [table, test], force, save_predictions=(save_predictions, out_of_fold_kind(target))
    )
    read = partial(
        open_table,
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
        missing=missing,
        header=header,
    )
    with fitting_on(scheduler, insecure):
        opened = read(table)
        test_table = None if test is None else opened if test is table else read(test)
        found = read_task(opened, target, task, as_headers(drop), holdout, test_table, options)
        with _watch(found.table) as on_progress:
            return fit_task(found, options, on_progress)._with_inputs(table, test)
