"""The splits for validation, and the holdout: shuffled rows, whole groups, or past and future."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf

import numpy as np

from starhull._runtime import InputError, option
from starhull.fitting.selection._job import Split
from starhull.losses import Target
from starhull.solvers import stratified_folds
from starhull.tables import Roles, TableRows, as_codes, count_unusual, find_filled_targets

N_FOLDS = 5
# More validation rows than this change the choice too little to pay for more fits.
_ENOUGH_ROWS = 5_000
_MAX_ROWS = 50_000  # The rest of a larger fold is better spent on training.
_RARE_SHARE = 0.04  # Where fewer targets differ from the usual one, more rows are validated.
_MAX_ROWS_FOR_RARE = 250_000
_MIN_ROWS = 500  # This many are validated however short the time is.
_MIN_SHARE_VALIDATED = 0.1  # Validating a smaller share is warned of, up to `_ENOUGH_ROWS`.
_MAX_SHARE_TIED = 0.8
_MIN_PERIODS = 3

Pair = tuple[np.ndarray, np.ndarray]


def plan_splits(
    target: Target, roles: Roles, seed: int, max_splits: float = inf, plans_refit: bool = True
) -> list[Split]:
    """Draws five folds, and returns as many as it takes to validate on enough rows.

    If no refit is planned, the validated model ships, so it is given more of the rows.
    """
    random, y, groups = np.random.default_rng(seed), target.y, target.groups
    if target.time is not None:
        folds = ordered_folds(target.time, groups)
    elif groups is not None:
        folds = _group_folds(target.strata, groups, random)
    else:
        folds = stratified_folds(random.permutation(len(y)), target.strata, N_FOLDS)

    # Where nearly every target is the same, it is the others that tell the candidates apart.
    rarity = max(1.0, _RARE_SHARE * len(y) / max(1, count_unusual(y)))
    n_wanted = min(int(rarity * _ENOUGH_ROWS), _MAX_ROWS_FOR_RARE)
    max_splits *= rarity if plans_refit else 1
    splits, n_rows, n_units = [], 0, 0
    for train, validation in folds:
        # Nothing can be learned from a single class or value.
        if len(validation) and len(train) and np.ptp(y[train]):
            splits.append((train, validation))
            n_rows += len(validation)
            n_units += len(validation if groups is None else np.unique(groups[validation]))
        # The standard error counts groups, so a few large ones are not enough.
        is_enough = n_rows >= (n_wanted if len(splits) < max_splits else _MIN_ROWS)
        # One period says nothing of how the next may differ, so it serves only if time is short.
        has_periods = target.time is None or len(splits) >= (_MIN_PERIODS if plans_refit else 1)
        if is_enough and has_periods and n_units >= N_FOLDS:
            break
    if n_units < 2:
        raise InputError(_describe_tie(target, roles) or _why_too_few(roles))
    max_rows = max(_MAX_ROWS, n_wanted) // len(splits)
    if len(splits) == 1:
        # With a twentieth held out, a refit would gain too little to be run.
        wanted = 2 * n_wanted if plans_refit else max(_MIN_ROWS, min(len(y) // 10, n_wanted))
        max_rows = min(max_rows, max(wanted, len(y) // 20))
    return [_trimmed(train, validation, max_rows, target, random) for train, validation in splits]


def describe_splits(splits: Sequence[Split], n_rows: int, roles: Roles) -> str:
    """Describes the splits in one or two sentences, for the summary."""
    _, group, time = roles
    n_validated = sum(len(validation) for _, validation in splits)
    held = "every row" if n_validated == n_rows else f"{n_validated:,} of the rows"
    count = "one split" if len(splits) == 1 else f"{len(splits)} splits"
    if time is not None:
        words = f"Validated on {held}, in {count}, training only on rows with an earlier {time!r}."
    else:
        words = f"Validated on {held}, in {count} drawn at random."
    return words if group is None else f"{words} No {group!r} is on both sides of a split."


def describe_thin_splits(splits: Sequence[Split], target: Target, roles: Roles) -> str | None:
    """A warning, if the options leave too few rows to validate or to train on."""
    if tie := _describe_tie(target, roles):
        return tie
    n_validated = sum(len(validation) for _, validation in splits)
    is_thin = n_validated < min(_MIN_SHARE_VALIDATED * len(target), _ENOUGH_ROWS)
    if not is_thin or roles.group is None or roles.time is None:
        return None
    return (
        f"Only {n_validated:,} of {len(target):,} rows validate the models, since with both "
        f"{option('group')} and {option('time')} only a {roles.group!r} that is new can be "
        f"predicted. To forecast for known groups, leave out {option('group')}. To predict other "
        f"groups over the same period, leave out {option('time')}."
    )


def _describe_tie(target: Target, roles: Roles) -> str | None:
    """A warning, if nearly all the rows have the same time."""
    if target.time is None:
        return None
    n_tied = np.unique(target.time, return_counts=True)[1].max()
    if n_tied <= _MAX_SHARE_TIED * len(target) or len(target) - n_tied >= _ENOUGH_ROWS:
        return None
    return (
        f"{n_tied:,} of {len(target):,} rows have the same {roles.time!r}, which leaves too few "
        f"before or after them to validate in time. Choose a finer column, or leave out "
        f"{option('time')}."
    )


def _group_folds(
    strata: np.ndarray, groups: np.ndarray, random: np.random.Generator
) -> Iterator[Pair]:
    """Groups go to the folds in order of their rarest class, which spreads it over the folds."""
    groups = as_codes(groups)
    rarity = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
    rarest = np.full(groups.max() + 1, len(rarity))
    np.minimum.at(rarest, groups, rarity[strata])
    for _, fold in stratified_folds(random.permutation(len(rarest)), rarest, N_FOLDS):
        is_validation = np.isin(groups, fold)
        yield np.flatnonzero(~is_validation), np.flatnonzero(is_validation)


def ordered_folds(times: np.ndarray, groups: np.ndarray | None) -> Iterator[Pair]:
    """Of six periods, each but the first is predicted from all before it. The latest is first."""
    ordered = np.sort(times)
    wanted = np.arange(1, N_FOLDS + 1) * len(times) / (N_FOLDS + 1)
    starts = np.unique(nearest_starts(ordered, wanted))
    for start, end in reversed(list(pairwise([*starts, np.inf]))):
        is_past, is_validation = times < start, (start <= times) & (times < end)
        if groups is not None:
            is_validation &= ~np.isin(groups, groups[is_past])
        yield np.flatnonzero(is_past), np.flatnonzero(is_validation)


def nearest_starts(ordered: np.ndarray, n_earlier: np.ndarray) -> np.ndarray:
    """For each count in `n_earlier`, the time with the nearest positive count of rows before it."""
    counts = np.flatnonzero(np.diff(ordered)) + 1
    if not len(counts):
        raise InputError(f"{option('time')} needs a column with at least two different values.")
    return ordered[[counts[np.abs(counts - count).argmin()] for count in n_earlier]]


def _trimmed(
    train: np.ndarray,
    validation: np.ndarray,
    max_rows: int,
    target: Target,
    random: np.random.Generator,
) -> Split:
    """Keeps at most `max_rows` rows for validation. The others train, unless that would leak."""
    if len(validation) > max_rows:
        is_validation = _kept_for_validation(validation, max_rows, target, random)
        train, validation = (
            np.concatenate([train, validation[~is_validation]]),
            validation[is_validation],
        )
    if len(validation) > max_rows:  # Huge groups, or a huge tie.
        validation = random.choice(validation, max_rows, replace=False)
    narrow = np.int32 if len(target) < 2**31 else np.intp
    return Split(np.sort(train.astype(narrow)), np.sort(validation.astype(narrow)))


def _kept_for_validation(
    validation: np.ndarray, max_rows: int, target: Target, random: np.random.Generator
) -> np.ndarray:
    """Marks the rows that stay in a large fold: the latest, whole groups, or an even sample."""
    if target.time is not None:
        times = target.time[validation]
        if target.groups is not None:  # An earlier row would take its group into training.
            return np.ones(len(validation), dtype=bool)
        return times >= np.sort(times)[-max_rows]
    if target.groups is not None:
        _, groups, sizes = np.unique(
            target.groups[validation], return_inverse=True, return_counts=True
        )
        order = random.permutation(len(sizes))
        count = np.searchsorted(np.cumsum(sizes[order]), max_rows, side="right")
        return np.isin(groups, order[: max(int(count), N_FOLDS)])
    # The fold is in order of class, so even steps keep it stratified.
    return np.isin(np.arange(len(validation)), np.arange(max_rows) * len(validation) // max_rows)


def _why_too_few(roles: Roles) -> str:
    _, group, time = roles
    if group is not None and time is not None:
        return (
            f"With {option('group')} and {option('time')}, only a {group!r} that is new can be "
            "predicted, and too few first appear late. To forecast for known groups, leave out "
            f"{option('group')}."
        )
    if group is not None:
        return (
            f"Too few groups in {group!r} can be held out while the others still vary in the "
            "target. Choose a group column with more values."
        )
    return (
        f"Too few rows follow the first change of the target in {time!r}, so the past holds "
        f"nothing to learn. Check {option('time')} and {option('target')}."
    )


def split_holdout(
    rows: TableRows, target: str, fraction: float, seed: int
) -> tuple[TableRows, TableRows]:
    """Draws the training rows and the test rows. It does not stratify, which would void a bound."""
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
    held = f"Held out {is_test.sum():,} of {n_rows:,} rows to certify on: {how}."
    notes.append(f"{held} To learn from them too, refit.")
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
    # The draw has a random stream of its own, since the folds are drawn from the bare seed.
    drawn[np.random.default_rng([seed, 1]).choice(n_rows, count, replace=False)] = True
    return drawn


def _latest(times: np.ndarray, has_target: np.ndarray, fraction: float) -> np.ndarray:
    """Marks the latest rows: about `fraction` of those that have a target, with ties kept whole."""
    ordered = np.sort(times[has_target & ~np.isnan(times)])
    return times >= nearest_starts(ordered, np.array([(1 - fraction) * len(ordered)]))[0]
