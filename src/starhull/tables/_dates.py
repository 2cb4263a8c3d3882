"""A column's dates as days since 1970, given what the cells leave open: order, century and zone."""

import datetime as dt
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError
from starhull.tables._grammar import Date, find_zone, is_missing, read_date
from starhull.tables._values import Floats, Mask, Values

_USUAL_YEARS = (1969, 2068)  # What years of two digits stand for, as in C.
_NEAR = 21  # Fitted dates within this many years of 1969 choose their own century.
_EARLIEST_START = 1940  # With no long year to go by, the first short one is taken from here on.
_SHORTEST_MONTH = 28
# Text gives this offset both for UTC and for the winter of a zone that is an hour ahead in summer.
UTC_OR_LONDON = "+00:00"
_BLANK = Date(1970, 1, 1, np.nan)
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class Dates(NamedTuple):
    """The fields of each row's `Date`. `seconds` is NaN where a cell is missing or `bad`."""

    year: NDArray[np.intp]
    month: NDArray[np.intp]
    day: NDArray[np.intp]
    seconds: Floats
    offset: Floats
    is_open: Mask
    is_short: Mask
    bad: Mask

    @classmethod
    def of(cls, values: Values, order: str | None = None) -> "Dates":
        if values.kind == "date":
            return cls._of_array(values.array, values.zone)
        values = values.coded()
        cells = values.cells
        dates = (read_date(cell, order == "ymd") for cell in [*cells, None])
        fields = chain.from_iterable(date or _BLANK for date in dates)
        table = np.fromiter(fields, np.float64).reshape(-1, len(_BLANK))
        bad = np.append(np.isnan(table[:-1, 3]), False)
        bad[bad] = [not is_missing(cells[code]) for code in np.flatnonzero(bad)]
        year, month, day, seconds, offset, is_open, has_century = table[values.array].T
        year, month, day = (part.astype(np.intp) for part in (year, month, day))
        return cls(
            year, month, day, seconds, offset, is_open > 0, has_century == 0, bad[values.array]
        )

    @classmethod
    def _of_array(cls, times: NDArray[np.datetime64], zone: str | None) -> "Dates":
        seconds = (times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        offset = zone_offsets(seconds, zone) if zone else np.full(len(times), np.nan)
        one, no = np.ones(len(times), np.intp), np.zeros(len(times), bool)
        return cls(1970 * one, one, one, seconds + np.nan_to_num(offset), offset, no, no, no)

    @property
    def are_most(self) -> bool:
        """Whether most of the filled cells are dates."""
        return bool(np.count_nonzero(~np.isnan(self.seconds)) > self.bad.sum())

    @property
    def is_ambiguous(self) -> Mask:
        """Mark the dates that are other days in the other order."""
        return self.is_open & (self.day <= 12) & (self.month <= 12) & (self.day != self.month)

    def contradicts(self, order: str) -> Mask:
        """Mark the dates that can be read only in the other order."""
        return self.is_open & ((self.day if order == "mdy" else self.month) > 12)

    def may_start_with_year(self) -> Mask:
        """Mark dates such as 15/06/12, which can also be 12 June 2015."""
        return (
            self.is_open & self.is_short & (self.month <= 12) & (self.year <= 31) & (self.year > 0)
        )

    def leaves_year_open(self) -> bool:
        """Tell whether short years may come first. Only days go through a month's numbers."""
        n_days, n_years = (len(np.unique(part[self.is_short])) for part in (self.day, self.year))
        if self.may_start_with_year().any():
            return not n_days >= _SHORTEST_MONTH > n_years
        # Beside a month's name, the year is mostly last.
        return n_years >= _SHORTEST_MONTH > n_days

    def fitted_years(self) -> list[int] | None:
        """Choose the years for short ones, so that they lie as close together as they can."""
        if not len(short := np.unique(self.year[self.is_short])):
            return None
        if (long := ~self.is_short & ~np.isnan(self.seconds)).any():
            return [int(self.year[long].min()), int(self.year[long].max())]
        gaps = np.diff(short, prepend=short[-1] - 100)
        first = _EARLIEST_START + int(short[gaps.argmax()] - _EARLIEST_START) % 100
        last = first + 100 - int(gaps.max())
        # Years that fill most of a century are births, which do not lie far ahead.
        return [first - 100, last - 100] if last >= _EARLIEST_START + 130 else [first, last]

    def full_years(self, years: list[int] | None) -> NDArray[np.intp]:
        """Put each short year in the century that brings it nearest to `years`."""
        start = (sum(years) + 1) // 2 - 50 if years else _USUAL_YEARS[0]
        return np.where(self.is_short, start + (self.year - start) % 100, self.year)

    def doubtful_century(self, years: list[int] | None) -> Mask:
        """Mark the short years for which another century is about as likely."""
        full = self.full_years(years)
        if years is None:
            return self.is_short & (full >= _EARLIEST_START + 100)
        outside = np.maximum(years[0] - full, full - years[1])
        reach = np.where(outside > 0, 5 + 2 * outside, 0)
        return self.is_short & ((full - 100 >= years[0] - reach) | (full + 100 <= years[1] + reach))

    def fitted_zone(self, named: str | None) -> str | None:
        """The zone's name or, since text has none, its offsets, the commonest first."""
        offsets, counts = np.unique(self.offset[~np.isnan(self.offset)], return_counts=True)
        if not len(offsets) or (named and named[0] not in "+-"):
            return named if len(offsets) else None
        minutes = [round(offsets[index] / 60) for index in np.argsort(-counts, kind="stable")]
        names = (
            f"{'-' if total < 0 else '+'}{abs(total) // 60:02}:{abs(total) % 60:02}"
            for total in minutes
        )
        return " ".join(names) if offsets.any() else "UTC"

    def days(self, order: str | None, years: list[int] | None, zone: str | None) -> Floats:
        """Days since 1970 on the clocks of `zone`, or of UTC. Dates with no zone are on them."""
        is_swapped = self.is_open & ((self.month > 12) | ((order == "mdy") & (self.day <= 12)))
        month = np.where(is_swapped, self.day, self.month)
        months = ((self.full_years(years) - 1970) * 12 + month - 1).astype("M8[M]")
        days = months.astype("M8[D]").astype(np.int64) + np.where(is_swapped, self.month, self.day)
        seconds = (days - 1) * 86400 + self.seconds
        if not (has_zone := ~np.isnan(self.offset)).any():
            return seconds / 86400
        if zone != UTC_OR_LONDON and (fitted := _fixed_offsets(zone)):
            # An hour from a fitted offset is the same place in summer or in winter.
            is_near = np.abs(self.offset[:, None] - fitted).min(axis=1) <= 3600 * (len(fitted) == 1)
            local = np.where(is_near, self.offset, fitted[0])
        else:
            local = zone_offsets(seconds - self.offset, zone or "UTC")
        return (seconds + np.where(has_zone, local - self.offset, 0)) / 86400

    def doubtful_zone(self, zone: str | None) -> Mask:
        """Mark the times whose local time a model that knows no named zone cannot be sure of."""
        if zone == UTC_OR_LONDON:
            return self.offset == 3600
        fitted = _fixed_offsets(zone) if zone else [0.0]
        return ~np.isnan(self.offset) & ~np.isin(self.offset, fitted) & bool(fitted)


def unusual_years(days: Floats) -> list[int] | None:
    """The first and last year, unless the usual reading of short years suits them."""
    ends = np.floor([np.nanmin(days), np.nanmax(days)]).astype(np.int64).astype("M8[D]")
    first, last = (ends.astype("M8[Y]").astype(np.int64) + 1970).tolist()
    is_usual = first >= _USUAL_YEARS[0] + _NEAR and last < _EARLIEST_START + 100
    return None if is_usual else [first, last]


def _fixed_offsets(zone: str | None) -> list[float]:
    names = zone.split() if zone and zone[0] in "+-" else []
    return [float(zone_offsets(np.zeros(1), name)[0]) for name in names]


def zone_offsets(seconds: Floats, name: str) -> Floats:
    """A zone's offset at each instant. Only days on which it changes are looked at closely."""
    if (zone := find_zone(name)) is None:
        raise InputError(f"The time zone {name!r} is unknown here. Install or upgrade tzdata.")

    def offsets_at(instants: Floats) -> Floats:
        unique, index = np.unique(np.clip(instants, -6e10, 2.5e11), return_inverse=True)
        times = (_EPOCH + dt.timedelta(seconds=instant) for instant in unique.tolist())
        shifts = (time.astimezone(zone).utcoffset() or dt.timedelta() for time in times)
        return np.array([shift.total_seconds() for shift in shifts])[index]

    midnight = np.floor(np.nan_to_num(seconds) / 86400) * 86400
    offsets = offsets_at(midnight)
    changes = offsets != offsets_at(midnight + 86400)
    offsets[changes] = offsets_at(np.floor(seconds[changes]))
    return np.where(np.isnan(seconds), np.nan, offsets)
