"""The splits of a fit: keeping groups whole, and whether they allow a bound for each fold."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection as splitters

from starhull._runtime import InputError, warn
from starhull.estimators._checks import group_codes
from starhull.fitting import Split, draw_splits

# These splitters ignore the target, the columns and the sizes of groups. Their subclasses may not.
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
    """Why no proof covers a bound per fold. It is refused if `is_certain`, or else a heuristic."""

    reason: str
    is_certain: bool


DIVIDED_GROUPS = FoldFlaw("A split trained on groups that it also held out.", True)


def splitter_for_routing(cv: Any) -> Any:
    """What requests metadata for `cv`. A number of folds takes the groups, if there are any."""
    return splitters.GroupKFold() if _is_count(cv) else cv


def plan_splits(
    cv: Any, X: Any, y: Any, n_rows: int, params: Mapping[str, Any], *, classify: bool
) -> tuple[list[Split], FoldFlaw | None]:
    """The splits, and any flaw in them. `params` are the arguments of the splitter's `split`."""
    splitter, groups = splitters.check_cv(cv, y, classifier=classify), params.get("groups")
    codes = None if groups is None else group_codes(groups)
    if codes is not None and _is_count(cv):
        if not codes.any():
            raise InputError("groups has one value, so none can be held out. Leave groups out.")
        is_stratified = isinstance(splitter, splitters.StratifiedKFold)
        kind = splitters.StratifiedGroupKFold if is_stratified else splitters.GroupKFold
        splitter = kind(min(splitter.n_splits, int(codes.max()) + 1))
        # Balancing the classes can leave a fold with no group.
        pairs = (pair for pair in splitter.split(X, y, codes) if len(pair[1]))
    else:
        pairs = splitter.split(X, y, **params)
    splits = draw_splits(pairs, n_rows)
    flaw = _find_flaw(
        splits, splitter, codes if codes is not None and len(codes) == n_rows else None
    )
    if flaw is DIVIDED_GROUPS:
        warn(
            "cv trains on groups that it also holds out, so its scores are too good for new groups "
            "and there is no honest loss. Give cv a number of folds or a splitter such as "
            "GroupKFold, or leave groups out."
        )
    return splits, flaw


def _is_count(cv: Any) -> bool:
    return cv is None or isinstance(cv, Integral)


def _find_flaw(splits: Sequence[Any], splitter: Any, groups: Any) -> FoldFlaw | None:
    kind = type(splitter)
    in_units = (
        splits if groups is None else ((groups[train], groups[test]) for train, test in splits)
    )
    if any(np.isin(test, train).any() for train, test in in_units):
        of_rows = FoldFlaw("A split trained on rows that it also held out.", True)
        return of_rows if groups is None else DIVIDED_GROUPS
    if "Stratified" in kind.__name__:
        return FoldFlaw("The folds were stratified, so their rows are not independent draws.", True)
    if kind in (_OF_ROWS if groups is None else _OF_GROUPS):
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
