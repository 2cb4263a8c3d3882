"""From a table to a mixture: read, cross-validate, choose, export."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from starhull._errors import InputError, ModelFileError
from starhull.estimators import StarClassifier, StarRegressor
from starhull.estimators._cross_validation import OnProgress
from starhull.estimators._export import export
from starhull.losses import Loss
from starhull.losses._names import loss_name, resolve_loss
from starhull.model import Summary, TableModel
from starhull.model._summary import CandidateScore
from starhull.tables import TrainingData, open_table, read_training
from starhull.tabular._portfolio import default_portfolio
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
    n_jobs : int, optional
        Fits to run at once; by default one for each core. The model does not depend on it.
    random_state : int, default=0
        Seeds the folds and the portfolio. Your own `estimators` keep their own seeds.
    **read_options
        `encoding`, `decimal` and `date_order`, where the table leaves them open.

    Returns
    -------
    TableModel
        It has `predict`, `save`, `schema` and `summary`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"hours": range(40), "passed": ["no"] * 20 + ["yes"] * 20})
    >>> model = fit_table(table, target="passed")
    >>> model.predict(pd.DataFrame({"hours": [3, 36]}))["prediction"].tolist()
    ['no', 'yes']
    """
    data = read_training(open_table(table, **read_options), target, task=task, drop=drop)
    return fit_training(
        data,
        estimators=estimators,
        loss=loss,
        max_models=max_models,
        n_jobs=n_jobs,
        random_state=random_state,
    )


def fit_training(
    data: TrainingData,
    *,
    estimators: list[tuple[str, Any]] | None = None,
    loss: str | Loss | None,
    max_models: int | None,
    n_jobs: int | None,
    random_state: int,
    on_progress: OnProgress = None,
) -> TableModel:
    """`fit_table` for a table that has been read."""
    X, y, schema = data.X, data.y, data.schema
    classify = schema.classes is not None
    loss = _check_loss(loss, classify, schema.target)
    if not (isinstance(random_state, Integral) and 0 <= random_state <= _MAX_SEED):
        raise InputError(f"The seed is a whole number from 0 to {_MAX_SEED}, not {random_state!r}.")
    if len(y) < _FOLDS:
        raise InputError(
            f"Only {len(y)} rows have a {schema.target!r}: fitting needs at least {_FOLDS}."
        )

    seed = int(random_state)
    splits = _deal_folds(y, classify, seed)
    if estimators is None:
        estimators = default_portfolio(
            X,
            [feature.categories is not None for feature in schema.features],
            classify=classify,
            loss=loss_name(loss),
            n_train=min(len(train) for train, _ in splits),
            seed=seed,
        )
    star = (StarClassifier if classify else StarRegressor)(
        estimators,
        loss=loss,
        cv=splits,
        max_models=max_models,
        n_jobs=count_workers(n_jobs, X.size),
    )
    with one_thread_per_fit():
        star.fit(X, y, on_progress=on_progress)

    summary = _summarise(star, data, seed)
    try:
        return TableModel(schema, export(star, X), summary)
    except ModelFileError as error:
        return UnsavableModel(schema, star, summary, str(error))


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
    """Shuffled folds. Dealing the rows out class by class works however rare a class is."""
    order = np.random.default_rng(seed).permutation(len(y))
    if stratify:
        order = order[np.argsort(y[order], kind="stable")]
    folds = np.empty(len(y), dtype=np.intp)
    folds[order] = np.arange(len(y)) % _FOLDS
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(_FOLDS)]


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
