"""The one loop that fits candidates and collects their held-out predictions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from starhull._errors import InputError
from starhull.estimators._responses import UnsuitableCandidate, respond
from starhull.estimators._target import Target

_ROWS_CHECKED_AFTER_REFIT = 100


@dataclass(frozen=True, eq=False)
class Candidate:
    """An estimator, with the arguments of its `fit` for all rows."""

    name: str
    estimator: Any
    fit_params: Mapping[str, Any] = field(default_factory=dict)

    @property
    def frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)


class Split(NamedTuple):
    """Row indices. A `train` of None stands for all rows, as they came."""

    number: int | None
    train: np.ndarray | None
    test: np.ndarray


class Progress(NamedTuple):
    """One finished fit: the `done`-th of `total` cross-validation fits, or of `total` refits."""

    name: str
    split: int | None  # None for a refit on all rows
    done: int
    total: int
    failure: str | None


OnProgress = Callable[[Progress], object] | None


@dataclass(eq=False)
class Fit:
    """What became of one candidate on one split. Only a refit keeps its estimator."""

    name: str
    split: int | None
    fit_time: float = 0.0
    predict_time: float = 0.0
    prediction: np.ndarray | None = None
    estimator: Any = None
    failure: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOut:
    """Predictions with one entry per (split, held-out row), in the order of the splits.

    Attributes
    ----------
    predictions : dict of name to ndarray of shape (n_entries,) or (n_entries, n_classes)
        Of the candidates that worked on every split.
    rows, splits : ndarray of shape (n_entries,)
        Each entry's row of `X`, and the number of its split.
    fit_times, predict_times : dict of name to ndarray of shape (n_splits,)
        Seconds.
    failures : dict of name to str
        Why a candidate is missing from `predictions`.
    """

    predictions: dict[str, np.ndarray]
    rows: np.ndarray
    splits: np.ndarray
    fit_times: dict[str, np.ndarray]
    predict_times: dict[str, np.ndarray]
    failures: dict[str, str]


def draw_splits(pairs: Iterable[tuple[Any, Any]], n_rows: int) -> list[Split]:
    """Draws a splitter's (train, test) pairs once, so that every candidate meets the same."""
    rows = np.arange(n_rows)
    splits = [Split(number, rows[train], rows[test]) for number, (train, test) in enumerate(pairs)]
    if not splits or not all(len(split.test) for split in splits):
        raise InputError(
            "cv gave no splits, or a split with no held-out rows. If cv is a generator, an "
            "earlier fit may have used it up: pass a splitter or a list."
        )
    return splits


def cross_validate(
    candidates: Sequence[Candidate],
    X: Any,
    target: Target,
    splits: Sequence[Split],
    *,
    n_jobs: int | None = None,
    on_progress: OnProgress = None,
) -> HeldOut:
    """Fits every candidate on every split. The result does not depend on the order of finishing."""
    names = [candidate.name for candidate in candidates]
    sizes = [len(split.test) for split in splits]
    edges = np.cumsum([0, *sizes])
    predictions = {name: np.empty((edges[-1], *target.row_shape)) for name in names}
    fit_times = {name: np.zeros(len(splits)) for name in names}
    predict_times = {name: np.zeros(len(splits)) for name in names}
    failed: dict[str, dict[int, str]] = {name: {} for name in names}

    for fit in _run(candidates, X, target, splits, n_jobs, on_progress):
        assert fit.split is not None
        fit_times[fit.name][fit.split] = fit.fit_time
        predict_times[fit.name][fit.split] = fit.predict_time
        if fit.failure is None:
            predictions[fit.name][edges[fit.split] : edges[fit.split + 1]] = fit.prediction
        else:
            failed[fit.name][fit.split] = fit.failure

    return HeldOut(
        predictions={name: predictions[name] for name in names if not failed[name]},
        rows=np.concatenate([split.test for split in splits]),
        splits=np.repeat(np.arange(len(splits)), sizes),
        fit_times=fit_times,
        predict_times=predict_times,
        failures={name: reasons[min(reasons)] for name, reasons in failed.items() if reasons},
    )


def refit(
    candidates: Sequence[Candidate],
    X: Any,
    target: Target,
    *,
    n_jobs: int | None = None,
    on_progress: OnProgress = None,
) -> dict[str, Fit]:
    """Fits each candidate on all rows, and checks that it can predict a few of them."""
    everything = Split(None, None, np.arange(min(len(target.y), _ROWS_CHECKED_AFTER_REFIT)))
    return {fit.name: fit for fit in _run(candidates, X, target, [everything], n_jobs, on_progress)}


def _run(
    candidates: Sequence[Candidate],
    X: Any,
    target: Target,
    splits: Sequence[Split],
    n_jobs: int | None,
    on_progress: OnProgress,
) -> Iterator[Fit]:
    """Yields fits as they finish. Going split by split meets an unsuitable candidate early."""
    fits = Parallel(n_jobs=n_jobs, return_as="generator_unordered")(
        delayed(_fit_and_predict)(candidate, X, target, split)
        for split in splits
        for candidate in candidates
    )
    total = len(candidates) * len(splits)
    for done, fit in enumerate(fits, start=1):
        if on_progress is not None:
            on_progress(Progress(fit.name, fit.split, done, total, fit.failure))
        yield fit


def _fit_and_predict(candidate: Candidate, X: Any, target: Target, split: Split) -> Fit:
    fit = Fit(candidate.name, split.number)
    estimator = candidate.estimator
    # The columns of a precomputed kernel or distance matrix are training rows too.
    pairwise = not candidate.frozen and get_tags(estimator).input_tags.pairwise
    columns = split.train if pairwise else None
    try:
        if not candidate.frozen:
            params = {
                key: _take(value, split.train) if _is_per_row(value, len(target.y)) else value
                for key, value in candidate.fit_params.items()
            }
            X_train, y_train = _take(X, split.train, columns), _take(target.labels, split.train)
            estimator = clone(estimator)
            start = perf_counter()
            estimator.fit(X_train, y_train, **params)
            fit.fit_time = perf_counter() - start
        X_test = _take(X, split.test, columns)
        start = perf_counter()
        fit.prediction = respond(estimator, X_test, target.loss.takes, target.classes)
        fit.predict_time = perf_counter() - start
        fit.prediction = np.maximum(fit.prediction, target.floor)
        fit.failure = _find_fault(fit.prediction, target.take(split.test))
    except UnsuitableCandidate as error:
        raise InputError(f"The loss cannot score {candidate.name!r}: {error}") from None
    except Exception as error:
        fit.failure = f"{type(error).__name__}: {error}"
    if split.number is None:
        fit.estimator = estimator
    return fit


def _find_fault(prediction: np.ndarray, target: Target) -> str | None:
    expected = (len(target.y), *target.row_shape)
    if prediction.shape != expected:
        return f"predicted an array of shape {prediction.shape}, not {expected}"
    if not np.isfinite(prediction).all():
        return "predicted NaN or infinity"
    if not np.isfinite(target.losses(prediction)).all():
        return "predicted values at which the loss is not finite"
    return None


def _is_per_row(value: Any, n_rows: int) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == n_rows
    return getattr(value, "shape", ())[:1] == (n_rows,)


def _take(data: Any, rows: np.ndarray | None, columns: np.ndarray | None = None) -> Any:
    """The rows of an array, sparse matrix, frame or list, as the same kind of thing."""
    if rows is None:
        return data
    if columns is not None:
        return (data if hasattr(data, "tocsr") else np.asarray(data))[np.ix_(rows, columns)]
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    if hasattr(data, "take") and not isinstance(data, np.ndarray):
        return data.take(rows)  # pandas and Arrow read `data[rows]` as a choice of columns.
    return data[rows]
