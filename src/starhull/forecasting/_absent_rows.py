"""Whether the rows that a table of series lacks are zeros, or were lost.

Exports of sales list no zeros, while sensors lose rows. So absent rows are zeros if the table has
none, although its values show that it should.
"""

from collections.abc import Sequence

import numpy as np

from starhull.forecasting._series import Spans, mark, spread

_STRAY_ZEROS = 0.05  # Zeros for each absent row, such as a sale that was returned on the day.
_STRAY_NEGATIVES = 0.02  # Of the values, such as refunds.
_CHANCE_OF_NO_ROW = 1e-4  # If it is less likely that no series has a row, there was an outage.
_JUDGED_GAPS = 50_000  # Enough to show what lies beside gaps.
_AROUND_GAP = np.arange(-2, 4)  # The cells that show the noise, from the last one before a gap.
_MIN_PAIRS = 12  # Fewer do not show how much a series changes.
_SHARE_SPARSE = 0.25  # Of absent rows, and of gaps between single sales: as with a mean up to 1.
# Noise is the mean of |x - y| / (x + y). Poisson counts with a mean of 8 have 0.2, and are hardly
# ever 0. If most rows are absent, the values are single sales, and differ only in their price.
_LEAST_NOISE = (0.2, 0.08)


def read_absent_rows(
    spans: Spans, cells: np.ndarray, amounts: np.ndarray, seasons: Sequence[int], notes: list[str]
) -> np.ndarray | None:
    """If an absent row is a 0, mark the steps at which it is so. Add the reading to `notes`."""
    if (n_absent := spans.n_cells - int(np.count_nonzero(cells >= 0))) <= 0:
        return None
    if (amounts == 0).sum() <= _STRAY_ZEROS * n_absent and (amounts < 0).mean() <= _STRAY_NEGATIVES:
        rows = spans.rows(cells)
        is_outage = _find_outages(spans, rows >= 0, seasons)
        is_absent = (rows < 0) & ~is_outage[spans.steps()]
        if is_absent.any() and _come_near_zero(spread(amounts, rows), is_absent, spans, seasons):
            notes.append(
                "Absent rows were read as 0, since the table lists hardly any 0 although its "
                "values come near it. If they are unknown, add them with blank targets."
            )
            if count := is_outage.sum():
                notes.append(
                    f"Times at which no series has a row ({count:,}) were read as unknown."
                )
            return ~is_outage
    notes.append(
        f"Absent rows ({n_absent:,}) were read as unknown. If they mean 0, add them with 0."
    )
    return None


def _find_outages(spans: Spans, has_row: np.ndarray, seasons: Sequence[int]) -> np.ndarray:
    """Mark the steps that all of many busy series lack, unless it is so in most seasons."""
    n_steps = spans.last_steps.max() + 1
    has_any_row = mark(spans.steps()[has_row], n_steps)
    # One more absence is counted, and each chance is bounded, so that one series cannot decide.
    share_absent = 1 - np.add.reduceat(has_row, spans.starts, dtype=np.int32) / (spans.lengths + 1)
    log_chances = np.log(share_absent.clip(_CHANCE_OF_NO_ROW**0.5))
    log_chance_of_none = np.bincount(spans.first_steps, log_chances, n_steps).cumsum()
    is_outage = ~has_any_row & (log_chance_of_none < np.log(_CHANCE_OF_NO_ROW))
    for season in (season for season in seasons if 3 * season <= n_steps):
        phases = np.arange(n_steps) % season
        is_outage &= (np.bincount(phases, has_any_row) >= np.bincount(phases) / 4)[phases]
    return is_outage


def _come_near_zero(
    values: np.ndarray, is_absent: np.ndarray, spans: Spans, seasons: Sequence[int]
) -> bool:
    """Whether the values beside gaps are single sales, or so noisy that they would reach 0."""
    before = np.flatnonzero(is_absent[1:] & ~is_absent[:-1])
    after = np.flatnonzero(is_absent[:-1] & ~is_absent[1:]) + 1
    before, after = (cells[:: 1 + len(cells) // _JUDGED_GAPS] for cells in (before, after))
    series, share_absent = spans.series_of(before), is_absent.mean()
    # One sale is the least value or, with discounts, near it. A price, unlike sales, never doubles.
    least = np.fmin.reduceat(np.where(values > 0, values, np.nan), spans.starts)[series]
    greatest = np.fmax.reduceat(values, spans.starts)[series]
    ever_doubles = (greatest >= 2 * least).mean() > _SHARE_SPARSE
    is_single = (values[before] == least) | ((values[before] < 2 * least) & ever_doubles)
    if min(share_absent, (is_single & (values[before] == values[after])).mean()) > _SHARE_SPARSE:
        return True
    # Counts that are sometimes 0 are also 1 or 2, and not far less often.
    are_counts = np.nanmin(values) == 1 and not (values % 1 > 0).any()
    if are_counts and (values <= 2).mean() < min(share_absent, 1 - share_absent) / 4:
        return False
    if are_counts and share_absent > 0.5:
        return True
    # Trends and seasons are no noise, so the least change counts: over the gap, a step or a season.
    noises = [_noise(values[before], values[after])]
    for lag in (1, *seasons):
        near = (before[:, None] + _AROUND_GAP).ravel()
        near = near[(near < len(values)) & (spans.series_of(near) == spans.series_of(near - lag))]
        near = near[near >= lag]
        noises.append(_noise(values[near], values[near - lag]))
    return bool(np.fmin.reduce(noises) > np.interp(share_absent, (0, 1), _LEAST_NOISE))


def _noise(one: np.ndarray, other: np.ndarray) -> float:
    """A standard error is added, since the least of several is low by chance."""
    are_positive = (one > 0) & (other > 0)
    changes = abs(one - other)[are_positive] / (one + other)[are_positive]
    if len(changes) < _MIN_PAIRS:
        return np.nan
    return float(changes.mean() + changes.std() / len(changes) ** 0.5)
