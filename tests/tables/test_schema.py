import numpy as np
import pandas as pd
import polars as pl
import pytest

from starhull import InputError, StarhullWarning
from starhull.tables import _table
from starhull.tables._features import Feature
from starhull.tables._schema import Schema
from starhull.tables import open_table
from starhull.tables._training import read_training

MIXED = """zip,member,day,size,town,y
02134,true,2024-02-01,1,Ely,a
10001,false,2024-03-01,,Rye,b
,true,,3,,a
"""


def encoded(schema, source, **options):
    return np.concatenate([X for X, _ in schema.encode(open_table(source, **options))])


def schema_of(*features):
    return Schema("y", "regression", None, list(features), [])


def test_every_format_gives_the_same_matrix(saved, tmp_path):
    path = saved(MIXED)
    pandas, polars = pd.read_csv(path, parse_dates=["day"]), pl.read_csv(path, try_parse_dates=True)
    polars.write_parquet(tmp_path / "t.parquet")
    again = saved(pandas.to_csv(index=False), "again.csv")
    sources = [path, pandas, polars.select(polars.columns[::-1]), tmp_path / "t.parquet", again]
    for training in (path, pandas, polars):
        data = read_training(open_table(training), "y")
        schema = data.schema
        assert data.data.matrix().shape == (3, 5)
        for source in sources:
            np.testing.assert_array_equal(encoded(schema, source), data.data.matrix())


def test_unseen_categories_are_counted_once_over_all_batches(saved, monkeypatch):
    monkeypatch.setattr(_table, "_BATCH_CELLS", 1)
    text = "id,town,n\n" + "".join(f"{row:05},{'abz'[row % 3]},{row}\n" for row in range(9000))
    schema = schema_of(Feature("n"), Feature("town", ["a", "b"]))
    with pytest.warns(StarhullWarning, match="3,000 in 'town'") as caught:
        batches = list(schema.encode(open_table(saved(text)), keep=["id"]))
    assert (len(caught), len(batches)) == (1, 3)
    X = np.concatenate([X for X, _ in batches])
    np.testing.assert_array_equal(X.T, [range(9000), [0, 1, np.nan] * 3000])
    assert [cell for _, kept in batches for cell in kept["id"]] == [f"{i:05}" for i in range(9000)]


def test_rows_keep_their_order_across_threads():
    values = np.random.default_rng(0).normal(size=300_000)
    frame = pl.DataFrame({"x": values, "sign": np.where(values > 0, "up", "down")})
    X = encoded(schema_of(Feature("x"), Feature("sign", ["down", "up"])), frame)
    np.testing.assert_array_equal(X.T, [values, values > 0])


def test_blank_rows_and_empty_tables(saved):
    schema = schema_of(Feature("x"), Feature("t", ["a"]), Feature("d", is_date=True))
    assert encoded(schema, saved("x,t,d\n")).shape == (0, 3)
    with pytest.warns(StarhullWarning, match="predicted too: 2"):
        assert np.isnan(encoded(schema, saved("x,t,d\n,,\n1,,\n,,\n"))).sum() == 8


def test_conventions_of_training_settle_ambiguous_cells(saved):
    data = read_training(open_table(saved("d;x;y\n1/13/1970;1,5;a\n1/14/1970;2;b\n")), "y")
    assert encoded(data.schema, saved("d;x\n1/2/1970;1.234\n")).tolist() == [[1, 1234]]
    with pytest.raises(InputError, match=r"only be day first.*\n.*has a decimal point"):
        encoded(data.schema, saved("d,x\n13/1/1970,1.5\n"))
    assert encoded(data.schema, saved("d,x\n1/2/1970,1\n"), date_order="dmy")[0, 0] == 31


def test_missing_columns_and_stray_cells_are_named(saved):
    schema = schema_of(Feature("age"), Feature("size"))
    with pytest.raises(InputError, match=r"no column 'age', 'size'\. Is it 'Ages'"):
        encoded(schema, saved("Ages,z\n1,2\n"))
    with pytest.raises(InputError, match="'big' in row 2 under the header 'size' is not a number"):
        encoded(schema, saved("age,size\n1,2\n3,big\n"))
