"""What the user says of columns, and reading those of a row's weight, group, time and exposure.

The exposure is how long, or how much, a row was at risk. It multiplies the predicted mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from starhull._runtime import POSITIVE, InputError, listing, option
from starhull.losses import Target, check_weights
from starhull.tables._cells import Cells
from starhull.tables._features import Feature
from starhull.tables._grammar import TIME
from starhull.tables._missing import NO_MARK, find_sure_codes
from starhull.tables._table import ParsedTable
from starhull.tables._values import Floats, Mask

_MIN_ROWS = 5  # One for each fold.


class Roles(NamedTuple):
    """The headers of the columns that give each row's weight, group and time."""

    weight: str | None = None
    group: str | None = None
    time: str | None = None

    @property
    def headers(self) -> list[str]:
        return [header for header in self if header is not None]


class ColumnKinds(NamedTuple):
    """The columns that the user names as categories, as text, as the exposure or as monotone.

    Without `reads_text`, free text is left out. With `keep_rows`, a name that occurs once is a
    category too. Without `takes_blanks`, the learners may be unable to take a blank.
    """

    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    exposure: str | None = None
    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()
    reads_text: bool = True
    keep_rows: bool = False
    takes_blanks: bool = True

    def direction(self, name: str) -> int:
        """1 if predictions may only rise with this column, -1 if only fall, and otherwise 0."""
        return (name in self.increasing) - (name in self.decreasing)


@dataclass(frozen=True, eq=False)
class TableRows:
    """Parsed rows, and their roles, which are NaN where a cell is empty.

    `groups` are indices into `group_names`.
    """

    parsed: ParsedTable
    roles: Roles
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    group_names: Sequence[str] = ()

    def take(self, is_kept: Mask, *notes: str) -> "TableRows":
        parsed = self.parsed.take(is_kept)
        parsed = replace(parsed, notes=(*parsed.notes, *notes))
        weights, groups, times = (
            v if v is None else v[is_kept] for v in (self.weights, self.groups, self.times)
        )
        return TableRows(parsed, self.roles, weights, groups, times, self.group_names)

    def without_zero_weights(self, *notes: str) -> "TableRows":
        """A row of weight 0 counts as deleted."""
        if self.weights is None or not (count := np.count_nonzero(self.weights == 0)):
            return self
        note = f"Left out {count:,} of {len(self.weights):,} rows: their weight is 0."
        return self.take(self.weights != 0, note, *notes)

    def without_blank_roles(self) -> "TableRows":
        """For roles that were found. A row with no group is its own, and with no time the first."""
        groups, times, names = self.groups, self.times, list(self.group_names)
        if groups is not None and (is_blank := np.isnan(groups)).any():
            groups = np.where(is_blank, len(names) + is_blank.cumsum() - 1, groups)
            names += [""] * int(is_blank.sum())
        if times is not None:
            times = np.nan_to_num(times, nan=np.nanmin(times))
        return replace(self, groups=groups, times=times, group_names=names)

    def check_max_weight(self, limit: float | None) -> None:
        if limit is None:
            return
        name, limit = option("max_weight"), POSITIVE("max_weight", limit)
        if self.weights is None:
            raise InputError(f"{name} is for a fit with {option('weight')}: leave it out.")
        if (is_heavy := self.weights > limit).any():
            row = is_heavy.argmax()
            raise InputError(
                f"{self.roles.weight!r} is {self.weights[row]:g} in row "
                f"{self.parsed.positions[row] + 1:,}, above {name} {limit:g}. Correct the cell, or "
                "give a limit that no row can exceed."
            )

    def check_zero_weights(self, target: str) -> list[str]:
        """Refuses weights that leave nothing to learn, and notes the labels that they hide."""
        if self.weights is None or self.weights.all():
            return []
        (labels, codes), is_counted = self.parsed[target].levels(), self.weights != 0
        counted = np.unique(codes[is_counted & (codes >= 0)])
        lost = [labels[code] for code in np.setdiff1d(codes[codes >= 0], counted)]
        cause = f"The weight {self.roles.weight!r} is 0"
        remedy = f"Correct the weights, or leave out {option('weight')}."
        if (n_counted := np.count_nonzero(is_counted)) < _MIN_ROWS <= len(is_counted):
            raise InputError(
                f"{cause} in all but {n_counted} of {len(is_counted):,} rows, and fitting needs "
                f"at least {_MIN_ROWS}. {remedy}"
            )
        cause += f" in every row whose {target!r} is {listing(lost)}"
        if lost and len(counted) < 2:
            raise InputError(f"{cause}, which leaves nothing to tell apart. {remedy}")
        is_like_classes = len(labels) <= len(codes) / 10
        return [f"{cause}, so the model never sees that."] if lost and is_like_classes else []

    def target(self, values: np.ndarray, n_classes: int) -> Target:
        """Of the rows whose value, or class index, is not NaN. They must have every role."""
        used = ~np.isnan(values)
        columns = (self.weights, self.groups, self.times)
        for (role, header), column in zip(self.roles._asdict().items(), columns, strict=True):
            if column is not None and (missing := np.isnan(column) & used).any():
                raise InputError(
                    f"Row {self.parsed.positions[missing.argmax()] + 1:,} has no {header!r}, which "
                    f"{option(role)} needs. Fill it in, or delete the row."
                )
        target = Target(values, np.arange(n_classes) if n_classes else None, *columns).take(used)
        groups = None if target.groups is None else target.groups.astype(np.intp)
        return replace(
            target, y=target.y.astype(np.intp if n_classes else np.float64), groups=groups
        )


def read_roles(parsed: ParsedTable, roles: Roles, decimal: str | None = None) -> TableRows:
    """`decimal` is the weights' decimal mark. Without it, their own column must show it."""
    weights = None if roles.weight is None else _read_weights(parsed, roles.weight, decimal)
    times = None if roles.time is None else _read_times(parsed, roles.time)
    if roles.group is None:
        return TableRows(parsed, roles, weights, None, times)
    # A mark for missing, such as 999, may be someone's id too.
    names, codes = parsed[roles.group].as_written().levels()
    return TableRows(parsed, roles, weights, np.where(codes < 0, np.nan, codes), times, names)


def _read_weights(parsed: ParsedTable, name: str, decimal: str | None) -> np.ndarray:
    cells = parsed[name]
    weights, bad, _ = cells.numbers(decimal or parsed.decimal([name]))
    cells.refuse(bad, "is not a weight. Give a number from 0 up.")
    check_weights(np.nan_to_num(weights), f"The weight {name!r}", parsed.positions + 1)
    refuse_codes(cells, weights, "weight")
    return weights


def _read_times(parsed: ParsedTable, name: str) -> np.ndarray:
    cells = parsed[name]
    unit = TIME if cells.type.kind == "time" else None
    times = numbers = cells.numbers(parsed.decimal([name]), unit)
    if times.bad.any():
        dates = cells.dates(parsed.table.date_order)
        times = dates if dates.share >= times.share else times
    cells.refuse(
        times.bad,
        f"cannot be put in order: {option('time')} takes a column of numbers, or one of dates such "
        "as 2024-01-31. Correct the cell, or choose another column.",
    )
    refuse_codes(cells, times.values, "time", is_date=times is not numbers)
    return times.values


def read_exposure(cells: Cells, decimal: str | None) -> tuple[Feature, Floats]:
    """From a training table. The values are not yet checked."""
    values, bad, convention = cells.numbers(decimal)
    cells.refuse(bad, "is not an exposure. Give a plain number from 0 up.")
    refuse_codes(cells, values, "exposure")
    extremes = [0.0, float(np.nanmax(values, initial=0))]
    return Feature(cells.name, decimal=convention, is_exposure=True, extremes=extremes), values


def refuse_codes(cells: Cells, values: np.ndarray, role: str, is_date: bool = False) -> None:
    """For an exposure, a weight or a time, which no row can do without."""
    if cells.may_hold_codes and (codes := find_sure_codes(values, is_date)):
        raise InputError(
            f"{cells.first(np.isin(values, codes))} looks like a code for a missing {role}: it is "
            "far from the other values. Every row needs one, so correct the cell or delete the "
            f"row. If it is real, pass {option('missing', NO_MARK)}."
        )


def check_exposure(cells: Cells, values: np.ndarray, used: Mask | bool = True) -> None:
    """Nothing can stand in for an exposure, since it sets the size of the prediction."""
    cells.refuse(
        ~((values >= 0) & (values < np.inf)) & used,
        "is not an exposure, which is a number from 0 up and is never blank. Correct the cell, or "
        "delete the row. For a rate, give an exposure of 1.",
    )


def exposed_rows(cells: Cells, values: np.ndarray, y: np.ndarray, target: str) -> Mask:
    """Marks the rows that have a target, and a chance of one other than 0."""
    used = ~np.isnan(y)
    check_exposure(cells, values, used)
    if (impossible := (values == 0) & (y != 0) & used).any():
        raise InputError(
            f"{cells.first(impossible)} is an exposure of 0, yet that row's {target!r} is "
            f"{y[impossible.argmax()]:g}, which no rate could give. Correct either, or delete the "
            "row."
        )
    return used & (values > 0)
