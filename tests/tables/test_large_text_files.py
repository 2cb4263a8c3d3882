"""Files that are longer than one block, one batch or the rows that stay in memory."""

import signal
import tempfile
from threading import Timer

import numpy as np
import polars as pl
import pytest

from starhull import InputError
from tests.tables.fitting import copied, encode, read

OVER_A_MEBIBYTE = "x,y\n" + f"{'a' * 1100},1\n" * 1000
N_ROWS = 300_000


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_line_ends_may_change_anywhere(saved, end):
    cells = copied(saved(f"{OVER_A_MEBIBYTE}b,2{end}c,3{end}d,4\n"), "y")
    assert cells["y"] == ["1"] * 1000 + ["2", "3", "4"]


@pytest.mark.parametrize("after", ["", "\nb,2\n"])
def test_a_huge_line_is_refused_by_number(saved, after):
    with pytest.raises(InputError, match=r"Line 1,002 of .* is over 2 MB long"):
        read(saved(f"{OVER_A_MEBIBYTE}b,{'c' * 40_000_000}{after}"))


@pytest.fixture(scope="module")
def long_table():
    """Its 75 MB are over twice what stays in memory."""
    rng = np.random.default_rng(0)
    words = pl.Series(["a" * 230, "b" * 230]).gather(rng.integers(2, size=N_ROWS))
    x = pl.Series(rng.normal(size=N_ROWS).round(3)).scatter(np.arange(0, N_ROWS, 7), None)
    return pl.DataFrame({"word": words, "x": x, "y": np.arange(N_ROWS) / 2})


@pytest.fixture(scope="module")
def model(long_table):
    return read(long_table[:50]).model


@pytest.fixture(scope="module")
def long_file(long_table, tmp_path_factory):
    long_table.write_csv(path := tmp_path_factory.mktemp("long") / "t.csv", null_value="NA")
    return path


def test_rows_that_wait_on_disk_come_back_in_order(long_table, long_file, model, tmp_path):
    long_table.write_parquet(tmp_path / "t.parquet", row_group_size=70_001)
    expected = np.column_stack([long_table["word"].str.starts_with("b"), long_table["x"]])
    for path in (long_file, tmp_path / "t.parquet"):
        np.testing.assert_array_equal(encode(model.schema, path), expected)


def test_a_late_line_is_a_footer_or_is_named(long_file, model, saved):
    rows = long_file.read_bytes()
    assert len(encode(model.schema, saved(rows + b"Source: ONS\n"))) == N_ROWS
    with pytest.raises(InputError, match=r"Line 300,002 .* does not have the 3 cells"):
        model.predict(saved(rows + b"a,1\n"))


def test_a_temporary_folder_that_fails_is_an_input_error(long_table, model, tmp_path, monkeypatch):
    long_table.write_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(InputError, match=r"Cannot read .*t.parquet: No such file"):
        model.predict(tmp_path / "t.parquet")


@pytest.mark.parametrize("seconds", [0.05, 0.15])
def test_ctrl_c_while_parsing_is_a_keyboard_interrupt(long_file, model, seconds):
    def predict_until_interrupted():
        Timer(seconds, signal.raise_signal, [signal.SIGINT]).start()
        for _ in range(100):
            model.predict(long_file)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            predict_until_interrupted()
    finally:
        signal.signal(signal.SIGINT, before)
