"""A search's `cv_results_` and its winner, as scikit-learn defines them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from starhull._runtime import InputError, warn
from starhull.fitting import ONLY_METRIC, CrossValidation, JobResult

Settings = Sequence[Mapping[str, Any]]


def record_results(
    search: Any,
    cross_validation: CrossValidation,
    settings: Settings,
    scorer: Any,
    scorers: dict[str, Any] | None,
) -> list[str]:
    """Sets scikit-learn's attributes, and returns the metrics that name the winner."""
    fits = [fit for by_split in cross_validation.fits.values() for fit in by_split.values()]
    _report_failures(fits, search.error_score)
    scored = [fit.scores["test"] for fit in fits if fit.scores]
    # What a callable returns is known only now.
    is_multimetric = scorers is not None or any(scores.is_multimetric for scores in scored)
    names = scorers or dict.fromkeys(name for scores in scored for name in scores.values)
    metrics = list(names) or [ONLY_METRIC]
    if is_multimetric:
        check_refit(search.refit, metrics)
    sides = ["test", "train"] if search.return_train_score else ["test"]
    columns = _tabulate(settings, cross_validation, metrics, sides, search.error_score)
    if is_multimetric and isinstance(search.refit, str):
        metrics = [search.refit]
    if callable(search.refit):
        search.best_index_ = _call_refit(search.refit, columns)
    elif search.refit or not is_multimetric:
        search.best_index_ = int(columns[f"rank_test_{metrics[0]}"].argmin())
        search.best_score_ = columns[f"mean_test_{metrics[0]}"][search.best_index_]
    if hasattr(search, "best_index_"):
        search.best_params_ = settings[search.best_index_]
    search.cv_results_, search.n_splits_ = columns, len(cross_validation.splits)
    search.scorer_, search.multimetric_ = scorers or scorer, is_multimetric
    return metrics


def _report_failures(fits: Sequence[JobResult], error_score: Any) -> None:
    """Warns of the fits and scores that failed, or raises if every fit did."""
    reasons = Counter(fit.failure for fit in fits if fit.failure)
    details = "Set error_score='raise' for a traceback.\n" + "\n".join(
        f"{count} fits failed with {reason}" for reason, count in reasons.items()
    )
    if reasons.total() == len(fits):
        kind = _WrongType if all(reason.is_type_error for reason in reasons) else InputError
        raise kind(f"All the {len(fits)} fits failed. {details}")
    if reasons:
        warn(
            f"{reasons.total()} fits failed out of a total of {len(fits)}, and are scored "
            f"{error_score}. {details}",
            FitFailedWarning,
        )
    errors = (error for fit in fits for scores in fit.scores.values() for error in scores.errors)
    for error in dict.fromkeys(errors):
        warn(f"Scoring failed, so the score is set to {error_score}.\n{error}", UserWarning)


class _WrongType(InputError, TypeError):
    """A search raises ValueError where the estimator alone would raise TypeError: this is both."""


def _tabulate(
    settings: Settings,
    cross_validation: CrossValidation,
    metrics: list[str],
    sides: list[str],
    error_score: Any,
) -> dict[str, Any]:
    """`sides` is "test", and perhaps "train". A fit that was never run is NaN throughout."""
    splits = range(len(cross_validation.splits))
    table = [
        [fits.get(split) for split in splits] for _, fits in sorted(cross_validation.fits.items())
    ]
    is_complete = np.array([None not in row for row in table])
    columns: dict[str, Any] = {}

    def summarize(key: str, read: Any, *args: str, by_split: bool = False) -> np.ndarray:
        values = np.array([[read(fit, *args) if fit else np.nan for fit in row] for row in table])
        if by_split:
            columns.update({f"split{i}_{key}": column for i, column in enumerate(values.T)})
        with np.errstate(invalid="ignore"):
            columns[f"mean_{key}"], columns[f"std_{key}"] = values.mean(axis=1), values.std(axis=1)
        return columns[f"mean_{key}"]

    def score(fit: JobResult, side: str, metric: str) -> float:
        return float((fit.scores[side].values if fit.scores else {}).get(metric, error_score))

    summarize("fit_time", lambda fit: fit.fit_time)
    summarize("score_time", lambda fit: fit.scores["test"].seconds if fit.scores else 0.0)
    for name in dict.fromkeys(name for setting in settings for name in setting):
        columns[f"param_{name}"] = _parameter_column(settings, name)
    columns["params"] = list(settings)
    for metric in metrics:
        for side in sides:
            means = summarize(f"{side}_{metric}", score, side, metric, by_split=True)
            if side == "test":
                columns[f"rank_test_{metric}"] = _ranks(means)
            if not np.isfinite(means[is_complete]).all():
                warn(f"One or more of the {side} scores are non-finite: {means}", UserWarning)
    # A candidate that ran out of time must not win by a tie with those that scored NaN.
    for metric in metrics:
        ranks = columns[f"rank_test_{metric}"]
        if np.isnan(columns[f"mean_test_{metric}"]).all():
            ranks[~is_complete] += is_complete.sum()
    return columns


def _parameter_column(settings: Settings, name: str) -> np.ma.MaskedArray:
    """Masked where a candidate lacks the parameter. Only plain numbers get a numeric type."""
    by_index = {index: setting[name] for index, setting in enumerate(settings) if name in setting}
    is_numeric = all(isinstance(v, int | float | np.number | np.bool_) for v in by_index.values())
    dtype = np.array(list(by_index.values())).dtype if is_numeric else object
    values, mask = np.zeros(len(settings), dtype), np.ones(len(settings), bool)
    for index, value in by_index.items():
        values[index], mask[index] = value, False
    return np.ma.MaskedArray(values, mask)


def _ranks(means: np.ndarray) -> np.ndarray:
    """1 is best, ties share the better rank, and NaN comes last."""
    return rankdata(np.where(np.isnan(means), np.inf, -means), method="min").astype(np.int32)


def check_refit(refit: Any, metrics: Sequence[str]) -> None:
    """With several metrics, `refit` must say which one names the winner."""
    if not (refit is False or callable(refit) or (isinstance(refit, str) and refit in metrics)):
        raise InputError(
            "For multi-metric scoring, the parameter refit must be set to a scorer key, one of "
            f"{list(metrics)}, or to a callable, or to False; got {refit!r}."
        )


def _call_refit(refit: Any, columns: dict[str, Any]) -> int:
    """The index that the user's own rule picks."""
    index = refit(columns)
    if not isinstance(index, Integral):
        raise TypeError(f"best_index_ returned is not an integer: refit gave {index!r}.")
    if not 0 <= int(index) < len(columns["params"]):
        raise IndexError(f"best_index_ index out of range: refit gave {index}.")
    return int(index)


def describe(setting: Mapping[str, Any]) -> str:
    """The parameters on one line."""
    return " ".join(", ".join(f"{key}={setting[key]}" for key in sorted(setting)).split())


def print_fit(settings: Settings, n_splits: int, verbose: int, fit: JobResult) -> None:
    """One line for a finished fit if `verbose` is 2. From 3, it has the split and the scores."""
    if verbose < 2:
        return
    parts = [describe(settings[fit.name])]
    place = ""
    if verbose > 2 and fit.split is not None:
        place = f" {fit.split + 1}/{n_splits}"
        for side, scores in fit.scores.items():
            parts += [f"{side} {metric}={value:.3f}" for metric, value in scores.values.items()]
    if fit.failure:
        parts.append("failed")
    seconds = fit.fit_time + sum(scores.seconds for scores in fit.scores.values())
    print(f"[CV{place}] END {'; '.join(parts)}; total time={seconds:.1f}s")
