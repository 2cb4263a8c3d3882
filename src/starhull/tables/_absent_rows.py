"""The evidence that the rows which a table of series lacks are zeros, and were not lost."""

from collections.abc import Sequence

import numpy as np

from starhull.tables._series import Spans

_CHANCE_OF_NO_ROW = 1e-4  # If it is less likely that no series has a row, something was closed.
_JUDGED_GAPS = 50_000  # Enough to show what lies beside gaps.
_AROUND_GAP = np.arange(-2, 4)  # The cells that show the noise, from the last one before a gap.
_MIN_PAIRS = 12  # Fewer do not show how much a series changes.
# Noise is the mean of |x - y| / (x + y). Poisson counts with a mean of 8 have 0.2, and are hardly
# ever 0. If most rows are absent, the values are single sales, and differ only in their price.
_LEAST_NOISE = (0.2, 0.08)
_SHARE_SPARSE = 0.25  # Of absent rows, and of gaps between least values: as with a mean up to 1.


def find_open_steps(spans: Spans, cell_rows: np.ndarray, seasons: Sequence[int]) -> np.ndarray:
    """A step that all of many busy series lack is an outage, unless it is so in every season."""
    first = spans.first_steps.min()
    steps, has_row = spans.steps() - first, cell_rows >= 0
    is_open = np.zeros(steps.max() + 1, bool)
    is_open[steps[has_row]] = True
    n_present = np.add.reduceat(has_row, spans.starts, dtype=np.int32)
    # One more absence is counted, so that no single series can make the chance 0.
    log_chances = np.log(1 - n_present / (spans.lengths + 1)).clip(np.log(_CHANCE_OF_NO_ROW) / 2)
    by_step = np.bincount(spans.first_steps - first, log_chances, len(is_open)).cumsum()
    is_zero = is_open | (by_step >= np.log(_CHANCE_OF_NO_ROW))
    for season in (season for season in seasons if 3 * season <= len(is_open)):
        phases = np.arange(len(is_open)) % season
        is_zero |= (np.bincount(phases, is_open) < np.bincount(phases) / 4)[phases]
    return is_zero


def is_zero_likely(
    values: np.ndarray, is_absent: np.ndarray, spans: Spans, seasons: Sequence[int]
) -> bool:
    """Whether the values beside gaps are so noisy that they reach 0, or are single sales."""
    before = np.flatnonzero(is_absent[1:] & ~is_absent[:-1])
    after = np.flatnonzero(is_absent[:-1] & ~is_absent[1:]) + 1
    if not len(before):
        return False
    before, after = (cells[:: 1 + len(cells) // _JUDGED_GAPS] for cells in (before, after))
    series, share_absent = spans.series_of(before), is_absent.mean()
    least = np.fmin.reduceat(np.where(values > 0, values, np.nan), spans.starts)[series]
    # One sale is the least value or, with discounts, near it. A price, unlike sales, never doubles.
    greatest = np.fmax.reduceat(values, spans.starts)[series]
    ever_doubles = (greatest >= 2 * least).mean() > _SHARE_SPARSE
    is_single = (values[before] == least) | ((values[before] < 2 * least) & ever_doubles)
    if min(share_absent, (is_single & (values[before] == values[after])).mean()) > _SHARE_SPARSE:
        return True
    # Counts that are sometimes 0 are also 1 or 2, and not far less often.
    are_counts = np.nanmin(values) == 1 and not (values % 1 > 0).any()
    if are_counts and (values <= 2).mean() < min(share_absent, 1 - share_absent) / 4:
        return False
    # Trends and seasons are no noise, so the least change counts: over the gap, a step or a season.
    changes = [_relative_changes(values[before], values[after])]
    for lag in (1, *map(int, seasons)):
        near = (before[:, None] + _AROUND_GAP).ravel()
        near = near[(near >= lag) & (near < len(values))]
        near = near[spans.series_of(near) == spans.series_of(near - lag)]
        changes.append(_relative_changes(values[near], values[near - lag]))
    # A standard error is added to each, since the least of several is low by chance.
    changes = [each for each in changes if len(each) >= _MIN_PAIRS]
    noise = min((each.mean() + each.std() / len(each) ** 0.5 for each in changes), default=0)
    return bool(noise > np.interp(share_absent, (0, 1), _LEAST_NOISE))


def _relative_changes(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    are_positive = (one > 0) & (other > 0)
    return abs(one - other)[are_positive] / (one + other)[are_positive]
