"""Each type of pandas, polars and Arrow is read as what it is, or refused by name."""

import datetime as dt
import warnings
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import starhull
from starhull import InputError
from tests.tables.fitting import read

WHOLE, HALVES, WORDS, FLAGS = [1, 2, None], [0.5, 1.5, None], ["a", "b", None], [False, True, None]
EXACT = [Decimal("1.234"), Decimal("2.5"), None]
DAYS = [dt.date(1970, 1, 2), dt.date(1970, 1, 3), None]
INSTANTS = [dt.datetime(1970, 1, 2), dt.datetime(1970, 1, 3), None]
SPANS = [dt.timedelta(hours=1), dt.timedelta(hours=30), None]
CLOCKS = [dt.time(1), dt.time(14, 30), None]
UNITS = ("s", "ms", "us", "ns")


def columns(cells, pandas=(), polars=(), arrow=()):
    yield from (pd.DataFrame({"x": pd.Series(cells, dtype=dtype)}) for dtype in pandas)
    yield from (pl.DataFrame({"x": pl.Series(cells, dtype=dtype)}) for dtype in polars)
    for dtype in arrow:
        yield pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(pa.array(cells, dtype))})
        yield pa.table({"x": pa.array(cells, dtype)})


def cases(*groups):
    return [
        pytest.param(table, *rest, id=f"{type(table).__module__[:6]}-{type_of(table)}")
        for tables, *rest in groups
        for table in tables
    ]


def type_of(table):
    return table.schema.types[0] if isinstance(table, pa.Table) else table["x"].dtype


def read_typed(table, folder, target):
    """The three cells are repeated, so that there are enough rows to fit."""
    rows, y = [0, 1, 2] * 3, np.arange(9) / 2
    if isinstance(table, pa.Table):
        table = pa.concat_tables([table] * 3).append_column("y", [y])
        pq.write_table(table, table := folder / "t.parquet")
    elif isinstance(table, pl.DataFrame):
        table = table[rows].with_columns(y=y)
    else:
        table = pd.concat([table] * 3).assign(y=y)
    return read(table, target)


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
    data = read_typed(table, tmp_path, "y")
    assert data.schema.columns[0].reading.startswith(reading)
    np.testing.assert_array_equal(data.X[:, 0], [*values, np.nan] * 3)
    data = read_typed(table, tmp_path, "x")
    if reading == "times":
        assert data.y == values * 3
    else:
        assert (len(data.schema.classes), len(data.y)) == (2, 6)
    if labels:
        assert repr(data.schema.classes) == repr(labels)


@pytest.mark.parametrize("target", "xy")
@pytest.mark.parametrize("table", UNUSABLE)
def test_what_cannot_be_used_is_refused_by_name(table, target, tmp_path):
    with pytest.raises(InputError, match=r"The column 'x' holds .* or drop it"):
        read_typed(table, tmp_path, target)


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
    data = column(cells)
    assert data.schema.columns[0].reading == reading
    assert data.X[:, 0].tolist() == values


def test_labels_that_are_equal_as_numbers():
    frame = pd.DataFrame({"x": range(8), "y": pd.Series([1, 1.0, True, 0] * 2, dtype=object)})
    assert read(frame).schema.classes == [0, 1]
    with pytest.raises(InputError, match=r"has both '1' and '1\.0'"):
        read(frame.assign(y=["1", "1.0", "0", "0"] * 2))


@pytest.mark.parametrize("name", [None, "key"])
def test_a_saved_index_is_no_feature(tmp_path, name):
    part = pd.DataFrame({"x": [1, 2, 3], "y": [0.5, 1.5, 2.5]})
    pd.concat([part, part]).rename_axis(name).to_parquet(tmp_path / "t.parquet")
    data = read(tmp_path / "t.parquet")
    assert [feature.name for feature in data.schema.features] == ["x"]
    assert "as an ordinary column" in data.notes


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
    kind = starhull.TableClassifier if as_labels else starhull.TableRegressor
    model = kind(family="linear", n_jobs=1, independent=True)
    with warnings.catch_warnings(action="ignore", category=starhull.StarhullWarning):
        model.fit(np.tile([[0.5], [1.5]], (20, 1)), np.tile(y, 20))  # x gives y away.
    predicted = model.predict([[0.5], [1.5]]).tolist()
    assert predicted == (expected if as_labels else pytest.approx(expected, rel=1e-3))
    assert list(map(type, predicted)) == list(map(type, expected))


@pytest.mark.parametrize("unit", UNITS)
def test_parquet_keeps_the_clock_of_a_zone_in_any_unit(unit, tmp_path):
    times = pd.date_range("2024-01-01", periods=60, freq="h", tz="Asia/Tokyo", unit=unit)
    pd.DataFrame({"x": times, "y": np.arange(60) / 2}).to_parquet(tmp_path / "t.parquet")
    data = read(tmp_path / "t.parquet")
    assert (data.schema.features[0].zone, data.X[:, 1].tolist()) == ("Asia/Tokyo", [*times.hour])


@pytest.mark.parametrize(
    ("cell", "reading", "values"),
    [
        ("to_days(n::INT) + INTERVAL 1 HOUR", "times", [3600, 90_000]),
        ("(n / 1e8)::DECIMAL(20, 8)", "numbers", [0, 1e-8]),
        ("('00000000-0000-0000-0000-00000000000' || n)::UUID", "2 categories", [0, 1]),
        ("('K\\xF6ln' || n)::BLOB", "2 categories", [0, 1]),
    ],
)
def test_parquet_that_no_arrow_library_wrote(cell, reading, values, tmp_path):
    rows = f"SELECT {cell} AS x, y FROM (SELECT range % 2 AS n, range / 2 AS y FROM range(200))"
    with duckdb.connect() as database:
        database.sql(rows).write_parquet(str(tmp_path / "t.parquet"))
    data = read(tmp_path / "t.parquet")
    assert data.schema.columns[0].reading.startswith(reading)
    assert data.X[:, 0].tolist() == values * 100


def test_parquet_keeps_categoricals_of_numbers_and_sparks_last_day(tmp_path):
    days = [dt.datetime(2024, 1, 1 + row) for row in range(9)] + [dt.datetime(9999, 12, 31)]
    table = pa.table({"x": pa.array([7, 30] * 5).dictionary_encode(), "end": days, "y": range(10)})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    x, end, _ = read(tmp_path / "t.parquet").schema.columns
    assert x.reading == "2 categories"
    assert "9999-12-31 for a blank" in end.reading


def test_the_files_of_a_folder_may_differ_in_order_and_type(tmp_path):
    def folder(*columns):
        for number, x in enumerate(columns):
            table = pa.table({"x": x, "y": [number, 0.5, 2.5]}).select([number, 1 - number])
            pq.write_table(table, tmp_path / f"{number}.parquet")
        return tmp_path

    for second in ([4.0, 5.0, None], ["4", "5", "NA"]):
        X = read(folder([1, 2, 3], second)).X
        np.testing.assert_array_equal(X[:, 0], [1, 2, 3, 4, 5, np.nan])
    for wider in (pa.array([4, 5, 2**63], pa.uint64()), [Decimal("4.00"), Decimal(5), Decimal(6)]):
        X = read(folder([-1, 2, 3], wider), missing="").X
        np.testing.assert_array_equal(X[:, 0], [-1, 2, 3, 4, 5, float(str(wider[2]))])
    days = [dt.datetime(year, 1, 1) for year in (2020, 2021, 1600)]
    with pytest.raises(InputError, match=r"Cannot read .* out of bounds"):
        read(folder(pa.array([*days[:2], None], "timestamp[ns]"), pa.array(days, "timestamp[us]")))
    with pytest.raises(InputError, match="hold 'x' in different units of time"):
        read(folder(*(pa.array([1, 2, 3], pa.duration(unit)) for unit in ("s", "ms"))))


def test_parquet_text_that_is_not_utf8_is_an_input_error(tmp_path):
    latin = pa.array([b"caf\xe9", b"tea", b"tea"]).view(pa.string())
    pq.write_table(pa.table({"x": latin, "y": [0.5, 1, 2]}), path := tmp_path / "t.parquet")
    with pytest.raises(InputError, match=r"Cannot read .*UTF8"):
        read(path)


def test_parquet_with_128_bit_integers_is_refused_with_the_remedy(tmp_path):
    frame = pl.DataFrame({"x": pl.Series([1, 2, 3], dtype=pl.Int128), "y": 0.5})
    try:
        frame.write_parquet(path := tmp_path / "t.parquet")
    except pl.exceptions.ComputeError:
        pytest.skip("This release of polars cannot write them.")
    with pytest.raises(InputError, match="Int128 columns cast to text"):
        read(path)
