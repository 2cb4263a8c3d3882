"""A frame must give exactly what its CSV export gives."""

import datetime as dt
import warnings
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from starhull import InputError
from tests.tables import fitting

# The cells that the models are fitted on.
NUMBER = (0.5, 2.5, np.inf, -np.inf, None)
TEXT = ("01", "K\xf6ln", "NA", "true", "z")
DATE = tuple(pd.date_range("2020-01-01", periods=40, freq="401h", tz="Asia/Tokyo"))
FLOATS = [0.1, -1e30, np.inf, np.nan, None]
WORDS = [" Ko\u0308ln ", "NA", None, "", " ", "01", "1", "True", "z", "new", "nan"]
TIMES = [dt.datetime(2024, 2, 29, 23, 59, 59, 123457), None, dt.datetime(1901, 1, 1, 0, 0, 7)]
DAYS = ["2024-02-29", None, "1969-12-31"]


def both(fitted, values, pandas, polars):
    frames = [pd.DataFrame({"x": pd.Series(values, dtype=kind)}) for kind in pandas]
    frames += [pl.DataFrame({"x": pl.Series(values, dtype=kind)}) for kind in polars]
    return [pytest.param(fitted, frame, id=type(frame).__module__[:6]) for frame in frames]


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


@cache
def model_of(cells):
    return fitting.read_feature(list(cells), missing="").model


def encode(fitted, table):
    """The features of `table` under a model of the `fitted` cells, and the warnings."""
    schema = model_of(fitted).schema
    with warnings.catch_warnings(record=True, action="always") as caught:
        X = fitting.encode(schema, table)
    return X, [str(warning.message) for warning in caught]


@pytest.mark.parametrize(("fitted", "frame"), TYPED)
def test_a_frame_reads_as_its_csv(fitted, frame, saved):
    cells = ["" if pd.isna(cell) else cell for cell in frame["x"].to_list()]
    expected = encode(fitted, saved("x,z\n" + "".join(f'"{cell}",0\n' for cell in cells)))
    np.testing.assert_equal(encode(fitted, frame), expected)


@pytest.mark.parametrize(
    "kind", [pa.int8(), pa.bool_(), pa.float32(), pa.decimal128(9, 8)], ids=str
)
def test_arrow_columns_may_be_cut_and_joined_anywhere(kind):
    cells = np.random.default_rng(0).choice([0, 1, None], 300).tolist()
    whole = pa.array(cells, pa.float64()).cast(kind)
    for pieces in ([whole[3:]], [whole[3:77], whole[:0], whole[77:]]):
        frame = pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(pa.chunked_array(pieces))})
        np.testing.assert_equal(encode(NUMBER, frame), encode(NUMBER, {"x": cells[3:]}))


def test_pandas_need_not_offer_its_private_accessor(monkeypatch):
    frames = [case.values for case in TYPED if case.id == "pandas"]
    expected = [encode(*case) for case in frames]
    monkeypatch.delattr(pd.DataFrame, "_get_column_array")
    np.testing.assert_equal([encode(*case) for case in frames], expected)


def test_a_frame_is_left_as_it_was():
    frame = pd.DataFrame([[-9.0, "$2", 3.0]], columns=[7, "t", 7])
    columns = {"7.1": [1, 2, 4] * 2, "t": ["$1", "$3"] * 3, "7": [1, None, 2] * 2}
    schema = fitting.read(columns | {"y": np.arange(6) / 2}).schema
    X = fitting.encode(schema, frame, missing=-9)
    np.testing.assert_array_equal(X, [[3, 2, np.nan]])
    assert frame.iloc[0].tolist() == [-9, "$2", 3.0]
    assert list(frame) == [7, "t", 7]


def test_an_impossible_day_is_named():
    with pytest.raises(InputError, match="'2023-02-30' in row 1"):
        encode(DATE, pl.DataFrame({"x": ["2023-02-30"]}))


@pytest.mark.parametrize("name", ["^.*$", "*", "a b"])
def test_kept_columns_keep_their_type_and_index(name):
    model = model_of(NUMBER)
    pandas = pd.DataFrame({name: pd.Categorical(["b", "a"]), "x": 1}, index=[5, 5])
    result = model.predict(pandas, keep=[name])
    pd.testing.assert_frame_equal(result, pandas[[name]].assign(prediction=2.25))
    result = model.predict(pl.DataFrame({"x": [0], name: ["b"]}), keep=[name])
    assert result.to_dicts() == [{name: "b", "prediction": 2.25}]
