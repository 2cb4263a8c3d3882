"""The splits that candidates are validated on: shuffled rows, whole groups, or past and future."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from starhull._runtime import InputError
from starhull.data import deal_folds
from starhull.tables import RoleValues

N_FOLDS = 5
# More held-out rows than this change the choice too little to pay for more fits.
_ENOUGH_ROWS, _MOST_ROWS = 5_000, 50_000

Pair = tuple[np.ndarray, np.ndarray]


def plan_splits(y: np.ndarray, classify: bool, rows: RoleValues, seed: int) -> list[Pair]:
    """(train, test) pairs, from as many of five folds as hold out enough rows together."""
    random, groups = np.random.default_rng(seed), rows.groups
    strata = y if classify else np.zeros(len(y), dtype=np.intp)
    if rows.times is not None:
        folds = _ordered_folds(rows.times, groups)
    elif groups is not None:
        folds = _group_folds(strata, groups, random)
    else:
        folds = iter(deal_folds(random.permutation(len(y)), strata, N_FOLDS))

    splits, n_rows, n_units = [], 0, 0
    for train, test in folds:
        # Nothing can be learned from a single class or value.
        if len(test) and len(train) and np.ptp(y[train]):
            splits.append((train, test))
            n_rows += len(test)
            n_units += len(test if groups is None else np.unique(groups[test]))
        # The standard error counts groups, so a few large ones are not enough.
        if n_rows >= _ENOUGH_ROWS and n_units >= N_FOLDS:
            break
    if n_units < 2:
        raise InputError(_why_too_few(rows))
    most = _MOST_ROWS // len(splits)
    return [_trimmed(train, test, most, rows, random) for train, test in splits]


def describe_splits(splits: list[Pair], n_rows: int, rows: RoleValues) -> str:
    """One or two sentences for the summary."""
    _, group, time = rows.roles
    n_held = sum(len(test) for _, test in splits)
    held = "every row" if n_held == n_rows else f"{n_held:,} of the rows"
    count = "one split" if len(splits) == 1 else f"{len(splits)} splits"
    if time is not None:
        words = f"Validated on {held}, in {count}, training only on rows with an earlier {time!r}."
    else:
        words = f"Validated on {held}, in {count} drawn at random."
    return words if group is None else f"{words} No {group!r} is on both sides of a split."


def _group_folds(
    strata: np.ndarray, groups: np.ndarray, random: np.random.Generator
) -> Iterator[Pair]:
    """Groups are dealt in order of their rarest class, which spreads it over the folds."""
    _, groups = np.unique(groups, return_inverse=True)
    rarity = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
    rarest = np.full(groups.max() + 1, len(rarity))
    np.minimum.at(rarest, groups, rarity[strata])
    for _, hand in deal_folds(random.permutation(len(rarest)), rarest, N_FOLDS):
        is_held = np.isin(groups, hand)
        yield np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _ordered_folds(times: np.ndarray, groups: np.ndarray | None) -> Iterator[Pair]:
    """Of six periods, each but the first is predicted from all before it. The latest is first."""
    ordered = np.sort(times)
    wanted = np.arange(1, N_FOLDS + 1) * len(times) / (N_FOLDS + 1)
    starts = np.unique(nearest_starts(ordered, wanted))
    for start, end in reversed(list(pairwise([*starts, np.inf]))):
        is_past, is_held = times < start, (start <= times) & (times < end)
        if groups is not None:
            is_held &= ~np.isin(groups, groups[is_past])
        yield np.flatnonzero(is_past), np.flatnonzero(is_held)


def nearest_starts(ordered: np.ndarray, n_earlier: np.ndarray) -> np.ndarray:
    """The times that have most nearly so many of the `ordered` before them, and at least one."""
    counts = np.flatnonzero(np.diff(ordered)) + 1
    if not len(counts):
        raise InputError("--time needs a column with at least two different values.")
    return ordered[[counts[np.abs(counts - count).argmin()] for count in n_earlier]]


def _trimmed(
    train: np.ndarray, test: np.ndarray, most: int, rows: RoleValues, random: np.random.Generator
) -> Pair:
    """At most `most` rows stay held out. The others train, unless that would leak."""
    if len(test) > most:
        is_held = _still_held(test, most, rows, random)
        train, test = np.concatenate([train, test[~is_held]]), test[is_held]
    if len(test) > most:  # Huge groups, or a huge tie.
        test = random.choice(test, most, replace=False)
    return np.sort(train), np.sort(test)


def _still_held(
    test: np.ndarray, most: int, rows: RoleValues, random: np.random.Generator
) -> np.ndarray:
    if rows.times is not None:
        times = rows.times[test]
        if rows.groups is not None:  # An earlier row would take its group into training.
            return np.ones(len(test), dtype=bool)
        return times >= np.sort(times)[-most]
    if rows.groups is not None:
        _, groups, sizes = np.unique(rows.groups[test], return_inverse=True, return_counts=True)
        order = random.permutation(len(sizes))
        count = np.searchsorted(np.cumsum(sizes[order]), most, side="right")
        return np.isin(groups, order[: max(int(count), N_FOLDS)])
    # The fold is in order of class, so even steps keep it stratified.
    return np.isin(np.arange(len(test)), np.arange(most) * len(test) // most)


def _why_too_few(rows: RoleValues) -> str:
    _, group, time = rows.roles
    if group is not None and time is not None:
        return (
            f"With --group and --time, only a {group!r} that is new can be predicted, and too few "
            "first appear late. To forecast for known groups, leave out --group."
        )
    if group is not None:
        return (
            f"Too few groups in {group!r} can be held out while the others still vary in the "
            "target. Choose a --group with more values."
        )
    return (
        f"Too few rows follow the first change of the target in {time!r}, so the past holds "
        "nothing to learn. Check --time and --target."
    )
