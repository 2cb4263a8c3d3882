"""Each type of pandas, polars and Arrow is read as what it is, or refused by name."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from starhull import InputError
from starhull.tables._table import open_table
from starhull.tables._target import typed_target
from starhull.tables._training import read_training

WHOLE, HALVES, WORDS, FLAGS = [1, 2, None], [0.5, 1.5, None], ["a", "b", None], [False, True, None]
EXACT = [Decimal("1.234"), Decimal("2.5"), None]
DAYS = [dt.date(1970, 1, 2), dt.date(1970, 1, 3), None]
INSTANTS = [dt.datetime(1970, 1, 2), dt.datetime(1970, 1, 3), None]
SPANS = [dt.timedelta(hours=1), dt.timedelta(hours=30), None]
CLOCKS = [dt.time(1), dt.time(14, 30), None]
UNITS = ("s", "ms", "us", "ns")


def columns(cells, pandas=(), polars=(), arrow=()):
    yield from (pd.DataFrame({"x": pd.Series(cells, dtype=own)}) for own in pandas)
    yield from (pl.DataFrame({"x": pl.Series(cells, dtype=own)}) for own in polars)
    for own in arrow:
        yield pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(pa.array(cells, own))})
        yield pa.table({"x": pa.array(cells, own)})


def cases(*groups):
    return [
        pytest.param(table, *rest, id=f"{type(table).__module__[:6]}-{type_of(table)}")
        for tables, *rest in groups
        for table in tables
    ]


def type_of(table):
    return table.schema.types[0] if isinstance(table, pa.Table) else table["x"].dtype


def read(table, folder, target):
    if isinstance(table, pa.Table):
        pq.write_table(table.append_column("y", [[0.5, 1.5, 2.5]]), table := folder / "t.parquet")
    elif isinstance(table, pl.DataFrame):
        table = table.with_columns(y=pl.Series([0.5, 1.5, 2.5]))
    else:
        table = table.assign(y=[0.5, 1.5, 2.5])
    return read_training(open_table(table), target)


READABLE = cases(
    (
        columns(
            WHOLE,
            ["Int8", "UInt64", object, "Sparse[float]"],
            [pl.Int8, pl.UInt64, pl.Int128],
            [pa.uint8()],
        ),
        "numbers",
        [1, 2],
        None,
    ),
    (columns(HALVES, ["f2", "Float32"], [pl.Float32], [pa.float16()]), "numbers", [0.5, 1.5], None),
    (
        columns(EXACT, [object], [pl.Decimal(9, 3)], [pa.decimal128(9, 3)]),
        "numbers",
        [1.234, 2.5],
        None,
    ),
    (columns(FLAGS, [object, "boolean"], [pl.Boolean], [pa.bool_()]), "numbers", [0, 1], FLAGS[:2]),
    (
        columns(WORDS, [object, "str", "category"], [pl.Categorical], [pa.string_view()]),
        "2 categories",
        [0, 1],
        WORDS[:2],
    ),
    (columns([b"a", b"b", None], [object], [pl.Binary], [pa.binary()]), "2 cat", [0, 1], WORDS[:2]),
    (columns([7, 30, None], ["category"]), "2 categories", [1, 0], [7, 30]),
    (
        columns(["1", "2", None], arrow=[pa.dictionary(pa.int8(), pa.string())]),
        "2 categories",
        [0, 1],
        ["1", "2"],
    ),
    (columns(WORDS, polars=[pl.Enum(["b", "c", "a"])]), "2 ordered", [1, 0], WORDS[:2]),
    ([pd.DataFrame({"x": pd.cut([7, 15, np.nan], [5, 10, 20])})], "2 ordered", [0, 1], None),
    (
        columns(DAYS, [object, "period[D]"], [pl.Date], [pa.date32(), pa.date64()]),
        "dates",
        [1, 2],
        None,
    ),
    ([pa.table(pd.DataFrame({"x": pd.Series(DAYS, dtype="period[D]")}))], "dates", [1, 2], None),
    (
        columns(
            INSTANTS,
            ["M8[s]", "datetime64[ns, Asia/Tokyo]", object],
            [pl.Datetime("ms")],
            [pa.timestamp("ns"), pa.timestamp("s", "UTC")],
        ),
        "dates",
        [1, 2],
        None,
    ),
    (
        columns(SPANS, ["m8[s]", object], [pl.Duration("ns")], map(pa.duration, UNITS)),
        "times",
        [3600, 108_000],
        None,
    ),
    (
        columns(CLOCKS, [object], [pl.Time], [pa.time32("s"), pa.time64("ns")]),
        "times",
        [3600, 52_200],
        None,
    ),
)
UNUSABLE = cases(
    [columns([[1], [2], None], [object], [pl.List(int), pl.Array(int, 1)], [pa.list_(pa.int8())])],
    [columns([{"a": 1}, {"a": 2}, None], [object], [None], [None])],
    [columns([b"\0\xff", b"\1\xfe", None], [object], [pl.Binary], [pa.binary(2)])],
    [columns([1j, 2j, 3j], [complex])],
)


@pytest.mark.parametrize(("table", "reading", "values", "labels"), READABLE)
def test_as_a_feature_and_as_the_target(table, reading, values, labels, tmp_path):
    found = read(table, tmp_path, "y")
    assert found.schema.columns[0].reading.startswith(reading)
    np.testing.assert_array_equal(found.data.matrix()[:, 0], [*values, np.nan])
    found = read(table, tmp_path, "x")
    if reading == "times":
        assert found.data.target.y.tolist() == values
    else:
        assert len(found.schema.classes) == len(found.data.target.y) == 2
    if labels:
        assert repr(found.schema.classes) == repr(labels)


@pytest.mark.parametrize("target", "xy")
@pytest.mark.parametrize("table", UNUSABLE)
def test_what_cannot_be_used_is_refused_by_name(table, target, tmp_path):
    with pytest.raises(InputError, match=r"The column 'x' holds .* or drop it"):
        read(table, tmp_path, target)


@pytest.mark.parametrize(
    ("cells", "reading", "values"),
    [
        (["14:30", "9:05 AM"], "times, as seconds", [52_200, 32_700]),
        (["14:30:00", "30:00:00"], "times, as seconds", [52_200, 108_000]),
        (["1970-02", "1970-03"], "months, as days since 1970", [31, 59]),
        (["71,3 kg", "80 kg"], "numbers, in kg", [71.3, 80]),
        (["71 kg", "80 lb"], "2 categories", [0, 1]),
        (["2011-12", "2012-13"], "2 categories", [0, 1]),
    ],
)
def test_text_of_one_kind_throughout(column, cells, reading, values):
    found = column(cells)
    assert found.schema.columns[0].reading == reading
    assert found.data.matrix()[:, 0].tolist() == values


def test_labels_that_are_equal_as_numbers():
    frame = pd.DataFrame({"x": range(4), "y": pd.Series([1, 1.0, True, 0], dtype=object)})
    assert read_training(open_table(frame), "y").schema.classes == [0, 1]
    with pytest.raises(InputError, match=r"has both '1' and '1\.0'"):
        read_training(open_table(frame.assign(y=["1", "1.0", "0", "0"])), "y")


@pytest.mark.parametrize("name", [None, "key"])
def test_a_saved_index_is_no_feature(tmp_path, name):
    part = pd.DataFrame({"x": [1, 2, 3], "y": [0.5, 1.5, 2.5]})
    pd.concat([part, part]).rename_axis(name).to_parquet(tmp_path / "t.parquet")
    found = read_training(open_table(tmp_path / "t.parquet"), "y")
    assert [feature.name for feature in found.schema.features] == ["x"]
    assert "as an ordinary column" in found.notes[-1]


@pytest.mark.parametrize(
    ("y", "as_labels", "expected"),
    [
        (np.array([True, False], object), True, [True, False]),
        (np.asarray(pd.cut([1, 3], [0, 2, 4])), True, ["(0, 2]", "(2, 4]"]),
        (np.array(EXACT[:2]), False, [1.234, 2.5]),
        (np.array([1, 30], "m8[h]"), False, [3600.0, 108_000.0]),
    ],
)
def test_the_target_of_an_estimator(y, as_labels, expected):
    assert repr(typed_target(y, "y", as_labels=as_labels).tolist()) == repr(expected)
