"""Whether the splits of a fit allow a bound for each fold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection as splitters

from starhull.selection import Split

# These look at no target, no column and no group's size. A subclass may, so types match exactly.
_OF_ROWS = (
    *(splitters.KFold, splitters.RepeatedKFold, splitters.ShuffleSplit),
    *(splitters.LeaveOneOut, splitters.LeavePOut),
)
_OF_GROUPS = (splitters.GroupShuffleSplit, splitters.LeaveOneGroupOut, splitters.LeavePGroupsOut)
REMEDY = (
    "For a valid bound per fold, fit with cv=KFold(shuffle=True), or with "
    "GroupKFold(shuffle=True) for groups."
)


class FoldFlaw(NamedTuple):
    """A flaw that `is_certain` refuses the bound. Any other makes it a heuristic."""

    reason: str
    is_certain: bool


def find_fold_flaw(splits: Sequence[Split], splitter: Any, groups: Any) -> FoldFlaw | None:
    """`splitter` is None if every candidate is frozen."""
    kind = type(splitter)
    if "Stratified" in kind.__name__:
        return FoldFlaw("The folds were stratified, so their rows are not independent draws.", True)
    for train, test in splits:
        if train is None:
            continue
        if (np.isin(test, train) if groups is None else np.isin(groups[test], groups[train])).any():
            return FoldFlaw("A split trained on rows or groups that it also held out.", True)
    if splitter is None or kind in (_OF_ROWS if groups is None else _OF_GROUPS):
        return None
    if kind is not splitters.GroupKFold:
        return FoldFlaw("These folds may depend on the data, which no proof covers.", False)
    if splitter.shuffle:
        return None
    return FoldFlaw("Unshuffled, GroupKFold places groups by size, which no proof covers.", False)


def disjoint_splits(splits: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Marks the entries of each split that shares no unit with one that was marked before it."""
    marked, is_taken = np.zeros(len(splits), dtype=bool), np.zeros(units.max() + 1, dtype=bool)
    for entries in np.split(np.arange(len(splits)), np.flatnonzero(np.diff(splits)) + 1):
        if not is_taken[units[entries]].any():
            marked[entries] = is_taken[units[entries]] = True
    return marked
