"""Reading a linear model's arguments that have a number for each column."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from starhull._runtime import InputError


def read_factors(model: Any) -> np.ndarray | None:
    factors = _per_column(model, "penalty_factor", 1.0)
    if factors is not None and (is_wrong := ~((factors >= 0) & (factors < np.inf))).any():
        raise InputError(
            f"penalty_factor is {factors[is_wrong][0]:g} for {_name(model, is_wrong)}: give a "
            "finite number from 0. To leave a column out, drop it from X."
        )
    return factors


def read_signs(model: Any) -> np.ndarray | None:
    """None if no column is constrained."""
    signs = _per_column(model, "signs", 0.0)
    if signs is not None and (is_wrong := ~np.isin(signs, (-1, 0, 1))).any():
        raise InputError(
            f"signs is {signs[is_wrong][0]:g} for {_name(model, is_wrong)}: give 1 for a "
            "coefficient that is never negative, -1 for one that is never positive, or 0."
        )
    return signs if signs is not None and signs.any() else None


def _name(model: Any, is_wrong: np.ndarray) -> str:
    column, names = int(is_wrong.argmax()), getattr(model, "feature_names_in_", None)
    return f"column {column if names is None else repr(names[column])}"


def _per_column(model: Any, argument: str, default: float) -> np.ndarray | None:
    """From one number, one for each column, or a mapping from some names or positions."""
    setting, n_columns = getattr(model, argument), model.n_features_in_
    if setting is None:
        return None
    names = getattr(model, "feature_names_in_", ())
    # A pandas Series is matched by its index, like a mapping.
    if isinstance(setting, Mapping) or (len(names) and hasattr(setting, "items")):
        positions = {key: j for keys in (range(n_columns), names) for j, key in enumerate(keys)}
        entries, setting = setting.items(), [default] * n_columns
        for key, value in entries:
            if key not in positions:
                remedy = "a name of X's" if len(names) else "a data frame as X to use names,"
                raise InputError(
                    f"{argument} names {key!r}, which is not a column of X: give {remedy} or a "
                    f"position from 0 to {n_columns - 1}."
                )
            setting[positions[key]] = value
    try:
        values = np.asarray(setting, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument} must hold numbers: {error}") from None
    if values.shape not in ((), (n_columns,)):
        raise InputError(
            f"{argument} has shape {values.shape}: give one number for each of {n_columns} "
            "columns, or a dict for some of them."
        )
    return np.broadcast_to(values, n_columns)
