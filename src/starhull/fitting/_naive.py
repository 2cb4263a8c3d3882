"""Whether the rows of a fit are regular series and, if so, how it compares with naive forecasts."""

from itertools import chain, combinations
from math import prod

import numpy as np

from starhull._runtime import InputError
from starhull.fitting._plan import FitPlan
from starhull.fitting.selection._cross_validation import HeldOut
from starhull.losses import Quantile, has_log_link, loss_name
from starhull.model import NaiveComparison
from starhull.tables import Timeline, as_codes, open_table, read_timeline, with_values

_PROBED_ROWS = 5_000  # The latest rows show which columns name a series.
_PROBED_TIMES = 4  # They span at least this many times, so that each series repeats.
_MAX_CANDIDATES = 8  # Of the columns that may name a series, of which up to three are combined.
_MAX_ROWS = 100_000  # Of a larger table, some whole series are compared.
_TIMES_EACH_SIDE = 5_000  # Of the latest split's start, in very long series.
_MIN_FILLED = 0.7  # Of the steps in a series' span. Events fill far fewer.
_MIN_DISTINCT = 0.999  # An hour comes twice when clocks go back.
_MIN_CORRELATION = 0.5  # With the row before. A mere row number gives none.
_MIN_COMPARED = 10
_USUAL_DAYS = (3_650, 36_500)  # From 1980 to 2069.
_TIMES_A_DAY = 288  # Features are in single precision, which keeps a date to five minutes.
_HORIZON = 3  # Suggested where there is no season.


def compare_with_naive(
    plan: FitPlan, out_of_fold: HeldOut, predictions: np.ndarray
) -> NaiveComparison | None:
    """The naive rules know only each split's training rows, as the mixture did."""
    target, time, loss = plan.training.data.target, plan.structure.time, plan.objective.loss
    # A last value is no rival for a high quantile or a rate, and new groups have none.
    is_quantile = isinstance(loss, Quantile) and loss.level != 0.5
    if plan.task.classes or is_quantile or plan.options.exposure or plan.structure.group:
        return None
    if time is None or target.time is None:
        return None
    time, times, are_dates = _read_time(plan, time, target.time)
    if (keys := _find_keys(plan, time, times)) is None:
        return None
    start = times[out_of_fold.rows[out_of_fold.splits == 0]].min()
    rows, series = _sample_series(_hash_keys(plan, keys, slice(None)), times, start)
    if (grid := _read_steps(times[rows], are_dates, series)) is None:
        return None
    (timeline, steps), y = grid, plan.task.to_target_units(target.y[rows])
    if not _are_regular(series, steps, y, is_counter=not keys and timeline.seasons is None):
        return None

    season = timeline.seasons[0] if timeline.seasons else None
    slots = as_codes(series.astype(np.int64) * (season or 1) + steps % (season or 1))
    forecasts = np.full((3, len(rows)), np.nan)
    for split in np.unique(out_of_fold.splits):
        entries = np.flatnonzero(out_of_fold.splits == split)
        _, scored, chosen = np.intersect1d(rows, out_of_fold.rows[entries], return_indices=True)
        is_known = np.zeros(len(target), bool)
        is_known[plan.splits[split][0]] = True
        known = np.flatnonzero(is_known[rows])
        known = known[np.argsort(steps[known], kind="stable")]
        last, seasonal = (_latest(codes, y, known)[scored] for codes in (series, slots))
        mixed = plan.task.to_target_units(predictions[entries[chosen]])
        forecasts[:, scored] = mixed, last, np.where(np.isnan(seasonal), last, seasonal)
    if (is_scored := ~np.isnan(forecasts).any(axis=0)).sum() < _MIN_COMPARED:
        return None

    # The absolute error would favour the naive rules over a fit of means.
    is_of_means = loss_name(loss) == "squared_error" or has_log_link(loss)
    power = 2 if is_of_means and not plan.options.log_target else 1
    weights, owners = target.weights[rows][is_scored], as_codes(series[is_scored])
    with np.errstate(all="ignore"):
        losses = weights * np.abs(forecasts - y)[:, is_scored] ** power
        errors = (losses.sum(axis=1) / weights.sum()) ** (1 / power)
    if not np.isfinite(errors).all():
        return None
    gains = np.bincount(owners, losses[1 + errors[1:].argmin()] - losses[0])
    return NaiveComparison(
        time=time,
        series=tuple(plan.training.schema.features[key].name for key in keys),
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


def _read_time(plan: FitPlan, name: str, ordering: np.ndarray) -> tuple[str, np.ndarray, bool]:
    """The column to forecast by, its values, and whether those are days since 1970.

    A year that was found orders the rows with its month, so a column of both is preferred.
    """
    columns, features = plan.training.data.columns, plan.training.schema.features
    quantities = [i for i, f in enumerate(features) if f.part is None and f.categories is None]
    named = [index for index in quantities if features[index].name == name]
    if not named:
        return name, ordering, _USUAL_DAYS[0] < ordering.min() <= ordering.max() < _USUAL_DAYS[1]
    if not plan.structure.is_found:
        return name, ordering, features[named[0]].is_date
    rows = np.arange(0, len(ordering), 1 + len(ordering) // _PROBED_ROWS)
    sample, ranks = columns.take(rows), as_codes(ordering[rows])
    alike = (i for i in named + quantities if np.array_equal(as_codes(sample.column(i)), ranks))
    index = next(alike, named[0])
    feature, times = features[index], columns.column(index)
    if feature.is_date:
        times = np.round(times * _TIMES_A_DAY) / _TIMES_A_DAY
    return feature.name, times, feature.is_date


def _find_keys(plan: FitPlan, time: str, times: np.ndarray) -> tuple[int, ...] | None:
    """The fewest features that, with the time, tell the latest rows apart."""
    sample = np.sort(times[:: 1 + len(times) // _PROBED_ROWS])
    n_latest = 1 + _PROBED_ROWS * len(sample) // len(times)
    start = min(sample[-n_latest:][0], np.unique(sample)[-_PROBED_TIMES:][0])
    rows = np.flatnonzero(times >= start)
    if np.isnan(sample[-1]) or not len(rows):
        return None
    n_at_once = np.unique(times[rows], return_counts=True)[1].max()
    columns, features = plan.training.data.columns.take(rows), plan.training.schema.features
    counts: dict[int, int] = {}
    for index in sorted(range(len(features)), key=lambda index: not features[index].categories):
        feature = features[index]
        if (
            feature.name == time
            or feature.part
            or feature.is_date
            or len(counts) == _MAX_CANDIDATES
        ):
            continue
        values = np.unique(columns.column(index))
        if 1 < len(values) <= 2 * n_at_once and not (values > np.floor(values)).any():
            counts[index] = len(values)
    for keys in chain.from_iterable(combinations(counts, size) for size in range(4)):
        if prod(counts[key] for key in keys) >= n_at_once / 2:
            hashes = _hash_keys(plan, keys, rows)
            if len(np.unique(hashes)) <= min(2 * n_at_once, len(rows) / 2) and (
                len(np.unique(with_values(hashes, times[rows]))) >= _MIN_DISTINCT * len(rows)
            ):
                return keys
    return None


def _hash_keys(plan: FitPlan, keys: tuple[int, ...], rows: np.ndarray | slice) -> np.ndarray:
    columns = plan.training.data.columns
    columns = columns if isinstance(rows, slice) else columns.take(rows)
    hashes = np.zeros(columns.shape[0], np.uint64)
    for key in keys:
        hashes = with_values(hashes, columns.column(key))
    return hashes


def _sample_series(
    hashes: np.ndarray, times: np.ndarray, start: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the series whose hashes are lowest, and the code of each row's series."""
    sample = np.sort(hashes[:: 1 + len(hashes) // _PROBED_ROWS])
    highest = sample[_MAX_ROWS * len(sample) // len(hashes)] if len(hashes) > _MAX_ROWS else None
    rows = np.arange(len(hashes)) if highest is None else np.flatnonzero(hashes <= highest)
    distinct = np.unique(times[rows])
    middle = int(np.searchsorted(distinct, start))
    near = distinct[max(0, middle - _TIMES_EACH_SIDE) : middle + _TIMES_EACH_SIDE]
    rows = rows[(times[rows] >= near[0]) & (times[rows] <= near[-1])]
    return rows, as_codes(hashes[rows])


def _read_steps(
    times: np.ndarray, are_dates: bool, series: np.ndarray
) -> tuple[Timeline, np.ndarray] | None:
    cells = np.round(times * 86_400_000).astype(np.int64).astype("M8[ms]") if are_dates else times
    try:
        with open_table({"time": cells}).parse(["time"]) as parsed:
            return read_timeline(parsed, "time", series)
    except InputError:
        return None


def _are_regular(series: np.ndarray, steps: np.ndarray, y: np.ndarray, is_counter: bool) -> bool:
    """Whether each series has one row for most steps of its span."""
    order = np.lexsort((steps, series))
    gaps = np.diff(steps[order])[np.diff(series[order]) == 0]
    if len(gaps) < _MIN_COMPARED or np.mean(gaps > 0) < _MIN_DISTINCT:
        return False
    with np.errstate(all="ignore"):
        is_smooth = np.mean(np.diff(y[order]) ** 2) < 2 * (1 - _MIN_CORRELATION) * np.var(y)
    return bool(len(gaps) >= _MIN_FILLED * gaps.sum() and (is_smooth or not is_counter))


def _latest(codes: np.ndarray, y: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each row, the target of the last of the `known` rows that has its code, or NaN."""
    latest = np.full(codes.max() + 1, np.nan)
    latest[codes[known]] = y[known]
    return latest[codes]
