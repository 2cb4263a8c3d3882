"""The other columns of a table of series: which are constant, known ahead, or only of the past."""

import os
import re
from pathlib import Path

import numpy as np

from starhull._runtime import InputError, listing, option
from starhull.forecasting._layout import Layout, find_repeats, other_names
from starhull.forecasting._options import ForecastOptions
from starhull.forecasting._panel import Covariate
from starhull.forecasting._series import Spans, describe_series, mark, number_combinations, spread
from starhull.graph import apply_part
from starhull.tables import (
    ColumnKinds,
    ColumnReader,
    Feature,
    ParsedTable,
    Table,
    as_headers,
    feature_values,
    find_decimal,
    find_index_names,
    open_table,
    read_feature,
)

MAX_PAST_COLUMNS = 20  # Each takes a float for every cell, and adds features to every window.
_MAX_SHARE_FILLED = 0.05  # Of the cells of a known column, where absent rows are zeros.
_RARE_BLANKS = 0.02
_KINDS = ColumnKinds(reads_text=False, keep_rows=True)
_LARGEST = float(np.finfo(np.float32).max)

Covariates = tuple[Covariate, ...]


def open_future(table: Table, options: ForecastOptions) -> Table | list[str]:
    """Return the table of what is known ahead, or else the names of such columns in `table`."""
    future = () if options.future is None else options.future
    given = future if isinstance(future, list | tuple) else [future]
    if all(isinstance(name, str | int | os.PathLike) for name in given):
        names = as_headers([*map(str, given)])
        if len(names) != 1 or names[0] in table.names or not _may_be_path(names[0]):
            table.require(names)
            if taken := [name for name in names if name not in other_names(names, options)]:
                raise InputError(f"{taken[0]!r} has another role, so it is not {option('future')}.")
            return names
        future = names[0]
    opened = open_table(future, **options.reading | {"sheet": None, "header": None})
    opened.label = opened.label if isinstance(future, str) else "The future table"
    opened.require([options.time])
    if not other_names(opened.names, options):
        raise InputError(f"{opened.label} has no column that is known ahead, such as a price.")
    return opened


def _may_be_path(text: str) -> bool:
    return text == "-" or "." in text or os.sep in text or Path(text).exists()


def read_history(
    layout: Layout, known_names: list[str], options: ForecastOptions, notes: list[str]
) -> tuple[Covariates, Covariates]:
    """Return the static and the past columns. No row after an origin is read."""
    parsed, starts = layout.parsed, layout.spans.starts
    skipped = [*known_names, *find_index_names(parsed)]
    names = [name for name in other_names(list(parsed.columns), options) if name not in skipped]
    rows = np.where(layout.is_history, layout.rows, -1) if names else layout.rows
    static, past = list[Covariate](), list[Covariate]()
    for name in names:
        if not (column := _read_column(parsed, name, rows, layout.decimal, notes)):
            continue
        feature, values = column
        least, greatest = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        # A column with one value in all, such as "yes", changes through its blanks.
        differs = np.nanmin(least) < np.nanmax(least)
        # One that is filled in only later, as when a series is closed, was not known at the start.
        if differs and np.array_equal(values[starts], least, True) and not (least < greatest).any():
            static.append(Covariate(name, least.astype(float), len(feature.categories or ())))
        elif len(past) == MAX_PAST_COLUMNS:
            notes.append(f"Left out {name!r} (the first {len(past)} columns that change are used).")
        else:
            past.append(Covariate(name, values, len(feature.categories or ())))
    if static:
        notes.append(f"Constant in each series, and so describing it: {_listed(static)}.")
    if past:
        advice = f"For what is known ahead, pass {option('future')}."
        notes.append(f"Used only through their past: {_listed(past)}. {advice}")
    keys = []
    for key in layout.keys:
        present, codes = np.unique(key.codes, return_inverse=True)
        if len(present) > 1:
            keys.append(Covariate(key.name, codes.astype(float), len(present)))
    return (*keys, *static), tuple(past)


def read_known(
    layout: Layout, future: Table | list[str], options: ForecastOptions, notes: list[str]
) -> Covariates:
    """Return the columns that are known ahead, from a table of their own or from the main one."""
    if not isinstance(future, Table):
        return _read_known(layout, layout.parsed, future, layout.rows, notes)
    names = [name for name in other_names(future.names, options) if name not in future.index_names]
    with future.parse(future.names) as parsed:
        parsed = parsed.take(~parsed.blank_rows())
        return _read_known(layout, parsed, names, _future_rows(layout, parsed, options), notes)


def _read_known(
    layout: Layout, future: ParsedTable, names: list[str], rows: np.ndarray, notes: list[str]
) -> Covariates:
    """`rows` has each cell's row in `future`. A past value in the main table comes first."""
    _refuse_lacking_rows(layout, rows, future.table.label)
    main, known = layout.parsed, []
    decimal = layout.decimal if future is main else find_decimal(future, names) or layout.decimal
    for name in names:
        if is_in_main := name in main.columns:
            column = _read_column(main, name, layout.rows, layout.decimal, notes)
        else:
            column = _read_column(future, name, rows, decimal, notes)
        if not column:
            continue
        (feature, values), has_row = column, rows >= 0
        if is_in_main and future is not main:
            is_needed = ~layout.is_history | np.isnan(values)
            values[is_needed] = _read_alike(future, feature, rows[is_needed], decimal)
            has_row |= layout.rows >= 0
        if np.isnan(values[layout.is_history]).all():
            raise InputError(
                f"{name!r} has no past values, so its effect cannot be learnt. Add it to the "
                f"main table, or past rows to the future one, or pass {option('drop', name)}."
            )
        _refuse_new_blanks(layout, name, has_row & np.isnan(values))
        if layout.absent_is_zero:
            values, n_hidden = _hide_absence(layout, values, has_row)
            if n_hidden:
                notes.append(
                    f"{name!r} was not used in {n_hidden:,} series, where it is known only at the "
                    f"times with sales. To use it, add the other times' rows to either table."
                )
        known.append(Covariate(name, values, len(feature.categories or ())))
    if known:
        notes.append(f"Known ahead: {_listed(known)}.")
    return tuple(known)


def _listed(columns: list[Covariate]) -> str:
    return listing([column.name for column in columns])


def _read_column(
    parsed: ParsedTable, name: str, rows: np.ndarray, decimal: str | None, notes: list[str]
) -> tuple[Feature, np.ndarray] | None:
    """Return a column's feature, and its value in each cell. Only the `rows` are read."""
    is_used = mark(rows, len(parsed))
    cells, as_names = parsed[name].take(is_used), option("categorical", name)
    try:
        reading = read_feature(cells, is_used[is_used], decimal, parsed.table.date_order, _KINDS)
    except InputError as error:  # A forecast lacks that option.
        raise InputError(str(error).replace(as_names, option("drop", name))) from None
    if not reading.features or reading.features[0].is_date:
        notes.append(f"Left out {name!r} ({re.split(', (?:which|as days)', reading.words)[0]}).")
        return None
    if reading.note and as_names not in reading.note:
        notes.append(reading.note)
    values = next(feature_values(reading._replace(features=reading.features[:1]), cells, []))
    return reading.features[0], _in_cells(values, is_used, rows)


def _read_alike(
    parsed: ParsedTable, feature: Feature, rows: np.ndarray, decimal: str | None
) -> np.ndarray:
    """Read some rows of a future table's column as the main table's was read."""
    is_used = mark(rows, len(parsed))
    reader = ColumnReader([feature], parsed.table.names, decimal, parsed.table.missing)
    batches = (apply_part(reader.graph, batch) for batch, _ in reader.read(parsed.take(is_used)))
    return _in_cells(np.concatenate([*batches])[:, 0], is_used, rows)


def _in_cells(used_values: np.ndarray, is_used: np.ndarray, rows: np.ndarray) -> np.ndarray:
    values = np.empty(len(is_used), np.float32)
    values[is_used] = used_values.clip(-_LARGEST, _LARGEST)
    return spread(values, rows)


def _future_rows(layout: Layout, parsed: ParsedTable, options: ForecastOptions) -> np.ndarray:
    """Each cell's row in a future table, or -1.

    That table may lack some series columns. A row then serves the group of series that it fits.
    """
    if not len(parsed):
        raise InputError(f"{parsed.table.label} has no rows.")
    spans, n_series = layout.spans, len(layout.origins)
    shared = [key for key in layout.keys if key.name in parsed.columns]
    codes = [np.append(key.codes, key.codes_in(parsed[key.name])) for key in shared]
    numbers = number_combinations(codes, n_series + len(parsed))
    present, series_groups = np.unique(numbers[:n_series], return_inverse=True)
    row_groups = np.searchsorted(present[:-1], numbers[n_series:])
    steps = layout.timeline.steps_of(parsed, options.time)
    steps[present[row_groups] != numbers[n_series:]] = -1  # The main table has no such series.
    groups = Spans.covering(series_groups, spans.first_steps, spans.last_steps)
    cells = groups.cells(row_groups, steps)
    rows = groups.rows(cells)
    find_repeats(parsed, rows, cells, steps, layout.timeline, options)
    return rows[groups.cells(series_groups.astype(np.int32).repeat(spans.lengths), spans.steps())]


def _refuse_lacking_rows(layout: Layout, rows: np.ndarray, label: str) -> None:
    is_lacking = rows[~layout.is_history].reshape(len(layout.origins), -1) < 0
    # A series may have ended if it has no value at its origin, and no row after it.
    is_lacking[(layout.last_values < layout.origins) & is_lacking.all(axis=1)] = False
    if is_lacking.any():
        series, ahead = np.argwhere(is_lacking)[0]
        [time] = layout.timeline.times(layout.origins[[series]] + 1 + ahead)
        where = f"{describe_series(layout.keys, series)} at {time}" if layout.keys else time
        raise InputError(
            f"{label} has no row for {where}. What is known ahead needs a row for every time to be "
            f"forecast: add those that are absent ({is_lacking.sum():,}), or shorten "
            f"{option('horizon')}."
        )


def _refuse_new_blanks(layout: Layout, name: str, is_blank: np.ndarray) -> None:
    """A blank can mean something, such as no promotion, only if the past shows what."""
    n_ahead = np.count_nonzero(is_blank & ~layout.is_history)
    if n_ahead and is_blank[layout.is_history].mean() < _RARE_BLANKS:
        raise InputError(
            f"{name!r} is blank at {n_ahead:,} of the times to forecast, but hardly ever in the "
            f"past. Fill it in or, if it is not known ahead, leave it out of {option('future')}."
        )


def _hide_absence(
    layout: Layout, values: np.ndarray, has_row: np.ndarray
) -> tuple[np.ndarray, int]:
    """If an absent row is a 0, then a blank there, or any way of filling it, gives the target away.

    Such a cell takes the value that all other series have then. Otherwise a few take their series'
    last, and a series with more loses the column. The number of those is returned too.
    """
    spans = layout.spans
    steps = spans.steps()
    by_step = np.full(steps.max() + 1, np.nan, np.float32)
    by_step[steps[has_row]] = values[has_row]
    if np.array_equal(by_step[steps[has_row]], values[has_row], equal_nan=True):
        values, has_row = by_step[steps], mark(steps[has_row], len(by_step))[steps]
    n_lacking = np.add.reduceat(~has_row & (layout.values == 0), spans.starts, dtype=np.int32)
    is_hidden = n_lacking > _MAX_SHARE_FILLED * spans.lengths
    has_row[spans.starts] = True
    values = values[np.maximum.accumulate(np.arange(len(values), dtype=np.int32) * has_row)]
    values[is_hidden.repeat(spans.lengths)] = np.nan
    return values, int(is_hidden.sum())
