"""Exposure: how long, or how much, each row was at risk. It multiplies the predicted mean."""

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, option
from starhull.tables._cells import Cells
from starhull.tables._features import Feature
from starhull.tables._missing import NO_MARK, find_sure_codes, seeks_codes


def read_exposure(cells: Cells, decimal: str | None) -> tuple[Feature, NDArray[np.float64]]:
    """From a training table. The values are not yet checked."""
    numbers = cells.numbers(decimal)
    if numbers.bad.any():
        raise InputError(
            f"{cells.first(numbers.bad)} is not an exposure. Give a plain number from 0 up."
        )
    refuse_codes(cells, numbers.values, "exposure")
    extremes = [0.0, float(np.nanmax(numbers.values, initial=0))]
    feature = Feature(cells.name, decimal=numbers.convention, is_exposure=True, extremes=extremes)
    return feature, numbers.values


def refuse_codes(cells: Cells, values: np.ndarray, role: str, is_date: bool = False) -> None:
    """For an exposure, a weight or a time, which no row can do without."""
    if seeks_codes(cells.source) and (codes := find_sure_codes(values, is_date)):
        raise InputError(
            f"{cells.first(np.isin(values, codes))} looks like a code for a missing {role}: it is "
            "far from the other values. Every row needs one, so correct the cell or delete the "
            f"row. If it is real, pass {option('missing', NO_MARK)}."
        )


def check_exposure(cells: Cells, values: np.ndarray, used: NDArray[np.bool_] | bool = True) -> None:
    """Nothing can stand in for an exposure, since it sets the size of the prediction."""
    if (wrong := ~((values >= 0) & (values < np.inf)) & used).any():
        raise InputError(
            f"{cells.first(wrong)} is not an exposure, which is a number from 0 up and is never "
            "blank. Correct the cell, or delete the row. For a rate, give an exposure of 1."
        )


def exposed_rows(cells: Cells, values: np.ndarray, y: np.ndarray, target: str) -> NDArray[np.bool_]:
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
