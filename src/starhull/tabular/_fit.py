"""From a table to a mixture: read, cross-validate, choose, export."""

import math
import os
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from starhull._clock import Clock
from starhull._errors import InputError, ModelFileError
from starhull.estimators import StarClassifier, StarRegressor
from starhull.estimators._export import export
from starhull.estimators._folds import deal_folds
from starhull.estimators._runner import OnProgress, Runner
from starhull.losses import Loss
from starhull.losses._base import check_interval
from starhull.losses._names import loss_name, resolve_loss
from starhull.model import Summary, TableModel
from starhull.model._scoring import Scoring
from starhull.model._summary import CandidateScore
from starhull.tables import TrainingData, open_table
from starhull.tables._labelled import read_labelled
from starhull.tabular._holdout import Reserve, certify_fit, read_apart
from starhull.tabular._mix import fit_star
from starhull.tabular._unsavable import UnsavableModel
from starhull.tabular._workers import count_workers, one_thread_per_fit

_FOLDS = 5
_MAX_SEED = 2**32 - 1


def fit_table(
    table: Any,
    target: str,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    estimators: list[tuple[str, Any]] | None = None,
    loss: str | Loss | None = None,
    max_models: int | None = 2,
    holdout: float | None = None,
    test: Any = None,
    target_range: tuple[float, float] | None = None,
    time_limit: float | None = None,
    cache: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    **read_options: str | None,
) -> TableModel:
    """Cross-validate a portfolio on a table, and keep the winner and its best partner.

    Parameters
    ----------
    table : path or data frame
        A CSV, TSV or Parquet file, or a pandas or polars frame.
    target : str
        The column to predict.
    task : {"classification", "regression"}, optional
        Inferred from the target by default.
    drop : sequence of str
        Columns to leave out.
    estimators : list of (str, estimator), optional
        Candidates to use in place of the portfolio. They get a float matrix with one column for
        each of `schema.features`: numbers, codes of categories, and NaN for missing values.
        Classes arrive as their indices. If the model file cannot hold a member, the model still
        predicts, and `save` names the part.
    loss : str or starhull.losses.Loss, optional
        One that takes probabilities or means. By default "log_loss" or "squared_error".
    max_models : int or None, default=2
        The most members. 1 is plain selection, and None the best convex combination.
    holdout : float, optional
        The fraction of rows to keep from the fit, drawn at random, and to certify the model on.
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
        Fits to run at once; by default one for each core. The model does not depend on it.
    random_state : int, default=0
        Seeds the held-out rows, the folds and the portfolio. Your `estimators` keep their own.
    **read_options
        `encoding`, `decimal` and `date_order`, where the table leaves them open.

    Returns
    -------
    TableModel
        It has `predict`, `evaluate`, `save`, `schema`, `summary` and `held_out`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"hours": range(40), "passed": ["no"] * 20 + ["yes"] * 20})
    >>> model = fit_table(table, target="passed")
    >>> model.predict(pd.DataFrame({"hours": [3, 36]}))["prediction"].tolist()
    ['no', 'yes']
    """
    clock = None if time_limit is None else Clock(time_limit)
    seed = check_seed(random_state)
    data, reserve = read_apart(
        open_table(table, **read_options),
        target,
        task=task,
        drop=drop,
        holdout=holdout,
        test=None if test is None else open_table(test, **read_options),
        seed=seed,
    )
    return fit_training(
        data,
        reserve,
        estimators=estimators,
        loss=loss,
        max_models=max_models,
        target_range=target_range,
        clock=clock,
        cache=cache,
        n_jobs=n_jobs,
        seed=seed,
    )


def check_seed(seed: Any) -> int:
    """The seed as an int that NumPy and scikit-learn both take."""
    if not (isinstance(seed, Integral) and 0 <= int(seed) <= _MAX_SEED):
        raise InputError(f"The seed is a whole number from 0 to {_MAX_SEED}, not {seed!r}.")
    return int(seed)


def fit_training(
    data: TrainingData,
    reserve: Reserve | None,
    *,
    estimators: list[tuple[str, Any]] | None = None,
    loss: str | Loss | None,
    max_models: int | None,
    target_range: tuple[float, float] | None,
    clock: Clock | None,
    cache: str | os.PathLike[str] | None,
    n_jobs: int | None,
    seed: int,
    on_progress: OnProgress = None,
) -> TableModel:
    """`fit_table` for a table that has been read."""
    X, y, schema = data.X, data.y, data.schema
    classify = schema.classes is not None
    loss = _check_loss(loss, classify, schema.target)
    if target_range is not None:
        target_range = _check_range(target_range, loss, data)
    if len(y) < _FOLDS:
        raise InputError(
            f"Only {len(y)} rows have a {schema.target!r}: fitting needs at least {_FOLDS}."
        )
    if reserve is not None:
        # Read now, so that a fault in these rows costs no fitting.
        fresh = read_labelled(
            schema, reserve.table, target_range or loss.target_domain, reserve.rows
        )
        X_fresh = np.concatenate(list(fresh.batches()))

    splits = _deal_folds(y, classify, seed)
    star = (StarClassifier if classify else StarRegressor)(
        estimators,  # type: ignore[arg-type]
        loss=loss,
        cv=splits,
        max_models=max_models,
        cache=cache,
        n_jobs=count_workers(n_jobs, X.size, clock),
        keep_predictions=True,
    )
    if target_range is not None:
        star.set_params(target_range=target_range)
    time_limit = None if clock is None else max(clock.left, 1e-3)
    with one_thread_per_fit():
        fit_star(
            star,
            X,
            y,
            sample_weight=None,
            groups=None,
            n_categories=[len(feature.categories or ()) for feature in schema.features],
            runner=Runner(
                n_jobs=star.n_jobs, cache=cache, time_limit=time_limit, on_progress=on_progress
            ),
            seed=seed,
            will_certify=reserve is not None,
        )

    summary = _summarise(star, data, seed)
    try:
        model = TableModel(schema, export(star, X), summary)
    except ModelFileError as error:
        model = UnsavableModel(schema, star, summary, str(error))
    members, winner = tuple(star.mixture_.members), star.mixture_.best
    model._score_by(Scoring(members=members, winner=winner, loss=loss, target_range=target_range))
    if reserve is not None:
        with one_thread_per_fit():
            model._keep(certify_fit(model, star, data, fresh, X_fresh, on_progress))
    return model


def _check_range(target_range: Any, loss: Loss, data: TrainingData) -> tuple[float, float]:
    target = data.schema.target
    if data.schema.classes is not None:
        raise InputError(
            f"--target-range is for regression, but {target!r} was read as classes: leave it out, "
            "or pass --task regression."
        )
    low, high = check_interval("--target-range", target_range, loss.target_domain)
    if not math.isfinite(high - low):
        raise InputError(f"--target-range is two finite numbers, not {low:g} and {high:g}.")
    if data.y.min() < low or data.y.max() > high:
        raise InputError(
            f"{target!r} runs from {data.y.min():g} to {data.y.max():g}, outside --target-range "
            f"{low:g} {high:g}. Correct the table, or give a range that covers every target."
        )
    return low, high


def _check_loss(loss: str | Loss | None, classify: bool, target: str) -> Loss:
    if classify:
        task, takes, names = "classification", "probabilities", ["log_loss", "brier"]
    else:
        task, takes = "regression", "means"
        names = ["squared_error", "absolute_error", "huber", "poisson"]
    resolved = resolve_loss(names[0] if loss is None else loss)
    if resolved.takes != takes:
        raise InputError(
            f"The {loss_name(resolved)} loss does not suit {task} of {target!r}: "
            f"use one of {', '.join(names)}, or change --task."
        )
    return resolved


def _deal_folds(y: np.ndarray, stratify: bool, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    order = np.random.default_rng(seed).permutation(len(y))
    folds = deal_folds(order, y if stratify else np.zeros(len(y)), _FOLDS)
    return [(np.sort(train), np.sort(test)) for train, test in folds]


def _summarise(star: Any, data: TrainingData, seed: int) -> Summary:
    honest = star.honest_
    return Summary(
        n_rows=len(data.y),
        n_folds=_FOLDS,
        seed=seed,
        notes=tuple(data.notes),
        loss=loss_name(star.mixture_.loss),
        leaderboard=tuple(
            CandidateScore(
                name=entry.name,
                loss=_if_finite(entry.loss),
                weight=entry.weight,
                fit_seconds=entry.fit_time,
                predict_seconds=entry.predict_time,
                failure=entry.failure,
            )
            for entry in star.leaderboard_
        ),
        selection_loss=float(star.mixture_.risk),
        honest_loss=honest.risk,
        honest_single_loss=honest.best_risk,
        gain_standard_error=_if_finite(honest.gain_std_error),
        constant_loss=honest.constant_risk,
        beats_constant=bool(honest.beats_constant),
    )


def _if_finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
