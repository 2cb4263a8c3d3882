"""Finding the offset among the arguments of `fit`, and refusing what `predict` could not use."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_regressor
from sklearn.utils.metadata_routing import get_routing_for_object

from starhull._runtime import InputError
from starhull.convert import final_step, predict_parameters, walk_estimators, was_fitted_with_offset
from starhull.fitting import EstimatorLearner
from starhull.losses import per_row

# The names of an offset in glum and statsmodels, LightGBM, XGBoost and CatBoost.
_OFFSET_NAMES = frozenset(("offset", "exposure", "init_score", "base_margin", "baseline"))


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
    last, at_predict = final_step(estimator), predict_parameters(estimator)
    for key, value in learner.fit_params.items():
        name = _name_at_fit(estimator, key)
        is_per_row = name in at_predict - {"sample_weight"} and np.shape(value)[:1] == (n_rows,)
        if value is None or not (name in _OFFSET_NAMES or is_per_row):
            continue
        if name == "offset" and name in at_predict and is_regressor(last):
            # A frozen model that knows it was fitted without an offset must not be given one.
            if not learner.is_frozen or getattr(last, "_has_offset", True):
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
