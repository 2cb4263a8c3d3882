"""The other columns of a table of series: which are constant, known ahead, or only of the past."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from starhull._runtime import InputError, listing, option
from starhull.forecasting._options import ForecastOptions
from starhull.forecasting._panel import Covariate
from starhull.graph import apply_part
from starhull.tables import (
    ColumnKinds,
    ColumnReader,
    Feature,
    ParsedTable,
    SeriesKey,
    Spans,
    Table,
    Timeline,
    as_headers,
    describe_series,
    feature_values,
    find_decimal,
    find_index_names,
    number_series,
    open_table,
    read_feature,
)

MAX_PAST_COLUMNS = 20  # Each takes a float for every cell, and adds features to every window.
_KINDS = ColumnKinds(reads_text=False, keep_rows=True)
_LARGEST = float(np.finfo(np.float32).max)
_CLOCK_CORRELATION = 0.9999  # With the step, of a column that counts time, as 2015.25 does.

Covariates = tuple[Covariate, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Layout:
    """Where a table's rows lie on the `grid`.

    `rows` has each cell's row, or -1. `origins` and `last_values` have a step for each series.
    """

    parsed: ParsedTable
    decimal: str | None
    timeline: Timeline
    keys: list[SeriesKey]
    grid: Spans
    rows: np.ndarray
    origins: np.ndarray
    last_values: np.ndarray
    absent_is_zero: bool

    @cached_property
    def is_history(self) -> np.ndarray:
        return self.grid.up_to(self.origins)

    @cached_property
    def steps(self) -> np.ndarray:
        """Each cell's step, counted from the table's first."""
        return self.grid.steps() - np.int32(self.grid.first_steps.min())

    def describe(self, cell: int) -> str:
        """Such as 'store 3, item 17 at 2024-05-01'."""
        series = self.grid.series_of(cell)
        step = self.grid.first_steps[series] + cell - self.grid.starts[series]
        [time] = self.timeline.times(np.array([step]), np.array([series]))
        return f"{describe_series(self.keys, series)} at {time}" if self.keys else str(time)

    def describe_repeat(self, parsed: ParsedTable, row: int, rows: np.ndarray, cell: int) -> str:
        one, other = parsed.positions[[row, rows[cell]]] + 1
        return (
            f"{parsed.table.label} has two rows for {self.describe(cell)}: rows {one:,} and "
            f"{other:,} under the header."
        )


def spread(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Give each cell its row's value, or NaN if its row is -1."""
    cells = values[rows]
    cells[rows < 0] = np.nan
    return cells


def other_names(parsed: ParsedTable | Table, options: ForecastOptions) -> list[str]:
    named = (options.target, options.time, *options.series, *options.drop)
    names = parsed.names if isinstance(parsed, Table) else parsed.columns
    return [name for name in names if name not in named]


def open_future(table: Table, options: ForecastOptions) -> Table | list[str]:
    """Return the table of what is known ahead, or else the names of such columns in `table`."""
    future = () if options.future is None else options.future
    given = future if isinstance(future, list | tuple) else [future]
    if all(isinstance(name, str | int | os.PathLike) for name in given):
        names = as_headers([*map(str, given)])
        if len(names) != 1 or names[0] in table.names or not _may_be_path(names[0]):
            table.require(names)
            for name in set(names).difference(other_names(table, options)):
                raise InputError(
                    f"{name!r} has another role, so {option('future')} cannot name it."
                )
            return names
        future = names[0]
    opened = open_table(future, **options.reading | {"sheet": None, "header": None})
    opened.label = opened.label if isinstance(future, str | os.PathLike) else "The future table"
    opened.require([options.time])
    if not other_names(opened, options):
        raise InputError(f"{opened.label} has no column that is known ahead, such as a price.")
    return opened


def _may_be_path(text: str) -> bool:
    return text == "-" or "." in text or os.sep in text or Path(text).exists()


def read_covariates(
    layout: Layout, future: Table | list[str], options: ForecastOptions, notes: list[str]
) -> tuple[Covariates, Covariates, Covariates]:
    """Return the static, known and past columns, and add to `notes` how each is used."""
    known = _read_known(layout, future, options, notes) if future else []
    ahead = future.names if isinstance(future, Table) else future
    names = [name for name in other_names(layout.parsed, options) if name not in ahead]
    static, past = _read_history(layout, names, notes) if names else ([], [])
    for words, columns in (
        ("Constant in each series, and so describing it", static),
        ("Known ahead", known),
        ("Used only through their past", past),
    ):
        notes += [f"{words}: {listing([column.name for column in columns])}."] * bool(columns)
    if past and not future:
        rows = _marked(layout.rows[~layout.is_history], len(layout.parsed))
        later = layout.parsed.take(rows)
        if filled := [c.name for c in past if len(later) and not later[c.name].blanks().all()]:
            notes.append(
                f"The rows to be forecast have {listing(filled)}, which went unused there. For "
                f"what is known ahead, pass {option('future', filled[:3])}."
            )
    described = []
    for key in layout.keys:
        present, codes = np.unique(key.codes, return_inverse=True)
        described += [Covariate(key.name, codes.astype(float), len(present))] * (len(present) > 1)
    return (*described, *static), tuple(known), tuple(past)


def _marked(rows: np.ndarray, n_rows: int) -> np.ndarray:
    is_marked = np.zeros(n_rows + 1, bool)
    is_marked[rows] = True
    return is_marked[:-1]


def _read_column(
    parsed: ParsedTable, name: str, rows: np.ndarray, decimal: str | None, notes: list[str]
) -> tuple[Feature, np.ndarray] | None:
    """Return a column's feature, and its value in each cell. Only the `rows` are read."""
    is_used = _marked(rows, len(parsed))
    cells, as_names = parsed[name].take(is_used), option("categorical", name)
    try:
        reading = read_feature(cells, is_used[is_used], decimal, parsed.table.date_order, _KINDS)
    except InputError as error:  # A forecast lacks that option.
        raise InputError(str(error).replace(as_names, option("drop", name))) from None
    if not reading.features:
        notes.append(f"Left out {name!r} ({reading.words.partition(', which')[0]}).")
        return None
    notes += [reading.note] if reading.note and as_names not in reading.note else []
    first = reading._replace(features=reading.features[:1])
    return reading.features[0], _in_cells(next(feature_values(first, cells, [])), is_used, rows)


def _in_cells(used_values: np.ndarray, is_used: np.ndarray, rows: np.ndarray) -> np.ndarray:
    values = np.empty(len(is_used), np.float32)
    values[is_used] = used_values.clip(-_LARGEST, _LARGEST)
    return spread(values, rows)


def _read_history(
    layout: Layout, names: list[str], notes: list[str]
) -> tuple[list[Covariate], list[Covariate]]:
    """Return the static and the past columns. No row after an origin is read."""
    parsed, starts = layout.parsed, layout.grid.starts
    rows, indices = np.where(layout.is_history, layout.rows, -1), find_index_names(parsed)
    past: list[Covariate] = []
    static, surplus = [], []
    for name in names:
        if name in indices:
            notes.append(f"Left out {name!r} (row names, or an index).")
        elif column := _read_column(parsed, name, rows, layout.decimal, notes):
            feature, values = column
            least, n_categories = np.fmin.reduceat(values, starts), len(feature.categories or ())
            # A column with only one value, such as "yes", speaks through its blanks.
            has_blank = np.logical_or.reduceat((rows >= 0) & np.isnan(values), starts)
            is_flag = (least[has_blank] == np.nanmax(values)).any() and np.nanmin(
                least
            ) == np.nanmax(values)
            if not is_flag and not (least < np.fmax.reduceat(values, starts)).any():
                static.append(Covariate(name, least.astype(float), n_categories))
            elif feature.is_date or _counts_rows_or_time(layout, values):
                notes.append(f"Left out {name!r} (it holds dates, or counts the rows or the time).")
            elif len(past) < MAX_PAST_COLUMNS:
                past.append(Covariate(name, values, n_categories))
            else:
                surplus.append(name)
    if surplus:
        notes.append(
            f"Left out {listing(surplus)}: only the first {MAX_PAST_COLUMNS} columns that change "
            f"are used. Choose among them with {option('drop')}."
        )
    return static, past


def _by_step(layout: Layout, values: np.ndarray, is_compared: np.ndarray) -> np.ndarray | None:
    """The value at each step, if all the compared cells there agree."""
    shared = np.full(layout.steps.max() + 1, np.nan, np.float32)
    steps, values = layout.steps[is_compared], values[is_compared]
    shared[steps] = values
    return shared if np.array_equal(shared[steps], values, equal_nan=True) else None


def _counts_rows_or_time(layout: Layout, values: np.ndarray) -> bool:
    is_filled = ~np.isnan(values)
    if np.ptp(values[is_filled] - layout.rows[is_filled].astype(np.float32)) == 0:
        return True
    if (shared := _by_step(layout, values, is_filled)) is None:
        return False
    steps = np.flatnonzero(~np.isnan(shared))
    shared = shared[steps]
    if np.ptp(shared) == 0:
        return False
    if np.corrcoef(steps, shared)[0, 1] > _CLOCK_CORRELATION:
        return True
    for part in _calendar_parts(layout.timeline.days(steps + layout.grid.first_steps.min())):
        _, firsts, places = np.unique(part, return_index=True, return_inverse=True)
        if 2 * len(firsts) <= len(steps) and (shared[firsts][places] == shared).all():
            return True
    return False


def _calendar_parts(days: np.ndarray | None) -> list[np.ndarray]:
    """The year, month, day of the month, weekday, ISO week, day of the year and time of day."""
    if days is None:
        return []
    whole = np.floor(days).astype(np.int64)
    dates, weekdays = whole.astype("M8[D]"), (whole + 3) % 7
    years, months, thursdays = dates.astype("M8[Y]"), dates.astype("M8[M]"), dates + (3 - weekdays)
    weeks = (thursdays - thursdays.astype("M8[Y]")).astype(int) // 7
    clock = np.round((days - whole) * 86400)
    return [years, months - years, dates - months, weekdays, weeks, dates - years, clock]


def _read_known(
    layout: Layout, future: Table | list[str], options: ForecastOptions, notes: list[str]
) -> list[Covariate]:
    main, known = layout.parsed, []
    with ExitStack() as stack:
        if isinstance(future, Table):
            names = [
                name for name in other_names(future, options) if name not in future.index_names
            ]
            keys = [name for name in options.series if name in future.names]
            parsed = stack.enter_context(future.parse([options.time, *keys, *names]))
            parsed = parsed.take(~parsed.blank_rows())
            rows, decimal = _future_rows(layout, parsed, options), find_decimal(parsed, names)
        else:
            names, parsed, rows, decimal = future, main, layout.rows, layout.decimal
        _refuse_lacking_rows(layout, rows, parsed.table.label)
        for name in names:
            has_row = rows >= 0
            if parsed is main or name not in main.columns:
                column = _read_column(parsed, name, rows, decimal, notes)
            elif column := _read_column(main, name, layout.rows, layout.decimal, notes):
                is_main = layout.is_history & ~np.isnan(column[1])
                needed = np.where(is_main, -1, rows)
                ahead = _read_alike(parsed, column[0], needed, decimal or layout.decimal)
                column = column[0], np.where(is_main, column[1], ahead)
                has_row |= layout.rows >= 0
            if not column:
                continue
            feature, values = column
            if feature.is_date:
                notes.append(f"Left out {name!r} (it holds dates).")
                continue
            if np.isnan(values[layout.is_history]).all():
                raise InputError(
                    f"{name!r} has no past values, so its effect cannot be learnt. Add it to the "
                    f"main table, or past rows to the future one, or pass {option('drop', name)}."
                )
            values = _hide_absence(layout, values, has_row) if layout.absent_is_zero else values
            known.append(Covariate(name, values, len(feature.categories or ())))
    return known


def _future_rows(layout: Layout, parsed: ParsedTable, options: ForecastOptions) -> np.ndarray:
    """Each cell's row in a future table, or -1. One row serves all the series that it fits."""
    grid, timeline, n_series = layout.grid, layout.timeline, len(layout.origins)
    rows = np.full(len(grid), -1, np.int32)
    if not len(parsed):
        return rows
    shared = [key for key in layout.keys if key.name in parsed.columns]
    keys = [key.followed_by(SeriesKey.read(parsed[key.name])) for key in shared]
    numbers = number_series(keys, n_series + len(parsed))
    present, groups = np.unique(numbers[:n_series], return_inverse=True)
    renumber = np.full(numbers.max() + 1, -1, np.int32)
    renumber[present] = np.arange(len(present))
    joint = Spans.spanning(groups, grid.first_steps, grid.last_steps)
    joint_cells = joint.cells(groups.astype(np.int32).repeat(grid.lengths), grid.steps())
    # Weekly series may keep to different weekdays, and then each weekday has rows of its own.
    shifts = np.zeros(n_series) if timeline.shifts is None else timeline.shifts
    for example in np.unique(shifts, return_index=True)[1]:
        steps = timeline.steps_of(parsed, options.time, np.full(len(parsed), example, np.int32))
        cells = joint.cells(renumber[numbers[n_series:]], steps)
        joint_rows, repeats = joint.rows(cells)
        is_served = (shifts == shifts[example]).repeat(grid.lengths)
        rows[is_served] = joint_rows[joint_cells[is_served]]
        repeats = repeats[~timeline.may_repeat(steps[repeats].astype(int))]
        if len(repeats := repeats[np.isin(joint_rows[cells[repeats]], rows)]):
            cell = int((rows == joint_rows[cells[repeats[0]]]).argmax())
            raise InputError(
                f"{layout.describe_repeat(parsed, repeats[0], rows, cell)} Keep one, or add the "
                "series columns that tell them apart."
            )
    return rows


def _refuse_lacking_rows(layout: Layout, rows: np.ndarray, label: str) -> None:
    """A series may have ended if it has no value at its origin, and no row after it."""
    ahead = np.flatnonzero(~layout.is_history).reshape(len(layout.origins), -1)
    is_lacking = rows[ahead] < 0
    is_lacking[(layout.last_values < layout.origins) & is_lacking.all(axis=1)] = False
    if is_lacking.any():
        raise InputError(
            f"{label} has no row for {layout.describe(ahead[is_lacking][0])}. What is known ahead "
            f"needs a row for every time to be forecast: add those that are absent "
            f"({is_lacking.sum():,}), or shorten {option('horizon')}."
        )


def _read_alike(
    parsed: ParsedTable, feature: Feature, rows: np.ndarray, decimal: str | None
) -> np.ndarray:
    """Read a future table's column as the main table's was read."""
    is_used = _marked(rows, len(parsed))
    if not is_used.any():
        return np.full(len(rows), np.nan, np.float32)
    reader = ColumnReader([feature], parsed.table.names, decimal, parsed.table.missing)
    batches = (apply_part(reader.graph, batch) for batch, _ in reader.read(parsed.take(is_used)))
    return _in_cells(np.concatenate([*batches])[:, 0], is_used, rows)


def _hide_absence(layout: Layout, values: np.ndarray, has_row: np.ndarray) -> np.ndarray:
    """If an absent row is a 0, a blank there would give the target away.

    Such a cell takes the value that all other series have then, or else its series' last.
    """
    if (shared := _by_step(layout, values, has_row)) is not None:
        has_row = _marked(layout.steps[has_row], len(shared))[layout.steps]
        values = shared[layout.steps]
    has_row[layout.grid.starts] = True
    return values[np.maximum.accumulate(np.arange(len(values), dtype=np.int32) * has_row)]
