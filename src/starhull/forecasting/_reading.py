"""From a user's long table to a `Panel`, and from forecasts back to a table."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from starhull._runtime import InputError, first_few, warn
from starhull.forecasting._covariates import open_future, read_history, read_known
from starhull.forecasting._layout import Layout, lay_out
from starhull.forecasting._options import ForecastOptions
from starhull.forecasting._panel import Panel
from starhull.forecasting._series import SeriesKey, describe_series
from starhull.tables import Frame, Table, open_table

_FAR_RANGES = 5  # An outlier lies this many times the range of the other values beyond it.
_VALUES_FOR_RANGE = 12
_MAX_SIZE = 1e100  # Of the target, whose changes are squared.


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
    key_rows : ndarray
        One of the rows of `table` for each series.
    """

    panel: Panel
    notes: list[str]
    counts: dict[str, int]
    absent_rows: str
    n_rows: int
    keys: list[SeriesKey]
    options: ForecastOptions
    table: Table
    key_rows: np.ndarray

    def label(self, index: int) -> str:
        """A series' name for people, such as 'store 3, item 17'."""
        return describe_series(self.keys, index) or self.options.target

    def columns(self, numbers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The series and the time of each forecast, and then `numbers`."""
        columns = {key.name: _typed(key.cells[key.codes]) for key in self.keys}
        columns = {name: cells.repeat(self.panel.horizon) for name, cells in columns.items()}
        return columns | {self.options.time: self.panel.timeline.times(self._steps())} | numbers

    def as_frame(self, columns: dict[str, np.ndarray]) -> Any:
        """For a frame, one of its kind that can be joined to it. Otherwise a dict of arrays."""
        if not isinstance(frame := self.table.source, Frame):
            return columns
        time, series = self.options.time, self.options.series
        added = {name: cells for name, cells in columns.items() if name not in series}
        instants = self.panel.timeline.instants(self._steps())
        added[time] = frame.times_like(self.table.positions[time], added[time], instants)
        rows = self.key_rows.repeat(self.panel.horizon)
        return frame.of_rows([self.table.positions[name] for name in series], rows, added)

    def _steps(self) -> np.ndarray:
        """The step of each forecast."""
        panel = self.panel
        first_ahead = panel.first_steps + panel.ends - panel.starts
        return (first_ahead[:, None] + np.arange(panel.horizon)).ravel()


def read_series(source: Any, options: ForecastOptions) -> SeriesTable:
    """Read a table with a row for each series and time."""
    table = open_table(source, **options.reading)
    table.require([options.target, options.time, *options.series, *options.drop])
    written = ("prediction", "lower", "upper") if options.interval else ("prediction",)
    if taken := [name for name in (options.time, *options.series) if name in written]:
        raise InputError(f"The forecasts have a column {taken[0]!r} too. Rename the table's.")
    future, notes = open_future(table, options), list[str]()
    with table.parse([name for name in table.names if name not in options.drop]) as parsed:
        layout = lay_out(parsed, options, notes)
        known = read_known(layout, future, options, notes) if future else ()
        ahead = future if isinstance(future, list) else future.names
        static, past = read_history(layout, ahead, options, notes)
    _hide_last_outliers(layout, options.target, notes)
    spans, size = layout.spans, max(np.nanmax(layout.values), -np.nanmin(layout.values))
    if size and not 1 / _MAX_SIZE < size < _MAX_SIZE:
        raise InputError(f"{options.target!r} has values of size {size:.0e}. Change its unit.")
    panel = Panel(
        values=layout.values,
        starts=spans.starts,
        ends=spans.starts + spans.lengths - options.horizon,
        first_steps=spans.first_steps.astype(np.int64),
        horizon=options.horizon,
        timeline=layout.timeline,
        static=static,
        known=known,
        past=past,
    )
    return SeriesTable(
        panel=panel,
        notes=notes,
        counts=_count_ragged(layout) | {"left_out": layout.n_left_out},
        absent_rows="zero" if layout.absent_is_zero else "unknown",
        n_rows=len(layout.parsed),
        keys=layout.keys,
        options=options,
        table=table,
        key_rows=layout.key_rows,
    )


def _hide_last_outliers(layout: Layout, target: str, notes: list[str]) -> None:
    """Nothing follows a last value to show that it is real, yet a forecast would start from it."""
    spans, values = layout.spans, layout.values
    cells = spans.starts + layout.last_values - spans.first_steps
    lasts = values[cells]
    values[cells] = np.nan
    low, high = np.fmin.reduceat(values, spans.starts), np.fmax.reduceat(values, spans.starts)
    n_others = np.add.reduceat(~np.isnan(values), spans.starts, dtype=np.int32)
    is_far = np.maximum(lasts - high, low - lasts) > _FAR_RANGES * (high - low)
    is_far &= (high > low) & (n_others >= _VALUES_FOR_RANGE)
    values[cells] = np.where(is_far, np.nan, lasts)
    if far := np.flatnonzero(is_far).tolist():
        shown = first_few(
            far, 3, lambda i: f"{lasts[i]:g} in {describe_series(layout.keys, i) or target}"
        )
        notes.append(
            f"A last value far outside all the others was read as unknown: {shown}. If the level "
            "has really moved, forecast again after one more value."
        )
        warn(notes[-1])


def _typed(cells: np.ndarray) -> np.ndarray:
    return np.array(cells.tolist()) if set(map(type, cells)) in ({int}, {float}, {bool}) else cells


def _count_ragged(layout: Layout) -> dict[str, int]:
    spans, values = layout.spans, layout.values
    lasts = layout.origins if layout.absent_is_zero else layout.last_values
    is_inside, any_of = spans.up_to(lasts), partial(np.logical_or.reduceat, indices=spans.starts)
    least = np.fmin.reduceat(values, spans.starts)
    marks = {
        "with_gaps": any_of(is_inside & (layout.rows < 0)),
        "with_blanks": any_of(is_inside & (layout.rows >= 0) & np.isnan(values)),
        "late_starts": spans.first_steps > spans.first_steps.min(),
        "ended": lasts < layout.origins,
        "constant": least == np.fmax.reduceat(values, spans.starts),
        "with_zeros": any_of(values == 0),
        "with_negatives": least < 0,
    }
    return {name: int(np.count_nonzero(marked)) for name, marked in marks.items()}
