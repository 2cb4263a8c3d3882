"""`starhull predict` on a million rows of CSV, against DuckDB copying the same file.

The allowance is twice DuckDB's time to read and write the rows, plus the model's time on them.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import starhull
from starhull.tables import open_table

N_ROWS = 1_000_000


def make_table(count):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(count, 16)).round(5)).add_prefix("x")
    for name, n_levels in (("a", 3), ("b", 12), ("c", 50), ("d", 200)):
        table[name] = pd.Categorical.from_codes(
            rng.integers(n_levels, size=count), [f"{name}{level}" for level in range(n_levels)]
        )
    score = table.x0 * table.x1 + np.sin(2 * table.x2) + (table.a == "a1") + rng.normal(size=count)
    return table.assign(y=np.where(score > 0, "yes", "no"))


def seconds(job):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return np.median(times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        source, path, out = (str(Path(name, file)) for file in ("in.csv", "m.starhull", "out.csv"))
        table = make_table(N_ROWS)
        duckdb.from_df(table).write_csv(source)
        starhull.fit_table(table[:20_000], "y", time_limit=15).save(path)
        model = starhull.load(path, warm=True)
        batches = [rows for rows, _ in model.schema.reader.read(open_table(table))]
        in_model = seconds(lambda: [model.document.evaluator(rows) for rows in batches])
        copy = seconds(lambda: duckdb.read_csv(source).write_csv(str(Path(name, "copy.csv"))))
        command = [sys.executable, "-m", "starhull", "predict", path, source, "-o", out]
        whole = seconds(lambda: subprocess.run(command, check=True))
    print(
        f"{' + '.join(model.summary.members)}: the command {whole:.1f} s; DuckDB {copy:.1f} s and "
        f"the model {in_model:.1f} s, which allow {2 * copy + in_model:.1f} s"
    )
