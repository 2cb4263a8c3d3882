"""The grid of a time column: its step, its seasons, and the times that follow."""

import numpy as np
import pandas as pd
import pytest

from starhull import InputError
from starhull.tables import Timeline, open_table, read_timeline

PARIS = "Europe/Paris"
N_AHEAD = 3


def read(times):
    with open_table(pd.DataFrame({"t": times})).parse(["t"]) as parsed:
        return read_timeline(parsed, "t")


def steps_of(timeline: Timeline, times):
    with open_table(pd.DataFrame({"t": times})).parse(["t"]) as parsed:
        return timeline.steps_of(parsed, "t").tolist()


def dates(freq, count=40, start="2023-01-02", zone=None):
    return pd.date_range(start, periods=count, freq=freq, tz=zone)


def opening_hours(zone=None):
    hours = dates("h", 24 * 35, "2023-03-06", zone)
    return hours[(hours.hour >= 9) & (hours.hour < 17) & (hours.day_of_week < 5)]


REGULAR = [
    (dates("s"), "second", (60, 3600)),
    (dates("min"), "minute", (60, 1440)),
    (dates("15min"), "15 minutes", (96, 672)),
    (dates("h"), "hour", (24, 168)),
    (opening_hours(), "hour", (8, 40)),
    (dates("D"), "day", (7, 365)),
    (dates("D", start="2023-01-02 09:30"), "day", (7, 365)),
    (dates("B"), "business day", (5, 261)),
    (dates(pd.offsets.CustomBusinessDay(weekmask="1111110")), "business day", (6, 313)),
    (dates("W-WED"), "week", (52,)),
    (dates("2W"), "2 weeks", (26,)),
    (dates("4W"), "4 weeks", (13,)),
    *((dates(freq), "month", (12,)) for freq in ("MS", "ME", "BME", "BMS")),
    (dates("MS") + pd.Timedelta(days=14), "month", (12,)),
    (dates("QE"), "quarter", (4,)),
    (dates("6MS"), "2 quarters", (2,)),
    (dates("YE", 300, "1900"), "year", ()),
    (dates("h", 60, "2023-10-28", PARIS), "hour", (24, 168)),
    (dates("h", 28, "2023-03-25", PARIS), "hour", (24, 168)),
    (dates("h", zone="+05:30"), "hour", (24, 168)),
    (dates("D", 85, zone=PARIS), "day", (7, 365)),
    (dates("MS", zone=PARIS), "month", (12,)),
    (opening_hours(PARIS), "hour", (8, 40)),
    (dates("h", 60, "2023-10-28", PARIS).map(pd.Timestamp.isoformat), "hour", (24, 168)),
    (dates("D", 120, zone=PARIS).map(pd.Timestamp.isoformat), "day", (7, 365)),
    (dates("MS").strftime("%Y-%m"), "month", (12,)),
    (dates("W-MON", 60).strftime("%G-W%V"), "week", (52,)),
    (dates("QS").to_period().strftime("%Y-Q%q"), "quarter", (4,)),
    (dates("MS").strftime("%Y%m").astype(int), "month", (12,)),
    (dates("D").strftime("%Y%m%d").astype(int), "day", (7, 365)),
    (dates("W-MON", 60).strftime("%G%V").astype(int), "week", (52,)),
    (np.arange(1990, 2020), "year", ()),
    (np.arange(1900, 2020, 5), "5 years", ()),
    *(((2000 + np.arange(1, 40) / 12).round(n), "month", (12,)) for n in (2, 3, 4)),
    (2000 + np.arange(40) / 4, "quarter", (4,)),
    (np.arange(-20, 200, 10), "step", None),
    (np.arange(40) / 10, "step", None),
]


@pytest.mark.parametrize(("times", "unit", "seasons"), REGULAR)
def test_the_grid_is_found_across_a_gap_and_goes_on(times, unit, seasons):
    steps = np.delete(np.arange(len(times) - N_AHEAD), 4)[::-1]
    timeline, found = read(times[steps])
    assert (timeline.unit, timeline.seasons) == (unit, seasons)
    assert found.tolist() == steps.tolist()
    every = np.arange(len(times))
    written = timeline.times(every)
    if getattr(times, "tz", None):
        assert written.tolist() == [time.isoformat() for time in times]
        assert (timeline.instants(every) == times.tz_convert(None)).all()
    else:
        assert (written == np.asarray(times)).all()
    assert steps_of(timeline, written) == steps_of(timeline, times) == every.tolist()


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (["2024-03-05"], "2024-03-06"),
        (["2024-03-01"], "2024-04-01"),
        (["2024 Q4"], "2025-Q1"),
        (["Dec 2024"], "2025-01"),
        ([2024], "2025"),
        (["2024-01-31", "2024-02-01"], "2024-02-02"),
        (["2023-02-01", "2023-03-01"], "2023-04-01"),
        (["2024-02-29", "2024-03-31", "2024-04-30"], "2024-05-31"),
        (["2024-03-15", "2024-03-22", "2024-03-28", "2024-04-05"], "2024-04-12"),
        (["2024-03-29 23:00", "2024-03-30 23:00", "2024-03-31 22:00"], "2024-04-01T23:00:00"),
        (pd.period_range("2024-01", periods=3, freq="M"), "2024-04-01"),
    ],
)
def test_few_or_shifted_times(times, following):
    timeline, steps = read(times)
    assert steps.tolist() == list(range(len(times)))
    assert str(timeline.times(np.array([len(times)]))[0]) == following


@pytest.mark.parametrize(("n_saturdays", "week"), [(1, 5), (2, 6)])
def test_a_last_saturday_is_a_stray_but_two_running_are_a_new_opening_day(n_saturdays, week):
    days = dates("B", 100)
    timeline, steps = read(days.append(days[4::5][-n_saturdays:] + pd.Timedelta(days=1)))
    assert timeline.seasons[0] == week
    assert np.count_nonzero(steps < 0) == 6 - week


def test_only_the_hour_that_clocks_repeat_may_repeat():
    timeline, steps = read(dates("h", 100, "2023-10-27", PARIS).tz_localize(None))
    [repeated] = np.flatnonzero(np.bincount(steps) > 1)
    assert timeline.may_repeat(np.array([repeated, repeated - 24])).tolist() == [True, False]
    assert timeline.days(np.array([12])) == np.datetime64("2023-10-27").astype(int) + 0.5


def test_another_table_is_read_in_the_same_date_order():
    timeline, _ = read(dates("W-MON").strftime("%d/%m/%Y"))
    steps = steps_of(timeline, ["09/01/2023", "01/09/2022 12:00", None])
    assert steps[0] == 1
    assert steps[1:] == [-1, -1]


DAYS = list(dates("D").strftime("%Y-%m-%d"))
EVENTS = pd.Timestamp("2024") + pd.to_timedelta(np.arange(50) ** 3, "s")


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([*DAYS, None], "row 41 .* Fill it in"),
        ([*DAYS, "n/a"], "row 41 .* Fill it in"),
        ([*DAYS, *DAYS, "soon"], "'soon' in row 81 .* is not a time"),
        ([*range(40), "x"], "'x' in row 41 .* is not a time"),
        ([*DAYS, "2023-01-05 12:00"], "row 41 .* off the .*step: day"),
        ([*range(0, 400, 10), 25], "row 41 .* off the .*step: 10"),
        ([*dates("MS"), pd.Timestamp("2023-05-17")], "row 41 .* off the .*step: month"),
        ([*DAYS, "2203-01-05"], "row 41 .* steps from the other times"),
        (["2010-11", "2011-12"], "fiscal year"),
        ([*DAYS, "9999-12-31"], "row 41 .* code for a missing time"),
        (EVENTS, "not evenly spaced.* total the rows"),
    ],
)
def test_times_on_no_grid_are_refused(times, message):
    with pytest.raises(InputError, match=message):
        read(times)
