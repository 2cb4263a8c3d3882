"""Properties of the grammar: what was written is read back, by every route that a cell can take."""

import datetime as dt
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from starhull import InputError
from tests.tables.fitting import encode, read_feature

seeded = settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)


@cache
def schema_of_numbers(decimal):
    return read_feature([0.5, 1.0, np.inf, -np.inf, None], decimal=decimal, missing="").schema


@cache
def schema_of_dates():
    return read_feature(["2020-01-01", "2020-01-02"], missing="").schema


@seeded
@given(
    cents=st.integers(-(10**13), 10**13),
    marks=st.sampled_from([",.", ".,", " .", " ,", "'.", "\u00a0,"]),
    negative=st.sampled_from(["-{}", "\u2212{}", "({})", "{}-"]),
    currency=st.sampled_from(["{}", "${}", "{} \u20ac", "USD {}"]),
)
def test_an_amount_is_read_back_however_a_spreadsheet_shows_it(cents, marks, negative, currency):
    digits = f"{abs(cents) // 100:,}.{abs(cents) % 100:02}".translate(str.maketrans(",.", marks))
    cell = (negative if cents < 0 else "{}").format(currency.format(digits))
    assert encode(schema_of_numbers(marks[1]), {"x": [cell]})[0, 0] == cents / 100


@seeded
@given(
    time=st.datetimes(dt.datetime(1600, 1, 1), dt.datetime(2200, 1, 1)),
    day=st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d %B %Y", "%b %d, %Y"]),
    clock=st.sampled_from([" %H:%M:%S", "T%H:%M:%S", " %I:%M:%S %p"]),
)
def test_a_time_is_read_back_in_any_usual_form(time, day, clock):
    order = "mdy" if day.startswith("%m") else "dmy"
    X = encode(schema_of_dates(), {"x": [time.strftime(day + clock)]}, date_order=order)
    seconds = (time.replace(microsecond=0) - dt.datetime(1970, 1, 1)).total_seconds()
    assert X[0, 0] * 86400 == pytest.approx(seconds, abs=1e-3)


@pytest.mark.parametrize("decimal", ".,")
def test_a_long_file_reads_any_cell_as_a_frame_does(saved, decimal):
    """Long files take a shortcut for plain numbers, which must agree with the grammar."""
    rng, schema = np.random.default_rng(0), schema_of_numbers(decimal)
    pieces = [*"0011259..,,+- e_%$", "inf", "nan", "true", "\t", "E", "x", "d", "f"]
    cells = sorted({"".join(rng.choice(pieces, rng.integers(1, 6))) for _ in range(1900)})

    def outcome(table):
        try:
            return encode(schema, table)
        except InputError as error:
            return str(error)  # It counts the cells that are refused.

    good = [cell for cell in cells if not isinstance(outcome({"x": [cell]}), str)]
    good = [cell for cell in good if "%" not in cell]  # It cannot stand beside a $.
    assert min(len(good), len(cells) - len(good)) > 100
    assert len(outcome({"x": good})) == len(good)
    for column in (good, cells):
        path = saved("x,z\n" + "".join(f'"{cell}",0\n' for cell in column))
        np.testing.assert_equal(outcome(path), outcome({"x": column}))
