import json

import numpy as np
import pandas as pd
import pytest

from starhull import InputError, ModelFileError
from starhull.tables import _table
from starhull.tables._features import Feature
from starhull.tables._schema import Schema
from starhull.tables._table import open_table
from starhull.tables._training import read_training


def train(values):
    frame = pd.DataFrame({"x": values, "y": np.arange(len(values)) / 2})
    data = read_training(open_table(frame), "y")
    schema = Schema.from_json(json.loads(json.dumps(data.schema.to_json())))
    assert schema == data.schema
    return schema, data.data.matrix()


def encoded(schema, source):
    return np.concatenate([X for X, _ in schema.encode(open_table(source))])


def test_the_parts_of_dates_agree_with_pandas():
    times = pd.Series(pd.date_range("1967-12-25", "1973-01-05", freq="1999min"))
    times[5] = None
    schema, X = train(times)
    expected = [times.dt.day_of_week, times.dt.day_of_year, times.dt.hour + times.dt.minute / 60]
    np.testing.assert_allclose(X[:, 1:].T, expected, rtol=1e-15)
    assert schema.features[1].categories[int(X[0, 1])] == times[0].day_name()
    assert schema.columns[0].reading == (
        "dates, as days since 1970, weekday, day of the year, time of day (1 missing)"
    )
    np.testing.assert_array_equal(encoded(schema, times.to_frame("x")), X)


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
    schema, _ = train(pd.date_range("2001-01-01", periods=count, freq=step))
    assert [feature.part for feature in schema.features] == [None, *parts]


def test_text_with_many_categories():
    cells = [*np.repeat([f"{code:04}" for code in range(700)], 2), None]
    schema, X = train(cells)
    assert [len(feature.categories) for feature in schema.features] == [700]
    np.testing.assert_array_equal(X[:, 0], [*np.repeat(range(700), 2), np.nan])


def test_two_spellings_of_a_category_are_pointed_out(column):
    assert "In 'x', 'RYE' and 'Rye' count as two categories." in column(["Rye", "RYE"] * 2).notes


def test_a_late_row_does_not_change_the_order_of_dates(saved, monkeypatch):
    monkeypatch.setattr(_table, "_BATCH_CELLS", 1)
    schema = Schema("y", "regression", None, [Feature("d", is_date=True, date_order="dmy")], [])
    text = "d\n" + "1/2/1970\n" * 5000
    with pytest.raises(InputError, match=r"'1/13/1970' in row 5,001 .* only be month first"):
        encoded(schema, saved(text + "1/13/1970\n"))


TEXT, DATE = {"name": "x", "categories": ["a"]}, {"name": "x", "is_date": True}


@pytest.mark.parametrize(
    "features",
    [
        [DATE | {"part": "time of day"}],
        [DATE, DATE | {"part": "season"}],
        [DATE, DATE | {"part": "weekday", "categories": ["Monday"]}],
        [TEXT, DATE | {"part": "time of day"}],
        [TEXT, {"name": "x", "part": "rarer categories"}],
        [TEXT, {"name": "x", "part": "frequency", "counts": {"a": 0}}],
        [TEXT, {"name": "x", "part": "frequency", "counts": ["a"]}],
        [{"name": "x", "missing_codes": ["lost"]}],
        [{"name": "x"}, {"name": "x", "part": "code for missing", "categories": ["none", "-9"]}],
        [{"name": "x"}, {"name": "x", "part": "qualifier"}],
        [{"name": "x"}, {"name": "x", "part": "frequency", "counts": {"a": 2}}],
    ],
)
def test_damaged_parts_are_refused(features):
    sound = Schema("y", "regression", None, [], []).to_json()
    with pytest.raises(ModelFileError):
        Schema.from_json(sound | {"features": features})
