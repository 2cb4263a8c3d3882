"""The wall time and peak memory of whole `starhull fit` commands, on made-up tables.

    python benchmarks/budgets.py [default] [limits] [ids] [wide] [million]

Memory is the sum over the command and its workers. Kernels are compiled beforehand (Linux).
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil


class Shape(NamedTuple):
    n_rows: int
    n_columns: int
    n_classes: int  # 0 for regression
    n_levels: int = 20  # Of each column of text.

    def __str__(self):
        task = f"{self.n_classes} classes" if self.n_classes else "regression"
        return f"{self.n_rows:,} x {self.n_columns}, {self.n_levels:,} levels, {task}"


LIMITED = (Shape(200, 10, 2), Shape(5_000, 20, 0), Shape(20_000, 50, 5), Shape(200_000, 30, 2))
WITH_IDS = (Shape(70_000, 20, 0, 3_000), Shape(50_000, 40, 20, 5_000))
RUNS = {
    "default": [(Shape(5_000, 20, n_classes), None) for n_classes in (0, 2, 5)],
    "limits": [(shape, limit) for shape in LIMITED for limit in (5, 15, 60)],
    "ids": [(shape, limit) for shape in WITH_IDS for limit in (15, 60)],
    "wide": [(Shape(200, 5_000, n_classes), limit) for n_classes in (0, 2) for limit in (5, 15)],
    "million": [(Shape(10**6, 50, 2), None), (Shape(10**6, 50, 2), 60), (Shape(10**6, 50, 5), 60)],
}


def write_table(path, shape):
    """A fifth of the columns are text. The target bends, and has interactions and noise."""
    rng, n_texts = np.random.default_rng(0), shape.n_columns // 5
    x = rng.normal(size=(shape.n_columns - n_texts, shape.n_rows)).round(4)
    codes = rng.integers(shape.n_levels, size=(n_texts, shape.n_rows))
    if shape.n_levels > 20:  # As with real ids, a few are common and most are rare.
        codes = codes**3 // shape.n_levels**2
    y = (
        x[0]
        + np.sin(2 * x[1])
        + x[2] * x[3]
        + (x[4] > 0) * (codes[0] % 3)
        + rng.normal(size=len(x.T))
    )
    if shape.n_classes:
        edges = np.quantile(y, np.arange(1, shape.n_classes) / shape.n_classes)
        y = np.char.add("class ", np.digitize(y, edges).astype(str))
    words = pl.Series([f"level {code}" for code in range(shape.n_levels)])
    numbers = {f"x{j}": column for j, column in enumerate(x)}
    texts = {f"t{j}": words.gather(column) for j, column in enumerate(codes)}
    pl.DataFrame(numbers | texts | {"y": y}).write_csv(path)


def peak_memory(command, result):
    """Runs the command with its output in the file `result`, and returns its peak in bytes."""
    peak = 0
    with result.open("w") as output, psutil.Popen(command, stdout=output) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = process, *process.children(recursive=True)
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak


def fit(folder, shape, limit):
    table, result = folder / f"{shape}.csv", folder / "result.json"
    if not table.exists():
        write_table(table, shape)
    command = [sys.executable, "-m", "starhull", "fit", table, "--target", "y", "--json"]
    command += ["-o", folder / "model", *(["--time-limit", str(limit)] if limit else [])]
    start = time.perf_counter()
    peak = peak_memory(command, result)
    seconds = time.perf_counter() - start
    summary = json.loads(result.read_text())
    n_finished = sum(line["loss"] is not None for line in summary["leaderboard"])
    return (
        f"{shape}, limit {limit}: {seconds:.1f} s, {peak / 1e9:.2f} GB, {n_finished} finished, "
        f"loss {summary['honest_loss']:.4f} from {' + '.join(summary['members'])}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for n_classes in (0, 2, 5):
            fit(Path(scratch), Shape(200, 10, n_classes), None)
        for part in sys.argv[1:] or RUNS:
            for shape, limit in RUNS[part]:
                print(fit(Path(scratch), shape, limit), flush=True)
