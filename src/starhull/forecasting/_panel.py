"""Many series on one grid of times, with the columns that go with them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starhull.tables import Timeline


class Covariate(NamedTuple):
    """Numbers or, if `n_categories` is not 0, codes. They are floats, with NaN for a blank."""

    name: str
    values: np.ndarray
    n_categories: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Panel:
    """The series lie end to end, with a cell for each time, so that none is padded to the longest.

    Each starts with its first value, and ends with `horizon` cells for the future.

    Attributes
    ----------
    values : ndarray of shape (n_cells,)
        The target. It is NaN where it is not known, as in the future.
    starts, ends : ndarray of shape (n_series,)
        Each series' first cell, and the first of its future ones.
    first_steps : ndarray of shape (n_series,)
        Where each series' first cell lies on the `timeline`.
    static : tuple of Covariate
        These describe a series, and have one value for each.
    known, past : tuple of Covariate
        These have a float32 for each cell. Only the `known` ones are known ahead.
    """

    values: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    first_steps: np.ndarray
    horizon: int
    timeline: Timeline
    static: tuple[Covariate, ...] = ()
    known: tuple[Covariate, ...] = ()
    past: tuple[Covariate, ...] = ()

    def __len__(self) -> int:
        return len(self.starts)
