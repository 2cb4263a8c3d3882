import csv
import io
from datetime import date

import numpy as np
import polars as pl
import pytest

from starhull import InputError
from starhull._runtime import Destination
from starhull.tables import PREDICTIONS
from starhull.tables._table import open_table
from starhull.tables._write import write_table
from tests.tables.raw import raw_columns


def written(*batches):
    stream = io.StringIO(newline="")
    write_table(stream, batches)
    return list(csv.reader(io.StringIO(stream.getvalue(), newline="")))


def test_formulas_become_text_and_labels_stay():
    formulas = ["=1+1", "+SUM(A1)", "-A1", "@x", "\t=1", "-2+3", "+1-555-0100", "-E5", "--1"]
    labels = ["-1", "+1", "-", "--", "-1,200.5", "-.5", "-1e-3", "<=50K", "007", 'a,"b"\nc', "a\rb"]
    rows = written({"=h": formulas}, {"=h": labels})
    assert rows == [["'=h"], *([f"'{cell}"] for cell in formulas), *([cell] for cell in labels)]


def test_floats_survive_exactly():
    values = np.random.default_rng(0).normal(size=50)
    assert [float(cell) for [cell] in written({"p": values})[1:]] == values.tolist()


def test_kept_columns_keep_their_values():
    frame = pl.DataFrame(
        {"id": [2**62 + 1, None], "day": [date(2024, 2, 1), None], "t": ["a", None]}
    )
    assert written(raw_columns(open_table(frame))) == [
        ["id", "day", "t"],
        [str(2**62 + 1), "2024-02-01", "a"],
        ["", "", ""],
    ]


def test_a_failure_leaves_the_old_file(tmp_path):
    def batches():
        yield {"x": [2]}
        raise InputError("bad cell")

    path = tmp_path / "out.csv"
    write_table(destination := Destination(path, PREDICTIONS), [{"x": [1]}])
    with pytest.raises(InputError, match="bad cell"):
        write_table(destination, batches())
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"x\n1\n", [path])
