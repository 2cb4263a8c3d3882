"""From a user's long table to a `Panel`, and from forecasts back to a table."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import InputError, first_few, option, warn
from starhull.forecasting._covariates import (
    Layout,
    open_future,
    other_names,
    read_covariates,
    spread,
)
from starhull.forecasting._options import ForecastOptions
from starhull.forecasting._panel import Panel
from starhull.tables import (
    Frame,
    ParsedTable,
    SeriesKey,
    Spans,
    Table,
    Timeline,
    describe_series,
    find_decimal,
    find_open_steps,
    is_zero_likely,
    lookalikes,
    number_series,
    open_table,
    read_amounts,
    read_timeline,
)

MAX_CELLS = 250_000_000
_MAX_CELLS_PER_VALUE = 1_000  # In an emptier grid, the times are not those of regular series.
_MIN_REGULAR_STEPS = 20  # With fewer times, a long gap before the last may be chance.
_STRAY_GAP = 2  # Before a last time that is mistyped, as a multiple of the span of all the others.
_MIN_OWN_ENDS = 3  # Fewer series that end early have simply ended.
_CHANCE_OF_LOSS = 0.05  # If its last values were less likely to be lost, a series ends early.
_COMPARED_ROWS = 10_000  # Of the repeated ones, to find a column that tells them apart.
_STRAY_ZEROS = 0.05  # Zeros for each absent row, such as a sale that was returned on the day.
_STRAY_NEGATIVES = 0.02  # Of the values, such as refunds.


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesTable:
    """A table, ready to forecast.

    Attributes
    ----------
    notes : list of str
        How absent rows were read, how other columns are used, and what was left out.
    counts : dict
        How many series are ragged in each way.
    absent_rows : {"zero", "unknown"}
    has_one_origin : bool
        Whether all series are forecast for the same times, and not each from its own end.
    keys : list of SeriesKey
        The series columns, with a code for each series.
    frame : Table or None
        The table, if it is held in memory. `key_rows` has one of its rows for each series.
    """

    panel: Panel
    notes: list[str]
    counts: dict[str, int]
    absent_rows: str
    has_one_origin: bool
    n_rows: int
    keys: list[SeriesKey]
    options: ForecastOptions
    frame: Table | None
    key_rows: np.ndarray

    def label(self, index: int) -> str:
        """A series' name for people, such as 'store 3, item 17'."""
        return describe_series(self.keys, index) or self.options.target

    def columns(self, numbers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The series, the times and `numbers`, which get underscores if those have their names."""
        columns = {key.name: key.cells[key.codes].repeat(self.panel.horizon) for key in self.keys}
        columns[self.options.time] = self.panel.timeline.times(*self._future_steps())
        prefix = ""
        while any(prefix + name in columns for name in numbers):
            prefix += "_"
        return columns | {prefix + name: values for name, values in numbers.items()}

    def as_frame(self, columns: dict[str, np.ndarray]) -> Any:
        """For a frame, one of its kind that can be joined to it. Otherwise a dict of arrays."""
        if self.frame is None or not isinstance(source := self.frame.source, Frame):
            return columns
        positions, time = self.frame.positions, self.options.time
        added = {name: cells for name, cells in columns.items() if name not in self.options.series}
        instants = self.panel.timeline.instants(*self._future_steps())
        added[time] = source.times_like(positions[time], added[time], instants)
        rows = self.key_rows.repeat(self.panel.horizon)
        return source.of_rows([positions[key.name] for key in self.keys], rows, added)

    def _future_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The step and the series of each forecast."""
        panel = self.panel
        steps = (panel.first_steps + panel.ends - panel.starts)[:, None] + np.arange(panel.horizon)
        return steps.ravel(), np.arange(len(panel)).repeat(panel.horizon)


class _Rows(NamedTuple):
    """A table's rows. Their `series` is -1 if it has no value, and so is among the `left_out`."""

    parsed: ParsedTable
    timeline: Timeline
    decimal: str | None
    keys: list[SeriesKey]
    key_rows: np.ndarray
    left_out: list[str]
    series: np.ndarray
    steps: np.ndarray
    amounts: np.ndarray


def read_series(source: Any, options: ForecastOptions) -> SeriesTable:
    """Read a table with a row for each series and time."""
    table = open_table(source, **options.reading)
    table.require([options.target, options.time, *options.series, *options.drop])
    future = open_future(table, options)
    with table.parse([name for name in table.names if name not in options.drop]) as parsed:
        rows = _read_rows(parsed, options)
        notes = list(rows.parsed.notes)
        layout, values = _lay_out(rows, options, notes)
        counts = _count_ragged(layout, values) | {"left_out": len(rows.left_out)}
        key_rows = rows.parsed.positions[rows.key_rows]
        for key in rows.keys:
            if pair := next(lookalikes(key.texts), None):
                notes.append(f"In {key.name!r}, {pair[0]!r} and {pair[1]!r} name different series.")
        if rows.left_out:
            names = first_few(rows.left_out, 3, repr)
            notes.append(f"Left out the series with no {options.target!r} at any time: {names}.")
            warn(notes[-1])
        del rows  # Its arrays are as long as the table.
        static, known, past = read_covariates(layout, future, options, notes)
    grid = layout.grid
    panel = Panel(
        values=values,
        starts=grid.starts,
        ends=grid.starts + grid.lengths - options.horizon,
        first_steps=grid.first_steps,
        horizon=options.horizon,
        timeline=layout.timeline,
        static=static,
        known=known,
        past=past,
    )
    return SeriesTable(
        panel=panel,
        notes=notes,
        counts=counts,
        absent_rows="zero" if layout.absent_is_zero else "unknown",
        has_one_origin=bool(np.ptp(grid.last_steps) == 0),
        n_rows=len(layout.parsed),
        keys=layout.keys,
        options=options,
        frame=table if isinstance(table.source, Frame) else None,
        key_rows=key_rows,
    )


def _read_rows(parsed: ParsedTable, options: ForecastOptions) -> _Rows:
    try:
        keys, series, timeline, steps = _read_places(parsed, options)
    except InputError:  # Totals that have times are series like any other. Those with none must go.
        whole, parsed = parsed, parsed.without_totals()
        if len(parsed := parsed.take(~parsed.blank_rows())) in (0, len(whole)):
            raise
        keys, series, timeline, steps = _read_places(parsed, options)
    names = [name for name in parsed.columns if name not in (options.time, *options.series)]
    decimal = find_decimal(parsed, names)
    amounts = read_amounts(parsed[options.target], decimal)
    key_rows = np.zeros(series.max() + 1, np.int32)
    key_rows[series] = np.arange(len(series), dtype=np.int32)
    is_kept = np.zeros(len(key_rows), bool)
    is_kept[series[~np.isnan(amounts)]] = True
    left_out = [describe_series(keys, row) for row in key_rows[~is_kept]]
    if left_out:
        series = np.where(is_kept, is_kept.cumsum() - 1, -1).astype(np.int32)[series]
        if timeline.shifts is not None:
            timeline = replace(timeline, shifts=timeline.shifts[is_kept])
    key_rows = key_rows[is_kept]
    keys = [key.take(key_rows) for key in keys]
    return _Rows(parsed, timeline, decimal, keys, key_rows, left_out, series, steps, amounts)


def _read_places(
    parsed: ParsedTable, options: ForecastOptions
) -> tuple[list[SeriesKey], np.ndarray, Timeline, np.ndarray]:
    """The keys and each row's series, then the timeline and each row's step."""
    if not len(parsed):
        raise InputError(f"{parsed.table.label} has no rows.")
    keys = [SeriesKey.read(parsed[name]) for name in options.series]
    series = number_series(keys, len(parsed))
    return keys, series, *read_timeline(parsed, options.time, series)


def _lay_out(rows: _Rows, options: ForecastOptions, notes: list[str]) -> tuple[Layout, np.ndarray]:
    """Give each series its cells, and return them with the target's values."""
    has_value = ~np.isnan(rows.amounts)
    spans = Spans.spanning(rows.series[has_value], *[rows.steps[has_value]] * 2)
    _refuse_oversized(spans, rows, min(MAX_CELLS, _MAX_CELLS_PER_VALUE * int(has_value.sum())))
    _refuse_stray_end(rows, has_value, options.time)
    is_open = _read_absent_rows(spans, rows, notes)
    origins = np.full_like(spans.last_steps, spans.last_steps.max())
    n_ended = int(np.count_nonzero(spans.last_steps < origins))
    # Competitions number every series from 1, or cut each off at a time of its own.
    most_ended = len(origins) / (2 if np.ptp(spans.first_steps) else 4)
    share_lost = max(0.0, 1 - has_value.sum() / len(spans))
    n_early = np.count_nonzero(share_lost ** (origins - spans.last_steps) < _CHANCE_OF_LOSS)
    if is_open is None and n_early >= _MIN_OWN_ENDS and n_early > most_ended:
        origins = spans.last_steps
        notes.append("The series end at different times, so each is forecast from its own end.")
    elif is_open is None and n_ended:
        notes.append(
            f"{n_ended:,} series stopped before the last time with a value, and "
            f"{'is' if n_ended == 1 else 'are'} forecast for the same times as the others."
        )
    grid = Spans(spans.first_steps, origins + options.horizon)
    _refuse_oversized(grid, rows, MAX_CELLS)
    cells = grid.cells(rows.series, rows.steps)
    cell_rows, repeats = grid.rows(cells)
    layout = Layout(
        parsed=rows.parsed,
        decimal=rows.decimal,
        timeline=rows.timeline,
        keys=rows.keys,
        grid=grid,
        rows=cell_rows,
        origins=origins,
        last_values=spans.last_steps,
        absent_is_zero=is_open is not None,
    )
    values, twice = spread(rows.amounts, cell_rows), cells[repeats]
    _refuse_repeats(layout, repeats, twice, options)
    pairs = np.array([values[twice], rows.amounts[repeats]])
    values[twice] = (np.fmin(*pairs) + np.fmax(*pairs)) / 2
    if is_open is not None:
        is_zero = (cell_rows < 0) & layout.is_history
        is_zero[is_zero] = is_open[grid.steps()[is_zero] - grid.first_steps.min()]
        values[is_zero] = 0
    return layout, values


def _refuse_oversized(grid: Spans, rows: _Rows, limit: int) -> None:
    if len(grid) <= limit:
        return
    widest = int(grid.lengths.argmax())
    steps = rows.steps[rows.series == widest]
    first, last = rows.timeline.times(np.array([steps.min(), steps.max()]), np.full(2, widest))
    fault = f"the limit is {MAX_CELLS:,}" if limit == MAX_CELLS else "hardly any has a value"
    raise InputError(
        f"The series span {len(grid):,} times in all, and {fault}. The longest runs from {first} "
        f"to {last}{f' ({describe_series(rows.keys, widest)})' * bool(rows.keys)}. Correct any "
        "mistyped year, or sum the rows over longer steps, or forecast fewer series at once."
    )


def _refuse_stray_end(rows: _Rows, has_value: np.ndarray, time: str) -> None:
    """One mistyped year would move every forecast to that year."""
    steps = np.flatnonzero(np.bincount(rows.steps[has_value]))
    if len(steps) > _MIN_REGULAR_STEPS and steps[-1] - steps[-2] > _STRAY_GAP * np.ptp(steps[:-1]):
        rows.parsed[time].refuse(
            has_value & (rows.steps == steps[-1]),
            "is long after all the other times, and forecasts would start from it. Correct the "
            "cell, or delete the row.",
        )


def _refuse_repeats(
    layout: Layout, repeats: np.ndarray, cells: np.ndarray, options: ForecastOptions
) -> None:
    """Only the hour in which clocks go back may have two rows, of which the mean is taken."""
    if not len(repeats):
        return
    parsed, grid = layout.parsed, layout.grid
    is_third = np.bincount(cells)[cells] > 1
    is_refused = is_third | ~layout.timeline.may_repeat(grid.steps()[cells])
    if not is_refused.any():
        return
    repeats, cells = repeats[is_refused][:_COMPARED_ROWS], cells[is_refused][:_COMPARED_ROWS]
    remedy = "Keep one row for each series and time, or add them up."
    # A column of names has few values, unlike the numbers that happen to differ too.
    sizes = {}
    for name in other_names(parsed, options):
        if parsed[name].type.kind in ("text", "number"):
            key = SeriesKey.read(parsed[name])
            pairs = np.c_[np.tile(cells, 2), key.codes[np.append(repeats, layout.rows[cells])]]
            if len(np.unique(pairs, axis=0)) == len(cells) + len(np.unique(cells)):
                sizes[name] = len(key.texts)
    if sizes and sizes[best := min(sizes, key=sizes.__getitem__)] <= len(parsed) / 2:
        remedy = (
            f"If {best!r} tells series apart, pass {option('series', [*options.series, best])}."
        )
        remedy += " Otherwise keep one row for each series and time, or add them up."
    elif not options.series:
        remedy += f" If there are several series, name their columns with {option('series')}."
    raise InputError(
        f"{layout.describe_repeat(parsed, repeats[0], layout.rows, cells[0])} {remedy}"
    )


def _read_absent_rows(spans: Spans, rows: _Rows, notes: list[str]) -> np.ndarray | None:
    """If an absent row is a 0, mark the steps at which it is so, from the table's first.

    Exports of sales list no zeros, while sensors lose rows. So absent rows are zeros if the table
    has none, although its values show that it should.
    """
    cells = spans.cells(rows.series, rows.steps)
    n_absent = len(spans) - int(np.count_nonzero(cells >= 0))
    if n_absent <= 0:
        return None
    is_open, amounts, seasons = None, rows.amounts, rows.timeline.seasons or ()
    if (amounts == 0).sum() <= _STRAY_ZEROS * n_absent and (amounts < 0).mean() <= _STRAY_NEGATIVES:
        cell_rows, _ = spans.rows(cells)
        is_open = find_open_steps(spans, cell_rows, seasons)
        is_absent = (cell_rows < 0) & is_open[spans.steps() - spans.first_steps.min()]
        if not is_zero_likely(spread(amounts, cell_rows), is_absent, spans, seasons):
            is_open = None
    if is_open is None:
        notes.append(
            f"Absent rows ({n_absent:,}) were read as unknown. If they mean 0, add them with 0."
        )
        return None
    notes.append(
        "Absent rows were read as 0, since the table lists hardly any 0 although its values come "
        "near it. If they are unknown, add them with blank targets."
    )
    if n_closed := np.count_nonzero(~is_open):
        notes.append(f"Times at which no series has a row ({n_closed:,}) were read as unknown.")
    return is_open


def _count_ragged(layout: Layout, values: np.ndarray) -> dict[str, int]:
    grid, starts = layout.grid, layout.grid.starts
    lasts = layout.origins if layout.absent_is_zero else layout.last_values
    is_inside, any_of = grid.up_to(lasts), partial(np.logical_or.reduceat, indices=starts)
    least = np.fmin.reduceat(values, starts)
    marks = {
        "with_gaps": any_of(is_inside & (layout.rows < 0)),
        "with_blanks": any_of(is_inside & (layout.rows >= 0) & np.isnan(values)),
        "late_starts": grid.first_steps > grid.first_steps.min(),
        "ended": lasts < layout.origins,
        "constant": least == np.fmax.reduceat(values, starts),
        "with_zeros": any_of(values == 0),
        "with_negatives": least < 0,
    }
    return {name: int(np.count_nonzero(marked)) for name, marked in marks.items()}
