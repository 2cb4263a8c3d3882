"""Loss, time, memory and the cost of prediction on made-up long tables, beside LightGBM's.

    python benchmarks/scale.py ROWS[:SECONDS] ...

Each system is a command that reads a Parquet file of 20 columns, on all cores. With SECONDS,
both have that time limit (Linux).
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from _timing import median_seconds, threads
from budgets import peak_memory

import starhull

N_NUMBERS, N_LEVELS, N_TEST_ROWS = 16, (5, 20, 100, 5_000), 200_000
CATEGORIES = [f"t{j}" for j in range(len(N_LEVELS))]


def make_table(n_rows, seed):
    """The noise has variance 1, which is therefore the least possible loss."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=N_LEVELS[-1])
    x = rng.normal(size=(N_NUMBERS, n_rows))
    codes = [rng.integers(count, size=n_rows) ** 2 // count for count in N_LEVELS]
    y = x[0] + np.sin(2 * x[1]) + x[2] * x[3] + np.tanh(x[5:9].sum(axis=0) * x[9])
    y += (x[4] > 0) * (codes[1] % 3) + effects[codes[3]] / 2 + rng.normal(size=n_rows)
    texts = {
        name: pl.Series([f"L{code}" for code in range(count)]).gather(own)
        for name, count, own in zip(CATEGORIES, N_LEVELS, codes, strict=True)
    }
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(x)} | texts | {"y": y})


def as_matrix(table):
    codes = pl.col(CATEGORIES).str.slice(1).cast(pl.Int32)
    return table.with_columns(codes).drop("y").cast(pl.Float32).to_numpy()


def fit_lightgbm(path, output, seconds):
    end = time.perf_counter() + float(seconds)

    def in_time(state):
        if time.perf_counter() > end:
            raise lightgbm.callback.EarlyStopException(
                state.iteration, state.evaluation_result_list
            )

    table = pl.read_parquet(path)
    X, y = as_matrix(table), table["y"].to_numpy()
    del table
    n_held, categories = min(50_000, len(y) * 15 // 100), list(range(N_NUMBERS, X.shape[1]))
    train = lightgbm.Dataset(X[n_held:], y[n_held:], categorical_feature=categories)
    settings = {"learning_rate": 0.1, "num_leaves": 127, "feature_fraction": 0.8, "verbose": -1}
    held, stop = (
        train.create_valid(X[:n_held], y[:n_held]),
        lightgbm.early_stopping(30, True, False),
    )
    lightgbm.train(settings, train, 5000, [held], callbacks=[stop, in_time]).save_model(output)


def compare(folder, n_rows, limit=None):
    path, ours, theirs = (folder / name for name in ("table.parquet", "starhull", "lightgbm"))
    make_table(n_rows, 0).write_parquet(path)
    fit = [sys.executable, "-m", "starhull", "fit", path, "--target", "y", "-o", ours, "--json"]
    commands = {
        "starhull": fit + ["--time-limit", str(limit)] * bool(limit),
        "LightGBM": [sys.executable, __file__, "--lightgbm", path, theirs, str(limit or "inf")],
    }
    costs = {}
    for name, command in commands.items():
        start = time.perf_counter()
        peak = peak_memory(command, folder / "output")
        costs[name] = f"{time.perf_counter() - start:5.0f} s {peak / 1e9:5.2f} GB"
    test = make_table(N_TEST_ROWS, 1)
    model, booster, X = starhull.load(ours), lightgbm.Booster(model_file=theirs), as_matrix(test)
    losses = {
        "starhull": np.mean((model.predict(test)["prediction"] - test["y"]).to_numpy() ** 2),
        "LightGBM": np.mean((booster.predict(X) - test["y"].to_numpy()) ** 2),
    }
    jobs = {
        "starhull": lambda: model.predict(test[:20_000]),
        "LightGBM": lambda: booster.predict(X[:20_000], num_threads=1),
    }
    with threads(1):
        seconds = median_seconds(jobs, repeats=3)
    print(f"{n_rows:,} rows, {n_rows * 80 / 1e9:.2f} GB as float32, limit {limit}")
    for name, loss in losses.items():
        print(f"  {name} {costs[name]}  loss {loss:.4f}  {50 * seconds[name]:.1f} us a row")
    print("  Members:", *model.summary.members, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--lightgbm":
        fit_lightgbm(*sys.argv[2:])
    else:
        subprocess.run([sys.executable, "-m", "starhull", "compile"], check=True)
        for word in sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                compare(Path(folder), *map(int, word.split(":")))
