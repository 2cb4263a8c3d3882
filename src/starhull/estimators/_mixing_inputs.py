"""Reading the arguments of a mixing estimator's `fit`: its target, its splits and its offset."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from inspect import Parameter, signature
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config, model_selection as splitters
from sklearn.base import is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils.metadata_routing import get_routing_for_object

from starhull._runtime import InputError, warn
from starhull.convert import final_step, walk_estimators, was_fitted_with_offset
from starhull.estimators._checks import read_fit_target
from starhull.fitting import EstimatorLearner, Split
from starhull.losses import (
    Logistic,
    Loss,
    Objective,
    Softmax,
    Target,
    loss_name,
    objective_of,
    per_row,
    resolve_loss,
)
from starhull.mixing import loss_for_targets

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
# The names of an offset in glum and statsmodels, LightGBM, XGBoost and CatBoost.
_OFFSET_NAMES = frozenset(("offset", "exposure", "init_score", "base_margin", "baseline"))


class FoldFlaw(NamedTuple):
    """Why no proof covers a bound per fold. It is refused if `is_certain`, or else a heuristic."""

    reason: str
    is_certain: bool


DIVIDED_GROUPS = FoldFlaw("A split trained on groups that it also held out.", True)


def read_mixing_target(
    y: np.ndarray,
    given_loss: str | Loss,
    estimators: Iterable[Any],
    *,
    classify: bool,
    sample_weight: Any,
    groups: Any,
    target_range: tuple[float, float] | None,
) -> tuple[Target, Objective]:
    """The target of an estimator that mixes others, and how their predictions are judged."""
    if len(y) == 0:
        raise InputError("X and y have 0 samples: give rows to fit on.")
    loss = resolve_loss(given_loss)
    _check_loss(loss, classify)
    if not classify and y.dtype.kind in "OSU":
        try:
            y = y.astype(np.float64)
        except ValueError as error:
            raise InputError(f"y is not numbers ({error}): use StarClassifier.") from None
    target = read_fit_target(y, loss, sample_weight, _with_frozen_classes(y, estimators))
    if target.n_classes > 2 and not loss.multiclass:
        raise InputError(
            f"The {loss_name(loss)} loss is for two classes, but there are {target.n_classes}: "
            "use 'log_loss', 'brier' or starhull.losses.Softmax()."
        )
    loss = loss_for_targets(given_loss, target.y, target.sample_weight)
    if target.n_classes == 2 and loss == Softmax():
        loss = Logistic()  # The same loss, of one score in place of two.
    if groups is not None:
        target = replace(target, groups=_group_codes(groups))
    return target, objective_of(loss, target.n_classes, target_range).with_floor(target.y)


def _check_loss(loss: Loss, classify: bool) -> None:
    if classify and (loss.task != "classification" or loss.takes == "means"):
        raise InputError(
            f"The {loss_name(loss)} loss cannot score classifiers: use 'log_loss', 'brier' "
            "or another loss that takes probabilities or scores."
        )
    if not classify and (loss.task != "regression" or loss.takes != "means"):
        raise InputError(
            f"The {loss_name(loss)} loss takes {loss.takes}, but regressors predict means: "
            "use 'squared_error', 'poisson' or another loss that takes means."
        )


def _with_frozen_classes(y: np.ndarray, estimators: Iterable[Any]) -> np.ndarray | None:
    """The labels of `y`, and any more that frozen classifiers know. None if none is frozen."""
    frozen = [e for e in estimators if isinstance(e, FrozenEstimator) and hasattr(e, "classes_")]
    if not frozen:
        return None
    classes = np.unique(y)
    for known in (estimator.classes_ for estimator in frozen):
        if set(classes) & set(known) and set(known) - set(classes):
            classes = np.union1d(classes, known)
    return classes


def has_own_threshold(estimators: Iterable[Any]) -> bool:
    """Whether any predicts another label than the likeliest, which is what a mixture predicts."""
    kinds = FixedThresholdClassifier | TunedThresholdClassifierCV
    return any(isinstance(nested, kinds) for _, nested in walk_estimators(list(estimators)))


def _group_codes(groups: Any) -> np.ndarray:
    groups = np.ravel(groups)
    try:
        return np.unique(groups, return_inverse=True)[1]
    except TypeError:  # Names of mixed types, such as text and None, cannot be sorted.
        codes: dict[Any, int] = {}
        return np.array([codes.setdefault(group, len(codes)) for group in groups])


def splitter_for_routing(cv: Any) -> Any:
    """What requests metadata for `cv`. A number of folds takes the groups, if there are any."""
    return splitters.GroupKFold() if _is_count(cv) else cv


def plan_splits(
    cv: Any, X: Any, y: Any, n_rows: int, params: Mapping[str, Any], *, classify: bool
) -> tuple[list[Split], FoldFlaw | None]:
    """The splits, and any flaw in them. `params` are the arguments of the splitter's `split`."""
    splitter, groups = splitters.check_cv(cv, y, classifier=classify), params.get("groups")
    codes = None if groups is None else _group_codes(groups)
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
    rows = np.arange(n_rows)
    splits = [Split(rows[train], rows[test]) for train, test in pairs]
    if not splits or not all(len(split.validation) for split in splits):
        raise InputError(
            "cv gave no splits, or a split with no held-out rows. If cv is a generator, an "
            "earlier fit may have used it up: pass a splitter or a list."
        )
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


def attach_offset(
    learners: Mapping[Any, EstimatorLearner], n_rows: int
) -> tuple[dict[Any, EstimatorLearner], np.ndarray | None]:
    """Marks the learners whose predictions need the offset, and returns it."""
    offsets = {name: _find_offset(name, learner, n_rows) for name, learner in learners.items()}
    in_use = [offset for offset in offsets.values() if offset is not None]
    if any(not np.array_equal(offset, in_use[0]) for offset in in_use[1:]):
        raise InputError("The candidates got different offsets, but predict takes one: give one.")
    marked = {n: replace(one, uses_offset=offsets[n] is not None) for n, one in learners.items()}
    return marked, in_use[0] if in_use else None


def _find_offset(label: Any, learner: EstimatorLearner, n_rows: int) -> np.ndarray | None:
    estimator, offset = learner.estimator, None
    last = final_step(estimator)
    at_predict = set(signature(last.predict).parameters) if hasattr(last, "predict") else set()
    for key, value in learner.fit_params.items():
        name = _name_at_fit(estimator, key)
        is_per_row = name in at_predict - {"sample_weight"} and np.shape(value)[:1] == (n_rows,)
        if value is None or not (name in _OFFSET_NAMES or is_per_row):
            continue
        if name == "offset" and name in at_predict and is_regressor(last):
            # A frozen model that knows it was fitted without an offset must not be given one.
            if not learner.is_frozen or was_fitted_with_offset(last) is not False:
                offset = per_row(value, key, n_rows)
        elif not learner.is_frozen and _may_take(last, name):
            raise InputError(
                f"{key} changes what candidate {label!r} predicts, but cannot reach its held-out "
                "predictions or a saved model. Only a regressor whose fit and predict both take "
                "offset=, as LinearRegressor's do, can have one. For an exposure, fit y / exposure "
                "with sample_weight=exposure; under the squared error, subtract the offset from y."
            )
    if offset is None and learner.is_frozen and was_fitted_with_offset(estimator):
        raise InputError(
            f"The frozen candidate {label!r} was fitted with an offset, so it cannot be scored "
            "without one. Give fit these rows' offset=, with metadata routing off."
        )
    return offset


def _name_at_fit(estimator: Any, key: str) -> str:
    """What the estimator that uses an argument calls it: without a step's prefix, or an alias."""
    if get_config()["enable_metadata_routing"]:
        for _, nested in walk_estimators(estimator):
            routing = get_routing_for_object(nested)
            for name, alias in getattr(getattr(routing, "fit", None), "requests", {}).items():
                if alias == key:
                    return name
    return key.rpartition("__")[2]


def _may_take(estimator: Any, name: str) -> bool:
    """One that cannot take the argument fails in its own fit, and is left out for that."""
    parameters = signature(estimator.fit).parameters if hasattr(estimator, "fit") else {}
    return name in parameters or any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
