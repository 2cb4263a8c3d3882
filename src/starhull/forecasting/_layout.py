"""Laying the rows of a long table end to end, series by series, with room for the forecasts."""

from typing import NamedTuple

import numpy as np

from starhull._runtime import InputError, counted, first_few, listing, option, warn
from starhull.forecasting._absent_rows import read_absent_rows
from starhull.forecasting._options import ForecastOptions
from starhull.forecasting._series import (
    SeriesKey,
    Spans,
    describe_series,
    mark,
    number_series,
    spread,
)
from starhull.tables import ParsedTable, Timeline, find_decimal, read_amounts, read_timeline

_MIN_OWN_ENDS = 3  # Fewer series that end early have simply ended.
_CHANCE_OF_LOSS = 0.05  # If its last values were less likely to be lost, a series ends early.
_MIN_EVEN_GAPS = 4  # If so many gaps between rows are alike and skip steps, the step is wrong.
_MIN_UNEVEN_GAPS = 20  # Uneven ones need more, since sparse sales skip steps too.


class Layout(NamedTuple):
    """Where the rows of `parsed` lie in the `spans`.

    For each cell, `rows` has its row or -1, and `values` its target. For each series, `keys` have
    its codes, `key_rows` one of its rows, `last_values` the step of its last value, and `origins`
    the step after which it is forecast.
    """

    parsed: ParsedTable
    decimal: str | None
    timeline: Timeline
    spans: Spans
    rows: np.ndarray
    values: np.ndarray
    keys: list[SeriesKey]
    key_rows: np.ndarray
    last_values: np.ndarray
    origins: np.ndarray
    absent_is_zero: bool
    n_left_out: int

    @property
    def is_history(self) -> np.ndarray:
        return self.spans.up_to(self.origins)


def lay_out(parsed: ParsedTable, options: ForecastOptions, notes: list[str]) -> Layout:
    """Read the times, the series and the target. Add to `notes` how gaps and ends were treated."""
    parsed, timeline, steps = _read_times(parsed, options.time, notes)
    keys = [SeriesKey.read(parsed[name]) for name in options.series]
    series = number_series(keys, steps, notes)
    key_rows = np.zeros(series.max() + 1, np.int32)
    key_rows[series] = np.arange(len(series), dtype=np.int32)
    keys = [key._replace(codes=key.codes[key_rows]) for key in keys]
    key_rows = parsed.positions[key_rows]
    decimal = find_decimal(parsed, [options.target, *other_names(list(parsed.columns), options)])
    amounts = read_amounts(parsed[options.target], decimal)

    has_value = ~np.isnan(amounts)
    is_kept = mark(series[has_value], len(key_rows))
    if left_out := [describe_series(keys, index) for index in np.flatnonzero(~is_kept).tolist()]:
        names = first_few(left_out, 3, repr)
        notes.append(f"Left out the series with no {options.target!r} at any time: {names}.")
        warn(notes[-1])
        keys, key_rows = [key._replace(codes=key.codes[is_kept]) for key in keys], key_rows[is_kept]
        is_used = is_kept[series]
        parsed, series = parsed.take(is_used), is_kept.cumsum(dtype=np.int32)[series[is_used]] - 1
        steps, amounts, has_value = steps[is_used], amounts[is_used], has_value[is_used]

    history = Spans.covering(series[has_value], *[steps[has_value]] * 2)
    seasons = timeline.seasons or ()
    zero_steps = read_absent_rows(history, history.cells(series, steps), amounts, seasons, notes)
    origins = np.full_like(history.last_steps, history.last_steps.max())
    if zero_steps is None:
        origins = _choose_origins(history, int(has_value.sum()), timeline.seasons is None, notes)
    spans = Spans(history.first_steps, origins + options.horizon)
    cells = spans.cells(series, steps)
    rows = spans.rows(cells)
    repeats = find_repeats(parsed, rows, cells, steps, timeline, options)
    _refuse_own_days(rows >= 0, spans, timeline)

    values = spread(amounts, rows)
    twice = np.array([values[cells[repeats]], amounts[repeats]])
    values[cells[repeats]] = (np.fmin(*twice) + np.fmax(*twice)) / 2  # The mean, or the one filled.
    del series, steps, amounts, cells  # Each is as long as the table.
    if zero_steps is not None:
        is_zero = (rows < 0) & spans.up_to(origins)
        is_zero[is_zero] = zero_steps[spans.steps()[is_zero]]
        values[is_zero] = 0
    return Layout(
        parsed=parsed,
        decimal=decimal,
        timeline=timeline,
        spans=spans,
        rows=rows,
        values=values,
        keys=keys,
        key_rows=key_rows,
        last_values=history.last_steps,
        origins=origins,
        absent_is_zero=zero_steps is not None,
        n_left_out=len(left_out),
    )


def other_names(names: list[str], options: ForecastOptions) -> list[str]:
    """Those of the headers that the options give no role."""
    named = (options.target, options.time, *options.series, *options.drop)
    return [name for name in names if name not in named]


def _read_times(
    parsed: ParsedTable, time: str, notes: list[str]
) -> tuple[ParsedTable, Timeline, np.ndarray]:
    """The rows that lie on the timeline, and the step of each."""
    if not len(parsed):
        raise InputError(f"{parsed.table.label} has no rows.")
    try:
        timeline, steps = read_timeline(parsed, time)
    except InputError:  # Totals that have times are series like any other. Those with none must go.
        n_rows, parsed = len(parsed), parsed.without_totals()
        if len(parsed := parsed.take(~parsed.blank_rows())) in (0, n_rows):
            raise
        timeline, steps = read_timeline(parsed, time)
    notes += parsed.notes
    if (is_stray := steps < 0).any():
        notes.append(
            f"Left out {counted(int(is_stray.sum()), 'row')} at times of the week that hardly ever "
            f"have one, such as {parsed[time].first(is_stray)}."
        )
        warn(notes[-1])
    return parsed.take(~is_stray), timeline, steps[~is_stray]


def _choose_origins(
    history: Spans, n_values: int, is_numbered: bool, notes: list[str]
) -> np.ndarray:
    """The table's last time, unless each series was cut off at its own, as in competitions."""
    ends = history.last_steps
    steps_early, share_lost = ends.max() - ends, max(0, 1 - n_values / history.n_cells)
    n_early = np.count_nonzero(share_lost**steps_early < _CHANCE_OF_LOSS)
    # Series that all start together are probably numbered from 1, so less evidence is needed.
    n_needed = len(ends) * (0.5 if np.ptp(history.first_steps) else 0.25 if is_numbered else 0.4)
    if n_early >= _MIN_OWN_ENDS and n_early > n_needed:
        notes.append("The series end at different times, so each is forecast from its own end.")
        return ends
    if n_ended := np.count_nonzero(steps_early):
        notes.append(
            f"{n_ended:,} series stopped before the last time with a value, and "
            f"{'is' if n_ended == 1 else 'are'} forecast for the same times as the others."
        )
    return np.full_like(ends, ends.max())


def find_repeats(
    parsed: ParsedTable,
    rows: np.ndarray,
    cells: np.ndarray,
    steps: np.ndarray,
    timeline: Timeline,
    options: ForecastOptions,
) -> np.ndarray:
    """The rows whose cell a later one took. Only the hour in which clocks go back may have any."""
    repeats = np.flatnonzero((rows[cells] != np.arange(len(cells), dtype=np.int32)) & (cells >= 0))
    if not len(refused := repeats[~timeline.may_repeat(steps[repeats])]):
        return repeats
    pair = [int(refused[0]), int(rows[cells[refused[0]]])]
    one, other = ({name: parsed[name].locate(row)[0] for name in parsed.columns} for row in pair)
    where = [f"{name} {one[name]}" for name in (*options.series, options.time) if name in one]
    differing = [name for name in other_names(list(one), options) if one[name] != other[name]]
    hint = f" They differ in {listing(differing)}." if differing else ""
    first, second = parsed.positions[pair] + 1
    raise InputError(
        f"{parsed.table.label} has two rows for {', '.join(where)}: rows {first:,} and {second:,} "
        f"under the header.{hint} If a column tells series apart, add it to {option('series')}. "
        "Otherwise keep one row for each series and time, or add them up."
    )


def _refuse_own_days(has_row: np.ndarray, spans: Spans, timeline: Timeline) -> None:
    """Weekly series on different weekdays would be forecast as daily ones with gaps."""
    if (has_row[1:] & has_row[:-1]).any():
        return
    cells = np.flatnonzero(has_row)
    gaps = np.diff(cells)[np.diff(spans.series_of(cells)) == 0]
    are_even = len(gaps) >= _MIN_EVEN_GAPS and np.median(gaps) < 1.5 * gaps.min()
    if are_even or len(gaps) >= _MIN_UNEVEN_GAPS:
        raise InputError(
            f"The times lie on a grid (step: {timeline.unit}), but no series has rows for two "
            "steps running. Give all series the same times, such as the start of the week or month."
        )
