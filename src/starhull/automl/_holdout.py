"""Which rows of a table are fitted, and which are kept from the fit to certify it."""

from dataclasses import dataclass, field

import numpy as np

from starhull._runtime import InputError
from starhull.automl._options import FitOptions
from starhull.automl._splits import nearest_starts
from starhull.tables import RoleValues, Table, data_rows, draw_rows, filled_rows, read_roles


@dataclass(frozen=True, eq=False)
class Parting:
    """Marks on the table's rows. A `fitted` of None is all of them."""

    values: RoleValues = field(default_factory=RoleValues)
    fitted: np.ndarray | None = None
    held: np.ndarray | None = None
    notes: tuple[str, ...] = ()


def part_rows(table: Table, options: FitOptions) -> Parting:
    """No target's value has a say in it: stratifying would void a bound."""
    roles, fraction = options.roles, options.holdout
    if fraction is None and not roles.headers:
        return Parting()
    table.require([options.target, *roles.headers])
    names = [name for name in table.names if name not in options.drop or name in roles]
    rows, notes = data_rows(table, names or table.names), []
    if not rows.all():
        notes.append(f"Left out row {rows.argmin() + 1:,} under the header: it holds totals.")
    values = read_roles(table, roles, rows)
    if n_weightless := np.count_nonzero(rows & ~values.counted(rows)):
        notes.append(f"Left out {n_weightless:,} of {rows.sum():,} rows: their weight is 0.")
    rows = values.counted(rows)
    if fraction is None:
        return Parting(values, rows, None, tuple(notes))

    if values.times is not None:
        # The latest rows often wait for their targets, and would leave nothing to score.
        scored = rows & filled_rows(table, options.target, rows)
        kept_back = held = rows & _latest(values.times, scored, fraction)
        how = f"the latest by {roles.time!r}"
        if values.groups is not None:
            held = kept_back & ~np.isin(values.groups, values.groups[scored & ~kept_back])
            how += f" of those whose {roles.group!r} is new"
            if not (held & scored).any():
                raise InputError(
                    f"No {roles.group!r} first appears in the rows that --holdout keeps back. To "
                    "forecast for known groups, leave out --group."
                )
            if n_known := np.count_nonzero(kept_back & ~held):
                notes.append(f"Left out {n_known:,} of the latest rows: their group was fitted.")
    elif values.groups is not None:
        is_present = np.isin(np.arange(len(values.group_names)), values.groups[rows])
        drawn = np.flatnonzero(draw_rows(is_present, fraction, options.seed, "groups"))
        kept_back = held = rows & np.isin(values.groups, drawn)
        how = f"those of {len(drawn):,} of {is_present.sum():,} groups drawn at random"
    else:
        kept_back = held = draw_rows(rows, fraction, options.seed)
        how = "drawn at random"
    notes.append(f"Held out {held.sum():,} of {rows.sum():,} rows to certify on: {how}.")
    return Parting(values, rows & ~kept_back, held, tuple(notes))


def _latest(times: np.ndarray, scored: np.ndarray, fraction: float) -> np.ndarray:
    """Marks the rows from the time that leaves nearest that fraction of the `scored` ones."""
    ordered = np.sort(times[scored & ~np.isnan(times)])
    return times >= nearest_starts(ordered, np.array([(1 - fraction) * len(ordered)]))[0]
