"""Whether the rows of a fit are regular series and, if so, how it compares with naive forecasts."""

from functools import reduce
from itertools import chain, combinations
from math import prod

import numpy as np

from starhull._runtime import InputError
from starhull.fitting._plan import FitPlan
from starhull.fitting.selection._cross_validation import HeldOut
from starhull.losses import Quantile, has_log_link, loss_name
from starhull.model import NaiveComparison
from starhull.tables import as_codes, open_table, read_timeline, with_values

_PROBED_ROWS = 5_000  # The latest rows show which columns name a series.
_PROBED_TIMES = 4  # They span at least this many times, so that each series repeats.
_MAX_CANDIDATES = 8  # Of the columns that may name a series, of which up to three are combined.
_MAX_ROWS = 100_000  # Of a larger table, some whole series are compared.
_TIMES_EACH_SIDE = 5_000  # Of the latest split's start, in very long series.
_MIN_FILLED = 0.7  # Of the steps in a series' span. Events fill far fewer.
_MIN_DISTINCT = 0.999  # An hour comes twice when clocks go back.
_MIN_COMPARED = 10
_HORIZON = 3  # Suggested where there is no season.


def compare_with_naive(
    plan: FitPlan, out_of_fold: HeldOut, predictions: np.ndarray
) -> NaiveComparison | None:
    """The naive rules know only each split's training rows, as the mixture did."""
    data, features, loss = plan.training.data, plan.training.schema.features, plan.objective.loss
    time, times = plan.options.time, data.target.time
    # A last value is no rival for a high quantile or a rate, and new groups have none.
    is_quantile = isinstance(loss, Quantile) and loss.level != 0.5
    if plan.task.classes or is_quantile or plan.options.exposure or plan.structure.group:
        return None
    are_dates = next((feature.is_date for feature in features if feature.name == time), None)
    if time is None or times is None or are_dates is None:
        return None
    if (keys := _find_keys(plan, times)) is None:
        return None
    hashes = _hash([data.columns.column(key) for key in keys], len(times))
    rows = _sample_rows(hashes, times, times[out_of_fold.rows[out_of_fold.splits == 0]].min())
    cells = np.round(times[rows] * 86_400_000).astype("M8[ms]") if are_dates else times[rows]
    try:
        with open_table({time: cells}).parse([time]) as parsed:
            timeline, steps = read_timeline(parsed, time)
    except InputError:
        return None
    series, y = as_codes(hashes[rows]), plan.task.to_target_units(data.target.y[rows])
    if not _are_regular(series, steps, y, may_be_row_numbers=not keys and timeline.seasons is None):
        return None

    season = timeline.seasons[0] if timeline.seasons else None
    phases = as_codes(series * (season or 1) + steps % (season or 1))
    forecasts = np.full((3, len(rows)), np.nan)
    for split in np.unique(out_of_fold.splits):
        entries = np.flatnonzero(out_of_fold.splits == split)
        _, scored, chosen = np.intersect1d(rows, out_of_fold.rows[entries], return_indices=True)
        is_known = np.zeros(len(times), bool)
        is_known[plan.splits[split][0]] = True
        known = np.flatnonzero(is_known[rows])
        known = known[np.argsort(steps[known], kind="stable")]
        last, seasonal = (_latest(codes, y, known)[scored] for codes in (series, phases))
        mixed = plan.task.to_target_units(predictions[entries[chosen]])
        forecasts[:, scored] = mixed, last, np.where(np.isnan(seasonal), last, seasonal)
    is_scored = ~np.isnan(forecasts).any(axis=0)

    # The absolute error would favour the naive rules over a fit of means.
    is_of_means = loss_name(loss) == "squared_error" or has_log_link(loss)
    power = 2 if is_of_means and not plan.options.log_target else 1
    weights = data.target.weights[rows][is_scored]
    with np.errstate(all="ignore"):
        losses = weights * np.abs(forecasts - y)[:, is_scored] ** power
        errors = (losses.sum(axis=1) / weights.sum()) ** (1 / power)
    if is_scored.sum() < _MIN_COMPARED or not np.isfinite(errors).all():
        return None
    gains = np.bincount(as_codes(series[is_scored]), losses[1 + errors[1:].argmin()] - losses[0])
    return NaiveComparison(
        time=time,
        series=tuple(features[key].name for key in keys),
        unit=timeline.unit,
        season=season,
        horizon=season or _HORIZON,
        metric="rmse" if power == 2 else "mae",
        error=float(errors[0]),
        last_value_error=float(errors[1]),
        last_season_error=float(errors[2]) if season else None,
        n_rows=int(is_scored.sum()),
        n_series=len(gains),
        n_series_won=int(np.count_nonzero(gains > 0)),
    )


def _find_keys(plan: FitPlan, times: np.ndarray) -> tuple[int, ...] | None:
    """The fewest features that, with the time, tell the latest rows apart."""
    distinct, counts = np.unique(times, return_counts=True)
    n_times = max(_PROBED_TIMES, _PROBED_ROWS * len(distinct) // len(times))
    rows, n_at_once = np.flatnonzero(times >= distinct[-n_times:][0]), counts[-n_times:].max()
    columns, features = plan.training.data.columns.take(rows), plan.training.schema.features
    sizes: dict[int, int] = {}
    for index, feature in sorted(enumerate(features), key=lambda pair: not pair[1].categories):
        if feature.name != plan.options.time and not (feature.part or feature.is_date):
            values = np.unique(columns.column(index))
            if 1 < len(values) <= 2 * n_at_once and not (values > np.floor(values)).any():
                sizes[index] = len(values)
    candidates = list(sizes)[:_MAX_CANDIDATES]
    for keys in chain.from_iterable(combinations(candidates, size) for size in range(4)):
        if prod(sizes[key] for key in keys) >= n_at_once / 2:
            hashes = _hash([columns.column(key) for key in keys], len(rows))
            n_series, n_pairs = (
                len(np.unique(h)) for h in (hashes, with_values(hashes, times[rows]))
            )
            if n_series <= min(2 * n_at_once, len(rows) / 2) and n_pairs >= _MIN_DISTINCT * len(
                rows
            ):
                return keys
    return None


def _hash(columns: list[np.ndarray], n_rows: int) -> np.ndarray:
    return reduce(with_values, columns, np.zeros(n_rows, np.uint64))


def _sample_rows(hashes: np.ndarray, times: np.ndarray, start: float) -> np.ndarray:
    """The rows of some of the series, at the times around the `start` of the latest split."""
    remainders = hashes % np.uint64(1 + len(hashes) // _MAX_ROWS)
    rows = np.flatnonzero(remainders == remainders[times.argmax()])
    distinct, ranks = np.unique(times[rows], return_inverse=True)
    return rows[abs(ranks - np.searchsorted(distinct, start)) <= _TIMES_EACH_SIDE]


def _are_regular(
    series: np.ndarray, steps: np.ndarray, y: np.ndarray, may_be_row_numbers: bool
) -> bool:
    """Whether each series has one row for most steps of its span."""
    order = np.lexsort((steps, series))
    gaps = np.diff(steps[order])[np.diff(series[order]) == 0]
    if len(gaps) < _MIN_COMPARED or np.mean(gaps > 0) < _MIN_DISTINCT:
        return False
    with np.errstate(all="ignore"):  # This is a correlation of over a half with the row before.
        is_smooth = np.mean(np.diff(y[order]) ** 2) < np.var(y)
    return bool(len(gaps) >= _MIN_FILLED * gaps.sum() and (is_smooth or not may_be_row_numbers))


def _latest(codes: np.ndarray, y: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each row, the target of the last of the `known` rows that has its code, or NaN."""
    latest = np.full(codes.max() + 1, np.nan)
    latest[codes[known]] = y[known]
    return latest[codes]
