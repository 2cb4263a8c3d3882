import csv
import io

import numpy as np

from starhull.tables import _write, write_table


def test_a_long_batch_is_written_as_a_short_one_is(monkeypatch):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=70) * 10.0 ** rng.integers(-20, 20, 70)
    numbers[:6] = np.nan, np.inf, -np.inf, -0.0, 3.0, 1e16
    batch = {
        "number": numbers,
        "text": np.array(["=1+1", 'a "b"', "c,d", "e\rf\ng", "", None, "\u5f88"] * 10, object),
        "label": np.array(["007", "-1"] * 35),
        "flag": numbers > 0,
        "count": np.arange(70),
        "day": np.arange(70).astype("M8[D]"),
    }
    found = []
    for least in (1, 100):
        monkeypatch.setattr(_write, "_MIN_ROWS_FOR_DUCKDB", least)
        stream = io.StringIO(newline="")
        assert write_table(stream, [batch, batch]) == ["text"]
        found.append(stream.getvalue())
    assert found[0] == found[1]
    assert list(csv.reader(io.StringIO(found[0], newline="")))[1][:2] == ["", "'=1+1"]
