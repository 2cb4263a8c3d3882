"""How the rows of a table are related. Every split, error and calibration takes its units here."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from starhull.losses import Target
from starhull.tables.data._hashes import as_codes

N_PERIODS = 20  # Rows that are near in time err together, so each such stretch counts once.
_MIN_PERIODS = 10  # With fewer, as in one month's snapshot, the scores are about those times.


@dataclass(frozen=True)
class Structure:
    """Applied to some rows, it gives their `Target.groups`, the units that are independent.

    Attributes
    ----------
    group : str or None
        The column that names each row's entity.
    time : str or None
        The column that orders the rows.
    has_copies : bool
        Whether rows with the same features are one unit.
    is_found : bool
        Whether the fit found this itself. Later tables may then lack the columns, or leave blanks.
    knows_entities : bool
        Whether `group` is also a feature, from which each fitted entity has an effect of its own.
    second : str or None
        The feature that relates the rows in the other way: the time of known entities, or the
        entity of series. Rows that are new in it have a score and intervals of their own.
    """

    group: str | None
    time: str | None
    _: KW_ONLY
    has_copies: bool = False
    is_found: bool = False
    knows_entities: bool = False
    second: str | None = None

    def with_copies(self, target: Target, hashes: np.ndarray) -> Target:
        """The target with each row's copies in its group. `hashes` are of the rows' features."""
        if not self.has_copies:
            return target
        return replace(target, groups=join_groups(hashes, target.groups))


def periods_of(times: np.ndarray) -> np.ndarray:
    """Each row's stretch of time, from 0. The stretches have about equal numbers of rows."""
    return np.searchsorted(np.sort(times), times) * N_PERIODS // len(times)


def with_periods(target: Target) -> Target:
    """For standard errors: rows that are in time order, and have no groups, get their periods."""
    if target.time is None or target.groups is not None:
        return target
    periods = periods_of(target.time)
    return replace(target, groups=periods) if len(np.unique(periods)) >= _MIN_PERIODS else target


def join_groups(first: np.ndarray, second: np.ndarray | None) -> np.ndarray:
    """Codes from 0 for the smallest groups that split no group of either labelling."""
    from scipy.sparse import coo_array, csgraph  # Predicting must not wait for SciPy.

    codes = as_codes(first)
    if second is None:
        return codes
    others = as_codes(second) + codes.max() + 1
    links = coo_array((np.ones(len(codes), bool), (codes, others)), (others.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1][codes].astype(np.intp)


def standard_error(values: np.ndarray, weights: np.ndarray, units: np.ndarray | None) -> float:
    """Of the weighted mean of the rows' values, if the units are independent. Infinite for one."""
    shares = weights / weights.sum()
    totals = shares * (values - shares @ values)
    if units is not None:
        totals = np.bincount(as_codes(units), totals)
    count = len(totals)
    return float(np.hypot.reduce(totals) * np.sqrt(count / (count - 1))) if count > 1 else np.inf
