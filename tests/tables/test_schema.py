"""A model's schema reads any later table as the fitted one was read."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import starhull
from starhull import InputError, StarhullWarning
from tests.tables.fitting import encode, read

ROWS = """02134,true,2024-02-01,1,Ely,a
10001,false,2024-03-01,,Rye,b
,true,,3,,a
"""
MIXED = "zip,member,day,size,town,y\n" + ROWS * 2


def model_of(**columns):
    """A regression on these columns, of two cells each."""
    table = {name: cells * 3 for name, cells in columns.items()}
    return read(table | {"y": np.arange(6) / 2}).model


def test_every_format_gives_the_same_matrix(saved, tmp_path):
    path = saved(MIXED)
    pandas, polars = pd.read_csv(path, parse_dates=["day"]), pl.read_csv(path, try_parse_dates=True)
    polars.write_parquet(tmp_path / "t.parquet")
    again = saved(pandas.to_csv(index=False), "again.csv")
    sources = [path, pandas, polars.select(polars.columns[::-1]), tmp_path / "t.parquet", again]
    for training in (path, pandas, polars):
        data = read(training)
        data.model.save(tmp_path / "m.starhull")
        schema = starhull.load(tmp_path / "m.starhull").schema
        assert schema == data.schema
        assert data.X.shape == (6, 5)
        for source in sources:
            np.testing.assert_array_equal(encode(schema, source), data.X)


def test_unseen_categories_are_counted_once_over_all_batches(saved):
    rows = range(270_000)
    path = saved("id,town,n\n" + "".join(f"{row:06},{'abz'[row % 3]},{row}\n" for row in rows))
    model = model_of(n=[0, 300_000], town=["a", "b"])
    with pytest.warns(StarhullWarning, match="90,000 in 'town'") as caught:
        batches = list(model.predict_batches(path, keep=["id"]))
    assert (len(caught), len(batches)) == (1, 2)
    assert [cell for batch in batches for cell in batch["id"]] == [f"{row:06}" for row in rows]
    with pytest.warns(StarhullWarning, match="90,000 in 'town'"):
        X = encode(model.schema, path)
    np.testing.assert_array_equal(X.T, [rows, [0, 1, np.nan] * 90_000])


def test_the_rows_of_a_long_frame_keep_their_order():
    values = np.random.default_rng(0).normal(size=300_000)
    frame = pl.DataFrame({"x": values, "sign": np.where(values > 0, "up", "down")})
    X = encode(model_of(x=[-1.5, 1.5], sign=["down", "up"]).schema, frame)
    np.testing.assert_array_equal(X.T, [values, values > 0])


def test_blank_rows_and_empty_tables(saved, tmp_path):
    schema = model_of(x=[2, None], t=["a", "b"], d=["2024-01-01", None]).schema
    pl.read_csv(path := saved("x,t,d\n")).write_parquet(tmp_path / "t.parquet")
    assert encode(schema, path).shape == encode(schema, tmp_path / "t.parquet").shape == (0, 3)
    with pytest.warns(StarhullWarning, match="predicted too: 2"):
        assert np.isnan(encode(schema, saved("x,t,d\n,,\n1,,\n,,\n"))).sum() == 8


def test_conventions_of_training_settle_ambiguous_cells(saved):
    schema = read(saved("d;x;y\n" + "1/13/1970;1,5;a\n1/14/1970;2;b\n" * 3)).schema
    assert encode(schema, saved("d;x\n1/2/1970;1.234\n")).tolist() == [[1, 1234]]
    with pytest.raises(InputError, match=r"only be day first.*\n.*has a decimal point"):
        encode(schema, saved("d,x\n13/1/1970,1.5\n"))
    assert encode(schema, saved("d,x\n1/2/1970,1\n"), date_order="dmy")[0, 0] == 31


def test_missing_columns_and_stray_cells_are_named(saved):
    model = model_of(age=[1, 2], size=[2, 3])
    with pytest.raises(InputError, match=r"no column 'age', 'size'\. Is it 'Ages'"):
        model.predict(saved("Ages,z\n1,2\n"))
    with pytest.raises(InputError, match="'big' in row 2 under the header 'size' is not a number"):
        model.predict(saved("age,size\n1,2\n3,big\n"))
