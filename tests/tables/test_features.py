import numpy as np
import pandas as pd
import pytest

import starhull
from starhull import InputError
from tests.tables.fitting import encode, read_feature


def test_the_parts_of_dates_agree_with_pandas(tmp_path):
    times = pd.Series(pd.date_range("1967-12-25", "1973-01-05", freq="1999min"))
    times[5] = None
    model, X, _ = read_feature(times)
    model.save(tmp_path / "m.starhull")
    schema = starhull.load(tmp_path / "m.starhull").schema
    assert schema == model.schema
    expected = [times.dt.day_of_week, times.dt.day_of_year, times.dt.hour + times.dt.minute / 60]
    np.testing.assert_allclose(X[:, 1:].T, expected, rtol=1e-15)
    assert schema.features[1].categories[int(X[0, 1])] == times[0].day_name()
    assert schema.columns[0].reading == (
        "dates, as days since 1970, weekday, day of the year, time of day (1 missing)"
    )
    np.testing.assert_array_equal(encode(schema, times.to_frame("x")), X)


@pytest.mark.parametrize(
    ("step", "count", "parts"),
    [
        ("min", 99, []),
        ("h", 99, ["time of day"]),
        ("D", 10, []),
        ("D", 99, ["weekday"]),
        ("W", 99, ["day of the year"]),
        ("MS", 99, ["day of the year"]),
        ("YS", 20, []),
    ],
    ids=str,
)
def test_only_cycles_that_repeat_and_vary_are_derived(step, count, parts):
    schema = read_feature(pd.date_range("2001-01-01", periods=count, freq=step)).schema
    assert [feature.part for feature in schema.features] == [None, *parts]


def test_text_with_many_categories():
    cells = [*np.repeat([f"{code:04}" for code in range(700)], 2), None]
    schema = read_feature(cells).schema
    X = encode(schema, {"x": cells})
    assert [len(feature.categories) for feature in schema.features] == [700]
    np.testing.assert_array_equal(X[:, 0], [*np.repeat(range(700), 2), np.nan])


def test_two_spellings_of_a_category_are_pointed_out(column):
    assert "In 'x', 'RYE' and 'Rye' count as two categories." in column(["Rye", "RYE"] * 2).notes


def test_a_late_row_does_not_change_the_order_of_dates(saved):
    model = read_feature(["13/1/1970", "14/1/1970"]).model
    with pytest.raises(InputError, match=r"'1/13/1970' in row 270,001 .* only be month first"):
        model.predict(saved("x\n" + "1/2/1970\n" * 270_000 + "1/13/1970\n"))
