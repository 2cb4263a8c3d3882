"""What `predict` writes. The columns that it keeps can hold any cell."""

import csv
import io
from datetime import date

import numpy as np
import polars as pl
import pytest

from starhull.cli import main
from tests.tables.fitting import read_feature


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """Run the command on a Parquet file of these columns, and return its status."""
    monkeypatch.chdir(tmp_path)
    read_feature([1.5, 2.5]).model.save("m.starhull")

    def run(columns, x=1):
        pl.DataFrame(columns).with_columns(x=x).write_parquet("new.parquet")
        kept = [f"--keep={name}" for name in columns]
        return main(["predict", "m.starhull", "new.parquet", "-o", "out.csv", *kept])

    return run


@pytest.fixture
def written(predict, tmp_path):
    def rows(columns):
        assert predict(columns) == 0
        text = (tmp_path / "out.csv").read_bytes().decode()
        return [row[:-1] for row in csv.reader(io.StringIO(text, newline=""))]

    return rows


@pytest.mark.filterwarnings("ignore:Some text in '=h' got a leading apostrophe")
def test_formulas_become_text_and_labels_stay(written):
    formulas = ["=1+1", "+SUM(A1)", "-A1", "@x", "\t=1", "-2+3", "+1-555-0100", "-E5", "--1"]
    labels = ["-1", "+1", "-", "--", "-1,200.5", "-.5", "-1e-3", "<=50K", "007", 'a,"b"\nc', "a\rb"]
    rows = written({"=h": formulas + labels})
    assert rows == [["'=h"], *([f"'{cell}"] for cell in formulas), *([cell] for cell in labels)]


@pytest.mark.filterwarnings("ignore:These rows are far")
def test_floats_are_written_as_python_writes_them(written):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=140_000) * 10.0 ** rng.integers(-20, 20, 140_000)
    numbers[:9] = np.nan, np.inf, -np.inf, -0.0, 3.0, 1e16, 1e16 - 2, 1e-4, 9.9e-5
    expected = ["p", "", *map(repr, numbers[1:].tolist())]
    assert [cell for [cell] in written({"p": numbers})] == expected


def test_kept_columns_keep_their_values(written):
    columns = {"id": [2**62 + 1, None], "day": [date(2024, 2, 1), None], "t": ["\u5f88", None]}
    assert written(columns) == [
        ["id", "day", "t"],
        [str(2**62 + 1), "2024-02-01", "\u5f88"],
        ["", "", ""],
    ]


def test_a_failure_after_the_first_batch_leaves_the_old_file(predict, tmp_path):
    assert predict({"id": [1]}) == 0
    assert predict({"id": range(270_000)}, pl.Series(["1"] * 269_999 + ["lost"])) == 1
    assert (tmp_path / "out.csv").read_bytes() == b"id,prediction\n1,1.25\n"
    assert {path.name for path in tmp_path.iterdir()} == {"m.starhull", "new.parquet", "out.csv"}
