"""What reading costs: frames at prediction, and a long CSV file in `fit` and `predict`.

Times are CPU time. Each file is read in a process of its own, for its peak memory (Linux).
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
from sklearn.dummy import DummyClassifier

import starhull

READ = """from starhull.tables import *
with parse_for_training(open_table(sys.argv[1]), 'y', (), Roles()) as rows:
    read_training_rows(rows, 'y', None, (), ColumnKinds())"""
PREDICT = "from starhull.cli import main; assert not main(['predict', *sys.argv[1:]])"
USAGE = """
import re, time
peak = int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])
print(f'{time.process_time():.1f} s, {peak * 1024 / 1e9:.2f} GB')
"""
rng = np.random.default_rng(0)


def table(n_rows, n_numbers, n_texts):
    words = pl.Series([f"level {code}" for code in range(20)])
    numbers = {f"x{j}": rng.normal(size=n_rows).round(4) for j in range(n_numbers)}
    texts = {f"t{j}": words.gather(rng.integers(20, size=n_rows)) for j in range(n_texts)}
    return pl.DataFrame(numbers | texts | {"y": rng.choice(["no", "yes"], n_rows)})


def constant_model(frame):
    """A model that costs nothing, so that what remains is the table's share."""
    return starhull.fit_table(frame, target="y", estimators=[("constant", DummyClassifier())])


def milliseconds(model, frame):
    times = []
    for _ in range(51):
        start = time.process_time()
        model.predict(frame)
        times.append(time.process_time() - start)
    return f"{1e3 * median(times):.1f} ms"


def usage(script, *arguments):
    command = [sys.executable, "-c", f"import sys; {script}{USAGE}", *arguments]
    return subprocess.check_output(command, text=True).strip()


if __name__ == "__main__":
    for n_numbers, n_texts in ((10, 5), (49, 24)):
        frame = table(1_600, n_numbers, n_texts)
        model = constant_model(frame)
        for rows in (frame[:1], frame):
            pandas, polars = milliseconds(model, rows.to_pandas()), milliseconds(model, rows)
            print(
                f"{len(rows):,} x {n_numbers + n_texts}: pandas {pandas}, polars {polars}",
                flush=True,
            )

    with tempfile.TemporaryDirectory() as folder:
        path, saved, output = (Path(folder, name) for name in ("t.csv", "model", "out.csv"))
        frame = table(10**6, 40, 9)
        frame.write_csv(path)
        constant_model(frame[:1_000]).save(saved)
        print("Read 1,000,000 x 50 for fit:", usage(READ, path), flush=True)
        print("predict, 1,000,000 rows:", usage(PREDICT, saved, path, "-o", output), flush=True)
        with path.open("ab") as file:
            for _ in range(2):
                frame.write_csv(file, include_header=False)
        print("predict, 3,000,000 rows:", usage(PREDICT, saved, path, "-o", output))
        table(2_000, 2_400, 599).write_csv(path)
        print("Read 2,000 x 3,000 for fit:", usage(READ, path))
