"""Which rows of a table are fitted, and which are kept from the fit to certify it."""

import numpy as np

from starhull._runtime import InputError, option
from starhull.automl._splits import nearest_starts
from starhull.tables import TableRows, find_filled_targets


def split_holdout(
    rows: TableRows, target: str, fraction: float, seed: int
) -> tuple[TableRows, TableRows]:
    """The training rows and the test rows. No target has a say: stratifying would void a bound."""
    roles, groups, n_rows, notes = rows.roles, rows.groups, len(rows.parsed), []
    if rows.times is not None:
        # The latest rows often wait for their targets, and would leave nothing to score.
        has_target = find_filled_targets(rows.parsed, target)
        withheld = is_test = _latest(rows.times, has_target, fraction)
        how = f"the latest by {roles.time!r}"
        if groups is not None:
            is_test = withheld & ~np.isin(groups, groups[has_target & ~withheld])
            how += f" of those whose {roles.group!r} is new"
            if not (is_test & has_target).any():
                raise InputError(
                    f"No {roles.group!r} first appears in the rows that {option('holdout')} keeps "
                    f"back. To forecast for known groups, leave out {option('group')}."
                )
            if n_known := np.count_nonzero(withheld & ~is_test):
                notes.append(f"Left out {n_known:,} of the latest rows: their group was fitted.")
    elif groups is not None:
        present = np.unique(groups[~np.isnan(groups)])
        drawn = present[draw_rows(len(present), fraction, seed, "groups")]
        withheld = is_test = np.isin(groups, drawn)
        how = f"those of {len(drawn):,} of {len(present):,} groups drawn at random"
    else:
        withheld = is_test = draw_rows(n_rows, fraction, seed)
        how = "drawn at random"
    notes.append(f"Held out {is_test.sum():,} of {n_rows:,} rows to certify on: {how}.")
    return rows.take(~withheld, *notes), rows.take(is_test)


def draw_rows(n_rows: int, fraction: float, seed: int, noun: str = "rows") -> np.ndarray:
    """Marks a random fraction of the rows."""
    count = round(fraction * n_rows)
    if not 0 < count < n_rows:
        raise InputError(
            f"{option('holdout', fraction)} would hold out {count:,} of {n_rows:,} {noun}. "
            "Choose a fraction that leaves some both to fit and to certify."
        )
    drawn = np.zeros(n_rows, dtype=bool)
    # A stream of its own, since the folds are drawn from the bare seed.
    drawn[np.random.default_rng([seed, 1]).choice(n_rows, count, replace=False)] = True
    return drawn


def _latest(times: np.ndarray, has_target: np.ndarray, fraction: float) -> np.ndarray:
    """Marks the rows from the time that leaves nearest that fraction of those with a target."""
    ordered = np.sort(times[has_target & ~np.isnan(times)])
    return times >= nearest_starts(ordered, np.array([(1 - fraction) * len(ordered)]))[0]
