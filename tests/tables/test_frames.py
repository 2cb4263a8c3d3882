"""Frames are read without a database, and must give exactly what their CSV export gives."""

import datetime as dt
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from starhull import InputError
from starhull.graph._encodings import DATE_PARTS
from starhull.tables import _table
from starhull.tables._features import WEEKDAYS, Feature
from starhull.tables._schema import Schema
from starhull.tables._table import open_table

NUMBER = [Feature("x", missing_codes=["inf", "-inf"])]
TEXT = [
    Feature("x", ["01", "K\xf6ln", "NA", "true"]),
    Feature("x", part="frequency", counts={"z": 3}),
]
DATE = [
    Feature(
        "x", WEEKDAYS if part == "weekday" else None, is_date=True, part=part, zone="Asia/Tokyo"
    )
    for part in (None, *DATE_PARTS)
]
FLOATS = [0.1, -1e30, np.inf, np.nan, None]
WORDS = [" Ko\u0308ln ", "NA", None, "", " ", "01", "1", "True", "z", "new", "nan"]
TIMES = [dt.datetime(2024, 2, 29, 23, 59, 59, 123457), None, dt.datetime(1901, 1, 1, 0, 0, 7)]
DAYS = ["2024-02-29", None, "1969-12-31"]


def both(features, values, pandas, polars):
    frames = [pd.DataFrame({"x": pd.Series(values, dtype=kind)}) for kind in pandas]
    frames += [pl.DataFrame({"x": pl.Series(values, dtype=kind)}) for kind in polars]
    return [pytest.param(features, frame, id=type(frame).__module__[:6]) for frame in frames]


TYPED = [
    *both(NUMBER, FLOATS, ["f8", "f4", "Float64", "double[pyarrow]"], [pl.Float64, pl.Float32]),
    *both(NUMBER, [2**62 + 1, None], ["Int64", "uint64[pyarrow]"], [pl.Int64, pl.UInt64]),
    *both(NUMBER, [True, False], [bool], [pl.Boolean]),
    *both(NUMBER, [True, None], ["boolean"], [pl.Boolean]),
    *both(NUMBER, [None], [object, "string"], [pl.Null, pl.String]),
    *both(TEXT, [None], [float], [pl.Null]),
    *both(TEXT, WORDS, [object, "category", "string[python]", "string[pyarrow]"], [pl.String]),
    *both(TEXT, WORDS * 20, ["string[pyarrow]", pd.ArrowDtype(pa.string())], [pl.Categorical]),
    *both(DATE, TIMES, ["M8[us]", "M8[ns]", "datetime64[us, Asia/Tokyo]"], [pl.Datetime("ms")]),
    *both(DATE, TIMES, [], [pl.Datetime("us", "Asia/Tokyo"), pl.Date]),
    *both(DATE, DAYS, [object], [pl.String]),
    *both(NUMBER, ["1,200.5", "n/a"], [object], [pl.String]),
    *both(NUMBER, [Decimal("1.5"), None], [object], [pl.Decimal(5, 2)]),
    *both(TEXT, [1, True, "01", 1.0], [object], []),
    *both(TEXT, [1, 2], [int, "category"], [pl.Int8]),
    *both(DATE, ["13/02/2024", "2024-02-13"], [object], [pl.String]),
]


def encode(features, frame, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        [(X, _)] = Schema("y", "regression", None, features, []).encode(
            open_table(frame, **options)
        )
    return X, [str(warning.message) for warning in caught]


@pytest.mark.parametrize(("features", "frame"), TYPED)
def test_frames_need_no_database(features, frame, monkeypatch, saved):
    cells = ["" if pd.isna(cell) else cell for cell in frame["x"].to_list()]
    expected = encode(features, saved("x,z\n" + "".join(f'"{cell}",0\n' for cell in cells)))
    monkeypatch.delattr(_table, "scratch_database")
    np.testing.assert_equal(encode(features, frame), expected)


def test_pandas_need_not_offer_its_private_accessor(monkeypatch):
    frames = [case.values for case in TYPED if case.id == "pandas"]
    expected = [encode(*case) for case in frames]
    monkeypatch.delattr(pd.DataFrame, "_get_column_array")
    np.testing.assert_equal([encode(*case) for case in frames], expected)


def test_a_frame_is_left_as_it_was():
    frame = pd.DataFrame([[-9.0, "$2", 3.0]], columns=[7, "t", 7])
    X, _ = encode([Feature("7.1"), Feature("t"), Feature("7")], frame, missing=-9)
    np.testing.assert_array_equal(X, [[3, 2, np.nan]])
    assert frame.iloc[0].tolist() == [-9, "$2", 3.0]
    assert list(frame) == [7, "t", 7]


def test_an_impossible_day_is_named():
    with pytest.raises(InputError, match="'2023-02-30' in row 1"):
        encode(DATE, pl.DataFrame({"x": ["2023-02-30"]}))


@pytest.mark.parametrize("name", ["^.*$", "*", "a b"])
def test_kept_columns_keep_their_type_and_index(name):
    pandas = pd.DataFrame({name: pd.Categorical(["b", "a"]), "x": 1}, index=[5, 5])
    result = open_table(pandas).beside([name], {"p": np.array([1, 2])})
    pd.testing.assert_frame_equal(result, pandas[[name]].assign(p=[1, 2]))
    result = open_table(pl.DataFrame({"x": [0], name: ["b"]})).beside(
        [name], {"p": np.array(["u"])}
    )
    assert result.to_dicts() == [{name: "b", "p": "u"}]
